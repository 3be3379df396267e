//! A model replayed against its guide, with a dimension in place of each enumerated site.

mod component;
mod dependence;
mod marginal;
mod replay;

use std::collections::BTreeMap;
use std::sync::Arc;

use sumout_contract::{Grouping, Link};
use sumout_ir::{Binary, DimId, Dims, Extent, Graph, NodeId, Op, Origin, Rewrite, Ty};
use sumout_model::record::{Line, Range, Record, Site, SiteKind, quoted};
use sumout_model::{ErrorKind, NewError, Result, new_error};

pub use self::component::Component;
use self::dependence::Dependence;

/// An enumerated site, or the state of a chain of them.
#[derive(Clone, Debug)]
pub struct Variable {
    /// The site that it is, or that its chain remembers.
    pub name: Arc<str>,
    pub line: Line,
    pub plates: Dims,
    pub in_guide: bool,
    /// Its position among the guide's sites, if it is one.
    pub guide_site: Option<usize>,
    /// The placeholder or carry that it replaces.
    leaf: NodeId,
}

/// A site after the replay.
#[derive(Clone, Debug)]
pub struct Member {
    pub site: Site,
    /// Its log density, which is -inf outside the support unless that is the data's fault.
    pub log_prob: NodeId,
    /// Whether a value outside the support is the data's fault.
    pub checks_data: bool,
    pub mask: NodeId,
    /// The variable that it is.
    pub own: Option<DimId>,
    /// The variables that it is a function of, its own included.
    pub variables: Dims,
    /// The lookup through which it reaches some of them.
    pub grouping: Option<Grouping>,
}

#[derive(Clone, Debug, Default)]
pub struct Joint {
    pub model: Vec<Member>,
    pub guide: Vec<Member>,
    pub variables: BTreeMap<DimId, Variable>,
    pub links: Vec<Link>,
    by_leaf: BTreeMap<NodeId, DimId>,
}

/// Attributes the nodes that follow to `site`.
pub fn enter(graph: &mut Graph, site: &Site) {
    graph.origin =
        Origin { site: Some(site.name.clone()), location: Some(site.line), adjoint: false };
}

impl Joint {
    /// Afterwards the record's nodes have the guide's values in place of the model's continuous latents.
    pub fn new(record: &mut Record, exact_kl: bool) -> Result<Self> {
        let in_support = replay::replay(record)?;
        if exact_kl {
            crate::estimators::integrate_known_pairs(record);
        }
        let Record { graph, model, guide, finite_carries, .. } = record;
        let mut joint = Self::default();
        let fixed = graph.fixed_by_data(&model.iter().map(|site| site.inside).collect::<Vec<_>>());
        let mut members = |sites: &[Site], in_guide: bool| -> Vec<Member> {
            let member = |(at, site): (usize, &Site)| {
                enter(graph, site);
                let checks_data = site.kind == SiteKind::Observed && fixed[&site.inside];
                let log_prob = match checks_data || in_support.contains(&site.name) {
                    true => site.log_density,
                    false => graph.select_or(site.inside, site.log_density, f64::NEG_INFINITY),
                };
                let always = graph.typed_constant(1.0, Ty::Bool);
                let mask = site
                    .masks
                    .iter()
                    .fold(always, |all, &mask| graph.binary(Binary::And, all, mask));
                let own = match site.kind {
                    SiteKind::Finite(range) => {
                        let variable = Variable {
                            name: site.name.clone(),
                            line: site.line,
                            plates: site.plate_set(),
                            in_guide,
                            guide_site: in_guide.then_some(at),
                            leaf: site.value,
                        };
                        Some(joint.add_variable(graph, &site.name, range, variable))
                    }
                    _ => None,
                };
                // Draws are no part of the objective, and the record keeps them.
                Member {
                    site: Site { draw: None, ..site.clone() },
                    log_prob,
                    checks_data,
                    mask,
                    own,
                    variables: Dims::default(),
                    grouping: None,
                }
            };
            sites.iter().enumerate().map(member).collect()
        };
        let guide = members(guide, true);
        let model = members(model, false);
        joint.guide = guide;
        joint.model = model;
        if !joint.variables.is_empty() {
            joint.enumerate(graph, finite_carries)?;
        }
        Ok(joint)
    }

    /// The variable of `variable.leaf`, which the guide may have added already.
    fn add_variable(
        &mut self,
        graph: &mut Graph,
        dim_name: &str,
        range: Range,
        variable: Variable,
    ) -> DimId {
        *self.by_leaf.entry(variable.leaf).or_insert_with(|| {
            let extent = match range {
                Range::Dim(dim) => Extent::SameAs(dim),
                Range::Binary => Extent::Fixed(2),
            };
            let dim = graph.add_dim(dim_name, extent);
            self.variables.insert(dim, variable);
            dim
        })
    }

    /// Finds what each site is a function of, then puts the variables' dimensions in their places.
    fn enumerate(&mut self, graph: &mut Graph, finite_carries: &[(NodeId, Range)]) -> Result<()> {
        let roots: Vec<NodeId> = self.members().flat_map(Member::roots).collect();
        let mut dependence = Dependence::new(graph, &roots, self);
        let carries = self.add_chains(graph, &dependence, finite_carries)?;
        if !carries.is_empty() {
            dependence = Dependence::new(graph, &roots, self);
        }
        let found: Vec<_> = self
            .members()
            .map(|member| dependence.of_site(graph, self, member))
            .collect::<Result<_>>()?;
        for (member, found) in self.guide.iter_mut().chain(&mut self.model).zip(found) {
            (member.variables, member.grouping) = found;
        }

        let mut rewrite = Rewrite::default();
        for (&leaf, &dim) in &self.by_leaf {
            let mut value = graph.iota(dim);
            if graph[leaf].ty == Ty::Bool {
                let number = graph.to_float(value);
                value = graph.with_number(Binary::Equal, number, 1.0);
            }
            rewrite.replace(leaf, value);
        }
        for (carry, state) in
            carries.into_iter().filter(|(carry, state)| self.variables[state].leaf == *carry)
        {
            let (Op::Carry(time, _), Some(next)) = (graph[carry].op.clone(), graph.next_of(carry))
            else {
                unreachable!("chains are carries")
            };
            let start = graph[carry].args[0];
            let start_variables = dependence.of_link(graph, self, state, start)?;
            let next_variables = dependence.of_link(graph, self, state, next)?;
            let spare =
                graph.add_dim(&format!("{}'", graph.dim_name(state)), Extent::SameAs(state));
            let [start, next] = [start, next].map(|node| match rewrite.apply(graph, node) {
                index if graph[index].ty == Ty::Index => index,
                condition => {
                    let number = graph.to_float(condition);
                    graph.to_index(number, state)
                }
            });
            self.links.push(Link {
                time,
                state,
                spare,
                start,
                start_variables,
                next,
                next_variables,
            });
        }
        for member in self.guide.iter_mut().chain(&mut self.model) {
            let index = member.grouping.as_mut().map(|grouping| &mut grouping.index);
            for node in
                member.site.nodes_mut().chain([&mut member.log_prob, &mut member.mask]).chain(index)
            {
                *node = rewrite.apply(graph, *node);
            }
        }
        Ok(())
    }

    /// Makes a variable of each carry that remembers an enumerated site of an earlier step.
    fn add_chains(
        &mut self,
        graph: &mut Graph,
        dependence: &Dependence,
        finite_carries: &[(NodeId, Range)],
    ) -> Result<Vec<(NodeId, DimId)>> {
        let mut chains: Vec<(NodeId, DimId)> = Vec::new();
        for (carry, time) in graph.carries().collect::<Vec<_>>() {
            let causes = dependence.variables(carry);
            let Some(cause) = causes
                .iter()
                .map(|dim| self.variables[dim].clone())
                .find(|cause| cause.plates.has(time.dim))
            else {
                continue;
            };
            let line = graph.origin_of(carry).location.unwrap_or(cause.line);
            let Some(&(_, range)) = finite_carries.iter().find(|finite| finite.0 == carry) else {
                let message = "it is summed out, but a scan carries a number that depends on it, which would join all its steps; carry the site itself and compute the number in the step after";
                return new_error(ErrorKind::DependenceLeavesPlate, message)
                    .site(&cause.name)
                    .at(line)
                    .fail();
            };
            // A model and its guide usually carry the same thing.
            let definition = |node: NodeId| {
                (
                    graph[node].args[0],
                    graph.next_of(node),
                    graph[node].dims.clone(),
                    graph.direction(node),
                )
            };
            let dim = match chains.iter().find(|other| definition(other.0) == definition(carry)) {
                Some(&(_, twin)) => *self.by_leaf.entry(carry).or_insert(twin),
                None => {
                    let name = format!("previous {}", cause.name);
                    let in_guide = causes.iter().all(|dim| self.variables[dim].in_guide);
                    let variable = Variable {
                        line,
                        plates: graph[carry].dims.clone(),
                        in_guide,
                        guide_site: None,
                        leaf: carry,
                        ..cause
                    };
                    self.add_variable(graph, &name, range, variable)
                }
            };
            chains.push((carry, dim));
        }
        Ok(chains)
    }

    /// The guide's sites, then the model's.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.guide.iter().chain(&self.model)
    }

    /// Those of `variables` that the guide enumerates, or else those that the model does.
    pub fn on_side(&self, variables: &Dims, in_guide: bool) -> Dims {
        variables.iter().copied().filter(|dim| self.variables[dim].in_guide == in_guide).collect()
    }

    /// The names of the variables' sites, for a message.
    pub fn names(&self, variables: &[DimId]) -> String {
        let mut names: Vec<&str> = variables.iter().map(|dim| &*self.variables[dim].name).collect();
        names.sort_unstable();
        names.dedup();
        quoted(names)
    }

    /// An error that is a variable's fault.
    pub fn error(&self, variable: DimId, kind: ErrorKind, message: String) -> NewError {
        new_error(kind, message)
            .site(&self.variables[&variable].name)
            .at(self.variables[&variable].line)
    }
}

impl Member {
    /// What its part in an objective is made from.
    fn roots(&self) -> [NodeId; 4] {
        [self.log_prob, self.mask, self.site.scale, self.site.value]
    }
}
