//! Sums of exponentials that neither overflow nor turn -inf into NaN.
//!
//! ```text
//! before   ln Σ exp(x)
//! after    m + ln Σ exp(x - m), where m is max(x), or 0 if that is not finite
//! ```

use crate::{Compound, Dims, Graph, NodeId, Unary};

/// The parts of a log-sum-exp of x.
struct Shifted {
    shift: NodeId,
    /// x less the shift.
    shifted: NodeId,
    /// The log-sum-exp of `shifted`.
    log_total: NodeId,
}

impl Graph {
    /// `ln Σ exp(x)`. Where every term is -inf, so is the result, and its gradient is zero.
    pub fn log_sum_exp(&mut self, x: NodeId, over: &Dims) -> NodeId {
        if over.is_empty() {
            return x;
        }
        let Shifted { shift, log_total, .. } = self.shifted(x, over);
        self.add(log_total, shift)
    }

    /// `x - ln Σ exp(x)`, which keeps its precision under a large common offset.
    pub fn log_softmax(&mut self, x: NodeId, over: &Dims) -> NodeId {
        let Shifted { shifted, log_total, .. } = self.shifted(x, over);
        self.sub(shifted, log_total)
    }

    fn shifted(&mut self, x: NodeId, over: &Dims) -> Shifted {
        let shift = self.safe_shift(x, over);
        let shifted = self.sub(x, shift);
        let terms = self.unary(Unary::Exp, shifted);
        let total = self.sum(terms, over);
        Shifted { shift, shifted, log_total: self.unary(Unary::Log, total) }
    }

    /// What to subtract from `x` so that its largest element along `over` is 0. It has no gradient,
    /// and is 0 where that element is not finite.
    pub fn safe_shift(&mut self, x: NodeId, over: &Dims) -> NodeId {
        let top = self.max(x, over);
        let top = self.unary(Unary::FiniteOrZero, top);
        self.compound(Compound::Detach, top)
    }
}
