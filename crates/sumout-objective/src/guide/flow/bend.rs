//! A smooth increasing function of one number, which gives a normal a skew and heavier or lighter
//! tails. With σ the sigmoid of x, it is `offset` at 0, and its slope is
//!
//! ```text
//! exp(log_stretch) × (1 + left (1 - σ)² + right σ²)
//! ```
//!
//! It is straight at both ends, so it cannot make a draw overflow.

use std::f64::consts::LN_2;

use sumout_model::Value;

/// With all its fields at 0, it is the identity.
///
/// The offset and the stretch repeat a site's location and scale, but later sites follow them. So an
/// optimiser can move a parent with all its children, which in a funnel must stay close to it.
pub struct Bend {
    pub offset: Value,
    pub log_stretch: Value,
    /// Above -1.
    pub left: Value,
    /// Above -1.
    pub right: Value,
}

/// The integral of the squared sigmoid, from 0 to `x`.
fn ramp(x: Value) -> Value {
    x.softplus() - x.sigmoid() + (0.5 - LN_2)
}

impl Bend {
    pub fn at(&self, x: Value) -> Value {
        self.offset + self.log_stretch.exp() * (x + self.right * ramp(x) - self.left * ramp(-x))
    }

    pub fn log_slope(&self, x: Value) -> Value {
        let tails: Value = self.left * (-x).sigmoid().square() + self.right * x.sigmoid().square();
        self.log_stretch + tails.ln_1p()
    }
}
