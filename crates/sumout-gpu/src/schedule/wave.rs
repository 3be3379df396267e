//! Neighbouring regions that have nothing to do with each other share their launches, unless they
//! would overfill the card.
//!
//! ```text
//! product, finish; pass, finish   →   product | pass, finish | finish
//! ```

use rustc_hash::FxHashSet;
use sumout_plan::Instruction;

use super::context::Context;
use super::launch::{Job, cost_of, groups_of};
use super::scratch::Scratch;
use super::unit::{LONGEST_KERNEL, Unit};
use super::uses::{Location, stored};

/// Regions that run at the same time.
#[derive(Default)]
pub struct Wave {
    pub stages: Vec<Vec<Job>>,
    pub regions: usize,
    pub scratch: Scratch,
    read: FxHashSet<Location>,
    written: FxHashSet<Location>,
}

impl Wave {
    /// Adds a unit if it can run beside the others, as the first always can.
    pub fn take(&mut self, context: &Context, unit: &Unit) -> bool {
        let all: &[Instruction] = unit.instructions();
        let read: FxHashSet<Location> =
            all.iter().flat_map(|own| &own.args).filter_map(stored).collect();
        let written: FxHashSet<Location> = all.iter().filter_map(|own| stored(&own.out)).collect();
        let is_independent: bool = read.is_disjoint(&self.written)
            && written.is_disjoint(&self.read)
            && written.is_disjoint(&self.written);
        if !is_independent {
            return false;
        }
        let mut scratch: Scratch = self.scratch;
        let stages: Vec<Vec<Job>> = unit.stages(context, &mut scratch);
        let fit_together = |(ours, theirs): (&Vec<Job>, &Vec<Job>)| {
            let fewer: usize = groups_of(ours).min(groups_of(theirs));
            fewer <= context.hardware.groups / 2
                && cost_of(ours.iter().chain(theirs)).code <= LONGEST_KERNEL
        };
        if !self.stages.iter().zip(&stages).all(fit_together) {
            return false;
        }
        self.stages.resize_with(self.stages.len().max(stages.len()), Vec::new);
        for (ours, theirs) in self.stages.iter_mut().zip(stages) {
            ours.extend(theirs);
        }
        self.regions += unit.regions();
        self.scratch = scratch;
        self.read.extend(read);
        self.written.extend(written);
        true
    }
}
