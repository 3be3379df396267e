//! Settles the labels of each dimension: the names of its positions. Wherever positions carry
//! meaning, a name keeps its position whatever order later data list it in.
//!
//! ```text
//! fitted with     groups = [b, a]
//! new data        group = [a, a, b]
//! bound as        group = [1, 1, 0]
//! ```

mod matching;
mod numbering;
mod restating;
mod settle;

pub(crate) use self::matching::overlap;
pub use self::matching::{Axis, not_one_of, positions, rearranged};
pub use self::numbering::in_numeric_order;
pub use self::restating::check_same_meaning;
pub use self::settle::settle;
pub(crate) use self::settle::{dim_called, settle_and_warn};
pub use crate::outline::Labels;
