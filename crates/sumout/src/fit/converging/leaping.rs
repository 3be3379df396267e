//! Steps crawl along a ridge, such as the one between an intercept, the slope of a predictor that is
//! not centred, and the effects of all groups. So between epochs means and points leap, by methods that
//! need no matrix: a step of Newton's by conjugate gradients, or from far off a run of L-BFGS.

use std::ops::Range;

use sumout_model::Result;
use sumout_objective::{Meaning, Trained, WholeLoss};
use sumout_optimise::{Point, Response, Solved, descend_in_units, measure_units, search_line};

use super::centres::{Covered, covered_sites};
use super::effort::Effort;
use super::landscape::{Averaged, unless_too_large};
use super::layout::{Block, Layout, choose_axes};
use super::watch::Watcher;
use crate::fit::state::Fit;

/// Newton's gradient is the mean over at least this many pairs of draws. The rest takes far fewer.
const FEWEST_PAIRS: usize = 16;
/// About how many evaluations on all the rows a fit's leaps take together.
const PASSES: f64 = 1000.0;
/// A leap is worth trying after so many steps, if they have seen all the rows so often.
const FIRST_STEP: f64 = 200.0;
const FIRST_PASS: f64 = 40.0;
/// The most axes along which units are measured.
const MOST_AXES: usize = 32;
/// A smooth series has many ridges. So Newton's step may take this share of what is cheap, or half the
/// work of the steps so far if that is less.
const CHEAP_SHARE: f64 = 0.05;
/// A scale that is too small soon grows, but one that is far too large drowns all else in noise.
const NARROWING: f64 = 1e-3;
/// A smaller gain is not worth a leap: the locations are within 0.3 standard deviations.
const LEAST_GAIN: f64 = 0.045;
/// With more to gain than this, and as much again for every hundred locations, a fit is far off.
const FAR: f64 = 5.0;
/// Near the optimum, a gain that is such a multiple of the last one is noise.
const NOISE: Range<f64> = 0.5..4.0;
const MOST_STEPS: usize = 200;
/// L-BFGS remembers so many steps, and the second number of them among very many locations.
const MEMORY: [usize; 2] = [12, 3];
const VERY_MANY: usize = 100_000;
/// After so many epochs, a fit that still travels may be on a ridge.
const PERIOD: usize = 3;

/// A fit's leaps so far.
pub(super) struct Leaps {
    pub is_allowed: bool,
    /// Before this step, a fit that still moves is left to its steps.
    first_step: u64,
    /// Whether the last chance was taken.
    has_paid: bool,
    /// What the last leap that was taken gained.
    last_gain: f64,
}

/// Where a leap would go.
struct Leap {
    position: Vec<f64>,
    gain: f64,
    is_far: bool,
}

/// What came of a chance to leap.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Leapt {
    Not,
    Near,
    Far,
}

fn memory(locations: usize) -> usize {
    MEMORY[usize::from(locations > VERY_MANY)]
}

/// What a leap is looked for with.
struct Lookout {
    origin: Vec<f64>,
    units: Vec<f64>,
    /// Those along which the units are measured.
    axes: Vec<Range<usize>>,
    /// Those of Newton's gradient. All else takes only the first.
    keys: Range<u64>,
    /// Those of Newton's step.
    iterations: usize,
}

impl Lookout {
    /// The leap on `surface`, if one gains anything.
    fn find_leap(self, surface: &mut impl Averaged) -> Option<Leap> {
        let Self { origin, mut units, axes, keys, iterations } = self;
        let first_key: Range<u64> = keys.start..keys.start + 1;
        surface.average_over(first_key.clone());
        measure_units(surface, &origin, &axes, &mut units);
        let rough: Point = Point::at(surface, origin.clone())?;
        surface.average_over(keys.clone());
        let start: Point = Point::at(surface, origin)?;
        surface.average_over(first_key);
        let response = Response { point: &rough, units: &units, iterations };
        let Solved { step, gain_on_ridges, is_convex } =
            response.newton_step(surface, start.gradient.clone());

        let far: f64 = FAR * (1.0 + units.len() as f64 / 100.0);
        if !is_convex || gain_on_ridges > far {
            let end: Point =
                descend_in_units(surface, rough, &units, memory(units.len()), MOST_STEPS);
            // It has fitted itself to its draws, so others judge it.
            surface.average_over(keys.clone());
            let end: Option<Point> = Point::at(surface, end.position);
            if let Some(Point { position, loss, .. }) =
                end.filter(|end| end.loss < start.loss - far)
            {
                return Some(Leap { position, gain: start.loss - loss, is_far: true });
            }
        }
        if gain_on_ridges < LEAST_GAIN {
            return None;
        }
        surface.average_over(keys);
        let position: Vec<f64> = search_line(surface, &start, &step)?.position;
        Some(Leap { position, gain: gain_on_ridges, is_far: false })
    }
}

impl Fit {
    /// The guide's locations that are not frozen.
    pub(in crate::fit) fn locations(&self) -> Layout {
        let trained = self.settings.update.trained().iter();
        let locations = trained.filter(|own| matches!(own.meaning, Meaning::Location(_)));
        Layout::new(&self.runtime, locations.map(|own| own.position))
    }

    /// The parameters that leap: locations, points, and any others that are small.
    fn leapers(&self, whole: &WholeLoss) -> Layout {
        let covered: Vec<Covered> = covered_sites(self.runtime.record());
        let is_random: bool = whole.is_random();
        let leaps = |own: &&Trained| match own.meaning {
            Meaning::Location(_) => true,
            Meaning::Other => {
                !is_random
                    || covered.iter().any(|point| point.site.location == own.position)
                    || self.runtime.placement(own.parameter).count() < MOST_AXES
            }
            Meaning::LogScale | Meaning::Coupling | Meaning::Weights => false,
        };
        let leapers = self.settings.update.trained().iter().filter(leaps);
        Layout::new(&self.runtime, leapers.map(|own| own.position))
    }

    pub(super) fn begin_leaps(&self, whole: &WholeLoss, effort: Effort) -> Leaps {
        // A network makes a pass dear, and its weights stay behind in a leap.
        let has_weights: bool =
            self.settings.update.trained().iter().any(|own| own.meaning == Meaning::Weights);
        let is_allowed: bool = self.leapers(whole).count() > 1
            && self.has_smooth_loss()
            && !self.has_flow()
            && !self.settings.update.has_chosen_optimizer()
            && (!has_weights || PASSES * effort.evaluations_in_a_pass() <= effort.passes());
        let first_step = FIRST_STEP.max(FIRST_PASS * effort.steps_in_a_pass) as u64;
        Leaps { is_allowed, first_step, has_paid: false, last_gain: f64::INFINITY }
    }

    /// Leaps after so many `epochs`, if it is time to try: now and then, after a leap that paid, and
    /// once the fit `is_still`.
    pub(super) fn leap(
        &mut self,
        whole: &WholeLoss,
        leaps: &mut Leaps,
        epochs: usize,
        is_still: bool,
        watcher: &mut Watcher,
    ) -> Result<Leapt> {
        let is_due: bool = epochs.is_multiple_of(PERIOD) && self.state.steps >= leaps.first_step;
        let is_time: bool = is_still || is_due || leaps.has_paid;
        if !leaps.is_allowed || !is_time {
            return Ok(Leapt::Not);
        }
        let layout: Layout = self.leapers(whole);
        let leap: Option<Leap> = unless_too_large(self.look_for_leap(whole, &layout, watcher))?;
        let leap: Option<Leap> =
            leap.filter(|leap| leap.is_far || !NOISE.contains(&(leap.gain / leaps.last_gain)));
        leaps.has_paid = leap.is_some();
        let Some(Leap { position, gain, is_far }) = leap else { return Ok(Leapt::Not) };
        leaps.last_gain = gain;
        layout.write(&mut self.runtime, &position);
        Ok(if is_far { Leapt::Far } else { Leapt::Near })
    }

    /// Starts again with narrow global sites, and leaps from there.
    pub(super) fn restart_with_a_leap(
        &mut self,
        whole: &WholeLoss,
        watcher: &mut Watcher,
    ) -> Result<()> {
        self.choose_start(1, |_, _| Ok(()))?;
        for own in self.settings.update.trained() {
            let is_small: bool = self.runtime.placement(own.parameter).count() < MOST_AXES;
            if own.meaning == Meaning::LogScale && is_small {
                let before: Vec<f64> = self.runtime.read(own.parameter);
                self.runtime.write(own.parameter, &|at| before[at] + NARROWING.ln());
            }
        }
        let mut leaps: Leaps = self.begin_leaps(whole, Effort::new(&self.runtime, whole));
        self.leap(whole, &mut leaps, 0, true, watcher).map(drop)
    }

    fn look_for_leap(
        &mut self,
        whole: &WholeLoss,
        layout: &Layout,
        watcher: &mut Watcher,
    ) -> Result<Option<Leap>> {
        let count: usize = layout.count();
        let held: usize = (Response::VECTORS_HELD + 4 + 2 * memory(count)) * count;
        self.make_room_on_host(held)?;

        let effort = Effort::new(&self.runtime, whole);
        let pairs: usize = if self.streaming.is_some() { 1 } else { effort.pairs_at_once() };
        let runs: f64 = (2 * pairs) as f64 * effort.evaluations_in_a_pass();
        let cheap: f64 = CHEAP_SHARE * effort.cheap_passes() / runs;
        let passes_taken: f64 = self.state.steps as f64 / effort.steps_in_a_pass;
        let affordable = cheap.min(0.25 * passes_taken) as usize;
        // Each batch of a stream has one draw of its own.
        let draws: f64 = if self.streaming.is_some() { effort.steps_in_a_pass } else { runs };
        let keys: f64 = if whole.is_random() { (2 * FEWEST_PAIRS) as f64 / draws } else { 1.0 };
        let locations: Layout = self.locations();
        // The scale of a global site may lag far behind its curvature.
        let is_measured =
            |own: &&Block| own.range.len() < MOST_AXES || locations.block(own.position).is_none();
        let lookout = Lookout {
            origin: layout.read(&self.runtime)?,
            units: self.units(layout)?,
            axes: choose_axes(layout.blocks.iter().filter(is_measured), MOST_AXES),
            keys: self.state.steps..self.state.steps + keys.ceil() as u64,
            iterations: affordable.min(2 * count).max(Response::USUAL_ITERATIONS),
        };
        if self.streaming.is_some() {
            return self.on_passes(layout, watcher, |passes| lookout.find_leap(passes));
        }
        let loss: WholeLoss = whole.clone().over_pairs(pairs);
        self.on_landscape(loss, layout, held, watcher, |landscape| lookout.find_leap(landscape))
    }
}
