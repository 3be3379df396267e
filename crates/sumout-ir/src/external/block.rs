//! What an external function is given, and what it does with that.

use std::ops::Range;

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

impl Dense {
    /// The numbers in one row.
    pub fn row_len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Makes it the size of so many `rows`. What it then holds is unspecified.
    pub(super) fn resize(&mut self, rows: usize) {
        self.numbers.resize(if self.is_shared { 1 } else { rows } * self.row_len(), 0.0);
    }

    /// Where `rows` lie in it.
    pub(super) fn span(&self, rows: Range<usize>) -> Range<usize> {
        let len: usize = self.row_len();
        if self.is_shared { 0..len } else { rows.start * len..rows.end * len }
    }
}

/// Some rows of a call.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// How many there are; at least one.
    pub rows: usize,
    /// What tells it from the other blocks of one run, and is the same in the backward call. A
    /// block that lacks some of its rows has none.
    pub key: Option<u64>,
    /// The arguments, which have no NaN. A backward call of a block that the function
    /// [has kept](Function::has_kept) is given neither these nor the results.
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

    /// Whether it has kept all that it needs of the forward call with this `key`.
    fn has_kept(&self, key: u64) -> bool {
        let _ = key;
        false
    }

    /// The bytes that it takes for each row of a block, given the length of a row of each input and
    /// each output.
    fn scratch_bytes(&self, inputs: &[usize], outputs: &[usize]) -> usize;
}
