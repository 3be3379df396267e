//! A model as queries see it: on all its rows, with what the fit gives for each latent.

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{Binary, DimId, Graph, Mode, NodeId, Op, Rewrite};
use sumout_model::record::{Named, Range, Record, Site, SiteKind};

use super::observed::sources;
use super::rows::AllRows;
use super::site::ForwardSite;
use crate::gaps::{gaps, presences};
use crate::objective::Objective;

/// A node that is fixed from outside.
#[derive(Clone, Copy)]
pub struct Intervention {
    /// The value of a site, or an input.
    pub target: NodeId,
    /// Its new value, of the same type.
    pub value: NodeId,
    /// Where it takes that.
    pub applies: NodeId,
}

/// The sites and values that a query can ask for. Their nodes are in a graph of the caller's.
#[derive(Clone, Default)]
pub struct ForwardModel {
    /// The model's sites, in order.
    pub sites: Vec<ForwardSite>,
    /// Its deterministic values.
    pub deterministics: Vec<Named>,
    /// What is fixed from outside, the latest last.
    pub interventions: Vec<Intervention>,
    /// For each input that may have missing elements which read as 0, where it has them.
    pub gaps: FxHashMap<NodeId, NodeId>,
    /// Those of the gaps that no evidence reads, and that so leave a result undefined.
    pub(super) unread_gaps: FxHashMap<NodeId, NodeId>,
    /// For each input that has them, the flags that say where it is present.
    pub presences: FxHashMap<NodeId, NodeId>,
    /// Each statistic of the data that is held at its fitted value, with that value.
    pub statistics: Vec<(NodeId, NodeId)>,
    /// The sites that the guide enumerates.
    pub(super) guide: Vec<Site>,
    /// The carries that take finitely many values, of the model and of the guide.
    pub(super) finite_carries: Vec<(NodeId, Range)>,
}

impl ForwardModel {
    /// The model of `objective`, with its nodes in `graph`, a copy of the record's. Everything is
    /// settled until [`know`](Self::know) and [`settle`](Self::settle) say otherwise.
    ///
    /// It covers all the rows of each minibatch but the `chosen` ones.
    pub fn new(
        objective: &Objective,
        record: &Record,
        graph: &mut Graph,
        chosen: &[DimId],
    ) -> Self {
        let mut rows = AllRows::new(record, graph, chosen, Mode::Evaluating);
        let neutral = &objective.neutral;
        let mut sites = Vec::new();
        for (site, replayed) in neutral.sites.iter().zip(&record.model) {
            let is_guided = site.is_latent() && replayed.value != site.value;
            let whole = rows.site(graph, site);
            let fitted = is_guided.then(|| rows.node(graph, replayed.value));
            sites.push(ForwardSite::new(graph, whole, fitted));
        }
        for &(at, reading) in &record.readings {
            sites[at].reading = Some(reading);
        }
        let masks: Vec<NodeId> = sites.iter().flat_map(|own| own.site.masks.clone()).collect();
        let fixed = graph.fixed_by_data(&masks);
        for ForwardSite { site, shown, .. } in &mut sites {
            shown.extend(site.masks.iter().filter(|mask| fixed[mask]));
        }

        let presences = presences(record);
        let shared = shared_inputs(graph, &sites);
        for own in sites.iter_mut().filter(|own| own.site.kind == SiteKind::Observed) {
            own.sort_masks(graph, &presences, &shared);
        }

        let mut deterministics = neutral.deterministics.clone();
        for named in &mut deterministics {
            named.node = rows.node(graph, named.node);
            rows.dims(&mut named.order);
        }
        let enumerated =
            record.guide.iter().filter(|site| matches!(site.kind, SiteKind::Finite(_)));
        let guide = enumerated.map(|site| rows.site(graph, site)).collect();
        let carries = neutral.finite_carries.iter().chain(&record.finite_carries);
        let finite_carries = carries.map(|&(carry, range)| (rows.node(graph, carry), range));
        Self {
            sites,
            deterministics,
            interventions: Vec::new(),
            statistics: Vec::new(),
            finite_carries: finite_carries.collect(),
            gaps: gaps(graph, &presences),
            unread_gaps: FxHashMap::default(),
            presences,
            guide,
        }
    }

    /// The position of the site `name`, which is no factor.
    pub fn position(&self, name: &str) -> Option<usize> {
        let is_named = |own: &ForwardSite| *own.site.name == *name;
        self.sites.iter().position(|own| own.site.kind != SiteKind::Factor && is_named(own))
    }

    /// If `name` is a site that is not centred, the position of its standard one.
    pub fn standard_site(&self, name: &str) -> Option<usize> {
        self.position(&format!("{name}.standard"))
    }

    /// Where some intervention fixes the site `own`.
    pub fn where_fixed(&self, graph: &mut Graph, own: &ForwardSite) -> NodeId {
        let read = own.reading.unwrap_or(own.site.value);
        let fixed = self.interventions.iter().filter(|fixed| fixed.target == read);
        let applies: Vec<NodeId> = fixed.map(|fixed| fixed.applies).collect();
        graph.any_of(&applies)
    }

    /// The names that a query can ask for: of the sites but for factors, and of the deterministic
    /// values.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let sites = self.sites.iter().filter(|own| own.site.kind != SiteKind::Factor);
        let of_sites = sites.map(|own| &*own.site.name);
        of_sites.chain(self.deterministics.iter().map(|named| &*named.name))
    }

    /// The random numbers of the observed site `name`, if nothing else reads its draw.
    pub fn private_noise(&self, graph: &mut Graph, name: &str) -> Vec<NodeId> {
        let Some(own) = self.position(name).map(|at| &self.sites[at]) else { return Vec::new() };
        let Some(draw) = own.site.draw.filter(|_| !own.is_latent()) else { return Vec::new() };
        let mut roots: Vec<NodeId> = self.deterministics.iter().map(|named| named.node).collect();
        for other in &self.sites {
            roots.extend(other.site.draw);
            if other.site.name != own.site.name {
                roots.extend([other.site.value, other.site.log_density]);
            }
        }
        let read = graph.cone(&roots);
        if sources(graph, &own.site)
            .into_iter()
            .chain(own.reading)
            .any(|node| read.binary_search(&node).is_ok())
        {
            return Vec::new();
        }
        let mut noise = graph.cone(&[draw]);
        noise.retain(|&node| matches!(graph[node].op, Op::Random(..)));
        noise
    }

    /// Every node that its sites and values hold, but for what the fit gives.
    pub fn roots(&self) -> Vec<NodeId> {
        let mut roots: Vec<NodeId> = self.deterministics.iter().map(|named| named.node).collect();
        for own in &self.sites {
            roots.extend(own.site.clone().nodes_mut().map(|node| *node));
        }
        roots
    }

    /// Makes it a model without a guide, whose fitted values the caller will give.
    pub fn drop_guide(&mut self) {
        self.guide.clear();
    }

    /// The lengths that rows have along `time`, if any are given.
    pub fn lengths(&self, graph: &Graph, time: DimId) -> Vec<NodeId> {
        let is_of_time = |own: &&ForwardSite| *own.site.name == *graph.dim_name(time);
        let requirements = self.sites.iter().filter(|own| own.is_requirement()).filter(is_of_time);
        let checks = requirements.flat_map(|own| &own.site.checks);
        checks.filter(|check| check.name == "length").map(|check| check.value).collect()
    }

    /// For each of the [`lengths`](Self::lengths) of `time`, the mask that it makes.
    pub fn length_masks(&self, graph: &mut Graph, time: DimId) -> Vec<NodeId> {
        let position = graph.iota(time);
        let position = graph.to_float(position);
        let lengths = self.lengths(graph, time);
        lengths.into_iter().map(|own| graph.binary(Binary::Less, position, own)).collect()
    }

    /// Applies `rewrite` to the user's sites. After `then` has had its say, it goes on to the
    /// library's checks and the deterministic values.
    pub fn rewrite(
        &mut self,
        graph: &mut Graph,
        mut rewrite: Rewrite,
        then: impl FnOnce(&mut Rewrite),
    ) {
        for own in self.sites.iter_mut().filter(|own| !own.is_requirement()) {
            let Site { log_density: density, draw, completion, .. } = own.site;
            let arguments =
                if own.site.event.is_empty() { Vec::new() } else { own.arguments(graph) };
            own.rewrite(graph, &mut rewrite);
            if !arguments.is_empty() {
                // Its density and its draws still count all the numbers, whatever size is held.
                let mut of_arguments = Rewrite::default();
                for node in graph.cone(&arguments) {
                    if !matches!(graph[node].op, Op::Size(_)) {
                        of_arguments.replace(node, rewrite.apply(graph, node));
                    }
                }
                own.site.log_density = of_arguments.apply(graph, density);
                own.site.draw = draw.map(|draw| of_arguments.apply(graph, draw));
                own.site.completion = completion.map(|whole| of_arguments.apply(graph, whole));
            }
        }
        for node in self.guide.iter_mut().flat_map(Site::nodes_mut) {
            *node = rewrite.apply(graph, *node);
        }
        // Carries that nothing has changed stay as they are, beside the new ones.
        for (carry, range) in self.finite_carries.clone() {
            self.finite_carries.push((rewrite.apply(graph, carry), range));
        }
        then(&mut rewrite);
        let requirements = self.sites.iter_mut().filter(|own| own.is_requirement());
        let named = self.deterministics.iter_mut().map(|named| &mut named.node);
        for node in requirements.flat_map(|own| own.site.nodes_mut()).chain(named) {
            *node = rewrite.apply(graph, *node);
        }
    }
}

/// The inputs that several of `sites` observe.
fn shared_inputs(graph: &mut Graph, sites: &[ForwardSite]) -> FxHashSet<NodeId> {
    let observed = sites.iter().filter(|own| own.site.kind == SiteKind::Observed);
    let mut seen = FxHashSet::default();
    let inputs = observed.filter_map(|own| sources(graph, &own.site).pop());
    inputs.filter(|&input| !seen.insert(input)).collect()
}
