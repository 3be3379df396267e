//! One joint draw in place of a model's latents.

use rustc_hash::FxHashMap;
use sumout_contract::Ring;
use sumout_ir::{DimId, Graph, NodeId, Op, Rewrite, Unary};
use sumout_model::record::{Record, Site, SiteKind};
use sumout_model::{ErrorKind, Result};

use crate::joint::Component;
use crate::objective::Objective;
use crate::parameters::unknown_name;

/// Whether the data that some nodes need are at hand.
pub type Holds<'a> = &'a dyn Fn(&Graph, &[NodeId]) -> bool;

/// What an observed site's value is taken to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Observations {
    Given,
    Redrawn,
    RedrawnWhereMasked,
}

/// `draw`, but NaN where a parameter of the site's distribution is invalid.
fn where_valid(graph: &mut Graph, site: &Site, draw: NodeId) -> NodeId {
    site.checks.iter().fold(draw, |draw, check| {
        let fails = graph.unary(Unary::Not, check.holds);
        let fails = graph.any(fails, &graph[fails].dims.without(&site.plates));
        let holds = graph.unary(Unary::Not, fails);
        graph.select_or(holds, draw, f64::NAN)
    })
}

pub struct Replay<'a> {
    objective: &'a Objective,
    pub rewrite: Rewrite,
    from_prior: bool,
}

impl<'a> Replay<'a> {
    pub fn new(
        objective: &'a Objective,
        record: &Record,
        graph: &mut Graph,
        from_prior: bool,
        holds: Holds,
    ) -> Result<Self> {
        let joint = &objective.joint;
        let mut rewrite = Rewrite::default();
        let mut choices = FxHashMap::default();
        for in_guide in [true, false].into_iter().filter(|_| !from_prior) {
            for members in joint.components(in_guide) {
                let component = Component::new(joint, graph, &members, in_guide)?;
                let evidence: Vec<NodeId> = component
                    .members
                    .iter()
                    .flat_map(|member| [member.log_prob, member.mask])
                    .collect();
                if !component.variables.is_empty() && holds(graph, &evidence) {
                    let (mut elimination, _) = component.eliminate(graph, Ring::Sum, None)?;
                    elimination.first_stream = Some(record.streams + 1);
                    elimination.choose(graph, &mut choices);
                }
            }
        }
        for (member, replayed) in joint.model.iter().zip(&record.model) {
            member
                .own
                .and_then(|own| choices.get(&own))
                .into_iter()
                .for_each(|&choice| rewrite.replace(replayed.value, choice));
        }
        let latents = objective.neutral.0.iter().zip(&record.model).zip(&joint.model);
        for ((neutral, replayed), member) in latents.filter(|((neutral, _), _)| {
            matches!(neutral.kind, SiteKind::Latent | SiteKind::Finite(_))
        }) {
            if from_prior || member.own.is_some_and(|own| !choices.contains_key(&own)) {
                neutral.draw.into_iter().for_each(|draw| rewrite.define(neutral.value, draw));
            } else {
                let value = rewrite.apply(graph, replayed.value);
                rewrite.replace(neutral.value, value);
            }
        }
        Ok(Self { objective, rewrite, from_prior })
    }

    /// The draw of a site or a deterministic value, and its dimensions.
    pub fn drawn(
        &mut self,
        graph: &mut Graph,
        name: &str,
        observations: Observations,
    ) -> Result<(NodeId, Vec<DimId>)> {
        let (sites, deterministics) = &self.objective.neutral;
        let sites = || sites.iter().filter(|site| site.kind != SiteKind::Factor);
        let no_sampler = |site: &Site| {
            site.error(
                ErrorKind::InvalidValue,
                "its distribution has no sampler; use a proper one, or give it a `draw`",
            )
        };
        let (node, order) = match (
            sites().find(|site| *site.name == *name),
            deterministics.iter().find(|named| *named.name == *name),
        ) {
            (Some(site), _)
                if site.kind == SiteKind::Observed && observations != Observations::Given =>
            {
                let [draw, given] = [site.draw.ok_or_else(|| no_sampler(site))?, site.value]
                    .map(|node| graph.to_float(node));
                let draw = where_valid(graph, site, draw);
                let kept =
                    site.masks.iter().fold(given, |kept, &mask| graph.select(mask, kept, draw));
                (if observations == Observations::Redrawn { draw } else { kept }, site.order())
            }
            (Some(site), _) if self.from_prior => {
                let draw = graph.to_float(site.value);
                (where_valid(graph, site, draw), site.order())
            }
            (Some(site), _) if site.kind == SiteKind::Observed => {
                let message = "it is observed, so its draws would be the data; ask for `predictive` or `imputed` values";
                return site.error(ErrorKind::InvalidValue, message).fail();
            }
            // Nothing is learnt about a masked latent, so what the guide holds there is no estimate.
            (Some(site), _) if site.kind == SiteKind::Latent => {
                let fixed = graph.fixed_by_data(&site.masks);
                let masks = site.masks.iter().filter(|mask| fixed[mask]);
                (
                    masks.fold(site.value, |kept, &mask| graph.select_or(mask, kept, f64::NAN)),
                    site.order(),
                )
            }
            (Some(site), _) => (site.value, site.order()),
            (_, Some(named)) => (named.node, named.order.clone()),
            _ => {
                let known = sites()
                    .map(|site| &*site.name)
                    .chain(deterministics.iter().map(|named| &*named.name));
                return unknown_name(name, "site or deterministic value", known).fail();
            }
        };
        let node = self.rewrite.apply(graph, node);
        let cone = graph.cone(&[node]);
        match sites().find(|site| {
            matches!(graph[site.value].op, Op::Placeholder(_))
                && cone.binary_search(&site.value).is_ok()
        }) {
            Some(site) => no_sampler(site).fail(),
            None => Ok((node, order)),
        }
    }
}
