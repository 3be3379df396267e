//! The regions and scans of a plan as machine code, for x86-64 processors with AVX2 and FMA. The
//! CPU executor runs it, and interprets whatever is left. This crate knows nothing of probability.
//!
//! | Part | Job |
//! |---|---|
//! | `compile.rs` | Chooses how each step of a plan runs |
//! | `block.rs` | Short regions, and the scans that are made of them, as straight code |
//! | `staged/` | Long regions as a few loops over each tile |
//! | `emit/` | One instruction as a scalar program |
//! | `x86/` | A scalar program as machine code |
//! | `code.rs` | The pages that hold it |
//!
//! An element gets the bits that the interpreter gives it, and so does a sum down the rows of a
//! tile, since the planner may compute one value in two regions and compare the two. Only a sum
//! along a row is taken in another order.
//!
//! # Safety
//!
//! The code touches what the interpreter's kernels would, and so relies on the same facts about a
//! plan. It also computes the positions from a short dimension's size up to its capacity, which lie
//! inside the same layouts, and masks them out of every sum.

mod block;
mod call;
mod code;
mod compile;
mod emit;
mod operation;
mod setting;
mod staged;
mod x86;

pub use call::Call;
pub use code::{Code, Entry, Function, is_supported};
pub use compile::{Block, Compiled, Treatment, compile};
pub use setting::{Locate, Located, MOST_CODE_BYTES};
pub use staged::{Part, Staged};
