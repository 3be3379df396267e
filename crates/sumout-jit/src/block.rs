//! Short regions as straight code, with every dimension unrolled. A *block* is a run of such
//! regions and of the scans that are made of them, and is one function.
//!
//! ```text
//! loop days: region: v = a + b * state      →   r = state; for day { r = a[day] + b * r }
//!            region: state = Copy(v)
//! ```

use std::ops::Range;

use rustc_hash::FxHashSet;
use sumout_ir::DimId;
use sumout_plan::{LANES, Loop, Region, Step};
use sumout_ssa::{BinOp, Program, Val};

use crate::emit::{Axis, Emitter, OpenLoop, OwnLoop, Passed, Unrolling};
use crate::operation::{Action, Operation, Storage, operations_of};
use crate::setting::Setting;

/// The most machine instructions of one block, by estimate. More would take megabytes to generate.
pub const LARGEST_BLOCK: usize = 6000;

/// The most instructions of the plan in one block, for the same reason.
const MOST_INSTRUCTIONS: usize = 1500;

/// The same for a scan's region that is cut into pieces, whose code must fit that of a plan.
const MOST_INSTRUCTIONS_IN_PIECES: usize = 20_000;

/// How many instructions of the plan each of those pieces has.
const PIECE: usize = 500;

/// Outside a scan, code runs once a step, so a loop is better than more copies of an operation.
const MOST_COPIES: usize = 32;

/// In a scan, a shorter state is kept element by element, as its inputs lie.
const SHORTEST_VECTOR_STATE: usize = 8;

/// From this cost on, an operation repays packing a few elements into a vector.
const COSTLY: usize = 10;

/// An operation, and the dimension along which it takes vectors, if any.
struct Unrolled<'a> {
    operation: Operation<'a>,
    vector: Option<DimId>,
    /// About how many machine instructions it takes.
    cost: usize,
}

/// A region that can be straight code.
pub struct ShortRegion<'a>(Vec<Unrolled<'a>>);

/// A step of a plan that can be part of a block.
pub struct ShortStep<'a> {
    /// The loop, if it is a scan.
    pub scan: Option<&'a Loop>,
    pub regions: Vec<ShortRegion<'a>>,
}

impl<'a> ShortStep<'a> {
    pub fn new(setting: &Setting<'a>, step: &'a Step) -> Option<Self> {
        let header: &Loop = match step {
            Step::Region(region) => {
                let regions: Vec<ShortRegion> = vec![ShortRegion::new(setting, region, false)?];
                return Some(Self { scan: None, regions });
            }
            Step::Loop(header) => header,
        };
        if header.piece != 1 {
            return None;
        }
        let inside: Setting = setting.inside(header);
        let mut short = Self { scan: Some(header), regions: Vec::new() };
        for step in &header.body {
            let Step::Region(region) = step else { return None };
            short.regions.push(ShortRegion::new(&inside, region, true)?);
            if short.cost() > LARGEST_BLOCK {
                return None;
            }
        }
        Some(short)
    }

    /// How much of [`LARGEST_BLOCK`] it takes.
    pub fn cost(&self) -> usize {
        let instructions: usize = self.regions.iter().map(|region| region.0.len()).sum();
        let code: usize = self.regions.iter().flat_map(ShortRegion::costs).sum();
        code.max(instructions * (LARGEST_BLOCK / MOST_INSTRUCTIONS))
    }
}

impl<'a> ShortRegion<'a> {
    fn new(setting: &Setting<'a>, region: &Region, is_in_scan: bool) -> Option<Self> {
        let is_brief: bool = region.instructions.len() <= MOST_INSTRUCTIONS;
        is_brief
            .then(|| Self::unrolled(setting, region, is_in_scan))?
            .filter(|own| !own.is_too_costly())
    }

    /// That of a scan, which may need several functions. Wide operations are left to kernels.
    pub fn of_any_cost(setting: &Setting<'a>, region: &Region) -> Option<Self> {
        let is_brief: bool = region.instructions.len() <= MOST_INSTRUCTIONS_IN_PIECES;
        let short: Self = is_brief.then(|| Self::unrolled(setting, region, true))??;
        let is_small: bool = short.costs().all(|cost| cost <= MOST_COPIES);
        is_small.then_some(short)
    }

    pub fn is_too_costly(&self) -> bool {
        self.0.len() > MOST_INSTRUCTIONS || self.costs().sum::<usize>() > LARGEST_BLOCK
    }

    fn unrolled(setting: &Setting<'a>, region: &Region, is_in_scan: bool) -> Option<Self> {
        let positions: usize = region.dim.map_or(1, |dim| setting.capacity(dim));
        // Threads would share it.
        let is_long: bool = positions > region.persistent.unwrap_or(region.chunk);
        if is_long || region.slab.is_some() {
            return None;
        }
        let mut unrolled: Vec<Unrolled> = Vec::new();
        for operation in operations_of(setting.plan, region)? {
            let vector: Option<DimId> = region.dim.filter(|&dim| {
                let shortest: usize = match (is_in_scan, operation.cost() >= COSTLY) {
                    (true, false) => SHORTEST_VECTOR_STATE,
                    (true, true) => 3,
                    (false, _) => 2,
                };
                positions >= shortest && operation.has_vectors_along(dim)
            });
            let copies: usize = copies(setting, &operation, vector);
            if !can_unroll(setting, &operation) || (copies > MOST_COPIES && !is_in_scan) {
                return None;
            }
            let cost: usize = copies.saturating_mul(operation.cost()).min(LARGEST_BLOCK + 1);
            unrolled.push(Unrolled { operation, vector, cost });
        }
        Some(Self(unrolled))
    }

    /// About how many machine instructions each of its instructions takes.
    pub fn costs(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|unrolled| unrolled.cost)
    }

    fn operations(&self) -> impl Iterator<Item = &Operation<'a>> {
        self.0.iter().map(|unrolled| &unrolled.operation)
    }
}

/// How many times the code of one element or vector is repeated.
fn copies(setting: &Setting, operation: &Operation, vector: Option<DimId>) -> usize {
    let along = |&dim: &DimId| match Some(dim) == vector {
        true => setting.capacity(dim).div_ceil(setting.lanes()),
        false => setting.capacity(dim),
    };
    let terms: usize = operation.loop_dims().iter().map(along).fold(1, usize::saturating_mul);
    let Action::Scatter(into) = operation.action else { return terms };
    let out = operation.instruction.out.layout.dims();
    let cleared = out.filter(|&dim| into.contains(&dim) || operation.loop_dims().has(dim));
    terms.max(cleared.map(|dim| setting.capacity(dim)).fold(1, usize::saturating_mul))
}

/// Whether `operation` may be computed up to the capacity of each of its dimensions.
fn can_unroll(setting: &Setting, operation: &Operation) -> bool {
    let dims: &[DimId] = operation.loop_dims();
    let is_fixed = |&dim: &DimId| setting.graph().fixed_size(dim).is_some();
    let is_one_padded_row: bool = matches!(*dims, [dim] if setting.capacity(dim) <= LANES);
    // An input keeps what lies beyond its size, and a scatter adds to it without clearing it.
    let may_write: bool = match (operation.out, operation.action) {
        (Storage::Input(_), Action::Scatter(_)) => false,
        (Storage::Input(_), _) => is_one_padded_row || dims.iter().all(is_fixed),
        _ => true,
    };
    // Only the kernels know the runs of sorted rows.
    let index: Option<Storage> =
        setting.plan.grouping.as_ref().map(|own| Storage::Input(own.index));
    may_write
        && operation.args.iter().all(|&arg| Some(arg) != index)
        && operation.counts_in_words(setting.plan)
        && dims.iter().all(|&dim| !setting.narrows(dim) && setting.capacity(dim) > 0)
}

/// The program of `steps`, whose first region has the number `first_region` in the plan.
pub fn program(setting: &Setting, steps: &[ShortStep], first_region: usize) -> Program {
    let mut emitter: Emitter = Emitter::new(setting);
    let mut first: usize = first_region;
    for run in steps.chunk_by(|a, b| a.scan.is_none() && b.scan.is_none()) {
        let regions: Vec<&ShortRegion> = run.iter().flat_map(|step| &step.regions).collect();
        let numbers: Range<usize> = first..first + regions.len();
        first = numbers.end;
        emitter.cells.unstored = local_buffers(setting, &regions, numbers);
        match run[0].scan {
            Some(header) => scan(&mut emitter, header, &regions),
            None => straight(&mut emitter, &regions),
        }
    }
    emitter.finish()
}

/// The values that `operations` reach by an address that is known only as the code runs.
fn in_memory<'a>(operations: impl Iterator<Item = &'a Operation<'a>>) -> FxHashSet<Storage> {
    let mut storages: FxHashSet<Storage> = FxHashSet::default();
    for operation in operations {
        match operation.action {
            Action::Gather(_) => _ = storages.insert(operation.args[0]),
            Action::Scatter(_) => _ = storages.insert(operation.out),
            _ => {}
        }
        let views = operation.instruction.args.iter().chain([&operation.instruction.out]);
        let operands = views.zip(operation.args.iter().chain([&operation.out]));
        let moved = operands.filter(|(view, _)| !view.windows.is_empty());
        storages.extend(moved.map(|(_, &storage)| storage));
    }
    storages
}

/// The buffers that only `regions` use, which have these `numbers`, and that registers can hold.
fn local_buffers(
    setting: &Setting,
    regions: &[&ShortRegion],
    numbers: Range<usize>,
) -> FxHashSet<Storage> {
    let operations = || regions.iter().flat_map(|region| region.operations());
    let in_memory: FxHashSet<Storage> = in_memory(operations());
    let is_local = |storage: &Storage| {
        let Storage::Buffer(buffer) = *storage else { return false };
        let life = setting.plan.buffers[buffer].life;
        numbers.contains(&life.first) && numbers.contains(&life.last)
    };
    let written = operations().map(|operation| operation.out);
    written.filter(is_local).filter(|storage| !in_memory.contains(storage)).collect()
}

fn scan(emitter: &mut Emitter, header: &Loop, regions: &[&ShortRegion]) {
    let forget = |emitter: &mut Emitter| {
        emitter.cells.forget();
        emitter.builder.new_epoch();
    };
    forget(emitter);
    let zero: Val = emitter.builder.offset(0);
    let steps: Val = emitter.extent(header.dim);
    let open: OpenLoop = emitter.open_loop(zero, steps, 1);
    let mut iteration: Val = open.counter;
    if header.backwards {
        let last: Val = emitter.last_of(steps);
        iteration = emitter.builder.bin_op(BinOp::Sub, last, iteration);
    }
    emitter.own_loop = Some(OwnLoop { id: header.id, dim: header.dim, iteration });
    let written = regions.iter().flat_map(|region| region.operations()).map(|own| own.out);
    emitter.cells.changing = Some(written.collect());
    emitter.cells.carry_states();

    straight(emitter, regions);

    let passed: Vec<Passed> = emitter.cells.pass_states(&mut emitter.builder);
    emitter.close_loop(open, &passed);
    emitter.cells.changing = None;
    emitter.own_loop = None;
    forget(emitter);
}

fn straight(emitter: &mut Emitter, regions: &[&ShortRegion]) {
    for region in regions {
        write_out(emitter, &region.0, &in_memory(region.operations()));
    }
}

/// The program of each piece of `region`. What a later piece reads waits in the scratch.
pub fn pieces(setting: &Setting, region: &ShortRegion) -> impl Iterator<Item = Program> {
    region.0.chunks(PIECE).enumerate().map(|(number, piece)| {
        let mut stored: FxHashSet<Storage> = in_memory(region.operations());
        stored.extend(region.operations().skip((number + 1) * PIECE).flat_map(Operation::reads));
        let mut emitter: Emitter = Emitter::new(setting);
        write_out(&mut emitter, piece, &stored);
        emitter.finish()
    })
}

/// Writes some operations of one region. Of their tiles, only those that are `stored` need memory.
fn write_out(emitter: &mut Emitter, operations: &[Unrolled], stored: &FxHashSet<Storage>) {
    let tiles = operations.iter().map(|unrolled| unrolled.operation.out);
    let unstored = tiles.filter(|out| matches!(out, Storage::Tile(_)) && !stored.contains(out));
    emitter.cells.unstored.extend(unstored);
    for Unrolled { operation, vector, .. } in operations {
        let mut unrolling: Unrolling = Unrolling::default();
        for &dim in operation.loop_dims().iter() {
            let len: usize = emitter.setting.capacity(dim);
            let axis = Axis { dim, len, inside: Some(emitter.size(dim)) };
            match Some(dim) == *vector {
                true => unrolling.vector = Some(axis),
                false => unrolling.others.push(axis),
            }
        }
        emitter.operation(operation, &unrolling);
    }
    emitter.cells.forget_tiles();
}
