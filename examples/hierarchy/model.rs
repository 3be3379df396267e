//! The model, and its inputs.

use std::ops::Range;

use sumout::prelude::*;

use super::data::{Roots, Tree};

pub const ROOTS: Roots =
    Roots { low: [-3.0, -2.5, -2.0], high: [2.5, 3.0, 3.5], scale: [0.25, 0.3, 0.35] };

pub fn model(m: &Trace, levels: &[usize], keep_means: bool, sums_out_leaves: bool) {
    let mut above = m.plate("level0", levels[0]);
    let mut low = m.constant(above, ROOTS.low);
    let mut high = m.constant(above, ROOTS.high);
    let mut scale = m.constant(above, ROOTS.scale);
    let mut b = above.sample("b0", TruncatedNormal::new(0.0, scale, low, high));
    for (level, &size) in levels.iter().enumerate().skip(1) {
        let own = m.plate(&format!("level{level}"), size);
        let parent = m.indices(&format!("parent{level}"), own, above);
        low = low.at(parent);
        high = high.at(parent);
        scale = scale.at(parent);
        let name = format!("b{level}");
        let prior = TruncatedNormal::new(b.at(parent), scale, low, high);
        b = match sums_out_leaves && level + 1 == levels.len() {
            true => own.sample(&name, prior.summed_out()),
            false => own.sample(&name, prior),
        };
        above = own;
    }
    let rows = m.plate("rows", ..);
    let eps = m.sample("eps", HalfCauchy::new(1.0));
    let mean = b.at(m.indices("leaf", rows, above)) * m.input("x", rows);
    if keep_means {
        m.deterministic("mean", mean);
    }
    rows.observe("y", Normal::new(mean, eps), m.input("y", rows));
}

/// The whole tree, with these of its `rows`.
pub fn inputs(tree: &Tree, rows: Range<usize>) -> Data<'_> {
    let mut data = Data::new()
        .with("leaf", &tree.leaf[rows.clone()])
        .with("x", &tree.x[rows.clone()])
        .with("y", &tree.y[rows]);
    for (level, parents) in (1..).zip(&tree.parents) {
        data = data.with(&format!("parent{level}"), parents);
    }
    data
}
