//! Constructors of element-by-element nodes, which simplify as they build. Every simplification
//! here also holds for infinities and NaN, and none reorders a difference.
//!
//! ```text
//! before            after
//! x × 1 + 0         x
//! a - (-b)          a + b
//! ln(sigmoid(u))    -softplus(-u)
//! a[rows] / b       a[rows] × (1 / b)
//! ```

use crate::{Binary, Compound, DimId, Graph, NodeId, Op, Ty, Unary};

impl Graph {
    fn elementwise(&mut self, op: Op, args: &[NodeId], ty: Ty) -> NodeId {
        if let Some(lookup) = self.apply_to_tables(&op, args) {
            return lookup;
        }
        self.intern(op, args, self.dims_of(args), ty)
    }

    /// The argument of `node`, if `node` applies `function`.
    pub(crate) fn under(&self, function: Unary, node: NodeId) -> Option<NodeId> {
        (self[node].op == Op::Unary(function)).then(|| self[node].args[0])
    }

    /// Whether `node` is 1 - `x`.
    pub fn is_complement(&self, node: NodeId, x: NodeId) -> bool {
        self[node].op == Op::Binary(Binary::Sub)
            && self.as_constant(self[node].args[0]) == Some(1.0)
            && self[node].args[1] == x
    }

    /// `function(x)`.
    pub fn unary(&mut self, function: Unary, x: NodeId) -> NodeId {
        let ty = self[x].ty;
        if let Some(x) = self.as_constant(x) {
            return self.typed_constant(function.apply(x), ty);
        }
        let undone = match function {
            Unary::Neg | Unary::Not => self.under(function, x),
            // Besides saving work, this keeps a probability that underflows usable.
            Unary::Log => self.under(Unary::Exp, x),
            _ => None,
        };
        if let Some(inner) = undone {
            return inner;
        }
        if matches!(function, Unary::Abs | Unary::Square)
            && let Some(unsigned) = self.under(Unary::Neg, x)
        {
            return self.unary(function, unsigned);
        }
        // ln σ(u) and ln(1 - σ(u)) stay exact where σ itself rounds to 0 or 1.
        if function == Unary::Log
            && let Some(u) = self.under(Unary::Sigmoid, x)
        {
            let minus_u = self.neg(u);
            let softplus = self.compound(Compound::Softplus, minus_u);
            return self.neg(softplus);
        }
        if function == Unary::Log1p
            && let Some(p) = self.under(Unary::Neg, x)
            && let Some(u) = self.under(Unary::Sigmoid, p)
        {
            let softplus = self.compound(Compound::Softplus, u);
            return self.neg(softplus);
        }
        // Applied before a renaming, the function is shared by all renamings of its argument.
        if let Op::Rename { from, to } = self[x].op {
            let shared = self.unary(function, self[x].args[0]);
            return self.rename(shared, from, to);
        }
        self.elementwise(Op::Unary(function), &[x], ty)
    }

    /// `function(x)`.
    pub fn compound(&mut self, function: Compound, x: NodeId) -> NodeId {
        if matches!(function, Compound::Detach | Compound::Unlikely)
            && self.as_constant(x).is_some()
        {
            return x;
        }
        if function == Compound::Tangent && self.as_constant(x).is_some() {
            return self.constant(0.0);
        }
        let ty = if function == Compound::Unlikely { Ty::Bool } else { Ty::Float };
        self.elementwise(Op::Compound(function), &[x], ty)
    }

    /// `function(a, b)`, broadcast by name.
    pub fn binary(&mut self, function: Binary, a: NodeId, b: NodeId) -> NodeId {
        use Binary::{Add, And, Div, Mul, MulOrZero, Or, Sub};
        let ty = if function.is_logical() { Ty::Bool } else { Ty::Float };
        // A canonical order, with the wider argument first and a constant last. Then a + b and
        // b + a are one node, and the rules below need only look for a constant on the right.
        let rank = |node: NodeId| (self.as_constant(node).is_none(), self[node].dims.len(), node);
        let (a, b) = if function.commutes() && rank(a) < rank(b) { (b, a) } else { (a, b) };
        match (function, self.as_constant(a), self.as_constant(b)) {
            (_, Some(a), Some(b)) => return self.typed_constant(function.apply(a, b), ty),
            (Add | Sub | Or, _, Some(0.0)) | (Mul | MulOrZero | Div | And, _, Some(1.0)) => {
                return a;
            }
            (MulOrZero | And, _, Some(0.0)) | (Or, _, Some(1.0)) => return b,
            (Mul, _, Some(-1.0)) => return self.neg(a),
            (Sub, Some(0.0), _) => return self.neg(b),
            (MulOrZero, _, Some(factor)) if factor.is_finite() => return self.binary(Mul, a, b),
            _ => {}
        }
        match (function, self.under(Unary::Neg, b)) {
            (Sub, Some(negated)) => return self.add(a, negated),
            (Mul, _) if a == b => return self.unary(Unary::Square, a),
            (And | Or, _) if a == b => return a,
            // One division for the whole of a dimension that the divisor lacks.
            (Div, _) if self.as_constant(b).is_none() && !self[a].dims.within(&self[b].dims) => {
                let reciprocal = self.reciprocal(b);
                return self.mul(a, reciprocal);
            }
            _ => {}
        }
        self.elementwise(Op::Binary(function), &[a, b], ty)
    }

    /// `yes` where `condition` holds and `no` elsewhere.
    pub fn select(&mut self, condition: NodeId, yes: NodeId, no: NodeId) -> NodeId {
        if let Some(opposite) = self.under(Unary::Not, condition) {
            return self.select(opposite, no, yes);
        }
        match self.as_constant(condition) {
            Some(0.0) => no,
            Some(_) => yes,
            None if yes == no => yes,
            None => self.elementwise(Op::Select, &[condition, yes, no], self[yes].ty),
        }
    }

    /// `x` where `condition` holds and the number `other` elsewhere.
    pub fn select_or(&mut self, condition: NodeId, x: NodeId, other: f64) -> NodeId {
        let other = self.constant(other);
        self.select(condition, x, other)
    }

    /// `x` as a number.
    pub fn to_float(&mut self, x: NodeId) -> NodeId {
        match self.as_constant(x) {
            _ if self[x].ty == Ty::Float => x,
            Some(value) => self.constant(value),
            None => self.elementwise(Op::ToFloat, &[x], Ty::Float),
        }
    }

    /// The number `x` as a position along `dim`.
    pub fn to_index(&mut self, x: NodeId, dim: DimId) -> NodeId {
        if self[x].op == Op::ToFloat
            && let Op::Iota(source) = self[self[x].args[0]].op
            && self.same_size(source, dim)
        {
            return self[x].args[0];
        }
        self.elementwise(Op::ToIndex(dim), &[x], Ty::Index)
    }

    /// `function(x, number)`.
    pub fn with_number(&mut self, function: Binary, x: NodeId, number: f64) -> NodeId {
        let number = self.constant(number);
        self.binary(function, x, number)
    }

    /// `a + b`.
    pub fn add(&mut self, a: NodeId, b: NodeId) -> NodeId {
        self.binary(Binary::Add, a, b)
    }

    /// `a - b`.
    pub fn sub(&mut self, a: NodeId, b: NodeId) -> NodeId {
        self.binary(Binary::Sub, a, b)
    }

    /// `a × b`.
    pub fn mul(&mut self, a: NodeId, b: NodeId) -> NodeId {
        self.binary(Binary::Mul, a, b)
    }

    /// `a × b`, and 0 if either is.
    pub fn mul_or_zero(&mut self, a: NodeId, b: NodeId) -> NodeId {
        self.binary(Binary::MulOrZero, a, b)
    }

    /// `x × factor`.
    pub fn scale(&mut self, x: NodeId, factor: f64) -> NodeId {
        self.with_number(Binary::Mul, x, factor)
    }

    /// `-x`.
    pub fn neg(&mut self, x: NodeId) -> NodeId {
        self.unary(Unary::Neg, x)
    }

    /// `1 / x`.
    pub fn reciprocal(&mut self, x: NodeId) -> NodeId {
        let one = self.constant(1.0);
        self.binary(Binary::Div, one, x)
    }

    /// Whether `x` is neither infinite nor NaN.
    pub fn is_finite(&mut self, x: NodeId) -> NodeId {
        let magnitude = self.unary(Unary::Abs, x);
        self.with_number(Binary::Less, magnitude, f64::INFINITY)
    }
}
