//! Tensor graphs over named dimensions, with their simplification, adjoint and reference
//! evaluator. This crate knows neither probability nor devices.
//!
//! A node that lacks a dimension is constant along it, so nothing is ever expanded: a sum over a
//! missing dimension is a product with its size.
//!
//! ```
//! use sumout_ir::{Dims, Evaluator, Extent, Graph, Role, Sizes, Tensor, Ty, Unary, gradients};
//!
//! let mut graph = Graph::default();
//! let rows = graph.add_dim("rows", Extent::Fixed(2));
//! let (input, x) = graph.add_input("x", &[rows], Ty::Float, Role::Parameter);
//! let squares = graph.unary(Unary::Square, x);
//! let total = graph.sum(squares, &Dims::one(rows));
//! let slope = gradients(&mut graph, total, &[x])[0];
//!
//! let mut evaluator = Evaluator::new(Sizes::fixed(&graph));
//! evaluator.set(input, Tensor { dims: Dims::one(rows), values: vec![1.0, 3.0] });
//! assert_eq!(evaluator.run(&graph, &[slope])[0].values, [2.0, 6.0]);
//! ```

mod adjoint;
mod carry;
mod compound;
mod dims;
mod elementwise;
mod eval;
mod graph;
mod log_space;
mod lookup;
mod op;
mod print;
pub mod random;
mod reduce;
mod rewrite;
mod unlikely;

pub use adjoint::gradients;
pub use carry::Time;
pub use compound::lower_compounds;
pub use dims::{DimId, Dims, Extent, Sizes, for_each_offset, row_major};
pub use eval::{Evaluator, Tensor};
pub use graph::{Graph, Input, InputId, Node, NodeId, Origin, Role, Ty};
pub use op::{Binary, Compound, Noise, Op, Reduction, Unary};
pub use rewrite::Rewrite;

/// The floating-point type that a program runs in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// 32 bits, with long sums carried in 64.
    #[default]
    F32,
    /// 64 bits throughout.
    F64,
}
