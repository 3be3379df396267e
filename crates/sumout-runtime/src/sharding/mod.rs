//! Data of which each rank has its own rows.

mod agreement;
mod comparison;
mod placement;

pub use agreement::{agreed, ranks_of, whole_labels};
pub use placement::Placement;
