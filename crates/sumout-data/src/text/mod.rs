//! Tables as text.
//!
//! ```text
//! bytes ─decode→ text ─find, in its start→ Header ─split→ Row ─sift, parse→ Table
//! ```

mod body;
mod cells;
mod header;
mod numbers;
mod reader;
mod rows;
mod settings;
mod writer;

pub use settings::Csv;
pub use writer::CsvWriter;
