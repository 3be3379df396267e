//! Starting, setting and copying the parameters, which the device holds unconstrained.

use std::ops::Range;

use sumout_ir::random::Key;
use sumout_ir::{Binary, InputId, Rewrite, Unary};
use sumout_model::bind::{position, shape};
use sumout_model::record::Parameter;
use sumout_model::{ErrorKind, NewError, Result, new_error, unknown_name};
use sumout_plan::Source;

use super::query::Query;
use super::state::Runtime;

/// Parameters are started in batches, so that a long model's start takes less memory than its step.
const LEAST_BATCH: usize = 256;
/// Each batch is a query, some of whose time grows with the whole graph.
const MOST_BATCHES: usize = 8;

impl Runtime {
    /// The name of each parameter, in the record's order.
    pub fn parameter_names(&self) -> impl Iterator<Item = &str> {
        self.record.parameters.iter().map(|parameter| &*self.graph().input(parameter.id).name)
    }

    /// The parameter of this name.
    pub fn parameter(&self, name: &str) -> Result<&Parameter> {
        match self.parameter_names().position(|known| known == name) {
            Some(at) => Ok(&self.record.parameters[at]),
            None => unknown_name(name, "parameter", self.parameter_names()).fail(),
        }
    }

    fn blame(&self, parameter: &Parameter, kind: ErrorKind, message: String) -> NewError {
        new_error(kind, message).site(&self.graph().input(parameter.id).name).at(parameter.line)
    }

    /// Gives each parameter its starting value, and sets the inputs `cleared` to 0.
    pub fn start(&mut self, seed: u64, cleared: &[InputId]) -> Result<()> {
        self.has_set_globals = true;
        let count = self.record.parameters.len();
        let batches = (count / LEAST_BATCH).clamp(1, MOST_BATCHES);
        for batch in 0..batches {
            let share = |len: usize| len * batch / batches..len * (batch + 1) / batches;
            self.start_batch(seed, share(count), &cleared[share(cleared.len())])?;
        }
        Ok(())
    }

    fn start_batch(&mut self, seed: u64, batch: Range<usize>, cleared: &[InputId]) -> Result<()> {
        let mut graph = self.graph().clone();
        // One parameter may start from another, which is in its input if an earlier batch had it.
        let mut rewrite = Rewrite::default();
        let mut failures = Vec::new();
        let mut stores = Vec::new();
        for parameter in &self.record.parameters[batch.clone()] {
            let start = rewrite.apply(&mut graph, parameter.start);
            rewrite.replace(graph.input(parameter.id).node, start);
            let is_number = graph.binary(Binary::Equal, start, start);
            let is_nan = graph.unary(Unary::Not, is_number);
            failures.push(graph.any(is_nan, &graph[is_nan].dims.clone()));
            stores.push(graph.store(parameter.id, start));
        }
        let zero = graph.constant(0.0);
        for &input in cleared {
            stores.push(graph.store(input, zero));
        }

        let count = failures.len();
        let failed = self.query(Query::new(graph, [failures, stores].concat()), |loaded| {
            loaded.run(0, Key::new(seed, u64::MAX));
            Ok((0..count).find(|&output| loaded.scalar(output) != 0.0))
        })?;
        let Some(failed) = failed else { return Ok(()) };
        let parameter = &self.record.parameters[batch.start + failed];
        let message =
            format!("its start must be {}; start it from another value", parameter.constraint);
        self.blame(parameter, ErrorKind::InvalidParameter, message).fail()
    }

    /// Sets a parameter on its constrained scale, to all its elements or to one number. If they are
    /// refused, nothing changes.
    pub fn set(&mut self, name: &str, elements: &[f64], key: Key) -> Result<()> {
        self.set_from(name, elements.len(), &|at| elements[at], key)
    }

    /// Like [`Runtime::set`], for `given` elements that need not be in memory.
    pub fn set_from(&mut self, name: &str, given: usize, source: Source, key: Key) -> Result<()> {
        let parameter = &self.parameter(name)?.clone();
        let order = &self.graph().input(parameter.id).order;
        let count = self.sizes().count(order);
        if given != count && given != 1 {
            let message = format!(
                "it has {count} elements ({}), not {given}; give all of them, or one for all",
                shape(self.graph(), order, self.sizes())
            );
            return self.blame(parameter, ErrorKind::InvalidInput, message).fail();
        }
        let element = &|at: usize| source(at % given);
        self.all_or_nothing(&[parameter.id], |runtime| runtime.overwrite(parameter, element, key))
    }

    /// Sets `parameter` from constrained elements. If they are refused, it is left with nonsense.
    fn overwrite(&mut self, parameter: &Parameter, element: Source, key: Key) -> Result<()> {
        // The input holds the constrained elements until the query has mapped them back.
        self.write(parameter.id, element);
        let mut graph = self.graph().clone();
        let is_refused = graph.unary(Unary::Not, parameter.admissible);
        let any_refused = graph.any(is_refused, &graph[is_refused].dims.clone());
        let store = graph.store(parameter.id, parameter.inverse);
        let is_accepted = self.query(Query::new(graph, vec![any_refused, store]), |loaded| {
            loaded.run(0, key);
            Ok(loaded.scalar(0) == 0.0)
        })?;
        if is_accepted {
            return Ok(());
        }

        // Only a refusal needs an answer for each element, which is as large as the parameter.
        self.write(parameter.id, element);
        let order = self.graph().input(parameter.id).order.clone();
        let query = Query::new(self.graph().clone(), vec![parameter.admissible]);
        let first_refused = self.query(query, |loaded| {
            loaded.run(0, key);
            let mut first = None;
            loaded.visit(0, &order, |at, admissible| {
                first = first.or((admissible == 0.0).then_some(at));
            });
            Ok(first)
        })?;
        let Some(at) = first_refused else { return Ok(()) };
        let message =
            format!("it cannot be set to {}: it must be {}", element(at), parameter.constraint);
        let row = position(self.graph(), &order, self.sizes(), at);
        self.blame(parameter, ErrorKind::InvalidParameter, message).row(row).fail()
    }

    /// Takes the parameters of a runtime of the same record, one at a time.
    pub fn copy_parameters_from(&mut self, other: &Runtime) -> Result<()> {
        let inputs = other.record.parameters.iter().map(|parameter| parameter.id).collect();
        self.occupy(&inputs, self.budget())?;
        for parameter in &other.record.parameters {
            self.unstash(&other.stash(&[parameter.id])?)?;
        }
        Ok(())
    }
}
