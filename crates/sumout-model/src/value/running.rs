//! Running sums.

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
}
