//! Which variables a node is a function of.
//!
//! One dimension stands for a variable's value in every element of its plates at once. That is
//! right only while no operation mixes those elements, which is checked here.

use rustc_hash::FxHashMap;
use sumout_contract::Grouping;
use sumout_ir::{DimId, Dims, Graph, NodeId, Op};
use sumout_model::record::quoted_dims;
use sumout_model::{ErrorKind, NewError, Result};

use super::{Joint, Member};

#[derive(Clone, Debug, Default, PartialEq)]
struct Fact {
    /// The variables that it reads in its own element of their plates.
    direct: Dims,
    /// Those that it reads through `grouping`.
    grouped: Dims,
    grouping: Option<Grouping>,
    /// A variable, and a plate of its whose elements are mixed.
    mixed: Option<(DimId, DimId)>,
}

impl Fact {
    fn all(&self) -> Dims {
        self.direct.union(&self.grouped)
    }

    /// Returns whether anything was new.
    fn absorb(&mut self, other: &Fact) -> bool {
        let before = (self.grouping, self.mixed);
        if let (Some(own), Some(theirs)) = (self.grouping, other.grouping) {
            self.mixed = self.mixed.or((own != theirs).then(|| (other.grouped[0], theirs.plate)));
        }
        self.grouping = self.grouping.or(other.grouping);
        self.mixed = self.mixed.or(other.mixed);
        self.direct.absorb(&other.direct)
            | self.grouped.absorb(&other.grouped)
            | (before != (self.grouping, self.mixed))
    }
}

pub struct Dependence(FxHashMap<NodeId, Fact>);

impl Dependence {
    pub fn new(graph: &Graph, roots: &[NodeId], joint: &Joint) -> Self {
        let leaf = |(&leaf, &dim): (&NodeId, &DimId)| {
            (leaf, Fact { direct: Dims::one(dim), ..Fact::default() })
        };
        let mut facts: FxHashMap<NodeId, Fact> = joint.by_leaf.iter().map(leaf).collect();
        let mut nodes = graph.cone(roots);
        nodes.retain(|node| !joint.by_leaf.contains_key(node));
        graph.propagate(&nodes, &mut facts, |node, own, source, known| {
            let slots = graph[node].args.iter().enumerate().filter(|&(_, &arg)| arg == source);
            let mixed: Dims =
                slots.flat_map(|(slot, _)| graph.mixed_dims(node, slot).to_vec()).collect();
            if mixed.is_empty() {
                return own.absorb(known);
            }
            let plates = |variable: &DimId| &joint.variables[variable].plates;
            let touched: Dims = known
                .direct
                .iter()
                .copied()
                .filter(|variable| plates(variable).meets(&mixed))
                .collect();
            let mut seen = known.clone();
            if let Some(grouping) = known.grouping {
                let rows = graph[grouping.index].dims.intersection(&mixed);
                let other_plate = known.grouped.iter().find_map(|variable| {
                    Some((*variable, *plates(variable).intersection(&mixed).first()?))
                });
                seen.mixed = seen
                    .mixed
                    .or(other_plate)
                    .or(rows.first().map(|_| (known.grouped[0], grouping.plate)));
            }
            if let Some(first) = touched.first() {
                let along = touched.iter().fold(Dims::default(), |all, variable| {
                    all.union(&plates(variable).intersection(&mixed))
                });
                match (Self::grouping(graph, node, &along), known.grouping) {
                    (Some(grouping), None) => {
                        (seen.direct, seen.grouped, seen.grouping) =
                            (known.direct.without(&touched), touched, Some(grouping))
                    }
                    _ => {
                        seen.mixed =
                            seen.mixed.or(Some((*first, plates(first).intersection(&mixed)[0])))
                    }
                }
            }
            own.absorb(&seen)
        });
        Self(facts)
    }

    /// The grouping that `node` is, if it looks up the one plate in `along` by rows of data.
    fn grouping(graph: &Graph, node: NodeId, along: &Dims) -> Option<Grouping> {
        let (Op::Gather(dims), &[plate]) = (&graph[node].op, &along[..]) else { return None };
        let index = graph[node].args[1 + dims.iter().position(|&dim| dim == plate)?];
        let rows = &graph[index].dims;
        (!rows.is_empty() && !rows.has(plate) && graph.fixed_by_data(&[index])[&index])
            .then_some(Grouping { plate, index })
    }

    /// All the variables that `node` is a function of.
    pub fn variables(&self, node: NodeId) -> Dims {
        self.0.get(&node).map(Fact::all).unwrap_or_default()
    }

    pub fn of_site(
        &self,
        graph: &Graph,
        joint: &Joint,
        member: &Member,
    ) -> Result<(Dims, Option<Grouping>)> {
        let mut fact = Fact::default();
        let plates = member.site.plate_set();
        member.roots().iter().for_each(|root| _ = fact.absorb(&self.0[root]));
        let outside = |variables: &Dims, inside: &Dims| {
            variables.iter().find_map(|variable| {
                Some((*variable, *joint.variables[variable].plates.without(inside).first()?))
            })
        };
        let through_groups = fact.grouping.and_then(|grouping| {
            match grouping.covers(graph, &plates) && !plates.has(grouping.plate) {
                true => outside(&fact.grouped, &plates.union(&[grouping.plate])),
                false => Some((fact.grouped[0], grouping.plate)),
            }
        });
        match fact.mixed.or(outside(&fact.direct, &plates)).or(through_groups) {
            Some(mixed) => {
                mixing(graph, joint, mixed).site(&member.site.name).at(member.site.line).fail()
            }
            None => Ok((fact.all(), fact.grouping)),
        }
    }

    /// The variables of the start or the next value of the chain `state`.
    pub fn of_link(
        &self,
        graph: &Graph,
        joint: &Joint,
        state: DimId,
        node: NodeId,
    ) -> Result<Dims> {
        let fact = &self.0[&node];
        let state = &joint.variables[&state];
        match fact.mixed.or(fact.grouping.map(|grouping| (fact.grouped[0], grouping.plate))) {
            Some(mixed) => mixing(graph, joint, mixed).site(&state.name).at(state.line).fail(),
            None => Ok(fact.all()),
        }
    }
}

fn mixing(graph: &Graph, joint: &Joint, (variable, plate): (DimId, DimId)) -> NewError {
    let name = joint.names(&[variable]);
    let plate = quoted_dims(graph, &[plate]);
    let message = format!(
        "it combines elements of {name} along the plate {plate}, but {name} is summed out one element at a time; move this site into {plate}, or declare one site for each element in a loop"
    );
    sumout_model::new_error(ErrorKind::DependenceLeavesPlate, message)
}
