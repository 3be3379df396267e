//! Greedy grouping of a dependency graph into as few batches as it allows.
//!
//! A unit is a set of tasks that is scheduled as one: a recurrence, or a single task.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::table::Tasks;
use super::task::TaskId;

/// Where a unit goes if several batches could take it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Placement {
    Earliest,
    /// Batches are then filled from the last to the first.
    Latest,
}

/// Units with one key that run together.
pub(crate) struct Batch<K> {
    pub key: K,
    pub units: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Edge {
    waiting_unit: u32,
    may_share_batch: bool,
}

/// The edges between units.
pub(crate) struct Dependencies {
    placement: Placement,
    edges: Vec<SmallVec<[Edge; 2]>>,
    /// For each unit, how many edges it still waits for.
    blockers: Vec<u32>,
}

impl Dependencies {
    /// `may_share(source, user)` says whether two tasks may be in one batch.
    pub fn new(
        tasks: &Tasks,
        units: &[impl AsRef<[TaskId]>],
        placement: Placement,
        may_share: impl Fn(TaskId, TaskId) -> bool,
    ) -> Self {
        let count = units.iter().map(|members| members.as_ref().len()).sum();
        let mut unit_of: FxHashMap<TaskId, u32> = FxHashMap::default();
        unit_of.reserve(count);
        for (unit, members) in (0..).zip(units) {
            unit_of.extend(members.as_ref().iter().map(|&task| (task, unit)));
        }
        let mut edges: Vec<SmallVec<[Edge; 2]>> = vec![SmallVec::new(); units.len()];
        let mut blockers: Vec<u32> = vec![0; units.len()];
        for (unit, members) in (0..).zip(units) {
            for &user in members.as_ref() {
                for source in tasks.prerequisites(user) {
                    let Some(&other) = unit_of.get(&source).filter(|&&other| other != unit) else {
                        continue;
                    };
                    let (first, waiting_unit) = match placement {
                        Placement::Earliest => (other, unit),
                        Placement::Latest => (unit, other),
                    };
                    let may_share_batch = may_share(source, user);
                    edges[first as usize].push(Edge { waiting_unit, may_share_batch });
                    blockers[waiting_unit as usize] += 1;
                }
            }
        }
        Self { placement, edges, blockers }
    }

    /// The batches, in running order.
    ///
    /// Opens a batch for the least key that has a ready unit, fills it with all that can join, and
    /// repeats. So the batches of the greatest keys come out as full as possible.
    /// `joins(batch so far, unit)` may turn a unit away until the next batch.
    pub fn batches<K: Ord + Copy>(
        mut self,
        key_of: impl Fn(usize) -> K,
        mut joins: impl FnMut(&[usize], usize) -> bool,
    ) -> Vec<Batch<K>> {
        let mut ready: BTreeMap<K, BTreeSet<usize>> = BTreeMap::new();
        for unit in (0..self.blockers.len()).filter(|&unit| self.blockers[unit] == 0) {
            ready.entry(key_of(unit)).or_default().insert(unit);
        }
        let mut batches: Vec<Batch<K>> = Vec::new();
        while let Some((key, mut queue)) = ready.pop_first() {
            let mut units: Vec<usize> = Vec::new();
            let mut freed_afterwards: Vec<usize> = Vec::new();
            while let Some(unit) = queue.pop_first() {
                if !joins(&units, unit) {
                    ready.entry(key).or_default().insert(unit);
                    continue;
                }
                units.push(unit);
                for &Edge { waiting_unit, may_share_batch } in &self.edges[unit] {
                    let waiting_unit = waiting_unit as usize;
                    if !may_share_batch || key_of(waiting_unit) != key {
                        freed_afterwards.push(waiting_unit);
                        continue;
                    }
                    self.blockers[waiting_unit] -= 1;
                    if self.blockers[waiting_unit] == 0 {
                        queue.insert(waiting_unit);
                    }
                }
            }
            for unit in freed_afterwards {
                self.blockers[unit] -= 1;
                if self.blockers[unit] == 0 {
                    ready.entry(key_of(unit)).or_default().insert(unit);
                }
            }
            batches.push(Batch { key, units });
        }
        assert!(self.blockers.iter().all(|&count| count == 0), "units have no cycles");
        if self.placement == Placement::Latest {
            batches.reverse();
        }
        batches
    }
}

/// The position of the group that holds each task.
pub(crate) fn group_of_each(groups: &[impl AsRef<[TaskId]>]) -> FxHashMap<TaskId, usize> {
    let mut positions: FxHashMap<TaskId, usize> = FxHashMap::default();
    for (at, members) in groups.iter().enumerate() {
        positions.extend(members.as_ref().iter().map(|&task| (task, at)));
    }
    positions
}

/// `members` with prerequisites first, and otherwise in the order of their nodes.
pub(crate) fn in_order(tasks: &Tasks, members: &[TaskId]) -> Vec<TaskId> {
    let mut units: Vec<[TaskId; 1]> = members.iter().map(|&task| [task]).collect();
    units.sort_by_key(|&[task]| (tasks[task].node, task));
    let dependencies = Dependencies::new(tasks, &units, Placement::Earliest, |_, _| true);
    let batches = dependencies.batches(|_| (), |_, _| true);
    batches.into_iter().flat_map(|batch| batch.units).map(|unit| units[unit][0]).collect()
}
