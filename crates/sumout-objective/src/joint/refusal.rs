//! Why some variables cannot be summed out, in the model's own names.

use sumout_contract::{MOST_JOINT_VALUES, Refusal};
use sumout_ir::{DimId, Dims, Graph};
use sumout_model::record::quoted_dims;
use sumout_model::{Error, ErrorKind};

use super::members::Joint;

pub fn explain(joint: &Joint, graph: &Graph, refusal: &Refusal) -> Error {
    let mut variables: Vec<DimId> = refusal.variables().to_vec();
    variables.retain(|dim| joint.variables.contains_key(dim));
    let names = joint.names(&variables);
    let blame = |kind: ErrorKind, message: String| joint.error(variables[0], kind, message).into();
    match refusal {
        Refusal::CrossedPlates { .. } => {
            let plates: Dims =
                variables.iter().flat_map(|dim| joint.variables[dim].plates.to_vec()).collect();
            let message = format!(
                "{names} meet in the crossed plates {}, so summing them out takes time exponential \
                 in a plate's size; make one of them continuous, or nest the plates",
                quoted_dims(graph, &plates)
            );
            blame(ErrorKind::IntractablePlates, message)
        }
        Refusal::TangledMarkovChain { .. } => {
            let message = format!(
                "{names} tie the steps of one Markov chain to others, so they cannot be summed \
                 out step by step; carry all of them in one scan"
            );
            blame(ErrorKind::IntractablePlates, message)
        }
        Refusal::TooLarge { table, .. } => {
            let message = format!(
                "summing out needs a table of {:.3e} joint values of {names}, and the limit is \
                 {MOST_JOINT_VALUES}; let fewer discrete sites meet in one site, or give them \
                 fewer values",
                graph.typical_count(table)
            );
            blame(ErrorKind::TooLarge, message)
        }
    }
}
