//! The search along one direction. A first guess may be wrong by many powers of ten, either way.

use crate::surface::{Point, Surface};
use crate::vectors::{dot, moved};

const MOST_TRIALS: usize = 50;
/// The share of the predicted decrease that a step must achieve.
const SUFFICIENT_DECREASE: f64 = 1e-4;
/// While the slope keeps more than this share, the step is too short. Newton's step down an
/// exponential keeps 1/e, and would otherwise cross it one unit at a time.
const STEEP: f64 = 0.3;
const GROWTH: f64 = 4.0;

/// A lower point in `direction` from `from`, if one is found.
pub fn search_line(surface: &mut dyn Surface, from: &Point, direction: &[f64]) -> Option<Point> {
    let slope: f64 = dot(&from.gradient, direction);
    if slope.is_nan() || slope >= 0.0 {
        return None;
    }
    let blur: f64 = from.blur(surface);
    let mut length: f64 = 1.0;
    for trial in 0..MOST_TRIALS {
        let Some(point) = Point::at(surface, moved(&from.position, length, direction)) else {
            length *= 0.1;
            continue;
        };
        let rise: f64 = point.loss - from.loss;
        let slope_there: f64 = dot(&point.gradient, direction);
        // Where rounding hides the change of the loss, the slope still shows progress.
        let is_lower: bool = if rise.abs() <= blur {
            slope_there < -slope
        } else {
            rise <= SUFFICIENT_DECREASE * length * slope
        };
        if is_lower && trial == 0 && slope_there < STEEP * slope {
            return Some(extend(surface, from, direction, point));
        }
        if is_lower {
            return Some(point);
        }
        let lowest_of_parabola: f64 = -0.5 * length * slope / (rise - length * slope);
        length *= if lowest_of_parabola > 0.1 { lowest_of_parabola.min(0.5) } else { 0.1 };
    }
    None
}

/// Lengthens the whole step that led to `best`, for as long as the loss falls.
fn extend(surface: &mut dyn Surface, from: &Point, direction: &[f64], mut best: Point) -> Point {
    let mut length: f64 = 1.0;
    for _ in 0..MOST_TRIALS {
        length *= GROWTH;
        match Point::at(surface, moved(&from.position, length, direction)) {
            Some(point) if point.loss < best.loss => best = point,
            _ => break,
        }
        if dot(&best.gradient, direction) >= 0.0 {
            break;
        }
    }
    best
}
