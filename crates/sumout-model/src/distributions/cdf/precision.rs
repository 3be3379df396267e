//! The limits of a program's numbers. Its precision is chosen after tracing, so these are values.

use crate::Value;
use crate::tracer::{Entry, make};

fn is_f64() -> Value {
    let small: Value = (f64::from(f32::EPSILON) / 8.0).into();
    // Sealed, so that the device adds in its own precision and nothing is folded in f64.
    let small: Value = make(|tracer| {
        let entry: Entry = tracer.number(small)?;
        Ok(Entry { node: tracer.record.graph.seal(entry.node), ..entry })
    });
    (small + 1.0).gt(1.0)
}

/// The relative spacing of the numbers.
pub fn rounding() -> Value {
    is_f64().select(f64::EPSILON, f64::from(f32::EPSILON))
}

/// Nearly the largest number whose reciprocal is held in full.
pub fn largest() -> Value {
    let root: Value = is_f64().select(1e37, 1.0);
    1e37 * root.powi(7)
}
