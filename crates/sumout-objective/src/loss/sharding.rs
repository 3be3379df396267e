//! One rank's share of a loss whose rows are sharded. The shares of all ranks add up to the loss, and
//! so do their gradients. A term that no row enters counts on the first rank alone.
//!
//! ```text
//! before   log p(mean) + Σ_rows log p(y | mean)
//! after    is_first × log p(mean) + Σ_own rows log p(y | mean)
//! ```
//!
//! A sum over a rank's rows is *partial*. It may be scaled and added to, but anything else would
//! need the total first, and is refused.

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{Binary, DimId, Dims, Graph, NodeId, Op, Reduction, Unary};
use sumout_model::record::{Record, Site, SiteKind, Subsample};
use sumout_model::{Error, ErrorKind, Result, new_error};

use crate::replay::Neutral;

#[derive(Clone, Copy)]
struct Partial {
    /// This rank's share.
    share: NodeId,
    /// The first sum over rows that it is made of.
    sum: NodeId,
}

pub(crate) struct Sharding {
    /// The rows of minibatches, which count from each rank's first.
    positions: FxHashSet<NodeId>,
    seen: FxHashSet<NodeId>,
    partials: FxHashMap<NodeId, Partial>,
}

/// The error for a `node` that needs the rows of other ranks.
pub(crate) fn refusal(graph: &Graph, node: NodeId) -> Error {
    let (rows, _) = graph.parts().next().expect("it is sharded");
    let name: &str = graph.dim_name(rows).trim_start_matches("(all ").trim_end_matches(')');
    let message: String = format!(
        "this joins the rows of `{name}`, or uses their order, but each rank has only its own, and \
         the ranks add up nothing but the loss and its gradient; compute it beforehand, as an \
         input, or shard a plate whose elements are independent given the global sites"
    );
    let error = new_error(ErrorKind::DependenceLeavesPlate, message);
    error.attributed_to(graph.origin_of(node)).site(name).into()
}

impl Sharding {
    pub fn new(subsamples: &FxHashMap<DimId, Subsample>) -> Self {
        let positions: FxHashSet<NodeId> = subsamples.values().map(|own| own.indices).collect();
        Self { positions, seen: FxHashSet::default(), partials: FxHashMap::default() }
    }

    /// This rank's share of a term that has these `elements` in `plates`.
    pub fn share(&mut self, graph: &mut Graph, elements: NodeId, plates: &Dims) -> Result<NodeId> {
        if graph.is_first().is_none() {
            return Ok(elements);
        }
        if graph.is_local(plates) {
            self.check_is_whole(graph, elements)?;
            let is_crossed: bool = graph.sharded(plates).len() > 1;
            return if is_crossed { Err(refusal(graph, elements)) } else { Ok(elements) };
        }
        self.follow(graph, elements)?;
        Ok(self.as_share(graph, elements))
    }

    /// Refuses a `node` that a rank cannot compute by itself.
    fn check_is_whole(&mut self, graph: &mut Graph, node: NodeId) -> Result<()> {
        self.follow(graph, node)?;
        self.partials.get(&node).map_or(Ok(()), |own| Err(refusal(graph, own.sum)))
    }

    fn as_share(&self, graph: &mut Graph, node: NodeId) -> NodeId {
        match self.partials.get(&node) {
            Some(own) => own.share,
            None => graph.mul_or_zero(node, graph.is_first().expect("it is sharded")),
        }
    }

    /// Finds what is partial in the cone of `root`.
    fn follow(&mut self, graph: &mut Graph, root: NodeId) -> Result<()> {
        let mut fresh: Vec<NodeId> = graph.cone_until(&[root], |node| self.seen.contains(&node));
        fresh.retain(|&node| self.seen.insert(node));
        for &node in &fresh {
            let first = graph[node].args.iter().find_map(|arg| self.partials.get(arg)).copied();
            if let Some(Partial { sum, .. }) = first {
                let share: NodeId = self.linear(graph, node).ok_or_else(|| refusal(graph, sum))?;
                self.partials.insert(node, Partial { share, sum });
            } else if self.sums_rows(graph, node).ok_or_else(|| refusal(graph, node))? {
                self.partials.insert(node, Partial { share: node, sum: node });
            }
        }
        // What a carry takes from the step before comes after it.
        let carries = fresh.iter().filter(|&&node| graph.direction(node).is_some());
        let carried = carries.flat_map(|&node| graph.sources(node));
        let partial = carried.filter_map(|source| self.partials.get(&source)).next();
        partial.map_or(Ok(()), |own| Err(refusal(graph, own.sum)))
    }

    /// Whether `node`, whose arguments are whole, is a sum over rows. None if it is worse.
    fn sums_rows(&self, graph: &Graph, node: NodeId) -> Option<bool> {
        let args: &[NodeId] = &graph[node].args;
        let own: Dims = graph.sharded(&graph[node].dims);
        // An index among the data names a row of its own rank.
        let stays_on_rank = |along: &[DimId]| {
            let is_of_data =
                |node: &NodeId| matches!(graph[*node].op, Op::Input(_) | Op::Gather(_));
            let mut lookups =
                along.iter().zip(&args[1..]).filter(|(dim, _)| graph.is_local(&[**dim]));
            lookups.all(|(&dim, &index)| {
                let within: Dims = graph.sharded(&graph[index].dims);
                within.iter().any(|&inner| graph.root(inner) != graph.root(dim))
                    && graph.cone(&[index]).iter().all(is_of_data)
            })
        };
        let is_sound: bool = match &graph[node].op {
            _ if own.len() > 1 => false,
            Op::Size(dim) => return Some(graph.is_local(&[*dim])),
            Op::Reduce(Reduction::Sum, over) | Op::Contract(_, over) if graph.is_local(over) => {
                return own.is_empty().then_some(true);
            }
            Op::Scatter { into, over } => {
                let is_partial: bool = graph.is_local(over) && !graph.is_local(into);
                return (stays_on_rank(into) && (!is_partial || own.is_empty()))
                    .then_some(is_partial);
            }
            Op::Gather(along) => stays_on_rank(along),
            Op::Iota(dim) | Op::ToIndex(dim) => !graph.is_local(&[*dim]),
            Op::Carry(time, _) => !graph.is_local(&[time.dim]),
            Op::ToFloat => own.is_empty() || !self.positions.contains(&args[0]),
            Op::Rename { from, to } if graph.root(*from) == graph.root(*to) => true,
            _ => (0..args.len()).all(|slot| !graph.is_local(&graph.mixed_dims(node, slot))),
        };
        is_sound.then_some(false)
    }

    /// The share of `node`, if it is linear in its partial arguments.
    fn linear(&self, graph: &mut Graph, node: NodeId) -> Option<NodeId> {
        let op: Op = graph[node].op.clone();
        let mut args: Vec<NodeId> = graph[node].args.to_vec();
        let is_partial: Vec<bool> =
            args.iter().map(|arg| self.partials.contains_key(arg)).collect();
        let shared: &[usize] = match (&op, &is_partial[..]) {
            _ if graph.is_local(&graph.loop_dims(node)) => return None,
            (Op::Binary(Binary::Add | Binary::Sub), _) => &[0, 1],
            (Op::Select, [false, ..]) => &[1, 2],
            (Op::Binary(Binary::Mul | Binary::MulOrZero) | Op::Contract(..), [false, true]) => &[1],
            (
                Op::Binary(Binary::Mul | Binary::MulOrZero | Binary::Div)
                | Op::Contract(..)
                | Op::Unary(Unary::Neg)
                | Op::Reduce(Reduction::Sum, _)
                | Op::Rename { .. }
                | Op::Gather(_),
                [true, others @ ..],
            ) if !others.contains(&true) => &[0],
            _ => return None,
        };
        graph.origin = graph.origin_of(node).clone();
        for &slot in shared {
            args[slot] = self.as_share(graph, args[slot]);
        }
        Some(graph.apply(&op, &args))
    }
}

/// Refuses a draw or a named value that a rank could not compute by itself, since no query adds
/// anything up over ranks.
pub(crate) fn check_queries(record: &mut Record, neutral: &Neutral) -> Result<()> {
    let graph: &mut Graph = &mut record.graph;
    if graph.is_first().is_none() {
        return Ok(());
    }
    let mut sharding = Sharding::new(&record.subsamples);
    let is_drawn = |site: &&Site| site.kind != SiteKind::Factor;
    let sites = neutral.sites.iter().chain(&record.guide).filter(is_drawn);
    let values = sites.flat_map(|site| [site.value, site.log_density]);
    for node in values.chain(record.deterministics.iter().map(|named| named.node)) {
        sharding.check_is_whole(graph, node)?;
    }
    let statistic = record.running.first().map(|own| &record.parameters[own.parameter]);
    statistic.map_or(Ok(()), |own| Err(refusal(graph, own.value)))
}
