//! Sites that share enumerated variables, and the sum over those.

use sumout_contract::{
    Elimination, Factor, Grouping, Link, MOST_JOINT_VALUES, Refusal, Ring, connected_groups,
    merge_complements,
};
use sumout_ir::{Binary, DimId, Dims, Graph, NodeId, Origin, Unary};
use sumout_model::record::{Record, quoted, quoted_dims};
use sumout_model::{Error, ErrorKind, Result};

use super::{Joint, Member, enter};
use crate::elbo::Term;

/// Sites that are summed over together.
pub struct Component<'a> {
    joint: &'a Joint,
    pub members: Vec<&'a Member>,
    /// The variables that are summed out inside the logarithm.
    pub variables: Dims,
    /// The guide's variables that it mentions.
    pub given: Dims,
    links: Vec<Link>,
    grouping: Option<Grouping>,
    pub is_speculative: bool,
}

impl Joint {
    fn side(&self, in_guide: bool) -> &[Member] {
        if in_guide { &self.guide } else { &self.model }
    }

    /// The positions of one side's sites, grouped by that side's variables.
    pub fn components(&self, in_guide: bool) -> Vec<Vec<usize>> {
        let members = self
            .side(in_guide)
            .iter()
            .enumerate()
            .map(|(at, member)| (Some(at), member.variables.clone()));
        let links = self
            .links
            .iter()
            .filter(|link| self.variables[&link.state].in_guide == in_guide)
            .map(|link| (None, link.variables()));
        let groups = connected_groups(members.chain(links).collect(), |(_, variables)| {
            self.on_side(variables, in_guide)
        });
        groups
            .into_iter()
            .map(|group| group.into_iter().filter_map(|(at, _)| at).collect())
            .collect()
    }

    pub(super) fn refusal(&self, graph: &Graph, refusal: &Refusal) -> Error {
        let variables: Vec<DimId> = refusal
            .variables()
            .iter()
            .copied()
            .filter(|dim| self.variables.contains_key(dim))
            .collect();
        let plates: Dims =
            variables.iter().flat_map(|dim| self.variables[dim].plates.to_vec()).collect();
        let names = self.names(&variables);
        let plates = quoted_dims(graph, &plates);
        let (kind, message) = match refusal {
            Refusal::CrossedPlates { .. } => (
                ErrorKind::IntractablePlates,
                format!(
                    "{names} meet in the crossed plates {plates}, so summing them out takes time exponential in a plate's size; make one of them continuous, or nest the plates"
                ),
            ),
            Refusal::TangledChain { .. } => (
                ErrorKind::IntractablePlates,
                format!(
                    "{names} tie the steps of a chain to other chains, so they cannot be summed out step by step; carry all of them in one scan"
                ),
            ),
            Refusal::TooLarge { table, .. } => {
                let count = graph.typical_count(table);
                (
                    ErrorKind::TooLarge,
                    format!(
                        "summing out needs a table of {count:.3e} joint values of {names}, and the limit is {MOST_JOINT_VALUES}; let fewer discrete sites meet in one site, or give them fewer values"
                    ),
                )
            }
        };
        self.error(variables[0], kind, message).into()
    }
}

impl<'a> Component<'a> {
    /// `members` is one of [`Joint::components`].
    pub fn new(joint: &'a Joint, graph: &Graph, members: &[usize], in_guide: bool) -> Result<Self> {
        let members: Vec<&Member> = members.iter().map(|&at| &joint.side(in_guide)[at]).collect();
        let mut all: Dims = members.iter().flat_map(|member| member.variables.to_vec()).collect();
        let mut links: Vec<Link> = joint
            .links
            .iter()
            .filter(|link| joint.variables[&link.state].in_guide == in_guide)
            .cloned()
            .collect();
        while links.iter().any(|link| {
            joint.on_side(&link.variables(), in_guide).meets(&all) && all.absorb(&link.variables())
        }) {}
        links.retain(|link| all.has(link.state));
        let variables = joint.on_side(&all, in_guide);
        for link in &mut links {
            link.start_variables = link.start_variables.intersection(&variables);
            link.next_variables = link.next_variables.intersection(&variables);
        }

        let grouping = members.iter().find_map(|member| member.grouping);
        let conflicts = |member: &&Member| {
            let crosses = |grouping: Grouping| {
                grouping.covers(graph, &member.site.plate_set())
                    && member.site.plates.contains(&grouping.plate)
            };
            member.grouping.is_some_and(|own| Some(own) != grouping)
                || grouping.is_some_and(crosses)
        };
        if members.iter().any(conflicts) {
            return Err(joint.refusal(graph, &Refusal::CrossedPlates { variables: all }));
        }
        Ok(Self {
            joint,
            members,
            given: all.without(&variables),
            variables,
            links,
            grouping,
            is_speculative: false,
        })
    }

    pub fn of_guide_site(joint: &'a Joint, member: &'a Member) -> Result<Self> {
        if let Some(&hidden) = joint.on_side(&member.variables, false).first() {
            let message = format!(
                "its mask or bounds depend on {}, which the guide does not have; sample that in the guide too",
                joint.names(&[hidden])
            );
            return member.site.error(ErrorKind::UnsupportedGuide, message).fail();
        }
        Ok(Self {
            joint,
            members: vec![member],
            variables: Dims::default(),
            given: member.variables.clone(),
            links: Vec::new(),
            grouping: member.grouping,
            is_speculative: false,
        })
    }

    /// A logarithm can be weighted only as a whole.
    pub fn check_scales(&self, record: &Record) -> Result<()> {
        let first = &self.members[0].site;
        for Member { site, variables, .. } in self.members.iter().copied() {
            for &variable in variables.intersection(&self.variables).iter() {
                let outside = site.plate_set().without(&self.joint.variables[&variable].plates);
                if let Some(&batch) = outside.iter().find(|dim| record.subsamples.contains_key(dim))
                {
                    let message = format!(
                        "it is summed out, but `{}` depends on it from inside the minibatch {}, which would bias the loss; use all rows, or enumerate it in the guide",
                        site.name,
                        quoted_dims(&record.graph, &[batch])
                    );
                    return self
                        .joint
                        .error(variable, ErrorKind::EnumeratedOutsideSubsample, message)
                        .fail();
                }
            }
            if site.scale != first.scale {
                let message = format!(
                    "it is summed over together with `{}`, whose scale differs; put both under one `scale`",
                    first.name
                );
                return site.error(ErrorKind::ScaleMismatch, message).fail();
            }
        }
        Ok(())
    }

    fn factor(&self, graph: &mut Graph, member: &Member, ring: Ring) -> Factor {
        enter(graph, &member.site);
        let node = match member.own.filter(|own| {
            ring == Ring::Sum && self.variables.has(*own) && !member.site.masks.is_empty()
        }) {
            None => graph.select_or(member.mask, member.log_prob, 0.0),
            // A masked variable must still sum to 1. Only an unmasked dependant can tell its prior from any other.
            Some(own) => {
                let size = graph.size(own);
                let log_size = graph.unary(Unary::Log, size);
                let uniform = graph.neg(log_size);
                let is_hidden_too = |other: &&Member| {
                    member.site.masks.iter().all(|mask| other.site.masks.contains(mask))
                };
                let is_number = graph.binary(Binary::Equal, member.log_prob, member.log_prob);
                let keeps_prior = match self.members.iter().all(|other| {
                    is_hidden_too(other) || (self.links.is_empty() && !other.variables.has(own))
                }) {
                    true => member.mask,
                    false => graph.binary(Binary::Or, member.mask, is_number),
                };
                graph.select(keeps_prior, member.log_prob, uniform)
            }
        };
        Factor {
            node,
            plates: member.site.plate_set(),
            variables: member.variables.intersection(&self.variables),
        }
    }

    /// The product of the sites and `extra`, without the variables.
    pub fn eliminate(
        &self,
        graph: &mut Graph,
        ring: Ring,
        extra: Option<Factor>,
    ) -> Result<(Elimination, Factor)> {
        let mut elimination = Elimination::new(ring);
        elimination.links = self.links.clone();
        elimination.grouping = self.grouping;
        elimination.misspeculations = self.is_speculative.then(Vec::new);
        for dim in self.variables.iter() {
            let variable = &self.joint.variables[dim];
            elimination.origins.insert(
                *dim,
                Origin {
                    site: Some(variable.name.clone()),
                    location: Some(variable.line),
                    adjoint: false,
                },
            );
        }
        let mut factors: Vec<Factor> = self
            .members
            .iter()
            .map(|member| self.factor(graph, member, ring))
            .chain(extra)
            .collect();
        if let Some(misspeculations) = &mut elimination.misspeculations {
            factors.iter_mut().for_each(|factor| {
                factor.node = merge_complements(graph, factor.node, misspeculations)
            });
        }
        let results =
            elimination.plated(graph, factors, |dim| self.joint.variables[&dim].plates.clone());
        let [result] = results
            .map_err(|refusal| self.joint.refusal(graph, &refusal))?
            .try_into()
            .expect("a component is connected");
        Ok((elimination, result))
    }

    /// The mean of `node`, which lies in `plates`, over the guide's variables.
    pub fn expectation(&self, graph: &mut Graph, node: NodeId, plates: &Dims) -> Result<NodeId> {
        if self.given.is_empty() {
            return Ok(node);
        }
        let grouping = self.grouping.filter(|grouping| grouping.covers(graph, plates));
        let enclosing = plates.union(grouping.map(|grouping| grouping.plate).as_slice());
        if let Some(&outer) =
            self.given.iter().find(|dim| !self.joint.variables[dim].plates.within(&enclosing))
        {
            let plate =
                quoted_dims(graph, &self.joint.variables[&outer].plates.without(&enclosing));
            let message = format!(
                "summing it out joins the elements of {plate}, in which the guide enumerates {}; enumerate both in the guide, or both in the model",
                self.joint.names(&[outer])
            );
            return self
                .joint
                .error(self.variables[0], ErrorKind::EnumeratedOutsideGuidePlate, message)
                .fail();
        }
        let origin = graph.origin.clone();
        let log_weights = self.joint.guide_marginal(graph, &self.given, grouping)?;
        graph.origin = origin;
        let weights = graph.unary(Unary::Exp, log_weights);
        let weighted = graph.mul_or_zero(weights, node);
        Ok(graph.sum(weighted, &self.given))
    }

    pub fn term(
        &self,
        record: &mut Record,
        members: Vec<usize>,
        node: NodeId,
        plates: Dims,
        sign: f64,
    ) -> Result<Term> {
        let graph = &mut record.graph;
        let site = &self.members[0].site;
        if !graph[site.scale].dims.within(&plates.union(&self.given)) {
            let sites = quoted(self.members.iter().map(|member| &*member.site.name));
            let message = format!(
                "its scale varies within one sum over {sites}; let the scale vary only along plates that enclose them all"
            );
            return site.error(ErrorKind::ScaleMismatch, message).fail();
        }
        enter(graph, site);
        let weighted = graph.mul_or_zero(node, site.scale);
        let elements = self.expectation(graph, weighted, &plates)?;
        let total = graph.sum(elements, &plates);
        let mut factor = graph.constant(sign);
        for (batch, subsample) in
            plates.iter().filter_map(|dim| Some((*dim, record.subsamples.get(dim)?)))
        {
            let all = graph.size(subsample.full);
            let some = graph.size(batch);
            let ratio = graph.binary(Binary::Div, all, some);
            factor = graph.mul(factor, ratio);
        }
        Ok(Term { members, plates, elements, factor, total: graph.mul_or_zero(total, factor) })
    }
}
