//! The CPU executor. It runs each region of a plan one tile at a time, as a list of short kernels
//! and generated functions whose operands stay in the first-level cache. This crate knows nothing
//! of probability.
//!
//! ```
//! use sumout_cpu::Cpu;
//! use sumout_ir::{Dims, Extent, Graph, Precision, Role, Sizes, Ty};
//! use sumout_plan::{Executor, Machine, Planner, Shapes};
//!
//! let mut graph = Graph::default();
//! let rows = graph.add_dim("rows", Extent::Fixed(100));
//! let (input, x) = graph.add_input("x", &[rows], Ty::Float, Role::Data);
//! let total = graph.sum(x, &Dims::one(rows));
//!
//! let cpu = Cpu::new(Precision::F32, 1);
//! let sizes = Sizes::fixed(&graph);
//! let shapes = Shapes::new(&graph, sizes.clone(), &cpu.target());
//! let plan = Planner::new(graph, vec![vec![total]], cpu.target()).plan(&shapes, &[]);
//! let mut machine = Machine::new(Box::new(cpu), &plan.graph, shapes, sizes).unwrap();
//! machine.write(&plan.graph, input, &|row| row as f64);
//! let loaded = machine.push(&plan).unwrap();
//! machine.run(loaded, 0, Default::default());
//! assert_eq!(machine.scalar(loaded, 0), 4950.0);
//! ```
//!
//! # Safety
//!
//! Kernels work on raw addresses, and rely on these facts about a plan:
//!
//! 1. An instruction stays inside the layouts of its views while sizes are within capacity. Loading
//!    checks that each layout lies inside its block, running checks the sizes, and lookups clamp.
//! 2. Rows are padded to [`sumout_plan::LANES`] elements, so a whole vector may be read or written
//!    where a row ends. Padding holds arbitrary numbers, which no result depends on. Rows along a
//!    narrow dimension are padded to [`sumout_plan::NARROW_LANES`] alone, and get the scalar kernels,
//!    which take no more than that at once.
//! 3. Chunks write disjoint tiles and their own partial results, and read nothing that another
//!    chunk of the same region writes. The same holds for the shares of a scan. Chunks of sorted rows
//!    have their own cells of one table of partial results.

#![allow(unsafe_code)]

mod clock;
mod constants;
mod cursor;
mod denormals;
mod executor;
mod external;
mod factorisation;
mod inputs;
mod kernels;
mod lanes;
mod load;
mod memory;
mod outputs;
mod pass;
mod pool;
mod product;
mod program;
mod recurrence;
mod register_pair;
mod run;
mod run_totals;
mod shared;
mod sorting;
mod totals;
mod triangular;
mod vector;

pub use executor::Cpu;
pub use kernels::InstructionSet;
pub use shared::SharedInputs;
