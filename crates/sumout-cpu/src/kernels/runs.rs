//! Lookups by rows that are sorted by group. A gather fills each run of rows with one cell, and a
//! scatter adds up each run.
//!
//! The third argument holds the end of each group's run, and then a word that is 1 while the rows
//! are sorted. The counter is the first row. While they are not, the usual kernels serve.

use super::call::{Body, Call};
use super::lookup;
use super::reduce::first_lanes;
use crate::vector::{Real, Vector};

/// The ends of the runs, if the rows are sorted.
///
/// # Safety
/// The call must be one of this module's, whose lookup goes up to the groups' capacity.
#[cfg_attr(optimised, inline(always))]
unsafe fn run_ends<'a>(call: &'a Call) -> Option<&'a [u32]> {
    let (_, last) = call.strides.lookup[0];
    // SAFETY: there is a word for each group and one more, and nothing writes them during a run.
    let words: &[u32] = unsafe { std::slice::from_raw_parts(call.at[3].cast(), last + 2) };
    words.split_last().filter(|&(&is_sorted, _)| is_sorted == 1).map(|(_, ends)| ends)
}

/// Gives `visit` each group that the call's rows reach, with the start and the end of its run there.
#[cfg_attr(optimised, inline(always))]
fn for_each_run(call: &Call, ends: &[u32], mut visit: impl FnMut(usize, usize, usize)) {
    let first_row: usize = call.counter.first as usize;
    let first_group: usize = ends.partition_point(|&end| end as usize <= first_row);
    let mut start: usize = 0;
    for (group, &end) in ends.iter().enumerate().skip(first_group) {
        let end: usize = (end as usize - first_row).min(call.len);
        visit(group, start, end);
        if end == call.len {
            return;
        }
        start = end;
    }
}

pub struct Gather;

impl Body for Gather {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(isa: V::Isa, call: &Call) {
        // SAFETY: the caller's promise.
        let Some(ends) = (unsafe { run_ends(call) }) else {
            // SAFETY: the first three operands are those of a gather.
            return unsafe { lookup::Gather::<1>::run::<V>(isa, call) };
        };
        let (stride, _) = call.strides.lookup[0];
        for row in 0..call.rows {
            let out: *mut V::Real = call.row(0, row);
            let table: *mut V::Real = call.row(1, row);
            // SAFETY: groups are within the table's capacity, and every store is below the length.
            for_each_run(
                call,
                ends,
                #[cfg_attr(optimised, inline(always))]
                |group, mut at, end| unsafe {
                    let cell: V::Real = *table.byte_add(group * stride);
                    // The next run overwrites what passes the end of this one. Most runs take one turn,
                    // which the processor then foresees.
                    while at + 2 * V::WIDTH <= call.len {
                        V::splat(isa, cell).store(out.add(at));
                        V::splat(isa, cell).store(out.add(at + V::WIDTH));
                        at += 2 * V::WIDTH;
                        if at >= end {
                            return;
                        }
                    }
                    for at in at..end {
                        *out.add(at) = cell;
                    }
                },
            );
        }
    }
}

pub struct Scatter;

impl Body for Scatter {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(isa: V::Isa, call: &Call) {
        // SAFETY: the caller's promise.
        let Some(ends) = (unsafe { run_ends(call) }) else {
            // SAFETY: the first three operands are those of a scatter into partial results.
            return unsafe { lookup::Scatter::<1, f64>::run::<V>(isa, call) };
        };
        let (stride, _) = call.strides.lookup[0];
        let step: usize = call.strides.position[1];
        let is_dense: bool = step == size_of::<V::Real>();
        let zero: V = V::splat(isa, Real::of(0.0));
        let chunk: usize =
            (call.counter.first as usize).checked_div(call.strides.chunk).unwrap_or(0);
        for row in 0..call.rows {
            let table: *mut f64 = call.row::<f64>(0, row).wrapping_byte_add(chunk * stride);
            let terms: *mut V::Real = call.row(1, row);
            // SAFETY: the table has a cell for each group and chunk, and every load is below the length.
            for_each_run(
                call,
                ends,
                #[cfg_attr(optimised, inline(always))]
                |group, mut at, end| unsafe {
                    let mut lanes: V = zero;
                    while is_dense && at + 2 * V::WIDTH <= call.len {
                        for _ in 0..2 {
                            let inside: V::Mask = first_lanes::<V>(isa, end.saturating_sub(at));
                            lanes = lanes + V::select(inside, V::load(isa, terms.add(at)), zero);
                            at += V::WIDTH;
                        }
                        if at >= end {
                            break;
                        }
                    }
                    let mut total: f64 = lanes.sum().wide();
                    for at in at..end {
                        total += (*terms.byte_add(at * step)).wide();
                    }
                    *table.byte_add(group * stride) += total;
                },
            );
        }
    }
}
