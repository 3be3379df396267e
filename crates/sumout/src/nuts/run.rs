//! A run from start to end: its densities, the starts of its chains, and its draws.

use std::ops::ControlFlow;

use sumout_model::{Data, ErrorKind, Ranks, Result, Trace, new_error};
use sumout_objective::DensityProgram;
use sumout_runtime::{Resources, agreed, ranks_of};

use super::chain::{self, Chain};
use super::mass::MassChoice;
use super::memory::Allotment;
use super::progress::NutsProgress;
use super::rivals::Rival;
use super::sampling::{Delivery, Sink, in_turns, side_by_side};
use super::schedule::Schedule;
use super::settings::Nuts;
use super::starts::Starts;
use crate::density::LogDensity;
use crate::posterior::Draws;
use crate::store::Store;

/// A run before its first draw.
struct Ready {
    chains: Vec<Chain>,
    /// One for each chain, or for all if they take turns.
    densities: Vec<LogDensity>,
    /// The modes in which no chain starts.
    rivals: Vec<Rival>,
}

impl<M: Fn(&Trace)> Nuts<'_, M> {
    /// Tunes and samples.
    pub fn run(&self, data: &Data) -> Result<Draws> {
        self.run_by(Delivery::Queued, data, |_| ControlFlow::Continue(()))
    }

    /// Like [`Nuts::run`], calling `watch` on this thread after each draw. It stops the run by
    /// returning `Break`; the draws that every chain has reached then come back.
    pub fn run_with(
        &self,
        data: &Data,
        watch: impl FnMut(&NutsProgress) -> ControlFlow<()>,
    ) -> Result<Draws> {
        self.run_by(Delivery::Prompt, data, watch)
    }

    fn run_by(
        &self,
        delivery: Delivery,
        data: &Data,
        watch: impl FnMut(&NutsProgress) -> ControlFlow<()>,
    ) -> Result<Draws> {
        ranks_of(data).agree("ending a sampler's run", self.sample(delivery, data, watch))
    }

    fn sample(
        &self,
        delivery: Delivery,
        data: &Data,
        mut watch: impl FnMut(&NutsProgress) -> ControlFlow<()>,
    ) -> Result<Draws> {
        let schedule @ &Schedule { draws, seed, .. } = &self.schedule;
        let ranks: Ranks = ranks_of(data);
        let program = self.program(data)?;
        let data: &Data = &agreed(&program.record, data, None)?;
        let allotment: Allotment = self.allot(&program, data)?.alike_on(&ranks);
        let Ready { chains, mut densities, rivals } = self.prepare(&program, &allotment, data)?;
        let mut resources: Resources = self.resources.clone();
        resources.leave_cores_to(&ranks);
        let mut recorder =
            densities[0].recorder(chain::statistics(), chains.len(), draws, seed, resources)?;
        let sink = Sink { recorder: &mut recorder, watch: &mut watch };
        let outcome: Result<()> = match allotment.takes_turns {
            true => in_turns(chains, densities.remove(0), schedule, &ranks, sink),
            false => side_by_side(chains, densities, schedule, delivery, sink),
        };
        // What was drawn before a failure still reaches the disk.
        let store: Result<Store> = recorder.finish();
        outcome?;
        let mut store: Store = store?;
        for rival in &rivals {
            rival.warn_if_missed(&mut store)?;
        }
        Draws::reviewed(store, allotment.reviews)
    }

    /// Like [`run`](Self::run), with one bar for all chains. It needs the feature `progress`.
    #[cfg(feature = "progress")]
    pub fn run_with_bar(&self, data: &Data) -> Result<Draws> {
        let bytes = self.forecast(data)?.peak_bytes;
        let total = self.schedule.chains as u64 * self.schedule.iterations() as u64;
        let mut bar = crate::bar::Bar::new(0, total, bytes);
        let mut done = 0;
        let mut divergences = vec![0; self.schedule.chains];
        self.run_by(Delivery::Queued, data, |progress| {
            done += 1;
            divergences[progress.chain] = progress.divergences;
            let phase = if progress.is_tuning { "tuning" } else { "sampling" };
            let news = || format!("{phase}, {} divergences", divergences.iter().sum::<usize>());
            bar.update(done, news);
            ControlFlow::Continue(())
        })
    }

    fn prepare(
        &self,
        program: &DensityProgram,
        allotment: &Allotment,
        data: &Data,
    ) -> Result<Ready> {
        let schedule: &Schedule = &self.schedule;
        let mut starts = Starts::default();
        let mut ready = Ready { chains: Vec::new(), densities: Vec::new(), rivals: Vec::new() };
        for number in 0..schedule.chains {
            if number == 0 || !allotment.takes_turns {
                ready.densities.push(self.density(program, &allotment.per_chain, data)?);
            }
            let density: &mut LogDensity = ready.densities.last_mut().expect("there is one");
            if number == 0 && allotment.searches {
                starts = Starts::search(density, schedule)?;
                ready.rivals = starts.rivals(density)?;
            }
            let start: Vec<f64> = match starts.position(density, schedule, number)? {
                Some(position) => position,
                None => self.plain_start(program, density, number)?,
            };
            let choice = MassChoice::new(schedule, density.dimension(), allotment.tries_low_rank);
            ready.chains.push(Chain { number, scales: starts.scales(number), start, choice });
        }
        Ok(ready)
    }

    fn density(
        &self,
        program: &DensityProgram,
        resources: &Resources,
        data: &Data,
    ) -> Result<LogDensity> {
        let keep = self.keep.clone();
        let density =
            LogDensity::new(program.clone(), keep, resources.clone(), data, self.schedule.seed)?;
        if density.dimension() == 0 {
            let message = "the model has no continuous latent to sample; for discrete sites alone, \
                           fit it with the guide `()`";
            return new_error(ErrorKind::InvalidValue, message).fail();
        }
        Ok(density)
    }

    /// The start of chain `number` without a search: what the user gave, and the rest at random.
    fn plain_start(
        &self,
        program: &DensityProgram,
        density: &mut LogDensity,
        number: usize,
    ) -> Result<Vec<f64>> {
        let store = self.starts.map(Draws::store);
        let mut given = Vec::new();
        for name in program.outputs.objective.latents() {
            if let Some((_, elements)) = self.given.iter().rfind(|(site, _)| site == name) {
                given.push((name, elements.clone()));
            } else if let Some(store) = store.filter(|store| store.find_value(name).is_ok()) {
                given.push((name, density.late_draw(name, store, number)?));
            }
        }
        if let Some(store) = store {
            density.take_parameters(store)?;
        }
        density.start_with(self.schedule.seed_of(number), &given)
    }
}
