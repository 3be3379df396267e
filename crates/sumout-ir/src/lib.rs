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
mod affine;
mod carry;
mod compound;
mod data_terms;
mod dependence;
mod dims;
mod draws;
mod elementwise;
mod error_function;
mod eval;
pub mod external;
mod graph;
mod ids;
mod lags;
mod log_space;
mod logic;
mod logits;
mod lookup;
mod matrix;
mod mode;
mod needed;
mod nested_lookups;
mod node;
mod op;
mod polynomial;
mod precision;
mod print;
pub mod random;
mod redimension;
mod reduce;
mod rewrite;
mod sharded;
mod sharing;
mod sizes;
mod stirling;
mod substitution;
mod tables;
mod tangle;
mod tiled;
mod undefined;
mod unlikely;

pub use adjoint::gradients;
pub use affine::solve_affine;
pub use compound::lower_compounds;
pub use data_terms::separate_data_terms;
pub use dims::{Dims, Extent};
pub use eval::{Evaluator, Tensor};
pub use graph::Graph;
pub use ids::{DimId, InputId, NodeId};
pub use lags::{Shifted, shift_lags};
pub use logits::merge_logits;
pub use matrix::{MatrixKernels, lower_matrices};
pub use mode::Mode;
pub use needed::{Need, Needs};
pub use nested_lookups::merge_lookups;
pub use node::{Args, Input, Node, Origin, Role, Signature, Ty};
pub use op::{Binary, Compound, MatrixOp, Noise, Op, Reduction, Square, Time, Unary};
pub use precision::{Precision, rounding};
pub use redimension::Redimension;
pub use rewrite::Rewrite;
pub use sharded::{Numbering, Part};
pub use sizes::{Sizes, for_each_offset, row_major};
pub use substitution::Substitution;
pub use tangle::Tangle;
pub use tiled::{Reader, Tile, TiledEvaluator};
