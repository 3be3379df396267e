//! Element-wise work that follows a matrix product runs on each cell as soon as that is complete,
//! which saves a launch and the product's trip to memory.
//!
//! ```text
//! product: h = x · w;  region: y = Tanh(h + b)   →   product: y = Tanh(x · w + b)
//! ```

use sumout_ir::Dims;
use sumout_plan::{Instruction, Place, Span, View};

use super::context::Context;
use super::cost::{Cost, LATENCY};
use super::pass::Pass;
use super::scan::is_scan;
use super::uses::{Uses, folded, looked_up, stored};

/// Its code is repeated for each column of a thread's cells, and so must be short.
const LONGEST_EPILOGUE: usize = 250;

pub struct Epilogue {
    /// With all the product's dimensions as outer ones.
    pub pass: Pass,
    /// Whether anything else reads the product.
    pub stores_product: bool,
}

impl Epilogue {
    /// For a thread that takes so many `rows` in a loop, each of so many `columns` at once.
    pub fn cost(&self, rows: usize, columns: usize) -> Cost {
        let Cost { operations, code, .. } = self.pass.cost;
        let row: Cost = Cost {
            operations: LATENCY + columns * operations,
            iterations: 2,
            code: columns * code,
        };
        row.times(rows)
    }
}

impl Context<'_> {
    /// The instructions of the region after a `product` as its epilogue, if they can be one.
    pub(super) fn epilogue(
        &self,
        product: &Instruction,
        after: &[Instruction],
    ) -> Option<Epilogue> {
        let result: &View = &product.out;
        let Place::Buffer(buffer) = result.place else { return None };
        let dims: Dims = product.loop_dims.without(&folded(self.graph(), product));
        let uses: Uses = Uses::new(after);
        let is_pointwise = |own: &Instruction| {
            let is_tile: bool = matches!(own.out.place, Place::Tile(_));
            !is_scan(self.graph(), own)
                && folded(self.graph(), own).is_empty()
                && (own.loop_dims == dims || (is_tile && own.loop_dims.within(&dims)))
                && own
                    .loop_dims
                    .union(&dims)
                    .iter()
                    .all(|&dim| !uses.reads_across(self.graph(), own, dim))
        };
        let mut readers: Vec<(&Instruction, usize)> = Vec::new();
        for own in after {
            let slots = (0..own.args.len()).filter(|&slot| own.args[slot].place == result.place);
            readers.extend(slots.map(|slot| (own, slot)));
        }
        let reads_own_cell = |&(own, slot): &(&Instruction, usize)| {
            let view: &View = &own.args[slot];
            looked_up(self.graph(), own, slot).is_empty()
                && view.layout == result.layout
                && view.windows == result.windows
        };
        // Other workgroups may still be reading the factors.
        let mut operands = product.args.iter().chain([result]).filter_map(stored);
        let fits: bool = self.code_len(after) <= LONGEST_EPILOGUE
            && after.iter().all(is_pointwise)
            && !readers.is_empty()
            && readers.iter().all(reads_own_cell)
            && !operands.any(|own| uses.written.contains(&own));
        if !fits {
            return None;
        }
        let Span { first, last } = self.plan.buffers[buffer].life;
        let is_output = || self.plan.outputs.iter().any(|view| view.place == result.place);
        let stores_product: bool = last > first + 1 || !result.windows.is_empty() || is_output();
        Some(Epilogue { pass: self.pass_of_one_cell(after, dims.to_vec()), stores_product })
    }
}
