//! A schedule with its kernels written, and the host's part in running it.

use cubecl::prelude::Runtime;
use rustc_hash::FxHashMap;
use sumout_ir::random::Key;
use sumout_ir::{InputId, Sizes};
use sumout_plan::{LoadError, Loop};

use crate::device::Device;
use crate::emit::{Addresses, Emitter, Source, Span};
use crate::schedule::{Context, Launch};
use crate::ssa::Argument;
use crate::translate::Kernel;

pub struct Call {
    kernel: Kernel,
    bindings: Vec<Span>,
    groups: usize,
}

pub enum Command {
    Call(Call),
    /// With the most steps that one launch may take.
    Chain(Loop, Call, usize),
    Repeat(Loop, Vec<Command>),
    Multiply([(Span, [usize; 3]); 3]),
}

pub fn commands<R: Runtime>(
    device: &Device<R>,
    context: &Context,
    addresses: &Addresses,
    launches: &[Launch],
) -> Result<Vec<Command>, LoadError> {
    let most_turns = context.hardware.most_turns;
    let call = |Source { program, bindings, groups, turns }: Source| {
        let refuse = |cause: String| {
            Err(LoadError::Unsupported(format!(
                "{cause}; set a `memory_budget`, so that the work is taken in pieces, or use another device"
            )))
        };
        if turns > most_turns {
            return refuse(format!(
                "a thread would take {turns} turns round its loops, and this device stops it silently after {most_turns}"
            ));
        }
        if bindings.len() > device.most_bindings() {
            return refuse(format!(
                "a kernel needs {} bindings, and this device has {}",
                bindings.len(),
                device.most_bindings()
            ));
        }
        device.count(|activity| activity.kernels += 1);
        Ok((Call { kernel: Kernel::new(program), bindings, groups }, most_turns / turns.max(1)))
    };
    let command = |launch: &Launch| {
        let emitter = Emitter::new(context, addresses);
        Ok(match launch {
            Launch::Wave(jobs) => Command::Call(call(emitter.wave(jobs))?.0),
            Launch::Serial(waves) => Command::Call(call(emitter.serial(waves))?.0),
            Launch::Chain { header, waves, groups } => call(emitter.chain(header, waves, *groups))
                .map(|(call, steps)| Command::Chain(header.clone(), call, steps))?,
            Launch::Repeat(header, body) => Command::Repeat(
                header.clone(),
                commands(device, &context.inside(header), addresses, body)?,
            ),
            Launch::Multiply(product) => Command::Multiply([0, 1, 2].map(|operand| {
                (
                    Span {
                        allocation: addresses.arena,
                        start: addresses.schedule.scratch + product.dense[operand],
                        len: product.len(operand),
                    },
                    product.shape(operand),
                )
            })),
        })
    };
    launches.iter().map(command).collect()
}

/// One run of a phase.
pub struct Run<'a, R: Runtime> {
    pub device: &'a Device<R>,
    pub settings: &'a FxHashMap<InputId, f64>,
    pub sizes: &'a Sizes,
    pub key: Key,
    /// For each dimension, the first position in view and how many are.
    pub in_view: Vec<(usize, usize)>,
    pub turns: Vec<usize>,
}

impl<R: Runtime> Run<'_, R> {
    fn call(&self, Call { kernel, bindings, groups }: &Call, range: [usize; 2]) {
        self.device.launch(kernel, bindings, *groups, |argument| match argument {
            Argument::Size(dim) => self.sizes[dim] as f64,
            Argument::Start(dim) => self.in_view[dim.index()].0 as f64,
            Argument::Extent(dim) => self.in_view[dim.index()].1 as f64,
            Argument::Turn(id) => self.turns[id] as f64,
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
                Command::Chain(header, call, most) => {
                    let steps = self.in_view[header.dim.index()].1.div_ceil(header.piece);
                    (0..steps).step_by(*most).for_each(|first| {
                        self.call(call, [first, steps.min(first.saturating_add(*most))])
                    });
                }
                Command::Repeat(header, body) => {
                    let (start, extent) = self.in_view[header.dim.index()];
                    for (turn, len) in header.pieces(extent) {
                        self.turns[header.id] = turn;
                        self.in_view[header.dim.index()] = (start + turn * header.piece, len);
                        self.commands(body);
                    }
                    self.in_view[header.dim.index()] = (start, extent);
                }
            }
        }
    }
}
