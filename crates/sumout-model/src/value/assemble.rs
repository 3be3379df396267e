//! Vectors from their elements, and their elements back.

use std::panic::Location;

use crate::tracer::{make, on_behalf_of};
use crate::{Dim, ErrorKind, Value, new_error};

impl Value {
    /// A value with one of `parts` at each position of `along`, whose size must be their count.
    /// The parts broadcast against one another.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let powers = Expression::new(|m| {
    ///     let x = m.input("x", m.dim("rows", ..));
    ///     Value::stack([1.0.into(), x, x.square()], m.dim("powers", 3))
    /// });
    /// let found = powers.evaluate(&Data::new().with("x", [2, 3]))?;
    /// assert_eq!(**found.value(), [1.0, 2.0, 4.0, 1.0, 3.0, 9.0]);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    #[track_caller]
    pub fn stack(parts: impl IntoIterator<Item = Value>, along: impl Into<Dim>) -> Value {
        let along: Dim = along.into();
        let parts: Vec<Value> = parts.into_iter().collect();
        on_behalf_of(None, Location::caller(), || {
            along.require_size(parts.len(), "stacked along it");
            if parts.iter().any(|part| part.varies_along(&[along])) {
                let message: &str = "a part already has the dimension that it is stacked along; \
                                     stack along a new one, or join the parts with `concat`";
                return make(|_| new_error(ErrorKind::DimensionMismatch, message).fail());
            }
            let mut stacked: Value = parts.first().copied().unwrap_or_else(|| 0.0.into());
            for (position, &part) in parts.iter().enumerate().skip(1) {
                stacked = along.positions().eq(along.index(position)).select(part, stacked);
            }
            stacked.broadcast(along)
        })
    }

    /// Its elements along `dim`, whose size must be their count, as in
    /// `let [x, y] = point.unstack(axes)`.
    #[track_caller]
    pub fn unstack<const N: usize>(self, dim: impl Into<Dim>) -> [Value; N] {
        let dim: Dim = dim.into();
        on_behalf_of(None, Location::caller(), || {
            dim.require_size(N, "unstacked from it");
            std::array::from_fn(|position| self.at_dim(dim, dim.index(position)))
        })
    }

    /// The same, with `value` at position `index` of `dim`. A position outside `dim` gives NaN.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let window = Expression::new(|m| {
    ///     let lags = m.dim("lags", 3);
    ///     let older = lags.constant([1, 2, 3]).slice(lags, -1.0, lags);
    ///     older.replace_at(lags, 0.0, m.input("latest", ()))
    /// });
    /// assert_eq!(**window.evaluate(&Data::new().with("latest", 7))?.value(), [7.0, 1.0, 2.0]);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    #[track_caller]
    pub fn replace_at(
        self,
        dim: impl Into<Dim>,
        index: impl Into<Value>,
        value: impl Into<Value>,
    ) -> Value {
        let dim: Dim = dim.into();
        let index: Value = index.into();
        let value: Value = value.into();
        on_behalf_of(None, Location::caller(), || {
            if index.varies_along(&[dim]) {
                let message: &str = "the position varies along the dimension that it is a position \
                                     of; use an `alias` for one of the two";
                return make(|_| new_error(ErrorKind::DimensionMismatch, message).fail());
            }
            let is_safe: bool = index.check_position(dim);
            let position: Value = index.clamped_to(dim);
            let replaced: Value = dim.positions().eq(position).select(value, self);
            if is_safe { replaced } else { position.eq(index).select(replaced, f64::NAN) }
        })
    }

    /// 1 at this position of `dim`, and 0 at the others. `rows.positions().one_hot(columns)` is the
    /// identity matrix.
    #[track_caller]
    pub fn one_hot(self, dim: impl Into<Dim>) -> Value {
        Value::from(0.0).replace_at(dim, self, 1.0)
    }
}

impl Dim {
    /// Makes a fit refuse any size but `count`, that of the values which are `treated` so.
    fn require_size(self, count: usize, treated: &str) {
        let size: Value = self.size();
        let requirement: String = format!("{count}, the number of values that are {treated}");
        self.require("size", size, size.eq(count as f64), &requirement);
    }
}
