//! Greedy grouping of a dependency graph into as few passes as it allows.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::tasks::{TaskId, Tasks};

/// Tasks that are scheduled as one, with the edges between such units.
pub(crate) struct Units {
    /// For each unit, the units that wait for it, each with whether it may share its pass.
    waiting: Vec<Vec<(usize, bool)>>,
    blockers: Vec<usize>,
}

impl Units {
    /// `shares(source, user)` says whether two tasks may be in one pass. If `from_the_end`, the
    /// edges are reversed, which makes [`Units::group`] put each unit as late as it can.
    pub fn new(
        tasks: &Tasks,
        units: &[Vec<TaskId>],
        from_the_end: bool,
        shares: impl Fn(TaskId, TaskId) -> bool,
    ) -> Self {
        let unit_of = index(units.iter());
        let mut this =
            Self { waiting: vec![Vec::new(); units.len()], blockers: vec![0; units.len()] };
        for (unit, members) in units.iter().enumerate() {
            for &user in members {
                for source in tasks.prerequisites(user) {
                    let Some(&other) = unit_of.get(&source).filter(|&&other| other != unit) else {
                        continue;
                    };
                    let (first, second) = if from_the_end { (unit, other) } else { (other, unit) };
                    this.waiting[first].push((second, shares(source, user)));
                    this.blockers[second] += 1;
                }
            }
        }
        this
    }

    /// Opens a pass for the least class that has a ready unit, fills it with all that can join, and
    /// repeats. So the passes of the greatest classes, the costly ones, come out as full as
    /// possible. `joins(pass so far, unit)` may turn a unit away until the next pass.
    pub fn group<C: Ord + Copy>(
        mut self,
        class: impl Fn(usize) -> C,
        mut joins: impl FnMut(&[usize], usize) -> bool,
    ) -> Vec<(C, Vec<usize>)> {
        let mut ready: BTreeMap<C, BTreeSet<usize>> = BTreeMap::new();
        for unit in (0..self.blockers.len()).filter(|&unit| self.blockers[unit] == 0) {
            ready.entry(class(unit)).or_default().insert(unit);
        }
        let mut passes = Vec::new();
        while let Some((current, mut queue)) = ready.pop_first() {
            let mut pass = Vec::new();
            let mut freed_later = Vec::new();
            while let Some(unit) = queue.pop_first() {
                if !joins(&pass, unit) {
                    ready.entry(current).or_default().insert(unit);
                    continue;
                }
                pass.push(unit);
                for &(next, shares) in &self.waiting[unit] {
                    if shares && class(next) == current {
                        self.blockers[next] -= 1;
                        queue.extend((self.blockers[next] == 0).then_some(next));
                    } else {
                        freed_later.push(next);
                    }
                }
            }
            for next in freed_later {
                self.blockers[next] -= 1;
                if self.blockers[next] == 0 {
                    ready.entry(class(next)).or_default().insert(next);
                }
            }
            passes.push((current, pass));
        }
        assert!(self.blockers.iter().all(|&count| count == 0), "units have no cycles");
        passes
    }
}

/// The position of the group that holds each task.
pub(crate) fn index<'a>(groups: impl Iterator<Item = &'a Vec<TaskId>>) -> FxHashMap<TaskId, usize> {
    groups
        .enumerate()
        .flat_map(|(at, members)| members.iter().map(move |&task| (task, at)))
        .collect()
}

/// `members` with prerequisites first, and otherwise in the order of their nodes.
pub(crate) fn in_order(tasks: &Tasks, members: &[TaskId]) -> Vec<TaskId> {
    let mut members = members.to_vec();
    members.sort_by_key(|&task| (tasks[task].node, task));
    let units: Vec<Vec<TaskId>> = members.iter().map(|&task| vec![task]).collect();
    let passes = Units::new(tasks, &units, false, |_, _| true).group(|_| (), |_, _| true);
    passes.into_iter().flat_map(|(_, pass)| pass).map(|unit| members[unit]).collect()
}
