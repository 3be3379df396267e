//! The f64 evaluator as an executor. It ignores the schedule, and so checks the planner too.

use std::sync::Arc;

use sumout_ir::external::Failure;
use sumout_ir::random::Key;
use sumout_ir::{DimId, Evaluator, Graph, InputId, NodeId, Precision, Role, Sizes, Tensor, Ty};

use super::interface::{Executor, LoadError, PlanId, Source};
use crate::plan::{Layout, Plan, Target, TargetKind};

/// The slow and obvious executor.
pub struct Reference {
    evaluator: Evaluator,
    plans: Vec<Loaded>,
}

struct Loaded {
    graph: Arc<Graph>,
    roots: Vec<Vec<NodeId>>,
    results: Vec<Vec<Tensor>>,
}

impl Default for Reference {
    fn default() -> Self {
        Self { evaluator: Evaluator::new(Sizes::default()), plans: Vec::new() }
    }
}

impl Executor for Reference {
    fn target(&self) -> Target {
        Target { precision: Precision::F64, kind: TargetKind::Evaluator }
    }

    fn reserve(&mut self, _: InputId, _: &Layout, _: Ty, _: Role) -> Result<(), LoadError> {
        Ok(())
    }

    fn release(&mut self, _: InputId) {}

    fn write(&mut self, input: InputId, order: &[DimId], sizes: &Sizes, source: Source) {
        self.evaluator.set(input, Tensor::from_order(order, sizes, source));
    }

    fn read_input(
        &self,
        input: InputId,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        self.evaluator.get(input).visit(order, sizes, visit);
    }

    fn push(&mut self, plan: &Plan) -> Result<(), LoadError> {
        let results = plan.roots.iter().map(|roots| vec![Tensor::default(); roots.len()]).collect();
        self.plans.push(Loaded { graph: plan.graph.clone(), roots: plan.roots.clone(), results });
        Ok(())
    }

    fn pop(&mut self) {
        self.plans.pop();
    }

    fn run(&mut self, plan: PlanId, phase: usize, sizes: &Sizes, key: Key) {
        // The data phase only saves work, and has no roots of its own.
        let Some(phase) = phase.checked_sub(1) else { return };
        let plan = &mut self.plans[plan];
        self.evaluator.sizes.assign(sizes);
        self.evaluator.key = key;
        plan.results[phase] = self.evaluator.run(&plan.graph, &plan.roots[phase]);
    }

    fn take_failure(&mut self) -> Option<Failure> {
        self.evaluator.failure.take()
    }

    fn read(
        &self,
        plan: PlanId,
        output: usize,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        let result = self.plans[plan].results.iter().flatten().nth(output);
        result.expect("the plan has this output").visit(order, sizes, visit);
    }
}
