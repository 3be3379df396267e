//! A step only learns that something is wrong. The slow reruns here, with the same draws, find what.

use sumout_ir::random::Key;
use sumout_ir::{Binary, DimId, Dims, Graph, NodeId, Op, Unary, gradients};
use sumout_model::record::{Check, Site, SiteKind, quoted};
use sumout_model::{Error, ErrorKind, NewError, Result, new_error};

use crate::elbo::Term;
use crate::estimators::over_particles;
use crate::joint::{Joint, Member, enter};
use crate::objective::Objective;
use crate::session::Session;

/// Something that may be wrong with some elements of a site.
struct Suspect<'a> {
    site: &'a Site,
    /// 1 at those elements.
    hits: NodeId,
    /// The number to quote.
    shown: NodeId,
    fault: Fault<'a>,
}

enum Fault<'a> {
    Parameter(&'a Check),
    OutsideSupport,
    Density,
    Evidence(&'a Term),
}

fn suspect<'a>(
    graph: &mut Graph,
    member: &'a Member,
    holds: NodeId,
    shown: NodeId,
    fault: Fault<'a>,
) -> Suspect<'a> {
    enter(graph, &member.site);
    let fails = graph.unary(Unary::Not, holds);
    // As a product, a sum of this takes the mask and the check apart.
    let [fails, counts] = [fails, member.mask].map(|condition| graph.to_float(condition));
    Suspect {
        site: &member.site,
        hits: graph.mul_or_zero(fails, counts),
        shown: graph.to_float(shown),
        fault,
    }
}

/// The checks of one site's parameters and data; `all` includes those whose breach shows by itself.
fn checks<'a>(graph: &mut Graph, member: &'a Member, all: bool) -> Vec<Suspect<'a>> {
    let checks = member.site.checks.iter().filter(|check| all || !check.shows);
    let mut suspects: Vec<Suspect> = checks
        .map(|check| suspect(graph, member, check.holds, check.value, Fault::Parameter(check)))
        .collect();
    if member.checks_data {
        suspects.insert(
            0,
            suspect(graph, member, member.site.inside, member.site.value, Fault::OutsideSupport),
        );
    }
    suspects
}

fn count(graph: &mut Graph, suspect: &Suspect) -> NodeId {
    enter(graph, suspect.site);
    graph.sum(suspect.hits, &graph[suspect.hits].dims.union(&suspect.site.plates))
}

/// How many elements break a check. What depends on the data alone is counted only when they change.
pub fn breaches(graph: &mut Graph, joint: &Joint) -> NodeId {
    let suspects: Vec<Suspect> =
        joint.members().flat_map(|member| checks(graph, member, false)).collect();
    let counts: Vec<NodeId> = suspects.iter().map(|suspect| count(graph, suspect)).collect();
    graph.add_all(&counts)
}

/// Refuses data that no parameters could make right.
pub fn check_data(session: &mut Session, joint: &Joint) -> Result<()> {
    let mut graph = session.record.graph.clone();
    let mut suspects: Vec<Suspect> =
        joint.members().flat_map(|member| checks(&mut graph, member, true)).collect();
    let fixed =
        graph.fixed_by_data(&suspects.iter().map(|suspect| suspect.hits).collect::<Vec<_>>());
    suspects.retain(|suspect| fixed[&suspect.hits]);
    if !session.holds(&graph, &suspects.iter().map(|suspect| suspect.hits).collect::<Vec<_>>()) {
        suspects.retain(|suspect| session.holds(&graph, &[suspect.hits]));
    }
    first_fault(session, graph, joint, &suspects, Key::default())?.map_or(Ok(()), Err)
}

/// Why a check was broken, or else why the loss is not finite.
pub fn explain_loss(session: &mut Session, objective: &Objective, key: Key) -> Error {
    let mut graph = session.record.graph.clone();
    let joint = &objective.joint;
    let mut suspects = Vec::new();
    for member in joint.members() {
        suspects.extend(checks(&mut graph, member, true));
        // Zero probability is ordinary for some values of a variable that is summed out.
        let holds = if member.variables.is_empty() {
            suspects.push(suspect(
                &mut graph,
                member,
                member.site.inside,
                member.site.value,
                Fault::OutsideSupport,
            ));
            graph.is_finite(member.log_prob)
        } else {
            graph.with_number(Binary::Less, member.log_prob, f64::INFINITY)
        };
        suspects.push(suspect(&mut graph, member, holds, member.log_prob, Fault::Density));
    }
    let members: Vec<&Member> = joint.members().collect();
    for term in &objective.terms {
        let sites = term.members.iter().map(|&at| &members[at].site);
        let site = sites
            .rev()
            .max_by_key(|site| site.kind == SiteKind::Observed)
            .expect("a term has sites");
        let finite = graph.is_finite(term.elements);
        let fails = graph.unary(Unary::Not, finite);
        suspects.push(Suspect {
            site,
            hits: graph.to_float(fails),
            shown: term.elements,
            fault: Fault::Evidence(term),
        });
    }
    if let Some(particles) = objective.particles {
        let nodes: Vec<NodeId> =
            suspects.iter().flat_map(|suspect| [suspect.hits, suspect.shown]).collect();
        for (suspect, pair) in
            suspects.iter_mut().zip(graph.with_more_draws(&nodes, particles).chunks(2))
        {
            suspect.hits = pair[0];
            suspect.shown = pair[1];
        }
    }
    let overflow = || {
        new_error(
            ErrorKind::NotFinite,
            "the loss overflows although each of its terms is finite; rescale the data, or use f64",
        )
        .into()
    };
    first_fault(session, graph, joint, &suspects, key)
        .map_or_else(|error| error, |fault| fault.unwrap_or_else(overflow))
}

fn first_fault(
    session: &mut Session,
    mut graph: Graph,
    joint: &Joint,
    suspects: &[Suspect],
    key: Key,
) -> Result<Option<Error>> {
    if suspects.is_empty() {
        return Ok(None);
    }
    let counts: Vec<NodeId> = suspects.iter().map(|suspect| count(&mut graph, suspect)).collect();
    let Some(at) =
        session.scalars(graph.clone(), &counts, key)?.iter().position(|&count| count > 0.0)
    else {
        return Ok(None);
    };
    let Suspect { site, mut hits, shown: original, .. } = suspects[at];

    let others = graph[hits].dims.union(&graph[original].dims).without(&site.plates);
    let order: Vec<DimId> = site
        .plates
        .iter()
        .copied()
        .filter(|&dim| graph[hits].dims.has(dim) || graph[original].dims.has(dim))
        .chain(others.to_vec())
        .collect();
    let mut shown = original;
    let mut roots = Vec::new();
    let mut named = Vec::new();
    for &dim in &order {
        let along = graph.max(hits, &graph[hits].dims.without(&[dim]));
        let first = graph.argmax(along, dim);
        hits = graph.gather(hits, dim, first);
        shown = graph.gather(shown, dim, first);
        // Of a minibatch, the user knows the row in the data, not the place in the batch.
        let source = session
            .record
            .subsamples
            .get(&dim)
            .filter(|source| session.holds(&graph, &[source.indices]))
            .copied();
        roots.push(source.map_or(first, |source| graph.gather(source.indices, dim, first)));
        named.push(source.map_or(dim, |source| source.full));
    }
    roots.push(shown);
    let found = session.scalars(graph.clone(), &roots, key)?;
    let row = named
        .iter()
        .zip(&found)
        .map(|(&dim, &position)| (graph.dim_name(dim).to_owned(), position as usize))
        .collect();
    let number = match session.machine.target().precision {
        sumout_ir::Precision::F32 => (found[order.len()] as f32).to_string(),
        sumout_ir::Precision::F64 => found[order.len()].to_string(),
    };
    Ok(Some(suspects[at].error(&graph, joint, &number).row(row).into()))
}

impl Suspect<'_> {
    fn error(&self, graph: &Graph, joint: &Joint, number: &str) -> NewError {
        let site = self.site;
        let inputs = |node: NodeId| {
            let cone = graph.cone(&[node]);
            let names = cone.iter().filter_map(|&node| {
                if let Op::Input(input) = graph[node].op {
                    Some(&*graph.input(input).name)
                } else {
                    None
                }
            });
            match names.collect::<Vec<_>>() {
                names if names.is_empty() => "correct it".into(),
                names => {
                    let hint = if number == "NaN" { ", for missing values first" } else { "" };
                    format!("check {}, which it is computed from{hint}", quoted(names))
                }
            }
        };
        let (kind, message) = match self.fault {
            Fault::Parameter(check) => (
                ErrorKind::InvalidParameter,
                format!(
                    "its `{}` is {number}, but must be {}; {}",
                    check.name,
                    check.requirement,
                    inputs(check.value)
                ),
            ),
            Fault::OutsideSupport if site.kind == SiteKind::Observed => {
                let fix = if number == "NaN" {
                    "leave out missing values with `.mask(m.present(..))`"
                } else {
                    "correct or mask it, or choose another distribution"
                };
                (
                    ErrorKind::InvalidObservation,
                    format!("the observation is {number}, but must be {}; {fix}", site.support),
                )
            }
            Fault::OutsideSupport => (
                ErrorKind::NotFinite,
                format!(
                    "the guide drew {number}, but in the model it must be {}; give the guide the same support",
                    site.support
                ),
            ),
            Fault::Density => (
                ErrorKind::NotFinite,
                format!(
                    "its log density is {number}; check its parameters, start from other values, or lower the learning rate"
                ),
            ),
            Fault::Evidence(term) => {
                let members: Vec<&Member> = joint.members().collect();
                let sites = quoted(term.members.iter().map(|&at| &*members[at].site.name));
                (
                    ErrorKind::NotFinite,
                    format!(
                        "summed over their discrete values, {sites} have log probability {number}; no value that is allowed explains the data, so allow more or mask this element"
                    ),
                )
            }
        };
        site.error(kind, message)
    }
}

/// Why the gradient of parameter number `parameter` is not finite although the loss is.
pub fn explain_gradient(
    session: &mut Session,
    objective: &Objective,
    parameter: usize,
    key: Key,
) -> Error {
    let declared = session.record.graph.input(session.record.parameters[parameter].id).clone();
    let mut terms = &objective.terms[..];
    while terms.len() > 1 {
        let (first, second) = terms.split_at(terms.len() / 2);
        let mut graph = session.record.graph.clone();
        let loss = graph.add_all(&first.iter().map(|term| term.total).collect::<Vec<_>>());
        let loss = over_particles(&mut graph, &[loss], objective.particles)[0];
        let gradient = gradients(&mut graph, loss, &[declared.node])[0];
        let squares = graph.unary(Unary::Square, gradient);
        let norm = graph.sum(squares, &Dims::from(&declared.order[..]));
        match session.scalars(graph, &[norm], key) {
            Ok(norm) => terms = if norm[0].is_finite() { second } else { first },
            Err(error) => return error,
        }
    }
    let members: Vec<&Member> = objective.joint.members().collect();
    let sites = terms[0].members.iter().map(|&at| &members[at].site);
    let depends =
        |site: &&Site| session.record.graph.cone(&[site.log_density]).contains(&declared.node);
    let site = sites.clone().find(depends).or(sites.clone().next()).expect("a term has sites");
    let message = format!(
        "its gradient in the parameter `{}` is not finite; look for a square root or logarithm of 0, or lower the learning rate",
        declared.name
    );
    site.error(ErrorKind::NotFinite, message).into()
}
