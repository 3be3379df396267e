//! Takes the minibatches out of a model, so that a query covers all rows in order.
//!
//! ```text
//! before   y[rows] at indices[batch] ~ Normal(level[batch], 1)
//! after    y[rows] ~ Normal(level[rows], 1)
//! ```
//!
//! A batch along which the data give inputs stays, since its rows are all that there are. So
//! does one whose rows the user has *chosen* once and for all.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{DimId, Extent, Graph, Mode, NodeId, Op, Redimension};
use sumout_model::Result;
use sumout_model::record::{Record, Site, SparseInput};

use crate::joint::enumerate;
use crate::loss::Estimators;
use crate::objective::{Objective, Traced};
use crate::replay::{Neutral, Replayed};

/// The plate that `dim` is a minibatch of, if the data hold all its rows.
pub fn whole_plate(record: &Record, dim: DimId) -> Option<DimId> {
    let subsample = record.subsamples.get(&dim)?;
    let graph = &record.graph;
    let inputs = record.inputs.iter().map(|input| graph.input(input.id));
    let mut others = inputs.filter(|input| input.node != subsample.indices);
    let is_streamed = others.any(|input| input.order.contains(&dim));
    (!is_streamed).then_some(subsample.full)
}

/// The change from minibatches to their plates, which also settles the mode of layers.
pub(super) struct AllRows(Option<Redimension>);

impl AllRows {
    pub fn new(record: &Record, graph: &mut Graph, chosen: &[DimId], mode: Mode) -> Self {
        let mut change: Option<Redimension> = None;
        if record.graph.has_modes() {
            let settled: NodeId = graph.truth(mode == Mode::Training);
            change.get_or_insert_default().replace(graph.training(), settled);
        }
        for batch in record.graph.dim_ids().filter(|dim| !chosen.contains(dim)) {
            let Some(full) = whole_plate(record, batch) else { continue };
            let change = change.get_or_insert_default();
            // Where a batch meets all the rows, as in distances between the two, they stay apart.
            let whole = if meets_its_plate(record, batch, full) {
                graph.add_dim(record.graph.dim_name(full), Extent::SameAs(full))
            } else {
                full
            };
            change.replace_dim(batch, whole);
            change.replace(record.subsamples[&batch].indices, graph.iota(whole));
            for own in record.sparse_batches.iter().filter(|own| own.batch == batch) {
                let all: &SparseInput = &record.sparse[own.matrix];
                change.replace_dim(own.entries, all.entries);
                change.replace(own.picks, graph.iota(all.entries));
                change.replace(own.places, all.row_of);
            }
            for alias in record.graph.dim_ids() {
                if record.graph.extent(alias) == Extent::SameAs(batch) {
                    let name = record.graph.dim_name(alias);
                    change.replace_dim(alias, graph.add_dim(name, Extent::SameAs(full)));
                }
            }
        }
        Self(change)
    }

    pub fn node(&mut self, graph: &mut Graph, node: NodeId) -> NodeId {
        self.0.as_mut().map_or(node, |change| change.apply(graph, node))
    }

    pub fn dims(&self, dims: &mut [DimId]) {
        for dim in dims {
            *dim = self.0.as_ref().map_or(*dim, |change| change.dim(*dim));
        }
    }

    pub fn site(&mut self, graph: &mut Graph, site: &Site) -> Site {
        let mut site = site.clone();
        for node in site.nodes_mut() {
            *node = self.node(graph, *node);
        }
        self.dims(&mut site.plates);
        self.dims(&mut site.event);
        let mut joint = site.joint.to_vec();
        self.dims(&mut joint);
        site.joint = joint[..].into();
        if let Some((form, change)) = site.gaussian.as_mut().zip(self.0.as_ref()) {
            form.square = form.square.map(|square| change.square(square));
        }
        site
    }

    /// The loss of `record`, in which the sites that `densities` name have those: in the guide, and
    /// in the model.
    fn objective(
        mut self,
        record: &Record,
        graph: &mut Graph,
        densities: &FxHashMap<Arc<str>, [NodeId; 2]>,
    ) -> Result<Objective> {
        let mut sites = |sites: &[Site], side: usize| -> Vec<Site> {
            let mut whole = Vec::new();
            for site in sites {
                let log_density =
                    densities.get(&site.name).map_or(site.log_density, |own| own[side]);
                whole.push(self.site(graph, &Site { log_density, ..site.clone() }));
            }
            whole
        };
        let mut whole = Record {
            guide: sites(&record.guide, 0),
            model: sites(&record.model, 1),
            subsamples: record.subsamples.clone(),
            ..Record::default()
        };
        for &(carry, range) in &record.finite_carries {
            whole.finite_carries.push((self.node(graph, carry), range));
        }
        objective_of(whole, graph)
    }
}

/// Whether a site or a value lies along both `batch` and `full`, or another batch of it.
fn meets_its_plate(record: &Record, batch: DimId, full: DimId) -> bool {
    let is_twin = |dim: &DimId| {
        *dim == full
            || (*dim != batch && record.subsamples.get(dim).is_some_and(|own| own.full == full))
    };
    let has_both = |dims: &[DimId]| dims.contains(&batch) && dims.iter().any(is_twin);
    let sites = || record.model.iter().chain(&record.guide);
    let mut roots: Vec<NodeId> = sites().flat_map(|site| [site.value, site.log_density]).collect();
    roots.extend(record.deterministics.iter().map(|named| named.node));
    let graph = &record.graph;
    let seen_by = |node: NodeId| match &graph[node].op {
        Op::External(external, _) => graph.loop_dims(node).union(&external.own_dims()),
        _ => graph.loop_dims(node),
    };
    sites().any(|site| has_both(&site.order()))
        || record.deterministics.iter().any(|named| has_both(&named.order))
        || graph.cone(&roots).into_iter().any(|node| has_both(&seen_by(node)))
}

/// The loss of `record` on all rows, in `graph`. It is `None` if that is the record's own.
pub fn objective_on_all_rows(
    record: &Record,
    graph: &mut Graph,
    chosen: &[DimId],
) -> Result<Option<Objective>> {
    let rows = AllRows::new(record, graph, chosen, Mode::Evaluating);
    if rows.0.is_none() {
        return Ok(None);
    }
    rows.objective(record, graph, &FxHashMap::default()).map(Some)
}

/// The plain ELBO of `record` on all rows, in `graph`: the log ratio of the model to the guide at
/// one draw, whatever estimators `objective` has.
pub fn log_ratio_on_all_rows(
    record: &Record,
    objective: &Objective,
    graph: &mut Graph,
    chosen: &[DimId],
    mode: Mode,
) -> Result<Objective> {
    AllRows::new(record, graph, chosen, mode).objective(record, graph, &objective.neutral.at_draws)
}

/// The loss of the replayed sites of `record`, whose nodes are in `graph`.
pub(super) fn objective_of(mut record: Record, graph: &mut Graph) -> Result<Objective> {
    record.graph = graph.clone();
    let neutral = Neutral::default();
    let enumerated = enumerate(Replayed { record, neutral, in_support: FxHashSet::default() })?;
    let Traced { record, objective, .. } = Traced::with_loss(enumerated, Estimators::default())?;
    *graph = record.graph;
    Ok(objective)
}
