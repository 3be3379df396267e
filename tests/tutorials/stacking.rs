//! Weights on rival models that vary with a group and a predictor, after NumPyro's
//! `bayesian_hierarchical_stacking`.

use sumout::Result;
use sumout::prelude::*;

use crate::{Random, assert_recovers, normal_density, sample};

fn model(m: &Trace) {
    let rows = m.plate("rows", ..);
    let groups = m.plate("groups", 4);
    let rivals = m.dim("rivals", ..);
    let free = m.plate("free", rivals - 1);
    let usual = free.sample("usual", Normal::new(0.0, 1.0));
    let spread = free.sample("spread", HalfNormal::new(1.0));
    let of_group = groups.cross(free).sample_non_centered("of group", Normal::new(usual, spread));
    let slope = free.sample("slope", Normal::new(0.0, 1.0));
    let logits = of_group.at(m.indices("group", rows, groups)) + slope * m.input("x", rows);
    // The slice pads the last rival's log odds with 0.
    let log_weights = logits.slice(free, 0.0, rivals).log_softmax(rivals);
    rows.factor("score", (log_weights + m.input("scores", (rows, rivals))).log_sum_exp(rivals));
}

#[test]
fn it_learns_where_each_rival_predicts_best() -> Result<()> {
    let of_groups = [[1.0, -0.5], [0.0, 0.5], [-1.0, 0.0], [0.5, 1.0]];
    let slopes = [1.0, -0.7];
    let means = [-3.0, 0.0, 3.0];
    let random = &mut Random::new(19);
    let x = random.normals(800);
    let groups: Vec<usize> = (0..800).map(|row| row % 4).collect();
    let mut scores = Vec::new();
    for (x, &group) in x.iter().zip(&groups) {
        let weight = |rival: usize| (of_groups[group][rival] + slopes[rival] * x).exp();
        let y = means[random.category(&[weight(0), weight(1), 1.0])] + random.normal();
        scores.extend(means.map(|mean| normal_density(y, mean).ln()));
    }
    let data = Data::new().with("x", x).with("group", groups).with("scores", scores);
    let draws = sample(model, &data)?;
    assert_recovers(&draws, "of group", of_groups.as_flattened(), 0.3)?;
    assert_recovers(&draws, "slope", &slopes, 0.17)
}
