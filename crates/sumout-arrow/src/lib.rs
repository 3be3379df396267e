//! Arrow's record batches and Parquet files as a model's data, whole or as a stream, and results on
//! their way out.
//!
//! ```text
//! schema ─leaves→ Leaf ─open on an array→ Cells ─whole→ Data
//!                                               └─pad, shuffle→ Rows ─a batch at a time→ Data
//! ```
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::{ArrayRef, Float32Array, RecordBatch};
//!
//! let heights: ArrayRef = Arc::new(Float32Array::from(vec![Some(1.5), None]));
//! let data = sumout_arrow::from_arrow(&[RecordBatch::try_from_iter([("height", heights)])?])?;
//! let present = sumout::Expression::new(|m| 1.0 * m.present("height", m.dim("rows", ..)));
//! assert_eq!(**present.evaluate(&data)?.value(), [1.0, 0.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cells;
mod extent;
mod files;
mod leaves;
mod scalars;
mod source;
mod stream;
mod whole;
mod writer;

pub use source::Parquet;
pub use whole::from_arrow;
pub use writer::Writer;
