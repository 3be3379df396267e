//! The finished schedule, as executors see it.

mod definition;
mod limits;
mod memory;
mod print;
mod shapes;
mod steps;
mod target;
mod verify;

pub use definition::{Footprint, Hardware, Plan, Target, TargetKind};
pub(crate) use limits::WIDEST_PANEL;
pub use limits::{LANES, LOOKUP_ROWS, PRODUCT_BLOCK, PRODUCT_CHUNK_WORK, PRODUCT_ROWS};
pub use shapes::{Layout, Shapes, Split};
pub use steps::{Buffer, Instruction, Loop, Place, Region, Step, View, Window, Work};
pub use verify::{Operand, Part, Rule, VerifyError};
