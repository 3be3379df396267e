//! What is minimised.

/// A loss with its gradient: for a density, its negative logarithm. A closure of a position and a
/// gradient is one.
pub trait Surface {
    /// The loss at `position`, whose gradient goes to `gradient`. Where there is none, either is
    /// not finite.
    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> f64;

    /// The relative size of its rounding errors.
    fn rounding(&self) -> f64 {
        f64::EPSILON
    }

    /// Whether its owner wants the work to end with what there is.
    fn is_stopped(&self) -> bool {
        false
    }

    /// Whether it has cost so much that no more work should be begun.
    fn is_spent(&self) -> bool {
        false
    }
}

impl<F: FnMut(&[f64], &mut [f64]) -> f64> Surface for F {
    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        self(position, gradient)
    }
}

/// A position at which a surface is finite.
#[derive(Clone, Debug)]
pub struct Point {
    /// Its coordinates.
    pub position: Vec<f64>,
    /// The loss there.
    pub loss: f64,
    /// The gradient of the loss.
    pub gradient: Vec<f64>,
}

impl Point {
    /// `position` on `surface`, unless the loss or the gradient is not finite there.
    pub fn at(surface: &mut dyn Surface, position: Vec<f64>) -> Option<Self> {
        if surface.is_stopped() || !position.iter().all(|x| x.is_finite()) {
            return None;
        }
        let mut gradient: Vec<f64> = vec![0.0; position.len()];
        let loss: f64 = surface.evaluate(&position, &mut gradient);
        let is_finite: bool = loss.is_finite() && gradient.iter().all(|slope| slope.is_finite());
        is_finite.then_some(Self { position, loss, gradient })
    }

    /// The least change of the loss here that `surface` can tell from rounding.
    pub(crate) fn blur(&self, surface: &dyn Surface) -> f64 {
        4.0 * surface.rounding() * self.loss.abs().max(1.0)
    }
}
