//! A user's own rule, traced into the update of one parameter.
//!
//! Its moments are the rule's state, and then a count of steps. The count is kept with the state,
//! and not by the host, so that whatever clears the one starts the other again too.

use sumout_ir::{Binary, DimId, Dims, Graph, InputId, NodeId, Op, Origin};
use sumout_model::record::{Argument, formula};
use sumout_model::{Dim, Result, Value};

use super::access::Access;
use super::interface::{UpdateRule, UpdateStep};

/// The update of one parameter by a user's rule.
pub struct CustomUpdate<'a> {
    pub rule: &'a dyn UpdateRule,
    pub rate: NodeId,
    pub parameter: InputId,
    pub moments: &'a [InputId],
}

impl CustomUpdate<'_> {
    /// Adds the stores that move the parameter and its moments.
    pub fn add(&self, graph: &mut Graph, mut access: Access, gradient: NodeId) -> Result<()> {
        let (&counter, state) = self.moments.split_last().expect("a custom rule has a count");
        let earlier_steps: NodeId = access.read(graph, counter);
        let count: NodeId = graph.with_number(Binary::Add, earlier_steps, 1.0);
        access.write(graph, counter, count);

        let cells: Vec<InputId> = [&[self.parameter], state].concat();
        let before: Vec<NodeId> = cells.iter().map(|&cell| access.read(graph, cell)).collect();
        let all_dims: Dims = graph[before[0]].dims.clone();
        let whole = |node: NodeId| Argument { node, dims: all_dims.clone() };
        let small = |node: NodeId| Argument { node, dims: graph[node].dims.clone() };
        let mut arguments: Vec<Argument> = vec![small(self.rate), small(count), whole(gradient)];
        arguments.extend(before.iter().copied().map(whole));

        let mut dims: Vec<DimId> = graph.input(self.parameter).order.clone();
        dims.retain(|&dim| access.rows.is_none_or(|rows| dim != rows.source.full));
        let origin: Origin = graph.origin.clone();
        let after: Vec<NodeId> =
            formula(graph, &origin, &arguments, &dims, |values, dims| self.apply(values, dims))?;

        for ((&cell, old), new) in cells.iter().zip(before).zip(after) {
            if new != old {
                let new: NodeId = self.computed(graph, new);
                access.write(graph, cell, new);
            }
        }
        Ok(())
    }

    /// The next parameter and state, from `values` in the order that [`CustomUpdate::add`] has.
    fn apply(&self, values: &[Value], dims: &[Dim]) -> Vec<Value> {
        let (&[rate, count, gradient, parameter], state) =
            values.split_first_chunk().expect("the state follows these");
        let step: UpdateStep = UpdateStep { parameter, gradient, rate, count, dims: dims.to_vec() };
        let mut state: Vec<Value> = state.to_vec();
        let moved: Value = self.rule.update(&step, &mut state);
        [vec![moved], state].concat()
    }

    /// `node`, by way of an operation if it is an input. A store waits for all that read its cell,
    /// so two that copied each other's cells directly would wait for ever.
    fn computed(&self, graph: &mut Graph, node: NodeId) -> NodeId {
        if !matches!(graph[node].op, Op::Input(_)) {
            return node;
        }
        let never: NodeId = graph.with_number(Binary::Less, self.rate, 0.0);
        graph.select(never, self.rate, node)
    }
}
