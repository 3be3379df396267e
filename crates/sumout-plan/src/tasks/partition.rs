//! Greedy grouping of a dependency graph into as few batches as it allows.
//!
//! A unit is a set of tasks that is scheduled as one: a recurrence, or a single task.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::positions::Positions;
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

#[derive(Clone, Copy, Default)]
struct Edge {
    waiting_unit: u32,
    may_share_batch: bool,
}

/// The edges between units.
pub(crate) struct Dependencies {
    placement: Placement,
    /// Those of each unit lie together.
    edges: Vec<Edge>,
    /// Where the edges of each unit start, and then where they all end.
    starts: Vec<u32>,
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
        let numbered = (0..).zip(units);
        let members =
            numbered.flat_map(|(unit, own)| own.as_ref().iter().map(move |&task| (task, unit)));
        let unit_of = Positions::new(members.clone());
        let for_each_edge = |visit: &mut dyn FnMut(usize, usize, [TaskId; 2])| {
            for (user, unit) in members.clone() {
                let unit = unit as usize;
                for source in tasks.prerequisites(user) {
                    let Some(other) = unit_of.get(source).filter(|&other| other != unit) else {
                        continue;
                    };
                    match placement {
                        Placement::Earliest => visit(other, unit, [source, user]),
                        Placement::Latest => visit(unit, other, [source, user]),
                    }
                }
            }
        };

        // The edges are counted first, so that one list of the right length holds them all.
        let mut starts: Vec<u32> = vec![0; units.len() + 1];
        let mut blockers: Vec<u32> = vec![0; units.len()];
        for_each_edge(&mut |first, waiting_unit, _| {
            starts[first] += 1;
            blockers[waiting_unit] += 1;
        });
        // Each start begins at the end of its unit's edges, and moves back as they are filled in.
        let mut count = 0;
        for start in &mut starts {
            count += *start;
            *start = count;
        }
        let mut edges = vec![Edge::default(); count as usize];
        for_each_edge(&mut |first, waiting_unit, [source, user]| {
            starts[first] -= 1;
            let may_share_batch = may_share(source, user);
            edges[starts[first] as usize] =
                Edge { waiting_unit: waiting_unit as u32, may_share_batch };
        });
        Self { placement, edges, starts, blockers }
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
                let own_edges = self.starts[unit] as usize..self.starts[unit + 1] as usize;
                for &Edge { waiting_unit, may_share_batch } in &self.edges[own_edges] {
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
