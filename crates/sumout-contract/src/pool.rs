//! The factor graph of an einsum, kept up to date as variables are eliminated.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Dims, Graph};

use crate::Factor;

/// The factors not yet used, indexed by variable.
#[derive(Default)]
pub(crate) struct Pool {
    factors: Vec<Option<Factor>>,
    users: FxHashMap<DimId, BTreeSet<usize>>,
    /// For each variable, how many factors it shares with each other one.
    shared: FxHashMap<DimId, BTreeMap<DimId, usize>>,
}

impl Pool {
    pub fn insert(&mut self, factor: Factor) {
        for &variable in factor.variables.iter() {
            self.users.entry(variable).or_default().insert(self.factors.len());
            let shared = self.shared.entry(variable).or_default();
            for &other in factor.variables.iter() {
                *shared.entry(other).or_default() += 1;
            }
        }
        self.factors.push(Some(factor));
    }

    pub fn into_factors(self) -> Vec<Factor> {
        self.factors.into_iter().flatten().collect()
    }

    /// Removes the factors that mention `variable`.
    pub fn take(&mut self, variable: DimId) -> Vec<Factor> {
        let mut taken = Vec::new();
        for at in self.users.remove(&variable).unwrap_or_default() {
            let factor = self.factors[at].take().expect("users lists live factors");
            for &other in factor.variables.without(&[variable]).iter() {
                self.users.entry(other).or_default().remove(&at);
                let shared = self.shared.entry(other).or_default();
                for neighbour in factor.variables.iter() {
                    match shared.get_mut(neighbour) {
                        Some(count) if *count > 1 => *count -= 1,
                        _ => {
                            shared.remove(neighbour);
                        }
                    }
                }
            }
            taken.push(factor);
        }
        taken
    }

    /// The variables that share a factor with `variable`, itself included.
    pub fn neighbours(&self, variable: DimId) -> Dims {
        self.shared.get(&variable).into_iter().flat_map(BTreeMap::keys).copied().collect()
    }

    /// The size of the table that eliminating `variable` would build. Counting stops at 64
    /// neighbours, far past the limit, so that a hub costs no more to rank than any other variable.
    pub fn width(&self, graph: &Graph, variable: DimId) -> u64 {
        let neighbours = self.shared.get(&variable).into_iter().flat_map(BTreeMap::keys);
        neighbours.take(64).map(|&dim| graph.typical_count(&[dim])).product::<f64>() as u64
    }
}
