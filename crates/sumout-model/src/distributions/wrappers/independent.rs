//! Independent copies of a distribution, as one value.

use super::Independent;
use crate::distributions::{Distribution, Hints, LocationScale, Noise, Parameter};
use crate::{Constraint, Dim, Value};

impl<D: Distribution> Distribution for Independent<D> {
    fn support(&self) -> Constraint {
        self.base.support()
    }

    fn log_density(&self, x: Value) -> Value {
        self.base.log_density(x).broadcast(&self.dims[..]).sum(&self.dims[..])
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.base.parameters()
    }

    fn event_dims(&self) -> Vec<Dim> {
        [self.dims.clone(), self.base.event_dims()].concat()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        self.base.draw(noise)
    }

    fn is_reparameterized(&self) -> bool {
        self.base.is_reparameterized()
    }

    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        Some(self.base.log_marginal(x, present)?.broadcast(&self.dims[..]).sum(&self.dims[..]))
    }

    fn draw_given(&self, x: Value, present: Value, draw: Value, noise: &Noise) -> Value {
        self.base.draw_given(x, present, draw, noise)
    }

    fn hints(&self) -> Hints {
        let base: Hints = self.base.hints();
        let joint_dims: Vec<Dim> = base.joint_dims(self.base.event_dims());
        Hints { family: Hints::of(self).family, joint_dims: Some(joint_dims), ..base }
    }
}

impl<D: LocationScale> LocationScale for Independent<D> {
    fn standardize(self) -> (Value, Value, Self) {
        let (loc, scale, base) = self.base.standardize();
        (loc, scale, Self { base, dims: self.dims })
    }
}
