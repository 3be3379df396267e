//! Walks a plan's steps and chooses their launches. A launch costs more than a small region does,
//! so small stages share a kernel, and a loop becomes one kernel where it can.
//!
//! ```text
//! small, small, large, loop { small }   →   serial [2], concurrent, persistent
//! ```

use rustc_hash::FxHashSet;
use sumout_ir::{DimId, Op};
use sumout_plan::{Claim, Footprint, Loop, Plan, Region, Span, Step, View, Work};

use super::context::Context;
use super::cost::Cost;
use super::launch::{Job, Launch, cost_of};
use super::scratch::{ALIGNMENT, Scratch};
use super::uses::{Location, crosses_threads, location, looked_up};

/// Data reach the device through a buffer of at most this many cells.
pub const LONGEST_UPLOAD: usize = 1 << 18;
/// Small work goes into one kernel until that has this many operations, beyond which it compiles
/// slowly.
const LONGEST_KERNEL: usize = 2000;
/// The most that a thread may do in one step of a persistent loop.
const HEAVIEST_STEP: usize = 1 << 15;

pub struct Schedule {
    pub phases: Vec<Vec<Launch>>,
    /// Of each of the plan's buffers, in the arena. The scratch follows them.
    pub offsets: Vec<usize>,
    pub scratch: usize,
    pub len: usize,
    /// The longest span that one binding must cover.
    pub longest: usize,
}

impl Context<'_> {
    /// The dimension of all the regions of a loop, if no position of it needs any other.
    fn independent_dim(&self, header: &Loop) -> Option<DimId> {
        let regions: Vec<&Region> = header
            .body
            .iter()
            .map(|step| if let Step::Region(region) = step { Some(region) } else { None })
            .collect::<Option<_>>()?;
        let dim = regions.first()?.dim.filter(|&dim| dim != header.dim)?;
        let graph = self.graph();
        let instructions = || regions.iter().flat_map(|region| &region.instructions);
        let written: FxHashSet<Location> =
            instructions().filter_map(|instruction| location(&instruction.out)).collect();
        let keeps_apart = instructions().all(|instruction| {
            let reads_across = |(slot, view): (usize, &View)| {
                location(view).is_some_and(|location| written.contains(&location))
                    && looked_up(graph, instruction, slot).has(dim)
            };
            instruction.work != Work::Product
                && !crosses_threads(graph, instruction)
                && !instruction.args.iter().enumerate().any(reads_across)
        });
        (keeps_apart && regions.iter().all(|region| region.dim == Some(dim))).then_some(dim)
    }
}

struct Scheduler {
    /// For each buffer, the first and the last region that it lives through.
    lives: Vec<Span>,
    /// How many regions have been scheduled.
    regions: usize,
    scratch: Scratch,
}

impl Scheduler {
    /// Makes the scratch large enough for one more region.
    fn reserve(&mut self, scratch: Scratch) {
        self.scratch = Scratch {
            len: self.scratch.len.max(scratch.len),
            longest: self.scratch.longest.max(scratch.longest),
        };
    }

    /// A loop whose threads never wait for each other, if it is one.
    fn independent_loop(&mut self, inside: &Context, header: &Loop) -> Option<Launch> {
        let context = Context { is_in_persistent_loop: true, ..inside.clone() };
        let mut scratch = Scratch::default();
        inside.independent_dim(header)?;
        let regions = header
            .body
            .iter()
            .filter_map(|step| if let Step::Region(region) = step { Some(region) } else { None });
        let mut stages: Vec<Vec<Job>> = Vec::new();
        for region in regions {
            stages.extend(context.region(&region.instructions, region.dim, &mut scratch));
        }
        let cost = cost_of(stages.iter().flatten());
        let groups = stages[0][0].groups;
        if cost.operations > HEAVIEST_STEP
            || cost.iterations > inside.hardware.most_turns / 2
            || stages.iter().flatten().any(|job| job.groups != groups)
        {
            return None;
        }
        // Workgroups drift apart in time, so no two buffers of the loop may share memory.
        let first = self.regions;
        let last = first + header.body.len() - 1;
        for life in &mut self.lives {
            if life.first <= last && first <= life.last {
                life.first = first.min(life.first);
                life.last = last.max(life.last);
            }
        }
        self.regions += header.body.len();
        self.reserve(scratch);
        Some(Launch::Persistent { header: Loop { body: Vec::new(), ..*header }, stages, groups })
    }

    fn repeat(&mut self, context: &Context, header: &Loop) -> Launch {
        let inside = context.inside(header);
        if let Some(launch) = self.independent_loop(&inside, header) {
            return launch;
        }
        let mut body = self.steps(&inside, &header.body);
        let header = Loop { body: Vec::new(), ..*header };
        match &mut body[..] {
            // One workgroup can wait for its own threads, so a small loop is persistent too.
            [Launch::Serial(stages)] => {
                Launch::Persistent { header, stages: std::mem::take(stages), groups: 1 }
            }
            _ => Launch::HostLoop(header, body),
        }
    }

    fn steps(&mut self, context: &Context, steps: &[Step]) -> Vec<Launch> {
        let mut launches = Vec::new();
        let mut so_far = Cost::default();
        for step in steps {
            let mut scratch = Scratch::default();
            let own = match step {
                Step::Loop(header) => vec![self.repeat(context, header)],
                Step::Region(region) if region.instructions[0].work == Work::Product => {
                    context.product(region, &mut scratch)
                }
                Step::Region(region) => context
                    .region(&region.instructions, region.dim, &mut scratch)
                    .into_iter()
                    .map(Launch::Concurrent)
                    .collect(),
            };
            self.regions += usize::from(matches!(step, Step::Region(_)));
            self.reserve(scratch);
            for launch in own {
                let is_small = |jobs: &[Job]| {
                    jobs.iter().all(|job| job.groups == 1)
                        && (jobs.len() == 1
                            || cost_of(jobs).operations <= 4 * context.hardware.most_in_one_group)
                };
                match (launch, launches.last_mut()) {
                    (Launch::Concurrent(jobs), last) if is_small(&jobs) => {
                        so_far = so_far + cost_of(&jobs);
                        match last {
                            Some(Launch::Serial(stages))
                                if so_far.code <= LONGEST_KERNEL
                                    && so_far.iterations <= context.hardware.most_turns / 2 =>
                            {
                                stages.push(jobs)
                            }
                            _ => {
                                so_far = cost_of(&jobs);
                                launches.push(Launch::Serial(vec![jobs]));
                            }
                        }
                    }
                    (launch, _) => launches.push(launch),
                }
            }
        }
        launches
    }
}

impl Schedule {
    pub fn new(plan: &Plan) -> Self {
        let mut scheduler = Scheduler {
            lives: plan.buffers.iter().map(|buffer| buffer.life).collect(),
            regions: 0,
            scratch: Scratch::default(),
        };
        let mut phases = Vec::new();
        for steps in &plan.phases {
            phases.push(scheduler.steps(&Context::new(plan), steps));
        }
        let lens = || plan.buffers.iter().map(|buffer| buffer.layout.len);
        let claims: Vec<Claim> =
            scheduler.lives.iter().zip(lens()).map(|(&life, len)| Claim { life, len }).collect();
        let (offsets, arena) = sumout_plan::pack_in_pools(&claims);
        let scratch = arena.saturating_add(ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        let own = scheduler.scratch;
        Self {
            phases,
            offsets,
            scratch,
            len: scratch.saturating_add(own.len).max(ALIGNMENT),
            longest: lens().fold(own.longest, usize::max),
        }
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
    let longest_input = plan
        .graph
        .input_ids()
        .map(|input| plan.shapes.layout(&plan.graph.input(input).order).len)
        .max()
        .unwrap_or(0);
    // A plan with a value too long to bind counts as too large, so that the planner looks for
    // pieces.
    let arena = if schedule.longest.saturating_add(ALIGNMENT) > hardware.longest_binding {
        schedule.scratch.max(hardware.most_bytes / plan.target.bytes(1))
    } else {
        schedule.scratch
    };
    // Each allocation is padded, by as much as CUDA's 512 bytes.
    Footprint {
        arena,
        scratch: (schedule.len - schedule.scratch)
            .saturating_add(longest_input.min(LONGEST_UPLOAD) + 8 * ALIGNMENT),
    }
}
