//! The No-U-Turn sampler: its settings, its memory, and its chains' threads.

mod chain;
mod memory;
mod progress;
mod run;
mod schedule;
mod settings;

pub use self::progress::NutsProgress;
pub use self::settings::Nuts;
