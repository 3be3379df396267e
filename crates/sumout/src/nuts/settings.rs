//! Setting up the sampler.

use sumout_ir::Precision;
use sumout_model::{Column, Data, ErrorKind, Outline, Result, Trace, new_error, unknown_name};
use sumout_objective::DensityProgram;
use sumout_runtime::{Resources, for_resources};

use super::schedule::Schedule;
use crate::posterior::Draws;
use crate::settings::resource_settings;
use crate::store::Keep;

/// The No-U-Turn sampler on a model's [`LogDensity`](crate::LogDensity). It needs the feature
/// `nuts`.
///
/// Chains start around the modes that a search finds, and choose their
/// [mass matrix](Nuts::low_rank) as they tune. [`Draws::warnings`] says if they cannot be trusted.
///
/// All chains run at once on one copy of the data, each on its own thread; the
/// [`threads`](Nuts::threads) that are left over share the work within a chain. On a GPU, or if the
/// rows are sharded, chains take turns.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let mean = m.sample("mean", Normal::new(0.0, 1.0));
///     m.observe("y", Normal::new(mean, 1.0), 3.0);
/// }
///
/// let summary = Nuts::new(model).chains(2).run(&Data::new())?.summary()?;
/// let row = summary.row("mean").unwrap();
/// assert!((row.mean - 1.5).abs() < 4.0 * row.mcse);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Nuts<'a, M> {
    model: M,
    pub(super) schedule: Schedule,
    pub(super) keep: Keep,
    pub(super) starts: Option<&'a Draws>,
    pub(super) given: Vec<(String, Vec<f64>)>,
    pub(super) resources: Resources,
}

impl<'a, M: Fn(&Trace)> Nuts<'a, M> {
    /// Four chains of 1,000 tuning steps and 1,000 draws, in f64.
    pub fn new(model: M) -> Self {
        Self {
            model,
            schedule: Schedule::default(),
            keep: Keep::default(),
            starts: None,
            given: Vec::new(),
            resources: Resources::in_precision(Precision::F64),
        }
    }

    /// How many chains to run.
    pub fn chains(mut self, chains: usize) -> Self {
        self.schedule.chains = chains;
        self
    }

    /// How many steps of each chain adapt its step size and mass matrix. None of them is kept.
    pub fn tune(mut self, steps: usize) -> Self {
        self.schedule.tune = steps;
        self
    }

    /// How many draws each chain makes after tuning.
    pub fn draws(mut self, draws: usize) -> Self {
        self.schedule.draws = draws;
        self
    }

    /// The acceptance rate that tuning aims for. The default is 0.8; a higher one takes smaller
    /// steps.
    pub fn target_accept(mut self, rate: f64) -> Self {
        self.schedule.target_accept = rate;
        self
    }

    /// How often a trajectory may be doubled. The default is 10.
    pub fn max_depth(mut self, depth: usize) -> Self {
        self.schedule.max_depth = depth;
        self
    }

    /// Forces a mass matrix with a low-rank part, which follows correlations between latents, or a
    /// diagonal one. By default a chain that is slow with the second tries the first as it tunes,
    /// and keeps it if an effective draw then takes fewer steps.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn ridge(m: &Trace) {
    ///     let x = m.sample("x", Normal::new(0.0, 1.0));
    ///     m.sample("y", Normal::new(x, 0.01));
    /// }
    ///
    /// let draws = Nuts::new(ridge).chains(1).low_rank(true).run(&Data::new())?;
    /// assert!(draws.summary()?.rows[0].ess_bulk > 500.0);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    pub fn low_rank(mut self, is_low_rank: bool) -> Self {
        self.schedule.low_rank = Some(is_low_rank);
        self
    }

    /// What every random number follows from. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.schedule.seed = seed;
        self
    }

    /// Which draws to keep, and where.
    pub fn keep(self, keep: Keep) -> Self {
        Self { keep, ..self }
    }

    /// Starts each chain at one of the last of `draws`, from a fitted guide or an earlier run, and
    /// holds the model's `param`s where they were. Latents that the draws lack start at random.
    /// Elements are matched by their labels, which the data may list in another order.
    pub fn start_from(self, draws: &'a Draws) -> Self {
        Self { starts: Some(draws), ..self }
    }

    /// Starts one latent, in every chain, at one number or at all its elements, in the order of the
    /// data's labels. The others start at random, and no modes are searched for.
    pub fn start_at<'c>(mut self, site: &str, elements: impl Into<Column<'c>>) -> Self {
        self.given.push((site.into(), elements.into().to_vec()));
        self
    }

    resource_settings!();

    /// Whether the user has said where any latent starts.
    pub(super) fn has_given_start(&self) -> bool {
        self.starts.is_some() || !self.given.is_empty()
    }

    /// Traces the model, and checks the settings against it.
    pub(super) fn program(&self, data: &Data) -> Result<DensityProgram> {
        self.schedule.check()?;
        let precision = self.resources.precision;
        let model = for_resources(&self.model, &self.resources);
        let program = DensityProgram::new(&model, Outline::of(data), precision, self.keep.names())?;
        let latents = || program.outputs.objective.latents();
        for (name, _) in &self.given {
            if latents().all(|latent| latent != name) {
                return unknown_name(name, "continuous latent", latents()).fail();
            }
        }
        if self.keep.expects_criticism()
            && let Some(lost) = latents().find(|latent| !self.keep.has_draws_of(latent))
        {
            let message =
                "WAIC and LOO need every draw of this latent; keep it in memory or on disk";
            return new_error(ErrorKind::InvalidSetting, message).site(lost).fail();
        }
        Ok(program)
    }
}
