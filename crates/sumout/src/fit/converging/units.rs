//! How far the rescaled steps of each parameter go.

use std::ops::Range;

use sumout_ir::InputId;
use sumout_objective::{Meaning, Pace, Trained};

use super::layout::Layout;
use crate::fit::state::Fit;

/// The unit of some weights, as a share of their size.
const SHARE_OF_WEIGHTS: f64 = 0.35;
/// A layer with few inputs has larger weights than this. It must not outrun the other layers, or a
/// decoder learns to do without its code.
const LARGEST_WEIGHT: f64 = 0.12;

impl Fit {
    pub(super) fn set_pace(&mut self, pace: Pace) {
        self.settings
            .update
            .prepare_pace(pace, |input, value| self.runtime.write(input, &|_| value));
    }

    /// Weights move by shares of their start's size. What ties n numbers together moves by 1/√n, since
    /// each number feels the noise of n of those.
    pub(super) fn set_units_of_weights(&mut self) {
        let update = &self.settings.update;
        let count = |own: &Trained| self.runtime.placement(own.parameter).count();
        let is_location = |own: &&Trained| matches!(own.meaning, Meaning::Location(_));
        let locations: usize = update.trained().iter().filter(is_location).map(count).sum();
        for own in update.trained() {
            let Some(input) = update.log_units(own) else { continue };
            let unit: f64 = match own.meaning {
                Meaning::Coupling => (locations as f64).sqrt().recip(),
                Meaning::Weights => self.unit_of_weights(own.parameter),
                Meaning::Location(_) | Meaning::LogScale | Meaning::Other => continue,
            };
            if unit.is_normal() {
                self.runtime.write(input, &|_| unit.ln());
            }
        }
    }

    fn unit_of_weights(&self, weights: InputId) -> f64 {
        let mut squares: f64 = 0.0;
        let mut count: f64 = 0.0;
        self.runtime.visit(weights, |weight| {
            squares += weight * weight;
            count += 1.0;
        });
        let size: f64 = (squares / count).sqrt();
        let warming: f64 = if self.state.steps == 0 { 0.5 } else { 1.0 };
        warming * SHARE_OF_WEIGHTS * size.min(LARGEST_WEIGHT).max(0.1 * size)
    }

    /// Makes the steps of the parameters that have no scale beside them as long as `units`, which are
    /// along `axes` of `layout`.
    pub(super) fn write_units(&mut self, layout: &Layout, axes: &[Range<usize>], units: &[f64]) {
        let update = &self.settings.update;
        for trained in update.trained().iter().filter(|own| own.meaning == Meaning::Other) {
            let Some((input, block)) =
                update.log_units(trained).zip(layout.block(trained.position))
            else {
                continue;
            };
            let places: Vec<Option<usize>> = block.coordinates(axes);
            // Steps measure such a unit by the number's own size, and never exceed that.
            let values: Vec<f64> = self.runtime.read_whole(block.input);
            let share =
                |at: usize| places[at].map_or(1.0, |own| units[own] / values[at].abs().max(1.0));
            self.runtime.write_whole(input, &|at| share(at).min(1.0).ln());
        }
    }

    /// Clears all that the optimisers have learnt, but for the units that are set here.
    pub(super) fn forget_moments(&mut self) {
        let update = &self.settings.update;
        for own in update.trained() {
            let is_set: bool = matches!(own.meaning, Meaning::Weights | Meaning::Coupling);
            let kept: Option<InputId> = update.log_units(own).filter(|_| is_set);
            for &moment in own.moments.iter().filter(|&&moment| Some(moment) != kept) {
                self.runtime.write(moment, &|_| 0.0);
            }
        }
    }
}
