//! What an executor does, and the bookkeeping that all of them share.

use sumout_ir::random::Key;
use sumout_ir::{DimId, Graph, InputId, Role, Sizes, Ty};

use crate::{Layout, Plan, Shapes, Target};

/// An allocation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory {
    /// What was asked for.
    pub bytes: usize,
}

/// Element `i` of a tensor, in the row-major order that comes with it.
pub type Source<'a> = &'a dyn Fn(usize) -> f64;

/// A plan's position among those that an executor has loaded.
pub type PlanId = usize;

/// Holds inputs and a stack of plans that share them.
pub trait Executor: Send {
    /// What to plan for.
    fn target(&self) -> Target;

    /// Makes room for an input, whose elements are then unspecified. No loaded plan may have it.
    fn reserve(&mut self, input: InputId, layout: &Layout, ty: Ty) -> Result<(), OutOfMemory>;

    /// Sets an input from elements in row-major `order`.
    fn write(&mut self, input: InputId, order: &[DimId], sizes: &Sizes, source: Source);

    /// Visits an input's elements in row-major `order`.
    fn read_input(
        &self,
        input: InputId,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    );

    /// Loads a plan on top of the others.
    fn push(&mut self, plan: &Plan) -> Result<(), OutOfMemory>;

    /// Drops the top plan and its memory.
    fn pop(&mut self);

    /// Runs one of [`Plan::phases`]; those before it must have run since the last write.
    fn run(&mut self, plan: PlanId, phase: usize, sizes: &Sizes, key: Key);

    /// Visits one of [`Plan::outputs`] in row-major `order`, which may add dimensions to it.
    fn read(
        &self,
        plan: PlanId,
        output: usize,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    );

    /// The sum, in f64, of what [`Executor::read`] would visit.
    fn total(&self, plan: PlanId, output: usize, order: &[DimId], sizes: &Sizes) -> f64 {
        let mut total = 0.0;
        self.read(plan, output, order, sizes, &mut |element| total += element);
        total
    }
}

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
    ) -> Result<Self, OutOfMemory> {
        assert!(sizes.fit_in(&shapes.capacity));
        let mut this = Self { executor, shapes, layouts: Vec::new(), sizes, prepared: Vec::new() };
        this.adapt(graph).map(|()| this)
    }

    /// Follows a graph that adds fixed dimensions and inputs to the last one, or drops those again. Only
    /// plans of that graph may run meanwhile.
    pub fn adapt(&mut self, graph: &Graph) -> Result<(), OutOfMemory> {
        (self.shapes, self.sizes) =
            (self.shapes.adapted(graph), Sizes::new(graph, |dim| self.sizes[dim]));
        for (input, _) in self.layouts.split_off(self.layouts.len().min(graph.input_ids().count()))
        {
            self.executor.reserve(input, &Layout::default(), Ty::Float)?;
        }
        for input in graph.input_ids().skip(self.layouts.len()) {
            let node = &graph[graph.input(input).node];
            let layout = self.shapes.layout(&node.dims);
            self.executor.reserve(input, &layout, node.ty)?;
            self.layouts.push((input, layout));
        }
        Ok(())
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
    pub fn reshape(&mut self, graph: &Graph, shapes: Shapes) -> Result<(), OutOfMemory> {
        assert!(self.sizes.fit_in(&shapes.capacity));
        while !self.prepared.is_empty() {
            self.pop();
        }
        for input in graph.input_ids() {
            let node = &graph[graph.input(input).node];
            let layout = shapes.layout(&node.dims);
            if layout != self.layouts[input.index()].1 {
                let kept = self.input(graph, input);
                self.executor.reserve(input, &layout, node.ty)?;
                self.write(graph, input, &|at| kept[at]);
                self.layouts[input.index()].1 = layout;
            }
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
    pub fn push(&mut self, plan: &Plan) -> Result<PlanId, OutOfMemory> {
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
