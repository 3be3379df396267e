//! Turns each recurrence of one number that is linear in that number into an [`Op::Affine`]. Its
//! coefficients are then computed for all steps at once, and several steps can be taken as one. The
//! adjoint of any recurrence of one number is such a recurrence.
//!
//! ```text
//! before   c[time] = Carry(start, next: x + c × a × b)
//! after    c[time] = Affine(start, a × b, x)
//! ```
//!
//! Multiplying out a sum, as in c + a (y - c), rounds 1 - a the same way at each step, and so
//! shifts the level that c settles at. In f32 that is done for adjoints only.

use rustc_hash::FxHashMap;

use crate::{Binary, Dims, Graph, NodeId, Op, Precision, Rewrite, Shifted, Time, Ty, Unary};

/// Several rows side by side gain nothing from it unless they are this long.
const FEWEST_STEPS_OF_ROWS: f64 = 256.0;

/// `roots` with such operations in place of their carries, or `None` if they have none to replace.
/// An operation may have further dimensions, if those span fewer than `enough_rows`.
pub fn solve_affine(
    graph: &mut Graph,
    roots: &[NodeId],
    precision: Precision,
    enough_rows: usize,
) -> Option<Shifted> {
    graph.carries().next()?;
    let cycles = graph.components(roots).into_iter().rev();
    let is_narrow = |cycle: &Cycle| {
        let rows: Dims = graph[cycle.members[0]].dims.without(&[cycle.time.dim]);
        let is_long: bool = graph.typical_count(&[cycle.time.dim]) >= FEWEST_STEPS_OF_ROWS;
        rows.is_empty() || (is_long && graph.typical_count(&rows) < enough_rows as f64)
    };
    let cycles = cycles.filter_map(|own| Cycle::new(graph, own, precision));
    let cycles: Vec<Cycle> = cycles.filter(is_narrow).collect();
    if cycles.is_empty() {
        return None;
    }
    let mut carries: Vec<NodeId> = cycles.iter().map(|cycle| cycle.members[0]).collect();
    carries.sort_unstable();
    let is_replaced = |node: NodeId| carries.binary_search(&node).is_ok();
    let mut rewrite: Rewrite = Rewrite::above(graph, &graph.cone(roots), is_replaced);
    let outer = graph.origin.clone();
    for cycle in &cycles {
        let solved: NodeId = cycle.solve(graph, &mut rewrite);
        rewrite.replace(cycle.members[0], solved);
    }
    graph.origin = outer;
    let times: Dims = cycles.iter().map(|cycle| cycle.time.dim).collect();
    Some(Shifted { roots: roots.iter().map(|&root| rewrite.apply(graph, root)).collect(), times })
}

/// A carry, and the nodes through which it depends on itself.
struct Cycle {
    /// In the order of the graph, so the carry is the first.
    members: Vec<NodeId>,
    time: Time,
    /// How its factors multiply.
    product: Binary,
}

/// A value as slope × carry + offset.
#[derive(Clone, Copy)]
struct Line {
    slope: NodeId,
    offset: NodeId,
}

impl Cycle {
    /// `members` as a cycle, if each of its numbers is linear in itself alone.
    fn new(graph: &Graph, mut members: Vec<NodeId>, precision: Precision) -> Option<Self> {
        members.sort_unstable();
        let [carry, _, ..] = members[..] else { return None };
        let time: Time = graph.direction(carry)?;
        if graph[carry].ty != Ty::Float {
            return None;
        }
        let may_multiply_out: bool = precision == Precision::F64 || graph.origin_of(carry).adjoint;
        // Whether each member so far has a term without the carry.
        let mut has_offset: FxHashMap<NodeId, bool> = [(carry, false)].into_iter().collect();
        let mut products: Vec<Binary> = Vec::new();
        for &member in &members[1..] {
            let node = &graph[member];
            let linear: Vec<Option<bool>> =
                node.args.iter().map(|arg| has_offset.get(arg).copied()).collect();
            let (own_offset, multiplies_out) = match (&node.op, &linear[..]) {
                (Op::Unary(Unary::Neg), &[Some(offset)]) => (offset, false),
                (Op::Binary(Binary::Add | Binary::Sub), &[Some(a), Some(b)]) => (a || b, true),
                (Op::Binary(Binary::Add | Binary::Sub), _) => (true, false),
                (
                    &Op::Binary(function @ (Binary::Mul | Binary::MulOrZero)),
                    &[Some(offset), None] | &[None, Some(offset)],
                )
                | (&Op::Binary(function @ Binary::Div), &[Some(offset), None]) => {
                    let is_ordinary =
                        |&arg: &NodeId| graph.as_constant(arg).is_some_and(f64::is_normal);
                    products.extend((!node.args.iter().any(is_ordinary)).then_some(function));
                    (offset, offset)
                }
                (Op::Select, &[None, Some(a), Some(b)]) => (a || b, false),
                (Op::Select, &[None, _, _]) => {
                    // Starting afresh is a slope of 0, which must beat an infinite carry.
                    products.push(Binary::MulOrZero);
                    (true, false)
                }
                _ => return None,
            };
            if (multiplies_out && !may_multiply_out) || node.dims != graph[carry].dims {
                return None;
            }
            has_offset.insert(member, own_offset);
        }
        let zero_wins = |product: &Binary| *product == Binary::MulOrZero;
        let product: Binary = match products.iter().filter(|own| zero_wins(own)).count() {
            0 => Binary::Mul,
            count if count == products.len() => Binary::MulOrZero,
            _ => return None,
        };
        Some(Self { members, time, product })
    }

    /// The carry as one operation, on what `rewrite` makes of the nodes that the cycle reads.
    fn solve(&self, graph: &mut Graph, rewrite: &mut Rewrite) -> NodeId {
        let carry: NodeId = self.members[0];
        let zero: NodeId = graph.constant(0.0);
        let mut lines: FxHashMap<NodeId, Line> = FxHashMap::default();
        lines.insert(carry, Line { slope: graph.constant(1.0), offset: zero });
        for &member in &self.members[1..] {
            let node = graph[member].clone();
            let mut line_of = |arg: &NodeId| match lines.get(arg) {
                Some(&line) => line,
                None => Line { slope: zero, offset: rewrite.apply(graph, *arg) },
            };
            let args: Vec<Line> = node.args.iter().map(&mut line_of).collect();
            graph.origin = graph.origin_of(member).clone();
            // The argument that scales the others, or chooses between them.
            let fixed: Option<usize> = match node.op {
                Op::Unary(_) | Op::Binary(Binary::Add | Binary::Sub) => None,
                _ => node.args.iter().position(|arg| !lines.contains_key(arg)),
            };
            let mut apply = |part: fn(&Line) -> NodeId| {
                let mut parts: Vec<NodeId> = args.iter().map(part).collect();
                let mut others = (0..parts.len()).filter(|&slot| Some(slot) != fixed);
                if others.all(|slot| parts[slot] == zero) {
                    return zero;
                }
                if let Some(slot) = fixed {
                    parts[slot] = args[slot].offset;
                }
                graph.apply(&node.op, &parts)
            };
            let line = Line { slope: apply(|line| line.slope), offset: apply(|line| line.offset) };
            lines.insert(member, line);
        }
        let Line { slope, offset } = lines[&graph.next_of(carry).expect("a cycle is closed")];
        let start: NodeId = rewrite.apply(graph, graph[carry].args[0]);
        graph.origin = graph.origin_of(carry).clone();
        graph.affine(self.time, self.product, &[start, slope, offset])
    }
}

impl Graph {
    /// See [`Op::Affine`].
    pub(crate) fn affine(&mut self, time: Time, product: Binary, args: &[NodeId]) -> NodeId {
        let dims: Dims = self.dims_of(args).union(&[time.dim]);
        self.intern(Op::Affine(time, product), args, dims, Ty::Float)
    }
}
