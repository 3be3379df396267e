//! Scalar programs in single-assignment form, and each operation of the graph as such a program.
//!
//! A program says what one *lane* does: a thread of a GPU's workgroup, or an element of a CPU's
//! vector. The GPU executor and the CPU's code generator both write their kernels with a
//! [`Builder`], so an operation's formula is written once for the two.
//!
//! ```
//! use sumout_ir::{Precision, Unary};
//! use sumout_ssa::{Builder, Kind, Math, UnOp};
//!
//! let mut builder = Builder::new(Precision::F32, Math::Cpu);
//! let lane = builder.lane();
//! let x = builder.convert(UnOp::Cast, lane, Kind::Float);
//! let first = builder.unary(Unary::Sigmoid, x);
//! assert_eq!(builder.unary(Unary::Sigmoid, x), first, "equal expressions are shared");
//! ```

mod builder;
pub mod elementary;
mod program;

pub use builder::{Builder, Math};
pub use program::{
    Access, Argument, BinOp, Carried, Expr, Kind, Memory, Program, QUAD, Statement, UnOp, Val,
};
