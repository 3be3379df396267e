//! Which variables a node is a function of.
//!
//! One dimension stands for a variable's value in every element of its plates at once. That is
//! right only while no operation mixes those elements, which is checked here. For z in `points`:
//!
//! ```text
//! locs.at(z)               fine: each point reads its own z
//! locs.at(z).at(point_of)  fine: rows are grouped by a lookup that the data fix
//! locs.at(z).sum(points)   refused: it needs the joint values of all points
//! ```

use rustc_hash::FxHashMap;
use sumout_contract::Grouping;
use sumout_ir::{DimId, Dims, Graph, NodeId, Op};
use sumout_model::record::quoted_dims;
use sumout_model::{ErrorKind, NewError, Result, new_error};

use super::members::{Joint, Member};

/// A variable, and a plate of its whose elements are combined.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Mixing {
    variable: DimId,
    plate: DimId,
}

/// What is known of one node.
#[derive(Clone, Debug, Default, PartialEq)]
struct Fact {
    /// The variables that it reads in its own element of their plates.
    direct: Dims,
    /// Those that it reads through `grouping`.
    grouped: Dims,
    grouping: Option<Grouping>,
    /// The first reason found why it cannot be enumerated.
    mixing: Option<Mixing>,
}

/// What a site is a function of.
pub struct Reach {
    pub variables: Dims,
    /// The lookup through which it reads some of them.
    pub grouping: Option<Grouping>,
}

/// A [`Fact`] for each node.
pub struct Dependence(FxHashMap<NodeId, Fact>);

/// The first of `variables` for which `pick` finds some of its plates, with the first of those.
fn find_plate(joint: &Joint, variables: &Dims, pick: impl Fn(&Dims) -> Dims) -> Option<Mixing> {
    variables.iter().find_map(|&variable| {
        let plate = *pick(&joint.variables[&variable].plates).first()?;
        Some(Mixing { variable, plate })
    })
}

/// The grouping that `node` is, if it looks up the one plate in `along` by rows of data.
fn as_grouping(graph: &Graph, node: NodeId, along: &Dims) -> Option<Grouping> {
    let Op::Gather(dims) = &graph[node].op else { return None };
    let &[plate] = &along[..] else { return None };
    let index = graph[node].args[1 + dims.iter().position(|&dim| dim == plate)?];
    let rows = &graph[index].dims;
    let is_by_rows = !rows.is_empty() && !rows.has(plate) && graph.fixed_by_data(&[index])[&index];
    is_by_rows.then_some(Grouping { plate, index })
}

/// Whether `node` adds up the rows of each group of `grouping`, which all read that group's
/// variables.
fn adds_up_groups(graph: &Graph, node: NodeId, grouping: Grouping) -> bool {
    let Op::Scatter { into, .. } = &graph[node].op else { return false };
    into.iter().zip(&graph[node].args[1..]).any(|own| own == (&grouping.plate, &grouping.index))
}

impl Fact {
    fn all(&self) -> Dims {
        self.direct.union(&self.grouped)
    }

    /// What to blame where its grouping, if it has one, cannot be used.
    fn blame_grouping(&self) -> Option<Mixing> {
        self.grouping.map(|grouping| Mixing { variable: self.grouped[0], plate: grouping.plate })
    }

    /// Returns whether anything was new.
    fn absorb(&mut self, other: &Fact) -> bool {
        let grouping_before = self.grouping;
        let mixing_before = self.mixing;
        if self.grouping.is_some() && self.grouping != other.grouping {
            self.mixing = self.mixing.or(other.blame_grouping());
        }
        self.grouping = self.grouping.or(other.grouping);
        self.mixing = self.mixing.or(other.mixing);
        let more_direct = self.direct.absorb(&other.direct);
        let more_grouped = self.grouped.absorb(&other.grouped);
        more_direct
            || more_grouped
            || self.grouping != grouping_before
            || self.mixing != mixing_before
    }

    /// This fact of an argument, as `node` sees it by combining its elements along `mixed`.
    fn through(&self, graph: &Graph, joint: &Joint, node: NodeId, mixed: &Dims) -> Fact {
        let among_mixed = |plates: &Dims| plates.intersection(mixed);
        let mut seen = self.clone();
        if let Some(grouping) = self.grouping {
            seen.mixing = seen.mixing.or(find_plate(joint, &self.grouped, among_mixed));
            if adds_up_groups(graph, node, grouping) {
                seen.direct.absorb(&std::mem::take(&mut seen.grouped));
                seen.grouping = None;
            } else if graph[grouping.index].dims.meets(mixed) {
                seen.mixing = seen.mixing.or(self.blame_grouping());
            }
        }
        let mut touched = Dims::default();
        let mut along = Dims::default();
        for &variable in self.direct.iter() {
            let plates = among_mixed(&joint.variables[&variable].plates);
            if !plates.is_empty() {
                touched.absorb(&Dims::one(variable));
                along.absorb(&plates);
            }
        }
        if touched.is_empty() {
            return seen;
        }
        match as_grouping(graph, node, &along) {
            Some(grouping) if self.grouping.is_none() => {
                seen.direct = self.direct.without(&touched);
                seen.grouped = touched;
                seen.grouping = Some(grouping);
            }
            _ => seen.mixing = seen.mixing.or(find_plate(joint, &touched, among_mixed)),
        }
        seen
    }
}

impl Dependence {
    pub fn new(graph: &Graph, roots: &[NodeId], joint: &Joint) -> Self {
        let mut facts: FxHashMap<NodeId, Fact> = FxHashMap::default();
        for (&leaf, &dim) in &joint.by_leaf {
            facts.insert(leaf, Fact { direct: Dims::one(dim), ..Fact::default() });
        }
        let mut nodes = graph.cone(roots);
        nodes.retain(|node| !joint.by_leaf.contains_key(node));
        graph.propagate(&nodes, &mut facts, |node, own, source, known| {
            let slots = graph[node].args.iter().enumerate().filter(|&(_, &arg)| arg == source);
            let mixed: Dims =
                slots.flat_map(|(slot, _)| graph.mixed_dims(node, slot).to_vec()).collect();
            if mixed.is_empty() {
                own.absorb(known)
            } else {
                own.absorb(&known.through(graph, joint, node, &mixed))
            }
        });
        Self(facts)
    }

    /// All the variables that `node` is a function of.
    pub fn variables(&self, node: NodeId) -> Dims {
        self.0.get(&node).map(Fact::all).unwrap_or_default()
    }

    /// What a site is a function of. It must lie in all the plates of those variables.
    pub fn of_site(&self, graph: &Graph, joint: &Joint, member: &Member) -> Result<Reach> {
        let mut fact = Fact::default();
        for root in member.roots() {
            fact.absorb(&self.0[&root]);
        }
        let plates = member.site.plate_set();
        let direct = find_plate(joint, &fact.direct, |own| own.without(&plates));
        let grouped = match fact.grouping {
            Some(grouping) if grouping.covers(graph, &plates) && !plates.has(grouping.plate) => {
                let enclosing = plates.union(&[grouping.plate]);
                find_plate(joint, &fact.grouped, |own| own.without(&enclosing))
            }
            _ => fact.blame_grouping(),
        };
        match fact.mixing.or(direct).or(grouped) {
            Some(mixing) => {
                mixing.error(graph, joint).site(&member.site.name).at(member.site.line).fail()
            }
            None => Ok(Reach { variables: fact.all(), grouping: fact.grouping }),
        }
    }

    /// The variables of `node`, which is the start or the next value of the Markov chain `state`.
    pub fn of_link(
        &self,
        graph: &Graph,
        joint: &Joint,
        state: DimId,
        node: NodeId,
    ) -> Result<Dims> {
        let fact = &self.0[&node];
        let state = &joint.variables[&state];
        match fact.mixing.or(fact.blame_grouping()) {
            Some(mixing) => mixing.error(graph, joint).site(&state.name).at(state.line).fail(),
            None => Ok(fact.all()),
        }
    }
}

impl Mixing {
    fn error(self, graph: &Graph, joint: &Joint) -> NewError {
        let name = joint.names(&[self.variable]);
        let plate = quoted_dims(graph, &[self.plate]);
        let message = format!(
            "it combines elements of {name} along the plate {plate}, but {name} is summed out one \
             element at a time; move this site into {plate}, or declare one site for each element \
             in a loop"
        );
        new_error(ErrorKind::DependenceLeavesPlate, message)
    }
}
