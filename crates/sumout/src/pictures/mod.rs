//! Pictures as SVG files, from plain numbers. The types that have pictures draw them with these.

mod axis;
mod bands;
mod chart;
mod distributions;
mod forest;
mod predictive;

pub use self::bands::plot_bands;
pub use self::chart::{Curve, MOST_NAMED_CURVES, Panel, Scale, Style, write};
pub use self::distributions::{density_curve, plot_histogram};
pub use self::forest::plot_forest;
pub use self::predictive::{COUNTED, predictive_panel};
