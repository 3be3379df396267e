//! Prefixes, under which one submodel can be used several times.
//!
//! A name takes its prefix once, where the user hands it over. The library's own work for a site
//! or a layer starts from names that have theirs already, and so adds none.

use std::panic::Location;

use crate::tracer::{attempt, is_on_behalf};
use crate::{ErrorKind, Trace, new_error};

impl Trace {
    /// Runs `submodel`, and puts `prefix` and a dot before every name that it declares: those of
    /// sites, deterministic values, parameters, layers, inputs, dimensions and plates. What two
    /// uses are to share is made outside, and passed in.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn sensor(m: &Trace, truth: Value) {
    ///     let rows = m.plate("rows", ..);
    ///     let noise = m.sample("noise", LogNormal::new(0.0, 2.0));
    ///     rows.observe("y", Normal::new(truth, noise), m.input("y", rows));
    /// }
    ///
    /// fn model(m: &Trace) {
    ///     let truth = m.sample("truth", Normal::new(0.0, 10.0));
    ///     m.prefixed("old", |m| sensor(m, truth));
    ///     m.prefixed("new", |m| sensor(m, truth));
    /// }
    ///
    /// let data = Data::new().with("old.y", [1.0, 6.0, 2.0]).with("new.y", [2.9, 3.1, 3.0, 3.2]);
    /// let mut fit = Svi::new(model, AutoDelta::new()).fit(&data)?;
    /// assert!(fit.value("new.noise")?[0] < 0.1 * fit.value("old.noise")?[0]);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    #[track_caller]
    pub fn prefixed<T>(&self, prefix: &str, submodel: impl FnOnce(&Trace) -> T) -> T {
        let line: &Location = Location::caller();
        let outer_length: Option<usize> = attempt(|tracer| {
            if prefix.is_empty() {
                let message: &str = "a prefix is empty; give the submodel a name";
                return new_error(ErrorKind::InvalidValue, message).at(line).fail();
            }
            let outer_length: usize = tracer.prefix.len();
            tracer.prefix.push_str(prefix);
            tracer.prefix.push('.');
            Ok(outer_length)
        });
        let result: T = submodel(self);
        attempt(|tracer| {
            tracer.prefix.truncate(outer_length.unwrap_or_default());
            Ok(())
        });
        result
    }
}

/// The user's `name`, with the prefixes that are open.
#[track_caller]
pub(crate) fn qualified(name: &str) -> String {
    if is_on_behalf() {
        return name.to_owned();
    }
    attempt(|tracer| Ok(format!("{}{name}", tracer.prefix))).unwrap_or_else(|| name.to_owned())
}
