//! Models from the tutorials and examples of Pyro and NumPyro, each fitted to data that are
//! simulated here from known parameters.

mod parts;

/// That of a normal with a scale of 1.
fn normal_density(x: f64, mean: f64) -> f64 {
    (-0.5 * (x - mean).powi(2)).exp() / std::f64::consts::TAU.sqrt()
}
