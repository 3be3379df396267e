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
                let (kept, masked) = (
                    self.sum_terms(graph, &kept, over, Some(mask)),
                    graph.log_sum_exp(masked, over),
                );
                graph.select(mask, kept, masked)
            }
            None => self.sum_terms(graph, &terms, over, None),
        }
    }

    fn sum_terms(
        &mut self,
        graph: &mut Graph,
        terms: &[NodeId],
        over: &Dims,
        mask: Option<NodeId>,
    ) -> NodeId {
        let Some((doubts, halves)) =
            self.doubts.as_mut().and_then(|doubts| Some((doubts, halves(graph, terms, over)?)))
        else {
            let table = graph.add_all(terms);
            return graph.log_sum_exp(table, over);
        };
        // Each half is shifted by its own maximum, so the table is never exponentiated.
        let [(a, a_shift), (b, b_shift)] = halves.map(|half| {
            let shift = graph.safe_shift(half, over);
            let shifted = graph.sub(half, shift);
            (graph.unary(Unary::Exp, shifted), shift)
        });
        let products = graph.mul(a, b);
        let total = graph.sum(products, over);
        let is_small = graph.with_number(Binary::Less, total, SAFE_TOTAL);
        let is_doubtful = mask.map_or(is_small, |mask| graph.binary(Binary::And, is_small, mask));
        let count = graph.to_float(is_doubtful);
        doubts.push(graph.sum(count, &graph[count].dims.clone()));
        let log = graph.unary(Unary::Log, total);
        graph.add_all(&[log, a_shift, b_shift])
    }
}

/// The sums of two groups of `terms`, if each is much smaller than the sum of all.
fn halves(graph: &mut Graph, terms: &[NodeId], over: &Dims) -> Option<[NodeId; 2]> {
    let width = |term: &NodeId| graph.typical_count(&graph[*term].dims);
    let widest = *terms.iter().max_by(|a, b| width(a).total_cmp(&width(b)))?;
    let (first, second): (Vec<NodeId>, Vec<NodeId>) =
        terms.iter().partition(|&&term| graph[term].dims.within(&graph[widest].dims));
    let [a, b] = [first, second].map(|group| graph.add_all(&group));
    let join = graph.typical_count(&graph[a].dims.union(&graph[b].dims));
    [a, b]
        .iter()
        .all(|&half| {
            over.within(&graph[half].dims)
                && SAVING * graph.typical_count(&graph[half].dims) <= join
        })
        .then_some([a, b])
}

/// A mask, the terms where it holds, and their sum where it does not. Taking the two apart spares a
/// small factor, such as a transition matrix, from being spread over all the mask's elements; it is
/// done only where the masked case is cheap.
fn cases(
    graph: &mut Graph,
    terms: &[NodeId],
    variables: &Dims,
) -> Option<(NodeId, Vec<NodeId>, NodeId)> {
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
    let [whole, masked] = [&kept, &masked].map(|terms| graph.add_all(terms));
    (2.0 * graph.typical_count(&graph[masked].dims) <= graph.typical_count(&graph[whole].dims))
        .then_some((mask, kept, masked))
}
