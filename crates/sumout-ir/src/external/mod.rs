//! Functions that the graph only calls: a user's own, or a network of another library.
//!
//! Each result and each gradient is a node of its own, with all the arguments. Such *siblings* are
//! right when they are computed apart, and cost one call when they are computed together.
//!
//! ```text
//! a, b = f(x, w)    a = f.output 0(x, w)     dx = f.gradient 0(x, w, a, b, da, db)
//!                   b = f.output 1(x, w)     dw = f.gradient 1(x, w, a, b, da, db), over all rows
//! ```

mod block;
mod caller;
mod cells;
mod nodes;
mod signature;

pub use block::{Block, Cause, Dense, Function};
pub use caller::{Call, Caller, Failure, Spread, in_turn};
pub use cells::{Cells, HeldCells};
pub use signature::{Callee, External, Part, Port, Rows};
