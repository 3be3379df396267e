//! What is scheduled as one: a region, a product with its epilogue, or a run of small regions. One
//! workgroup takes such a run as a single pass, so that its values stay in registers and shared
//! memory.
//!
//! ```text
//! region [k]: e = Exp(x); total = Sum(e)
//! region []: y = Log(total)                 →   team: e = Exp(x); total = Sum(e); y = Log(total)
//! ```

use std::rc::Rc;

use sumout_plan::{Instruction, Region, Step, Work};

use super::context::Context;
use super::cost::Cost;
use super::epilogue::Epilogue;
use super::launch::Job;
use super::scratch::Scratch;
use super::uses::needs_own_job;

/// Work goes into one kernel until that has this many operations, beyond which it compiles slowly.
pub const LONGEST_KERNEL: usize = 2000;

pub enum Unit<'a> {
    Region(&'a Region),
    /// The product, and then the instructions of its epilogue.
    Fused(Vec<Instruction>, Rc<Epilogue>),
    /// With how many regions it has.
    Run(Vec<Instruction>, usize),
}

/// A region's instructions, for a pass in which its own dimension no longer counts, and so no
/// result is shared between positions of that.
pub fn loosened(region: &Region) -> impl Iterator<Item = Instruction> {
    region.instructions.iter().map(|own| Instruction {
        work: if own.work == Work::Product { Work::Compute } else { own.work },
        partial: None,
        ..own.clone()
    })
}

impl<'a> Unit<'a> {
    /// The unit with which `steps` start, unless they start with a loop or a call.
    pub fn first(context: &Context, steps: &'a [Step]) -> Option<Self> {
        let Step::Region(first @ Region { call: None, .. }) = steps.first()? else { return None };
        let mut run: Vec<Instruction> = Vec::new();
        let mut regions: usize = 0;
        let mut so_far: Cost = Cost::default();
        while let Some(Step::Region(region @ Region { call: None, .. })) = steps.get(regions)
            && let Some(cost) = context.cost_if_small(region)
            && (so_far + cost).code <= LONGEST_KERNEL
            && context.ends_in_time(so_far + cost)
        {
            run.extend(loosened(region));
            regions += 1;
            so_far = so_far + cost;
        }
        if regions > 1 {
            return Some(Self::Run(run, regions));
        }
        Some(Self::fused(context, first, steps.get(1)).unwrap_or(Self::Region(first)))
    }

    fn fused(context: &Context, first: &Region, next: Option<&Step>) -> Option<Self> {
        let Step::Region(next @ Region { call: None, .. }) = next? else { return None };
        let product: &Instruction = first.instructions.first()?;
        if product.work != Work::Product || next.instructions[0].work == Work::Product {
            return None;
        }
        let after: Vec<Instruction> = loosened(next).collect();
        let epilogue: Epilogue = context.epilogue(product, &after)?;
        Some(Self::Fused([vec![product.clone()], after].concat(), Rc::new(epilogue)))
    }

    pub fn regions(&self) -> usize {
        match self {
            Self::Region(_) => 1,
            Self::Fused(..) => 2,
            Self::Run(_, regions) => *regions,
        }
    }

    pub fn instructions(&self) -> &[Instruction] {
        match self {
            Self::Region(region) => &region.instructions,
            Self::Fused(instructions, _) | Self::Run(instructions, _) => instructions,
        }
    }

    pub fn stages(&self, context: &Context, scratch: &mut Scratch) -> Vec<Vec<Job>> {
        match self {
            Self::Region(region) => context.region(region, scratch),
            Self::Fused(all, epilogue) => {
                context.product_stages(&all[0], Some(epilogue.clone()), scratch)
            }
            Self::Run(instructions, _) => {
                let pass = context.team_pass(instructions, None, context.width, scratch);
                vec![vec![Job::of_pass(pass)]]
            }
        }
    }
}

impl Context<'_> {
    /// What a region costs one workgroup, if that is less than a launch of its own would.
    fn cost_if_small(&self, region: &Region) -> Option<Cost> {
        let all: &[Instruction] = &region.instructions;
        let code_len: usize = self.code_len(all);
        // Even with all lanes to itself, it would take as long as its operations on one cell.
        let most: usize = self.hardware.launch_cost.saturating_add(code_len);
        if self.operations(all, &[]) / self.width > most
            || code_len > LONGEST_KERNEL
            || all.iter().any(|own| needs_own_job(self.graph(), own))
        {
            return None;
        }
        let loose: Vec<Instruction> = loosened(region).collect();
        let cost: Cost = self.team_pass(&loose, None, self.width, &mut Scratch::default()).cost;
        (cost.operations <= most.saturating_add(4 * all.len())).then_some(cost)
    }
}
