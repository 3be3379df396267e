//! What may be wrong with a site, as nodes that mark the elements at fault.
//!
//! A step only counts [`breaches`]. When that count or the loss shows a fault, a slow query goes
//! through the [`suspects`] to find the site and the row.

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, DimId, Graph, MatrixOp, NodeId, Op, Unary};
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
    /// A matrix that it factorises is not positive definite. Its rows lie along this dimension.
    Pivot(DimId),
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

/// For each node that a joint's sites read, whether it depends on a matrix operation.
type Factorised = FxHashMap<NodeId, bool>;

fn roots(member: &Member) -> impl Iterator<Item = NodeId> {
    member.site.checks.iter().map(|check| check.value).chain([member.log_prob])
}

fn factorised(graph: &Graph, joint: &Joint) -> Factorised {
    let all: Vec<NodeId> = joint.members().flat_map(roots).collect();
    graph.downstream(&graph.cone(&all), |node| matches!(graph[node].op, Op::Matrix(..)))
}

/// For each Cholesky factor that `member` reads: the pivots that fail in a matrix of finite
/// numbers, if the site's own density is spoilt.
fn of_factors<'a>(
    graph: &mut Graph,
    member: &'a Member,
    factorised: &Factorised,
) -> Vec<Suspect<'a>> {
    let mut suspects: Vec<Suspect> = Vec::new();
    let roots: Vec<NodeId> = roots(member).collect();
    for factor in graph.cone_until(&roots, |node| !factorised[&node]) {
        let Op::Matrix(MatrixOp::Cholesky, square) = graph[factor].op else { continue };
        enter(graph, &member.site);
        let matrix: NodeId = graph.lower_triangle(square, graph[factor].args[0]);
        let is_finite: NodeId = graph.is_finite(matrix);
        let is_wild: NodeId = graph.not(is_finite);
        let has_wild: NodeId = graph.any(is_wild, &square.sides());
        let pivots: NodeId = graph.diagonal(square, factor);
        let is_sound: NodeId = graph.is_number(pivots);
        let is_excused: NodeId = graph.binary(Binary::Or, is_sound, has_wild);
        let mut conditions: Vec<NodeId> = vec![graph.not(is_excused)];
        // A site that checks the diagonal itself is spoilt whatever its value.
        let own: Option<NodeId> = roots.iter().copied().find(|&root| root == pivots);
        let is_number: NodeId = graph.is_number(own.unwrap_or(member.log_prob));
        let is_spoilt: NodeId = graph.not(is_number);
        let is_spoilt: NodeId = graph.binary(Binary::And, is_spoilt, member.mask);
        conditions.push(graph.anywhere_but(is_spoilt, &graph[pivots].dims.clone()));
        let fails: NodeId = graph.all_of(&conditions);
        let hits: NodeId = graph.to_float(fails);
        suspects.push(Suspect {
            site: &member.site,
            hits,
            shown: pivots,
            fault: Fault::Pivot(square.rows),
        });
    }
    suspects
}

/// All that may be wrong with the parameters and the data of `member`.
fn of_parameters<'a>(
    graph: &mut Graph,
    member: &'a Member,
    factorised: &Factorised,
) -> Vec<Suspect<'a>> {
    let mut suspects: Vec<Suspect> = of_site(graph, member, |_| true);
    let after_the_data = usize::from(member.checks_data);
    suspects.splice(after_the_data..after_the_data, of_factors(graph, member, factorised));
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
    let factorised: Factorised = factorised(graph, joint);
    let mut suspects: Vec<Suspect> =
        joint.members().flat_map(|member| of_parameters(graph, member, &factorised)).collect();
    let hits: Vec<NodeId> = suspects.iter().map(|suspect| suspect.hits).collect();
    let fixed = graph.fixed_by_data(&hits);
    suspects.retain(|suspect| fixed[&suspect.hits]);
    suspects
}

/// Every fault that could spoil a loss, each before those that it would cause.
pub fn suspects<'a>(graph: &mut Graph, objective: &'a Objective) -> Vec<Suspect<'a>> {
    let joint = &objective.joint;
    let factorised: Factorised = factorised(graph, joint);
    let mut suspects = Vec::new();
    for member in joint.members() {
        suspects.extend(of_parameters(graph, member, &factorised));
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
