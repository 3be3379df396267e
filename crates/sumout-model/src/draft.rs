//! A site in terms of values, and its checks on the way into the record, where it is in terms of
//! nodes.

use std::sync::Arc;

use sumout_ir::{Binary, DimId, Dims, Graph, NodeId};

use crate::distributions::{Distribution, Hints, Parameter};
use crate::recorded::{
    Check, Conditional, Doubt, ExponentialForm, Gaussian, NormalForm, Site, SiteKind,
};
use crate::tracer::{Attempt, Context, Entry, Scale, Tracer, attempt};
use crate::wording::{quoted, quoted_dims};
use crate::{Constraint, Dim, ErrorKind, Scope, Value, WarningKind, new_error};

/// The fields of a [`Site`] that its distribution gives.
pub(crate) struct Draft {
    pub kind: SiteKind,
    pub value: Value,
    pub event: Vec<Dim>,
    pub joint: Vec<Dim>,
    pub log_density: Value,
    pub inside: Value,
    pub inside_by_number: Value,
    pub draw: Option<Value>,
    pub completion: Option<Value>,
    pub conditional: Option<Conditional<Value>>,
    /// As [`Hints::normal`] has it.
    pub normal: Option<(Value, Value, bool)>,
    pub gaussian: Option<Gaussian>,
    pub exponential: Option<ExponentialForm<Value>>,
    pub is_scored: bool,
    pub family: &'static str,
    pub support: Constraint,
    pub checks: Vec<ParameterCheck>,
    pub doubts: Vec<DraftDoubt>,
}

/// The fields of a [`Doubt`].
pub(crate) struct DraftDoubt {
    pub arises: Value,
    pub kind: WarningKind,
    pub message: &'static str,
}

/// A parameter of a distribution, and where it is valid.
pub(crate) struct ParameterCheck {
    pub parameter: Parameter,
    pub holds: Value,
    pub requirement: String,
}

impl ParameterCheck {
    /// Those of `distribution` that are errors, not warnings.
    pub fn all(distribution: &dyn Distribution) -> Vec<Self> {
        let parameters = distribution.parameters().into_iter();
        parameters.filter(|parameter| parameter.warning.is_none()).map(Self::new).collect()
    }

    fn new(parameter: Parameter) -> Self {
        let Parameter { value, constraint, .. } = parameter;
        let holds = match constraint {
            Constraint::Real => parameter.is_valid(),
            _ => constraint.contains_by_number(value),
        };
        Self { parameter, holds, requirement: constraint.describe_admitted() }
    }
}

impl Draft {
    pub fn new(kind: SiteKind, distribution: &dyn Distribution, value: Value) -> Self {
        Self::with_density(kind, distribution, value, |value| distribution.log_density(value))
    }

    /// Like [`Draft::new`], with `log_density` in place of the distribution's.
    pub fn with_density(
        kind: SiteKind,
        distribution: &dyn Distribution,
        value: Value,
        log_density: impl FnOnce(Value) -> Value,
    ) -> Self {
        let support = match kind {
            SiteKind::Observed => distribution.support(),
            _ => distribution.support().without_repeats(),
        };
        let event = distribution.event_dims();
        let value = value.broadcast(&event[..]);
        let parameters = distribution.parameters();
        let log_density = log_density(value);
        let hints: Hints = distribution.hints();
        let mut draft = Self {
            normal: hints.normal,
            exponential: hints.exponential.as_ref().map(|form| form()),
            family: hints.family,
            joint: hints.joint_dims(event.clone()),
            support,
            ..Self::unchecked(kind, value, event, log_density)
        };
        match kind {
            SiteKind::Finite(_) | SiteKind::Integrated | SiteKind::Drawn { .. } => {}
            SiteKind::Latent if matches!(support, Constraint::Real) => {}
            _ => {
                let event = &draft.event[..];
                draft.inside = support.contains(value).broadcast(event).all(event);
                draft.inside_by_number = support.contains_by_number(value);
            }
        }
        for parameter in parameters {
            match parameter.warning {
                None => draft.checks.push(ParameterCheck::new(parameter)),
                Some(message) => {
                    let arises = !parameter.is_valid();
                    draft.doubts.push(DraftDoubt { arises, kind: WarningKind::Ignored, message });
                }
            }
        }
        draft
    }

    /// A site whose density is given, and needs no checks.
    pub fn unchecked(kind: SiteKind, value: Value, event: Vec<Dim>, log_density: Value) -> Self {
        Self {
            kind,
            value,
            joint: event.clone(),
            event,
            log_density,
            inside: true.into(),
            inside_by_number: true.into(),
            draw: None,
            completion: None,
            conditional: None,
            normal: None,
            gaussian: None,
            exponential: None,
            is_scored: false,
            family: "factor",
            support: Constraint::Real,
            checks: Vec::new(),
            doubts: Vec::new(),
        }
    }
}

impl Scope {
    /// Adds a site in this scope to the model or the guide, whichever is being traced.
    pub(crate) fn add_site(self, name: &str, draft: Draft) {
        let support = draft.support.describe();
        attempt(|tracer| {
            let site = tracer.finish(name, self, draft, support)?;
            let record = &mut tracer.record;
            let sites = if tracer.in_guide { &mut record.guide } else { &mut record.model };
            sites.push(site);
            Ok(())
        });
    }
}

/// The product of `scales`, with the check that it is a valid weight.
fn total_weight(graph: &mut Graph, scales: &[Scale]) -> Check {
    let zero = graph.constant(0.0);
    let mut value = graph.constant(1.0);
    for scale in scales {
        value = graph.mul(value, scale.weight.node);
    }
    let infinity = graph.constant(f64::INFINITY);
    let is_large_enough = graph.binary(Binary::LessOrEqual, zero, value);
    let is_finite = graph.binary(Binary::Less, value, infinity);
    let holds = graph.binary(Binary::And, is_large_enough, is_finite);
    Check {
        name: "weight",
        value,
        holds,
        requirement: "finite, and 0 or above".into(),
        shows: false,
    }
}

impl Tracer {
    /// Checks `draft` and turns it into a site. `support` is its support in words.
    fn finish(&mut self, name: &str, scope: Scope, draft: Draft, support: String) -> Attempt<Site> {
        let name = self.claim_name(name)?;
        if self.in_guide && matches!(draft.kind, SiteKind::Observed | SiteKind::Factor) {
            let message = "a guide only samples; move this to the model";
            return new_error(ErrorKind::UnsupportedGuide, message).fail();
        }
        let event = self.event_order(scope, &draft.event)?;
        let joint = Dims::from(&self.order(&draft.joint)?[..]);
        let Context { plates, masks, scales } = self.context(scope)?;
        let log_density = self.number(draft.log_density)?;
        let inside = self.condition(draft.inside)?;
        self.check_within("it", &log_density, &plates)?;
        self.check_within("it", &inside, &plates)?;
        for mask in &masks {
            self.check_within("its mask", mask, &plates)?;
        }
        for scale in &scales {
            self.check_within("its scale", &scale.weight, &plates)?;
        }

        let mut checks: Vec<Check> = Vec::new();
        for ParameterCheck { parameter, holds, requirement } in draft.checks {
            checks.push(Check {
                name: parameter.name,
                value: self.number(parameter.value)?.node,
                holds: self.condition(holds)?.node,
                requirement: requirement.into(),
                shows: matches!(parameter.constraint, Constraint::Real),
            });
        }
        let value = self.entry(draft.value)?.node;
        let draw = match draft.draw {
            Some(draw) => Some(self.entry(draw)?.node),
            None => None,
        };
        let completion = draft.completion.map(|value| self.number(value)).transpose()?;
        let conditional = draft.conditional.map(|own| self.conditional(own)).transpose()?;
        let inside_by_number = self.condition(draft.inside_by_number)?.node;
        let mut doubts: Vec<Doubt> = Vec::new();
        for DraftDoubt { arises, kind, message } in draft.doubts {
            doubts.push(Doubt { arises: self.condition(arises)?.node, kind, message });
        }
        let exponential = draft.exponential.map(|form| self.exponential_form(form)).transpose()?;
        let normal = draft.normal.map(|form| self.normal_form(form)).transpose()?;

        let line = self.line();
        let graph = &mut self.record.graph;
        let weight = total_weight(graph, &scales);
        let scale = weight.value;
        checks.push(weight);
        checks.retain(|check| graph.as_constant(check.holds) != Some(1.0));
        checks.shrink_to_fit();
        doubts.shrink_to_fit();
        graph.claim(log_density.node, &name);
        Ok(Site {
            name,
            line,
            kind: draft.kind,
            family: draft.family,
            draw,
            completion: completion.map(|entry| entry.node),
            conditional,
            normal,
            gaussian: draft.gaussian.map(Box::new),
            exponential: exponential.map(Box::new),
            is_scored: draft.is_scored,
            value,
            plates,
            event,
            joint,
            log_density: log_density.node,
            inside: inside.node,
            inside_by_number,
            support,
            is_continuous: draft.support.is_continuous(),
            masks: masks.iter().map(|mask| mask.node).collect(),
            scale,
            checks,
            doubts,
        })
    }

    fn exponential_form(
        &mut self,
        form: ExponentialForm<Value>,
    ) -> Attempt<ExponentialForm<NodeId>> {
        let mut node = |value: Value| self.number(value).map(|entry| entry.node);
        Ok(ExponentialForm {
            family: form.family,
            weights: [node(form.weights[0])?, node(form.weights[1])?],
            constant: node(form.constant)?,
            means: [node(form.means[0])?, node(form.means[1])?],
        })
    }

    fn conditional(&mut self, own: Conditional<Value>) -> Attempt<Conditional<NodeId>> {
        Ok(Conditional { given: self.number(own.given)?.node, draw: self.number(own.draw)?.node })
    }

    fn normal_form(
        &mut self,
        (loc, scale, is_of_log): (Value, Value, bool),
    ) -> Attempt<NormalForm> {
        Ok(NormalForm { loc: self.number(loc)?.node, scale: self.number(scale)?.node, is_of_log })
    }

    /// Takes `name` for a site or a named value, unless it is taken already.
    pub(crate) fn claim_name(&mut self, name: &str) -> Attempt<Arc<str>> {
        let name = Arc::<str>::from(name);
        let line = self.line();
        let names = if self.in_guide { &mut self.guide_names } else { &mut self.model_names };
        if let Some(first) = names.insert(name.clone(), line) {
            let line = first.line();
            let message = format!(
                "this name is already used on line {line}; rename one, and in a loop use a plate \
                 or number the names"
            );
            return new_error(ErrorKind::RepeatedName, message).site(&name).fail();
        }
        Ok(name)
    }

    /// The dimensions `event`, none of which may be a plate of `scope`.
    pub(crate) fn event_order(&self, scope: Scope, event: &[Dim]) -> Attempt<Vec<DimId>> {
        let event = self.order(event)?;
        let both = Dims::from(&event[..]).intersection(&self.context(scope)?.plates);
        if !both.is_empty() {
            let both = quoted_dims(&self.record.graph, &both);
            let message = format!(
                "{both} is both its plate and a dimension of its distribution; declare it outside \
                 the plate, or use an `alias`"
            );
            return new_error(ErrorKind::DimensionMismatch, message).fail();
        }
        Ok(event)
    }

    /// Refuses a `part` of a site that varies along more than the site's `plates`, and names the
    /// latents that make it do so.
    fn check_within(&self, what: &str, part: &Entry, plates: &[DimId]) -> Attempt<()> {
        let stray = part.dims.without(plates);
        if stray.is_empty() {
            return Ok(());
        }
        let graph = &self.record.graph;
        let cone = graph.cone(&[part.node]);
        let sites = if self.in_guide { &self.record.guide } else { &self.record.model };
        let is_parent = |site: &&Site| {
            !matches!(site.kind, SiteKind::Factor | SiteKind::Observed)
                && stray.meets(&site.plates)
                && cone.binary_search(&site.value).is_ok()
        };
        let parents: Vec<&str> = sites.iter().filter(is_parent).map(|site| &*site.name).collect();
        let (kind, cause) = if parents.is_empty() {
            (ErrorKind::DimensionMismatch, String::new())
        } else {
            (ErrorKind::DependenceLeavesPlate, format!(", through {}", quoted(parents)))
        };
        let stray = quoted_dims(graph, &stray);
        let own = quoted_dims(graph, plates);
        let message = format!(
            "{what} varies along {stray}{cause}, but its plates are {own}; put the site in that \
             plate, look the dimension up with `at`, or make it part of the event with `over`"
        );
        new_error(kind, message).fail()
    }
}
