//! Sites that share enumerated variables, and the sum over those.
//!
//! ```text
//! before:  log p(z) over [points, z];  log p(x | z) over [points, z]
//! after:   log Σ_z p(z) p(x | z) over [points]
//! ```

use sumout_contract::{Elimination, Factor, Grouping, Link, Refusal, Ring};
use sumout_ir::{Binary, Dims, Graph, NodeId, Origin, Unary};
use sumout_model::record::quoted_dims;
use sumout_model::{ErrorKind, Result};

use super::members::{Joint, Member, Side, Variable};
use super::refusal::explain;
use crate::origin::enter;

/// What an elimination does about speculative shortcuts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shortcuts {
    Ignored,
    /// It stays exact, and says whether any applies.
    Noted,
    /// It takes these kinds wherever they apply.
    Taken {
        complements: bool,
        weights: bool,
        /// See [`Elimination::draws`].
        draws: usize,
    },
}

/// Sites that are summed over together.
pub struct Component<'a> {
    joint: &'a Joint,
    /// The sites.
    pub members: Vec<&'a Member>,
    /// The variables that are summed out inside the logarithm.
    pub variables: Dims,
    /// The guide's variables that it mentions.
    pub given: Dims,
    links: Vec<Link>,
    grouping: Option<Grouping>,
    shortcuts: Shortcuts,
    is_centred: bool,
}

impl<'a> Component<'a> {
    /// `members` is one of the [`Joint::components`] of `side`.
    pub fn new(joint: &'a Joint, graph: &Graph, members: &[usize], side: Side) -> Result<Self> {
        let members: Vec<&Member> = members.iter().map(|&at| &joint.sites(side)[at]).collect();
        let mut all: Dims = members.iter().flat_map(|member| member.variables.to_vec()).collect();
        // A link that shares a variable brings in its others, which may reach further links.
        let adds_to = |link: &Link, all: &Dims| {
            let variables = link.variables();
            joint.on_side(&variables, side).meets(all) && !variables.within(all)
        };
        while let Some(link) = joint.links_on(side).find(|link| adds_to(link, &all)) {
            all.absorb(&link.variables());
        }
        let variables = joint.on_side(&all, side);
        let mut links: Vec<Link> =
            joint.links_on(side).filter(|link| all.has(link.state)).cloned().collect();
        for link in &mut links {
            link.start_variables = link.start_variables.intersection(&variables);
            link.next_variables = link.next_variables.intersection(&variables);
        }

        let grouping = members.iter().find_map(|member| member.grouping);
        if let Some(grouping) = grouping
            && members.iter().any(|member| conflicts(graph, member, grouping))
        {
            return Err(explain(joint, graph, &Refusal::CrossedPlates { variables: all }));
        }
        let given = all.without(&variables);
        Ok(Self {
            joint,
            members,
            variables,
            given,
            links,
            grouping,
            shortcuts: Shortcuts::Ignored,
            is_centred: false,
        })
    }

    /// One site of the guide by itself, with nothing to sum out.
    pub(crate) fn of_guide_site(joint: &'a Joint, member: &'a Member) -> Result<Self> {
        if let Some(&hidden) = joint.on_side(&member.variables, Side::Model).first() {
            let message = format!(
                "its mask or bounds depend on {}, which the guide does not have; sample that in \
                 the guide too",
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
            shortcuts: Shortcuts::Ignored,
            is_centred: false,
        })
    }

    /// The same, with another use of shortcuts.
    pub(crate) fn with_shortcuts(self, shortcuts: Shortcuts) -> Self {
        Self { shortcuts, ..self }
    }

    /// The same, for a question about its variables, to which a constant in the total makes no
    /// difference; see [`Elimination::centres_rows`].
    #[must_use]
    pub fn centred(self) -> Self {
        Self { is_centred: true, ..self }
    }

    fn factor(&self, graph: &mut Graph, member: &Member, ring: Ring) -> Factor {
        enter(graph, &member.site);
        let is_masked_variable = ring == Ring::Sum && !member.site.masks.is_empty();
        let node = match member.own {
            // Where it is masked, a variable must still add up to 1, so it becomes uniform.
            Some(own) if is_masked_variable && self.variables.has(own) => {
                let size = graph.size(own);
                let log_size = graph.unary(Unary::Log, size);
                let uniform = graph.neg(log_size);
                let is_number = graph.binary(Binary::Equal, member.log_prob, member.log_prob);
                // But a dependant that is not masked with it would notice, so then it keeps its
                // prior wherever it has one.
                let would_notice = |other: &&Member| {
                    let mut masks = member.site.masks.iter();
                    let is_masked_too = masks.all(|mask| other.site.masks.contains(mask));
                    !is_masked_too && (!self.links.is_empty() || other.variables.has(own))
                };
                // So would the step after a gap in a Markov chain.
                let is_gap = |&mask: &NodeId| {
                    let is_along_time =
                        self.links.iter().any(|link| graph[mask].dims.has(link.time.dim));
                    is_along_time && !graph.is_below_length(mask)
                };
                let has_gaps = member.site.masks.iter().any(is_gap);
                let mut keeps_prior = member.mask;
                if self.joint.keeps_priors || has_gaps || self.members.iter().any(would_notice) {
                    keeps_prior = graph.binary(Binary::Or, member.mask, is_number);
                }
                graph.select(keeps_prior, member.log_prob, uniform)
            }
            _ => graph.select_or(member.mask, member.log_prob, 0.0),
        };
        let variables = member.variables.intersection(&self.variables);
        Factor { node, plates: member.site.plate_set(), variables }
    }

    /// The product of the sites and `extra` without the variables, and the steps that led to it.
    pub fn eliminate(
        &self,
        graph: &mut Graph,
        ring: Ring,
        extra: Option<Factor>,
    ) -> Result<(Elimination, Factor)> {
        self.eliminate_with(graph, ring, extra.into_iter().collect())
    }

    /// Like [`Component::eliminate`], with any number of extra factors.
    pub fn eliminate_with(
        &self,
        graph: &mut Graph,
        ring: Ring,
        extra: Vec<Factor>,
    ) -> Result<(Elimination, Factor)> {
        let mut elimination = Elimination::new(ring);
        elimination.links = self.links.clone();
        elimination.grouping = self.grouping;
        elimination.centres_rows = self.is_centred;
        elimination.notes_shortcuts = self.shortcuts == Shortcuts::Noted;
        if let Shortcuts::Taken { complements, weights, draws } = self.shortcuts {
            elimination.draws = draws;
            elimination.cancellations = complements.then(Vec::new);
            elimination.misspeculations = weights.then(Vec::new);
        }
        for &dim in self.variables.iter() {
            let Variable { name, line, .. } = &self.joint.variables[&dim];
            let origin = Origin { site: Some(name.clone()), location: Some(line), adjoint: false };
            elimination.origins.insert(dim, origin);
        }
        let mut factors: Vec<Factor> =
            self.members.iter().map(|member| self.factor(graph, member, ring)).collect();
        factors.extend(extra);
        let results =
            elimination.plated(graph, factors, |dim| self.joint.variables[&dim].plates.clone());
        let results = results.map_err(|refusal| explain(self.joint, graph, &refusal))?;
        let [result] = results.try_into().expect("a component is connected");
        Ok((elimination, result))
    }

    /// The mean of `node`, which lies in `plates`, over the guide's variables.
    pub fn expectation(&self, graph: &mut Graph, node: NodeId, plates: &Dims) -> Result<NodeId> {
        if self.given.is_empty() {
            return Ok(node);
        }
        let grouping = self.grouping.filter(|grouping| grouping.covers(graph, plates));
        let enclosing = plates.union(grouping.map(|grouping| grouping.plate).as_slice());
        for &variable in self.given.iter() {
            let joined = self.joint.variables[&variable].plates.without(&enclosing);
            if !joined.is_empty() {
                let message = format!(
                    "summing it out joins the elements of {}, in which the guide enumerates {}; \
                     enumerate both in the guide, or both in the model",
                    quoted_dims(graph, &joined),
                    self.joint.names(&[variable])
                );
                let kind = ErrorKind::EnumeratedOutsideGuidePlate;
                return self.joint.error(self.variables[0], kind, message).fail();
            }
        }
        let origin = graph.origin.clone();
        let log_weights = self.joint.guide_marginal(graph, &self.given, grouping)?;
        graph.origin = origin;
        let weights = graph.unary(Unary::Exp, log_weights);
        let weighted = graph.mul_or_zero(weights, node);
        Ok(graph.sum(weighted, &self.given))
    }
}

/// Whether a site has another grouping, or lies in both the rows and the groups of this one.
fn conflicts(graph: &Graph, member: &Member, grouping: Grouping) -> bool {
    let plates = member.site.plate_set();
    let crosses = grouping.covers(graph, &plates) && plates.has(grouping.plate);
    crosses || member.grouping.is_some_and(|own| own != grouping)
}
