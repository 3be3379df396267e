//! What to tell the user of each kind of fault.

use indexmap::IndexSet;
use sumout_ir::{Graph, NodeId, Op};
use sumout_model::record::{SiteKind, quoted};
use sumout_model::{ErrorKind, NewError, matrix_of};
use sumout_objective::checks::{Fault, Suspect};
use sumout_objective::{Joint, Term};

/// The error for a `suspect` that is at fault where it shows `number`.
pub fn describe(suspect: &Suspect, graph: &Graph, joint: &Joint, number: &str) -> NewError {
    let site = suspect.site;
    let support = &site.support;
    match suspect.fault {
        Fault::Parameter(check) => {
            let fix =
                blame_inputs(graph, check.value, number) + &blame_calls(graph, check.value, number);
            let message = format!(
                "its `{}` is {number}, but must be {}; {fix}",
                check.name, check.requirement
            );
            site.error(ErrorKind::InvalidParameter, message)
        }
        Fault::Pivot(rows) => {
            let message = format!(
                "a matrix that it factorises is not positive definite: the pivot at this position \
                 of `{}` is not above 0. Add a little to the diagonal, as jitter, or use \
                 `Precision::F64`",
                graph.dim_name(rows)
            );
            site.error(ErrorKind::InvalidParameter, message)
        }
        Fault::OutsideSupport if site.kind == SiteKind::Observed => {
            let fix = match number {
                "NaN" => "leave out missing values with `.mask(m.present(..))`",
                _ if site.short_family().contains("Clamped<") => {
                    "record a value beyond a limit as that limit, since a mask would bias the fit"
                }
                _ => "correct or mask it, or choose another distribution",
            };
            let message = format!("the observation is {number}, but must be {support}; {fix}");
            site.error(ErrorKind::InvalidObservation, message)
        }
        Fault::OutsideSupport => {
            let message = format!(
                "the guide drew {number}, but in the model it must be {support}; give the guide \
                 the same support"
            );
            site.error(ErrorKind::NotFinite, message)
        }
        Fault::Density => {
            let message = format!(
                "its log density is {number}; check its parameters, start from other values, or \
                 lower the learning rate{}",
                blame_calls(graph, site.log_density, number)
            );
            site.error(ErrorKind::NotFinite, message)
        }
        Fault::Evidence(term) => {
            let sites = quoted(term.members.iter().map(|&at| &*joint.member(at).site.name));
            let message = format!(
                "summed over their discrete values, {sites} have log probability {number}; no \
                 value that is allowed explains the data, so allow more or mask this element"
            );
            site.error(ErrorKind::NotFinite, message)
        }
    }
}

/// The fix for a parameter `node` that is `number`: look at what it is computed from.
fn blame_inputs(graph: &Graph, node: NodeId, number: &str) -> String {
    let name = |node: NodeId| match graph[node].op {
        Op::Input(input) => {
            let name: &str = &graph.input(input).name;
            Some(matrix_of(name).unwrap_or(name))
        }
        _ => None,
    };
    let names: IndexSet<&str> = graph.cone(&[node]).into_iter().filter_map(name).collect();
    if names.is_empty() {
        return "correct it".into();
    }
    let hint = if number == "NaN" { ", for missing values first" } else { "" };
    format!("check {}, which it is computed from{hint}", quoted(names))
}

/// A further sentence, if `node` is NaN and an external function may have made it so.
fn blame_calls(graph: &Graph, node: NodeId, number: &str) -> String {
    let names: Vec<&str> = graph.names_of_calls(&graph.cone(&[node]));
    if names.is_empty() || number != "NaN" {
        return String::new();
    }
    format!(
        ". It may come from {}: an output is NaN unless the call assigns it, or if the inputs of \
         its row have any NaN, as padding may",
        quoted(names)
    )
}

/// For a fit that has gone wrong, a sentence about the external functions of its `terms`, if any.
pub fn doubt_calls(graph: &Graph, terms: &[Term]) -> Option<String> {
    let totals: Vec<NodeId> = terms.iter().map(|term| term.total).collect();
    let names: Vec<&str> = graph.names_of_calls(&graph.cone(&totals));
    (!names.is_empty()).then(|| {
        format!(
            "A wrong gradient of {} would look like this; `Expression::check_gradients` tests it.",
            quoted(names)
        )
    })
}
