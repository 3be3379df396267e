//! One joint draw in place of a model's latents and missing observations.
//!
//! ```text
//! before   y's draw = Normal(level, 1), with a placeholder for level
//! after    level = select(settled, the fitted level, level's own draw given its parents)
//! ```

mod outputs;

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, DimId, Graph, NodeId, Op, Rewrite, Substitution, Ty, Unary};
use sumout_model::record::{Site, SiteKind};
use sumout_model::{Error, ErrorKind, Result};

pub use self::outputs::{Observations, Output};
use super::evidence::{Evidence, has_valid_parameters};
use super::intervention::{counterfactual, intervene};
use super::model::ForwardModel;
use super::observed::{Target, converted, targets, within_one_step};
use super::site::ForwardSite;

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

/// A value for every site of a model.
pub struct JointDraw<'a> {
    model: &'a ForwardModel,
    evidence: Option<&'a Evidence>,
    substitution: Substitution,
    /// Nodes that have a value everywhere, whatever gaps the inputs that they read have.
    whole: Vec<NodeId>,
    /// The draws of normal sites that are integrated out. They look a missing index up only for
    /// rows that have no weight.
    integrated: Vec<NodeId>,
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
        let fitted = match source {
            Source::Prior => None,
            Source::Posterior(evidence) => Some((evidence, &evidence.choices)),
            Source::Chosen(evidence, choices) => Some((evidence, choices)),
        };
        let evidence = fitted.map(|(evidence, _)| evidence);
        let substitution = Substitution::default();
        let mut this =
            Self { model, evidence, substitution, whole: Vec::new(), integrated: Vec::new() };
        for own in &model.sites {
            for condition in [own.is_present, own.settled, own.informed, graph.all_of(&own.given)] {
                // A selection by the negation of a condition is simplified to one by the condition.
                this.whole.extend([condition, graph.not(condition)]);
            }
        }
        this.keep_masks(graph);
        match fitted {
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
        // The evidence has left out the gaps, so what is drawn from it is whole.
        self.whole.extend(choices.values());
        for own in self.model.sites.iter().filter(|own| own.is_latent()) {
            let value = at_choices.apply(graph, own.fitted.unwrap_or(own.site.value));
            if own.site.kind == SiteKind::Integrated {
                self.integrated.push(value);
            }
            let settled = evidence.where_settled(own);
            match own.site.draw {
                _ if graph.always(settled) => self.substitution.replace(own.site.value, value),
                Some(draw) => {
                    let settled = self.substitution.as_it_is(graph, settled);
                    let value = self.substitution.as_it_is(graph, value);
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
                        let applies = graph.all_of(&own.applies);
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
        if !graph.cone(&[settled]).into_iter().any(|node| graph.is_placeholder(node)) {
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

    /// Where `own` is [given](ForwardSite::given). Conditions on the data read them as they are.
    fn is_given(&mut self, graph: &mut Graph, own: &ForwardSite) -> NodeId {
        let fixed = graph.fixed_by_data(&own.given);
        let (of_data, mut conditions): (Vec<NodeId>, Vec<NodeId>) =
            own.given.iter().partition(|&mask| fixed[mask]);
        let of_data = graph.all_of(&of_data);
        conditions.push(self.substitution.as_it_is(graph, of_data));
        graph.all_of(&conditions)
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
        let mut latents = self.model.sites.iter().filter(|own| own.is_latent());
        let own = latents.find(|own| graph.cone(&[own.site.value]).contains(&left));
        Err(no_sampler(&own.expect("every other placeholder is replaced").site))
    }

    /// Whether the evidence that `nodes` of this draw are conditioned on is possible at all.
    pub fn is_possible(&self, graph: &mut Graph, nodes: &[NodeId]) -> NodeId {
        let Some(evidence) = self.evidence else { return graph.truth(true) };
        let cone = graph.cone(nodes);
        let flags = cone.iter().filter_map(|node| evidence.possible.get(node).copied());
        graph.all_of(&flags.collect::<Vec<_>>())
    }

    /// Says that `node` is computed from the evidence alone, which has left out the gaps.
    pub(super) fn note_whole(&mut self, node: NodeId) {
        self.whole.push(node);
    }

    /// For each of `nodes` of this draw, where it may be computed from an input at which `absent`
    /// holds.
    pub fn undefined(
        &self,
        graph: &mut Graph,
        nodes: &[NodeId],
        absent: &FxHashMap<NodeId, NodeId>,
    ) -> Vec<NodeId> {
        let gaps = self.with_whole(graph, absent);
        graph.undefined_at_any_draw(nodes, &gaps)
    }

    /// `gaps`, with the nodes that they do not reach.
    fn with_whole(
        &self,
        graph: &mut Graph,
        gaps: &FxHashMap<NodeId, NodeId>,
    ) -> FxHashMap<NodeId, NodeId> {
        let never = graph.truth(false);
        let whole = self.whole.iter().filter(|_| !gaps.is_empty());
        let mut all: FxHashMap<NodeId, NodeId> = whole.map(|&node| (node, never)).collect();
        all.extend(gaps);
        all
    }
}
