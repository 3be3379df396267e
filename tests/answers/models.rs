//! Models that are easy to misread.

mod angles;
mod censoring;
mod completions;
mod counts;
mod declarations;
mod edges;
mod indices;
mod missing;
mod neighbours;
mod vectors;
mod weights;

use sumout::prelude::*;
use sumout::{Guide, WarningKind};

/// A fit in f64.
fn fit(model: impl Fn(&Trace), guide: impl Guide, data: &Data) -> sumout::Result<Fit> {
    Svi::new(model, guide).precision(Precision::F64).build(data)
}

/// The kind and the site of each warning.
fn warnings(fit: &Fit) -> Vec<(WarningKind, &str)> {
    fit.warnings().iter().map(|warning| (warning.kind(), warning.site())).collect()
}

fn ln_normal(x: f64, loc: f64, scale: f64) -> f64 {
    -0.5 * ((x - loc) / scale).powi(2) - scale.ln() - 0.5 * std::f64::consts::TAU.ln()
}
