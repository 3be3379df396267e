//! Binding data: the first, when a runtime is made, and any that follow.

use rustc_hash::FxHashSet;
use sumout_ir::{InputId, NodeId, Precision, Role, Sizes};
use sumout_model::bind::{Binding, Needs, beyond_f32};
use sumout_model::labels::Labels;
use sumout_model::record::{Input, Record};
use sumout_model::{Data, ErrorKind, Ranks, Result, Warning, knowing, new_error};
use sumout_plan::Machine;

use super::state::{Runtime, inputs_of};
use crate::budget::load_failed;
use crate::incoming::Incoming;
use crate::minibatch::Minibatch;
use crate::resources::Resources;
use crate::schedules::{Plans, Schedules};
use crate::sharding::ranks_of;
use crate::size_checks::check_sizes;
use crate::sparse_batch::sparse_buffers;
use crate::versions::Phases;

/// What is left of a [`Binding`] once its elements are on the device.
struct Written {
    inputs: Vec<InputId>,
    stale: Vec<InputId>,
    labels: Labels,
    warnings: Vec<Warning>,
}

impl Runtime {
    /// Loads a program. Bit j of a version's number says that it lacks the shortcuts of kind j, so
    /// the last is exact. `data` must cover it, and the starts of the parameters. A long program
    /// waits for [`Runtime::load`].
    pub fn new(
        record: Record,
        versions: Vec<Phases>,
        resources: Resources,
        data: &Data,
    ) -> Result<Self> {
        let mut roots: Vec<NodeId> = versions.concat().concat();
        roots.extend(record.parameters.iter().map(|parameter| parameter.start));
        let read = inputs_of(&record.graph, &roots);
        Self::bind(record, versions, read, resources, data, None, &|_| false)
    }

    /// A runtime with no program, whose data need only cover the queries that are put to it.
    /// `fitted` gives the sizes of the parameters, and any others on which `data` are silent.
    pub fn for_queries(
        record: Record,
        resources: Resources,
        data: &Data,
        fitted: &Sizes,
    ) -> Result<Self> {
        Self::without_program(record, resources, data, fitted, |_| false)
    }

    /// Like [`Runtime::for_queries`]. The optimiser's moments get no room, and nor do the inputs
    /// that `is_idle` picks, until they are [occupied](Runtime::occupy).
    pub(super) fn without_program(
        record: Record,
        resources: Resources,
        data: &Data,
        fitted: &Sizes,
        is_idle: impl Fn(InputId) -> bool,
    ) -> Result<Self> {
        let graph = record.graph.clone();
        // On a GPU the inputs share one allocation, so room for one more would move them all.
        let is_on_host = !resources.queues_steps();
        let is_vacant = |input: InputId| {
            is_on_host && (graph.input(input).role == Role::Optimiser || is_idle(input))
        };
        let versions = vec![Phases::new()];
        let required = FxHashSet::default();
        Self::bind(record, versions, required, resources, data, Some(fitted), &is_vacant)
    }

    fn bind(
        record: Record,
        versions: Vec<Phases>,
        mut required: FxHashSet<InputId>,
        mut resources: Resources,
        data: &Data,
        previous: Option<&Sizes>,
        is_vacant: &dyn Fn(InputId) -> bool,
    ) -> Result<Self> {
        let graph = &record.graph;
        let mut minibatches = Minibatch::all(&record, |input| required.contains(&input));
        for minibatch in minibatches.iter().filter(|minibatch| minibatch.may_draw) {
            required.remove(&minibatch.indices);
        }
        let is_read = &|input: InputId| required.contains(&input);
        let mut binding = Needs::holding_nothing(&record, is_read, previous).bind(data)?;
        minibatches.iter().for_each(|own| own.make_room_in(&mut binding, Vec::new));
        resources.set_aside(&sparse_buffers(&record, &binding.sizes))?;
        if let Some(previous) = previous {
            check_parameter_sizes(&record, previous, &binding.sizes)?;
        } else {
            check_sizes(&record, &binding.sizes)?;
        }

        let ranks: Ranks = ranks_of(data);
        resources.leave_cores_to(&ranks);
        let executor = resources.executor()?;
        let sizes = binding.sizes.clone();
        let schedules =
            Schedules::new(graph, versions, &resources, executor.target(), &sizes, is_vacant)?;
        let shapes = schedules.plan().shapes.clone();
        let mut machine = Machine::new(executor, graph, shapes, sizes).map_err(load_failed)?;
        let written = write(&mut machine, &mut minibatches, &record, binding);
        if let Some(is_first) = graph.is_first() {
            machine.write(graph, graph.input_of(is_first), &|_| ranks.is_first().into());
        }
        let held = FxHashSet::default();
        let warnings = record.warnings.clone();
        let mut runtime = Self {
            warnings,
            record,
            resources,
            labels: Labels::new(),
            machine,
            schedules,
            program: None,
            required,
            held,
            minibatches,
            ranks,
            has_set_globals: false,
        };
        runtime.note_written(written);
        // The code of a long program would lie idle beside the queries that check and start it.
        if runtime.machine.target().description_bytes(runtime.graph()) == 0 {
            runtime.program =
                Some(runtime.machine.push(runtime.schedules.plan()).map_err(load_failed)?);
        }
        Ok(runtime)
    }

    /// Replaces the inputs that `data` have, if `check` accepts them. If they are refused, nothing
    /// changes.
    pub fn set_data(
        &mut self,
        data: &Data,
        check: impl FnOnce(&Incoming) -> Result<()>,
    ) -> Result<()> {
        let outcome: Result<()> = self.replace_data(data, check);
        // What a failed device holds reads as NaN, which is no fault of the new data.
        self.check_device().and(outcome)
    }

    fn replace_data(
        &mut self,
        data: &Data,
        check: impl FnOnce(&Incoming) -> Result<()>,
    ) -> Result<()> {
        let previous = self.sizes().clone();
        let data = knowing(data, &self.labels);
        // Rows that were drawn are no part of the data, and will be drawn again.
        let was_drawn = |input: InputId| {
            self.minibatches.iter().any(|batch| batch.indices == input && !batch.is_given)
        };
        let needs = Needs {
            record: &self.record,
            is_read: &|input| self.required.contains(&input),
            previous: Some(&previous),
            is_held: &|input| self.held.contains(&input) && !was_drawn(input),
            read_held: &|input| self.read(input),
        };
        let mut binding = needs.bind(&data)?;
        for own in &self.minibatches {
            own.make_room_in(&mut binding, || self.read(own.indices));
        }
        check_parameter_sizes(&self.record, &previous, &binding.sizes)?;
        let is_given = |input: InputId| {
            binding.inputs.iter().any(|&(written, _)| written == input)
                || ((needs.is_held)(input) && !binding.stale.contains(&input))
        };
        self.record.check_batch_order(&binding.sizes, |rows| {
            !inputs_of(&self.record.graph, &[rows.indices]).into_iter().all(is_given)
        })?;
        check(&Incoming {
            record: &self.record,
            machine: &self.machine,
            binding: &binding,
            held: &self.held,
            minibatches: &self.minibatches,
        })?;

        let graph = &self.record.graph;
        let larger = self.plans_with_room_for(&binding.sizes)?;
        if larger.is_some() || self.program.is_none() {
            let plan = larger.as_ref().map_or(self.schedules.plan(), |plans| &plans.current);
            // As much of the old data as the new room takes stays until that room is granted. If
            // the system refuses it, the old plan is loaded again when it is next needed.
            let room = &plan.shapes.capacity;
            let common = Sizes::new(graph, |dim| previous[dim].min(room[dim]));
            let lost = lost_inputs(&self.record, &previous, &common);
            self.program = None;
            self.machine.resize(&common);
            let reshaped = self.machine.reshape(graph, plan.shapes.clone());
            match reshaped.and_then(|()| self.machine.push(plan)) {
                Ok(program) => self.program = Some(program),
                Err(cause) => {
                    self.held.retain(|input| !lost.contains(input));
                    return Err(load_failed(cause));
                }
            }
        }
        if let Some(plans) = larger {
            self.schedules.adopt(plans);
        }
        self.machine.resize(&binding.sizes);
        let written = write(&mut self.machine, &mut self.minibatches, &self.record, binding);
        self.note_written(written);
        Ok(())
    }

    /// New plans, unless the current ones have room for `sizes`.
    fn plans_with_room_for(&self, sizes: &Sizes) -> Result<Option<Plans>> {
        let capacity = &self.plan().shapes.capacity;
        if sizes.fit_in(capacity) {
            return Ok(None);
        }
        check_sizes(&self.record, sizes)?;
        // Room for all sizes so far saves planning again; failing that, room for these alone.
        let all_so_far = Sizes::new(self.graph(), |dim| sizes[dim].max(capacity[dim]));
        self.schedules.replan(self.budget(), &[all_so_far, sizes.clone()]).map(Some)
    }

    fn note_written(&mut self, Written { inputs, stale, labels, warnings }: Written) {
        self.labels = labels;
        for warning in warnings {
            self.warn(warning);
        }
        for input in &stale {
            self.held.remove(input);
        }
        self.held.extend(&inputs);
        for minibatch in &mut self.minibatches {
            if inputs.contains(&minibatch.indices) {
                minibatch.is_given = true;
                minibatch.take_given(&mut self.machine, &self.record.graph);
            } else if !self.held.contains(&minibatch.indices) {
                minibatch.is_given = false;
            } else if minibatch.is_given && !minibatch.matrices.is_empty() {
                minibatch.take_given(&mut self.machine, &self.record.graph);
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

/// The inputs that were written at the `previous` sizes and do not stand at the `smaller` ones.
fn lost_inputs(record: &Record, previous: &Sizes, smaller: &Sizes) -> Vec<InputId> {
    let is_lost = |input: &&Input| {
        let mut dims = record.graph.input(input.id).order.iter().chain(&input.range);
        dims.any(|&dim| smaller[dim] != previous[dim])
    };
    record.inputs.iter().filter(is_lost).map(|input| input.id).collect()
}

/// Writes the inputs of `binding` to a `machine` that has its sizes.
fn write(
    machine: &mut Machine,
    minibatches: &mut [Minibatch],
    record: &Record,
    binding: Binding,
) -> Written {
    for matrix in minibatches.iter_mut().flat_map(|own| &mut own.matrices) {
        matrix.follow(&binding);
    }
    let is_f32 = machine.target().precision == Precision::F32;
    let too_fine = if is_f32 { beyond_f32(record, &binding) } else { Vec::new() };
    let Binding { labels, inputs: sources, stale, mut warnings, .. } = binding;
    warnings.extend(too_fine);
    let mut inputs = Vec::new();
    for (input, source) in sources {
        machine.write(&record.graph, input, &*source);
        inputs.push(input);
    }
    Written { inputs, stale, labels, warnings }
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
