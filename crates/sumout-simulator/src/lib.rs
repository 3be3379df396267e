//! Runs a GPU's scalar programs on the host, as unkindly as a card may.
//!
//! Each thread runs alone from one barrier to the next, in one of the [`Order`]s. These are errors:
//!
//! - an access out of bounds, or a store to what is bound read-only;
//! - a barrier or a shuffle that only some threads reach, or a shuffle beyond a subgroup;
//! - two threads that store different bits in one cell with no barrier between;
//! - a use of what was loaded from a cell that nothing has written, or that another thread has
//!   written since the last barrier. Kernels load ahead of their branches, so the load alone is none.

mod arithmetic;
mod code;
mod memory;
mod thread;

use sumout_ssa::{Argument, Program};

use crate::code::Code;
pub use crate::memory::Allocation;
use crate::memory::Memories;
use crate::thread::{Stop, Thread};

/// How threads and workgroups take turns. A load that comes before the store that it races with
/// is found in the opposite order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    /// The lowest number first.
    Rising,
    /// The highest number first.
    Falling,
}

impl Order {
    /// Every order.
    pub const ALL: [Self; 2] = [Self::Rising, Self::Falling];

    fn turns(self, count: usize) -> impl Iterator<Item = usize> {
        (0..count).map(move |turn| if self == Self::Falling { count - 1 - turn } else { turn })
    }
}

/// One launch of a kernel.
pub struct Launch<'a> {
    /// The kernel.
    pub program: &'a Program,
    /// The allocation of each of its bindings.
    pub bindings: &'a [usize],
    /// How many workgroups run it.
    pub groups: usize,
    /// The threads of a subgroup.
    pub subgroup: usize,
    /// The value of each of its arguments.
    pub arguments: &'a dyn Fn(Argument) -> f64,
}

impl Launch<'_> {
    /// Runs it, or says what it did that no kernel may.
    pub fn run(&self, allocations: &mut [Allocation], order: Order) -> Result<(), String> {
        let code: Code = Code::new(self.program, self.arguments);
        let mut memories: Memories = Memories::new(self, allocations);
        let mut threads: Vec<Thread> =
            (0..self.program.width).map(|lane| Thread::new(&code, lane)).collect();
        for group in order.turns(self.groups) {
            memories.begin_group();
            threads.iter_mut().for_each(|thread| thread.begin(&code, group));
            loop {
                let mut stops: Vec<Stop> = Vec::new();
                for lane in order.turns(threads.len()) {
                    stops.push(threads[lane].run(&code, &mut memories)?);
                }
                if stops.iter().any(|stop| *stop != stops[0]) {
                    return Err(format!(
                        "the threads of workgroup {group} stop at different places"
                    ));
                }
                match stops[0] {
                    Stop::Barrier { is_shared, .. } => memories.pass_barrier(is_shared),
                    Stop::Shuffle { distance, .. }
                        if distance >= self.subgroup.min(threads.len()) =>
                    {
                        return Err(format!("a shuffle by {distance} leaves its subgroup"));
                    }
                    Stop::Shuffle { from, to, distance } => {
                        let sent: Vec<u64> =
                            threads.iter().map(|own| own.slots[from as usize]).collect();
                        for (lane, thread) in threads.iter_mut().enumerate() {
                            thread.slots[to as usize] = sent[lane ^ distance];
                        }
                    }
                    Stop::End => break,
                }
            }
        }
        memories.check_read_only()
    }
}
