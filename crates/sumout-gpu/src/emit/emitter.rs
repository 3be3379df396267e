//! The state of a kernel that is being written, with its loops, bindings and addresses.

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, DimId, InputId, Role, Ty};
use sumout_plan::{Place, View};
use sumout_ssa::{Access, Argument, BinOp, Builder, Kind, Math, Memory, Program, Statement, Val};

use crate::schedule::context::Axis;
use crate::schedule::pass::Wait;
use crate::schedule::{ALIGNMENT, Context, Schedule};

/// A contiguous part of one allocation on the device, in cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub allocation: usize,
    pub start: usize,
    pub len: usize,
}

impl Span {
    fn overlaps(&self, other: &Self) -> bool {
        self.allocation == other.allocation
            && self.start < other.start + other.len
            && other.start < self.start + self.len
    }
}

/// Where a plan's values lie.
pub struct Addresses<'a> {
    pub schedule: &'a Schedule,
    pub arena: usize,
    pub input: &'a dyn Fn(InputId) -> Span,
    pub allocation_len: &'a dyn Fn(usize) -> usize,
}

impl Addresses<'_> {
    /// Where a view's value lies, if that is in global memory.
    pub fn span(&self, view: &View) -> Option<Span> {
        match view.place {
            Place::Input(input) => Some((self.input)(input)),
            Place::Buffer(buffer) => {
                let start: usize = self.schedule.offsets[buffer];
                Some(Span { allocation: self.arena, start, len: view.layout.len })
            }
            Place::Const(_) | Place::Tile(_) => None,
        }
    }
}

/// A kernel before it is compiled.
pub struct Source {
    pub program: Program,
    pub bindings: Vec<Span>,
    pub groups: usize,
    /// The most iterations that a thread takes in all loops together; for a persistent loop, in one
    /// step.
    pub iterations: usize,
}

/// The step that a persistent loop is at.
#[derive(Clone, Copy)]
pub struct LoopStep {
    pub loop_id: usize,
    pub dim: DimId,
    pub iteration: Val,
    pub in_view: InView,
}

/// The positions of a dimension that the enclosing loops leave in view.
#[derive(Clone, Copy)]
pub struct InView {
    pub start: Val,
    pub extent: Val,
}

pub struct Emitter<'a> {
    pub(super) b: Builder,
    pub(super) context: Context<'a>,
    addresses: &'a Addresses<'a>,
    bindings: Vec<Span>,
    /// All that the kernel writes, besides scratch.
    written: Vec<Span>,
    pub(super) persistent: Option<LoopStep>,
    /// The position in view that each dimension is at.
    pub(super) at: FxHashMap<DimId, Val>,
}

pub fn kind(ty: Ty) -> Kind {
    if ty == Ty::Index { Kind::Word } else { Kind::Float }
}

impl<'a> Emitter<'a> {
    pub fn new(context: Context<'a>, addresses: &'a Addresses, written: Vec<Span>) -> Self {
        let math: Math = if context.hardware.has_exact_math { Math::Native } else { Math::Shader };
        let mut b: Builder = Builder::new(context.plan.target.precision, math);
        b.program.width = context.width;
        Self {
            b,
            context,
            addresses,
            written,
            bindings: Vec::new(),
            persistent: None,
            at: FxHashMap::default(),
        }
    }

    pub(super) fn finish(self, groups: usize) -> Source {
        Source {
            iterations: self.b.iterations,
            program: self.b.finish(),
            bindings: self.bindings,
            groups,
        }
    }

    pub(super) fn when(&mut self, condition: Val, body: impl FnOnce(&mut Self)) {
        if self.b.as_bool(condition) == Some(true) {
            return body(self);
        }
        self.b.open_branch();
        body(self);
        let body = self.b.close();
        self.b.push(Statement::If(condition, body));
    }

    pub(super) fn store_if(&mut self, condition: Val, (memory, index): (Memory, Val), value: Val) {
        self.when(condition, |this| this.b.store(memory, index, value));
    }

    /// Gives the workgroup at least `len` floats of shared memory. Each job waits for its last read
    /// of them, so that the next may use them too.
    pub(super) fn use_shared(&mut self, len: usize) {
        self.b.program.shared_len = self.b.program.shared_len.max(len);
    }

    pub(super) fn wait_for_shared(&mut self) {
        self.b.push(Statement::Barrier { is_shared: true });
    }

    pub(super) fn wait(&mut self, wait: Wait) {
        if wait.for_shared {
            self.wait_for_shared();
        }
        if wait.for_global {
            self.b.push(Statement::Barrier { is_shared: false });
        }
    }

    /// A loop from `start` to below `end`, which is at most `max_extent`.
    pub(super) fn for_range(
        &mut self,
        [start, end]: [Val; 2],
        step: usize,
        max_extent: usize,
        body: impl FnOnce(&mut Self, Val),
    ) {
        if max_extent <= step {
            let is_inside = self.b.bin_op(BinOp::Less, start, end);
            // Loads move out of branches, so the position must be valid outside too.
            let last: Val = self.last(end);
            let counter: Val = self.b.bin_op(BinOp::Min, start, last);
            return self.when(is_inside, |this| body(this, counter));
        }
        let step_val = self.b.word(step);
        let counter = self.b.open_loop(max_extent.div_ceil(step));
        body(self, counter);
        let body = self.b.close();
        let carried = Vec::new();
        self.b.push(Statement::For { counter, start, end, step: step_val, carried, body });
    }

    pub(super) fn for_count(
        &mut self,
        count: usize,
        is_unrolled: bool,
        body: &mut dyn FnMut(&mut Self, Val),
    ) {
        if !is_unrolled {
            let range = [self.b.word(0), self.b.word(count)];
            return self.for_range(range, 1, count, body);
        }
        for number in 0..count {
            let number = self.b.word(number);
            body(self, number);
        }
    }

    /// What becomes of `start`, when `extend` gets each position of a loop and the value so far.
    pub(super) fn fold_range(
        &mut self,
        start: Val,
        range: [Val; 2],
        step: usize,
        max_extent: usize,
        extend: impl FnOnce(&mut Self, Val, Val) -> Val,
    ) -> Val {
        let total: Memory = self.b.private(Kind::Float, 1);
        let zero: Val = self.b.word(0);
        self.b.store(total, zero, start);
        self.for_range(range, step, max_extent, |this, position| {
            let before: Val = this.b.load(total, zero, Kind::Float, false);
            let after: Val = extend(this, position, before);
            this.b.store(total, zero, after);
        });
        self.b.load(total, zero, Kind::Float, false)
    }

    pub(super) fn update(&mut self, (memory, index): (Memory, Val), combine: Binary, term: Val) {
        let before: Val = self.b.load(memory, index, Kind::Float, false);
        let after: Val = self.b.binary(combine, before, term);
        self.b.store(memory, index, after);
    }

    /// As [`Self::update`], but the first term replaces what the cell holds.
    pub(super) fn start_or_update(
        &mut self,
        (memory, index): (Memory, Val),
        is_first: Val,
        combine: Binary,
        term: Val,
    ) {
        let before: Val = self.b.load(memory, index, Kind::Float, false);
        let combined: Val = self.b.binary(combine, before, term);
        let after: Val = self.b.select(is_first, term, combined);
        self.b.store(memory, index, after);
    }

    /// `sum` plus `function` of two factors, rounded once where that is a product.
    pub(super) fn add_product(&mut self, function: Binary, [a, b]: [Val; 2], sum: Val) -> Val {
        match function {
            Binary::Mul => self.b.mul_add(a, b, sum),
            Binary::MulOrZero => {
                let [first, second] = [a, b].map(|x| self.b.bin_const(BinOp::Equal, x, 0.0));
                let is_zero: Val = self.b.bin_op(BinOp::Or, first, second);
                let more: Val = self.b.mul_add(a, b, sum);
                self.b.select(is_zero, sum, more)
            }
            _ => {
                let term: Val = self.b.binary(function, a, b);
                self.b.bin_op(BinOp::Add, sum, term)
            }
        }
    }

    pub(super) fn size(&mut self, dim: DimId) -> Val {
        match self.context.graph().fixed_size(dim) {
            Some(size) => self.b.word(size),
            None => self.b.argument(Argument::Size(self.context.graph().root(dim))),
        }
    }

    pub(super) fn in_view(&mut self, dim: DimId) -> InView {
        match self.persistent {
            Some(step) if step.dim == dim => step.in_view,
            _ if self.context.loops.iter().any(|own| own.dim == dim) => InView {
                start: self.b.argument(Argument::Start(dim)),
                extent: self.b.argument(Argument::Extent(dim)),
            },
            _ => InView { start: self.b.word(0), extent: self.size(dim) },
        }
    }

    pub(super) fn extent(&mut self, axis: Axis) -> Val {
        if axis.is_whole { self.size(axis.dim) } else { self.in_view(axis.dim).extent }
    }

    /// The last of `count` positions, or 0 if there are none.
    pub(super) fn last(&mut self, count: Val) -> Val {
        let some = self.b.bin_const(BinOp::Max, count, 1.0);
        self.b.bin_const(BinOp::Sub, some, 1.0)
    }

    /// The binding that covers `span`, and where that starts in it.
    fn bind(&mut self, span: Span, access: Access) -> (usize, Val) {
        let covers = |(own, &own_access): (&Span, &Access)| {
            own_access == access
                && own.allocation == span.allocation
                && own.start <= span.start
                && span.start + span.len <= own.start + own.len
        };
        let known = self.bindings.iter().zip(&self.b.program.bindings).position(covers);
        let at = known.unwrap_or(self.bindings.len());
        if known.is_none() {
            let all = (self.addresses.allocation_len)(span.allocation);
            let longest = self.context.hardware.longest_binding;
            let start = if span.start + span.len <= longest {
                0
            } else {
                span.start / ALIGNMENT * ALIGNMENT
            };
            self.bindings.push(Span { start, len: longest.min(all - start), ..span });
            self.b.program.bindings.push(access);
        }
        (at, self.b.word(span.start - self.bindings[at].start))
    }

    /// Cell `index` of the `len` that start at `start` in scratch.
    pub(super) fn scratch(&mut self, start: usize, len: usize, index: Val) -> (Memory, Val) {
        let (binding, base) = self.bind(
            Span {
                allocation: self.addresses.arena,
                start: self.addresses.schedule.scratch + start,
                len,
            },
            Access::Plain,
        );
        (Memory::Binding(binding), self.b.bin_op(BinOp::Add, base, index))
    }

    /// The binding and the cell of a view at `positions`; 0 along the dimensions that those lack.
    pub(super) fn locate(
        &mut self,
        view: &View,
        positions: &[(DimId, Val)],
        is_atomic: bool,
    ) -> (usize, Val) {
        let span: Span = self.addresses.span(view).expect("it is in global memory");
        let access: Access = if is_atomic {
            Access::Atomic
        } else if self.context.hardware.has_read_only_bindings
            && !self.written.iter().any(|own| own.overlaps(&span))
        {
            Access::ReadOnly
        } else {
            Access::Plain
        };
        let (binding, mut index) = self.bind(span, access);
        for window in &view.windows {
            let iteration = match self.persistent {
                Some(step) if step.loop_id == window.loop_id => step.iteration,
                _ => self.b.argument(Argument::Iteration(window.loop_id)),
            };
            index = self.b.step(index, iteration, window.advance * view.layout.stride(window.dim));
        }
        // Constants go first, so that they fold.
        let mut positions = positions.to_vec();
        positions.sort_by_key(|&(_, position)| (self.b.as_word(position).is_none(), position.0));
        for (dim, position) in positions {
            index = self.b.step(index, position, view.layout.stride(dim));
        }
        (binding, index)
    }

    pub(super) fn cell(&mut self, view: &View, positions: &[(DimId, Val)]) -> (Memory, Val) {
        let (binding, index) = self.locate(view, positions, false);
        (Memory::Binding(binding), index)
    }

    pub(super) fn read(
        &mut self,
        view: &View,
        positions: &[(DimId, Val)],
        is_invariant: bool,
    ) -> Val {
        match view.place {
            Place::Const(position) if view.ty == Ty::Index => self.b.word(position as usize),
            Place::Const(number) => self.b.float(number),
            Place::Input(input) if self.context.graph().input(input).role == Role::Setting => {
                self.b.argument(Argument::Setting(input))
            }
            _ => {
                let (memory, index) = self.cell(view, positions);
                self.b.load(memory, index, kind(view.ty), is_invariant)
            }
        }
    }

    /// The number of the cell at `positions` among those of `axes`.
    pub(super) fn flatten(&mut self, axes: &[Axis], positions: &[(DimId, Val)]) -> Val {
        let mut index = self.b.word(0);
        let mut stride = 1;
        for axis in axes.iter().rev() {
            let position =
                positions.iter().find(|own| own.0 == axis.dim).expect("each axis has a position").1;
            index = self.b.step(index, position, stride);
            stride *= axis.max_extent;
        }
        index
    }

    /// The positions of cell `number` of `axes`, clamped into view, and whether it is in view.
    pub(super) fn unflatten(&mut self, axes: &[Axis], number: Val) -> (Vec<(DimId, Val)>, Val) {
        let mut rest = number;
        let mut positions = Vec::new();
        let mut is_inside = self.b.flag(true);
        for (at, &axis) in axes.iter().enumerate().rev() {
            let position = if at == 0 {
                rest
            } else {
                self.b.bin_const(BinOp::Rem, rest, axis.max_extent as f64)
            };
            let extent = self.extent(axis);
            let fits = self.b.bin_op(BinOp::Less, position, extent);
            let last = self.last(extent);
            positions.push((axis.dim, self.b.bin_op(BinOp::Min, position, last)));
            rest = self.b.bin_const(BinOp::Div, rest, axis.max_extent as f64);
            is_inside = self.b.bin_op(BinOp::And, is_inside, fits);
        }
        (positions, is_inside)
    }
}
