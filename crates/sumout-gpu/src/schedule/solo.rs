//! A pass in which one thread has each position of the region's dimension.
//!
//! The other dimensions are *outer* if the whole region can run for one of their positions at a
//! time, and otherwise *inner*: loops within each instruction, unrolled if they are short. The
//! first outer dimensions are also spread over workgroups.
//!
//! ```text
//! t[n, k] = x[n] - m[k]       thread n: for k { y[n, k] = exp(x[n] - m[k]) }
//! y[n, k] = exp(t[n, k])  →   (k is outer, and t is inlined into its one reader)
//! ```

use sumout_ir::{DimId, Dims};
use sumout_plan::{Claim, Instruction, Place, Span, Split, Work};
use sumout_ssa::QUAD;

use super::context::{Context, cells};
use super::cost::{BARRIER, COMPILE_COST, Cost, LATENCY, THREADS_PER_LANE};
use super::pass::{ATOMIC_ITERATIONS, MOST_SCRATCH, Pass, Storage};
use super::scratch::Scratch;
use super::total::{ROUND, place_partials};
use super::uses::{Uses, folded, stored};

/// The most operations that unrolling may come to.
const MOST_UNROLLED: usize = 3000;
/// Unrolled code takes longer to compile, so it must run at least this many times.
const WORTH_UNROLLING: usize = 2048;
/// An array of a thread lives in global scratch if it is longer than this, unless loops are
/// unrolled.
const LONGEST_PRIVATE: usize = 64;
/// What a turn of a loop costs, and what each of its accesses to global memory adds.
const TURN: usize = 4;
const ACCESS: usize = 12;

impl Context<'_> {
    pub fn can_unroll(&self, instructions: &[Instruction], others: &[DimId]) -> bool {
        let is_fixed = |instruction: &Instruction| {
            let inner: Dims = instruction.loop_dims.without(others);
            inner.iter().all(|&dim| self.fixed(dim).is_some_and(|size| size > 0))
        };
        let repeats: usize =
            self.loops.iter().fold(self.volume(others), |repeats, &Split { dim, piece }| {
                repeats.saturating_mul(self.plan.shapes.capacity[dim].div_ceil(piece))
            });
        let most: usize = if repeats >= WORTH_UNROLLING { MOST_UNROLLED } else { 0 };
        instructions.iter().all(is_fixed)
            && self.operations(instructions, others) <= most.max(self.code_len(instructions))
    }

    /// The region's dimension, if any, and then the outer ones.
    fn hoisted(&self, instructions: &[Instruction], dim: Option<DimId>) -> Vec<DimId> {
        let uses: Uses = Uses::new(instructions);
        let mut hoisted: Vec<DimId> = Vec::from_iter(dim);
        let all: Dims = instructions.iter().flat_map(|own| own.loop_dims.to_vec()).collect();
        let mut candidates: Vec<DimId> = all.without(&hoisted).to_vec();
        candidates.sort_by_key(|&dim| std::cmp::Reverse(self.max_extent(dim)));
        let least: usize = self.operations(instructions, &hoisted);
        for candidate in candidates {
            let wants_threads: bool = !self.is_in_persistent_loop
                && self.volume(&hoisted) < self.hardware.lanes
                && self.operations(instructions, &hoisted) > self.hardware.least_per_thread / 2;
            let more: Vec<DimId> = [&hoisted[..], &[candidate]].concat();
            // Instructions that lack an outer dimension are repeated along it.
            let repeats_little: bool =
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

    pub fn solo_pass(
        &self,
        instructions: &[Instruction],
        dim: Option<DimId>,
        scratch: &mut Scratch,
    ) -> Pass {
        let hoisted: Vec<DimId> = self.hoisted(instructions, dim);
        let outer: Vec<DimId> = hoisted[usize::from(dim.is_some())..].to_vec();
        let mut pass: Pass = Pass::new(self, instructions, dim, outer);
        self.choose_spread(&mut pass);
        pass.is_unrolled = self.can_unroll(instructions, &hoisted);
        let inlined: Vec<bool> = pass.inlined(self);
        pass.storage = (0..inlined.len())
            .map(|at| if inlined[at] { Storage::Inline } else { self.solo_storage(&pass, at) })
            .collect();
        let spilled_rows: usize = self.place_spills(&mut pass, &inlined);
        self.choose_groups(&mut pass, spilled_rows);
        if self.wants_quads(&pass) {
            pass.takes_quads = true;
            pass.cost.code += QUAD * self.body_cost(&pass).code;
        }
        let [along, across] = pass.groups;
        pass.spill = scratch.take(spilled_rows.saturating_mul(along * across * self.width));
        for total in pass.totals.iter_mut().flatten() {
            total.slots = [
                if total.is_shared { along } else { 1 },
                if total.lacks_spread() { across } else { 1 },
            ];
        }
        place_partials(pass.totals.iter_mut().flatten(), scratch);
        pass
    }

    /// A pass of element-wise `instructions`, for a thread that is at one position of `dims`.
    pub(super) fn pass_of_one_cell(&self, instructions: &[Instruction], dims: Vec<DimId>) -> Pass {
        let mut pass: Pass = Pass::new(self, instructions, None, dims);
        pass.is_unrolled = true;
        pass.storage = (0..instructions.len()).map(|at| self.solo_storage(&pass, at)).collect();
        let operations: usize = self.code_len(instructions);
        let code: usize = operations + COMPILE_COST * pass.global_views();
        Pass { cost: Cost { operations, iterations: 0, code }, ..pass }
    }

    /// Whether threads should take their positions four at a time. A pass that only sums what it
    /// streams would otherwise have too few bytes on their way to keep the memory busy.
    fn wants_quads(&self, pass: &Pass) -> bool {
        let Some(dim) = pass.dim else { return false };
        let views = pass.instructions.iter().flat_map(|own| &own.args);
        let streamed = views.filter(|view| view.layout.stride(dim) == 1).filter_map(stored);
        let stores_nothing = |at: usize| {
            matches!(pass.instructions[at].out.place, Place::Tile(_))
                || pass.is_shared_total(at)
                || pass.is_atomic(self, at)
        };
        self.hardware.allows_aliases
            && pass.is_unrolled
            && pass.unspread().is_empty()
            && self.max_extent(dim) >= 2 * QUAD * pass.groups[0] * self.width
            && (QUAD + 1) * self.body_cost(pass).code <= MOST_UNROLLED
            && streamed.count() > 0
            && (0..pass.instructions.len()).all(stores_nothing)
    }

    /// Spreads the outer dimensions for as long as each total has either all of them or none.
    fn choose_spread(&self, pass: &mut Pass) {
        let Some(&first) = pass.outer.first() else { return };
        let lacks = |own: &Instruction, dim: DimId| {
            folded(self.graph(), own).has(dim) || !own.loop_dims.has(dim)
        };
        let is_like_first = |dim: &DimId| {
            let mut totals =
                pass.instructions.iter().zip(&pass.totals).filter(|own| own.1.is_some());
            totals.all(|(own, _)| lacks(own, *dim) == lacks(own, first))
        };
        pass.spread = pass.outer.iter().copied().take_while(is_like_first).collect();
        // Kernels count turns in 32 bits.
        while pass.spread.len() > 1 && self.volume(&pass.spread) > i32::MAX as usize {
            pass.spread.pop();
        }
        for (instruction, total) in pass.instructions.iter().zip(&mut pass.totals) {
            if let Some(total) = total.as_mut().filter(|_| lacks(instruction, first)) {
                total.over_spread = pass.spread.clone();
            }
        }
    }

    fn solo_storage(&self, pass: &Pass, at: usize) -> Storage {
        let instruction: &Instruction = &pass.instructions[at];
        let is_tile: bool = matches!(instruction.out.place, Place::Tile(_));
        let is_shared: bool = pass.is_shared_total(at);
        let is_scatter: bool = pass.is_scatter(self, at);
        let is_plain: bool = !is_shared && !is_scatter && !pass.is_looked_up(self, at);
        let is_read_from_buffer: bool =
            is_scatter || matches!(instruction.work, Work::Accumulate(_));
        let len: usize = cells(&pass.local_axes(self, at));
        if !is_shared && !is_tile && (pass.uses.readers[at].is_empty() || is_read_from_buffer) {
            Storage::Nowhere
        } else if is_plain && (pass.is_unrolled || pass.local_axes(self, at).is_empty()) {
            Storage::Registers
        } else if len <= LONGEST_PRIVATE || (pass.is_unrolled && len <= MOST_UNROLLED / 4) {
            Storage::Private
        } else {
            Storage::Spilled(0)
        }
    }

    /// Gives each spilled array its rows of scratch, and returns how many they take together.
    fn place_spills(&self, pass: &mut Pass, inlined: &[bool]) -> usize {
        let count: usize = pass.instructions.len();
        let runs_at: Vec<usize> = pass.runs_at(inlined);
        let spilled: Vec<usize> =
            (0..count).filter(|&at| pass.storage[at] == Storage::Spilled(0)).collect();
        let mut claims: Vec<Claim> = Vec::new();
        for &at in &spilled {
            let readers = pass.uses.readers[at].iter();
            let last_read: usize = readers.fold(at, |last, &reader| last.max(runs_at[reader]));
            let life: Span = match pass.is_shared_total(at) {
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

    /// What a thread does for one position of each hoisted dimension.
    fn body_cost(&self, pass: &Pass) -> Cost {
        let hoisted: Vec<DimId> = [pass.dim.as_slice(), &pass.outer].concat();
        let operations: usize = self.operations(&pass.instructions, &hoisted);
        let code: usize = match pass.is_unrolled {
            true => operations,
            false => self.code_len(&pass.instructions) + COMPILE_COST * pass.instructions.len(),
        };
        let mut body: Cost = Cost {
            operations: operations.saturating_add(LATENCY),
            iterations: 2,
            code: code.saturating_add(COMPILE_COST * pass.global_views()),
        };
        for (at, instruction) in pass.instructions.iter().enumerate() {
            let inner: Dims = instruction.loop_dims.without(&hoisted);
            let mut each: Cost = Cost::default();
            if !pass.is_unrolled && !inner.is_empty() {
                each.operations = ACCESS * global_accesses(pass, at);
                if pass.storage[at] != Storage::Inline {
                    each.operations += TURN;
                    each.iterations = 2;
                }
            }
            if pass.is_atomic(self, at) {
                each.iterations += ATOMIC_ITERATIONS;
            }
            body = body + each.times(self.volume(&inner));
        }
        body
    }

    /// The cells of the shared totals that a thread keeps: of those that have the spread
    /// dimensions, and of those that lack them.
    fn shared_cells(&self, pass: &Pass) -> [usize; 2] {
        let mut counts: [usize; 2] = [0, 0];
        for (at, total) in pass.totals.iter().enumerate() {
            if let Some(total) = total.as_ref().filter(|total| total.is_shared) {
                let count: &mut usize = &mut counts[usize::from(total.lacks_spread())];
                *count = count.saturating_add(cells(&pass.local_axes(self, at)));
            }
        }
        counts
    }

    /// What a thread does when the pass has `groups`.
    fn solo_cost(&self, pass: &Pass, body: Cost, [along, across]: [usize; 2]) -> Cost {
        let spread: usize = self.volume(&pass.spread).div_ceil(across);
        let positions: usize = self
            .volume(pass.dim.as_slice())
            .div_ceil(along * self.width)
            .saturating_mul(self.volume(pass.unspread()))
            .saturating_mul(spread);
        let pooling = |cells: usize| {
            let round: Cost = Cost {
                operations: 3 * (ROUND + BARRIER),
                iterations: 4 * ROUND,
                code: 6 * COMPILE_COST,
            };
            if cells > 0 { round.times(cells.div_ceil(ROUND)) } else { Cost::default() }
        };
        let [at_each, at_end] = self.shared_cells(pass).map(pooling);
        body.times(positions) + at_each.times(spread) + at_end
    }

    /// Doubles the workgroups while that pays, or while a thread would loop too long.
    fn choose_groups(&self, pass: &mut Pass, spilled_rows: usize) {
        let most: [usize; 2] = [
            self.volume(pass.dim.as_slice()).div_ceil(self.width),
            if self.is_in_persistent_loop { 1 } else { self.volume(&pass.spread) },
        ];
        let scratch = |[along, across]: [usize; 2]| {
            let partials = pass.totals.iter().flatten().map(|total| {
                let slots: usize = if total.is_shared { along } else { 1 }
                    * if total.lacks_spread() { across } else { 1 };
                cells(&total.axes).saturating_mul(slots - 1)
            });
            let spilled: usize = spilled_rows.saturating_mul(along * across * self.width);
            partials.fold(spilled, usize::saturating_add)
        };
        // Threads that keep many totals have so many registers that few fit a multiprocessor.
        let keeps_many: bool = self.shared_cells(pass).iter().any(|&cells| cells > LONGEST_PRIVATE);
        let full: usize = self.hardware.groups / if keeps_many { THREADS_PER_LANE } else { 1 };
        let body: Cost = self.body_cost(pass);
        let mut groups: [usize; 2] = [1, 1];
        let is_small: bool = !self.is_in_persistent_loop
            && self.solo_cost(pass, body, groups).operations <= self.hardware.launch_cost;
        while let Some(side) = (0..2).find(|&side| groups[side] < most[side]) {
            let cost: Cost = self.solo_cost(pass, body, groups);
            let loops_too_long: bool = !self.ends_in_time(cost);
            let mut more: [usize; 2] = groups;
            more[side] = most[side].min(2 * groups[side]);
            if !loops_too_long {
                more[side] = more[side].min(full / groups[1 - side]);
            }
            let pays: bool = !is_small
                && more[side] > groups[side]
                && scratch(more) <= MOST_SCRATCH
                && (self.is_in_persistent_loop || cost.operations > self.hardware.least_per_thread);
            if !(pays || loops_too_long) {
                break;
            }
            groups = more;
        }
        pass.groups = groups;
        pass.cost = self.solo_cost(pass, body, groups);
    }
}

/// How often one element of instruction `at` goes to a buffer or to scratch.
fn global_accesses(pass: &Pass, at: usize) -> usize {
    let instruction: &Instruction = &pass.instructions[at];
    let loads = instruction.args.iter().zip(&pass.uses.sources[at]).filter(|(view, source)| {
        match source.map(|source| pass.storage[source]) {
            Some(storage) => matches!(storage, Storage::Nowhere | Storage::Spilled(_)),
            None => !matches!(view.place, Place::Const(_)),
        }
    });
    loads.count() + usize::from(matches!(pass.storage[at], Storage::Spilled(_)))
}
