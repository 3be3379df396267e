//! An autoregression of the second order, as in NumPyro's `ar2`, on a series with gaps.

use approx::assert_abs_diff_eq;
use sumout::Result;
use sumout::prelude::*;

use crate::{Random, assert_recovers, sample};

fn model(m: &Trace) {
    let time = m.plate("time", ..);
    let lags = m.dim("lags", 2);
    let [first, second] = m.sample("weights", Normal::new(0.0, 1.0).over(lags)).unstack(lags);
    let constant = m.sample("constant", Normal::new(0.0, 1.0));
    let noise = m.sample("noise", HalfNormal::new(1.0));
    time.scan([Value::from(0.0); 2], |[last, older]| {
        let next = Normal::new(constant + first * last + second * older, noise);
        [time.impute("y", next, m.input("y", time)), last]
    });
}

#[test]
fn it_recovers_its_weights_and_forecasts_by_them() -> Result<()> {
    let random = &mut Random::new(3);
    let expected = |y: &[f64]| 0.4 + 1.1 * y[y.len() - 1] - 0.6 * y[y.len() - 2];
    let mut y = vec![0.0; 2];
    for _ in 0..400 {
        y.push(expected(&y) + 0.3 * random.normal());
    }
    let seen = y[2..].iter().enumerate().map(|(at, &y)| (at % 20 != 7).then_some(y));
    let data = Data::new().with("y", seen.collect::<Vec<_>>());
    let draws = sample(model, &data)?;
    assert_recovers(&draws, "weights", &[1.1, -0.6], 0.05)?;
    assert_recovers(&draws, "constant", &[0.4], 0.04)?;
    assert_recovers(&draws, "noise", &[0.3], 0.02)?;
    // Both neighbours narrow a gap below the noise.
    assert_recovers(&draws, "y", &y[2..], 0.25)?;

    let ahead = draws.posterior(model, &data)?.forecast("time", 3, &Data::new())?.mean("y")?;
    for forecast in ahead.iter() {
        y.push(expected(&y));
        // Four standard errors of 400 draws with a spread of 0.5, and as much for the weights.
        assert_abs_diff_eq!(*forecast, y[y.len() - 1], epsilon = 0.2);
    }
    Ok(())
}
