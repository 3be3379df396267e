//! What a posterior holds.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use sumout_ir::{DimId, Graph, Sizes};
use sumout_model::labels::Labels;
use sumout_model::{
    Data, Error, Outline, Result, Trace, Warning, WarningKind, bind, guiding, knowing, new_warning,
    note_warning,
};
use sumout_objective::forward::whole_plate;
use sumout_objective::{Objective, Traced};
use sumout_runtime::{Runtime, agreed, ranks_of};

use super::feed::{Constant, Feed, Places};
use super::memo::Memo;
use super::question::Question;
use super::runner::{DrawSource, StoredLatents};
use crate::diagnose;
use crate::store::{Store, series_of_latent, take_parameters};

const DEFAULT_DRAWS: usize = 100;

/// Draws, summaries, predictions and criticism. [`Fit::posterior`](crate::Fit::posterior) and
/// [`Draws::posterior`](crate::Draws::posterior) make it.
///
/// Every query takes a joint draw of what was fitted, and runs the model forwards from there. An
/// element of a latent that the fit knows takes its fitted draw. Any other is drawn from the model
/// given its parents, and so is a missing observation, which is passed on to whatever reads it.
/// Scales and minibatches play no part. A site that the guide enumerates has the guide's
/// distribution.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let is_ill = m.sample("is_ill", Bernoulli::new(0.1));
///     m.observe("is_positive", Bernoulli::new(0.1 + 0.8 * is_ill), 1.0);
/// }
///
/// let mut fit = Svi::new(model, ()).build(&Data::new())?;
/// let mut posterior = fit.posterior().with_draws(1000);
/// assert!((posterior.marginals("is_ill")?[1] - 0.5).abs() < 1e-6);
/// let second_test = posterior.predictive("is_positive")?;
/// assert!((second_test.mean()[0] - 0.5).abs() < 0.06);
/// # Ok::<(), sumout::Error>(())
/// ```
pub struct Posterior<'a> {
    pub(super) runtime: Held<'a>,
    pub(super) objective: Arc<Objective>,
    pub(super) source: DrawSource<'a>,
    pub(super) learnt: Learnt,
    /// The minibatches whose rows the user has chosen, and which results keep to.
    pub(super) chosen: Vec<DimId>,
    /// What each query starts from, once one has needed it.
    pub(super) prepared: Option<Question>,
    pub(super) constants: Vec<Constant>,
    pub(super) parent: Option<Box<Parent<'a>>>,
    /// In a prediction, the observed sites that have only their fitted elements.
    pub(super) as_fitted: Vec<Arc<str>>,
    /// Whether its data may have observations that were not fitted.
    pub(super) has_new_observations: bool,
    /// Those of its results.
    pub(super) labels: Labels,
    pub(super) warnings: Vec<Warning>,
    /// Why its data cannot be asked about, if they cannot.
    pub(super) refusal: Option<Error>,
    pub(super) memo: Memo,
    /// If its rows are one batch among many: their plate, and the number that their noise follows.
    pub(super) batch: Option<(DimId, u64)>,
}

/// What the values of a posterior's latents have learnt from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Learnt {
    /// The data that it holds, and no others.
    TheseData,
    /// Other data too.
    OtherData,
    /// They are kept draws.
    Draws,
    /// They come from a parent, whose data are the fitted ones.
    Parent,
}

/// The posterior on the fitted data, from which one on new data takes something at each draw.
pub(super) struct Parent<'a> {
    pub posterior: Posterior<'a>,
    /// Its question, with the nodes of the feeds.
    pub question: Question,
    pub feeds: Vec<Feed>,
    pub places: Places,
}

/// A fit's runtime, or one of the posterior's own.
pub(super) enum Held<'a> {
    Borrowed(&'a mut Runtime),
    Owned(Box<Runtime>),
}

impl Deref for Held<'_> {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        match self {
            Self::Borrowed(runtime) => runtime,
            Self::Owned(runtime) => runtime,
        }
    }
}

impl DerefMut for Held<'_> {
    fn deref_mut(&mut self) -> &mut Runtime {
        match self {
            Self::Borrowed(runtime) => runtime,
            Self::Owned(runtime) => runtime,
        }
    }
}

impl fmt::Debug for Posterior<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Posterior").field("draws", &self.source.count).finish_non_exhaustive()
    }
}

/// A guide with a parameter for each continuous latent, to which a kept draw is written.
pub(super) fn given_latents(_: &Trace) {
    for latent in guiding::latents().iter().filter(|latent| !latent.is_finite) {
        latent.given();
    }
}

impl<'a> Posterior<'a> {
    pub(super) fn new(
        runtime: Held<'a>,
        objective: &Arc<Objective>,
        seed: u64,
        learnt: Learnt,
    ) -> Self {
        Self {
            objective: objective.clone(),
            source: DrawSource {
                seed,
                count: DEFAULT_DRAWS,
                stored: None,
                cumulative_weights: None,
            },
            learnt,
            chosen: Vec::new(),
            prepared: None,
            constants: Vec::new(),
            parent: None,
            as_fitted: Vec::new(),
            has_new_observations: true,
            refusal: None,
            memo: Memo::default(),
            batch: None,
            labels: runtime.labels().clone(),
            warnings: runtime.warnings().to_vec(),
            runtime,
        }
    }

    pub(crate) fn of_fit(
        runtime: &'a mut Runtime,
        objective: &Arc<Objective>,
        seed: u64,
        learnt: Learnt,
    ) -> Self {
        let mut this = Self::new(Held::Borrowed(runtime), objective, seed, learnt);
        // Rows that change from step to step are for training, and are no choice of what to ask.
        if learnt == Learnt::TheseData {
            this.keep_to_given_rows();
        }
        this
    }

    pub(crate) fn with_memo(self, memo: &Memo) -> Self {
        Self { memo: memo.clone(), ..self }
    }

    /// The same for batch `number` of `rows`, whose noise differs from that of the others.
    #[cfg(feature = "arrow")]
    pub(crate) fn of_batch(self, rows: DimId, number: u64) -> Self {
        Self { batch: Some((rows, number)), ..self }
    }

    /// The same, but every query gives the `refusal`, if there is one.
    pub(crate) fn unless(self, refusal: Option<Error>) -> Self {
        Self { refusal, ..self }
    }

    /// Makes results cover only the rows that the data give for a minibatch.
    pub(super) fn keep_to_given_rows(&mut self) {
        let record = self.runtime.record();
        self.chosen = self.runtime.given_batches();
        self.chosen.retain(|&batch| whole_plate(record, batch).is_some());
        for &batch in &self.chosen {
            let message = "the data choose the rows of this minibatch, so results cover those \
                           alone; for all the rows, leave that input out";
            let warning = new_warning(WarningKind::Ignored, record.graph.dim_name(batch), message);
            note_warning(&mut self.warnings, warning);
        }
    }

    pub(super) fn of_store(store: &'a Store, model: &dyn Fn(&Trace), data: &Data) -> Result<Self> {
        ranks_of(data).agree("making a posterior", Self::of_own_rows(store, model, data))
    }

    fn of_own_rows(store: &'a Store, model: &dyn Fn(&Trace), data: &Data) -> Result<Self> {
        store.check_not_empty()?;
        let data = knowing(data, store.labels());
        let outline = Outline::of(&data);
        let model = &sumout_runtime::within_budget(model, store.resources().budget);
        let Traced { record, objective, .. } = Traced::at_a_point(model, &given_latents, outline)?;

        let data = agreed(&record, &data, None)?;
        let outline = Outline::of(&data);

        let values = store.series().iter().filter(|series| !series.is_statistic);
        let kept_sizes = values.flat_map(|series| series.dims.clone()).collect();
        let sizes = bind::sizes(&record, outline, Some(&kept_sizes))?;
        let resources = store.resources().for_other_data();
        let mut runtime = Runtime::for_queries(record, resources, &data, &sizes)?;
        take_parameters(&mut runtime, &objective, store)?;
        let mut latents = Vec::new();
        for name in objective.latents() {
            latents.push((runtime.parameter(name)?.id, series_of_latent(&runtime, name, store)?));
        }
        diagnose::check_data(&mut runtime, &objective.joint)?;

        let runtime = Held::Owned(Box::new(runtime));
        let mut this = Self::new(runtime, &Arc::new(objective), store.seed(), Learnt::Draws);
        this.source.count = store.total();
        store.warnings().iter().for_each(|own| note_warning(&mut this.warnings, own.clone()));
        this.source.stored = Some(StoredLatents { store, latents });
        Ok(this)
    }

    /// How many draws to use, at least 1. A guide makes 100 by default; kept draws are all used, or
    /// thinned evenly to this many. Marginals are averaged over as many.
    #[must_use]
    pub fn with_draws(mut self, draws: usize) -> Self {
        self.set_draws(draws);
        self
    }

    pub(super) fn set_draws(&mut self, draws: usize) -> usize {
        let most = self.source.stored.as_ref().map_or(usize::MAX, |stored| stored.store.total());
        let asked = self.parent.as_mut().map_or(draws, |parent| parent.posterior.set_draws(draws));
        self.source.count = asked.clamp(1, most);
        self.source.count
    }

    /// What there is to doubt in the model, the data, and the answers so far.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Whether its latents come from kept draws, directly or through a parent.
    pub(super) fn has_kept_draws(&self) -> bool {
        self.source.stored.is_some()
            || self.parent.as_ref().is_some_and(|parent| parent.posterior.has_kept_draws())
    }

    /// The sizes of the dimensions of `graph`, which may have more than the runtime's.
    pub(super) fn sizes(&self, graph: &Graph) -> Sizes {
        Sizes::new(graph, |dim| self.runtime.sizes()[dim])
    }
}
