//! Estimates of predictive accuracy, and their comparison.

use std::fmt;

use sumout_model::{ErrorKind, Result, new_error};
use sumout_plan::text::{extents, table};

use crate::Array;
use crate::draws::moments::error_of_sum;

/// Above this Pareto k, a unit's LOO estimate cannot be trusted,
const WORST_K: f64 = 0.7;
/// nor its WAIC above this variance of its log-likelihood.
const WORST_VARIANCE: f64 = 0.4;

/// The expected log predictive density of an observed site, by WAIC or LOO. Higher is better.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Elpd {
    /// The estimate.
    pub elpd: f64,
    /// Its standard error over the units.
    pub standard_error: f64,
    /// `p_waic` or `p_loo`.
    pub effective_parameters: f64,
    /// Each unit's share of the estimate; 0 where it is masked.
    pub pointwise: Array,
    /// For LOO, the shape of the tail of each unit's weights; infinite if it is too short to fit.
    pub pareto_k: Option<Array>,
    /// How many units are not to be trusted: their Pareto k is above 0.7 or, for WAIC, the variance of
    /// their log-likelihood is above 0.4.
    pub unreliable: usize,
    counted: Vec<bool>,
}

impl Elpd {
    /// `scores` are each unit's estimate and its effective parameters.
    pub(crate) fn new(
        dims: Vec<(String, usize)>,
        counted: Vec<bool>,
        scores: impl Iterator<Item = (f64, f64)> + Clone,
        pareto_k: Option<Vec<f64>>,
    ) -> Self {
        let scores =
            scores.zip(&counted).map(|(score, &counts)| if counts { score } else { (0.0, 0.0) });
        let pointwise: Vec<f64> = scores.clone().map(|score| score.0).collect();
        Self {
            elpd: pointwise.iter().sum(),
            standard_error: error_of_sum(
                pointwise.iter().zip(&counted).filter(|unit| *unit.1).map(|unit| *unit.0),
            ),
            effective_parameters: scores.clone().map(|score| score.1).sum(),
            unreliable: match &pareto_k {
                Some(shapes) => shapes.iter().filter(|&&shape| shape > WORST_K).count(),
                None => scores.filter(|score| score.1 > WORST_VARIANCE).count(),
            },
            pareto_k: pareto_k.map(|shapes| Array::over(dims.clone(), shapes)),
            pointwise: Array::over(dims, pointwise),
            counted,
        }
    }

    fn method(&self) -> &'static str {
        if self.pareto_k.is_some() { "loo" } else { "waic" }
    }

    fn units(&self) -> String {
        let count = self.counted.iter().filter(|&&counts| counts).count();
        if self.pointwise.dims().is_empty() {
            format!("{count} unit")
        } else {
            format!("{count} units ({})", extents(self.pointwise.dims()))
        }
    }
}

impl fmt::Display for Elpd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { elpd, standard_error, effective_parameters, unreliable, .. } = self;
        let method = self.method();
        write!(
            f,
            "elpd_{method} {elpd:.1} ± {standard_error:.1}, p_{method} {effective_parameters:.1}, over {}",
            self.units()
        )?;
        match (unreliable, &self.pareto_k) {
            (0, _) => Ok(()),
            (_, Some(_)) => write!(f, "; Pareto k is above {WORST_K} for {unreliable}"),
            (_, None) => write!(
                f,
                "; the log-likelihood's variance is above {WORST_VARIANCE} for {unreliable}, so prefer LOO"
            ),
        }
    }
}

/// Models ranked by their predictive accuracy. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The best first.
    pub models: Vec<Ranked>,
}

/// One row of a [`Comparison`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ranked {
    /// The name that it was given.
    pub name: String,
    /// As in [`Elpd`].
    pub elpd: f64,
    /// As in [`Elpd`].
    pub standard_error: f64,
    /// As in [`Elpd`].
    pub effective_parameters: f64,
    /// As in [`Elpd`].
    pub unreliable: usize,
    /// How far it is behind the best.
    pub difference: f64,
    /// The standard error of that, from the differences unit by unit.
    pub difference_error: f64,
}

/// Ranks models by estimates of one method on the same observations.
pub fn compare<'a>(models: impl IntoIterator<Item = (&'a str, &'a Elpd)>) -> Result<Comparison> {
    let mut models: Vec<(&str, &Elpd)> = models.into_iter().collect();
    models.sort_by(|a, b| b.1.elpd.total_cmp(&a.1.elpd));
    let ranked = |&(name, own): &(&str, &Elpd)| {
        let (leader, best) = models[0];
        if own.method() != best.method() || own.counted != best.counted {
            let [own, best] = [own, best]
                .map(|estimate| format!("{} over {}", estimate.method(), estimate.units()));
            let message = format!(
                "it is {own}, but `{leader}` is {best}; use one method, the same units and the same mask"
            );
            return new_error(ErrorKind::DimensionMismatch, message).site(name).fail();
        }
        let gaps = best
            .pointwise
            .iter()
            .zip(&*own.pointwise)
            .zip(&own.counted)
            .filter(|unit| *unit.1)
            .map(|((best, own), _)| best - own);
        let &Elpd { elpd, standard_error, effective_parameters, unreliable, .. } = own;
        Ok(Ranked {
            name: name.into(),
            elpd,
            standard_error,
            effective_parameters,
            unreliable,
            difference: best.elpd - elpd,
            difference_error: error_of_sum(gaps),
        })
    };
    Ok(Comparison { models: models.iter().map(ranked).collect::<Result<_>>()? })
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = |model: &Ranked| {
            let numbers = [
                model.elpd,
                model.standard_error,
                model.effective_parameters,
                model.difference,
                model.difference_error,
            ]
            .map(|x| format!("{x:.1}"));
            [&[model.name.clone()][..], &numbers, &[model.unreliable.to_string()]].concat()
        };
        table(
            f,
            &["", ">elpd", ">se", ">p", ">behind", ">se", ">unreliable units"],
            self.models.iter().map(cells),
        )
    }
}
