//! Opening draws, and reading them by name.

use std::fmt;
use std::path::Path;

use sumout_model::{Data, Result, Trace, Warning};

use crate::array::Array;
use crate::posterior::state::Posterior;
use crate::store::Store;

/// Chains of draws from a sampler or a guide, kept as a [`Keep`](crate::Keep) says.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let mean = m.sample("mean", Normal::new(0.0, 1.0));
///     m.observe("y", Normal::new(mean, 1.0), 3.0);
/// }
///
/// let mut fit = Svi::new(model, AutoNormal::new()).build(&Data::new())?;
/// let draws = fit.posterior().with_draws(50).keep(&Keep::in_memory())?;
/// assert_eq!(draws.get("mean")?.dims(), [("chains".into(), 1), ("draws".into(), 50)]);
/// // They stand for the posterior without the fit.
/// assert_eq!(draws.posterior(model, &Data::new())?.predictive("y")?.len(), 50);
/// # Ok::<(), sumout::Error>(())
/// ```
pub struct Draws {
    store: Store,
}

impl fmt::Debug for Draws {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Draws")
            .field("chains", &self.chains())
            .field("per_chain", &self.per_chain())
            .field("names", &self.names().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}

impl Draws {
    pub(crate) fn new(store: Store) -> Self {
        Self { store }
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// The draws that [`Keep::on_disk`](crate::Keep::on_disk) wrote; of a run that was killed,
    /// those that every chain had flushed.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Store::open(folder.as_ref()).map(Self::new)
    }

    /// How many chains there are. A guide makes one.
    pub fn chains(&self) -> usize {
        self.store.chains()
    }

    /// How many draws each chain has.
    pub fn per_chain(&self) -> usize {
        self.store.per_chain()
    }

    /// The sites and deterministic values that are kept.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.store.series().iter().filter(|series| !series.is_statistic).map(|series| &*series.name)
    }

    /// The labels of a dimension's positions, if the data gave any.
    pub fn labels(&self, dim: &str) -> Option<&[String]> {
        self.store.labels().get(dim).map(|labels| &labels[..])
    }

    /// What there was to doubt in the run that made them, such as divergences or chains that
    /// disagree. They are not stored on disk, but a [summary](Draws::summary) judges the chains
    /// again.
    pub fn warnings(&self) -> &[Warning] {
        self.store.warnings()
    }

    /// Every draw of a site or a deterministic value, in f64, along first dimensions `chains` and
    /// `draws`.
    pub fn get(&self, name: &str) -> Result<Array> {
        Ok(self.store.whole(self.store.find_value(name)?)?.labelled(self.store.labels()))
    }

    /// Like [`Draws::get`], for one of NUTS's statistics by its name in ArviZ: `diverging`,
    /// `tree_depth`, `reached_max_treedepth`, `n_steps`, `step_size`, `acceptance_rate`, `energy`
    /// or `lp`.
    pub fn statistic(&self, name: &str) -> Result<Array> {
        self.store.whole(self.store.find_statistic(name)?)
    }

    /// The mean of a site or a deterministic value; NaN if there are no draws.
    pub fn mean(&self, name: &str) -> Result<Array> {
        Ok(self.store.mean(self.store.find_value(name)?)?.labelled(self.store.labels()))
    }

    /// The posterior that these draws stand for, on the data of the run or on others: for WAIC,
    /// LOO, predictions and discrete sites. They must include every latent of `model` that is not
    /// summed out.
    pub fn posterior(&self, model: impl Fn(&Trace), data: &Data) -> Result<Posterior<'_>> {
        Posterior::of_store(&self.store, &model, data)
    }
}
