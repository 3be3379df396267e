//! A short run of Hamiltonian Monte Carlo (Neal, 2011), in the coordinates in which a given normal is
//! standard. It goes where that normal never draws, as onto a low and wide shelf beside the mode.

use sumout_ir::Noise;
use sumout_ir::random::Key;

use crate::normal::Normal;
use crate::surface::{Point, Surface};
use crate::vectors::{add_scaled, dot, moved, normals, times};

/// A trajectory has from 2 steps to twice this many, evenly in the logarithm. Long ones cross shelves.
const SPAN: f64 = 24.0;
/// The share of the gradients that only tune the length of a step.
const TUNING: f64 = 0.1;
const ACCEPTANCE: f64 = 0.85;
/// A trajectory whose energy has risen by this many nats is lost.
const DIVERGENT: f64 = 100.0;

/// Draws of the density of `surface`, from about so many `gradients`: one for every 15. There are none
/// if it is not finite at the mean of `shape`.
pub fn walk(
    surface: &mut dyn Surface,
    shape: &Normal,
    gradients: usize,
    key: Key,
) -> Vec<Vec<f64>> {
    let Some(mut point) = Point::at(surface, shape.mean.clone()) else { return Vec::new() };
    let count: usize = shape.mean.len();
    let mut length: f64 = (count as f64).powf(-0.25);
    let mut draws: Vec<Vec<f64>> = Vec::new();
    let mut taken: usize = 0;
    while taken < gradients {
        let own: Key = key.stream(taken as u32);
        let uniform = |number: usize| own.draw(Noise::Uniform, (count + number) as u64);
        let steps = (2.0 * SPAN.powf(uniform(0))) as usize;
        let jittered: f64 = length * (0.5 + uniform(1));
        let end = trajectory(surface, shape, &point, normals(own, count), jittered, steps);
        let chance: f64 = end.as_ref().map_or(0.0, |(_, rise)| (-rise).exp().min(1.0));
        if let Some((end, _)) = end.filter(|_| uniform(2) < chance) {
            point = end;
        }
        taken += steps;
        if (taken as f64) < TUNING * gradients as f64 {
            length *= (0.3 * (chance - ACCEPTANCE)).exp();
        } else {
            draws.push(point.position.clone());
        }
    }
    draws
}

/// Where so many leapfrog `steps` of this `length` end, and how far the energy has risen.
fn trajectory(
    surface: &mut dyn Surface,
    shape: &Normal,
    start: &Point,
    mut momentum: Vec<f64>,
    length: f64,
    steps: usize,
) -> Option<(Point, f64)> {
    let energy = |point: &Point, momentum: &[f64]| point.loss + 0.5 * dot(momentum, momentum);
    let slopes_at = |point: &Point| times(shape.factor.t(), &point.gradient);
    let first: f64 = energy(start, &momentum);
    let mut point: Point = start.clone();
    let mut slopes: Vec<f64> = slopes_at(&point);
    for _ in 0..steps {
        add_scaled(&mut momentum, -0.5 * length, &slopes);
        let velocity: Vec<f64> = times(shape.factor.view(), &momentum);
        point = Point::at(surface, moved(&point.position, length, &velocity))?;
        slopes = slopes_at(&point);
        add_scaled(&mut momentum, -0.5 * length, &slopes);
        if energy(&point, &momentum) > first + DIVERGENT {
            return None;
        }
    }
    let rise: f64 = energy(&point, &momentum) - first;
    Some((point, rise))
}
