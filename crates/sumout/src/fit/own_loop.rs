//! A loop of the user's own: gradients out and parameters in, as one flat vector.

use std::ops::Range;

use sumout_ir::random::Key;
use sumout_ir::{DimId, Graph, Input, InputId, Precision};
use sumout_model::bind::position;
use sumout_model::{ErrorKind, Result, new_error};
use sumout_objective::{StepOutputs, Tracked};
use sumout_runtime::Loaded;

use super::converging::Layout;
use super::outputs::Outputs;
use super::shares::Shares;
use super::state::Fit;
use crate::diagnose;
use crate::store::filled;

impl Fit {
    /// Each parameter's input, with its part of a position.
    fn spans(&self) -> impl Iterator<Item = (InputId, Range<usize>)> {
        let mut end: usize = 0;
        self.parameters.iter().map(move |&input| {
            let start: usize = end;
            end += self.runtime.count(input);
            (input, start..end)
        })
    }

    fn position_len(&self) -> usize {
        self.parameters.iter().map(|&input| self.runtime.count(input)).sum()
    }

    /// Each parameter with its part of a [position](Fit::position).
    pub fn coordinates(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        self.parameters().zip(self.spans().map(|(_, span)| span))
    }

    /// All the parameters on the unconstrained scale, one after another, each in row-major order.
    pub fn position(&self) -> Result<Vec<f64>> {
        let layout = Layout::own(&self.runtime, 0..self.parameters.len());
        let numbers: Vec<f64> = layout.read(&self.runtime)?;
        self.runtime.check_device()?;
        Ok(numbers)
    }

    /// Sets all the parameters from a [position](Fit::position), and allocates nothing. If it is
    /// refused, nothing changes. Once [`Fit::next_gradient`] has moved any running statistics, it
    /// leaves those alone.
    pub fn set_position(&mut self, position: &[f64]) -> Result<()> {
        self.check_position_len("position", position.len())?;
        for (input, span) in self.spans() {
            self.check_finite(input, &position[span])?;
        }
        let mut rest: &[f64] = position;
        for &input in &self.parameters {
            let (own, others) = rest.split_at(self.runtime.count(input));
            // In a loop, the caller's copy of a running statistic is from before the last gradient.
            let is_in_loop: bool = self.shares.is_some();
            if !is_in_loop || self.settings.statistics.iter().all(|own| own.input != input) {
                self.runtime.write(input, &|at| own[at]);
            }
            rest = others;
        }
        self.provenance.note_learning();
        self.runtime.check_device()
    }

    /// Half a step, for an optimiser of your own: returns the loss, and writes its gradient in the
    /// [position](Fit::position) to `gradient`. Each call has fresh noise and the next minibatch,
    /// and only the first allocates.
    ///
    /// The gradient is not clipped. It is 0 for a frozen parameter, and for the rows that a
    /// minibatch leaves out. [`Fit::steps`] does not count the call. If the loss or the gradient is
    /// not finite, the error names the site at fault.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn model(m: &Trace) {
    ///     let mean = m.sample("mean", Normal::new(0.0, 1.0));
    ///     m.observe("y", Normal::new(mean, 1.0), 3.0);
    /// }
    ///
    /// let mut fit = Svi::new(model, AutoNormal::new()).particles(64).build(&Data::new())?;
    /// let mut position = fit.position()?;
    /// let mut gradient = vec![0.0; position.len()];
    /// for _ in 0..1000 {
    ///     fit.next_gradient(&mut gradient)?;
    ///     for (x, slope) in position.iter_mut().zip(&gradient) {
    ///         *x -= 0.02 * slope;
    ///     }
    ///     fit.set_position(&position)?;
    /// }
    /// assert!((fit.value("mean.loc")?[0] - 1.5).abs() < 0.05);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    pub fn next_gradient(&mut self, gradient: &mut [f64]) -> Result<f64> {
        self.together(|fit| fit.half_step(gradient))
    }

    fn half_step(&mut self, gradient: &mut [f64]) -> Result<f64> {
        self.check_position_len("gradient", gradient.len())?;
        if let Some(guard) = self.settings.guard {
            self.runtime.write(guard.place, &|_| 0.0);
        }
        let key: Key = self.prepare_next_step()?;
        self.state.attempts += 1;
        let loss: f64 = self.differentiate(key)?;
        self.runtime.count_steps(1);
        if !loss.is_finite() {
            return Err(self.explain_loss(key));
        }
        self.copy_gradients(gradient)?;
        self.check_slopes(gradient, key)?;
        self.advance_baselines()?;
        self.advance_statistics(gradient)?;
        self.runtime.check_device()?;
        Ok(loss)
    }

    fn copy_gradients(&mut self, gradient: &mut [f64]) -> Result<()> {
        let outputs = Outputs::new(&mut self.runtime, &self.totals)?;
        let graph: &Graph = outputs.program.graph();
        let all_shares: &mut Vec<Shares> =
            self.shares.get_or_insert_with(|| Shares::all(graph, &self.settings));
        let mut all_shares = all_shares.iter_mut().peekable();
        let mut rest: &mut [f64] = gradient;
        for (at, &input) in self.parameters.iter().enumerate() {
            let order: &[DimId] = &graph.input(input).order;
            let (own, others) = rest.split_at_mut(outputs.program.sizes().count(order));
            match all_shares.next_if(|shares| shares.parameter == at) {
                Some(shares) => shares.spread_over(own, order, &outputs),
                None => outputs.visit_gradient(at, order, |at, x| own[at] = x),
            }
            rest = others;
        }
        Ok(())
    }

    fn check_slopes(&mut self, gradient: &[f64], key: Key) -> Result<()> {
        if self.outputs()?.scalar(StepOutputs::TOTAL_NORM).is_finite() {
            return Ok(());
        }
        // The squared norm may have overflowed by itself, which does no harm here.
        let is_spoilt = |span: Range<usize>| gradient[span].iter().any(|slope| !slope.is_finite());
        let Some(at) = self.spans().position(|(_, span)| is_spoilt(span)) else { return Ok(()) };
        Err(diagnose::explain_gradient(&mut self.runtime, &self.objective, at, key))
    }

    /// Moves the score function's baselines on, as the update of a step would.
    pub(super) fn advance_baselines(&mut self) -> Result<()> {
        let first: usize = self.settings.first_baseline_output(self.parameters.len());
        let mut outputs = Outputs::new(&mut self.runtime, &self.totals)?;
        for (output, &baseline) in (first..).zip(&self.settings.baselines) {
            let next: f64 = outputs.scalar(output);
            outputs.program.write(baseline, &|_| next);
        }
        Ok(())
    }

    /// The same for the running statistics. Each passes through its part of `gradient`, which is 0.
    fn advance_statistics(&mut self, gradient: &mut [f64]) -> Result<()> {
        let first: usize = self.settings.first_statistic_output(self.parameters.len());
        for at in 0..self.settings.statistics.len() {
            let Tracked { position, input, .. } = self.settings.statistics[at];
            let (_, span) = self.spans().nth(position).expect("it is a parameter");
            let own: &mut [f64] = &mut gradient[span];
            let mut program: Loaded = self.runtime.load()?;
            program.visit(first + at, &program.graph().input(input).order, |at, x| own[at] = x);
            program.write(input, &|at| own[at]);
            own.fill(0.0);
        }
        Ok(())
    }

    /// Takes the running statistics to those of the current weights, which stay as they are.
    pub(super) fn renew_statistics(&mut self) -> Result<()> {
        // Each goes a tenth of the way, as a rule.
        const BATCHES: usize = 100;
        if self.settings.statistics.is_empty() {
            return Ok(());
        }
        let mut gradient: Vec<f64> = filled(0.0, self.position_len())?;
        for _ in 0..BATCHES {
            self.next_gradient(&mut gradient)?;
        }
        // No loop of the user's own has begun.
        self.shares = None;
        Ok(())
    }

    fn check_position_len(&self, what: &str, len: usize) -> Result<()> {
        let wanted: usize = self.position_len();
        if len == wanted {
            return Ok(());
        }
        let message: String = format!(
            "the {what} has {len} numbers, but the fit's parameters have {wanted}; size it like \
             `Fit::position`"
        );
        new_error(ErrorKind::InvalidInput, message).fail()
    }

    /// Refuses new `numbers` for `input` that are not finite on the device. One that is infinite
    /// already, as a logit may be, can stay so.
    fn check_finite(&self, input: InputId, numbers: &[f64]) -> Result<()> {
        let largest: f64 = match self.runtime.precision() {
            Precision::F32 => f64::from(f32::MAX),
            Precision::F64 => f64::MAX,
        };
        if numbers.iter().all(|number| number.abs() <= largest) {
            return Ok(());
        }
        let mut at: usize = 0;
        let mut refused: Option<usize> = None;
        self.runtime.visit(input, |held| {
            let is_allowed: bool = numbers[at].abs() <= largest || numbers[at] == held;
            refused = refused.or((!is_allowed).then_some(at));
            at += 1;
        });
        let Some(at) = refused else { return Ok(()) };
        let graph: &Graph = self.runtime.graph();
        let declared: &Input = graph.input(input);
        let message: String = format!(
            "the position gives it {:e}, which is not finite at the fit's precision; take smaller \
             steps, or clip the gradient",
            numbers[at]
        );
        let row: Vec<(String, usize)> = position(graph, &declared.order, self.runtime.sizes(), at);
        new_error(ErrorKind::InvalidParameter, message).site(&declared.name).row(row).fail()
    }
}
