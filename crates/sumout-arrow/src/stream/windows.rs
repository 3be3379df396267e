//! The window that a fit is in, and the thread that decodes the next.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use sumout_model::{Batch, Batches, Data, ErrorKind, Result, new_error};

use super::dealing::Dealer;
use super::layout::{Layout, Window};
use super::table::Table;

/// The batches of a window.
type Dealt = Result<Vec<Batch>>;

/// A thread that deals one window after another, and waits with each until it is taken.
struct Decoder {
    /// The one that it will give next.
    next: Window,
    /// There are none only while it is dropped.
    running: Option<(Receiver<Dealt>, JoinHandle<()>)>,
    is_unwanted: Arc<AtomicBool>,
}

impl Decoder {
    fn start(mut dealer: Dealer, layout: Layout, first: Window) -> Result<Self> {
        let (sender, receiver) = sync_channel(0);
        let is_unwanted: Arc<AtomicBool> = Arc::default();
        let stop: Arc<AtomicBool> = is_unwanted.clone();
        let mut window: Window = first.clone();
        let work = move || {
            while sender.send(dealer.deal(&window, || stop.load(Relaxed))).is_ok() {
                window = layout.after(&window);
            }
        };
        match thread::Builder::new().name("sumout stream".into()).spawn(work) {
            Ok(thread) => Ok(Self { next: first, running: Some((receiver, thread)), is_unwanted }),
            Err(cause) => {
                let message: String =
                    format!("the system refused a thread for a stream: {cause}; allow one more");
                new_error(ErrorKind::TooLarge, message).fail()
            }
        }
    }

    fn take(&mut self) -> Result<Vec<Batch>> {
        let (receiver, _) = self.running.as_ref().expect("it is running");
        receiver.recv().expect("the thread ends only once it is dropped")
    }
}

impl Drop for Decoder {
    /// Its memory is free before any other starts.
    fn drop(&mut self) {
        self.is_unwanted.store(true, Relaxed);
        if let Some((receiver, thread)) = self.running.take() {
            drop(receiver);
            _ = thread.join();
        }
    }
}

#[derive(Default)]
struct State {
    /// Whether the rows of these two have their numbers.
    is_numbered: bool,
    current: Option<(Window, Vec<Batch>)>,
    decoder: Option<Decoder>,
}

pub struct Windows {
    table: Arc<Table>,
    layout: Layout,
    seed: Option<u64>,
    state: Mutex<State>,
}

impl fmt::Debug for Windows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.layout.fmt(f)
    }
}

impl Windows {
    pub fn new(table: Table, batch: usize, seed: Option<u64>, most_bytes: usize) -> Self {
        let layout = Layout::new(&table, batch, seed.is_some(), most_bytes);
        Self { table: Arc::new(table), layout, seed, state: Mutex::default() }
    }

    /// Makes `window` the current one. After an error, the next call starts afresh.
    fn advance(&self, state: &mut State, window: Window) -> Result<()> {
        state.current = None;
        let mut decoder: Decoder = match state.decoder.take().filter(|own| own.next == window) {
            Some(decoder) => decoder,
            None => Decoder::start(
                Dealer::new(self.table.clone(), self.layout, self.seed, state.is_numbered),
                self.layout,
                window.clone(),
            )?,
        };
        let batches: Vec<Batch> = decoder.take()?;
        decoder.next = self.layout.after(&window);
        state.current = Some((window, batches));
        state.decoder = Some(decoder);
        Ok(())
    }
}

impl Batches for Windows {
    fn blank(&self) -> Data<'static> {
        self.table.blank(self.layout.batch)
    }

    fn buffer_bytes(&self) -> usize {
        self.layout.bytes
    }

    fn get(&self, number: u64, is_numbered: bool) -> Result<Batch> {
        let window: Window = self.layout.window_of(number);
        let at: usize = (number % self.layout.in_a_pass as u64) as usize - window.batches.start;
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.is_numbered != is_numbered {
            *state = State { is_numbered, ..State::default() };
        }
        if state.current.as_ref().is_none_or(|(own, _)| *own != window) {
            self.advance(&mut state, window)?;
        }
        Ok(state.current.as_ref().expect("it has advanced").1[at].clone())
    }

    fn locate(&self, row: usize) -> String {
        self.table.locate(row)
    }
}
