//! What rows that are left behind say about the summed-out sites above them. With that as one more
//! factor, those sites are drawn given the fitted rows and the new ones together.
//!
//! ```text
//! fitted    class[groups],  y[rows] given the class of the row's group
//! message   Σ log p(y | class) over the rows of each group, for each value of its class
//! ```

use sumout_contract::{Elimination, Factor, Ring};
use sumout_ir::{DimId, Dims, Graph, NodeId, Ty};
use sumout_model::Result;
use sumout_model::record::Site;

use super::evidence::Evidence;
use super::model::ForwardModel;
use super::site::ForwardSite;
use super::statistics::Changes;
use crate::joint::{Component, Side};

/// A table of log weights over some summed-out sites and their plates.
pub struct Message {
    /// The table, in terms of the fitted data.
    pub table: NodeId,
    /// For each element of its plates, how many terms it sums up.
    pub counts: NodeId,
    /// Its plates, and then the dimensions of the sites' values.
    pub order: Vec<DimId>,
    /// The positions of the sites that it sums up.
    pub members: Vec<usize>,
    /// Each dimension of values, with the neutral node that takes one of them.
    variables: Vec<(DimId, NodeId)>,
}

/// The messages of the sites that other data renew, or that `is_left_out` picks by position.
pub fn messages(
    model: &ForwardModel,
    evidence: &Evidence,
    graph: &mut Graph,
    changes: &Changes,
    is_left_out: impl Fn(usize) -> bool,
) -> Result<Vec<Message>> {
    // A variable of the guide is not summed over, so the shared ones pass for the guide's.
    let mut joint = evidence.joint.clone();
    let mut shared = Dims::default();
    for (&dim, variable) in &mut joint.variables {
        if variable.side == Side::Model && !changes.renews(graph, &variable.plates) {
            variable.side = Side::Guide;
            shared.absorb(&Dims::one(dim));
        }
    }
    let mut messages = Vec::new();
    for members in joint.components(Side::Model).into_iter().filter(|_| !shared.is_empty()) {
        let component = Component::new(&joint, graph, &members, Side::Model)?;
        let is_left_behind =
            |&at: &usize| changes.renews(graph, &joint.model[at].site.plates) || is_left_out(at);
        if !component.given.meets(&shared) || !members.iter().any(is_left_behind) {
            continue;
        }
        let (mut elimination, of_rows) = component.eliminate(graph, Ring::Sum, None)?;
        let given = || component.given.iter().copied();
        let plates: Dims = given().flat_map(|dim| joint.variables[&dim].plates.to_vec()).collect();
        let counts = count_terms(graph, &component, &elimination, &plates);
        // Only now: an earlier centre would differ between the values of the shared sites.
        elimination.centres_rows = true;
        let of_rows = Factor { variables: component.given.clone(), ..of_rows };
        let table = elimination.move_out(graph, of_rows, &plates).node;

        let neutral = |dim: DimId| match joint.model.iter().position(|own| own.own == Some(dim)) {
            Some(at) => model.sites[at].site.value,
            None => {
                let carry = joint.variables[&dim].leaf;
                evidence.neutral_carries.get(&carry).copied().unwrap_or(carry)
            }
        };
        messages.push(Message {
            table,
            counts,
            order: [&plates[..], &component.given].concat(),
            members,
            variables: given().map(|dim| (dim, neutral(dim))).collect(),
        });
    }
    Ok(messages)
}

/// For each element of `plates`, how many unmasked terms of `component` are no mere priors.
fn count_terms(
    graph: &mut Graph,
    component: &Component,
    elimination: &Elimination,
    plates: &Dims,
) -> NodeId {
    let mut counts = Vec::new();
    for member in component.members.iter().filter(|member| member.own.is_none()) {
        let is_unmasked = graph.anywhere_but(member.mask, &member.site.plates);
        let node = graph.to_float(is_unmasked);
        let ones = Factor { node, plates: member.site.plate_set(), variables: Dims::default() };
        counts.push(elimination.move_out(graph, ones, plates).node);
    }
    graph.add_all(&counts)
}

impl Message {
    /// Its plates.
    pub fn plates(&self) -> &[DimId] {
        &self.order[..self.order.len() - self.variables.len()]
    }

    /// The factor that it adds to `model`, where `table` and `counts` hold its numbers.
    pub fn as_site(
        &self,
        model: &ForwardModel,
        graph: &mut Graph,
        table: NodeId,
        counts: NodeId,
    ) -> ForwardSite {
        let mut log_density = table;
        for &(dim, mut value) in &self.variables {
            if graph[value].ty != Ty::Index {
                let number = graph.to_float(value);
                value = graph.to_index(number, dim);
            }
            log_density = graph.gather(log_density, dim, value);
        }
        let last = &model.sites[self.members[self.members.len() - 1]].site;
        let site = Site {
            name: format!("{} (as fitted)", last.name).into(),
            masks: vec![graph.is_positive(counts)],
            ..last.factor_like(graph, log_density, self.plates().to_vec())
        };
        ForwardSite::new(graph, site, None)
    }
}
