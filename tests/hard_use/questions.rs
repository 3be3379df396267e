//! Everything that can be asked of a fit, with the answers in one form.

use sumout::prelude::*;
use sumout::{Array, Elpd, ErrorKind, Result};

/// How many draws each query of the posterior takes.
const DRAWS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Query {
    Loss,
    Gradients,
    Value,
    Draws,
    Mean,
    Quantiles,
    Summary,
    Marginals,
    MostLikely,
    Predictive,
    Imputed,
    PriorPredictive,
    Elbo,
    Sites,
    LogLikelihood,
    Waic,
    Loo,
    /// A step's loss, and then a parameter's new value.
    Step,
}

impl Query {
    /// All but the loss and the gradients. A step changes the fit, so it comes last.
    pub const OPTIONAL: [Self; 16] = [
        Self::Value,
        Self::Draws,
        Self::Mean,
        Self::Quantiles,
        Self::Summary,
        Self::Marginals,
        Self::MostLikely,
        Self::Predictive,
        Self::Imputed,
        Self::PriorPredictive,
        Self::Elbo,
        Self::Sites,
        Self::LogLikelihood,
        Self::Waic,
        Self::Loo,
        Self::Step,
    ];
}

#[derive(Clone, Debug)]
pub struct Question {
    pub query: Query,
    /// The site or the parameter, for a query that takes one.
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Numbers(Numbers),
    Error(ErrorKind),
}

impl Answer {
    /// An error has none.
    pub fn elements(&self) -> &[f64] {
        match self {
            Self::Numbers(numbers) => &numbers.elements,
            Self::Error(_) => &[],
        }
    }
}

/// The elements of one or more arrays.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Numbers {
    pub shapes: Vec<Vec<(String, usize)>>,
    pub elements: Vec<f64>,
}

impl Numbers {
    fn with(mut self, array: &Array) -> Self {
        self.shapes.push(array.dims().to_vec());
        self.elements.extend_from_slice(array);
        self
    }
}

impl From<Array> for Numbers {
    fn from(array: Array) -> Self {
        Self::default().with(&array)
    }
}

impl From<Vec<f64>> for Numbers {
    fn from(elements: Vec<f64>) -> Self {
        Self { shapes: Vec::new(), elements }
    }
}

impl From<Elpd> for Numbers {
    fn from(score: Elpd) -> Self {
        Self::from(vec![score.elpd, score.effective_parameters]).with(&score.pointwise)
    }
}

impl Question {
    pub fn new(query: Query, name: &str) -> Self {
        Self { query, name: name.into() }
    }

    /// A model that could not be built answers with that error.
    pub fn ask(&self, fit: &mut Result<Fit>) -> Answer {
        match fit.as_mut().map(|fit| self.numbers(fit)) {
            Ok(Ok(numbers)) => Answer::Numbers(numbers),
            Ok(Err(error)) => Answer::Error(error.kind()),
            Err(error) => Answer::Error(error.kind()),
        }
    }

    fn numbers(&self, fit: &mut Fit) -> Result<Numbers> {
        let name = &self.name;
        Ok(match self.query {
            Query::Loss => vec![fit.loss()?].into(),
            Query::Gradients => {
                let evaluation = fit.loss_and_gradients()?;
                let gradients = evaluation.gradients().map(|(_, gradient)| gradient);
                gradients.fold(Numbers::default(), Numbers::with)
            }
            Query::Value => fit.value(name)?.into(),
            Query::Draws => posterior(fit).draws(name)?.into(),
            Query::Mean => posterior(fit).mean(name)?.into(),
            Query::Quantiles => posterior(fit).quantiles(name, &[0.2, 0.5])?.into(),
            Query::Summary => {
                let rows = posterior(fit).summary()?.rows;
                Vec::from_iter(rows.iter().flat_map(|row| [row.mean, row.sd])).into()
            }
            Query::Marginals => posterior(fit).marginals(name)?.into(),
            Query::MostLikely => {
                let choices = posterior(fit).most_likely(name)?;
                let elements = choices.iter().map(|&choice| choice as f64).collect();
                Numbers { shapes: vec![choices.dims().to_vec()], elements }
            }
            Query::Predictive => posterior(fit).predictive(name)?.into(),
            Query::Imputed => posterior(fit).imputed(name)?.into(),
            Query::PriorPredictive => posterior(fit).prior_predictive(name)?.into(),
            Query::Elbo => vec![posterior(fit).elbo()?].into(),
            Query::Sites => {
                let sites = posterior(fit).sites()?.sites;
                let numbers = sites.iter().flat_map(|site| [site.first_value, site.log_density]);
                Vec::from_iter(numbers).into()
            }
            Query::LogLikelihood => posterior(fit).log_likelihood(name)?.into(),
            Query::Waic => posterior(fit).waic(name)?.into(),
            Query::Loo => posterior(fit).loo(name)?.into(),
            Query::Step => {
                let loss = fit.step()?;
                Numbers::from(vec![loss]).with(&fit.value(name)?)
            }
        })
    }
}

fn posterior(fit: &mut Fit) -> sumout::Posterior<'_> {
    fit.posterior().with_draws(DRAWS)
}
