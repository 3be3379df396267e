//! A variable that is observed where the data have it, and latent elsewhere.
//!
//! ```text
//! input           1      NaN    0
//! x.observed      1      -      0
//! x.missing       -      z      -
//! x               1      z      0
//! ```

use std::panic::Location;

use sumout_ir::{Dims, Graph, Input, NodeId, Op, Rewrite, Role, Ty};

use crate::bind::PRESENT;
use crate::distributions::Distribution;
use crate::prefix::qualified;
use crate::tracer::{Attempt, Entry, Tracer, make, on_behalf_of};
use crate::wording::quoted_dims;
use crate::{Constraint, ErrorKind, Scope, Trace, Value, new_error};

impl Scope {
    /// A variable that other sites read, and of which some elements are missing: a predictor, or
    /// the past of a series. It returns `input` where that is present, and a latent elsewhere.
    ///
    /// The sites are `name.observed` and `name.missing`, and `name` is the deterministic value that
    /// joins them. A missing element with finitely many values is summed out. `input` is an input
    /// of numbers, indices or flags over this scope's plates, or a minibatch's rows of one.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn model(m: &Trace) {
    ///     let rows = m.plate("rows", ..);
    ///     let smokes = rows.impute("smokes", Bernoulli::new(0.5), m.flags("smokes", rows));
    ///     let coughs = Bernoulli::new(smokes.select(0.9, 0.3));
    ///     rows.observe("coughs", coughs, m.flags("coughs", rows));
    /// }
    ///
    /// let data = Data::new().with("smokes", [Some(false), None]).with("coughs", [true, true]);
    /// let chances = Svi::new(model, ()).build(&data)?.posterior().marginals("smokes.missing")?;
    /// assert!((chances[3] - 0.9 / (0.9 + 0.3)).abs() < 1e-6);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    #[track_caller]
    pub fn impute(&self, name: &str, distribution: impl Distribution, input: Value) -> Value {
        let name: &str = &qualified(name);
        on_behalf_of(Some(name), Location::caller(), || self.imputed(name, &distribution, input))
    }

    fn imputed(self, name: &str, distribution: &dyn Distribution, input: Value) -> Value {
        if !distribution.event_dims().is_empty() {
            let message: &str = "`impute` takes single numbers, and this is a vector; make its \
                                 dimension a plate";
            return make(|_| new_error(ErrorKind::DimensionMismatch, message).fail());
        }
        let is_present: Value = make(|tracer| tracer.presence_of(input, self));
        let line: &Location = Location::caller();

        let site: String = format!("{name}.observed");
        let observed: Value = on_behalf_of(Some(&site), line, || {
            self.mask(is_present).observed(&site, distribution, input)
        });
        let site: String = format!("{name}.missing");
        let mut missing: Value =
            on_behalf_of(Some(&site), line, || self.mask(!is_present).latent(&site, distribution));
        if let Constraint::Binary = distribution.support() {
            // An observed coin is a condition, and the whole must still serve as one.
            missing = make(|tracer| tracer.condition(missing));
        }
        Trace(self).deterministic(name, is_present.select(observed, missing))
    }
}

impl Tracer {
    /// Where `value` is not missing: the same rows, of the flags that go with its input.
    ///
    /// Each element of `scope` must have one of the input to itself. Otherwise that one would be
    /// observed several times, or get several latents.
    fn presence_of(&mut self, value: Value, scope: Scope) -> Attempt<Entry> {
        let Entry { node, dims, .. } = self.entry(value)?;
        let graph: &Graph = &self.record.graph;
        let is_batch =
            |index: &NodeId| self.record.subsamples.values().any(|own| own.indices == *index);
        let mut table: NodeId = node;
        while matches!(graph[table].op, Op::Gather(_))
            && graph[table].args[1..].iter().all(is_batch)
        {
            table = graph[table].args[0];
        }
        let source: Option<Input> = match graph[table].op {
            Op::Input(input) => Some(graph.input(input).clone()),
            _ => None,
        };
        let is_declared = |name: &str| self.inputs.contains_key(name);
        let Some(source) = source.filter(|own| own.role == Role::Data && is_declared(&own.name))
        else {
            let message: &str = "only the data say what is missing, and this value is computed or \
                                 looked up; give `impute` the input itself, and use its result";
            return new_error(ErrorKind::InvalidValue, message).fail();
        };
        let plates: Dims = Dims::from(&self.context(scope)?.plates[..]);
        if graph[node].dims != plates {
            let message: String = format!(
                "its input lies along {}, but its plates are {}; call `impute` on the input's own",
                quoted_dims(graph, &graph[node].dims),
                quoted_dims(graph, &plates)
            );
            return new_error(ErrorKind::DimensionMismatch, message).fail();
        }
        let name: String = format!("{}{PRESENT}", source.name);
        let flags: Value = self.declare_input(&name, &source.order, Ty::Bool, None)?;
        let mut rewrite: Rewrite = Rewrite::default();
        rewrite.replace(table, self.entry(flags)?.node);
        Ok(Entry::new(rewrite.apply(&mut self.record.graph, node), dims))
    }
}
