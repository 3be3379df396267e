//! Observed sites, of which some numbers may be missing.
//!
//! A mask along the plates leaves whole elements out. A mask that also varies along the event
//! dimensions leaves numbers out, and the others count with their marginal density:
//!
//! ```text
//! y = (3, NaN) under a bivariate normal
//! log density   that of its first number, at 3
//! completion    (3, a draw of the second given that the first is 3)
//! ```

use sumout_ir::{Op, Ty};

use crate::bind::PRESENT;
use crate::distributions::{Distribution, Noise, where_valid};
use crate::draft::{Draft, DraftDoubt};
use crate::gaussian::GaussianParts;
use crate::recorded::{Conditional, SiteKind};
use crate::tracer::{Entry, attempt, make};
use crate::{Dim, ErrorKind, Scope, Value, WarningKind, new_error};

const MASKED_WHOLE: &str = "an element that lacks only some of its numbers is masked whole, so the \
    others do not count; to count them, mask number by number, as in \
    `mask(m.present(\"y\", (rows, columns)))`";

/// The masks of a scope, each kind joined into one.
#[derive(Default)]
struct Masks {
    /// Those that are the same for all the numbers of an element.
    by_element: Option<Value>,
    by_number: Option<Value>,
}

impl Scope {
    /// Adds an observed site to the model.
    pub(crate) fn add_observed(
        self,
        name: &str,
        distribution: &dyn Distribution,
        value: Value,
        draw: Option<Value>,
    ) {
        let event = distribution.event_dims();
        let masks = self.masks(&event);
        let mut draft = match masks.by_number {
            Some(present) => partial_draft(distribution, value, present),
            None => Draft::new(SiteKind::Observed, distribution, value),
        };
        let value = draft.value;
        let known = match masks {
            Masks { by_element: None, by_number: None } => None,
            Masks { by_element: None, by_number: Some(present) } => Some(present),
            Masks { by_element: Some(kept), by_number: Some(present) } => Some(kept & present),
            Masks { by_element: Some(kept), by_number: None } if event.is_empty() => Some(kept),
            Masks { by_element: Some(kept), by_number: None } => {
                // An element that is masked for having gaps keeps the numbers that it has.
                let is_given = is_given(value);
                let has_gaps = !is_given.all(&event[..]);
                if has_marginals(distribution, value) {
                    let arises = !kept & has_gaps & is_given.any(&event[..]);
                    let kind = WarningKind::Ignored;
                    draft.doubts.push(DraftDoubt { arises, kind, message: MASKED_WHOLE });
                }
                Some(kept | (has_gaps & is_given))
            }
        };
        draft.gaussian = GaussianParts::record(distribution, masks.by_number);
        draft.draw = draw;
        draft.conditional = draw.and_then(|draw| conditional(distribution, draw, known));
        draft.completion = draw.map(|draw| match known {
            Some(known) => completed(distribution, value, known, draw),
            None => value,
        });
        match masks.by_number {
            Some(present) => self.masked_by_element(present, &event).add_site(name, draft),
            None => self.add_site(name, draft),
        }
    }

    fn masks(self, event: &[Dim]) -> Masks {
        let entries = attempt(|tracer| Ok(tracer.context(self)?.masks)).unwrap_or_default();
        let mut masks = Masks::default();
        for entry in entries {
            let mask = make(|_| Ok(entry));
            let joined =
                if mask.varies_along(event) { &mut masks.by_number } else { &mut masks.by_element };
            *joined = Some(joined.map_or(mask, |others| others & mask));
        }
        masks
    }

    /// This scope, with its masks along `event` replaced by one of the elements that have any
    /// number `present`.
    fn masked_by_element(self, present: Value, event: &[Dim]) -> Scope {
        let without = self.changed(|tracer, context| {
            let event = tracer.order(event)?;
            context.masks.retain(|mask| !mask.dims.meets(&event));
            Ok(())
        });
        without.mask(present.broadcast(event).any(event))
    }
}

/// The site of the numbers of `value` that are `present`. No check applies to the others.
fn partial_draft(distribution: &dyn Distribution, value: Value, present: Value) -> Draft {
    let marginal = |value: Value| {
        distribution.log_marginal(value, present).unwrap_or_else(|| {
            let message = "its mask leaves out single numbers, but its distribution has no \
                           marginal density for the others; mask whole elements, with `all`";
            make(|_| new_error(ErrorKind::DimensionMismatch, message).fail())
        })
    };
    let mut draft = Draft::with_density(SiteKind::Observed, distribution, value, marginal);
    // The density factorises the numbers that are present, and shows a fault in those itself.
    draft.checks.retain(|check| !check.parameter.has_pivots);
    let event = &draft.event[..];
    draft.inside_by_number = draft.inside_by_number | !present;
    draft.inside = draft.inside_by_number.broadcast(event).all(event);
    for check in draft.checks.iter_mut().filter(|check| check.holds.varies_along(event)) {
        check.holds = check.holds | !present;
    }
    draft
}

/// Where the data give `value`. Missing flags and indices read as 0, so for an input this also asks
/// its `present`, if the model has declared that.
fn is_given(value: Value) -> Value {
    let present = attempt(|tracer| {
        let Entry { node, dims, .. } = tracer.entry(value)?;
        let graph = &tracer.record.graph;
        let Op::Input(input) = graph[node].op else { return Ok(None) };
        let name = format!("{}{PRESENT}", graph.input(input).name);
        let present = tracer.inputs.get(&name).map(|&at| tracer.record.inputs[at].id);
        let present = present.map(|input| graph.input(input).node);
        let present = present.filter(|&node| graph[node].dims.within(&dims));
        Ok(present.map(|node| tracer.add_value(Entry::new(node, dims))))
    });
    present.flatten().unwrap_or_else(|| !value.is_nan())
}

/// How a prediction goes on from the fitted numbers of a vector that may grow, where they are
/// `known`. Independent numbers need no such thing.
pub(crate) fn conditional(
    distribution: &dyn Distribution,
    draw: Value,
    known: Option<Value>,
) -> Option<Conditional<Value>> {
    let joint: Vec<Dim> = distribution.hints().joint_dims(distribution.event_dims());
    let may_grow = joint.iter().any(|dim| dim.fixed_size().is_none());
    if !may_grow || !has_marginals(distribution, draw) {
        return None;
    }
    let given = make(|tracer| {
        let dims = tracer.entry(draw)?.dims;
        Ok(Entry::new(tracer.record.graph.placeholder(dims.clone(), Ty::Float), dims))
    });
    let is_given = known.map_or(!given.is_nan(), |known| known & !given.is_nan());
    Some(Conditional {
        given,
        draw: is_given.select(given, draw_given(distribution, given, is_given, draw)),
    })
}

/// `value` where it is `known`, and elsewhere a draw given that, which is NaN if a parameter is
/// invalid.
fn completed(distribution: &dyn Distribution, value: Value, known: Value, draw: Value) -> Value {
    let drawn: Value = draw_given(distribution, value, known, draw);
    known.select(value, where_valid(&distribution.parameters(), drawn))
}

/// Only queries draw this, so its noise comes from spare streams.
fn draw_given(distribution: &dyn Distribution, x: Value, present: Value, draw: Value) -> Value {
    distribution.draw_given(x, present, draw, &Noise::over(&draw.dims_without(&[])).spare())
}

/// Whether `distribution` has a density for any pattern of the missing numbers of an `x`.
fn has_marginals(distribution: &dyn Distribution, x: Value) -> bool {
    let by_number: Value = Value::from(true).broadcast(distribution.event_dims());
    distribution.log_marginal(x, by_number).is_some()
}
