//! The choice of floating-point type.

/// The floating-point type that a program runs in.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let data = Data::new().with("x", 1e-10);
/// let one_more = |precision: Precision| {
///     Expression::new(|m| m.input("x", ()) + 1.0).precision(precision).evaluate(&data)
/// };
/// assert_eq!(one_more(Precision::F32)?.value()[0], 1.0); // x is lost to rounding
/// assert_eq!(one_more(Precision::F64)?.value()[0], 1.0 + 1e-10);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// 32 bits, with long sums carried in 64.
    #[default]
    F32,
    /// 64 bits throughout.
    F64,
}

/// The relative size of the rounding errors of `precision`.
pub fn rounding(precision: Precision) -> f64 {
    match precision {
        Precision::F32 => f32::EPSILON.into(),
        Precision::F64 => f64::EPSILON,
    }
}
