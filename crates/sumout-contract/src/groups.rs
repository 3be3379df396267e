//! Connected components of a factor graph.

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Dims};

/// Splits `items` into the groups that share dimensions of `links`, directly or through others.
/// Groups and their members keep the order of `items`.
pub fn connected_groups<T>(items: Vec<T>, links: impl Fn(&T) -> Dims) -> Vec<Vec<T>> {
    // Union-find, in which the first item of a group leads it.
    let mut leaders: Vec<usize> = (0..items.len()).collect();
    let mut first_user: FxHashMap<DimId, usize> = FxHashMap::default();
    for (at, item) in items.iter().enumerate() {
        for &dim in links(item).iter() {
            let other = *first_user.entry(dim).or_insert(at);
            let a = leader(&mut leaders, at);
            let b = leader(&mut leaders, other);
            leaders[a.max(b)] = a.min(b);
        }
    }
    let mut groups: Vec<Vec<T>> = items.iter().map(|_| Vec::new()).collect();
    for (at, item) in items.into_iter().enumerate() {
        groups[leader(&mut leaders, at)].push(item);
    }
    groups.retain(|group| !group.is_empty());
    groups
}

fn leader(leaders: &mut [usize], mut at: usize) -> usize {
    while leaders[at] != at {
        leaders[at] = leaders[leaders[at]];
        at = leaders[at];
    }
    at
}
