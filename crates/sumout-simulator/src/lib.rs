//! Runs a GPU's scalar programs on the host, as unkindly as a card may.
//!
//! Each thread runs alone from one barrier to the next, so a missing barrier changes the result in
//! one of the [`Order`]s. Memory that nothing has written reads as NaN. An access out of bounds, a
//! barrier that only some threads reach, and a store to what is bound read-only are errors.

mod arithmetic;
mod code;
mod memory;
mod thread;

use sumout_ssa::{Argument, Program};

use crate::code::Code;
use crate::memory::Memories;
pub use crate::memory::{Allocation, Window};
use crate::thread::{Stop, Thread};

/// How threads and workgroups take turns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    /// The lowest number first.
    Rising,
    /// The highest number first.
    Falling,
    /// Other threads see a store only after a barrier for its kind of memory.
    Late,
}

impl Order {
    /// Every order.
    pub const ALL: [Self; 3] = [Self::Rising, Self::Falling, Self::Late];

    fn turns(self, count: usize) -> impl Iterator<Item = usize> {
        (0..count).map(move |turn| if self == Self::Falling { count - 1 - turn } else { turn })
    }
}

/// One launch of a kernel.
pub struct Launch<'a> {
    /// The kernel.
    pub program: &'a Program,
    /// What it binds.
    pub bindings: &'a [Window],
    /// How many workgroups run it.
    pub groups: usize,
    /// The value of each of its arguments.
    pub arguments: &'a dyn Fn(Argument) -> f64,
}

impl Launch<'_> {
    /// Runs it, or says what it did that no kernel may.
    pub fn run(&self, allocations: &mut [Allocation], order: Order) -> Result<(), String> {
        let code: Code = Code::new(self.program, self.arguments);
        let mut memories: Memories = Memories::new(self, allocations, order);
        let mut threads: Vec<Thread> =
            (0..self.program.width).map(|lane| Thread::new(&code, lane)).collect();
        for group in order.turns(self.groups) {
            memories.begin_group();
            threads.iter_mut().for_each(|thread| thread.begin(group));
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
                let Stop::Barrier { is_shared, .. } = stops[0] else { break };
                memories.publish(is_shared);
            }
            memories.publish(false);
        }
        memories.check_read_only()
    }
}
