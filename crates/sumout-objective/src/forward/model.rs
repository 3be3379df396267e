//! A model as queries see it: on all its rows, with what the fit gives for each latent.

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, DimId, Graph, InputId, NodeId, Op, Rewrite};
use sumout_model::record::{Named, Range, Record, Site, SiteKind};

use super::observed::has_own_data;
use super::rows::AllRows;
use crate::objective::Objective;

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
    /// Where an observation depends on it.
    pub informed: NodeId,
    /// Results leave it blank where one of these masks fails.
    pub shown: Vec<NodeId>,
    /// Whether the data lack an input of its density.
    pub lacks_inputs: bool,
    /// Whether observations depend on elements of it that the fit does not know.
    pub is_guessed: bool,
}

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
    /// Each statistic of the data that is held at its fitted value, with that value.
    pub statistics: Vec<(NodeId, NodeId)>,
    /// The sites that the guide enumerates.
    pub(super) guide: Vec<Site>,
    /// The carries that take finitely many values, of the model and of the guide.
    pub(super) finite_carries: Vec<(NodeId, Range)>,
    /// How many random streams the model and the guide take.
    pub(super) streams: u32,
}

impl ForwardSite {
    /// `site`, all of which is settled and shown.
    pub fn new(graph: &mut Graph, site: Site, fitted: Option<NodeId>) -> Self {
        let always = graph.truth(true);
        Self {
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
        let mut rows = AllRows::new(record, graph, chosen);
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
            gaps: gaps_of(record, graph),
            guide,
            streams: record.streams,
        }
    }

    /// The position of the site `name`, which is no factor.
    pub fn position(&self, name: &str) -> Option<usize> {
        let is_named = |own: &ForwardSite| *own.site.name == *name;
        self.sites.iter().position(|own| own.site.kind != SiteKind::Factor && is_named(own))
    }

    /// The names that a query can ask for: of the sites but for factors, and of the deterministic
    /// values.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let sites = self.sites.iter().filter(|own| own.site.kind != SiteKind::Factor);
        let of_sites = sites.map(|own| &*own.site.name);
        of_sites.chain(self.deterministics.iter().map(|named| &*named.name))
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

    /// Leaves out of the evidence whatever reads an input that the data lack.
    pub fn do_without(&mut self, graph: &mut Graph, is_lacking: impl Fn(InputId) -> bool) {
        let mut roots: Vec<NodeId> = self.gaps.values().copied().collect();
        for ForwardSite { site, .. } in &self.sites {
            roots.extend([site.value, site.log_density, site.scale]);
            roots.extend(&site.masks);
        }
        let is_cause = |node: NodeId| matches!(graph[node].op, Op::Input(own) if is_lacking(own));
        let lacks = graph.downstream(&graph.cone(&roots), is_cause);
        let never = graph.truth(false);
        self.gaps.retain(|_, missing| !lacks[missing]);
        for own in &mut self.sites {
            own.lacks_inputs = lacks[&own.site.value] || lacks[&own.site.log_density];
            own.shown.retain(|mask| !lacks[mask]);
            let is_unseen = own.is_evidence() && own.lacks_inputs;
            if is_unseen || own.site.masks.iter().any(|mask| lacks[mask]) {
                own.site.masks = vec![never];
                own.is_present = never;
            }
            if lacks[&own.site.scale] {
                own.site.scale = graph.constant(1.0);
            }
        }
    }

    /// Finds where the evidence and the summed-out sites read an element of an input at which
    /// `absent` holds, and masks the evidence there.
    pub fn mask_absent(&mut self, graph: &mut Graph, absent: &FxHashMap<NodeId, NodeId>) {
        let is_in_sum = |own: &ForwardSite| own.is_evidence() || own.is_summed_out();
        for own in self.sites.iter_mut().filter(|own| is_in_sum(own) && !own.lacks_inputs) {
            let site = &mut own.site;
            let roots = [&[site.value, site.log_density, site.scale], &site.masks[..]].concat();
            let flags = graph.may_be_undefined(&roots, absent);
            let flags: Vec<NodeId> =
                flags.iter().map(|&flag| graph.anywhere_but(flag, &site.plates)).collect();
            let is_partial = graph.any_of(&flags);
            let is_complete = graph.not(is_partial);
            let was_present = own.is_present;
            own.is_present = graph.binary(Binary::And, was_present, is_complete);
            if site.is_evidence() && own.is_present != was_present {
                site.masks.retain(|&mask| mask != was_present);
                site.masks.push(own.is_present);
            }
        }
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
            for node in own.site.nodes_mut().chain(&mut own.shown) {
                *node = rewrite.apply(graph, *node);
            }
        }
        // The guide's own carries stay as they are, beside the model's new ones.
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

/// For each index or flag whose missing elements read as 0, where it has them.
fn gaps_of(record: &Record, graph: &mut Graph) -> FxHashMap<NodeId, NodeId> {
    let inputs = || record.inputs.iter().map(|input| record.graph.input(input.id));
    let by_name: FxHashMap<&str, NodeId> = inputs().map(|own| (&*own.name, own.node)).collect();
    let mut gaps = FxHashMap::default();
    for flags in inputs() {
        let source = sumout_model::present_in(&flags.name).and_then(|name| by_name.get(name));
        if let Some(&source) = source
            && graph[source].ty != sumout_ir::Ty::Float
            && graph[source].dims == graph[flags.node].dims
        {
            gaps.insert(source, graph.not(flags.node));
        }
    }
    gaps
}
