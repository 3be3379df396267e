//! A net of coins with a hidden one, after Pyro's `toy_mixture_model_discrete_enumeration`. Here
//! the hidden coin has two parents, and three children that identify it.

use sumout::Result;
use sumout::prelude::*;

use crate::{Random, assert_recovers, laplace};

fn model(m: &Trace) {
    let rows = m.plate("rows", ..);
    let signs = m.plate("signs", 3);
    let [by_age, by_smoking, by_illness] = ["age", "smoking", "illness"].map(|by| m.plate(by, 2));
    let risk = by_age.cross(by_smoking).sample("risk", Beta::new(1.0, 1.0));
    // Signs are expected of the ill, which tells the hidden coin's two sides apart.
    let expected = Beta::new(by_illness.constant([1, 8]), by_illness.constant([8, 1]));
    let chance = signs.cross(by_illness).sample("chance", expected);
    let parents = [m.flags("is old", rows), m.flags("smokes", rows)];
    let is_ill = rows.sample("is ill", Bernoulli::new(risk.at_dims((by_age, by_smoking), parents)));
    let shows = Bernoulli::new(chance.at_dim(by_illness, is_ill));
    rows.cross(signs).observe("shows", shows, m.flags("shows", (rows, signs)));
}

#[test]
fn it_recovers_both_tables() -> Result<()> {
    let risk = [[0.1, 0.35], [0.5, 0.8]];
    let chance = [[0.1, 0.8], [0.2, 0.9], [0.05, 0.6]];
    let random = &mut Random::new(5);
    let is_old: Vec<usize> = (0..3000).map(|_| random.coin(0.5).into()).collect();
    let smokes: Vec<usize> = (0..3000).map(|_| random.coin(0.4).into()).collect();
    let mut shows = Vec::new();
    for (&is_old, &smokes) in is_old.iter().zip(&smokes) {
        let is_ill = usize::from(random.coin(risk[is_old][smokes]));
        shows.extend(chance.map(|chance| random.coin(chance[is_ill])));
    }
    let data = Data::new().with("is old", is_old).with("smokes", smokes).with("shows", shows);
    let draws = laplace(model, &data)?;
    assert_recovers(&draws, "risk", risk.as_flattened(), 0.03)?;
    assert_recovers(&draws, "chance", chance.as_flattened(), 0.02)
}
