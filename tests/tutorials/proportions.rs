//! Whether a call makes a purchase likelier, as in NumPyro's `proportion_test`.

use sumout::Result;
use sumout::prelude::*;

use crate::{Random, assert_recovers, laplace, sigmoid};

fn model(m: &Trace) {
    let rows = m.plate("rows", ..);
    let terms = m.dim("terms", 3);
    let design =
        Value::stack([1.0.into(), m.flags("called", rows), m.flags("is new", rows)], terms);
    let weights = m.sample("weights", Normal::new(0.0, 1.0).over(terms));
    let [base, of_call, _] = weights.unstack(terms);
    m.deterministic("gain", (base + of_call).sigmoid() - base.sigmoid());
    rows.observe("bought", Bernoulli::logits(design.dot(weights, terms)), m.flags("bought", rows));
}

#[test]
fn it_finds_the_gain_from_a_call_and_none_from_being_new() -> Result<()> {
    let random = &mut Random::new(17);
    let called: Vec<bool> = (0..20_000).map(|_| random.coin(0.5)).collect();
    let is_new: Vec<bool> = (0..20_000).map(|_| random.coin(0.3)).collect();
    let chance = |called: bool| sigmoid(0.4 * f64::from(called) - 2.0);
    let bought: Vec<bool> = called.iter().map(|&called| random.coin(chance(called))).collect();
    let data = Data::new().with("called", called).with("is new", is_new).with("bought", bought);
    let draws = laplace(model, &data)?;
    assert_recovers(&draws, "weights", &[-2.0, 0.4, 0.0], 0.05)?;
    assert_recovers(&draws, "gain", &[chance(true) - chance(false)], 0.006)
}
