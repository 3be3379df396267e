//! Marginals and the most likely values of discrete sites.

use rustc_hash::FxHashMap;
use sumout_contract::{Factor, Ring};
use sumout_ir::random::Key;
use sumout_ir::{Binary, DimId, Dims, Graph, NodeId, Rewrite, Ty, Unary, gradients};
use sumout_model::Result;

use crate::joint::Component;
use crate::joint::Member;
use crate::objective::Objective;
use crate::parameters::unknown_name;
use crate::{Array, Posterior};

impl Objective {
    fn summed_out(&self, name: &str) -> Result<(usize, &Member, DimId)> {
        let discrete = self
            .joint
            .model
            .iter()
            .enumerate()
            .filter_map(|(at, member)| Some((at, member, member.own?)));
        let found = discrete.clone().find(|(_, member, _)| *member.site.name == *name);
        found.ok_or_else(|| {
            unknown_name(
                name,
                "site that is summed out",
                discrete.map(|(_, member, _)| &*member.site.name),
            )
            .into()
        })
    }

    /// The component of the model that holds site number `at`.
    fn component(&self, graph: &Graph, at: usize) -> Result<Component<'_>> {
        let members =
            self.joint.components(false).into_iter().find(|members| members.contains(&at));
        Component::new(&self.joint, graph, &members.expect("every site is in a component"), false)
    }
}

impl Posterior<'_> {
    /// The probability of each value of a site: its plates, then the dimension of its values.
    /// A masked element has 0 for every value.
    pub fn marginals(&mut self, site: &str) -> Result<Array> {
        let objective = self.objective.clone();
        let (at, member, own) = objective.summed_out(site)?;
        let mut graph = self.session().record.graph.clone();
        let plates = member.site.plate_set();
        let weights = if objective.joint.variables[&own].in_guide {
            let log_weights = objective.joint.guide_marginal(&mut graph, &Dims::one(own), None)?;
            graph.unary(Unary::Exp, log_weights)
        } else {
            // A marginal is the slope of the log evidence in a factor of that variable alone.
            let component = objective.component(&graph, at)?;
            let probe = graph.placeholder(plates.union(&[own]), Ty::Float);
            let extra = Factor { node: probe, plates, variables: Dims::one(own) };
            let (_, evidence) = component.eliminate(&mut graph, Ring::Sum, Some(extra))?;
            let mean = component.expectation(&mut graph, evidence.node, &evidence.plates)?;
            let total = graph.sum(mean, &evidence.plates);
            let slope = gradients(&mut graph, total, &[probe])[0];
            let mut rewrite = Rewrite::default();
            rewrite.replace(probe, graph.constant(0.0));
            rewrite.apply(&mut graph, slope)
        };
        let total = graph.sum(weights, &Dims::one(own));
        let shares = graph.binary(Binary::Div, weights, total);
        let marginals = where_kept(&mut graph, member, shares);

        let order = [&member.site.plates[..], &[own]].concat();
        let values = graph.dim_name(graph.root(own)).to_owned();
        let mean = self.averaged(graph, marginals, &order)?.with_last_called(values);
        if mean.iter().any(|probability| probability.is_nan()) {
            Err(self.explain(0))
        } else {
            Ok(mean)
        }
    }

    /// A site's values in the most likely joint assignment of all discrete sites: for a chain, the
    /// Viterbi path. A random guide is held at its centre and kept draws at their mean. A masked
    /// element is 0.
    pub fn most_likely(&mut self, site: &str) -> Result<Array<usize>> {
        let objective = self.objective.clone();
        let (at, member, own) = objective.summed_out(site)?;
        let mut graph = self.session().record.graph.clone();
        let in_guide = objective
            .joint
            .components(true)
            .into_iter()
            .map(|members| Component::new(&objective.joint, &graph, &members, true));
        let mut components: Vec<Component> = in_guide.collect::<Result<_>>()?;
        components.push(objective.component(&graph, at)?);
        components.retain(|component| !component.variables.is_empty());
        let mut choices = FxHashMap::default();
        let mut scores = Vec::new();
        for component in components {
            let (elimination, best) = component.eliminate(&mut graph, Ring::Max, None)?;
            elimination.choose(&mut graph, &mut choices);
            let best = graph.max(best.node, &component.given);
            scores.push(graph.sum(best, &graph[best].dims.clone()));
        }
        let choice = graph.to_float(choices[&own]);
        let roots = [where_kept(&mut graph, member, choice), graph.add_all(&scores)];
        let [choice, score] = graph.at_median_draws(roots);

        let order = &member.site.plates;
        self.centre()?;
        let results =
            self.session().query(graph, &[(choice, order), (score, &[])], Key::default())?;
        if !results[1][0].is_finite() {
            return Err(self.explain(0));
        }
        let session = self.session();
        Ok(Array::new(
            &session.record.graph,
            order,
            session.sizes(),
            results[0].iter().map(|&index| index as usize).collect(),
        ))
    }
}

/// `x`, but 0 where the site is masked whatever the discrete sites are.
fn where_kept(graph: &mut Graph, member: &Member, x: NodeId) -> NodeId {
    let kept = graph.any(member.mask, &graph[member.mask].dims.without(&member.site.plates));
    graph.select_or(kept, x, 0.0)
}
