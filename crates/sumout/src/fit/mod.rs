//! A fit in progress, and what watches it.

mod asking;
#[cfg(feature = "progress")]
mod bar;
mod checking;
mod constraints;
mod converging;
mod data;
mod history;
mod loss;
#[cfg(feature = "burn")]
mod modules;
mod outputs;
mod own_loop;
mod parameters;
#[cfg(feature = "plots")]
mod pictures;
mod prepared;
mod profile;
mod progress;
mod provenance;
mod reordering;
mod restarts;
mod saving;
mod shares;
mod state;
mod stepping;
mod streaming;
mod weights;
#[cfg(feature = "arrow")]
mod writing_rows;

#[cfg(feature = "progress")]
pub use self::bar::ProgressBar;
pub use self::checking::Check;
pub use self::converging::FitProgress;
pub(crate) use self::converging::{COPIES_HELD, Watcher};
pub use self::history::History;
pub(crate) use self::prepared::Prepared;
pub use self::profile::{Profile, RegionProfile};
pub use self::progress::Progress;
pub use self::state::Fit;
