//! The Parquet files of one table: finding them, matching their columns, and reading their rows.

mod choice;
mod file;
mod listing;
mod reading;

pub use choice::{Choice, Chosen, Origin};
pub use file::File;
pub use listing::list;
pub use reading::{Piece, Reader, pieces};
