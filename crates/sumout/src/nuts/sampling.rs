//! Runs the chains: each on a thread that sends its draws to the caller's, or all on the caller's in
//! turn.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, Scope};
use std::time::Duration;

use sumout_model::{ErrorKind, Ranks, Result, new_error};

use super::chain::{Chain, Draw, Walk};
use super::progress::NutsProgress;
use super::schedule::Schedule;
use crate::density::LogDensity;
use crate::store::Recorder;

/// A small model draws faster than a thread wakes. So this many draws may wait, in at most
/// [`QUEUE_BYTES`], while the caller's thread sleeps for [`NAP`].
const LONG_QUEUE: usize = 256;
const QUEUE_BYTES: usize = 64 << 10;
const NAP: Duration = Duration::from_micros(400);

/// How soon a draw reaches the caller's thread.
#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    /// Chains wait for it, so that none runs far ahead of a watcher who may stop them.
    Prompt,
    Queued,
}

/// Where draws go.
pub struct Sink<'a> {
    pub recorder: &'a mut Recorder,
    pub watch: &'a mut dyn FnMut(&NutsProgress) -> ControlFlow<()>,
}

impl Sink<'_> {
    /// Returns whether the watcher stops the run.
    fn take(&mut self, Draw { progress, row }: Draw) -> Result<bool> {
        if let Some(row) = row {
            self.recorder.push(progress.chain, &row)?;
        }
        Ok((self.watch)(&progress).is_break())
    }
}

/// One draw of each chain after another, so that all `ranks` evaluate the same position together.
pub fn in_turns(
    chains: Vec<Chain>,
    density: LogDensity,
    schedule: &Schedule,
    ranks: &Ranks,
    mut sink: Sink,
) -> Result<()> {
    let density: RefCell<LogDensity> = RefCell::new(density);
    let walks = chains.into_iter().map(|chain| chain.begin(&density, schedule));
    let mut walks: Vec<Walk> = walks.collect::<Result<_>>()?;
    for _ in 0..schedule.iterations() {
        for walk in &mut walks {
            if ranks.any("watching a sampler", sink.take(walk.draw()?)?) {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Each chain on its own density.
pub fn side_by_side(
    chains: Vec<Chain>,
    densities: Vec<LogDensity>,
    schedule: &Schedule,
    delivery: Delivery,
    mut sink: Sink,
) -> Result<()> {
    let room: usize = LONG_QUEUE.min(QUEUE_BYTES / sink.recorder.row_bytes().max(1));
    let naps: bool = delivery == Delivery::Queued && room >= LONG_QUEUE / 4;
    thread::scope(|scope| {
        // Dropping the receiver is what stops the chains.
        let (sender, receiver) = sync_channel(if naps { room } else { chains.len() });
        for (chain, density) in chains.into_iter().zip(densities) {
            spawn(scope, chain, density, schedule, sender.clone())?;
        }
        drop(sender);
        while let Some(message) = next_message(&receiver, naps) {
            if sink.take(message?)? {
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
    density: LogDensity,
    schedule: &'scope Schedule,
    sender: SyncSender<Result<Draw>>,
) -> Result<()> {
    let number: usize = chain.number;
    let job = move || {
        if let Err(error) = send_draws(chain, density, schedule, &sender) {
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

/// Ends early if nobody is listening.
fn send_draws(
    chain: Chain,
    density: LogDensity,
    schedule: &Schedule,
    sender: &SyncSender<Result<Draw>>,
) -> Result<()> {
    let density: RefCell<LogDensity> = RefCell::new(density);
    let mut walk: Walk = chain.begin(&density, schedule)?;
    for _ in 0..schedule.iterations() {
        if sender.send(Ok(walk.draw()?)).is_err() {
            break;
        }
    }
    Ok(())
}
