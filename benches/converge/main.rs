//! `Svi::fit` against NUTS on the reference posteriors, and against the examples' own schedules.
//!
//! An argument picks the cases whose names contain it. Most posteriors are read from `../shared`.

mod against_nuts;
mod against_schedules;
#[path = "../../tests/common/mod.rs"]
mod common;
#[allow(dead_code)]
#[path = "../../examples/hierarchy/data.rs"]
mod data;
#[path = "../../examples/hierarchy/model.rs"]
mod hierarchy;
#[path = "../../examples/lda/model.rs"]
mod lda;
#[path = "../../tests/posteriors/mod.rs"]
mod posteriors;
#[path = "../../examples/vae/model.rs"]
mod vae;

use std::time::Instant;

/// What `work` gives, and the seconds that it takes.
fn timed<T>(work: impl FnOnce() -> sumout::Result<T>) -> sumout::Result<(T, f64)> {
    let started = Instant::now();
    let answer: T = work()?;
    Ok((answer, started.elapsed().as_secs_f64()))
}

fn main() -> sumout::Result<()> {
    let filter: Option<String> = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    let is_wanted = |name: &str| filter.as_ref().is_none_or(|filter| name.contains(filter));
    against_nuts::run(&|name| is_wanted(&format!("posterior {name}")))?;
    against_schedules::run(&|name| is_wanted(&format!("schedule {name}")))
}
