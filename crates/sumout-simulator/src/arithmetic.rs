//! The operations, on the bits of their values.

use sumout_ssa::{BinOp, Kind, UnOp};

#[derive(Clone, Copy)]
pub struct Arithmetic {
    pub is_f64: bool,
}

impl Arithmetic {
    pub fn bits(self, number: f64) -> u64 {
        if self.is_f64 { number.to_bits() } else { (number as f32).to_bits().into() }
    }

    pub fn number(self, bits: u64) -> f64 {
        if self.is_f64 { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() }
    }

    pub fn mul_add(self, operands: [u64; 3]) -> u64 {
        let [a, b, c] = operands.map(|bits| self.number(bits));
        // A product of two f32 is exact in f64.
        self.bits(if self.is_f64 { a.mul_add(b, c) } else { a * b + c })
    }

    /// `op` of a value of the kind `from`, as one of the kind `to`.
    pub fn unary(self, op: UnOp, bits: u64, from: Kind, to: Kind) -> u64 {
        let x: f64 = self.number(bits);
        self.bits(match (op, from, to) {
            (UnOp::Not, ..) => return bits ^ 1,
            (UnOp::Cast, Kind::Float, _) => return (x as u32).into(),
            (UnOp::Cast, _, Kind::Float) => bits as f64,
            (UnOp::Cast | UnOp::Bits, _, Kind::Word) => return (bits as u32).into(),
            (UnOp::Cast | UnOp::Bits, ..) => return bits,
            (UnOp::Neg, ..) => -x,
            (UnOp::Abs, ..) => x.abs(),
            (UnOp::Sqrt, ..) => x.sqrt(),
            (UnOp::Floor, ..) => x.floor(),
            (UnOp::Exp, ..) => x.exp(),
            (UnOp::Log, ..) => x.ln(),
            (UnOp::Log1p, ..) => x.ln_1p(),
            (UnOp::Tanh, ..) => x.tanh(),
            (UnOp::FromLane(_) | UnOp::FromNeighbour(_), ..) => {
                unreachable!("no thread has {op:?} alone")
            }
        })
    }

    /// `op` of two values of `kind`.
    #[inline(always)]
    pub fn binary(self, op: BinOp, a: u64, b: u64, kind: Kind) -> u64 {
        if kind != Kind::Float {
            return on_words(op, a as u32, b as u32).into();
        }
        let [a, b] = [a, b].map(|bits| self.number(bits));
        self.bits(match op {
            BinOp::Less => return (a < b).into(),
            BinOp::LessOrEqual => return (a <= b).into(),
            BinOp::Equal => return (a == b).into(),
            BinOp::Add => a + b,
            BinOp::Sub => a - b,
            BinOp::Mul => a * b,
            BinOp::Div => a / b,
            BinOp::Min => a.min(b),
            BinOp::Max => a.max(b),
            _ => unreachable!("floats have no {op:?}"),
        })
    }
}

fn on_words(op: BinOp, a: u32, b: u32) -> u32 {
    match op {
        BinOp::Add => a.wrapping_add(b),
        BinOp::Sub => a.wrapping_sub(b),
        BinOp::Mul => a.wrapping_mul(b),
        BinOp::Div => a / b,
        BinOp::Rem => a % b,
        BinOp::Min => a.min(b),
        BinOp::Max => a.max(b),
        BinOp::Less => (a < b).into(),
        BinOp::LessOrEqual => (a <= b).into(),
        BinOp::Equal => (a == b).into(),
        BinOp::And | BinOp::BitAnd => a & b,
        BinOp::Or | BinOp::BitOr => a | b,
        BinOp::BitXor => a ^ b,
        BinOp::ShiftLeft => a << b,
        BinOp::ShiftRight => a >> b,
        BinOp::InLane(_) => unreachable!("a GPU has no {op:?}"),
    }
}
