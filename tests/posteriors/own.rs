//! Posteriors on simulated data, whose references are long runs of NUTS.
//!
//! A case that takes a `unit` multiplies one predictor or its response by it.

use serde_json::Value as Json;
use sumout::prelude::*;

use super::case::{Case, Reference, times};
use super::simulate::Random;

/// The references, which `tests/references` checks and writes.
pub const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/posteriors/own.json");

/// Ten posteriors that are unlike those of posteriordb.
pub fn own() -> Vec<Case> {
    vec![
        logistic(1.0),
        negative_binomial(),
        ar5(),
        calendar_years(),
        varying_intercepts(),
        growth(1.0),
        marginal_gp(),
        ordinal(),
        robust(1.0),
        three_components(),
    ]
}

fn case(name: &'static str, model: impl Fn(&Trace) + 'static, data: Data<'static>) -> Case {
    let json: Json = serde_json::from_str(&std::fs::read_to_string(FIXTURE).unwrap()).unwrap();
    let reference: Vec<Reference> = json.get(name).map(Reference::all_in).unwrap_or_default();
    Case { name, model: Box::new(model), data, reference }
}

/// On age in years and a rare exposure.
pub(super) fn logistic(unit: f64) -> Case {
    let model = move |m: &Trace| {
        let rows = m.plate("rows", ..);
        let base = m.sample("base", Normal::new(0.0, 10.0));
        let ageing = m.sample("ageing", Normal::new(0.0, 1.0 / unit));
        let risk = m.sample("risk", Normal::new(0.0, 2.5));
        let logit = base + ageing * m.input("age", rows) + risk * m.input("exposed", rows);
        rows.observe("ill", Bernoulli::logits(logit), m.input("ill", rows));
    };
    let mut random = Random(1);
    let age: Vec<f64> = (0..400).map(|_| 55.0 + 12.0 * random.normal()).collect();
    let exposed: Vec<f64> = (0..400).map(|_| f64::from(random.uniform() < 0.08)).collect();
    let ill: Vec<bool> = (0..400)
        .map(|row| -5.0 + 0.07 * age[row] + 1.2 * exposed[row] > random.logistic())
        .collect();
    let data = Data::new().with("age", times(&age, unit)).with("exposed", exposed).with("ill", ill);
    case("logistic", model, data).scaling(&["ageing"], 1.0 / unit)
}

/// Overdispersed counts, with an offset.
fn negative_binomial() -> Case {
    let model = |m: &Trace| {
        let terms = m.plate("terms", 3);
        let rows = m.plate("rows", ..);
        let base = m.sample("base", Normal::new(0.0, 5.0));
        let beta = terms.sample("beta", Normal::new(0.0, 2.0));
        let concentration = m.sample("concentration", Exponential::new(0.2));
        let rate = (base + m.input("x", (rows, terms)).dot(beta, terms)).exp();
        let counts = NegativeBinomial::new(m.input("days", rows) * rate, concentration);
        rows.observe("count", counts, m.input("count", rows));
    };
    let mut random = Random(2);
    let x: Vec<f64> = random.normals(3 * 250);
    let days: Vec<f64> = (0..250).map(|_| 10.0 + 350.0 * random.uniform()).collect();
    let mut count: Vec<f64> = Vec::new();
    for (x, days) in x.chunks(3).zip(&days) {
        let mean: f64 = days * (-3.0 + 0.6 * x[0] - 0.3 * x[1]).exp() * random.gamma(2);
        count.push(random.poisson(mean));
    }
    let data = Data::new().with("x", x).with("days", days).with("count", count);
    case("negative_binomial", model, data)
}

/// A persistent autoregression, whose lags are strongly correlated.
fn ar5() -> Case {
    const WEIGHTS: [f64; 5] = [-0.25, 0.05, 0.1, 0.4, 0.65];
    let model = |m: &Trace| {
        let lags = m.plate("lags", 5);
        let time = m.plate("time", ..);
        let level = m.sample("level", Normal::new(0.0, 10.0));
        let weights = lags.sample("weights", Normal::new(0.0, 1.0));
        let sigma = m.sample("sigma", HalfCauchy::new(2.5));
        let mean = level + m.input("past", (time, lags)).dot(weights, lags);
        time.observe("y", Normal::new(mean, sigma), m.input("y", time));
    };
    let mut random = Random(3);
    let mut y: Vec<f64> = vec![20.0; 5];
    let mut past: Vec<f64> = Vec::new();
    for step in 0..300 {
        past.extend_from_slice(&y[step..]);
        let carried: f64 = y[step..].iter().zip(WEIGHTS).map(|(y, weight)| y * weight).sum();
        y.push(1.0 + carried + 0.3 * random.normal());
    }
    case("ar5", model, Data::new().with("past", past).with("y", y.split_off(5)))
}

/// The intercept lies two thousand years from the data, so its correlation with the trend is
/// -0.99996.
fn calendar_years() -> Case {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let intercept = m.sample("intercept", Normal::new(0.0, 100.0));
        let trend = m.sample("trend", Normal::new(0.0, 1.0));
        let sigma = m.sample("sigma", HalfNormal::new(5.0));
        let mean = intercept + trend * m.input("year", rows);
        rows.observe("warmth", Normal::new(mean, sigma), m.input("warmth", rows));
    };
    let mut random = Random(4);
    let year: Vec<f64> = (1960..2020).map(f64::from).collect();
    let warmth: Vec<f64> =
        year.iter().map(|year| 9.0 + 0.025 * (year - 1990.0) + 0.8 * random.normal()).collect();
    case("calendar_years", model, Data::new().with("year", year).with("warmth", warmth))
}

/// Thirty groups of unequal sizes, not centred.
fn varying_intercepts() -> Case {
    let model = |m: &Trace| {
        let groups = m.plate("groups", 30);
        let rows = m.plate("rows", ..);
        let mu = m.sample("mu", Normal::new(0.0, 10.0));
        let tau = m.sample("tau", HalfNormal::new(2.0));
        let level = groups.sample_non_centered("level", Normal::new(mu, tau));
        let slope = m.sample("slope", Normal::new(0.0, 5.0));
        let sigma = m.sample("sigma", HalfNormal::new(2.0));
        let mean = level.at(m.indices("group", rows, groups)) + slope * m.input("x", rows);
        rows.observe("y", Normal::new(mean, sigma), m.input("y", rows));
    };
    let mut random = Random(5);
    let levels: Vec<f64> = random.normals(30);
    let group: Vec<usize> = (0..30).flat_map(|group| vec![group; 2 + group % 12]).collect();
    let x: Vec<f64> = random.normals(group.len());
    let y: Vec<f64> = (0..group.len())
        .map(|row| 1.5 + 0.6 * levels[group[row]] - 0.7 * x[row] + 0.8 * random.normal())
        .collect();
    case("varying_intercepts", model, Data::new().with("group", group).with("x", x).with("y", y))
}

/// A logistic curve that is seen until it has nearly levelled off.
pub(super) fn growth(unit: f64) -> Case {
    let model = move |m: &Trace| {
        let rows = m.plate("rows", ..);
        let ceiling = m.sample("ceiling", LogNormal::new(5.0, 1.5));
        let midpoint = m.sample("midpoint", Normal::new(50.0 * unit, 50.0 * unit));
        let rate = m.sample("rate", LogNormal::new((0.1 / unit).ln(), 1.0));
        let sigma = m.sample("sigma", HalfNormal::new(20.0));
        let mean = ceiling * (rate * (m.input("day", rows) - midpoint)).sigmoid();
        rows.observe("height", Normal::new(mean, sigma), m.input("height", rows));
    };
    let mut random = Random(6);
    let day: Vec<f64> = (0..40).map(|visit| 2.0 * f64::from(visit)).collect();
    let curve = |day: f64| 250.0 / (1.0 + (-0.09 * (day - 45.0)).exp());
    let height: Vec<f64> = day.iter().map(|&day| curve(day) + 9.0 * random.normal()).collect();
    let data = Data::new().with("day", times(&day, unit)).with("height", height);
    case("growth", model, data).scaling(&["midpoint"], unit).scaling(&["rate"], 1.0 / unit)
}

/// A Gaussian process whose function is integrated out.
fn marginal_gp() -> Case {
    let model = |m: &Trace| {
        let rows = m.dim("rows", ..);
        let columns = rows.alias("columns");
        let x = m.input("x", rows);
        let length = m.sample("length", InverseGamma::new(5.0, 8.0));
        let amplitude = m.sample("amplitude", HalfNormal::new(2.0));
        let sigma = m.sample("sigma", HalfNormal::new(1.0));
        let kernel = (-0.5 * ((x - x.rename(rows, columns)) / length).square()).exp();
        let noise = sigma.square() * rows.positions().eq(columns.positions());
        let factor = (amplitude.square() * kernel + noise).cholesky(rows, columns);
        m.observe("y", MultivariateNormal::new(0.0, factor, rows, columns), m.input("y", rows));
    };
    let mut random = Random(7);
    let x: Vec<f64> = (0..24).map(|at| 0.6 * (f64::from(at) + random.uniform())).collect();
    let y: Vec<f64> = x.iter().map(|x| 1.5 * x.sin() + 0.3 * random.normal()).collect();
    case("marginal_gp", model, Data::new().with("x", x).with("y", y))
}

/// Ratings from 0 to 4.
fn ordinal() -> Case {
    let model = |m: &Trace| {
        let cuts = m.dim("cuts", 4);
        let ratings = m.dim("ratings", 5);
        let terms = m.plate("terms", 2);
        let rows = m.plate("rows", ..);
        let cutpoints = m.sample("cutpoints", Flat::new(Constraint::Ordered(cuts)));
        m.factor("cutpoints prior", Normal::new(0.0, 5.0).log_prob(cutpoints).sum(cuts));
        let beta = terms.sample("beta", Normal::new(0.0, 2.5));
        let predictor = m.input("x", (rows, terms)).dot(beta, terms);
        let rating = OrderedLogistic::new(predictor, cutpoints, cuts, ratings);
        rows.observe("rating", rating, m.indices("rating", rows, ratings));
    };
    let mut random = Random(8);
    let x: Vec<f64> = random.normals(2 * 300);
    let mut rating: Vec<usize> = Vec::new();
    for x in x.chunks(2) {
        let liking: f64 = 1.1 * x[0] - 0.5 * x[1] + random.logistic();
        rating.push([-2.5, -0.8, 0.2, 2.0].into_iter().filter(|&cut| liking > cut).count());
    }
    case("ordinal", model, Data::new().with("x", x).with("rating", rating))
}

/// Student's t errors, whose degrees of freedom are unknown.
pub(super) fn robust(unit: f64) -> Case {
    let model = move |m: &Trace| {
        let rows = m.plate("rows", ..);
        let intercept = m.sample("intercept", Normal::new(0.0, 1000.0 * unit));
        let slope = m.sample("slope", Normal::new(0.0, 100.0 * unit));
        let scale = m.sample("scale", HalfCauchy::new(25.0 * unit));
        let df = m.sample("df", Gamma::new(2.0, 0.1));
        let mean = intercept + slope * m.input("x", rows);
        rows.observe("y", StudentT::new(df, mean, scale), m.input("y", rows));
    };
    let mut random = Random(9);
    let x: Vec<f64> = (0..200).map(|_| 10.0 * random.uniform()).collect();
    let mut error = || random.normal() / random.gamma(1).sqrt();
    let y: Vec<f64> = x.iter().map(|x| 300.0 + 25.0 * x + 12.0 * error()).collect();
    let data = Data::new().with("x", x).with("y", times(&y, unit));
    case("robust", model, data).scaling(&["intercept", "slope", "scale"], unit)
}

/// A mixture with ordered means, and unequal weights and scales.
fn three_components() -> Case {
    let model = |m: &Trace| {
        let components = m.plate("components", 3);
        let rows = m.plate("rows", ..);
        let weights = m.sample("weights", Dirichlet::new(2.0, components));
        let locs = m.sample("locs", Flat::new(Constraint::Ordered(components.dim())));
        components.factor("locs prior", Normal::new(0.0, 10.0).log_prob(locs));
        let scales = components.sample("scales", LogNormal::new(0.0, 1.0));
        let z = rows.sample("z", Categorical::new(weights, components));
        rows.observe("y", Normal::new(locs.at(z), scales.at(z)), m.input("y", rows));
    };
    let mut random = Random(10);
    let point = |row: usize| match row % 10 {
        0..2 => -4.0 + 0.7 * random.normal(),
        2..7 => 1.0 + 1.2 * random.normal(),
        _ => 7.0 + random.normal(),
    };
    let y: Vec<f64> = (0..400).map(point).collect();
    case("three_components", model, Data::new().with("y", y))
}
