//! From a plan to launches and the memory that they need. Nothing here touches a device, so a forecast
//! runs it too.

pub mod pass;
pub mod product;
pub mod uses;

use std::sync::Arc;

use rustc_hash::FxHashSet;
use sumout_ir::{DimId, Graph, Op};
use sumout_plan::{Footprint, Hardware, Instruction, Loop, Plan, Region, Step, View, Work};

use self::pass::{Axis, Pass, Total, cells};
use self::product::Product;
use self::uses::{Spot, Uses, adds_in_place, crosses_threads, folded, looked_up, spot};
use crate::ssa::WIDTH;

/// Bindings start at multiples of this many cells.
pub const ALIGNMENT: usize = 64;
/// Data reach the device through a buffer of at most this many cells.
pub const LONGEST_UPLOAD: usize = 1 << 18;
/// Small work goes into one kernel until that has this many operations, beyond which compilers crawl.
const LONGEST_KERNEL: usize = 2000;
/// The terms of a sum that is worth another launch.
const LONG_SUM: usize = 256;
/// The most that a thread may do in a step of a chain that runs as one kernel.
const HEAVIEST_STEP: usize = 1 << 15;

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub operations: usize,
    /// Round all its loops.
    pub turns: usize,
    /// The operations in its text.
    pub code: usize,
}

impl std::ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            operations: self.operations.saturating_add(other.operations),
            turns: self.turns.saturating_add(other.turns),
            code: self.code.saturating_add(other.code),
        }
    }
}

impl Cost {
    pub fn times(self, count: usize) -> Self {
        Self {
            operations: self.operations.saturating_mul(count),
            turns: self.turns.saturating_mul(count),
            code: self.code,
        }
    }
}

/// What the work of one region takes of the scratch, which the next region takes anew.
#[derive(Default)]
pub struct Scratch {
    len: usize,
    longest: usize,
}

impl Scratch {
    pub fn take(&mut self, len: usize) -> usize {
        self.longest = self.longest.max(len);
        let end =
            self.len.saturating_add(len).saturating_add(ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        std::mem::replace(&mut self.len, end)
    }
}

/// Work on one cell at a time.
pub enum Chore {
    Clear(View, Vec<Axis>),
    /// Adds up partial results.
    Finish(Total),
    /// Copies out one factor.
    Pack(Arc<Product>, usize),
    /// Redoes each cell that is NaN so that zero wins.
    Mend(Arc<Product>),
    Unpack(Arc<Product>),
}

pub enum Task {
    Pass(Box<Pass>),
    /// With how many cells it has.
    Chore(Box<Chore>, usize),
}

pub struct Job {
    pub task: Task,
    pub groups: usize,
    pub cost: Cost,
}

pub enum Launch {
    /// Jobs that do not depend on each other, side by side.
    Wave(Vec<Job>),
    /// Small waves, one after another in one workgroup.
    Serial(Vec<Vec<Job>>),
    /// A loop inside one kernel. With several workgroups, each thread keeps to its own positions.
    Chain {
        header: Loop,
        waves: Vec<Vec<Job>>,
        groups: usize,
    },
    /// A loop on the host.
    Repeat(Loop, Vec<Launch>),
    Multiply(Arc<Product>),
}

pub struct Schedule {
    pub phases: Vec<Vec<Launch>>,
    /// Of each of the plan's buffers, in the arena. The scratch follows them.
    pub offsets: Vec<usize>,
    pub scratch: usize,
    pub len: usize,
    /// The longest stretch that one binding must cover.
    pub longest: usize,
}

/// Where in the plan something stands.
#[derive(Clone)]
pub struct Context<'a> {
    pub plan: &'a Plan,
    pub hardware: &'a Hardware,
    /// The loops around it, with the length of their pieces.
    pub loops: Vec<(DimId, usize)>,
    pub is_in_chain: bool,
}

fn cost_of<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> Cost {
    jobs.into_iter().fold(Cost::default(), |cost, job| cost + job.cost)
}

impl<'a> Context<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self {
            plan,
            hardware: plan.target.hardware().expect("the plan is for a GPU"),
            loops: Vec::new(),
            is_in_chain: false,
        }
    }

    pub fn inside(&self, header: &Loop) -> Self {
        Self { loops: [&self.loops[..], &[(header.dim, header.piece)]].concat(), ..self.clone() }
    }

    pub fn graph(&self) -> &'a Graph {
        &self.plan.graph
    }

    /// The most positions of `dim` that are in view, and at least 1.
    pub fn room(&self, dim: DimId) -> usize {
        self.loops
            .iter()
            .filter(|own| own.0 == dim)
            .fold(self.plan.shapes.capacity[dim], |room, own| room.min(own.1))
            .max(1)
    }

    pub fn volume(&self, dims: &[DimId]) -> usize {
        dims.iter().fold(1, |volume, &dim| volume.saturating_mul(self.room(dim)))
    }

    /// The positions of `dim` that are in view, if that never changes.
    pub fn fixed(&self, dim: DimId) -> Option<usize> {
        self.graph().fixed_size(dim).filter(|_| self.loops.iter().all(|own| own.0 != dim))
    }

    /// `turns` are those round a loop for one cell.
    fn chore(&self, chore: Chore, count: usize, turns: usize) -> Job {
        let each = Cost { operations: turns + 4, turns: turns + 2, code: 50 };
        let most = count.div_ceil(WIDTH).max(1);
        let wanted = if each.times(most).operations <= self.hardware.most_in_one_group {
            1
        } else {
            most.min(self.hardware.groups)
        };
        let groups =
            wanted.max(each.times(most).turns.div_ceil(self.hardware.most_turns / 4)).min(most);
        Job {
            task: Task::Chore(Box::new(chore), count),
            groups,
            cost: each.times(most.div_ceil(groups)),
        }
    }

    fn product(&self, region: &Region, scratch: &mut Scratch) -> Vec<Launch> {
        let product = Arc::new(Product::new(self, &region.instructions[0], scratch));
        let packs = [0, 1].map(|operand| {
            self.chore(Chore::Pack(product.clone(), operand), product.len(operand), 0)
        });
        let mending = if product.zero_wins { product.sides[2] } else { 0 };
        let mend = (product.zero_wins && product.parts > 1)
            .then(|| self.chore(Chore::Mend(product.clone()), product.len(2), mending));
        let unpack = self.chore(
            Chore::Unpack(product.clone()),
            cells(&product.axes[..3].concat()),
            if product.parts > 1 { product.parts } else { mending },
        );
        [Launch::Wave(packs.into()), Launch::Multiply(product)]
            .into_iter()
            .chain(mend.into_iter().chain([unpack]).map(|job| Launch::Wave(vec![job])))
            .collect()
    }

    /// The waves of jobs that run a region's instructions.
    fn region(
        &self,
        all: &[Instruction],
        dim: Option<DimId>,
        scratch: &mut Scratch,
    ) -> Vec<Vec<Job>> {
        let is_simple = self.is_in_chain
            || self.can_unroll(all, dim.as_slice())
            || self.operations(all, &[]) <= self.hardware.most_in_one_group;
        if is_simple {
            return self.waves(vec![self.pass(all.to_vec(), dim, scratch)]);
        }
        // Workgroups can share a long sum only if its readers wait for a later launch.
        let [early, late] = Uses::new(all)
            .stages(all, |instruction| self.volume(&folded(self.graph(), instruction)) >= LONG_SUM);
        let parts = Uses::new(&early).components(&early);
        let mut waves =
            self.waves(parts.into_iter().map(|part| self.pass(part, dim, scratch)).collect());
        if !late.is_empty() {
            waves.extend(self.region(&late, dim, scratch));
        }
        waves
    }

    /// What clears the targets of atomic scatters, the passes themselves, and what adds up their partial results.
    fn waves(&self, passes: Vec<Pass>) -> Vec<Vec<Job>> {
        let graph = self.graph();
        let mut clears = Vec::new();
        let mut finishes = Vec::new();
        for (instruction, total) in
            passes.iter().flat_map(|pass| pass.instructions.iter().zip(&pass.totals))
        {
            match total {
                Some(total) if total.partials.is_some() => finishes.push(self.chore(
                    Chore::Finish(total.clone()),
                    cells(&total.axes),
                    total.slots[0] * total.slots[1],
                )),
                None if crosses_threads(graph, instruction)
                    && !adds_in_place(graph, instruction) =>
                {
                    let axes = self.axes(instruction);
                    clears.push(self.chore(
                        Chore::Clear(instruction.out.clone(), axes.clone()),
                        cells(&axes),
                        0,
                    ));
                }
                _ => {}
            }
        }
        let jobs = passes
            .into_iter()
            .map(|pass| Job {
                groups: pass.groups[0] * pass.groups[1],
                cost: pass.cost,
                task: Task::Pass(Box::new(pass)),
            })
            .collect();
        [clears, jobs, finishes].into_iter().filter(|wave| !wave.is_empty()).collect()
    }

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
        let written: FxHashSet<Spot> =
            instructions().filter_map(|instruction| spot(&instruction.out)).collect();
        let keeps_apart = instructions().all(|instruction| {
            let strays = |(slot, view): (usize, &View)| {
                spot(view).is_some_and(|spot| written.contains(&spot))
                    && looked_up(graph, instruction, slot).has(dim)
            };
            instruction.work != Work::Product
                && !crosses_threads(graph, instruction)
                && !instruction.args.iter().enumerate().any(strays)
        });
        (keeps_apart && regions.iter().all(|region| region.dim == Some(dim))).then_some(dim)
    }
}

struct Scheduler {
    lives: Vec<(usize, usize)>,
    /// How many regions have been scheduled.
    regions: usize,
    scratch: Scratch,
}

impl Scheduler {
    fn note(&mut self, scratch: Scratch) {
        self.scratch = Scratch {
            len: self.scratch.len.max(scratch.len),
            longest: self.scratch.longest.max(scratch.longest),
        };
    }

    /// A loop whose threads never wait for each other, if it is one.
    fn independent_chain(&mut self, inside: &Context, header: &Loop) -> Option<Launch> {
        let context = Context { is_in_chain: true, ..inside.clone() };
        let mut scratch = Scratch::default();
        inside.independent_dim(header)?;
        let regions = header
            .body
            .iter()
            .filter_map(|step| if let Step::Region(region) = step { Some(region) } else { None });
        let waves: Vec<Vec<Job>> = regions
            .flat_map(|region| context.region(&region.instructions, region.dim, &mut scratch))
            .collect();
        let cost = cost_of(waves.iter().flatten());
        let groups = waves[0][0].groups;
        if cost.operations > HEAVIEST_STEP
            || cost.turns > inside.hardware.most_turns / 2
            || waves.iter().flatten().any(|job| job.groups != groups)
        {
            return None;
        }
        // Workgroups drift apart in time, so no two buffers of the loop may share memory.
        let span = (self.regions, self.regions + header.body.len() - 1);
        for life in self.lives.iter_mut().filter(|life| life.0 <= span.1 && span.0 <= life.1) {
            *life = (life.0.min(span.0), life.1.max(span.1));
        }
        self.regions += header.body.len();
        self.note(scratch);
        Some(Launch::Chain { header: Loop { body: Vec::new(), ..*header }, waves, groups })
    }

    fn repeat(&mut self, context: &Context, header: &Loop) -> Launch {
        let inside = context.inside(header);
        self.independent_chain(&inside, header).unwrap_or_else(|| {
            let (mut body, header) =
                (self.steps(&inside, &header.body), Loop { body: Vec::new(), ..*header });
            match &mut body[..] {
                [Launch::Serial(waves)] => {
                    Launch::Chain { header, waves: std::mem::take(waves), groups: 1 }
                }
                _ => Launch::Repeat(header, body),
            }
        })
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
                    .map(Launch::Wave)
                    .collect(),
            };
            self.regions += usize::from(matches!(step, Step::Region(_)));
            self.note(scratch);
            for launch in own {
                let is_small = |jobs: &[Job]| {
                    jobs.iter().all(|job| job.groups == 1)
                        && (jobs.len() == 1
                            || cost_of(jobs).operations <= 4 * context.hardware.most_in_one_group)
                };
                match (launch, launches.last_mut()) {
                    (Launch::Wave(jobs), last) if is_small(&jobs) => {
                        so_far = so_far + cost_of(&jobs);
                        match last {
                            Some(Launch::Serial(waves))
                                if so_far.code <= LONGEST_KERNEL
                                    && so_far.turns <= context.hardware.most_turns / 2 =>
                            {
                                waves.push(jobs)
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
        let phases =
            plan.phases.iter().map(|steps| scheduler.steps(&Context::new(plan), steps)).collect();
        let lens = || plan.buffers.iter().map(|buffer| buffer.layout.len);
        let (offsets, arena) = sumout_plan::pack_in_pools(
            &scheduler.lives.into_iter().zip(lens()).collect::<Vec<_>>(),
        );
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
    // A plan with a value too long to bind counts as too large, so that the planner looks for pieces.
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
