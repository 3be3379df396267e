//! Elementary functions for the CPU, to a few units in the last place. NaN goes through all of
//! them. The interpreter runs them on vectors and the code generator on a program's values, so the
//! two give the same bits.

use std::f64::consts::{LN_2, LOG2_E, PI};
use std::ops::{Add, Div, Mul, Sub};

/// What the formulas are written in.
pub trait Arithmetic:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// The result of a comparison.
    type Mask: Copy;

    /// Whether the precision is f32, and not f64.
    fn is_f32(self) -> bool;
    /// `value` in every lane.
    fn number(self, value: f64) -> Self;
    /// `self × b + c`, rounded once or twice.
    fn mul_add(self, b: Self, c: Self) -> Self;
    /// The greater, or `other` if either is NaN.
    fn greater_or_other(self, other: Self) -> Self;
    /// The lesser, or `other` if either is NaN.
    fn lesser_or_other(self, other: Self) -> Self;
    /// Where `self < other`.
    fn less(self, other: Self) -> Self::Mask;
    /// Where `self == other`.
    fn equal(self, other: Self) -> Self::Mask;
    /// `yes` where `mask` holds, and `no` elsewhere.
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    /// The number whose exponent field is this one's lowest bits.
    fn low_bits_as_exponent(self) -> Self;
    /// For x = m 2ᵉ with m in [√½, √2): m.
    fn centred_mantissa(self) -> Self;
    /// For x = m 2ᵉ with m in [√½, √2): e + the bias + 2^`mantissa_bits`.
    fn centred_exponent(self) -> Self;

    /// The bits of the mantissa's field.
    #[inline(always)]
    fn mantissa_bits(self) -> u32 {
        (if self.is_f32() { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS }) - 1
    }

    /// What the exponent's field holds for 1.
    #[inline(always)]
    fn exponent_bias(self) -> f64 {
        f64::from((if self.is_f32() { f32::MAX_EXP } else { f64::MAX_EXP }) - 1)
    }
}

/// ln 2 in two parts, the first so short that its product with any exponent is exact.
const LN_2_HEAD: f64 = 355.0 / 512.0;
const LN_2_TAIL: f64 = -2.121_944_400_546_905_8e-4;

/// (eʳ - 1) / r on |r| ≤ ½ ln 2, fitted for the least largest relative error in eʳ, 1.1e-7.
const EXP_F32: [f64; 5] = [1.0, 0.499_992_288, 0.166_671_163, 0.041_890_550, 0.008_312_478];

/// ln(1 + x) / x from 0 to 1, fitted for the least largest relative error, 3.3e-8.
const LOG1P_F32: [f64; 9] = [
    1.0,
    -0.499_996_483,
    0.333_213_240,
    -0.248_571_634,
    0.191_536_531,
    -0.137_537_986,
    0.079_204_492_3,
    -0.030_065_763_7,
    0.005_364_816_64,
];

/// The Taylor series of (eʳ - 1) / r.
const EXP_TAYLOR: [f64; 13] = {
    let mut terms = [1.0; 13];
    let mut k = 1;
    while k < terms.len() {
        terms[k] = terms[k - 1] / (k + 1) as f64;
        k += 1;
    }
    terms
};

/// The Taylor series of 2 artanh(s) / s in s².
const ARTANH: [f64; 11] = {
    let mut terms = [2.0; 11];
    let mut k = 1;
    while k < terms.len() {
        terms[k] = 2.0 / (2 * k + 1) as f64;
        k += 1;
    }
    terms
};

/// The Taylor series of sin(πy) / y in y².
const SIN_PI: [f64; 11] = {
    let mut terms = [PI; 11];
    let mut k = 1;
    while k < terms.len() {
        terms[k] = -terms[k - 1] * PI * PI / (2 * k * (2 * k + 1)) as f64;
        k += 1;
    }
    terms
};

#[inline(always)]
fn polynomial<V: Arithmetic>(x: V, coefficients: &[f64]) -> V {
    let mut sum = x.number(coefficients[coefficients.len() - 1]);
    for k in (0..coefficients.len() - 1).rev() {
        sum = sum.mul_add(x, x.number(coefficients[k]));
    }
    sum
}

/// The same for an odd number of terms, by the even and the odd ones, which do not wait for each
/// other. The first comes last, so that a series that falls quickly rounds no more for it.
#[inline(always)]
fn split_polynomial<V: Arithmetic, const TERMS: usize>(x: V, coefficients: &[f64; TERMS]) -> V {
    const { assert!(TERMS % 2 == 1) };
    let square = x * x;
    let mut even = x.number(coefficients[TERMS - 1]);
    let mut odd = x.number(coefficients[TERMS - 2]);
    for pair in (1..TERMS / 2).rev() {
        even = even.mul_add(square, x.number(coefficients[2 * pair]));
        odd = odd.mul_add(square, x.number(coefficients[2 * pair - 1]));
    }
    even.mul_add(x, odd).mul_add(x, x.number(coefficients[0]))
}

#[inline(always)]
fn clamp<V: Arithmetic>(x: V, low: f64, high: f64) -> V {
    let low = x.number(low);
    let high = x.number(high);
    high.lesser_or_other(low.greater_or_other(x))
}

/// The larger, or NaN if either is. With a constant for `b`, generated code has one instruction.
#[inline(always)]
pub fn max<V: Arithmetic>(a: V, b: V) -> V {
    V::select(b.equal(b), b.greater_or_other(a), b)
}

/// With x = n ln 2 + r: 2ⁿ and r.
#[inline(always)]
fn reduce_exponent<V: Arithmetic>(x: V) -> (V, V) {
    // Adding this rounds to a whole number and leaves the biased exponent in the lowest bits.
    let rounder = x.number(1.5 * (1u64 << x.mantissa_bits()) as f64 + x.exponent_bias());
    let shifted = x.mul_add(x.number(LOG2_E), rounder);
    let n = shifted - rounder;
    let r = n.mul_add(x.number(-LN_2_TAIL), n.mul_add(x.number(-LN_2_HEAD), x));
    (shifted.low_bits_as_exponent(), r)
}

/// eˣ.
#[inline(always)]
pub fn exp<V: Arithmetic>(x: V) -> V {
    // At these bounds 2ⁿ has the bits of 0 and of infinity.
    let bias = x.exponent_bias();
    let (power, r) = reduce_exponent(clamp(x, -bias * LN_2, (bias + 1.0) * LN_2));
    let slope = if x.is_f32() { polynomial(r, &EXP_F32) } else { polynomial(r, &EXP_TAYLOR) };
    power * slope.mul_add(r, x.number(1.0))
}

/// tanh x.
#[inline(always)]
pub fn tanh<V: Arithmetic>(x: V) -> V {
    let (power, r) = reduce_exponent(clamp(x + x, -40.0, 40.0));
    let slope =
        if x.is_f32() { polynomial(r, &EXP_TAYLOR[..7]) } else { polynomial(r, &EXP_TAYLOR) };
    let exp_m1 = power.mul_add(slope * r, power - x.number(1.0));
    exp_m1 / (exp_m1 + x.number(2.0))
}

/// With x = (1 + f) 2ᵉ and 1 + f in [√½, √2): e and f.
#[inline(always)]
fn split<V: Arithmetic>(x: V) -> (V, V) {
    let offset = x.number((1u64 << x.mantissa_bits()) as f64 + x.exponent_bias());
    (x.centred_exponent() - offset, x.centred_mantissa() - x.number(1.0))
}

/// ln x from the parts of x, as e ln 2 + 2 artanh(f / (2 + f)).
#[inline(always)]
fn log_of_parts<V: Arithmetic>(x: V, e: V, f: V) -> V {
    let s = f / (f + x.number(2.0));
    let series =
        if x.is_f32() { polynomial(s * s, &ARTANH[..5]) } else { polynomial(s * s, &ARTANH) };
    let ordinary = e.mul_add(x.number(LN_2), s * series);
    let below = V::select(x.less(x.number(0.0)), x.number(f64::NAN), x.number(f64::NEG_INFINITY));
    let above = V::select(x.less(x.number(f64::INFINITY)), ordinary, x);
    let least: f64 = if x.is_f32() { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    V::select(x.less(x.number(least)), below, above)
}

/// ln x.
#[inline(always)]
pub fn log<V: Arithmetic>(x: V) -> V {
    let (e, f) = split(x);
    log_of_parts(x, e, f)
}

/// ln(1 + x).
#[inline(always)]
pub fn log1p<V: Arithmetic>(x: V) -> V {
    let sum = x + x.number(1.0);
    let (e, f) = split(sum);
    log_of_parts(sum, e, V::select(e.equal(x.number(0.0)), x, f))
}

/// ln(1 + x) for x from 0 to 1.
#[inline(always)]
pub fn log1p_of_fraction<V: Arithmetic>(x: V) -> V {
    if x.is_f32() { x * split_polynomial(x, &LOG1P_F32) } else { log1p(x) }
}

/// sin(πy) for |y| ≤ ½.
#[inline(always)]
pub fn sin_pi<V: Arithmetic>(y: V) -> V {
    y * if y.is_f32() { polynomial(y * y, &SIN_PI[..6]) } else { polynomial(y * y, &SIN_PI) }
}
