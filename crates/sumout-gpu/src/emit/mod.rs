//! Writes the kernels of a schedule.

mod chores;
mod instruction;
mod pass;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, InputId, Role, Ty};
use sumout_plan::{Loop, Place, View};

use crate::schedule::pass::Axis;
use crate::schedule::{ALIGNMENT, Context, Job, Schedule, Task};
use crate::ssa::{Argument, Builder, Kind, Memory, Program, Statement, Two, Val};

/// A stretch of one allocation on the device, in cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub allocation: usize,
    pub start: usize,
    pub len: usize,
}

/// Where a plan's values lie.
pub struct Addresses<'a> {
    pub schedule: &'a Schedule,
    pub arena: usize,
    pub input: &'a dyn Fn(InputId) -> Span,
    pub allocation_len: &'a dyn Fn(usize) -> usize,
}

/// A kernel before it is compiled.
pub struct Source {
    pub program: Program,
    pub bindings: Vec<Span>,
    pub groups: usize,
    /// The most turns that a thread takes round all loops; for a chain, in one step.
    pub turns: usize,
}

/// Where a loop inside the kernel stands.
#[derive(Clone, Copy)]
struct Position {
    header: (usize, DimId),
    turn: Val,
    start: Val,
    extent: Val,
}

pub struct Emitter<'a> {
    b: Builder,
    context: Context<'a>,
    addresses: &'a Addresses<'a>,
    bindings: Vec<Span>,
    chain: Option<Position>,
    /// The position in view that each dimension is at.
    at: FxHashMap<DimId, Val>,
}

fn kind(ty: Ty) -> Kind {
    if ty == Ty::Index { Kind::Word } else { Kind::Float }
}

impl<'a> Emitter<'a> {
    pub fn new(context: &Context<'a>, addresses: &'a Addresses) -> Self {
        let b = Builder::new(
            context.plan.target.precision == sumout_ir::Precision::F64,
            context.hardware.has_exact_math,
        );
        Self {
            b,
            context: context.clone(),
            addresses,
            bindings: Vec::new(),
            chain: None,
            at: FxHashMap::default(),
        }
    }

    fn finish(self, groups: usize) -> Source {
        Source { turns: self.b.turns, program: self.b.finish(), bindings: self.bindings, groups }
    }

    fn when(&mut self, condition: Val, body: impl FnOnce(&mut Self)) {
        if self.b.as_bool(condition) == Some(true) {
            return body(self);
        }
        self.b.open_branch();
        body(self);
        let body = self.b.close();
        self.b.push(Statement::If(condition, body));
    }

    /// A loop from `start` to below `end`, which is at most `room`.
    fn for_range(
        &mut self,
        [start, end]: [Val; 2],
        step: usize,
        room: usize,
        body: impl FnOnce(&mut Self, Val),
    ) {
        if room <= step {
            let is_inside = self.b.two(Two::Less, start, end);
            let counter = self.b.with(Two::Min, start, room.saturating_sub(1) as f64);
            // Loads move out of branches, so the position must be valid outside too.
            return self.when(is_inside, |this| body(this, counter));
        }
        let step_val = self.b.word(step);
        let counter = self.b.open_loop(room.div_ceil(step));
        body(self, counter);
        let body = self.b.close();
        self.b.push(Statement::For { counter, start, end, step: step_val, body });
    }

    /// `combine` of `start` and each `term` below `end`, which is at most `room`.
    fn fold_range(
        &mut self,
        start: Val,
        end: Val,
        room: usize,
        combine: sumout_ir::Binary,
        term: impl FnOnce(&mut Self, Val) -> Val,
    ) -> Val {
        let total = self.b.private(Kind::Float, 1);
        let zero = self.b.word(0);
        self.b.store(total, zero, start);
        self.for_range([zero, end], 1, room, |this, at| {
            let term = term(this, at);
            this.update((total, zero), combine, term);
        });
        self.b.load(total, zero, Kind::Float, false)
    }

    fn update(&mut self, (memory, index): (Memory, Val), combine: sumout_ir::Binary, term: Val) {
        let before = self.b.load(memory, index, Kind::Float, false);
        let after = self.b.binary(combine, before, term);
        self.b.store(memory, index, after);
    }

    fn size(&mut self, dim: DimId) -> Val {
        match self.context.graph().fixed_size(dim) {
            Some(size) => self.b.word(size),
            None => self.b.argument(Argument::Size(self.context.graph().root(dim))),
        }
    }

    /// The first position of `dim` that is in view, and how many are.
    fn in_view(&mut self, dim: DimId) -> (Val, Val) {
        match self.chain.filter(|chain| chain.header.1 == dim) {
            Some(chain) => (chain.start, chain.extent),
            None if self.context.loops.iter().any(|own| own.0 == dim) => {
                (self.b.argument(Argument::Start(dim)), self.b.argument(Argument::Extent(dim)))
            }
            None => (self.b.word(0), self.size(dim)),
        }
    }

    fn extent(&mut self, axis: Axis) -> Val {
        if axis.is_whole { self.size(axis.dim) } else { self.in_view(axis.dim).1 }
    }

    /// The last of `count` positions, or 0 if there are none.
    fn last(&mut self, count: Val) -> Val {
        let some = self.b.with(Two::Max, count, 1.0);
        self.b.with(Two::Sub, some, 1.0)
    }

    /// The binding that covers `span`, and where that starts in it.
    fn bind(&mut self, span: Span, is_atomic: bool) -> (usize, Val) {
        let covers = |(own, &atomic): (&Span, &bool)| {
            atomic == is_atomic
                && own.allocation == span.allocation
                && own.start <= span.start
                && span.start + span.len <= own.start + own.len
        };
        let at =
            self.bindings.iter().zip(&self.b.program.bindings).position(covers).unwrap_or_else(
                || {
                    let all = (self.addresses.allocation_len)(span.allocation);
                    let longest = self.context.hardware.longest_binding;
                    let start = if span.start + span.len <= longest {
                        0
                    } else {
                        span.start / ALIGNMENT * ALIGNMENT
                    };
                    self.bindings.push(Span { start, len: longest.min(all - start), ..span });
                    self.b.program.bindings.push(is_atomic);
                    self.bindings.len() - 1
                },
            );
        (at, self.b.word(span.start - self.bindings[at].start))
    }

    /// Cell `index` of the `len` that start at `start` in scratch.
    fn scratch(&mut self, start: usize, len: usize, index: Val) -> (Memory, Val) {
        let (binding, base) = self.bind(
            Span {
                allocation: self.addresses.arena,
                start: self.addresses.schedule.scratch + start,
                len,
            },
            false,
        );
        (Memory::Binding(binding), self.b.two(Two::Add, base, index))
    }

    /// The binding and the cell of a view at `positions`; 0 along the dimensions that those lack.
    fn locate(&mut self, view: &View, positions: &[(DimId, Val)], is_atomic: bool) -> (usize, Val) {
        let span = match view.place {
            Place::Input(input) => (self.addresses.input)(input),
            Place::Buffer(buffer) => Span {
                allocation: self.addresses.arena,
                start: self.addresses.schedule.offsets[buffer],
                len: view.layout.len,
            },
            Place::Const(_) | Place::Tile(_) => {
                unreachable!("{:?} is not in global memory", view.place)
            }
        };
        let (binding, mut index) = self.bind(span, is_atomic);
        for window in &view.windows {
            let turn = self.chain.filter(|chain| chain.header.0 == window.loop_id).map_or_else(
                || self.b.argument(Argument::Turn(window.loop_id)),
                |chain| chain.turn,
            );
            index = self.b.step(index, turn, window.advance * view.layout.stride(window.dim));
        }
        // Constants go first, so that they fold.
        let mut positions = positions.to_vec();
        positions.sort_by_key(|&(_, position)| (self.b.as_word(position).is_none(), position.0));
        (
            binding,
            positions.into_iter().fold(index, |index, (dim, position)| {
                self.b.step(index, position, view.layout.stride(dim))
            }),
        )
    }

    fn cell(&mut self, view: &View, positions: &[(DimId, Val)]) -> (Memory, Val) {
        let (binding, index) = self.locate(view, positions, false);
        (Memory::Binding(binding), index)
    }

    fn read(&mut self, view: &View, positions: &[(DimId, Val)], is_steady: bool) -> Val {
        match view.place {
            Place::Const(position) if view.ty == Ty::Index => self.b.word(position as usize),
            Place::Const(number) => self.b.float(number),
            Place::Input(input) if self.context.graph().input(input).role == Role::Setting => {
                self.b.argument(Argument::Setting(input))
            }
            _ => {
                let (memory, index) = self.cell(view, positions);
                self.b.load(memory, index, kind(view.ty), is_steady)
            }
        }
    }

    /// The number of the cell at `positions` among those of `axes`.
    fn flatten(&mut self, axes: &[Axis], positions: &[(DimId, Val)]) -> Val {
        let mut index = self.b.word(0);
        let mut stride = 1;
        for axis in axes.iter().rev() {
            let position =
                positions.iter().find(|own| own.0 == axis.dim).expect("each axis has a position").1;
            index = self.b.step(index, position, stride);
            stride = stride * axis.room;
        }
        index
    }

    /// The positions of cell `number` of `axes`, clamped into view, and whether it is in view.
    fn unflatten(&mut self, axes: &[Axis], number: Val) -> (Vec<(DimId, Val)>, Val) {
        let mut rest = number;
        let mut positions = Vec::new();
        let mut is_inside = self.b.flag(true);
        for (at, &axis) in axes.iter().enumerate().rev() {
            let position =
                if at == 0 { rest } else { self.b.with(Two::Rem, rest, axis.room as f64) };
            let extent = self.extent(axis);
            let fits = self.b.two(Two::Less, position, extent);
            let last = self.last(extent);
            positions.push((axis.dim, self.b.two(Two::Min, position, last)));
            rest = self.b.with(Two::Div, rest, axis.room as f64);
            is_inside = self.b.two(Two::And, is_inside, fits);
        }
        (positions, is_inside)
    }

    fn job(&mut self, job: &Job, group: Val) {
        self.b.new_epoch();
        match &job.task {
            Task::Pass(pass) => self.pass(pass, group),
            Task::Chore(chore, count) => self.chore(chore, *count, job.groups, group),
        }
    }

    pub fn wave(mut self, jobs: &[Job]) -> Source {
        let group = self.b.group();
        let mut first = 0;
        let mut turns = 0;
        for job in jobs {
            // Below the first, the difference wraps round to a large number.
            self.b.new_epoch();
            let own = self.b.with(Two::Sub, group, first as f64);
            let is_own = self.b.with(Two::Less, own, job.groups as f64);
            self.when(is_own, |this| this.job(job, own));
            // Software devices run both sides of a branch, but leave each loop on the other after one turn.
            first = first + job.groups;
            turns = std::mem::take(&mut self.b.turns).max(turns);
        }
        Source { turns, ..self.finish(first) }
    }

    fn one_after_another(&mut self, waves: &[Vec<Job>], groups: usize) {
        let group = if groups == 1 { self.b.word(0) } else { self.b.group() };
        for jobs in waves {
            jobs.iter().for_each(|job| self.job(job, group));
            if groups == 1 {
                self.b.push(Statement::Barrier { is_shared: false });
            }
        }
    }

    pub fn serial(mut self, waves: &[Vec<Job>]) -> Source {
        self.one_after_another(waves, 1);
        self.finish(1)
    }

    /// The launch gives the range of steps to take, counted in running order.
    pub fn chain(mut self, header: &Loop, waves: &[Vec<Job>], groups: usize) -> Source {
        let (start, extent) = self.in_view(header.dim);
        let piece = header.piece as f64;
        let [first, end] = [0, 1].map(|end| self.b.argument(Argument::Range(end)));
        let one = self.b.word(1);
        let last = self.last(extent);
        let last_turn = self.b.with(Two::Div, last, piece);
        let counter = self.b.open_loop(1);
        let turn =
            if header.backwards { self.b.two(Two::Sub, last_turn, counter) } else { counter };
        let passed = self.b.with(Two::Mul, turn, piece);
        let left = self.b.two(Two::Sub, extent, passed);
        self.chain = Some(Position {
            header: (header.id, header.dim),
            turn,
            start: self.b.two(Two::Add, start, passed),
            extent: self.b.with(Two::Min, left, piece),
        });
        self.context = self.context.inside(header);
        self.one_after_another(waves, groups);
        let body = self.b.close();
        self.b.push(Statement::For { counter, start: first, end, step: one, body });
        self.finish(groups)
    }
}

/// Copies the first cells of binding 0 to the launch's range of binding 1.
pub fn copy(is_f64: bool) -> Program {
    let mut b = Builder::new(is_f64, false);
    b.program.bindings = vec![false; 2];
    let [start, end] = [0, 1].map(|end| b.argument(Argument::Range(end)));
    let lane = b.lane();
    let group = b.group();
    let from = b.step(lane, group, crate::ssa::WIDTH);
    let to = b.two(Two::Add, start, from);
    let is_inside = b.two(Two::Less, to, end);
    b.open_branch();
    let cell = b.load(Memory::Binding(0), from, Kind::Cell, false);
    b.store(Memory::Binding(1), to, cell);
    let body = b.close();
    b.push(Statement::If(is_inside, body));
    b.finish()
}
