//! A covariance from scales and an LKJ prior on the correlations, as in Pyro's `lkj`.

use sumout::Result;
use sumout::prelude::*;

use crate::{Random, assert_recovers, sample};

fn model(m: &Trace) {
    let rows = m.plate("rows", ..);
    let traits = m.plate("traits", 3);
    let others = traits.alias("others");
    let scales = traits.sample("variances", HalfCauchy::new(1.0)).sqrt();
    let factor = m.sample("factor", LkjCholesky::new(1.0, traits, others));
    let y = MultivariateNormal::new(0.0, scales * factor, traits, others);
    rows.observe("y", y, m.input("y", (rows, traits)));
}

#[test]
fn it_recovers_variances_and_correlations() -> Result<()> {
    let factor = [[1.0, 0.0, 0.0], [0.6, 0.8, 0.0], [-0.48, 0.6, 0.64]];
    let variances = [1.0f64, 4.0, 0.25];
    let random = &mut Random::new(7);
    let mut y = Vec::new();
    for _ in 0..500 {
        let noise = random.normals(3);
        for (row, variance) in factor.iter().zip(variances) {
            y.push(variance.sqrt() * row.iter().zip(&noise).map(|(a, b)| a * b).sum::<f64>());
        }
    }
    let draws = sample(model, &Data::new().with("y", y))?;
    assert_recovers(&draws, "variances", &variances, 0.3)?;
    assert_recovers(&draws, "factor", factor.as_flattened(), 0.05)
}
