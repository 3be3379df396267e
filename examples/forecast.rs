//! A trend, a weekly season and two regressors on a series with gaps. The state and the
//! coefficients are summed out, so only four scales are fitted.

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use rand::RngExt;
use rand::rngs::StdRng;
use rand_distr::StandardNormal;
use sumout::Array;
use sumout::prelude::*;

use crate::common::{Common, Summary};

const WEEK: [f64; 7] = [-2.0, -1.5, -1.0, 0.0, 1.5, 3.5, -0.5];
/// Of an offer, and of a degree of warmth.
const EFFECTS: [f64; 2] = [4.0, 0.5];
const NOISE: f64 = 1.0;

/// Fits daily sales, and forecasts the weeks that it holds back.
#[derive(Parser)]
struct Options {
    /// How many steps to take.
    #[arg(long, default_value_t = 1000)]
    steps: u64,
    /// How many days to fit.
    #[arg(long, default_value_t = 140)]
    days: usize,
    /// How many days to forecast.
    #[arg(long, default_value_t = 28)]
    ahead: usize,
    /// Where to draw the bands.
    #[arg(long, default_value_os_t = std::env::temp_dir().join("sumout-forecast.svg"))]
    plot: PathBuf,
    #[command(flatten)]
    common: Common,
}

fn model(m: &Trace) {
    let days = m.plate("days", ..);
    let regressors = m.dim("regressors", EFFECTS.len());
    let lags = m.dim("lags", WEEK.len() - 1);
    let noise = m.sample("noise", LogNormal::new(0.0, 1.0));
    let of_level = m.sample("level drift", LogNormal::new(-1.5, 1.0));
    let of_slope = m.sample("slope drift", LogNormal::new(-4.5, 1.0));
    let of_season = m.sample("season drift", LogNormal::new(-3.0, 1.0));

    let level = m.sample("first level", Normal::new(0.0, 100.0).summed_out());
    let slope = m.sample("first slope", Normal::new(0.0, 1.0).summed_out());
    let (level, _) = days.scan((level, slope), |(level, slope)| {
        let level = days.sample("level", Normal::new(level + slope, of_level).summed_out());
        (level, days.sample("slope", Normal::new(slope, of_slope).summed_out()))
    });

    // The state is the last six days' effects, and any seven in a row add up to about 0.
    let week = m.sample("first week", Normal::new(0.0, 10.0).over(lags).summed_out());
    let week = days.scan(week, |past| {
        let today = days.sample("season", Normal::new(-past.sum(lags), of_season).summed_out());
        lags.positions().eq(0.0).select(today, past.slice(lags, -1.0, lags))
    });

    let effects = m.sample("effects", Normal::new(0.0, 10.0).over(regressors).summed_out());
    let explained = m.input("x", (days, regressors)).dot(effects, regressors);
    let sales = Normal::new(level + week.at(lags.index(0)) + explained, noise);
    days.mask(m.present("sales", days)).observe("sales", sales, m.input("sales", days));
}

/// The regressors and the sales of each day. Some days and one whole fortnight have no record.
fn shop(rng: &mut StdRng, days: usize) -> (Vec<[f64; 2]>, Vec<f64>) {
    let mut xs = Vec::new();
    let mut sales = Vec::new();
    let mut level = 50.0;
    let mut slope = 0.1;
    for day in 0..days {
        let [a, b, warmth, noise]: [f64; 4] = std::array::from_fn(|_| rng.sample(StandardNormal));
        level += slope + 0.3 * a;
        slope += 0.01 * b;
        let x = [f64::from(rng.random_bool(0.1)), warmth];
        let mean = level + WEEK[day % 7] + EFFECTS[0] * x[0] + EFFECTS[1] * x[1];
        let is_missing = rng.random_bool(0.05) || (60..74).contains(&day);
        xs.push(x);
        sales.push(if is_missing { f64::NAN } else { mean + NOISE * noise });
    }
    (xs, sales)
}

fn report_coverage(ahead: &Array, held_back: &[f64]) -> sumout::Result<()> {
    let bounds = ahead.quantiles(&[0.05, 0.95])?;
    let (low, high) = bounds.split_at(held_back.len());
    let known = held_back.iter().filter(|sold| !sold.is_nan()).count();
    let inside =
        (0..held_back.len()).filter(|&day| (low[day]..high[day]).contains(&held_back[day]));
    println!("the 90% band holds {} of the {known} days that were held back", inside.count());
    Ok(())
}

fn run(options: &Options) -> sumout::Result<Summary> {
    let &Options { steps, days, ahead, .. } = options;
    let (x, sales) = shop(&mut options.common.rng(), days + ahead);
    let data = Data::new().with("x", &x[..days]).with("sales", &sales[..days]);
    let adam = Adam::new(0.05).decay_to(0.002, steps);
    let svi = options.common.svi(model, AutoNormal::new(), 0.0).optimizer(adam);
    let mut fit = options.common.build(&svi, &data)?;
    println!("{}\n", fit.elimination());
    let summary = options.common.train(&mut fit, steps, |_, _| Ok(()))?;

    let mut posterior = fit.posterior().with_draws(1000);
    println!("\nnoise {:.2}, truly {NOISE}", posterior.mean("noise")?[0]);
    let means = posterior.mean("effects")?;
    let variances = posterior.variance("effects")?;
    for (at, truth) in EFFECTS.iter().enumerate() {
        println!("effect {:.2} ± {:.2}, truly {truth}", means[at], variances[at].sqrt());
    }
    let fitted = posterior.predictive("sales")?;
    let future = Data::new().with("x", &x[days..]);
    let forecast = posterior.forecast("days", ahead, &future)?.predictive("sales")?;
    report_coverage(&forecast, &sales[days..])?;

    let title = format!("Daily sales, forecast after day {days}");
    let numbers: Vec<usize> = (1..=days + ahead).collect();
    sumout::plot_bands(&title, numbers, &sales, [&fitted, &forecast], &options.plot)?;
    println!("the bands are in {}", options.plot.display());
    Ok(summary)
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.common.finish(run(&options))
}
