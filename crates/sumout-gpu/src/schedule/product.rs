//! A contraction as a batch of matrix products. A workgroup computes one tile of the result, from
//! slices of the factors that it brings into shared memory. Where tiles are too few to fill the
//! card, the sum is cut into parts, which a later job adds up.

use std::rc::Rc;

use sumout_ir::{Binary, DimId, Op, Precision, Reduction};
use sumout_plan::{Instruction, View};

use super::context::{Axis, Context, cells};
use super::cost::{COMPILE_COST, Cost, MULTIPROCESSOR_LANES, THREADS_PER_LANE};
use super::epilogue::Epilogue;
use super::pass::MOST_SCRATCH;
use super::scratch::Scratch;
use super::total::{Total, place_partials};

/// A thread's cells lie in runs of this many, which it reads from shared memory at once.
pub const VECTOR: usize = 4;
/// The most cells of one slice that a thread fetches.
const MOST_LOADS: usize = 16;
/// The cycles that a slice takes to arrive.
const FETCH_CYCLES: usize = 700;
/// The card's cache delivers a cell in each cycle for every so many lanes.
const LANES_PER_CELL: usize = 32;

/// Each pair is for the rows and the columns.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// The threads of a workgroup.
    pub threads: [usize; 2],
    /// The cells of each thread.
    pub cells: [usize; 2],
    /// The terms of a slice.
    pub depth: usize,
    pub parts: usize,
}

impl Tiling {
    pub fn sides(&self) -> [usize; 2] {
        [0, 1].map(|side| self.threads[side] * self.cells[side])
    }

    /// The cells of each factor's slice that a thread fetches.
    pub fn loads(&self) -> [usize; 2] {
        self.sides().map(|side| side * self.depth / (self.threads[0] * self.threads[1]))
    }

    /// The length of a term's row in each slice, padded so that rows start in different banks.
    pub fn row_lens(&self) -> [usize; 2] {
        self.sides().map(|side| side + VECTOR)
    }

    /// The two slices, and a cell that notes whether they have held a number that is not finite.
    pub fn shared_len(&self) -> usize {
        self.depth * self.row_lens().iter().sum::<usize>() + 1
    }
}

pub struct Product {
    pub instruction: Instruction,
    pub zero_wins: bool,
    /// What all three operands have, the rows, the columns, and what is summed.
    pub axes: [Vec<Axis>; 4],
    pub tiling: Tiling,
    /// With a slot for each part.
    pub total: Total,
    /// Only if it has one part.
    pub epilogue: Option<Rc<Epilogue>>,
    pub groups: usize,
    pub cost: Cost,
}

/// The lengths of a product's [`Product::axes`].
#[derive(Clone, Copy)]
struct Sides {
    batch: usize,
    rows: usize,
    columns: usize,
    terms: usize,
}

impl Sides {
    fn tiles(&self, tiling: &Tiling) -> usize {
        let [rows, columns] = tiling.sides();
        let of_matrix: usize =
            self.rows.div_ceil(rows).saturating_mul(self.columns.div_ceil(columns));
        self.batch.saturating_mul(of_matrix)
    }

    fn result_len(&self) -> usize {
        self.batch.saturating_mul(self.rows).saturating_mul(self.columns)
    }

    /// Of one workgroup.
    fn slices(&self, tiling: &Tiling) -> usize {
        self.terms.div_ceil(tiling.depth).div_ceil(tiling.parts)
    }
}

impl Context<'_> {
    pub fn product(&self, instruction: &Instruction, scratch: &mut Scratch) -> Product {
        let operands: [&View; 3] = [&instruction.args[0], &instruction.args[1], &instruction.out];
        let lacking = |operand: Option<usize>| -> Vec<Axis> {
            let first_without =
                |dim: DimId| operands.iter().position(|view| view.layout.stride(dim) == 0);
            let all: Vec<Axis> = self.axes_of(&instruction.loop_dims);
            all.into_iter().filter(|axis| first_without(axis.dim) == operand).collect()
        };
        let axes: [Vec<Axis>; 4] = [None, Some(1), Some(0), Some(2)].map(lacking);
        let [batch, rows, columns, terms] = axes.each_ref().map(|axes| cells(axes));
        let sides: Sides = Sides { batch, rows, columns, terms };
        let tiling: Tiling = self
            .tilings(sides)
            .min_by_key(|tiling| self.product_cycles(sides, tiling))
            .expect("the smallest tile fits");
        let mut total: Total = Total {
            out: instruction.out.clone(),
            reduction: Reduction::Sum,
            axes: self.axes_of(&axes[..3].iter().flatten().map(|axis| axis.dim).collect()),
            is_shared: true,
            over_spread: Vec::new(),
            slots: [tiling.parts, 1],
            partials: None,
        };
        place_partials(std::iter::once(&mut total), scratch);
        let [left, right] = tiling.loads();
        let slices: usize = sides.slices(&tiling);
        let cost: Cost = Cost {
            operations: slices.saturating_add(1).saturating_mul(slice_cycles(&tiling, 1))
                / THREADS_PER_LANE,
            iterations: slices.saturating_mul(iterations_of_slice(&tiling)),
            code: COMPILE_COST * (tiling.cells[0] * tiling.cells[1] + 2 * (left + right)),
        };
        Product {
            instruction: instruction.clone(),
            zero_wins: matches!(
                self.graph()[instruction.node].op,
                Op::Contract(Binary::MulOrZero, _)
            ),
            axes,
            tiling,
            total,
            epilogue: None,
            groups: sides.tiles(&tiling).saturating_mul(tiling.parts),
            cost,
        }
    }

    /// Each tile that the device has room for, in a few numbers of parts.
    fn tilings(&self, sides: Sides) -> impl Iterator<Item = Tiling> {
        let most_cells: usize = if self.plan.target.precision == Precision::F64 { 32 } else { 64 };
        let mut tiles: Vec<Tiling> = Vec::new();
        for across in (1..self.width.ilog2()).map(|power| 1 << power) {
            for cells in
                [1, 2, 4, 8].into_iter().flat_map(|rows| [1, 2, 4, 8].map(|own| [rows, own]))
            {
                let threads: [usize; 2] = [self.width / across, across];
                tiles.extend([8, 16, 32].map(|depth| Tiling { threads, cells, depth, parts: 1 }));
            }
        }
        tiles.retain(|tiling| {
            tiling.cells[0] * tiling.cells[1] <= most_cells
                && tiling.loads().iter().all(|loads| (1..=MOST_LOADS).contains(loads))
                && tiling.shared_len() <= self.shared_len()
        });
        tiles.into_iter().flat_map(move |whole| {
            let slices: usize = sides.slices(&whole);
            let iterations: usize = slices.saturating_mul(iterations_of_slice(&whole));
            let needed: usize = iterations.div_ceil(self.hardware.most_turns / 2);
            let affordable: usize = slices.min(MOST_SCRATCH / sides.result_len());
            [0, 1, 2, 4].map(|crowding| {
                let groups: usize = crowding * self.hardware.lanes / self.width;
                let parts: usize = (groups / sides.tiles(&whole)).min(affordable).max(needed);
                Tiling { parts, ..whole }
            })
        })
    }

    /// An estimate of the time of a whole product.
    fn product_cycles(&self, sides: Sides, tiling: &Tiling) -> usize {
        let groups: usize = sides.tiles(tiling).saturating_mul(tiling.parts);
        let crowding: usize = self.crowding(groups);
        let slices: usize = sides.slices(tiling);
        let stores: usize = 16 * tiling.cells[0] * tiling.cells[1];
        let computing: usize = slices
            .saturating_mul(slice_cycles(tiling, crowding))
            .saturating_add(crowding.saturating_mul(stores + MULTIPROCESSOR_LANES));
        let bandwidth: usize = self.hardware.lanes.div_ceil(LANES_PER_CELL);
        let fetching: usize =
            groups.saturating_mul(slices).saturating_mul(tiling.shared_len()) / bandwidth;
        let finishing: usize = match tiling.parts {
            1 => 0,
            parts => (sides.result_len().saturating_mul(3 * parts) / bandwidth)
                .saturating_add(THREADS_PER_LANE * self.hardware.launch_cost),
        };
        computing.max(fetching).saturating_add(finishing)
    }
}

/// A slice has a loop for finite numbers, and another for any.
fn iterations_of_slice(tiling: &Tiling) -> usize {
    2 * tiling.depth + 4
}

/// The time of one slice, when `crowding` threads share each lane.
fn slice_cycles(tiling: &Tiling, crowding: usize) -> usize {
    let [rows, columns] = tiling.cells;
    let [left, right] = tiling.loads();
    // Four lanes' schedulers share one port to shared memory.
    let reads: usize =
        4 * (rows.div_ceil(VECTOR) + columns.div_ceil(VECTOR)) + (rows + columns) / 2;
    let issued: usize = tiling.depth * (rows * columns + reads) + 12 * (left + right) + 40;
    let alone: usize = FETCH_CYCLES.max(issued * 3 / 2);
    alone.max(issued.saturating_mul(crowding))
}
