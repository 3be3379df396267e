//! One site as queries see it.

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{Graph, NodeId, Op, Rewrite};
use sumout_model::record::{Check, Site};

use super::observed::{has_own_data, sources};

/// A site of the neutral model, with where its value comes from.
#[derive(Clone)]
pub struct ForwardSite {
    /// The site.
    pub site: Site,
    /// What the guide or a kept draw gives for a latent. One that the model sums out has none.
    pub fitted: Option<NodeId>,
    /// Where it is not drawn given its parents. There a latent has its fitted value or is drawn
    /// given the evidence, and an observed site has its data.
    pub settled: NodeId,
    /// The placeholder by which later sites read it, if it is observed at a constant.
    pub reading: Option<NodeId>,
    /// Where the data have all that its density reads, whatever its own masks say.
    pub is_present: NodeId,
    /// All of these hold where an observed site has data that a query keeps to. That includes a
    /// number which is masked only because something else is missing.
    pub given: Vec<NodeId>,
    /// In a prediction, where an observed site was settled among the fitted data. The rows that read
    /// its masked numbers there may be gone.
    pub was_settled: Option<NodeId>,
    /// If several sites observe one input, all of these hold where it is this one's turn.
    pub applies: Vec<NodeId>,
    /// Where it is given, but is no evidence for want of some other input.
    pub is_dropped: NodeId,
    /// Where an observation depends on it.
    pub informed: NodeId,
    /// Whether the model gives it any mask but lengths.
    pub may_have_gaps: bool,
    /// Results leave it blank where one of these masks fails.
    pub shown: Vec<NodeId>,
    /// Whether the data lack an input of its density.
    pub lacks_inputs: bool,
    /// Whether observations depend on elements of it that the fit does not know.
    pub is_guessed: bool,
}

impl ForwardSite {
    /// `site`, all of which is settled and shown.
    pub fn new(graph: &mut Graph, site: Site, fitted: Option<NodeId>) -> Self {
        let always = graph.truth(true);
        Self {
            given: site.masks.clone(),
            was_settled: None,
            applies: Vec::new(),
            may_have_gaps: site.masks.iter().any(|&mask| !graph.is_below_length(mask)),
            is_dropped: graph.truth(false),
            site,
            fitted,
            settled: always,
            reading: None,
            is_present: always,
            informed: always,
            shown: Vec::new(),
            lacks_inputs: false,
            is_guessed: false,
        }
    }

    /// Tells apart the masks of an observed site that only say what is missing. `presences` has the
    /// flags that say so for some inputs, and `shared` the inputs that several sites observe.
    pub(super) fn sort_masks(
        &mut self,
        graph: &mut Graph,
        presences: &FxHashMap<NodeId, NodeId>,
        shared: &FxHashSet<NodeId>,
    ) {
        let site = &self.site;
        if site.masks.is_empty() {
            return;
        }
        let sources = sources(graph, site);
        let Some(source) = sources.last() else { return };
        let own_flags = presences.get(source).copied();
        let is_own = |&mask: &NodeId| {
            Some(mask) == own_flags
                || graph.tested_for_nan(mask).is_some_and(|x| sources.contains(&x))
        };
        let mut others = graph.conjuncts(&site.masks);
        others.retain(|mask| !is_own(mask));
        if shared.contains(source) {
            self.applies.clone_from(&others);
        }
        let count = others.len();
        others.retain(|&mask| !tells_of_gaps(graph, mask, presences));
        if others.len() < count && site.event.is_empty() {
            others.push(own_flags.unwrap_or_else(|| graph.is_number(site.value)));
            self.given = others;
        }
    }

    /// Applies `rewrite` to all that the model makes of it.
    pub(super) fn rewrite(&mut self, graph: &mut Graph, rewrite: &mut Rewrite) {
        let conditions = self.shown.iter_mut().chain(&mut self.given).chain(&mut self.applies);
        for node in self.site.nodes_mut().chain(conditions).chain(&mut self.fitted) {
            *node = rewrite.apply(graph, *node);
        }
    }

    /// What the user has computed for it, as against what its distribution makes of that.
    pub fn arguments(&self, graph: &Graph) -> Vec<NodeId> {
        let site = &self.site;
        let mut nodes = vec![site.value];
        if site.short_family().starts_with("Categorical") {
            // The user may have computed its normaliser too, which is then the same node.
            nodes.extend(parameters(site).take(1).map(|check| check.value));
            return nodes;
        }
        let is_the_users = |node: NodeId| graph.origin_of(node).location != Some(site.line);
        let roots: Vec<NodeId> = [site.log_density].into_iter().chain(site.draw).collect();
        let own = graph.cone_until(&roots, is_the_users);
        let read = own.iter().flat_map(|&node| graph.sources(node)).chain(roots.iter().copied());
        nodes.extend(read.filter(|&node| is_the_users(node)));
        nodes
    }

    /// Whether it is a latent of any kind.
    pub fn is_latent(&self) -> bool {
        self.site.is_latent()
    }

    /// Whether the model sums it out.
    pub fn is_summed_out(&self) -> bool {
        self.is_latent() && self.fitted.is_none()
    }

    /// Whether it is one of the library's own checks, and no site of the user's.
    pub fn is_requirement(&self) -> bool {
        self.site.is_requirement()
    }

    /// The node that other sites read its value from, if it has one to itself.
    pub fn read_as(&self, graph: &Graph) -> Option<NodeId> {
        (self.is_latent() || has_own_data(graph, &self.site))
            .then_some(self.site.value)
            .or(self.reading)
    }

    /// Whether its value is computed from some input.
    pub fn reads_data(&self, graph: &Graph) -> bool {
        graph.cone(&[self.site.value]).iter().any(|&node| matches!(graph[node].op, Op::Input(_)))
    }

    /// Whether it is evidence whose value is computed from a latent, as a factor's is. No draw can
    /// take its place.
    pub fn weighs_latents(&self, graph: &Graph) -> bool {
        let cone = graph.cone(&[self.site.value]);
        self.is_evidence() && cone.into_iter().any(|node| graph.is_placeholder(node))
    }

    /// Whether it is an observation or a factor.
    pub fn is_evidence(&self) -> bool {
        self.site.is_evidence()
    }
}

/// The checks of the parameters of the distribution of `site`.
pub fn parameters(site: &Site) -> impl Iterator<Item = &Check> {
    site.checks.iter().filter(|check| check.name != "weight")
}

/// Whether `mask` reads the data only to see what is missing, and reads some.
fn tells_of_gaps(graph: &Graph, mask: NodeId, presences: &FxHashMap<NodeId, NodeId>) -> bool {
    let is_test = |node: NodeId| {
        graph.tested_for_nan(node).is_some() || presences.values().any(|&flags| flags == node)
    };
    let rest = graph.cone_until(&[mask], is_test);
    let is_leaf = |&node: &NodeId| matches!(graph[node].op, Op::Input(_) | Op::Placeholder(_));
    !rest.iter().any(is_leaf) && graph.cone(&[mask]).into_iter().any(is_test)
}
