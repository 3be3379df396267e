//! The progress bar that fits and samplers share.

use std::fmt::Write;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use sumout_plan::text::amount;

const PAUSE: Duration = Duration::from_millis(100);
const TEMPLATE: &str = "{wide_bar} {pos}/{len}, {rate}/s, {eta} left, {msg}";

/// A bar on standard error, which is silent if that is no terminal.
#[derive(Debug)]
pub struct Bar {
    bar: ProgressBar,
    memory: String,
    next_due: Instant,
}

fn write_rate(state: &ProgressState, out: &mut dyn Write) {
    let places = usize::from(state.per_sec() < 100.0);
    _ = write!(out, "{:.places$}", state.per_sec());
}

impl Bar {
    /// A bar at `done` of `total`, for a job that holds `bytes`.
    pub fn new(done: u64, total: u64, bytes: usize) -> Self {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        let bar = ProgressBar::new(total)
            .with_style(style.with_key("rate", write_rate))
            .with_finish(ProgressFinish::AndClear);
        bar.set_position(done);
        bar.reset_eta();
        Self { bar, memory: amount(bytes), next_due: Instant::now() }
    }

    /// Moves the bar to `done`. `news` is called only if it is shown, since it may wait for a GPU.
    pub fn update(&mut self, done: u64, news: impl FnOnce() -> String) {
        if self.bar.is_hidden() {
            return;
        }
        if Instant::now() >= self.next_due || Some(done) == self.bar.length() {
            self.bar.set_position(done);
            self.bar.set_message(format!("{}, {}", news(), self.memory));
            self.next_due = Instant::now() + PAUSE;
        }
    }
}
