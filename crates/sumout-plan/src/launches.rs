//! What a step would ask of a GPU, which need not be at hand.

use std::fmt;

use crate::text::{amount, table};

/// The most kernels that the table lists one by one.
const ROWS_SHOWN: usize = 16;
const SITES_SHOWN: usize = 2;

/// An NVIDIA GPU, as far as that decides how a step is divided. For another than an H100, change
/// the fields.
///
/// ```
/// let mut a100 = sumout::Card::h100();
/// a100.multiprocessors = 108;
/// a100.memory_bytes = 40_000_000_000;
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Card {
    /// How many multiprocessors it has.
    pub multiprocessors: usize,
    /// The most threads that each of those holds at once.
    pub threads_per_multiprocessor: usize,
    /// The most that a fit may take of its memory.
    pub memory_bytes: usize,
}

impl Card {
    /// The H100 SXM.
    pub const fn h100() -> Self {
        Self {
            multiprocessors: 132,
            threads_per_multiprocessor: 2048,
            memory_bytes: 80_000_usize.saturating_mul(1_000_000),
        }
    }
}

/// One kernel of a [`LaunchReport`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KernelReport {
    /// The sites that it serves, those with the most operations first.
    pub sites: Vec<String>,
    /// How it divides its work, in words that may change.
    pub work: String,
    /// How often a step launches it.
    pub launches: usize,
    /// The steps of time that it takes one after another; 1 if it is no loop.
    pub steps: usize,
    /// The threads of one launch.
    pub threads: usize,
    /// Their share of the threads that the card can hold, from 0 to 1. A kernel that needs many
    /// registers has fewer at once.
    pub occupancy: f64,
    /// What all its launches read and write, with each element counted once in each. A cache may
    /// serve some of it.
    pub bytes_moved: usize,
}

/// The kernels of one step on a [`Card`], at the largest sizes that the plan has room for. It
/// prints as a table of those that move the most.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LaunchReport {
    /// Every kernel, in running order.
    pub kernels: Vec<KernelReport>,
    /// The launches of them all.
    pub launches: usize,
    /// The bytes that they all move.
    pub bytes_moved: usize,
}

/// The report of a kernel that has so many `threads` on `card`. The caller fills in the rest.
pub fn kernel_report(card: &Card, threads: usize) -> KernelReport {
    let room: f64 = card.multiprocessors as f64 * card.threads_per_multiprocessor as f64;
    KernelReport {
        sites: Vec::new(),
        work: String::new(),
        launches: 1,
        steps: 1,
        threads,
        occupancy: (threads as f64 / room).min(1.0),
        bytes_moved: 0,
    }
}

/// The report of a step that has these `kernels`.
pub fn launch_report(kernels: Vec<KernelReport>) -> LaunchReport {
    let total =
        |of: fn(&KernelReport) -> usize| kernels.iter().map(of).fold(0, usize::saturating_add);
    let launches: usize = total(|kernel| kernel.launches);
    let bytes_moved: usize = total(|kernel| kernel.bytes_moved);
    LaunchReport { kernels, launches, bytes_moved }
}

impl KernelReport {
    /// Its row of the table.
    fn cells(&self) -> Vec<String> {
        vec![
            amount(self.bytes_moved),
            self.launches.to_string(),
            self.steps.to_string(),
            self.threads.to_string(),
            format!("{:.0}%", 100.0 * self.occupancy),
            self.sites[..self.sites.len().min(SITES_SHOWN)].join(", "),
            self.work.clone(),
        ]
    }
}

/// The alternate form, `{:#}`, lists every kernel, in running order.
impl fmt::Display for LaunchReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown: Vec<&KernelReport> = self.kernels.iter().collect();
        if !f.alternate() {
            shown.sort_by_key(|kernel| std::cmp::Reverse(kernel.bytes_moved));
            shown.truncate(ROWS_SHOWN);
        }
        let headings: [&str; 7] =
            [">moved", ">launches", ">steps", ">threads", ">occupancy", "sites", "work"];
        let rest: usize = self.kernels.len() - shown.len();
        let more = (rest > 0).then(|| vec![String::new(), format!("and {rest} more kernels")]);
        table(f, &headings, shown.into_iter().map(KernelReport::cells).chain(more))?;
        let Self { kernels, launches, bytes_moved } = self;
        let moved: String = amount(*bytes_moved);
        write!(f, "a step is {launches} launches of {} kernels, and moves {moved}", kernels.len())
    }
}
