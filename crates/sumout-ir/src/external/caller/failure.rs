//! What an executor keeps of a call that went wrong.

use crate::{DimId, Origin};

/// An error or a panic of an external function. All that it has not computed is NaN.
#[derive(Clone, Debug)]
pub struct Failure {
    /// Its name and line.
    pub origin: Origin,
    /// The element of the batch, as far as that is known.
    pub row: Vec<(DimId, usize)>,
    /// In the function's words.
    pub cause: String,
    /// Whether it was asked for gradients.
    pub is_backward: bool,
    /// Whether it panicked.
    pub is_panic: bool,
}
