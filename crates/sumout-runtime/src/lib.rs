//! Runs a traced program on a device: binds its data, plans it within a budget, and answers queries
//! beside it. This crate knows nothing of objectives, vectors or Burn's types.
//!
//! ```
//! use sumout_ir::random::Key;
//! use sumout_model::{Data, Outline, record};
//! use sumout_runtime::{Query, Resources, Runtime};
//!
//! let data = Data::new().with("x", [1.0, 2.0, 3.0]);
//! let record = record::trace(Outline::of(&data).clone(), |m| {
//!     let rows = m.plate("rows", ..);
//!     m.deterministic("total", m.input("x", rows).sum(rows));
//! })?;
//! let total = record.deterministics[0].node;
//!
//! let mut runtime = Runtime::new(record, vec![vec![vec![total]]], Resources::default(), &data)?;
//! let mut program = runtime.load()?;
//! program.run(0, Key::default());
//! assert_eq!(program.scalar(0), 6.0);
//!
//! let mut graph = runtime.graph().clone();
//! let half = graph.scale(total, 0.5);
//! assert_eq!(runtime.scalars(Query::new(graph, vec![half]), Key::default())?, [3.0]);
//! # Ok::<(), sumout_model::Error>(())
//! ```

mod available;
mod budget;
mod device;
mod doubts;
mod incoming;
mod launches;
mod loaded;
mod minibatch;
mod resources;
mod room;
mod runtime;
mod schedules;
mod sharding;
mod size_checks;
mod sparse_batch;
mod tangle;
mod tracing;
mod versions;

pub use budget::{Budget, out_of_memory};
pub use device::Device;
pub use doubts::Doubt;
pub use incoming::{Hit, Incoming};
pub use launches::forecast_launches;
pub use loaded::Loaded;
pub use resources::Resources;
pub use room::{make_room, room};
pub use runtime::{Query, Runtime};
pub use schedules::forecast;
pub use sharding::{Placement, agreed, ranks_of};
pub use sparse_batch::sparse_buffers;
pub use tracing::{for_resources, within_budget};
pub use versions::Phases;
