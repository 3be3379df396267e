//! Latent counts with a constant total. Such a site is an index over its values, to be summed out,
//! and the user is given that index as a number.
//!
//! ```text
//! before   k ~ Binomial(3, p)
//! after    an index i over 4 values, with the log density of Binomial(3, p) at i;  k = float(i)
//! ```
//!
//! If the guide draws the count, the site becomes an ordinary latent whose value is that number.

use crate::dim::declare;
use crate::distributions::Distribution;
use crate::draft::Draft;
use crate::recorded::SiteKind;
use crate::require::EXACT_IN_F32;
use crate::tracer::{KnownCount, attempt, make};
use crate::{Constraint, Dim, Scope, Value};

/// The dimension of the values of the site `name`, if it is one count with a constant total.
pub(crate) fn values_of_count(name: &str, support: Constraint, event: &[Dim]) -> Option<Dim> {
    let Constraint::CountUpTo(total) = support else { return None };
    let total = total.as_constant()?;
    let is_listed = total.fract() == 0.0 && (0.0..EXACT_IN_F32 as f64).contains(&total);
    let size = total as usize + 1;
    (is_listed && event.is_empty()).then(|| declare(&format!("({name} values)"), size.into()))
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
        let draft = Draft::new(SiteKind::Finite(range), distribution, count);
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
        count
    }
}
