//! Programs: a loss with all that is computed from it again and again, in numbered phases.

mod density;
mod rewrites;
mod running;
mod speculate;
mod step;
mod whole;

pub use self::density::{Addend, DensityLatent, DensityOutputs, DensityProgram};
pub use self::running::Tracked;
pub use self::step::{StepOutputs, StepProgram, StepSettings};
pub use self::whole::{Differentiated, WholeLoss};
