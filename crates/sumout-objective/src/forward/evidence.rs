//! The density of what is settled, as a function of the sites that are summed out. Their draws,
//! their marginals and the likelihood of the data all come from it.
//!
//! ```text
//! model      z ~ Categorical(weights),  y ~ Normal(locs at z, 1),  u ~ Normal(y, 1)
//! evidence   log p(z | fitted weights) + log p(y | fitted locs at z), where y is observed
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_contract::Ring;
use sumout_ir::{Binary, DimId, Dims, Graph, NodeId, Op, Rewrite, Substitution, Ty};
use sumout_model::Result;
use sumout_model::record::{NormalForm, Record, Site, SiteKind};

use super::model::ForwardModel;
use super::rows::objective_of;
use super::site::{ForwardSite, parameters};
use crate::joint::{Component, Joint, Side, enumerate};
use crate::objective::Objective;
use crate::replay::{Neutral, Replayed};

/// Summed-out sites are drawn from the random streams from here on, far from a guide's. Kept draws
/// are replayed without their guide, and must not meet its noise again.
const FIRST_CHOICE_STREAM: u32 = 1 << 29;

/// A forward model with its fitted values in place, and its discrete sites enumerated.
pub struct Evidence {
    /// The densities. Its sites are numbered as the model's are.
    pub joint: Joint,
    /// Whether some summed-out site has a parent that may be drawn forwards. Its own elements are
    /// then drawn that way too, where nothing observed depends on them.
    pub has_drawn_parents: bool,
    /// The sites before their enumeration.
    record: Record,
    /// If normal sites are integrated out, what takes a neutral node to those sites.
    substitution: Option<Substitution>,
    /// The neutral form of each of the record's finite carries.
    pub(super) neutral_carries: FxHashMap<NodeId, NodeId>,
    /// A draw of each variable, given the evidence.
    pub(super) choices: FxHashMap<DimId, NodeId>,
    /// For each of those, whether the evidence that it is drawn from is possible at all.
    pub(super) possible: FxHashMap<NodeId, NodeId>,
}

impl Evidence {
    /// That of `model`, which has been [settled](ForwardModel::settle).
    pub fn new(model: &ForwardModel, graph: &mut Graph) -> Result<Self> {
        let has_drawn_parents = has_drawn_parents(model, graph);
        let mut substitution = Substitution::default();
        // What stands for the unknown elements of each site that is integrated out in part.
        let mut unknowns: FxHashMap<NodeId, NodeId> = FxHashMap::default();
        for own in &model.sites {
            if let Some(reading) = own.reading {
                substitution.replace(reading, own.site.value);
            }
            let Some(fitted) = own.fitted else { continue };
            match own.site.draw.filter(|_| own.is_guessed) {
                _ if own.is_integrated() => {
                    let unknown = graph.placeholder(graph[own.site.value].dims.clone(), Ty::Float);
                    unknowns.insert(own.site.value, unknown);
                    substitution
                        .replace(own.site.value, graph.select(own.settled, fitted, unknown));
                }
                Some(draw) => {
                    let settled = substitution.as_it_is(graph, own.settled);
                    let fitted = substitution.as_it_is(graph, fitted);
                    substitution.define(own.site.value, graph.select(settled, fitted, draw));
                }
                None => substitution.replace(own.site.value, fitted),
            }
        }
        let mut record = Record::default();
        record.guide.clone_from(&model.guide);
        let integrates: bool = model.sites.iter().any(ForwardSite::is_integrated);
        record.model = model.sites.iter().map(|own| term(graph, own, integrates)).collect();
        let carries = model.finite_carries.iter().map(|&(carry, _)| carry);
        let nodes = record.model.iter_mut().flat_map(Site::nodes_mut).map(|node| *node);
        let roots: Vec<NodeId> = nodes.chain(carries).collect();
        substitution.apply_all(graph, &roots);
        for (site, own) in record.model.iter_mut().zip(&model.sites) {
            for node in site.nodes_mut() {
                *node = substitution.apply(graph, *node);
            }
            let mut counts = if own.is_summed_out() { own.informed } else { own.settled };
            if let Some(&unknown) = unknowns.get(&own.site.value) {
                site.value = unknown;
                let is_unknown = graph.not(own.settled);
                counts = graph.binary(Binary::And, is_unknown, own.informed);
            }
            let may_be_drawn = own.fitted.is_some() || (own.is_summed_out() && has_drawn_parents);
            if may_be_drawn && !graph.always(counts) {
                site.masks.push(graph.anywhere_but(counts, &site.plates));
            }
        }
        let mut neutral_carries = FxHashMap::default();
        for &(carry, range) in &model.finite_carries {
            let own = substitution.apply(graph, carry);
            neutral_carries.insert(own, carry);
            record.finite_carries.extend([(own, range), (carry, range)]);
        }

        let replayed = Replayed {
            record: Record { graph: std::mem::take(graph), ..record.clone() },
            neutral: Neutral::default(),
            in_support: FxHashSet::default(),
        };
        let enumerated = enumerate(replayed)?;
        *graph = enumerated.record.graph;
        let mut this = Self {
            joint: enumerated.joint,
            has_drawn_parents,
            record,
            substitution: integrates.then_some(substitution),
            neutral_carries,
            choices: FxHashMap::default(),
            possible: FxHashMap::default(),
        };
        this.joint.keeps_priors = true;
        this.draw_variables(graph)?;
        Ok(this)
    }

    fn draw_variables(&mut self, graph: &mut Graph) -> Result<()> {
        for side in [Side::Guide, Side::Model] {
            for members in self.joint.components(side) {
                let component = Component::new(&self.joint, graph, &members, side)?.centred();
                if component.variables.is_empty() {
                    continue;
                }
                let (mut elimination, total) = component.eliminate(graph, Ring::Sum, None)?;
                elimination.first_stream = Some(FIRST_CHOICE_STREAM);
                elimination.choose(graph, &mut self.choices);

                let best = graph.max(total.node, &component.given);
                let is_finite = graph.is_finite(best);
                let is_impossible = graph.not(is_finite);
                let anywhere = graph.anywhere_but(is_impossible, &[]);
                let possible = graph.not(anywhere);
                for variable in component.variables.iter() {
                    self.possible.insert(self.choices[variable], possible);
                }
            }
        }
        Ok(())
    }

    /// The rewrite from the placeholder of each enumerated site to its value among `choices`.
    pub(super) fn at(&self, choices: &FxHashMap<DimId, NodeId>) -> Rewrite {
        let mut rewrite = Rewrite::default();
        for (member, site) in self.joint.model.iter().zip(&self.record.model) {
            if let Some(&choice) = member.own.and_then(|own| choices.get(&own)) {
                rewrite.replace(site.value, choice);
            }
        }
        rewrite
    }

    /// Its sites, with placeholders for those that are summed out.
    pub(super) fn sites(&self) -> &[Site] {
        &self.record.model
    }

    /// The neutral `node` in the terms of those sites, some of which must be integrated out.
    pub(super) fn at_fitted_values(&self, graph: &mut Graph, node: NodeId) -> NodeId {
        self.substitution.clone().expect("it integrates").apply(graph, node)
    }

    /// Where the latent `own` is not drawn given its parents.
    pub(super) fn where_settled(&self, own: &ForwardSite) -> NodeId {
        if own.is_summed_out() && self.has_drawn_parents { own.informed } else { own.settled }
    }

    /// A draw of what the fit gives for `own`, as a number; NaN where it does not know it.
    pub fn known_value(&self, graph: &mut Graph, own: &ForwardSite) -> NodeId {
        let mut value = own.fitted.unwrap_or(own.site.value);
        // A rewrite would copy each scan, which the draws of several sites may share.
        if graph.cone(&[value]).into_iter().any(|node| graph.is_placeholder(node)) {
            value = self.at(&self.choices).apply(graph, value);
        }
        let number = graph.to_float(value);
        graph.select_or(own.settled, number, f64::NAN)
    }

    /// The same as a loss, whose terms can be searched for one that is not finite.
    pub fn objective(&self, graph: &mut Graph) -> Result<Objective> {
        objective_of(self.record.clone(), graph)
    }
}

/// The part of `own` in the evidence, in terms of the neutral model. If the evidence `integrates`
/// normal sites, those learn from weighted rows as a guide would have.
fn term(graph: &mut Graph, own: &ForwardSite, integrates: bool) -> Site {
    let mut site = Site {
        draw: None,
        completion: None,
        conditional: None,
        scale: if integrates { own.site.scale } else { graph.constant(1.0) },
        ..own.site.clone()
    };
    let is_enumerated = |fitted: NodeId| matches!(graph[fitted].op, Op::Placeholder(_));
    if !own.is_integrated() && own.fitted.is_some_and(|fitted| !is_enumerated(fitted)) {
        site.kind = SiteKind::Latent;
    }
    // A summed-out site that something depends on cannot do without its prior.
    let is_summed_out = own.is_summed_out() || own.is_integrated();
    let is_needed = is_summed_out && graph.as_constant(own.informed) != Some(0.0);
    if own.lacks_inputs && !is_needed {
        site.log_density = graph.constant(0.0);
        site.inside = graph.truth(true);
        site.inside_by_number = site.inside;
        site.checks.clear();
        site.gaussian = None;
        site.joint = Dims::default();
        site.normal = Some(NormalForm {
            loc: site.log_density,
            scale: graph.constant(1.0),
            is_of_log: false,
        });
        if !own.is_latent() {
            site.value = site.log_density;
        }
    }
    site
}

/// Whether the prior of a summed-out site reads something that is not wholly settled.
fn has_drawn_parents(model: &ForwardModel, graph: &Graph) -> bool {
    let summed_out = || model.sites.iter().filter(|own| own.is_summed_out());
    let priors: Vec<NodeId> = summed_out().map(|own| own.site.log_density).collect();
    summed_out().any(|own| own.lacks_inputs || !graph.always(own.is_present))
        || reads_unsettled(model, graph, &priors)
}

/// Whether `roots` read a site that is neither summed out nor wholly settled.
pub(super) fn reads_unsettled(model: &ForwardModel, graph: &Graph, roots: &[NodeId]) -> bool {
    let mut read: FxHashSet<NodeId> = graph.cone(roots).into_iter().collect();
    // An observed value may be computed from one of these, which does not make that unsettled.
    for own in model.sites.iter().filter(|own| own.is_integrated()) {
        read.remove(&own.site.value);
    }
    let is_read = |own: &ForwardSite| {
        let mut sources = graph.cone(&[own.site.value]).into_iter();
        let is_leaf = |node: &NodeId| matches!(graph[*node].op, Op::Input(_) | Op::Placeholder(_));
        sources.any(|node| is_leaf(&node) && read.contains(&node))
    };
    let may_be_drawn = |own: &&ForwardSite| !own.is_summed_out() && !graph.always(own.settled);
    model.sites.iter().filter(may_be_drawn).any(is_read)
}

/// Where the parameters of the distribution of `site` are valid.
pub(super) fn has_valid_parameters(graph: &mut Graph, site: &Site) -> NodeId {
    let mut valid = graph.truth(true);
    for check in parameters(site) {
        // A draw leaves a test for NaN with the data, but this one is about what fills their gaps.
        let holds = match graph.tested_for_nan(check.holds) {
            Some(value) => graph.binary(Binary::LessOrEqual, value, value),
            None => check.holds,
        };
        let fails = graph.not(holds);
        let fails = graph.anywhere_but(fails, &site.plates);
        let holds = graph.not(fails);
        valid = graph.binary(Binary::And, valid, holds);
    }
    valid
}
