//! Products in which zero wins over infinity and NaN. The exact one takes five instructions. A plain
//! product takes one, and has the same value unless it is NaN, so a loop may take that, and run
//! again exactly if a NaN turns up.

use sumout_ir::{Binary, Op, Unary};
use sumout_ssa::{BinOp, Builder, Val};

#[derive(Default)]
pub struct Products {
    /// If products are plain: values of which one is NaN if any plain product was.
    witnesses: Option<Vec<Val>>,
}

impl Products {
    pub fn plain() -> Self {
        Self { witnesses: Some(Vec::new()) }
    }

    /// Its witnesses, apart from those that the caller `watches` anyway.
    pub fn witnesses(self, watched: &[Val]) -> Vec<Val> {
        let mut witnesses: Vec<Val> = self.witnesses.unwrap_or_default();
        witnesses.retain(|witness| !watched.contains(witness));
        witnesses
    }

    /// Notes that `result` is NaN if any of `operands` is, so that it can stand for them.
    fn pass_on(&mut self, operands: &[Val], result: Val, is_plain_product: bool) -> Val {
        if let Some(witnesses) = &mut self.witnesses {
            let before: usize = witnesses.len();
            witnesses.retain(|witness| !operands.contains(witness));
            if (is_plain_product || witnesses.len() < before) && !witnesses.contains(&result) {
                witnesses.push(result);
            }
        }
        result
    }

    /// See [`Builder::pointwise`].
    pub fn pointwise(&mut self, builder: &mut Builder, op: &Op, args: &[Val]) -> Val {
        if *op == Op::Binary(Binary::MulOrZero) && self.witnesses.is_some() {
            // Adding 0 gives a product of 0 the sign that it has in the exact form.
            let zero: Val = builder.float(0.0);
            let product: Val = builder.mul_add(args[0], args[1], zero);
            return self.pass_on(args, product, true);
        }
        let result: Val = builder.pointwise(op, args).expect("it acts element by element");
        match op {
            Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div)
            | Op::Unary(Unary::Neg | Unary::Square) => self.pass_on(args, result, false),
            _ => result,
        }
    }

    /// The `product` of two factors, added to `total` if there is one, and rounded once.
    pub fn multiply_and_add(
        &mut self,
        builder: &mut Builder,
        product: Binary,
        mut factors: [Val; 2],
        total: Option<Val>,
    ) -> Val {
        let lets_zero_win: bool = product == Binary::MulOrZero;
        if lets_zero_win && self.witnesses.is_none() {
            let [a, b]: [Val; 2] = factors;
            factors = [zero_where(builder, b, a), zero_where(builder, a, b)];
        }
        let [a, b]: [Val; 2] = factors;
        let sum: Val = match total {
            Some(total) => builder.mul_add(a, b, total),
            None => builder.bin_op(BinOp::Mul, a, b),
        };
        self.pass_on(&[a, b, total.unwrap_or(a)], sum, lets_zero_win)
    }
}

/// `x`, but 0 wherever `factor` is.
fn zero_where(builder: &mut Builder, factor: Val, x: Val) -> Val {
    let zero: Val = builder.float(0.0);
    let is_zero: Val = builder.bin_op(BinOp::Equal, factor, zero);
    builder.select(is_zero, zero, x)
}
