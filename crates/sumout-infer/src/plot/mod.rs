//! Pictures as SVG files.

mod chart;
mod posterior;
mod training;

pub use posterior::plot_histogram;
