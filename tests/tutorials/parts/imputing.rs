//! Missing predictors, against sums by hand and closed forms.

use approx::assert_abs_diff_eq;
use sumout::prelude::*;
use sumout::{ErrorKind, Result, simulate};

use super::{assert_refused, assert_same, build};
use crate::normal_density;

const CHANCES: [f64; 3] = [0.2, 0.3, 0.5];
const EFFECTS: [f64; 3] = [-1.0, 0.5, 2.0];
const Y: [f64; 4] = [1.5, -0.5, 0.3, 1.0];
const KINDS: [Option<usize>; 4] = [Some(2), None, Some(0), None];

fn kinds_model(batch_size: Option<usize>) -> impl Fn(&Trace) + Copy {
    move |m: &Trace| {
        let rows = m.plate("rows", ..);
        let batch = batch_size.map_or(rows, |size| rows.subsample("batch", size));
        let kinds = m.dim("kinds", 3);
        let prior = Categorical::new(kinds.constant(CHANCES), kinds);
        let kind = batch.impute("kind", prior, m.indices("kind", rows, kinds).at(batch));
        let mean = kinds.constant(EFFECTS).at(kind);
        batch.observe("y", Normal::new(mean, 1.0), m.input("y", rows).at(batch));
    }
}

fn kinds_data() -> Data<'static> {
    Data::new().with("kind", KINDS).with("y", Y)
}

/// The density of a row with each kind, or 0 where the data rule that out.
fn joint(row: usize) -> [f64; 3] {
    std::array::from_fn(|kind| {
        let is_possible = KINDS[row].is_none_or(|known| known == kind);
        f64::from(is_possible) * CHANCES[kind] * normal_density(Y[row], EFFECTS[kind])
    })
}

fn evidence(row: usize) -> f64 {
    joint(row).iter().sum()
}

#[test]
fn a_missing_category_is_summed_out_under_its_prior() -> Result<()> {
    let loss: f64 = (0..4).map(|row| -evidence(row).ln()).sum();
    for batch_size in [None, Some(4), Some(2)] {
        let mut fit = build(kinds_model(batch_size), &kinds_data())?;
        assert!(fit.warnings().is_empty(), "{:?}", fit.warnings());
        // Two minibatches of two are one pass.
        assert_same(&[0.5 * (fit.step()? + fit.step()?)], &[loss]);
        let mut posterior = fit.posterior().with_draws(4000);
        let marginals = posterior.marginals("kind.missing")?;
        let means = posterior.mean("kind")?;
        for row in 0..4 {
            let chances = joint(row).map(|density| density / evidence(row));
            if KINDS[row].is_none() {
                assert_same(&marginals[3 * row..3 * row + 3], &chances);
            }
            // Four standard errors, of a number whose spread is below 1.
            assert_abs_diff_eq!(means[row], chances[1] + 2.0 * chances[2], epsilon = 0.06);
        }
    }
    let mut density = sumout::Density::new(kinds_model(Some(2))).build(&kinds_data())?;
    assert_same(&[-density.evaluate(&[], &mut [])?], &[loss]);
    Ok(())
}

#[test]
fn a_guide_may_enumerate_the_missing_category() -> Result<()> {
    let exact = |g: &Trace| {
        let rows = g.plate("rows", ..);
        let kinds = g.dim("kinds", 3);
        let logits = g.constant((rows, kinds), [0, 1, 2, 3].map(|row| joint(row).map(f64::ln)));
        let gaps = rows.mask(!g.present("kind", rows));
        gaps.sample("kind.missing", Categorical::logits(logits, kinds));
    };
    let svi = Svi::new(kinds_model(None), exact).precision(Precision::F64);
    let loss: f64 = (0..4).map(|row| -evidence(row).ln()).sum();
    assert_same(&[svi.build(&kinds_data())?.loss()?], &[loss]);
    Ok(())
}

#[test]
fn predictions_interventions_and_simulations_fill_the_gaps() -> Result<()> {
    let model = kinds_model(None);
    let labels = Column::of_labels(["c", "a", "a", "b"]);
    let data = Data::new().labels("kinds", ["a", "b", "c"]).with("kind", labels).with("y", Y);
    let mut labelled = build(model, &data)?;
    let new = Data::new().with("kind", Column::of_labels(["b"]));
    let mean = labelled.posterior().with_draws(4000).predict("rows", &new)?.predictive("y")?.mean();
    // Four standard errors, here and below, of numbers whose spreads are at most 1.6.
    assert_abs_diff_eq!(mean[0], EFFECTS[1], epsilon = 0.1);

    let mut fit = build(model, &kinds_data())?;
    let prior_mean: f64 = CHANCES.iter().zip(EFFECTS).map(|(p, effect)| p * effect).sum();
    let new = Data::new().with("kind", [None, Some(0)]);
    let mean = fit.posterior().with_draws(4000).predict("rows", &new)?.predictive("y")?.mean();
    assert_abs_diff_eq!(mean[..], [prior_mean, EFFECTS[0]], epsilon = 0.1);

    let held_out = Data::new().with("kind", [KINDS[1], KINDS[2]]).with("y", [Y[1], Y[2]]);
    let scores = fit.posterior().predict("rows", &held_out)?.log_predictive_density("y")?;
    assert_same(&scores, &[evidence(1).ln(), (evidence(2) / CHANCES[0]).ln()]);

    let mut fixed = fit.posterior().with_draws(4000).intervene(&Data::new().with("kind", 1))?;
    assert_same(&fixed.mean("kind")?, &[1.0; 4]);
    assert_abs_diff_eq!(fixed.predictive("y")?.mean()[..], [EFFECTS[1]; 4], epsilon = 0.1);

    let mean = fit.posterior().with_draws(4000).prior_predictive("y")?.mean();
    assert_abs_diff_eq!(mean[..], [prior_mean; 4], epsilon = 0.1);

    // In simulated data, each row's outcome goes with the kind that the data show.
    let entropy: f64 = CHANCES.iter().map(|p| -p * p.ln()).sum();
    let of_normal = 0.5 * (1.0 + std::f64::consts::TAU.ln());
    let gaps = Data::new().with("kind", vec![None::<usize>; 4000]);
    for given in [Data::new().size("rows", 4000), gaps] {
        let loss = build(model, &simulate(model, &given, 1)?)?.loss()?;
        assert_abs_diff_eq!(loss / 4000.0, entropy + of_normal, epsilon = 0.1);
    }
    Ok(())
}

#[test]
fn gaps_in_a_markov_chain_of_coins_are_summed_out() -> Result<()> {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        time.scan(Value::from(false), |was_wet| {
            time.impute("wet", Bernoulli::new(was_wet.select(0.8, 0.3)), m.flags("wet", time))
        });
    };
    let mut fit = build(model, &Data::new().with("wet", [Some(true), None, None, Some(false)]))?;
    let paths = [0.2 * 0.7 * 0.7, 0.2 * 0.3 * 0.2, 0.8 * 0.2 * 0.7, 0.8 * 0.8 * 0.2];
    let total: f64 = paths.iter().sum();
    assert_same(&[fit.loss()?], &[-(0.3 * total).ln()]);
    assert_same(&fit.posterior().marginals("wet.missing")?[3..4], &[(paths[2] + paths[3]) / total]);
    let ahead = fit.posterior().with_draws(4000).forecast("time", 2, &Data::new())?.mean("wet")?;
    assert_abs_diff_eq!(ahead[..], [0.3, 0.3 * 0.8 + 0.7 * 0.3], epsilon = 0.032);
    Ok(())
}

#[test]
fn a_missing_number_has_its_conjugate_posterior_under_each_method() -> Result<()> {
    let model = |is_summed_out: bool| {
        move |m: &Trace| {
            let rows = m.plate("rows", ..);
            let prior = Normal::new(1.0, 1.0);
            let x = m.input("x", rows);
            let x = match is_summed_out {
                true => rows.impute("x", prior.summed_out(), x),
                false => rows.impute("x", prior, x),
            };
            rows.observe("y", Normal::new(x, 1.0), m.input("y", rows));
        }
    };
    let data = Data::new().with("x", [0.5, f64::NAN]).with("y", [0.0, 5.0]);
    let mut fit = Svi::new(model(false), AutoNormal::new()).fit(&data)?;
    assert_abs_diff_eq!(
        fit.posterior().with_draws(4000).mean("x")?[..],
        [0.5, 3.0],
        epsilon = 0.06
    );
    let draws = Nuts::new(model(false)).chains(1).tune(200).draws(4000).run(&data)?;
    assert_abs_diff_eq!(draws.mean("x")?[..], [0.5, 3.0], epsilon = 0.1);

    let mut exact = build(model(true), &data)?;
    assert_same(&exact.posterior().mean("x.missing")?, &[f64::NAN, 3.0]);
    assert_same(&exact.posterior().variance("x.missing")?, &[f64::NAN, 0.5]);
    let mean = exact.posterior().with_draws(4000).mean("x")?;
    assert_abs_diff_eq!(mean[..], [0.5, 3.0], epsilon = 0.045);
    let of_gap = normal_density(4.0 / 2f64.sqrt(), 0.0) / 2f64.sqrt();
    let evidence = normal_density(0.5, 1.0) * normal_density(0.0, 0.5) * of_gap;
    assert_same(&[exact.loss()?], &[-evidence.ln()]);
    Ok(())
}

#[test]
fn what_cannot_be_imputed_is_refused() {
    let data = Data::new().with("x", [1.0, f64::NAN]);
    let check = |impute: fn(&Trace, Plate, Value) -> Value, words: &str| {
        let model = |m: &Trace| {
            let rows = m.plate("rows", ..);
            impute(m, rows, m.input("x", rows));
        };
        assert_refused(model, &data, words).kind()
    };
    check(|_, rows, x| rows.impute("x", Normal::new(0.0, 1.0), x - 1.0), "the input itself");
    check(|m, rows, x| m.impute("x", Normal::new(0.0, 1.0).over(rows), x), "single numbers");
    let normal = || Normal::new(0.0, 1.0);
    let of_visits = |m: &Trace| {
        let rows = m.plate("rows", ..);
        rows.plate("visits", 2).impute("x", normal(), m.input("x", rows));
    };
    assert_refused(of_visits, &data, "the input's own");
    let looked_up = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let visits = m.plate("visits", 3);
        visits.impute("x", normal(), m.input("x", rows).at(m.indices("row", visits, rows)));
    };
    assert_refused(looked_up, &data.clone().with("row", [0, 1, 1]), "looked up");
    let kind = check(|_, rows, x| rows.impute("x", Poisson::new(1.0), x), "x.missing");
    assert_eq!(kind, ErrorKind::UnguidedLatent);
}
