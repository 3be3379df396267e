//! Gives each value that outlives a region a layout and an offset in the arena. Values whose lives
//! do not meet share memory.
//!
//! ```text
//! a lives from 0 to 1    =>  a at 0
//! b lives from 1 to 2        b at 16
//! c lives from 2 to 3        c at 0
//! ```

use sumout_ir::DimId;

use super::lifetimes::Lifetime;
use super::nest::Nest;
use crate::pack::{Claim, pack_in_pools};
use crate::plan::Buffer;
use crate::tasks::{Positions, TaskId, Tasks};

/// The buffers of a plan.
pub(crate) struct Buffers {
    pub list: Vec<Buffer>,
    pub arena_len: usize,
    /// The buffer of each task that has one.
    of_task: Positions,
    /// The [`Lifetime::depth`] of each buffer.
    depths: Vec<usize>,
}

impl Buffers {
    /// Where the value of `task` is kept, if it has a buffer.
    pub fn stored(&self, task: TaskId) -> Option<Stored> {
        let buffer = self.of_task.get(task)?;
        Some(Stored { buffer, depth: self.depths[buffer] })
    }
}

/// Where a task's value is kept.
#[derive(Clone, Copy)]
pub(crate) struct Stored {
    pub buffer: usize,
    /// See [`Lifetime::depth`].
    pub depth: usize,
}

pub(crate) fn allocate(tasks: &Tasks, nest: &Nest, lifetimes: Vec<Lifetime>) -> Buffers {
    let mut list: Vec<Buffer> =
        lifetimes.iter().map(|lifetime| shaped(tasks, nest, lifetime)).collect();
    let of_task = Positions::new(lifetimes.iter().map(|lifetime| lifetime.task).zip(0..));
    let depths = lifetimes.iter().map(|lifetime| lifetime.depth).collect();
    drop(lifetimes);
    let arena_len: usize = give_offsets(&mut list);
    Buffers { list, arena_len, of_task, depths }
}

/// Places `buffers` by their lives, and returns the length of the arena.
pub(crate) fn give_offsets(buffers: &mut [Buffer]) -> usize {
    let claims: Vec<Claim> =
        buffers.iter().map(|buffer| Claim { life: buffer.life, len: buffer.layout.len }).collect();
    let (offsets, arena_len) = pack_in_pools(&claims);
    for (buffer, offset) in buffers.iter_mut().zip(offsets) {
        buffer.offset = offset;
    }
    arena_len
}

/// A buffer with room for the piece that the loops around all its uses leave in view.
fn shaped(tasks: &Tasks, nest: &Nest, lifetime: &Lifetime) -> Buffer {
    let task = lifetime.task;
    let (around, crossed) = nest.regions[lifetime.writer].path.split_at(lifetime.depth);
    let extent = |dim: DimId| {
        if tasks[task].per_piece() == Some(dim) {
            nest.extent(around, dim).div_ceil(nest.extent(crossed, dim).max(1))
        } else if tasks.keeps(task, dim) {
            nest.extent(around, dim)
        } else {
            nest.shapes.capacity[dim]
        }
    };
    let layout = nest.shapes.layout_with(&nest.unstepped(around, tasks.dims(task)), extent);
    Buffer {
        node: tasks[task].node,
        extents: layout.dims().map(extent).collect(),
        layout,
        life: lifetime.life,
        offset: 0,
        saved: lifetime.saved,
    }
}
