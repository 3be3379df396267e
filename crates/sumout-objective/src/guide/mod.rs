//! Guides: the trait, and the automatic ones.

mod block;
mod correlated;
mod flow;
mod independent;
mod interface;
mod laplace;
mod normal;
mod settings;

pub use self::correlated::{AutoLowRank, AutoMultivariateNormal};
pub use self::flow::AutoFlow;
pub use self::independent::{AutoDelta, AutoNormal};
pub use self::interface::Guide;
pub use self::laplace::AutoLaplace;
pub use sumout_model::Start;
