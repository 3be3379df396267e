//! Effects and series under a class that is summed out too, against a sum over every assignment.

use sumout::prelude::*;

use crate::common::normals;
use crate::dense::{Dense, Mark, assert_close, density, evaluate, held_at};
use crate::shapes::{observe, scale};

const GROUPS: usize = 3;
const WEIGHTS: [f64; 2] = [0.3, 0.7];

/// A model whose class is a site or, in the obvious version, an input.
type Classed<'a> = &'a dyn Fn(&Trace, Mark, &dyn Fn(Plate, Dim) -> Value);

/// Checks the log density, its gradient, the class's marginals and the moments of `site`.
fn check(model: Classed, site: &str, data: &Data) {
    let summed = |m: &Trace, mark: Mark| {
        model(m, mark, &|groups, kinds| {
            groups.sample("class", Categorical::new(m.constant(kinds, WEIGHTS), kinds))
        });
    };
    let given =
        |m: &Trace, mark| model(m, mark, &|groups, kinds| m.indices("class", groups, kinds));
    let mut marked = density(&summed, true, data);
    let position: Vec<f64> = normals(marked.dimension(), 5).iter().map(|x| 0.3 * x).collect();

    // The sums over assignments, each weighted by its density.
    let mut total = 0.0;
    let mut gradient = vec![0.0; position.len()];
    let mut marginals = vec![0.0; 2 * GROUPS];
    let mut moments: Vec<[f64; 2]> = Vec::new();
    for assignment in 0..1 << GROUPS {
        let classes: Vec<usize> = (0..GROUPS).map(|group| assignment >> group & 1).collect();
        let mut dense = Dense::new(&given, &data.clone().with("class", &classes), &marked);
        let found = dense.evaluate(&position);
        let weight = found[0].exp() * classes.iter().map(|&class| WEIGHTS[class]).product::<f64>();
        total += weight;
        gradient.iter_mut().zip(&found[1..]).for_each(|(sum, slope)| *sum += weight * slope);
        (0..GROUPS).for_each(|group| marginals[2 * group + classes[group]] += weight);
        let answer = dense.answer(&position);
        let own: Vec<usize> =
            (0..answer.mean.len()).filter(|&at| dense.integrated[at].0 == site).collect();
        moments.resize(own.len(), [0.0; 2]);
        for ([first, second], at) in moments.iter_mut().zip(own) {
            *first += weight * answer.mean[at];
            *second += weight * (answer.mean[at].powi(2) + answer.covariance[at][at]);
        }
    }
    let shares = |sums: &[f64]| sums.iter().map(|sum| sum / total).collect::<Vec<_>>();
    let actual = evaluate(&mut marked, &position);
    assert_close("density", &actual[..1], &[total.ln()], 1e-10);
    assert_close("gradient", &actual[1..], &shares(&gradient), 1e-7);

    const DRAWS: usize = 4000;
    let kept = held_at(&mut marked, &position, DRAWS);
    let mut posterior = kept.posterior(|m: &Trace| summed(m, Mark(true)), data).unwrap();
    assert_close("marginals", &posterior.marginals("class").unwrap(), &shares(&marginals), 1e-9);
    let mut y = data.get("y").unwrap().to_vec();
    y[1] = f64::NAN;
    let without = evaluate(&mut density(&summed, true, &data.clone().with("y", y)), &position);
    let scores = posterior.log_likelihood("y").unwrap();
    assert_close("left out", &scores[1..2], &[actual[0] - without[0]], 1e-9);
    let numbers = |all: &[f64]| all.iter().copied().filter(|x| !x.is_nan()).collect::<Vec<_>>();
    let drawn = numbers(&posterior.draws(site).unwrap().mean());
    let means = numbers(&posterior.mean(site).unwrap());
    let variances = numbers(&posterior.variance(site).unwrap());
    assert_eq!(means.len(), moments.len());
    for (at, [first, second]) in moments.into_iter().enumerate() {
        let mean = first / total;
        let variance = second / total - mean * mean;
        let error = 4.5 * (variance / DRAWS as f64).sqrt();
        assert!((means[at] - mean).abs() < error && (drawn[at] - mean).abs() < error, "{at}");
        assert!((variances[at] / variance - 1.0).abs() < 0.1, "{at}");
    }
}

fn listed() -> Data<'static> {
    let data = Data::new().with("group", [0, 2, 1, 1, 0, 2, 2, 1, 0, 0, 2, 2]);
    data.with("x", normals(12, 1)).with("y", normals(12, 2))
}

#[test]
fn a_class_chooses_the_prior_of_its_groups_effect() {
    let model: Classed = &|m, mark, class| {
        let groups = m.plate("groups", GROUPS);
        let rows = m.plate("rows", ..);
        let kinds = m.dim("kinds", 2);
        let locs = m.sample("locs", Normal::new(2.0 * kinds.positions() - 1.0, 1.0).over(kinds));
        let class = class(groups, kinds);
        let slope = mark.sample(&groups, "slope", Normal::new(locs.at(class), 0.3 + 0.5 * class));
        let mean = slope.at(m.indices("group", rows, groups)) * m.input("x", rows);
        observe(m, rows, Normal::new(mean, scale(m, "noise")));
    };
    check(model, "slope", &listed());
}

#[test]
fn a_class_chooses_the_curve_and_the_noise_of_its_groups_rows() {
    let model: Classed = &|m, mark, class| {
        let groups = m.plate("groups", GROUPS);
        let rows = m.plate("rows", ..);
        let kinds = m.dim("kinds", 2);
        let group = m.indices("group", rows, groups);
        let noises = m.sample("noises", LogNormal::new(0.0, 1.0).over(kinds));
        let class = class(groups, kinds).at(group);
        let effect = mark.sample(&groups, "effect", Normal::new(0.0, scale(m, "spread")));
        let curve = (noises.at(class) + m.input("x", rows)).tanh();
        observe(m, rows, Normal::new(effect.at(group) * curve + curve, noises.at(class)));
    };
    check(model, "effect", &listed());
}

#[test]
fn a_class_lies_above_two_levels_of_effects() {
    let model: Classed = &|m, mark, class| {
        let schools = m.plate("groups", GROUPS);
        let pupils = m.plate("pupils", 4);
        let rows = m.plate("rows", ..);
        let class = class(schools, m.dim("kinds", 2));
        let school = mark.sample(&schools, "school", Normal::new(class - 0.5, scale(m, "spread")));
        let loc = school.at(m.indices("parent", pupils, schools));
        let pupil = mark.sample(&pupils, "pupil", Normal::new(loc, 0.5));
        observe(
            m,
            rows,
            Normal::new(pupil.at(m.indices("group", rows, pupils)), scale(m, "noise")),
        );
    };
    check(model, "pupil", &listed().with("parent", [0, 2, 2, 1]));
}

#[test]
fn a_class_chooses_the_dynamics_of_its_sequence() {
    let model: Classed = &|m, mark, class| {
        let groups = m.plate("groups", GROUPS);
        let time = groups.plate("time", ..).lengths(m.input("lengths", groups));
        let kinds = m.dim("kinds", 2);
        let memories = m.sample("memories", Normal::new(0.0, 1.0).over(kinds)) + kinds.positions();
        let class = class(groups, kinds);
        let level = time.scan(Value::from(1.0), |level| {
            mark.sample(&time, "level", Normal::new(memories.at(class) * level, 0.4 + 0.3 * class))
        });
        let present = time.mask(m.present("y", (groups, time)));
        present.observe("y", Normal::new(level, scale(m, "noise")), m.input("y", (groups, time)));
    };
    check(model, "level", &Data::new().with("y", normals(12, 2)).with("lengths", [4, 1, 3]));
}
