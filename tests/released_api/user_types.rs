//! The traits that users implement, or use as objects or bounds. A new required method fails here.

use sumout::distributions::{
    Distribution, Independent, LocationScale, Noise, Parameter, Sampled, Transform, Transformed,
};
use sumout::{Constraint, Dim, Element, Guide, IntoDims, State, Trace, Value};

/// Gives only the required methods. It has no other trait and borrows, so a new supertrait fails.
struct Least<'a>(*const &'a (), std::marker::PhantomPinned);

impl Distribution for Least<'_> {
    fn support(&self) -> Constraint {
        Constraint::Real
    }

    fn log_density(&self, x: Value) -> Value {
        x
    }
}

impl LocationScale for Least<'_> {
    fn standardize(self) -> (Value, Value, Self) {
        (0.0.into(), 1.0.into(), self)
    }
}

impl Transform for Least<'_> {
    fn forward(&self, x: Value) -> Value {
        x
    }

    fn inverse(&self, y: Value) -> Value {
        y
    }

    fn log_slope(&self, _: Value) -> Value {
        0.0.into()
    }
}

impl Guide for Least<'_> {
    fn trace(&self, _: &Trace) {}
}

impl IntoDims for Least<'_> {
    fn into_dims(self) -> Vec<Dim> {
        Vec::new()
    }
}

/// Overrides every provided method.
struct Most<D>(D);

impl<D: Distribution> Distribution for Most<D> {
    fn support(&self) -> Constraint {
        self.0.support()
    }

    fn log_density(&self, x: Value) -> Value {
        self.0.log_density(x)
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.0.parameters()
    }

    fn event_dims(&self) -> Vec<Dim> {
        self.0.event_dims()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        self.0.draw(noise)
    }

    fn is_reparameterized(&self) -> bool {
        self.0.is_reparameterized()
    }

    fn log_prob(&self, x: Value) -> Value {
        self.0.log_prob(x)
    }

    fn sampled(self) -> Sampled<Self> {
        unreachable!("only the library can make this result")
    }

    fn transformed<T: Transform>(self, _: T) -> Transformed<Self, T> {
        unreachable!("only the library can make this result")
    }

    fn over(self, _: impl IntoDims) -> Independent<Self> {
        unreachable!("only the library can make this result")
    }
}

fn calls_a_distribution_object(object: &dyn Distribution, x: Value, noise: &Noise) {
    object.support();
    object.log_density(x);
    object.parameters();
    object.event_dims();
    object.draw(noise);
    object.is_reparameterized();
    object.log_prob(x);
}

fn calls_a_transform_object(object: &dyn Transform, x: Value) {
    object.forward(x);
    object.inverse(x);
    object.log_slope(x);
}

fn calls_a_guide_object(object: &dyn Guide, trace: &Trace) {
    object.trace(trace);
}

fn holds_a_dims_object(_: &dyn IntoDims) {}

// Supertraits.
implements! {
    D: Distribution where [D: LocationScale];
    S: Clone where [S: State];
    E: Send, Sync where [E: Element];
}
