//! Probabilities that come with their logarithms.

use crate::Value;

/// A probability with its logarithm, which is exact even where the probability rounds to 0 or 1.
#[derive(Clone, Copy)]
pub struct Probability {
    pub value: Value,
    pub ln: Value,
}

impl Probability {
    /// `probs` and its complement.
    pub fn both(probs: Value) -> [Self; 2] {
        let own = Self { value: probs, ln: probs.ln() };
        let complement = Self { value: 1.0 - probs, ln: (-probs).ln_1p() };
        [own, complement]
    }

    /// The probability with these `odds`, and its complement. Their logarithm comes separately,
    /// since the caller may know it where they overflow or underflow.
    pub fn both_of_odds(odds: Value, ln_odds: Value) -> [Self; 2] {
        let is_likely: Value = odds.gt(1.0);
        let ratio: Value = is_likely.select(1.0 / odds, odds);
        let larger = Self { value: 1.0 / (1.0 + ratio), ln: -ratio.ln_1p() };
        let ln_ratio: Value = is_likely.select(-ln_odds, ln_odds);
        let smaller = Self { value: ratio * larger.value, ln: ln_ratio + larger.ln };
        [is_likely, !is_likely].map(|is_larger| Self {
            value: is_larger.select(larger.value, smaller.value),
            ln: is_larger.select(larger.ln, smaller.ln),
        })
    }
}
