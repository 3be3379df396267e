//! The components of a mixture of unlike families, as one distribution that varies along the
//! dimension of the choice.

use std::fmt;
use std::rc::Rc;

use super::cdf::Range;
use super::distribution::tails_of;
use super::{Distribution, Hints, LogTails, Noise, Parameter};
use crate::guiding::fail;
use crate::{Constraint, Dim, ErrorKind, Value, new_error};

/// A tuple of two to six distributions.
pub trait Families {
    /// Each of them, in order.
    fn into_list(self) -> Vec<Rc<dyn Distribution>>;
}

macro_rules! tuples {
    ($(($($part:ident $at:tt),*))*) => {$(
        impl<$($part: Distribution + 'static),*> Families for ($($part,)*) {
            fn into_list(self) -> Vec<Rc<dyn Distribution>> {
                vec![$(Rc::new(self.$at)),*]
            }
        }
    )*};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

/// The components of a [`Mixture::of`](super::Mixture::of), which has an example.
#[derive(Clone)]
pub struct Unlike {
    dim: Dim,
    parts: Vec<Rc<dyn Distribution>>,
}

impl fmt::Debug for Unlike {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.parts.iter().map(|part| part.hints().family)).finish()
    }
}

impl Unlike {
    #[track_caller]
    pub(super) fn new(dim: Dim, families: impl Families) -> Self {
        let parts: Vec<Rc<dyn Distribution>> = families.into_list();
        let requirement: String = format!("{}, the number of families in its mixture", parts.len());
        dim.require("size", dim.size(), dim.size().eq(parts.len() as f64), &requirement);
        Self { dim, parts }
    }

    /// What `answer` gives for each part, at that part's position.
    fn each(&self, answer: impl Fn(&dyn Distribution) -> Option<Value>) -> Option<Value> {
        let mut all: Value = 0.0.into();
        for (at, part) in self.parts.iter().enumerate() {
            all = self.dim.positions().eq(at as f64).select(answer(&**part)?, all);
        }
        Some(all)
    }

    /// Whether the densities of all parts are in one measure, and so can be added.
    fn are_comparable(&self) -> bool {
        let first: &dyn Distribution = &*self.parts[0];
        let event = |part: &dyn Distribution| Value::from(0.0).broadcast(part.event_dims());
        self.parts.iter().all(|part| {
            let is_point: bool = part.hints().family.ends_with("::Delta");
            let has_same_event: bool = part.event_dims().len() == first.event_dims().len()
                && event(&**part).dims_without(&first.event_dims()).is_empty();
            let is_same_kind: bool =
                part.support().is_continuous() == first.support().is_continuous();
            !is_point && !part.hints().has_masses && has_same_event && is_same_kind
        })
    }

    /// The least set that we can name and that holds the values of all parts.
    fn shared_support(&self) -> Option<Constraint> {
        let supports: Vec<Constraint> = self.parts.iter().map(|part| part.support()).collect();
        let first: Constraint = supports[0];
        // Bounds that are values have no words of their own.
        let is_named: bool = !matches!(
            first,
            Constraint::Interval(..) | Constraint::Integers(..) | Constraint::CountUpTo(_)
        );
        if is_named && supports.iter().all(|own| own.describe() == first.describe()) {
            return Some(first);
        }
        let Range { mut low, mut high, .. } = Range::of(first, false)?;
        for &support in &supports[1..] {
            let own: Range = Range::of(support, false)?;
            low = low.minimum(own.low);
            high = high.maximum(own.high);
        }
        Some(if first.is_continuous() {
            Constraint::Interval(low, high)
        } else {
            Constraint::Integers(low, high)
        })
    }
}

impl Distribution for Unlike {
    fn support(&self) -> Constraint {
        let support: Option<Constraint> = self.shared_support().filter(|_| self.are_comparable());
        support.unwrap_or_else(|| {
            let message: &str = "the families of a mixture must be all continuous or all discrete, \
                of one shape, and with no mass at single values among their densities; for a mass \
                at 0 use `zero_inflated`, and censor or clamp the whole mixture";
            fail(new_error(ErrorKind::InvalidValue, message));
            Constraint::Real
        })
    }

    fn log_density(&self, x: Value) -> Value {
        self.each(|part| Some(part.log_prob(x))).expect("each part has a density")
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.parts.iter().flat_map(|part| part.parameters()).collect()
    }

    fn event_dims(&self) -> Vec<Dim> {
        self.parts[0].event_dims()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        self.each(|part| part.draw(&noise.without(self.dim)))
    }

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        let mut all = LogTails { below: x, above: x };
        for (at, part) in self.parts.iter().enumerate() {
            let own: LogTails = tails_of(&**part, x)?;
            let is_here: Value = self.dim.positions().eq(at as f64);
            all.below = is_here.select(own.below, all.below);
            all.above = is_here.select(own.above, all.above);
        }
        Some(all)
    }

    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        let event: Vec<Dim> = self.event_dims();
        self.each(|part| {
            let inside: Value = part.support().contains(x) | !present;
            let inside: Value = inside.broadcast(&event[..]).all(&event[..]);
            Some(inside.select(part.log_marginal(x, present)?, f64::NEG_INFINITY))
        })
    }

    fn draw_given(&self, x: Value, present: Value, draw: Value, noise: &Noise) -> Value {
        self.each(|part| Some(part.draw_given(x, present, draw, noise))).expect("each part answers")
    }

    fn hints(&self) -> Hints {
        // The mark is kept so that it is refused, and not ignored.
        let is_summed_out: bool = self.parts.iter().any(|part| part.hints().is_summed_out);
        Hints { is_summed_out, ..Hints::of(self) }
    }
}
