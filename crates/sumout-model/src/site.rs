//! Declaring sites.

use std::panic::Location;
use std::sync::Arc;

use sumout_ir::{Binary, Compound, DimId, Dims, NodeId, Ty};

use crate::declare::input;
use crate::distributions::{Distribution, LocationScale, Noise, repeats};
use crate::record::{
    Check, ExponentialForm, NormalForm, Range, Site, SiteKind, quoted, quoted_dims,
};
use crate::scope::Context;
use crate::tracer::{Attempt, Entry, Tracer, attempt, make, on_behalf_of};
use crate::{Constraint, Dim, ErrorKind, NewError, Scope, Trace, Value, new_error};

/// A site in terms of values.
pub(crate) struct Draft {
    pub kind: SiteKind,
    pub value: Value,
    pub event: Vec<Dim>,
    pub log_density: Value,
    pub inside: Value,
    pub draw: Option<Value>,
    pub normal: Option<(Value, Value, bool)>,
    pub exponential: Option<ExponentialForm<Value>>,
    pub is_scored: bool,
    pub family: &'static str,
    pub support: Constraint,
    /// Each parameter's name and value, where it is valid, and its constraint.
    pub checks: Vec<(&'static str, Value, Value, Constraint)>,
}

impl Draft {
    fn new(kind: SiteKind, distribution: &dyn Distribution, value: Value) -> Self {
        let support = distribution.support();
        let event = distribution.event_dims();
        let value = value.broadcast(&event[..]);
        let checks = distribution.parameters().into_iter();
        Self {
            kind,
            value,
            log_density: distribution.log_density(value),
            draw: None,
            normal: distribution.as_normal(),
            exponential: distribution.as_exponential(),
            family: distribution.family(),
            is_scored: false,
            inside: match kind {
                SiteKind::Finite(_) | SiteKind::Drawn { .. } => true.into(),
                SiteKind::Latent if matches!(support, Constraint::Real) => true.into(),
                _ => support.contains(value).broadcast(&event[..]).all(&event[..]),
            },
            support,
            checks: checks
                .map(|parameter| {
                    (parameter.name, parameter.value, parameter.is_valid(), parameter.constraint)
                })
                .collect(),
            event,
        }
    }

    /// A site whose density is given, and needs no checks.
    pub fn unchecked(kind: SiteKind, value: Value, event: Vec<Dim>, log_density: Value) -> Self {
        Self {
            kind,
            value,
            event,
            log_density,
            inside: true.into(),
            draw: None,
            normal: None,
            exponential: None,
            is_scored: false,
            family: "factor",
            support: Constraint::Real,
            checks: Vec::new(),
        }
    }
}

/// `draw` as a node of its own, so that what depends on it can be found.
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
    /// many values is summed out exactly, whether the guide has it or not.
    #[track_caller]
    pub fn sample(&self, name: &str, distribution: impl Distribution) -> Value {
        on_behalf_of(Some(name), Location::caller(), || self.latent(name, &distribution))
    }

    /// Like [`Scope::sample`], but the site is the standardised `name.standard`, and `name` is computed
    /// from it. That straightens the funnel of a hierarchy whose data say little about each group.
    #[track_caller]
    pub fn sample_non_centered(&self, name: &str, distribution: impl LocationScale) -> Value {
        let (loc, scale, standard) = distribution.standardize();
        let value = loc + scale * self.sample(&format!("{name}.standard"), standard);
        Trace(*self).deterministic(name, value)
    }

    /// An observed variable. Returns `value`, as an index if the distribution is categorical.
    #[track_caller]
    pub fn observe(
        &self,
        name: &str,
        distribution: impl Distribution,
        value: impl Into<Value>,
    ) -> Value {
        let value = value.into();
        on_behalf_of(Some(name), Location::caller(), || self.observed(name, &distribution, value))
    }

    /// Adds `log_weight` to the model's log density, for each element of this scope's plates.
    #[track_caller]
    pub fn factor(&self, name: &str, log_weight: impl Into<Value>) {
        let log_weight = log_weight.into();
        on_behalf_of(Some(name), Location::caller(), || {
            self.add_site(
                name,
                Draft::unchecked(SiteKind::Factor, log_weight, Vec::new(), log_weight),
            );
        });
    }

    fn observed(self, name: &str, distribution: &dyn Distribution, value: Value) -> Value {
        self.add_site(
            name,
            Draft {
                draw: self.draw(distribution),
                ..Draft::new(SiteKind::Observed, distribution, value)
            },
        );
        match distribution.support() {
            Constraint::Category(dim) => value.clamped_to(dim),
            Constraint::Binary => value.eq(1.0),
            _ => value,
        }
    }

    pub(crate) fn plates(self) -> Vec<Dim> {
        let plates = attempt(|tracer| {
            Ok(tracer.context(self)?.plates.iter().map(|&dim| tracer.dim_handle(dim)).collect())
        });
        plates.unwrap_or_default()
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

    fn latent(self, name: &str, distribution: &dyn Distribution) -> Value {
        let support = distribution.support();
        let event = distribution.event_dims();
        let dims = [self.plates(), event.clone()].concat();
        let setting = attempt(|tracer| {
            tracer.event_order(self, &event)?;
            let range = match support {
                Constraint::Category(dim) if event.is_empty() => Some(Range::Dim(tracer.dim(dim)?)),
                Constraint::Binary if event.is_empty() => Some(Range::Binary),
                _ => None,
            };
            Ok((range, tracer.in_guide, !tracer.in_guide && tracer.conditioned.remove(name)))
        });
        let (range, in_guide, is_conditioned) = setting.unwrap_or_default();
        if is_conditioned {
            return self.observed(name, distribution, input(name, dims, Ty::Float, None));
        }
        let placeholder = || {
            make(|tracer| {
                let dims = Dims::from(&tracer.order(&dims)?[..]);
                let node = tracer
                    .record
                    .graph
                    .placeholder(dims.clone(), if range.is_some() { Ty::Index } else { Ty::Float });
                Ok(Entry { node, dims, range })
            })
        };
        let draw = self.draw(distribution);
        let is_drawn = in_guide && (range.is_none() || distribution.is_sampled());
        let is_scored = is_drawn && !distribution.is_reparameterized();
        let (kind, value) = match (range, draw) {
            (_, Some(draw)) if is_drawn => (
                SiteKind::Drawn { in_model_support: false },
                if is_scored { without_gradient(draw) } else { draw },
            ),
            (_, None) if is_drawn => {
                let message = "a guide must draw this site, and its distribution has no sampler; use another, or give it a `draw`";
                (SiteKind::Latent, make(|_| new_error(ErrorKind::UnsupportedGuide, message).fail()))
            }
            (Some(range), _) => (SiteKind::Finite(range), placeholder()),
            (None, _) => (SiteKind::Latent, placeholder()),
        };
        self.add_site(
            name,
            Draft {
                draw: draw.filter(|_| !in_guide),
                is_scored,
                ..Draft::new(kind, distribution, value)
            },
        );
        attempt(|tracer| {
            if !in_guide {
                tracer.latents.push((tracer.record.model.len() - 1, self, support));
            }
            Ok(())
        });
        value
    }

    pub(crate) fn add_site(self, name: &str, draft: Draft) {
        let support = draft.support.describe();
        let requirements: Vec<String> =
            draft.checks.iter().map(|check| check.3.describe_admitted()).collect();
        attempt(|tracer| {
            let name = tracer.claim_name(name)?;
            if tracer.in_guide && matches!(draft.kind, SiteKind::Observed | SiteKind::Factor) {
                return new_error(
                    ErrorKind::UnsupportedGuide,
                    "a guide only samples; move this to the model",
                )
                .fail();
            }
            let event = tracer.event_order(self, &draft.event)?;
            let Context { plates, masks, scales } = tracer.context(self)?;
            let log_density = tracer.number(draft.log_density)?;
            let inside = tracer.condition(draft.inside)?;
            let parts = [("it", &log_density), ("it", &inside)].into_iter();
            let parts = parts
                .chain(masks.iter().map(|mask| ("its mask", mask)))
                .chain(scales.iter().map(|scale| ("its scale", &scale.1)));
            for (what, part) in parts {
                if !part.dims.within(&plates) {
                    return Err(tracer.stray_dims(what, part, &plates));
                }
            }

            let mut checks = Vec::new();
            for ((name, value, holds, constraint), requirement) in
                draft.checks.into_iter().zip(requirements)
            {
                let value = tracer.number(value)?.node;
                let holds = tracer.condition(holds)?.node;
                checks.push(Check {
                    name,
                    value,
                    holds,
                    requirement,
                    shows: matches!(constraint, Constraint::Real),
                });
            }
            let value = tracer.entry(draft.value)?.node;
            let line = tracer.line();
            let draw = draft.draw.map(|draw| tracer.entry(draw)).transpose()?.map(|draw| draw.node);
            let mut node = |value: Value| tracer.number(value).map(|entry| entry.node);
            let exponential = match draft.exponential {
                Some(ExponentialForm { family, weights: [a, b], constant, means: [c, d] }) => {
                    Some(ExponentialForm {
                        family,
                        weights: [node(a)?, node(b)?],
                        constant: node(constant)?,
                        means: [node(c)?, node(d)?],
                    })
                }
                None => None,
            };
            let normal = match draft.normal {
                Some((loc, scale, is_of_log)) => {
                    Some(NormalForm { loc: node(loc)?, scale: node(scale)?, is_of_log })
                }
                None => None,
            };
            let graph = &mut tracer.record.graph;
            let zero = graph.constant(0.0);
            let one = graph.constant(1.0);
            let scale =
                scales.iter().fold(one, |product, (_, scale)| graph.mul(product, scale.node));
            let infinity = graph.constant(f64::INFINITY);
            let is_large_enough = graph.binary(Binary::LessOrEqual, zero, scale);
            let is_finite = graph.binary(Binary::Less, scale, infinity);
            let holds = graph.binary(Binary::And, is_large_enough, is_finite);
            checks.push(Check {
                name: "weight",
                value: scale,
                holds,
                requirement: "finite, and 0 or above".into(),
                shows: false,
            });
            checks.retain(|check| graph.as_constant(check.holds) != Some(1.0));

            graph.claim(log_density.node, &name);
            let masks: Vec<NodeId> = masks.iter().map(|mask| mask.node).collect();
            let log_density = log_density.node;
            let inside = inside.node;
            let site = Site {
                name,
                line,
                kind: draft.kind,
                family: draft.family,
                draw,
                normal,
                exponential,
                is_scored: draft.is_scored,
                value,
                plates,
                event,
                log_density,
                inside,
                support,
                is_continuous: draft.support.is_continuous(),
                masks,
                scale,
                checks,
            };
            if tracer.in_guide { &mut tracer.record.guide } else { &mut tracer.record.model }
                .push(site);
            Ok(())
        });
    }
}

impl Tracer {
    pub(crate) fn claim_name(&mut self, name: &str) -> Attempt<Arc<str>> {
        let name = Arc::<str>::from(name);
        let line = self.line();
        if let Some(first) = self.site_names[usize::from(self.in_guide)].insert(name.clone(), line)
        {
            let message = format!(
                "this name is already used on line {}; rename one, and in a loop use a plate or number the names",
                first.line()
            );
            return new_error(ErrorKind::RepeatedName, message).site(&name).fail();
        }
        Ok(name)
    }

    fn event_order(&self, scope: Scope, event: &[Dim]) -> Attempt<Vec<DimId>> {
        let event = self.order(event)?;
        let both = Dims::from(&event[..]).intersection(&self.context(scope)?.plates);
        if !both.is_empty() {
            let both = quoted_dims(&self.record.graph, &both);
            let message = format!(
                "{both} is both its plate and a dimension of its distribution; declare it outside the plate, or use an `alias`"
            );
            return new_error(ErrorKind::DimensionMismatch, message).fail();
        }
        Ok(event)
    }

    fn stray_dims(&self, what: &str, part: &Entry, plates: &[DimId]) -> NewError {
        let graph = &self.record.graph;
        let stray = part.dims.without(plates);
        let cone = graph.cone(&[part.node]);
        let sites = if self.in_guide { &self.record.guide } else { &self.record.model };
        let is_parent = |site: &&Site| {
            site.kind != SiteKind::Factor
                && stray.meets(&site.plates)
                && cone.binary_search(&site.value).is_ok()
        };
        let parents: Vec<&str> = sites
            .iter()
            .filter(is_parent)
            .filter(|site| site.kind != SiteKind::Observed)
            .map(|site| &*site.name)
            .collect();
        let stray = quoted_dims(graph, &stray);
        let own = quoted_dims(graph, plates);
        let cause = if parents.is_empty() {
            String::new()
        } else {
            format!(", through {}", quoted(parents.iter().copied()))
        };
        let kind = if parents.is_empty() {
            ErrorKind::DimensionMismatch
        } else {
            ErrorKind::DependenceLeavesPlate
        };
        let message = format!(
            "{what} varies along {stray}{cause}, but its plates are {own}; put the site in that plate, look the dimension up with `at`, or make it part of the event with `over`"
        );
        new_error(kind, message)
    }
}
