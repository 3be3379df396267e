//! Binding data: the first, when a runtime is made, and any that follow.

use rustc_hash::FxHashSet;
use sumout_ir::{Graph, InputId, NodeId, Sizes};
use sumout_model::bind::{Binding, Needs};
use sumout_model::record::Record;
use sumout_model::{Data, ErrorKind, Result, knowing, new_error};
use sumout_plan::{Machine, Plan};

use super::state::{Runtime, inputs_of};
use crate::budget::load_failed;
use crate::minibatch::Minibatch;
use crate::resources::Resources;
use crate::schedules::{Phases, Schedules};
use crate::size_checks::check_sizes;

impl Runtime {
    /// Loads a program, whose last version is the exact one. `data` must cover it, and the starts
    /// of the parameters.
    pub fn new(
        record: Record,
        versions: Vec<Phases>,
        resources: Resources,
        data: &Data,
    ) -> Result<Self> {
        let mut roots: Vec<NodeId> = versions.concat().concat();
        roots.extend(record.parameters.iter().map(|parameter| parameter.start));
        let read = inputs_of(&record.graph, &roots);
        Self::bind(record, versions, read, resources, data, None)
    }

    /// A runtime with no program, whose data need only cover the queries that are put to it.
    /// `fitted` gives the sizes of the parameters, and any others on which `data` are silent.
    pub fn for_queries(
        record: Record,
        resources: Resources,
        data: &Data,
        fitted: &Sizes,
    ) -> Result<Self> {
        Self::bind(record, vec![Phases::new()], FxHashSet::default(), resources, data, Some(fitted))
    }

    fn bind(
        record: Record,
        versions: Vec<Phases>,
        mut required: FxHashSet<InputId>,
        resources: Resources,
        data: &Data,
        previous: Option<&Sizes>,
    ) -> Result<Self> {
        let graph = &record.graph;
        let minibatches = Minibatch::all(&record, |input| required.contains(&input));
        for minibatch in minibatches.iter().filter(|minibatch| minibatch.may_draw) {
            required.remove(&minibatch.indices);
        }
        let is_read = &|input: InputId| required.contains(&input);
        let needs = Needs { record: &record, is_read, previous, is_held: &|_| false };
        let Binding { sizes, labels, inputs } = needs.bind(data)?;
        if let Some(previous) = previous {
            check_parameter_sizes(&record, previous, &sizes)?;
        } else {
            check_sizes(&record, &sizes)?;
        }

        let executor = resources.executor()?;
        let schedules = Schedules::new(graph, versions, &resources, executor.target(), &sizes)?;
        let shapes = schedules.plan().shapes.clone();
        let mut machine = Machine::new(executor, graph, shapes, sizes).map_err(load_failed)?;
        let mut written = Vec::new();
        for (input, source) in inputs {
            machine.write(graph, input, &source);
            written.push(input);
        }
        let program = Some(machine.push(schedules.plan()).map_err(load_failed)?);
        let held = FxHashSet::default();
        let warnings = record.warnings.clone();
        let mut runtime = Self {
            warnings,
            record,
            resources,
            labels,
            machine,
            schedules,
            program,
            required,
            held,
            minibatches,
        };
        runtime.note_written(&written);
        Ok(runtime)
    }

    /// Replaces the inputs that `data` have. If they are refused, nothing changes.
    pub fn set_data(&mut self, data: &Data) -> Result<()> {
        let previous = self.sizes().clone();
        let data = knowing(data, &self.labels);
        let needs = Needs {
            record: &self.record,
            is_read: &|input| self.required.contains(&input),
            previous: Some(&previous),
            is_held: &|input| self.held.contains(&input),
        };
        let Binding { sizes, labels, inputs } = needs.bind(&data)?;
        check_parameter_sizes(&self.record, &previous, &sizes)?;

        let graph = &self.record.graph;
        let larger = self.plans_with_room_for(&sizes)?;
        if larger.is_some() || self.program.is_none() {
            // These sizes fit the old room and the new. If the system refuses the new, the old plan
            // is loaded again when it is next needed.
            let common = Sizes::new(graph, |dim| sizes[dim].min(previous[dim]));
            self.program = None;
            self.held.retain(|&input| has_same_shape(graph, input, &common, &previous));
            self.machine.resize(&common);
            let plan = larger.as_ref().map_or(self.schedules.plan(), |plans| &plans[0]);
            self.machine.reshape(graph, plan.shapes.clone()).map_err(load_failed)?;
            self.program = Some(self.machine.push(plan).map_err(load_failed)?);
        }
        if let Some(plans) = larger {
            self.schedules.adopt(plans);
        }
        self.held.retain(|&input| has_same_shape(graph, input, &sizes, &previous));
        self.machine.resize(&sizes);
        let mut written = Vec::new();
        for (input, source) in inputs {
            self.machine.write(graph, input, &source);
            written.push(input);
        }
        self.labels = labels;
        self.note_written(&written);
        Ok(())
    }

    /// New plans, unless the current ones have room for `sizes`.
    fn plans_with_room_for(&self, sizes: &Sizes) -> Result<Option<Vec<Plan>>> {
        let capacity = &self.plan().shapes.capacity;
        if sizes.fit_in(capacity) {
            return Ok(None);
        }
        check_sizes(&self.record, sizes)?;
        // Room for all sizes so far saves planning again; failing that, room for these alone.
        let all_so_far = Sizes::new(self.graph(), |dim| sizes[dim].max(capacity[dim]));
        self.schedules.replan(self.budget(), &[all_so_far, sizes.clone()]).map(Some)
    }

    fn note_written(&mut self, written: &[InputId]) {
        self.held.extend(written);
        for minibatch in &mut self.minibatches {
            if written.contains(&minibatch.indices) {
                minibatch.is_given = true;
                minibatch.take_given(&mut self.machine, &self.record.graph);
            } else if !self.held.contains(&minibatch.indices) {
                minibatch.is_given = false;
            }
        }
    }

    /// Draws the rows of step `step` for each minibatch that the data do not give.
    pub fn draw_rows(&mut self, seed: u64, step: u64) {
        for minibatch in &mut self.minibatches {
            if minibatch.may_draw && !minibatch.is_given {
                minibatch.draw(&mut self.machine, &self.record.graph, seed, step);
                self.held.insert(minibatch.indices);
            }
        }
    }
}

/// Whether an input that was written at the `previous` sizes still stands at `sizes`.
fn has_same_shape(graph: &Graph, input: InputId, sizes: &Sizes, previous: &Sizes) -> bool {
    graph.input(input).order.iter().all(|&dim| sizes[dim] == previous[dim])
}

fn check_parameter_sizes(record: &Record, previous: &Sizes, sizes: &Sizes) -> Result<()> {
    for parameter in &record.parameters {
        let declared = record.graph.input(parameter.id);
        if let Some(&dim) = declared.order.iter().find(|&&dim| sizes[dim] != previous[dim]) {
            let message = format!(
                "this parameter has {} elements along `{}`, but the new data have {}; build a new \
                 fit, or subsample the plate",
                previous[dim],
                record.graph.dim_name(dim),
                sizes[dim]
            );
            let error = new_error(ErrorKind::InvalidInput, message);
            return error.site(&declared.name).at(parameter.line).fail();
        }
    }
    Ok(())
}
