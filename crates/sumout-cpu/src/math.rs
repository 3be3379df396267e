//! Elementary functions on vectors, to a few units in the last place. NaN goes through all of them.

use std::f64::consts::{LN_2, LOG2_E, PI};

use crate::vector::{Real, Vector};

/// ln 2 in two parts, the first so short that its product with any exponent is exact.
const LN_2_HEAD: f64 = 355.0 / 512.0;
const LN_2_TAIL: f64 = -2.121_944_400_546_905_8e-4;

/// (eʳ - 1) / r on |r| ≤ ½ ln 2, fitted for the least largest relative error in eʳ, 1.1e-7.
const EXP_F32: [f64; 5] = [1.0, 0.499_992_288, 0.166_671_163, 0.041_890_550, 0.008_312_478];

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
fn polynomial<V: Vector>(x: V, coefficients: &[f64]) -> V {
    let mut sum = x.number(coefficients[coefficients.len() - 1]);
    for k in (0..coefficients.len() - 1).rev() {
        sum = sum.mul_add(x, x.number(coefficients[k]));
    }
    sum
}

#[inline(always)]
fn clamp<V: Vector>(x: V, low: f64, high: f64) -> V {
    let low = x.number(low);
    let high = x.number(high);
    high.lesser_or_other(low.greater_or_other(x))
}

/// The larger, or NaN if either is.
#[inline(always)]
pub fn max<V: Vector>(a: V, b: V) -> V {
    V::select(a.equal(a), a.greater_or_other(b), a)
}

/// With x = n ln 2 + r: 2ⁿ and r.
#[inline(always)]
fn reduce_exponent<V: Vector>(x: V) -> (V, V) {
    // Adding this rounds to a whole number and leaves the biased exponent in the lowest bits.
    let rounder = x.number(1.5 * (1u64 << V::Real::MANTISSA_BITS) as f64 + V::Real::EXPONENT_BIAS);
    let shifted = x.mul_add(x.number(LOG2_E), rounder);
    let n = shifted - rounder;
    let r = n.mul_add(x.number(-LN_2_TAIL), n.mul_add(x.number(-LN_2_HEAD), x));
    (shifted.map(V::Real::low_bits_as_exponent), r)
}

#[inline(always)]
pub fn exp<V: Vector>(x: V) -> V {
    // At these bounds 2ⁿ has the bits of 0 and of infinity.
    let bias = V::Real::EXPONENT_BIAS;
    let (power, r) = reduce_exponent(clamp(x, -bias * LN_2, (bias + 1.0) * LN_2));
    let slope = if V::Real::IS_F32 { polynomial(r, &EXP_F32) } else { polynomial(r, &EXP_TAYLOR) };
    power * slope.mul_add(r, x.number(1.0))
}

#[inline(always)]
pub fn sigmoid<V: Vector>(x: V) -> V {
    x.number(1.0) / (x.number(1.0) + exp(x.neg()))
}

#[inline(always)]
pub fn tanh<V: Vector>(x: V) -> V {
    let (power, r) = reduce_exponent(clamp(x + x, -40.0, 40.0));
    let slope =
        if V::Real::IS_F32 { polynomial(r, &EXP_TAYLOR[..7]) } else { polynomial(r, &EXP_TAYLOR) };
    let exp_m1 = power.mul_add(slope * r, power - x.number(1.0));
    exp_m1 / (exp_m1 + x.number(2.0))
}

/// With x = (1 + f) 2ᵉ and 1 + f in [√½, √2): e and f.
#[inline(always)]
fn split<V: Vector>(x: V) -> (V, V) {
    let offset = x.number((1u64 << V::Real::MANTISSA_BITS) as f64 + V::Real::EXPONENT_BIAS);
    (x.map(V::Real::centred_exponent) - offset, x.map(V::Real::centred_mantissa) - x.number(1.0))
}

/// ln x from the parts of x, as e ln 2 + 2 artanh(f / (2 + f)).
#[inline(always)]
fn log_of_parts<V: Vector>(x: V, e: V, f: V) -> V {
    let s = f / (f + x.number(2.0));
    let series =
        if V::Real::IS_F32 { polynomial(s * s, &ARTANH[..5]) } else { polynomial(s * s, &ARTANH) };
    let ordinary = e.mul_add(x.number(LN_2), s * series);
    let below = V::select(x.less(x.number(0.0)), x.number(f64::NAN), x.number(f64::NEG_INFINITY));
    let above = V::select(x.less(x.number(f64::INFINITY)), ordinary, x);
    V::select(x.less(x.number(V::Real::MIN_POSITIVE)), below, above)
}

#[inline(always)]
pub fn log<V: Vector>(x: V) -> V {
    let (e, f) = split(x);
    log_of_parts(x, e, f)
}

#[inline(always)]
pub fn log1p<V: Vector>(x: V) -> V {
    let sum = x + x.number(1.0);
    let (e, f) = split(sum);
    log_of_parts(sum, e, V::select(e.equal(x.number(0.0)), x, f))
}

/// sin(πy) for |y| ≤ ½.
#[inline(always)]
pub fn sin_pi<V: Vector>(y: V) -> V {
    y * if V::Real::IS_F32 { polynomial(y * y, &SIN_PI[..6]) } else { polynomial(y * y, &SIN_PI) }
}
