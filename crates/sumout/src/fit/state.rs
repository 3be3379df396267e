//! What a fit holds, and what can be read of it or changed in it.

use std::fmt;
use std::sync::Arc;

use sumout_ir::InputId;
use sumout_ir::random::Key;
use sumout_model::{Outline, Ranks, Result, Warning};
use sumout_objective::{
    Objective, Pace, RateChange, StepProgram, StepSettings, check_not_negative,
};
use sumout_plan::{Activity, BufferReport, MemoryReport};
use sumout_runtime::Runtime;

use super::outputs::Totals;
use super::prepared::Prepared;
use super::provenance::Provenance;
use super::shares::Shares;
use super::streaming::{Streaming, located};
use crate::checkpoint::State;
use crate::diagnose::{self, DataChecks, Resolution};
use crate::elimination::EliminationReport;
use crate::posterior::Memo;

/// Parameters, data and optimiser, with all the memory that a step needs. [`Svi`](crate::Svi) makes
/// it.
///
/// A step keeps no history, and allocates nothing unless it takes a batch of a stream, drops a
/// checked shortcut or tries one again. Fits share nothing, and may move between threads.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let tosses = m.plate("tosses", ..);
///     let bias = m.sample("bias", Beta::new(2.0, 2.0));
///     tosses.observe("heads", Bernoulli::new(bias), m.input("heads", tosses));
/// }
///
/// let data = Data::new().with("heads", [1.0, 1.0, 1.0, 0.0]);
/// let mut fit = Svi::new(model, AutoDelta::new()).optimizer(Adam::new(0.05)).build(&data)?;
/// let first = fit.step()?;
/// let last = fit.run(500)?;
/// assert!(last < first);
/// assert!((fit.value("bias")?[0] - 4.0 / 6.0).abs() < 1e-3);
/// # Ok::<(), sumout::Error>(())
/// ```
pub struct Fit {
    pub(super) runtime: Runtime,
    pub(super) objective: Arc<Objective>,
    pub(super) settings: StepSettings,
    /// The input of each parameter.
    pub(super) parameters: Vec<InputId>,
    /// What it was traced for.
    pub(super) outline: Outline,
    pub(super) state: State,
    /// Made when other data first come.
    pub(super) data_checks: Option<DataChecks>,
    /// Whether the current data have had only the checks that the host can make.
    pub(super) has_unchecked_data: bool,
    /// Made when a loop of the user's own first asks for a gradient.
    pub(super) shares: Option<Vec<Shares>>,
    pub(super) resolution: Resolution,
    pub(super) provenance: Provenance,
    pub(super) memo: Memo,
    /// Set if its rows come from a stream,
    pub(super) streaming: Option<Streaming>,
    /// or are sharded.
    pub(super) totals: Option<Totals>,
    /// The memory of those two.
    host_buffers: Vec<BufferReport>,
}

impl fmt::Debug for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fit")
            .field("parameters", &self.parameters().collect::<Vec<_>>())
            .field("steps", &self.state.steps)
            .finish_non_exhaustive()
    }
}

impl Fit {
    pub(crate) fn new(program: StepProgram, prepared: Prepared, seed: u64) -> Result<Self> {
        let ranks: Ranks = prepared.ranks();
        let streaming: Option<Streaming> = prepared.streaming.clone();
        let built = Self::build(program, prepared, seed);
        ranks.agree("building a fit", built.map_err(|error| located(&streaming, error)))
    }

    fn build(program: StepProgram, prepared: Prepared, seed: u64) -> Result<Self> {
        let host_buffers: Vec<BufferReport> = prepared.host_buffers(&program)?;
        let Prepared { data, outline, mut resources, mut streaming } = prepared;
        resources.set_aside(&host_buffers)?;
        let StepProgram { record, objective, settings, versions } = program;
        let parameters: Vec<InputId> = record.parameters.iter().map(|own| own.id).collect();
        let mut runtime = Runtime::new(record, versions, resources, &data)?;
        let mut provenance = Provenance::default();
        if let Some(streaming) = &mut streaming {
            streaming.adopt_labels(&runtime);
            provenance.note_stream();
        }
        diagnose::check_batch_order(&runtime)?;
        runtime.draw_rows(seed, 0);
        diagnose::check_data(&mut runtime, &objective.joint)?;
        runtime.start(seed, &settings.memory())?;
        runtime.write(objective.kl_weight, &|_| 1.0);
        settings
            .update
            .prepare_pace(Pace::Settled, |input, value| runtime.write(input, &|_| value));
        diagnose::review_fit(&mut runtime, &objective.joint)?;
        runtime.load_for_steps()?;
        let state = State {
            seed,
            steps: 0,
            attempts: 0,
            kl_weight: 1.0,
            rate_change: None,
            is_automatic: false,
        };
        let resolution = Resolution::new(&runtime);
        Ok(Self {
            totals: Totals::new(&settings, parameters.len()),
            runtime,
            objective: Arc::new(objective),
            settings,
            parameters,
            outline,
            state,
            data_checks: None,
            has_unchecked_data: false,
            shares: None,
            resolution,
            provenance,
            memo: Memo::default(),
            streaming,
            host_buffers,
        })
    }

    /// What the next step's random numbers follow from.
    pub(super) fn key(&self) -> Key {
        Key::new(self.state.seed, self.state.attempts)
    }

    /// Draws the next step's minibatches, and returns its key.
    pub(super) fn prepare_next_step(&mut self) -> Result<Key> {
        if let Some(streaming) = &mut self.streaming {
            streaming.supply(&mut self.runtime, self.state.attempts)?;
        }
        Ok(self.draw_next_rows())
    }

    /// The same, but a stream stays at the batch that it has.
    pub(super) fn draw_next_rows(&mut self) -> Key {
        self.runtime.draw_rows(self.state.seed, self.state.attempts);
        self.key()
    }

    /// Runs `body`, which every rank does. Its error becomes that of all.
    pub(super) fn together<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outcome: Result<T> = body(self);
        self.runtime.ranks().settle(outcome)
    }

    /// Warns of parameters that f32 cannot resolve.
    pub(super) fn check_resolution(&mut self) {
        self.resolution.look(&mut self.runtime, &self.settings.update, self.state.steps);
    }

    /// How many steps it has taken since it started.
    pub fn steps(&self) -> u64 {
        self.state.steps
    }

    /// The names of the parameters.
    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        self.runtime.parameter_names()
    }

    /// The labels of a dimension's positions, if the data gave any.
    pub fn labels(&self, dim: &str) -> Option<&[String]> {
        self.runtime.labels().get(dim).map(|labels| &labels[..])
    }

    /// Sets the main optimiser's learning rate from the next step on. A decay or a schedule goes on
    /// from it.
    pub fn set_learning_rate(&mut self, rate: f64) -> Result<()> {
        check_not_negative("learning rate", rate)?;
        self.state.rate_change = Some(RateChange { rate, since: self.state.steps });
        Ok(())
    }

    /// Multiplies, from the next step on, the guide's log density and the model's priors for the
    /// sites that the guide has. It starts at 1; raising it from near 0 is KL annealing.
    pub fn set_kl_weight(&mut self, weight: f64) -> Result<()> {
        check_not_negative("KL weight", weight)?;
        self.state.kl_weight = weight;
        self.runtime.write(self.objective.kl_weight, &|_| weight);
        Ok(())
    }

    /// What there is to doubt in its model and its data.
    pub fn warnings(&self) -> &[Warning] {
        self.runtime.warnings()
    }

    /// Where the memory goes.
    pub fn memory(&self) -> MemoryReport {
        self.runtime.resources().beside(self.runtime.memory(), &self.host_buffers)
    }

    /// What it has asked of a GPU so far.
    pub fn activity(&self) -> Activity {
        self.runtime.activity()
    }

    /// Gives back the memory that only larger data than the current ones would need.
    pub fn shrink_to_fit(&mut self) -> Result<()> {
        self.runtime.shrink_to_fit()
    }

    /// The order in which sites are summed out, and what each costs.
    pub fn elimination(&self) -> EliminationReport {
        let steps = &self.objective.eliminations;
        EliminationReport::new(
            self.runtime.graph(),
            self.runtime.sizes(),
            &self.objective.joint.integrals,
            steps,
        )
    }

    /// The fused loops of a step, as text for the curious. Its form may change.
    pub fn fused_loops(&self) -> String {
        self.runtime.plan().to_string()
    }
}
