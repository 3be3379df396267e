//! Declaring sites: latent, observed, and plain factors.

use std::panic::Location;

use sumout_ir::{Compound, Dims, Ty};

use crate::counted::{leave_count_to_guide, values_of_count};
use crate::declare::input;
use crate::distributions::{Distribution, Hints, LocationScale, Noise, repeats};
use crate::draft::Draft;
use crate::gaussian::GaussianParts;
use crate::missing::conditional;
use crate::prefix::qualified;
use crate::recorded::{Range, SiteKind};
use crate::tracer::{Entry, KnownLatent, attempt, make, on_behalf_of};
use crate::{Constraint, Dim, ErrorKind, Scope, Trace, Value, new_error};

/// A value over `dims` that replay or enumeration will supply. It is an index if it has a range.
fn placeholder(dims: &[Dim], range: Option<Range>) -> Value {
    make(|tracer| {
        let dims = Dims::from(&tracer.order(dims)?[..]);
        let ty = if range.is_some() { Ty::Index } else { Ty::Float };
        let node = tracer.record.graph.placeholder(dims.clone(), ty);
        Ok(Entry { node, dims, range })
    })
}

/// What later sites read of the one that has just been observed at `value`; see `Record::readings`.
fn reading_of(value: Value) -> Value {
    make(|tracer| {
        let entry = tracer.entry(value)?;
        let record = &mut tracer.record;
        let is_single = record.model.last().is_some_and(|site| site.order().is_empty());
        if !is_single || record.graph.as_constant(entry.node).is_none() {
            return Ok(entry);
        }
        let node = record.graph.placeholder(Dims::default(), record.graph[entry.node].ty);
        record.readings.push((record.model.len() - 1, node));
        Ok(Entry { node, ..entry })
    })
}

/// `draw` with no gradient, as a node of its own, so that what depends on it can be found.
fn without_gradient(draw: Value) -> Value {
    make(|tracer| {
        let entry = tracer.entry(draw)?;
        let graph = &mut tracer.record.graph;
        let held = if graph[entry.node].ty == Ty::Float {
            graph.compound(Compound::Detach, entry.node)
        } else {
            entry.node
        };
        Ok(Entry { node: graph.seal(held), ..entry })
    })
}

impl Scope {
    /// A latent variable, with one copy for each element of this scope's plates.
    ///
    /// In a model, its value comes from the guide's site of the same name. A site with finitely
    /// many values is summed out exactly, whether the guide has it or not. So is a whole number
    /// between constant bounds, such as a binomial count, unless the guide draws it.
    #[track_caller]
    pub fn sample(&self, name: &str, distribution: impl Distribution) -> Value {
        let name: &str = &qualified(name);
        on_behalf_of(Some(name), Location::caller(), || self.latent(name, &distribution))
    }

    /// Like [`Scope::sample`], but the site is the standardised `name.standard`, and `name` is
    /// computed from it. That straightens the funnel of a hierarchy whose data say little about
    /// each group.
    #[track_caller]
    pub fn sample_non_centered(&self, name: &str, distribution: impl LocationScale) -> Value {
        let (loc, scale, standard) = distribution.standardize();
        let value = loc + scale * self.sample(&format!("{name}.standard"), standard);
        Trace(*self).deterministic(name, value)
    }

    /// An observed variable. Returns `value`, as an index if the distribution is categorical.
    ///
    /// Under a mask that varies along the distribution's own dimensions, the numbers that it keeps
    /// count with their marginal density.
    #[track_caller]
    pub fn observe(
        &self,
        name: &str,
        distribution: impl Distribution,
        value: impl Into<Value>,
    ) -> Value {
        let name: &str = &qualified(name);
        let value = value.into();
        on_behalf_of(Some(name), Location::caller(), || self.observed(name, &distribution, value))
    }

    /// Adds `log_weight` to the model's log density, for each element of this scope's plates.
    #[track_caller]
    pub fn factor(&self, name: &str, log_weight: impl Into<Value>) {
        let name: &str = &qualified(name);
        let log_weight = log_weight.into();
        on_behalf_of(Some(name), Location::caller(), || {
            let draft = Draft::unchecked(SiteKind::Factor, log_weight, Vec::new(), log_weight);
            self.add_site(name, draft);
        });
    }

    pub(crate) fn observed(
        self,
        name: &str,
        distribution: &dyn Distribution,
        value: Value,
    ) -> Value {
        let draw = self.draw(distribution);
        self.add_observed(name, distribution, value, draw);
        let value = reading_of(value);
        match distribution.support() {
            Constraint::Category(dim) => value.clamped_to(dim),
            Constraint::Binary => value.eq(1.0),
            _ => value,
        }
    }

    pub(crate) fn plates(self) -> Vec<Dim> {
        attempt(|tracer| Ok(tracer.dim_handles(&tracer.context(self)?.plates))).unwrap_or_default()
    }

    /// A draw for each element of this scope, of the type that a latent site's value has.
    fn draw(self, distribution: &dyn Distribution) -> Option<Value> {
        let support = distribution.support();
        let event = distribution.event_dims();
        let dims = [self.plates(), event.clone()].concat();
        let draw = distribution.draw(&Noise::over(&dims))?.broadcast(dims);
        Some(match support {
            Constraint::Category(dim) if event.is_empty() => draw.clamped_to(dim),
            Constraint::Binary if event.is_empty() => {
                let index = draw.clamped_to(repeats(2));
                make(|tracer| Ok(Entry { range: Some(Range::Binary), ..tracer.entry(index)? }))
            }
            _ => make(|tracer| tracer.number(draw)),
        })
    }

    /// The values of a site here, if it is a single discrete variable with finitely many. Also
    /// checks that `event` has no plate of this scope.
    fn finite_range(self, support: Constraint, event: &[Dim]) -> Option<Range> {
        attempt(|tracer| {
            tracer.event_order(self, event)?;
            Ok(match support {
                Constraint::Category(dim) if event.is_empty() => Some(Range::Dim(tracer.dim(dim)?)),
                Constraint::Binary if event.is_empty() => Some(Range::Binary),
                _ => None,
            })
        })?
    }

    pub(crate) fn latent(self, name: &str, distribution: &dyn Distribution) -> Value {
        let support = distribution.support();
        let event = distribution.event_dims();
        let dims = [self.plates(), event.clone()].concat();
        let range = self.finite_range(support, &event);
        let in_guide = attempt(|tracer| Ok(tracer.in_guide)) == Some(true);
        if !in_guide {
            let is_conditioned = attempt(|tracer| Ok(tracer.conditioned.remove(name)));
            if is_conditioned == Some(true) {
                return self.observed(name, distribution, input(name, dims, Ty::Float, None));
            }
        }
        let hints: Hints = distribution.hints();
        if hints.has_masses {
            let message = "a distribution that is censored, or continuous and clamped or inflated, \
                can only be observed; for a latent within bounds use `truncated`, or else sample \
                the plain distribution and compute this value from it";
            return make(|_| new_error(ErrorKind::InvalidValue, message).fail());
        }
        if !in_guide && let Some(value) = self.add_signed_count(name, distribution) {
            return value;
        }
        let draw = self.draw(distribution);
        if !in_guide && let Some(values) = values_of_count(name, support, &event) {
            let range = attempt(|tracer| Ok(Range::Dim(tracer.dim(values)?)));
            let draw = draw.map(|draw| draw.clamped_to(values));
            let count = self.add_count(name, distribution, draw, placeholder(&dims, range));
            self.note_latent(support);
            return count;
        }
        if hints.is_summed_out && range.is_none() {
            return self.integrated(name, distribution, draw, in_guide);
        }
        let is_drawn = in_guide && (range.is_none() || hints.is_sampled);
        let is_scored = is_drawn && !distribution.is_reparameterized();
        let kind = match range {
            _ if is_drawn => SiteKind::Drawn { in_model_support: false },
            Some(range) => SiteKind::Finite(range),
            None => SiteKind::Latent,
        };
        let value = match draw {
            _ if !is_drawn => placeholder(&dims, range),
            Some(draw) if is_scored => without_gradient(draw),
            Some(draw) => draw,
            None => {
                let message = "a guide must draw this site, and its distribution has no sampler; \
                    use another, or give it a `draw`";
                make(|_| new_error(ErrorKind::UnsupportedGuide, message).fail())
            }
        };
        let draft = Draft::new(kind, distribution, value);
        if in_guide {
            self.add_site(name, Draft { is_scored, ..draft });
            if is_drawn {
                leave_count_to_guide(name);
            }
            return value;
        }
        let conditional = draw.and_then(|draw| conditional(distribution, draw, None));
        let gaussian = GaussianParts::record(distribution, None);
        self.add_site(name, Draft { draw, conditional, gaussian, ..draft });
        self.note_latent(support);
        value
    }

    /// Adds a normal site that is summed out. No automatic guide hears of it.
    fn integrated(
        self,
        name: &str,
        distribution: &dyn Distribution,
        draw: Option<Value>,
        in_guide: bool,
    ) -> Value {
        if in_guide {
            let message = "only a model integrates a site out; mark it as `summed_out` there, and \
                           leave it out of the guide";
            return make(|_| new_error(ErrorKind::UnsupportedGuide, message).fail());
        }
        let dims: Vec<Dim> = [self.plates(), distribution.event_dims()].concat();
        let gaussian = GaussianParts::record_marked(distribution, &dims);
        let value: Value = placeholder(&dims, None);
        let draft = Draft::new(SiteKind::Integrated, distribution, value);
        let conditional = draw.and_then(|draw| conditional(distribution, draw, None));
        self.add_site(name, Draft { draw, conditional, gaussian, ..draft });
        value
    }

    /// Tells automatic guides of the site that has just been added.
    fn note_latent(self, support: Constraint) {
        attempt(|tracer| {
            if let Some(position) = tracer.record.model.len().checked_sub(1) {
                tracer.latents.push(KnownLatent { position, scope: self, support });
            }
            Ok(())
        });
    }
}
