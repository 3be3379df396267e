//! The IR's functions on one number. Shader compilers may assume that NaN does not exist, and their
//! exp and log are coarse, so there those are spelt out in bits and series.

use std::f64::consts::{LN_2, LOG2_E, PI};

use sumout_ir::random::FINE_STEP;
use sumout_ir::{Binary, Noise, Unary};

use crate::ssa::{Argument, Builder, Kind, One, Two, Val};

/// So short that its product with any exponent is exact.
const LN_2_HEAD: f64 = 355.0 / 512.0;

fn factorial(n: usize) -> f64 {
    (1..=n).map(|factor| factor as f64).product()
}

impl Builder {
    fn series(&mut self, x: Val, terms: usize, coefficient: fn(usize) -> f64) -> Val {
        let last = self.float(coefficient(terms - 1));
        (0..terms - 1).rev().fold(last, |sum, power| {
            let sum = self.two(Two::Mul, sum, x);
            self.with(Two::Add, sum, coefficient(power))
        })
    }

    pub fn is_nan(&mut self, x: Val) -> Val {
        if self.has_exact_math {
            let is_number = self.two(Two::Equal, x, x);
            return self.one(One::Not, is_number);
        }
        let bits = self.convert(One::Bits, x, Kind::Word);
        let magnitude = self.with(Two::BitAnd, bits, f64::from(u32::MAX >> 1));
        let infinity = self.word(f32::INFINITY.to_bits() as usize);
        self.two(Two::Less, infinity, magnitude)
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
        let above = self.with(Two::Max, x, LN_2 - bound);
        let x = self.with(Two::Min, above, bound);
        let turns = self.with(Two::Mul, x, LOG2_E);
        let turns = self.with(Two::Add, turns, 0.5);
        let n = self.one(One::Floor, turns);
        // As an argument, the head cannot be folded into the tail.
        let head = self.argument(Argument::Number(LN_2_HEAD.to_bits()));
        let parts = [self.two(Two::Mul, n, head), self.with(Two::Mul, n, LN_2 - LN_2_HEAD)];
        let r = parts.into_iter().fold(x, |rest, part| self.two(Two::Sub, rest, part));
        let biased = self.with(Two::Add, n, 127.0);
        let slope = self.series(r, 7, |power| 1.0 / factorial(power + 1));
        let exponent = self.convert(One::Cast, biased, Kind::Word);
        let bits = self.with(Two::ShiftLeft, exponent, 23.0);
        (self.convert(One::Bits, bits, Kind::Float), self.two(Two::Mul, slope, r))
    }

    fn exp(&mut self, x: Val) -> Val {
        if self.has_exact_math {
            return self.one(One::Exp, x);
        }
        // At the ends, 2ⁿ has the bits of 0 and of infinity.
        let (power, excess) = self.exp_parts(x, 128.0 * LN_2);
        let near = self.with(Two::Add, excess, 1.0);
        let result = self.two(Two::Mul, power, near);
        self.keeping_nan(x, result)
    }

    fn tanh(&mut self, x: Val) -> Val {
        if self.has_exact_math {
            return self.one(One::Tanh, x);
        }
        let twice = self.two(Two::Add, x, x);
        let (power, excess) = self.exp_parts(twice, 40.0);
        let scaled = self.two(Two::Mul, power, excess);
        let base = self.with(Two::Sub, power, 1.0);
        let is_near = self.with(Two::Equal, power, 1.0);
        let far = self.two(Two::Add, scaled, base);
        let exp_m1 = self.select(is_near, excess, far);
        let divisor = self.with(Two::Add, exp_m1, 2.0);
        let result = self.two(Two::Div, exp_m1, divisor);
        self.keeping_nan(x, result)
    }

    /// ln x as e ln 2 + 2 artanh(f / (2 + f)), where x = (1 + f) 2ᵉ. `excess` is x - 1, if that is known better.
    fn log(&mut self, x: Val, excess: Option<Val>) -> Val {
        if self.has_exact_math {
            return self
                .one(if excess.is_some() { One::Log1p } else { One::Log }, excess.unwrap_or(x));
        }
        let bits = self.convert(One::Bits, x, Kind::Word);
        let root = f64::from(std::f32::consts::FRAC_1_SQRT_2.to_bits());
        let lifted = self.with(Two::Add, bits, f64::from(1f32.to_bits()) - root);
        let biased = self.with(Two::ShiftRight, lifted, 23.0);
        let fraction = self.with(Two::BitAnd, lifted, f64::from((1u32 << 23) - 1));
        let mantissa = self.with(Two::Add, fraction, root);
        let e = self.convert(One::Cast, biased, Kind::Float);
        let mantissa = self.convert(One::Bits, mantissa, Kind::Float);
        let e = self.with(Two::Sub, e, 127.0);
        let f = self.with(Two::Sub, mantissa, 1.0);
        let is_near = self.with(Two::Equal, biased, 127.0);
        let f = excess.map_or(f, |excess| self.select(is_near, excess, f));
        let divisor = self.with(Two::Add, f, 2.0);
        let s = self.two(Two::Div, f, divisor);
        let square = self.two(Two::Mul, s, s);
        let series = self.series(square, 5, |power| 2.0 / (2 * power + 1) as f64);
        let whole = self.with(Two::Mul, e, LN_2);
        let part = self.two(Two::Mul, s, series);
        let ordinary = self.two(Two::Add, whole, part);
        let is_finite = self.with(Two::Less, bits, f32::INFINITY.to_bits().into());
        let above = self.select(is_finite, ordinary, x);
        let is_small = self.with(Two::Less, x, f32::MIN_POSITIVE.into());
        let is_negative = self.with(Two::Less, x, 0.0);
        let nan = self.float(f64::NAN);
        let below = self.select_or(is_negative, nan, f64::NEG_INFINITY);
        self.select(is_small, below, above)
    }

    pub fn unary(&mut self, function: Unary, x: Val) -> Val {
        let one = self.float(1.0);
        match function {
            Unary::Neg => self.one(One::Neg, x),
            Unary::Abs => self.one(One::Abs, x),
            Unary::Square => self.two(Two::Mul, x, x),
            Unary::Sqrt => self.one(One::Sqrt, x),
            Unary::Floor => self.one(One::Floor, x),
            Unary::Exp => self.exp(x),
            Unary::Tanh => self.tanh(x),
            Unary::Log => self.log(x, None),
            Unary::Log1p => {
                let sum = self.two(Two::Add, x, one);
                self.log(sum, Some(x))
            }
            Unary::Sigmoid => {
                let odds = self.one(One::Neg, x);
                let odds = self.exp(odds);
                let total = self.two(Two::Add, odds, one);
                self.two(Two::Div, one, total)
            }
            Unary::FiniteOrZero => {
                let magnitude = self.one(One::Abs, x);
                let is_finite = self.with(Two::Less, magnitude, f64::INFINITY);
                self.select_or(is_finite, x, 0.0)
            }
            Unary::Not => self.two(Two::Sub, one, x),
        }
    }

    pub fn binary(&mut self, function: Binary, a: Val, b: Val) -> Val {
        let comparison = match function {
            Binary::Add => return self.two(Two::Add, a, b),
            Binary::Sub => return self.two(Two::Sub, a, b),
            Binary::Mul | Binary::And => return self.two(Two::Mul, a, b),
            Binary::Div => return self.two(Two::Div, a, b),
            Binary::Or => return self.two(Two::Max, a, b),
            Binary::MulOrZero => {
                let [first, second] = [a, b].map(|factor| self.with(Two::Equal, factor, 0.0));
                let is_zero = self.two(Two::Or, first, second);
                let zero = self.float(0.0);
                let product = self.two(Two::Mul, a, b);
                return self.select(is_zero, zero, product);
            }
            Binary::Max => {
                let is_greater = self.two(Two::Less, b, a);
                let is_nan = self.is_nan(a);
                let wins = self.two(Two::Or, is_greater, is_nan);
                return self.select(wins, a, b);
            }
            Binary::Equal if a == b => {
                let is_nan = self.is_nan(a);
                let zero = self.float(0.0);
                return self.select_or(is_nan, zero, 1.0);
            }
            Binary::Less => Two::Less,
            Binary::LessOrEqual => Two::LessOrEqual,
            Binary::Equal => Two::Equal,
        };
        let holds = self.two(comparison, a, b);
        let one = self.float(1.0);
        self.select_or(holds, one, 0.0)
    }

    /// `x` rounded down, as a word from 0 to `last`; 0 for NaN.
    pub fn position_of(&mut self, x: Val, last: Val) -> Val {
        let zero = self.float(0.0);
        let is_positive = self.two(Two::Less, zero, x);
        let bounded = self.with(Two::Min, x, 4e9);
        let number = self.select(is_positive, bounded, zero);
        let word = self.convert(One::Cast, number, Kind::Word);
        self.two(Two::Min, word, last)
    }

    /// As [`sumout_ir::random::Key::bits`], for a counter of 32 bits.
    fn threefry(&mut self, [first, second]: [Val; 2], counter: Val) -> [Val; 2] {
        let parity = self.two(Two::BitXor, first, second);
        let keys = [first, second, self.with(Two::BitXor, parity, f64::from(0x1bd1_1bda))];
        let mut a = self.two(Two::Add, counter, first);
        let mut b = second;
        for group in 1..=5 {
            for rotation in [[17.0, 29.0, 16.0, 24.0], [13.0, 15.0, 26.0, 6.0]][group % 2] {
                a = self.two(Two::Add, a, b);
                let high = self.with(Two::ShiftLeft, b, rotation);
                let low = self.with(Two::ShiftRight, b, 32.0 - rotation);
                let rotated = self.two(Two::BitOr, high, low);
                b = self.two(Two::BitXor, rotated, a);
            }
            let subkey = self.with(Two::Add, keys[(group + 1) % 3], group as f64);
            (a, b) = (self.two(Two::Add, a, keys[group % 3]), self.two(Two::Add, b, subkey));
        }
        [a, b]
    }

    /// As [`sumout_ir::random::Key::draw`].
    pub fn draw(&mut self, noise: Noise, stream: u32, element: Val) -> Val {
        let key = [0, 1].map(|half| self.argument(Argument::Key(stream, half)));
        let [first, second] = self.threefry(key, element);
        let [fine, coarse] = [(first, 1.0, FINE_STEP), (second, 9.0, 0.5f64.powi(23))].map(
            |(bits, dropped, step)| {
                let kept = self.with(Two::ShiftRight, bits, dropped);
                let number = self.convert(One::Cast, kept, Kind::Float);
                let centred = self.with(Two::Add, number, 0.5);
                self.with(Two::Mul, centred, step)
            },
        );
        if noise == Noise::Uniform {
            return coarse;
        }
        let log = self.log(fine, None);
        let angle = self.with(Two::Sub, coarse, 0.5);
        let squared_radius = self.with(Two::Mul, log, -2.0);
        let square = self.two(Two::Mul, angle, angle);
        let sine = self.series(square, if self.program.is_f64 { 11 } else { 6 }, |power| {
            PI * (-PI * PI).powi(power as i32) / factorial(2 * power + 1)
        });
        let radius = self.one(One::Sqrt, squared_radius);
        let sine = self.two(Two::Mul, sine, angle);
        self.two(Two::Mul, radius, sine)
    }
}
