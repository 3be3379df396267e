//! A cell's type sets where its state lies, and the state how its reads are shared among the genes.

use sumout::nn::{BatchNorm, Dropout, Linear, Mlp};
use sumout::prelude::*;

pub const GENES: usize = 60;
pub const TYPES: usize = 4;

/// What the model and the guide both declare.
struct Cells {
    all: Plate,
    batch: Plate,
    genes: Dim,
    state: Dim,
    hidden: Dim,
    counts: Value,
}

impl Cells {
    fn new(m: &Trace) -> Self {
        let all = m.plate("cells", ..);
        let batch = all.subsample("batch", 128);
        let genes = m.dim("genes", GENES);
        let counts = m.input("counts", (all, genes)).at(batch);
        Self { all, batch, genes, counts, state: m.dim("state", 5), hidden: m.dim("hidden", 48) }
    }
}

pub fn model(m: &Trace) {
    let Cells { all, batch, genes, state, hidden, counts } = Cells::new(m);
    let types = m.dim("types", TYPES);

    // The type is summed out. Where a cell has a label, only that type is allowed.
    let cell_type = batch.sample("type", Categorical::new(1.0, types));
    let labelled = batch.mask(m.present("label", all).at(batch));
    let is_as_labelled = cell_type.eq(m.indices("label", all, types).at(batch));
    labelled.factor("label", is_as_labelled.select(0.0, f64::NEG_INFINITY));

    let centres = m.param("centres", (types, state), 0.0);
    let code = batch.sample("code", Normal::new(centres.at(cell_type), 1.0).over(state));
    let shares = Mlp::new("decoder", state, hidden, genes).apply(code).softmax(genes);
    let concentration = m.param_in("concentration", genes, 2.0, Constraint::Positive);
    let gate = m.param("dropout logit", genes, -2.0).sigmoid();
    let mean = m.input("depth", all).at(batch) * shares;
    let reads = NegativeBinomial::new(mean, concentration).zero_inflated(gate);
    batch.observe("counts", reads.over(genes), counts);
}

pub fn guide(g: &Trace) {
    let Cells { batch, genes, state, hidden, counts, .. } = Cells::new(g);
    let features = Linear::new("encoder.features", genes, hidden).apply(counts.ln_1p());
    let features = BatchNorm::new("encoder.norm", hidden).apply(features).relu();
    let features = Dropout::new(0.1).apply(features);
    let loc = Linear::new("encoder.loc", hidden, state).apply(features);
    let scale = Linear::new("encoder.scale", hidden, state).apply(features).softplus() + 1e-4;
    batch.sample("code", Normal::new(loc, scale).over(state));
}
