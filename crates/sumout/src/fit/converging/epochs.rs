//! The last stage, for every guide: epochs of steps, each longer than the last. The result is the
//! average over an epoch, which has far less noise than any one step (Polyak and Juditsky, 1992).
//!
//! Once the loss has levelled off, the rate is cut with each epoch. The change between two averages
//! then shows both the noise and the bias of the rate (Welandawe et al., 2024), and the fit ends when
//! that is small beside the guide's own spread.

use sumout_model::ErrorKind::{Device, File, InvalidInput, InvalidObservation, TooLarge};
use sumout_model::{Error, Result, prefaced};
use sumout_objective::{Meaning, Pace, Trained, WholeLoss};
use sumout_plan::Stash;

use super::centres::is_all_automatic;
use super::effort::Effort;
use super::layout::Layout;
use super::leaping::{Leaps, Leapt};
use super::movement::Movement;
use super::outcome::Outcome;
use super::watch::Watcher;
use crate::fit::state::Fit;
use crate::store::filled;

/// How many copies of the parameters are held on the host.
pub(crate) const COPIES_HELD: usize = 2;

const SHORTEST: f64 = 100.0;
/// The first epoch sees each row at least this often, or once if the rows of a stream have no
/// parameters.
const FEWEST_PASSES: f64 = 10.0;
/// It is up to this long if that takes only this share of what is cheap.
const LONGEST_FIRST: f64 = 1000.0;
const CHEAP_SHARE: f64 = 0.001;
/// Epochs grow by these factors: while a fit travels, and once averages matter.
const GROWTH: [f64; 2] = [1.3, 1.4];
const MOST_EPOCHS: usize = 20;
/// The most steps that fail, each of which sends the fit back to its last average.
const MOST_FAILURES: usize = 8;
/// An average is of at least this many points.
const SNAPSHOTS: u64 = 32;
/// The most steps that a watcher does not hear of.
const LONGEST_RUN: u64 = 64;
/// The rate stays high enough for an epoch to cover this many units.
const LEAST_REACH: f64 = 3.0;
/// Each cut leaves this share of the rate.
const CUT: f64 = 0.4;
const FEWEST_CUTS: usize = 2;
/// With a chosen optimiser, the error that may be left, in standard deviations.
const MOST_ERROR: f64 = 0.3;
const NO_START: &str = "`fit` cannot take a first step. A hand-written guide starts where its \
                        parameters do, so start its means near the answer and its scales small. At \
                        its start, ";

/// Where the epochs have got to.
struct Course {
    layout: Layout,
    effort: Effort,
    has_noise: bool,
    /// Whether a search has given the start and the units.
    is_near: bool,
    /// The last epoch's average, or the start.
    previous: Vec<f64>,
    average: Vec<f64>,
    length: u64,
    rate: f64,
    cuts: usize,
    leaps: Leaps,
}

impl Fit {
    /// Steps until the parameters are still. `is_near` says that a search has come first.
    pub(super) fn take_epochs(
        &mut self,
        whole: &WholeLoss,
        is_near: bool,
        watcher: &mut Watcher,
    ) -> Result<Outcome> {
        let mut course: Course = self.begin_epochs(whole, is_near)?;
        watcher.stage = "stepping";
        let mut failures: usize = 0;
        let mut epochs: usize = 0;
        while epochs < MOST_EPOCHS {
            if let Err(error) = self.together(|fit| fit.take_epoch(&mut course, watcher)) {
                failures += 1;
                self.recover(&mut course, error, failures)?;
                continue;
            }
            if watcher.is_stopped() {
                return Ok(Outcome::Stopped);
            }
            epochs += 1;
            let last_step: Stash = self.runtime.stash(&course.layout.inputs())?;
            let movement: Movement = self.movement(&course, whole)?;
            // Exploring follows the signs of gradients, which mislead if rare ones are huge.
            if movement.is_uphill()
                && course.cuts == 0
                && course.leaps.is_allowed
                && !course.is_near
            {
                drop((course, last_step));
                self.restart_with_a_leap(whole, watcher)?;
                return self.take_epochs(whole, true, watcher);
            }
            let is_over: bool = self.is_over(&course, &movement)?;
            let leapt: Leapt = self.leap(whole, &mut course.leaps, epochs, is_over, watcher)?;
            if is_over && leapt == Leapt::Not {
                return Ok(Outcome::Converged);
            }
            if epochs == MOST_EPOCHS {
                break;
            }
            if leapt == Leapt::Not {
                self.runtime.unstash(&last_step)?;
            } else {
                course.average = course.layout.read(&self.runtime)?;
            }
            self.next_epoch(&mut course, &movement, leapt)?;
        }
        Ok(Outcome::Unsettled)
    }

    fn begin_epochs(&mut self, whole: &WholeLoss, is_near: bool) -> Result<Course> {
        let trained: &[Trained] = self.settings.update.trained();
        let layout = Layout::own(&self.runtime, trained.iter().map(|own| own.position));
        let effort = Effort::new(&self.runtime, whole);
        // The steps of weights keep their length, and so jitter as if the loss had noise.
        let has_weights: bool = trained.iter().any(|own| own.meaning == Meaning::Weights);
        let has_noise: bool = whole.is_random() || effort.steps_in_a_pass > 1.0 || has_weights;
        let cheap: f64 = (CHEAP_SHARE * effort.cheap_steps()).min(LONGEST_FIRST);
        let is_global: bool = self.streaming.as_ref().is_some_and(|own| !own.gives_numbers());
        let passes: f64 = if is_global { 1.0 } else { FEWEST_PASSES };
        let length: f64 = SHORTEST.max(passes * effort.steps_in_a_pass).max(cheap);
        self.set_units_of_weights();
        self.set_pace(match (has_noise, is_near) {
            (false, _) => Pace::Descending,
            (true, false) => Pace::Exploring,
            (true, true) => Pace::Settled,
        });
        Ok(Course {
            previous: layout.read(&self.runtime)?,
            average: filled(0.0, layout.count())?,
            length: length as u64,
            rate: self.settings.update.rate(),
            cuts: 0,
            leaps: self.begin_leaps(whole, effort),
            layout,
            effort,
            has_noise,
            is_near,
        })
    }

    /// Takes the steps of one epoch, and leaves their average in the `course`. While the fit still
    /// travels, that is of the last half.
    fn take_epoch(&mut self, course: &mut Course, watcher: &mut Watcher) -> Result<()> {
        let unused: u64 = if course.cuts == 0 { course.length / 2 } else { 0 };
        let gap: u64 = ((course.length - unused) / SNAPSHOTS).clamp(1, LONGEST_RUN);
        let mut count: f64 = 0.0;
        course.average.fill(0.0);
        for taken in (0..course.length).step_by(gap as usize) {
            let loss: f64 = self.run(gap)?;
            watcher.show(gap, loss);
            if watcher.is_stopped() {
                break;
            }
            // Without noise, the last step is the best.
            if taken + gap < course.length && (taken < unused || !course.has_noise) {
                continue;
            }
            count += 1.0;
            for block in &course.layout.blocks {
                let mut means = course.average[block.range.clone()].iter_mut();
                self.runtime.visit(block.input, |element| {
                    let mean: &mut f64 = means.next().expect("a block has its input's length");
                    *mean += (element - *mean) / count;
                });
            }
        }
        Ok(())
    }

    /// Goes back to the last average with a lower rate, or to another start if the first fails.
    fn recover(&mut self, course: &mut Course, error: Error, failures: usize) -> Result<()> {
        // A stream meets its faults only as it comes to their rows.
        let is_final: bool = matches!(error.kind(), TooLarge | Device | File)
            || (self.streaming.is_some()
                && matches!(error.kind(), InvalidInput | InvalidObservation));
        if is_final || failures > MOST_FAILURES {
            return Err(self.blame_start(error));
        }
        if self.state.steps == 0 {
            let chosen = self.choose_start(4 * failures as u64, |_, _| Ok(()));
            chosen.map_err(|error| self.blame_start(error))?;
            self.set_units_of_weights();
            course.previous = course.layout.read(&self.runtime)?;
            return Ok(());
        }
        course.layout.write(&mut self.runtime, &course.previous);
        self.forget_moments();
        course.rate *= 0.5;
        self.set_learning_rate(course.rate)
    }

    /// Says where an `error` comes from, if a hand-written guide has not got past its start.
    fn blame_start(&self, error: Error) -> Error {
        let is_own_start: bool = self.state.steps == 0
            && !matches!(error.kind(), TooLarge | Device | File)
            && !is_all_automatic(self.runtime.record());
        if is_own_start { prefaced(error, NO_START) } else { error }
    }

    /// Leaves the parameters at the epoch's average.
    fn movement(&mut self, course: &Course, whole: &WholeLoss) -> Result<Movement> {
        let Course { layout, previous, average, effort, .. } = course;
        let draws: u64 = if course.has_noise { (course.length / 24).max(4) } else { 1 };
        let numbers: f64 = self.numbers_fitted(whole, layout);
        self.measure_movement(layout, [previous, average], draws, effort.steps_in_a_pass, numbers)
    }

    fn is_over(&mut self, course: &Course, movement: &Movement) -> Result<bool> {
        if !course.has_noise && !self.settings.update.has_chosen_optimizer() {
            return Ok(movement.is_at_rest());
        }
        if course.cuts < FEWEST_CUTS || !movement.is_still() {
            return Ok(false);
        }
        // A chosen rate may be far too low for the units, and then nothing moves either.
        if self.settings.update.has_chosen_optimizer() {
            return Ok(self.remaining_error()?.is_none_or(|left| left.error < MOST_ERROR));
        }
        Ok(true)
    }

    fn next_epoch(&mut self, course: &mut Course, movement: &Movement, leapt: Leapt) -> Result<()> {
        std::mem::swap(&mut course.previous, &mut course.average);
        let growth: f64 = GROWTH[usize::from(course.cuts > 0 || movement.is_level())];
        course.length = (course.length as f64 * growth) as u64;
        if course.cuts == 0 {
            self.set_units_of_weights();
        }
        let update = &self.settings.update;
        let is_travelling: bool = !movement.is_level() || leapt == Leapt::Far;
        if is_travelling || (!course.has_noise && update.is_rescaled()) {
            return Ok(());
        }
        course.cuts += 1;
        if update.has_schedule() {
            return Ok(());
        }
        let updates: f64 = course.length as f64 / course.effort.steps_in_a_pass.sqrt();
        let lowest: f64 = if update.is_rescaled() { LEAST_REACH / updates } else { 0.0 };
        // A chosen rate falls only for noise: if the fit is still and yet far off, it is too low.
        if update.is_rescaled() || !movement.is_still() || course.cuts <= FEWEST_CUTS {
            course.rate = (CUT * course.rate).max(lowest).min(course.rate);
        }
        if !course.is_near {
            self.set_pace(if course.cuts > FEWEST_CUTS { Pace::Settled } else { Pace::Settling });
        }
        self.set_learning_rate(course.rate)
    }
}
