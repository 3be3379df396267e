//! The expressions whose value is known without computing them.

use super::Builder;
use crate::program::{BinOp, Expr, Kind, UnOp, Val};

impl Builder {
    pub(super) fn fold(&mut self, op: BinOp, a: Val, b: Val) -> Option<Val> {
        match self.kind(a) {
            Kind::Word | Kind::Offset => self.fold_integers(op, a, b),
            Kind::Bool => self.fold_bools(op, a, b),
            Kind::Float if op == BinOp::Equal => self.fold_equality(a, b),
            Kind::Float | Kind::Cell => None,
        }
    }

    pub(super) fn fold_conversion(&mut self, x: Val, kind: Kind) -> Option<Val> {
        if self.kind(x) == kind {
            return Some(x);
        }
        let integer: usize = self.as_integer(x)?;
        matches!(kind, Kind::Word | Kind::Offset).then(|| self.integer(integer, kind))
    }

    fn as_integer(&self, val: Val) -> Option<usize> {
        self.as_offset(val).or(self.as_word(val).map(|word| word as usize))
    }

    fn fold_integers(&mut self, op: BinOp, a: Val, b: Val) -> Option<Val> {
        let integer: usize = match (op, self.as_integer(a), self.as_integer(b)) {
            (BinOp::Add, Some(a), Some(b)) => a.wrapping_add(b),
            (BinOp::Sub, Some(a), Some(b)) => a.wrapping_sub(b),
            (BinOp::Mul, Some(a), Some(b)) => a.wrapping_mul(b),
            (BinOp::Div, Some(a), Some(b)) => a / b,
            (BinOp::Rem, Some(a), Some(b)) => a % b,
            (BinOp::Max, Some(a), Some(b)) => a.max(b),
            (BinOp::Min, Some(a), Some(b)) => a.min(b),
            (BinOp::Rem, _, Some(1)) => 0,
            (BinOp::Less, Some(a), Some(b)) => return Some(self.flag(a < b)),
            (BinOp::Equal, Some(a), Some(b)) => return Some(self.flag(a == b)),
            (BinOp::Add | BinOp::Sub, _, Some(0))
            | (BinOp::Mul | BinOp::Div, _, Some(1))
            | (BinOp::Mul | BinOp::Min, Some(0), _) => return Some(a),
            (BinOp::Add, Some(0), _) | (BinOp::Mul, _, Some(0)) => return Some(b),
            _ => return None,
        };
        Some(self.integer(integer, self.kind(a)))
    }

    fn fold_bools(&self, op: BinOp, a: Val, b: Val) -> Option<Val> {
        match (op, self.as_bool(a), self.as_bool(b)) {
            (BinOp::And, Some(true), _) | (BinOp::Or, Some(false), _) => Some(b),
            (BinOp::And, _, Some(true)) | (BinOp::Or, _, Some(false)) => Some(a),
            _ => None,
        }
    }

    /// The graph keeps a bool as 1 or 0, and comparing that with 0 gives the bool back.
    fn fold_equality(&mut self, a: Val, b: Val) -> Option<Val> {
        let second: f64 = self.as_float(b)?;
        if let Some(first) = self.as_float(a) {
            return Some(self.flag(first == second));
        }
        let Expr::Select(condition, yes, no) = self.expr(a) else { return None };
        match [self.as_float(yes)? == second, self.as_float(no)? == second] {
            [true, false] => Some(condition),
            [false, true] => Some(self.un_op(UnOp::Not, condition)),
            _ => None,
        }
    }
}
