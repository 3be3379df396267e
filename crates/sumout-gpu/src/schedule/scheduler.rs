//! Walks a plan's steps and chooses their launches. A launch costs more than a small region does,
//! so small stages share a kernel, and a loop becomes one kernel where it can.
//!
//! ```text
//! small, small, large, loop { small }   →   serial [2], concurrent, persistent
//! ```

use sumout_ir::Op;
use sumout_plan::{Claim, Footprint, Loop, Plan, Region, Span, Step};

use super::context::Context;
use super::launch::{Job, Kernel, Launch, Persistent, cost_of};
use super::pages::{Address, Pages};
use super::persistent::Candidate;
use super::scratch::Scratch;
use super::unit::{LONGEST_KERNEL, Unit};
use super::wave::Wave;

/// What a driver may add to the allocations of a plan and of its inputs, in cells.
const PADDING: usize = 512;

pub struct Schedule {
    pub phases: Vec<Vec<Launch>>,
    pub pages: Pages,
    /// Of each of the plan's buffers.
    pub addresses: Vec<Address>,
    pub scratch: Address,
    scratch_len: usize,
}

struct Scheduler {
    /// How many regions have been scheduled.
    regions: usize,
    /// Runs of regions that are in progress together, so that their buffers cannot share memory.
    overlaps: Vec<Span>,
    scratch: Scratch,
}

impl Scheduler {
    /// Notes that the next `regions` run together, with `scratch`.
    fn advance(&mut self, regions: usize, scratch: Scratch) {
        if regions > 1 {
            self.overlaps.push(Span { first: self.regions, last: self.regions + regions - 1 });
        }
        self.regions += regions;
        self.scratch.len = self.scratch.len.max(scratch.len);
    }

    /// A buffer's life, with all of each run that it touches.
    fn extended(&self, life: Span) -> Span {
        let around = |region: usize| {
            let at: usize = self.overlaps.partition_point(|run| run.last < region);
            self.overlaps.get(at).filter(|run| run.first <= region)
        };
        Span {
            first: around(life.first).map_or(life.first, |run| run.first),
            last: around(life.last).map_or(life.last, |run| run.last),
        }
    }

    fn repeat(&mut self, context: &Context, header: &Loop) -> Launch {
        let inside: Context = context.inside(header);
        let mut trial: Self = Self { overlaps: Vec::new(), ..*self };
        let mut body: Vec<Launch> = trial.steps(&inside, &header.body);
        let time: usize = step_time(&inside, &body);
        if let Some(Candidate { kernel, scratch, .. }) =
            inside.independent_loop(header).filter(|candidate| candidate.time <= time)
        {
            // Workgroups drift apart in time.
            self.advance(header.body.len(), scratch);
            return Launch::Kernel(Kernel::Persistent(kernel));
        }
        self.regions = trial.regions;
        self.scratch = trial.scratch;
        self.overlaps.extend(trial.overlaps);
        let header: Loop = Loop { body: Vec::new(), ..*header };
        // One workgroup can wait for its own threads, so a small loop is persistent too.
        let [Launch::Kernel(Kernel::Serial(stages))] = &mut body[..] else {
            return Launch::HostLoop(header, body);
        };
        let stages: Vec<Vec<Job>> = std::mem::take(stages);
        let width: usize = context.width;
        Launch::Kernel(Kernel::Persistent(Persistent { header, stages, groups: 1, width }))
    }

    fn steps(&mut self, context: &Context, steps: &[Step]) -> Vec<Launch> {
        let mut launches: Vec<Launch> = Vec::new();
        let mut rest: &[Step] = steps;
        while let Some(step) = rest.first() {
            if let Step::Loop(header) = step {
                launches.push(self.repeat(context, header));
                rest = &rest[1..];
                continue;
            }
            if let Step::Region(region @ Region { call: Some(_), .. }) = step {
                self.advance(1, Scratch::default());
                launches.push(Launch::RoundTrip(Box::new(region.clone())));
                rest = &rest[1..];
                continue;
            }
            let mut wave: Wave = Wave::default();
            while let Some(unit) = Unit::first(context, rest)
                && wave.take(context, &unit)
            {
                rest = &rest[unit.regions()..];
            }
            self.advance(wave.regions, wave.scratch);
            for jobs in wave.stages {
                add_stage(context, &mut launches, jobs);
            }
        }
        launches
    }
}

/// A small stage joins the small ones before it, while their kernel has room.
fn add_stage(context: &Context, launches: &mut Vec<Launch>, jobs: Vec<Job>) {
    if !context.is_small(&jobs) {
        return launches.push(Launch::Kernel(Kernel::Concurrent(jobs)));
    }
    if let Some(Launch::Kernel(Kernel::Serial(stages))) = launches.last_mut() {
        let cost = cost_of(stages.iter().flatten().chain(&jobs));
        if cost.code <= LONGEST_KERNEL && context.ends_in_time(cost) {
            return stages.push(jobs);
        }
    }
    launches.push(Launch::Kernel(Kernel::Serial(vec![jobs])));
}

/// How long one step of a loop with these launches takes. It has no inner loop.
fn step_time(context: &Context, body: &[Launch]) -> usize {
    let launch: usize = match body {
        [Launch::Kernel(Kernel::Serial(_))] => 0,
        _ => context.hardware.launch_cost,
    };
    let own = |launch: &Launch| match launch {
        Launch::Kernel(Kernel::Concurrent(jobs)) => context.stage_time(jobs),
        Launch::Kernel(kernel) => cost_of(kernel.stages().iter().flatten()).operations,
        Launch::HostLoop(..) | Launch::RoundTrip(_) => usize::MAX,
    };
    body.iter().map(own).fold(launch * body.len(), usize::saturating_add)
}

impl Schedule {
    pub fn new(plan: &Plan) -> Self {
        let mut scheduler: Scheduler =
            Scheduler { regions: 0, overlaps: Vec::new(), scratch: Scratch::default() };
        let mut phases = Vec::new();
        for steps in &plan.phases {
            phases.push(scheduler.steps(&Context::new(plan), steps));
        }
        let lens = || plan.buffers.iter().map(|buffer| buffer.layout.len);
        let lives = plan.buffers.iter().map(|buffer| scheduler.extended(buffer.life));
        let claims: Vec<Claim> = lives.zip(lens()).map(|(life, len)| Claim { life, len }).collect();
        let longest: usize = Context::new(plan).hardware.longest_binding;
        let (mut pages, addresses) = Pages::pack(&claims, longest);
        let scratch_len: usize = scheduler.scratch.len;
        let scratch: Address = pages.append(scratch_len, longest);
        Self { phases, pages, addresses, scratch, scratch_len }
    }

    /// The most elements that any one random node has.
    pub fn most_draws(plan: &Plan) -> usize {
        let nodes = plan
            .regions()
            .flat_map(|region| &region.instructions)
            .map(|instruction| &plan.graph[instruction.node]);
        nodes
            .filter(|node| matches!(node.op, Op::Random(..)))
            .map(|node| plan.shapes.capacity.count(&node.dims))
            .max()
            .unwrap_or(0)
    }
}

/// What a plan takes on the device besides its inputs.
pub fn footprint(plan: &Plan) -> Footprint {
    let schedule = Schedule::new(plan);
    let hardware = Context::new(plan).hardware;
    let mut arena: usize = schedule.pages.total().saturating_sub(schedule.scratch_len);
    // A plan with a value too long to bind counts as too large, so that the planner looks for
    // pieces.
    if schedule.pages.longest() > hardware.longest_binding {
        arena = arena.max(hardware.most_bytes / plan.target.bytes(1));
    }
    Footprint { arena, scratch: schedule.scratch_len.saturating_add(PADDING) }
}
