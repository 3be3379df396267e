//! Files: the columns that a model needs from a CSV file, and predictors made of those; tensors and
//! checkpoints in safetensors files; and draws in Zarr stores.
//!
//! ```
//! let text = "Survey of 2026\n\nGroup; Height\nb; 1,85\na; NA\n";
//! let wanted = sumout_data::Csv::new().numbers(["height"]).labels(["group"]);
//! let table = wanted.read_from(text.as_bytes())?;
//! assert_eq!(table.column("height")?[0], 1.85);
//! assert_eq!(table.labels("group")?, ["b", "a"]);
//! # Ok::<(), sumout_model::Error>(())
//! ```

pub mod checkpoint;
mod checksum;
mod design;
mod error;
mod replacement;
pub mod series;
mod table;
pub mod tensors;
mod text;
pub mod zarr;

pub use design::{Design, Term};
pub use error::refusal;
pub use replacement::Replacement;
pub use table::Table;
pub use text::{Csv, CsvWriter};
