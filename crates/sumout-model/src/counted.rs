//! Latent whole numbers between constant bounds. Such a site is an index over the counts from 0, to
//! be summed out, and the user is given that index as a number.
//!
//! ```text
//! before   k ~ Binomial(3, p)
//! after    an index i over 4 values, with the log density of Binomial(3, p) at i;  k = float(i)
//! ```
//!
//! If the guide draws the count, the site becomes an ordinary latent whose value is that number.

use crate::dim::declare;
use crate::distributions::{Distribution, Hints, Noise, Parameter};
use crate::draft::Draft;
use crate::recorded::SiteKind;
use crate::tracer::{KnownCount, attempt, make};
use crate::{Constraint, Dim, Scope, Trace, Value};

/// The dimension of the values of the site `name`, if it is one count with constant bounds.
pub(crate) fn values_of_count(name: &str, support: Constraint, event: &[Dim]) -> Option<Dim> {
    let (first, count) = support.listed_integers().filter(|_| event.is_empty())?;
    let size: usize = first as usize + count;
    Some(declare(&format!("({name} values)"), size.into()))
}

/// A distribution on whole numbers, counted from the `first` of them.
struct FromFirst<'a> {
    base: &'a dyn Distribution,
    first: f64,
    count: usize,
}

impl Distribution for FromFirst<'_> {
    fn support(&self) -> Constraint {
        Constraint::CountUpTo((self.count as f64 - 1.0).into())
    }

    fn log_density(&self, position: Value) -> Value {
        self.base.log_density(position + self.first)
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.base.parameters()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some(self.base.draw(noise)? - self.first)
    }

    fn hints(&self) -> Hints {
        self.base.hints()
    }
}

/// Makes the model's site `name` an ordinary latent, if it is a count that was to be summed out.
pub(crate) fn leave_count_to_guide(name: &str) {
    attempt(|tracer| {
        if let Some(KnownCount { position, value, draw, inside }) = tracer.counts.remove(name) {
            let site = &mut tracer.record.model[position];
            site.kind = SiteKind::Latent;
            site.value = value;
            site.draw = draw;
            site.inside = inside;
            site.inside_by_number = inside;
        }
        Ok(())
    });
}

impl Scope {
    /// Adds a whole number to the model if its bounds are constant, and the lower is negative. No
    /// index is, so the site is `name.position`, and `name` is computed from that.
    pub(crate) fn add_signed_count(self, name: &str, base: &dyn Distribution) -> Option<Value> {
        let (first, count) = base.support().listed_integers()?;
        if first >= 0.0 || !base.event_dims().is_empty() {
            return None;
        }
        let site: String = format!("{name}.position");
        let position: Value = self.latent(&site, &FromFirst { base, first, count });
        Some(Trace(self).deterministic(name, position + first))
    }

    /// Adds a count to the model, and returns it as a number. `draw` and the placeholder `index`
    /// range over its values.
    pub(crate) fn add_count(
        self,
        name: &str,
        distribution: &dyn Distribution,
        draw: Option<Value>,
        index: Value,
    ) -> Value {
        // A draw must be older than the value that it may come to replace.
        let drawn_count = draw.map(|draw| make(|tracer| tracer.number(draw)));
        let count = make(|tracer| tracer.number(index));
        let Some(range) = attempt(|tracer| Ok(tracer.entry(index)?.range)).flatten() else {
            return count;
        };
        // The counts below its least are listed too. They have no probability, and read as the
        // least, so that they make no parameter of another site invalid.
        let least: Option<Value> = match distribution.support() {
            Constraint::Integers(least, _) if least.as_constant() != Some(0.0) => Some(least),
            _ => None,
        };
        let is_reached: Value = least.map_or(true.into(), |least| count.ge(least));
        let read: Value = least.map_or(count, |least| count.maximum(least));
        let draft: Draft = Draft::new(SiteKind::Finite(range), distribution, read);
        let draft: Draft = Draft { inside: is_reached, inside_by_number: is_reached, ..draft };
        let inside = draft.support.contains(count);
        self.add_site(name, Draft { value: index, draw, ..draft });
        attempt(|tracer| {
            let Some(position) = tracer.record.model.len().checked_sub(1) else { return Ok(()) };
            let known = KnownCount {
                value: tracer.entry(count)?.node,
                draw: drawn_count.map(|draw| tracer.entry(draw)).transpose()?.map(|draw| draw.node),
                inside: tracer.condition(inside)?.node,
                position,
            };
            tracer.counts.insert(name.into(), known);
            Ok(())
        });
        read
    }
}
