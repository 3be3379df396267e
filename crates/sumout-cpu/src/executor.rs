//! The executor: the memory that it holds, and data on the way in and out.

use sumout_ir::random::Key;
use sumout_ir::{DimId, Dims, InputId, Precision, Role, Sizes, Ty, for_each_offset};
use sumout_jit::{Code, Compiled, MOST_CODE_BYTES};
use sumout_plan::{
    Executor, Layout, LoadError, Place, Plan, PlanId, RegionTime, Source, Target, TargetKind,
};

use crate::constants::Constants;
use crate::cursor::Cursor;
use crate::denormals::Flushed;
use crate::kernels::{InstructionSet, fuses};
use crate::load::Loader;
use crate::memory::Block;
use crate::outputs::Outputs;
use crate::pool::Pool;
use crate::program::{Step, take_times};
use crate::run::Run;

/// The default executor.
pub struct Cpu {
    target: Target,
    instruction_set: InstructionSet,
    compiles: bool,
    poison: bool,
    inputs: Vec<Option<Input>>,
    plans: Vec<Loaded>,
    /// As many threads as the most demanding of the loaded plans can use.
    pool: Pool,
}

struct Input {
    block: Block,
    layout: Layout,
    ty: Ty,
}

struct Loaded {
    phases: Vec<Vec<Step>>,
    outputs: Outputs,
    /// How many inputs its graph has.
    inputs: usize,
    capacity: Sizes,
    cursor: Cursor,
    arena: Block,
    /// One for each thread that the plan can use.
    scratch: Vec<Block>,
    partials: Block,
    code: Option<Code>,
    _packed: Block,
    _constants: Constants,
}

// SAFETY: the addresses in the phases point into blocks that move with the executor.
unsafe impl Send for Loaded {}

impl Cpu {
    /// An executor that uses the widest vectors available and at most `threads` threads, and
    /// generates machine code where it can.
    pub fn new(precision: Precision, threads: usize) -> Self {
        let widest = InstructionSet::available().next().expect("scalar code runs anywhere");
        Self { compiles: sumout_jit::is_supported(), ..Self::on(widest, precision, threads) }
    }

    fn on(instruction_set: InstructionSet, precision: Precision, threads: usize) -> Self {
        Self {
            target: Target { precision, kind: TargetKind::Cpu { threads: threads.max(1), fuses } },
            instruction_set,
            compiles: false,
            poison: false,
            inputs: Vec::new(),
            plans: Vec::new(),
            pool: Pool::default(),
        }
    }

    /// Generates no code.
    pub fn interpreting(self) -> Self {
        Self { compiles: false, ..self }
    }

    /// Interprets, with the kernels of another instruction set.
    pub fn with_instruction_set(self, instruction_set: InstructionSet) -> Self {
        Self { instruction_set, ..self.interpreting() }
    }

    /// Fills each buffer with NaN as it is released, which exposes any later use.
    pub fn poisoning(self) -> Self {
        Self { poison: true, ..self }
    }

    fn resize_pool(&mut self) {
        let threads = self.plans.iter().map(|plan| plan.scratch.len()).max();
        self.pool.resize(threads.unwrap_or(1));
    }

    fn input(&self, index: usize) -> &Input {
        self.inputs[index].as_ref().expect("inputs are reserved before they are used")
    }
}

impl Executor for Cpu {
    fn target(&self) -> Target {
        self.target
    }

    fn release(&mut self, input: InputId) {
        assert!(
            self.plans.iter().all(|plan| plan.inputs <= input.index()),
            "loaded plans hold the addresses of their inputs"
        );
        if let Some(held) = self.inputs.get_mut(input.index()) {
            *held = None;
        }
    }

    fn reserve(
        &mut self,
        input: InputId,
        layout: &Layout,
        ty: Ty,
        _: Role,
    ) -> Result<(), LoadError> {
        self.release(input);
        self.inputs.resize_with(self.inputs.len().max(input.index() + 1), || None);
        let block = Block::new(self.target.bytes(layout.len))?;
        self.inputs[input.index()] = Some(Input { block, layout: layout.clone(), ty });
        Ok(())
    }

    fn settle(&mut self) -> Result<(), LoadError> {
        self.inputs.shrink_to_fit();
        Ok(())
    }

    fn write(&mut self, input: InputId, order: &[DimId], sizes: &Sizes, source: Source) {
        let Input { block, layout, ty } =
            self.inputs[input.index()].as_mut().expect("it is reserved");
        let mut next = 0;
        for_each_offset(order, sizes, &|dim| layout.stride(dim), 0, &mut |at| {
            block.set(self.target.precision, *ty, at, source(next));
            next += 1;
        });
    }

    fn read_input(
        &self,
        input: InputId,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        let Input { block, layout, ty } = self.input(input.index());
        for_each_offset(order, sizes, &|dim| layout.stride(dim), 0, &mut |at| {
            visit(block.get(self.target.precision, *ty, at))
        });
    }

    fn push(&mut self, plan: &Plan) -> Result<(), LoadError> {
        assert!(matches!(plan.target.kind, TargetKind::Cpu { .. }));
        assert!(plan.target.precision == self.target.precision);
        let arena = Block::new(self.target.bytes(plan.arena_len))?;
        let scratch = (0..plan.threads)
            .map(|_| Block::new(self.target.bytes(plan.scratch_len)))
            .collect::<Result<_, _>>()?;
        let partials = Block::new(plan.partials_len.saturating_mul(size_of::<f64>()))?;
        let packed = Block::new(self.target.bytes(plan.packed_len))?;
        let constants = Constants::new(plan)?;
        let inputs = |index: usize| &self.input(index).block;
        let loader = Loader {
            plan,
            instruction_set: self.instruction_set,
            poison: self.poison,
            inputs: &inputs,
            arena: &arena,
            packed: &packed,
            constants: &constants,
            code: None,
            forms: Default::default(),
        };
        let Compiled { code, phases: treatments } = match self.compiles {
            true => sumout_jit::compile(plan, &|view| loader.locate(view))
                .map_err(|_| LoadError::OutOfMemory { bytes: MOST_CODE_BYTES })?,
            false => Compiled::default(),
        };
        let loader = Loader { code: code.as_ref(), ..loader };
        let mut treatments = treatments.into_iter();
        let load =
            |steps: &Vec<_>| loader.steps(steps, treatments.next().unwrap_or_default(), None);
        let phases = plan.phases.iter().map(load).collect();
        let outputs = Outputs::new(plan);
        let cursor = Cursor::new(plan.graph.dim_ids().count(), plan.loop_count);
        let capacity = plan.shapes.capacity.clone();
        self.plans.push(Loaded {
            phases,
            outputs,
            inputs: plan.graph.input_ids().count(),
            capacity,
            cursor,
            arena,
            scratch,
            partials,
            code,
            _packed: packed,
            _constants: constants,
        });
        self.resize_pool();
        Ok(())
    }

    fn pop(&mut self) {
        self.plans.pop();
        self.resize_pool();
    }

    fn run(&mut self, plan: PlanId, phase: usize, sizes: &Sizes, key: Key) {
        let Loaded { phases, capacity, cursor, scratch, partials, .. } = &mut self.plans[plan];
        assert!(sizes.fit_in(capacity));
        cursor.reset(sizes);
        let pool = &mut self.pool;
        let _flushed = Flushed::new();
        Run { precision: self.target.precision, sizes, key, cursor, pool, scratch, partials }
            .steps(&mut phases[phase], true);
    }

    fn read(
        &self,
        plan: PlanId,
        output: usize,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        let view = self.plans[plan].outputs.get(output);
        let element = |at: usize| match view.place {
            Place::Const(value) => value,
            Place::Input(input) => {
                self.input(input.index()).block.get(self.target.precision, view.ty, at)
            }
            Place::Buffer(_) | Place::Tile(_) => {
                self.plans[plan].arena.get(self.target.precision, view.ty, at)
            }
        };
        for_each_offset(order, sizes, &|dim| view.layout.stride(dim), view.start, &mut |at| {
            visit(element(at))
        });
    }

    fn total(&self, plan: PlanId, output: usize, order: &[DimId], sizes: &Sizes) -> f64 {
        let Loaded { outputs, arena, .. } = &self.plans[plan];
        let mut total = 0.0;
        let view = outputs.get(output);
        match (view.place, view.ty, view.layout.dims().last()) {
            (Place::Buffer(_), Ty::Float, Some(along)) => {
                let rows = Dims::from(order).without(&[along]);
                for_each_offset(
                    &rows,
                    sizes,
                    &|dim| view.layout.stride(dim),
                    view.start,
                    &mut |at| total += arena.sum(self.target.precision, at, sizes[along]),
                );
            }
            _ => self.read(plan, output, order, sizes, &mut |element| total += element),
        }
        total
    }

    fn code_bytes(&self) -> usize {
        self.plans.iter().filter_map(|plan| plan.code.as_ref()).map(Code::bytes).sum()
    }

    fn take_times(&mut self, plan: PlanId, keeps_timing: bool) -> Option<Vec<RegionTime>> {
        let mut times = Vec::new();
        for steps in &mut self.plans[plan].phases {
            take_times(steps, keeps_timing, &mut times);
        }
        Some(times)
    }
}

#[cfg(test)]
mod tests;
