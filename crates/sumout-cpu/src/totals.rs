//! The results that no one tile completes. Each chunk adds up its own part in f64, and those are
//! combined in the order of the chunks.
//!
//! ```text
//! chunk 0: partial[0] = 0; ..      out = partial[0] + partial[1]
//! chunk 1: partial[1] = 0; ..
//! ```

use std::ops::Range;

use sumout_ir::{Binary, DimId, Precision, Reduction};

use crate::vector::Real;

/// A result that is combined from the partial results of all chunks.
pub struct Total {
    pub reduction: Reduction,
    /// Where it starts among a chunk's partial results.
    pub partial: usize,
    pub address: usize,
    /// In the order of the partial results, outermost first.
    pub axes: Vec<TotalAxis>,
    /// Whether each slab completes its own part of it.
    pub is_by_slab: bool,
}

pub struct TotalAxis {
    pub dim: DimId,
    /// Whether no loop narrows it.
    pub whole: bool,
    pub partial_stride: usize,
    pub out_stride: usize,
}

/// Some cells of a total: positions of its outermost axis, with all that `extent` gives the others.
pub struct Cells<'a, E> {
    pub total: &'a Total,
    pub outermost: Range<usize>,
    pub extent: E,
}

/// Cells in two dimensions, each with its length and its strides among the partial results and in
/// the output.
#[derive(Clone, Copy)]
struct Sheet {
    start: [usize; 2],
    lines: (usize, [usize; 2]),
    cells: (usize, [usize; 2]),
}

impl Sheet {
    /// Visits the start and the length of each run of neighbouring partial results.
    #[cfg_attr(optimised, inline(always))]
    fn for_each_run(self, mut visit: impl FnMut(usize, usize)) {
        let (lines, [stride, _]) = self.lines;
        let (len, _) = self.cells;
        if stride == len {
            return visit(self.start[0], lines * len);
        }
        (0..lines).for_each(|line| visit(self.start[0] + line * stride, len));
    }

    /// # Safety
    /// The cells must be readable at `partials`, and this thread's to write at `out`.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn write<T: Real>(self, partials: *const f64, out: *mut T) {
        let Self { start, mut lines, mut cells } = self;
        if lines.0 > cells.0 {
            std::mem::swap(&mut lines, &mut cells);
        }
        for line in 0..lines.0 {
            let [from, to] = [0, 1].map(|side| start[side] + line * lines.1[side]);
            for cell in 0..cells.0 {
                // SAFETY: the caller's promise.
                unsafe {
                    *out.add(to + cell * cells.1[1]) =
                        T::of(*partials.add(from + cell * cells.1[0]));
                }
            }
        }
    }
}

impl<E: Fn(&TotalAxis) -> usize> Cells<'_, E> {
    #[cfg_attr(optimised, inline(always))]
    fn for_each_sheet(&self, mut visit: impl FnMut(Sheet)) {
        let Total { partial, axes, .. } = self.total;
        let Some(first) = axes.first() else {
            return visit(Sheet { start: [*partial, 0], lines: (1, [1, 0]), cells: (1, [1, 0]) });
        };
        let skipped: usize = self.outermost.start;
        let start = [partial + skipped * first.partial_stride, skipped * first.out_stride];
        self.sheets(axes, self.outermost.len(), start, &mut visit);
    }

    /// Visits `len` positions of the first of `axes`, from `start`.
    fn sheets(
        &self,
        axes: &[TotalAxis],
        len: usize,
        start: [usize; 2],
        visit: &mut impl FnMut(Sheet),
    ) {
        let strides = |axis: &TotalAxis| [axis.partial_stride, axis.out_stride];
        match axes {
            [only] => visit(Sheet { start, lines: (1, [0, 0]), cells: (len, strides(only)) }),
            [outer, inner] => {
                let cells = ((self.extent)(inner), strides(inner));
                visit(Sheet { start, lines: (len, strides(outer)), cells });
            }
            _ => {
                for position in 0..len {
                    let start = [0, 1].map(|side| start[side] + position * strides(&axes[0])[side]);
                    self.sheets(&axes[1..], (self.extent)(&axes[1]), start, visit);
                }
            }
        }
    }

    /// # Safety
    /// `partials` must be those of one chunk, and this thread's own.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn clear(&self, partials: *mut f64) {
        self.for_each_sheet(
            #[cfg_attr(optimised, inline(always))]
            |sheet| {
                sheet.for_each_run(|first, len| {
                    // SAFETY: the caller's promise; a total's cells lie among the partial results.
                    let cells = unsafe { std::slice::from_raw_parts_mut(partials.add(first), len) };
                    cells.fill(self.total.reduction.identity());
                });
            },
        );
    }

    /// Combines the results of the `later` chunks, which lie so many elements from `partials`, into
    /// those at `partials`. Then writes them `out_offset` elements into the output.
    ///
    /// # Safety
    /// Those chunks must have finished with these cells, and no other thread may be at them.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn finish(
        &self,
        partials: *mut f64,
        later: impl Iterator<Item = usize> + Clone,
        out_offset: usize,
        precision: Precision,
    ) {
        let out: *mut u8 = std::ptr::with_exposed_provenance_mut(self.total.address);
        // SAFETY: the caller's promise; the cells lie in each chunk's room and in the output.
        self.for_each_sheet(
            #[cfg_attr(optimised, inline(always))]
            |sheet| unsafe {
                sheet.for_each_run(|first, len| {
                    let totals: &mut [f64] =
                        std::slice::from_raw_parts_mut(partials.add(first), len);
                    for chunk in later.clone() {
                        let parts: &[f64] =
                            std::slice::from_raw_parts(partials.add(chunk + first), len);
                        combine(self.total.reduction, totals, parts);
                    }
                });
                match precision {
                    Precision::F32 => sheet.write(partials, out.cast::<f32>().add(out_offset)),
                    Precision::F64 => sheet.write(partials, out.cast::<f64>().add(out_offset)),
                }
            },
        );
    }
}

fn combine(reduction: Reduction, totals: &mut [f64], parts: &[f64]) {
    let pairs = totals.iter_mut().zip(parts);
    match reduction {
        Reduction::Sum => pairs.for_each(|(total, part)| *total += part),
        Reduction::Max => pairs.for_each(|(total, &part)| *total = Binary::Max.apply(*total, part)),
    }
}
