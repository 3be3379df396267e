//! More steps of a scan.

use approx::assert_abs_diff_eq;
use sumout::prelude::*;

use super::*;

fn sales(m: &Trace) {
    let shops = m.plate("shops", ..);
    let time = shops.plate("time", ..).lengths(m.input("lengths", shops));
    let level = time.scan(Value::from(0.0), |level| time.sample("level", Normal::new(level, 3.0)));
    let expected = level + m.input("offer", (shops, time));
    time.observe("y", Normal::new(expected, 4.0), m.input("y", (shops, time)));
}

fn shops() -> Fit {
    let data =
        Data::new().with("y", [[1, 2, 3], [4, 999, 999]]).with("offer", [[0, 0, 0], [0, 999, 999]]);
    let guide = AutoDelta::new().start_at("level", [[1, 2, 3], [40, 999, 999]]);
    fit(sales, guide, &data.with("lengths", [3, 1]).labels("shops", ["a", "b"]))
}

#[test]
fn each_row_goes_on_from_its_own_length() {
    let future = Data::new().with("offer", [[100, 200], [300, 400]]).labels("shops", ["b", "a"]);
    let mut fit = shops();
    let mut forecast = ask(&mut fit).forecast("time", 2, &future).unwrap();
    let y = forecast.predictive("y").unwrap();
    assert_eq!(y.mean().dims(), [("shops".to_owned(), 2), ("time".to_owned(), 2)]);
    let later = 34f64.sqrt();
    assert_moments(&y, &[(303.0, 5.0), (403.0, later), (140.0, 5.0), (240.0, later)]);
    assert_eq!(forecast.summary().unwrap().rows.len(), 4);

    let further = Data::new().with("offer", [[7], [8]]).labels("shops", ["a", "b"]);
    let y = forecast.forecast("time", 1, &further).unwrap().predictive("y").unwrap();
    assert_moments(&y, &[(10.0, 43f64.sqrt()), (48.0, 43f64.sqrt())]);
}

#[test]
fn a_future_input_is_needed_only_by_what_reads_it() {
    let mut fit = shops();
    let mut forecast = ask(&mut fit).forecast("time", 1, &Data::new()).unwrap();
    assert_moments(&forecast.draws("level").unwrap(), &[(3.0, 3.0), (40.0, 3.0)]);
    let error = forecast.predictive("y").unwrap_err().to_string();
    assert!(error.contains("it needs `offer`"), "{error}");
}

#[test]
fn new_sequences_may_be_of_another_length() {
    let new = Data::new().with("offer", [[0; 4]]).with("lengths", [4]);
    let mut fit = shops();
    let level = ask(&mut fit).predict("shops", &new).unwrap().draws("level").unwrap();
    assert_moments(&level, &[1.0, 2.0, 3.0, 4.0].map(|steps: f64| (0.0, 3.0 * steps.sqrt())));
}

fn regimes(m: &Trace) {
    let time = m.plate("time", ..);
    let z =
        time.scan(false.into(), |z: Value| time.sample("z", Bernoulli::new(z.select(0.9, 0.3))));
    time.observe("y", Bernoulli::new(z.select(0.8, 0.1)), m.flags("y", time));
}

#[test]
fn a_markov_chain_goes_on_from_its_filtered_state() {
    let filtered = 0.3 * 0.8 / (0.3 * 0.8 + 0.7 * 0.1);
    let step = |on: f64| 0.3 + 0.6 * on;
    let expected = [step(filtered), step(step(filtered))];
    let mut fit = fit(regimes, (), &Data::new().with("y", [true]));
    let mut forecast = ask(&mut fit).forecast("time", 2, &Data::new()).unwrap();
    let marginals = forecast.marginals("z").unwrap();
    assert_abs_diff_eq!([marginals[1], marginals[3]][..], expected[..], epsilon = 1e-5);
    assert_shares(&forecast.predictive("y").unwrap(), &expected.map(|on| 0.1 + 0.7 * on));
    assert_eq!(*forecast.most_likely("z").unwrap(), [1, 1]);

    let future = Data::new().with("y", [true, false]);
    let scores =
        ask(&mut fit).forecast("time", 2, &future).unwrap().log_predictive_density("y").unwrap();
    let seen_then_not = |is_on: f64| (0.1 + 0.7 * is_on) * (0.9 - 0.7 * step(is_on));
    let chance = expected[0] * seen_then_not(1.0) + (1.0 - expected[0]) * seen_then_not(0.0);
    assert_abs_diff_eq!(scores[..], [chance.ln()][..], epsilon = 1e-5);
}

#[test]
fn regimes_that_follow_the_observations_are_drawn_with_them() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let y = m.input("y", time);
        time.scan(Value::from(0.0), |last| {
            let z = time.sample("z", Bernoulli::new(last.gt(0.0).select(0.2, 0.9)));
            time.observe("y", Normal::new(z.select(1.0, -1.0), 0.01), y)
        });
    };
    let mut fit = fit(model, (), &Data::new().with("y", [-1, 1]));
    let mut forecast = ask(&mut fit).forecast("time", 2, &Data::new()).unwrap();
    let expected = [0.2, 0.2 * 0.2 + 0.8 * 0.9];
    assert_shares(&forecast.draws("z").unwrap(), &expected);
    let marginals = forecast.marginals("z").unwrap();
    assert_abs_diff_eq!([marginals[1], marginals[3]][..], expected[..], epsilon = 0.02);
    assert_eq!(*forecast.most_likely("z").unwrap(), [0, 1]);
}

#[test]
fn an_autoregression_is_scored_one_step_ahead_and_keeps_its_scale_of_time() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let y = m.input("y", time);
        let trend = time.positions() / time.size();
        time.observe(
            "y",
            Normal::new(0.5 * y.slice(time, -1.0, time) + trend + y.mean(time), 1.0),
            y,
        );
    };
    let mut fit = fit(model, (), &Data::new().with("y", [0, 8]));
    let y = ask(&mut fit).forecast("time", 2, &Data::new()).unwrap().predictive("y").unwrap();
    assert_moments(&y, &[(9.0, 1.0), (10.0, 1.25f64.sqrt())]);
    let mut forecast =
        fit.posterior().forecast("time", 2, &Data::new().with("y", [10, 10])).unwrap();
    let expected = [ln_normal(10.0, 9.0, 1.0), ln_normal(10.0, 10.5, 1.0)];
    assert_abs_diff_eq!(
        forecast.log_predictive_density("y").unwrap()[..],
        expected[..],
        epsilon = 1e-5
    );
}

#[test]
fn rows_in_long_format_point_to_the_new_steps() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let rows = m.plate("rows", ..);
        let level = time.sample("change", Normal::new(0.0, 3.0)).cumsum(time);
        rows.observe(
            "y",
            Normal::new(level.at(m.indices("when", rows, time)), 4.0),
            m.input("y", rows),
        );
    };
    let data = Data::new().with("when", [0, 1, 1]).with("y", [1, 2, 3]).size("time", 2);
    let mut fit = fit(model, AutoDelta::new().start_at("change", [1, 2]), &data);
    let future = Data::new().with("when", [1, 0]);
    let y = ask(&mut fit).forecast("time", 2, &future).unwrap().predictive("y").unwrap();
    assert_moments(&y, &[(3.0, 34f64.sqrt()), (3.0, 5.0)]);
}

#[test]
fn time_of_a_fixed_size_is_refused() {
    let model = |m: &Trace| _ = m.plate("time", 3).observe("y", Normal::new(0.0, 1.0), 0.0);
    let error =
        fit(model, (), &Data::new()).posterior().forecast("time", 1, &Data::new()).unwrap_err();
    assert!(error.to_string().contains("declare it with `..`"), "{error}");
}

#[test]
fn an_input_that_changes_the_past_earns_a_warning() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let z = time
            .scan(false.into(), |z: Value| time.sample("z", Bernoulli::new(z.select(0.99, 0.01))));
        time.observe("y", Normal::new(10.0 * z + m.input("offset", ()), 1.0), m.input("y", time));
    };
    let mut fit = fit(model, (), &Data::new().with("offset", 0).with("y", [10, 10]));
    for (offset, expected) in [(0, vec![]), (10, vec![(WarningKind::Ambiguous, "offset")])] {
        let forecast = fit.posterior().forecast("time", 1, &Data::new().with("offset", offset));
        assert_eq!(warnings(&forecast.unwrap()), expected);
    }
}

#[test]
fn reversed_scan_is_not_forecast_from_its_start() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let y = m.input("y", time);
        time.reversed().scan(Value::from(0.0), |next| time.observe("y", Normal::new(next, 1.0), y));
    };
    let mut fit = fit(model, (), &Data::new().with("y", [10]));
    let error = fit.posterior().forecast("time", 1, &Data::new()).unwrap_err();
    assert!(error.to_string().contains("reversed scan"), "{error}");
}

#[test]
fn new_steps_of_ragged_rows_follow_each_rows_own_length() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let time = rows.plate("time", ..).lengths(m.input("lengths", rows));
        let x = m.input("x", (rows, time));
        let mean = x + x.slice(time, -1.0, time);
        time.observe("y", Normal::new(mean, 0.01), m.input("y", (rows, time)));
    };
    let data = Data::new().with("x", [[1, 2, 3], [1, 2, 99]]).with("y", [[0; 3]; 2]);
    let mut fit = fit(model, (), &data.with("lengths", [3, 2]));
    let new = Data::new().with("x", [[10, 20]; 2]);
    let expected = [13.0, 30.0, 12.0, 30.0];
    assert_means(ask(&mut fit).forecast("time", 2, &new).unwrap().predictive("y"), &expected, 0.01);
    assert_means(ask(&mut fit).predict("time", &new).unwrap().predictive("y"), &expected, 0.01);
    let error = fit.posterior().forecast("time", 2, &new.with("lengths", [2, 1])).unwrap_err();
    assert_eq!(error.site(), Some("lengths"));
}

#[test]
fn new_rows_of_a_trend_go_on_counting() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        time.observe("y", Normal::new(time.positions(), 0.01), m.input("y", time));
    };
    let mut fit = fit(model, (), &Data::new().with("y", [0, 1, 2]));
    let mut new = ask(&mut fit).predict("time", &Data::new().size("time", 2)).unwrap();
    assert_means(new.predictive("y"), &[3.0, 4.0], 0.01);
}

#[test]
fn years_take_their_numeric_order_and_a_leap_earns_a_warning() {
    let model = |m: &Trace| {
        let years = m.plate("years", ..);
        let rows = m.plate("rows", ..);
        let step = |last: Value| years.sample("level", Normal::new(last + 1.0, 0.01));
        let level = years.scan(Value::from(0.0), step).at(m.indices("year", rows, years));
        rows.observe("y", Normal::new(level, 0.01), m.input("y", rows));
    };
    let rows = |years: &[&str]| Data::new().with("year", Column::of_labels(years));
    let data = rows(&["2020", "2021", "2022"]).with("y", [1, 2, 3]);
    let mut fit = fit(model, AutoDelta::new(), &data);
    fit.set("level", [1, 2, 3]).unwrap();
    let mut next = ask(&mut fit).predict("rows", &rows(&["2024", "2023"])).unwrap();
    assert_means(next.predictive("y"), &[5.0, 4.0], 0.01);
    assert_eq!(warnings(&next), []);
    for year in ["2025", "2019", "next"] {
        let leap = fit.posterior().predict("rows", &rows(&[year])).unwrap();
        assert_eq!(warnings(&leap), [(WarningKind::AssumedOrder, "years")]);
    }

    let mut no_rows = fit.posterior().forecast("years", 2, &Data::new()).unwrap();
    no_rows.predictive("y").unwrap();
    assert_eq!(warnings(&no_rows), [(WarningKind::Ambiguous, "y")]);
}

#[test]
fn a_forecast_draws_only_the_new_steps_of_what_nothing_reads() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let time = rows.plate("time", ..).lengths(m.input("lengths", rows));
        time.observe("y", Poisson::new(m.input("rate", (rows, time))), m.input("y", (rows, time)));
    };
    let data = Data::new().with("rate", [[1; 3]; 2]).with("y", [[1; 3]; 2]).with("lengths", [3, 1]);
    let mut fit = fit(model, (), &data);
    let future = Data::new().with("rate", [[4, 9], [25, 100]]);
    let mut forecast = ask(&mut fit).forecast("time", 2, &future).unwrap();
    let y = forecast.predictive("y").unwrap();
    assert_moments(&y, &[(4.0, 2.0), (9.0, 3.0), (25.0, 5.0), (100.0, 10.0)]);
    assert_eq!(forecast.imputed("y").unwrap(), y);
}

/// A seasonal effect in dummy form, whose state is a window that shifts.
fn seasons(m: &Trace) {
    let time = m.plate("time", ..);
    let lags = m.dim("lags", 2);
    let window = time.scan(Value::from(0.0).broadcast(lags), |window| {
        let season = time.sample("season", Normal::new(-window.sum(lags), 0.1));
        lags.positions().eq(0.0).select(season, window.slice(lags, -1.0, lags))
    });
    time.observe("y", Normal::new(window.at_dim(lags, 0.0), 0.01), m.input("y", time));
}

#[test]
fn shifted_latent_window_has_a_plain_predictive() {
    let guide = AutoDelta::new().start_at("season", [1, 2]);
    let mut fit = fit(seasons, guide, &Data::new().with("y", [1, 2]));
    assert_means(fit.posterior().predictive("y"), &[1.0, 2.0], 0.15);
}

#[test]
fn autoregression_on_a_shifted_window_is_forecast() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let lags = m.dim("lags", 2);
        let y = m.input("y", time);
        time.scan(Value::from(0.0).broadcast(lags), |window| {
            time.observe("y", Normal::new(window.dot(m.constant(lags, [0.5, 0.25]), lags), 0.1), y);
            lags.positions().eq(0.0).select(y, window.slice(lags, -1.0, lags))
        });
    };
    let mut fit = fit(model, (), &Data::new().with("y", [8, 20]));
    let ahead = fit.posterior().forecast("time", 2, &Data::new());
    assert_means(ahead.and_then(|mut ahead| ahead.predictive("y")), &[12.0, 11.0], 0.15);
}

#[test]
fn a_series_that_cannot_pass_its_draws_on_says_why() {
    let by_total = |y: Value, time: Plate| y.cumsum(time) - y;
    let by_lookup = |y: Value, time: Plate| y.at_dim(time, (time.positions() - 1.0).maximum(0.0));
    for past in [by_total, by_lookup] {
        let model = |m: &Trace| {
            let time = m.plate("time", ..);
            let y = m.input("y", time);
            time.observe("y", Normal::new(past(y, time), 1.0), y);
        };
        let mut fit = fit(model, (), &Data::new().with("y", [8, 20]));
        let mut ahead = fit.posterior().forecast("time", 2, &Data::new()).unwrap();
        let error = ahead.predictive("y").unwrap_err();
        assert!(error.to_string().contains("carry the earlier values in a scan"), "{error}");
    }
}

#[test]
fn multinomial_autoregression_is_forecast() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let kinds = m.dim("kinds", 2);
        let y = m.input("y", (time, kinds));
        time.scan(Value::from(1.0).broadcast(kinds), |last| {
            let shares = (last + 1.0) / (last + 1.0).sum(kinds);
            time.observe("y", Multinomial::new(10.0, shares, kinds), y);
            y
        });
    };
    let mut fit = fit(model, (), &Data::new().with("y", [[5, 5], [2, 8]]));
    let mut ahead = fit.posterior().with_draws(4000).forecast("time", 2, &Data::new()).unwrap();
    assert_means(ahead.predictive("y"), &[2.5, 7.5, 2.917, 7.083], 0.15);
}
