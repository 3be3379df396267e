//! From one region to its stages of jobs. Most regions are a single pass. A sum over workgroups
//! adds a stage, because only the end of a kernel makes one workgroup wait for another.
//!
//! ```text
//! y = sum(exp(x))   →   stage 1: pass, which leaves a partial sum for each workgroup
//!                       stage 2: finish, which adds those up in order
//! ```

use std::sync::Arc;

use sumout_ir::DimId;
use sumout_plan::{Instruction, Region};

use super::context::{Context, cells};
use super::cost::Cost;
use super::launch::{Auxiliary, Job, JobKind, Launch};
use super::pass::Pass;
use super::product::Product;
use super::scratch::Scratch;
use super::uses::{Uses, adds_in_place, crosses_threads, folded};
use crate::workgroup::WIDTH;

/// A sum of this many terms is worth another launch.
const LONG_SUM: usize = 256;

impl Context<'_> {
    /// A job on `count` cells, each of which takes `iterations` of a loop.
    fn auxiliary(&self, work: Auxiliary, count: usize, iterations: usize) -> Job {
        let each = Cost { operations: iterations + 4, iterations: iterations + 2, code: 50 };
        let most = count.div_ceil(WIDTH).max(1);
        let wanted = if each.times(most).operations <= self.hardware.most_in_one_group {
            1
        } else {
            most.min(self.hardware.groups)
        };
        let groups = wanted
            .max(each.times(most).iterations.div_ceil(self.hardware.most_turns / 4))
            .min(most);
        Job {
            kind: JobKind::Auxiliary(Box::new(work), count),
            groups,
            cost: each.times(most.div_ceil(groups)),
        }
    }

    /// The launches that run a region which is one matrix product.
    pub(super) fn product(&self, region: &Region, scratch: &mut Scratch) -> Vec<Launch> {
        let product = Arc::new(Product::new(self, &region.instructions[0], scratch));
        let pack = |operand: usize| {
            self.auxiliary(Auxiliary::Pack(product.clone(), operand), product.len(operand), 0)
        };
        let mut launches =
            vec![Launch::Concurrent(vec![pack(0), pack(1)]), Launch::Multiply(product.clone())];
        // With one part, unpacking recomputes the cells that are NaN. With several, it adds the
        // parts.
        let mut unpack_iterations = if product.zero_wins { product.sides[2] } else { 0 };
        if product.parts > 1 {
            if product.zero_wins {
                let redo = self.auxiliary(
                    Auxiliary::RedoNan(product.clone()),
                    product.len(2),
                    product.sides[2],
                );
                launches.push(Launch::Concurrent(vec![redo]));
            }
            unpack_iterations = product.parts;
        }
        let count = cells(&product.axes[..3].concat());
        let unpack = self.auxiliary(Auxiliary::Unpack(product), count, unpack_iterations);
        launches.push(Launch::Concurrent(vec![unpack]));
        launches
    }

    /// The stages of jobs that run a region's instructions.
    pub(super) fn region(
        &self,
        all: &[Instruction],
        dim: Option<DimId>,
        scratch: &mut Scratch,
    ) -> Vec<Vec<Job>> {
        let is_simple = self.is_in_persistent_loop
            || self.can_unroll(all, dim.as_slice())
            || self.operations(all, &[]) <= self.hardware.most_in_one_group;
        if is_simple {
            return self.stages_around(vec![self.pass(all.to_vec(), dim, scratch)]);
        }
        // Workgroups can share a long sum only if its readers wait for a later launch.
        let is_long_sum =
            |instruction: &Instruction| self.volume(&folded(self.graph(), instruction)) >= LONG_SUM;
        let [early, late] = Uses::new(all).stages(all, is_long_sum);
        let parts = Uses::new(&early).components(&early);
        let mut passes = Vec::new();
        for part in parts {
            passes.push(self.pass(part, dim, scratch));
        }
        let mut stages = self.stages_around(passes);
        if !late.is_empty() {
            stages.extend(self.region(&late, dim, scratch));
        }
        stages
    }

    /// What clears the targets of atomic scatters, the passes themselves, and what adds up their
    /// partial results.
    fn stages_around(&self, passes: Vec<Pass>) -> Vec<Vec<Job>> {
        let graph = self.graph();
        let mut clears = Vec::new();
        let mut finishes = Vec::new();
        for (instruction, total) in
            passes.iter().flat_map(|pass| pass.instructions.iter().zip(&pass.totals))
        {
            match total {
                Some(total) if total.partials.is_some() => finishes.push(self.auxiliary(
                    Auxiliary::Finish(total.clone()),
                    cells(&total.axes),
                    total.slots[0] * total.slots[1],
                )),
                None if crosses_threads(graph, instruction)
                    && !adds_in_place(graph, instruction) =>
                {
                    let axes = self.axes(instruction);
                    clears.push(self.auxiliary(
                        Auxiliary::Clear(instruction.out.clone(), axes.clone()),
                        cells(&axes),
                        0,
                    ));
                }
                _ => {}
            }
        }
        let jobs = passes
            .into_iter()
            .map(|pass| Job {
                groups: pass.groups[0] * pass.groups[1],
                cost: pass.cost,
                kind: JobKind::Pass(Box::new(pass)),
            })
            .collect();
        [clears, jobs, finishes].into_iter().filter(|stage| !stage.is_empty()).collect()
    }
}
