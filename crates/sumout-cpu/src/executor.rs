//! The executor: the memory that it holds, and data on the way in and out.

use std::collections::BTreeSet;
use std::sync::Arc;

use sumout_ir::external::Failure;
use sumout_ir::random::Key;
use sumout_ir::{DimId, Dims, InputId, Precision, Role, Sizes, Ty, for_each_offset};
use sumout_jit::{Code, Compiled, MOST_CODE_BYTES};
use sumout_plan::{
    Executor, Layout, LoadError, Place, Plan, PlanId, RegionTime, Source, Target, TargetKind, View,
};

use crate::clock::Division;
use crate::constants::Constants;
use crate::cursor::Cursor;
use crate::denormals::Flushed;
use crate::inputs::{Inputs, Runs};
use crate::kernels::{InstructionSet, fuses};
use crate::load::Loader;
use crate::memory::Block;
use crate::outputs::Outputs;
use crate::pool::Pool;
use crate::program::{Step, take_times};
use crate::run::Run;
use crate::shared::SharedInputs;

/// The default executor.
pub struct Cpu {
    target: Target,
    instruction_set: InstructionSet,
    compiles: bool,
    poison: bool,
    inputs: Inputs,
    shared: Option<SharedInputs>,
    plans: Vec<Loaded>,
    /// As many threads as the most demanding of the loaded plans can use.
    pool: Pool,
    failure: Option<Failure>,
}

struct Loaded {
    phases: Vec<Vec<Step>>,
    outputs: Outputs,
    /// How many inputs its graph has.
    inputs: usize,
    /// The data that it reads and that another plan might sort.
    columns: Vec<InputId>,
    runs: Option<Arc<Runs>>,
    capacity: Sizes,
    cursor: Cursor,
    arena: Block,
    /// One for each thread that the plan can use.
    scratch: Vec<Block>,
    partials: Block,
    code: Option<Code>,
    _packed: Block,
    _tables: Block,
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
            inputs: Inputs::new(precision),
            shared: None,
            plans: Vec::new(),
            pool: Pool::default(),
            failure: None,
        }
    }

    /// Keeps its data in `shared`, if given, with other executors that have the same.
    pub fn sharing(self, shared: Option<SharedInputs>) -> Self {
        assert!(self.plans.is_empty());
        assert!(shared.as_ref().is_none_or(|own| own.precision() == self.target.precision));
        Self { shared, ..self }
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

    /// The shared inputs, if `input` is among them.
    fn shared(&self, input: InputId) -> Option<&SharedInputs> {
        self.shared.as_ref().filter(|shared| shared.has(input.index()))
    }

    fn runs_for(&mut self, plan: &Plan) -> Result<Option<Arc<Runs>>, LoadError> {
        let Some(shared) = &self.shared else { return self.inputs.runs_for(plan) };
        let mut sorted =
            plan.grouping.iter().flat_map(|own| own.columns.iter().chain([&own.index]));
        if sorted.any(|input| !shared.has(input.index())) {
            return Err(LoadError::Unsupported("shared rows cannot be sorted with others".into()));
        }
        shared.write().runs_for(plan)
    }
}

/// The data with dimensions that `plan` reads or gives as an output.
fn columns_of(plan: &Plan) -> Vec<InputId> {
    let mut columns: BTreeSet<InputId> = BTreeSet::new();
    let mut note = |view: &View| match view.place {
        Place::Input(input) if plan.graph.input(input).role == Role::Data => {
            columns.extend((!plan.graph.input(input).order.is_empty()).then_some(input));
        }
        _ => {}
    };
    for instruction in plan.regions().flat_map(|region| region.instructions.stream()) {
        instruction.args.iter().for_each(&mut note);
    }
    plan.outputs.stream().for_each(|view| note(&view));
    columns.into_iter().collect()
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
        self.inputs.release(input);
    }

    fn reserve(
        &mut self,
        input: InputId,
        layout: &Layout,
        ty: Ty,
        _: Role,
    ) -> Result<(), LoadError> {
        self.release(input);
        let block = || Block::new(self.target.bytes(layout.len));
        let Some(shared) = self.shared(input) else {
            self.inputs.hold(input, block()?, layout, ty);
            return Ok(());
        };
        let mut inputs = shared.write();
        match inputs.layout(input) {
            None => inputs.hold(input, block()?, layout, ty),
            Some(known) if known == layout => {}
            Some(_) => return Err(LoadError::Unsupported("shared data cannot move".into())),
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<(), LoadError> {
        self.inputs.shrink_to_fit();
        Ok(())
    }

    fn write(&mut self, input: InputId, order: &[DimId], sizes: &Sizes, source: Source) {
        match self.shared(input) {
            Some(shared) => shared.write().write(input, order, sizes, source),
            None => self.inputs.write(input, order, sizes, source),
        }
    }

    fn read_input(
        &self,
        input: InputId,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        let shared = self.shared(input).map(SharedInputs::read);
        shared.as_deref().unwrap_or(&self.inputs).read(input, order, sizes, visit);
    }

    fn push(&mut self, plan: &Plan) -> Result<(), LoadError> {
        assert!(matches!(plan.target.kind, TargetKind::Cpu { .. }));
        assert!(plan.target.precision == self.target.precision);
        let runs: Option<Arc<Runs>> = self.runs_for(plan)?;
        let arena = Block::new(self.target.bytes(plan.arena_len))?;
        let scratch = (0..plan.threads)
            .map(|_| Block::new(self.target.bytes(plan.scratch_len)))
            .collect::<Result<_, _>>()?;
        let partials = Block::new(plan.partials_len.saturating_mul(size_of::<f64>()))?;
        let packed = Block::new(self.target.bytes(plan.packed_len))?;
        let tables = Block::new(self.target.bytes(plan.tables_len))?;
        let constants = Constants::new(plan)?;
        let handle: Option<SharedInputs> = self.shared.clone();
        let shared = handle.as_ref().map(|own| (own, own.read()));
        let inputs = |index: usize| match &shared {
            Some((own, inputs)) if own.has(index) => &inputs.get(index).block,
            _ => &self.inputs.get(index).block,
        };
        let loader = Loader {
            plan,
            instruction_set: self.instruction_set,
            poison: self.poison,
            inputs: &inputs,
            arena: &arena,
            packed: &packed,
            tables: &tables,
            constants: &constants,
            code: None,
            forms: &Default::default(),
            run_ends: runs.as_deref().map(Runs::address),
            shared: None,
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
            columns: columns_of(plan),
            runs,
            capacity,
            cursor,
            arena,
            scratch,
            partials,
            code,
            _packed: packed,
            _tables: tables,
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
        let Loaded { phases, columns, runs, capacity, cursor, scratch, partials, .. } =
            &mut self.plans[plan];
        assert!(sizes.fit_in(capacity));
        let _held_still =
            self.shared.as_ref().map(|own| own.arranged(runs.as_ref(), columns, sizes));
        if self.shared.is_none() {
            self.inputs.arrange(runs.as_ref(), columns, sizes);
        }
        cursor.reset(sizes);
        let pool = &mut self.pool;
        let _flushed = Flushed::new();
        let precision: Precision = self.target.precision;
        let failure: &mut Option<Failure> = &mut self.failure;
        Run {
            precision,
            sizes,
            key,
            cursor,
            pool,
            scratch,
            partials,
            first_partial: 0,
            failure,
            shares: Division::fixed(1),
        }
        .steps(&mut phases[phase]);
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
        let shared = match view.place {
            Place::Input(input) => self.shared(input).map(SharedInputs::read),
            _ => None,
        };
        let inputs: &Inputs = shared.as_deref().unwrap_or(&self.inputs);
        let element = |at: usize| match view.place {
            Place::Const(value) => value,
            Place::Input(input) => {
                inputs.get(input.index()).block.get(self.target.precision, view.ty, at)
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

    fn take_failure(&mut self) -> Option<Failure> {
        self.failure.take()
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
