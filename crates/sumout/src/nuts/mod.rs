//! The No-U-Turn sampler: its settings, its memory, its starts, and its chains' threads.

mod chain;
mod mass;
mod memory;
mod pace;
mod progress;
mod rivals;
mod run;
mod sampler;
mod sampling;
mod scaled;
mod schedule;
mod settings;
mod starts;

pub use self::progress::NutsProgress;
pub use self::settings::Nuts;
