//! A trial whose patients are not all followed to the end. Their lifetimes are gamma, and a
//! treatment and their age stretch them.

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use rand::RngExt;
use rand::rngs::StdRng;
use rand_distr::StandardNormal;
use sumout::Posterior;
use sumout::prelude::*;

use crate::common::{Common, Summary};

const SHAPE: f64 = 2.0;
/// The logarithm of the mean lifetime in years, untreated and at the mean age.
const BASE: f64 = 1.0;
/// On that logarithm: of the treatment, and of a standard deviation of age.
const TREATMENT: f64 = 0.6;
const AGE: f64 = -0.3;
/// The trial ends after this many years. Some patients leave it earlier.
const YEARS: f64 = 8.0;
/// The times at which the curves are drawn.
const TIMES: usize = 33;
/// The curves are means over this many ages, each standing for an equal share of the patients.
const AGE_GROUPS: usize = 16;

/// Fits censored lifetimes, and draws the share of each arm that survives.
#[derive(Parser)]
struct Options {
    /// How many steps to take.
    #[arg(long, default_value_t = 1000)]
    steps: u64,
    /// How many patients there are.
    #[arg(long, default_value_t = 1000)]
    patients: usize,
    /// The folder to draw the curves in.
    #[arg(long, default_value_os_t = std::env::temp_dir())]
    plots: PathBuf,
    #[command(flatten)]
    common: Common,
}

fn model(m: &Trace) {
    let patients = m.plate("patients", ..);
    let shape = m.sample("shape", LogNormal::new(0.0, 1.0));
    let base = m.sample("base", Normal::new(0.0, 2.0));
    let treatment = m.sample("treatment", Normal::new(0.0, 1.0));
    let age = m.sample("age effect", Normal::new(0.0, 1.0));
    let lifetime = |treated: Value, standard_age: Value| {
        let mean = (base + treatment * treated + age * standard_age).exp();
        Gamma::new(shape, shape / mean)
    };
    let own = lifetime(m.input("treated", patients), m.input("age", patients));
    let is_alive = m.flags("alive", patients);
    patients.observe("years", own.right_censored(is_alive), m.input("years", patients));

    // The share that would survive to each time, if none were treated and if all were.
    let time = m.input("times", m.dim("times", TIMES));
    let groups = m.dim("age groups", AGE_GROUPS);
    let share_younger = (groups.positions() + 0.5) / groups.size();
    let typical_age = Normal::new(0.0, 1.0).inverse_log_cdf(share_younger.ln());
    for (arm, treated) in [("untreated", 0.0), ("treated", 1.0)] {
        let survival = lifetime(treated.into(), typical_age).log_survival(time).exp();
        m.deterministic(&format!("{arm} curve"), survival.mean(groups));
    }
}

struct Patient {
    is_treated: bool,
    age: f64,
    /// Until death, or until last seen.
    years: f64,
    is_alive: bool,
}

fn enrol(rng: &mut StdRng) -> Patient {
    let is_treated = rng.random_bool(0.5);
    let age: f64 = rng.sample(StandardNormal);
    let mean = f64::exp(BASE + AGE * age + TREATMENT * f64::from(is_treated));
    let lifetime =
        rng.sample(rand_distr::Gamma::new(SHAPE, mean / SHAPE).expect("both are positive"));
    let followed = rng.random_range(1.0..1.5 * YEARS).min(YEARS);
    Patient { is_treated, age, years: lifetime.min(followed), is_alive: lifetime > followed }
}

/// The Kaplan-Meier estimate of the share of `arm` that survives to `time`. It assumes no model.
fn kaplan_meier(arm: &[&Patient], time: f64) -> f64 {
    let at_risk = |years: f64| arm.iter().filter(|own| own.years >= years).count() as f64;
    let deaths = arm.iter().filter(|own| !own.is_alive && own.years <= time);
    deaths.map(|death| 1.0 - 1.0 / at_risk(death.years)).product()
}

fn report_effects(posterior: &mut Posterior) -> sumout::Result<()> {
    let truths = [("shape", SHAPE), ("base", BASE), ("treatment", TREATMENT), ("age effect", AGE)];
    for (name, truth) in truths {
        let mean = posterior.mean(name)?[0];
        let sd = posterior.variance(name)?[0].sqrt();
        println!("{name} {mean:.2} ± {sd:.2}, truly {truth}");
    }
    Ok(())
}

fn run(options: &Options) -> sumout::Result<Summary> {
    let mut rng = options.common.rng();
    let patients: Vec<Patient> = (0..options.patients).map(|_| enrol(&mut rng)).collect();
    let column = |pick: fn(&Patient) -> f64| patients.iter().map(pick).collect::<Vec<f64>>();
    let times: Vec<f64> = (0..TIMES).map(|at| YEARS * at as f64 / (TIMES - 1) as f64).collect();
    let data = Data::new()
        .with("treated", column(|own| own.is_treated.into()))
        .with("age", column(|own| own.age))
        .with("years", column(|own| own.years))
        .with("alive", column(|own| own.is_alive.into()))
        .with("times", &times[..]);
    let censored = patients.iter().filter(|own| own.is_alive).count();
    println!("{censored} of {} lifetimes are censored\n", patients.len());

    let adam = Adam::new(0.05).decay_to(0.001, options.steps);
    let svi = options.common.svi(model, AutoMultivariateNormal::new(), 0.0).optimizer(adam);
    let mut fit = options.common.build(&svi, &data)?;
    let summary = options.common.train(&mut fit, options.steps, |_, _| Ok(()))?;

    println!();
    let mut posterior = fit.posterior().with_draws(200);
    report_effects(&mut posterior)?;
    for (name, is_treated) in [("untreated", false), ("treated", true)] {
        let arm: Vec<&Patient> =
            patients.iter().filter(|own| own.is_treated == is_treated).collect();
        let dots: Vec<f64> = times.iter().map(|&time| kaplan_meier(&arm, time)).collect();
        let curves = posterior.draws(&format!("{name} curve"))?;
        let title = format!("Survival by year, {name}, with Kaplan-Meier dots");
        let path = options.plots.join(format!("sumout-survival-{name}.svg"));
        sumout::plot_bands(&title, &times[..], dots, [&curves], &path)?;
        println!("the {name} curve is in {}", path.display());
    }
    Ok(summary)
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.common.finish(run(&options))
}
