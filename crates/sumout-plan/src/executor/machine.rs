//! The bookkeeping that all executors share.

use std::ops::Range;

use sumout_ir::external::{Cause, Failure};
use sumout_ir::random::Key;
use sumout_ir::{DimId, Graph, InputId, Role, Sizes};

use super::headroom::has_headroom;
use super::interface::{Activity, Executor, LoadError, PlanId, RegionTime, Source};
use super::shuffle::Shuffle;
use super::stash::{Encoding, Medium, Part, Stash};
use crate::plan::{Layout, Plan, Shapes, Target};

/// An executor with its current sizes.
pub struct Machine {
    executor: Box<dyn Executor>,
    shapes: Shapes,
    inputs: Vec<Reserved>,
    sizes: Sizes,
    /// For each loaded plan, whether its data phase has seen the current data.
    prepared: Vec<bool>,
    revision: u64,
    /// One that has been taken from the executor, and is not forgiven.
    failure: Option<Failure>,
}

/// The room that the executor has for an input.
#[derive(Clone)]
struct Reserved {
    input: InputId,
    /// That of the shapes, unless a change of shapes has failed halfway.
    layout: Layout,
}

impl Machine {
    /// Makes room for every input of `graph`.
    pub fn new(
        executor: Box<dyn Executor>,
        graph: &Graph,
        shapes: Shapes,
        sizes: Sizes,
    ) -> Result<Self, LoadError> {
        assert!(sizes.fit_in(&shapes.capacity));
        let mut this = Self {
            executor,
            shapes,
            inputs: Vec::new(),
            sizes,
            prepared: Vec::new(),
            revision: 0,
            failure: None,
        };
        this.adapt(graph)?;
        Ok(this)
    }

    /// Follows a graph that adds fixed dimensions and inputs to the last one, or drops those again.
    /// Only plans of that graph may run meanwhile.
    pub fn adapt(&mut self, graph: &Graph) -> Result<(), LoadError> {
        self.shapes = self.shapes.adapted(graph);
        self.sizes = Sizes::new(graph, |dim| self.sizes[dim]);
        let kept = self.inputs.len().min(graph.input_ids().count());
        for dropped in self.inputs.split_off(kept) {
            self.executor.release(dropped.input);
        }
        self.inputs.reserve_exact(graph.input_ids().count() - kept);
        for input in graph.input_ids().skip(kept) {
            let layout = self.shapes.layout(self.shapes.room_dims(graph, input));
            self.reserve(graph, input, &layout)?;
            self.inputs.push(Reserved { input, layout });
        }
        self.executor.settle()?;
        self.check_headroom(&self.inputs[kept..])
    }

    /// Refuses the `new` rooms if they have left the process no memory.
    fn check_headroom(&self, new: &[Reserved]) -> Result<(), LoadError> {
        if new.is_empty() || has_headroom() {
            return Ok(());
        }
        let len = new.iter().map(|room| room.layout.len).fold(0, usize::saturating_add);
        Err(LoadError::OutOfMemory { bytes: self.target().bytes(len) })
    }

    fn reserve(&mut self, graph: &Graph, input: InputId, layout: &Layout) -> Result<(), LoadError> {
        let declared = graph.input(input);
        self.executor.reserve(input, layout, graph[declared.node].ty, declared.role)
    }

    /// See [`Executor::fault`].
    pub fn fault(&self) -> Option<&str> {
        self.executor.fault()
    }

    /// See [`Executor::take_failure`]. What has failed in a data phase is then tried again.
    pub fn take_failure(&mut self) -> Option<Failure> {
        let later: Option<Failure> = self.executor.take_failure();
        let failure: Failure = self.failure.take().or(later)?;
        self.prepared.fill(false);
        Some(failure)
    }

    /// Whether an external function has failed. That is forgotten if it only refused its arguments.
    pub fn forgive_refusal(&mut self) -> bool {
        let Some(failure) = self.take_failure() else { return false };
        self.failure = Some(failure).filter(|own| !matches!(own.cause, Cause::Refusal(_)));
        true
    }

    /// Whether [`Machine::forgive_refusal`] has met a failure that it could not forget.
    pub fn has_failure(&self) -> bool {
        self.failure.is_some()
    }

    /// See [`Executor::take_times`].
    pub fn take_times(&mut self, plan: PlanId, keeps_timing: bool) -> Option<Vec<RegionTime>> {
        self.executor.take_times(plan, keeps_timing)
    }

    /// See [`Executor::code_bytes`].
    pub fn code_bytes(&self) -> usize {
        self.executor.code_bytes()
    }

    /// See [`Executor::activity`].
    pub fn activity(&self) -> Activity {
        self.executor.activity()
    }

    /// What to plan for.
    pub fn target(&self) -> Target {
        self.executor.target()
    }

    /// A number that changes whenever an input or a size may have.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The capacities.
    pub fn shapes(&self) -> &Shapes {
        &self.shapes
    }

    /// The current sizes.
    pub fn sizes(&self) -> &Sizes {
        &self.sizes
    }

    /// Changes the sizes within the capacities. Inputs that have a changed dimension must be
    /// written again.
    pub fn resize(&mut self, sizes: &Sizes) {
        self.revision += 1;
        assert!(sizes.fit_in(&self.shapes.capacity));
        self.sizes.assign(sizes);
        self.prepared.fill(false);
    }

    /// The same for one dimension, which no other follows.
    pub fn resize_one(&mut self, dim: DimId, size: usize) {
        self.revision += 1;
        assert!(size <= self.shapes.capacity[dim]);
        self.sizes.set(dim, size);
        self.prepared.fill(false);
    }

    /// Changes the capacities, keeping the inputs. Every plan is dropped first.
    pub fn reshape(&mut self, graph: &Graph, shapes: Shapes) -> Result<(), LoadError> {
        assert!(self.sizes.fit_in(&shapes.capacity));
        while !self.prepared.is_empty() {
            self.pop();
        }
        let room_for = |input: InputId| Reserved {
            input,
            layout: shapes.layout(shapes.room_dims(graph, input)),
        };
        let wanted: Vec<Reserved> = graph.input_ids().map(room_for).collect();
        let changed: Vec<Reserved> = wanted
            .iter()
            .filter(|room| room.layout != self.inputs[room.input.index()].layout)
            .cloned()
            .collect();
        if self.target().hardware().is_none() {
            for room in changed {
                self.relocate(graph, &[room])?;
            }
        } else if !changed.is_empty() {
            // On a GPU the inputs share one allocation, and so move together.
            self.relocate(graph, &wanted)?;
        }
        self.shapes = shapes;
        Ok(())
    }

    /// Moves inputs into new room. If that is refused, they go back into room like the old.
    fn relocate(&mut self, graph: &Graph, new: &[Reserved]) -> Result<(), LoadError> {
        let inputs = new.iter().map(|room| room.input);
        let inputs: Vec<InputId> = inputs.filter(|&input| !self.shapes.is_vacant(input)).collect();
        // The new room may take the whole budget, so only a small copy waits in memory by choice.
        let is_small = self.stash_bytes(graph, &inputs) <= Stash::SMALL_BYTES;
        let media: &[Medium] =
            if is_small { &[Medium::Memory] } else { &[Medium::File, Medium::Memory] };
        let stash = self.stash(graph, &inputs, media)?;
        let outcome = self.make_room(graph, new).and_then(|()| self.check_headroom(new));
        if outcome.is_ok() {
            for room in new {
                self.inputs[room.input.index()] = room.clone();
            }
        } else {
            let old: Vec<Reserved> =
                new.iter().map(|room| self.inputs[room.input.index()].clone()).collect();
            self.make_room(graph, &old)?;
        }
        self.unstash(graph, &stash)?;
        outcome
    }

    fn stash_parts(&self, graph: &Graph, inputs: &[InputId]) -> Vec<Part> {
        let precision = self.target().precision;
        let part = |&input: &InputId| Part {
            input,
            count: self.sizes.count(&graph.input(input).order),
            encoding: Encoding::of(graph, input, precision),
        };
        inputs.iter().map(part).collect()
    }

    /// The size of a copy of `inputs`.
    pub fn stash_bytes(&self, graph: &Graph, inputs: &[InputId]) -> usize {
        Part::total_bytes(&self.stash_parts(graph, inputs))
    }

    /// A copy of `inputs`, in the first of `media` that takes it.
    pub fn stash(
        &self,
        graph: &Graph,
        inputs: &[InputId],
        media: &[Medium],
    ) -> Result<Stash, LoadError> {
        let parts = self.stash_parts(graph, inputs);
        let visit =
            |input: InputId, take: &mut dyn FnMut(f64)| self.visit_input(graph, input, take);
        let stash = media.iter().find_map(|&medium| Stash::new(&parts, medium, &visit).ok());
        stash.ok_or(LoadError::OutOfMemory { bytes: Part::total_bytes(&parts) })
    }

    /// Sets the inputs that `stash` holds, which must have the sizes that they had then.
    pub fn unstash(&mut self, graph: &Graph, stash: &Stash) -> Result<(), LoadError> {
        self.revision += 1;
        stash.give_back(&mut |input, source| self.write(graph, input, source)).map_err(|cause| {
            LoadError::Unsupported(format!(
                "a temporary file cannot be read back, so the fit's state is lost; resume from a \
                 checkpoint. The system reports: {cause}"
            ))
        })
    }

    fn make_room(&mut self, graph: &Graph, rooms: &[Reserved]) -> Result<(), LoadError> {
        for room in rooms {
            self.reserve(graph, room.input, &room.layout)?;
        }
        self.executor.settle()
    }

    /// Sets an input from elements in its declared order.
    pub fn write(&mut self, graph: &Graph, input: InputId, source: Source) {
        self.note_write(graph, input);
        self.executor.write(input, &graph.input(input).order, &self.sizes, source);
    }

    /// See [`Executor::shuffle`].
    pub fn shuffle(&mut self, graph: &Graph, shuffle: &Shuffle) -> bool {
        self.note_write(graph, shuffle.indices);
        self.note_write(graph, shuffle.firsts);
        self.executor.shuffle(shuffle)
    }

    fn note_write(&mut self, graph: &Graph, input: InputId) {
        assert!(!self.shapes.is_vacant(input), "an input has room before it is written");
        self.revision += 1;
        if graph.input(input).role == Role::Data {
            self.prepared.fill(false);
        }
    }

    /// An input's elements in its declared order.
    pub fn input(&self, graph: &Graph, input: InputId) -> Vec<f64> {
        let order = &graph.input(input).order;
        let mut values = Vec::with_capacity(self.sizes.count(order));
        self.visit_input(graph, input, |value| values.push(value));
        values
    }

    /// Visits an input's elements in its declared order.
    pub fn visit_input(&self, graph: &Graph, input: InputId, mut visit: impl FnMut(f64)) {
        self.executor.read_input(input, &graph.input(input).order, &self.sizes, &mut visit);
    }

    /// Loads a plan that was made for these shapes.
    pub fn push(&mut self, plan: &Plan) -> Result<PlanId, LoadError> {
        assert!(plan.shapes == self.shapes);
        self.executor.push(plan)?;
        if !has_headroom() {
            self.executor.pop();
            return Err(LoadError::OutOfMemory { bytes: plan.work_bytes() });
        }
        self.prepared.push(false);
        Ok(self.prepared.len() - 1)
    }

    /// Drops the plan that was loaded last.
    pub fn pop(&mut self) {
        self.executor.pop();
        self.prepared.pop();
    }

    /// Runs one of the planner's phases.
    pub fn run(&mut self, plan: PlanId, phase: usize, key: Key) {
        self.revision += 1;
        if !self.prepared[plan] {
            self.executor.run(plan, 0, &self.sizes, key);
            self.prepared[plan] = true;
        }
        self.executor.run(plan, phase + 1, &self.sizes, key);
    }

    /// See [`Executor::fetch`].
    pub fn fetch(&mut self, plan: PlanId, outputs: Range<usize>) {
        self.executor.fetch(plan, outputs, &self.sizes);
    }

    /// The sum of an output over `dims`, in f64.
    pub fn total(&self, plan: PlanId, output: usize, dims: &[DimId]) -> f64 {
        self.executor.total(plan, output, dims, &self.sizes)
    }

    /// Visits an output's elements in row-major `order`.
    pub fn visit(&self, plan: PlanId, output: usize, order: &[DimId], mut visit: impl FnMut(f64)) {
        self.executor.read(plan, output, order, &self.sizes, &mut visit);
    }

    /// An output without dimensions.
    pub fn scalar(&self, plan: PlanId, output: usize) -> f64 {
        let mut scalar = f64::NAN;
        self.executor.read(plan, output, &[], &self.sizes, &mut |value| scalar = value);
        scalar
    }

    /// An output's elements in row-major `order`.
    pub fn output(&self, plan: PlanId, output: usize, order: &[DimId]) -> Vec<f64> {
        let mut values = Vec::with_capacity(self.sizes.count(order));
        self.visit(plan, output, order, |value| values.push(value));
        values
    }
}
