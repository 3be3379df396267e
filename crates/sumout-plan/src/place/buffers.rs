//! Gives each value that outlives a region a layout and an offset in the arena. Values whose lives
//! do not meet share memory.
//!
//! ```text
//! a lives from 0 to 1    =>  a at 0
//! b lives from 1 to 2        b at 16
//! c lives from 2 to 3        c at 0
//! ```

use rustc_hash::FxHashMap;
use sumout_ir::DimId;

use super::lifetimes::Lifetime;
use super::nest::Nest;
use crate::pack::{Claim, pack_in_pools};
use crate::plan::Buffer;
use crate::tasks::{TaskId, Tasks};

/// The buffers of a plan.
pub(crate) struct Buffers {
    pub list: Vec<Buffer>,
    pub arena_len: usize,
    /// The buffer of each task that has one.
    pub of_task: FxHashMap<TaskId, Stored>,
}

/// Where a task's value is kept.
#[derive(Clone, Copy)]
pub(crate) struct Stored {
    pub buffer: usize,
    /// See [`Lifetime::depth`].
    pub depth: usize,
}

pub(crate) fn allocate(tasks: &Tasks, nest: &Nest, lifetimes: Vec<Lifetime>) -> Buffers {
    let mut list: Vec<Buffer> = Vec::with_capacity(lifetimes.len());
    let mut of_task: FxHashMap<TaskId, Stored> = FxHashMap::default();
    for lifetime in &lifetimes {
        of_task.insert(lifetime.task, Stored { buffer: list.len(), depth: lifetime.depth });
        list.push(shaped(tasks, nest, lifetime));
    }
    let claims: Vec<Claim> =
        list.iter().map(|buffer| Claim { life: buffer.life, len: buffer.layout.len }).collect();
    let (offsets, arena_len) = pack_in_pools(&claims);
    for (buffer, offset) in list.iter_mut().zip(offsets) {
        buffer.offset = offset;
    }
    Buffers { list, arena_len, of_task }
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
