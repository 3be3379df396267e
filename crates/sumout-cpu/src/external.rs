//! A region that is a call of an external function, whose lanes the threads share.

use std::ptr::with_exposed_provenance;
use std::slice::from_raw_parts;

use sumout_ir::Precision;
use sumout_ir::external::{Caller, Cells, Failure};

use crate::cursor::{Cursor, slot};
use crate::denormals::Flushed;
use crate::pool::Pool;

/// Where an operand lies.
#[derive(Clone, Copy)]
pub enum Stretch {
    Constant(f64),
    /// From an address that loops may move, up to one that they do not.
    Memory {
        start: usize,
        end: usize,
    },
}

pub struct ExternalCall {
    pub caller: Caller,
    pub operands: Vec<Stretch>,
    pub precision: Precision,
}

impl ExternalCall {
    /// The address of `operand`, for a loop to move.
    pub fn address(&mut self, operand: usize) -> &mut usize {
        match &mut self.operands[operand] {
            Stretch::Memory { start, .. } => start,
            Stretch::Constant(_) => unreachable!("no loop moves a constant"),
        }
    }

    pub fn run(
        &mut self,
        cursor: &Cursor,
        pool: &mut Pool,
        threads: usize,
        failure: &mut Option<Failure>,
    ) {
        let Self { caller, operands, precision } = self;
        let cells = |operand: usize| {
            let (start, bytes) = match operands[operand] {
                Stretch::Constant(value) => return Cells::Constant(value),
                Stretch::Memory { start, end } => (start, end.saturating_sub(start)),
            };
            // SAFETY: loading checked that the stretch lies in a block, and a loop only shortens
            // it, by whole numbers. Blocks are aligned and initialised. No kernel runs meanwhile,
            // so every access is through these atomics.
            unsafe {
                match precision {
                    Precision::F32 => {
                        Cells::Narrow(from_raw_parts(with_exposed_provenance(start), bytes / 4))
                    }
                    Precision::F64 => {
                        Cells::Wide(from_raw_parts(with_exposed_provenance(start), bytes / 8))
                    }
                }
            }
        };
        let in_view = |dim| {
            let start: usize = cursor.starts[slot(dim)];
            start..start + cursor.extents[slot(dim)]
        };
        // Other people's code must have the usual arithmetic, on every thread.
        let _usual = Flushed::suspended();
        let mut spread = |lanes: usize, job: &(dyn Fn(usize) + Sync)| {
            pool.run(threads, lanes, &|_, lane| {
                let _usual = Flushed::suspended();
                job(lane);
            });
        };
        caller.run(&in_view, &cells, &mut spread, failure);
    }
}
