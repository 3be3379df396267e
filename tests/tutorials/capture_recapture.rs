//! The Cormack-Jolly-Seber model, with survival that varies by year and sex, as in the
//! `capture_recapture` of Pyro and of NumPyro.

use sumout::Result;
use sumout::prelude::*;

use crate::{Random, assert_recovers, laplace, sigmoid};

fn model(m: &Trace) {
    let animals = m.plate("animals", ..);
    let years = animals.plate("years", ..);
    let winters = m.plate("winters", years - 1);
    let is_seen = m.flags("is seen", (animals, years));
    let harshness = winters.sample("harshness", Normal::new(0.0, 3.0)).slice(winters, -1.0, years);
    let of_males = m.sample("of males", Normal::new(0.0, 3.0));
    let survival = (of_males * m.flags("is male", animals) - harshness).sigmoid();
    let recapture = m.sample("recapture", Uniform::new(0.0, 1.0));
    // Up to its first capture an animal is known to be alive, and says nothing.
    let is_marked = (is_seen.cumsum(years) - is_seen).gt(0.0);
    let is_alive = years.scan(Value::from(true), |was_alive| {
        years.sample("is alive", Bernoulli::new(is_marked.select(survival * was_alive, 1.0)))
    });
    years.mask(is_marked).observe("is seen", Bernoulli::new(recapture * is_alive), is_seen);
}

#[test]
fn it_tells_deaths_from_misses() -> Result<()> {
    let harshness = [-1.5, -0.3, -1.0, -2.0, -0.8];
    let random = &mut Random::new(6);
    let is_male: Vec<bool> = (0..1200).map(|_| random.coin(0.5)).collect();
    let mut is_seen = Vec::new();
    for (animal, &is_male) in is_male.iter().enumerate() {
        let first = animal % 4;
        is_seen.extend((0..=first).map(|year| year == first));
        let mut is_alive = true;
        for harshness in &harshness[first..] {
            is_alive &= random.coin(sigmoid(-0.6 * f64::from(is_male) - harshness));
            is_seen.push(is_alive && random.coin(0.7));
        }
    }
    let draws = laplace(model, &Data::new().with("is male", is_male).with("is seen", is_seen))?;
    assert_recovers(&draws, "harshness", &harshness, 0.3)?;
    assert_recovers(&draws, "of males", &[-0.6], 0.13)?;
    assert_recovers(&draws, "recapture", &[0.7], 0.02)
}
