//! The command line.

use std::path::PathBuf;

use clap::Parser;
use sumout::prelude::*;

#[derive(Parser)]
pub struct Options {
    /// The workload; without one, each in a process of its own.
    pub workload: Option<String>,
    /// Print the line of JSON that the peers print.
    #[arg(long)]
    pub json: bool,
    /// The folder that `workloads.py` wrote; without it, like data are made.
    #[arg(long)]
    pub data: Option<PathBuf>,
    #[arg(long, default_value = "cpu")]
    pub device: Device,
    /// 0 for one on each core.
    #[arg(long, default_value_t = 0)]
    pub threads: usize,
    /// Makes the sequences of `hmm` and `dmm` this many times as long, in like data.
    #[arg(long, default_value_t = 1, conflicts_with = "data")]
    pub stretch: usize,
    /// The size of `gmm`, in like data.
    #[arg(long, default_value_t = 20_000, conflicts_with = "data")]
    pub points: usize,
    /// How long to measure.
    #[arg(long, default_value_t = 3.0)]
    pub seconds: f64,
    /// Print the fused loops and the memory report too.
    #[arg(long)]
    pub explain: bool,
    /// Print where the time goes too; with `--explain`, in every region.
    #[arg(long)]
    pub profile: bool,
    /// Instead of timing, print the loss at the parameters in this file, which a peer wrote.
    #[arg(long)]
    pub check: Option<PathBuf>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    pub fn svi<M: Fn(&Trace), G: sumout::Guide>(&self, model: M, guide: G, rate: f64) -> Svi<M, G> {
        Svi::new(model, guide).optimizer(Adam::new(rate)).device(self.device).threads(self.threads)
    }
}
