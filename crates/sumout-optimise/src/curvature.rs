//! The Hessian, from differences of gradients. Each coordinate first finds the width over which the
//! loss bends by a set amount, so units make no difference.

use linfa_linalg::eigh::Eigh;
use ndarray::{Array1, Array2};

use crate::normal::Normal;
use crate::surface::{Point, Surface};
use crate::triangular::covariance_factor;

const MOST_PROBES: usize = 12;
/// A probe may bend the loss by this many times more or less than it aims to.
const LATITUDE: f64 = 100.0;
/// The most that a width changes from one probe to the next.
const LARGEST_CHANGE: f64 = 1e3;
/// The least eigenvalue of a Hessian whose diagonal is 1.
const FLATTEST: f64 = 1e-10;

/// The shape of a surface at a point.
pub struct Curvature {
    /// Centred on the point, with the Hessian as its precision. Directions in which the surface
    /// curves downwards count as curving upwards as much.
    pub normal: Normal,
    /// Whether there were no such directions, and none in which it is flat.
    pub is_definite: bool,
    /// For each coordinate, its standard deviation given all the others.
    pub units: Vec<f64>,
}

/// How the gradient responds to one coordinate.
struct Column {
    derivatives: Vec<f64>,
    unit: f64,
}

impl Curvature {
    /// That of `surface` at `point`. The `units` of a point nearby save some work.
    pub fn at(surface: &mut dyn Surface, point: &Point, units: Option<&[f64]>) -> Self {
        let count: usize = point.position.len();
        let guess = |at: usize| units.map_or(1.0, |units| units[at]);
        let columns: Vec<Column> =
            (0..count).map(|at| probe(surface, point, at, guess(at))).collect();
        let units: Vec<f64> = columns.iter().map(|column| column.unit).collect();
        let scaled = Array2::from_shape_fn((count, count), |(row, column)| {
            let both: f64 = columns[column].derivatives[row] + columns[row].derivatives[column];
            let entry: f64 = 0.5 * both * units[row] * units[column];
            // Larger entries come only from probes that have gone far beyond a quadratic's reach.
            if entry.is_nan() { 0.0 } else { entry.clamp(-10.0, 10.0) }
        });
        drop(columns);

        let exact: Option<Array2<f64>> = covariance_factor(&scaled);
        let is_definite: bool = exact.is_some();
        let mended: Option<Array2<f64>> =
            exact.or_else(|| covariance_factor(&without_signs(&scaled)?));
        let mut factor: Array2<f64> = mended.unwrap_or_else(|| Array2::eye(count));
        for (mut row, &unit) in factor.rows_mut().into_iter().zip(&units) {
            row *= unit;
        }
        Self { normal: Normal { mean: point.position.clone(), factor }, is_definite, units }
    }
}

/// `matrix` with the sizes of its eigenvalues in their place.
fn without_signs(matrix: &Array2<f64>) -> Option<Array2<f64>> {
    let (values, vectors): (Array1<f64>, Array2<f64>) = matrix.eigh().ok()?;
    let sizes: Array1<f64> = values.mapv(|value| value.abs().max(FLATTEST));
    Some((&vectors * &sizes).dot(&vectors.t()))
}

/// Moves coordinate `at` downhill until the loss bends enough to measure, and not much more.
fn probe(surface: &mut dyn Surface, point: &Point, at: usize, unit: f64) -> Column {
    let rounding: f64 = surface.rounding();
    // Far from a mode, gradients are large and so is their rounding. But in f32 a large loss may
    // only mean many rows, and the probe must then stay within a standard deviation.
    let aim: f64 = rounding.powf(0.35).max((4e3 * rounding).min(1e-7) * point.loss.abs());
    let narrowest: f64 = 256.0 * rounding * point.position[at].abs();
    let sign: f64 = if point.gradient[at] > 0.0 { -1.0 } else { 1.0 };
    let mut found = Column { derivatives: vec![0.0; point.position.len()], unit };
    let mut width: f64 = (unit * aim.sqrt()).max(narrowest);
    let mut too_narrow: f64 = 0.0;
    let mut too_wide: f64 = f64::INFINITY;
    for _ in 0..MOST_PROBES {
        let mut position: Vec<f64> = point.position.clone();
        position[at] += sign * width;
        let mut bend: f64 = f64::INFINITY;
        if let Some(there) = Point::at(surface, position) {
            if there.gradient[at] == 0.0 && point.gradient[at] == 0.0 {
                // The loss does not depend on it.
                found.derivatives[at] = unit.powi(-2);
                return found;
            }
            let changes = there.gradient.iter().zip(&point.gradient);
            found.derivatives = changes.map(|(new, old)| (new - old) / (sign * width)).collect();
            bend = found.derivatives[at].abs() * width * width;
            found.unit = width / bend.max(aim / LATITUDE).sqrt();
        }
        if bend < aim / LATITUDE {
            too_narrow = width;
        } else if bend > aim * LATITUDE && width > narrowest {
            too_wide = width;
        } else {
            break;
        }
        width *= (aim / bend).sqrt().clamp(LARGEST_CHANGE.recip(), LARGEST_CHANGE);
        if width <= too_narrow || width >= too_wide {
            width = too_narrow.sqrt() * too_wide.sqrt();
        }
        width = width.max(narrowest);
    }
    found
}
