//! The marginal distributions of what a guide enumerates.

use sumout_contract::{
    Elimination, Factor, Grouping, Link, MOST_JOINT_VALUES, Refusal, Ring, forward_marginal,
};
use sumout_ir::{DimId, Dims, Graph, NodeId};
use sumout_model::Result;

use super::{Joint, Member};

impl Joint {
    /// `variables`, which the guide enumerates, and all that the guide draws them from.
    fn ancestors(&self, variables: &Dims) -> Dims {
        let mut all = variables.clone();
        let mut pending = variables.to_vec();
        while let Some(variable) = pending.pop() {
            let link =
                || self.links.iter().find(|link| link.state == variable).map(Link::variables);
            let parents = self
                .guide_site(variable)
                .map(|member| member.variables.clone())
                .or_else(link)
                .unwrap_or_default();
            pending.extend(parents.without(&all).iter());
            all.absorb(&parents);
        }
        all
    }

    fn guide_site(&self, variable: DimId) -> Option<&Member> {
        self.variables[&variable].guide_site.map(|at| &self.guide[at])
    }

    /// The guide's log probability of `variables`, element by element of their plates or, given a
    /// grouping, of its rows.
    pub fn guide_marginal(
        &self,
        graph: &mut Graph,
        variables: &Dims,
        grouping: Option<Grouping>,
    ) -> Result<NodeId> {
        let factor = |variable: &DimId| {
            let member = self.guide_site(*variable)?;
            Some(Factor {
                node: member.log_prob,
                plates: Dims::default(),
                variables: member.variables.clone(),
            })
        };
        let mut all = self.ancestors(variables);
        let links: Vec<Link> =
            self.links.iter().filter(|link| all.has(link.state)).cloned().collect();
        let mut factors: Vec<Factor> = Vec::new();
        if let Some(time) = links.first().map(|link| link.time.dim) {
            let sources = self.ancestors(&links.iter().map(|link| link.state).collect());
            let local: Dims = sources
                .iter()
                .copied()
                .filter(|dim| {
                    self.variables[dim].plates.has(time) && self.guide_site(*dim).is_some()
                })
                .collect();
            let marginal =
                forward_marginal(graph, local.iter().filter_map(factor).collect(), &local, &links);
            factors.push(marginal.map_err(|refusal| self.refusal(graph, &refusal))?);
        }
        factors.extend(all.iter().filter_map(factor));
        all = factors.iter().fold(all, |all, factor| all.union(&factor.variables));

        let groupings: Vec<Grouping> =
            all.iter().filter_map(|&dim| self.guide_site(dim)?.grouping).chain(grouping).collect();
        if groupings.iter().any(|other| *other != groupings[0]) {
            return Err(self.refusal(graph, &Refusal::CrossedPlates { variables: all }));
        }
        for (factor, Grouping { plate, index }) in
            factors.iter_mut().zip(groupings.first().into_iter().cycle())
        {
            factor.node = graph.gather(factor.node, *plate, *index);
        }
        if graph.typical_count(variables) > MOST_JOINT_VALUES {
            return Err(self.refusal(
                graph,
                &Refusal::TooLarge { variable: variables[0], table: variables.clone() },
            ));
        }
        let marginal = Elimination::new(Ring::Sum).einsum(graph, factors, &all.without(variables));
        Ok(marginal.map_err(|refusal| self.refusal(graph, &refusal))?.node)
    }
}
