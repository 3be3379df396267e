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

mod angle;
mod automatic;
mod bijection;
mod bijector;
pub mod bind;
mod column;
mod compressed;
mod constraint;
mod counted;
mod data;
mod declare;
mod diagram;
mod dim;
pub mod distributions;
mod draft;
mod error;
pub mod external;
mod fold;
mod formula;
mod gaussian;
pub mod gp;
mod growth;
pub mod guiding;
mod handles;
mod impute;
mod jointly;
pub mod labels;
mod latent;
mod layer_priors;
mod live;
mod membership;
mod missing;
pub mod mode;
mod names;
mod namesakes;
pub mod nn;
mod outline;
mod parameter;
mod prefix;
mod priors;
mod ranks;
mod recorded;
mod require;
mod scan;
mod scope;
mod sharded;
mod site;
mod sparse;
mod starts;
mod streamed;
mod tracer;
mod usage;
mod value;
mod warning;
mod wording;

/// Tracing, and what it leaves behind.
pub mod record {
    pub use crate::automatic::{AutomaticGuide, AutomaticSite, Family};
    pub use crate::formula::{Argument, formula};
    pub use crate::growth::{GrowthLimit, Stage};
    pub use crate::recorded::*;
    pub use crate::streamed::Statistics;
    pub use crate::tracer::{aim_at_gpu, limit_growth, trace};
    pub use crate::wording::{quoted, quoted_dims};
}

pub use automatic::Start;
pub use column::{Column, Element, coded, computed, faulty, is_whole, numbers_of, recoded};
pub use compressed::{RowLengths, matrix_of};
pub use constraint::Constraint;
pub use data::{Batch, Batches, Source, Stream, Wanted, as_one_batch, streaming, with_batch};
pub use data::{Data, Shard, column_of, knowing, replacing, shard_of, sharded, stream_of, without};
pub use declare::{condition, present_in};
pub use diagram::diagram;
pub use dim::{IntoDims, Size};
pub use error::{Error, ErrorKind, NewError, Result, at_row, new_error, prefaced};
pub use external::{External, ExternalError};
pub use handles::{Dim, Plate, Scope, Sparse, Trace, Value};
pub use latent::Latent;
pub use names::{nearest, suggestion, unknown_name};
pub use outline::Outline;
pub use ranks::{Place, Ranks, Transport};
pub use scan::State;
pub use value::log_einsum;
pub use warning::{Warning, WarningKind, new_warning, note_warning};
