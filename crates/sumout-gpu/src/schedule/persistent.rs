//! Loops in which no position of some dimension needs any other. A thread or a team then takes its
//! positions through every step, in one launch, and all the regions of a step are one pass.
//!
//! ```text
//! loop time { region [batch]; product; region [hidden] }   →   a team for each of the batch
//! ```

use sumout_ir::{DimId, Dims};
use sumout_plan::{Instruction, Loop, Place, Region, Step};

use super::context::Context;
use super::launch::{Job, Persistent};
use super::pass::Pass;
use super::scratch::Scratch;
use super::unit::loosened;
use super::uses::{Uses, folded, needs_own_job};

/// A step of more code than this would take too long to compile.
const LONGEST_STEP: usize = 1 << 14;

/// One way to run a loop.
pub struct Candidate {
    pub kernel: Persistent,
    pub scratch: Scratch,
    /// Of one step.
    pub time: usize,
}

/// The instructions of a step, if it has no loop and no call.
fn instructions_of(header: &Loop) -> Option<Vec<Instruction>> {
    let mut all: Vec<Instruction> = Vec::new();
    for step in &header.body {
        let Step::Region(region @ Region { call: None, .. }) = step else { return None };
        all.extend(loosened(region));
    }
    Some(all)
}

impl Context<'_> {
    /// The quickest such kernel for the loop that this context is inside, if there is any.
    pub(super) fn independent_loop(&self, header: &Loop) -> Option<Candidate> {
        let all: Vec<Instruction> = instructions_of(header)?;
        if all.is_empty() || all.iter().any(|own| needs_own_job(self.graph(), own)) {
            return None;
        }
        let uses: Uses = Uses::new(&all);
        let dims: Dims = all.iter().flat_map(|own| own.loop_dims.to_vec()).collect();
        let independent = dims
            .iter()
            .copied()
            .filter(|&dim| dim != header.dim && self.keeps_apart(&all, &uses, dim));
        // With no dimension, one thread or one team does everything.
        let mut candidates: Vec<Candidate> = Vec::new();
        for dim in independent.map(Some).chain([None]) {
            let sizes = std::iter::once(1).chain(self.team_sizes(&all, dim));
            candidates.extend(sizes.filter_map(|size| self.candidate(header, &all, dim, size)));
        }
        candidates.into_iter().min_by_key(|candidate| candidate.time)
    }

    fn keeps_apart(&self, instructions: &[Instruction], uses: &Uses, dim: DimId) -> bool {
        instructions.iter().all(|instruction| {
            (instruction.loop_dims.has(dim) || matches!(instruction.out.place, Place::Tile(_)))
                && !folded(self.graph(), instruction).has(dim)
                && !uses.reads_across(self.graph(), instruction, dim)
        })
    }

    /// The kernel in which `size` threads have each position of `dim`.
    fn candidate(
        &self,
        header: &Loop,
        all: &[Instruction],
        dim: Option<DimId>,
        size: usize,
    ) -> Option<Candidate> {
        let positions: usize = self.volume(dim.as_slice()).min(self.width).next_power_of_two();
        let width: usize = (positions * size).min(self.width).max(size);
        let context: Context = Context { is_in_persistent_loop: true, width, ..self.clone() };
        let mut scratch: Scratch = Scratch::default();
        let pass: Pass = match size {
            1 => context.solo_pass(all, dim, &mut scratch),
            _ => context.team_pass(all, dim, size, &mut scratch),
        };
        let job: Job = Job::of_pass(pass);
        if job.cost.code > LONGEST_STEP || !self.ends_in_time(job.cost) {
            return None;
        }
        let time: usize = context.time(job.cost, job.groups);
        let header: Loop = Loop { body: Vec::new(), ..*header };
        let kernel: Persistent =
            Persistent { header, groups: job.groups, width, stages: vec![vec![job]] };
        Some(Candidate { kernel, scratch, time })
    }
}
