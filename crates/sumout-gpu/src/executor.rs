//! The executor: inputs packed into few allocations, and a stack of plans with pages of their own.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sumout_ir::external::Failure;
use sumout_ir::random::Key;
use sumout_ir::{DimId, InputId, Role, Sizes, Ty};
use sumout_plan::text::amount;
use sumout_plan::{
    Activity, Executor, Hardware, Layout, LoadError, Place, Plan, PlanId, Shuffle, Source, Target,
    View,
};

use crate::commands::{Code, Run};
use crate::device::Device;
use crate::driver::Driver;
use crate::emit::{Addresses, Span};
use crate::schedule::Schedule;
use crate::schedule::pages::{Address, Pages};
use crate::shuffle;
use crate::transfer::{Packed, Stored};

pub struct Gpu<D: Driver> {
    /// It comes first, so that it ends its launches before their kernels are dropped.
    device: Device<D>,
    target: Target,
    hardware: Hardware,
    inputs: FxHashMap<InputId, Stored>,
    /// Inputs that stay on the host, and travel as launch arguments.
    settings: FxHashMap<InputId, f64>,
    /// Inputs that have no memory yet.
    pending: Vec<(InputId, Layout, Ty)>,
    /// How many inputs each allocation holds.
    input_counts: FxHashMap<usize, usize>,
    plans: Vec<Loaded<D>>,
    /// The kernel that draws minibatches, once one has been drawn.
    shuffle: Option<D::Kernel>,
    /// The bytes of the outputs that have been fetched since the last run.
    fetched: FxHashMap<(PlanId, usize), Vec<u8>>,
    failure: Option<Failure>,
}

struct Loaded<D: Driver> {
    /// The allocation of each page.
    pages: Vec<usize>,
    code: Code,
    kernels: Vec<D::Kernel>,
    /// Each output, with where it lies if that is a buffer.
    outputs: Vec<(Place, Option<Stored>)>,
    capacity: Sizes,
    loop_count: usize,
}

impl<D: Driver> Gpu<D> {
    pub fn new(driver: D, target: Target) -> Self {
        let hardware: Hardware = *target.hardware().expect("the target is a GPU");
        Self {
            device: Device::new(driver, target.bytes(1), hardware.longest_launch),
            target,
            hardware,
            inputs: FxHashMap::default(),
            settings: FxHashMap::default(),
            pending: Vec::new(),
            input_counts: FxHashMap::default(),
            plans: Vec::new(),
            shuffle: None,
            fetched: FxHashMap::default(),
            failure: None,
        }
    }

    /// An allocation for each page, or none at all.
    fn allocate(&mut self, pages: &Pages) -> Result<Vec<usize>, LoadError> {
        if pages.longest() > self.hardware.longest_binding {
            let bytes: String = amount(self.target.bytes(pages.longest()));
            let most: String = amount(self.target.bytes(self.hardware.longest_binding));
            return Err(LoadError::Unsupported(format!(
                "one value takes {bytes}, and this device binds at most {most}; use minibatches, \
                 or another device"
            )));
        }
        let mut allocations: Vec<usize> = Vec::new();
        for &len in &pages.lens {
            allocations.push(self.device.allocate(len).inspect_err(|_| self.free(&allocations))?);
        }
        Ok(allocations)
    }

    fn free(&mut self, allocations: &[usize]) {
        allocations.iter().for_each(|&allocation| self.device.free(allocation));
    }

    fn load(
        &mut self,
        plan: &Plan,
        schedule: &Schedule,
        pages: &[usize],
    ) -> Result<Loaded<D>, LoadError> {
        let addresses: Addresses =
            Addresses { schedule, pages, input: &|input| self.inputs[&input].span };
        let (code, programs) = Code::new(plan, &addresses, self.device.most_bindings())?;
        let located = |view: &View| {
            let span =
                matches!(view.place, Place::Buffer(_)).then(|| addresses.span(view)).flatten();
            (view.place, span.map(|span| Stored { span, layout: view.layout.clone(), ty: view.ty }))
        };
        Ok(Loaded {
            outputs: plan.outputs.iter().map(located).collect(),
            kernels: self.device.compile(programs)?,
            pages: pages.to_vec(),
            code,
            capacity: plan.shapes.capacity.clone(),
            loop_count: plan.loop_count,
        })
    }

    /// Where an output lies, if that is on the device.
    fn stored(&self, plan: PlanId, output: usize) -> Option<&Stored> {
        match &self.plans[plan].outputs[output] {
            (Place::Input(input), _) => self.inputs.get(input),
            (_, stored) => stored.as_ref(),
        }
    }

    /// Visits a value, which is read from the device unless it has been `fetched`.
    fn visit(
        &self,
        stored: &Stored,
        fetched: Option<&Vec<u8>>,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        if sizes.count(order) == 0 {
            return;
        }
        let packed: Packed = stored.packed(sizes);
        let precision = self.target.precision;
        match fetched {
            Some(bytes) => packed.visit(bytes, precision, order, sizes, visit),
            None => {
                packed.visit(&self.device.download(&packed.runs), precision, order, sizes, visit)
            }
        }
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
        let Some(Stored { span: Span { allocation, .. }, .. }) = self.inputs.remove(&input) else {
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
        let mut pages: Pages = Pages::default();
        let longest: usize = self.hardware.longest_binding;
        let addresses: Vec<Address> =
            pending.iter().map(|(_, layout, _)| pages.append(layout.len, longest)).collect();
        let allocations: Vec<usize> = self.allocate(&pages)?;
        for ((input, layout, ty), Address { page, start }) in pending.into_iter().zip(addresses) {
            let span: Span = Span { allocation: allocations[page], start, len: layout.len };
            *self.input_counts.entry(span.allocation).or_default() += 1;
            self.inputs.insert(input, Stored { span, layout, ty });
        }
        Ok(())
    }

    fn write(&mut self, input: InputId, order: &[DimId], sizes: &Sizes, source: Source) {
        self.fetched.clear();
        match self.inputs.get(&input) {
            Some(stored) => {
                stored.packed(sizes).send(&self.device, self.target.precision, order, sizes, source)
            }
            None => _ = self.settings.insert(input, source(0)),
        }
    }

    fn shuffle(&mut self, shuffle: &Shuffle) -> bool {
        let spans: [Span; 2] = [shuffle.indices, shuffle.firsts].map(|own| self.inputs[&own].span);
        if !shuffle::can_draw(shuffle, spans) {
            return false;
        }
        if self.shuffle.is_none() {
            // If it does not compile, the host draws the same rows.
            let kernels = self.device.compile(vec![shuffle::program(&self.target)]);
            self.shuffle = kernels.unwrap_or_default().pop();
        }
        let Some(kernel) = &self.shuffle else { return false };
        self.fetched.clear();
        shuffle::launch(&self.device, kernel, shuffle, spans);
        true
    }

    fn read_input(
        &self,
        input: InputId,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        match self.inputs.get(&input) {
            Some(stored) => self.visit(stored, None, order, sizes, visit),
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
        if Schedule::most_draws(plan) > u32::MAX as usize {
            return Err(LoadError::Unsupported(format!(
                "a site draws more than {} random numbers in a step; use fewer particles, or the \
                 device `cpu`",
                u32::MAX
            )));
        }
        let pages: Vec<usize> = self.allocate(&schedule.pages)?;
        let loaded: Loaded<D> =
            self.load(plan, &schedule, &pages).inspect_err(|_| self.free(&pages))?;
        self.plans.push(loaded);
        Ok(())
    }

    fn pop(&mut self) {
        self.fetched.clear();
        if let Some(plan) = self.plans.pop() {
            self.free(&plan.pages);
        }
    }

    fn run(&mut self, plan: PlanId, phase: usize, sizes: &Sizes, key: Key) {
        self.fetched.clear();
        let Loaded { code, kernels, capacity, loop_count, .. } = &self.plans[plan];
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
        .commands(&code.phases[phase]);
    }

    fn fetch(&mut self, plan: PlanId, outputs: Range<usize>, sizes: &Sizes) {
        let packed = |output: usize| Some((output, self.stored(plan, output)?.packed(sizes)));
        let all: Vec<(usize, Packed)> = outputs.filter_map(packed).collect();
        let runs: Vec<Span> = all.iter().flat_map(|(_, own)| own.runs.iter().copied()).collect();
        let mut bytes = self.device.download(&runs).into_iter();
        for (output, own) in all {
            let len: usize = own.bytes(self.target.precision);
            self.fetched.insert((plan, output), bytes.by_ref().take(len).collect());
        }
    }

    fn read(
        &self,
        plan: PlanId,
        output: usize,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        if let Some(stored) = self.stored(plan, output) {
            return self.visit(stored, self.fetched.get(&(plan, output)), order, sizes, visit);
        }
        match self.plans[plan].outputs[output].0 {
            Place::Const(value) => (0..sizes.count(order)).for_each(|_| visit(value)),
            Place::Input(setting) => self.read_input(setting, order, sizes, visit),
            Place::Buffer(_) | Place::Tile(_) => unreachable!("a buffer is stored"),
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
