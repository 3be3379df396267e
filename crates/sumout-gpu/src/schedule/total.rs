//! Results that several threads contribute to. Each workgroup leaves a partial result in a *slot*
//! of its own, and a later job combines the slots in a fixed order, so the bits never vary.

use std::rc::Rc;

use sumout_ir::{DimId, Dims, Op, Reduction};
use sumout_plan::{Instruction, View};

use super::context::{Axis, Context, cells};
use super::cost::{BARRIER, COMPILE_COST, Cost, LATENCY, THREADS_PER_LANE};
use super::epilogue::Epilogue;
use super::scratch::Scratch;
use super::uses::{adds_in_place, crosses_threads, folded, op, reduction};

/// The most values that one thread combines when threads pool theirs.
pub const ROUND: usize = 16;
/// A scatter into no more cells than this needs no atomics.
const FEW_CELLS: usize = 32;
/// A thread waits no longer for this many loads than for one.
const LOADS_IN_FLIGHT: usize = 4;

/// Where a total's partial results lie in scratch: in a table with a row for each slot.
#[derive(Clone, Copy, Debug)]
pub struct Partials {
    pub start: usize,
    pub row_len: usize,
    /// Where its own cells start in a row.
    pub offset: usize,
}

/// A result that several threads, or several iterations of the outer loops, contribute to.
#[derive(Clone, Debug)]
pub struct Total {
    pub out: View,
    pub reduction: Reduction,
    pub axes: Vec<Axis>,
    /// Whether the threads of a workgroup share its cells.
    pub is_shared: bool,
    /// The spread dimensions, if the result lacks them.
    pub over_spread: Vec<DimId>,
    /// How many partial results each cell has: along the region's dimension and along the spread
    /// ones.
    pub slots: [usize; 2],
    /// Set if there are several.
    pub partials: Option<Partials>,
}

impl Total {
    pub fn slot_count(&self) -> usize {
        self.slots[0].saturating_mul(self.slots[1])
    }

    pub fn lacks_spread(&self) -> bool {
        !self.over_spread.is_empty()
    }

    fn is_finished_like(&self, other: &Self) -> bool {
        (self.reduction, self.is_shared, &self.over_spread, self.slots)
            == (other.reduction, other.is_shared, &other.over_spread, other.slots)
    }
}

/// Gives room to the partial results of some totals. Those that are alike share a table.
pub fn place_partials<'a>(totals: impl Iterator<Item = &'a mut Total>, scratch: &mut Scratch) {
    let mut tables: Vec<Vec<&mut Total>> = Vec::new();
    for total in totals.filter(|total| total.slot_count() > 1) {
        match tables.iter_mut().find(|table| table[0].is_finished_like(total)) {
            Some(table) => table.push(total),
            None => tables.push(vec![total]),
        }
    }
    for table in tables {
        let row_len: usize =
            table.iter().fold(0, |len, total| len.saturating_add(cells(&total.axes)));
        let start: usize = scratch.take(row_len.saturating_mul(table[0].slot_count()));
        let mut offset: usize = 0;
        for total in table {
            total.partials = Some(Partials { start, row_len, offset });
            offset = offset.saturating_add(cells(&total.axes));
        }
    }
}

/// The job that combines the rows of one table of partial results.
pub struct Finish {
    pub totals: Vec<Total>,
    /// Of a row.
    pub len: usize,
    /// The threads that share a cell, as a power of two.
    pub helpers: usize,
    /// Only for the one total of a product.
    pub epilogue: Option<Rc<Epilogue>>,
}

impl Context<'_> {
    /// The total that an instruction makes, if any, when threads take positions of `dim`.
    pub fn total(
        &self,
        instruction: &Instruction,
        outer: &[DimId],
        dim: Option<DimId>,
    ) -> Option<Total> {
        let axes: Vec<Axis> = self.axes(instruction);
        let folded: Dims = folded(self.graph(), instruction);
        let is_shared: bool = crosses_threads(self.graph(), instruction);
        let is_own = |axis: &Axis| Some(axis.dim) == dim && !axis.is_whole;
        if let Op::Scatter { .. } = op(self.graph(), instruction)?
            && (!is_shared
                || adds_in_place(self.graph(), instruction)
                || cells(&axes) > FEW_CELLS
                || axes.iter().any(is_own))
        {
            return None;
        }
        (is_shared || folded.meets(outer)).then(|| Total {
            out: instruction.out.clone(),
            reduction: reduction(self.graph(), instruction),
            axes,
            is_shared,
            over_spread: Vec::new(),
            slots: [1, 1],
            partials: None,
        })
    }

    /// A job for each table that `totals` have, with the cost of one workgroup's cells.
    pub fn finishes<'a>(&self, totals: impl Iterator<Item = &'a Total>) -> Vec<(Finish, Cost)> {
        let mut tables: Vec<(Partials, Vec<Total>)> = Vec::new();
        for (own, total) in totals.filter_map(|total| Some((total.partials?, total.clone()))) {
            match tables.iter_mut().find(|(table, _)| table.start == own.start) {
                Some((_, totals)) => totals.push(total),
                None => tables.push((own, vec![total])),
            }
        }
        tables.into_iter().map(|(table, totals)| self.finish(table.row_len, totals)).collect()
    }

    fn finish(&self, len: usize, totals: Vec<Total>) -> (Finish, Cost) {
        let slots: usize = totals[0].slot_count();
        let threads: usize = 2 * THREADS_PER_LANE * self.hardware.lanes;
        let mut helpers: usize = 1;
        while helpers < self.width
            && slots > ROUND * helpers
            && (len.saturating_mul(helpers) < threads
                || slots / helpers > self.hardware.most_turns / 8)
        {
            helpers *= 2;
        }
        let loads: usize = slots.div_ceil(helpers);
        let pooling: usize = if helpers > 1 { 2 * (BARRIER + ROUND) } else { 0 };
        let cost: Cost = Cost {
            operations: loads.div_ceil(LOADS_IN_FLIGHT).saturating_mul(LATENCY) + pooling,
            iterations: loads.saturating_add(pooling + 2),
            code: (4 + totals.len()) * COMPILE_COST + pooling,
        };
        (Finish { totals, len, helpers, epilogue: None }, cost)
    }
}
