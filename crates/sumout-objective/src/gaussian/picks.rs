//! A coefficient of a vector that is 0 but at a few positions, as that of a crossed effect is. Its
//! sums are scatters and its products are lookups, so the zeros cost nothing.
//!
//! ```text
//! (skill at home - skill at away) × x   picks x at home, and -x at away
//! ```

use sumout_ir::{Binary, DimId, Dims, Graph, NodeId, Op, Unary};

use super::parts::{at_position, combinations};
use super::place::Place;

/// The sums of a coefficient take the square of its picks.
const MOST_PICKS: usize = 6;
/// How many operations may lie above a pick.
const DEEPEST: u32 = 16;

/// One term of a coefficient.
#[derive(Clone, Copy)]
pub struct Pick {
    pub factor: NodeId,
    /// Where along the vector it lies, as a number. A term that is not sparse has none.
    position: Option<NodeId>,
}

impl Pick {
    /// All of `coefficient`, as it is.
    pub fn whole(coefficient: NodeId) -> Self {
        Self { factor: coefficient, position: None }
    }

    /// `place`, which then also reads the position of this along `side`, the vector's dimension.
    pub fn extend(&self, graph: &mut Graph, place: &Place, side: &Dims) -> Place {
        let mut place: Place = place.clone();
        place.0.extend(self.position.map(|own| (side[0], graph.to_index(own, side[0]))));
        place
    }
}

/// The terms of `coefficient`, if it has few along `side` and the data fix where.
pub fn picks(graph: &mut Graph, coefficient: NodeId, side: &Dims) -> Option<Vec<Pick>> {
    let found: Vec<Pick> = Search { side: *side.first()? }.of(graph, coefficient, DEEPEST)?;
    let positions: Vec<NodeId> = found.iter().filter_map(|pick| pick.position).collect();
    let fixed = graph.fixed_by_data(&positions);
    positions.iter().all(|own| fixed[own]).then_some(found)
}

#[derive(Clone, Copy)]
struct Search {
    side: DimId,
}

impl Search {
    fn varies(self, graph: &Graph, node: NodeId) -> bool {
        graph[node].dims.has(self.side)
    }

    fn of(self, graph: &mut Graph, node: NodeId, depth: u32) -> Option<Vec<Pick>> {
        if !self.varies(graph, node) {
            return (graph.as_constant(node) == Some(0.0)).then(Vec::new);
        }
        let depth: u32 = depth.checked_sub(1)?;
        let own = graph[node].clone();
        let varying: Vec<usize> =
            (0..own.args.len()).filter(|&slot| self.varies(graph, own.args[slot])).collect();
        let mut all: Vec<Pick> = Vec::new();
        match (&own.op, &varying[..]) {
            (Op::ToFloat, _) => all.push(self.of_seed(graph, own.args[0])?),
            (Op::Binary(Binary::Add | Binary::Sub), _) => {
                all = self.through(graph, node, [0, 1], depth)?;
            }
            (Op::Select, [1] | [2] | [1, 2]) => all = self.through(graph, node, [1, 2], depth)?,
            (Op::Unary(Unary::Neg | Unary::FiniteOrZero), &[slot])
            | (Op::Binary(Binary::Mul | Binary::MulOrZero), &[slot])
            | (Op::Binary(Binary::Div), &[slot @ 0]) => {
                all = self.through(graph, node, [slot], depth)?
            }
            (Op::Gather(along), [0]) if !along.contains(&self.side) => {
                for pick in self.of(graph, own.args[0], depth)? {
                    let mut look_up = |table| graph.gather_many(table, along, &own.args[1..]);
                    all.push(Pick {
                        factor: look_up(pick.factor),
                        position: pick.position.map(look_up),
                    });
                }
            }
            (&Op::Contract(function, ref over), &[slot]) => {
                for Pick { factor, position } in self.of(graph, own.args[slot], depth)? {
                    let factor: NodeId = graph.binary(function, factor, own.args[1 - slot]);
                    all.extend(written_out(graph, Pick { factor, position }, over)?);
                }
            }
            _ => return None,
        }
        all.retain(|pick| graph.as_constant(pick.factor) != Some(0.0));
        (all.len() <= MOST_PICKS).then_some(all)
    }

    /// The picks of each of the arguments `terms` of `node`, after its operation on that one alone.
    fn through<const COUNT: usize>(
        self,
        graph: &mut Graph,
        node: NodeId,
        terms: [usize; COUNT],
        depth: u32,
    ) -> Option<Vec<Pick>> {
        let own = graph[node].clone();
        let mut all: Vec<Pick> = Vec::new();
        for slot in terms {
            let mut args: Vec<NodeId> = own.args.to_vec();
            terms.into_iter().for_each(|term| args[term] = graph.constant(0.0));
            for pick in self.of(graph, own.args[slot], depth)? {
                args[slot] = pick.factor;
                all.push(Pick { factor: graph.apply(&own.op, &args), ..pick });
            }
        }
        Some(all)
    }

    /// The pick of a `condition` that holds at one position at most.
    fn of_seed(self, graph: &mut Graph, condition: NodeId) -> Option<Pick> {
        let own = graph[condition].clone();
        let (varying, other): (NodeId, NodeId) = match own.args[..] {
            [a, b] if !self.varies(graph, b) => (a, b),
            [a, b] if !self.varies(graph, a) => (b, a),
            _ => return None,
        };
        let positions: NodeId = graph.iota(self.side);
        match own.op {
            Op::Binary(Binary::Equal) if varying == graph.to_float(positions) => {
                Some(Pick { factor: graph.constant(1.0), position: Some(other) })
            }
            Op::Binary(Binary::And) => {
                let pick: Pick = self.of_seed(graph, varying)?;
                Some(Pick { factor: graph.select_or(other, pick.factor, 0.0), ..pick })
            }
            _ => None,
        }
    }
}

/// The terms of the sum of `pick` over a few fixed positions.
fn written_out(graph: &mut Graph, pick: Pick, over: &Dims) -> Option<Vec<Pick>> {
    let mut all: Vec<Pick> = Vec::new();
    for positions in combinations(graph, over, MOST_PICKS)? {
        let mut at = |node: NodeId| {
            positions.iter().fold(node, |node, &(dim, at)| at_position(graph, node, dim, at))
        };
        all.push(Pick { factor: at(pick.factor), position: pick.position.map(at) });
    }
    Some(all)
}
