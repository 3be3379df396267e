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

mod budget;
mod executor;
mod machine;
mod pack;
mod partition;
mod pieces;
mod place;
mod plan;
mod planner;
mod recompute;
mod recurrences;
mod reference;
mod regions;
mod report;
mod shapes;
mod slabs;
mod target;
mod tasks;
pub mod text;
mod tiling;

pub use executor::{Activity, Executor, LoadError, PlanId, RegionTime, Source};
pub use machine::Machine;
pub use pack::{pack, pack_in_pools};
pub use plan::{Buffer, Instruction, Loop, Place, Plan, Region, Step, View, Window, Work};
pub use planner::{Planner, Split};
pub use reference::Reference;
pub use report::{BufferReport, BufferRole, MemoryReport, host_buffer, total_bytes, with_buffers};
pub use shapes::{LANES, Layout, Shapes};
pub use target::{Footprint, Hardware, Target, TargetKind};
pub use tiling::{LOOKUP_ROWS, PRODUCT_BLOCK, PRODUCT_CHUNK_WORK, PRODUCT_ROWS};
