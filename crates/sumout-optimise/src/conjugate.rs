//! Solves with a Hessian that is too large to hold, by conjugate gradients on differences of
//! gradients.

use crate::surface::{Point, Surface};
use crate::vectors::{add_scaled, dot, moved};

/// The share of its first size at which a residual is small enough.
const RESIDUAL: f64 = 0.02;
/// A ridge has so little slope that a step along it needs a smaller one.
const RESIDUAL_OF_A_STEP: f64 = 1e-4;
/// A direction is a ridge if it curves by less than this share of what its units suggest.
const RIDGE: f64 = 0.1;
/// A difference moves no coordinate by more than this many units.
const WIDTH: f64 = 0.05;

/// How a surface's minimum responds to a force.
pub struct Response<'a> {
    /// A point at or near the minimum.
    pub point: &'a Point,
    /// For each coordinate, about its standard deviation given all the others.
    pub units: &'a [f64],
    /// The most gradients for one solve.
    pub iterations: usize,
}

/// The inverse Hessian times a force, as far as that was found.
pub struct Solved {
    /// The product.
    pub step: Vec<f64>,
    /// How far its part along ridges would lower the loss, if the force is the negative gradient.
    pub gain_on_ridges: f64,
    /// Whether the surface was finite and curved upwards wherever it was tried.
    pub is_convex: bool,
}

impl Response<'_> {
    /// How many vectors of a position's length a solve holds, with the point and its units.
    pub const VECTORS_HELD: usize = 10;
    /// So many iterations are enough where only a few directions are ridges.
    pub const USUAL_ITERATIONS: usize = 60;

    /// The inverse Hessian times `force`. There is none if the surface curves downwards, or is not
    /// finite beside the point.
    pub fn to(&self, surface: &mut dyn Surface, force: Vec<f64>) -> Option<Vec<f64>> {
        let solved: Solved = self.solve(surface, force, RESIDUAL);
        solved.is_convex.then_some(solved.step)
    }

    /// A step of Newton's method against `gradient`. It ends where the surface curves downwards.
    pub fn newton_step(&self, surface: &mut dyn Surface, mut gradient: Vec<f64>) -> Solved {
        gradient.iter_mut().for_each(|slope| *slope = -*slope);
        self.solve(surface, gradient, RESIDUAL_OF_A_STEP)
    }

    /// Iterates until the residual has this `share` of its first size.
    fn solve(&self, surface: &mut dyn Surface, force: Vec<f64>, share: f64) -> Solved {
        // Each vector is in units, which is what makes few iterations enough.
        let mut residual: Vec<f64> = self.scaled(force);
        let mut direction: Vec<f64> = residual.clone();
        let mut solution: Vec<f64> = vec![0.0; residual.len()];
        let mut size: f64 = dot(&residual, &residual);
        let enough: f64 = share * share * size;
        let mut gain_on_ridges: f64 = 0.0;
        let mut is_convex: bool = true;
        for _ in 0..self.iterations {
            if size <= enough {
                break;
            }
            let image: Option<Vec<f64>> = self.hessian_times(surface, &direction);
            let bend: f64 = image.as_ref().map_or(0.0, |image| dot(&direction, image));
            let Some(image) = image.filter(|_| bend > 0.0) else {
                is_convex = false;
                break;
            };
            if bend < RIDGE * dot(&direction, &direction) {
                gain_on_ridges += 0.5 * size * size / bend;
            }
            add_scaled(&mut solution, size / bend, &direction);
            add_scaled(&mut residual, -size / bend, &image);
            let next_size: f64 = dot(&residual, &residual);
            direction = moved(&residual, next_size / size, &direction);
            size = next_size;
        }
        Solved { step: self.scaled(solution), gain_on_ridges, is_convex }
    }

    fn scaled(&self, mut vector: Vec<f64>) -> Vec<f64> {
        vector.iter_mut().zip(self.units).for_each(|(x, unit)| *x *= unit);
        vector
    }

    fn hessian_times(&self, surface: &mut dyn Surface, direction: &[f64]) -> Option<Vec<f64>> {
        let length: f64 = WIDTH / direction.iter().fold(0.0, |most: f64, x| most.max(x.abs()));
        let position: Vec<f64> =
            moved(&self.point.position, length, &self.scaled(direction.to_vec()));
        let mut image: Vec<f64> = Point::at(surface, position)?.gradient;
        for (slope, before) in image.iter_mut().zip(&self.point.gradient) {
            *slope = (*slope - before) / length;
        }
        Some(self.scaled(image))
    }
}
