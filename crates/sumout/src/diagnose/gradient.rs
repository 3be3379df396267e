//! Finds the term of the loss that spoils a gradient.

use sumout_ir::random::Key;
use sumout_ir::{Dims, Input, NodeId, Unary, gradients};
use sumout_model::record::Site;
use sumout_model::{Error, ErrorKind, Result};
use sumout_objective::{Objective, Term};
use sumout_runtime::{Query, Runtime};

use super::locate::overflow;
use super::message::doubt_calls;

/// Why the gradient of parameter number `parameter` is not finite although the loss is.
pub fn explain_gradient(
    runtime: &mut Runtime,
    objective: &Objective,
    parameter: usize,
    key: Key,
) -> Error {
    let parameter = runtime.graph().input(runtime.record().parameters[parameter].id).clone();
    let term = match bisect(runtime, objective, &parameter, key) {
        Ok(term) => term,
        Err(error) => return error,
    };
    // The fault may be in another rank's rows.
    if !runtime.ranks().is_alone()
        && is_finite(runtime, objective, &[term], &parameter, key) == Ok(true)
    {
        return overflow();
    }
    let sites: Vec<&Site> =
        term.members.iter().map(|&at| &objective.joint.member(at).site).collect();
    let reads_it =
        |site: &&Site| runtime.graph().cone(&[site.log_density]).contains(&parameter.node);
    let site = sites.iter().copied().find(reads_it).unwrap_or(sites[0]);
    let mut message = format!(
        "its gradient in the parameter `{}` is not finite; look for a square root or logarithm of \
         0, or lower the learning rate",
        parameter.name
    );
    if let Some(doubt) = doubt_calls(runtime.graph(), std::slice::from_ref(term)) {
        message = format!("{message}. {doubt}");
    }
    site.error(ErrorKind::NotFinite, message).into()
}

/// The first term whose gradient in `parameter` is not finite.
fn bisect<'a>(
    runtime: &mut Runtime,
    objective: &'a Objective,
    parameter: &Input,
    key: Key,
) -> Result<&'a Term> {
    let all: Vec<&Term> = objective.terms.iter().collect();
    let mut terms: &[&Term] = &all;
    while terms.len() > 1 {
        let (first, second) = terms.split_at(terms.len() / 2);
        terms = if is_finite(runtime, objective, first, parameter, key)? { second } else { first };
    }
    Ok(terms[0])
}

/// Whether the gradient of `terms` in `parameter` is finite.
fn is_finite(
    runtime: &mut Runtime,
    objective: &Objective,
    terms: &[&Term],
    parameter: &Input,
    key: Key,
) -> Result<bool> {
    let mut graph = runtime.graph().clone();
    let totals: Vec<NodeId> = terms.iter().map(|term| term.total).collect();
    let loss = graph.add_all(&totals);
    let loss = objective.over_weighed_draws(&mut graph, loss);
    let loss = objective.combine_particles(&mut graph, &[loss])[0];
    let gradient = gradients(&mut graph, loss, &[parameter.node])[0];
    let squares = graph.unary(Unary::Square, gradient);
    let norm = graph.sum(squares, &Dims::from(&parameter.order[..]));
    Ok(runtime.scalars(Query::new(graph, vec![norm]), key)?[0].is_finite())
}
