//! Pooling, as a maximum or a mean of patches.

use std::panic::Location;

use super::axes::Axes;
use super::patches::Patches;
use super::window::{Window, refuse, window_settings};
use crate::dim::declare;
use crate::tracer::on_behalf_of;
use crate::{Dim, ErrorKind, Value};

#[derive(Clone, Copy, Debug)]
enum Summary {
    Max,
    Mean,
}

/// The maximum or the mean of each window along `N` axes, as in PyTorch's `MaxPool2d` and
/// `AvgPool2d`. It has no parameters, and its sizes are those of a [`Conv`](super::Conv).
///
/// ```
/// use sumout::{Expression, nn::Pool, prelude::*};
///
/// let pooled = Expression::new(|m| {
///     let time = m.dim("time", 4);
///     Pool::max([2]).apply(m.input("x", time), time, m.dim("pairs", 2))
/// });
/// let found = pooled.evaluate(&Data::new().with("x", [1.0, 3.0, 2.0, 2.0]))?;
/// assert_eq!(**found.value(), [3.0, 2.0]);
/// assert_eq!(**found.gradient("x")?, [0.0, 1.0, 1.0, 0.0]);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Pool<const N: usize> {
    summary: Summary,
    windows: [Window; N],
}

impl<const N: usize> Pool<N> {
    /// The largest element of each window of this size, or NaN if it has one. Padding never wins,
    /// and of equal elements the first takes the whole gradient.
    pub fn max(kernel: [usize; N]) -> Self {
        Self { summary: Summary::Max, windows: kernel.map(Window::new) }.stride(kernel)
    }

    /// The mean of each window of this size, in which padding counts as 0.
    pub fn mean(kernel: [usize; N]) -> Self {
        Self { summary: Summary::Mean, ..Self::max(kernel) }
    }

    window_settings! {
        /// How far the window moves from one output to the next. The default is its size.
    }

    /// Its output for `x`; see [`Conv::apply`](super::Conv::apply).
    #[track_caller]
    pub fn apply(&self, x: Value, from: impl Axes<N>, to: impl Axes<N>) -> Value {
        on_behalf_of(None, Location::caller(), || {
            self.windows.iter().for_each(check_padding);
            let along = |(at, window): (usize, &Window)| {
                declare(&format!("(window {at}, of {})", window.taps), window.taps.into())
            };
            let taps: Vec<Dim> = self.windows.iter().enumerate().map(along).collect();
            let patches: Patches = Patches::new(x, &self.windows, &taps, &from.axes(), &to.axes());
            patches.trimmed(match self.summary {
                Summary::Max => first_largest(x, &patches, &taps),
                Summary::Mean => patches.unfold(x, 0.0).mean(&taps[..]),
            })
        })
    }
}

impl Pool<1> {
    /// The lengths of its output, for rows of these `lengths`.
    #[track_caller]
    pub fn lengths(&self, lengths: Value) -> Value {
        on_behalf_of(None, Location::caller(), || self.windows[0].output_length(lengths))
    }
}

fn check_padding(&Window { padding, taps, .. }: &Window) {
    if padding > taps / 2 {
        let message: String =
            format!("a pool's padding is {padding}, but must be at most half its size of {taps}");
        refuse(ErrorKind::InvalidValue, message);
    }
}

/// The maximum of each window. [`Value::max`] alone would share the gradient among equals, of
/// which a ReLU or a flat image makes many.
fn first_largest(x: Value, patches: &Patches, taps: &[Dim]) -> Value {
    let elements: Value = patches.unfold(x, f64::NEG_INFINITY);
    let in_order = |outer: Value, tap: &Dim| outer * tap.size() + tap.positions();
    let places: Value = taps.iter().fold(Value::from(0.0), in_order);
    let is_largest: Value = elements.eq(elements.max(taps));
    let first: Value = is_largest.select(places, f64::INFINITY).min(taps);
    (places.eq(first) | elements.is_nan()).select(elements, 0.0).sum(taps)
}
