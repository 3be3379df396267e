//! From one region to its stages of jobs. Most regions are a single pass. A sum over workgroups
//! adds a stage, because only the end of a kernel makes one workgroup wait for another.
//!
//! ```text
//! y = sum(exp(x))   →   stage 1: pass, which leaves a partial sum for each workgroup
//!                       stage 2: finish, which adds those up in order
//! ```

use std::rc::Rc;

use sumout_ir::{DimId, Op};
use sumout_plan::{Instruction, Place, Region, Work};

use super::context::{Axis, Context, cells};
use super::cost::{COMPILE_COST, Cost};
use super::epilogue::Epilogue;
use super::launch::{Job, JobKind, cost_of, groups_of};
use super::pass::Pass;
use super::product::Product;
use super::scratch::Scratch;
use super::total::{Finish, Total};
use super::uses::{Uses, adds_in_place, folded, op};

/// A sum of this many terms is worth another launch.
const LONG_SUM: usize = 256;

impl Job {
    pub fn of_pass(pass: Pass) -> Self {
        Self { groups: pass.group_count(), cost: pass.cost, kind: JobKind::Pass(Box::new(pass)) }
    }
}

impl Context<'_> {
    /// The stages of jobs that run a region.
    pub(super) fn region(&self, region: &Region, scratch: &mut Scratch) -> Vec<Vec<Job>> {
        let first: &Instruction = &region.instructions[0];
        if first.work == Work::Product {
            return self.product_stages(first, None, scratch);
        }
        match self.scan(first) {
            Some(job) => vec![vec![job]],
            None => self.fused(&self.with_shared_scatters(region), region.dim, scratch),
        }
    }

    /// A region's instructions. A scatter that each position of its dimension has to itself needs
    /// no atomics, but then one thread takes all its terms. Where those are many and threads few,
    /// it is marked as one that threads share.
    fn with_shared_scatters(&self, region: &Region) -> Vec<Instruction> {
        let mut all: Vec<Instruction> = region.instructions.to_vec();
        let uses: Uses = Uses::new(&all);
        let has_few_threads: bool = self.volume(region.dim.as_slice()) < self.hardware.lanes;
        for (at, own) in all.iter_mut().enumerate() {
            let is_long: bool =
                self.volume(&own.loop_dims.without(region.dim.as_slice())) >= LONG_SUM;
            if matches!(op(self.graph(), own), Some(Op::Scatter { .. }))
                && matches!(own.out.place, Place::Buffer(_))
                && uses.readers[at].is_empty()
                && !uses.overwrites[at]
                && is_long
                && has_few_threads
            {
                own.partial.get_or_insert_default();
            }
        }
        all
    }

    /// A product, and what adds up its parts. The last of the two runs the `epilogue`.
    pub(super) fn product_stages(
        &self,
        instruction: &Instruction,
        epilogue: Option<Rc<Epilogue>>,
        scratch: &mut Scratch,
    ) -> Vec<Vec<Job>> {
        let mut product: Product = self.product(instruction, scratch);
        let mut finishes: Vec<Job> = Vec::new();
        if let Some((finish, each)) = self.finishes(std::iter::once(&product.total)).pop() {
            let more: Cost = epilogue.as_ref().map(|own| own.cost(1, 1)).unwrap_or_default();
            finishes.push(self.finish_job(Finish { epilogue, ..finish }, each + more));
        } else if let Some(own) = &epilogue {
            let [rows, columns] = product.tiling.cells;
            product.cost = product.cost + own.cost(rows, columns);
            product.epilogue = epilogue;
        }
        let job: Job = Job {
            groups: product.groups,
            cost: product.cost,
            kind: JobKind::Product(Box::new(product)),
        };
        [vec![job], finishes].into_iter().filter(|stage| !stage.is_empty()).collect()
    }

    /// How long the jobs of a stage take side by side, without their launch.
    pub(super) fn stage_time(&self, jobs: &[Job]) -> usize {
        let groups: usize = groups_of(jobs);
        let own = |job: &Job| self.time(job.cost, job.groups.max(groups.min(self.hardware.groups)));
        jobs.iter().map(own).max().unwrap_or(0)
    }

    /// Whether a stage is better run by one workgroup, where it may share a launch with others.
    pub(super) fn is_small(&self, jobs: &[Job]) -> bool {
        jobs.iter().all(|job| job.groups == 1)
            && self.ends_in_time(cost_of(jobs))
            && cost_of(jobs).operations
                <= self.stage_time(jobs).saturating_add(self.hardware.launch_cost)
    }

    /// The stages that run some instructions: with lone threads, or with teams if that is quicker.
    fn fused(
        &self,
        all: &[Instruction],
        dim: Option<DimId>,
        scratch: &mut Scratch,
    ) -> Vec<Vec<Job>> {
        let start: Scratch = *scratch;
        let mut best: Vec<Vec<Job>> = self.solo_stages(all, dim, scratch);
        let time = |stages: &[Vec<Job>]| {
            let own = |jobs: &Vec<Job>| {
                let launch: usize = if self.is_small(jobs) { 0 } else { self.hardware.launch_cost };
                self.stage_time(jobs).saturating_add(launch)
            };
            stages.iter().map(own).fold(0, usize::saturating_add)
        };
        let mut least: usize = time(&best);
        if least <= self.hardware.launch_cost / 2 {
            return best;
        }
        for size in self.team_sizes(all, dim).filter(|&size| size <= self.width) {
            let mut own: Scratch = start;
            let stages: Vec<Vec<Job>> =
                self.stages_around(vec![self.team_pass(all, dim, size, &mut own)]);
            let fits: bool = stages.iter().flatten().all(|job| self.ends_in_time(job.cost));
            let own_time: usize = time(&stages);
            if fits && own_time < least {
                least = own_time;
                best = stages;
                *scratch = own;
            }
        }
        best
    }

    /// Whether a thread would finish well before the device stops its loops, or its launch.
    pub(super) fn ends_in_time(&self, cost: Cost) -> bool {
        cost.iterations <= self.hardware.most_turns / 2
            && cost.operations <= self.hardware.longest_launch
    }

    /// The sizes of team that could find work in one position of `dim`.
    pub(super) fn team_sizes(
        &self,
        instructions: &[Instruction],
        dim: Option<DimId>,
    ) -> impl Iterator<Item = usize> + use<> {
        let elements = |own: &Instruction| self.volume(&own.loop_dims.without(dim.as_slice()));
        let most: usize = instructions.iter().map(elements).max().unwrap_or(1);
        let largest: usize = most.min(self.hardware.widest).next_power_of_two();
        (1..=largest.ilog2()).map(|power| 1 << power)
    }

    fn solo_stages(
        &self,
        all: &[Instruction],
        dim: Option<DimId>,
        scratch: &mut Scratch,
    ) -> Vec<Vec<Job>> {
        let is_simple: bool = self.can_unroll(all, dim.as_slice())
            || self.operations(all, &[]) <= 4 * self.hardware.launch_cost;
        if is_simple {
            return self.stages_around(vec![self.solo_pass(all, dim, scratch)]);
        }
        // Workgroups can share a long sum only if its readers wait for a later launch.
        let is_long_sum =
            |instruction: &Instruction| self.volume(&folded(self.graph(), instruction)) >= LONG_SUM;
        let [early, late] = Uses::new(all).stages(all, is_long_sum);
        let parts: Vec<Vec<Instruction>> = Uses::new(&early).components(&early);
        let passes: Vec<Pass> = parts.iter().map(|own| self.solo_pass(own, dim, scratch)).collect();
        let mut stages: Vec<Vec<Job>> = self.stages_around(passes);
        if !late.is_empty() {
            stages.extend(self.solo_stages(&late, dim, scratch));
        }
        stages
    }

    /// What clears the targets of atomic scatters, the passes themselves, and what adds up their
    /// partial results.
    fn stages_around(&self, passes: Vec<Pass>) -> Vec<Vec<Job>> {
        let mut clears: Vec<Job> = Vec::new();
        for pass in &passes {
            for (at, instruction) in pass.instructions.iter().enumerate() {
                if pass.is_atomic(self, at) && !adds_in_place(self.graph(), instruction) {
                    clears.push(self.clearing(instruction));
                }
            }
        }
        let finishes: Vec<Job> =
            self.finishing(passes.iter().flat_map(|pass| pass.totals.iter().flatten()));
        let jobs: Vec<Job> = passes.into_iter().map(Job::of_pass).collect();
        [clears, jobs, finishes].into_iter().filter(|stage| !stage.is_empty()).collect()
    }

    fn clearing(&self, instruction: &Instruction) -> Job {
        let axes: Vec<Axis> = self.axes(instruction);
        let blocks: usize = cells(&axes).div_ceil(self.width);
        let each: Cost = Cost { operations: 8, iterations: 2, code: 4 * COMPILE_COST };
        self.in_blocks(JobKind::Clear(instruction.out.clone(), axes), blocks, each)
    }

    fn finishing<'a>(&self, totals: impl Iterator<Item = &'a Total>) -> Vec<Job> {
        self.finishes(totals).into_iter().map(|(own, each)| self.finish_job(own, each)).collect()
    }

    fn finish_job(&self, finish: Finish, each: Cost) -> Job {
        let blocks: usize = finish.len.div_ceil(self.width / finish.helpers);
        self.in_blocks(JobKind::Finish(finish), blocks, each)
    }

    /// A job of `blocks` equal parts, each of which takes a workgroup's threads `each`.
    fn in_blocks(&self, kind: JobKind, blocks: usize, each: Cost) -> Job {
        let whole: Cost = each.times(blocks);
        let is_small: bool = whole.operations <= self.hardware.launch_cost + each.operations;
        let wanted: usize = if is_small { 1 } else { self.hardware.groups };
        let needed: usize = whole.iterations.div_ceil(self.hardware.most_turns / 4);
        let groups: usize = wanted.max(needed).min(blocks);
        Job { kind, groups, cost: each.times(blocks.div_ceil(groups)) }
    }
}
