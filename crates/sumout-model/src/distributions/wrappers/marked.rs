//! The wrappers that change how a site is inferred, and leave its distribution as it is.

use super::{Sampled, SummedOut};
use crate::distributions::{Distribution, Hints, LocationScale, LogTails, Noise, Parameter};
use crate::{Constraint, Dim, Value};

/// The methods that no mark changes.
macro_rules! unchanged {
    () => {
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

        fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
            self.0.log_marginal(x, present)
        }

        fn draw_given(&self, x: Value, present: Value, draw: Value, noise: &Noise) -> Value {
            self.0.draw_given(x, present, draw, noise)
        }

        fn log_tails(&self, x: Value) -> Option<LogTails> {
            self.0.log_tails(x)
        }

        fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
            self.0.inverse_log_tails(tails)
        }
    };
}

impl<D: Distribution> Distribution for Sampled<D> {
    unchanged!();

    fn is_reparameterized(&self) -> bool {
        false
    }

    fn hints(&self) -> Hints {
        Hints { is_sampled: true, has_masses: self.0.hints().has_masses, ..Hints::of(self) }
    }
}

impl<D: Distribution> Distribution for SummedOut<D> {
    unchanged!();

    fn is_reparameterized(&self) -> bool {
        self.0.is_reparameterized()
    }

    fn hints(&self) -> Hints {
        Hints { is_summed_out: true, is_sampled: false, exponential: None, ..self.0.hints() }
    }
}

impl<D: LocationScale> LocationScale for SummedOut<D> {
    fn standardize(self) -> (Value, Value, Self) {
        let (loc, scale, standard) = self.0.standardize();
        (loc, scale, Self(standard))
    }
}
