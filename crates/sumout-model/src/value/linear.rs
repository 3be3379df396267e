//! Triangular linear algebra and running sums, as recurrences over positions. They suit matrices of
//! up to a few hundred rows: a factorisation keeps n³ numbers for its gradient.

use std::panic::Location;

use crate::tracer::{attempt, on_behalf_of};
use crate::{Dim, Value};

/// Up to this size a recurrence is written out, which lets it run inside a scan.
const UNROLLED: usize = 8;

impl Dim {
    fn fixed_size(self) -> Option<usize> {
        attempt(|tracer| Ok(tracer.record.graph.fixed_size(tracer.dim(self)?))).flatten()
    }

    /// A second dimension of this size, for the library's own use.
    pub(crate) fn hidden_alias(self, purpose: &str) -> Dim {
        let name = attempt(|tracer| {
            Ok(format!("({} {purpose})", tracer.record.graph.dim_name(tracer.dim(self)?)))
        });
        self.alias(&name.unwrap_or_default())
    }

    /// The state after `step` has taken each position in turn. `start` must have all its dimensions.
    pub(crate) fn fold(
        self,
        backwards: bool,
        start: Value,
        step: impl Fn(Value, Value) -> Value,
    ) -> Value {
        if let Some(size) = self.fixed_size().filter(|&size| size <= UNROLLED) {
            return (0..size).fold(start, |state, turn| {
                step(state, self.index(if backwards { size - 1 - turn } else { turn }))
            });
        }
        let turns = self.hidden_alias("turn").as_plate();
        let turns = if backwards { turns.reversed() } else { turns };
        turns.last(turns.scan(start, |state| step(state, turns.into())))
    }
}

impl Value {
    /// The running sum along `dim`, each element included.
    #[track_caller]
    pub fn cumsum(self, dim: impl Into<Dim>) -> Value {
        let dim = dim.into();
        on_behalf_of(None, Location::caller(), || match dim.fixed_size() {
            Some(size) => (0..size.next_power_of_two().ilog2()).fold(self, |sums, doubling| {
                sums + sums.slice(dim, -f64::from(1 << doubling), dim)
            }),
            None => dim
                .as_plate()
                .scan(Value::from(0.0).broadcast(self.dims_without(&[dim])), |sum| sum + self),
        })
    }

    /// The lower Cholesky factor of a symmetric matrix, of which only the lower triangle is read. If
    /// the matrix is not positive definite, the factor has NaN.
    #[track_caller]
    pub fn cholesky(self, rows: impl Into<Dim>, columns: impl Into<Dim>) -> Value {
        let rows = rows.into();
        let columns = columns.into();
        on_behalf_of(None, Location::caller(), || {
            rows.fold(false, self, |matrix, at| {
                let column = matrix.at_dim(columns, at);
                let column =
                    rows.positions().ge(at).select(column / column.at_dim(rows, at).sqrt(), 0.0);
                let rest = matrix - column * column.rename(rows, columns);
                columns
                    .positions()
                    .lt(at)
                    .select(matrix, columns.positions().eq(at).select(column, rest))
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
            self.substitute(factor, [rows.into(), columns.into()], false)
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
            self.substitute(factor, [rows.into(), columns.into()], true)
        })
    }

    fn substitute(self, factor: Value, [rows, columns]: [Dim; 2], transposed: bool) -> Value {
        rows.fold(transposed, self.broadcast(factor.dims_without(&[columns])), |rest, at| {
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
