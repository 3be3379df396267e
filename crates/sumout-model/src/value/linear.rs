//! Triangular linear algebra and running sums, as recurrences over positions. They suit matrices of
//! up to a few hundred rows: a factorisation keeps n³ numbers for its gradient.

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

    /// The lower Cholesky factor of a symmetric matrix, of which only the lower triangle is read.
    /// If the matrix is not positive definite, the factor has NaN.
    #[track_caller]
    pub fn cholesky(self, rows: impl Into<Dim>, columns: impl Into<Dim>) -> Value {
        let rows = rows.into();
        let columns = columns.into();
        on_behalf_of(None, Location::caller(), || {
            rows.fold(false, self, |matrix, at| {
                let column = matrix.at_dim(columns, at);
                let is_on_or_below = rows.positions().ge(at);
                let column = is_on_or_below.select(column / column.at_dim(rows, at).sqrt(), 0.0);
                let rest = matrix - column * column.rename(rows, columns);
                let is_done = columns.positions().lt(at);
                let is_current = columns.positions().eq(at);
                is_done.select(matrix, is_current.select(column, rest))
            })
        })
    }

    /// y with L y = x along `rows`, where L is the lower triangle of `factor`.
    #[track_caller]
    pub fn solve_lower(
        self,
        factor: Value,
        rows: impl Into<Dim>,
        columns: impl Into<Dim>,
    ) -> Value {
        on_behalf_of(None, Location::caller(), || {
            self.substitute(factor, rows.into(), columns.into(), false)
        })
    }

    /// y with Lᵀ y = x along `rows`, where L is the lower triangle of `factor`.
    #[track_caller]
    pub fn solve_lower_transposed(
        self,
        factor: Value,
        rows: impl Into<Dim>,
        columns: impl Into<Dim>,
    ) -> Value {
        on_behalf_of(None, Location::caller(), || {
            self.substitute(factor, rows.into(), columns.into(), true)
        })
    }

    /// Forward substitution, or back substitution if `transposed`.
    fn substitute(self, factor: Value, rows: Dim, columns: Dim, transposed: bool) -> Value {
        let start = self.broadcast(factor.dims_without(&[columns]));
        rows.fold(transposed, start, |rest, at| {
            let line = if transposed {
                factor.at_dim(rows, at).rename(columns, rows)
            } else {
                factor.at_dim(columns, at)
            };
            let solved = rest.at_dim(rows, at) / line.at_dim(rows, at);
            let is_open =
                if transposed { rows.positions().lt(at) } else { rows.positions().gt(at) };
            is_open.select(rest - line * solved, rows.positions().eq(at).select(solved, rest))
        })
    }
}
