//! What an external function is given, and what it does with that.

/// How a call went wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The function returned this error. Other arguments may do.
    Refusal(String),
    /// No arguments would do. The text gives the cause and the fix.
    Mistake(String),
    /// It panicked with this message.
    Panic(String),
    /// It did not write the gradient in this input.
    Unset(usize),
}

/// The numbers of one argument or result.
#[derive(Clone, Debug, Default)]
pub struct Dense {
    /// In row-major order, one row after another.
    pub numbers: Vec<f64>,
    /// The shape of one row.
    pub shape: Vec<usize>,
    /// Whether it has one row, which stands for all those of its block.
    pub is_shared: bool,
}

/// Some rows of a call.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// How many there are; at least one.
    pub rows: usize,
    /// The arguments, which have no NaN.
    pub inputs: Vec<Dense>,
    /// The results. A backward call is given those that have gradients.
    pub outputs: Vec<Dense>,
    /// In a backward call, the gradient of the loss in each of those.
    pub cotangents: Vec<Dense>,
    /// In a backward call, room for the gradient in each input. That of a shared input is the sum
    /// over the rows.
    pub gradients: Vec<Dense>,
    /// For each input, whether its gradient is wanted: by this call if it runs backward, and
    /// otherwise by a later one.
    pub is_wanted: Vec<bool>,
}

/// An external function.
pub trait Function: Send + Sync {
    /// Writes the block's outputs.
    fn forward(&self, block: &mut Block) -> Result<(), Cause>;

    /// Writes the block's gradients that are wanted.
    fn backward(&self, block: &mut Block) -> Result<(), Cause>;

    /// Announces new forward calls, so that it can drop what it has kept of earlier ones.
    fn begin(&self) {}

    /// The bytes that it takes for each row of a block, given the length of a row of each input and
    /// each output.
    fn scratch_bytes(&self, inputs: &[usize], outputs: &[usize]) -> usize;
}
