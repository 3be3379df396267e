//! Which element of an unknown each element of a node reads.
//!
//! ```text
//! b[groups]                      groups ← each group itself
//! b at group[rows]               groups ← group
//! (a at parent) at group[rows]   regions ← parent at group
//! ```

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Dims, Graph, NodeId, Op};

use super::linear::Linear;

/// The most plates of one unknown that an equation looks up, since a scatter takes no more.
const MOST_LOOKUPS: usize = 2;

/// An index for each plate of an unknown.
#[derive(Clone, Debug, PartialEq)]
pub struct Place(pub Vec<(DimId, NodeId)>);

/// The place of each unit that something reads, by its number.
pub type Places = BTreeMap<usize, Place>;

/// A plate whose elements cannot be eliminated one by one, because something joins them.
#[derive(Clone, Copy, Debug)]
pub struct Tie {
    pub unit: usize,
    pub plate: DimId,
    /// What joins them.
    pub cause: NodeId,
}

impl Place {
    /// That of an unknown's own elements.
    pub fn identity(graph: &mut Graph, plates: &Dims) -> Self {
        Self(plates.iter().map(|&plate| (plate, graph.iota(plate))).collect())
    }

    pub fn plates(&self) -> Dims {
        self.0.iter().map(|&(plate, _)| plate).collect()
    }

    /// The plates that the reader has too, element for element.
    pub fn shared(&self, graph: &Graph) -> Dims {
        self.plates().without(&self.lookups(graph).0)
    }

    /// The other plates, and their indices.
    fn lookups(&self, graph: &Graph) -> (Vec<DimId>, Vec<NodeId>) {
        self.0.iter().filter(|&&(plate, index)| graph[index].op != Op::Iota(plate)).copied().unzip()
    }

    /// Whether the reader's elements, over `dims`, are just the unknown's.
    pub fn is_identity(&self, graph: &Graph, dims: &Dims) -> bool {
        self.shared(graph) == self.plates() && self.plates() == *dims
    }

    /// The first plate along which `other` reads another element.
    pub fn difference(&self, other: &Self) -> Option<DimId> {
        self.0.iter().zip(&other.0).find(|(own, other)| own != other).map(|(own, _)| own.0)
    }

    /// What each element of the reader finds in `table`, which lies along the plates.
    pub fn look_up(&self, graph: &mut Graph, table: NodeId) -> NodeId {
        let (plates, indices) = self.lookups(graph);
        graph.gather_many(table, &plates, &indices)
    }

    /// For each element of the plates, the sum of `value` over the elements of `dims` that read it.
    pub fn add_up(&self, graph: &mut Graph, value: NodeId, dims: &Dims) -> NodeId {
        let over: Dims = dims.without(&self.shared(graph));
        match self.lookups(graph) {
            (plates, _) if plates.is_empty() => graph.sum(value, &over),
            (plates, indices) => graph.scatter(value, &plates, &indices, &over),
        }
    }

    /// The place that the reader reaches through this one, where `above` goes on from its plates.
    pub fn then(&self, graph: &mut Graph, above: &Self) -> Self {
        let (plates, indices) = self.lookups(graph);
        above.looked_up(graph, &plates, &indices)
    }

    fn looked_up(&self, graph: &mut Graph, along: &[DimId], indices: &[NodeId]) -> Self {
        let entry =
            |&(plate, index): &(DimId, NodeId)| (plate, compose(graph, index, along, indices));
        Self(self.0.iter().map(entry).collect())
    }

    /// How many more plates it could look up.
    pub fn room(&self, graph: &Graph) -> usize {
        MOST_LOOKUPS.saturating_sub(self.lookups(graph).0.len())
    }

    /// The plate at fault, if a reader cannot have this place.
    pub fn excess(&self, graph: &Graph) -> Option<DimId> {
        let plates: Vec<DimId> = self.lookups(graph).0;
        let size = |dim: &DimId| graph.typical_count(&[*dim]) as usize;
        plates.iter().copied().min_by_key(size).filter(|_| plates.len() > MOST_LOOKUPS)
    }
}

/// `index` at `indices`, with the lookups innermost. Equal paths then give one node, and each stage
/// of a path is a node too.
fn compose(graph: &mut Graph, index: NodeId, along: &[DimId], indices: &[NodeId]) -> NodeId {
    let node = graph[index].clone();
    match &node.op {
        Op::Iota(dim) => along.iter().position(|own| own == dim).map_or(index, |at| indices[at]),
        Op::Gather(own) if !graph[node.args[0]].dims.without(own).meets(along) => {
            let inner = node.args[1..].iter().map(|&inner| compose(graph, inner, along, indices));
            let inner: Vec<NodeId> = inner.collect();
            graph.gather_many(node.args[0], own, &inner)
        }
        _ => graph.gather_many(index, along, indices),
    }
}

/// Undoes a place: finds, for a node of the reader, the table along the plates that it looks up.
pub struct Lifting<'a> {
    place: &'a Place,
    shared: Dims,
    known: FxHashMap<NodeId, Option<NodeId>>,
}

impl<'a> Lifting<'a> {
    pub fn new(graph: &mut Graph, place: &'a Place) -> Self {
        let own = place.0.iter().filter(|&&(_, index)| !graph[index].dims.is_empty());
        let own: Vec<(DimId, NodeId)> = own.copied().collect();
        let known =
            own.into_iter().map(|(plate, index)| (index, Some(graph.iota(plate)))).collect();
        Self { place, shared: place.shared(graph), known }
    }

    /// The table of `node`, if the elements that read one element of the plates all agree on it.
    pub fn lift(&mut self, graph: &mut Graph, node: NodeId) -> Option<NodeId> {
        if graph[node].dims.within(&self.shared) {
            return Some(node);
        }
        if let Some(&known) = self.known.get(&node) {
            return known;
        }
        let table: Option<NodeId> = self.lift_anew(graph, node);
        self.known.insert(node, table);
        table
    }

    fn lift_anew(&mut self, graph: &mut Graph, node: NodeId) -> Option<NodeId> {
        let own = graph[node].clone();
        let mut args: Vec<NodeId> = own.args.to_vec();
        let first: usize = match &own.op {
            Op::Gather(along) if graph[args[0]].dims.without(along).within(&self.shared) => 1,
            Op::Unary(_)
            | Op::Compound(_)
            | Op::Binary(_)
            | Op::Select
            | Op::ToFloat
            | Op::ToIndex(_) => 0,
            &Op::Rename { from, to } => {
                let positions: NodeId = graph.iota(to);
                let index: NodeId = self.lift(graph, positions)?;
                let is_whole: bool = graph[args[0]].dims.without(&[from]).within(&self.shared);
                return is_whole.then(|| graph.gather(args[0], from, index));
            }
            _ => return None,
        };
        for arg in &mut args[first..] {
            *arg = self.lift(graph, *arg)?;
        }
        Some(graph.apply(&own.op, &args))
    }

    /// `other`, which is a place of the same reader, from the plates of this one. If there is none,
    /// the plate at fault.
    pub fn lift_place(&mut self, graph: &mut Graph, other: &Place) -> Result<Place, DimId> {
        let mut lifted: Vec<(DimId, NodeId)> = Vec::new();
        for &(plate, index) in &other.0 {
            let is_own: bool = self.place.0.contains(&(plate, index));
            let table = if is_own { Some(graph.iota(plate)) } else { self.lift(graph, index) };
            lifted.push((plate, table.ok_or(plate)?));
        }
        Ok(Place(lifted))
    }
}

/// Adds `more` to `places`, unless `cause` would then read two elements of one unit.
pub fn merge(places: &mut Places, more: Places, cause: NodeId) -> Result<(), Tie> {
    for (unit, place) in more {
        let known: &Place = places.entry(unit).or_insert_with(|| place.clone());
        if let Some(plate) = known.difference(&place) {
            return Err(Tie { unit, plate, cause });
        }
    }
    Ok(())
}

/// The places that `root` reads, where each source has those of `own`.
pub fn places_of(
    graph: &mut Graph,
    root: NodeId,
    own: &FxHashMap<NodeId, Places>,
) -> Result<Places, Tie> {
    let linear = Linear::new(graph, &[root], |node| own.contains_key(&node));
    let mut found: FxHashMap<NodeId, Places> =
        linear.sources.iter().map(|source| (*source, own[source].clone())).collect();
    // A carry reads a later node, so the search goes on until nothing is new.
    let mut has_grown: bool = true;
    while std::mem::take(&mut has_grown) {
        for &node in &linear.between {
            let mut places: Places = found.get(&node).cloned().unwrap_or_default();
            let before: usize = places.len();
            for (slot, source) in graph.sources(node).collect::<Vec<_>>().into_iter().enumerate() {
                let mut seen = Places::new();
                for (&unit, place) in found.get(&source).into_iter().flatten() {
                    let tie = |plate: DimId| Tie { unit, plate, cause: node };
                    seen.insert(unit, through(graph, node, slot, place).map_err(tie)?);
                }
                merge(&mut places, seen, node)?;
            }
            has_grown |= places.len() > before;
            found.insert(node, places);
        }
    }
    Ok(found.remove(&root).unwrap_or_default())
}

/// The `place` of source number `slot`, as `node` sees it; or a plate whose elements it joins.
fn through(graph: &mut Graph, node: NodeId, slot: usize, place: &Place) -> Result<Place, DimId> {
    let own = graph[node].clone();
    let is_of_data = |graph: &Graph, indices: &[NodeId]| {
        let fixed = graph.fixed_by_data(indices);
        indices.iter().all(|index| fixed[index])
    };
    let mixed: Dims = match &own.op {
        Op::Gather(along) if is_of_data(graph, &own.args[1..]) => {
            return Ok(place.looked_up(graph, along, &own.args[1..]));
        }
        &Op::Rename { from, to } => {
            let positions: NodeId = graph.iota(to);
            return Ok(place.looked_up(graph, &[from], &[positions]));
        }
        Op::Carry(time, _) => Dims::one(time.dim),
        _ => graph.mixed_dims(node, slot),
    };
    match place.0.iter().find(|&&(_, index)| graph[index].dims.meets(&mixed)) {
        Some(&(plate, _)) => Err(plate),
        None => Ok(place.clone()),
    }
}
