//! Sorts the rows of some inputs by group, where they lie, and puts them back.
//!
//! The ends of the runs say which group each sorted row has. So while rows are sorted, the index's
//! own memory is free to hold where each row has gone, and nothing of the data's size is added.
//!
//! ```text
//! index 1 0 1, x a b c   →   index 1 0 2, x b a c, ends 1 3
//! ```

use arrayvec::ArrayVec;

use crate::vector::Real;

/// Marks a position that a move has dealt with.
const VISITED: usize = 1 << 31;

/// Each move waits for memory, so this many are under way at once.
const WALKERS: usize = 32;

/// Replaces each group by the row's position once sorted, and fills in `ends`. The order within a
/// group stays. It changes nothing and returns false if a group is out of range.
pub fn rank<T: Real>(index: &mut [T], ends: &mut [u32]) -> bool {
    if index.iter().any(|group| group.index() >= ends.len()) {
        return false;
    }
    ends.fill(0);
    for group in &*index {
        ends[group.index()] += 1;
    }
    // Each starts at the start of its run, and has reached the end when all rows are placed.
    let mut start: u32 = 0;
    for end in &mut *ends {
        start += std::mem::replace(end, start);
    }
    for group in index {
        let next: &mut u32 = &mut ends[group.index()];
        *group = T::of_index(*next as usize);
        *next += 1;
    }
    true
}

/// The group of the row at `rank`.
pub fn group_at(ends: &[u32], rank: usize) -> usize {
    ends.partition_point(|&end| end as usize <= rank)
}

/// Undoes [`rank`].
pub fn unrank<T: Real>(ranks: &mut [T], ends: &[u32]) {
    for rank in ranks {
        *rank = T::of_index(group_at(ends, rank.index()));
    }
}

/// The rank at `at`, which is marked as visited, unless it was so already.
fn visit<T: Real>(ranks: &mut [T], at: usize) -> Option<usize> {
    let rank: usize = ranks[at].index();
    ranks[at] = T::of_index(rank | VISITED);
    (rank & VISITED == 0).then_some(rank)
}

fn clear_marks<T: Real>(ranks: &mut [T]) {
    for rank in ranks {
        *rank = T::of_index(rank.index() & !VISITED);
    }
}

/// Moves each element to its rank. A walker lifts an element, and swaps its way along that cycle
/// until it reaches a place that one was lifted from.
pub fn sort<T: Real>(column: &mut [T], ranks: &mut [T]) {
    let mut walkers: ArrayVec<(T, usize), WALKERS> = ArrayVec::new();
    let mut starts = 0..ranks.len();
    while !(starts.is_empty() && walkers.is_empty()) {
        while !walkers.is_full()
            && let Some(start) = starts.next()
        {
            walkers.extend(visit(ranks, start).map(|rank| (column[start], rank)));
        }
        walkers.retain(|(element, place)| {
            std::mem::swap(element, &mut column[*place]);
            visit(ranks, *place).map(|next| *place = next).is_some()
        });
    }
    clear_marks(ranks);
}

/// Undoes [`sort`]. A walker fills a place from that of its rank, and goes on to fill that. Where a
/// walker has started, the element waits among those that are lifted.
pub fn unsort<T: Real>(column: &mut [T], ranks: &mut [T]) {
    let mut walkers: ArrayVec<[usize; 2], WALKERS> = ArrayVec::new();
    let mut lifted: ArrayVec<(usize, T), WALKERS> = ArrayVec::new();
    let mut starts = 0..ranks.len();
    while !(starts.is_empty() && walkers.is_empty()) {
        while !walkers.is_full()
            && let Some(start) = starts.next()
        {
            if let Some(rank) = visit(ranks, start) {
                walkers.push([start, rank]);
                lifted.push((start, column[start]));
            }
        }
        walkers.retain(|[place, source]| {
            let Some(next) = visit(ranks, *source) else {
                let waiting = lifted.iter().position(|(start, _)| start == source);
                column[*place] = lifted.swap_remove(waiting.expect("a walker started there")).1;
                return false;
            };
            column[*place] = column[*source];
            *place = std::mem::replace(source, next);
            true
        });
    }
    clear_marks(ranks);
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn rows_are_sorted_stably_and_come_back() {
        let mut rng = StdRng::seed_from_u64(0);
        for (rows, groups) in [(0, 1), (1, 3), (31, 2), (33, 40), (5000, 700)] {
            let index: Vec<usize> = (0..rows).map(|_| rng.random_range(0..groups)).collect();
            let mut expected: Vec<f32> = (0..rows).map(|row| row as f32).collect();
            let original = expected.clone();
            expected.sort_by_key(|&row| index[row as usize]);

            let mut ranks: Vec<f32> = index.iter().map(|&group| f32::of_index(group)).collect();
            let mut ends = vec![7; groups];
            let mut column = original.clone();
            assert!(rank(&mut ranks, &mut ends));
            sort(&mut column, &mut ranks);
            assert_eq!(column, expected);
            unsort(&mut column, &mut ranks);
            assert_eq!(column, original);
            unrank(&mut ranks, &ends);
            assert!(ranks.iter().map(|group| group.index()).eq(index));
        }
    }

    #[test]
    fn a_group_out_of_range_changes_nothing() {
        let mut index = [1, 2].map(f64::of_index);
        assert!(!rank(&mut index, &mut [0; 2]));
        assert_eq!(index.map(Real::index), [1, 2]);
    }
}
