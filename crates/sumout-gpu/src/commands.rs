//! A schedule with its kernels written, and the host's part in running it.

use cubecl::prelude::Runtime;
use rustc_hash::FxHashMap;
use sumout_ir::random::Key;
use sumout_ir::{InputId, Sizes};
use sumout_plan::{LoadError, Loop};
use sumout_ssa::Argument;

use crate::device::Device;
use crate::emit::{Addresses, Emitter, Source, Span};
use crate::schedule::Context;
use crate::schedule::launch::Launch;
use crate::translate::Kernel;

pub struct Call {
    kernel: Kernel,
    bindings: Vec<Span>,
    groups: usize,
}

pub enum Command {
    Call(Call),
    /// With the most steps that one launch may take.
    Persistent(Loop, Call, usize),
    HostLoop(Loop, Vec<Command>),
    /// The two factors and the result, each with its shape.
    Multiply([(Span, [usize; 3]); 3]),
}

impl Call {
    /// Refuses a kernel that the device would run wrongly or not at all.
    fn new<R: Runtime>(
        device: &Device<R>,
        context: &Context,
        source: Source,
    ) -> Result<Self, LoadError> {
        let Source { program, bindings, groups, iterations } = source;
        let limit = context.hardware.most_turns;
        let refusal = |cause: String| {
            LoadError::Unsupported(format!(
                "{cause}; set a `memory_budget`, so that the work is taken in pieces, or use \
                 another device"
            ))
        };
        if iterations > limit {
            return Err(refusal(format!(
                "a thread would take {iterations} turns round its loops, and this device stops it \
                 silently after {limit}"
            )));
        }
        if bindings.len() > device.most_bindings() {
            return Err(refusal(format!(
                "a kernel needs {} bindings, and this device has {}",
                bindings.len(),
                device.most_bindings()
            )));
        }
        device.count(|activity| activity.kernels += 1);
        Ok(Self { kernel: Kernel::new(program), bindings, groups })
    }
}

pub fn commands<R: Runtime>(
    device: &Device<R>,
    context: &Context,
    addresses: &Addresses,
    launches: &[Launch],
) -> Result<Vec<Command>, LoadError> {
    let mut all = Vec::new();
    for launch in launches {
        let emitter = Emitter::new(context, addresses);
        let command = match launch {
            Launch::Concurrent(jobs) => {
                Command::Call(Call::new(device, context, emitter.concurrent(jobs))?)
            }
            Launch::Serial(stages) => {
                Command::Call(Call::new(device, context, emitter.serial(stages))?)
            }
            Launch::Persistent { header, stages, groups } => {
                let source = emitter.persistent_loop(header, stages, *groups);
                let steps = context.hardware.most_turns / source.iterations.max(1);
                Command::Persistent(header.clone(), Call::new(device, context, source)?, steps)
            }
            Launch::HostLoop(header, body) => {
                let body = commands(device, &context.inside(header), addresses, body)?;
                Command::HostLoop(header.clone(), body)
            }
            Launch::Multiply(product) => Command::Multiply([0, 1, 2].map(|operand| {
                let start = addresses.schedule.scratch + product.dense[operand];
                let span = Span { allocation: addresses.arena, start, len: product.len(operand) };
                (span, product.shape(operand))
            })),
        };
        all.push(command);
    }
    Ok(all)
}

/// One run of a phase.
pub struct Run<'a, R: Runtime> {
    pub device: &'a Device<R>,
    pub settings: &'a FxHashMap<InputId, f64>,
    pub sizes: &'a Sizes,
    pub key: Key,
    /// For each dimension, the first position in view and how many are.
    pub in_view: Vec<(usize, usize)>,
    pub iterations: Vec<usize>,
}

impl<R: Runtime> Run<'_, R> {
    fn call(&self, Call { kernel, bindings, groups }: &Call, range: [usize; 2]) {
        self.device.launch(kernel, bindings, *groups, |argument| match argument {
            Argument::Size(dim) => self.sizes[dim] as f64,
            Argument::Start(dim) => self.in_view[dim.index()].0 as f64,
            Argument::Extent(dim) => self.in_view[dim.index()].1 as f64,
            Argument::Iteration(id) => self.iterations[id] as f64,
            Argument::Key(stream, half) => self.key.stream(stream).words()[half].into(),
            Argument::Range(end) => range[end] as f64,
            Argument::Setting(input) => self.settings[&input],
            Argument::Number(bits) => f64::from_bits(bits),
        });
    }

    pub fn commands(&mut self, commands: &[Command]) {
        for command in commands {
            match command {
                Command::Call(call) => self.call(call, [0, 0]),
                Command::Multiply(operands) => self.device.multiply(*operands),
                Command::Persistent(header, call, most) => {
                    let steps = self.in_view[header.dim.index()].1.div_ceil(header.piece);
                    for first in (0..steps).step_by(*most) {
                        self.call(call, [first, steps.min(first.saturating_add(*most))]);
                    }
                }
                Command::HostLoop(header, body) => {
                    let (start, extent) = self.in_view[header.dim.index()];
                    for (iteration, len) in header.pieces(extent) {
                        self.iterations[header.id] = iteration;
                        self.in_view[header.dim.index()] = (start + iteration * header.piece, len);
                        self.commands(body);
                    }
                    self.in_view[header.dim.index()] = (start, extent);
                }
            }
        }
    }
}
