//! The loss on all the rows as a surface, on which the parameters can be tried without changing
//! them.

use std::ops::Range;

use sumout_ir::random::Key;
use sumout_ir::{DimId, InputId, Mode, rounding};
use sumout_model::{ErrorKind, Ranks, Result, new_error};
use sumout_objective::{Differentiated, WholeLoss};
use sumout_optimise::Surface;
use sumout_runtime::{Loaded, Query, out_of_memory};

use super::layout::Layout;
use super::watch::Watcher;
use crate::fit::state::Fit;

/// Keeps its random numbers apart from those of steps and queries.
pub(super) const SALT: u64 = 0x6c61_6e64;

/// An external network may be given this many rows at once, however few a step has.
const FEW_ROWS_OF_A_NETWORK: usize = 1024;

/// A method that uses curvature has the local parameters of all ranks on each, and several ranks may
/// share a machine. So it is left out beyond this size, whatever memory seems free.
const MOST_BYTES_ON_EACH_RANK: usize = 256 << 20;

/// A surface that is a mean over random numbers.
pub(super) trait Averaged: Surface {
    fn average_over(&mut self, keys: Range<u64>);
}

pub(in crate::fit) struct Landscape<'a, 'query, 'watch> {
    query: &'a mut Loaded<'query>,
    layout: &'a Layout,
    stand_ins: &'a [InputId],
    seed: u64,
    pub watcher: &'a mut Watcher<'watch>,
    /// It is the mean over the random numbers of these keys.
    pub keys: Range<u64>,
    /// How many more runs are worth their time.
    pub runs_left: f64,
    ranks: Ranks,
    /// Room for the gradient and the loss, as the ranks add them up.
    sums: Vec<f64>,
}

/// No room for a stage or a test is no failure, since a fit can do without it.
pub(in crate::fit) fn unless_too_large<T>(outcome: Result<Option<T>>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::TooLarge => Ok(None),
        other => other,
    }
}

impl Fit {
    /// The loss on all the rows that the fit minimises, with noise.
    pub(in crate::fit) fn whole_loss(&self) -> Result<WholeLoss> {
        let chosen = self.runtime.given_batches();
        // A Laplace approximation takes no steps, and so never trains a layer.
        let mode: Mode = if self.is_laplace() { Mode::Evaluating } else { Mode::Training };
        WholeLoss::new(self.runtime.record(), &self.objective, &chosen, self.state.kl_weight, mode)
    }

    /// Frees the memory that so many `numbers` need on the host, or refuses them.
    pub(in crate::fit) fn make_room_on_host(&mut self, numbers: usize) -> Result<()> {
        let bytes: usize = self.admit_numbers(numbers)?;
        self.runtime.make_way_for(self.runtime.in_budget(bytes));
        Ok(())
    }

    /// The bytes of so many `numbers`, if every rank has room for them.
    fn admit_numbers(&self, numbers: usize) -> Result<usize> {
        let bytes: usize = numbers.saturating_mul(size_of::<f64>());
        let ranks: &Ranks = self.runtime.ranks();
        let outcome: Result<()> = match !ranks.is_alone() && bytes > MOST_BYTES_ON_EACH_RANK {
            true => Err(out_of_memory(bytes)),
            false => self.runtime.admit_on_host(bytes),
        };
        ranks.agree("making room", outcome.map(|()| bytes))
    }

    /// Refuses a `loss` that would give an external network far more rows than a step does. No plan
    /// bounds the memory that it takes for them.
    fn admit_calls(&self, loss: &WholeLoss) -> Result<()> {
        let in_a_step = self.runtime.plan().calls.iter().map(|call| call.held_rows()).max();
        let rows: usize = loss.rows_of_calls(self.runtime.sizes());
        if rows <= in_a_step.unwrap_or(0).max(FEW_ROWS_OF_A_NETWORK) {
            return Ok(());
        }
        let message: String =
            format!("this would give a module {rows} rows at once, far more than a step does");
        new_error(ErrorKind::TooLarge, message).fail()
    }

    /// Gives `body` the surface of `loss` over the parameters of `layout`. It may hold `numbers` on
    /// the host meanwhile.
    pub(in crate::fit) fn on_landscape<T>(
        &mut self,
        loss: WholeLoss,
        layout: &Layout,
        numbers: usize,
        watcher: &mut Watcher,
        body: impl FnOnce(&mut Landscape) -> T,
    ) -> Result<T> {
        self.together(|fit| fit.admit_calls(&loss))?;
        self.draw_next_rows();
        let Differentiated { graph, roots, stand_ins } = loss.differentiated(&layout.inputs());
        let bytes: usize = self.admit_numbers(numbers)?;
        let ranks: Ranks = self.runtime.ranks().clone();
        let seed: u64 = self.state.seed ^ SALT;
        let query = Query::new(graph, roots).setting_aside(self.runtime.in_budget(bytes));
        let outcome: Result<T> = self.runtime.query(query, |query| {
            let stand_ins = &stand_ins;
            let runs_left = f64::INFINITY;
            let keys = 0..1;
            let sums = Vec::new();
            Ok(body(&mut Landscape {
                query,
                layout,
                stand_ins,
                seed,
                watcher,
                keys,
                runs_left,
                ranks,
                sums,
            }))
        });
        self.runtime.ranks().agree("ending a search", outcome)
    }
}

impl Landscape<'_, '_, '_> {
    /// Adds up the `gradient`, and returns the total of the `loss`.
    fn sum_over_ranks(&mut self, loss: f64, gradient: &mut [f64]) -> f64 {
        if self.ranks.is_alone() {
            return loss;
        }
        self.sums.clear();
        self.sums.extend(gradient.iter().chain([&loss]));
        self.ranks.sum("searching", &mut self.sums);
        gradient.copy_from_slice(&self.sums[..gradient.len()]);
        self.sums[gradient.len()]
    }

    /// Visits the elements of the loss's shown node with this `number`, at the last position.
    pub fn visit_shown(&mut self, number: usize, order: &[DimId], visit: impl FnMut(usize, f64)) {
        let output: usize = Differentiated::FIRST_GRADIENT + self.layout.blocks.len() + number;
        self.query.visit(output, order, visit);
    }
}

impl Surface for Landscape<'_, '_, '_> {
    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        for (block, &input) in self.layout.blocks.iter().zip(self.stand_ins) {
            self.query.write(input, &|at| position[block.place(at)]);
        }
        let runs: u64 = self.keys.end - self.keys.start;
        let share: f64 = (runs as f64).recip();
        let mut loss: f64 = 0.0;
        gradient.fill(0.0);
        for key in self.keys.clone() {
            self.query.run(0, Key::new(self.seed, key));
            loss += share * self.query.scalar(Differentiated::LOSS);
            let has_failed: bool = self.query.forgive_refusal();
            if has_failed || self.query.scalar(Differentiated::BREACHES) != 0.0 || !loss.is_finite()
            {
                loss = f64::NAN;
                break;
            }
            for (number, block) in self.layout.blocks.iter().enumerate() {
                let order = &self.query.graph().input(block.input).order;
                let output: usize = Differentiated::FIRST_GRADIENT + number;
                self.query
                    .visit(output, order, |at, slope| gradient[block.place(at)] += share * slope);
            }
        }
        let loss: f64 = self.sum_over_ranks(loss, gradient);
        self.runs_left -= runs as f64;
        self.watcher.show(runs, loss);
        loss
    }

    fn rounding(&self) -> f64 {
        rounding(self.query.precision())
    }

    fn is_stopped(&self) -> bool {
        self.watcher.is_stopped() || self.query.has_failure() || self.ranks.check().is_err()
    }

    fn is_spent(&self) -> bool {
        self.runs_left <= 0.0
    }
}

impl Averaged for Landscape<'_, '_, '_> {
    fn average_over(&mut self, keys: Range<u64>) {
        self.keys = keys;
    }
}
