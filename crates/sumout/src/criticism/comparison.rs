//! Ranking models by their predictive accuracy.

use std::fmt;

use sumout_model::{ErrorKind, Result, new_error};
use sumout_plan::text::table;

use super::elpd::{Elpd, error_over};

/// Models ranked by their predictive accuracy. It prints as a table.
///
/// ```
/// use sumout::prelude::*;
///
/// // How well a normal around `centre` predicts the data.
/// fn score(centre: f64) -> sumout::Result<sumout::Elpd> {
///     let model = |m: &Trace| {
///         let rows = m.plate("rows", ..);
///         let scale = m.sample("scale", LogNormal::new(0.0, 0.1));
///         rows.observe("y", Normal::new(centre, scale), m.input("y", rows));
///     };
///     let data = Data::new().with("y", [-1.0, 0.5, 0.2, 0.4]);
///     let mut fit = Svi::new(model, AutoNormal::new()).build(&data)?;
///     fit.run(500)?;
///     fit.posterior().waic("y")
/// }
///
/// let comparison = sumout::compare([("far", &score(3.0)?), ("near", &score(0.0)?)])?;
/// assert_eq!(comparison.models[0].name, "near");
/// println!("{comparison}");
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The best first.
    pub models: Vec<Ranked>,
}

/// One row of a [`Comparison`].
///
/// ```
/// # use sumout::prelude::*;
/// #
/// # // How well a normal around `centre` predicts the data.
/// # fn score(centre: f64) -> sumout::Result<sumout::Elpd> {
/// #     let model = |m: &Trace| {
/// #         let rows = m.plate("rows", ..);
/// #         let scale = m.sample("scale", LogNormal::new(0.0, 0.1));
/// #         rows.observe("y", Normal::new(centre, scale), m.input("y", rows));
/// #     };
/// #     let data = Data::new().with("y", [-1.0, 0.5, 0.2, 0.4]);
/// #     let mut fit = Svi::new(model, AutoNormal::new()).build(&data)?;
/// #     fit.run(500)?;
/// #     fit.posterior().waic("y")
/// # }
/// #
/// let comparison = sumout::compare([("far", &score(3.0)?), ("near", &score(0.0)?)])?;
/// let far = &comparison.models[1];
/// assert!(far.difference > 2.0 * far.difference_error);
/// # Ok::<(), sumout::Error>(())
/// ```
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

/// Ranks models by estimates of one method on the same observations. [`Comparison`] has an example.
pub fn compare<'a>(models: impl IntoIterator<Item = (&'a str, &'a Elpd)>) -> Result<Comparison> {
    let mut models: Vec<(&str, &Elpd)> = models.into_iter().collect();
    models.sort_by(|(_, a), (_, b)| b.elpd.total_cmp(&a.elpd));
    match models.first() {
        Some((_, best)) => best.ranks.settle(rank(&models)),
        None => rank(&models),
    }
}

/// `models` come best first.
fn rank(models: &[(&str, &Elpd)]) -> Result<Comparison> {
    let mut ranked = Vec::new();
    for &(name, own) in models {
        let (leader, best) = models[0];
        if own.method() != best.method() || own.counted != best.counted {
            let kind = |estimate: &Elpd| format!("{} over {}", estimate.method(), estimate.units());
            let message = format!(
                "it is {}, but `{leader}` is {}; use one method, the same units and the same mask",
                kind(own),
                kind(best)
            );
            return new_error(ErrorKind::DimensionMismatch, message).site(name).fail();
        }
        if own.checksum != best.checksum || !own.pointwise.has_labels_of(&best.pointwise) {
            let message = format!(
                "its observations are not those of `{leader}`, or come in another order, so the \
                 two cannot be compared unit by unit; give both models the same rows"
            );
            return new_error(ErrorKind::InvalidInput, message).site(name).fail();
        }
        let gaps = best.shares().zip(own.shares()).map(|(best, own)| best - own);
        ranked.push(Ranked {
            name: name.into(),
            elpd: own.elpd,
            standard_error: own.standard_error,
            effective_parameters: own.effective_parameters,
            unreliable: own.unreliable,
            difference: best.elpd - own.elpd,
            difference_error: error_over(&best.ranks, gaps),
        });
    }
    Ok(Comparison { models: ranked })
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = |model: &Ranked| {
            vec![
                model.name.clone(),
                format!("{:.1}", model.elpd),
                format!("{:.1}", model.standard_error),
                format!("{:.1}", model.effective_parameters),
                format!("{:.1}", model.difference),
                format!("{:.1}", model.difference_error),
                model.unreliable.to_string(),
            ]
        };
        let header = ["", ">elpd", ">se", ">p", ">behind", ">se", ">unreliable units"];
        table(f, &header, self.models.iter().map(cells))
    }
}
