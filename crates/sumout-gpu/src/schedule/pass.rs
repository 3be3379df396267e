//! How the threads of a kernel share a region.
//!
//! A thread takes positions of the region's dimension. The other dimensions are *outer* if the
//! whole region can run for one of their positions at a time, and otherwise *inner*: loops within
//! each instruction, unrolled if they are short. The first outer dimension is also spread over
//! workgroups.
//!
//! ```text
//! t[n, k] = x[n] - m[k]       thread n: for k { y[n, k] = exp(x[n] - m[k]) }
//! y[n, k] = exp(t[n, k])  →   (k is outer, and t is inlined into its one reader)
//! ```

use sumout_ir::{DimId, Dims, Op, Reduction, Unary};
use sumout_plan::{Claim, Instruction, Place, Span, Split, View, Work};

use super::context::{Axis, Context, cells};
use super::cost::Cost;
use super::scratch::Scratch;
use super::uses::{
    Location, Uses, adds_in_place, crosses_threads, folded, location, looked_up, op,
};
use crate::workgroup::{ROUND, WIDTH};

/// The most operations that unrolling may come to.
const MOST_UNROLLED: usize = 3000;
/// Unrolled code takes longer to compile, so it must run at least this many times.
const WORTH_UNROLLING: usize = 2048;
/// An access to global memory, or a loop, takes as long to compile as this many operations.
const COMPILE_COST: usize = 12;
/// An array of a thread lives in global scratch if it is longer than this, unless loops are
/// unrolled.
const LONGEST_PRIVATE: usize = 64;
/// A scatter into no more cells than this needs no atomics.
const FEW_CELLS: usize = 32;
/// The cells of partial results and of threads' arrays that one pass aims to stay within.
const MOST_SCRATCH: usize = 1 << 22;
/// With fewer positions than this, a device needs a second dimension to fill it.
const ENOUGH_THREADS: usize = 1 << 14;
/// How deeply instructions are folded into their readers.
const DEEPEST_INLINING: usize = 64;
/// The iterations that an atomic addition by swaps is taken to need.
pub const ATOMIC_ITERATIONS: usize = 16;

/// Where a thread keeps an instruction's result for the instructions after it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    /// Nothing in the region reads it, or its readers use its buffer.
    Nowhere,
    /// Its one reader computes it on the way.
    Inline,
    Registers,
    Private,
    /// From this row of the pass's scratch, which has a column for each thread.
    Spilled(usize),
}

/// A result that several threads, or several iterations of the outer loops, contribute to.
#[derive(Clone, Debug)]
pub struct Total {
    pub out: View,
    pub reduction: Reduction,
    pub axes: Vec<Axis>,
    /// Whether the threads of a workgroup share its cells.
    pub is_shared: bool,
    /// The spread dimension, if the result lacks it.
    pub over_spread: Option<DimId>,
    /// How many partial results each cell has: along the region's dimension and along the spread
    /// one.
    pub slots: [usize; 2],
    /// Where those lie in scratch, if there are several.
    pub partials: Option<usize>,
}

/// A region, or an independent part of one, with its division among threads.
pub struct Pass {
    pub instructions: Vec<Instruction>,
    pub uses: Uses,
    pub dim: Option<DimId>,
    pub outer: Vec<DimId>,
    pub is_unrolled: bool,
    /// Workgroups along the region's dimension and along the spread one.
    pub groups: [usize; 2],
    /// For each instruction; for a shared total, the storage of a thread's share.
    pub storage: Vec<Storage>,
    pub totals: Vec<Option<Total>>,
    /// Where the spilled arrays start in scratch.
    pub spill: usize,
    /// Of one thread.
    pub cost: Cost,
}

impl Context<'_> {
    pub fn axes(&self, instruction: &Instruction) -> Vec<Axis> {
        let into: &[DimId] = if let Some(Op::Scatter { into, .. }) = op(self.graph(), instruction) {
            into
        } else {
            &[]
        };
        let axis = |dim: DimId| Axis {
            dim,
            is_whole: into.contains(&dim),
            max_extent: if into.contains(&dim) {
                self.plan.shapes.capacity[dim].max(1)
            } else {
                self.max_extent(dim)
            },
        };
        instruction
            .out
            .layout
            .dims()
            .filter(|dim| instruction.loop_dims.has(*dim) || into.contains(dim))
            .map(axis)
            .collect()
    }

    /// The dimensions of an instruction that are not among `others`.
    fn inner(&self, instruction: &Instruction, others: &[DimId]) -> Dims {
        instruction.loop_dims.without(others)
    }

    /// The operations for one position of each of `others`.
    pub fn operations(&self, instructions: &[Instruction], others: &[DimId]) -> usize {
        let operations = |instruction: &Instruction| {
            self.volume(&self.inner(instruction, others)).saturating_mul(self.weight(instruction))
        };
        instructions.iter().map(operations).fold(0, usize::saturating_add)
    }

    /// The operations for one element.
    fn weight(&self, instruction: &Instruction) -> usize {
        match op(self.graph(), instruction) {
            Some(Op::Random(..)) => 120,
            Some(Op::Unary(
                Unary::Exp | Unary::Log | Unary::Log1p | Unary::Tanh | Unary::Sigmoid,
            )) => 25,
            _ => 1,
        }
    }

    /// The operations in the source code, if no loop is unrolled.
    fn code_len(&self, instructions: &[Instruction]) -> usize {
        instructions.iter().map(|instruction| self.weight(instruction)).sum()
    }

    pub fn can_unroll(&self, instructions: &[Instruction], others: &[DimId]) -> bool {
        let is_fixed = |instruction: &Instruction| {
            self.inner(instruction, others)
                .iter()
                .all(|&dim| self.fixed(dim).is_some_and(|size| size > 0))
        };
        let repeats =
            self.loops.iter().fold(self.volume(others), |repeats, &Split { dim, piece }| {
                repeats.saturating_mul(self.plan.shapes.capacity[dim].div_ceil(piece))
            });
        let most = if repeats >= WORTH_UNROLLING { MOST_UNROLLED } else { 0 };
        instructions.iter().all(is_fixed)
            && self.operations(instructions, others) <= most.max(self.code_len(instructions))
    }

    /// The region's dimension, if any, and then the outer ones.
    fn hoisted(&self, instructions: &[Instruction], uses: &Uses, dim: Option<DimId>) -> Vec<DimId> {
        let mut hoisted = Vec::from_iter(dim);
        let mut candidates = instructions
            .iter()
            .flat_map(|instruction| instruction.loop_dims.to_vec())
            .collect::<Dims>()
            .without(&hoisted)
            .to_vec();
        candidates.sort_by_key(|&dim| std::cmp::Reverse(self.max_extent(dim)));
        let least = self.operations(instructions, &hoisted);
        for candidate in candidates {
            let wants_threads = hoisted.len() == 1
                && self.volume(&hoisted) < ENOUGH_THREADS
                && least > self.hardware.least_per_thread
                && !self.is_in_persistent_loop;
            let more = [&hoisted[..], &[candidate]].concat();
            // Instructions that lack an outer dimension are repeated along it.
            let repeats_little =
                self.operations(instructions, &more).saturating_mul(self.volume(&more[1..]))
                    <= least.saturating_mul(2);
            if (wants_threads || !self.can_unroll(instructions, &hoisted))
                && repeats_little
                && uses.can_hoist(self.graph(), instructions, candidate)
            {
                hoisted = more;
            }
        }
        hoisted
    }

    fn total(
        &self,
        instruction: &Instruction,
        outer: &[DimId],
        dim: Option<DimId>,
    ) -> Option<Total> {
        let graph = self.graph();
        let axes = self.axes(instruction);
        let folded = folded(self.graph(), instruction);
        let is_shared = crosses_threads(graph, instruction);
        let is_own = |axis: &Axis| Some(axis.dim) == dim && !axis.is_whole;
        let reduction = match op(graph, instruction)? {
            Op::Scatter { .. }
                if !is_shared
                    || adds_in_place(graph, instruction)
                    || cells(&axes) > FEW_CELLS
                    || axes.iter().any(is_own) =>
            {
                return None;
            }
            Op::Reduce(reduction, _) => *reduction,
            _ => Reduction::Sum,
        };
        let over_spread = outer
            .first()
            .copied()
            .filter(|&spread| folded.has(spread) || !instruction.loop_dims.has(spread));
        (is_shared || folded.meets(outer)).then(|| Total {
            out: instruction.out.clone(),
            reduction,
            axes,
            is_shared,
            over_spread,
            slots: [1, 1],
            partials: None,
        })
    }

    pub fn pass(
        &self,
        instructions: Vec<Instruction>,
        dim: Option<DimId>,
        scratch: &mut Scratch,
    ) -> Pass {
        let uses = Uses::new(&instructions);
        let hoisted = self.hoisted(&instructions, &uses, dim);
        let outer = hoisted[usize::from(dim.is_some())..].to_vec();
        let mut pass = Pass {
            is_unrolled: self.can_unroll(&instructions, &hoisted),
            totals: instructions
                .iter()
                .map(|instruction| self.total(instruction, &outer, dim))
                .collect(),
            storage: Vec::new(),
            groups: [1, 1],
            spill: 0,
            cost: Cost::default(),
            instructions,
            uses,
            dim,
            outer,
        };
        let spilled_rows = self.choose_storage(&mut pass);
        self.choose_groups(&mut pass, spilled_rows);
        let [along, across] = pass.groups;
        pass.spill = scratch.take(spilled_rows.saturating_mul(along * across * WIDTH));
        for total in pass.totals.iter_mut().flatten() {
            total.slots = [
                if total.is_shared { along } else { 1 },
                if total.over_spread.is_some() { across } else { 1 },
            ];
            if total.slots != [1, 1] {
                let len = cells(&total.axes).saturating_mul(total.slots[0] * total.slots[1]);
                total.partials = Some(scratch.take(len));
            }
        }
        pass
    }

    /// Chooses where each result is kept, and returns how many rows of scratch the spilled ones
    /// take.
    fn choose_storage(&self, pass: &mut Pass) -> usize {
        let Pass { instructions, uses, .. } = &*pass;
        let graph = self.graph();
        let mut storage = Vec::new();
        let mut depths = Vec::<usize>::new();
        for (at, instruction) in instructions.iter().enumerate() {
            let readers = &uses.readers[at];
            let is_scatter = matches!(op(graph, instruction), Some(Op::Scatter { .. }));
            let is_tile = matches!(instruction.out.place, Place::Tile(_));
            let looks_up = |&reader: &usize| {
                (0..instructions[reader].args.len()).any(|slot| {
                    uses.sources[reader][slot] == Some(at)
                        && !looked_up(graph, &instructions[reader], slot).is_empty()
                })
            };
            let depth = 1 + uses.sources[at]
                .iter()
                .flatten()
                .filter(|&&source| storage[source] == Storage::Inline)
                .map(|&source| depths[source])
                .max()
                .unwrap_or(0);
            // Inlining delays a read, perhaps until after the write that replaces its argument.
            let reads_what_changes =
                instruction.args.iter().zip(&uses.sources[at]).any(|(view, source)| {
                    source.is_none()
                        && location(view).is_some_and(|location| {
                            !matches!(location, Location::Tile(_))
                                && uses.written.contains(&location)
                        })
                });
            let has_one_reader = !readers.is_empty()
                && readers.iter().all(|&reader| {
                    reader == readers[0] && instructions[reader].loop_dims == instruction.loop_dims
                });
            let len = cells(&pass.local_axes(self, at));
            let is_shared = pass.totals[at].as_ref().is_some_and(|total| total.is_shared);
            let is_plain = !is_shared && !is_scatter && !readers.iter().any(looks_up);
            let is_read_from_buffer = is_scatter || matches!(instruction.work, Work::Accumulate(_));
            let can_inline = is_plain
                && is_tile
                && has_one_reader
                && folded(graph, instruction).is_empty()
                && depth < DEEPEST_INLINING
                && !reads_what_changes;
            let chosen = if !is_shared && !is_tile && (readers.is_empty() || is_read_from_buffer) {
                Storage::Nowhere
            } else if can_inline {
                Storage::Inline
            } else if is_plain && (pass.is_unrolled || pass.local_axes(self, at).is_empty()) {
                Storage::Registers
            } else if len <= LONGEST_PRIVATE || (pass.is_unrolled && len <= MOST_UNROLLED / 4) {
                Storage::Private
            } else {
                Storage::Spilled(0)
            };
            storage.push(chosen);
            depths.push(depth);
        }
        pass.storage = storage;
        self.place_spills(pass)
    }

    /// Gives each spilled array its rows of scratch, and returns how many they take together.
    fn place_spills(&self, pass: &mut Pass) -> usize {
        let count = pass.instructions.len();
        let readers = &pass.uses.readers;
        // An array lives until its last reader runs, and an inlined reader runs when its own reader
        // does.
        let mut runs_at: Vec<usize> = (0..count).collect();
        for at in (0..count).rev() {
            if pass.storage[at] == Storage::Inline {
                runs_at[at] = runs_at[readers[at][0]];
            }
        }
        let spilled: Vec<usize> =
            (0..count).filter(|&at| pass.storage[at] == Storage::Spilled(0)).collect();
        let mut claims = Vec::new();
        for &at in &spilled {
            let is_shared = pass.totals[at].as_ref().is_some_and(|total| total.is_shared);
            let last_read = readers[at].iter().fold(at, |last, &reader| last.max(runs_at[reader]));
            let life = match is_shared {
                true => Span { first: 0, last: count },
                false => Span { first: at, last: last_read },
            };
            claims.push(Claim { life, len: cells(&pass.local_axes(self, at)) });
        }
        let (rows, all) = sumout_plan::pack(&claims);
        for (at, row) in spilled.into_iter().zip(rows) {
            pass.storage[at] = Storage::Spilled(row);
        }
        all
    }

    /// What a thread does when the pass has `groups`.
    fn cost(&self, pass: &Pass, [along, across]: [usize; 2]) -> Cost {
        let hoisted = [pass.dim.as_slice(), &pass.outer].concat();
        let graph = self.graph();
        let spread = pass.outer.first().map_or(1, |&dim| self.max_extent(dim).div_ceil(across));
        let positions = self
            .volume(pass.dim.as_slice())
            .div_ceil(along * WIDTH)
            .saturating_mul(self.volume(pass.outer.get(1..).unwrap_or_default()))
            .saturating_mul(spread);
        let mut body = Cost {
            operations: self.operations(&pass.instructions, &hoisted),
            iterations: 2,
            code: self.code_len(&pass.instructions),
        };
        let mut flushes = Cost::default();
        for (at, instruction) in pass.instructions.iter().enumerate() {
            let volume = self.volume(&self.inner(instruction, &hoisted));
            let is_atomic = crosses_threads(graph, instruction) && pass.totals[at].is_none();
            let looped =
                if pass.is_unrolled || pass.storage[at] == Storage::Inline { 0 } else { 2 };
            body.iterations = body.iterations.saturating_add(
                volume.saturating_mul(looped + if is_atomic { ATOMIC_ITERATIONS } else { 0 }),
            );
            if let Some(total) = pass.totals[at].as_ref().filter(|total| total.is_shared) {
                let rounds = cells(&pass.local_axes(self, at))
                    .div_ceil(ROUND)
                    .saturating_mul(if total.over_spread.is_some() { 1 } else { spread });
                flushes = flushes
                    + Cost {
                        operations: WIDTH + ROUND,
                        iterations: WIDTH + 2 * ROUND + 4,
                        code: 6 * COMPILE_COST,
                    }
                    .times(rounds);
            }
        }
        let views = pass
            .instructions
            .iter()
            .flat_map(|instruction| instruction.args.iter().chain([&instruction.out]));
        let accesses =
            views.filter(|view| matches!(view.place, Place::Input(_) | Place::Buffer(_))).count();
        body.code = COMPILE_COST * accesses
            + if pass.is_unrolled {
                body.operations
            } else {
                body.code + COMPILE_COST * pass.instructions.len()
            };
        body.times(positions) + flushes
    }

    /// Doubles the workgroups while that pays, or while a thread would loop too long.
    fn choose_groups(&self, pass: &mut Pass, spilled_rows: usize) {
        let most = [
            self.volume(pass.dim.as_slice()).div_ceil(WIDTH),
            pass.outer
                .first()
                .filter(|_| !self.is_in_persistent_loop)
                .map_or(1, |&dim| self.max_extent(dim)),
        ];
        let scratch = |[along, across]: [usize; 2]| {
            let partials = pass.totals.iter().flatten().map(|total| {
                let slots = if total.is_shared { along } else { 1 }
                    * if total.over_spread.is_some() { across } else { 1 };
                cells(&total.axes).saturating_mul(slots - 1)
            });
            partials
                .fold(spilled_rows.saturating_mul(along * across * WIDTH), usize::saturating_add)
        };
        let mut groups = [1, 1];
        let is_small = self.cost(pass, groups).operations <= self.hardware.most_in_one_group
            && !self.is_in_persistent_loop;
        while let Some(side) = (0..2).find(|&side| groups[side] < most[side]) {
            let cost = self.cost(pass, groups);
            let mut more = groups;
            more[side] = most[side].min(2 * groups[side]);
            let pays = !is_small
                && more[0] * more[1] <= self.hardware.groups
                && scratch(more) <= MOST_SCRATCH
                && (self.is_in_persistent_loop || cost.operations > self.hardware.least_per_thread);
            if !(pays || cost.iterations > self.hardware.most_turns / 2) {
                break;
            }
            groups = more;
        }
        pass.groups = groups;
        pass.cost = self.cost(pass, groups);
    }
}

impl Pass {
    /// The axes of what a thread keeps of instruction `at`.
    pub fn local_axes(&self, context: &Context, at: usize) -> Vec<Axis> {
        let is_shared = self.totals[at].as_ref().is_some_and(|total| total.is_shared);
        let outside = if is_shared { &self.outer[..self.outer.len().min(1)] } else { &self.outer };
        let mut axes = context.axes(&self.instructions[at]);
        axes.retain(|axis| {
            axis.is_whole || (Some(axis.dim) != self.dim && !outside.contains(&axis.dim))
        });
        axes
    }
}
