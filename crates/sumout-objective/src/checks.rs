//! What may be wrong with a site, as nodes that mark the elements at fault.
//!
//! A step only counts [`breaches`]. When that count or the loss shows a fault, a slow query goes
//! through the [`suspects`] to find the site and the row.

use sumout_ir::{Binary, Graph, NodeId, Unary};
use sumout_model::record::{Check, Site, SiteKind};

use crate::joint::{Joint, Member};
use crate::loss::Term;
use crate::objective::Objective;
use crate::origin::enter;

/// Something that may be wrong with some elements of a site.
pub struct Suspect<'a> {
    /// The site.
    pub site: &'a Site,
    /// 1 at those elements, and 0 at the others.
    pub hits: NodeId,
    /// The number to quote.
    pub shown: NodeId,
    /// What would be wrong.
    pub fault: Fault<'a>,
}

/// A way in which a site can be wrong.
pub enum Fault<'a> {
    /// A parameter of its distribution breaks this check.
    Parameter(&'a Check),
    /// Its value is outside the support.
    OutsideSupport,
    /// Its log density is not finite.
    Density,
    /// This term, of which it is part, is not finite once its variables are summed out.
    Evidence(&'a Term),
}

impl<'a> Suspect<'a> {
    /// Marks the unmasked elements of `member` where `holds` is false.
    fn new(
        graph: &mut Graph,
        member: &'a Member,
        holds: NodeId,
        shown: NodeId,
        fault: Fault<'a>,
    ) -> Self {
        enter(graph, &member.site);
        let fails = graph.unary(Unary::Not, holds);
        // A product, so that the sum of it can take the mask and the check separately.
        let fails = graph.to_float(fails);
        let counts = graph.to_float(member.mask);
        let hits = graph.mul_or_zero(fails, counts);
        Self { site: &member.site, hits, shown: graph.to_float(shown), fault }
    }

    fn outside_support(graph: &mut Graph, member: &'a Member) -> Self {
        let Site { inside_by_number, value, .. } = member.site;
        Self::new(graph, member, inside_by_number, value, Fault::OutsideSupport)
    }

    /// How many elements are at fault.
    pub fn count(&self, graph: &mut Graph) -> NodeId {
        enter(graph, self.site);
        graph.sum(self.hits, &graph[self.hits].dims.union(&self.site.plates))
    }
}

/// The check of a site's support, if it has one, and the checks of its parameters that `is_wanted`
/// accepts.
fn of_site<'a>(
    graph: &mut Graph,
    member: &'a Member,
    is_wanted: fn(&Check) -> bool,
) -> Vec<Suspect<'a>> {
    let mut suspects = Vec::new();
    for check in member.site.checks.iter().filter(|check| is_wanted(check)) {
        let fault = Fault::Parameter(check);
        suspects.push(Suspect::new(graph, member, check.holds, check.value, fault));
    }
    if member.checks_data {
        suspects.insert(0, Suspect::outside_support(graph, member));
    }
    suspects
}

/// How many elements break a check that would not show in the loss by itself. What depends on the
/// data alone is counted only when they change.
pub fn breaches(graph: &mut Graph, joint: &Joint) -> NodeId {
    let suspects: Vec<Suspect> =
        joint.members().flat_map(|member| of_site(graph, member, |check| !check.shows)).collect();
    let counts: Vec<NodeId> = suspects.iter().map(|suspect| suspect.count(graph)).collect();
    graph.add_all(&counts)
}

/// The faults that depend on the data alone, and that no parameters could put right.
pub fn of_data<'a>(graph: &mut Graph, joint: &'a Joint) -> Vec<Suspect<'a>> {
    let mut suspects: Vec<Suspect> =
        joint.members().flat_map(|member| of_site(graph, member, |_| true)).collect();
    let hits: Vec<NodeId> = suspects.iter().map(|suspect| suspect.hits).collect();
    let fixed = graph.fixed_by_data(&hits);
    suspects.retain(|suspect| fixed[&suspect.hits]);
    suspects
}

/// Every fault that could spoil a loss, each before those that it would cause.
pub fn suspects<'a>(graph: &mut Graph, objective: &'a Objective) -> Vec<Suspect<'a>> {
    let joint = &objective.joint;
    let mut suspects = Vec::new();
    for member in joint.members() {
        suspects.extend(of_site(graph, member, |_| true));
        let holds = if member.variables.is_empty() {
            suspects.push(Suspect::outside_support(graph, member));
            graph.is_finite(member.log_prob)
        } else {
            // Zero probability is ordinary for some values of a variable that is summed out.
            graph.with_number(Binary::Less, member.log_prob, f64::INFINITY)
        };
        suspects.push(Suspect::new(graph, member, holds, member.log_prob, Fault::Density));
    }
    for term in &objective.terms {
        let mut sites = term.members.iter().map(|&at| &joint.member(at).site);
        let observed = sites.find(|site| site.kind == SiteKind::Observed);
        let site = observed.unwrap_or(&joint.member(term.members[0]).site);
        let finite = graph.is_finite(term.elements);
        let fails = graph.unary(Unary::Not, finite);
        let hits = graph.to_float(fails);
        suspects.push(Suspect { site, hits, shown: term.elements, fault: Fault::Evidence(term) });
    }
    for particles in [objective.weighed_draws, objective.particles].into_iter().flatten() {
        let nodes: Vec<NodeId> =
            suspects.iter().flat_map(|suspect| [suspect.hits, suspect.shown]).collect();
        let drawn = graph.with_more_draws(&nodes, particles);
        for (suspect, pair) in suspects.iter_mut().zip(drawn.chunks(2)) {
            suspect.hits = pair[0];
            suspect.shown = pair[1];
        }
    }
    suspects
}
