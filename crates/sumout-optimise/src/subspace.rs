//! A surface along a few directions.

use std::ops::Range;

use sumout_ir::random::Key;

use crate::curvature::Curvature;
use crate::surface::{Point, Surface};
use crate::vectors::{dot, normals};

/// A surface on which only some axes are free. An axis of one coordinate is that coordinate. A longer
/// one is a line through the origin, and counts multiples of its part of a direction.
pub struct Subspace<'a> {
    surface: &'a mut dyn Surface,
    axes: &'a [Range<usize>],
    origin: &'a [f64],
    direction: &'a [f64],
    position: Vec<f64>,
    gradient: Vec<f64>,
}

impl<'a> Subspace<'a> {
    /// `surface` along `axes`, which do not overlap. Only lines read `direction`.
    pub fn new(
        surface: &'a mut dyn Surface,
        axes: &'a [Range<usize>],
        origin: &'a [f64],
        direction: &'a [f64],
    ) -> Self {
        let position: Vec<f64> = origin.to_vec();
        Self { surface, axes, origin, direction, position, gradient: vec![0.0; origin.len()] }
    }

    /// The position of the origin.
    pub fn origin(&self) -> Vec<f64> {
        let along =
            |axis: &Range<usize>| if axis.len() == 1 { self.origin[axis.start] } else { 0.0 };
        self.axes.iter().map(along).collect()
    }
}

impl Surface for Subspace<'_> {
    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        for (axis, &along) in self.axes.iter().zip(position) {
            if axis.len() == 1 {
                self.position[axis.start] = along;
            } else {
                for at in axis.clone() {
                    self.position[at] = self.origin[at] + along * self.direction[at];
                }
            }
        }
        let loss: f64 = self.surface.evaluate(&self.position, &mut self.gradient);
        for (axis, slope) in self.axes.iter().zip(gradient) {
            *slope = match &self.gradient[axis.clone()] {
                &[own] => own,
                slopes => dot(slopes, &self.direction[axis.clone()]),
            };
        }
        loss
    }

    fn rounding(&self) -> f64 {
        self.surface.rounding()
    }

    fn is_stopped(&self) -> bool {
        self.surface.is_stopped()
    }

    fn is_spent(&self) -> bool {
        self.surface.is_spent()
    }
}

/// Sets the `units` of the coordinates of `axes` from the curvature at `origin`. Those of a long axis
/// share one, which is measured along a random direction.
pub fn measure_units(
    surface: &mut dyn Surface,
    origin: &[f64],
    axes: &[Range<usize>],
    units: &mut [f64],
) {
    if axes.is_empty() {
        return;
    }
    let direction: Vec<f64> = normals(Key::default(), origin.len());
    let along = &mut Subspace::new(surface, axes, origin, &direction);
    let here: Vec<f64> = along.origin();
    let Some(point) = Point::at(along, here) else { return };
    for (axis, unit) in axes.iter().zip(Curvature::at(along, &point, None).units) {
        units[axis.clone()].fill(unit * (axis.len() as f64).sqrt());
    }
}
