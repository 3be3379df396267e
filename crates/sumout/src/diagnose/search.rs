//! Searches a program's own data and loss for a fault.

use sumout_ir::random::Key;
use sumout_ir::{Graph, NodeId};
use sumout_model::{Error, Result};
use sumout_objective::checks::{self, Suspect};
use sumout_objective::{Joint, Objective};
use sumout_runtime::{Query, Runtime};

use super::locate::{Search, overflow};

/// Refuses data that no parameters could make right.
pub fn check_data(runtime: &mut Runtime, joint: &Joint) -> Result<()> {
    let mut graph = runtime.graph().clone();
    let mut suspects = checks::of_data(&mut graph, joint);
    // Data for a query may lack inputs. Asking once for all saves a search for each suspect.
    let all: Vec<NodeId> = suspects.iter().map(|suspect| suspect.hits).collect();
    if !runtime.holds(&graph, &all) {
        suspects.retain(|suspect| runtime.holds(&graph, &[suspect.hits]));
    }
    match first_fault(runtime, graph, joint, &suspects, Key::default())? {
        Some(fault) => Err(fault),
        None => Ok(()),
    }
}

/// Why a check was broken, or else why the loss is not finite.
pub fn explain_loss(runtime: &mut Runtime, objective: &Objective, key: Key) -> Error {
    let mut graph = runtime.graph().clone();
    let suspects = checks::suspects(&mut graph, objective);
    match first_fault(runtime, graph, &objective.joint, &suspects, key) {
        Ok(Some(error)) | Err(error) => error,
        Ok(None) => overflow(),
    }
}

fn first_fault(
    runtime: &mut Runtime,
    graph: Graph,
    joint: &Joint,
    suspects: &[Suspect],
    key: Key,
) -> Result<Option<Error>> {
    let precision = runtime.precision();
    let batches = runtime.record().subsamples.iter().map(|(&batch, &source)| (batch, source));
    let batches = batches.filter(|(_, source)| runtime.holds(&graph, &[source.indices])).collect();
    let mut evaluate =
        |graph: Graph, roots: Vec<NodeId>| runtime.scalars(Query::new(graph, roots), key);
    Search { evaluate: &mut evaluate, precision, batches }.first_fault(graph, joint, suspects)
}
