//! Steps crawl along a ridge, such as the one between an intercept, the slope of a predictor that is
//! not centred, and the effects of all groups. So between epochs the locations take a step of Newton's
//! method, by conjugate gradients, which needs no matrix.

use sumout_model::{ErrorKind, Result};
use sumout_objective::{Meaning, WholeLoss};
use sumout_optimise::{Point, Response, Solved, search_line};

use super::effort::Effort;
use super::landscape::Landscape;
use super::layout::Layout;
use super::watch::Watcher;
use crate::fit::state::Fit;

/// The gradient is the mean over at least this many pairs of draws. The Hessian takes far fewer.
const FEWEST_PAIRS: usize = 16;
/// About how many evaluations on all the rows a fit's leaps take together.
const PASSES: f64 = 1000.0;
/// A smaller gain is not worth a leap: the locations are within 0.3 standard deviations.
const LEAST_GAIN: f64 = 0.045;

/// Whether leaps go on.
#[derive(Clone, Copy)]
pub(super) enum Leaps {
    /// What the last one promised to gain along ridges, since the loss has been level.
    After(f64),
    Over,
}

/// The position after a leap from `origin` with the gradient of so many `keys`, and its gain.
fn leap_from(
    landscape: &mut Landscape,
    origin: Vec<f64>,
    units: &[f64],
    keys: u64,
) -> Option<(Vec<f64>, f64)> {
    let first: u64 = landscape.keys.start;
    let rough: Point = Point::at(landscape, origin.clone())?;
    landscape.keys = first..first + keys;
    let start: Point = Point::at(landscape, origin)?;
    landscape.keys = first..first + 1;
    let response = Response { point: &rough, units };
    let Solved { step, gain_on_ridges, .. } =
        response.newton_step(landscape, start.gradient.clone());
    if gain_on_ridges < LEAST_GAIN {
        return None;
    }
    landscape.keys = first..first + keys;
    Some((search_line(landscape, &start, &step)?.position, gain_on_ridges))
}

impl Fit {
    /// The guide's locations that are not frozen.
    pub(in crate::fit) fn locations(&self) -> Layout {
        let trained = self.settings.update.trained().iter();
        let locations = trained.filter(|own| matches!(own.meaning, Meaning::Location(_)));
        Layout::new(&self.runtime, locations.map(|own| own.position))
    }

    pub(super) fn begin_leaps(&self, effort: Effort) -> Leaps {
        let may_leap: bool = self.locations().count() > 1
            && self.has_smooth_loss()
            && !self.has_flow()
            && !self.settings.update.has_chosen_optimizer()
            && PASSES <= effort.passes();
        if may_leap { Leaps::After(f64::INFINITY) } else { Leaps::Over }
    }

    /// Leaps if that gains anything, and returns whether it did. Once the loss `is_level`, `leaps` end
    /// when their gains stop falling, since those are then noise.
    pub(super) fn leap(
        &mut self,
        whole: &WholeLoss,
        leaps: &mut Leaps,
        is_level: bool,
        watcher: &mut Watcher,
    ) -> Result<bool> {
        let Leaps::After(last) = *leaps else { return Ok(false) };
        let gain: Option<f64> = match self.move_locations(whole, watcher) {
            Err(error) if error.kind() == ErrorKind::TooLarge => None,
            gain => gain?,
        };
        if is_level {
            *leaps = gain.filter(|&gain| gain < 0.5 * last).map_or(Leaps::Over, Leaps::After);
        }
        Ok(gain.is_some())
    }

    fn move_locations(&mut self, whole: &WholeLoss, watcher: &mut Watcher) -> Result<Option<f64>> {
        let layout: Layout = self.locations();
        let held: usize = (Response::VECTORS_HELD + 2) * layout.count();
        self.make_room_on_host(held)?;
        let origin: Vec<f64> = layout.read(&self.runtime)?;
        let mut units: Vec<f64> = self.squared_units(&layout)?;
        units.iter_mut().for_each(|unit| *unit = unit.sqrt());

        let pairs: usize = Effort::new(&self.runtime, whole).pairs_at_once();
        let loss: WholeLoss = whole.clone().over_pairs(pairs);
        let first: u64 = self.state.steps;
        let leap = self.on_landscape(loss, &layout, held, watcher, |landscape| {
            landscape.keys = first..first + 1;
            leap_from(landscape, origin, &units, FEWEST_PAIRS.div_ceil(pairs) as u64)
        })?;
        let Some((position, gain)) = leap else { return Ok(None) };
        layout.write(&mut self.runtime, &position);
        Ok(Some(gain))
    }
}
