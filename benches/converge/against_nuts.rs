//! The time of a fit with a full normal guide, over that of NUTS. Both have their defaults.

use std::path::Path;

use sumout::prelude::*;

use crate::posteriors::{self, Case};
use crate::timed;

const SEEDS: u64 = 3;

fn median(mut numbers: Vec<f64>) -> f64 {
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}

/// The median seconds of `work` over the seeds.
fn seconds<T>(work: impl Fn(u64) -> sumout::Result<T>) -> sumout::Result<f64> {
    let each = (0..SEEDS).map(|seed| Ok(timed(|| work(seed))?.1));
    Ok(median(each.collect::<sumout::Result<_>>()?))
}

pub fn run(is_wanted: &dyn Fn(&str) -> bool) -> sumout::Result<()> {
    let mut cases: Vec<Case> = posteriors::own();
    if Path::new("../shared").is_dir() {
        cases.extend(posteriors::posteriordb());
    }
    let mut ratios: Vec<f64> = Vec::new();
    for Case { name, model, data, .. } in cases.iter().filter(|case| is_wanted(case.name)) {
        let svi = |seed: u64| Svi::new(model, AutoMultivariateNormal::new()).seed(seed);
        let fit: f64 = seconds(|seed| svi(seed).fit(data))?;
        let check: f64 = timed(|| svi(0).fit(data)?.check())?.1 - fit;
        let nuts: f64 = seconds(|seed| Nuts::new(model).seed(seed).run(data))?;
        let ratio: f64 = fit / nuts;
        println!(
            "{name:26} fit {fit:7.4} s  check {check:7.3} s  NUTS {nuts:7.3} s  ratio {ratio:.3}"
        );
        ratios.push(ratio);
    }
    if !ratios.is_empty() {
        println!("the median ratio is {:.3}", median(ratios));
    }
    Ok(())
}
