//! Ordered grades whose cutpoints follow from a Dirichlet prior on the grades' shares, as in
//! NumPyro's `ordinal_regression`.

use sumout::Result;
use sumout::prelude::*;

use crate::{Random, assert_recovers, sample, sigmoid};

fn model(m: &Trace) {
    let rows = m.plate("rows", ..);
    let grades = m.dim("grades", ..);
    let cuts = m.dim("cuts", grades - 1);
    let shares = m.sample("shares", Dirichlet::new(2.0, grades));
    let cutpoints = shares.cumsum(grades).slice(grades, 0.0, cuts).logit();
    let cutpoints = m.deterministic("cutpoints", cutpoints);
    let predictor = m.sample("slope", Normal::new(0.0, 2.0)) * m.input("x", rows);
    let grade = OrderedLogistic::new(predictor, cutpoints, cuts, grades);
    rows.observe("grade", grade, m.indices("grade", rows, grades));
}

#[test]
fn it_recovers_its_cutpoints_from_labelled_grades() -> Result<()> {
    let names = ["poor", "fair", "good", "fine"];
    let cutpoints = [-1.5, 0.0, 2.0];
    let random = &mut Random::new(15);
    let x = random.normals(800);
    let mut grades = Vec::new();
    for x in &x {
        let [a, b, c] = cutpoints.map(|cut| sigmoid(cut - 1.3 * x));
        grades.push(names[random.category(&[a, b - a, c - b, 1.0 - c])]);
    }
    let data = Data::new().labels("grades", names).with("grade", Column::of_labels(grades));
    let draws = sample(model, &data.with("x", x))?;
    assert_recovers(&draws, "cutpoints", &cutpoints, 0.15)?;
    assert_recovers(&draws, "slope", &[1.3], 0.1)
}
