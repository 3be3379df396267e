//! The totals of sorted rows by group. A chunk of such rows has a stretch of the groups, so all
//! chunks share one table, however many they are. Each moves it by a cell more than the last, since
//! it may start within the group at which that one ended.
//!
//! ```text
//! rows    0 0 1 2 | 2 2 3 | 3 4        cells   0 1 2 | 2 3 | 3 4
//! ```

use std::ops::Range;

use sumout_ir::Precision;

use crate::sorting::group_at;
use crate::totals::{Cells, Total, TotalAxis};

pub struct RunTotals {
    /// The address of the end of each group's run, which a word follows that is 1 while they hold.
    pub ends: usize,
    /// At capacity.
    pub groups: usize,
    pub partials_len: usize,
    /// The groups are the first axis of each.
    pub totals: Vec<Total>,
}

/// The table in one run of its region.
pub struct RunTable<'a, E> {
    pub runs: &'a RunTotals,
    pub partials: *mut f64,
    /// The rows of a chunk, and how many chunks there are.
    pub chunk: usize,
    pub chunks: usize,
    /// Gives the length of the totals' other axes.
    pub extent: E,
}

impl RunTotals {
    fn words(&self) -> &[u32] {
        let first: *const u32 = std::ptr::with_exposed_provenance(self.ends);
        // SAFETY: there is a word for each group and one more, and nothing writes them during a run.
        unsafe { std::slice::from_raw_parts(first, self.groups.max(1) + 1) }
    }

    /// If they are not, any row may have any group, and all must be one chunk.
    pub fn is_sorted(&self) -> bool {
        self.words().last() == Some(&1)
    }
}

impl<E: Fn(&TotalAxis) -> usize + Copy> RunTable<'_, E> {
    /// The first group of `chunk`. Each chunk has those up to the next one's, and a part of that.
    fn first_group(&self, chunk: usize) -> usize {
        match chunk {
            0 => 0,
            _ if chunk == self.chunks => self.runs.groups,
            _ => group_at(&self.runs.words()[..self.runs.groups], chunk * self.chunk),
        }
    }

    /// Visits these `groups` of each total, with the table as `chunk` sees it and a group's stride.
    fn visit(&self, chunk: usize, groups: Range<usize>, visit: impl Fn(Cells<E>, *mut f64, usize)) {
        for total in &self.runs.totals {
            let stride: usize = total.axes[0].partial_stride;
            let cells = Cells { total, outermost: groups.clone(), extent: self.extent };
            visit(cells, self.partials.wrapping_add(chunk * stride), stride);
        }
    }

    /// # Safety
    /// This thread must be the one that has `chunk`.
    pub unsafe fn clear(&self, chunk: usize) {
        let groups: Range<usize> = self.first_group(chunk)..self.first_group(chunk + 1) + 1;
        // SAFETY: the next chunk's cells start one further on.
        self.visit(chunk, groups, |cells, table, _| unsafe { cells.clear(table) });
    }

    /// Writes the groups of `chunk`. Its first may lack some rows until [`Self::mend`].
    ///
    /// # Safety
    /// As for [`Self::clear`], and the chunk must have run.
    pub unsafe fn write(&self, chunk: usize, precision: Precision) {
        let groups: Range<usize> = self.first_group(chunk)..self.first_group(chunk + 1);
        // SAFETY: no other chunk has these cells, or writes these groups.
        self.visit(chunk, groups, |cells, table, _| unsafe {
            cells.finish(table, 0..0, 0, precision);
        });
    }

    /// Writes the groups that several chunks have. From the last, each hands its part to the one before.
    ///
    /// # Safety
    /// All the chunks must have finished, and no other thread may be at these totals.
    pub unsafe fn mend(&self, precision: Precision) {
        for chunk in (1..self.chunks).rev() {
            let group: usize = self.first_group(chunk);
            // SAFETY: the caller's promise; both chunks have cleared a cell for this group.
            self.visit(chunk - 1, group..group + 1, |cells, table, stride| unsafe {
                cells.finish(table, std::iter::once(stride), 0, precision);
            });
        }
    }
}
