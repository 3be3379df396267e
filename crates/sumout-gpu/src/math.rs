//! The IR's functions on one number. Shader compilers may assume that NaN does not exist, and their
//! exp and log are coarse, so there those are spelt out in bits and series.

use std::f64::consts::{LN_2, LOG2_E, PI};

use sumout_ir::random::FINE_STEP;
use sumout_ir::{Binary, Noise, Unary};

use crate::ssa::{Argument, BinOp, Builder, Kind, UnOp, Val};

/// The leading bits of ln 2: so few that its product with any exponent is exact.
const LN_2_HEAD: f64 = 355.0 / 512.0;

fn factorial(n: usize) -> f64 {
    (1..=n).map(|factor| factor as f64).product()
}

impl Builder {
    fn series(&mut self, x: Val, terms: usize, coefficient: fn(usize) -> f64) -> Val {
        let mut sum = self.float(coefficient(terms - 1));
        for power in (0..terms - 1).rev() {
            sum = self.bin_op(BinOp::Mul, sum, x);
            sum = self.bin_const(BinOp::Add, sum, coefficient(power));
        }
        sum
    }

    pub fn is_nan(&mut self, x: Val) -> Val {
        if self.has_exact_math {
            let is_number = self.bin_op(BinOp::Equal, x, x);
            return self.un_op(UnOp::Not, is_number);
        }
        let bits = self.convert(UnOp::Bits, x, Kind::Word);
        let magnitude = self.bin_const(BinOp::BitAnd, bits, f64::from(u32::MAX >> 1));
        let infinity = self.word(f32::INFINITY.to_bits() as usize);
        self.bin_op(BinOp::Less, infinity, magnitude)
    }

    pub fn select_or(&mut self, condition: Val, x: Val, other: f64) -> Val {
        let other = self.float(other);
        self.select(condition, x, other)
    }

    fn keeping_nan(&mut self, x: Val, result: Val) -> Val {
        let is_nan = self.is_nan(x);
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

    fn exp(&mut self, x: Val) -> Val {
        if self.has_exact_math {
            return self.un_op(UnOp::Exp, x);
        }
        // At the ends, 2ⁿ has the bits of 0 and of infinity.
        let (power, excess) = self.exp_parts(x, 128.0 * LN_2);
        let near = self.bin_const(BinOp::Add, excess, 1.0);
        let result = self.bin_op(BinOp::Mul, power, near);
        self.keeping_nan(x, result)
    }

    fn tanh(&mut self, x: Val) -> Val {
        if self.has_exact_math {
            return self.un_op(UnOp::Tanh, x);
        }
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
    fn log(&mut self, x: Val, excess: Option<Val>) -> Val {
        if self.has_exact_math {
            return match excess {
                Some(excess) => self.un_op(UnOp::Log1p, excess),
                None => self.un_op(UnOp::Log, x),
            };
        }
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

    pub fn unary(&mut self, function: Unary, x: Val) -> Val {
        let one = self.float(1.0);
        match function {
            Unary::Neg => self.un_op(UnOp::Neg, x),
            Unary::Abs => self.un_op(UnOp::Abs, x),
            Unary::Square => self.bin_op(BinOp::Mul, x, x),
            Unary::Sqrt => self.un_op(UnOp::Sqrt, x),
            Unary::Floor => self.un_op(UnOp::Floor, x),
            Unary::Exp => self.exp(x),
            Unary::Tanh => self.tanh(x),
            Unary::Log => self.log(x, None),
            Unary::Log1p => {
                let sum = self.bin_op(BinOp::Add, x, one);
                self.log(sum, Some(x))
            }
            Unary::Sigmoid => {
                let odds = self.un_op(UnOp::Neg, x);
                let odds = self.exp(odds);
                let total = self.bin_op(BinOp::Add, odds, one);
                self.bin_op(BinOp::Div, one, total)
            }
            Unary::FiniteOrZero => {
                let magnitude = self.un_op(UnOp::Abs, x);
                let is_finite = self.bin_const(BinOp::Less, magnitude, f64::INFINITY);
                self.select_or(is_finite, x, 0.0)
            }
            Unary::Not => self.bin_op(BinOp::Sub, one, x),
        }
    }

    pub fn binary(&mut self, function: Binary, a: Val, b: Val) -> Val {
        let comparison = match function {
            Binary::Add => return self.bin_op(BinOp::Add, a, b),
            Binary::Sub => return self.bin_op(BinOp::Sub, a, b),
            Binary::Mul | Binary::And => return self.bin_op(BinOp::Mul, a, b),
            Binary::Div => return self.bin_op(BinOp::Div, a, b),
            Binary::Or => return self.bin_op(BinOp::Max, a, b),
            Binary::MulOrZero => {
                let first = self.bin_const(BinOp::Equal, a, 0.0);
                let second = self.bin_const(BinOp::Equal, b, 0.0);
                let is_zero = self.bin_op(BinOp::Or, first, second);
                let zero = self.float(0.0);
                let product = self.bin_op(BinOp::Mul, a, b);
                return self.select(is_zero, zero, product);
            }
            Binary::Max => {
                let is_greater = self.bin_op(BinOp::Less, b, a);
                let is_nan = self.is_nan(a);
                let wins = self.bin_op(BinOp::Or, is_greater, is_nan);
                return self.select(wins, a, b);
            }
            Binary::Equal if a == b => {
                let is_nan = self.is_nan(a);
                let zero = self.float(0.0);
                return self.select_or(is_nan, zero, 1.0);
            }
            Binary::Less => BinOp::Less,
            Binary::LessOrEqual => BinOp::LessOrEqual,
            Binary::Equal => BinOp::Equal,
        };
        let holds = self.bin_op(comparison, a, b);
        let one = self.float(1.0);
        self.select_or(holds, one, 0.0)
    }

    /// `x` rounded down, as a word from 0 to `last`; 0 for NaN.
    pub fn position_of(&mut self, x: Val, last: Val) -> Val {
        let zero = self.float(0.0);
        let is_positive = self.bin_op(BinOp::Less, zero, x);
        let bounded = self.bin_const(BinOp::Min, x, 4e9);
        let number = self.select(is_positive, bounded, zero);
        let word = self.convert(UnOp::Cast, number, Kind::Word);
        self.bin_op(BinOp::Min, word, last)
    }

    /// As [`sumout_ir::random::Key::bits`], for a counter of 32 bits.
    fn threefry(&mut self, [first, second]: [Val; 2], counter: Val) -> [Val; 2] {
        let parity = self.bin_op(BinOp::BitXor, first, second);
        let keys = [first, second, self.bin_const(BinOp::BitXor, parity, f64::from(0x1bd1_1bda))];
        let mut a = self.bin_op(BinOp::Add, counter, first);
        let mut b = second;
        for group in 1..=5 {
            for rotation in [[17.0, 29.0, 16.0, 24.0], [13.0, 15.0, 26.0, 6.0]][group % 2] {
                a = self.bin_op(BinOp::Add, a, b);
                let high = self.bin_const(BinOp::ShiftLeft, b, rotation);
                let low = self.bin_const(BinOp::ShiftRight, b, 32.0 - rotation);
                let rotated = self.bin_op(BinOp::BitOr, high, low);
                b = self.bin_op(BinOp::BitXor, rotated, a);
            }
            let subkey = self.bin_const(BinOp::Add, keys[(group + 1) % 3], group as f64);
            a = self.bin_op(BinOp::Add, a, keys[group % 3]);
            b = self.bin_op(BinOp::Add, b, subkey);
        }
        [a, b]
    }

    /// The middle of the interval of length `step` that `bits` number, without their lowest
    /// `dropped`.
    fn uniform(&mut self, bits: Val, dropped: u32, step: f64) -> Val {
        let kept = self.bin_const(BinOp::ShiftRight, bits, dropped.into());
        let number = self.convert(UnOp::Cast, kept, Kind::Float);
        let centred = self.bin_const(BinOp::Add, number, 0.5);
        self.bin_const(BinOp::Mul, centred, step)
    }

    /// As [`sumout_ir::random::Key::draw`].
    pub fn draw(&mut self, noise: Noise, stream: u32, element: Val) -> Val {
        let key = [0, 1].map(|half| self.argument(Argument::Key(stream, half)));
        let [first, second] = self.threefry(key, element);
        let fine = self.uniform(first, 1, FINE_STEP);
        let coarse = self.uniform(second, 9, 0.5f64.powi(23));
        if noise == Noise::Uniform {
            return coarse;
        }
        let log = self.log(fine, None);
        let angle = self.bin_const(BinOp::Sub, coarse, 0.5);
        let squared_radius = self.bin_const(BinOp::Mul, log, -2.0);
        let square = self.bin_op(BinOp::Mul, angle, angle);
        let sine = self.series(square, if self.program.is_f64 { 11 } else { 6 }, |power| {
            PI * (-PI * PI).powi(power as i32) / factorial(2 * power + 1)
        });
        let radius = self.un_op(UnOp::Sqrt, squared_radius);
        let sine = self.bin_op(BinOp::Mul, sine, angle);
        self.bin_op(BinOp::Mul, radius, sine)
    }
}
