//! Runs the chains, each on a thread. They send their draws to the caller's, which stores them.

use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, Scope};
use std::time::Duration;

use sumout_model::{Data, ErrorKind, Result, Trace, new_error};
use sumout_objective::DensityProgram;
use sumout_runtime::Resources;

use super::chain::{self, Chain, Draw};
use super::mass::MassChoice;
use super::memory::Allotment;
use super::progress::NutsProgress;
use super::rivals::Rival;
use super::scaled::Scaled;
use super::schedule::Schedule;
use super::settings::Nuts;
use super::starts::Starts;
use crate::density::LogDensity;
use crate::posterior::Draws;
use crate::store::{Recorder, Store};

/// A small model draws faster than a thread wakes. So this many draws may wait, in at most
/// [`QUEUE_BYTES`], while the caller's thread sleeps for [`NAP`].
const LONG_QUEUE: usize = 256;
const QUEUE_BYTES: usize = 64 << 10;
const NAP: Duration = Duration::from_micros(400);

/// How soon a draw reaches the caller's thread.
#[derive(Clone, Copy, PartialEq)]
enum Delivery {
    /// Chains wait for it, so that none runs far ahead of a watcher who may stop them.
    Prompt,
    Queued,
}

/// A run before its first draw.
struct Ready {
    chains: Vec<Chain>,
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
        let Schedule { chains, draws, seed, .. } = self.schedule;
        let program = self.program(data)?;
        let allotment: Allotment = self.allot(&program, data)?;
        let Ready { chains: ready, rivals } = self.prepare(&program, &allotment, data)?;
        let resources = self.resources.clone();
        let mut recorder = ready[0].target.density.recorder(
            chain::statistics(),
            chains,
            draws,
            seed,
            resources,
        )?;
        let outcome = sample(ready, &self.schedule, &mut recorder, delivery, watch);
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
        let mut ready = Ready { chains: Vec::new(), rivals: Vec::new() };
        for number in 0..schedule.chains {
            let mut density: LogDensity = self.density(program, &allotment.per_chain, data)?;
            if number == 0 && allotment.searches {
                starts = Starts::search(&mut density, schedule)?;
                ready.rivals = starts.rivals(&mut density)?;
            }
            let start: Vec<f64> = match starts.position(&mut density, schedule, number)? {
                Some(position) => position,
                None => self.plain_start(program, &mut density, number)?,
            };
            let choice = MassChoice::new(schedule, density.dimension(), allotment.tries_low_rank);
            let target = Scaled::new(density, &starts.scales(number));
            ready.chains.push(Chain { number, target, start, choice });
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

fn sample(
    chains: Vec<Chain>,
    schedule: &Schedule,
    recorder: &mut Recorder,
    delivery: Delivery,
    mut watch: impl FnMut(&NutsProgress) -> ControlFlow<()>,
) -> Result<()> {
    let room: usize = LONG_QUEUE.min(QUEUE_BYTES / recorder.row_bytes().max(1));
    let naps: bool = delivery == Delivery::Queued && room >= LONG_QUEUE / 4;
    thread::scope(|scope| {
        // Dropping the receiver is what stops the chains.
        let (sender, receiver) = sync_channel(if naps { room } else { chains.len() });
        for chain in chains {
            spawn(scope, chain, schedule, sender.clone())?;
        }
        drop(sender);
        while let Some(message) = next_message(&receiver, naps) {
            let Draw { progress, row } = message?;
            if let Some(row) = row {
                recorder.push(progress.chain, &row)?;
            }
            if watch(&progress).is_break() {
                break;
            }
        }
        Ok(())
    })
}

/// None once every chain has ended.
fn next_message<T>(receiver: &Receiver<T>, naps: bool) -> Option<T> {
    receiver.try_recv().ok().or_else(|| {
        if naps {
            thread::sleep(NAP);
        }
        receiver.recv().ok()
    })
}

fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    chain: Chain,
    schedule: &'scope Schedule,
    sender: SyncSender<Result<Draw>>,
) -> Result<()> {
    let number: usize = chain.number;
    let job = move || {
        let send = |draw: Draw| sender.send(Ok(draw)).is_ok();
        if let Err(error) = chain.run(schedule, send) {
            // If nobody is listening, the run has ended for another reason.
            _ = sender.send(Err(error));
        }
    };
    match thread::Builder::new().name("sumout chain".into()).spawn_scoped(scope, job) {
        Ok(_) => Ok(()),
        Err(cause) => {
            let message = format!(
                "the system refused a thread for chain {number}: {cause}; run fewer chains"
            );
            new_error(ErrorKind::TooLarge, message).fail()
        }
    }
}
