//! The graph's operations on one element.

use sumout_ir::{Binary, Op, Unary};

use super::{Builder, Math};
use crate::elementary;
use crate::program::{BinOp, Kind, UnOp, Val};

impl Builder {
    /// `op` of `args`, if its value depends on those alone, and not on a position or a size.
    pub fn pointwise(&mut self, op: &Op, args: &[Val]) -> Option<Val> {
        match op {
            Op::Unary(function) => Some(self.unary(*function, args[0])),
            Op::Binary(function) => Some(self.binary(*function, args[0], args[1])),
            Op::Select => {
                let fails: Val = self.bin_const(BinOp::Equal, args[0], 0.0);
                Some(self.select(fails, args[2], args[1]))
            }
            Op::ToFloat => Some(self.convert(UnOp::Cast, args[0], Kind::Float)),
            _ => None,
        }
    }

    /// Whether `x` is NaN.
    pub fn is_nan(&mut self, x: Val) -> Val {
        if self.math == Math::Shader {
            return self.has_bits_of_nan(x);
        }
        let is_number: Val = self.bin_op(BinOp::Equal, x, x);
        self.un_op(UnOp::Not, is_number)
    }

    /// Whether `x` is neither infinite nor NaN.
    pub fn is_finite(&mut self, x: Val) -> Val {
        if self.math == Math::Shader {
            return self.has_finite_bits(x);
        }
        let magnitude: Val = self.un_op(UnOp::Abs, x);
        self.bin_const(BinOp::Less, magnitude, f64::INFINITY)
    }

    fn exp(&mut self, x: Val) -> Val {
        match self.math {
            Math::Native => self.un_op(UnOp::Exp, x),
            Math::Shader => self.shader_exp(x),
            Math::Cpu => self.trace([x], |[x]| elementary::exp(x)),
        }
    }

    fn tanh(&mut self, x: Val) -> Val {
        match self.math {
            Math::Native => self.un_op(UnOp::Tanh, x),
            Math::Shader => self.shader_tanh(x),
            Math::Cpu => self.trace([x], |[x]| elementary::tanh(x)),
        }
    }

    fn log(&mut self, x: Val) -> Val {
        match self.math {
            Math::Native => self.un_op(UnOp::Log, x),
            Math::Shader => self.shader_log(x, None),
            Math::Cpu => self.trace([x], |[x]| elementary::log(x)),
        }
    }

    fn log1p(&mut self, x: Val) -> Val {
        match self.math {
            Math::Native => self.un_op(UnOp::Log1p, x),
            Math::Shader => {
                let sum: Val = self.bin_const(BinOp::Add, x, 1.0);
                self.shader_log(sum, Some(x))
            }
            Math::Cpu => self.trace([x], |[x]| elementary::log1p(x)),
        }
    }

    /// See [`Unary::apply`].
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
            Unary::Log => self.log(x),
            Unary::Log1pOfFraction if self.math == Math::Cpu => {
                self.trace([x], |[x]| elementary::log1p_of_fraction(x))
            }
            Unary::Log1p | Unary::Log1pOfFraction => self.log1p(x),
            Unary::Sigmoid => {
                let odds = self.un_op(UnOp::Neg, x);
                let odds = self.exp(odds);
                let total = self.bin_op(BinOp::Add, odds, one);
                self.bin_op(BinOp::Div, one, total)
            }
            Unary::FiniteOrZero => {
                let is_finite: Val = self.is_finite(x);
                self.select_or(is_finite, x, 0.0)
            }
            Unary::Not => self.bin_op(BinOp::Sub, one, x),
        }
    }

    /// See [`Binary::apply`].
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
            Binary::Max if self.math == Math::Cpu => {
                return self.trace([a, b], |[a, b]| elementary::max(a, b));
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
}
