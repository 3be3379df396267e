//! Programs: a loss with all that is computed from it again and again, in numbered phases.

mod addends;
mod density;
mod rewrites;
mod running;
mod speculate;
mod step;
mod whole;

pub use self::addends::Addend;
pub use self::density::{DensityLatent, DensityOutputs, DensityProgram};
pub use self::running::Tracked;
pub use self::step::{StepOutputs, StepProgram, StepSettings, Summed};
pub use self::whole::{Differentiated, WholeLoss};
