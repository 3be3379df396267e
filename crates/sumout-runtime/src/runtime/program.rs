//! The program that runs again and again.

use sumout_ir::random::Key;
use sumout_model::Result;
use sumout_plan::PlanId;

use super::state::Runtime;
use crate::budget::load_failed;
use crate::loaded::Loaded;

impl Runtime {
    /// The program, loaded again if it had made way for something else. Its outputs are then those
    /// of its last run only if it had not.
    pub fn load(&mut self) -> Result<Loaded<'_>> {
        let plan = match self.program {
            Some(plan) => plan,
            None => self.reload()?,
        };
        Ok(Loaded::new(&mut self.machine, &self.record.graph, plan))
    }

    /// [`Runtime::load`], when no query is soon to follow. A long program first frees what only
    /// queries need, and the next of those makes it again.
    pub fn load_for_steps(&mut self) -> Result<()> {
        if self.program.is_none() {
            self.record.graph.drop_index();
        }
        self.load().map(drop)
    }

    fn reload(&mut self) -> Result<PlanId> {
        self.check_held(&self.required)?;
        let plan = self.schedules.plan();
        self.machine.reshape(&self.record.graph, plan.shapes.clone()).map_err(load_failed)?;
        let loaded = self.machine.push(plan).map_err(load_failed)?;
        self.program = Some(loaded);
        Ok(loaded)
    }

    /// Runs a phase of the program, and returns it with outputs that can be trusted.
    ///
    /// The output `misspeculations` counts the results that a speculative version may have got
    /// wrong. If there are any, the next version takes over for good, and the phase is run again.
    pub fn run_checked(
        &mut self,
        phase: usize,
        key: Key,
        misspeculations: usize,
    ) -> Result<Loaded<'_>> {
        loop {
            let mut program = self.load()?;
            program.run(phase, key);
            let count = program.scalar(misspeculations);
            self.check_device()?;
            if count == 0.0 {
                return self.load();
            }
            self.unload();
            self.schedules.fall_back();
        }
    }

    /// Plans again with room for the current sizes alone.
    pub fn shrink_to_fit(&mut self) -> Result<()> {
        let plans = self.schedules.replan(self.budget(), &[self.sizes().clone()])?;
        self.schedules.adopt(plans);
        self.program = None;
        self.load()?;
        Ok(())
    }
}
