//! How far the parameters are from their optimum, in standard deviations of the posterior.
//!
//! The loss curves as the posterior's log density does, so a step of Newton's method gives both the
//! distance and its unit. With many parameters, each large one has a single axis, along its own
//! gradient. That finds an error wherever the gradient shows one, but may understate it.

use std::ops::Range;

use sumout_model::Result;
use sumout_objective::{Meaning, WholeLoss};
use sumout_optimise::{Curvature, MATRICES_HELD, Point, Subspace};

use super::effort::Effort;
use super::landscape::{Landscape, unless_too_large};
use super::layout::{Layout, choose_axes};
use super::solving::{MOST_PARAMETERS, pairs_for};
use super::watch::Watcher;
use crate::fit::state::Fit;
use crate::store::room;

/// Above this error, a fit has not converged.
pub(in crate::fit) const MOST_ERROR: f64 = 0.5;
/// An estimate between these may be noise, and gets more draws.
const DOUBTFUL: Range<f64> = 0.25..4.0;
const MOST_PAIRS: u64 = 1024;
/// How many vectors of the parameters' length are held.
const VECTORS_HELD: usize = 6;
/// The fewest axes, however much they cost.
const FEWEST_AXES: usize = 16;

#[derive(Clone, Debug)]
pub(in crate::fit) struct Remaining {
    /// The largest error. That of a parameter with one axis is a root mean square.
    pub error: f64,
    /// The position of the parameter that has it.
    pub parameter: usize,
    /// How far the loss could still fall, if that is known.
    pub gain: f64,
    /// Whether each element of each parameter has been measured.
    pub is_complete: bool,
}

/// The axes to measure along, and the draws to do it with.
struct Survey<'a> {
    axes: &'a [Range<usize>],
    origin: &'a [f64],
    /// Becomes the direction of the long axes.
    squared_units: Vec<f64>,
    /// How many keys the Hessian takes,
    keys: u64,
    /// and the gradient at most.
    most_keys: u64,
}

/// The worst axis.
struct Worst {
    axis: usize,
    error: f64,
    gain: f64,
}

impl Survey<'_> {
    /// There is nothing if the loss is not finite.
    fn take(self, landscape: &mut Landscape) -> Option<Worst> {
        let Self { axes, origin, squared_units: mut direction, keys, most_keys } = self;
        landscape.keys = 0..keys;
        let gradient: Vec<f64> = Point::at(landscape, origin.to_vec())?.gradient;
        direction.iter_mut().zip(gradient).for_each(|(own, slope)| *own *= slope);
        for axis in axes {
            let own: &mut [f64] = &mut direction[axis.clone()];
            let largest: f64 = own.iter().fold(f64::MIN_POSITIVE, |most, x| most.max(x.abs()));
            own.iter_mut().for_each(|x| *x /= largest);
        }
        let mut surface = Subspace::new(landscape, axes, origin, &direction);
        let here: Vec<f64> = surface.origin();
        let point: Point = Point::at(&mut surface, here.clone())?;
        let curvature = Curvature::at(&mut surface, &point, None);
        drop(surface);

        // Fresh draws, since a direction follows the noise of those that chose it.
        let mut count: u64 = (4 * keys).min(most_keys);
        loop {
            landscape.keys = keys..keys + count;
            let mut surface = Subspace::new(landscape, axes, origin, &direction);
            let point: Point = Point::at(&mut surface, here.clone())?;
            let worst: Worst = newton_error(&mut surface, axes, &point, &curvature);
            if !DOUBTFUL.contains(&worst.error) || count >= most_keys {
                return Some(worst);
            }
            count = (4 * count).min(most_keys);
        }
    }
}

fn newton_error(
    surface: &mut Subspace,
    axes: &[Range<usize>],
    point: &Point,
    curvature: &Curvature,
) -> Worst {
    let step: Vec<f64> = curvature.normal.covariance_times(&point.gradient);
    let sds: Vec<f64> = curvature.normal.sds();
    let promised: f64 = step.iter().zip(&point.gradient).map(|(a, b)| 0.5 * a * b).sum();
    let worst = |trust: f64| {
        let error = |axis: usize| {
            let alone: f64 = point.gradient[axis].abs() * curvature.units[axis];
            let jointly: f64 = trust * step[axis].abs() / sds[axis];
            alone.max(jointly) / (axes[axis].len() as f64).sqrt()
        };
        let axis: usize =
            (0..axes.len()).max_by(|&a, &b| error(a).total_cmp(&error(b))).unwrap_or(0);
        Worst { axis, error: error(axis), gain: trust * promised }
    };
    if axes.len() == 1 || worst(1.0).error <= worst(0.0).error.max(DOUBTFUL.start) {
        return worst(1.0);
    }
    // A Hessian from few draws may be too flat somewhere, so the step is tried on these.
    let along = 0..axes.len();
    let mut line = Subspace::new(surface, std::slice::from_ref(&along), &point.position, &step);
    let start = Point { position: vec![0.0], loss: point.loss, gradient: vec![2.0 * promised] };
    let unit: f64 =
        Curvature::at(&mut line, &start, Some(&[(2.0 * promised).sqrt().recip()])).units[0];
    worst((2.0 * promised * unit * unit).min(1.0))
}

impl Fit {
    /// The error that is left. There is none to tell if the fit has nothing to move, or comes to rest
    /// where the gradient is not 0.
    pub(in crate::fit) fn remaining_error(&mut self) -> Result<Option<Remaining>> {
        let trained = self.settings.update.trained();
        let layout = Layout::new(&self.runtime, trained.iter().map(|own| own.position));
        if layout.count() == 0 || !self.settings.update.has_no_decay() {
            return Ok(None);
        }
        if self.has_smooth_loss()
            && self.streaming.is_none()
            && let Some(left) = unless_too_large(self.error_by_curvature(&layout).map(Some))?
        {
            return Ok(Some(left));
        }
        let own = Layout::own(&self.runtime, layout.blocks.iter().map(|block| block.position));
        unless_too_large(self.together(|fit| fit.error_by_noise(&own)).map(Some))
    }

    fn error_by_curvature(&mut self, layout: &Layout) -> Result<Remaining> {
        let whole: WholeLoss = self.whole_loss()?;
        let effort = Effort::new(&self.runtime, &whole);
        let is_random: bool = whole.is_random();
        let pairs: usize = effort.pairs_at_once();
        let runs: f64 = effort.cheap_passes() / if is_random { 2 * pairs } else { 1 } as f64;
        let most_axes: usize = ((runs / 8.0) as usize).clamp(FEWEST_AXES, MOST_PARAMETERS);
        let axes: Vec<Range<usize>> = choose_axes(layout.blocks.iter(), most_axes);
        let affordable = (runs / (2 * axes.len()) as f64) as usize;
        let keys: usize = pairs_for(axes.len()).div_ceil(pairs).min(affordable.max(2));
        let most_keys: u64 = (MOST_PAIRS / pairs as u64).min((runs as u64).max(64));

        let held: usize = VECTORS_HELD * layout.count() + MATRICES_HELD * axes.len().pow(2);
        self.make_room_on_host(held)?;
        let origin: Vec<f64> = layout.read(&self.runtime)?;
        let survey = Survey {
            axes: &axes,
            origin: &origin,
            squared_units: self.squared_units(layout)?,
            keys: if is_random { keys as u64 } else { 1 },
            most_keys: if is_random { most_keys } else { 1 },
        };
        let loss: WholeLoss = whole.over_pairs(pairs);
        let watcher = &mut Watcher::absent();
        let worst = self.on_landscape(loss, layout, held, watcher, |own| survey.take(own))?;
        let Worst { axis, error, gain } =
            worst.unwrap_or(Worst { axis: 0, error: f64::INFINITY, gain: f64::INFINITY });
        let parameter: usize = layout.block_at(axes[axis].start).position;
        Ok(Remaining { error, parameter, gain, is_complete: axes.len() == layout.count() })
    }

    /// For each element of `layout`, its guide's scale, or 1 if it has none.
    pub(in crate::fit) fn units(&self, layout: &Layout) -> Result<Vec<f64>> {
        let mut units: Vec<f64> = self.squared_units(layout)?;
        units.iter_mut().for_each(|unit| *unit = unit.sqrt());
        Ok(units)
    }

    /// For each element of `layout`, the square of its guide's scale, or 1 if it has none.
    fn squared_units(&self, layout: &Layout) -> Result<Vec<f64>> {
        let mut squares: Vec<f64> = room(layout.count())?;
        for block in &layout.blocks {
            let trained = self.settings.update.trained();
            let at: usize = trained.partition_point(|own| own.position < block.position);
            if let Some(Meaning::Location(log_scale)) = trained.get(at).map(|own| own.meaning) {
                self.runtime.visit_whole(log_scale, |own| squares.push((2.0 * own).exp()));
            }
            squares.resize(block.range.end, 1.0);
        }
        Ok(squares)
    }
}
