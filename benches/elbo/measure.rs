//! Times one workload, as `bench.py` times the peers.

use std::error::Error;
use std::time::Instant;

use sumout::prelude::*;

use crate::check::check;
use crate::inputs::{self, Maker};
use crate::options::Options;
use crate::workload::Workload;

pub fn measure(workload: &Workload, options: &Options) -> Result<(), Box<dyn Error>> {
    let inputs = match &options.data {
        Some(folder) => inputs::load(&folder.join(format!("{}.safetensors", workload.name)))?,
        None => (workload.make)(&mut Maker::new(options.stretch, options.points)),
    };
    let mut data = Data::new();
    for (name, elements) in inputs {
        data = data.with(&name, elements);
    }
    let started = Instant::now();
    let mut fit = (workload.build)(options, data)?;
    if let Some(file) = &options.check {
        return check(&mut fit, file);
    }
    let mut loss = fit.step()?;
    let first_step_seconds = started.elapsed().as_secs_f64();
    if options.explain {
        println!("{}\n{}", fit.fused_loops(), fit.memory());
    }

    let mut timed = |steps: u64| -> sumout::Result<f64> {
        let started = Instant::now();
        loss = fit.run(steps)?;
        Ok(started.elapsed().as_secs_f64())
    };
    let mut chunk = 1;
    let mut seconds = timed(1)?;
    while seconds < 0.05 {
        chunk = (100 * chunk).min((chunk as f64 * 0.2 / seconds) as u64);
        seconds = timed(chunk)?;
    }
    let rounds = ((options.seconds / seconds).round() as usize).max(3);
    let mut times = Vec::new();
    for _ in 0..rounds {
        times.push(timed(chunk)?);
    }
    times.sort_by(f64::total_cmp);
    let steps_per_second = chunk as f64 / times[times.len() / 2];
    let peak_rss_bytes = sumout_testing::resident::peak_bytes();

    if options.profile {
        let profile = fit.profile(chunk)?;
        println!("{}", if options.explain { format!("{profile:#}") } else { profile.to_string() });
    }

    let name = workload.name;
    if options.json {
        let report = serde_json::json!({
            "engine": "sumout",
            "workload": name,
            "steps_per_second": steps_per_second,
            "first_step_seconds": first_step_seconds,
            "peak_rss_bytes": peak_rss_bytes,
            "loss": loss,
        });
        println!("{report}");
    } else {
        let peak = peak_rss_bytes
            .map_or("unknown".into(), |bytes| format!("{:.1} MB", bytes as f64 / 1e6));
        println!(
            "{name:13} {steps_per_second:10.1} steps/s   first step {:7.1} ms   \
             peak {peak:>8}   loss {loss:.2}",
            first_step_seconds * 1e3
        );
    }
    Ok(())
}
