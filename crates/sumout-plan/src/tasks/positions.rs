//! Where each task stands in a list.

use rustc_hash::FxHashMap;

use super::task::TaskId;

/// A table over a range of ids is used if at least one in this many has a position.
const SPARSEST: usize = 4;

/// In such a table, a task that has no position.
const NOWHERE: u32 = u32::MAX;

/// A position for each of some tasks. Those of a long region have neighbouring ids, and a table over
/// their range is smaller and quicker than a hash map.
pub(crate) enum Positions {
    Dense { first: usize, table: Vec<u32> },
    Sparse(FxHashMap<TaskId, u32>),
}

impl Default for Positions {
    fn default() -> Self {
        Self::Sparse(FxHashMap::default())
    }
}

impl Positions {
    pub fn new(entries: impl Iterator<Item = (TaskId, u32)> + Clone) -> Self {
        let mut count = 0;
        let mut first = usize::MAX;
        let mut end = 0;
        for (task, _) in entries.clone() {
            count += 1;
            first = first.min(task.index());
            end = end.max(task.index() + 1);
        }
        let len = end.saturating_sub(first);
        if len > SPARSEST * count {
            let mut map = FxHashMap::default();
            map.reserve(count);
            map.extend(entries);
            return Self::Sparse(map);
        }
        let mut table = vec![NOWHERE; len];
        for (task, position) in entries {
            table[task.index() - first] = position;
        }
        Self::Dense { first, table }
    }

    pub fn get(&self, task: TaskId) -> Option<usize> {
        let position = match self {
            Self::Dense { first, table } => *table.get(task.index().checked_sub(*first)?)?,
            Self::Sparse(map) => *map.get(&task)?,
        };
        (position != NOWHERE).then_some(position as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_and_far_tasks_are_found_and_no_others() {
        for ids in [&[][..], &[7, 5, 8], &[90, 5, 40]] {
            let positions = Positions::new(ids.iter().copied().map(TaskId::new).zip(0..));
            for id in 0..100 {
                assert_eq!(positions.get(TaskId::new(id)), ids.iter().position(|&own| own == id));
            }
        }
    }
}
