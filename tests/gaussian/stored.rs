//! Against statsmodels. `tests/oracle/make_gaussian.py` describes the cases.

use serde_json::Value as Json;
use sumout::Posterior;
use sumout::prelude::*;

use crate::common::numbers;
use crate::dense::{assert_close, density, evaluate, held_at};

const DRAWS: usize = 4000;

struct Stored(Json);

impl Stored {
    fn new(name: &str) -> Self {
        let all: Json = serde_json::from_str(include_str!("../oracle/gaussian.json")).unwrap();
        Self(all[name].clone())
    }

    fn get(&self, name: &str) -> Vec<f64> {
        numbers(&self.0[name])
    }

    /// Checks the log density and its gradient, and then asks the posterior at that position.
    fn check(&self, model: impl Fn(&Trace), inputs: &[&str], ask: impl FnOnce(Posterior)) {
        let data = inputs.iter().fold(Data::new(), |data, name| data.with(name, self.get(name)));
        let mut density = density(&|m, _| model(m), true, &data);
        let found = evaluate(&mut density, &self.get("position"));
        assert_close("value", &found[..1], &self.get("log_likelihood"), 1e-10);
        assert_close("gradient", &found[1..], &self.get("gradient"), 1e-7);
        ask(held_at(&mut density, &self.get("position"), DRAWS).posterior(model, &data).unwrap());
    }

    fn check_moments(&self, posterior: &mut Posterior, site: &str) {
        let [mean, variance] = ["mean", "variance"].map(|own| self.get(&format!("{site}_{own}")));
        assert_close(site, &posterior.mean(site).unwrap(), &mean, 1e-8);
        assert_close(site, &posterior.variance(site).unwrap(), &variance, 1e-8);
    }
}

fn free(m: &Trace, name: &str) -> Value {
    m.sample(name, Flat::new(Constraint::Real))
}

fn structural(m: &Trace) {
    let time = m.plate("time", ..);
    let [noise, of_level, of_slope, of_season] = ["a", "b", "c", "d"].map(|own| free(m, own).exp());
    let effect = free(m, "effect") * m.input("x", time);
    let start =
        [0, 1, 2, 3, 4].map(|at| m.sample(&at.to_string(), Normal::new(0.0, 3.0).summed_out()));
    let [level, _, season, ..] = time.scan(start, |[level, slope, a, b, c]| {
        let level = time.sample("level", Normal::new(level + slope, of_level).summed_out());
        let slope = time.sample("slope", Normal::new(slope, of_slope).summed_out());
        let season = time.sample("season", Normal::new(-(a + b + c), of_season).summed_out());
        [level, slope, season, a, b]
    });
    let y = Normal::new(level + season + effect, noise);
    time.mask(m.present("y", time)).observe("y", y, m.input("y", time));
}

#[test]
fn a_structural_series() {
    let case = Stored::new("structural");
    case.check(structural, &["x", "y"], |posterior| {
        let future = Data::new().with("x", case.get("future_x"));
        let drawn = posterior.forecast("time", 6, &future).unwrap().predictive("y").unwrap();
        let variances = case.get("forecast_variance");
        for (step, mean) in case.get("forecast_mean").into_iter().enumerate() {
            let gaps = || drawn.iter().skip(step).step_by(6).map(|y| y - mean);
            let error = (variances[step] / DRAWS as f64).sqrt();
            assert!((gaps().sum::<f64>() / DRAWS as f64).abs() < 4.0 * error, "{step}");
            let ratio = gaps().map(|gap| gap * gap).sum::<f64>() / DRAWS as f64 / variances[step];
            assert!((ratio - 1.0).abs() < 4.0 * (2.0 / DRAWS as f64).sqrt(), "{step}");
        }
    });
    case.check(structural, &["x", "y"], |posterior| {
        let mut posterior = posterior.with_draws(1);
        case.check_moments(&mut posterior, "level");
        assert_close("season", &posterior.mean("season").unwrap(), &case.get("season_mean"), 1e-8);
    });
}

#[test]
fn two_series_of_three_states() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let states = m.dim("states", 3);
        let before = states.alias("before");
        let series = m.dim("series", 2);
        let moves = m.sample("moves", Flat::new(Constraint::Real).over((states, before)));
        let covariance = m.input("covariance", (states, before));
        let state = time.scan(Value::from(0.0).broadcast(states), |old| {
            let loc = moves.dot(old.rename(states, before), before);
            let step = MultivariateNormal::from_covariance(loc, covariance, states, before);
            time.sample("state", step.summed_out())
        });
        let mean = m.input("loadings", (series, states)).dot(state, states);
        let y = Normal::new(mean, free(m, "noise").exp()).over(series);
        time.mask(m.present("y", (time, series))).observe("y", y, m.input("y", (time, series)));
    };
    let case = Stored::new("two_series");
    case.check(model, &["y", "loadings", "covariance"], |posterior| {
        case.check_moments(&mut posterior.with_draws(1), "state");
    });
}

#[test]
fn a_mixed_model() {
    let model = |m: &Trace| {
        let schools = m.plate("schools", 8);
        let classes = m.plate("classes", ..);
        let rows = m.plate("rows", ..);
        let terms = m.dim("terms", 2);
        let columns = terms.alias("columns");
        let [intercept, slope, a, b, c, spread, noise] =
            ["intercept", "slope", "a", "b", "c", "spread", "noise"].map(|own| free(m, own));
        let noise = noise.exp();
        let is_first = |dim: Dim| dim.positions().eq(0.0);
        let factor = is_first(terms).select(is_first(columns) * a, is_first(columns).select(b, c));
        let prior = MultivariateNormal::new(0.0, noise * factor, terms, columns);
        let school = schools.sample("school", prior.summed_out());
        let own = classes.sample("own", Normal::new(0.0, noise * spread).summed_out());
        let class = m.indices("class", rows, classes);
        let x = m.input("x", rows);
        let of_school = school.at(m.indices("parent", classes, schools)).at(class);
        let random = of_school.dot(is_first(terms).select(1.0, x), terms) + own.at(class);
        rows.observe("y", Normal::new(intercept + slope * x + random, noise), m.input("y", rows));
    };
    let case = Stored::new("mixed");
    case.check(model, &["x", "y", "class", "parent"], |posterior| {
        case.check_moments(&mut posterior.with_draws(1), "school");
    });
}
