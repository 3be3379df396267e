//! The executor, which holds inputs and plans. Tensors have the current sizes, not the capacities.

use burn_tensor::backend::Backend;
use rustc_hash::FxHashMap;
use sumout_ir::external::Failure;
use sumout_ir::random::Key;
use sumout_ir::{DimId, InputId, Precision, Role, Sizes, Ty, for_each_offset, row_major};
use sumout_plan::{Executor, Layout, LoadError, Place, Plan, PlanId, Source, Target};

use crate::flat::{Factory, Flat};
use crate::run::{Iteration, Run};

struct Loaded<B: Backend> {
    plan: Plan,
    /// Each buffer of the plan, while it is live.
    buffers: Vec<Option<Flat<B>>>,
}

/// An executor on the backend `B`.
pub struct Burn<B: Backend> {
    factory: Factory<B>,
    declared: FxHashMap<InputId, (Vec<DimId>, Ty)>,
    inputs: FxHashMap<InputId, Flat<B>>,
    plans: Vec<Loaded<B>>,
    failure: Option<Failure>,
}

impl<B: Backend> Burn<B> {
    /// An executor on `device`.
    pub fn new(device: B::Device, precision: Precision) -> Self {
        Self {
            factory: Factory { device, precision },
            declared: FxHashMap::default(),
            inputs: FxHashMap::default(),
            plans: Vec::new(),
            failure: None,
        }
    }
}

/// Visits `value` in row-major `order`; zeros, if it was never written at these sizes.
fn visit_flat<B: Backend>(
    value: Option<&Flat<B>>,
    order: &[DimId],
    sizes: &Sizes,
    visit: &mut dyn FnMut(f64),
) {
    let value = value.filter(|value| value.axes.iter().all(|&(dim, size)| sizes[dim] == size));
    let dims: Vec<DimId> =
        value.iter().flat_map(|value| &value.axes).map(|&(dim, _)| dim).collect();
    let elements = value.map_or(vec![0.0], Flat::downloaded);
    for_each_offset(order, sizes, &|dim| row_major(&dims, sizes, dim), 0, &mut |at| {
        visit(elements[at])
    });
}

impl<B: Backend> Executor for Burn<B> {
    fn target(&self) -> Target {
        Target::unfused(self.factory.precision)
    }

    fn release(&mut self, input: InputId) {
        self.inputs.remove(&input);
    }

    fn reserve(
        &mut self,
        input: InputId,
        layout: &Layout,
        ty: Ty,
        _: Role,
    ) -> Result<(), LoadError> {
        self.declared.insert(input, (layout.dims().collect(), ty));
        self.release(input);
        Ok(())
    }

    fn write(&mut self, input: InputId, order: &[DimId], sizes: &Sizes, source: Source) {
        let (dims, ty) = &self.declared[&input];
        let mut values = vec![0.0; sizes.count(dims)];
        let mut next = 0;
        for_each_offset(order, sizes, &|dim| row_major(dims, sizes, dim), 0, &mut |at| {
            values[at] = source(next);
            next += 1;
        });
        let axes = dims.iter().map(|&dim| (dim, sizes[dim])).collect();
        self.inputs.insert(input, self.factory.uploaded(axes, *ty, values));
    }

    fn read_input(
        &self,
        input: InputId,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        visit_flat(self.inputs.get(&input), order, sizes, visit);
    }

    fn push(&mut self, plan: &Plan) -> Result<(), LoadError> {
        self.plans.push(Loaded { plan: plan.clone(), buffers: vec![None; plan.buffers.len()] });
        Ok(())
    }

    fn pop(&mut self) {
        self.plans.pop();
    }

    fn run(&mut self, plan: PlanId, phase: usize, sizes: &Sizes, key: Key) {
        let Loaded { plan, buffers } = &mut self.plans[plan];
        let in_view = sizes.all().iter().map(|&size| 0..size).collect();
        let iterations = vec![Iteration::default(); plan.loop_count];
        Run {
            factory: &self.factory,
            plan,
            inputs: &mut self.inputs,
            buffers,
            sizes,
            key,
            in_view,
            iterations,
            failure: &mut self.failure,
        }
        .steps(&plan.phases[phase]);
    }

    fn take_failure(&mut self) -> Option<Failure> {
        self.failure.take()
    }

    fn read(
        &self,
        plan: PlanId,
        output: usize,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        let Loaded { plan, buffers } = &self.plans[plan];
        match plan.outputs[output].place {
            Place::Const(value) => {
                for _ in 0..sizes.count(order) {
                    visit(value);
                }
            }
            Place::Input(input) => self.read_input(input, order, sizes, visit),
            Place::Buffer(buffer) | Place::Tile(buffer) => {
                visit_flat(buffers[buffer].as_ref(), order, sizes, visit)
            }
        }
    }
}
