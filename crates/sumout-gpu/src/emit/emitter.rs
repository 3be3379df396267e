//! The state of a kernel that is being written, with its loops and positions.

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, DimId, Ty};
use sumout_plan::{Place, Target};
use sumout_ssa::{Argument, BinOp, Builder, Kind, Math, Memory, Program, Statement, Val};

use super::addresses::{Addresses, Span};
use crate::schedule::Context;
use crate::schedule::context::Axis;
use crate::schedule::pass::Wait;

/// A kernel before it is compiled.
pub struct Source {
    pub program: Program,
    /// The allocation of each.
    pub bindings: Vec<usize>,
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
    pub(super) addresses: &'a Addresses<'a>,
    pub(super) bindings: Vec<usize>,
    /// All that the kernel writes, besides scratch.
    pub(super) written: Vec<Span>,
    pub(super) persistent: Option<LoopStep>,
    /// The position in view that each dimension is at.
    pub(super) at: FxHashMap<DimId, Val>,
    /// Whether a launch may take only some of the workgroups.
    is_cut: bool,
    pub(super) quad: Option<Quad>,
    /// In an epilogue, the product and its cell.
    pub(super) product_cell: Option<(Place, Val)>,
}

/// A thread's position, as one of four neighbours.
#[derive(Clone, Copy)]
pub struct Quad {
    pub dim: DimId,
    pub position: Val,
    /// That of the first of the four.
    pub first: Val,
    pub part: u8,
}

pub fn kind(ty: Ty) -> Kind {
    if ty == Ty::Index { Kind::Word } else { Kind::Float }
}

/// An empty kernel, with the formulas that `target` needs.
pub fn builder_for(target: &Target) -> Builder {
    let is_exact: bool = target.hardware().is_some_and(|gpu| gpu.has_exact_math);
    Builder::new(target.precision, if is_exact { Math::Native } else { Math::Shader })
}

impl<'a> Emitter<'a> {
    pub fn new(
        context: Context<'a>,
        addresses: &'a Addresses,
        written: Vec<Span>,
        is_cut: bool,
    ) -> Self {
        let mut b: Builder = builder_for(&context.plan.target);
        b.program.width = context.width;
        Self {
            b,
            context,
            addresses,
            written,
            bindings: Vec::new(),
            persistent: None,
            at: FxHashMap::default(),
            is_cut,
            quad: None,
            product_cell: None,
        }
    }

    pub(super) fn finish(self) -> Source {
        Source { iterations: self.b.iterations, program: self.b.finish(), bindings: self.bindings }
    }

    /// The number of the workgroup among all the kernel's.
    pub(super) fn group(&mut self) -> Val {
        let own: Val = self.b.group();
        let first: Val =
            if self.is_cut { self.b.argument(Argument::FirstGroup) } else { self.b.word(0) };
        self.b.bin_op(BinOp::Add, first, own)
    }

    pub(super) fn when(&mut self, condition: Val, body: impl FnOnce(&mut Self)) {
        if self.b.as_bool(condition) == Some(true) {
            return body(self);
        }
        self.b.open_branch();
        body(self);
        self.b.close_branch(condition);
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
