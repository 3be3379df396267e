//! Marginals and the most likely values of discrete sites.

use rustc_hash::FxHashMap;
use sumout_contract::{Factor, Ring};
use sumout_ir::random::Key;
use sumout_ir::{Binary, DimId, Dims, Graph, NodeId, Rewrite, Ty, Unary, gradients};
use sumout_model::{Result, unknown_name};
use sumout_objective::{Component, Joint, Member, Side};
use sumout_runtime::Query;

use super::runner::StoredLatents;
use super::state::Posterior;
use crate::array::Array;

/// A site of the model that is summed out.
struct SummedOut<'a> {
    joint: &'a Joint,
    /// Its position among the model's sites.
    at: usize,
    member: &'a Member,
    /// The dimension of its values.
    variable: DimId,
}

impl<'a> SummedOut<'a> {
    fn find(joint: &'a Joint, name: &str) -> Result<Self> {
        for (at, member) in joint.model.iter().enumerate() {
            if let Some(variable) = member.own
                && *member.site.name == *name
            {
                return Ok(Self { joint, at, member, variable });
            }
        }
        let known = joint.model.iter().filter(|member| member.own.is_some());
        unknown_name(name, "site that is summed out", known.map(|member| &*member.site.name)).fail()
    }

    fn component(&self, graph: &Graph) -> Result<Component<'a>> {
        Component::new(self.joint, graph, &self.joint.component_of(self.at), Side::Model)
    }

    /// Numbers that are proportional to the probability of each value.
    fn weights(&self, graph: &mut Graph) -> Result<NodeId> {
        let variables = Dims::one(self.variable);
        if self.joint.variables[&self.variable].side == Side::Guide {
            let log_weights = self.joint.guide_marginal(graph, &variables, None)?;
            return Ok(graph.unary(Unary::Exp, log_weights));
        }
        // A marginal is the slope of the log evidence in a factor of that variable alone, at 0.
        let component = self.component(graph)?;
        let plates = self.member.site.plate_set();
        let probe = graph.placeholder(plates.union(&variables), Ty::Float);
        let extra = Factor { node: probe, plates, variables };
        let (_, evidence) = component.eliminate(graph, Ring::Sum, Some(extra))?;
        let mean = component.expectation(graph, evidence.node, &evidence.plates)?;
        let total = graph.sum(mean, &evidence.plates);
        let slope = gradients(graph, total, &[probe])[0];
        let mut rewrite = Rewrite::default();
        rewrite.replace(probe, graph.constant(0.0));
        Ok(rewrite.apply(graph, slope))
    }

    /// Its values in the best assignment, and the log probability of that assignment.
    fn best_assignment(&self, graph: &mut Graph) -> Result<[NodeId; 2]> {
        let mut components = Vec::new();
        for members in self.joint.components(Side::Guide) {
            components.push(Component::new(self.joint, graph, &members, Side::Guide)?);
        }
        components.push(self.component(graph)?);
        components.retain(|component| !component.variables.is_empty());

        let mut choices = FxHashMap::default();
        let mut scores = Vec::new();
        for component in components {
            let (elimination, best) = component.eliminate(graph, Ring::Max, None)?;
            elimination.choose(graph, &mut choices);
            let best = graph.max(best.node, &component.given);
            scores.push(graph.sum(best, &graph[best].dims.clone()));
        }
        let choice = graph.to_float(choices[&self.variable]);
        Ok([self.where_kept(graph, choice), graph.add_all(&scores)])
    }

    /// `node`, but 0 where the site is masked whatever the discrete sites are.
    fn where_kept(&self, graph: &mut Graph, node: NodeId) -> NodeId {
        let Member { mask, site, .. } = self.member;
        let kept = graph.any(*mask, &graph[*mask].dims.without(&site.plates));
        graph.select_or(kept, node, 0.0)
    }
}

impl Posterior<'_> {
    /// The probability of each value of a site: its plates, then the dimension of its values.
    /// A masked element has 0 for every value.
    pub fn marginals(&mut self, site: &str) -> Result<Array> {
        let site = SummedOut::find(&self.objective.joint, site)?;
        let mut graph = self.runtime.graph().clone();
        let weights = site.weights(&mut graph)?;
        let total = graph.sum(weights, &Dims::one(site.variable));
        let shares = graph.binary(Binary::Div, weights, total);
        let marginals = site.where_kept(&mut graph, shares);

        let order = [&site.member.site.plates[..], &[site.variable]].concat();
        let values = graph.dim_name(graph.root(site.variable)).to_owned();
        let mean = self.average(graph, marginals, &order)?;
        if mean.iter().any(|probability| probability.is_nan()) {
            return Err(self.explain(0));
        }
        Ok(mean.with_last_called(values))
    }

    /// A site's values in the most likely joint assignment of all discrete sites: for a Markov
    /// chain, the Viterbi path. A random guide is held at its centre and kept draws at their mean.
    /// A masked element is 0.
    pub fn most_likely(&mut self, site: &str) -> Result<Array<usize>> {
        let site = SummedOut::find(&self.objective.joint, site)?;
        let order = site.member.site.plates.clone();
        let mut graph = self.runtime.graph().clone();
        let roots = site.best_assignment(&mut graph)?;
        let roots = graph.at_median_draws(roots);

        self.write_stored_means()?;
        let values = self.runtime.query(Query::new(graph, roots.into()), |query| {
            query.run(0, Key::default());
            let is_possible = query.scalar(1).is_finite();
            Ok(is_possible.then(|| query.elements(0, &order)))
        })?;
        let Some(values) = values else { return Err(self.explain(0)) };
        let values = values.into_iter().map(|value| value as usize).collect();
        Ok(Array::new(self.runtime.graph(), &order, self.runtime.sizes(), values))
    }

    /// Puts the mean of kept draws in the place of their latents.
    fn write_stored_means(&mut self) -> Result<()> {
        if let Some(StoredLatents { store, latents }) = &self.source.stored {
            for &(input, series) in latents {
                let mean = store.mean(series)?;
                self.runtime.write(input, &|at| mean[at]);
            }
        }
        Ok(())
    }
}
