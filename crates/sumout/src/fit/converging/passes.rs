//! The loss on all the rows of a stream as a surface. Each evaluation is a pass, in which the step's
//! own program takes every batch and updates nothing.

use std::ops::Range;

use sumout_ir::random::Key;
use sumout_ir::{DimId, Graph, rounding};
use sumout_model::{Ranks, Result};
use sumout_objective::StepOutputs;
use sumout_optimise::Surface;

use super::landscape::{Averaged, SALT};
use super::layout::Layout;
use super::watch::Watcher;
use crate::fit::outputs::Outputs;
use crate::fit::shares::Shares;
use crate::fit::state::Fit;
use crate::fit::streaming::Streaming;

pub(super) struct Passes<'a, 'watch> {
    fit: &'a mut Fit,
    layout: &'a Layout,
    watcher: &'a mut Watcher<'watch>,
    /// The batches of the pass that the steps are in.
    batches: Range<u64>,
    /// It takes that pass once for each.
    keys: Range<u64>,
    shares: Vec<Shares>,
    /// The first failure, which is the same on all ranks.
    outcome: Result<()>,
}

impl Fit {
    /// Gives `body` that surface over the parameters of `layout`, and then puts those back.
    pub(super) fn on_passes<T>(
        &mut self,
        layout: &Layout,
        watcher: &mut Watcher,
        body: impl FnOnce(&mut Passes) -> T,
    ) -> Result<T> {
        let origin: Vec<f64> = layout.read(&self.runtime)?;
        let streaming: &Streaming = self.streaming.as_ref().expect("only a stream has passes");
        let batches: Range<u64> = streaming.pass_of(self.state.attempts);
        let shares: Vec<Shares> = Shares::all(self.runtime.graph(), &self.settings);
        let mut passes =
            Passes { fit: self, layout, watcher, batches, keys: 0..1, shares, outcome: Ok(()) };
        let found: T = body(&mut passes);
        let outcome: Result<()> = passes.outcome;
        layout.write(&mut self.runtime, &origin);
        outcome.map(|()| found)
    }
}

impl Passes<'_, '_> {
    /// This rank's part of the loss, and of the `gradient`. The loss is NaN if something is invalid.
    fn own_part(&mut self, gradient: &mut [f64]) -> Result<f64> {
        let len: u64 = self.batches.end - self.batches.start;
        let repeats: f64 = (self.keys.end - self.keys.start) as f64;
        let mut loss: f64 = 0.0;
        for key in self.keys.clone() {
            for batch in self.batches.clone() {
                let draw: u64 = key.wrapping_mul(len).wrapping_add(batch);
                let streaming: &mut Streaming = self.fit.streaming.as_mut().expect("it has one");
                streaming.supply(&mut self.fit.runtime, batch)?;
                let weight: f64 = streaming.share_of(batch) / repeats;
                loss += weight * self.add_batch(draw, weight, gradient)?;
                if !loss.is_finite() {
                    return Ok(f64::NAN);
                }
            }
        }
        Ok(loss)
    }

    /// Adds the gradient of the batch that the fit holds, with this `weight`, and returns its loss.
    fn add_batch(&mut self, draw: u64, weight: f64, gradient: &mut [f64]) -> Result<f64> {
        let Fit { runtime, state, .. } = &mut *self.fit;
        let seed: u64 = state.seed ^ SALT;
        runtime.draw_rows(seed, draw);
        let phase: usize = StepOutputs::GRADIENT_PHASE;
        runtime.run_checked(phase, Key::new(seed, draw), StepOutputs::MISSPECULATIONS, 0)?;
        let was_refused: bool = runtime.was_refused()?;
        runtime.check_calls()?;
        // Ranks may have different numbers of batches, so they add up only whole passes.
        let outputs = Outputs::new(runtime, &None)?;
        if was_refused || outputs.scalar(StepOutputs::BREACHES) != 0.0 {
            return Ok(f64::NAN);
        }
        let graph: &Graph = outputs.program.graph();
        for block in &self.layout.blocks {
            let order: &[DimId] = &graph.input(block.input).order;
            let add = |at: usize, slope: f64| gradient[block.place(at)] += weight * slope;
            match self.shares.binary_search_by_key(&block.position, |own| own.parameter) {
                Ok(at) => self.shares[at].visit(order, &outputs, add),
                Err(_) => outputs.visit_gradient(block.position, order, add),
            }
        }
        Ok(outputs.scalar(StepOutputs::LOSS))
    }
}

impl Surface for Passes<'_, '_> {
    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        self.layout.write(&mut self.fit.runtime, position);
        gradient.fill(0.0);
        let own: Result<f64> = self.own_part(gradient);
        let ranks: &Ranks = self.fit.runtime.ranks();
        let own: f64 = match ranks.agree("passing over a stream", own) {
            Ok(own) => own,
            Err(error) => {
                self.outcome = Err(error);
                return f64::NAN;
            }
        };
        ranks.sum("searching", gradient);
        let loss: f64 = ranks.total("searching", own);
        self.watcher.show(self.batches.end - self.batches.start, loss);
        loss
    }

    fn rounding(&self) -> f64 {
        rounding(self.fit.runtime.precision())
    }

    fn is_stopped(&self) -> bool {
        self.watcher.is_stopped() || self.outcome.is_err()
    }
}

impl Averaged for Passes<'_, '_> {
    fn average_over(&mut self, keys: Range<u64>) {
        self.keys = keys;
    }
}
