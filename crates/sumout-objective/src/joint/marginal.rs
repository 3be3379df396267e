//! The marginal distributions of what a guide enumerates.
//!
//! The guide's factors each add up to 1, so only a variable's ancestors matter:
//!
//! ```text
//! guide:  q(a) q(b | a) q(c | b)
//! q(b) =  Σ_a q(a) q(b | a)
//! ```

use sumout_contract::{
    Elimination, Factor, Grouping, Link, MOST_JOINT_VALUES, Refusal, Ring, forward_marginal,
};
use sumout_ir::{DimId, Dims, Graph, NodeId};
use sumout_model::Result;

use super::members::{Joint, Member};
use super::refusal::explain;

impl Joint {
    fn guide_site(&self, variable: DimId) -> Option<&Member> {
        self.variables[&variable].guide_site.map(|at| &self.guide[at])
    }

    /// The guide's log probability of `variable` given its parents; a Markov state has none.
    fn guide_factor(&self, variable: DimId) -> Option<Factor> {
        let member = self.guide_site(variable)?;
        let variables = member.variables.clone();
        Some(Factor { node: member.log_prob, plates: Dims::default(), variables })
    }

    /// `variables`, which the guide enumerates, and all that the guide draws them from.
    fn ancestors(&self, variables: &Dims) -> Dims {
        let mut all = variables.clone();
        let mut pending = variables.to_vec();
        while let Some(variable) = pending.pop() {
            let parents = match self.guide_site(variable) {
                Some(member) => member.variables.clone(),
                None => {
                    let link = self.links.iter().find(|link| link.state == variable);
                    link.map(Link::variables).unwrap_or_default()
                }
            };
            pending.extend(parents.without(&all).iter());
            all.absorb(&parents);
        }
        all
    }

    /// The guide's log probability of the states of `links` at each step.
    fn state_marginal(&self, graph: &mut Graph, links: &[Link]) -> Result<Factor> {
        let time = links[0].time.dim;
        let sources = self.ancestors(&links.iter().map(|link| link.state).collect());
        let is_drawn_each_step =
            |dim: &DimId| self.variables[dim].plates.has(time) && self.guide_site(*dim).is_some();
        let local: Dims = sources.iter().copied().filter(is_drawn_each_step).collect();
        let factors = local.iter().filter_map(|&variable| self.guide_factor(variable)).collect();
        let marginal = forward_marginal(graph, factors, &local, links);
        marginal.map_err(|refusal| explain(self, graph, &refusal))
    }

    /// The guide's log probability of `variables`, element by element of their plates or, given a
    /// grouping, of its rows.
    pub fn guide_marginal(
        &self,
        graph: &mut Graph,
        variables: &Dims,
        grouping: Option<Grouping>,
    ) -> Result<NodeId> {
        let mut all = self.ancestors(variables);
        let links: Vec<Link> =
            self.links.iter().filter(|link| all.has(link.state)).cloned().collect();
        let mut factors: Vec<Factor> = Vec::new();
        if !links.is_empty() {
            factors.push(self.state_marginal(graph, &links)?);
        }
        factors.extend(all.iter().filter_map(|&variable| self.guide_factor(variable)));
        for factor in &factors {
            all.absorb(&factor.variables);
        }

        let groupings: Vec<Grouping> =
            all.iter().filter_map(|&dim| self.guide_site(dim)?.grouping).chain(grouping).collect();
        if let Some(&shared) = groupings.first() {
            if groupings.iter().any(|&other| other != shared) {
                return Err(explain(self, graph, &Refusal::CrossedPlates { variables: all }));
            }
            for factor in &mut factors {
                factor.node = graph.gather(factor.node, shared.plate, shared.index);
            }
        }
        if graph.typical_count(variables) > MOST_JOINT_VALUES {
            let refusal = Refusal::TooLarge { variable: variables[0], table: variables.clone() };
            return Err(explain(self, graph, &refusal));
        }
        let marginal = Elimination::new(Ring::Sum).einsum(graph, factors, &all.without(variables));
        Ok(marginal.map_err(|refusal| explain(self, graph, &refusal))?.node)
    }
}
