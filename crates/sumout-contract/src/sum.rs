//! Sums one variable out of some log terms. The exact way adds them into one table and takes its
//! log-sum-exp. The speculative way exponentiates two small tables and contracts them, so that the
//! large table is never built; it is wrong if the product underflows, which is counted.
//!
//! ```text
//! before        logsumexp<z>(f(rows, z) + g(z, words))
//! speculative   m + n + ln Contract<z>(exp(f - m), exp(g - n)), with m = max<z> f, n = max<z> g
//! ```
//!
//! Either way, a mask may first move outside the sum:
//!
//! ```text
//! before   logsumexp<z>(t + select(mask, f, 0))
//! after    select(mask, logsumexp<z>(t + f), logsumexp<z>(t))
//! ```

use sumout_ir::{Binary, Dims, Graph, NodeId, Op, Ty, Unary};

use crate::{Elimination, Factor};

/// Underflow loses less than 1e-38 of each term, which is nothing beside a total above this.
pub(crate) const SAFE_TOTAL: f64 = 1e-25;
/// A product of two tables is worth it when each is this many times smaller than their join.
const SAVING: f64 = 3.0;

/// A log term in the form ln(`weights`) + `shift`.
pub(crate) struct Weighted {
    /// At most 1.
    pub weights: NodeId,
    /// Constant along the variables that are being summed.
    pub shift: NodeId,
}

/// The terms of a sum, split by whether a mask holds.
struct MaskCases {
    mask: NodeId,
    /// The terms where the mask holds.
    kept: Vec<NodeId>,
    /// The terms where it does not.
    masked: Vec<NodeId>,
}

impl Elimination {
    /// ln Σ exp of `table`, the sum of `factors`, over `over`.
    pub(crate) fn sum(
        &mut self,
        graph: &mut Graph,
        factors: &[Factor],
        table: &Factor,
        over: &Dims,
    ) -> NodeId {
        let terms: Vec<NodeId> = factors.iter().map(|factor| factor.node).collect();
        let variables = &table.variables;
        let Some(MaskCases { mask, kept, masked }) = mask_cases(graph, &terms, variables) else {
            let always = graph.typed_constant(1.0, Ty::Bool);
            return self.sum_terms(graph, &terms, over, always, variables);
        };
        let not_mask = graph.unary(Unary::Not, mask);
        let kept = self.sum_terms(graph, &kept, over, mask, variables);
        let masked = self.sum_terms(graph, &masked, over, not_mask, variables);
        graph.select(mask, kept, masked)
    }

    /// ln Σ exp of the sum of `terms`. The result is used only where `is_used` holds.
    fn sum_terms(
        &mut self,
        graph: &mut Graph,
        terms: &[NodeId],
        over: &Dims,
        is_used: NodeId,
        variables: &Dims,
    ) -> NodeId {
        let is_weighted = terms.iter().any(|term| self.weights.contains_key(term));
        let groups =
            halves(graph, terms, over).or_else(|| is_weighted.then(|| vec![terms.to_vec()]));
        self.has_shortcut |= groups.is_some();
        let Some(groups) = groups.filter(|_| self.misspeculations.is_some()) else {
            let table = graph.add_all(terms);
            return graph.log_sum_exp(table, over);
        };
        // Each group is shifted by its own maximum, so the whole table is never exponentiated.
        let mut product = graph.constant(1.0);
        let mut parts = Vec::new();
        for group in groups {
            let logs: Vec<NodeId> =
                group.iter().copied().filter(|term| !self.weights.contains_key(term)).collect();
            let log = graph.add_all(&logs);
            // With one shift for a whole transition matrix, the next message is still a weight, and
            // needs no exp or ln.
            let is_table = is_weighted && graph[log].dims.within(variables);
            let shift_over = if is_table { variables } else { over };
            let Weighted { mut weights, shift } = exponentials(graph, log, shift_over);
            for &known in group.iter().filter_map(|term| self.weights.get(term)) {
                weights = graph.mul(weights, known);
            }
            product = graph.mul(product, weights);
            parts.push(shift);
        }
        let total = graph.sum(product, over);
        parts.push(self.log_of_total(graph, total, is_used, variables));
        graph.add_all(&parts)
    }

    /// The logarithm of a sum of weights of at most 1, with a misspeculation wherever that sum is
    /// used and is so small that it may have lost terms.
    pub(crate) fn log_of_total(
        &mut self,
        graph: &mut Graph,
        total: NodeId,
        is_used: NodeId,
        variables: &Dims,
    ) -> NodeId {
        let is_small = graph.with_number(Binary::Less, total, SAFE_TOTAL);
        let over = variables.intersection(&graph[total].dims).without(&graph[is_used].dims);
        let any_is_small = graph.any(is_small, &over);
        let is_unreliable = graph.binary(Binary::And, any_is_small, is_used);
        let is_unreliable = graph.to_float(is_unreliable);
        let log = graph.unary(Unary::Log, total);
        let count = graph.count_true(is_unreliable);
        self.misspeculations.get_or_insert_default().push(count);
        self.totals.insert(log, total);
        log
    }

    /// `log` as weights along `over`. A sum that was computed as a weight stays one, which spares a
    /// Markov chain a logarithm and an exponential for each state and step.
    pub(crate) fn weighted(
        &self,
        graph: &mut Graph,
        log: NodeId,
        over: &Dims,
        depth: usize,
    ) -> Weighted {
        if !graph[log].dims.meets(over) {
            return exponentials(graph, log, over);
        }
        if let Some(&total) = self.totals.get(&log) {
            let top = graph.safe_shift(total, over);
            let top = graph.with_number(Binary::Max, top, SAFE_TOTAL);
            let weights = graph.binary(Binary::Div, total, top);
            return Weighted { weights, shift: graph.unary(Unary::Log, top) };
        }
        let args = graph[log].args.clone();
        match graph[log].op {
            Op::Binary(Binary::Add) if depth > 0 => {
                let a = self.weighted(graph, args[0], over, depth - 1);
                let b = self.weighted(graph, args[1], over, depth - 1);
                let weights = graph.mul(a.weights, b.weights);
                Weighted { weights, shift: graph.add(a.shift, b.shift) }
            }
            Op::Select if depth > 0 && !graph[args[0]].dims.meets(over) => {
                let yes = self.weighted(graph, args[1], over, depth - 1);
                let no = self.weighted(graph, args[2], over, depth - 1);
                let weights = graph.select(args[0], yes.weights, no.weights);
                Weighted { weights, shift: graph.select(args[0], yes.shift, no.shift) }
            }
            _ => exponentials(graph, log, over),
        }
    }
}

/// `log` as weights, shifted by its maximum over `over`.
fn exponentials(graph: &mut Graph, log: NodeId, over: &Dims) -> Weighted {
    if !graph[log].dims.meets(over) {
        return Weighted { weights: graph.constant(1.0), shift: log };
    }
    let shift = graph.safe_shift(log, over);
    let shifted = graph.sub(log, shift);
    Weighted { weights: graph.unary(Unary::Exp, shifted), shift }
}

/// `terms` in two groups, if the sum of each is much smaller than the sum of all.
fn halves(graph: &Graph, terms: &[NodeId], over: &Dims) -> Option<Vec<Vec<NodeId>>> {
    let width = |term: &NodeId| graph.typical_count(&graph[*term].dims);
    let widest = *terms.iter().max_by(|a, b| width(a).total_cmp(&width(b)))?;
    let (first, second): (Vec<NodeId>, Vec<NodeId>) =
        terms.iter().partition(|&&term| graph[term].dims.within(&graph[widest].dims));
    let join = graph.typical_count(&graph.dims_of(terms));
    let is_worth_it = |half: &[NodeId]| {
        let dims = graph.dims_of(half);
        over.within(&dims) && SAVING * graph.typical_count(&dims) <= join
    };
    (is_worth_it(&first) && is_worth_it(&second)).then(|| vec![first, second])
}

/// `terms` taken apart by a mask, if the masked case is cheap. That spares a small factor, such as
/// a transition matrix, from being broadcast over all the mask's elements.
fn mask_cases(graph: &Graph, terms: &[NodeId], variables: &Dims) -> Option<MaskCases> {
    let as_select = |term: NodeId| match (&graph[term].op, &graph[term].args[..]) {
        (Op::Select, &[mask, yes, no]) => Some([mask, yes, no]),
        _ => None,
    };
    let mask = terms.iter().find_map(|&term| {
        let [mask, yes, _] = as_select(term)?;
        let widens = !graph[mask].dims.within(&graph[yes].dims);
        (widens && !graph[mask].dims.meets(variables)).then_some(mask)
    })?;
    let mut cases = MaskCases { mask, kept: Vec::new(), masked: Vec::new() };
    for &term in terms {
        let (kept, masked) = match as_select(term) {
            Some([own, yes, no]) if own == mask => (yes, no),
            _ => (term, term),
        };
        cases.kept.push(kept);
        cases.masked.push(masked);
    }
    let cost = |terms: &[NodeId]| graph.typical_count(&graph.dims_of(terms));
    (2.0 * cost(&cases.masked) <= cost(&cases.kept)).then_some(cases)
}
