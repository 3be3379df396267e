//! A fit that converges by itself, and how far any fit is from that.
//!
//! ```text
//! searching   automatic guides, few numbers    modes, and the best normal by natural gradients
//! solving     any guide, few parameters        Newton's method at fixed noise
//! epochs      any guide                        rescaled steps, averaged, with leaps along ridges
//! ```
//!
//! Each stage that suits a fit either ends it or gives the next its start.

mod centres;
mod effort;
mod epochs;
mod landscape;
mod layout;
mod leaping;
mod movement;
mod noise;
mod outcome;
mod passes;
mod plateau;
mod remaining;
mod searching;
mod solving;
mod stages;
mod starts;
mod units;
mod watch;
mod writing;

pub(super) use self::centres::{Centres, covered_sites};
pub(super) use self::effort::Effort;
pub(crate) use self::epochs::COPIES_HELD;
pub(super) use self::landscape::{Landscape, unless_too_large};
pub(super) use self::layout::Layout;
pub(super) use self::remaining::{MOST_ERROR, Remaining};
pub(super) use self::stages::SUBJECT;
pub use self::watch::FitProgress;
pub(crate) use self::watch::Watcher;
