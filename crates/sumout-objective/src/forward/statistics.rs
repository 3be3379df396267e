//! Finds the statistics that a model takes over its data, such as the mean that centres a
//! predictor. They are part of what was fitted, so other rows must not change them.
//!
//! ```text
//! model      y ~ Normal(slope × (x - mean(x)), 1)
//! new rows   y ~ Normal(slope × (x - the mean of the fitted rows), 1)
//! ```

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, DimId, Dims, Graph, NodeId, Op, Ty, Unary};

use super::model::ForwardModel;
use super::site::ForwardSite;

/// How other data differ from the fitted ones, by root dimension.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// The dimensions none of whose elements are the fitted ones.
    pub renewed: Dims,
    /// Those that have the fitted elements and others too.
    pub extended: Dims,
}

fn roots_of(graph: &Graph, dims: &[DimId]) -> Dims {
    dims.iter().map(|&dim| graph.root(dim)).collect()
}

impl Changes {
    /// An intervention may change the values of any rows, and of the groups that it has inputs for.
    pub fn of_intervention(model: &ForwardModel, graph: &Graph) -> Self {
        let evidence = model.sites.iter().filter(|own| own.is_evidence());
        let renewed: Dims =
            evidence.flat_map(|own| roots_of(graph, &own.site.plates).to_vec()).collect();
        let is_input = |target: &NodeId| matches!(graph[*target].op, Op::Input(_));
        let inputs = model.interventions.iter().map(|own| own.target).filter(is_input);
        let along: Dims =
            inputs.flat_map(|input| roots_of(graph, &graph[input].dims).to_vec()).collect();
        Self { extended: along.without(&renewed), renewed }
    }

    /// Whether any of `dims` is renewed.
    pub fn renews(&self, graph: &Graph, dims: &[DimId]) -> bool {
        roots_of(graph, dims).meets(&self.renewed)
    }

    /// Whether any of `dims` is renewed or extended.
    pub fn alters(&self, graph: &Graph, dims: &[DimId]) -> bool {
        roots_of(graph, dims).meets(&self.all())
    }

    fn all(&self) -> Dims {
        self.renewed.union(&self.extended)
    }

    /// The arguments of the sites, but for observations of a whole that has changed.
    fn roots(&self, model: &ForwardModel, graph: &Graph) -> Vec<NodeId> {
        let is_inside = |own: &ForwardSite| self.alters(graph, &own.site.order());
        let sites = model.sites.iter().filter(|own| !own.is_requirement());
        let sites =
            sites.filter(|own| own.is_latent() || is_inside(own) || self.renewed.is_empty());
        sites.flat_map(|own| own.arguments(graph)).collect()
    }

    /// The dimensions that change, and that any of `statistics` sums up.
    pub fn summed_up(&self, graph: &Graph, statistics: &[NodeId]) -> Dims {
        let cone = graph.cone(statistics).into_iter();
        let lost: Dims = cone.flat_map(|node| reduced_by(graph, node).to_vec()).collect();
        lost.intersection(&self.all())
    }
}

/// The root dimensions that `node` makes one number of.
fn reduced_by(graph: &Graph, node: NodeId) -> Dims {
    let is_one_position = |index: &NodeId| {
        let is_given = |own: NodeId| {
            matches!(graph[own].op, Op::Input(_) | Op::Placeholder(_) | Op::Random(..))
        };
        graph[*index].dims.is_empty() && !graph.cone(&[*index]).into_iter().any(is_given)
    };
    match &graph[node].op {
        Op::Reduce(_, over) | Op::Contract(_, over) => roots_of(graph, over),
        Op::External(external, _) => {
            let seen: Dims = external.inputs.iter().flat_map(|port| port.dims.clone()).collect();
            roots_of(graph, &seen).without(&roots_of(graph, &graph[node].dims))
        }
        Op::Gather(along) if graph[node].args[1..].iter().all(is_one_position) => {
            roots_of(graph, along)
        }
        Op::Shift { from, to } if graph.fixed_size(*to) == Some(1) => roots_of(graph, &[*from]),
        _ => Dims::default(),
    }
}

/// The largest values of the data alone that sum up a dimension which changes.
pub fn data_statistics(model: &ForwardModel, graph: &Graph, changes: &Changes) -> Vec<NodeId> {
    let changed = changes.all();
    let lengths: Vec<NodeId> = changed.iter().flat_map(|&dim| model.lengths(graph, dim)).collect();
    let of_sites = changes.roots(model, graph);
    let read_by_sites = graph.cone(&of_sites);
    let mut roots = of_sites;
    roots.extend(model.deterministics.iter().map(|named| named.node));
    roots.extend(model.sites.iter().filter_map(|own| own.fitted));
    roots.extend(model.guide.iter().map(|site| site.log_density));
    let cone = graph.cone_until(&roots, |node| lengths.contains(&node));
    let fixed = graph.fixed_by_data(&roots);
    // A sum that only a deterministic value or an encoder takes is meant to cover the new rows.
    let is_own_sum = |node: NodeId| {
        reduced_by(graph, node).meets(&changed) && read_by_sites.binary_search(&node).is_err()
    };
    let is_anew = graph.downstream(&cone, is_own_sum);
    let mut reduced: FxHashMap<NodeId, Dims> =
        cone.iter().map(|&node| (node, reduced_by(graph, node).intersection(&changed))).collect();
    graph.propagate(&cone, &mut reduced, |_, own, _, source| own.absorb(source));

    let is_statistic = |node: &NodeId| {
        let dims = roots_of(graph, &graph[*node].dims);
        let lost = reduced.get(node).filter(|lost| !lost.is_empty());
        lost.is_some_and(|lost| !dims.meets(lost) && !dims.meets(&changes.renewed))
            && fixed[node]
            && !is_anew[node]
            && graph[*node].ty == Ty::Float
    };
    let users = cone.iter().filter(|node| !is_statistic(node));
    let read = users.flat_map(|&node| graph.sources(node)).chain(roots.iter().copied());
    let mut statistics: Vec<NodeId> = read.filter(is_statistic).collect();
    statistics.sort_unstable();
    statistics.dedup();
    statistics
}

/// The sums and maxima over a dimension that changes, of something that was fitted: the mean that
/// makes some effects add up to 0, or that centres a hinge at a fitted knot.
pub fn latent_statistics(model: &ForwardModel, graph: &Graph, changes: &Changes) -> Vec<NodeId> {
    let roots = changes.roots(model, graph);
    let changed = changes.all();
    let fixed = graph.fixed_by_data(&roots);
    let is_statistic = |node: &NodeId| {
        let lost = reduced_by(graph, *node).intersection(&changed);
        let dims = roots_of(graph, &graph[*node].dims);
        !lost.is_empty()
            && !dims.meets(&lost)
            && !dims.meets(&changes.renewed)
            && (lost.meets(&changes.renewed)
                || !matches!(graph[*node].op, Op::Gather(_) | Op::Shift { .. }))
            && !fixed[node]
    };
    graph.cone(&roots).into_iter().filter(is_statistic).collect()
}

/// The name of each external function that sees all of a dimension which changes, and has a result
/// for each of its elements. Any statistic that it takes inside cannot be held.
pub fn calls_across(model: &ForwardModel, graph: &Graph, changes: &Changes) -> Vec<Arc<str>> {
    if !graph.has_calls() {
        return Vec::new();
    }
    let mut roots: Vec<NodeId> = changes.roots(model, graph);
    roots.extend(model.deterministics.iter().map(|named| named.node));
    let mut names: Vec<Arc<str>> = Vec::new();
    for node in graph.cone(&roots) {
        let Op::External(external, _) = &graph[node].op else { continue };
        let kept: Dims = external.own_dims().intersection(&graph[node].dims);
        if changes.alters(graph, &kept) && !names.contains(&external.name) {
            names.push(external.name.clone());
        }
    }
    names
}

/// Whether the model divides by `statistic`, or takes it of exponentials, as in making shares.
pub fn is_normaliser(model: &ForwardModel, graph: &Graph, statistic: NodeId) -> bool {
    let divides_by_it = |node: NodeId| {
        graph[node].op == Op::Binary(Binary::Div) && graph[node].args[1] == statistic
    };
    graph[graph[statistic].args[0]].op == Op::Unary(Unary::Exp)
        || graph.cone(&model.roots()).into_iter().any(divides_by_it)
}
