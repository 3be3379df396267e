//! Checks what executors take on trust.
//!
//! The verifier shares only the plan's types and limits with the passes. It walks the finished
//! steps as an executor would, works out what each instruction can touch at any sizes within the
//! capacities, and compares that with what the plan has reserved. Its time is about linear in the
//! size of the plan.
//!
//! It proves that a plan is safe to run, and not that it computes the right values: the conformance
//! suite checks those.

mod access;
mod arena;
mod bounds;
mod calls;
mod chunks;
mod error;
mod flow;
mod position;
mod products;
mod shares;
mod structure;
mod tiles;

pub use error::{Operand, Part, Rule, VerifyError};

use super::definition::Plan;
use super::instruction::Work;
use super::steps::{Region, Step};
use flow::Flow;
use position::{Enclosing, Position};
use products::PackedFactors;

impl Plan {
    /// Checks every [`Rule`], and returns the first that is broken.
    ///
    /// A plan that is larger than the address space passes unread. Its lengths have saturated, and
    /// it serves only as a forecast, since no executor can allocate it.
    pub fn verify(&self) -> Result<(), VerifyError> {
        if self.peak_bytes() > isize::MAX as usize {
            return Ok(());
        }
        structure::check_plan(self)?;
        let mut walk = Walk {
            plan: self,
            phase: 0,
            regions: 0,
            loops: Vec::new(),
            flow: Flow::new(self),
            packed: PackedFactors::default(),
        };
        for steps in &self.phases {
            walk.steps(steps)?;
            walk.phase += 1;
        }
        for (number, ref view) in self.outputs.stream().enumerate() {
            let at_output = |rule: Rule| rule.at(Part::Output(number));
            bounds::check_output(self, view).map_err(at_output)?;
            walk.flow.read_output(view).map_err(at_output)?;
        }
        arena::check(self)
    }
}

/// One walk through the steps, in running order.
struct Walk<'a> {
    plan: &'a Plan,
    phase: usize,
    /// How many regions it has passed.
    regions: usize,
    loops: Vec<Enclosing<'a>>,
    flow: Flow<'a>,
    packed: PackedFactors,
}

impl<'a> Walk<'a> {
    fn steps(&mut self, steps: &'a [Step]) -> Result<(), VerifyError> {
        for step in steps {
            match step {
                Step::Region(region) => self.region(region)?,
                Step::Loop(header) => {
                    self.loops.push(Enclosing::new(header, self.regions));
                    self.steps(&header.body)?;
                    let scan: Enclosing = self.loops.pop().expect("it was pushed");
                    self.packed.leave_loop(header.id, &self.flow)?;
                    shares::check(self.plan, &scan)?;
                }
            }
        }
        Ok(())
    }

    fn region(&mut self, region: &'a Region) -> Result<(), VerifyError> {
        let position = Position {
            plan: self.plan,
            phase: self.phase,
            number: self.regions,
            region,
            loops: &self.loops,
        };
        structure::check_region(&position)?;
        bounds::check_region(&position)?;
        self.flow.check_region(&position)?;
        tiles::check(&position)?;
        if region.call.is_some() {
            calls::check(&position)?;
        } else if region.instructions.len() == 1 && region.instructions.at(0).work == Work::Product
        {
            products::check(&position, &mut self.packed)?;
        } else if self.plan.target.is_fused() {
            chunks::check(&position)?;
        }
        self.regions += 1;
        Ok(())
    }
}
