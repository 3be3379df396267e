//! The finished schedule, as executors see it.

mod calls;
mod definition;
mod description;
mod instruction;
mod instructions;
mod limits;
mod memory;
mod outputs;
mod print;
mod shapes;
mod steps;
mod target;
mod verify;

pub use definition::{Footprint, Hardware, Plan, Target, TargetKind};
pub use description::{rewriting_bytes, tracing_bytes};
pub use instruction::{Instruction, Place, View, Window, Work};
pub use instructions::Instructions;
pub(crate) use instructions::Packer;
pub use limits::{
    DIAGONAL_BLOCK, LANES, LOOKUP_ROWS, MATRIX_SCRATCH, MOST_CHUNKS, NARROW_LANES, PRODUCT_BLOCK,
    PRODUCT_CHUNK_WORK, PRODUCT_ROWS, STRIP, affine_blocks, panel_saving,
};
pub(crate) use limits::{WIDEST_PANEL, matrix_scratch};
pub use outputs::Outputs;
pub use shapes::{Layout, Shapes, Split};
pub use steps::{Buffer, Grouping, Loop, Region, Step, TurnedTable};
pub use target::cell_bytes;
pub use verify::{Operand, Part, Rule, VerifyError};
