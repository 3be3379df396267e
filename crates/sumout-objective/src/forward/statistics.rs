//! Finds the statistics that a model takes over its data, such as the mean that centres a
//! predictor. They are part of what was fitted, so other rows must not change them.
//!
//! ```text
//! model      y ~ Normal(slope × (x - mean(x)), 1)
//! new rows   y ~ Normal(slope × (x - the mean of the fitted rows), 1)
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{DimId, Dims, Graph, NodeId, Op, Ty};

use super::model::{ForwardModel, ForwardSite};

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
    /// An intervention may change the values of any rows.
    pub fn of_intervention(model: &ForwardModel, graph: &Graph) -> Self {
        let evidence = model.sites.iter().filter(|own| own.is_evidence());
        let renewed = evidence.flat_map(|own| roots_of(graph, &own.site.plates).to_vec()).collect();
        Self { renewed, extended: Dims::default() }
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

    /// What the sites are computed from, but for observations of a whole that has changed.
    fn roots(&self, model: &ForwardModel, graph: &Graph) -> Vec<NodeId> {
        let is_inside = |own: &ForwardSite| self.alters(graph, &own.site.order());
        let sites = model.sites.iter().filter(|own| !own.is_requirement());
        let sites =
            sites.filter(|own| own.is_latent() || is_inside(own) || self.renewed.is_empty());
        let nodes =
            sites.map(|own| [Some(own.site.log_density), Some(own.site.value), own.site.draw]);
        nodes.flatten().flatten().collect()
    }
}

/// The root dimensions that `node` makes one number of.
fn reduced_by(graph: &Graph, node: NodeId) -> Dims {
    let is_constant = |index: &NodeId| graph.as_constant(*index).is_some();
    match &graph[node].op {
        Op::Reduce(_, over) | Op::Contract(_, over) => roots_of(graph, over),
        Op::Gather(along) if graph[node].args[1..].iter().all(is_constant) => {
            roots_of(graph, along)
        }
        _ => Dims::default(),
    }
}

/// The largest values of the data alone that sum up a dimension which changes.
pub fn data_statistics(model: &ForwardModel, graph: &Graph, changes: &Changes) -> Vec<NodeId> {
    let changed = changes.all();
    let lengths: Vec<NodeId> = changed.iter().flat_map(|&dim| model.lengths(graph, dim)).collect();
    let roots = changes.roots(model, graph);
    let cone = graph.cone_until(&roots, |node| lengths.contains(&node));
    let fixed = graph.fixed_by_data(&roots);
    let mut reduced: FxHashMap<NodeId, Dims> =
        cone.iter().map(|&node| (node, reduced_by(graph, node).intersection(&changed))).collect();
    graph.propagate(&cone, &mut reduced, |_, own, _, source| own.absorb(source));

    let is_statistic = |node: &NodeId| {
        let dims = roots_of(graph, &graph[*node].dims);
        let lost = reduced.get(node).filter(|lost| !lost.is_empty());
        lost.is_some_and(|lost| !dims.meets(lost) && !dims.meets(&changes.renewed))
            && fixed[node]
            && graph[*node].ty == Ty::Float
    };
    let users = cone.iter().filter(|node| !is_statistic(node));
    let read = users.flat_map(|&node| graph.sources(node)).chain(roots.iter().copied());
    let mut statistics: Vec<NodeId> = read.filter(is_statistic).collect();
    statistics.sort_unstable();
    statistics.dedup();
    statistics
}

/// The sums and maxima of latents over a dimension that is extended, such as the mean that makes
/// some effects add up to 0.
pub fn latent_statistics(model: &ForwardModel, graph: &Graph, changes: &Changes) -> Vec<NodeId> {
    // A site's own density sums over its event, and is no statistic.
    let sites = || model.sites.iter().filter(|own| !own.is_requirement());
    let roots: Vec<NodeId> = sites().filter_map(|own| own.site.draw).collect();
    let densities: Vec<NodeId> = sites().map(|own| own.site.log_density).collect();
    let in_densities: FxHashSet<NodeId> = graph.cone(&densities).into_iter().collect();
    let fixed = graph.fixed_by_data(&roots);
    let is_statistic = |node: &NodeId| {
        let lost = reduced_by(graph, *node).intersection(&changes.extended);
        let dims = roots_of(graph, &graph[*node].dims);
        !lost.is_empty()
            && !dims.meets(&lost)
            && !dims.meets(&changes.renewed)
            && !matches!(graph[*node].op, Op::Gather(_))
            && !fixed[node]
            && in_densities.contains(node)
    };
    graph.cone(&roots).into_iter().filter(is_statistic).collect()
}
