//! The No-U-Turn sampler: its settings, its memory, and its chains' threads.

mod chain;

use std::ops::ControlFlow;
use std::sync::mpsc::sync_channel;

use sumout_ir::{Precision, Sizes};
use sumout_model::{Column, Data, ErrorKind, Outline, Result, Trace, bind, new_error};
use sumout_plan::{BufferRole, MemoryReport, host_buffer, total_bytes, with_buffers};

use crate::budget::Budget;
use crate::density::program::Program;
use crate::device::{Resources, resource_settings};
use crate::parameters::unknown_name;
use crate::schedules::Schedules;
use crate::{Draws, Keep, LogDensity, criticism};

const MOST_CHAINS: usize = 1024;
const MOST_DEPTH: usize = 30;
const MOST_DRAWS: usize = u32::MAX as usize;

#[derive(Clone, Copy, Debug)]
struct Schedule {
    chains: usize,
    tune: usize,
    draws: usize,
    max_depth: usize,
    target_accept: f64,
    seed: u64,
}

/// The No-U-Turn sampler on a model's [`LogDensity`], with a diagonal mass matrix. It needs the feature
/// `nuts`.
///
/// All chains run at once, each on its own thread with its own copy of the data; the
/// [`threads`](Nuts::threads) that are left over share the work within a chain.
#[derive(Clone, Debug)]
#[must_use]
pub struct Nuts<'a, M> {
    model: M,
    schedule: Schedule,
    keep: Keep,
    starts: Option<&'a Draws>,
    given: Vec<(String, Vec<f64>)>,
    resources: Resources,
}

/// What [`Nuts::run_with`] shows after each draw of each chain.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct NutsProgress {
    /// The chain's number, from 0.
    pub chain: usize,
    /// How many draws it has made, this one and those of tuning included.
    pub done: usize,
    /// How many it will make.
    pub total: usize,
    /// Whether this draw was for tuning, and so is not kept.
    pub is_tuning: bool,
    /// How many of its trajectories have diverged since tuning.
    pub divergences: usize,
    /// How often this trajectory was doubled.
    pub tree_depth: usize,
    /// The current step size.
    pub step_size: f64,
}

impl<'a, M: Fn(&Trace)> Nuts<'a, M> {
    /// Four chains of 1,000 tuning steps and 1,000 draws, in f64.
    pub fn new(model: M) -> Self {
        Self {
            model,
            schedule: Schedule {
                chains: 4,
                tune: 1000,
                draws: 1000,
                max_depth: 10,
                target_accept: 0.8,
                seed: 0,
            },
            keep: Keep::default(),
            starts: None,
            given: Vec::new(),
            resources: Resources { precision: Precision::F64, ..Resources::default() },
        }
    }

    /// How many chains to run.
    pub fn chains(mut self, chains: usize) -> Self {
        self.schedule.chains = chains;
        self
    }

    /// How many steps of each chain adapt its step size and mass matrix. None of them is kept.
    pub fn tune(mut self, steps: usize) -> Self {
        self.schedule.tune = steps;
        self
    }

    /// How many draws each chain makes after tuning.
    pub fn draws(mut self, draws: usize) -> Self {
        self.schedule.draws = draws;
        self
    }

    /// The acceptance rate that tuning aims for. The default is 0.8; a higher one takes smaller steps.
    pub fn target_accept(mut self, rate: f64) -> Self {
        self.schedule.target_accept = rate;
        self
    }

    /// How often a trajectory may be doubled. The default is 10.
    pub fn max_depth(mut self, depth: usize) -> Self {
        self.schedule.max_depth = depth;
        self
    }

    /// What every random number follows from. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.schedule.seed = seed;
        self
    }

    /// Which draws to keep, and where.
    pub fn keep(self, keep: Keep) -> Self {
        Self { keep, ..self }
    }

    /// Starts each chain at one of the last of `draws`, from a fitted guide or an earlier run, and holds the
    /// model's `param`s where they were. Latents that the draws lack start at random.
    pub fn start_from(self, draws: &'a Draws) -> Self {
        Self { starts: Some(draws), ..self }
    }

    /// Starts one latent, in every chain, at all its elements or at one number.
    pub fn start_at<'c>(mut self, site: &str, elements: impl Into<Column<'c>>) -> Self {
        self.given.push((site.into(), elements.into().to_vec()));
        self
    }

    resource_settings!();

    /// The chains, and the draws that each makes.
    #[cfg(feature = "progress")]
    pub(crate) fn extent(&self) -> (usize, usize) {
        (
            self.schedule.chains.min(MOST_CHAINS),
            self.schedule.tune.saturating_add(self.schedule.draws).min(2 * MOST_DRAWS),
        )
    }

    fn program(&self, data: &Data) -> Result<Program> {
        let Schedule { chains, tune, draws, max_depth, target_accept, .. } = self.schedule;
        let counts = [
            ("chains", chains, 1, MOST_CHAINS),
            ("tune", tune, 0, MOST_DRAWS),
            ("draws", draws, 1, MOST_DRAWS),
            ("max_depth", max_depth, 1, MOST_DEPTH),
        ];
        if let Some((name, count, least, most)) =
            counts.into_iter().find(|&(_, count, least, most)| !(least..=most).contains(&count))
        {
            return new_error(
                ErrorKind::InvalidSetting,
                format!("`{name}` is {count}, but must be from {least} to {most}"),
            )
            .fail();
        }
        if !(target_accept > 0.0 && target_accept < 1.0) {
            return new_error(
                ErrorKind::InvalidSetting,
                format!("`target_accept` is {target_accept}, but must be between 0 and 1"),
            )
            .fail();
        }
        let program =
            Program::new(&self.model, Outline::of(data), self.resources.precision, &self.keep)?;
        let objective = &program.outputs.objective;
        if let Some((name, _)) =
            self.given.iter().find(|given| objective.latents().all(|name| name != given.0))
        {
            return unknown_name(name, "continuous latent", objective.latents()).fail();
        }
        self.keep.check_replayable(objective).map(|()| program)
    }

    /// The report of the whole run, and what each chain's density gets.
    fn planned(
        &self,
        Program { record, versions, outputs }: &Program,
        sizes: &Sizes,
    ) -> Result<(MemoryReport, Resources)> {
        let Schedule { chains, draws, max_depth, .. } = self.schedule;
        let graph = &record.graph;
        let own = Resources {
            threads: (self.resources.thread_count() / chains).max(1),
            budget: Some(usize::MAX),
            ..self.resources.clone()
        };
        let target = own.executor()?.target();
        let per_chain = ("chains".to_owned(), chains);
        let numbers = outputs
            .latents
            .iter()
            .map(|latent| sizes.count(&graph.input(latent.input).order))
            .fold(0, usize::saturating_add);
        let vectors = vec![
            per_chain.clone(),
            ("vectors".into(), chain::vectors_held(max_depth)),
            ("latent numbers".into(), numbers),
        ];
        let sampler = host_buffer("(trajectories)", BufferRole::Sampler, vectors, size_of::<f64>());
        let kept = self.keep.buffers(
            &[chain::statistics(), outputs.kept.series(graph, sizes, target.precision)].concat(),
            chains,
            draws,
        );
        let report = |own: &Resources| {
            let mut report =
                Schedules::new(record, versions.clone(), own, target, sizes)?.report(None);
            let one = report.peak_bytes;
            let held = total_bytes(&kept);
            for buffer in report.buffers.iter_mut().filter(|_| chains > 1) {
                buffer.dims.insert(0, per_chain.clone());
                buffer.bytes = buffer.bytes.saturating_mul(chains);
            }
            let spare = self
                .resources
                .budget
                .map_or(usize::MAX, |budget| budget.saturating_sub(one.saturating_add(held)));
            let judging = if self.keep.criticism {
                criticism::forecast(&outputs.objective, record, sizes, chains * draws, spare)
            } else {
                Vec::new()
            };
            // Criticism comes after the chains have gone, and needs one copy of the data.
            let rise = one
                .saturating_mul(chains - 1)
                .saturating_add(sampler.bytes)
                .max(total_bytes(&judging))
                .saturating_add(held);
            Result::<_>::Ok(with_buffers(
                report,
                &[&kept, std::slice::from_ref(&sampler), &judging].concat(),
                rise,
            ))
        };
        let whole = report(&own)?;
        let budget = Budget { bytes: self.resources.budget, held: 0 };
        let limit = budget.limit(whole.peak_bytes);
        let share = Resources {
            budget: Some(
                limit.saturating_sub(sampler.bytes.saturating_add(total_bytes(&kept))) / chains,
            ),
            ..own.clone()
        };
        let (report, own) = if whole.peak_bytes <= limit {
            (whole, own)
        } else {
            (report(&share).unwrap_or(whole), share)
        };
        budget
            .admit(
                &report,
                "run fewer chains, lower `max_depth`, keep fewer sites, or keep the draws on disk",
            )
            .map(|()| (report, own))
    }

    /// The memory that a run would need for its data, sampler, draws and any announced criticism, without
    /// allocating it. `data` need no inputs: sizes given with [`Data::size`] are enough.
    pub fn forecast(&self, data: &Data) -> Result<MemoryReport> {
        let program = self.program(data)?;
        Ok(self.planned(&program, &bind::sizes(&program.record, Outline::of(data))?)?.0)
    }

    /// Tunes and samples.
    pub fn run(&self, data: &Data) -> Result<Draws> {
        self.run_with(data, |_| ControlFlow::Continue(()))
    }

    /// A chain's density, and its first position.
    fn prepare(
        &self,
        program: Program,
        resources: Resources,
        data: &Data,
        number: usize,
    ) -> Result<(LogDensity, Vec<f64>)> {
        let outputs = program.outputs.clone();
        let mut density =
            LogDensity::new(program, self.keep.clone(), resources, data, self.schedule.seed)?;
        if density.dimension() == 0 {
            return new_error(ErrorKind::InvalidValue, "the model has no continuous latent to sample; for discrete sites alone, fit it with the guide `()`").fail();
        }
        let mut given = Vec::new();
        for name in outputs.objective.latents() {
            if let Some((_, elements)) = self.given.iter().rfind(|given| given.0 == name) {
                given.push((name, elements.clone()));
            } else if let Some(starts) =
                self.starts.filter(|starts| starts.find(name, false).is_ok())
            {
                starts.check_not_empty()?;
                let series = density.session.series_of(name, starts)?;
                let mut elements = Vec::new();
                let draw = starts.per_chain() - 1 - number / starts.chains() % starts.per_chain();
                starts.read(
                    series,
                    number % starts.chains(),
                    draw..draw + 1,
                    0..starts.manifest.series[series].count(),
                    &mut elements,
                )?;
                given.push((name, elements));
            }
        }
        self.starts.iter().try_for_each(|starts| {
            density.session.take_parameters(&outputs.objective, &starts.parameters)
        })?;
        density
            .start_with(chain::seed(&self.schedule, number), &given)
            .map(|start| (density, start))
    }

    /// Like [`Nuts::run`], calling `watch` on this thread after each draw. It stops the run by returning
    /// `Break`; the draws that every chain has reached then come back.
    pub fn run_with(
        &self,
        data: &Data,
        mut watch: impl FnMut(&NutsProgress) -> ControlFlow<()>,
    ) -> Result<Draws> {
        let program = self.program(data)?;
        let schedule = &self.schedule;
        let (_, own) = self.planned(&program, &bind::sizes(&program.record, Outline::of(data))?)?;
        let chains: Vec<_> = (0..schedule.chains)
            .map(|number| self.prepare(program.clone(), own.clone(), data, number))
            .collect::<Result<_>>()?;
        let mut recorder = chains[0].0.recorder(
            chain::statistics(),
            schedule.chains,
            schedule.draws,
            schedule.seed,
            self.resources.clone(),
        )?;
        let outcome = std::thread::scope(|scope| {
            // Dropping the receiver is what stops the chains.
            let (sender, receiver) = sync_channel(schedule.chains);
            for (number, (density, start)) in chains.into_iter().enumerate() {
                let sender = sender.clone();
                let sample = move || {
                    let outcome = chain::run(density, &start, schedule, number, |progress, row| {
                        sender.send(Ok((progress, row))).is_ok()
                    });
                    outcome.unwrap_or_else(|error| _ = sender.send(Err(error)));
                };
                let refused = |cause| {
                    new_error(
                        ErrorKind::TooLarge,
                        format!(
                            "the system refused a thread for chain {number}: {cause}; run fewer chains"
                        ),
                    )
                };
                std::thread::Builder::new()
                    .name("sumout chain".into())
                    .spawn_scoped(scope, sample)
                    .map_err(refused)?;
            }
            drop(sender);
            for message in receiver {
                let (progress, row) = message?;
                row.iter().try_for_each(|row| recorder.push(progress.chain, row))?;
                if watch(&progress).is_break() {
                    break;
                }
            }
            Ok(())
        });
        let draws = recorder.finish();
        outcome.and(draws)
    }
}
