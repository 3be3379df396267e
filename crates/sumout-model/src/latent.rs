//! A latent site as a user's own automatic guide sees it. It has the parts that the library's
//! guides are made of, behind checks that those do not need.

use std::fmt;
use std::panic::Location;

use crate::bijection::Bijection;
use crate::distributions::{Distribution, Noise};
use crate::draft::{Draft, ParameterCheck};
use crate::guiding;
use crate::jointly::is_unbounded;
use crate::recorded::{Line, SiteKind};
use crate::tracer::{attempt, on_behalf_of};
use crate::wording::quoted_dims;
use crate::{Constraint, Dim, ErrorKind, IntoDims, Start, Trace, Value, new_error};

/// A continuous latent site of the model, from [`Trace::latents`], for a guide that serves any
/// model.
///
/// Such a guide works on *unconstrained numbers*, one for each number of the site. It declares
/// parameters for them and draws them. They are then mapped onto the site's support, with the
/// Jacobian, and take the model's plates, minibatches, masks and scales.
///
/// ```
/// use sumout::prelude::*;
///
/// /// Like `AutoNormal`, with heavier tails.
/// fn auto_logistic(g: &Trace) {
///     for latent in g.latents() {
///         let loc = latent.param("loc", (), latent.start(Start::Median));
///         let scale = latent.param_in("scale", (), 0.1, Constraint::Positive);
///         latent.sample(Logistic::new(loc, scale));
///     }
/// }
///
/// // The logit of a uniform number is standard logistic.
/// let model = |m: &Trace| _ = m.sample("share", Uniform::new(0.0, 1.0));
/// let mut fit = Svi::new(model, auto_logistic).fit(&Data::new())?;
/// assert!((fit.value("share.scale")?[0] - 1.0).abs() < 0.1);
/// # Ok::<(), sumout::Error>(())
/// ```
pub struct Latent {
    site: guiding::Latent,
}

impl fmt::Debug for Latent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Latent").field("name", &self.site.name).finish_non_exhaustive()
    }
}

impl Trace {
    /// In a guide, the model's continuous latents that it has not drawn yet, in the model's order.
    /// Those that are summed out are not among them.
    #[track_caller]
    pub fn latents(&self) -> Vec<Latent> {
        attempt(|tracer| tracer.check_in_guide("latents"));
        let sites = guiding::latents().into_iter();
        let unguided = sites.filter(|site| site.is_continuous() && !site.is_guided);
        unguided.map(|site| Latent { site }).collect()
    }
}

impl Latent {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.site.name
    }

    /// The dimensions of its plates, outermost first. That of a minibatch has the batch's rows.
    pub fn plates(&self) -> Vec<Dim> {
        self.site.scope.plates()
    }

    /// The dimensions of one of its elements.
    pub fn event_dims(&self) -> Vec<Dim> {
        self.site.event.clone()
    }

    /// The set that it lies in. An angle is a number from -π to π.
    pub fn support(&self) -> Constraint {
        self.site.support
    }

    /// Whether no minibatch, mask or scale covers it. Only then may the draws of other sites, or of
    /// its other elements, depend on its own.
    pub fn is_whole(&self) -> bool {
        self.site.is_whole
    }

    /// Which of its unconstrained numbers have any effect, as a condition: all but the last of a
    /// simplex, say. The others are held at 0.
    #[track_caller]
    pub fn free(&self) -> Value {
        self.on_its_behalf(|| self.site.support.free())
    }

    /// Unconstrained numbers for a [`param`](Latent::param) to start from, for all the rows.
    #[track_caller]
    pub fn start(&self, start: Start) -> Value {
        self.on_its_behalf(|| self.site.start(start))
    }

    /// The unconstrained numbers that stand for `value`, for a start of your own. They are NaN
    /// outside the support.
    #[track_caller]
    pub fn unconstrain(&self, value: impl Into<Value>) -> Value {
        let value: Value = value.into();
        self.on_its_behalf(|| self.site.unconstrain(value))
    }

    /// The parameter `site.suffix`, with a number for each of the site's and each position of
    /// `more`. In a minibatch it has all the rows, of which the batch's come back and move.
    #[track_caller]
    pub fn param(&self, suffix: &str, more: impl IntoDims, start: impl Into<Value>) -> Value {
        self.param_in(suffix, more, start, Constraint::Real)
    }

    /// Like [`Latent::param`], kept inside a continuous `constraint`.
    #[track_caller]
    pub fn param_in(
        &self,
        suffix: &str,
        more: impl IntoDims,
        start: impl Into<Value>,
        constraint: Constraint,
    ) -> Value {
        let name: String = format!("{}.{suffix}", self.site.name);
        let more: Vec<Dim> = more.into_dims();
        let start: Value = start.into();
        on_behalf_of(Some(&name), Location::caller(), || {
            let start: Value = start.broadcast((self.site.full_dims(), &more[..]));
            let raw_start: Value =
                constraint.admits(start).select(constraint.unconstrain(start), f64::NAN);
            self.site.parameter(&name, &more, raw_start, constraint)
        })
    }

    /// Draws its unconstrained numbers from `distribution`, and returns them.
    ///
    /// The distribution needs a reparameterised draw, and all real numbers as its support. It is
    /// repeated along the site's plates, and along any event dimensions that it lacks.
    #[track_caller]
    pub fn sample(&self, distribution: impl Distribution) -> Value {
        self.on_its_behalf(|| {
            // After a mistake nothing is recorded, so any value serves.
            self.draw_from(&distribution).unwrap_or_else(|| f64::NAN.into())
        })
    }

    /// Gives it unconstrained numbers that the guide has made from [`noise`](Trace::noise) itself.
    ///
    /// `log_density` has a term for each of them: its density given the numbers that were drawn
    /// before it. Those of numbers that are not [`free`](Latent::free) are left out, so nothing
    /// else may depend on their noise.
    #[track_caller]
    pub fn sample_with(&self, unconstrained: Value, log_density: Value) {
        self.on_its_behalf(|| {
            let all: Value = Value::from(0.0).broadcast(self.dims());
            let lacks_some = |x: &Value| !all.dims_without(&x.dims_without(&[])).is_empty();
            // Noise that is repeated has no density, and a sum that is repeated counts again.
            if [unconstrained, log_density].iter().any(lacks_some) {
                refuse::<()>(
                    "its numbers or their log density lack one of its dimensions; draw noise over \
                     all its plates and event dimensions, and sum over none",
                );
            }
            let by_number: Value = self.site.support.free().select(log_density, 0.0);
            let draft: Draft = self.mapped(unconstrained, self.total(by_number, &[]));
            self.add(draft);
        });
    }

    /// Makes it a point estimate, as `AutoDelta` does: the image of these unconstrained numbers,
    /// with no density and no Jacobian.
    #[track_caller]
    pub fn point(&self, unconstrained: Value) {
        self.on_its_behalf(|| {
            let draft: Draft = self.mapped(unconstrained, 0.0.into());
            self.add(Draft { log_density: 0.0.into(), family: "Delta", ..draft });
        });
    }

    /// Attributes what `body` does to this site, at the guide's line.
    #[track_caller]
    fn on_its_behalf<T>(&self, body: impl FnOnce() -> T) -> T {
        let line: Line = Location::caller();
        on_behalf_of(Some(&self.site.name), line, body)
    }

    fn dims(&self) -> Vec<Dim> {
        [self.plates(), self.event_dims()].concat()
    }

    /// The sum of `terms` over the event dimensions, but for those that are `summed` already.
    fn total(&self, terms: Value, summed: &[Dim]) -> Value {
        let event: Value = Value::from(0.0).broadcast(self.event_dims());
        let rest: Vec<Dim> = event.dims_without(summed);
        terms.broadcast(&rest[..]).sum(rest)
    }

    /// The site whose unconstrained numbers are `raw`, with `log_density` for each element.
    fn mapped(&self, raw: Value, log_density: Value) -> Draft {
        self.refuse_stray(raw, &self.dims(), "its unconstrained numbers vary along");
        let Bijection { value, log_jacobian, .. } = self.site.bijection(raw.broadcast(self.dims()));
        let log_density: Value = log_density - self.total(log_jacobian, &[]);
        let kind: SiteKind = SiteKind::Drawn { in_model_support: true };
        let draft: Draft = Draft::unchecked(kind, value, self.event_dims(), log_density);
        Draft { support: self.site.support, ..draft }
    }

    fn add(&self, draft: Draft) {
        self.site.warn_if_angle();
        self.site.scope.add_site(&self.site.name, draft);
    }

    fn draw_from(&self, distribution: &dyn Distribution) -> Option<Value> {
        if distribution.hints().family.contains("Delta") {
            return refuse("a `Delta` has no density to map; for a point estimate, use `point`");
        }
        if !is_unbounded(distribution) {
            return refuse(
                "its draw is on the unconstrained scale, and is then mapped onto its support; \
                 give it a distribution over all real numbers",
            );
        }
        let joined: Vec<Dim> = distribution.event_dims();
        let event: Value = Value::from(0.0).broadcast(&joined[..]);
        self.refuse_stray(event, &self.site.event, "its distribution is of a vector along");
        let draw: Option<Value> = distribution.draw(&Noise::over(&self.dims()));
        let Some(raw) = draw.filter(|_| distribution.is_reparameterized()) else {
            return refuse(
                "its draw needs a gradient, and its distribution has no reparameterised sampler; \
                 use another, or give it a `draw`",
            );
        };
        let raw: Value = raw.broadcast(self.dims());

        let free: Value = self.site.support.free();
        let log_density: Option<Value> = if free.as_constant() == Some(1.0) {
            Some(distribution.log_density(raw))
        } else {
            distribution.log_marginal(raw, free)
        };
        let Some(log_density) = log_density else {
            return refuse(
                "only some of its numbers are free, and its distribution has no marginal density \
                 for those; use another, or `sample_with`",
            );
        };
        let normal: Option<(Value, Value, bool)> =
            distribution.hints().normal.and_then(|(loc, scale, _)| self.site.as_normal(loc, scale));
        let checks: Vec<ParameterCheck> = ParameterCheck::all(distribution);
        self.add(Draft { normal, checks, ..self.mapped(raw, self.total(log_density, &joined)) });
        Some(free.select(raw, 0.0))
    }

    /// Records a mistake if `x` has dimensions besides `allowed`. `what` comes before their names.
    fn refuse_stray(&self, x: Value, allowed: &[Dim], what: &str) {
        let stray: Vec<Dim> = x.dims_without(allowed);
        if stray.is_empty() {
            return;
        }
        attempt::<()>(|tracer| {
            let stray: String = quoted_dims(&tracer.record.graph, &tracer.order(&stray)?);
            let own: String = quoted_dims(&tracer.record.graph, &tracer.order(allowed)?);
            let message: String = format!(
                "{what} {stray}, but it can have only {own}; declare parameters with \
                 `Latent::param`, and tie the elements of a plate with `sample_with`"
            );
            new_error(ErrorKind::DimensionMismatch, message).fail()
        });
    }
}

fn refuse<T>(message: &str) -> Option<T> {
    attempt(|_| new_error(ErrorKind::UnsupportedGuide, message).fail())
}
