//! The time of a mixture's step on one and on two ranks of one thread each. It starts `mpirun` itself.

mod mixture;

use std::error::Error;
use std::process::Command;
use std::time::Instant;

use clap::Parser;
use sumout::Cluster;
use sumout::prelude::*;

const ROUNDS: usize = 5;

#[derive(Parser)]
struct Options {
    /// The points of the large mixture.
    #[arg(long, default_value_t = 20_000_000)]
    points: usize,
    /// The most ranks.
    #[arg(long, default_value_t = 2)]
    ranks: usize,
    /// As one rank of a job, print the seconds of a step, and its peak of memory.
    #[arg(long, hide = true)]
    rank: bool,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn as_a_rank(points: usize) -> sumout::Result<()> {
    let cluster = Cluster::join()?;
    let data = Data::new().with("x", mixture::points(cluster.share(points)));
    let mut fit: Fit = mixture::svi(None).threads(1).build(&cluster.shard("points", data))?;
    let steps: u64 = (1_000_000_000 / points as u64).clamp(5, 100_000);
    fit.run(steps / 5)?;
    let started = Instant::now();
    fit.run(steps)?;
    if cluster.rank() == 0 {
        println!(
            "[{}, {}]",
            started.elapsed().as_secs_f64() / steps as f64,
            fit.memory().peak_bytes
        );
    }
    Ok(())
}

fn job(ranks: usize, points: usize) -> Result<[f64; 2], Box<dyn Error>> {
    let mut mpirun = Command::new("mpirun");
    mpirun.args(["--allow-run-as-root", "--use-hwthread-cpus", "-n", &ranks.to_string()]);
    mpirun.arg(std::env::current_exe()?).args(["--rank", "--points", &points.to_string()]);
    let output = mpirun.output()?;
    serde_json::from_slice(&output.stdout)
        .map_err(|_| String::from_utf8_lossy(&output.stderr).into())
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse();
    if options.rank {
        return Ok(as_a_rank(options.points)?);
    }
    println!(
        "{:>10} {:>6} {:>12} {:>9} {:>12}",
        "points", "ranks", "µs a step", "speed-up", "MB a rank"
    );
    // So few points show what a step costs beside its rows.
    for points in [64, options.points] {
        // The counts of ranks take turns, so that all meet the same load.
        let mut runs: Vec<Vec<[f64; 2]>> = vec![Vec::new(); options.ranks];
        for at in (0..ROUNDS).flat_map(|_| 0..options.ranks) {
            runs[at].push(job(at + 1, points)?);
        }
        runs.iter_mut().for_each(|own| own.sort_by(|a, b| a[0].total_cmp(&b[0])));
        for (ranks, own) in (1..).zip(&runs) {
            let [seconds, bytes] = own[ROUNDS / 2];
            let gain: f64 = runs[0][ROUNDS / 2][0] / seconds;
            println!(
                "{points:10} {ranks:6} {:12.1} {gain:9.2} {:12.1}",
                1e6 * seconds,
                1e-6 * bytes
            );
        }
    }
    Ok(())
}
