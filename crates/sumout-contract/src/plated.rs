//! Plated elimination: tensor variable elimination (Obermeyer et al., ICML 2019).
//!
//! A variable inside a plate has one copy for each element, and the copies are independent given
//! the variables outside it. So the innermost plates go first: their variables are eliminated, and
//! the result is summed over those plates and passed outwards as one more factor.
//!
//! ```text
//! before   f(a) + g(a, z)[rows], with one z for each row
//! after    logsumexp<a>(f(a) + Sum<rows>(logsumexp<z>(g)))
//! ```

use std::collections::BTreeMap;

use sumout_ir::{Binary, DimId, Dims, Graph, NodeId};

use crate::{Elimination, Factor, Grouping, Link, Refusal, connected_groups};

/// The factors that are still to be eliminated, by their plates.
#[derive(Default)]
struct Levels(BTreeMap<(usize, Dims), Vec<Factor>>);

impl Levels {
    fn push(&mut self, plates: Dims, factor: Factor) {
        self.0.entry((plates.len(), plates)).or_default().push(factor);
    }

    /// The level with the most plates, and its factors.
    fn pop_innermost(&mut self) -> Option<(Dims, Vec<Factor>)> {
        let ((_, plates), factors) = self.0.pop_last()?;
        Some((plates, factors))
    }
}

impl Elimination {
    /// The grouping, if `plates` include its rows.
    pub(crate) fn grouping_of(&self, graph: &Graph, plates: &Dims) -> Option<Grouping> {
        self.grouping.filter(|grouping| grouping.covers(graph, plates))
    }

    /// `plates`, with the plate of groups if they are rows.
    fn nested(&self, graph: &Graph, plates: &Dims) -> Dims {
        match self.grouping_of(graph, plates) {
            Some(grouping) => plates.union(&[grouping.plate]),
            None => plates.clone(),
        }
    }

    /// The inverse of [`Elimination::nested`].
    fn declared(&self, graph: &Graph, plates: &Dims) -> Dims {
        match self.grouping_of(graph, plates) {
            Some(grouping) => plates.without(&[grouping.plate]),
            None => plates.clone(),
        }
    }

    /// Eliminates every variable of `factors`, where a variable has one copy for each element of
    /// `plates_of(variable)`. Returns one factor for each connected group, still over the plates
    /// that enclose the whole group. A speculative elimination first merges complements.
    pub fn plated(
        &mut self,
        graph: &mut Graph,
        mut factors: Vec<Factor>,
        plates_of: impl Fn(DimId) -> Dims,
    ) -> Result<Vec<Factor>, Refusal> {
        for factor in &mut factors {
            factor.node = self.merge_complements(graph, factor.node);
        }
        // A factor of 0 ties each Markov chain's state to the variables of its start and its step.
        let zero = graph.constant(0.0);
        for link in &self.links {
            factors.push(Factor {
                node: zero,
                plates: plates_of(link.state),
                variables: link.variables(),
            });
        }
        let mut levels = Levels::default();
        for factor in factors {
            levels.push(self.nested(graph, &factor.plates), factor);
        }

        let mut results: Vec<Factor> = Vec::new();
        while let Some((level, factors)) = levels.pop_innermost() {
            let declared = self.declared(graph, &level);
            let local = |factor: &Factor| -> Dims {
                let variables = factor.variables.iter().copied();
                variables.filter(|&variable| plates_of(variable) == declared).collect()
            };
            for group in connected_groups(factors, local) {
                let eliminate: Dims =
                    group.iter().flat_map(|factor| local(factor).to_vec()).collect();
                let message = self.eliminate_group(graph, group, &eliminate, &declared)?;
                if message.variables.is_empty() {
                    results.push(message);
                    continue;
                }
                // The message moves out to the plates of the variables that it still has.
                let outer: Dims = message
                    .variables
                    .iter()
                    .flat_map(|&variable| plates_of(variable).to_vec())
                    .collect();
                let outer = self.nested(graph, &outer);
                if outer.meets(&declared.without(&message.plates)) {
                    return Err(Refusal::TangledMarkovChain { variables: message.variables });
                }
                if outer == level {
                    return Err(Refusal::CrossedPlates { variables: message.variables });
                }
                let moved = self.move_out(graph, message, &outer);
                levels.push(outer, moved);
            }
        }
        Ok(results)
    }

    /// Eliminates the variables `eliminate` of one connected group in `plates`. If they include the
    /// state of a Markov chain, the result has lost the plate of time.
    fn eliminate_group(
        &mut self,
        graph: &mut Graph,
        group: Vec<Factor>,
        eliminate: &Dims,
        plates: &Dims,
    ) -> Result<Factor, Refusal> {
        let links: Vec<Link> =
            self.links.iter().filter(|link| eliminate.has(link.state)).cloned().collect();
        let Some(first) = links.first() else {
            let message = self.einsum(graph, group, eliminate)?;
            return Ok(Factor { plates: plates.clone(), ..message });
        };
        let plates = plates.without(&[first.time.dim]);
        let message = self.markov_chain(graph, group, eliminate, links)?;
        Ok(Factor { plates, ..message })
    }

    /// `message` summed over those of its plates that `outer` lacks. Rows add into their groups.
    pub fn move_out(&self, graph: &mut Graph, message: Factor, outer: &Dims) -> Factor {
        let summed = message.plates.without(outer);
        let plates = self.declared(graph, outer);
        let joins_groups =
            |grouping: &Grouping| plates.has(grouping.plate) && !message.plates.has(grouping.plate);
        let grouping = self.grouping.filter(joins_groups);
        let variables = message.variables.clone();
        Factor { node: self.total_over(graph, message, &summed, grouping), plates, variables }
    }

    /// The sum of `terms` over `summed`, into the groups of `grouping` if there is one.
    pub(crate) fn total_over(
        &self,
        graph: &mut Graph,
        terms: Factor,
        summed: &Dims,
        grouping: Option<Grouping>,
    ) -> NodeId {
        let Factor { node, variables, .. } = terms;
        let total = |graph: &mut Graph, rows: NodeId| match grouping {
            Some(Grouping { plate, index }) => graph.scatter(rows, &[plate], &[index], summed),
            None => graph.sum(rows, summed),
        };
        let rough = total(graph, node);
        if !self.centres_rows || variables.is_empty() || !graph[node].dims.meets(summed) {
            return rough;
        }
        let top = graph.max(rough, &variables);
        let mut is_best = graph.binary(Binary::Equal, rough, top);
        if let Some(Grouping { plate, index }) = grouping {
            is_best = graph.gather(is_best, plate, index);
        }
        let at_best = graph.select_or(is_best, node, f64::NEG_INFINITY);
        let centre = graph.safe_shift(at_best, &variables);
        let centred = graph.sub(node, centre);
        total(graph, centred)
    }
}
