//! Constructors of reductions, which move as much work as they can out of the loop.
//!
//! ```text
//! before                             after
//! Sum<rows>(x[rows] × a + b)         Sum<rows>(x) × a + size(rows) × b
//! Sum<k>(x[rows, k] × w[k, cols])    one Contract<k>(x, w), with no product stored
//! ```

use crate::{Binary, DimId, Dims, Graph, MatrixOp, NodeId, Op, Reduction, Ty, Unary};

/// How deep a sum looks into its argument, which bounds both recursion and duplicated work.
const LOOKAHEAD: u32 = 12;

impl Graph {
    /// The sum of `x` over `over`.
    pub fn sum(&mut self, x: NodeId, over: &Dims) -> NodeId {
        let mut total = self.sum_present(x, over, LOOKAHEAD);
        for &missing in over.without(&self[x].dims).iter() {
            let size = self.size(missing);
            total = self.mul_or_zero(total, size);
        }
        total
    }

    /// The sum over those of `over` that `x` has.
    fn sum_present(&mut self, x: NodeId, over: &Dims, depth: u32) -> NodeId {
        let over = over.intersection(&self[x].dims);
        if over.is_empty() {
            return x;
        }
        let args = self[x].args.clone();
        match self[x].op {
            _ if depth == 0 => {}
            Op::Unary(Unary::Neg) => {
                let total = self.sum_present(args[0], &over, depth - 1);
                return self.neg(total);
            }
            Op::Unary(Unary::Square) => return self.contract(Binary::Mul, args[0], args[0], &over),
            Op::Binary(product @ (Binary::Mul | Binary::MulOrZero)) => {
                // Each factor is first summed over the dimensions that only it has.
                let shared =
                    over.intersection(&self[args[0]].dims).intersection(&self[args[1]].dims);
                let unshared = over.without(&shared);
                let a = self.sum_present(args[0], &unshared, depth - 1);
                let b = self.sum_present(args[1], &unshared, depth - 1);
                // An empty sum is 0, even times an infinite factor that has been taken out of it.
                let may_be_empty =
                    unshared.iter().any(|&dim| self.fixed_size(dim).is_none_or(|size| size == 0));
                let product = if may_be_empty { Binary::MulOrZero } else { product };
                return self.contract(product, a, b, &shared);
            }
            // Vectors that share a factor are added up before they are solved for.
            Op::Matrix(function @ MatrixOp::Solve { .. }, square) => {
                let vectors = over.without(&self[args[0]].dims).without(&square.sides());
                if !vectors.is_empty() {
                    let total = self.sum_present(args[1], &vectors, depth - 1);
                    let solved = self.matrix(function, square, &[args[0], total]);
                    return self.sum_present(solved, &over.without(&vectors), depth - 1);
                }
            }
            Op::Binary(Binary::Add) if self.is_best_summed_apart(x, &over) => {
                let a = self.sum_term(args[0], &over, depth - 1);
                let b = self.sum_term(args[1], &over, depth - 1);
                return self.add(a, b);
            }
            _ => {}
        }
        self.reduce(Reduction::Sum, x, over)
    }

    /// The sum over all of `over` of one term of an addition, which may lack some of them.
    fn sum_term(&mut self, term: NodeId, over: &Dims, depth: u32) -> NodeId {
        let part = self.sum_present(term, over, depth);
        self.sum(part, &over.without(&self[term].dims))
    }

    /// Whether the two terms of the addition `x` are cheaper to sum separately.
    fn is_best_summed_apart(&self, x: NodeId, over: &Dims) -> bool {
        let terms = &self[x].args;
        let has_log = terms.iter().any(|&term| self.under(Unary::Log, term).is_some());
        self[terms[0]].dims != self[terms[1]].dims
            || terms.iter().any(|&term| self.is_outer_product(term))
            || (has_log && *over == self[x].dims)
    }

    /// Whether `x` is a product that is wider than both its factors, and so is best never built.
    fn is_outer_product(&self, x: NodeId) -> bool {
        matches!(self[x].op, Op::Binary(Binary::Mul | Binary::MulOrZero))
            && self[x].args.iter().all(|&arg| self[arg].dims != self[x].dims)
    }

    fn reduce(&mut self, reduction: Reduction, x: NodeId, over: Dims) -> NodeId {
        let dims = self[x].dims.without(&over);
        let op = Op::Reduce(reduction, over);
        if let Some(lookup) = self.apply_to_tables(&op, &[x]) {
            return lookup;
        }
        self.intern(op, &[x], dims, Ty::Float)
    }

    /// Sums `product(a, b)` over dimensions that both have.
    fn contract(&mut self, product: Binary, a: NodeId, b: NodeId, over: &Dims) -> NodeId {
        if over.is_empty() {
            return self.binary(product, a, b);
        }
        let dims = self.dims_of(&[a, b]).without(over);
        self.intern(Op::Contract(product, over.clone()), &[a.min(b), a.max(b)], dims, Ty::Float)
    }

    /// The largest element of `x` along `over`; -inf along an empty dimension that `x` has.
    pub fn max(&mut self, x: NodeId, over: &Dims) -> NodeId {
        let present = over.intersection(&self[x].dims);
        if present.is_empty() { x } else { self.reduce(Reduction::Max, x, present) }
    }

    /// The first position along `dim` at which `x` is largest.
    pub fn argmax(&mut self, x: NodeId, dim: DimId) -> NodeId {
        let along = Dims::one(dim);
        let top = self.max(x, &along);
        let is_top = self.binary(Binary::Equal, x, top);
        let position = self.iota(dim);
        let position = self.to_float(position);
        // The smallest position is the largest negated one.
        let negated = self.neg(position);
        let candidates = self.select_or(is_top, negated, f64::NEG_INFINITY);
        let earliest = self.max(candidates, &along);
        let first = self.neg(earliest);
        self.to_index(first, dim)
    }

    /// Whether `condition` holds anywhere along `over`.
    pub fn any(&mut self, condition: NodeId, over: &Dims) -> NodeId {
        let hits = self.to_float(condition);
        let hits = self.sum(hits, over);
        let zero = self.constant(0.0);
        self.binary(Binary::Less, zero, hits)
    }

    /// At how many of its elements `condition`, a bool or a number that is 0 or 1, holds.
    pub fn count_true(&mut self, condition: NodeId) -> NodeId {
        let hits = self.to_float(condition);
        let all = self[hits].dims.clone();
        self.sum(hits, &all)
    }

    /// The sum of `terms`, regrouped so that narrow terms meet before they are broadcast.
    pub fn add_all(&mut self, terms: &[NodeId]) -> NodeId {
        let mut pending: Vec<(NodeId, u32)> = terms.iter().map(|&term| (term, LOOKAHEAD)).collect();
        let mut parts = Vec::new();
        while let Some((term, depth)) = pending.pop() {
            match (&self[term].op, &self[term].args[..]) {
                (Op::Binary(Binary::Add), &[a, b]) if depth > 0 && self[a].dims != self[b].dims => {
                    pending.extend([(a, depth - 1), (b, depth - 1)]);
                }
                _ => parts.push(term),
            }
        }
        parts.sort_by(|&a, &b| {
            let a_dims = &self[a].dims;
            let b_dims = &self[b].dims;
            let width = self.typical_count(a_dims).total_cmp(&self.typical_count(b_dims));
            width.then_with(|| (a_dims, a).cmp(&(b_dims, b)))
        });
        let groups: Vec<&[NodeId]> =
            parts.chunk_by(|&a, &b| self[a].dims == self[b].dims).collect();
        let mut total = self.constant(0.0);
        for group in groups {
            let subtotal = self.add_pairwise(group);
            total = self.add(total, subtotal);
        }
        total
    }

    /// A balanced tree, whose rounding error grows with the logarithm of the count.
    fn add_pairwise(&mut self, terms: &[NodeId]) -> NodeId {
        if let [only] = terms {
            return *only;
        }
        let (left, right) = terms.split_at(terms.len() / 2);
        let left = self.add_pairwise(left);
        let right = self.add_pairwise(right);
        self.add(left, right)
    }
}
