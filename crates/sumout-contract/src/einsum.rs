//! Eliminates variables one at a time, always the one with the smallest table.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Dims, Graph, NodeId, Origin};

use crate::{Factor, Grouping, Link, Refusal, Ring};

/// The most joint values of the variables in one table, for each element of its plates.
pub const MOST_JOINT_VALUES: f64 = (1u64 << 28) as f64;

/// The elimination of one variable.
#[derive(Clone, Debug)]
pub struct Step {
    /// The variable.
    pub variable: DimId,
    /// The sum of the factors that mention it.
    pub table: Factor,
}

/// Eliminates variables and records the order.
#[derive(Clone, Debug)]
pub struct Elimination {
    ring: Ring,
    /// The chains that join variables from step to step.
    pub links: Vec<Link>,
    /// The lookup that nests one plate in another, if any does.
    pub grouping: Option<Grouping>,
    /// Each chain that has been eliminated, with its part of the steps.
    pub(crate) chains: Vec<(Vec<Link>, Range<usize>)>,
    /// Whom the nodes that eliminate each variable are attributed to.
    pub origins: FxHashMap<DimId, Origin>,
    /// If set, sums may take a shortcut that fails when factors conflict. Each that does adds the
    /// count of its elements that may have failed; the result is exact if all counts are 0.
    pub misspeculations: Option<Vec<NodeId>>,
    /// Log terms that shortcuts have as weights of at most 1, with those weights.
    pub(crate) weights: FxHashMap<NodeId, NodeId>,
    /// The logarithms of the totals that shortcuts have computed, with those totals.
    pub(crate) totals: FxHashMap<NodeId, NodeId>,
    /// If set, choices are random draws, with streams from this one on.
    pub first_stream: Option<u32>,
    /// What has been done so far.
    pub steps: Vec<Step>,
}

impl Elimination {
    /// An elimination with no steps yet.
    pub fn new(ring: Ring) -> Self {
        Self {
            ring,
            links: Vec::new(),
            grouping: None,
            misspeculations: None,
            weights: FxHashMap::default(),
            totals: FxHashMap::default(),
            first_stream: None,
            chains: Vec::new(),
            origins: FxHashMap::default(),
            steps: Vec::new(),
        }
    }

    /// The product of `factors` without the variables `eliminate`, element by element of the plates.
    ///
    /// Log terms are added before they are shifted by their maximum: shifting each factor by its
    /// own would lose everything when factors disagree by more than the exponent's range.
    pub fn einsum(
        &mut self,
        graph: &mut Graph,
        factors: Vec<Factor>,
        eliminate: &Dims,
    ) -> Result<Factor, Refusal> {
        let mut pool = Pool::default();
        factors.into_iter().for_each(|factor| pool.insert(factor));
        let mut widths: BTreeMap<DimId, u64> = BTreeMap::new();
        let mut queue: BTreeSet<(u64, DimId)> = BTreeSet::new();
        for &variable in eliminate.iter() {
            let width = pool.width(graph, variable);
            widths.insert(variable, width);
            queue.insert((width, variable));
        }
        while let Some((_, variable)) = queue.pop_first() {
            widths.remove(&variable);
            let table = pool.neighbours(variable);
            if graph.typical_count(&table) > MOST_JOINT_VALUES {
                return Err(Refusal::TooLarge { variable, table });
            }
            let message = self.eliminate(graph, &pool.take(variable), variable);
            pool.insert(message);
            for &neighbour in table.iter() {
                if let Some(width) = widths.get_mut(&neighbour) {
                    queue.remove(&(*width, neighbour));
                    *width = pool.width(graph, neighbour);
                    queue.insert((*width, neighbour));
                }
            }
        }
        Ok(product(graph, &pool.factors.into_iter().flatten().collect::<Vec<_>>()))
    }

    fn eliminate(&mut self, graph: &mut Graph, factors: &[Factor], variable: DimId) -> Factor {
        if let Some(origin) = self.origins.get(&variable) {
            graph.origin = origin.clone();
        }
        let table = product(graph, factors);
        let over = Dims::one(variable);
        let node = match self.ring {
            Ring::Sum => self.sum(graph, factors, &table, &over),
            Ring::Max => graph.max(table.node, &over),
        };
        let message = Factor {
            node,
            plates: table.plates.clone(),
            variables: table.variables.without(&over),
        };
        self.steps.push(Step { variable, table });
        message
    }
}

fn product(graph: &mut Graph, factors: &[Factor]) -> Factor {
    Factor {
        node: graph.add_all(&factors.iter().map(|factor| factor.node).collect::<Vec<_>>()),
        plates: factors.iter().flat_map(|factor| factor.plates.iter().copied()).collect(),
        variables: factors.iter().flat_map(|factor| factor.variables.iter().copied()).collect(),
    }
}

/// The factors not yet used, indexed by variable.
#[derive(Default)]
struct Pool {
    factors: Vec<Option<Factor>>,
    users: FxHashMap<DimId, BTreeSet<usize>>,
    /// For each variable, how many factors it shares with each other one.
    shared: FxHashMap<DimId, BTreeMap<DimId, usize>>,
}

impl Pool {
    fn insert(&mut self, factor: Factor) {
        for &variable in factor.variables.iter() {
            self.users.entry(variable).or_default().insert(self.factors.len());
            let shared = self.shared.entry(variable).or_default();
            factor.variables.iter().for_each(|&other| *shared.entry(other).or_default() += 1);
        }
        self.factors.push(Some(factor));
    }

    fn take(&mut self, variable: DimId) -> Vec<Factor> {
        let mut taken = Vec::new();
        for at in self.users.remove(&variable).unwrap_or_default() {
            let factor = self.factors[at].take().expect("users lists live factors");
            for &other in factor.variables.without(&[variable]).iter() {
                self.users.entry(other).or_default().remove(&at);
                let shared = self.shared.entry(other).or_default();
                for neighbour in factor.variables.iter() {
                    match shared.get_mut(neighbour) {
                        Some(count) if *count > 1 => *count -= 1,
                        _ => drop(shared.remove(neighbour)),
                    }
                }
            }
            taken.push(factor);
        }
        taken
    }

    fn neighbours(&self, variable: DimId) -> Dims {
        self.shared.get(&variable).into_iter().flat_map(BTreeMap::keys).copied().collect()
    }

    /// The size of the table that eliminating `variable` would build. Counting stops at 64
    /// neighbours, far past the limit, so that a hub costs no more to rank than any other variable.
    fn width(&self, graph: &Graph, variable: DimId) -> u64 {
        let neighbours = self.shared.get(&variable).into_iter().flat_map(BTreeMap::keys);
        neighbours.take(64).map(|&dim| graph.typical_count(&[dim])).product::<f64>() as u64
    }
}
