//! The running statistics of layers, which a step replaces and no optimiser moves.

use sumout_ir::{Graph, InputId, NodeId};
use sumout_model::record::{Parameter, Record};
use sumout_model::{ErrorKind, Result, new_error};

/// A running statistic. It moves even if its layer is frozen, since steps would else normalise by
/// their batches, and queries by statistics of other data.
#[derive(Clone, Copy, Debug)]
pub struct Tracked {
    /// Its position among the parameters.
    pub position: usize,
    /// Its input.
    pub input: InputId,
    /// What a step leaves, at one draw.
    pub(super) next: NodeId,
}

impl Tracked {
    pub(super) fn all(record: &Record) -> Result<Vec<Self>> {
        let graph: &Graph = &record.graph;
        let mut all: Vec<Self> = Vec::new();
        for running in &record.running {
            let parameter: &Parameter = &record.parameters[running.parameter];
            let name: &str = &graph.input(parameter.id).name;
            if graph.cone(&[running.next]).into_iter().any(|node| graph.is_placeholder(node)) {
                let message: &str = "this running statistic depends on a site that is summed out, \
                    and so has no single value; normalise before that site enters, or use \
                    `LayerNorm`";
                return new_error(ErrorKind::InvalidValue, message)
                    .site(name)
                    .at(parameter.line)
                    .fail();
            }
            all.push(Self { position: running.parameter, input: parameter.id, next: running.next });
        }
        Ok(all)
    }
}
