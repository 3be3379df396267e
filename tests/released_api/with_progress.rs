//! What the feature `progress` adds.

use std::fmt::Debug;
use std::ops::ControlFlow;

use sumout::{Fit, History, Progress, ProgressBar, Result};

use crate::checks::AutoTraits;

methods! {
    impl[] Fit {
        fn run_with_bar(&mut self, steps: u64) -> Result<History>;
    }
    impl[] ProgressBar {
        fn new(fit: &Fit, last_step: u64) -> Self;
        fn show(&mut self, progress: &Progress<'_>) -> ControlFlow<()>;
    }
}

implements! {
    ProgressBar: AutoTraits, Debug;
}
