//! One joint draw in place of a model's latents, from which predictions and kept draws are read.
//!
//! ```text
//! before:  y's draw = Normal(locs at z, scale), with placeholders for locs, z and scale
//! after:   locs and scale are the guide's draws, and z is drawn given them and the data
//! ```

use rustc_hash::FxHashMap;
use sumout_contract::Ring;
use sumout_ir::{DimId, Graph, NodeId, Op, Rewrite, Unary};
use sumout_model::record::{Record, Site, SiteKind};
use sumout_model::{Error, ErrorKind, Result};

use crate::joint::{Component, Joint, Side};
use crate::objective::Objective;
use sumout_model::unknown_name;

/// Whether the data that some nodes need are at hand.
pub type Holds<'a> = &'a dyn Fn(&Graph, &[NodeId]) -> bool;

/// Where the latents come from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// From the model alone.
    Prior,
    /// From the guide. Sites that are summed out follow the data, where those are at hand.
    Posterior(Holds<'a>),
}

/// What an observed site's value is taken to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Observations {
    /// The data.
    Given,
    /// A new draw.
    Redrawn,
    /// The data, with a new draw for each masked element.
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

/// A value for every latent of a model.
pub struct JointDraw<'a> {
    objective: &'a Objective,
    rewrite: Rewrite,
    is_from_prior: bool,
}

/// What is kept of each draw: `names`, or else each latent that is not summed out and each
/// deterministic value.
pub fn kept_outputs(
    objective: &Objective,
    record: &Record,
    graph: &mut Graph,
    names: Option<&[String]>,
    holds: Holds,
) -> Result<Vec<Output>> {
    let deterministics = objective.neutral.deterministics.iter().map(|named| &*named.name);
    let names: Vec<&str> = match names {
        Some(names) => names.iter().map(String::as_str).collect(),
        None => objective.latents().chain(deterministics).collect(),
    };
    let mut draw = JointDraw::new(objective, record, graph, Source::Posterior(holds))?;
    names.into_iter().map(|name| draw.output(graph, name, Observations::Redrawn)).collect()
}

/// A draw of each variable whose evidence is at hand, given that evidence.
fn draw_variables(
    joint: &Joint,
    graph: &mut Graph,
    first_stream: u32,
    holds: Holds,
) -> Result<FxHashMap<DimId, NodeId>> {
    let mut choices = FxHashMap::default();
    for side in [Side::Guide, Side::Model] {
        for members in joint.components(side) {
            let component = Component::new(joint, graph, &members, side)?;
            let members = component.members.iter();
            let evidence: Vec<NodeId> =
                members.flat_map(|member| [member.log_prob, member.mask]).collect();
            if !component.variables.is_empty() && holds(graph, &evidence) {
                let (mut elimination, _) = component.eliminate(graph, Ring::Sum, None)?;
                elimination.first_stream = Some(first_stream);
                elimination.choose(graph, &mut choices);
            }
        }
    }
    Ok(choices)
}

/// `draw`, but NaN where a parameter of the site's distribution is invalid.
fn where_valid(graph: &mut Graph, site: &Site, mut draw: NodeId) -> NodeId {
    for check in &site.checks {
        let fails = graph.unary(Unary::Not, check.holds);
        let fails = graph.any(fails, &graph[fails].dims.without(&site.plates));
        let holds = graph.unary(Unary::Not, fails);
        draw = graph.select_or(holds, draw, f64::NAN);
    }
    draw
}

fn no_sampler(site: &Site) -> Error {
    let message = "its distribution has no sampler; use a proper one, or give it a `draw`";
    site.error(ErrorKind::InvalidValue, message).into()
}

impl<'a> JointDraw<'a> {
    /// Adds the draw to `graph`, a copy of the record's.
    pub fn new(
        objective: &'a Objective,
        record: &Record,
        graph: &mut Graph,
        source: Source,
    ) -> Result<Self> {
        let joint = &objective.joint;
        let is_from_prior = matches!(source, Source::Prior);
        let choices = match source {
            Source::Prior => FxHashMap::default(),
            Source::Posterior(holds) => draw_variables(joint, graph, record.streams + 1, holds)?,
        };
        let mut rewrite = Rewrite::default();
        for (member, replayed) in joint.model.iter().zip(&record.model) {
            if let Some(&choice) = member.own.and_then(|own| choices.get(&own)) {
                rewrite.replace(replayed.value, choice);
            }
        }
        for (at, neutral) in objective.neutral.sites.iter().enumerate() {
            if !matches!(neutral.kind, SiteKind::Latent | SiteKind::Finite(_)) {
                continue;
            }
            let lacks_evidence = joint.model[at].own.is_some_and(|own| !choices.contains_key(&own));
            if !is_from_prior && !lacks_evidence {
                let value = rewrite.apply(graph, record.model[at].value);
                rewrite.replace(neutral.value, value);
            } else if let Some(draw) = neutral.draw {
                rewrite.define(neutral.value, draw);
            }
        }
        Ok(Self { objective, rewrite, is_from_prior })
    }

    /// A node of the neutral model, at this draw.
    pub fn apply(&mut self, graph: &mut Graph, node: NodeId) -> NodeId {
        self.rewrite.apply(graph, node)
    }

    /// The draw of a site or a deterministic value.
    pub fn output(
        &mut self,
        graph: &mut Graph,
        name: &str,
        observations: Observations,
    ) -> Result<Output> {
        let neutral = &self.objective.neutral;
        let sites = || neutral.sites.iter().filter(|site| site.kind != SiteKind::Factor);
        let deterministics = || neutral.deterministics.iter();
        let (node, order) = if let Some(site) = sites().find(|site| *site.name == *name) {
            (self.value_of(graph, site, observations)?, site.order())
        } else if let Some(named) = deterministics().find(|named| *named.name == *name) {
            (named.node, named.order.clone())
        } else {
            let of_sites = sites().map(|site| &*site.name);
            let known = of_sites.chain(deterministics().map(|named| &*named.name));
            return unknown_name(name, "site or deterministic value", known).fail();
        };
        let node = self.apply(graph, node);

        // A placeholder that is left belongs to a site that could not be drawn.
        let cone = graph.cone(&[node]);
        let is_undrawn = |site: &&Site| {
            matches!(graph[site.value].op, Op::Placeholder(_))
                && cone.binary_search(&site.value).is_ok()
        };
        match sites().find(is_undrawn) {
            Some(site) => Err(no_sampler(site)),
            None => Ok(Output { name: name.into(), node, order }),
        }
    }

    /// What stands for a site, in terms of the neutral model.
    fn value_of(
        &self,
        graph: &mut Graph,
        site: &Site,
        observations: Observations,
    ) -> Result<NodeId> {
        match site.kind {
            SiteKind::Observed if observations != Observations::Given => {
                let draw = graph.to_float(site.draw.ok_or_else(|| no_sampler(site))?);
                let mut imputed = graph.to_float(site.value);
                let draw = where_valid(graph, site, draw);
                for &mask in &site.masks {
                    imputed = graph.select(mask, imputed, draw);
                }
                Ok(if observations == Observations::Redrawn { draw } else { imputed })
            }
            _ if self.is_from_prior => {
                let draw = graph.to_float(site.value);
                Ok(where_valid(graph, site, draw))
            }
            SiteKind::Observed => {
                let message = "it is observed, so its draws would be the data; ask for \
                               `predictive` or `imputed` values";
                site.error(ErrorKind::InvalidValue, message).fail()
            }
            // Nothing is learnt about a masked latent, so what the guide holds there is no
            // estimate.
            SiteKind::Latent => {
                let fixed = graph.fixed_by_data(&site.masks);
                let mut value = site.value;
                for &mask in site.masks.iter().filter(|mask| fixed[mask]) {
                    value = graph.select_or(mask, value, f64::NAN);
                }
                Ok(value)
            }
            _ => Ok(site.value),
        }
    }
}
