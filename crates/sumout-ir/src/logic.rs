//! Constructors of conditions.

use crate::{Binary, DimId, Graph, NodeId, Op, Ty, Unary};

impl Graph {
    /// The constant true or false.
    pub fn truth(&mut self, holds: bool) -> NodeId {
        self.typed_constant(holds.into(), Ty::Bool)
    }

    /// Whether `condition` is the constant true.
    pub fn always(&self, condition: NodeId) -> bool {
        self.as_constant(condition) == Some(1.0)
    }

    /// Where `condition` does not hold.
    pub fn not(&mut self, condition: NodeId) -> NodeId {
        self.unary(Unary::Not, condition)
    }

    /// Where all of `conditions` hold.
    pub fn all_of(&mut self, conditions: &[NodeId]) -> NodeId {
        let always = self.truth(true);
        conditions.iter().fold(always, |all, &one| self.binary(Binary::And, all, one))
    }

    /// Where any of `conditions` holds.
    pub fn any_of(&mut self, conditions: &[NodeId]) -> NodeId {
        let never = self.truth(false);
        conditions.iter().fold(never, |any, &one| self.binary(Binary::Or, any, one))
    }

    /// Where `condition` holds at some position of all its dimensions but `kept`.
    pub fn anywhere_but(&mut self, condition: NodeId, kept: &[DimId]) -> NodeId {
        let others = self[condition].dims.without(kept);
        if others.is_empty() { condition } else { self.any(condition, &others) }
    }

    /// Where `x` is above 0.
    pub fn is_positive(&mut self, x: NodeId) -> NodeId {
        let zero = self.constant(0.0);
        self.binary(Binary::Less, zero, x)
    }

    /// The number `x`, which is 0 or 1, as an index.
    pub fn to_binary_index(&mut self, x: NodeId) -> NodeId {
        let is_one = self.is_positive(x);
        let [zero, one] = [0.0, 1.0].map(|index| self.typed_constant(index, Ty::Index));
        self.select(is_one, one, zero)
    }

    /// Whether `node` is a placeholder.
    pub fn is_placeholder(&self, node: NodeId) -> bool {
        matches!(self[node].op, Op::Placeholder(_))
    }

    /// Where `x` is not NaN.
    pub fn is_number(&mut self, x: NodeId) -> NodeId {
        if self[x].ty == Ty::Float { self.binary(Binary::Equal, x, x) } else { self.truth(true) }
    }

    /// The conditions that `conditions` are made of by `and`.
    pub fn conjuncts(&self, conditions: &[NodeId]) -> Vec<NodeId> {
        let mut conjuncts = Vec::new();
        let mut pending: Vec<NodeId> = conditions.iter().rev().copied().collect();
        while let Some(condition) = pending.pop() {
            match self[condition].op {
                Op::Binary(Binary::And) => pending.extend(self[condition].args.iter().rev()),
                _ if self.always(condition) || conjuncts.contains(&condition) => {}
                _ => conjuncts.push(condition),
            }
        }
        conjuncts
    }

    /// Whether `condition` holds at the positions of some dimension that are below a length.
    pub fn is_below_length(&self, condition: NodeId) -> bool {
        let args = &self[condition].args;
        if self[condition].op != Op::Binary(Binary::Less) || self[args[0]].op != Op::ToFloat {
            return false;
        }
        let position = &self[self[args[0]].args[0]];
        matches!(position.op, Op::Iota(dim) if !self[args[1]].dims.has(dim))
    }

    /// What `condition` tests for NaN, if it is such a test.
    pub fn tested_for_nan(&self, condition: NodeId) -> Option<NodeId> {
        let args = &self[condition].args;
        (self[condition].op == Op::Binary(Binary::Equal) && args[0] == args[1]).then(|| args[0])
    }
}
