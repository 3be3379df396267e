//! Several sites observe one input, each under a mask of its own.

use approx::assert_abs_diff_eq;

use super::*;

fn first_and_rest(m: &Trace) {
    let time = m.plate("time", ..);
    let y = m.input("y", time);
    time.scan(Value::from(0.0), |last| {
        time.mask(time.is_first()).observe("first", Normal::new(100.0, 0.01), y);
        time.mask(!time.is_first()).observe("rest", Normal::new(0.5 * last, 0.01), y);
        y
    });
}

#[test]
fn shared_input_forecast_passes_on_the_site_that_applies() {
    let mut fit = fit(first_and_rest, (), &Data::new().with("y", [100, 8]));
    let mut forecast = ask(&mut fit).forecast("time", 3, &Data::new()).unwrap();
    assert_means(forecast.predictive("rest"), &[4.0, 2.0, 1.0], 0.05);
}

#[test]
fn shared_input_is_simulated_from_the_site_that_applies() {
    let data = sumout::simulate(first_and_rest, &Data::new().size("time", 3), 0).unwrap();
    let y = data.get("y").unwrap().to_vec();
    assert_abs_diff_eq!(y[..], [100.0, 50.0, 25.0][..], epsilon = 0.1);
}

fn two_arms(m: &Trace) {
    let rows = m.plate("rows", ..);
    let y = m.input("y", rows);
    let treated = m.flags("treated", rows);
    let seen = rows.mask(m.present("y", rows));
    seen.mask(treated).observe("on", Normal::new(10.0, 0.1), y);
    seen.mask(!treated).observe("off", Normal::new(0.0, 0.1), y);
    m.deterministic("outcome", y);
}

#[test]
fn shared_input_gap_is_filled_from_the_site_that_applies() {
    let mut fit = fit(two_arms, (), &Data::new().with("treated", [1, 0]).with("y", [NAN, NAN]));
    assert_means(ask(&mut fit).draws("outcome"), &[10.0, 0.0], 0.05);
}

#[test]
fn shared_input_responds_when_an_intervention_changes_the_mask() {
    let mut fit = fit(two_arms, (), &Data::new().with("treated", [1, 0]).with("y", [10, 0]));
    let mut untreated = ask(&mut fit).intervene(&Data::new().with("treated", 0)).unwrap();
    assert_means(untreated.draws("outcome"), &[0.0, 0.0], 0.05);
}
