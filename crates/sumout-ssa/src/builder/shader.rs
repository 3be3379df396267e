//! Elementary functions for shaders. Their compilers may assume that NaN does not exist, and their
//! own exp and log are coarse, so these are spelt out in bits and series.

use std::f64::consts::{LN_2, LOG2_E};

use super::Builder;
use crate::program::{Argument, BinOp, Kind, UnOp, Val};

/// The leading bits of ln 2: so few that its product with any exponent is exact.
const LN_2_HEAD: f64 = 355.0 / 512.0;

pub(super) fn factorial(n: usize) -> f64 {
    (1..=n).map(|factor| factor as f64).product()
}

impl Builder {
    pub(super) fn series(&mut self, x: Val, terms: usize, coefficient: fn(usize) -> f64) -> Val {
        let mut sum = self.float(coefficient(terms - 1));
        for power in (0..terms - 1).rev() {
            sum = self.bin_op(BinOp::Mul, sum, x);
            sum = self.bin_const(BinOp::Add, sum, coefficient(power));
        }
        sum
    }

    pub(super) fn has_bits_of_nan(&mut self, x: Val) -> Val {
        let magnitude: Val = self.bits_of_magnitude(x);
        let infinity: Val = self.word(f32::INFINITY.to_bits() as usize);
        self.bin_op(BinOp::Less, infinity, magnitude)
    }

    pub(super) fn has_finite_bits(&mut self, x: Val) -> Val {
        let magnitude: Val = self.bits_of_magnitude(x);
        self.bin_const(BinOp::Less, magnitude, f32::INFINITY.to_bits().into())
    }

    fn bits_of_magnitude(&mut self, x: Val) -> Val {
        let bits: Val = self.convert(UnOp::Bits, x, Kind::Word);
        self.bin_const(BinOp::BitAnd, bits, f64::from(u32::MAX >> 1))
    }

    fn keeping_nan(&mut self, x: Val, result: Val) -> Val {
        let is_nan = self.has_bits_of_nan(x);
        self.select(is_nan, x, result)
    }

    /// With x, clamped to ±`bound`, as n ln 2 + r: 2ⁿ and eʳ - 1.
    fn exp_parts(&mut self, x: Val, bound: f64) -> (Val, Val) {
        let above = self.bin_const(BinOp::Max, x, LN_2 - bound);
        let x = self.bin_const(BinOp::Min, above, bound);
        let in_base_2 = self.bin_const(BinOp::Mul, x, LOG2_E);
        let in_base_2 = self.bin_const(BinOp::Add, in_base_2, 0.5);
        let n = self.un_op(UnOp::Floor, in_base_2);
        // The head is a launch argument, so that no compiler merges the two parts of ln 2.
        let head = self.argument(Argument::Number(LN_2_HEAD.to_bits()));
        let large = self.bin_op(BinOp::Mul, n, head);
        let small = self.bin_const(BinOp::Mul, n, LN_2 - LN_2_HEAD);
        let r = self.bin_op(BinOp::Sub, x, large);
        let r = self.bin_op(BinOp::Sub, r, small);
        let biased = self.bin_const(BinOp::Add, n, 127.0);
        let slope = self.series(r, 7, |power| 1.0 / factorial(power + 1));
        let exponent = self.convert(UnOp::Cast, biased, Kind::Word);
        let bits = self.bin_const(BinOp::ShiftLeft, exponent, 23.0);
        (self.convert(UnOp::Bits, bits, Kind::Float), self.bin_op(BinOp::Mul, slope, r))
    }

    pub(super) fn shader_exp(&mut self, x: Val) -> Val {
        // At the ends, 2ⁿ has the bits of 0 and of infinity.
        let (power, excess) = self.exp_parts(x, 128.0 * LN_2);
        let near = self.bin_const(BinOp::Add, excess, 1.0);
        let result = self.bin_op(BinOp::Mul, power, near);
        self.keeping_nan(x, result)
    }

    pub(super) fn shader_tanh(&mut self, x: Val) -> Val {
        let doubled = self.bin_op(BinOp::Add, x, x);
        let (power, excess) = self.exp_parts(doubled, 40.0);
        let scaled = self.bin_op(BinOp::Mul, power, excess);
        let base = self.bin_const(BinOp::Sub, power, 1.0);
        let is_near = self.bin_const(BinOp::Equal, power, 1.0);
        let far = self.bin_op(BinOp::Add, scaled, base);
        let exp_m1 = self.select(is_near, excess, far);
        let divisor = self.bin_const(BinOp::Add, exp_m1, 2.0);
        let result = self.bin_op(BinOp::Div, exp_m1, divisor);
        self.keeping_nan(x, result)
    }

    /// ln x as e ln 2 + 2 artanh(f / (2 + f)), where x = (1 + f) 2ᵉ.
    /// `excess` is x - 1, if that is known better.
    pub(super) fn shader_log(&mut self, x: Val, excess: Option<Val>) -> Val {
        let bits = self.convert(UnOp::Bits, x, Kind::Word);
        let root = f64::from(std::f32::consts::FRAC_1_SQRT_2.to_bits());
        let lifted = self.bin_const(BinOp::Add, bits, f64::from(1f32.to_bits()) - root);
        let biased = self.bin_const(BinOp::ShiftRight, lifted, 23.0);
        let fraction = self.bin_const(BinOp::BitAnd, lifted, f64::from((1u32 << 23) - 1));
        let mantissa = self.bin_const(BinOp::Add, fraction, root);
        let e = self.convert(UnOp::Cast, biased, Kind::Float);
        let mantissa = self.convert(UnOp::Bits, mantissa, Kind::Float);
        let e = self.bin_const(BinOp::Sub, e, 127.0);
        let f = self.bin_const(BinOp::Sub, mantissa, 1.0);
        let is_near = self.bin_const(BinOp::Equal, biased, 127.0);
        let f = excess.map_or(f, |excess| self.select(is_near, excess, f));
        let divisor = self.bin_const(BinOp::Add, f, 2.0);
        let s = self.bin_op(BinOp::Div, f, divisor);
        let square = self.bin_op(BinOp::Mul, s, s);
        let series = self.series(square, 5, |power| 2.0 / (2 * power + 1) as f64);
        let whole = self.bin_const(BinOp::Mul, e, LN_2);
        let part = self.bin_op(BinOp::Mul, s, series);
        let ordinary = self.bin_op(BinOp::Add, whole, part);
        let is_finite = self.bin_const(BinOp::Less, bits, f32::INFINITY.to_bits().into());
        let above = self.select(is_finite, ordinary, x);
        let is_small = self.bin_const(BinOp::Less, x, f32::MIN_POSITIVE.into());
        let is_negative = self.bin_const(BinOp::Less, x, 0.0);
        let nan = self.float(f64::NAN);
        let below = self.select_or(is_negative, nan, f64::NEG_INFINITY);
        self.select(is_small, below, above)
    }
}
