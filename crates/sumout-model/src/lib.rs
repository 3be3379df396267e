//! Tracing: runs a model once and records its sites over a graph. The record does not know how it
//! will be used, and this crate knows neither inference nor devices.
//!
//! ```
//! use sumout_model::distributions::Normal;
//! use sumout_model::{Outline, record};
//!
//! let record = record::trace(Outline::default(), |m| {
//!     let mean = m.sample("mean", Normal::new(0.0, 1.0));
//!     let rows = m.plate("rows", ..);
//!     rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
//! });
//! assert_eq!(record.unwrap().model.len(), 2);
//! ```

pub mod bind;
mod column;
mod constraint;
mod data;
mod declare;
mod diagram;
mod dim;
pub mod distributions;
mod error;
pub mod guiding;
pub mod labels;
mod names;
pub mod nn;
pub mod record;
mod require;
mod scan;
mod scope;
mod site;
mod tracer;
mod value;

pub use column::{Column, Element, coded};
pub use constraint::Constraint;
pub use data::{Data, Outline, knowing};
pub use declare::{Trace, condition};
pub use diagram::diagram;
pub use dim::{Dim, IntoDims, Size};
pub use error::{Error, ErrorKind, NewError, Result, new_error, prefaced};
pub use names::unknown_name;
pub use scan::State;
pub use scope::{Plate, Scope};
pub use value::{Value, log_einsum};
