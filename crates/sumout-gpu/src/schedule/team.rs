//! A pass in which a team of threads has each position. It suits few positions with much work in
//! each, where lone threads would leave the card idle.
//!
//! The members share the cells of one instruction after another, and pass values on through shared
//! memory. Where cells are few and sums long, several members help with each.
//!
//! ```text
//! e[n, j] = exp(x[n, j])              member j of team n: e[j] = exp(x[n, j]); wait;
//! y[n, k] = sum(e[n, j] w[j, k])  →   member k: y[n, k] = sum(e[j] w[j, k])
//! ```

use rustc_hash::FxHashSet;
use sumout_ir::{DimId, Dims};
use sumout_plan::{Instruction, Place, View, Work};

use super::context::{Axis, Context, cells};
use super::cost::{BARRIER, COMPILE_COST, Cost, LATENCY};
use super::pass::{ATOMIC_ITERATIONS, Division, MOST_SCRATCH, Pass, Storage, Team, Wait};
use super::scratch::Scratch;
use super::total::place_partials;
use super::uses::{Location, folded, location, stored};

/// A member keeps its cells of a value in registers if it has no more than this many.
pub const MOST_UNROLLED_TURNS: usize = 4;
/// A shorter sum takes less time than sharing it would.
const SHORTEST_SHARED_SUM: usize = 16;
const MOST_HELPERS: usize = 64;
/// What an access costs in a loop: to an array, to neighbouring cells of global memory, and to
/// scattered ones.
const NEAR_ACCESS: usize = 1;
const DENSE_ACCESS: usize = 4;
const SCATTERED_ACCESS: usize = 24;

/// A team's pass while it is worked out.
struct Draft<'a> {
    context: &'a Context<'a>,
    pass: Pass,
    size: usize,
    /// For each instruction, those that run with it: itself and all that it inlines.
    bundles: Vec<Vec<usize>>,
    runs_at: Vec<usize>,
    is_looked_up: Vec<bool>,
}

impl Context<'_> {
    /// `size` is a power of two, and at most the width.
    pub fn team_pass(
        &self,
        instructions: &[Instruction],
        dim: Option<DimId>,
        size: usize,
        scratch: &mut Scratch,
    ) -> Pass {
        let draft: Draft = Draft::new(self, Pass::new(self, instructions, dim, Vec::new()), size);
        let divisions: Vec<Division> = (0..instructions.len()).map(|at| draft.divide(at)).collect();
        let mut team: Team = Team { size, divisions, shared_rows: 0, spilled_rows: 0 };
        let storage: Vec<Storage> = draft.place_arrays(&mut team);
        draft.place_waits(&mut team, &storage);
        let body: Cost = draft.cost(&team);

        let mut pass: Pass = draft.pass;
        let teams: usize = self.width / size;
        let blocks: usize = self.volume(dim.as_slice()).div_ceil(teams);
        let totals = pass.totals.iter().flatten().map(|total| cells(&total.axes));
        let scratch_of_team: usize = totals.fold(team.spilled_rows, usize::saturating_add);
        let affordable: usize = MOST_SCRATCH / teams / scratch_of_team.max(1);
        let needed: usize = body.times(blocks).iterations.div_ceil(self.hardware.most_turns / 2);
        let is_small: bool = !self.is_in_persistent_loop
            && body.times(blocks).operations <= self.hardware.launch_cost;
        let wanted: usize = if is_small { 1 } else { self.hardware.groups.min(affordable) };
        let groups: usize = wanted.max(needed).clamp(1, blocks);

        pass.spill = scratch.take(team.spilled_rows.saturating_mul(groups * teams));
        for total in pass.totals.iter_mut().flatten() {
            total.slots = [groups * teams, 1];
        }
        place_partials(pass.totals.iter_mut().flatten(), scratch);
        let cost: Cost = body.times(blocks.div_ceil(groups));
        Pass { team: Some(team), storage, groups: [groups, 1], cost, ..pass }
    }
}

impl<'a> Draft<'a> {
    fn new(context: &'a Context, pass: Pass, size: usize) -> Self {
        let runs_at: Vec<usize> = pass.runs_at(&pass.inlined(context));
        let mut bundles: Vec<Vec<usize>> = vec![Vec::new(); runs_at.len()];
        for (at, &host) in runs_at.iter().enumerate() {
            bundles[host].push(at);
        }
        let is_looked_up: Vec<bool> =
            (0..runs_at.len()).map(|at| pass.is_looked_up(context, at)).collect();
        Self { context, pass, size, bundles, runs_at, is_looked_up }
    }

    /// What the bundle of `at` reads from outside itself, with the instruction that computed it.
    fn reads(&self, at: usize) -> impl Iterator<Item = (&View, Option<usize>)> {
        let args = self.bundles[at].iter().flat_map(|&own| {
            self.pass.instructions[own].args.iter().zip(self.pass.uses.sources[own].iter().copied())
        });
        args.filter(move |(view, source)| match source {
            Some(source) => self.runs_at[*source] != at,
            None => location(view).is_some(),
        })
    }

    /// The cheapest division of an instruction. A scatter that needs no atomics is taken from the
    /// side of its result: each cell sums the terms that point to it.
    fn divide(&self, at: usize) -> Division {
        let instruction: &Instruction = &self.pass.instructions[at];
        let inner: Dims = instruction.loop_dims.without(self.pass.dim.as_slice());
        let summed: Dims = folded(self.context.graph(), instruction).intersection(&inner);
        let mut best: Division = Division {
            kept: self.pass.local_axes(self.context, at),
            summed: self.context.axes_of(&summed),
            helpers: 1,
            helpers_are_neighbours: false,
            parts: Storage::Nowhere,
            before_reading: Wait::default(),
            waits_to_write: false,
        };
        if self.pass.is_atomic(self.context, at) {
            return Division { kept: self.context.axes_of(&inner), summed: Vec::new(), ..best };
        }
        let terms: usize = best.summed.last().map_or(1, |axis| axis.max_extent);
        if terms < SHORTEST_SHARED_SUM {
            return best;
        }
        for helpers in (1..=MOST_HELPERS.min(terms / 2).ilog2()).map(|power| 1 << power) {
            for helpers_are_neighbours in [false, true] {
                let other: Division = Division { helpers, helpers_are_neighbours, ..best.clone() };
                if self.cost_of(at, &other).operations < self.cost_of(at, &best).operations {
                    best = other;
                }
            }
        }
        best
    }

    /// What a member does for one instruction, without its waits for earlier ones.
    fn cost_of(&self, at: usize, division: &Division) -> Cost {
        let &Division { ref kept, ref summed, helpers, helpers_are_neighbours, .. } = division;
        let across: Option<&Axis> =
            if helpers_are_neighbours { summed.last() } else { kept.last() };
        let access = |view: &View, across: Option<&Axis>| {
            match across.map_or(0, |axis| view.layout.stride(axis.dim)) {
                // Small teams are so many that neighbouring lanes have neighbouring positions.
                2.. if self.size > 8 => SCATTERED_ACCESS,
                1 if helpers_are_neighbours && helpers < 8 => SCATTERED_ACCESS / helpers,
                _ => DENSE_ACCESS,
            }
        };
        let load = |(view, source): (&View, Option<usize>)| match source {
            Some(_) => NEAR_ACCESS,
            None => access(view, across),
        };
        let weight = |&own: &usize| self.context.weight(&self.pass.instructions[own]);
        let code: usize = self.bundles[at].iter().map(weight).sum();
        let term: Cost = Cost {
            operations: code + self.reads(at).map(load).sum::<usize>(),
            iterations: 2 + if self.pass.is_atomic(self.context, at) {
                ATOMIC_ITERATIONS
            } else {
                0
            },
            code: code + 2 + COMPILE_COST * summed.len(),
        };
        let turns: usize = cells(kept).div_ceil(self.size);
        let mut cost: Cost = term
            .times(cells(summed).div_ceil(helpers))
            .times(cells(kept).saturating_mul(helpers).div_ceil(self.size));
        let out: &View = &self.pass.instructions[at].out;
        if !matches!(out.place, Place::Tile(_)) {
            let stores: usize = turns.saturating_mul(access(out, kept.last()));
            cost.operations = cost.operations.saturating_add(stores);
        }
        if helpers > 1 {
            let part: Cost = Cost { operations: 2, iterations: 1, code: 2 * COMPILE_COST };
            cost = cost + part.times(helpers).times(turns);
            cost.operations = cost.operations.saturating_add(2 * BARRIER);
        }
        Cost { code: cost.code * if turns <= MOST_UNROLLED_TURNS { turns } else { 1 }, ..cost }
    }

    /// Whether each member reads, during instruction `at`, just the cells of `source` that it
    /// computed itself.
    fn reads_own_cells(&self, divisions: &[Division], source: usize, at: usize) -> bool {
        let theirs: &[Axis] = &divisions[source].kept;
        // Every member computes a value that has no axes.
        theirs.is_empty()
            || (theirs == divisions[at].kept
                && theirs.iter().all(|axis| !axis.is_whole)
                && divisions[at].helpers == 1
                && !self.is_looked_up[source])
    }

    /// Chooses where each result is kept. Arrays go to shared memory while they fit.
    fn place_arrays(&self, team: &mut Team) -> Vec<Storage> {
        let room: usize = self.context.shared_len() / (self.context.width / self.size);
        let place = |team: &mut Team, len: usize, has_buffer: bool| {
            if len <= room - team.shared_rows {
                team.shared_rows += len;
                Storage::Shared(team.shared_rows - len)
            } else if has_buffer {
                Storage::Nowhere
            } else {
                let end: usize = team.spilled_rows.saturating_add(len);
                Storage::Spilled(std::mem::replace(&mut team.spilled_rows, end))
            }
        };
        let mut all: Vec<Storage> = Vec::new();
        for (at, instruction) in self.pass.instructions.iter().enumerate() {
            let len: usize = cells(&team.divisions[at].kept);
            let helpers: usize = team.divisions[at].helpers;
            if helpers > 1 {
                team.divisions[at].parts = place(team, len.saturating_mul(helpers), false);
            }
            let readers: &[usize] = &self.pass.uses.readers[at];
            let stays =
                |&reader: &usize| self.reads_own_cells(&team.divisions, at, self.runs_at[reader]);
            all.push(if self.runs_at[at] != at {
                Storage::Inline
            } else if readers.is_empty() || matches!(instruction.work, Work::Accumulate(_)) {
                Storage::Nowhere
            } else if len <= MOST_UNROLLED_TURNS * self.size && readers.iter().all(stays) {
                Storage::Registers
            } else {
                place(team, len, !matches!(instruction.out.place, Place::Tile(_)))
            });
        }
        all
    }

    /// Makes the team wait wherever a member could read too early, or write too early.
    fn place_waits(&self, team: &mut Team, storage: &[Storage]) {
        let mut recent: Recent = Recent::default();
        for at in (0..storage.len()).filter(|&at| storage[at] != Storage::Inline) {
            let mut wait: Wait = Wait::default();
            let mut loaded: Vec<Location> = Vec::new();
            for (view, source) in self.reads(at) {
                match source.map(|source| (source, storage[source])) {
                    None | Some((_, Storage::Nowhere)) => loaded.extend(location(view)),
                    Some((source, _)) if self.reads_own_cells(&team.divisions, source, at) => {}
                    Some((source, _)) => {
                        wait.for_shared |= recent.shared.contains(&source);
                        wait.for_global |= recent.spilled.contains(&source);
                    }
                }
            }
            let instruction: &Instruction = &self.pass.instructions[at];
            let out: Option<Location> = stored(&instruction.out);
            if matches!(instruction.work, Work::Accumulate(_)) {
                wait.for_global |= out.is_some_and(|out| recent.written.contains(&out));
            }
            wait.for_global |= loaded.iter().any(|location| recent.written.contains(location));
            let division: &mut Division = &mut team.divisions[at];
            division.before_reading = wait;
            recent.wait(wait);
            recent.read.extend(&loaded);
            recent.wait(Wait::for_array(division.parts));

            division.waits_to_write =
                out.is_some_and(|out| recent.read.contains(&out) || recent.written.contains(&out));
            recent.wait(Wait { for_shared: false, for_global: division.waits_to_write });
            // A long instruction waits before it starts, and so its reads are still recent.
            recent.read.extend(loaded);
            recent.written.extend(out);
            match storage[at] {
                Storage::Shared(_) => drop(recent.shared.insert(at)),
                Storage::Spilled(_) => drop(recent.spilled.insert(at)),
                _ => {}
            }
        }
    }

    /// What a member does for one position.
    fn cost(&self, team: &Team) -> Cost {
        let mut cost: Cost = Cost {
            operations: LATENCY + 2 * BARRIER,
            iterations: 2,
            code: COMPILE_COST * self.pass.global_views(),
        };
        for (at, division) in team.divisions.iter().enumerate() {
            if self.runs_at[at] == at {
                let Wait { for_shared, for_global } = division.before_reading;
                let waits: usize = BARRIER * usize::from(for_shared)
                    + LATENCY * usize::from(for_global)
                    + BARRIER * usize::from(division.waits_to_write);
                cost = cost + self.cost_of(at, division);
                cost.operations = cost.operations.saturating_add(waits);
            }
        }
        cost
    }
}

/// What a team has done since it last waited for each kind of memory.
#[derive(Default)]
struct Recent {
    /// The instructions whose arrays it has written.
    shared: FxHashSet<usize>,
    spilled: FxHashSet<usize>,
    read: FxHashSet<Location>,
    written: FxHashSet<Location>,
}

impl Recent {
    fn wait(&mut self, wait: Wait) {
        if wait.for_shared {
            self.shared.clear();
        }
        if wait.for_global {
            self.spilled.clear();
            self.read.clear();
            self.written.clear();
        }
    }
}

impl Wait {
    /// The wait after which all members see what was written to an array.
    pub fn for_array(storage: Storage) -> Self {
        Self {
            for_shared: matches!(storage, Storage::Shared(_)),
            for_global: matches!(storage, Storage::Spilled(_)),
        }
    }
}
