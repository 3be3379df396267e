//! Constraints that users write, and their translation into the engine's own terms.
//!
//! The engine gives unconstrained numbers the shape of the value, and marks those that are free. A
//! user's map reads the free ones alone, so they are moved between the shapes in row-major order:
//!
//! ```text
//! the engine's   u₀ u₁ 0      free: yes yes no
//! the user's     u₀ u₁
//! ```

use std::rc::Rc;

use sumout_ir::Dims;

use crate::constraint::Custom;
use crate::handles::Handle;
use crate::tracer::attempt;
use crate::wording::quoted_dims;
use crate::{Constraint, Dim, ErrorKind, Value, new_error};

/// A smooth one-to-one map from unconstrained numbers onto a set of your own, for
/// [`Constraint::custom`].
///
/// ```
/// use sumout::distributions::Bijector;
/// use sumout::prelude::*;
///
/// /// The numbers below a bound.
/// struct Below(f64);
///
/// impl Bijector for Below {
///     fn forward(&self, free: Value) -> Value {
///         self.0 - free.exp()
///     }
///
///     fn inverse(&self, x: Value) -> Value {
///         (self.0 - x).ln()
///     }
///
///     fn log_jacobian(&self, free: Value) -> Value {
///         free
///     }
///
///     fn contains(&self, x: Value) -> Value {
///         x.lt(self.0)
///     }
///
///     fn describe(&self) -> String {
///         format!("below {}", self.0)
///     }
/// }
///
/// fn model(m: &Trace) {
///     let mean = m.param_in("mean", (), 0.0, Constraint::custom(Below(2.0)));
///     m.observe("y", Normal::new(mean, 1.0), 1.5);
/// }
///
/// let mut fit = Svi::new(model, ()).optimizer(Sgd::new(0.2)).build(&Data::new())?;
/// fit.run(500)?;
/// approx::assert_relative_eq!(fit.value("mean")?[0], 1.5, max_relative = 1e-4);
/// assert!(fit.set("mean", 2.5).is_err());
/// # Ok::<(), sumout::Error>(())
/// ```
pub trait Bijector: 'static {
    /// The value that the `free` numbers stand for.
    fn forward(&self, free: Value) -> Value;

    /// The free numbers of a value in the set.
    fn inverse(&self, x: Value) -> Value;

    /// The logarithm of the factor by which [`forward`](Bijector::forward) stretches volumes: one
    /// number for each value. If a value has more numbers than are free, its volume is measured as
    /// the densities on the set measure it.
    fn log_jacobian(&self, free: Value) -> Value;

    /// Whether `x` is in the set, for each value or for each of its numbers.
    fn contains(&self, x: Value) -> Value;

    /// The set in words that complete "it must be ..". Errors show them, and a checkpoint loads
    /// only under the same words.
    fn describe(&self) -> String;

    /// The dimensions of one value. With none, the map acts on each number alone.
    fn dims(&self) -> Vec<Dim> {
        Vec::new()
    }

    /// The dimensions of a value's free numbers, which may be fewer than its own numbers.
    fn free_dims(&self) -> Vec<Dim> {
        self.dims()
    }
}

impl Constraint {
    /// The set that `bijector` maps onto. It serves as a continuous support, and for a parameter.
    #[track_caller]
    pub fn custom(bijector: impl Bijector) -> Self {
        let count: Value = count_of(&bijector.free_dims());
        let room: Value = count_of(&bijector.dims());
        if let Some(dim) = bijector.free_dims().first() {
            let requirement: &str = "at most the count of numbers in a value of its constraint";
            dim.require("count of free numbers", count, count.le(room), requirement);
        }
        let handle: Option<Handle> = attempt(|tracer| Ok(tracer.add_bijector(Rc::new(bijector))));
        Self::Custom(Custom(handle.unwrap_or_default()))
    }
}

fn count_of(dims: &[Dim]) -> Value {
    dims.iter().fold(Value::from(1.0), |count, dim| count * dim.size())
}

/// The place of each element of `dims` in row-major order.
fn places_in(dims: &[Dim]) -> Value {
    dims.iter().fold(Value::from(0.0), |place, dim| place * dim.size() + dim.positions())
}

/// The elements of `x` along `from`, laid along `to` in row-major order. Any that are left over
/// there mean nothing.
fn reshaped(x: Value, from: &[Dim], to: &[Dim]) -> Value {
    let mut x: Value = x.broadcast(from);
    let is_same: Option<bool> = attempt(|tracer| Ok(tracer.order(from)? == tracer.order(to)?));
    if is_same == Some(true) {
        return x;
    }
    // The two may share dimensions, and a lookup along one of those would take a diagonal.
    let mut sources: Vec<Dim> = Vec::new();
    for &dim in from {
        let source: Dim = dim.hidden_alias("source");
        x = x.rename(dim, source);
        sources.push(source);
    }
    let mut rest: Value = places_in(to);
    for &dim in sources.iter().rev() {
        // The half keeps a quotient that is whole from rounding down.
        let quotient: Value = ((rest + 0.5) / dim.size()).floor();
        x = x.look_up(dim, (rest - quotient * dim.size()).clamped_to(dim));
        rest = quotient;
    }
    x
}

impl Custom {
    /// Runs `body` outside the tracer, which the user's code needs. After a mistake it does not.
    fn with<T>(self, body: impl FnOnce(&dyn Bijector) -> T) -> Option<T> {
        let bijector: Rc<dyn Bijector> = attempt(|tracer| tracer.bijector(self.0))?;
        Some(body(&*bijector))
    }

    pub(crate) fn dims(self) -> Vec<Dim> {
        self.with(|own| own.dims()).unwrap_or_default()
    }

    /// The least and the largest of a set of single numbers, whose map is monotonic.
    pub(crate) fn ends(self) -> [Value; 2] {
        // A map such as x / (1 + |x|) is NaN at infinity, but has reached its limit long before.
        let [a, b]: [Value; 2] = [-1.0, 1.0].map(|sign: f64| {
            let limit: Value = self.constrain((sign * f64::INFINITY).into());
            limit.is_nan().select(self.constrain((sign * 1e18).into()), limit)
        });
        [a.minimum(b), a.maximum(b)]
    }

    /// The place of each number of a value, in the order in which the first are free.
    pub(crate) fn places(self) -> Value {
        places_in(&self.dims())
    }

    pub(crate) fn free_count(self) -> Value {
        count_of(&self.with(|own| own.free_dims()).unwrap_or_default())
    }

    pub(crate) fn free(self) -> Value {
        let count: Value = self.free_count();
        let room: Value = count_of(&self.dims());
        let is_room: Option<bool> =
            attempt(|tracer| Ok(tracer.entry(count)?.node == tracer.entry(room)?.node));
        if is_room == Some(true) { true.into() } else { self.places().lt(count) }
    }

    pub(crate) fn constrain(self, raw: Value) -> Value {
        let value: Option<Value> = self.with(|own| {
            let value: Value = own.forward(reshaped(raw, &own.dims(), &own.free_dims()));
            refuse_unsummed("forward", value, &own.free_dims(), &own.dims());
            value.broadcast(own.dims())
        });
        value.unwrap_or(raw)
    }

    pub(crate) fn unconstrain(self, x: Value) -> Value {
        let raw: Option<Value> = self.with(|own| {
            let free: Value = own.inverse(x.broadcast(own.dims()));
            refuse_unsummed("inverse", free, &own.dims(), &own.free_dims());
            self.free().select(reshaped(free, &own.free_dims(), &own.dims()), 0.0)
        });
        raw.unwrap_or(x)
    }

    /// The log Jacobian of a value, all of it as the share of the first number.
    pub(crate) fn log_jacobian(self, raw: Value) -> Value {
        let shares: Option<Value> = self.with(|own| {
            let whole: Value = own.log_jacobian(reshaped(raw, &own.dims(), &own.free_dims()));
            refuse_unsummed("log_jacobian", whole, &own.free_dims(), &[]);
            refuse_unsummed("log_jacobian", whole, &own.dims(), &[]);
            self.places().eq(0.0).select(whole, 0.0)
        });
        shares.unwrap_or(raw)
    }

    /// Whether `x` is in the set, for each number or for the whole.
    pub(crate) fn contains_by_number(self, x: Value) -> Value {
        let holds: Option<Value> =
            self.with(|own| own.contains(x.broadcast(own.dims())).broadcast(own.dims()));
        holds.unwrap_or(x)
    }

    /// Checkpoints read from these words which dimensions it ties together.
    pub(crate) fn describe(self) -> String {
        let words: String = self.with(|own| own.describe()).unwrap_or_default();
        let dims: Vec<Dim> = self.dims();
        if dims.is_empty() {
            return words;
        }
        let names: Option<String> =
            attempt(|tracer| Ok(quoted_dims(&tracer.record.graph, &tracer.order(&dims)?)));
        format!("{words} (along {})", names.unwrap_or_default())
    }
}

/// Refuses the `result` of a user's `method` if it has any of the dimensions `consumed`, other than
/// those `kept`.
fn refuse_unsummed(method: &str, result: Value, consumed: &[Dim], kept: &[Dim]) {
    attempt(|tracer| {
        let own: Dims = tracer.entry(result)?.dims;
        let stray: Dims = own.intersection(&tracer.order(consumed)?).without(&tracer.order(kept)?);
        if stray.is_empty() {
            return Ok(());
        }
        let stray: String = quoted_dims(&tracer.record.graph, &stray);
        let message: String = format!(
            "the `{method}` of its constraint varies along {stray}, and must not; sum over that, \
             or correct the constraint's `dims` and `free_dims`"
        );
        new_error(ErrorKind::DimensionMismatch, message).fail()
    });
}
