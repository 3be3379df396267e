//! Finds where a model compares a position in time with its row's length, however it writes that.
//!
//! ```text
//! earlier < lengths        lengths - 1 >= time        is padding or not, so a forecast moves it
//! time == lengths - 1      time < lengths / 2         marks a fitted step, which stays
//! ```

use sumout_ir::{Binary, DimId, Graph, NodeId, Op, Unary};

/// Longer arithmetic is no way to write a mask.
const DEEPEST: usize = 8;

/// A comparison of a position with a length.
#[derive(Clone, Copy, Debug)]
pub struct EndTest {
    /// The condition.
    pub node: NodeId,
    /// Whether it changes just where the padding starts.
    pub finds_padding: bool,
}

/// A number that is linear in a position and a length.
#[derive(Clone, Copy, Default)]
struct Linear {
    position: f64,
    length: f64,
    constant: f64,
}

impl Linear {
    fn plus(self, factor: f64, other: Self) -> Self {
        Self {
            position: self.position + factor * other.position,
            length: self.length + factor * other.length,
            constant: self.constant + factor * other.constant,
        }
    }
}

struct Reader<'a> {
    graph: &'a Graph,
    time: DimId,
    lengths: &'a [NodeId],
}

impl Reader<'_> {
    fn linear(&self, node: NodeId, depth: usize) -> Option<Linear> {
        let zero = Linear::default();
        if self.lengths.contains(&node) {
            return Some(Linear { length: 1.0, ..zero });
        }
        if let Some(constant) = self.graph.as_constant(node) {
            return Some(Linear { constant, ..zero });
        }
        let arg = |at: usize| self.linear(self.graph[node].args[at], depth.checked_sub(1)?);
        let number = |at: usize| self.graph.as_constant(self.graph[node].args[at]);
        match self.graph[node].op {
            Op::Iota(dim) if self.graph.root(dim) == self.time => {
                Some(Linear { position: 1.0, ..zero })
            }
            Op::ToFloat | Op::Rename { .. } => arg(0),
            Op::Unary(Unary::Neg) => Some(zero.plus(-1.0, arg(0)?)),
            Op::Binary(Binary::Add) => Some(arg(0)?.plus(1.0, arg(1)?)),
            Op::Binary(Binary::Sub) => Some(arg(0)?.plus(-1.0, arg(1)?)),
            Op::Binary(Binary::Div) => Some(zero.plus(number(1)?.recip(), arg(0)?)),
            Op::Binary(Binary::Mul) => match number(0) {
                Some(factor) => Some(zero.plus(factor, arg(1)?)),
                None => Some(zero.plus(number(1)?, arg(0)?)),
            },
            _ => None,
        }
    }

    fn end_test(&self, node: NodeId) -> Option<EndTest> {
        let Op::Binary(comparison @ (Binary::Less | Binary::LessOrEqual | Binary::Equal)) =
            self.graph[node].op
        else {
            return None;
        };
        let side = |at: usize| self.linear(self.graph[node].args[at], DEEPEST);
        let gap: Linear = side(0)?.plus(-1.0, side(1)?);
        if gap.position == 0.0 || gap.length == 0.0 {
            return None;
        }
        let past_the_end = |steps: f64| comparison.apply(gap.position * steps + gap.constant, 0.0);
        let finds_padding: bool = comparison != Binary::Equal
            && gap.position == -gap.length
            && past_the_end(-1.0) != past_the_end(0.0);
        Some(EndTest { node, finds_padding })
    }
}

/// Those among `nodes` that compare a position along `time`, or an alias, with one of `lengths`.
pub fn end_tests(graph: &Graph, nodes: &[NodeId], time: DimId, lengths: &[NodeId]) -> Vec<EndTest> {
    let reader = Reader { graph, time, lengths };
    nodes.iter().filter_map(|&node| reader.end_test(node)).collect()
}
