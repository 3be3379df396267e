//! The executor: inputs packed into few allocations, and a stack of plans with an arena each.

use rustc_hash::FxHashMap;
use sumout_ir::external::Failure;
use sumout_ir::random::Key;
use sumout_ir::{DimId, InputId, Precision, Role, Sizes, Ty, for_each_offset};
use sumout_plan::text::amount;
use sumout_plan::{
    Activity, Executor, Layout, LoadError, Place, Plan, PlanId, Source, Target, View,
};
use sumout_ssa::Program;

use crate::commands::{Command, Run, Writer};
use crate::device::Device;
use crate::driver::Driver;
use crate::emit::{Addresses, Span};
use crate::schedule::{ALIGNMENT, Context, LONGEST_UPLOAD, Schedule};

pub struct Gpu<D: Driver> {
    /// It comes first, so that it ends its launches before the plans drop their kernels.
    device: Device<D>,
    target: Target,
    inputs: FxHashMap<InputId, Input>,
    /// Inputs that stay on the host, and travel as launch arguments.
    settings: FxHashMap<InputId, f64>,
    /// Inputs that have no memory yet.
    pending: Vec<(InputId, Layout, Ty)>,
    /// How many inputs each allocation holds.
    input_counts: FxHashMap<usize, usize>,
    plans: Vec<Loaded<D>>,
    failure: Option<Failure>,
}

struct Input {
    layout: Layout,
    ty: Ty,
    span: Span,
    /// The length of the buffer through which it is written.
    staging_len: usize,
}

/// The commands of each phase of a plan, and the kernels that they call.
struct Code<D: Driver> {
    phases: Vec<Vec<Command>>,
    kernels: Vec<D::Kernel>,
}

struct Loaded<D: Driver> {
    arena: usize,
    code: Code<D>,
    /// Each output with its start in the arena.
    outputs: Vec<(View, usize)>,
    capacity: Sizes,
    loop_count: usize,
}

impl<D: Driver> Gpu<D> {
    pub fn new(driver: D, target: Target) -> Self {
        Self {
            device: Device::new(driver, target.bytes(1)),
            target,
            inputs: FxHashMap::default(),
            settings: FxHashMap::default(),
            pending: Vec::new(),
            input_counts: FxHashMap::default(),
            plans: Vec::new(),
            failure: None,
        }
    }

    fn check_bindable(&self, len: usize) -> Result<(), LoadError> {
        let longest =
            self.target.hardware().map_or(0, |hardware| hardware.longest_binding) - ALIGNMENT;
        if len <= longest {
            return Ok(());
        }
        let len_bytes = amount(self.target.bytes(len));
        let most = amount(self.target.bytes(longest));
        Err(LoadError::Unsupported(format!(
            "one value takes {len_bytes}, and this device binds at most {most}; use \
             minibatches, or another device"
        )))
    }

    fn compile(
        &mut self,
        plan: &Plan,
        schedule: &Schedule,
        arena: usize,
    ) -> Result<Code<D>, LoadError> {
        let addresses: Addresses = Addresses {
            schedule,
            arena,
            input: &|input| self.inputs[&input].span,
            allocation_len: &|allocation| self.device.allocation_len(allocation),
        };
        let most_bindings: usize = self.device.most_bindings();
        let mut writer: Writer =
            Writer { addresses: &addresses, most_bindings, programs: Vec::new() };
        let mut phases: Vec<Vec<Command>> = Vec::new();
        for launches in &schedule.phases {
            phases.push(writer.commands(&Context::new(plan), launches)?);
        }
        let programs: Vec<Program> = writer.programs;
        Ok(Code { phases, kernels: self.device.compile(programs)? })
    }

    fn visit(
        &self,
        span: Span,
        layout: &Layout,
        ty: Ty,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        if sizes.count(order) == 0 {
            return;
        }
        let last: usize =
            layout.axes.iter().map(|&(dim, stride)| sizes[dim].saturating_sub(1) * stride).sum();
        let bytes = self.device.download(Span { len: span.len.min(last + 1), ..span });
        let narrow = bytes.as_chunks().0;
        let wide = bytes.as_chunks().0;
        for_each_offset(order, sizes, &|dim| layout.stride(dim), 0, &mut |at| {
            visit(match (self.target.precision, ty) {
                (Precision::F32, Ty::Index) => u32::from_le_bytes(narrow[at]).into(),
                (Precision::F32, _) => f32::from_le_bytes(narrow[at]).into(),
                (Precision::F64, Ty::Index) => u64::from_le_bytes(wide[at]) as f64,
                (Precision::F64, _) => f64::from_le_bytes(wide[at]),
            })
        });
    }
}

impl<D: Driver> Executor for Gpu<D> {
    fn target(&self) -> Target {
        self.target
    }

    fn reserve(
        &mut self,
        input: InputId,
        layout: &Layout,
        ty: Ty,
        role: Role,
    ) -> Result<(), LoadError> {
        self.release(input);
        if role == Role::Setting {
            self.settings.insert(input, 0.0);
            return Ok(());
        }
        self.pending.push((input, layout.clone(), ty));
        Ok(())
    }

    fn release(&mut self, input: InputId) {
        let Some(Input { span: Span { allocation, .. }, .. }) = self.inputs.remove(&input) else {
            return;
        };
        let count = self.input_counts.get_mut(&allocation).expect("it holds this input");
        *count -= 1;
        if *count == 0 {
            self.device.free(allocation);
        }
    }

    fn settle(&mut self) -> Result<(), LoadError> {
        let pending = std::mem::take(&mut self.pending);
        let lens = || pending.iter().map(|(_, layout, _)| layout.len);
        let Some(longest) = lens().max() else { return Ok(()) };
        self.check_bindable(longest)?;
        let allocation = self.device.allocate(lens().sum())?;
        let mut start = 0;
        self.input_counts.insert(allocation, pending.len());
        for (input, layout, ty) in pending {
            let span = Span { allocation, start, len: layout.len };
            start += layout.len;
            self.inputs.insert(
                input,
                Input { layout, ty, span, staging_len: longest.min(LONGEST_UPLOAD) },
            );
        }
        Ok(())
    }

    fn write(&mut self, input: InputId, order: &[DimId], sizes: &Sizes, source: Source) {
        let Some(Input { layout, ty, span, staging_len }) = self.inputs.get(&input) else {
            self.settings.insert(input, source(0));
            return;
        };
        let mut bytes = vec![0; self.target.bytes(span.len)];
        let mut next = 0;
        let width = self.target.bytes(1);
        for_each_offset(order, sizes, &|dim| layout.stride(dim), 0, &mut |at| {
            let bits = match (ty, self.target.precision) {
                (Ty::Index, _) => source(next) as u64,
                (_, Precision::F32) => (source(next) as f32).to_bits().into(),
                (_, Precision::F64) => source(next).to_bits(),
            };
            bytes[at * width..][..width].copy_from_slice(&bits.to_le_bytes()[..width]);
            next += 1;
        });
        self.device.upload(*span, &bytes, *staging_len);
    }

    fn read_input(
        &self,
        input: InputId,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        match self.inputs.get(&input) {
            Some(Input { layout, ty, span, .. }) => {
                self.visit(*span, layout, *ty, order, sizes, visit)
            }
            None => {
                let setting = self.settings.get(&input).copied().unwrap_or(f64::NAN);
                for _ in 0..sizes.count(order) {
                    visit(setting);
                }
            }
        }
    }

    fn push(&mut self, plan: &Plan) -> Result<(), LoadError> {
        let schedule = Schedule::new(plan);
        self.check_bindable(schedule.longest)?;
        if Schedule::most_draws(plan) > u32::MAX as usize {
            return Err(LoadError::Unsupported(format!(
                "a site draws more than {} random numbers in a step; use fewer particles, or the \
                 device `cpu`",
                u32::MAX
            )));
        }
        let arena = self.device.allocate(schedule.len)?;
        let code: Code<D> =
            self.compile(plan, &schedule, arena).inspect_err(|_| self.device.free(arena))?;
        let start = |view: &View| {
            if let Place::Buffer(buffer) = view.place { schedule.offsets[buffer] } else { 0 }
        };
        let outputs = plan.outputs.iter().map(|view| (view.clone(), start(view))).collect();
        self.plans.push(Loaded {
            arena,
            code,
            outputs,
            capacity: plan.shapes.capacity.clone(),
            loop_count: plan.loop_count,
        });
        Ok(())
    }

    fn pop(&mut self) {
        if let Some(plan) = self.plans.pop() {
            self.device.free(plan.arena);
        }
    }

    fn run(&mut self, plan: PlanId, phase: usize, sizes: &Sizes, key: Key) {
        let Loaded { code: Code { phases, kernels }, capacity, loop_count, .. } = &self.plans[plan];
        assert!(sizes.fit_in(capacity));
        let in_view = sizes.all().iter().map(|&size| (0, size)).collect();
        self.device.begin_phase(plan, phase);
        Run {
            device: &self.device,
            kernels,
            settings: &self.settings,
            sizes,
            key,
            in_view,
            iterations: vec![0; *loop_count],
            failure: &mut self.failure,
        }
        .commands(&phases[phase]);
    }

    fn read(
        &self,
        plan: PlanId,
        output: usize,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        let (view, start) = &self.plans[plan].outputs[output];
        match view.place {
            Place::Const(value) => {
                for _ in 0..sizes.count(order) {
                    visit(value);
                }
            }
            Place::Input(input) => self.read_input(input, order, sizes, visit),
            Place::Buffer(_) | Place::Tile(_) => self.visit(
                Span { allocation: self.plans[plan].arena, start: *start, len: view.layout.len },
                &view.layout,
                view.ty,
                order,
                sizes,
                visit,
            ),
        }
    }

    fn fault(&self) -> Option<&str> {
        self.device.fault()
    }

    fn take_failure(&mut self) -> Option<Failure> {
        self.failure.take()
    }

    fn activity(&self) -> Activity {
        self.device.activity()
    }
}
