//! A schedule with its kernels written, and the host's part in running it.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use sumout_ir::external::Failure;
use sumout_ir::random::Key;
use sumout_ir::{InputId, Sizes};
use sumout_plan::{LoadError, Loop, Plan};
use sumout_ssa::{Argument, Program};

use crate::device::Device;
use crate::driver::Driver;
use crate::emit::{self, Addresses, Source};
use crate::round_trip::{RoundTrip, Standing};
use crate::schedule::Context;
use crate::schedule::launch::{Kernel, Launch};
use crate::schedule::watchdog::Cut;

pub struct Call {
    /// Its position among the plan's kernels.
    kernel: usize,
    bindings: Vec<usize>,
    /// For a persistent loop, of one step.
    cut: Cut,
}

pub enum Command {
    Call(Call),
    /// With the most steps that one launch may take.
    Persistent(Loop, Call, usize),
    HostLoop(Loop, Vec<Command>),
    RoundTrip(Box<RefCell<RoundTrip>>),
}

/// The commands of each phase of a plan.
pub struct Code {
    pub phases: Vec<Vec<Command>>,
}

impl Code {
    /// It comes with the programs of the kernels that it calls.
    pub fn new(
        plan: &Plan,
        addresses: &Addresses,
        most_bindings: usize,
    ) -> Result<(Self, Vec<Program>), LoadError> {
        let mut writer: Writer = Writer { addresses, most_bindings, programs: Vec::new() };
        let mut phases: Vec<Vec<Command>> = Vec::new();
        for launches in &addresses.schedule.phases {
            phases.push(writer.commands(&Context::new(plan), launches)?);
        }
        Ok((Self { phases }, writer.programs))
    }
}

/// Turns the launches of one plan into commands, and collects their programs.
struct Writer<'a> {
    addresses: &'a Addresses<'a>,
    most_bindings: usize,
    programs: Vec<Program>,
}

impl Writer<'_> {
    fn commands(
        &mut self,
        context: &Context,
        launches: &[Launch],
    ) -> Result<Vec<Command>, LoadError> {
        launches.iter().map(|launch| self.command(context, launch)).collect()
    }

    fn command(&mut self, context: &Context, launch: &Launch) -> Result<Command, LoadError> {
        let kernel: &Kernel = match launch {
            Launch::Kernel(kernel) => kernel,
            Launch::RoundTrip(region) => {
                let trip = RoundTrip::new(context.plan, region, self.addresses);
                return Ok(Command::RoundTrip(Box::new(RefCell::new(trip))));
            }
            Launch::HostLoop(header, body) => {
                let body: Vec<Command> = self.commands(&context.inside(header), body)?;
                return Ok(Command::HostLoop(header.clone(), body));
            }
        };
        let cut: Cut = context.cut(kernel);
        let source: Source = emit::kernel(context, self.addresses, kernel, cut.launches() > 1);
        let turns: usize = context.hardware.most_turns / source.iterations.max(1);
        let steps: usize = turns.min(cut.most_steps).max(1);
        let call: Call = self.call(context, source, cut)?;
        Ok(match kernel {
            Kernel::Persistent(repeated) => {
                Command::Persistent(repeated.header.clone(), call, steps)
            }
            Kernel::Concurrent(_) | Kernel::Serial(_) => Command::Call(call),
        })
    }

    /// Refuses a kernel that the device would run wrongly or not at all.
    fn call(&mut self, context: &Context, source: Source, cut: Cut) -> Result<Call, LoadError> {
        let Source { program, bindings, iterations } = source;
        let limit: usize = context.hardware.most_turns;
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
        if bindings.len() > self.most_bindings {
            return Err(refusal(format!(
                "a kernel needs {} bindings, and this device has {}",
                bindings.len(),
                self.most_bindings
            )));
        }
        self.programs.push(program);
        Ok(Call { kernel: self.programs.len() - 1, bindings, cut })
    }
}

/// One run of a phase.
pub struct Run<'a, D: Driver> {
    pub device: &'a Device<D>,
    pub kernels: &'a [D::Kernel],
    pub settings: &'a FxHashMap<InputId, f64>,
    pub sizes: &'a Sizes,
    pub key: Key,
    /// For each dimension, the first position in view and how many are.
    pub in_view: Vec<(usize, usize)>,
    pub iterations: Vec<usize>,
    /// The first of an external function.
    pub failure: &'a mut Option<Failure>,
}

impl<D: Driver> Run<'_, D> {
    /// Launches a kernel, for this `range` of steps if it is a loop.
    fn call(&self, Call { kernel, bindings, cut }: &Call, range: [usize; 2]) {
        let time: usize = cut.time.saturating_mul(range[1] - range[0]);
        for first in (0..cut.groups).step_by(cut.at_once) {
            let arguments = |argument: Argument| match argument {
                Argument::Size(dim) => self.sizes[dim] as f64,
                Argument::Start(dim) => self.in_view[dim.index()].0 as f64,
                Argument::Extent(dim) => self.in_view[dim.index()].1 as f64,
                Argument::Iteration(id) => self.iterations[id] as f64,
                Argument::Key(stream, half) => self.key.stream(stream).words()[half].into(),
                Argument::Range(end) => range[end] as f64,
                Argument::FirstGroup => first as f64,
                Argument::Setting(input) => self.settings[&input],
                Argument::Number(bits) => f64::from_bits(bits),
                Argument::Word(_) => unreachable!("a plan's kernel has no such argument"),
            };
            let groups: usize = cut.at_once.min(cut.groups - first);
            self.device.launch(&self.kernels[*kernel], bindings, groups, time, &arguments);
        }
    }

    pub fn commands(&mut self, commands: &[Command]) {
        for command in commands {
            match command {
                Command::Call(call) => self.call(call, [0, 1]),
                Command::Persistent(header, call, most) => {
                    let steps = self.in_view[header.dim.index()].1.div_ceil(header.piece);
                    for first in (0..steps).step_by(*most) {
                        self.call(call, [first, steps.min(first.saturating_add(*most))]);
                    }
                }
                Command::RoundTrip(trip) => {
                    let Self { in_view, iterations, settings, failure, .. } = self;
                    let standing = Standing { in_view, iterations, settings };
                    trip.borrow_mut().run(self.device, &standing, failure);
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
