//! Runs a formula of [`crate::elementary`] on a program's values, which writes it into the program.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Sub};

use super::Builder;
use crate::elementary::Arithmetic;
use crate::program::{BinOp, Expr, Kind, UnOp, Val};

/// A value together with its builder.
#[derive(Clone, Copy)]
pub(super) struct Symbol<'a, 'b> {
    builder: &'a RefCell<&'b mut Builder>,
    val: Val,
}

impl Builder {
    pub(super) fn trace<const N: usize>(
        &mut self,
        args: [Val; N],
        formula: impl for<'a, 'b> FnOnce([Symbol<'a, 'b>; N]) -> Symbol<'a, 'b>,
    ) -> Val {
        let builder: RefCell<&mut Self> = RefCell::new(self);
        formula(args.map(|val| Symbol { builder: &builder, val })).val
    }
}

impl Symbol<'_, '_> {
    fn then(self, write: impl FnOnce(&mut Builder) -> Val) -> Self {
        Self { val: write(&mut self.builder.borrow_mut()), ..self }
    }

    fn with(self, op: BinOp, other: Self) -> Self {
        self.then(|builder| builder.bin_op(op, self.val, other.val))
    }

    /// Applies each operation, with its constant, to the bits.
    fn on_bits(self, steps: &[(BinOp, u64)]) -> Self {
        self.then(|builder| {
            let mut bits: Val = builder.convert(UnOp::Bits, self.val, Kind::Cell);
            for &(op, constant) in steps {
                let constant: Val = builder.pure(Expr::Cell(constant), Kind::Cell, &[]);
                bits = builder.bin_op(op, bits, constant);
            }
            builder.convert(UnOp::Bits, bits, Kind::Float)
        })
    }

    fn bits_of(self, number: f64) -> u64 {
        if self.is_f32() { (number as f32).to_bits().into() } else { number.to_bits() }
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Symbol<'_, '_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.with(BinOp::$operator, other)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Arithmetic for Symbol<'_, '_> {
    type Mask = Self;

    fn is_f32(self) -> bool {
        !self.builder.borrow().program.is_f64
    }

    fn number(self, value: f64) -> Self {
        self.then(|builder| builder.float(value))
    }

    fn mul_add(self, b: Self, c: Self) -> Self {
        self.then(|builder| builder.mul_add(self.val, b.val, c.val))
    }

    fn greater_or_other(self, other: Self) -> Self {
        self.with(BinOp::Max, other)
    }

    fn lesser_or_other(self, other: Self) -> Self {
        self.with(BinOp::Min, other)
    }

    fn less(self, other: Self) -> Self {
        self.with(BinOp::Less, other)
    }

    fn equal(self, other: Self) -> Self {
        self.with(BinOp::Equal, other)
    }

    fn select(mask: Self, yes: Self, no: Self) -> Self {
        mask.then(|builder| builder.select(mask.val, yes.val, no.val))
    }

    fn low_bits_as_exponent(self) -> Self {
        self.on_bits(&[(BinOp::ShiftLeft, self.mantissa_bits().into())])
    }

    fn centred_mantissa(self) -> Self {
        let floor: u64 = self.bits_of(std::f64::consts::FRAC_1_SQRT_2);
        let lift: u64 = self.bits_of(1.0) - floor;
        let mantissa: u64 = (1 << self.mantissa_bits()) - 1;
        self.on_bits(&[(BinOp::Add, lift), (BinOp::BitAnd, mantissa), (BinOp::Add, floor)])
    }

    fn centred_exponent(self) -> Self {
        let lift: u64 = self.bits_of(1.0) - self.bits_of(std::f64::consts::FRAC_1_SQRT_2);
        let shift: u64 = self.mantissa_bits().into();
        let whole: u64 = self.bits_of((1u64 << shift) as f64);
        self.on_bits(&[(BinOp::Add, lift), (BinOp::ShiftRight, shift), (BinOp::BitOr, whole)])
    }
}
