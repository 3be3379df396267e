//! Death rates by age, place and year, as in NumPyro's `mortality`. One random walk serves three
//! times.

use sumout::Result;
use sumout::prelude::*;

use crate::{Random, assert_recovers, sigmoid};

/// A walk whose first step has the scale `first`.
fn walk(m: &Trace, along: Plate, first: f64) -> Value {
    let scale = m.sample("scale", HalfNormal::new(1.0)).replace_at(along, 0.0, first);
    along.sample("steps", Normal::new(0.0, scale)).cumsum(along)
}

fn model(m: &Trace) {
    let [regions, towns, ages, years] =
        ["regions", "towns", "ages", "years"].map(|name| m.plate(name, ..));
    let [of_regions, of_towns] =
        ["of regions", "of towns"].map(|name| m.sample(name, HalfNormal::new(1.0)));
    let region = regions.sample("region", Normal::new(0.0, of_regions));
    let parent = region.at(m.indices("parent", towns, regions));
    let town = towns.sample("town", Normal::new(parent, of_towns));
    let level = m.prefixed("level", |m| walk(m, ages, 10.0));
    let slope = m.prefixed("slope", |m| walk(m, ages, 10.0));
    let shock = m.prefixed("shock", |m| walk(m, years, 0.01));
    let logit = m.deterministic("logit", town + level + slope * years.positions() + shock);
    let deaths = m.input("deaths", (towns, ages, years));
    towns.cross(ages).cross(years).observe("deaths", Binomial::logits(2000.0, logit), deaths);
}

#[test]
fn smoothed_rates_are_closer_than_each_cells_own() -> Result<()> {
    let random = &mut Random::new(14);
    let parents = [0, 0, 0, 1, 1, 1, 2, 2];
    let regions = random.normals(3);
    let shocks = [0.0, 0.1, 0.05, 0.2, 0.1];
    let mut logits = Vec::new();
    for parent in parents {
        let town = 0.3 * regions[parent] + 0.15 * random.normal();
        for age in (0..5).map(f64::from) {
            let trend = |year: usize| (0.01 * age - 0.06) * year as f64 + shocks[year];
            logits.extend((0..5).map(|year| town - 5.0 + 0.6 * age + trend(year)));
        }
    }
    let deaths: Vec<u64> = logits.iter().map(|&own| random.binomial(2000, sigmoid(own))).collect();
    let data = Data::new().size("regions", 3).size("ages", 5).with("parent", parents);
    let nuts = Nuts::new(model).chains(1).tune(300).draws(200);
    // Among the youngest, a cell's own log odds have an error of 0.3.
    assert_recovers(&nuts.run(&data.with("deaths", deaths))?, "logit", &logits, 0.1)
}
