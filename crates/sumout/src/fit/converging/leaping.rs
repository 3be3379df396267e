//! Steps crawl along a ridge, such as the one between an intercept, the slope of a predictor that is
//! not centred, and the effects of all groups. So between epochs the locations leap, by methods that
//! need no matrix: a step of Newton's by conjugate gradients, or from far off a run of L-BFGS.

use sumout_model::{ErrorKind, Result};
use sumout_objective::{Meaning, WholeLoss};
use sumout_optimise::{Point, Response, Solved, descend_in_units, search_line};

use super::effort::Effort;
use super::landscape::Landscape;
use super::layout::Layout;
use super::watch::Watcher;
use crate::fit::state::Fit;

/// Newton's gradient is the mean over at least this many pairs of draws. The rest takes far fewer.
const FEWEST_PAIRS: usize = 16;
/// About how many evaluations on all the rows a fit's leaps take together.
const PASSES: f64 = 1000.0;
/// A smaller gain is not worth a leap: the locations are within 0.3 standard deviations.
const LEAST_GAIN: f64 = 0.045;
/// With more to gain than this, and as much again for every hundred locations, a fit is far off.
const FAR: f64 = 5.0;
const MOST_STEPS: usize = 200;
/// L-BFGS remembers so many steps, and the second number of them among very many locations.
const MEMORY: [usize; 2] = [12, 3];
const VERY_MANY: usize = 100_000;
/// After so many epochs, a fit that still travels may be on a ridge.
const PERIOD: usize = 3;

/// A fit's leaps so far.
pub(super) struct Leaps {
    is_allowed: bool,
    /// What the last one gained along ridges, if it was taken.
    last_gain: Option<f64>,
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

/// The leap from `origin`, if one gains anything. Newton's gradient takes so many `keys`.
fn find_leap(
    landscape: &mut Landscape,
    origin: Vec<f64>,
    units: &[f64],
    keys: u64,
) -> Option<Leap> {
    let first: u64 = landscape.keys.start;
    let rough: Point = Point::at(landscape, origin.clone())?;
    landscape.keys = first..first + keys;
    let start: Point = Point::at(landscape, origin)?;
    landscape.keys = first..first + 1;
    let response = Response { point: &rough, units };
    let Solved { step, gain_on_ridges, is_convex } =
        response.newton_step(landscape, start.gradient.clone());

    let far: f64 = FAR * (1.0 + units.len() as f64 / 100.0);
    if !is_convex || gain_on_ridges > far {
        let end: Point = descend_in_units(landscape, rough, units, memory(units.len()), MOST_STEPS);
        // It has fitted itself to its draws, so others judge it.
        landscape.keys = first..first + keys;
        let end: Option<Point> = Point::at(landscape, end.position);
        if let Some(Point { position, loss, .. }) = end.filter(|end| end.loss < start.loss - far) {
            return Some(Leap { position, gain: start.loss - loss, is_far: true });
        }
    }
    if gain_on_ridges < LEAST_GAIN {
        return None;
    }
    landscape.keys = first..first + keys;
    let position: Vec<f64> = search_line(landscape, &start, &step)?.position;
    Some(Leap { position, gain: gain_on_ridges, is_far: false })
}

impl Fit {
    /// The guide's locations that are not frozen.
    pub(in crate::fit) fn locations(&self) -> Layout {
        let trained = self.settings.update.trained().iter();
        let locations = trained.filter(|own| matches!(own.meaning, Meaning::Location(_)));
        Layout::new(&self.runtime, locations.map(|own| own.position))
    }

    pub(super) fn begin_leaps(&self, effort: Effort) -> Leaps {
        let is_allowed: bool = self.locations().count() > 1
            && self.has_smooth_loss()
            && !self.has_flow()
            && !self.settings.update.has_chosen_optimizer()
            && PASSES <= effort.passes();
        Leaps { is_allowed, last_gain: None }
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
        let is_time: bool = is_still || leaps.last_gain.is_some() || epochs.is_multiple_of(PERIOD);
        if !leaps.is_allowed || !is_time {
            return Ok(Leapt::Not);
        }
        let layout: Layout = self.locations();
        let leap: Option<Leap> = match self.look_for_leap(whole, &layout, watcher) {
            Err(error) if error.kind() == ErrorKind::TooLarge => None,
            leap => leap?,
        };
        // Near the optimum, a gain that does not fall from one leap to the next is noise.
        let most: f64 = 0.5 * leaps.last_gain.unwrap_or(f64::INFINITY);
        let leap: Option<Leap> = leap.filter(|leap| leap.is_far || leap.gain < most);
        leaps.last_gain = leap.as_ref().map(|leap| leap.gain);
        let Some(Leap { position, is_far, .. }) = leap else { return Ok(Leapt::Not) };
        layout.write(&mut self.runtime, &position);
        Ok(if is_far { Leapt::Far } else { Leapt::Near })
    }

    fn look_for_leap(
        &mut self,
        whole: &WholeLoss,
        layout: &Layout,
        watcher: &mut Watcher,
    ) -> Result<Option<Leap>> {
        let count: usize = layout.count();
        let held: usize = (Response::VECTORS_HELD + 3 + 2 * memory(count)) * count;
        self.make_room_on_host(held)?;
        let origin: Vec<f64> = layout.read(&self.runtime)?;
        let mut units: Vec<f64> = self.squared_units(layout)?;
        units.iter_mut().for_each(|unit| *unit = unit.sqrt());

        let pairs: usize = Effort::new(&self.runtime, whole).pairs_at_once();
        let loss: WholeLoss = whole.clone().over_pairs(pairs);
        let first: u64 = self.state.steps;
        self.on_landscape(loss, layout, held, watcher, |landscape| {
            landscape.keys = first..first + 1;
            find_leap(landscape, origin, &units, FEWEST_PAIRS.div_ceil(pairs) as u64)
        })
    }
}
