//! Steps of L-BFGS (Nocedal, 1980) that start from a measured Hessian, and so begin as Newton's.

use std::collections::VecDeque;

use crate::line::search_line;
use crate::normal::Normal;
use crate::surface::{Point, Surface};
use crate::vectors::{add_scaled, dot, moved};

/// The most secants that are kept. Each is two vectors.
const MEMORY: usize = 12;

/// A first guess at the inverse Hessian, as its product with a vector.
type Guess<'a> = &'a dyn Fn(&[f64]) -> Vec<f64>;

/// A step, and the change of the gradient over it.
struct Secant {
    step: Vec<f64>,
    change: Vec<f64>,
    /// Their product.
    bend: f64,
}

/// The `guess`, corrected by `secants`, times the negative `gradient`.
fn direction(guess: Guess, secants: &VecDeque<Secant>, gradient: &[f64]) -> Vec<f64> {
    let mut rest: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
    let mut shares: Vec<f64> = Vec::new();
    for secant in secants.iter().rev() {
        let share: f64 = dot(&secant.step, &rest) / secant.bend;
        add_scaled(&mut rest, -share, &secant.change);
        shares.push(share);
    }
    let mut direction: Vec<f64> = guess(&rest);
    for (secant, share) in secants.iter().zip(shares.into_iter().rev()) {
        let correction: f64 = share - dot(&secant.change, &direction) / secant.bend;
        add_scaled(&mut direction, correction, &secant.step);
    }
    direction
}

/// Takes at most `steps` from `point`, and fewer if the next would gain less than `tolerance`.
pub fn descend(
    surface: &mut dyn Surface,
    point: Point,
    shape: &Normal,
    steps: usize,
    tolerance: f64,
) -> Point {
    let guess = |vector: &[f64]| shape.covariance_times(vector);
    take_steps(surface, point, &guess, MEMORY, steps, tolerance)
}

/// Like [`descend`] with no Hessian but the `units` of the coordinates, and a `memory` of so many
/// steps.
pub fn descend_in_units(
    surface: &mut dyn Surface,
    point: Point,
    units: &[f64],
    memory: usize,
    steps: usize,
) -> Point {
    let guess =
        |vector: &[f64]| vector.iter().zip(units).map(|(x, unit)| x * unit * unit).collect();
    take_steps(surface, point, &guess, memory, steps, 1e-4)
}

fn take_steps(
    surface: &mut dyn Surface,
    mut point: Point,
    guess: Guess,
    memory: usize,
    steps: usize,
    tolerance: f64,
) -> Point {
    let mut secants: VecDeque<Secant> = VecDeque::new();
    for _ in 0..steps {
        let direction: Vec<f64> = direction(guess, &secants, &point.gradient);
        if -0.5 * dot(&direction, &point.gradient) < tolerance && !secants.is_empty() {
            break;
        }
        let Some(next) = search_line(surface, &point, &direction) else { break };
        let step: Vec<f64> = moved(&next.position, -1.0, &point.position);
        let change: Vec<f64> = moved(&next.gradient, -1.0, &point.gradient);
        let bend: f64 = dot(&step, &change);
        if bend > 0.0 && bend.is_finite() {
            if secants.len() == memory {
                secants.pop_front();
            }
            secants.push_back(Secant { step, change, bend });
        }
        point = next;
    }
    point
}
