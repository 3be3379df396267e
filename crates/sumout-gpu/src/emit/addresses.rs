//! Where values lie on the device.

use sumout_ir::InputId;
use sumout_plan::{Place, View};

use crate::schedule::Schedule;
use crate::schedule::pages::Address;

/// A contiguous part of one allocation on the device, in cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub allocation: usize,
    pub start: usize,
    pub len: usize,
}

impl Span {
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.allocation == other.allocation
            && self.start < other.start + other.len
            && other.start < self.start + self.len
    }
}

/// Where a plan's values lie.
pub struct Addresses<'a> {
    pub schedule: &'a Schedule,
    /// The allocation of each of its pages.
    pub pages: &'a [usize],
    pub input: &'a dyn Fn(InputId) -> Span,
}

impl Addresses<'_> {
    /// Where a view's value lies, if that is in global memory.
    pub fn span(&self, view: &View) -> Option<Span> {
        match view.place {
            Place::Input(input) => Some((self.input)(input)),
            Place::Buffer(buffer) => {
                let Address { page, start } = self.schedule.addresses[buffer];
                Some(Span { allocation: self.pages[page], start, len: view.layout.len })
            }
            Place::Const(_) | Place::Tile(_) => None,
        }
    }
}
