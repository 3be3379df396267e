//! Stable text for snapshots and debugging.

use std::fmt::Write;

use crate::external::Part;
use crate::{DimId, Graph, MatrixOp, NodeId, Op};

impl Graph {
    /// The names of `dims`, separated by commas.
    pub fn dim_names(&self, dims: &[DimId]) -> String {
        dims.iter().map(|&dim| self.dim_name(dim)).collect::<Vec<_>>().join(", ")
    }

    /// The operation of `node`, without its arguments.
    pub fn describe(&self, node: NodeId) -> String {
        match &self[node].op {
            Op::Const(bits) => f64::from_bits(*bits).to_string(),
            Op::Size(dim) => format!("Size<{}>", self.dim_name(*dim)),
            Op::Iota(_) => "Iota".into(),
            Op::Input(input) => self.input(*input).name.to_string(),
            Op::Placeholder(_) => "Placeholder".into(),
            Op::Random(noise, _) => format!("{noise:?}"),
            Op::Unary(function) => format!("{function:?}"),
            Op::Compound(function) => format!("{function:?}"),
            Op::Binary(function) => format!("{function:?}"),
            op @ (Op::Select | Op::ToFloat | Op::Sealed | Op::Training) => format!("{op:?}"),
            Op::ToIndex(dim) => format!("ToIndex<{}>", self.dim_name(*dim)),
            Op::Reduce(reduction, over) => format!("{reduction:?}<{}>", self.dim_names(over)),
            Op::Contract(product, over) => format!("Sum{product:?}<{}>", self.dim_names(over)),
            Op::Rename { from, .. } => format!("Rename<{}>", self.dim_name(*from)),
            Op::Shift { from, .. } => format!("Shift<{}>", self.dim_name(*from)),
            Op::Gather(along) => format!("Gather<{}>", self.dim_names(along)),
            Op::Scatter { over, .. } => format!("Scatter<{}>", self.dim_names(over)),
            Op::Carry(time, _) => if time.backwards { "CarryBack" } else { "Carry" }.into(),
            Op::Affine(time, _) => if time.backwards { "AffineBack" } else { "Affine" }.into(),
            Op::Matrix(function, square) => {
                let name: &str = match function {
                    MatrixOp::Cholesky => "Cholesky",
                    MatrixOp::Solve { transposed: false } => "Solve",
                    MatrixOp::Solve { transposed: true } => "SolveTransposed",
                    MatrixOp::Invert => "Invert",
                    MatrixOp::InvertProduct => "InvertProduct",
                };
                format!("{name}<{}>", self.dim_name(square.rows))
            }
            Op::External(external, Part::Output(at)) => format!("Output<{} {at}>", external.name),
            Op::External(external, Part::Gradient(at, _)) => {
                format!("Gradient<{} {at}>", external.name)
            }
            Op::AddInto(input) => format!("AddInto<{}>", self.input(*input).name),
            Op::Store(input) => format!("Store<{}>", self.input(*input).name),
        }
    }

    /// One line for each operation that `roots` need.
    pub fn listing(&self, roots: &[NodeId]) -> String {
        let mut lines = self.cone(roots);
        lines.retain(|&node| !matches!(self[node].op, Op::Const(_) | Op::Input(_)));
        let name = |node: &NodeId| match lines.binary_search(node) {
            Ok(line) => format!("%{line}"),
            Err(_) => self.describe(*node),
        };
        let mut text = String::new();
        for node in &lines {
            let args: Vec<String> = self.sources(*node).map(|arg| name(&arg)).collect();
            let dims = self.dim_names(&self[*node].dims);
            let op = self.describe(*node);
            writeln!(text, "{} [{dims}] = {op}({})", name(node), args.join(", "))
                .expect("a string grows");
        }
        text
    }
}
