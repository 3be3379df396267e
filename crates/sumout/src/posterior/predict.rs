//! Draws: from the posterior, from the prior, and of new observations.

use sumout_model::Result;
use sumout_objective::forward::Observations;
use sumout_plan::{BufferRole, host_buffer};

use super::question::Basis;
use super::runner::Point;
use super::state::Posterior;
use crate::array::Array;

impl Posterior<'_> {
    /// Draws of a latent or a deterministic value, along a first dimension `draws`. Draw number i
    /// of every name, discrete sites included, comes from one joint draw. Where the data mask a
    /// continuous latent, it is NaN; [`imputed`](Posterior::imputed) has those elements too.
    pub fn draws(&mut self, name: &str) -> Result<Array> {
        self.posterior_draws(name, Observations::Given)
    }

    /// New values of an observed site, given each of the [`draws`](Posterior::draws) and the
    /// observations that it reads. So within the data, an autoregression predicts one step ahead.
    ///
    /// New data may leave the observations out. An element whose parameters are invalid or missing
    /// is NaN.
    pub fn predictive(&mut self, name: &str) -> Result<Array> {
        self.doubt_novelty(name);
        self.posterior_draws(name, Observations::Redrawn)
    }

    /// An observed site's data or a latent's draws, with each masked element drawn given its
    /// parents.
    pub fn imputed(&mut self, name: &str) -> Result<Array> {
        self.posterior_draws(name, Observations::RedrawnWhereMasked)
    }

    /// Draws of any site or deterministic value from the model alone, at its current `param`s. A
    /// `factor` plays no part, and a [warning](Posterior::warnings) says so.
    pub fn prior_predictive(&mut self, name: &str) -> Result<Array> {
        let mut question = self.question()?;
        let output = question.output(Basis::Prior, name, Observations::Redrawn)?;
        self.doubt_prior(&question, &[output.node])?;
        self.collect(question, &output)
    }

    /// The [quantiles](Array::quantiles) of the [`draws`](Posterior::draws).
    pub fn quantiles(&mut self, name: &str, probabilities: &[f64]) -> Result<Array> {
        let draws = self.draws(name)?;
        let mut dims = draws.dims().to_vec();
        dims[0].1 = dims[0].1.saturating_add(probabilities.len());
        let with_quantiles = host_buffer(name, BufferRole::Draws, dims, size_of::<f64>());
        self.make_way(&[with_quantiles], "ask for fewer draws or quantiles")?;
        draws.quantiles(probabilities)
    }

    fn posterior_draws(&mut self, name: &str, observations: Observations) -> Result<Array> {
        let mut question = self.question()?;
        let output = question.output(Basis::Posterior, name, observations)?;
        self.collect(question, &output)
    }

    /// A latent or a deterministic value, with every random number at its median.
    pub(crate) fn centre(&mut self, name: &str) -> Result<Array> {
        let mut question = self.question()?;
        question.is_centred = true;
        let output = question.output(Basis::Posterior, name, Observations::RedrawnWhereMasked)?;
        self.at(question, &output, Point::Mean)
    }
}
