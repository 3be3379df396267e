//! Turns a graph into a schedule of fused loops over buffers with known lifetimes, and defines what
//! an executor of that schedule does. This crate knows nothing of probability.
//!
//! ```
//! use sumout_ir::{Dims, Extent, Graph, Precision, Role, Sizes, Ty, Unary};
//! use sumout_plan::{Planner, Shapes, Target};
//!
//! let mut graph = Graph::default();
//! let rows = graph.add_dim("rows", Extent::Fixed(1_000_000));
//! let (_, x) = graph.add_input("x", &[rows], Ty::Float, Role::Parameter);
//! let terms = graph.unary(Unary::Exp, x);
//! let total = graph.sum(terms, &Dims::one(rows));
//!
//! let target = Target::cpu(Precision::F32, 1);
//! let shapes = Shapes::new(&graph, Sizes::fixed(&graph), &target);
//! let plan = Planner::new(graph, vec![vec![total]], target).plan(&shapes, &[]);
//! assert!(plan.work_bytes() < 10_000, "the million terms are never stored");
//! ```
//!
//! | Folder | Job |
//! |---|---|
//! | `planner/` | Calls the passes in order, and searches for pieces that meet a budget |
//! | `schedule/` | The passes that decide what is computed, and in which order |
//! | `place/` | The passes that decide where each value lies |
//! | `tasks/` | What the passes work on |
//! | `plan/` | The finished [`Plan`]: its parts, its memory, and [`Plan::verify`] |
//! | `executor/` | The [`Executor`] trait, and the bookkeeping that executors share |
//!
//! A new pass is a file in `schedule/` or `place/`, a call in `planner/mod.rs`, and a file of
//! snapshots in `tests/passes/`.

mod executor;
mod launches;
mod pack;
mod place;
mod plan;
mod planner;
mod report;
mod schedule;
mod tasks;
pub mod text;

pub use executor::{Activity, Executor, LoadError, Machine, PlanId, Reference, RegionTime, Source};
pub use executor::{Medium, Rounds, Shuffle, Stash, has_headroom};
pub use launches::{Card, KernelReport, LaunchReport, kernel_report, launch_report};
pub use pack::{Claim, Span, pack, pack_in_pools};
pub use plan::{
    Buffer, DIAGONAL_BLOCK, Footprint, Grouping, Hardware, Instruction, Instructions, LANES,
    LOOKUP_ROWS, Layout, Loop, MATRIX_SCRATCH, MOST_CHUNKS, NARROW_LANES, Operand, Outputs,
    PRODUCT_BLOCK, PRODUCT_CHUNK_WORK, PRODUCT_ROWS, Part, Place, Plan, Region, Rule, STRIP,
    Shapes, Split, Step, Target, TargetKind, TurnedTable, VerifyError, View, Window, Work,
    affine_blocks, panel_saving,
};
pub use plan::{cell_bytes, rewriting_bytes, tracing_bytes};
pub use planner::{LARGE_TABLE, Planner};
pub use report::{BufferReport, BufferRole, MemoryReport, host_buffer, total_bytes, with_buffers};
