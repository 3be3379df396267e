//! Hand-written guides that tie sites together: by one draw that is split among several, or by
//! reading the draws of earlier ones.
//!
//! ```text
//! one draw   u₀       u₁        u₂  u₃  u₄
//! sites      mu = u₀  tau = eᵘ¹  weights = softmax(u₂, u₃, u₄, 0)
//! ```

use std::panic::Location;

use sumout_ir::{DimId, Dims, Ty};

use crate::bijection::Bijection;
use crate::distributions::{Distribution, Noise, Parameter};
use crate::draft::{Draft, ParameterCheck};
use crate::guiding::{Latent, latent_called};
use crate::prefix::qualified;
use crate::recorded::{JointDraw, Range, Record, Site, SiteKind};
use crate::tracer::{Attempt, Entry, Tracer, attempt, make, on_behalf_of};
use crate::wording::quoted_dims;
use crate::{Constraint, Dim, ErrorKind, Scope, Trace, Value, new_error, unknown_name};

/// Where the free numbers of a site lie, when they are listed one after another.
struct Listing {
    places: Value,
    count: Value,
}

impl Listing {
    /// That of the dimensions which `support` ties together.
    fn of_tied(support: Constraint) -> Self {
        let triangular = |row: Value| 0.5 * row * (row + 1.0);
        match support {
            Constraint::Simplex(dim) | Constraint::SumToZero(dim) => {
                Self { places: dim.positions(), count: dim.size() - 1.0 }
            }
            Constraint::Ordered(dim) | Constraint::PositiveOrdered(dim) => {
                Self { places: dim.positions(), count: dim.size() }
            }
            Constraint::CholeskyCovariance(rows, columns)
            | Constraint::PositiveDefinite(rows, columns) => Self {
                places: triangular(rows.positions()) + columns.positions(),
                count: triangular(rows.size()),
            },
            Constraint::CholeskyCorrelation(rows, columns) => Self {
                places: triangular(rows.positions() - 1.0) + columns.positions(),
                count: triangular(rows.size() - 1.0),
            },
            Constraint::Custom(custom) => {
                Self { places: custom.places(), count: custom.free_count() }
            }
            _ => Self { places: 0.0.into(), count: 1.0.into() },
        }
    }

    /// That of all the numbers that `latent` has in one element of `plates`, in row-major order.
    fn new(latent: &Latent, plates: &[Dim]) -> Self {
        let own: Vec<Dim> = [latent.scope.plates(), latent.event.clone()].concat();
        let skipped: Vec<Dim> = [plates, &latent.support.joined_dims()].concat();
        let mut listing: Self = Self::of_tied(latent.support);
        for dim in own.into_iter().rev() {
            if Value::from(0.0).broadcast(dim).varies_along(&skipped) {
                continue;
            }
            listing.places += listing.count * dim.positions();
            listing.count *= dim.size();
        }
        listing
    }
}

impl Scope {
    /// In a guide, draws several continuous `sites` of the model as one vector, in each element of
    /// this scope's plates. [`Trace::drawn`] gives their values.
    ///
    /// The vector holds the unconstrained numbers of one site after another, each in row-major
    /// order. A simplex of K takes K - 1 of them, and a Cholesky factor its free triangle, row by
    /// row. They are mapped onto the sites' supports as by an automatic guide, with the Jacobian,
    /// and take their masks and scales from the model.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn model(m: &Trace) {
    ///     let rate = m.sample("rate", LogNormal::new(0.0, 1.0));
    ///     m.sample("level", Normal::new(rate.ln(), 1.0));
    /// }
    ///
    /// fn guide(g: &Trace) {
    ///     let both = g.dim("both", 2);
    ///     let columns = both.alias("columns");
    ///     let factor = g.constant((both, columns), [[1.0, 0.0], [1.0, 1.0]]);
    ///     let loc = g.param("loc", both, 0.0);
    ///     g.sample_jointly(["rate", "level"], MultivariateNormal::new(loc, factor, both, columns));
    /// }
    ///
    /// // This guide is the prior, so its KL divergence is 0 at every draw.
    /// assert!(Svi::new(model, guide).build(&Data::new())?.loss()?.abs() < 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    #[track_caller]
    pub fn sample_jointly<'a>(
        &self,
        sites: impl IntoIterator<Item = &'a str>,
        distribution: impl Distribution,
    ) {
        let names: Vec<String> = sites.into_iter().map(qualified).collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        on_behalf_of(names.first().copied(), Location::caller(), || {
            self.split(&names, &distribution);
        });
    }

    /// Adds the sites `names` to the guide. It returns nothing after a mistake.
    fn split(self, names: &[&str], distribution: &dyn Distribution) -> Option<()> {
        attempt(|tracer| tracer.note_joint_draw(self, names))?;
        let latents: Vec<Latent> =
            names.iter().map(|name| latent_called(name)).collect::<Option<_>>()?;
        let plates: Vec<Dim> = self.plates();
        let listings: Vec<Listing> = latents.iter().map(|own| Listing::new(own, &plates)).collect();
        let total: Value = listings.iter().fold(Value::from(0.0), |total, own| total + own.count);
        let along: Dim = vector_dim(distribution, total)?;
        let vector: Value = self.draw_vector(distribution, along)?;

        // Only the sum of the sites' densities has a meaning, so each number takes an equal share.
        let share: Value = distribution.log_density(vector) / total;
        let mut checks: Vec<ParameterCheck> = ParameterCheck::all(distribution);
        checks.push(size_check(along, total)?);
        let mut start: Value = Value::from(0.0);
        for (latent, listing) in latents.iter().zip(listings) {
            latent.warn_if_angle();
            latent.on_its_behalf(|| {
                let raw: Value = vector.look_up(along, (start + listing.places).clamped_to(along));
                let Bijection { value, log_jacobian, free } = latent.bijection(raw);
                let event: &[Dim] = &latent.event[..];
                let log_density: Value = (free.select(share, 0.0) - log_jacobian).broadcast(event);
                let kind: SiteKind = SiteKind::Drawn { in_model_support: true };
                let draft: Draft =
                    Draft::unchecked(kind, value, event.to_vec(), log_density.sum(event));
                let checks: Vec<ParameterCheck> = std::mem::take(&mut checks);
                let draft: Draft = Draft { support: latent.support, checks, ..draft };
                latent.scope.add_site(&latent.name, draft);
            });
            start += listing.count;
        }
        Some(())
    }

    /// A draw along `along` for each element of this scope.
    fn draw_vector(self, distribution: &dyn Distribution, along: Dim) -> Option<Value> {
        attempt(|tracer| tracer.event_order(self, &[along]))?;
        let dims: Vec<Dim> = [self.plates(), vec![along]].concat();
        let draw: Option<Value> = distribution.draw(&Noise::over(&dims));
        let Some(draw) = draw.filter(|_| distribution.is_reparameterized()) else {
            return refuse(
                "a joint draw needs a gradient, and its distribution has no reparameterised \
                 sampler; use another, or give it a `draw`",
            );
        };
        let stray: Vec<Dim> = draw.dims_without(&dims);
        if !stray.is_empty() {
            let stray: String =
                attempt(|tracer| Ok(quoted_dims(&tracer.record.graph, &tracer.order(&stray)?)))?;
            return refuse(format!(
                "the distribution of its joint draw varies along {stray}; call `sample_jointly` \
                 on that plate"
            ));
        }
        Some(draw.broadcast(dims))
    }
}

/// Records a mistake in a joint draw.
fn refuse<T>(message: impl Into<String>) -> Option<T> {
    attempt(|_| new_error(ErrorKind::UnsupportedGuide, message).fail())
}

/// Whether `distribution` has a density on all real numbers, and no mass at any one.
pub(crate) fn is_unbounded(distribution: &dyn Distribution) -> bool {
    if distribution.hints().has_masses {
        return false;
    }
    match distribution.support() {
        Constraint::Real => true,
        // A transform with parameters gives bounds that tracing cannot tell from infinite ones.
        Constraint::Interval(low, high) => {
            [low, high].iter().all(|bound| bound.as_constant().is_none_or(f64::is_infinite))
        }
        _ => false,
    }
}

/// The dimension of `distribution`, which must be of `total` unconstrained numbers.
fn vector_dim(distribution: &dyn Distribution, total: Value) -> Option<Dim> {
    if !is_unbounded(distribution) {
        return refuse(
            "a joint draw is on the unconstrained scale, and is then mapped onto each site's \
             support; give it a distribution over all real numbers",
        );
    }
    let [along] = distribution.event_dims()[..] else {
        return refuse(
            "a joint draw is one vector; give it a distribution with one event dimension, such as \
             `MultivariateNormal` or `Normal::new(..).over(dim)`",
        );
    };
    let name: String = attempt(|tracer| Ok(tracer.dim_name(along)?.to_owned()))?;
    if let (Some(size), Some(total)) = (along.size().as_constant(), total.as_constant())
        && size != total
    {
        let message: String = format!(
            "the sites of its joint draw have {total} free numbers, but `{name}` has {size}; \
             resize it"
        );
        return attempt(|_| new_error(ErrorKind::DimensionMismatch, message).fail());
    }
    Some(along)
}

/// The same check of the size, for when only the data give it.
fn size_check(along: Dim, total: Value) -> Option<ParameterCheck> {
    let name: String = attempt(|tracer| Ok(tracer.dim_name(along)?.to_owned()))?;
    Some(ParameterCheck {
        parameter: Parameter::new("joint draw's count of free numbers", total, Constraint::Real),
        holds: along.size().eq(total),
        requirement: format!("the size of `{name}`"),
    })
}

impl Tracer {
    pub(crate) fn check_in_guide(&self, method: &str) -> Attempt<()> {
        if self.in_guide {
            return Ok(());
        }
        let message: String =
            format!("`{method}` is for guides; in a model, use `sample` and its value");
        new_error(ErrorKind::InvalidValue, message).fail()
    }

    /// Checks that the model's sites `names` can be drawn together in `scope`, and records that.
    fn note_joint_draw(&mut self, scope: Scope, names: &[&str]) -> Attempt<()> {
        self.check_in_guide("sample_jointly")?;
        if names.is_empty() {
            let message: &str = "a joint draw has no sites; name at least one";
            return new_error(ErrorKind::UnsupportedGuide, message).fail();
        }
        let plates: Dims = Dims::from(&self.context(scope)?.plates[..]);
        let mut listed: Dims = Dims::default();
        for name in names {
            listed = listed.union(&self.joint_site(name, &plates)?.order());
        }
        let listed: Dims = listed.without(&plates);
        let first: usize = self.record.guide.len();
        self.record.joint_draws.push(JointDraw {
            sites: first..first + names.len(),
            plates,
            listed,
        });
        Ok(())
    }

    /// The model's site `name`, if it can be part of a joint draw in `plates`.
    fn joint_site(&self, name: &str, plates: &Dims) -> Attempt<&Site> {
        let record: &Record = &self.record;
        let latents = || record.model.iter().filter(|site| site.is_latent());
        let Some(site) = latents().find(|site| *site.name == *name) else {
            return unknown_name(name, "latent site", latents().map(|site| &*site.name)).fail();
        };
        let lacking: Dims = plates.without(&site.plates);
        let mut batches: Vec<DimId> = site.plate_set().without(plates).to_vec();
        batches.retain(|dim| record.subsamples.contains_key(dim));
        let message: String = if !site.is_continuous {
            "it is discrete, and cannot be part of a joint draw; leave it out".into()
        } else if !lacking.is_empty() {
            format!(
                "its joint draw is in {}, but it is not; call `sample_jointly` on the plates that \
                 all the sites share",
                quoted_dims(&record.graph, &lacking)
            )
        } else if !batches.is_empty() {
            format!(
                "it is in the minibatch {}, whose rows a joint draw cannot tie together; call \
                 `sample_jointly` on that minibatch, for the sites that are in it",
                quoted_dims(&record.graph, &batches)
            )
        } else {
            return Ok(site);
        };
        new_error(ErrorKind::UnsupportedGuide, message).site(name).fail()
    }

    /// The value of the guide's site `name`.
    fn drawn(&self, name: &str) -> Attempt<Entry> {
        self.check_in_guide("drawn")?;
        let record: &Record = &self.record;
        let Some(site) = record.guide.iter().rfind(|site| *site.name == *name) else {
            let latents = || record.model.iter().filter(|site| site.is_latent());
            if latents().all(|site| *site.name != *name) {
                return unknown_name(name, "latent site", latents().map(|site| &*site.name)).fail();
            }
            let message: &str = "the guide reads it, but has not drawn it yet; draw it first, or \
                           put its guide earlier in the tuple";
            return new_error(ErrorKind::UnsupportedGuide, message).site(name).fail();
        };
        // An index that the guide samples ranges over the values that the model gives it.
        let namesakes = std::iter::once(site).chain(&record.model);
        let range: Option<Range> =
            namesakes.filter(|own| own.name == site.name).find_map(|own| match own.kind {
                SiteKind::Finite(range) if record.graph[site.value].ty == Ty::Index => Some(range),
                _ => None,
            });
        Ok(Entry { node: site.value, dims: site.order()[..].into(), range })
    }
}

impl Trace {
    /// In a guide, the value that it has drawn for `site`: by an earlier guide of a tuple, which
    /// may be automatic, or by [`Scope::sample_jointly`].
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn model(m: &Trace) {
    ///     let spread = m.sample("spread", LogNormal::new(0.0, 1.0));
    ///     m.sample("effect", Normal::new(0.0, spread));
    /// }
    ///
    /// let first = AutoNormal::new().only(["spread"]).start_at("spread", 1.0).start_scale(1.0);
    /// let second = |g: &Trace| _ = g.sample("effect", Normal::new(0.0, g.drawn("spread")));
    /// // Together they are the prior, so the KL divergence is 0 at every draw.
    /// assert!(Svi::new(model, (first, second)).build(&Data::new())?.loss()?.abs() < 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    #[track_caller]
    pub fn drawn(&self, site: &str) -> Value {
        let site: &str = &qualified(site);
        make(|tracer| tracer.drawn(site))
    }
}
