//! Natural-gradient steps towards the normal with the highest ELBO.
//!
//! At that normal, the mean gradient of the loss is 0 and its mean Hessian is the precision. Both
//! are estimated from antithetic draws m ± L ε, less what a normal density would give. So a
//! posterior that is normal needs no averaging, and one that is nearly so needs little.
//!
//! ```text
//! D = Lᵀ E[Hessian] L - I      where  E[Hessian] L = E[gradient εᵀ]
//! the precision, whitened by L, becomes I + r D + r² D² / 2        (Lin, Schmidt and Khan, 2020)
//! ```

use ndarray::{Array2, aview1};
use sumout_ir::Noise;
use sumout_ir::random::Key;

use crate::normal::Normal;
use crate::surface::{Point, Surface};
use crate::triangular::{covariance_factor, solve_lower};
use crate::vectors::{add_scaled, dot, moved, normals, times};

const RATE: f64 = 0.6;
/// Draws are made this many pairs at a time, which bounds their memory.
const PAIRS_AT_ONCE: usize = 64;
const FEWEST_PAIRS: usize = 8;
const MOST_ROUNDS_IN_A_STAGE: usize = 24;
const MOST_STAGES: usize = 40;
/// The most pairs in all, with as many more for every hundred coordinates. These steps are slow where
/// means are tied to scales, as in a funnel, and other methods then do better.
const MOST_PAIRS: usize = 20_000;
/// Noise falls as the root of the pairs, so a tolerance below this one is allowed more of them.
const USUAL_TOLERANCE: f64 = 0.05;
/// While a stage gains this many nats, its error is distance and not noise.
const PROGRESS: f64 = 1.0;

/// The result of [`refine`].
pub struct Refined {
    /// The average over the last stage.
    pub normal: Normal,
    /// Whether the last two stages each changed it by less than the tolerance.
    pub has_converged: bool,
}

/// Which normals are allowed.
struct Family<'a> {
    /// The group of each coordinate. Different groups are independent.
    groups: &'a [usize],
    /// The best normal of all, which knows the curvature between the groups too.
    full: &'a Normal,
}

/// What one round of draws says.
struct Estimate {
    gradient: Vec<f64>,
    /// D, above.
    surprise: Array2<f64>,
    /// The negative ELBO, up to a constant.
    cost: f64,
}

/// The best normal near `start` in which coordinates of different `groups` are independent.
///
/// It works in stages of ever more draws, and ends once they move no mean by `tolerance` standard
/// deviations, and no standard deviation by that share.
pub fn refine(
    surface: &mut dyn Surface,
    start: Normal,
    groups: &[usize],
    tolerance: f64,
    key: Key,
) -> Refined {
    if groups.iter().all(|&group| group == groups[0]) {
        return settle(surface, start, None, tolerance, key);
    }
    let full: Normal = settle(surface, start, None, 4.0 * tolerance, key.stream(0)).normal;
    let family = Family { groups, full: &full };
    let identity: Array2<f64> = Array2::eye(groups.len());
    let mut precision: Array2<f64> = family.precision_whitened_by(&identity);
    family.separate(&mut precision);
    let Some(factor) = covariance_factor(&precision) else {
        return Refined { normal: full, has_converged: false };
    };
    let start = Normal { mean: full.mean.clone(), factor };
    settle(surface, start, Some(&family), tolerance, key.stream(1))
}

impl Family<'_> {
    /// Fᵀ P F, for the precision P of the full normal.
    fn precision_whitened_by(&self, factor: &Array2<f64>) -> Array2<f64> {
        let mut relative: Array2<f64> = factor.clone();
        solve_lower(self.full.factor.view(), relative.view_mut());
        relative.t().dot(&relative)
    }

    /// Clears the entries that join two groups.
    fn separate(&self, matrix: &mut Array2<f64>) {
        for (column, own) in self.groups.iter().enumerate() {
            for (row, _) in self.groups.iter().enumerate().filter(|(_, other)| *other != own) {
                matrix[(row, column)] = 0.0;
            }
        }
    }
}

fn settle(
    surface: &mut dyn Surface,
    mut normal: Normal,
    family: Option<&Family>,
    tolerance: f64,
    key: Key,
) -> Refined {
    let count: usize = normal.mean.len();
    let mut pairs: usize = FEWEST_PAIRS.max(count / 2);
    let strictness: f64 = (USUAL_TOLERANCE / tolerance).max(1.0).powi(2);
    let mut pairs_left: usize =
        (strictness * (MOST_PAIRS + MOST_PAIRS * count / 100) as f64) as usize;
    let mut rounds: usize = 4;
    let mut last_cost: f64 = f64::NAN;
    let mut was_still: bool = false;
    for stage in 0..MOST_STAGES {
        let (average, cost) =
            run_stage(surface, &normal, family, rounds, pairs, key.stream(stage as u32));
        if surface.is_stopped() {
            break;
        }
        let units: Vec<f64> = family.map_or(&average, |family| family.full).sds();
        let is_still: bool = cost.is_finite() && change(&normal, &average, &units) < tolerance;
        normal = average;
        if is_still && was_still {
            return Refined { normal, has_converged: true };
        }
        pairs_left = pairs_left.saturating_sub(pairs * rounds);
        if pairs_left == 0 || (surface.is_spent() && !is_still) {
            break;
        }
        let is_travelling: bool = cost < last_cost - PROGRESS;
        if !is_travelling && !is_still {
            pairs *= 2;
        }
        rounds = (rounds + 2).min(MOST_ROUNDS_IN_A_STAGE);
        last_cost = cost;
        was_still = is_still;
    }
    Refined { normal, has_converged: false }
}

/// The largest move of a mean, in `units`, or of the logarithm of a standard deviation.
fn change(before: &Normal, after: &Normal, units: &[f64]) -> f64 {
    let shifts = moved(&after.mean, -1.0, &before.mean).into_iter().zip(units);
    let ratios = after.sds().into_iter().zip(before.sds());
    let all = shifts.map(|(shift, unit)| shift / unit).chain(ratios.map(|(a, b)| (a / b).ln()));
    all.map(f64::abs).fold(0.0, f64::max)
}

/// The average of some `rounds` of steps from `start`, and their mean cost.
fn run_stage(
    surface: &mut dyn Surface,
    start: &Normal,
    family: Option<&Family>,
    rounds: usize,
    pairs: usize,
    key: Key,
) -> (Normal, f64) {
    let mut normal: Normal = start.clone();
    let mut average: Normal = start.clone();
    let mut cost: f64 = 0.0;
    for round in 0..rounds {
        match estimate(surface, &normal, family, pairs, key.stream(round as u32)) {
            Some(estimate) => {
                cost += estimate.cost / rounds as f64;
                step(&mut normal, &estimate, family);
            }
            None => {
                cost = f64::INFINITY;
                normal.factor *= 0.5;
            }
        }
        // Later rounds count for more, since earlier ones remember the start.
        let weight: f64 = 2.0 / (round as f64 + 2.0);
        let shift: Vec<f64> = moved(&normal.mean, -1.0, &average.mean);
        add_scaled(&mut average.mean, weight, &shift);
        average.factor *= 1.0 - weight;
        average.factor.scaled_add(weight, &normal.factor);
    }
    (average, cost)
}

/// Draws `pairs`, and leaves out those with no finite loss. There is no estimate if most have none.
fn estimate(
    surface: &mut dyn Surface,
    normal: &Normal,
    family: Option<&Family>,
    pairs: usize,
    key: Key,
) -> Option<Estimate> {
    let count: usize = normal.mean.len();
    let identity: Array2<f64> = Array2::eye(count);
    let expected: Option<Array2<f64>> =
        family.map(|family| family.precision_whitened_by(&normal.factor));
    let mut gradient: Vec<f64> = vec![0.0; count];
    let mut products: Array2<f64> = Array2::zeros((count, count));
    let mut excess: f64 = 0.0;
    let mut kept: usize = 0;
    for first in (0..pairs).step_by(PAIRS_AT_ONCE) {
        let width: usize = PAIRS_AT_ONCE.min(pairs - first);
        // Each row is one pair's.
        let draw = |(pair, at): (usize, usize)| {
            key.draw(Noise::Normal, ((first + pair) * count + at) as u64)
        };
        let mut noise: Array2<f64> = Array2::from_shape_fn((width, count), draw);
        let offsets: Array2<f64> = noise.dot(&normal.factor.t());
        let mut odd_parts: Array2<f64> = Array2::zeros((width, count));
        for pair in 0..width {
            let offset: Vec<f64> = offsets.row(pair).to_vec();
            let mut side = |sign: f64| Point::at(surface, moved(&normal.mean, sign, &offset));
            let Some((plus, minus)) = side(1.0).zip(side(-1.0)) else {
                noise.row_mut(pair).fill(0.0);
                continue;
            };
            for (point, sign) in [(plus, 0.5), (minus, -0.5)] {
                add_scaled(&mut gradient, 0.5, &point.gradient);
                odd_parts.row_mut(pair).scaled_add(sign, &aview1(&point.gradient));
                excess += 0.5 * point.loss;
            }
            excess -= 0.5 * noise.row(pair).dot(&noise.row(pair));
            kept += 1;
        }
        let predicted: Array2<f64> =
            expected.as_ref().map_or_else(|| noise.clone(), |own| noise.dot(own));
        products += &(odd_parts.dot(&normal.factor) - predicted).t().dot(&noise);
    }
    if 2 * kept < pairs {
        return None;
    }
    let share: f64 = (kept as f64).recip();
    gradient.iter_mut().for_each(|slope| *slope *= share);
    let mut surprise: Array2<f64> = 0.5 * share * (&products + &products.t());
    if let Some((family, expected)) = family.zip(expected) {
        surprise += &(expected - identity);
        family.separate(&mut surprise);
    }
    let cost: f64 = excess * share - normal.log_volume();
    let squares: f64 = surprise.fold(0.0, |total, x| total + x * x);
    squares.is_finite().then_some(Estimate { gradient, surprise, cost })
}

/// About the largest size of an eigenvalue of the symmetric `matrix`, by power iteration.
fn spectral_norm(matrix: &Array2<f64>) -> f64 {
    let mut vector: Vec<f64> = normals(Key::default(), matrix.nrows());
    let mut norm: f64 = 0.0;
    for _ in 0..8 {
        let length: f64 = dot(&vector, &vector).sqrt().max(f64::MIN_POSITIVE);
        vector.iter_mut().for_each(|x| *x /= length);
        vector = times(matrix.view(), &vector);
        norm = dot(&vector, &vector).sqrt();
    }
    norm
}

fn step(normal: &mut Normal, estimate: &Estimate, family: Option<&Family>) {
    let count: usize = normal.mean.len();
    // A rare draw with a huge gradient must not undo all the others.
    let rate: f64 = RATE.min(1.0 / spectral_norm(&estimate.surprise));
    let change: Array2<f64> = rate * &estimate.surprise;
    let precision: Array2<f64> = Array2::eye(count) + &change + 0.5 * change.dot(&change);
    if let Some(factor) = covariance_factor(&precision) {
        normal.factor = normal.factor.dot(&factor);
    }
    let shape: &Normal = family.map_or(&*normal, |family| family.full);
    let direction: Vec<f64> = shape.covariance_times(&estimate.gradient);
    let distance: f64 = dot(&direction, &estimate.gradient).sqrt();
    let furthest: f64 = (count as f64).sqrt().max(2.0);
    add_scaled(&mut normal.mean, -rate.min(furthest / distance), &direction);
}
