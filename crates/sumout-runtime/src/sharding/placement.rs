//! Where a rank's own elements of a tensor lie among those of all ranks.
//!
//! ```text
//! tensor [2, rows], with 3 rows on rank 0 and 1 on rank 1
//! rank 0   0 1 2 . 4 5 6 .
//! rank 1   . . . 3 . . . 7
//! ```

use sumout_ir::{DimId, Graph, Sizes};
use sumout_model::Ranks;

/// How many elements are gathered at a time.
const STRETCH: usize = 1 << 16;

/// See the module. If no dimension is sharded, the rank has all the elements.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// The elements of all ranks.
    count: usize,
    /// For each position of the dimensions outside the sharded one: those of this rank, those
    /// before them, and all.
    lens: Option<[usize; 3]>,
    ranks: Ranks,
}

impl Placement {
    /// That of a tensor over `order`.
    pub fn new(graph: &Graph, order: &[DimId], sizes: &Sizes, ranks: &Ranks) -> Self {
        let sharded = |(axis, &dim): (usize, &DimId)| Some((axis, graph.part(dim)?));
        let found = order.iter().enumerate().find_map(sharded).filter(|_| !ranks.is_alone());
        let Some((axis, part)) = found else {
            return Self { count: sizes.count(order), ..Self::default() };
        };
        let inner: usize = sizes.count(&order[axis + 1..]);
        let lens: [usize; 3] = [order[axis], part.before, part.whole].map(|dim| sizes[dim] * inner);
        Self {
            count: sizes.count(&order[..axis]) * lens[2],
            lens: Some(lens),
            ranks: ranks.clone(),
        }
    }

    /// Whether each rank has elements of its own.
    pub fn is_local(&self) -> bool {
        self.lens.is_some()
    }

    /// How many elements all ranks have.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Where this rank's element `at` is among those.
    #[inline]
    pub fn whole(&self, at: usize) -> usize {
        self.lens.map_or(at, |[own, before, all]| at / own * all + before + at % own)
    }

    /// Gives `take` the elements of all ranks in order, where `visit` gives this rank's. Every rank
    /// must call it.
    pub fn gather(&self, visit: impl FnOnce(&mut dyn FnMut(f64)), mut take: impl FnMut(f64)) {
        if !self.is_local() {
            return visit(&mut take);
        }
        let mut stretch: Vec<f64> = vec![0.0; STRETCH.min(self.count)];
        let mut start: usize = 0;
        // Hands on each stretch that ends by `end`, and puts `element` there.
        let mut reach = |end: usize, element: Option<f64>| {
            while start < self.count && (start + STRETCH).min(self.count) <= end {
                stretch.truncate(self.count - start);
                self.ranks.sum("gathering parameters", &mut stretch);
                stretch.iter_mut().map(std::mem::take).for_each(&mut take);
                start += STRETCH;
            }
            if let Some(element) = element {
                stretch[end - start] = element;
            }
        };
        let mut at: usize = 0;
        visit(&mut |element| {
            reach(self.whole(at), Some(element));
            at += 1;
        });
        reach(self.count, None);
    }
}
