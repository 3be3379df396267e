//! The tables of a graph. Every query starts from a clone of its program's graph, so clones share
//! the entries that they have in common, and each pays only for what it adds.

use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, OnceLock};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// The entries in a page, which is the most that a clone copies when it is first changed.
const PAGE: usize = 512;

/// A list whose clones share its pages until they change them.
#[derive(Clone, Debug)]
pub(crate) struct List<T> {
    pages: Vec<Arc<Vec<T>>>,
    len: usize,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), len: 0 }
    }
}

impl<T> std::ops::Index<usize> for List<T> {
    type Output = T;

    #[inline]
    fn index(&self, at: usize) -> &T {
        &self.pages[at / PAGE][at % PAGE]
    }
}

impl<T: Clone> List<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.pages.iter().flat_map(|page| page.iter())
    }

    pub fn push(&mut self, entry: T) {
        if self.len.is_multiple_of(PAGE) {
            self.pages.push(Arc::default());
        }
        Arc::make_mut(&mut self.pages[self.len / PAGE]).push(entry);
        self.len += 1;
    }

    pub fn get_mut(&mut self, at: usize) -> &mut T {
        &mut Arc::make_mut(&mut self.pages[at / PAGE])[at % PAGE]
    }
}

/// A list that holds each entry once.
#[derive(Clone, Debug)]
pub(crate) struct Set<T> {
    entries: List<T>,
    /// The positions of entries, by their hashes. It grows only while no clone shares it.
    shared: Arc<OnceLock<HashTable<u32>>>,
    /// How many of the first entries `shared` starts with, when it is first needed.
    unindexed: usize,
    /// The positions of the other entries.
    own: HashTable<u32>,
}

impl<T> Default for Set<T> {
    fn default() -> Self {
        Self {
            entries: List::default(),
            shared: Arc::default(),
            unindexed: 0,
            own: HashTable::new(),
        }
    }
}

impl<T> std::ops::Deref for Set<T> {
    type Target = List<T>;

    #[inline]
    fn deref(&self) -> &List<T> {
        &self.entries
    }
}

impl<T: Clone + Eq + Hash> Set<T> {
    /// An entry to change, but not in anything that its hash or its equality depends on.
    pub fn get_mut(&mut self, at: usize) -> &mut T {
        self.entries.get_mut(at)
    }

    /// Gives up the positions until they are next needed.
    pub fn drop_index(&mut self) {
        self.shared = Arc::default();
        self.unindexed = self.entries.len();
        self.own = HashTable::new();
    }

    fn shared(&self) -> &HashTable<u32> {
        self.shared.get_or_init(|| {
            let hash_of = |&at: &u32| FxBuildHasher.hash_one(&self.entries[at as usize]);
            let mut positions = HashTable::with_capacity(self.unindexed);
            for at in 0..self.unindexed as u32 {
                positions.insert_unique(hash_of(&at), at, hash_of);
            }
            positions
        })
    }

    /// The position of the entry that `key` is a borrowed form of.
    pub fn position<Key: Eq + Hash>(&self, key: &Key) -> Option<u32>
    where
        T: std::borrow::Borrow<Key>,
    {
        let hash = FxBuildHasher.hash_one(key);
        let is_match = |&at: &u32| self.entries[at as usize].borrow() == key;
        self.shared().find(hash, is_match).or_else(|| self.own.find(hash, is_match)).copied()
    }

    /// The position of the entry for `key`, which is added if it is new.
    pub fn insert<Key: Eq + Hash + Into<T>>(&mut self, key: Key) -> u32
    where
        T: std::borrow::Borrow<Key>,
    {
        if let Some(at) = self.position(&key) {
            return at;
        }
        let at = self.entries.len() as u32;
        self.entries.push(key.into());
        let hash_of = |&at: &u32| FxBuildHasher.hash_one(&self.entries[at as usize]);
        let unshared = Arc::get_mut(&mut self.shared).and_then(OnceLock::get_mut);
        let positions = unshared.unwrap_or(&mut self.own);
        positions.insert_unique(hash_of(&at), at, hash_of);
        at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_share_what_they_had_and_nothing_that_they_add() {
        let count = PAGE as u32 + 3;
        let mut first = Set::<u32>::default();
        for number in 0..count {
            assert_eq!(first.insert(number), number);
        }
        let mut second = first.clone();
        assert_eq!(second.insert(7u32), 7);
        assert_eq!(second.insert(9000u32), count);
        assert_eq!(first.insert(8000u32), count);
        assert_eq!(first.position(&9000), None);
        assert_eq!(second.position(&8000), None);
        assert!(Arc::ptr_eq(&first.entries.pages[0], &second.entries.pages[0]));

        drop(first);
        assert_eq!(second.insert(8000u32), count + 1);
        assert_eq!(second.insert(9000u32), count);
    }

    #[test]
    fn a_set_and_its_clones_find_their_entries_after_the_index_is_dropped() {
        let mut first = Set::<u32>::default();
        first.insert(10u32);
        let _sharer = first.clone();
        first.insert(11u32);
        first.drop_index();
        let mut second = first.clone();
        assert_eq!(second.insert(12u32), 2);
        assert_eq!(first.insert(13u32), 2);
        assert_eq!(
            [10, 11, 12, 13].map(|key| first.position(&key)),
            [Some(0), Some(1), None, Some(2)]
        );
        assert_eq!(
            [10, 11, 12, 13].map(|key| second.position(&key)),
            [Some(0), Some(1), Some(2), None]
        );
    }
}
