//! A replayed model and its guide, with a dimension in place of each enumerated site.

mod component;
mod dependence;
mod enumerate;
mod marginal;
mod members;
mod refusal;

pub use self::component::Component;
pub(crate) use self::component::Shortcuts;
pub use self::enumerate::{Enumerated, enumerate};
pub use self::members::{Joint, Member, Side, Variable};
