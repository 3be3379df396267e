//! Marginals and the most likely values of discrete sites.

use sumout_ir::{Binary, Extent, NodeId};
use sumout_model::record::{Range, SiteKind};
use sumout_model::{ErrorKind, Result, WarningKind, new_error};
use sumout_objective::forward::{Observations, Output, SummedOut};

use super::memo::{Memo, Stamp};
use super::question::{Basis, Question};
use super::runner::{Point, Stop};
use super::state::Posterior;
use crate::array::Array;

/// How many kept draws their mean is compared with.
const DRAWS_COMPARED: usize = 100;

impl Posterior<'_> {
    /// The probability of each value of a site: its plates, then the dimension of its values.
    /// A masked element has 0 for every value.
    pub fn marginals(&mut self, site: &str) -> Result<Array> {
        if let Some(known) = self.memo.get(self.stamp(), site) {
            return Ok(known);
        }
        let question = self.question()?.without_normal_draws();
        let model = question.model.clone();
        let evidence = question.evidence.clone();
        if let Some(at) = model.position(site)
            && evidence.joint.model[at].own.is_none()
            && let SiteKind::Finite(range) = model.sites[at].site.kind
        {
            return self.shares_of_draws(question, site, range);
        }
        let asked = SummedOut::find(&model, &evidence, site)?;
        let companions = asked.companions();
        let sizes = self.sizes(&question.graph);
        let counts = companions.iter().map(|own| sizes.count(&own.order()));
        let are_few = counts.fold(0, usize::saturating_add) <= Memo::CAPACITY;
        // What goes wrong with another site is no reason to refuse this one.
        if companions.len() > 1
            && are_few
            && let Ok(all) = self.marginals_of(question.clone(), &companions)
        {
            let names = companions.iter().map(|own| own.name().to_owned());
            self.memo.set(self.stamp(), names.zip(all).collect());
            return Ok(self.memo.get(self.stamp(), site).expect("a site is its own companion"));
        }
        Ok(self.marginals_of(question, &[asked])?.remove(0))
    }

    /// How often a site that is drawn, and not summed out, takes each value of `range`.
    fn shares_of_draws(
        &mut self,
        mut question: Question,
        site: &str,
        range: Range,
    ) -> Result<Array> {
        let drawn = question.output(Basis::Posterior, site, Observations::Given)?;
        let graph = &mut question.graph;
        let (name, extent) = match range {
            Range::Dim(dim) => (graph.dim_name(graph.root(dim)).to_owned(), Extent::SameAs(dim)),
            Range::Binary => (site.to_owned(), Extent::Fixed(2)),
        };
        let values = graph.add_dim(&name, extent);
        let position = graph.iota(values);
        let position = graph.to_float(position);
        let is_drawn = graph.binary(Binary::Equal, drawn.node, position);
        let node = graph.to_float(is_drawn);
        let order = [&drawn.order[..], &[values]].concat();
        self.average(question, &Output { node, order, ..drawn })
    }

    fn stamp(&self) -> Stamp {
        Stamp { revision: self.runtime.revision(), draws: self.source.count }
    }

    fn marginals_of(&mut self, mut question: Question, sites: &[SummedOut]) -> Result<Vec<Array>> {
        let outputs = question
            .at_a_draw(Basis::Posterior, |draw, graph| SummedOut::marginals(sites, draw, graph))?;
        let outputs: Vec<Output> = outputs.into_iter().map(|own| question.shown(own)).collect();
        let names: Vec<String> =
            sites.iter().map(|own| own.name_of_values(&question.graph)).collect();
        let means = self.averages(question, &outputs)?;
        if means.iter().any(|mean| mean.iter().any(|probability| probability.is_nan())) {
            return Err(self.explain(Point::Draw(0), false));
        }
        let named = means.into_iter().zip(names).map(|(mean, name)| mean.with_last_called(name));
        Ok(named.map(|mean| mean.labelled(&self.labels)).collect())
    }

    /// A site's values in the most likely joint assignment of all discrete sites: for a Markov
    /// chain, the Viterbi path. A masked element is 0.
    ///
    /// A random guide is held at its centre, and kept draws at their mean. If the mean lies between
    /// modes, as when chains number their clusters differently, the most likely of 100 draws takes
    /// its place, with a [warning](Posterior::warnings).
    pub fn most_likely(&mut self, site: &str) -> Result<Array<usize>> {
        let mut question = self.question()?.without_normal_draws();
        question.is_centred = true;
        let model = question.model.clone();
        let evidence = question.evidence.clone();
        if !model.interventions.is_empty() {
            let message = "it has no most likely value under an intervention; ask for `marginals`";
            return new_error(ErrorKind::InvalidValue, message).site(site).fail();
        }
        let (output, score) =
            SummedOut::find(&model, &evidence, site)?.best(&mut question.graph)?;
        let output = question.shown(output);
        let point = self.representative(&question, &output, score)?;
        let is_possible = question.graph.is_finite(score);
        question.conditions.push((is_possible, None));
        Ok(self.at(question, &output, point)?.map(|value| value as usize))
    }

    /// The mean, unless nine draws in ten have a higher `score`: then the best of those.
    fn representative(
        &mut self,
        question: &Question,
        site: &Output,
        score: NodeId,
    ) -> Result<Point> {
        if !self.has_kept_draws() {
            return Ok(Point::Mean);
        }
        let draws = self.source.count;
        let spread = (0..draws).step_by(draws.div_ceil(DRAWS_COMPARED)).map(Point::Draw);
        let scores = self.over_draws(question.clone(), vec![score], &[], |runner| {
            let scored = |point: Point| -> Result<(Point, f64), Stop> {
                runner.run_at(point)?;
                Ok((point, runner.query.scalar(0)))
            };
            [Point::Mean].into_iter().chain(spread).map(scored).collect::<Result<Vec<_>, Stop>>()
        })?;
        let (&(_, of_mean), of_draws) = scores.split_first().expect("the mean comes first");
        let lower = of_draws.iter().filter(|&&(_, score)| score <= of_mean).count();
        if 10 * lower >= of_draws.len() {
            return Ok(Point::Mean);
        }
        let message = "the mean of the draws is far less likely than they are, as when chains \
                       number their clusters differently, so the most likely draw is used";
        self.warn(WarningKind::Ambiguous, &site.name, message);
        let best = of_draws.iter().max_by(|a, b| a.1.total_cmp(&b.1));
        Ok(best.expect("there is a draw").0)
    }
}
