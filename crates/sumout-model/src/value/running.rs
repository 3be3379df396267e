//! Running sums and products.

use std::panic::Location;

use crate::tracer::on_behalf_of;
use crate::{Dim, Value};

impl Value {
    /// The running sum along `dim`, each element included.
    #[track_caller]
    pub fn cumsum(self, dim: impl Into<Dim>) -> Value {
        let dim = dim.into();
        on_behalf_of(None, Location::caller(), || {
            let Some(size) = dim.fixed_size() else {
                let start = Value::from(0.0).broadcast(self.dims_without(&[dim]));
                return dim.as_plate().scan(start, |sum| sum + self);
            };
            // A parallel prefix sum: each round doubles the length of the runs that are summed.
            let mut sums = self;
            for round in 0..size.next_power_of_two().ilog2() {
                sums += sums.slice(dim, -f64::from(1 << round), dim);
            }
            sums
        })
    }

    /// The running product along `dim`, each element included. Elements may be 0 or negative.
    #[track_caller]
    pub fn cumprod(self, dim: impl Into<Dim>) -> Value {
        let dim: Dim = dim.into();
        on_behalf_of(None, Location::caller(), || {
            let Some(size) = dim.fixed_size() else {
                let start: Value = Value::from(1.0).broadcast(self.dims_without(&[dim]));
                return dim.as_plate().scan(start, |product| product * self);
            };
            // As for sums, each round doubles the length of the runs.
            let mut products: Value = self;
            for round in 0..size.next_power_of_two().ilog2() {
                let run: f64 = f64::from(1 << round);
                products *= dim.positions().lt(run).select(1.0, products.slice(dim, -run, dim));
            }
            products
        })
    }

    /// Weights along `pieces` that sum to 1. Each of these fractions along `breaks` takes its share
    /// of what those before it have left, and the last piece, for which there is none, the rest.
    ///
    /// Fractions from `Beta::new(1.0, alpha)` give a truncated Dirichlet process.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let weights = Expression::new(|m| {
    ///     let pieces = m.dim("pieces", 3);
    ///     let breaks = m.dim("breaks", pieces - 1);
    ///     breaks.constant([0.5, 0.25]).stick_breaking(breaks, pieces)
    /// });
    /// assert_eq!(**weights.evaluate(&Data::new())?.value(), [0.5, 0.125, 0.375]);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    #[track_caller]
    pub fn stick_breaking(self, breaks: impl Into<Dim>, pieces: impl Into<Dim>) -> Value {
        let breaks: Dim = breaks.into();
        let pieces: Dim = pieces.into();
        on_behalf_of(None, Location::caller(), || {
            let size: Value = pieces.size();
            let fits: Value = size.eq(breaks.size() + 1.0);
            pieces.require("size", size, fits, "one more than the number of breaks");
            let is_first: Value = pieces.positions().eq(0.0);
            let is_last: Value = pieces.positions().eq(breaks.size());
            let left_after: Value = (1.0 - self).cumprod(breaks);
            let left: Value = is_first.select(1.0, left_after.slice(breaks, -1.0, pieces));
            left * is_last.select(1.0, self.slice(breaks, 0.0, pieces))
        })
    }
}
