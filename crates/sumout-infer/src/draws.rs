//! Draws from a fit: from the posterior, from the prior, and of new observations.

use rustc_hash::FxHashMap;
use sumout_contract::Ring;
use sumout_ir::random::Key;
use sumout_ir::{Binary, DimId, Graph, NodeId, Op, Rewrite, Unary};
use sumout_model::record::{Site, SiteKind};
use sumout_model::{ErrorKind, Result, new_error};

use crate::elbo::Component;
use crate::parameters::unknown_name;
use crate::sites::SiteTable;
use crate::{Array, Posterior};

/// What an observed site's value is taken to be.
#[derive(Clone, Copy, PartialEq)]
enum Observations {
    Given,
    Redrawn,
    RedrawnWhereMasked,
}

/// `draw`, but NaN where a parameter of the site's distribution is invalid.
fn where_valid(graph: &mut Graph, site: &Site, draw: NodeId) -> NodeId {
    site.checks.iter().fold(draw, |draw, check| {
        let fails = graph.unary(Unary::Not, check.holds);
        let fails = graph.any(fails, &graph[fails].dims.without(&site.plates));
        let holds = graph.unary(Unary::Not, fails);
        graph.select_or(holds, draw, f64::NAN)
    })
}

impl Posterior<'_> {
    /// Puts one joint draw in place of the model's latents.
    pub(crate) fn substitution(&mut self, graph: &mut Graph, from_prior: bool) -> Result<Rewrite> {
        let (objective, mut rewrite) = (self.objective, Rewrite::default());
        let (joint, session) = (&objective.joint, self.session());
        let mut choices = FxHashMap::default();
        for in_guide in [true, false].into_iter().filter(|_| !from_prior) {
            for members in joint.components(in_guide) {
                let component = Component::new(joint, graph, &members, in_guide)?;
                let evidence: Vec<NodeId> = component
                    .members
                    .iter()
                    .flat_map(|member| [member.log_prob, member.mask])
                    .collect();
                if !component.variables.is_empty() && session.holds(graph, &evidence) {
                    let (mut elimination, _) = component.eliminate(graph, Ring::Sum, None)?;
                    elimination.first_stream = Some(session.record.streams + 1);
                    elimination.choose(graph, &mut choices);
                }
            }
        }
        for (member, replayed) in joint.model.iter().zip(&session.record.model) {
            member
                .own
                .and_then(|own| choices.get(&own))
                .into_iter()
                .for_each(|&choice| rewrite.replace(replayed.value, choice));
        }
        let latents = objective.neutral.0.iter().zip(&session.record.model).zip(&joint.model);
        for ((neutral, replayed), member) in latents.filter(|((neutral, _), _)| {
            matches!(neutral.kind, SiteKind::Latent | SiteKind::Finite(_))
        }) {
            if from_prior || member.own.is_some_and(|own| !choices.contains_key(&own)) {
                neutral.draw.into_iter().for_each(|draw| rewrite.define(neutral.value, draw));
            } else {
                let value = rewrite.apply(graph, replayed.value);
                rewrite.replace(neutral.value, value);
            }
        }
        Ok(rewrite)
    }

    fn drawn(
        &mut self,
        name: &str,
        from_prior: bool,
        observations: Observations,
    ) -> Result<(Graph, NodeId, Vec<DimId>)> {
        let ((sites, deterministics), mut graph) =
            (&self.objective.neutral, self.session().record.graph.clone());
        let sites = || sites.iter().filter(|site| site.kind != SiteKind::Factor);
        let no_sampler = |site: &Site| {
            site.error(
                ErrorKind::InvalidValue,
                "its distribution has no sampler; use a proper one, or give it a `draw`",
            )
        };
        let (node, order) = match (
            sites().find(|site| *site.name == *name),
            deterministics.iter().find(|named| *named.name == *name),
        ) {
            (Some(site), _)
                if site.kind == SiteKind::Observed && observations != Observations::Given =>
            {
                let [draw, given] = [site.draw.ok_or_else(|| no_sampler(site))?, site.value]
                    .map(|node| graph.to_float(node));
                let draw = where_valid(&mut graph, site, draw);
                let kept =
                    site.masks.iter().fold(given, |kept, &mask| graph.select(mask, kept, draw));
                (if observations == Observations::Redrawn { draw } else { kept }, site.order())
            }
            (Some(site), _) if from_prior => {
                let draw = graph.to_float(site.value);
                (where_valid(&mut graph, site, draw), site.order())
            }
            (Some(site), _) => (site.value, site.order()),
            (_, Some(named)) => (named.node, named.order.clone()),
            _ => {
                let known = sites()
                    .map(|site| &*site.name)
                    .chain(deterministics.iter().map(|named| &*named.name));
                return unknown_name(name, "site or deterministic value", known).fail();
            }
        };
        let node = self.substitution(&mut graph, from_prior)?.apply(&mut graph, node);
        let cone = graph.cone(&[node]);
        match sites().find(|site| {
            matches!(graph[site.value].op, Op::Placeholder(_))
                && cone.binary_search(&site.value).is_ok()
        }) {
            Some(site) => no_sampler(site).fail(),
            None => Ok((graph, node, order)),
        }
    }

    /// Gives `take` the elements of `node` at each draw.
    fn for_each_draw(
        &mut self,
        graph: Graph,
        node: NodeId,
        order: &[DimId],
        mut take: impl FnMut(Vec<f64>),
    ) -> Result<()> {
        let (seed, draws) = (self.seed, self.draws);
        self.session().with_query(graph, vec![node], |machine, query| {
            for draw in 0..draws {
                machine.run(query, 0, Key::new(!seed, draw));
                take(machine.output(query, 0, order));
            }
        })
    }

    fn array(&mut self, order: &[DimId], elements: Vec<f64>) -> Array {
        let session = self.session();
        Array::new(&session.record.graph, order, session.sizes(), elements)
    }

    fn collect(
        &mut self,
        name: &str,
        from_prior: bool,
        observations: Observations,
    ) -> Result<Array> {
        let ((graph, node, order), draws) =
            (self.drawn(name, from_prior, observations)?, self.draws as usize);
        let (mut all, count) =
            (Vec::new(), self.session().sizes().count(&order).saturating_mul(draws));
        all.try_reserve_exact(count).map_err(|_| {
            new_error(
                ErrorKind::TooLarge,
                format!("its draws would be {count} numbers; ask for fewer, or for the `mean`"),
            )
            .site(name)
        })?;
        self.for_each_draw(graph, node, &order, |draw| all.extend(draw))?;
        Ok(self.array(&order, all).stacked("draws", draws))
    }

    /// Draws of a site or a deterministic value, along a first dimension `draws`. Draw number i of
    /// every name, discrete sites included, comes from one joint draw.
    pub fn draws(&mut self, name: &str) -> Result<Array> {
        self.collect(name, false, Observations::Given)
    }

    /// New values of an observed site, given each of the [`draws`](Posterior::draws).
    ///
    /// New data may leave the observations out. The discrete sites that those would have informed
    /// are then drawn from the model. An element whose parameters are invalid is NaN.
    pub fn predictive(&mut self, name: &str) -> Result<Array> {
        self.collect(name, false, Observations::Redrawn)
    }

    /// An observed site's data, with each masked element drawn as for [`predictive`](Posterior::predictive).
    pub fn imputed(&mut self, name: &str) -> Result<Array> {
        self.collect(name, false, Observations::RedrawnWhereMasked)
    }

    /// Draws of any site or deterministic value from the model alone, at its current `param`s.
    pub fn prior_predictive(&mut self, name: &str) -> Result<Array> {
        self.collect(name, true, Observations::Redrawn)
    }

    /// The mean of the [`draws`](Posterior::draws), which it does not hold.
    pub fn mean(&mut self, name: &str) -> Result<Array> {
        let ((graph, node, order), draws) =
            (self.drawn(name, false, Observations::Given)?, self.draws as f64);
        let mut total = vec![0.0; self.session().sizes().count(&order)];
        self.for_each_draw(graph, node, &order, |draw| {
            total.iter_mut().zip(draw).for_each(|(total, x)| *total += x)
        })?;
        Ok(self.array(&order, total.into_iter().map(|total| total / draws).collect()))
    }

    /// Quantiles of the [`draws`](Posterior::draws), along a first dimension `quantiles`. They are
    /// interpolated linearly, as NumPy's are.
    pub fn quantiles(&mut self, name: &str, probabilities: &[f64]) -> Result<Array> {
        if let Some(wrong) =
            probabilities.iter().find(|probability| !(0.0..=1.0).contains(*probability))
        {
            return new_error(
                ErrorKind::InvalidSetting,
                format!("the quantile {wrong} is asked for; ask for one from 0 to 1"),
            )
            .site(name)
            .fail();
        }
        let (draws, count) = (self.draws(name)?, self.draws as usize);
        let width = draws.len() / count;
        let mut quantiles = vec![0.0; probabilities.len() * width];
        for element in 0..width {
            let mut sorted: Vec<f64> = draws[element..].iter().step_by(width).copied().collect();
            sorted.sort_by(f64::total_cmp);
            for (row, rank) in
                probabilities.iter().map(|probability| probability * (count - 1) as f64).enumerate()
            {
                let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
                quantiles[row * width + element] =
                    if below == above { below } else { below + rank.fract() * (above - below) };
            }
        }
        Ok(draws.summarised("quantiles", probabilities.len(), quantiles))
    }

    /// The mean ELBO over the draws, with a KL weight of 1. On new data, it is a held-out score.
    pub fn elbo(&mut self) -> Result<f64> {
        let (mut graph, mut rewrite, mut total) =
            (self.session().record.graph.clone(), Rewrite::default(), 0.0);
        rewrite.replace(graph.input(self.objective.kl_weight).node, graph.constant(1.0));
        let loss =
            graph.add_all(&self.objective.terms.iter().map(|term| term.total).collect::<Vec<_>>());
        let loss = rewrite.apply(&mut graph, loss);
        self.for_each_draw(graph, loss, &[], |loss| total -= loss[0])?;
        if total.is_nan() { Err(self.explain()) } else { Ok(total / self.draws as f64) }
    }

    /// Each site of the model at the first draw, for debugging.
    pub fn sites(&mut self) -> Result<SiteTable> {
        let (mut graph, sites) = (self.session().record.graph.clone(), &self.objective.neutral.0);
        let (mut rewrite, mut outputs) = (self.substitution(&mut graph, false)?, Vec::new());
        for site in sites {
            let log_prob = graph.select_or(site.inside, site.log_density, f64::NEG_INFINITY);
            let kept =
                site.masks.iter().fold(log_prob, |kept, &mask| graph.select_or(mask, kept, 0.0));
            let weighted = graph.binary(Binary::MulOrZero, kept, site.scale);
            let (total, first) = (
                graph.sum(weighted, &site.plate_set()),
                graph.typed_constant(0.0, sumout_ir::Ty::Index),
            );
            let is_empty = self.session().sizes().count(&site.order()) == 0;
            let value = if is_empty {
                graph.constant(f64::NAN)
            } else {
                site.order()
                    .into_iter()
                    .fold(site.value, |value, dim| graph.gather(value, dim, first))
            };
            outputs.extend([value, total].map(|node| rewrite.apply(&mut graph, node)));
        }
        let key = Key::new(!self.seed, 0);
        let session = self.session();
        let numbers = session.scalars(graph, &outputs, key)?;
        Ok(SiteTable::new(&session.record.graph, session.sizes(), sites, &numbers))
    }
}
