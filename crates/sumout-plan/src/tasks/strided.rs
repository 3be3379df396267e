//! Recognises a lookup whose positions advance evenly, such as the patches of a convolution. Its
//! elements already lie in its table, at other strides.
//!
//! ```text
//! x[2 i + tap]   is x with the stride 2 along i, and 1 along tap
//! ```

use sumout_ir::{Binary, DimId, Graph, NodeId, Op};

use crate::plan::View;

/// Positions are computed as numbers, of which f32 holds this many exactly.
const EXACT: usize = 1 << f32::MANTISSA_DIGITS;
/// How many operations deep an index is followed.
const DEEPEST_INDEX: usize = 8;

/// `first`, plus so many times the position along each of some dimensions.
#[derive(Default)]
struct Positions {
    first: usize,
    steps: Vec<(DimId, usize)>,
}

impl Positions {
    /// `node` in this form. No term is negative, so no partial sum exceeds the last position.
    fn of(graph: &Graph, node: NodeId, depth: usize) -> Option<Self> {
        let args: &[NodeId] = &graph[node].args;
        let of_arg = |slot: usize| Self::of(graph, args[slot], depth.checked_sub(1)?);
        match graph[node].op {
            Op::Const(_) => Some(Self { first: whole(graph, node)?, ..Self::default() }),
            Op::Iota(dim) => Some(Self { first: 0, steps: vec![(dim, 1)] }),
            Op::ToFloat => of_arg(0),
            Op::Binary(Binary::Add) => {
                let left: Self = of_arg(0)?;
                let right: Self = of_arg(1)?;
                let first: usize = left.first.checked_add(right.first)?;
                Some(Self { first, steps: [left.steps, right.steps].concat() })
            }
            Op::Binary(Binary::Mul) => {
                let slot: usize = usize::from(whole(graph, args[0]).is_none());
                of_arg(1 - slot)?.times(whole(graph, args[slot]).filter(|&factor| factor > 0)?)
            }
            _ => None,
        }
    }

    fn times(mut self, factor: usize) -> Option<Self> {
        self.first = self.first.checked_mul(factor)?;
        for (_, step) in &mut self.steps {
            *step = step.checked_mul(factor)?;
        }
        Some(self)
    }

    /// The largest, if the data cannot change it.
    fn last(&self, graph: &Graph) -> Option<usize> {
        self.steps.iter().try_fold(self.first, |last, &(dim, step)| {
            last.checked_add(graph.fixed_size(dim)?.checked_sub(1)?.checked_mul(step)?)
        })
    }
}

fn whole(graph: &Graph, node: NodeId) -> Option<usize> {
    let is_whole = |number: &f64| number.fract() == 0.0 && (0.0..EXACT as f64).contains(number);
    graph.as_constant(node).filter(is_whole).map(|number| number as usize)
}

/// Such a lookup, as the positions along each dimension that it looks up.
pub(crate) struct Strided(Vec<(DimId, Positions)>);

impl Strided {
    /// `node` as one, if none of its indices is ever clamped.
    pub fn of(graph: &Graph, node: NodeId) -> Option<Self> {
        let Op::Gather(along) = &graph[node].op else { return None };
        let pick = |(&dim, &index): (&DimId, &NodeId)| {
            let is_converted: bool = graph[index].op == Op::ToIndex(dim);
            let number: NodeId = if is_converted { graph[index].args[0] } else { index };
            let positions: Positions = Positions::of(graph, number, DEEPEST_INDEX)?;
            (positions.last(graph)? < graph.fixed_size(dim)?.min(EXACT)).then_some((dim, positions))
        };
        along.iter().zip(&graph[node].args[1..]).map(pick).collect::<Option<_>>().map(Self)
    }

    /// The lookup's elements, given a view of all of its `table`.
    pub fn view(&self, table: &View) -> View {
        let mut view: View = table.clone();
        view.layout.axes.retain(|(own, _)| self.0.iter().all(|(dim, _)| dim != own));
        for (dim, positions) in &self.0 {
            let stride: usize = table.layout.stride(*dim);
            let skipped: usize = positions.first.saturating_mul(stride);
            view.start = view.start.saturating_add(skipped);
            view.layout.len = view.layout.len.saturating_sub(skipped);
            for &(along, step) in &positions.steps {
                let total: usize =
                    step.saturating_mul(stride).saturating_add(view.layout.stride(along));
                view.layout.axes.retain(|(own, _)| *own != along);
                view.layout.axes.push((along, total));
            }
        }
        view.layout.axes.sort_by_key(|&(_, stride)| std::cmp::Reverse(stride));
        view
    }
}
