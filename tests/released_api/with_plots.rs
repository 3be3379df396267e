//! What the feature `plots` adds.

use std::path::Path;

use sumout::{Column, Draws, Fit, History, Result};

methods! {
    impl[] Fit {
        fn plot_memory(&self, path: impl AsRef<Path>) -> Result<()>;
    }
    impl[] History {
        fn plot_loss(&self, path: impl AsRef<Path>) -> Result<()>;
        fn plot_gradient_norms(&self, path: impl AsRef<Path>) -> Result<()>;
    }
    impl[] Draws {
        fn plot<'a>(
            &self, names: impl IntoIterator<Item = &'a str>, path: impl AsRef<Path>,
        ) -> Result<()>;
    }
}

fn plots<'a>(
    title: &str,
    values: impl Into<Column<'a>>,
    density: impl Fn(f64) -> f64,
    path: impl AsRef<Path>,
) -> (Result<()>,) {
    exactly!(sumout::plot_histogram(title, values, density, path))
}
