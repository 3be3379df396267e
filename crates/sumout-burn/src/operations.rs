//! Each operation of the graph in terms of Burn's.

use burn_tensor::backend::Backend;
use burn_tensor::{ElementConversion, IndexingUpdateOp, Int, Tensor};
use sumout_ir::{Binary, DimId, Reduction, Ty, Unary};

use crate::flat::{Axes, Elements, Factory, Flat, count, either_kind};

/// Sums run this many terms at a time, which keeps their rounding small on any backend.
const BLOCK: usize = 256;

/// The sum of each row.
fn blocked_sum<B: Backend>(x: Tensor<B, 2>) -> Tensor<B, 2> {
    let [rows, len] = x.dims();
    if len < 2 * BLOCK {
        return x.sum_dim(1);
    }
    let whole = len / BLOCK * BLOCK;
    let blocks = x.clone().narrow(1, 0, whole).reshape([rows * (len / BLOCK), BLOCK]);
    let blocks = blocked_sum(blocks.sum_dim(1).reshape([rows, len / BLOCK]));
    if whole == len { blocks } else { blocks + x.narrow(1, whole, len - whole).sum_dim(1) }
}

fn numbers<B: Backend>(axes: Axes, numbers: Tensor<B, 1>) -> Flat<B> {
    Flat { axes, elements: Elements::Numbers(numbers) }
}

impl<B: Backend> Factory<B> {
    pub fn unary(&self, function: Unary, x: Tensor<B, 1>) -> Tensor<B, 1> {
        match function {
            Unary::Neg => -x,
            Unary::Abs => x.abs(),
            Unary::Square => x.clone() * x,
            Unary::Sqrt => x.sqrt(),
            Unary::Exp => x.exp(),
            Unary::Log => x.log(),
            Unary::Log1p | Unary::Log1pOfFraction => x.log1p(),
            Unary::Tanh => x.tanh(),
            Unary::Sigmoid => ((-x).exp() + 1.0).recip(),
            Unary::Floor => x.floor(),
            Unary::FiniteOrZero => x.clone().mask_fill(x.is_finite().bool_not(), 0.0),
            Unary::Not => -x + 1.0,
        }
    }

    pub fn binary(&self, function: Binary, a: Tensor<B, 1>, b: Tensor<B, 1>) -> Tensor<B, 1> {
        match function {
            Binary::Add => a + b,
            Binary::Sub => a - b,
            Binary::Mul | Binary::And => a * b,
            Binary::MulOrZero => {
                (a.clone() * b.clone()).mask_fill(a.equal_elem(0.0).bool_or(b.equal_elem(0.0)), 0.0)
            }
            Binary::Div => a / b,
            Binary::Max | Binary::Or => {
                b.clone().mask_where(a.clone().greater(b).bool_or(a.clone().is_nan()), a)
            }
            Binary::Less => self.numbers_of(a.lower(b)),
            Binary::LessOrEqual => self.numbers_of(a.lower_equal(b)),
            Binary::Equal => self.numbers_of(a.equal(b)),
        }
    }

    pub fn select(&self, condition: Tensor<B, 1>, yes: Flat<B>, no: Flat<B>) -> Elements<B> {
        let fails = condition.equal_elem(0.0);
        match yes.elements {
            Elements::Indices(yes) => Elements::Indices(yes.mask_where(fails, no.indices())),
            _ => Elements::Numbers(yes.numbers().mask_where(fails, no.numbers())),
        }
    }

    pub fn to_index(&self, x: Tensor<B, 1>, size: usize) -> Tensor<B, 1, Int> {
        let last = size.saturating_sub(1);
        x.clone().mask_fill(x.is_nan(), 0.0).clamp(0.0, last as f64).int().clamp(0, last as i64)
    }

    /// Reduces `x` to `kept`; `over` are its other axes.
    pub fn reduce(
        &self,
        reduction: Reduction,
        x: Flat<B>,
        kept: Axes,
        over: &[(DimId, usize)],
    ) -> Flat<B> {
        let rows =
            x.broadcast(&[&kept, over].concat()).numbers().reshape([count(&kept), count(over)]);
        let reduced = match reduction {
            Reduction::Sum => blocked_sum(rows),
            Reduction::Max => {
                let missing = rows.clone().is_nan();
                // Burn's GPU backends start from the lowest finite number.
                let is_above = rows.clone().greater_elem(f64::NEG_INFINITY).any_dim(1);
                rows.mask_fill(missing.clone(), 0.0)
                    .max_dim(1)
                    .mask_fill(is_above.bool_not(), f64::NEG_INFINITY)
                    .mask_fill(missing.any_dim(1), f64::NAN)
            }
        };
        numbers(kept, reduced.reshape([-1]))
    }

    /// Sums `product(a, b)` over `over`, as a batch of matrix products.
    pub fn contract(
        &self,
        product: Binary,
        a: Flat<B>,
        b: Flat<B>,
        kept: Axes,
        over: &[(DimId, usize)],
    ) -> Flat<B> {
        let part = |in_a: bool, in_b: bool| -> Axes {
            kept.iter()
                .copied()
                .filter(|axis| {
                    a.position(axis.0).is_some() == in_a && b.position(axis.0).is_some() == in_b
                })
                .collect()
        };
        let batch = part(true, true);
        let left = part(true, false);
        let right = part(false, true);
        if count(&left) > 1 && count(&right) > 1 {
            let matrices = |x: &Flat<B>, rows: &[(DimId, usize)], columns: &[(DimId, usize)]| {
                x.clone().broadcast(&[&batch, rows, columns].concat()).numbers().reshape([
                    count(&batch),
                    count(rows),
                    count(columns),
                ])
            };
            let result = matrices(&a, &left, over).matmul(matrices(&b, over, &right));
            // Only a product with NaN in it can differ from one in which zero wins.
            if product == Binary::Mul || !result.clone().is_nan().any().into_scalar().elem::<bool>()
            {
                return numbers([batch, left, right].concat(), result.reshape([-1]))
                    .broadcast(&kept);
            }
        }
        let all = [&kept, over].concat();
        let terms = self.binary(product, a.broadcast(&all).numbers(), b.broadcast(&all).numbers());
        self.reduce(Reduction::Sum, numbers(all, terms), kept, over)
    }

    /// For each element of `space`, its offset in `table`, which `indices` pick from along `along`.
    fn offsets(
        &self,
        table: &[(DimId, usize)],
        along: &[DimId],
        indices: &[Flat<B>],
        space: &[(DimId, usize)],
    ) -> Tensor<B, 1, Int> {
        let mut offsets = Tensor::zeros([count(space)], &self.device);
        for &(dim, size) in table {
            let positions = match along.iter().position(|&other| other == dim) {
                Some(slot) => indices[slot].clone(),
                None => self.counting(dim, 0, size),
            };
            offsets = offsets * size as i64 + positions.broadcast(space).indices();
        }
        offsets
    }

    pub fn gather(
        &self,
        table: Flat<B>,
        along: &[DimId],
        indices: &[Flat<B>],
        space: Axes,
    ) -> Flat<B> {
        let offsets = self.offsets(&table.axes, along, indices, &space);
        Flat {
            axes: space,
            elements: either_kind!(table.elements, |table| table.select(0, offsets)),
        }
    }

    pub fn scatter(
        &self,
        value: Flat<B>,
        into: &[DimId],
        indices: &[Flat<B>],
        space: &[(DimId, usize)],
        table: Axes,
    ) -> Flat<B> {
        let offsets = self.offsets(&table, into, indices, space);
        let zeros = self.filled(table.clone(), Ty::Float, 0.0).numbers();
        numbers(
            table,
            zeros.select_assign(
                0,
                offsets,
                value.broadcast(space).numbers(),
                IndexingUpdateOp::Add,
            ),
        )
    }
}
