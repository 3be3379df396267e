//! Evaluating a value outside any model.

use std::cell::Cell;

use sumout_ir::random::Key;
use sumout_ir::{DimId, Input, Mode, NodeId, Precision, Ty, gradients};
use sumout_model::labels::Labels;
use sumout_model::record::{self, Named, Record, SiteKind};
use sumout_model::{Data, ErrorKind, Outline, Result, Trace, Value, bind, guiding, unknown_name};
use sumout_objective::{Enumerated, Joint, Unobserved, enumerate, replay};
use sumout_runtime::{Device, Resources, Runtime, within_budget};

use crate::array::Array;
use crate::diagnose;
use crate::differences::{Comparison, weighted_total};
use crate::elimination::EliminationReport;
use crate::evaluation::Evaluation;
use crate::settings::resource_settings;

/// A function of data, to evaluate with its gradients: a [`log_einsum`](crate::log_einsum), a log
/// density, or anything else that values can express.
///
/// ```
/// use sumout::Expression;
/// use sumout::prelude::*;
///
/// let sum_of_squares = Expression::new(|m: &Trace| {
///     let rows = m.plate("rows", ..);
///     m.input("x", rows).square().sum(rows)
/// });
/// let evaluation = sum_of_squares.evaluate(&Data::new().with("x", [1.0, 2.0]))?;
/// assert_eq!(evaluation.value()[0], 5.0);
/// assert_eq!(**evaluation.gradient("x")?, [2.0, 4.0]);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Expression<F> {
    function: F,
    resources: Resources,
}

/// What a gradient is taken in: each input of numbers that data give, and each parameter.
fn leaves(record: &Record) -> Vec<Input> {
    let graph = &record.graph;
    let given = record.inputs.iter().filter(|input| input.constant.is_none()).map(|input| input.id);
    let parameters = record.parameters.iter().map(|parameter| parameter.id);
    let all = given.chain(parameters).map(|id| graph.input(id).clone());
    all.filter(|input| graph[input.node].ty == Ty::Float).collect()
}

/// A runtime for `roots`, with its data checked and its parameters at their starts.
fn started(
    record: Record,
    joint: &Joint,
    roots: Vec<NodeId>,
    resources: Resources,
    data: &Data,
) -> Result<Runtime> {
    let mut runtime = Runtime::new(record, vec![vec![roots]], resources, data)?;
    runtime.draw_rows(0, 0);
    diagnose::check_data(&mut runtime, joint)?;
    runtime.start(0, &[])?;
    Ok(runtime)
}

impl<F: Fn(&Trace) -> Value> Expression<F> {
    /// `function` declares its inputs as a model does, and returns the value.
    pub fn new(function: F) -> Self {
        Self { function, resources: Resources::default() }
    }

    resource_settings!();

    fn trace(&self, data: &Data) -> Result<(Record, Named)> {
        let result = Cell::new(None);
        let model = |trace: &Trace| result.set(guiding::named("value", (self.function)(trace)));
        let model = within_budget(model, self.resources.budget);
        let record = record::trace(Outline::of(data).clone(), model)?;
        if let Some(site) = record.model.iter().find(|site| site.kind != SiteKind::Factor) {
            let message = "an expression has no sites; use an input and `log_prob`";
            return site.error(ErrorKind::InvalidValue, message).fail();
        }
        Ok((record, result.take().expect("a trace without mistakes has its result")))
    }

    /// The record, which is checked as a model's is, and the value in it.
    fn prepare(&self, data: &Data) -> Result<(Record, Joint, Named)> {
        let (record, mut value) = self.trace(data)?;
        // Only what dimensions require is checked. A log density answers bad input with NaN or -∞.
        let Enumerated { mut record, joint, .. } = enumerate(replay(record, Unobserved::Kept)?)?;
        value.node = record.graph.in_mode(&[value.node], Mode::Evaluating)[0];
        Ok((record, joint, value))
    }

    /// Compares its gradient in each of the inputs or parameters `names` with finite differences,
    /// in f64 on the CPU. The error names the first element at which they are more than a part in
    /// 10,000 apart. Of a large input, 64 elements are tried.
    ///
    /// [`External`](crate::External) has an example.
    pub fn check_gradients<const N: usize>(&self, data: &Data, names: [&str; N]) -> Result<()> {
        let (mut record, joint, value) = self.prepare(data)?;
        let leaves: Vec<Input> = leaves(&record);
        let mut inputs: Vec<Input> = Vec::new();
        for name in names {
            let Some(input) = leaves.iter().find(|leaf| *leaf.name == *name) else {
                let known = leaves.iter().map(|leaf| &*leaf.name);
                return unknown_name(name, "input of numbers or parameter", known).fail();
            };
            inputs.push(input.clone());
        }
        let total: NodeId = weighted_total(&mut record.graph, &value);
        let nodes: Vec<NodeId> = inputs.iter().map(|input| input.node).collect();
        let roots: Vec<NodeId> =
            [gradients(&mut record.graph, total, &nodes), vec![total]].concat();
        let resources =
            Resources { device: Device::Cpu, precision: Precision::F64, ..self.resources.clone() };
        let mut runtime: Runtime = started(record, &joint, roots, resources, data)?;
        Comparison { runtime: &mut runtime, inputs: &inputs }.check()
    }

    /// The value at `data`, and its gradient in each input of numbers and each parameter. A
    /// gradient that an [`External`](crate::External) operation does not know is NaN.
    pub fn evaluate(&self, data: &Data) -> Result<Evaluation> {
        let (mut record, joint, value) = self.prepare(data)?;
        let leaves = leaves(&record);
        let nodes: Vec<NodeId> = leaves.iter().map(|input| input.node).collect();
        let total = record.graph.sum(value.node, &value.order[..].into());
        let mut roots = gradients(&mut record.graph, total, &nodes);
        roots.push(value.node);

        let mut runtime: Runtime = started(record, &joint, roots, self.resources.clone(), data)?;
        let labels: Labels = runtime.labels().clone();
        let mut program = runtime.load()?;
        program.run(0, Key::default());
        let output = |at: usize, order: &[DimId]| -> Result<Array> {
            let elements: Vec<f64> = program.elements(at, order)?;
            Ok(Array::new(program.graph(), order, program.sizes(), elements).labelled(&labels))
        };
        let mut gradients = Vec::new();
        for (at, input) in leaves.iter().enumerate() {
            gradients.push((input.name.to_string(), output(at, &input.order)?));
        }
        let evaluation = Evaluation::new(output(leaves.len(), &value.order)?, gradients);
        runtime.check_calls_for_values()?;
        Ok(evaluation)
    }

    /// The order and cost of its log-space einsums. `data` need only give sizes.
    pub fn elimination(&self, data: &Data) -> Result<EliminationReport> {
        let (record, _) = self.trace(data)?;
        let sizes = bind::sizes(&record, Outline::of(data), None)?;
        Ok(EliminationReport::new(&record.graph, &sizes, &[], &record.einsums))
    }
}
