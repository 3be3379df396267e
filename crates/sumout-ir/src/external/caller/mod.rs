//! Runs an external function over its batch, for every executor. It copies blocks of rows out of
//! the executor's memory, and the results back.
//!
//! The batch is cut into *lanes* by its size alone. Each has its own block and its own sums, which
//! are added up in order, so the thread count changes no bit.

mod call;
mod failure;
mod lane;
mod sums;
mod work;

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use call::Call;
use call::{Operand, Strides};
pub use failure::Failure;
use lane::Lane;
use work::Work;

use super::cells::Cells;
use crate::DimId;

/// Runs a job for each of so many lanes, on any threads.
pub type Spread<'a> = &'a mut dyn FnMut(usize, &(dyn Fn(usize) + Sync));

/// A [`Spread`] on the caller's thread.
pub fn in_turn(lanes: usize, job: &(dyn Fn(usize) + Sync)) {
    (0..lanes).for_each(job);
}

/// A call with all the memory that it needs.
pub struct Caller {
    call: Call,
    /// Of the arguments, and then of the nodes.
    strides: Vec<Strides>,
    /// The positions in view along each dimension of the batch.
    batch: Vec<Range<usize>>,
    lanes: Vec<Mutex<Lane>>,
}

/// A function's panic is caught inside the lock.
fn locked(lane: &Mutex<Lane>) -> MutexGuard<'_, Lane> {
    lane.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Caller {
    /// `stride(operand, dim)` numbers the arguments and then the nodes. `is_wanted` says for each
    /// input whether the plan ever takes its gradient.
    pub fn new(call: Call, stride: &dyn Fn(usize, DimId) -> usize, is_wanted: &[bool]) -> Self {
        let of_operand = |(at, own): (usize, &Operand)| call.strides(own, |dim| stride(at, dim));
        let strides: Vec<Strides> = call.operands.iter().enumerate().map(of_operand).collect();
        let lanes = (0..call.lanes).map(|_| Mutex::new(Lane::new(&call, is_wanted))).collect();
        let batch: Vec<Range<usize>> = vec![0..0; call.batch.len()];
        Self { call, strides, batch, lanes }
    }

    /// Computes the nodes on the positions that are `in_view`, at the first of which each operand's
    /// `cells` start. While `failure` has an error or a panic, all are NaN.
    pub fn run<'a>(
        &mut self,
        in_view: &(dyn Fn(DimId) -> Range<usize> + Sync),
        cells: &(dyn Fn(usize) -> Cells<'a> + Sync),
        spread: Spread,
        failure: &mut Option<Failure>,
    ) {
        let Self { call, strides, batch, lanes } = self;
        for (range, &dim) in batch.iter_mut().zip(&call.batch) {
            *range = in_view(dim);
        }
        if !call.is_backward() {
            call.external.callee.0.begin();
        }
        let is_stopped: bool = failure.as_ref().is_some_and(Failure::stops_calls);
        let work = Work { call, strides, batch, cells, is_stopped };
        let blocks: usize = work.blocks();
        let used: usize = lanes.len().min(blocks).max(1);
        spread(used, &|number| {
            let own: Range<usize> = number * blocks / used..(number + 1) * blocks / used;
            locked(&lanes[number]).run(&work, in_view, own);
        });
        let mut first = locked(&lanes[0]);
        for other in &lanes[1..used] {
            first.absorb(&mut locked(other));
        }
        Failure::keep_first(failure, first.finish(&work));
    }
}
