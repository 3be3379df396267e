//! Marginals and the most likely values of discrete sites.

use rustc_hash::FxHashMap;
use sumout_contract::{Factor, Ring};
use sumout_ir::random::Key;
use sumout_ir::{Binary, DimId, Dims, Graph, NodeId, Noise, Op, Rewrite, Ty, Unary, gradients};
use sumout_model::{Data, Result};

use crate::elbo::Component;
use crate::joint::Member;
use crate::parameters::unknown_name;
use crate::program::Objective;
use crate::session::Session;
use crate::{Array, diagnose};

/// Draws, summaries and predictions from a fit. [`Fit::posterior`](crate::Fit::posterior) makes it.
///
/// Scales and subsampling play no part. A site that the guide enumerates has the guide's distribution.
pub struct Posterior<'a> {
    session: Held<'a>,
    pub(crate) objective: &'a Objective,
    pub(crate) seed: u64,
    pub(crate) draws: u64,
}

enum Held<'a> {
    Borrowed(&'a mut Session),
    Owned(Box<Session>),
}

impl std::fmt::Debug for Posterior<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Posterior").field("draws", &self.draws).finish_non_exhaustive()
    }
}

impl<'a> Posterior<'a> {
    fn holding(session: Held<'a>, objective: &'a Objective, seed: u64) -> Self {
        Self { session, objective, seed, draws: 100 }
    }

    pub(crate) fn new(session: &'a mut Session, objective: &'a Objective, seed: u64) -> Self {
        Self::holding(Held::Borrowed(session), objective, seed)
    }

    pub(crate) fn on(
        fitted: &Session,
        objective: &'a Objective,
        seed: u64,
        data: &Data,
    ) -> Result<Self> {
        let mut resources = fitted.resources.clone();
        (resources.capacities, resources.pieces) = (Vec::new(), None);
        let mut session = Session::new(
            fitted.record.clone(),
            vec![Vec::new()],
            &[],
            resources,
            data,
            Some(fitted.sizes()),
        )?;
        session.restore(&fitted.snapshot());
        session.draw_rows(seed, 0);
        diagnose::check_data(&mut session, &objective.joint)?;
        Ok(Self::holding(Held::Owned(Box::new(session)), objective, seed))
    }

    pub(crate) fn session(&mut self) -> &mut Session {
        match &mut self.session {
            Held::Borrowed(session) => session,
            Held::Owned(session) => session,
        }
    }

    /// How many draws to make, at least 1; the default is 100. If the guide is random, marginals are
    /// averaged over as many.
    #[must_use]
    pub fn with_draws(self, draws: u64) -> Self {
        Self { draws: draws.max(1), ..self }
    }

    fn site(&self, name: &str) -> Result<(usize, &'a Member, DimId)> {
        let discrete = self
            .objective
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
    fn component(&self, graph: &Graph, at: usize) -> Result<Component<'a>> {
        let members = self
            .objective
            .joint
            .components(false)
            .into_iter()
            .find(|members| members.contains(&at));
        Component::new(
            &self.objective.joint,
            graph,
            &members.expect("every site is in a component"),
            false,
        )
    }

    /// The probability of each value of a site: its plates, then a last dimension for the value.
    /// A masked element has 0 for every value.
    pub fn marginals(&mut self, site: &str) -> Result<Array> {
        let (at, member, own) = self.site(site)?;
        let (mut graph, plates) = (self.session().record.graph.clone(), member.site.plate_set());
        let weights = if self.objective.joint.variables[&own].in_guide {
            let log_weights =
                self.objective.joint.guide_marginal(&mut graph, &Dims::one(own), None)?;
            graph.unary(Unary::Exp, log_weights)
        } else {
            // A marginal is the slope of the log evidence in a factor of that variable alone.
            let (component, probe) =
                (self.component(&graph, at)?, graph.placeholder(plates.union(&[own]), Ty::Float));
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
        let is_random =
            graph.cone(&[marginals]).iter().any(|&node| matches!(graph[node].op, Op::Random(..)));
        let (seed, draws) = (self.seed, if is_random { self.draws } else { 1 });
        let mean = self.session().with_query(graph, vec![marginals], |machine, query| {
            let mut mean = vec![0.0; machine.sizes().count(&order)];
            for draw in 0..draws {
                machine.run(query, 0, Key::new(!seed, draw));
                mean.iter_mut()
                    .zip(machine.output(query, 0, &order))
                    .for_each(|(mean, own)| *mean += own / draws as f64);
            }
            mean
        })?;
        if mean.iter().any(|probability| probability.is_nan()) {
            return Err(self.explain());
        }
        let session = self.session();
        Ok(Array::new(&session.record.graph, &order, session.sizes(), mean))
    }

    /// A site's values in the most likely joint assignment of all discrete sites: for a chain, the
    /// Viterbi path. A random guide is held at its centre, and a masked element is 0.
    pub fn most_likely(&mut self, site: &str) -> Result<Array<usize>> {
        let (at, member, own) = self.site(site)?;
        let mut graph = self.session().record.graph.clone();
        let in_guide = self
            .objective
            .joint
            .components(true)
            .into_iter()
            .map(|members| Component::new(&self.objective.joint, &graph, &members, true));
        let mut components: Vec<Component> = in_guide.collect::<Result<_>>()?;
        components.push(self.component(&graph, at)?);
        components.retain(|component| !component.variables.is_empty());
        let (mut choices, mut scores) = (FxHashMap::default(), Vec::new());
        for component in components {
            let (elimination, best) = component.eliminate(&mut graph, Ring::Max, None)?;
            elimination.choose(&mut graph, &mut choices);
            let best = graph.max(best.node, &component.given);
            scores.push(graph.sum(best, &graph[best].dims.clone()));
        }
        let choice = graph.to_float(choices[&own]);
        let roots = [where_kept(&mut graph, member, choice), graph.add_all(&scores)];
        let [choice, score] = centred(&mut graph, roots);

        let order = &member.site.plates;
        let results =
            self.session().query(graph, &[(choice, order), (score, &[])], Key::default())?;
        if !results[1][0].is_finite() {
            return Err(self.explain());
        }
        let session = self.session();
        Ok(Array::new(
            &session.record.graph,
            order,
            session.sizes(),
            results[0].iter().map(|&index| index as usize).collect(),
        ))
    }

    pub(crate) fn explain(&mut self) -> sumout_model::Error {
        let (objective, key) = (self.objective, Key::new(!self.seed, 0));
        diagnose::explain_loss(self.session(), objective, key)
    }
}

/// `x`, but 0 where the site is masked whatever the discrete sites are.
fn where_kept(graph: &mut Graph, member: &Member, x: NodeId) -> NodeId {
    let kept = graph.any(member.mask, &graph[member.mask].dims.without(&member.site.plates));
    graph.select_or(kept, x, 0.0)
}

/// `roots` with each random number at its median.
fn centred<const N: usize>(graph: &mut Graph, roots: [NodeId; N]) -> [NodeId; N] {
    let mut rewrite = Rewrite::default();
    let median = |graph: &mut Graph, op: &Op, _: &[NodeId]| match op {
        Op::Random(noise, _) => {
            Some(graph.constant(if *noise == Noise::Normal { 0.0 } else { 0.5 }))
        }
        _ => None,
    };
    roots.map(|root| rewrite.apply_with(graph, root, median))
}
