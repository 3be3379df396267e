//! Our half of the check that a peer does the same work.

use std::error::Error;
use std::path::Path;

use sumout::prelude::*;

/// Prints the mean loss and the gradient's norm at the parameters in `file`.
pub fn check(fit: &mut Fit, file: &Path) -> Result<(), Box<dyn Error>> {
    const DRAWS: usize = 100;
    fit.load_weights(file, "")?;
    let evaluation = fit.loss_and_gradients()?;
    let slopes = evaluation.gradients().flat_map(|(_, gradient)| gradient.iter());
    let squares: f64 = slopes.map(|slope| slope * slope).sum();
    fit.set_learning_rate(0.0)?;
    let losses = (0..DRAWS).map(|_| fit.step()).collect::<Result<Vec<f64>, _>>()?;
    let mean = losses.iter().sum::<f64>() / DRAWS as f64;
    let variance =
        losses.iter().map(|loss| (loss - mean).powi(2)).sum::<f64>() / (DRAWS - 1) as f64;
    let report = serde_json::json!({
        "loss": mean,
        "standard_error": (variance / DRAWS as f64).sqrt(),
        "gradient_norm": squares.sqrt(),
    });
    println!("{report}");
    Ok(())
}
