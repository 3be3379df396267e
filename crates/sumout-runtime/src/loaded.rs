//! A plan that is ready to run.

use std::ops::Range;

use sumout_ir::random::Key;
use sumout_ir::{DimId, Graph, InputId, Precision, Sizes};
use sumout_model::Result;
use sumout_plan::{Machine, PlanId, RegionTime, Source};

use crate::room::room;

/// A program or a query on its device. Outputs are numbered as its roots are, through all phases.
pub struct Loaded<'a> {
    machine: &'a mut Machine,
    graph: &'a Graph,
    plan: PlanId,
}

impl<'a> Loaded<'a> {
    pub(crate) fn new(machine: &'a mut Machine, graph: &'a Graph, plan: PlanId) -> Self {
        Self { machine, graph, plan }
    }

    /// The graph that it computes part of.
    pub fn graph(&self) -> &'a Graph {
        self.graph
    }

    /// The current sizes.
    pub fn sizes(&self) -> &Sizes {
        self.machine.sizes()
    }

    /// The type of its numbers.
    pub fn precision(&self) -> Precision {
        self.machine.target().precision
    }

    /// Sets an input from elements in its declared order.
    pub fn write(&mut self, input: InputId, source: Source) {
        self.machine.write(self.graph, input, source);
    }

    /// An input's elements in its declared order.
    pub fn read(&self, input: InputId) -> Result<Vec<f64>> {
        let mut elements = room(self.sizes().count(&self.graph.input(input).order))?;
        self.machine.visit_input(self.graph, input, |element| elements.push(element));
        Ok(elements)
    }

    /// Gives `take` each of an input's elements in its declared order, and holds none.
    pub fn visit_input(&self, input: InputId, take: impl FnMut(f64)) {
        self.machine.visit_input(self.graph, input, take);
    }

    /// Runs one phase, with the random numbers of `key`. Phases count from 0, as their roots were
    /// given, and a query has one. The plan's data phase runs first by itself, when it must.
    pub fn run(&mut self, phase: usize, key: Key) {
        self.machine.run(self.plan, phase, key);
    }

    /// Whether an external function has failed in the last run, for a caller that will try other
    /// inputs. Anything worse than a refusal of those is still reported when the query ends.
    pub fn forgive_refusal(&mut self) -> bool {
        self.machine.forgive_refusal()
    }

    /// Whether there has been anything worse.
    pub fn has_failure(&self) -> bool {
        self.machine.has_failure()
    }

    /// Announces reads of these `outputs`, which on a GPU then share one wait.
    pub fn fetch(&mut self, outputs: Range<usize>) {
        self.machine.fetch(self.plan, outputs);
    }

    /// An output without dimensions.
    pub fn scalar(&self, output: usize) -> f64 {
        self.machine.scalar(self.plan, output)
    }

    /// An output's elements in row-major `order`.
    pub fn elements(&self, output: usize, order: &[DimId]) -> Result<Vec<f64>> {
        let mut elements = room(self.sizes().count(order))?;
        self.visit(output, order, |_, element| elements.push(element));
        Ok(elements)
    }

    /// Gives `take` each of an output's elements in row-major `order`, with its position.
    pub fn visit(&self, output: usize, order: &[DimId], mut take: impl FnMut(usize, f64)) {
        let mut at = 0;
        self.machine.visit(self.plan, output, order, |element| {
            take(at, element);
            at += 1;
        });
    }

    /// The sum of an output over `dims`, in f64.
    pub fn total(&self, output: usize, dims: &[DimId]) -> f64 {
        self.machine.total(self.plan, output, dims)
    }

    /// Starts to time each region. Returns whether the device can.
    pub fn start_timing(&mut self) -> bool {
        self.machine.take_times(self.plan, true).is_some()
    }

    /// Stops timing, and returns what each region has taken.
    pub fn stop_timing(&mut self) -> Vec<RegionTime> {
        self.machine.take_times(self.plan, false).unwrap_or_default()
    }
}
