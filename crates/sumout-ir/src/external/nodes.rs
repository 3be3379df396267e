//! The nodes of an external function, and their adjoint.

use std::sync::Arc;

use super::signature::{External, Part, Port};
use crate::{Dims, Graph, NodeId, Op, Ty};

impl Graph {
    /// See [`Op::External`].
    pub fn external(&mut self, external: &Arc<External>, part: Part, args: &[NodeId]) -> NodeId {
        let port: &Port = external.port_of(&part);
        let batch: Dims = self.batch_of_call(external, args);
        let dims: Dims = match &part {
            Part::Output(_) if port.is_shared => batch.without(&external.joint_dims()),
            Part::Output(_) => batch,
            Part::Gradient(_, over) => {
                let cotangents: &[NodeId] = &args[args.len() - external.results().len()..];
                if cotangents.iter().all(|&node| self.as_constant(node) == Some(0.0)) {
                    return self.constant(0.0);
                }
                batch.without(over)
            }
        };
        let dims: Dims = dims.union(&port.dims);
        self.intern(Op::External(external.clone(), part), args, dims, Ty::Float)
    }

    /// The dimensions over which `external` is repeated when it is given `args`.
    pub fn batch_of_call(&self, external: &External, args: &[NodeId]) -> Dims {
        self.dims_of(args).without(&external.own_dims()).union(&external.joint_dims())
    }

    /// Whether one call can compute both nodes, if its arguments are the same.
    pub fn are_siblings(&self, a: NodeId, b: NodeId) -> bool {
        match (&self[a].op, &self[b].op) {
            (Op::External(first, _), Op::External(second, _)) => {
                first == second
                    && self[a].args.len() == self[b].args.len()
                    && self.loop_dims(a).without(&first.own_dims())
                        == self.loop_dims(b).without(&first.own_dims())
            }
            _ => false,
        }
    }

    /// The results of a call that have gradients.
    pub(crate) fn results_of_call(
        &mut self,
        external: &Arc<External>,
        inputs: &[NodeId],
    ) -> Vec<NodeId> {
        let outputs = 0..external.results().len();
        outputs.map(|output| self.external(external, Part::Output(output), inputs)).collect()
    }

    /// What input `slot` receives. `args` are those of a [`Part::Gradient`].
    pub(crate) fn pull_back_external(
        &mut self,
        external: &Arc<External>,
        slot: usize,
        args: &[NodeId],
    ) -> NodeId {
        let given: Dims = self[args[slot]].dims.clone();
        let over: Dims = self.batch_of_call(external, args).without(&given);
        let share: NodeId = self.external(external, Part::Gradient(slot, Box::new(over)), args);
        self.sum(share, &Dims::from(&external.inputs[slot].dims[..]).without(&given))
    }
}
