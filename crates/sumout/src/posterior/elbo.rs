//! The evidence lower bound, on all the rows.

use sumout_ir::{NodeId, Rewrite};
use sumout_model::{ErrorKind, Result, new_error};
use sumout_objective::Objective;
use sumout_objective::forward::{Output, objective_on_all_rows};

use super::question::Question;
use super::runner::Point;
use super::state::Posterior;

/// The loss of `objective` at one draw, with a KL weight of 1.
pub(super) fn plain_loss(question: &mut Question, objective: &Objective) -> NodeId {
    let graph = &mut question.graph;
    let mut rewrite = Rewrite::default();
    rewrite.replace(graph.input(objective.kl_weight).node, graph.constant(1.0));
    for &(statistic, fitted) in &question.model.statistics {
        rewrite.replace(statistic, fitted);
    }
    let totals: Vec<NodeId> = objective.terms.iter().map(|term| term.total).collect();
    let loss = graph.add_all(&totals);
    rewrite.apply(graph, loss)
}

impl Posterior<'_> {
    /// The mean ELBO of all the rows over the draws, with a KL weight of 1. On new data, it is a
    /// held-out score.
    pub fn elbo(&mut self) -> Result<f64> {
        self.refuse_one_batch("the ELBO")?;
        let share: Result<f64> = self.share_of_elbo();
        let ranks = self.runtime.ranks();
        ranks.settle(share.map(|own| ranks.total("computing the ELBO", own)))
    }

    /// That of this rank's rows.
    fn share_of_elbo(&mut self) -> Result<f64> {
        let mut question = self.question()?;
        if self.source.stored.is_some() {
            let message = "kept draws have no density, and so no ELBO; ask the fit, or use `waic`";
            return new_error(ErrorKind::InvalidValue, message).fail();
        }
        if self.is_prediction() || !question.model.interventions.is_empty() {
            let message = "a prediction has no guide, and so no ELBO; ask for its \
                           `log_predictive_density`";
            return new_error(ErrorKind::InvalidValue, message).fail();
        }
        if self.source.cumulative_weights.is_some() {
            let message = "resampled draws have no density, and so no ELBO; ask before resampling";
            return new_error(ErrorKind::InvalidValue, message).fail();
        }
        let own = self.objective.clone();
        let whole =
            objective_on_all_rows(self.runtime.record(), &mut question.graph, &self.chosen)?;
        let objective = whole.as_ref().unwrap_or(&own);
        let node = plain_loss(&mut question, objective);
        let output = Output { name: "(ELBO)".into(), node, order: Vec::new() };
        let loss = self.average(question.clone(), &output)?[0];
        if loss.is_nan() {
            Err(self.explain_loss(question, objective, Point::Draw(0)))
        } else {
            Ok(-loss)
        }
    }
}
