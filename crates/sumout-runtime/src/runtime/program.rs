//! The program that runs again and again.

use sumout_ir::Sizes;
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
        self.check_device()?;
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
    /// The outputs from `misspeculations` on count the results that each kind of shortcut may have
    /// got wrong. The first kind that has any is dropped for a while, and the phase is run again. A
    /// later kind may only have been misled by that one. The caller must then look for the failure
    /// of an external function. The first outputs, as many as are `wanted`, come with the counts.
    pub fn run_checked(
        &mut self,
        phase: usize,
        key: Key,
        misspeculations: usize,
        wanted: usize,
    ) -> Result<Loaded<'_>> {
        self.retry_shortcuts();
        // An exact program has a count too, and reading it waits for the device.
        let kinds: usize = self.doubts().len().max(1);
        loop {
            let mut program = self.load()?;
            program.run(phase, key);
            program.fetch(0..wanted.max(misspeculations + kinds));
            let doubted = (0..kinds).find(|kind| program.scalar(misspeculations + kind) != 0.0);
            self.check_device()?;
            let Some(kind) = doubted else { return self.load() };
            // The shortcut may have given a function its bad arguments.
            self.machine.forgive_refusal();
            self.schedules.doubts.drop_kind(kind);
            self.switch_version();
        }
    }

    /// Brings each dropped shortcut nearer to its next try. The program stays as it is.
    pub fn count_steps(&mut self, steps: u64) {
        self.schedules.doubts.count_steps(steps);
    }

    /// Takes up the shortcuts whose wait is over. Returns how many steps may pass before the next.
    pub fn retry_shortcuts(&mut self) -> u64 {
        if self.schedules.doubts.end_waits() {
            self.switch_version();
        }
        self.schedules.doubts.shortest_wait()
    }

    fn switch_version(&mut self) {
        self.unload();
        self.schedules.follow_doubts();
    }

    /// Plans again with room for the current sizes alone.
    pub fn shrink_to_fit(&mut self) -> Result<()> {
        let mut sizes: Sizes = self.sizes().clone();
        for matrix in self.minibatches.iter().flat_map(|own| &own.matrices) {
            matrix.make_room(&mut sizes);
        }
        let plans = self.schedules.replan(self.budget(), &[sizes])?;
        self.schedules.adopt(plans);
        self.program = None;
        self.load()?;
        Ok(())
    }
}
