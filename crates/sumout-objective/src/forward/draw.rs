//! One joint draw in place of a model's latents and missing observations.
//!
//! ```text
//! before   y's draw = Normal(level, 1), with a placeholder for level
//! after    level = select(settled, the fitted level, level's own draw given its parents)
//! ```

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, DimId, Graph, NodeId, Op, Rewrite, Substitution, Ty, Unary};
use sumout_model::record::{Site, SiteKind};
use sumout_model::{Error, ErrorKind, Result, unknown_name};

use super::evidence::{Evidence, has_valid_parameters};
use super::intervention::{counterfactual, intervene};
use super::model::{ForwardModel, ForwardSite};
use super::observed::{Target, converted, targets, within_one_step};

/// Where the latents come from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// From the model alone.
    Prior,
    /// From the fit, and the summed-out ones from the evidence.
    Posterior(&'a Evidence),
    /// The same, with these values for the variables of the evidence.
    Chosen(&'a Evidence, &'a FxHashMap<DimId, NodeId>),
}

/// What a site's value is taken to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Observations {
    /// An observed site has none, and a latent is blank where it is masked and unknown.
    Given,
    /// A new draw of an observed site.
    Redrawn,
    /// Its data, with a new draw for each masked element.
    RedrawnWhereMasked,
}

/// A named result of a graph.
#[derive(Clone, Debug)]
pub struct Output {
    /// The site or deterministic value.
    pub name: String,
    /// Its elements.
    pub node: NodeId,
    /// Its dimensions, as results list them.
    pub order: Vec<DimId>,
}

/// A value for every site of a model.
pub struct JointDraw<'a> {
    model: &'a ForwardModel,
    evidence: Option<&'a Evidence>,
    substitution: Substitution,
    /// Where each of some nodes of the draw has a number that means nothing.
    gaps: FxHashMap<NodeId, NodeId>,
}

fn no_sampler(site: &Site) -> Error {
    let message = "its distribution has no sampler; use a proper one, or give it a `draw`";
    site.error(ErrorKind::InvalidValue, message).into()
}

/// A draw of `site` as a number, which is NaN where a parameter of its distribution is invalid.
fn where_valid(graph: &mut Graph, site: &Site, draw: NodeId) -> NodeId {
    let valid = has_valid_parameters(graph, site);
    let number = graph.to_float(draw);
    graph.select_or(valid, number, f64::NAN)
}

impl<'a> JointDraw<'a> {
    /// Adds the draw to `graph`.
    pub fn new(model: &'a ForwardModel, graph: &mut Graph, source: Source<'a>) -> Self {
        let (evidence, choices) = match source {
            Source::Prior => (None, None),
            Source::Posterior(evidence) => (Some(evidence), Some(&evidence.choices)),
            Source::Chosen(evidence, choices) => (Some(evidence), Some(choices)),
        };
        let substitution = Substitution::default();
        let mut this = Self { model, evidence, substitution, gaps: model.gaps.clone() };
        this.keep_masks(graph);
        match evidence.zip(choices) {
            Some((evidence, choices)) => this.define_latents(graph, evidence, choices),
            None => this.define_priors(),
        }
        this.define_observations(graph);
        if evidence.is_none() {
            intervene(model, graph, &mut this.substitution);
        } else if !model.interventions.is_empty() {
            this.substitution = counterfactual(model, graph, &mut this.substitution);
        }
        this
    }

    /// What says that an observation is missing goes on saying so once it has been drawn.
    fn keep_masks(&mut self, graph: &Graph) {
        let observed = self.model.sites.iter().filter(|own| own.site.kind == SiteKind::Observed);
        let mut pending: Vec<NodeId> = observed.flat_map(|own| own.shown.clone()).collect();
        while let Some(mask) = pending.pop() {
            match graph[mask].op {
                Op::Unary(Unary::Not) | Op::Binary(Binary::And | Binary::Or) => {
                    pending.extend(&graph[mask].args);
                }
                _ => self.substitution.replace(mask, mask),
            }
        }
    }

    fn define_priors(&mut self) {
        for ForwardSite { site, .. } in self.model.sites.iter().filter(|own| own.is_latent()) {
            if let Some(draw) = site.draw {
                self.substitution.define(site.value, draw);
            }
        }
    }

    fn define_latents(
        &mut self,
        graph: &mut Graph,
        evidence: &Evidence,
        choices: &FxHashMap<DimId, NodeId>,
    ) {
        let mut at_choices: Rewrite = evidence.at(choices);
        let never = graph.truth(false);
        self.gaps.extend(choices.values().map(|&choice| (choice, never)));
        for own in self.model.sites.iter().filter(|own| own.is_latent()) {
            let value = at_choices.apply(graph, own.fitted.unwrap_or(own.site.value));
            let settled = evidence.where_settled(own);
            match own.site.draw {
                _ if graph.always(settled) => self.substitution.replace(own.site.value, value),
                Some(draw) => {
                    let [settled, value] =
                        [settled, value].map(|node| self.substitution.as_it_is(graph, node));
                    self.substitution.define(own.site.value, graph.select(settled, value, draw));
                }
                None => {}
            }
        }
    }

    /// Passes each draw of an observed site on to whatever reads its data.
    fn define_observations(&mut self, graph: &mut Graph) {
        // Several sites may observe one input, each under a mask of its own.
        let mut found: Vec<Target> = Vec::new();
        let mut held: FxHashMap<NodeId, NodeId> = FxHashMap::default();
        let never = graph.truth(false);
        for own in self.model.sites.iter().filter(|own| own.site.kind == SiteKind::Observed) {
            let Some((draw, settled)) = self.filling(graph, own) else {
                if let Some(reading) = own.reading {
                    self.substitution.replace(reading, own.site.value);
                }
                continue;
            };
            if let Some(reading) = own.reading {
                let draw = converted(graph, draw, graph[reading].ty).unwrap_or(own.site.value);
                self.substitution.define(reading, graph.select(settled, own.site.value, draw));
            }
            for Target { node, value } in targets(graph, &own.site, draw) {
                let holds = held.entry(node).or_insert(never);
                *holds = graph.binary(Binary::Or, *holds, settled);
                match found.iter_mut().find(|earlier| earlier.node == node) {
                    Some(earlier) => {
                        let applies = self.unmasked(graph, own);
                        earlier.value = graph.select(applies, value, earlier.value);
                    }
                    None => found.push(Target { node, value }),
                }
            }
        }
        for Target { node, value } in found {
            let holds = held[&node];
            if !graph.always(holds) && graph[holds].dims.within(&graph[node].dims) {
                let data = self.substitution.as_it_is(graph, node);
                self.substitution.define(node, graph.select(holds, data, value));
                // A test for NaN is about the data, and not about what fills their gaps.
                let is_number = graph.is_number(node);
                self.substitution.replace(is_number, is_number);
            }
        }
    }

    /// What takes the place of the observed site `own`, and where its data do instead.
    fn filling(&mut self, graph: &mut Graph, own: &ForwardSite) -> Option<(NodeId, NodeId)> {
        let mut draw = own.site.draw?;
        if graph[draw].ty == Ty::Float {
            draw = where_valid(graph, &own.site, draw);
        }
        if self.evidence.is_none() {
            return Some((draw, graph.truth(false)));
        }
        let mut settled = own.settled;
        if let Some(completion) = self.completion(graph, own, draw) {
            // Even an unmasked vector may have gaps.
            let unmasked = graph.all_of(&own.site.masks);
            let masked = graph.not(unmasked);
            settled = graph.binary(Binary::And, settled, masked);
            draw = completion;
        }
        if graph.fixed_by_data(&[settled])[&settled] {
            settled = self.substitution.as_it_is(graph, settled);
        }
        Some((draw, settled))
    }

    /// For a vector under a mask: its data, with the missing numbers drawn given the others. Where
    /// the data do not have it at all, it is `draw`.
    fn completion(&mut self, graph: &mut Graph, own: &ForwardSite, draw: NodeId) -> Option<NodeId> {
        let site = &own.site;
        let completion =
            site.completion.filter(|_| !site.event.is_empty() && !site.masks.is_empty())?;
        let mut rewrite = within_one_step(graph, site, completion);
        if graph.fixed_by_data(&[site.value])[&site.value] {
            rewrite.replace(site.value, self.substitution.as_it_is(graph, site.value));
        }
        let completion = rewrite.apply(graph, completion);
        let is_present = self.substitution.as_it_is(graph, own.is_present);
        Some(graph.select(is_present, completion, draw))
    }

    /// Where the masks of `own` hold. Those of the data read them as they are.
    fn unmasked(&mut self, graph: &mut Graph, own: &ForwardSite) -> NodeId {
        let fixed = graph.fixed_by_data(&own.site.masks);
        let mut masks = own.site.masks.clone();
        for mask in masks.iter_mut().filter(|mask| fixed[mask]) {
            *mask = self.substitution.as_it_is(graph, *mask);
        }
        graph.all_of(&masks)
    }

    /// A node of the neutral model, at this draw.
    pub fn apply(&mut self, graph: &mut Graph, node: NodeId) -> Result<NodeId> {
        let node = self.substitution.apply(graph, node);
        // A placeholder that is left belongs to a site that could not be drawn.
        let cone = graph.cone(&[node]);
        let Some(&left) = cone.iter().find(|&&own| matches!(graph[own].op, Op::Placeholder(_)))
        else {
            return Ok(node);
        };
        let own = self
            .model
            .sites
            .iter()
            .find(|own| own.is_latent() && graph.cone(&[own.site.value]).contains(&left));
        Err(no_sampler(&own.expect("every other placeholder is replaced").site))
    }

    /// Whether the evidence that `nodes` of this draw are conditioned on is possible at all.
    pub fn is_possible(&self, graph: &mut Graph, nodes: &[NodeId]) -> NodeId {
        let Some(evidence) = self.evidence else { return graph.truth(true) };
        let cone = graph.cone(nodes);
        let flags = cone.iter().filter_map(|node| evidence.possible.get(node).copied());
        graph.all_of(&flags.collect::<Vec<_>>())
    }

    /// For each of `nodes` of this draw, where it is computed from an input at which `absent` holds.
    pub fn undefined(
        &self,
        graph: &mut Graph,
        nodes: &[NodeId],
        absent: &FxHashMap<NodeId, NodeId>,
    ) -> Vec<NodeId> {
        let mut gaps = absent.clone();
        // The evidence has left out what is absent, so what is drawn from it is whole.
        let choices = self.evidence.iter().flat_map(|evidence| evidence.choices.values());
        let never = graph.truth(false);
        gaps.extend(choices.filter(|_| !absent.is_empty()).map(|&choice| (choice, never)));
        graph.undefined(nodes, &gaps)
    }

    /// The draw of a site or a deterministic value.
    pub fn output(
        &mut self,
        graph: &mut Graph,
        name: &str,
        observations: Observations,
    ) -> Result<Output> {
        let model = self.model;
        let deterministics = || model.deterministics.iter();
        let (node, order) = if let Some(at) = model.position(name) {
            let own = &model.sites[at];
            (self.value_of(graph, own, observations)?, own.site.order())
        } else if let Some(named) = deterministics().find(|named| *named.name == *name) {
            (named.node, named.order.clone())
        } else {
            let sites = model.sites.iter().filter(|own| own.site.kind != SiteKind::Factor);
            let of_sites = sites.map(|own| &*own.site.name);
            let known = of_sites.chain(deterministics().map(|named| &*named.name));
            return unknown_name(name, "site or deterministic value", known).fail();
        };
        let node = self.apply(graph, node)?;
        Ok(Output { name: name.into(), node: self.where_defined(graph, node), order })
    }

    /// `node` of this draw, but NaN where it is computed from a missing index or flag, or from a
    /// discrete site whose own parameters are missing.
    pub fn where_defined(&mut self, graph: &mut Graph, node: NodeId) -> NodeId {
        let cone = graph.cone(&[node]);
        let mut gaps = self.gaps.clone();
        for own in self
            .model
            .sites
            .iter()
            .filter(|own| may_lack_parameters(graph, own))
            .collect::<Vec<_>>()
        {
            let value = self.substitution.apply(graph, own.site.value);
            if graph.as_constant(value).is_none() && cone.binary_search(&value).is_ok() {
                let valid = has_valid_parameters(graph, &own.site);
                let valid = self.substitution.apply(graph, valid);
                gaps.insert(value, graph.not(valid));
            }
        }
        let undefined = graph.undefined(&[node], &gaps)[0];
        let defined = graph.not(undefined);
        let number = graph.to_float(node);
        graph.select_or(defined, number, f64::NAN)
    }

    /// What stands for a site, in terms of the neutral model.
    fn value_of(
        &mut self,
        graph: &mut Graph,
        own: &ForwardSite,
        observations: Observations,
    ) -> Result<NodeId> {
        let site = &own.site;
        let read = own.reading.unwrap_or(site.value);
        let fixed = self.model.interventions.iter().filter(|fixed| fixed.target == read);
        let applies: Vec<NodeId> = fixed.map(|fixed| fixed.applies).collect();
        let is_fixed = graph.any_of(&applies);
        let value = graph.to_float(read);
        match site.kind {
            _ if graph.always(is_fixed) => Ok(value),
            SiteKind::Observed if observations != Observations::Given => {
                let draw = where_valid(graph, site, site.draw.ok_or_else(|| no_sampler(site))?);
                let mut is_kept = is_fixed;
                if observations == Observations::RedrawnWhereMasked {
                    // Under an intervention, the numbers that are there have responded to it.
                    if self.model.interventions.is_empty()
                        && let Some(completion) = self.completion(graph, own, draw)
                    {
                        return Ok(completion);
                    }
                    let unmasked = self.unmasked(graph, own);
                    is_kept = graph.binary(Binary::Or, is_kept, unmasked);
                }
                Ok(graph.select(is_kept, value, draw))
            }
            _ if self.evidence.is_none() => Ok(where_valid(graph, site, value)),
            SiteKind::Observed => {
                let message = "it is observed, so its draws would be the data; ask for \
                               `predictive` or `imputed` values";
                site.error(ErrorKind::InvalidValue, message).fail()
            }
            SiteKind::Latent if observations == Observations::Given => {
                let unmasked = graph.all_of(&own.shown);
                let is_shown = graph.any_of(&[unmasked, own.settled, is_fixed]);
                let is_shown = self.substitution.as_it_is(graph, is_shown);
                Ok(graph.select_or(is_shown, value, f64::NAN))
            }
            _ => Ok(value),
        }
    }
}

/// Whether `own` is discrete, and has a parameter that reads data which a mask lets be missing.
fn may_lack_parameters(graph: &Graph, own: &ForwardSite) -> bool {
    let reads_data = |node: &NodeId| {
        let is_data = |input| graph.input(input).role == sumout_ir::Role::Data;
        graph[*node].ty == Ty::Float && matches!(graph[*node].op, Op::Input(own) if is_data(own))
    };
    let parameters: Vec<NodeId> = own.site.checks.iter().map(|check| check.value).collect();
    matches!(own.site.kind, SiteKind::Finite(_))
        && !own.site.masks.is_empty()
        && graph.cone(&parameters).iter().any(reads_data)
}
