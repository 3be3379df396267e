//! The time to the first step of models whose sites are written in a loop, up to 100,000 of them.

use std::time::Instant;

use sumout::prelude::*;

fn walk(m: &Trace, sites: usize) {
    let mut x = Value::from(0.0);
    for at in 0..sites {
        x = m.sample(&format!("x{at}"), Normal::new(x, 1.0));
    }
}

fn star(m: &Trace, sites: usize) {
    let scale = m.sample("scale", HalfNormal::new(1.0));
    for at in 0..sites / 2 {
        let mean = m.sample(&format!("x{at}"), Normal::new(0.0, scale));
        m.observe(&format!("y{at}"), Normal::new(mean, 1.0), at as f64 / sites as f64);
    }
}

fn markov_chain(m: &Trace, sites: usize) {
    let stay = m.param_in("stay", (), 0.7, Constraint::interval(0.0, 1.0));
    let mut z = Value::from(true);
    for at in 0..sites / 2 {
        z = m.sample(&format!("z{at}"), Bernoulli::new(z.select(stay, 1.0 - stay)));
        m.observe(&format!("y{at}"), Normal::new(z.select(1.0, -1.0), 1.0), 0.0);
    }
}

type Model = fn(&Trace, usize);

pub(crate) const MODELS: [(&str, Model); 3] =
    [("walk", walk), ("star", star), ("Markov chain", markov_chain)];

fn main() -> sumout::Result<()> {
    for sites in [1000, 10_000, 100_000] {
        for (name, model) in MODELS {
            let started = Instant::now();
            Svi::new(|m| model(m, sites), AutoDelta::new()).build(&Data::new())?.step()?;
            let seconds = started.elapsed().as_secs_f64();
            println!(
                "{name:15} {sites:7} sites {seconds:8.2} s {:6.0} µs a site",
                1e6 * seconds / sites as f64
            );
        }
    }
    Ok(())
}
