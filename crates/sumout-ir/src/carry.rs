//! Recurrences. Time is an ordinary dimension, so a loop body is ordinary nodes that have it. A
//! carry is the one node that looks at another step, and its `next` edge closes the only cycles.
//!
//! ```text
//! before[time] = Carry(0, next: total)    0 at the first step, then the previous total
//! total[time]  = before + x               the running sum of x
//! ```

use crate::{Binary, Dims, Graph, NodeId, Op, Time, Ty};

impl Graph {
    /// A value over `state` and time: `start` at the first step, and at each other step what
    /// [`Graph::bind`] names had at the step before.
    pub fn carry(&mut self, time: Time, start: NodeId, state: &Dims) -> NodeId {
        let dims = state.union(&self[start].dims).union(&[time.dim]);
        self.intern(Op::Carry(time, self.node_count() as u32), &[start], dims, self[start].ty)
    }

    /// Closes the loop of `carry`.
    pub fn bind(&mut self, carry: NodeId, next: NodeId) {
        assert!(self[next].dims.within(&self[carry].dims) && self[next].ty == self[carry].ty);
        self.next.insert(carry, next);
    }

    /// What `node` takes from the step before, if it is a bound carry.
    pub fn next_of(&self, node: NodeId) -> Option<NodeId> {
        self.next.get(&node).copied()
    }

    /// Everything that `node` reads: its arguments and, for a carry, its next value.
    pub fn sources(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self[node].args.iter().copied().chain(self.next_of(node))
    }

    /// The direction of `node`, if it is a carry.
    pub fn direction(&self, node: NodeId) -> Option<Time> {
        if let Op::Carry(time, _) = self[node].op { Some(time) } else { None }
    }

    /// Every carry, with its direction.
    pub fn carries(&self) -> impl Iterator<Item = (NodeId, Time)> {
        self.next.keys().filter_map(|&node| Some((node, self.direction(node)?)))
    }

    /// `x` at the first step of `time`, or zero if there are no steps. This is a sum, not a lookup,
    /// so that it can be taken one segment of time after another.
    pub fn at_first_step(&mut self, x: NodeId, time: Time) -> NodeId {
        let position = self.iota(time.dim);
        let size = self.size(time.dim);
        let position = self.to_float(position);
        let first = if time.backwards {
            self.with_number(Binary::Sub, size, 1.0)
        } else {
            self.constant(0.0)
        };
        let is_first = self.binary(Binary::Equal, position, first);
        debug_assert_eq!(self[x].ty, Ty::Float);
        let only_first = self.select_or(is_first, x, 0.0);
        self.sum(only_first, &Dims::one(time.dim))
    }

    /// The number that the bound `carry` would hold after the last step.
    pub fn after_last_step(&mut self, carry: NodeId) -> NodeId {
        let time = self.direction(carry).expect("only a carry has a last step");
        let next = self.next_of(carry).expect("the carry is bound");
        let start = self.to_float(self[carry].args[0]);
        let next = self.to_float(next);
        let last = self.at_first_step(next, time.reversed());
        let steps = self.size(time.dim);
        let empty = self.with_number(Binary::Equal, steps, 0.0);
        self.select(empty, start, last)
    }
}
