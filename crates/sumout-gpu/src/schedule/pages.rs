//! A device limits the length of one allocation, so a plan's buffers may lie in several, its
//! *pages*. No buffer crosses from one to the next, and a kernel binds each page whole.

use sumout_plan::{Claim, pack_in_pools};

/// Where something starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Address {
    pub page: usize,
    pub start: usize,
}

#[derive(Default)]
pub struct Pages {
    /// The cells of each.
    pub lens: Vec<usize>,
}

impl Pages {
    /// Pages of at most `longest` cells, and where each claim lies. One that is longer has its own.
    pub fn pack(claims: &[Claim], longest: usize) -> (Self, Vec<Address>) {
        let mut pages: Self = Self::default();
        let mut addresses: Vec<Address> = vec![Address::default(); claims.len()];
        let (mut waiting, too_long): (Vec<usize>, Vec<usize>) =
            (0..claims.len()).partition(|&at| claims[at].len <= longest);
        while !waiting.is_empty() {
            let own: Vec<Claim> = waiting.iter().map(|&at| claims[at]).collect();
            let page: usize = pages.lens.len();
            pages.lens.push(0);
            // Some claim starts at 0, and so fits.
            for (at, start) in std::mem::take(&mut waiting).into_iter().zip(pack_in_pools(&own).0) {
                let end: usize = start.saturating_add(claims[at].len);
                if end <= longest {
                    addresses[at] = Address { page, start };
                    pages.lens[page] = pages.lens[page].max(end);
                } else {
                    waiting.push(at);
                }
            }
        }
        for at in too_long {
            addresses[at] = pages.append(claims[at].len, longest);
        }
        (pages, addresses)
    }

    /// Adds `len` cells to the last page, or else to a new one.
    pub fn append(&mut self, len: usize, longest: usize) -> Address {
        if self.lens.last().is_none_or(|last| last.saturating_add(len) > longest) {
            self.lens.push(0);
        }
        let page: usize = self.lens.len() - 1;
        let start: usize = self.lens[page];
        self.lens[page] += len;
        Address { page, start }
    }

    pub fn total(&self) -> usize {
        self.lens.iter().copied().fold(0, usize::saturating_add)
    }

    pub fn longest(&self) -> usize {
        self.lens.iter().copied().max().unwrap_or(0)
    }
}
