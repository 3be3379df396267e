//! The automatic guides that are one normal over all their sites.

use sumout_model::guiding::{Latent, automatic, averaged, column};
use sumout_model::record::Family;
use sumout_model::{Constraint, Dim, Trace, Value};

use super::block::Block;
use super::interface::Guide;
use super::normal::{Coupling, Part};
use super::settings::{Settings, guide_settings, start_scale_setting};

/// One normal with a full covariance, on the unconstrained scale of all its sites.
///
/// Besides those of [`AutoNormal`](crate::AutoNormal), a site `x` gets a parameter `x.on.y` for
/// itself and each earlier site `y`: a block of the Cholesky factor, relative to `x.scale`. A site
/// under a minibatch, a mask or a scale stays independent.
///
/// ```
/// use sumout::prelude::*;
///
/// // Only the sum is observed, so given it a and b are strongly opposed.
/// fn model(m: &Trace) {
///     let a = m.sample("a", Normal::new(0.0, 1.0));
///     let b = m.sample("b", Normal::new(0.0, 1.0));
///     m.observe("y", Normal::new(a + b, 0.2), 0.0);
/// }
///
/// let svi = Svi::new(model, AutoMultivariateNormal::new()).particles(16);
/// let mut fit = svi.optimizer(Adam::new(0.05).decay_to(0.002, 2000)).build(&Data::new())?;
/// fit.run(2000)?;
/// let summary = fit.posterior().with_draws(2000).summary()?;
/// assert!((summary.rows[0].sd - 0.714).abs() < 0.07); // independent normals would give 0.2
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AutoMultivariateNormal {
    settings: Settings,
}

/// One normal whose covariance is a diagonal plus a few factors, in memory linear in the latents.
///
/// Besides those of [`AutoNormal`](crate::AutoNormal), a site `x` gets its loadings `x.factor`,
/// relative to `x.scale`. A site under a minibatch, a mask or a scale stays independent.
///
/// ```
/// use sumout::prelude::*;
///
/// // Only the sum is observed, so given it a and b are strongly opposed.
/// fn model(m: &Trace) {
///     let a = m.sample("a", Normal::new(0.0, 1.0));
///     let b = m.sample("b", Normal::new(0.0, 1.0));
///     m.observe("y", Normal::new(a + b, 0.2), 0.0);
/// }
///
/// let svi = Svi::new(model, AutoLowRank::new(1)).particles(16);
/// let mut fit = svi.optimizer(Adam::new(0.05).decay_to(0.002, 2000)).build(&Data::new())?;
/// fit.run(2000)?;
/// let summary = fit.posterior().with_draws(2000).summary()?;
/// assert!((summary.rows[0].sd - 0.714).abs() < 0.07); // independent normals would give 0.2
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct AutoLowRank {
    settings: Settings,
    rank: usize,
}

impl AutoMultivariateNormal {
    /// A guide for every continuous site that has none yet.
    pub fn new() -> Self {
        Self::default()
    }

    guide_settings!();
    start_scale_setting!();
}

impl AutoLowRank {
    /// A guide with `rank` factors for every continuous site that has none yet.
    pub fn new(rank: usize) -> Self {
        Self { settings: Settings::default(), rank }
    }

    guide_settings!();
    start_scale_setting!();
}

/// How `part` is tied to itself and to the `earlier` ones.
pub(super) fn triangular_coupling(part: &Part, earlier: &[Part]) -> Coupling {
    let sources = earlier.iter().filter(|source| source.latent.is_whole);
    let has_several_numbers: bool = !part.latent.full_dims().is_empty();
    let mut shared: Value = 0.0.into();
    for source in sources.chain(has_several_numbers.then_some(part)) {
        shared += Block::new(&part.latent, &source.latent).times(source.noise);
    }
    Coupling { noise: part.noise + shared, square: part.noise.square(), log_volume: 0.0.into() }
}

/// Samples the sites that `settings` choose from one normal with a full covariance.
pub(super) fn trace_full_normal(settings: &Settings, trace: &Trace) {
    let parts = Part::all(settings, trace);
    for (at, part) in parts.iter().enumerate() {
        part.guide(|| part.latent.is_whole.then(|| triangular_coupling(part, &parts[..at])));
    }
}

impl Guide for AutoMultivariateNormal {
    fn trace(&self, trace: &Trace) {
        automatic(Family::Full, || trace_full_normal(&self.settings, trace));
    }
}

/// A site that has a part in the factors.
struct Loaded<'a> {
    part: &'a Part,
    /// Which of its numbers the factors reach: those that are free, and count in the loss.
    is_tied: Value,
    /// The weights of the factors.
    loadings: Value,
}

impl<'a> Loaded<'a> {
    fn new(part: &'a Part, rank: Dim) -> Self {
        let latent: &Latent = &part.latent;
        // Loadings of 0 would be a saddle point.
        let start: Value = 0.1 * latent.full_noise().and(rank).normal();
        latent.on_its_behalf(|| {
            let name: String = format!("{}.factor", latent.name);
            let weights: Value = latent.parameter(&name, &[rank], start, Constraint::Real);
            let is_tied: Value = part.free & latent.counted();
            Self { part, is_tied, loadings: is_tied.select(weights, 0.0) }
        })
    }

    /// The sum of `x` over its tied numbers.
    fn sum(&self, x: impl Into<Value>) -> Value {
        let dims: Vec<Dim> = self.part.latent.full_dims();
        self.is_tied.select(x, 0.0).broadcast(&dims[..]).sum(dims)
    }
}

/// The squared distance of the draw ε + W s. It is that of the noise ε and the `scores` s together,
/// less their part that cancels in the draw. `root` is the Cholesky factor of I + Wᵀ W.
fn squared_distance(sites: &[Loaded], scores: Value, root: Value, rank: Dim) -> Value {
    let mut total: Value = scores.square().sum(rank);
    let mut cancelled: Value = scores;
    for site in sites {
        total += site.sum(site.part.noise.square());
        cancelled -= site.loadings.dot(site.part.noise, site.part.latent.full_dims());
    }
    total - cancelled.solve_lower(root, rank, column(rank)).square().sum(rank)
}

impl Guide for AutoLowRank {
    fn trace(&self, trace: &Trace) {
        automatic(Family::LowRank, || self.sample(trace));
    }
}

impl AutoLowRank {
    fn sample(&self, trace: &Trace) {
        let parts = Part::all(&self.settings, trace);
        for part in parts.iter().filter(|part| !part.latent.is_whole) {
            part.guide(|| None);
        }
        let rank = trace.dim(&format!("({} factors)", self.rank), self.rank);
        let columns = column(rank);
        let scores = trace.noise(rank).normal();
        let whole = parts.iter().filter(|part| part.latent.is_whole);
        let sites: Vec<Loaded> = whole.map(|part| Loaded::new(part, rank)).collect();

        // With loadings W, the determinant of I + W Wᵀ is that of the small matrix I + Wᵀ W.
        let mut capacitance = 1.0 * rank.positions().eq(columns.positions());
        let mut numbers = Value::from(0.0);
        for site @ Loaded { part, loadings, .. } in &sites {
            capacitance += loadings.dot(loadings.rename(rank, columns), part.latent.full_dims());
            numbers += site.sum(1.0);
        }
        let root: Value = capacitance.cholesky(rank, columns);
        let half_log_determinant: Value = root.rename(columns, rank).ln().sum(rank);
        // Only the sum of the densities has a meaning, so each number takes an equal share.
        let square: Value = averaged(squared_distance(&sites, scores, root, rank) / numbers, 1.0);
        for Loaded { part, is_tied, loadings } in sites {
            part.guide(|| {
                Some(Coupling {
                    noise: part.noise + loadings.dot(scores, rank),
                    square,
                    log_volume: is_tied.select(half_log_determinant / numbers, 0.0),
                })
            });
        }
    }
}
