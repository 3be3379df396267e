//! Times NUTS on one posterior of posteriordb, and prints its draws for `benches/peers/stan.py`.

#[path = "../tests/common/mod.rs"]
mod common;
#[path = "../tests/posteriors/mod.rs"]
mod posteriors;

use std::error::Error;
use std::time::Instant;

use clap::Parser;
use serde_json::{Map, Value as Json, json};
use sumout::prelude::*;

use crate::posteriors::Case;

#[derive(Parser)]
struct Options {
    /// The posterior, which is read from `../shared`. Without one, nothing is run.
    posterior: Option<String>,
    /// Each has one thread.
    #[arg(long, default_value_t = 2)]
    chains: usize,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print a line of JSON, with the draws of each number that has a reference.
    #[arg(long)]
    json: bool,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

/// The chains of each site that has a reference, with its elements innermost.
fn referenced_sites(case: &Case, draws: &Draws) -> sumout::Result<Map<String, Json>> {
    let mut sites: Map<String, Json> = Map::new();
    for reference in &case.reference {
        let site: &str = reference.name.split('[').next().unwrap_or_default();
        sites.insert(site.into(), draws.get(site)?.into_vec().into());
    }
    Ok(sites)
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse();
    let Some(name) = &options.posterior else {
        println!("name a posterior, such as `garch11`");
        return Ok(());
    };
    let cases: Vec<Case> = posteriors::posteriordb();
    let Some(case) = cases.iter().find(|case| case.name == name) else {
        let names: Vec<&str> = cases.iter().map(|case| case.name).collect();
        let names: String = names.join(", ");
        return Err(format!("no posterior is called `{name}`; they are {names}").into());
    };
    let nuts = Nuts::new(&case.model).chains(options.chains).threads(options.chains);
    let started = Instant::now();
    let draws: Draws = nuts.seed(options.seed).run(&case.data)?;
    let seconds: f64 = started.elapsed().as_secs_f64();
    if options.json {
        println!("{}", json!({"seconds": seconds, "sites": referenced_sites(case, &draws)?}));
    } else {
        println!("{}\n{name} took {seconds:.3} s", draws.summary()?);
    }
    Ok(())
}
