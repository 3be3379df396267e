//! Sums of exponentials that neither overflow nor turn -inf into NaN.

use crate::{Compound, Dims, Graph, NodeId, Unary};

impl Graph {
    /// `ln Σ exp(x)`. Where every term is -inf, so is the result, and its gradient is zero.
    pub fn log_sum_exp(&mut self, x: NodeId, over: &Dims) -> NodeId {
        if over.is_empty() {
            return x;
        }
        let (shift, _, log_total) = self.shifted(x, over);
        self.add(log_total, shift)
    }

    /// `x - ln Σ exp(x)`, which keeps its precision under a large common offset.
    pub fn log_softmax(&mut self, x: NodeId, over: &Dims) -> NodeId {
        let (_, shifted, log_total) = self.shifted(x, over);
        self.sub(shifted, log_total)
    }

    /// The shift, `x` less the shift, and the log-sum-exp of that.
    fn shifted(&mut self, x: NodeId, over: &Dims) -> (NodeId, NodeId, NodeId) {
        let shift = self.safe_shift(x, over);
        let shifted = self.sub(x, shift);
        let terms = self.unary(Unary::Exp, shifted);
        let total = self.sum(terms, over);
        (shift, shifted, self.unary(Unary::Log, total))
    }

    /// What to take from `x` so that its largest element along `over` is 0. It has no gradient, and is
    /// 0 where that element is not finite.
    pub fn safe_shift(&mut self, x: NodeId, over: &Dims) -> NodeId {
        let top = self.max(x, over);
        let top = self.unary(Unary::FiniteOrZero, top);
        self.compound(Compound::Detach, top)
    }
}
