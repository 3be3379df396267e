//! Ways to sum one variable out of some log terms.

use sumout_ir::{Binary, Dims, Graph, NodeId, Op, Unary};

use crate::{Elimination, Factor};

/// Underflow loses less than 1e-38 of each term, which is nothing beside a total above this.
const SAFE_TOTAL: f64 = 1e-25;
/// A product of two tables is worth it when each is this many times smaller than their join.
const SAVING: f64 = 3.0;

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
        match cases(graph, &terms, &table.variables) {
            Some((mask, kept, masked)) => {
                let unmasked = graph.unary(Unary::Not, mask);
                let [kept, masked] = [(kept, mask), (masked, unmasked)].map(|(terms, counts)| {
                    self.sum_terms(graph, &terms, over, counts, &table.variables)
                });
                graph.select(mask, kept, masked)
            }
            None => {
                let always = graph.typed_constant(1.0, sumout_ir::Ty::Bool);
                self.sum_terms(graph, &terms, over, always, &table.variables)
            }
        }
    }

    /// The result matters only where `counts` holds.
    fn sum_terms(
        &mut self,
        graph: &mut Graph,
        terms: &[NodeId],
        over: &Dims,
        counts: NodeId,
        variables: &Dims,
    ) -> NodeId {
        let is_weighted = terms.iter().any(|term| self.weights.contains_key(term));
        let groups = self.misspeculations.as_ref().and_then(|_| {
            halves(graph, terms, over).or_else(|| is_weighted.then(|| vec![terms.to_vec()]))
        });
        let Some(groups) = groups else {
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
            // One shift for all of a transition matrix keeps the next message a plain total.
            let is_table = is_weighted && graph[log].dims.within(variables);
            let (own, shift) = exponentials(graph, log, if is_table { variables } else { over });
            let own = group
                .iter()
                .filter_map(|term| self.weights.get(term))
                .fold(own, |own, &weight| graph.mul(own, weight));
            product = graph.mul(product, own);
            parts.push(shift);
        }
        let total = graph.sum(product, over);
        parts.push(self.log_of_total(graph, total, counts, variables));
        graph.add_all(&parts)
    }

    /// The logarithm of a sum of weights of at most 1, with a doubt wherever that may have lost terms.
    pub(crate) fn log_of_total(
        &mut self,
        graph: &mut Graph,
        total: NodeId,
        counts: NodeId,
        variables: &Dims,
    ) -> NodeId {
        let is_small = graph.with_number(Binary::Less, total, SAFE_TOTAL);
        let is_small = graph.any(
            is_small,
            &variables.intersection(&graph[total].dims).without(&graph[counts].dims),
        );
        let is_unreliable = graph.binary(Binary::And, is_small, counts);
        let count = graph.to_float(is_unreliable);
        let log = graph.unary(Unary::Log, total);
        self.misspeculations
            .get_or_insert_default()
            .push(graph.sum(count, &graph[count].dims.clone()));
        self.totals.insert(log, total);
        log
    }

    /// `log` as weights of at most 1, and what is left of it, which lacks `over`. A total that was computed
    /// as a weight stays one, which spares a chain a logarithm and an exponential for each state and step.
    pub(crate) fn weighted(
        &self,
        graph: &mut Graph,
        log: NodeId,
        over: &Dims,
        depth: usize,
    ) -> (NodeId, NodeId) {
        let args = graph[log].args.clone();
        match (self.totals.get(&log), &graph[log].op) {
            _ if !graph[log].dims.meets(over) => (graph.constant(1.0), log),
            (Some(&total), _) => {
                let top = graph.safe_shift(total, over);
                let top = graph.with_number(Binary::Max, top, SAFE_TOTAL);
                (graph.binary(Binary::Div, total, top), graph.unary(Unary::Log, top))
            }
            (_, Op::Binary(Binary::Add)) if depth > 0 => {
                let [a, b] = [0, 1].map(|slot| self.weighted(graph, args[slot], over, depth - 1));
                (graph.mul(a.0, b.0), graph.add(a.1, b.1))
            }
            (_, Op::Select) if depth > 0 && !graph[args[0]].dims.meets(over) => {
                let [yes, no] =
                    [1, 2].map(|slot| self.weighted(graph, args[slot], over, depth - 1));
                (graph.select(args[0], yes.0, no.0), graph.select(args[0], yes.1, no.1))
            }
            _ => exponentials(graph, log, over),
        }
    }
}

/// exp(`log` - shift) and the shift, which is its maximum over `over`.
fn exponentials(graph: &mut Graph, log: NodeId, over: &Dims) -> (NodeId, NodeId) {
    if !graph[log].dims.meets(over) {
        return (graph.constant(1.0), log);
    }
    let shift = graph.safe_shift(log, over);
    let shifted = graph.sub(log, shift);
    (graph.unary(Unary::Exp, shifted), shift)
}

/// `terms` in two groups, if the sum of each is much smaller than the sum of all.
fn halves(graph: &Graph, terms: &[NodeId], over: &Dims) -> Option<Vec<Vec<NodeId>>> {
    let width = |term: &NodeId| graph.typical_count(&graph[*term].dims);
    let widest = *terms.iter().max_by(|a, b| width(a).total_cmp(&width(b)))?;
    let (first, second): (Vec<NodeId>, Vec<NodeId>) =
        terms.iter().partition(|&&term| graph[term].dims.within(&graph[widest].dims));
    let [a, b] = [&first, &second]
        .map(|group| group.iter().fold(Dims::default(), |all, &term| all.union(&graph[term].dims)));
    let join = graph.typical_count(&a.union(&b));
    [a, b]
        .iter()
        .all(|half| over.within(half) && SAVING * graph.typical_count(half) <= join)
        .then(|| vec![first, second])
}

/// A mask, the terms where it holds, and those where it does not. Taking the two apart spares a small
/// factor, such as a transition matrix, from being spread over all the mask's elements; it is done only
/// where the masked case is cheap.
fn cases(
    graph: &mut Graph,
    terms: &[NodeId],
    variables: &Dims,
) -> Option<(NodeId, Vec<NodeId>, Vec<NodeId>)> {
    let branches = |term: NodeId| {
        (graph[term].op == Op::Select).then(|| [0, 1, 2].map(|slot| graph[term].args[slot]))
    };
    let mask = terms.iter().find_map(|&term| {
        let [mask, kept, _] = branches(term)?;
        (!graph[mask].dims.meets(variables) && !graph[mask].dims.within(&graph[kept].dims))
            .then_some(mask)
    })?;
    let branch = |slot: usize| {
        terms
            .iter()
            .map(|&term| branches(term).filter(|own| own[0] == mask).map_or(term, |own| own[slot]))
            .collect::<Vec<_>>()
    };
    let [kept, masked] = [1, 2].map(branch);
    let [whole, rest] = [&kept, &masked].map(|terms| {
        graph.typical_count(
            &terms.iter().fold(Dims::default(), |all, &term| all.union(&graph[term].dims)),
        )
    });
    (2.0 * rest <= whole).then_some((mask, kept, masked))
}
