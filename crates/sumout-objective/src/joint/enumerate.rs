//! Turns each discrete site that is left after the replay into a dimension, so that a density holds
//! its value for every value of the site at once:
//!
//! ```text
//! before:  log p(x[points] | locs at placeholder z[points])   over [points]
//! after:   log p(x[points] | locs[z])                         over [points, z]
//! ```
//!
//! A scan that carries such a site is a Markov chain, and its carry becomes a variable too.
//! Normal sites that are summed out are [integrated](crate::gaussian) first.

use sumout_contract::Link;
use sumout_ir::{Binary, DimId, Dims, Extent, Graph, NodeId, Op, Rewrite, Ty};
use sumout_model::record::{Range, Record, Site, SiteKind};
use sumout_model::{ErrorKind, Result, new_error};

use super::dependence::{Dependence, Reach};
use super::members::{Joint, Member, Side, Variable};
use crate::gaussian::{Integrated, integrate};
use crate::origin::enter;
use crate::replay::{Neutral, Replayed};

/// A replayed record with the densities of its sites.
pub struct Enumerated {
    /// The record, whose graph has gained the joint's nodes. Its own sites keep their placeholders.
    pub record: Record,
    /// The model as it was traced.
    pub neutral: Neutral,
    /// The densities, which have no placeholders.
    pub joint: Joint,
}

/// A carry that remembers an enumerated site, and the variable that stands for it.
struct MarkovState {
    carry: NodeId,
    variable: DimId,
}

/// Gives every site its density as a function of the variables, or says why it has none.
pub fn enumerate(replayed: Replayed) -> Result<Enumerated> {
    let Replayed { mut record, neutral, in_support } = replayed;
    let Record { graph, model, guide, finite_carries, subsamples, .. } = &mut record;
    let integrated: Option<Integrated> =
        integrate(graph, model, |dim| subsamples.contains_key(&dim))?;
    let model: &Vec<Site> = integrated.as_ref().map_or(model, |own| &own.sites);
    let insides: Vec<NodeId> = model.iter().map(|site| site.inside).collect();
    let fixed = graph.fixed_by_data(&insides);
    let mut joint = Joint::default();
    joint.model.reserve_exact(model.len());
    joint.guide.reserve_exact(guide.len());
    for (side, sites) in [(Side::Guide, &*guide), (Side::Model, model)] {
        for site in sites {
            let checks_data = site.kind == SiteKind::Observed && fixed[&site.inside];
            joint.add_member(graph, side, site, checks_data, in_support.contains(&site.name));
        }
    }
    joint.integrals = integrated.map(|own| own.integrals).unwrap_or_default();
    if !joint.variables.is_empty() {
        joint.place_variables(graph, finite_carries)?;
    }
    Ok(Enumerated { record, neutral, joint })
}

impl Joint {
    fn add_member(
        &mut self,
        graph: &mut Graph,
        side: Side,
        site: &Site,
        checks_data: bool,
        is_in_support: bool,
    ) {
        enter(graph, site);
        let mut log_prob = site.log_density;
        if !checks_data && !is_in_support {
            log_prob = graph.select_or(site.inside, log_prob, f64::NEG_INFINITY);
        }
        let mut mask = graph.typed_constant(1.0, Ty::Bool);
        for &condition in &site.masks {
            mask = graph.binary(Binary::And, mask, condition);
        }
        let mut own = None;
        if let SiteKind::Finite(range) = site.kind {
            let variable = Variable {
                name: site.name.clone(),
                line: site.line,
                plates: site.plate_set(),
                side,
                guide_site: (side == Side::Guide).then_some(self.guide.len()),
                leaf: site.value,
            };
            own = Some(self.add_variable(graph, &site.name, range, variable));
        }
        let member = Member {
            // Draws are no part of the objective, and the record keeps them.
            site: Site { draw: None, completion: None, conditional: None, ..site.clone() },
            log_prob,
            checks_data,
            mask,
            own,
            variables: Dims::default(),
            grouping: None,
        };
        match side {
            Side::Guide => self.guide.push(member),
            Side::Model => self.model.push(member),
        }
    }

    /// The variable of `variable.leaf`, which the guide may have added already.
    fn add_variable(
        &mut self,
        graph: &mut Graph,
        dim_name: &str,
        range: Range,
        variable: Variable,
    ) -> DimId {
        if let Some(&known) = self.by_leaf.get(&variable.leaf) {
            return known;
        }
        let extent = match range {
            Range::Dim(dim) => Extent::SameAs(dim),
            Range::Binary => Extent::Fixed(2),
        };
        let dim = graph.add_dim(dim_name, extent);
        self.by_leaf.insert(variable.leaf, dim);
        self.variables.insert(dim, variable);
        dim
    }

    /// Finds what each site is a function of, then puts the variables' dimensions in their places.
    fn place_variables(
        &mut self,
        graph: &mut Graph,
        finite_carries: &[(NodeId, Range)],
    ) -> Result<()> {
        let roots: Vec<NodeId> = self.members().flat_map(Member::roots).collect();
        let mut dependence = Dependence::new(graph, &roots, self);
        let states = self.add_markov_states(graph, &dependence, finite_carries)?;
        if !states.is_empty() {
            dependence = Dependence::new(graph, &roots, self);
        }
        let reaches = self.members().map(|member| dependence.of_site(graph, self, member));
        let reaches: Vec<Reach> = reaches.collect::<Result<_>>()?;

        let mut rewrite = self.positions_for_leaves(graph);
        for state in states {
            // Carries that share a variable need one link between them.
            if self.variables[&state.variable].leaf == state.carry {
                let link = self.link(graph, &dependence, &mut rewrite, state)?;
                self.links.push(link);
            }
        }
        // It is large beside the nodes that the rewrite is about to add.
        drop(dependence);
        for (member, reach) in self.guide.iter_mut().chain(&mut self.model).zip(reaches) {
            member.variables = reach.variables;
            member.grouping = reach.grouping;
            let index = member.grouping.as_mut().map(|grouping| &mut grouping.index);
            let own_nodes = [&mut member.log_prob, &mut member.mask];
            for node in member.site.nodes_mut().chain(own_nodes).chain(index) {
                *node = rewrite.apply(graph, *node);
            }
        }
        Ok(())
    }

    /// The rewrite from each variable's leaf to the positions along its dimension.
    fn positions_for_leaves(&self, graph: &mut Graph) -> Rewrite {
        let mut rewrite = Rewrite::default();
        for (&leaf, &dim) in &self.by_leaf {
            let mut value = graph.iota(dim);
            if graph[leaf].ty == Ty::Bool {
                let number = graph.to_float(value);
                value = graph.with_number(Binary::Equal, number, 1.0);
            }
            rewrite.replace(leaf, value);
        }
        rewrite
    }

    fn link(
        &self,
        graph: &mut Graph,
        dependence: &Dependence,
        rewrite: &mut Rewrite,
        MarkovState { carry, variable: state }: MarkovState,
    ) -> Result<Link> {
        let Op::Carry(time, _) = graph[carry].op else { unreachable!("a state is a carry") };
        let start = graph[carry].args[0];
        let next = graph.next_of(carry).expect("a traced carry is closed");
        let start_variables = dependence.of_link(graph, self, state, start)?;
        let next_variables = dependence.of_link(graph, self, state, next)?;
        let spare = graph.add_dim(&format!("{}'", graph.dim_name(state)), Extent::SameAs(state));
        let mut as_index = |node: NodeId| {
            let value = rewrite.apply(graph, node);
            if graph[value].ty == Ty::Index {
                return value;
            }
            let number = graph.to_float(value);
            graph.to_index(number, state)
        };
        let start = as_index(start);
        let next = as_index(next);
        Ok(Link { time, state, spare, start, start_variables, next, next_variables })
    }

    /// Makes a variable of each carry that remembers an enumerated site of an earlier step.
    fn add_markov_states(
        &mut self,
        graph: &mut Graph,
        dependence: &Dependence,
        finite_carries: &[(NodeId, Range)],
    ) -> Result<Vec<MarkovState>> {
        let mut states: Vec<MarkovState> = Vec::new();
        for (carry, time) in graph.carries().collect::<Vec<_>>() {
            let causes = dependence.variables(carry);
            let mut candidates = causes.iter().map(|dim| &self.variables[dim]);
            let Some(cause) = candidates.find(|cause| cause.plates.has(time.dim)) else {
                continue;
            };
            let line = graph.origin_of(carry).location.unwrap_or(cause.line);
            let Some(&(_, range)) = finite_carries.iter().find(|(node, _)| *node == carry) else {
                let message = "it is summed out, but a scan carries a number that depends on it, \
                               which would join all its steps; carry the site itself and compute \
                               the number in the step after";
                let error = new_error(ErrorKind::DependenceLeavesPlate, message);
                return error.site(&cause.name).at(line).fail();
            };
            // A model and its guide usually carry the same thing.
            let twin = states.iter().find(|other| carry_the_same(graph, other.carry, carry));
            let variable = if let Some(twin) = twin {
                *self.by_leaf.entry(carry).or_insert(twin.variable)
            } else {
                let is_guided = self.on_side(&causes, Side::Model).is_empty();
                let variable = Variable {
                    name: cause.name.clone(),
                    line,
                    plates: graph[carry].dims.clone(),
                    side: if is_guided { Side::Guide } else { Side::Model },
                    guide_site: None,
                    leaf: carry,
                };
                self.add_variable(graph, &format!("previous {}", variable.name), range, variable)
            };
            states.push(MarkovState { carry, variable });
        }
        Ok(states)
    }
}

fn carry_the_same(graph: &Graph, a: NodeId, b: NodeId) -> bool {
    graph[a].args[0] == graph[b].args[0]
        && graph.next_of(a) == graph.next_of(b)
        && graph[a].dims == graph[b].dims
        && graph.direction(a) == graph.direction(b)
}
