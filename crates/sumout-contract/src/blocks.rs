//! Cuts a long Markov chain into blocks, which lanes and threads then share.
//!
//! The backward algorithm can run in all blocks at once if it knows the message at the end of each.
//! Those follow from each block's matrix, the product of its steps, by a short recurrence over the
//! blocks; and another gives the weights with which each block is entered. None of that needs a
//! gradient, since the evidence is linear in each block.
//!
//! ```text
//! before   ln (start · A[1] ⋯ A[T] · 1)
//! after    Σ<b> ln (past[b] · A[b, 1] ⋯ A[b, L] · future[b]),  with past[b + 1] · future[b] = 1
//! ```

use sumout_ir::{Binary, Compound, DimId, Dims, Extent, Graph, NodeId, Op, Time, Ty, Unary};

use crate::link::is_at;
use crate::recursion::Recursion;
use crate::sum::{SAFE_TOTAL, Weighted};
use crate::{Elimination, Factor, Link, Refusal};

/// A shorter Markov chain has too few blocks to fill the lanes.
const FEWEST_STEPS: f64 = 1024.0;
/// A block's matrix costs as much as one recursion for each state.
const MOST_STATES: f64 = 6.0;
/// This many Markov chains side by side fill the lanes by themselves.
const ENOUGH_ROWS: f64 = 4.0;
/// On a GPU, the most cells that the matrices of one step may have together. Each is stored.
const MOST_CELLS_ON_GPU: f64 = 1024.0;
/// The two ways to a block's message differ by less than this share of it, unless its matrix has
/// lost terms.
const AGREEMENT: f64 = 1e-3;
/// A weight below this is as good as 0.
const NEGLIGIBLE: f64 = 1e-30;

/// The steps of a block, if blocks would pay. Whatever is random will be drawn `draws` times.
pub(crate) fn block_len(graph: &Graph, recursion: &Recursion, draws: usize) -> Option<usize> {
    let time: DimId = recursion.time.dim;
    let steps: f64 = graph.typical_count(&[time]);
    let nodes: Vec<NodeId> = recursion.factors.iter().map(|factor| factor.node).collect();
    let is_random =
        || graph.cone(&nodes).iter().any(|&own| matches!(graph[own].op, Op::Random(..)));
    let copies: usize = if draws > 1 && is_random() { draws } else { 1 };
    let rows: f64 = copies as f64 * graph.typical_count(&recursion.around.without(&[time]));
    let states: f64 = graph.typical_count(&recursion.states());
    let is_narrow: bool = match graph.is_for_gpu {
        true => rows * states * states <= MOST_CELLS_ON_GPU,
        false => states <= MOST_STATES && rows < ENOUGH_ROWS,
    };
    let pays: bool = steps >= FEWEST_STEPS && is_narrow && !graph.is_stand_in(time);
    // A step from block to block is the cheaper kind, so there are four times as many of those. An
    // odd length keeps blocks apart in the cache.
    pays.then_some((steps.sqrt() as usize / 2) | 1)
}

/// A recursion whose time is a position within a block.
struct Blocks {
    recursion: Recursion,
    /// From block to block.
    across: Time,
    /// Whether a step exists. The last block may have room for more.
    exists: NodeId,
    /// For each link, the dimension of its state where a block ends.
    exits: Vec<DimId>,
}

impl Blocks {
    fn new(graph: &mut Graph, whole: &Recursion, len: usize) -> Self {
        let time: DimId = whole.time.dim;
        let [block, within] = dims_of_blocks(graph, time, len);
        // A scanned dimension is so short that f32 counts its steps.
        let [number, offset] = [block, within].map(|dim| positions(graph, dim));
        let first: NodeId = graph.scale(number, len as f64);
        let position: NodeId = graph.add(first, offset);
        let steps: NodeId = graph.size(time);
        let exists: NodeId = graph.binary(Binary::Less, position, steps);
        let index: NodeId = graph.to_index(position, time);

        let cut = |dims: &Dims| dims.without(&[time]).union(&[block, within]);
        let mut factors: Vec<Factor> = Vec::new();
        for Factor { node, plates, variables } in &whole.factors {
            let node: NodeId = at_steps(graph, *node, time, index);
            factors.push(Factor { node, plates: cut(plates), variables: variables.clone() });
        }
        let mut links: Vec<Link> = whole.links.clone();
        let mut exits: Vec<DimId> = Vec::new();
        for link in &mut links {
            link.next = at_steps(graph, link.next, time, index);
            let name: String = format!("{}'", graph.dim_name(link.spare));
            exits.push(graph.add_dim(&name, Extent::SameAs(link.state)));
        }
        let recursion: Recursion = Recursion {
            time: Time { dim: within, ..whole.time },
            links,
            factors,
            plates: cut(&whole.plates),
            eliminate: whole.eliminate.clone(),
            outer: whole.outer.clone(),
            around: cut(&whole.around),
        };
        Self { recursion, across: Time { dim: block, ..whole.time }, exists, exits }
    }

    /// Each link's spare dimension, with its exit.
    fn ends(&self) -> impl Iterator<Item = (DimId, DimId)> {
        self.recursion.links.iter().map(|link| link.spare).zip(self.exits.iter().copied())
    }

    fn at_exits(&self, graph: &mut Graph, weights: NodeId) -> NodeId {
        self.ends().fold(weights, |node, (spare, exit)| graph.rename(node, spare, exit))
    }

    /// The message at the end of each block, and that at its start.
    fn futures(&self, graph: &mut Graph, matrices: NodeId) -> [NodeId; 2] {
        let exits: Dims = self.exits[..].into();
        let one: NodeId = graph.constant(1.0);
        let dims: Dims = graph[matrices].dims.without(&exits);
        let at_end: NodeId = graph.carry(self.across.reversed(), one, &dims);
        let at_exit: NodeId = self.at_exits(graph, at_end);
        let terms: NodeId = graph.mul(matrices, at_exit);
        let totals: NodeId = graph.sum(terms, &exits);
        let at_start: NodeId = normalised(graph, totals, &self.recursion.spares());
        graph.bind(at_end, at_start);
        [at_end, at_start]
    }

    /// The weights of the states at the start of each block, and what each block's were divided by.
    fn pasts(&self, graph: &mut Graph, matrices: NodeId, futures: NodeId) -> [NodeId; 2] {
        let spares: Dims = self.recursion.spares();
        let starts: Vec<(DimId, NodeId)> =
            self.recursion.links.iter().map(|link| (link.spare, link.start)).collect();
        let start: NodeId = indicator(graph, &starts);
        let past: NodeId = graph.carry(self.across, start, &graph[futures].dims.clone());
        let terms: NodeId = graph.mul(past, matrices);
        let at_exit: NodeId = graph.sum(terms, &spares);
        let reached: NodeId =
            self.ends().fold(at_exit, |node, (spare, exit)| graph.rename(node, exit, spare));
        let joint: NodeId = graph.mul(reached, futures);
        let total: NodeId = graph.sum(joint, &spares);
        let divisor: NodeId = graph.with_number(Binary::Max, total, NEGLIGIBLE);
        let next: NodeId = graph.binary(Binary::Div, reached, divisor);
        graph.bind(past, next);
        [past, total]
    }
}

impl Elimination {
    /// The log evidence of a Markov chain, speculatively, from blocks of `len` steps.
    pub(crate) fn in_blocks(
        &mut self,
        graph: &mut Graph,
        whole: &Recursion,
        len: usize,
    ) -> Result<NodeId, Refusal> {
        let blocks: Blocks = Blocks::new(graph, whole, len);
        let spares: Dims = whole.spares();
        let matrices: NodeId = self.matrices(graph, &blocks)?;
        let [at_end, expected] = blocks.futures(graph, matrices);
        let [past, divisors] = blocks.pasts(graph, matrices, at_end);

        let at_end: NodeId = graph.compound(Compound::Detach, at_end);
        let (future, shift) = self.through_blocks(graph, &blocks, at_end, &Dims::default())?;
        let at_start: NodeId = graph.after_last_step(future);
        let past: NodeId = graph.compound(Compound::Detach, past);
        let joint: NodeId = graph.mul(past, at_start);
        let entered: NodeId = graph.sum(joint, &spares);
        let always: NodeId = graph.truth(true);
        let entries: NodeId = self.log_of_total(graph, entered, always, &Dims::default());

        let found: NodeId = normalised(graph, at_start, &spares);
        let doubts: [NodeId; 2] = [
            differs(graph, found, expected),
            graph.with_number(Binary::Less, divisors, SAFE_TOTAL),
        ];
        let counts: [NodeId; 2] = doubts.map(|doubt| graph.count_true(doubt));
        self.misspeculations.get_or_insert_default().extend(counts);

        let shifts: NodeId = graph.select_or(blocks.exists, shift, 0.0);
        let of_shifts: NodeId = graph.sum(shifts, &Dims::one(blocks.recursion.time.dim));
        let of_blocks: NodeId = graph.add(entries, of_shifts);
        Ok(graph.sum(of_blocks, &Dims::one(blocks.across.dim)))
    }

    /// Runs the recursion in every block from the message `at_end`. Returns the carry of its
    /// messages, and the shift of each step.
    fn through_blocks(
        &mut self,
        graph: &mut Graph,
        blocks: &Blocks,
        at_end: NodeId,
        beside: &Dims,
    ) -> Result<(NodeId, NodeId), Refusal> {
        let recursion: &Recursion = &blocks.recursion;
        let dims: Dims = recursion.around.union(&recursion.spares());
        let future: NodeId = graph.carry(recursion.time.reversed(), at_end, &dims);
        let Weighted { weights, shift } = self.step_back(graph, recursion, future, beside)?;
        let next: NodeId = graph.select(blocks.exists, weights, future);
        graph.bind(future, next);
        Ok((future, shift))
    }

    /// Each block's matrix, up to a factor: the recursion from each single state at its end.
    fn matrices(&mut self, graph: &mut Graph, blocks: &Blocks) -> Result<NodeId, Refusal> {
        let exits: Vec<(DimId, NodeId)> =
            blocks.ends().map(|(spare, exit)| (spare, graph.iota(exit))).collect();
        let identity: NodeId = indicator(graph, &exits);
        // A total may well be 0 here. What the matrices lose shows later, as a disagreement.
        let counts: Option<Vec<NodeId>> = self.misspeculations.clone();
        let (carry, _) = self.through_blocks(graph, blocks, identity, &blocks.exits[..].into())?;
        self.misspeculations = counts;
        // A lookup of the last step reads less than `after_last_step` does, and needs no adjoint.
        let products: NodeId = graph.next_of(carry).expect("the carry is bound");
        let within: Time = blocks.recursion.time;
        let last: f64 =
            if within.backwards { graph.typical_count(&[within.dim]) - 1.0 } else { 0.0 };
        let last: NodeId = graph.typed_constant(last, Ty::Index);
        let matrices: NodeId = graph.gather(products, within.dim, last);
        Ok(graph.compound(Compound::Detach, matrices))
    }
}

/// The dimensions across blocks and within one. All Markov chains along `time` share them, since a
/// checkpoint knows a dimension by its name.
fn dims_of_blocks(graph: &mut Graph, time: DimId, len: usize) -> [DimId; 2] {
    let name: &str = graph.dim_name(time);
    let names: [String; 2] = [format!("(blocks of {name})"), format!("({name} in a block)")];
    let extent: Extent = graph.extent_of_blocks(time, len);
    let known = |name: &String| graph.dim_ids().find(|&dim| graph.dim_name(dim) == name);
    match names.each_ref().map(known) {
        [Some(block), Some(within)]
            if graph.extent(block) == extent && graph.fixed_size(within) == Some(len) =>
        {
            [block, within]
        }
        _ => [graph.add_blocks(&names[0], time, len), graph.add_dim(&names[1], Extent::Fixed(len))],
    }
}

fn positions(graph: &mut Graph, dim: DimId) -> NodeId {
    let positions: NodeId = graph.iota(dim);
    graph.to_float(positions)
}

/// 1 where each of some variables equals its index, and 0 elsewhere.
fn indicator(graph: &mut Graph, places: &[(DimId, NodeId)]) -> NodeId {
    let mut weights: NodeId = graph.constant(1.0);
    for &(state, index) in places {
        let is_there: NodeId = is_at(graph, state, index);
        let weight: NodeId = graph.to_float(is_there);
        weights = graph.mul(weights, weight);
    }
    weights
}

/// `node` at the steps `index`. The lookup is made in what it is computed from, unless some of that
/// is larger.
fn at_steps(graph: &mut Graph, node: NodeId, time: DimId, index: NodeId) -> NodeId {
    let sources: Vec<NodeId> = graph.cone_until(&[node], |own| !graph[own].dims.has(time));
    let count = |own: NodeId| graph.typical_count(&graph[own].dims);
    if sources.iter().all(|&source| count(source) <= count(node)) {
        graph.gather_early(node, time, index)
    } else {
        graph.gather(node, time, index)
    }
}

/// `weights`, scaled so that the largest along `over` is 1.
fn normalised(graph: &mut Graph, weights: NodeId, over: &Dims) -> NodeId {
    let top: NodeId = graph.max(weights, over);
    let divisor: NodeId = graph.with_number(Binary::Max, top, NEGLIGIBLE);
    graph.binary(Binary::Div, weights, divisor)
}

/// Where two messages disagree by more than rounding could explain.
fn differs(graph: &mut Graph, found: NodeId, expected: NodeId) -> NodeId {
    let difference: NodeId = graph.sub(found, expected);
    let distance: NodeId = graph.unary(Unary::Abs, difference);
    let share: NodeId = graph.scale(found, AGREEMENT);
    let allowed: NodeId = graph.with_number(Binary::Add, share, NEGLIGIBLE);
    graph.binary(Binary::Less, allowed, distance)
}
