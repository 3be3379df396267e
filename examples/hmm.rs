//! A hidden Markov model on ragged sequences: it recovers the transition matrix and the states.

mod common;

use std::process::ExitCode;

use clap::Parser;
use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use sumout::prelude::*;

use crate::common::{Common, Summary};

const MOVES: [[f64; 3]; 3] = [[0.9, 0.07, 0.03], [0.1, 0.8, 0.1], [0.05, 0.25, 0.7]];
const LOCS: [f64; 3] = [-2.0, 0.0, 2.5];
const SEQUENCES: usize = 200;
const LONGEST: usize = 100;

/// Fits a three-state hidden Markov model.
#[derive(Parser)]
struct Options {
    /// How many steps to take.
    #[arg(long, default_value_t = 500)]
    steps: u64,
    #[command(flatten)]
    common: Common,
}

fn hmm(m: &Trace) {
    let states = m.plate("states", 3);
    let sequences = m.plate("sequences", ..);
    let next = states.alias("next");
    let time = sequences.plate("time", ..).lengths(m.input("lengths", sequences));
    let first = m.sample("first", Dirichlet::new(1.0, next));
    let moves = states.sample("moves", Dirichlet::new(1.0, next));
    let locs = states.sample("locs", Normal::new(0.0, 5.0));
    let scale = m.sample("scale", LogNormal::new(0.0, 1.0));
    let z = time.scan(next.index(0), |z| {
        let probabilities = time.is_first().select(first, moves.at(z));
        time.sample("z", Categorical::new(probabilities, next))
    });
    time.observe("y", Normal::new(locs.at(z), scale), m.input("y", (sequences, time)));
}

fn run(options: &Options) -> sumout::Result<Summary> {
    let mut rng = options.common.rng();
    let rows = MOVES.map(|row| WeightedIndex::new(row).expect("each row sums to 1"));
    let lengths: Vec<usize> = (0..SEQUENCES).map(|_| rng.random_range(10..=LONGEST)).collect();
    let mut truth = vec![None; SEQUENCES * LONGEST];
    let mut y = vec![f64::NAN; SEQUENCES * LONGEST];
    for (sequence, &length) in lengths.iter().enumerate() {
        let mut state = rng.random_range(0..3);
        for at in (sequence * LONGEST..).take(length) {
            truth[at] = Some(state);
            y[at] = LOCS[state] + 0.7 * rng.sample::<f64, _>(rand_distr::StandardNormal);
            state = rng.sample(&rows[state]);
        }
    }

    let data = Data::new().with("y", &y).with("lengths", &lengths);
    let svi = options.common.svi(hmm, AutoDelta::new(), 0.05);
    let mut fit = options.common.build(&svi, &data)?;
    // Starting the states in order, and alike, keeps their labels those of the truth.
    fit.set("locs", [-1.0, 0.0, 1.0])?;
    fit.set("moves", 1.0 / 3.0)?;
    fit.set("scale", 1.0)?;
    let summary = options.common.train(&mut fit, options.steps, |_, _| Ok(()))?;

    println!("\n{:22}true", "fitted moves");
    for (fitted, truth) in fit.value("moves")?.chunks(3).zip(MOVES) {
        println!("{fitted:.2?}    {truth:.2?}");
    }
    let paths = fit.posterior().most_likely("z")?;
    let right = paths.iter().zip(&truth).filter(|&(&found, &truth)| Some(found) == truth).count();
    let percent = 100.0 * right as f64 / lengths.iter().sum::<usize>() as f64;
    println!("the Viterbi paths have {percent:.1}% of the states right");
    Ok(summary)
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.common.finish(run(&options))
}
