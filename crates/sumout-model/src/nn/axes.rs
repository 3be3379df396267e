//! The dimensions along which a layer looks at neighbours.

use crate::tracer::attempt;
use crate::{Dim, Plate, Value};

/// One such dimension.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub(super) dim: Dim,
    /// How many of its positions each row has, if not all.
    pub(super) lengths: Option<Value>,
    pub(super) is_reversed: bool,
}

impl Axis {
    /// Whether each row has each position, listed along `dim`, which has the same size.
    ///
    /// A forecast lengthens the plate's own mask, and holds any other use of its lengths at the
    /// fitted ones. So this looks that mask up, and makes none of its own.
    pub(super) fn is_present(self, dim: Dim) -> Value {
        let Some(lengths) = self.lengths else { return true.into() };
        let mask: Value = self.dim.positions().lt(lengths);
        mask.look_up(self.dim, dim.positions().clamped_to(self.dim))
    }

    /// `x`, with `filler` beyond each row's length.
    pub(super) fn filled(self, x: Value, filler: f64) -> Value {
        self.is_present(self.dim).select(x, filler)
    }
}

/// The `N` dimensions that a layer moves along: a [`Dim`] or a [`Plate`], or a tuple of two or
/// three. A plate brings its [lengths](Plate::lengths).
///
/// ```
/// use sumout::{Expression, nn::{Axes, Pool}, prelude::*};
///
/// fn smooth(x: Value, time: impl Axes<1>) -> Value {
///     Pool::mean([3]).stride([1]).padding([1]).apply(x, time, time)
/// }
///
/// let smoothed = Expression::new(|m| {
///     let time = m.plate("time", ..).lengths(Value::from(2.0));
///     smooth(m.input("x", time), time)
/// });
/// let found = smoothed.evaluate(&Data::new().with("x", [3.0, 6.0, f64::NAN]))?;
/// approx::assert_relative_eq!(found.value()[..], [3.0, 3.0, 0.0][..], max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
pub trait Axes<const N: usize>: Copy {
    /// Other crates cannot name the result, and so cannot implement this.
    #[doc(hidden)]
    fn axes(self) -> [Axis; N];
}

impl Axes<1> for Dim {
    fn axes(self) -> [Axis; 1] {
        [Axis { dim: self, lengths: None, is_reversed: false }]
    }
}

impl Axes<1> for Plate {
    fn axes(self) -> [Axis; 1] {
        [Axis { dim: self.dim, lengths: self.lengths, is_reversed: self.backwards }]
    }
}

impl<A: Axes<1>, B: Axes<1>> Axes<2> for (A, B) {
    fn axes(self) -> [Axis; 2] {
        [self.0.axes()[0], self.1.axes()[0]]
    }
}

impl<A: Axes<1>, B: Axes<1>, C: Axes<1>> Axes<3> for (A, B, C) {
    fn axes(self) -> [Axis; 3] {
        [self.0.axes()[0], self.1.axes()[0], self.2.axes()[0]]
    }
}

/// The dimension of each of `axes`.
pub(super) fn dims_of(axes: &[Axis]) -> Vec<Dim> {
    axes.iter().map(|axis| axis.dim).collect()
}

/// For errors.
pub(super) fn name_of(dim: Dim) -> String {
    attempt(|tracer| Ok(tracer.dim_name(dim)?.to_owned())).unwrap_or_default()
}
