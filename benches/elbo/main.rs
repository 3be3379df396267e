//! Steps per second on the workloads of `benches/peers/`. Each set of them has a folder.

mod check;
mod classic;
mod everyday;
mod further;
mod inputs;
mod measure;
mod networks;
mod options;
mod workload;

use std::error::Error;
use std::process::{Command, ExitCode};

use clap::Parser;

use crate::measure::measure;
use crate::options::Options;
use crate::workload::Workload;

const SETS: &[&[Workload]] =
    &[classic::WORKLOADS, everyday::WORKLOADS, further::WORKLOADS, networks::WORKLOADS];

fn run(options: &Options) -> Result<(), Box<dyn Error>> {
    let workloads = || SETS.iter().copied().flatten();
    let names: Vec<&str> = workloads().map(|workload| workload.name).collect();
    let Some(name) = &options.workload else {
        for name in names {
            let mut child = Command::new(std::env::current_exe()?);
            let status = child.arg(name).args(std::env::args_os().skip(1)).status()?;
            if !status.success() {
                return Err(format!("`{name}` failed").into());
            }
        }
        return Ok(());
    };
    match workloads().find(|workload| workload.name == name) {
        Some(workload) => measure(workload, options),
        None => {
            let names = names.join(", ");
            Err(format!("no workload is called `{name}`; they are {names}").into())
        }
    }
}

fn main() -> ExitCode {
    if let Err(error) = run(&Options::parse()) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
