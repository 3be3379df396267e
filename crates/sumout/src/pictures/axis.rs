//! The range of an axis, and the numbers at its ticks.

/// A range with room for `values`, wide enough to have ticks.
pub fn span(values: impl Iterator<Item = f64>) -> [f64; 2] {
    let mut low = f64::INFINITY;
    let mut high = f64::NEG_INFINITY;
    for value in values.map(|value| value.clamp(-1e300, 1e300)) {
        low = low.min(value);
        high = high.max(value);
    }
    if low > high {
        return [0.0, 1.0];
    }
    let narrowest = 1e-9 * low.abs().max(high.abs()).max(1e-280);
    if high - low < narrowest {
        let margin = (1e6 * narrowest).max(0.5);
        return [low - margin, high + margin];
    }
    [low, high]
}

fn without_trailing_zeros(digits: &str) -> &str {
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }
}

/// A tick's number, with enough digits to tell it from its neighbours on an axis over a range.
pub fn tick(x: f64, [low, high]: [f64; 2]) -> String {
    if x.abs() < 1e-6 * (high - low) {
        return "0".into();
    }
    // The powers of ten of the last digit and of the first.
    let finest = (high - low).log10().floor() - 1.0;
    let largest = low.abs().max(high.abs()).log10().floor();
    let scientific = format!("{x:.*e}", (largest - finest) as usize);
    match scientific.split_once('e') {
        Some((digits, exponent)) if !(-4.0..9.0).contains(&largest) => {
            format!("{}e{exponent}", without_trailing_zeros(digits))
        }
        _ => without_trailing_zeros(&format!("{x:.*}", (-finest).max(0.0) as usize)).into(),
    }
}
