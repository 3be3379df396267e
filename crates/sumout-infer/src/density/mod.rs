//! A model's log density and its gradient, for samplers.

pub mod program;
mod start;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use sumout_data::series::Series;
use sumout_ir::random::Key;
use sumout_ir::{NodeId, Precision};
use sumout_model::{Data, ErrorKind, Outline, Result, Trace, new_error};
use sumout_plan::{MemoryReport, PlanId, total_bytes, with_buffers};

use self::program::{
    BREACHES_OUTPUT, DENSITY_PHASE, FIRST_GRADIENT, KEPT_PHASE, MISSPECULATIONS_OUTPUT, Outputs,
    Program,
};
use crate::budget::{Budget, KEEP_LESS};
use crate::device::{Resources, resource_settings};
use crate::draws::recorder::{Recorder, Run};
use crate::session::Session;
use crate::{Draws, Keep, diagnose};

/// The settings from which [`Density::build`] makes a [`LogDensity`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Density<M> {
    model: M,
    keep: Keep,
    resources: Resources,
}

/// A model's log density and its gradient as a function of unconstrained numbers: discrete sites are
/// summed out, each constraint's Jacobian is included, and a minibatch is its whole plate. The model's
/// `param`s stay at their starts.
///
/// ```
/// # use sumout_infer::Density;
/// # use sumout_model::{Data, Trace, distributions::Exponential};
/// let model = |m: &Trace| _ = m.sample("rate", Exponential::new(1.0));
/// let (mut density, mut gradient) = (Density::new(model).build(&Data::new())?, [0.0]);
/// assert_eq!(density.evaluate(&[0.0], &mut gradient)?, -1.0); // at ln(rate) = 0
/// # Ok::<(), sumout_model::Error>(())
/// ```
pub struct LogDensity {
    pub(crate) session: Session,
    outputs: Arc<Outputs>,
    blocks: Vec<Block>,
    keep: Keep,
}

/// One latent's part of a position.
struct Block {
    span: Range<usize>,
    /// The coordinate of each of its numbers, if some have none.
    coordinates: Option<Vec<Option<usize>>>,
}

impl Block {
    fn coordinate(&self, number: usize) -> Option<usize> {
        self.coordinates
            .as_ref()
            .map_or(Some(self.span.start + number), |coordinates| coordinates[number])
    }
}

impl<M: Fn(&Trace)> Density<M> {
    /// The density of `model`, in f64.
    pub fn new(model: M) -> Self {
        Self {
            model,
            keep: Keep::default(),
            resources: Resources { precision: Precision::F64, ..Resources::default() },
        }
    }

    resource_settings!();

    /// What [`LogDensity::draws`] keeps.
    pub fn keep(self, keep: Keep) -> Self {
        Self { keep, ..self }
    }

    /// Traces the model, checks it against `data`, and allocates all that an evaluation will use.
    pub fn build(&self, data: &Data) -> Result<LogDensity> {
        let program =
            Program::new(&self.model, Outline::of(data), self.resources.precision, &self.keep)?;
        LogDensity::new(program, self.keep.clone(), self.resources.clone(), data, 0)
    }
}

impl fmt::Debug for LogDensity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LogDensity")
            .field("coordinates", &self.coordinates().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}

impl LogDensity {
    pub(crate) fn new(
        Program { record, versions, outputs }: Program,
        keep: Keep,
        resources: Resources,
        data: &Data,
        seed: u64,
    ) -> Result<Self> {
        let starts: Vec<NodeId> =
            record.parameters.iter().map(|parameter| parameter.start).collect();
        let mut session = Session::new(record, versions, &starts, resources, data, None)?;
        diagnose::check_data(&mut session, &outputs.objective.joint)?;
        session.start(seed, &[])?;
        session.machine.write(&session.record.graph, outputs.objective.kl_weight, &|_| 1.0);
        let mut blocks = Vec::new();
        let mut end = 0;
        for latent in &outputs.latents {
            let graph = &session.record.graph;
            let start = end;
            let order = graph.input(latent.input).order.clone();
            let coordinates = if graph.as_constant(latent.free.node) == Some(1.0) {
                end += session.sizes().count(&order);
                None
            } else {
                let free = session
                    .query(graph.clone(), &[(latent.free.node, &order)], Key::default())?
                    .remove(0);
                let coordinate = |free: f64| {
                    end += usize::from(free != 0.0);
                    (free != 0.0).then(|| end - 1)
                };
                Some(free.into_iter().map(coordinate).collect())
            };
            blocks.push(Block { span: start..end, coordinates });
        }
        Ok(Self { session, outputs, blocks, keep })
    }

    /// How many numbers a position has.
    pub fn dimension(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.span.end)
    }

    /// Each continuous latent with its part of a position. A simplex of K has K - 1 coordinates.
    pub fn coordinates(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        self.outputs
            .latents
            .iter()
            .zip(&self.blocks)
            .map(|(latent, block)| (&*latent.free.name, block.span.clone()))
    }

    /// Where the memory goes.
    pub fn memory(&self) -> MemoryReport {
        self.session.memory()
    }

    fn check_length(&self, what: &str, len: usize) -> Result<()> {
        if len == self.dimension() {
            return Ok(());
        }
        new_error(
            ErrorKind::InvalidInput,
            format!(
                "the {what} has {len} numbers, but the density's `dimension` is {}; resize it",
                self.dimension()
            ),
        )
        .fail()
    }

    fn write(&mut self, position: &[f64]) -> Result<()> {
        self.check_length("position", position.len())?;
        let Session { machine, record, .. } = &mut self.session;
        for (latent, block) in self.outputs.latents.iter().zip(&self.blocks) {
            machine.write(&record.graph, latent.input, &|number| {
                block.coordinate(number).map_or(0.0, |at| position[at])
            });
        }
        Ok(())
    }

    fn run(&mut self, position: &[f64]) -> Result<PlanId> {
        self.write(position)?;
        let plan = self.session.loaded()?;
        let machine = &mut self.session.machine;
        machine.run(plan, DENSITY_PHASE, Key::default());
        let misspeculations = machine.scalar(plan, MISSPECULATIONS_OUTPUT);
        self.session.check_device()?;
        if misspeculations != 0.0 {
            self.session.fall_back();
            return self.run(position);
        }
        Ok(plan)
    }

    /// The log density at `position`, whose gradient goes to `gradient`. It allocates nothing.
    ///
    /// Where the model is impossible or a distribution's parameter is invalid, it is -∞ and the gradient
    /// means nothing. In f32, the terms of the plates are still added up in f64.
    pub fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.check_length("gradient", gradient.len())?;
        let plan = self.run(position)?;
        let Session { machine, record, .. } = &self.session;
        let Outputs { latents, addends, .. } = &*self.outputs;
        for (output, (latent, block)) in latents.iter().zip(&self.blocks).enumerate() {
            let mut number = 0;
            machine.visit(
                plan,
                FIRST_GRADIENT + output,
                &record.graph.input(latent.input).order,
                |slope| {
                    block.coordinate(number).into_iter().for_each(|at| gradient[at] = slope);
                    number += 1;
                },
            );
        }
        let outputs = FIRST_GRADIENT + latents.len()..;
        let total: f64 = addends
            .iter()
            .zip(outputs)
            .map(|((dims, sign), output)| sign * machine.total(plan, output, dims))
            .sum();
        Ok(if total.is_nan() || machine.scalar(plan, BREACHES_OUTPUT) != 0.0 {
            f64::NEG_INFINITY
        } else {
            total
        })
    }

    /// Appends what is kept of the draw at `position`.
    pub(crate) fn encode(&mut self, position: &[f64], key: Key, row: &mut Vec<u8>) -> Result<()> {
        let plan = self.run(position)?;
        let outputs = &self.outputs;
        self.session.machine.run(plan, KEPT_PHASE, key);
        outputs.kept.encode(
            &self.session.machine,
            plan,
            FIRST_GRADIENT + outputs.latents.len() + outputs.addends.len(),
            row,
        );
        Ok(())
    }

    /// `statistics` come first in each row.
    pub(crate) fn recorder(
        &self,
        statistics: Vec<Series>,
        chains: usize,
        draws: usize,
        seed: u64,
        resources: Resources,
    ) -> Result<Recorder> {
        let session = &self.session;
        let series = [
            statistics,
            self.outputs.kept.series(
                &session.record.graph,
                session.sizes(),
                session.machine.target().precision,
            ),
        ]
        .concat();
        let buffers = self.keep.buffers(&series, chains, draws);
        let budget = Budget { bytes: resources.budget, ..session.budget() };
        budget.admit(&with_buffers(self.memory(), &buffers, total_bytes(&buffers)), KEEP_LESS)?;
        Recorder::new(
            &self.keep,
            Run {
                labels: self.session.labels.clone(),
                series,
                chains,
                draws,
                seed,
                parameters: session.model_parameters(&self.outputs.objective),
                resources,
            },
        )
    }

    /// Turns another sampler's positions into draws, for summaries and criticism. Each chain lists as many
    /// positions, one after another.
    pub fn draws(&mut self, chains: &[impl AsRef<[f64]>]) -> Result<Draws> {
        let dimension = self.dimension();
        let len = chains.first().map_or(0, |chain| chain.as_ref().len());
        if len == 0
            || !len.is_multiple_of(dimension)
            || chains.iter().any(|chain| chain.as_ref().len() != len)
        {
            let message = format!(
                "each chain must list the same number of whole positions, of {dimension} numbers each, and at least one"
            );
            return new_error(ErrorKind::InvalidInput, message).fail();
        }
        let mut recorder = self.recorder(
            Vec::new(),
            chains.len(),
            len / dimension,
            0,
            self.session.resources.clone(),
        )?;
        let mut row = Vec::new();
        for (at, position) in
            chains.iter().flat_map(|chain| chain.as_ref().chunks(dimension)).enumerate()
        {
            row.clear();
            self.encode(position, Key::new(!0, at as u64), &mut row)?;
            recorder.push(at / (len / dimension), &row)?;
        }
        recorder.finish()
    }
}
