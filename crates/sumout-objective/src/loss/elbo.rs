//! The negative TraceEnum ELBO. With g for the variables that the guide enumerates, w for weights,
//! and the model's sites in components C that share its own enumerated variables z:
//!
//! ```text
//! loss = Σ_g q(g) [ Σ_guide sites w log q  -  Σ_C w_C log Σ_z Π_sites of C p ]
//! ```
//!
//! A row of weight 2 counts as that row seen twice, each copy with its own z. So z is summed out
//! first, and the result is then doubled.

use rustc_hash::FxHashMap;
use sumout_contract::{Factor, Ring, Step};
use sumout_ir::{DimId, Dims, Graph, NodeId, Origin};
use sumout_model::record::{SiteKind, Subsample, quoted, quoted_dims};
use sumout_model::{ErrorKind, Result};

use super::sharding::Sharding;
use super::shortcuts::{is_short, total_counts};
use super::terms::{Loss, Term, batch_ratio};
use crate::joint::{Component, Joint, Member, Shortcuts, Side};
use crate::origin::enter;

struct Builder<'a> {
    graph: &'a mut Graph,
    joint: &'a Joint,
    subsamples: &'a FxHashMap<DimId, Subsample>,
    sharding: Sharding,
    kl_weight: NodeId,
    /// Whether a shortcut applies to any elimination so far.
    has_shortcut: bool,
}

/// One version of the loss, before its kinds of shortcut are numbered.
struct Version {
    total: NodeId,
    terms: Vec<Term>,
    eliminations: Vec<Step>,
    /// The misspeculations of merged complements.
    cancellations: Vec<NodeId>,
    /// Those of products of weights.
    underflows: Vec<NodeId>,
}

impl Version {
    /// A loss with one kind of shortcut at most.
    fn with_one_kind(self, graph: &mut Graph) -> Loss {
        let Self { total, terms, eliminations, cancellations, underflows } = self;
        let misspeculations = total_counts(graph, &[&[cancellations, underflows].concat()]);
        Loss { total, terms, eliminations, misspeculations }
    }

    /// Complements come first, since a sum that cancels badly can spoil the weights.
    fn with_two_kinds(self, graph: &mut Graph) -> Loss {
        let Self { total, terms, eliminations, cancellations, underflows } = self;
        let misspeculations = total_counts(graph, &[&cancellations, &underflows]);
        Loss { total, terms, eliminations, misspeculations }
    }
}

/// The versions of the loss, as [`Traced::losses`](crate::Traced::losses) has them.
pub fn elbo(
    graph: &mut Graph,
    joint: &Joint,
    subsamples: &FxHashMap<DimId, Subsample>,
    kl_weight: NodeId,
    draws: usize,
) -> Result<Vec<Loss>> {
    let taken = |complements: bool, weights: bool| Shortcuts::Taken { complements, weights, draws };
    let sharding = Sharding::new(subsamples);
    let mut builder =
        Builder { graph, joint, subsamples, sharding, kl_weight, has_shortcut: false };
    // Only a model that sums something out takes shortcuts here, even those for complements.
    let shortcuts = if joint.variables.is_empty() { Shortcuts::Ignored } else { Shortcuts::Noted };
    let exact = builder.loss(shortcuts)?;
    if exact.eliminations.is_empty() || !builder.has_shortcut {
        return Ok(vec![exact.with_one_kind(graph)]);
    }
    let first: Version = builder.loss(taken(true, true))?;
    if first.cancellations.is_empty() && first.underflows.is_empty() {
        return Ok(vec![exact.with_one_kind(graph)]);
    }
    let has_both: bool = !first.cancellations.is_empty() && !first.underflows.is_empty();
    if !has_both || !is_short(builder.graph, &[exact.total]) {
        return Ok([first, exact].map(|version| version.with_one_kind(graph)).into());
    }
    let weighted: Version = builder.loss(taken(false, true))?;
    let merged: Version = builder.loss(taken(true, false))?;
    Ok([first, weighted, merged, exact].map(|version| version.with_two_kinds(graph)).into())
}

impl Builder<'_> {
    fn loss(&mut self, shortcuts: Shortcuts) -> Result<Version> {
        let joint = self.joint;
        let mut terms = Vec::new();
        let mut eliminations = Vec::new();
        let mut cancellations: Vec<NodeId> = Vec::new();
        let mut underflows: Vec<NodeId> = Vec::new();
        for (at, member) in joint.guide.iter().enumerate() {
            let component = Component::of_guide_site(joint, member)?;
            enter(self.graph, &member.site);
            let log_prob = self.graph.select_or(member.mask, member.log_prob, 0.0);
            terms.push(self.term(&component, vec![at], log_prob, member.site.plate_set(), 1.0)?);
        }
        for members in joint.components(Side::Model) {
            let component = Component::new(joint, self.graph, &members, Side::Model)?;
            let component = component.with_shortcuts(shortcuts);
            self.check_scales(&component)?;
            let (elimination, evidence) = component.eliminate(self.graph, Ring::Sum, None)?;
            let Factor { node, plates, .. } = evidence;
            let members = members.iter().map(|at| joint.guide.len() + at).collect();
            terms.push(self.term(&component, members, node, plates, -1.0)?);
            self.has_shortcut |= elimination.has_shortcut();
            eliminations.extend(elimination.steps);
            cancellations.extend(elimination.cancellations.unwrap_or_default());
            underflows.extend(elimination.misspeculations.unwrap_or_default());
        }

        self.graph.origin = Origin::default();
        for term in &mut terms {
            if term.members.iter().all(|&at| is_part_of_kl(joint, joint.member(at))) {
                term.total = self.graph.mul_or_zero(term.total, self.kl_weight);
                term.factor = self.graph.mul_or_zero(term.factor, self.kl_weight);
            }
        }
        let totals: Vec<NodeId> = terms.iter().map(|term| term.total).collect();
        let total: NodeId = self.graph.add_all(&totals);
        Ok(Version { total, terms, eliminations, cancellations, underflows })
    }

    /// A weight multiplies the logarithm of a whole sum, so all its sites must have the same one.
    fn check_scales(&self, component: &Component) -> Result<()> {
        let first = &component.members[0].site;
        for Member { site, variables, .. } in &component.members {
            for &variable in variables.intersection(&component.variables).iter() {
                let outside = site.plate_set().without(&self.joint.variables[&variable].plates);
                if let Some(&batch) = outside.iter().find(|dim| self.subsamples.contains_key(dim)) {
                    let message = format!(
                        "it is summed out, but `{}` depends on it from inside the minibatch {}, \
                         which would bias the loss; use all rows, or enumerate it in the guide",
                        site.name,
                        quoted_dims(self.graph, &[batch])
                    );
                    let kind = ErrorKind::EnumeratedOutsideSubsample;
                    return self.joint.error(variable, kind, message).fail();
                }
            }
            if site.scale != first.scale {
                let message = format!(
                    "it is summed over together with `{}`, whose scale differs; put both under one \
                     `scale`",
                    first.name
                );
                return site.error(ErrorKind::ScaleMismatch, message).fail();
            }
        }
        Ok(())
    }

    /// The term for the `log_prob` of a component, which lies in `plates`.
    fn term(
        &mut self,
        component: &Component,
        members: Vec<usize>,
        log_prob: NodeId,
        plates: Dims,
        sign: f64,
    ) -> Result<Term> {
        let graph = &mut *self.graph;
        let site = &component.members[0].site;
        if !graph[site.scale].dims.within(&plates.union(&component.given)) {
            let sites = quoted(component.members.iter().map(|member| &*member.site.name));
            let message = format!(
                "its scale varies within one sum over {sites}; let the scale vary only along \
                 plates that enclose them all"
            );
            return site.error(ErrorKind::ScaleMismatch, message).fail();
        }
        enter(graph, site);
        let weighted = graph.mul_or_zero(log_prob, site.scale);
        let elements = component.expectation(graph, weighted, &plates)?;
        let elements = self.sharding.share(graph, elements, &plates)?;
        let sum = graph.sum(elements, &plates);
        let factor = batch_ratio(graph, self.subsamples, &plates, sign);
        Ok(Term { members, plates, elements, factor, total: graph.mul_or_zero(sum, factor) })
    }
}

/// The guide's sites and the model's priors for the same sites make up the KL divergence.
fn is_part_of_kl(joint: &Joint, member: &Member) -> bool {
    match member.site.kind {
        SiteKind::Latent | SiteKind::Drawn { .. } => true,
        SiteKind::Finite(_) => {
            member.own.is_some_and(|own| joint.variables[&own].side == Side::Guide)
        }
        SiteKind::Integrated | SiteKind::Observed | SiteKind::Factor => false,
    }
}
