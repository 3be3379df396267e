//! Random numbers, which are those of [`sumout_ir::random`].

use std::f64::consts::PI;

use sumout_ir::random::FINE_STEP;
use sumout_ir::{Noise, Unary};

use super::shader::factorial;
use super::{Builder, Math};
use crate::elementary;
use crate::program::{BinOp, Kind, UnOp, Val};

impl Builder {
    /// As [`sumout_ir::random::Key::bits`], for a counter whose upper half is `high`.
    pub fn threefry(&mut self, [first, second]: [Val; 2], counter: Val, high: u32) -> [Val; 2] {
        let parity = self.bin_op(BinOp::BitXor, first, second);
        let keys = [first, second, self.bin_const(BinOp::BitXor, parity, f64::from(0x1bd1_1bda))];
        let mut a = self.bin_op(BinOp::Add, counter, first);
        let mut b = self.bin_const(BinOp::Add, second, high.into());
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

    /// As [`sumout_ir::random::Key::draw`], with the words of a stream's key.
    pub fn draw(&mut self, noise: Noise, key: [Val; 2], element: Val) -> Val {
        let [first, second] = self.threefry(key, element, 0);
        let fine = self.uniform(first, 1, FINE_STEP);
        let coarse = self.uniform(second, 9, 0.5f64.powi(23));
        if noise == Noise::Uniform {
            return coarse;
        }
        let log: Val = self.unary(Unary::Log, fine);
        let squared_radius: Val = self.bin_const(BinOp::Mul, log, -2.0);
        let radius: Val = self.un_op(UnOp::Sqrt, squared_radius);
        let angle: Val = self.bin_const(BinOp::Sub, coarse, 0.5);
        let sine: Val = self.sin_pi(angle);
        self.bin_op(BinOp::Mul, radius, sine)
    }

    fn sin_pi(&mut self, angle: Val) -> Val {
        if self.math == Math::Cpu {
            return self.trace([angle], |[angle]| elementary::sin_pi(angle));
        }
        let square: Val = self.bin_op(BinOp::Mul, angle, angle);
        let ratio: Val = self.series(square, if self.program.is_f64 { 11 } else { 6 }, |power| {
            PI * (-PI * PI).powi(power as i32) / factorial(2 * power + 1)
        });
        self.bin_op(BinOp::Mul, ratio, angle)
    }
}
