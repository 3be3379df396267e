//! Evaluating a value outside any model.

use sumout_ir::random::Key;
use sumout_ir::{Input, NodeId, Ty, gradients};
use sumout_model::record::{self, Named, SiteKind};
use sumout_model::{Data, ErrorKind, Outline, Result, Trace, Value, guiding};

use crate::device::{Resources, resource_settings};
use crate::joint::Joint;
use crate::parameters::unknown_name;
use crate::session::Session;
use crate::{Array, EliminationReport, diagnose};

/// A function of data, to evaluate with its gradients: a [`log_einsum`](sumout_model::log_einsum), a
/// log density, or anything else that values can express.
#[derive(Clone, Debug)]
#[must_use]
pub struct Expression<F> {
    function: F,
    resources: Resources,
}

/// A value and its gradients.
#[derive(Clone, Debug, PartialEq)]
pub struct Evaluation {
    value: Array,
    gradients: Vec<(String, Array)>,
}

impl Evaluation {
    pub(crate) fn new(value: Array, gradients: Vec<(String, Array)>) -> Self {
        Self { value, gradients }
    }

    /// The value.
    pub fn value(&self) -> &Array {
        &self.value
    }

    /// The gradient of the sum of the value's elements in the input or parameter `name`.
    pub fn gradient(&self, name: &str) -> Result<&Array> {
        let found = self.gradients().find(|gradient| gradient.0 == name).map(|gradient| gradient.1);
        found.ok_or_else(|| {
            unknown_name(name, "gradient", self.gradients().map(|gradient| gradient.0)).into()
        })
    }

    /// Every gradient, with its name.
    pub fn gradients(&self) -> impl Iterator<Item = (&str, &Array)> {
        self.gradients.iter().map(|(name, gradient)| (name.as_str(), gradient))
    }
}

impl<F: Fn(&Trace) -> Value> Expression<F> {
    /// `function` declares its inputs as a model does, and returns the value.
    pub fn new(function: F) -> Self {
        Self { function, resources: Resources::default() }
    }

    resource_settings!();

    fn trace(&self, data: &Data) -> Result<(record::Record, Named)> {
        let mut result = None;
        let record = record::trace(Outline::of(data).clone(), |trace| {
            result = guiding::named("value", (self.function)(trace))
        })?;
        let result = result.expect("a trace without mistakes has its result");
        match record.model.iter().find(|site| site.kind != SiteKind::Factor) {
            Some(site) => site
                .error(
                    ErrorKind::InvalidValue,
                    "an expression has no sites; use an input and `log_prob`",
                )
                .fail(),
            None => Ok((record, result)),
        }
    }

    /// The value at `data`, and its gradient in each input of numbers and each parameter.
    pub fn evaluate(&self, data: &Data) -> Result<Evaluation> {
        let (mut record, Named { node, order, .. }) = self.trace(data)?;
        // Only what dimensions require is checked: a log density answers bad input with NaN or -inf.
        let joint = Joint::new(&mut record, false)?;
        let graph = &mut record.graph;
        let given =
            record.inputs.iter().filter(|input| input.constant.is_none()).map(|input| input.id);
        let leaves = given
            .chain(record.parameters.iter().map(|parameter| parameter.id))
            .map(|id| graph.input(id).clone());
        let leaves: Vec<Input> = leaves.filter(|input| graph[input.node].ty == Ty::Float).collect();
        let total = graph.sum(node, &order[..].into());
        let mut roots =
            gradients(graph, total, &leaves.iter().map(|input| input.node).collect::<Vec<_>>());
        roots.push(node);

        let starts: Vec<NodeId> =
            record.parameters.iter().map(|parameter| parameter.start).collect();
        let mut session =
            Session::new(record, vec![vec![roots]], &starts, self.resources.clone(), data, None)?;
        session.draw_rows(0, 0);
        diagnose::check_data(&mut session, &joint)?;
        session.start(0, &[])?;
        let plan = session.loaded()?;
        session.machine.run(plan, 0, Key::default());
        let output = |at: usize, order: &[_]| {
            Array::new(
                &session.record.graph,
                order,
                session.sizes(),
                session.machine.output(plan, at, order),
            )
        };
        let gradients = leaves
            .iter()
            .enumerate()
            .map(|(at, input)| (input.name.to_string(), output(at, &input.order)));
        let evaluation = Evaluation::new(output(leaves.len(), &order), gradients.collect());
        session.check_device().map(|()| evaluation)
    }

    /// The order and cost of its log-space einsums. `data` need only give sizes.
    pub fn elimination(&self, data: &Data) -> Result<EliminationReport> {
        let (record, _) = self.trace(data)?;
        Ok(EliminationReport::new(
            &record.graph,
            &sumout_model::bind::sizes(&record, Outline::of(data))?,
            &record.einsums,
        ))
    }
}
