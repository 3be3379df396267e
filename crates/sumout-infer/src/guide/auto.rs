//! The automatic guides.

use std::f64::consts::TAU;

use sumout_model::guiding::{Guided, Latent, column};
use sumout_model::{Constraint, Dim, Trace, Value};

use super::Guide;
use super::settings::{Settings, guide_settings};

/// A point estimate of each continuous site: the maximum of the posterior density, with no Jacobian.
/// Each site gets a parameter of its own name.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AutoDelta {
    settings: Settings,
}

/// Independent normals on the unconstrained scale of each continuous site: mean-field ADVI. A site
/// `x` gets the parameters `x.loc` and `x.scale`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AutoNormal {
    settings: Settings,
}

/// One normal with a full covariance, on the unconstrained scale of all its sites.
///
/// Besides those of [`AutoNormal`], a site `x` gets a parameter `x.on.y` for itself and each earlier
/// site `y`: a block of the Cholesky factor, relative to `x.scale`. A site under a minibatch, a mask
/// or a scale stays independent.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AutoMultivariateNormal {
    settings: Settings,
}

/// One normal whose covariance is a diagonal plus a few factors, in memory linear in the latents.
///
/// Besides those of [`AutoNormal`], a site `x` gets its loadings `x.factor`, relative to `x.scale`. A
/// site under a minibatch, a mask or a scale stays independent.
#[derive(Clone, Debug)]
#[must_use]
pub struct AutoLowRank {
    settings: Settings,
    rank: usize,
}

macro_rules! constructors {
    ($($name:ident)*) => {$(
        impl $name {
            /// A guide for every continuous site that has none yet.
            pub fn new() -> Self {
                Self::default()
            }

            guide_settings!();
        }
    )*};
}

constructors!(AutoDelta AutoNormal AutoMultivariateNormal);

impl AutoLowRank {
    /// A guide with `rank` factors for every continuous site that has none yet.
    pub fn new(rank: usize) -> Self {
        Self { settings: Settings::default(), rank }
    }

    guide_settings!();
}

macro_rules! start_scales {
    ($($name:ident)*) => {$(
        impl $name {
            /// The standard deviation to start from. The default is 0.1.
            pub fn start_scale(mut self, start_scale: f64) -> Self {
                self.settings.start_scale = start_scale;
                self
            }
        }
    )*};
}

start_scales!(AutoNormal AutoMultivariateNormal AutoLowRank);

impl Guide for AutoDelta {
    fn trace(&self, trace: &Trace) {
        for latent in self.settings.latents() {
            latent.guide(|| Guided {
                value: latent.point(self.settings.raw_start(trace, &latent)),
                log_density: 0.0.into(),
                normal: None,
            });
        }
    }
}

/// A site's own part in a normal guide.
struct Part {
    latent: Latent,
    loc: Value,
    scale: Value,
    /// 0 for a number that the support's map ignores.
    noise: Value,
    free: Value,
}

impl Part {
    fn all(settings: &Settings, trace: &Trace) -> Vec<Self> {
        let part = |latent: Latent| {
            let [loc, scale, noise, free] = latent.on_its_behalf(|| {
                let loc = latent.parameter(
                    &format!("{}.loc", latent.name),
                    &[],
                    settings.raw_start(trace, &latent),
                    Constraint::Real,
                );
                let scale = latent.parameter(
                    &format!("{}.scale", latent.name),
                    &[],
                    settings.start_scale.ln().into(),
                    Constraint::Positive,
                );
                let free = latent.bijection(loc).free;
                [loc, scale, free.select(latent.noise().normal(), 0.0), free]
            });
            Self { latent, loc, scale, noise, free }
        };
        settings.latents().into_iter().map(part).collect()
    }

    /// `spread` gives what is added to its noise, the square to count in the log density, and a
    /// share of the log determinant for each number.
    fn guide(&self, spread: impl FnOnce() -> Option<[Value; 3]>) {
        self.latent.guide(|| {
            let spread = spread();
            let [shared, square, share] =
                spread.unwrap_or([0.0.into(), self.noise.square(), 0.0.into()]);
            let mapped = self.latent.bijection(self.loc + self.scale * (self.noise + shared));
            let log_normal =
                self.free.select(square * -0.5 - self.scale.ln() - 0.5 * TAU.ln(), 0.0) - share;
            Guided {
                value: mapped.value,
                log_density: log_normal - mapped.log_jacobian,
                normal: spread.is_none().then_some((self.loc, self.scale)),
            }
        });
    }
}

impl Guide for AutoNormal {
    fn trace(&self, trace: &Trace) {
        Part::all(&self.settings, trace).iter().for_each(|part| part.guide(|| None));
    }
}

/// Whether the element at `columns` comes before the one at `rows`.
fn is_earlier(columns: &[Dim], rows: &[Dim]) -> Value {
    let pairs =
        columns.iter().zip(rows).rev().map(|(column, row)| (column.positions(), row.positions()));
    pairs.fold(false.into(), |inner, (column, row)| column.lt(row) | (column.eq(row) & inner))
}

impl Guide for AutoMultivariateNormal {
    fn trace(&self, trace: &Trace) {
        let parts = Part::all(&self.settings, trace);
        for (at, Part { latent, noise, .. }) in parts.iter().enumerate() {
            let block = |(other_at, other): (usize, &Part)| {
                let rows = other.latent.full_dims();
                let columns: Vec<Dim> = rows.iter().map(|&dim| column(dim)).collect();
                let noise = rows
                    .iter()
                    .zip(&columns)
                    .fold(other.noise, |noise, (&row, &column)| noise.rename(row, column));
                let weights = latent.parameter(
                    &format!("{}.on.{}", latent.name, other.latent.name),
                    &columns,
                    0.0.into(),
                    Constraint::Real,
                );
                (if other_at == at {
                    is_earlier(&columns, &rows).select(weights, 0.0)
                } else {
                    weights
                })
                .dot(noise, columns)
            };
            let sources = parts[..=at].iter().enumerate().filter(|(other_at, other)| {
                other.latent.is_whole && (*other_at < at || !latent.full_dims().is_empty())
            });
            parts[at].guide(|| {
                latent.is_whole.then(|| {
                    [
                        sources.map(block).fold(0.0.into(), |sum, block| sum + block),
                        noise.square(),
                        0.0.into(),
                    ]
                })
            });
        }
    }
}

impl Guide for AutoLowRank {
    fn trace(&self, trace: &Trace) {
        let (whole, others): (Vec<Part>, Vec<Part>) =
            Part::all(&self.settings, trace).into_iter().partition(|part| part.latent.is_whole);
        others.iter().for_each(|part| part.guide(|| None));
        let rank = trace.dim(&format!("({} factors)", self.rank), self.rank);
        let columns = column(rank);
        let scores = trace.noise(rank).normal();
        let loadings = |Part { latent, free, .. }: &Part| {
            // Loadings of 0 would be a saddle point.
            let start = 0.1 * latent.full_noise().and(rank).normal();
            latent.on_its_behalf(|| {
                free.select(
                    latent.parameter(
                        &format!("{}.factor", latent.name),
                        &[rank],
                        start,
                        Constraint::Real,
                    ),
                    0.0,
                )
            })
        };
        let loadings: Vec<Value> = whole.iter().map(loadings).collect();
        let grams = whole
            .iter()
            .zip(&loadings)
            .map(|(part, &own)| own.dot(own.rename(rank, columns), part.latent.full_dims()));
        let capacitance =
            grams.fold(1.0 * rank.positions().eq(columns.positions()), |sum, gram| sum + gram);
        let half_log_determinant =
            capacitance.cholesky(rank, columns).rename(columns, rank).ln().sum(rank);
        let numbers = whole.iter().fold(Value::from(0.0), |count, part| {
            count + Value::from(1.0).broadcast(part.latent.full_dims()).sum(part.latent.full_dims())
        });
        // The squared distance of a draw is counted as its mean, 1 for each number.
        whole.iter().zip(loadings).for_each(|(part, own)| {
            part.guide(|| Some([own.dot(scores, rank), 1.0.into(), half_log_determinant / numbers]))
        });
    }
}
