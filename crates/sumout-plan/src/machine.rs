//! The bookkeeping that all executors share.

use sumout_ir::random::Key;
use sumout_ir::{DimId, Graph, InputId, Role, Sizes};

use crate::{
    Activity, Executor, Layout, LoadError, Plan, PlanId, RegionTime, Shapes, Source, Target,
};

/// An executor with its current sizes.
pub struct Machine {
    executor: Box<dyn Executor>,
    shapes: Shapes,
    /// Those of the shapes, unless a change of shapes has failed halfway.
    layouts: Vec<(InputId, Layout)>,
    sizes: Sizes,
    /// For each loaded plan, whether its phase 0 has seen the current data.
    prepared: Vec<bool>,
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
        let mut this = Self { executor, shapes, layouts: Vec::new(), sizes, prepared: Vec::new() };
        this.adapt(graph).map(|()| this)
    }

    /// Follows a graph that adds fixed dimensions and inputs to the last one, or drops those again. Only
    /// plans of that graph may run meanwhile.
    pub fn adapt(&mut self, graph: &Graph) -> Result<(), LoadError> {
        self.shapes = self.shapes.adapted(graph);
        self.sizes = Sizes::new(graph, |dim| self.sizes[dim]);
        for (input, _) in self.layouts.split_off(self.layouts.len().min(graph.input_ids().count()))
        {
            self.executor.release(input);
        }
        for input in graph.input_ids().skip(self.layouts.len()) {
            let declared = graph.input(input);
            let layout = self.shapes.layout(&graph.input(input).order);
            self.executor.reserve(input, &layout, graph[declared.node].ty, declared.role)?;
            self.layouts.push((input, layout));
        }
        self.executor.settle()
    }

    /// See [`Executor::fault`].
    pub fn fault(&self) -> Option<&str> {
        self.executor.fault()
    }

    /// See [`Executor::take_times`].
    pub fn take_times(&mut self, plan: PlanId, keeps_timing: bool) -> Option<Vec<RegionTime>> {
        self.executor.take_times(plan, keeps_timing)
    }

    /// See [`Executor::activity`].
    pub fn activity(&self) -> Activity {
        self.executor.activity()
    }

    /// What to plan for.
    pub fn target(&self) -> Target {
        self.executor.target()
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
        assert!(sizes.fit_in(&self.shapes.capacity));
        self.sizes.assign(sizes);
        self.prepared.fill(false);
    }

    /// Changes the capacities, keeping the inputs. Every plan is dropped first.
    pub fn reshape(&mut self, graph: &Graph, shapes: Shapes) -> Result<(), LoadError> {
        assert!(self.sizes.fit_in(&shapes.capacity));
        while !self.prepared.is_empty() {
            self.pop();
        }
        let layout = |input: InputId| shapes.layout(&graph.input(input).order);
        let mut changed: Vec<InputId> = graph
            .input_ids()
            .filter(|&input| layout(input) != self.layouts[input.index()].1)
            .collect();
        // On a GPU the inputs share one allocation, and so move together.
        let together = self.target().hardware().is_some() && !changed.is_empty();
        if together {
            changed = graph.input_ids().collect();
        }
        for inputs in changed.chunks(if together { usize::MAX } else { 1 }) {
            let kept: Vec<Vec<f64>> =
                inputs.iter().map(|&input| self.input(graph, input)).collect();
            let mut make_room = |layouts: &[Layout]| {
                inputs
                    .iter()
                    .zip(layouts)
                    .try_for_each(|(&input, layout)| {
                        self.executor.reserve(
                            input,
                            layout,
                            graph[graph.input(input).node].ty,
                            graph.input(input).role,
                        )
                    })
                    .and_then(|()| self.executor.settle())
            };
            let (new, old): (Vec<Layout>, Vec<Layout>) = inputs
                .iter()
                .map(|&input| (layout(input), self.layouts[input.index()].1.clone()))
                .unzip();
            // If the new room is refused, the elements go back into room like the old.
            let outcome = make_room(&new);
            let layouts = if outcome.is_ok() { new } else { make_room(&old).map(|()| old)? };
            for ((&input, kept), layout) in inputs.iter().zip(kept).zip(layouts) {
                self.write(graph, input, &|at| kept[at]);
                self.layouts[input.index()].1 = layout;
            }
            outcome?;
        }
        self.shapes = shapes;
        Ok(())
    }

    /// Sets an input from elements in its declared order.
    pub fn write(&mut self, graph: &Graph, input: InputId, source: Source) {
        let declared = graph.input(input);
        self.executor.write(input, &declared.order, &self.sizes, source);
        if declared.role == Role::Data {
            self.prepared.fill(false);
        }
    }

    /// An input's elements in its declared order.
    pub fn input(&self, graph: &Graph, input: InputId) -> Vec<f64> {
        let order = &graph.input(input).order;
        let mut values = Vec::with_capacity(self.sizes.count(order));
        self.executor.read_input(input, order, &self.sizes, &mut |value| values.push(value));
        values
    }

    /// Loads a plan that was made for these shapes.
    pub fn push(&mut self, plan: &Plan) -> Result<PlanId, LoadError> {
        assert!(plan.shapes == self.shapes);
        self.executor.push(plan)?;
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
        if !std::mem::replace(&mut self.prepared[plan], true) {
            self.executor.run(plan, 0, &self.sizes, key);
        }
        self.executor.run(plan, phase + 1, &self.sizes, key);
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
