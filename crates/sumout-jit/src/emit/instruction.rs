//! One instruction, at every position of its unrolled dimensions.

use smallvec::SmallVec;
use sumout_ir::{Binary, DimId, Numbering, Op, Reduction, Ty};
use sumout_plan::{Layout, Place, View};
use sumout_ssa::{BinOp, Kind, UnOp, Val};

use super::Emitter;
use super::cells::{Access, Span};
use crate::operation::{Action, Operation, Storage};

/// A position along each of some dimensions, from where the loops stand.
pub type Positions = SmallVec<[(DimId, usize); 4]>;

/// A dimension that is unrolled.
#[derive(Clone, Copy)]
pub struct Axis {
    pub dim: DimId,
    /// The positions that are computed.
    pub len: usize,
    /// How many of them count, if that may be fewer.
    pub inside: Option<Val>,
}

/// How an instruction is unrolled.
#[derive(Clone, Default)]
pub struct Unrolling {
    /// The dimension along which lanes differ.
    pub vector: Option<Axis>,
    pub others: Vec<Axis>,
}

enum Source {
    Constant(Val),
    Memory(Access),
}

/// An instruction that is being written.
struct Task<'t> {
    operation: &'t Operation<'t>,
    unrolling: &'t Unrolling,
    sources: SmallVec<[Source; 3]>,
}

impl Task<'_> {
    fn is_vector(&self, dim: DimId) -> bool {
        self.unrolling.vector.is_some_and(|axis| axis.dim == dim)
    }

    /// The axes that `wanted` picks. The interpreter takes the longest innermost, and so does this.
    fn axes(&self, wanted: impl Fn(DimId) -> bool) -> Vec<Axis> {
        let mut axes: Vec<Axis> = self.unrolling.others.clone();
        axes.sort_by_key(|axis| axis.len);
        axes.extend(self.unrolling.vector);
        axes.retain(|axis| wanted(axis.dim));
        axes
    }
}

fn position_in(positions: &Positions, dim: DimId) -> usize {
    positions.iter().find(|(own, _)| *own == dim).map_or(0, |&(_, position)| position)
}

impl Emitter<'_> {
    /// Computes `operation`, and writes its result.
    pub fn operation(&mut self, operation: &Operation, unrolling: &Unrolling) {
        let task: Task = self.task(operation, unrolling);
        let out: &View = &operation.instruction.out;
        if let Action::Scatter(into) = operation.action {
            return self.scatter(&task, into);
        }
        let access: Access = self.access(out, operation.out, &[]);
        let folds_lanes: bool = operation.folded().iter().any(|&dim| task.is_vector(dim));
        for positions in self.kept_positions(&task) {
            let mut value: Val = self.value(&task, &positions);
            let (cell, span) = self.cell(&task, access, &out.layout, &positions, &[]);
            match operation.action {
                Action::Fold { reduction, .. } if folds_lanes => {
                    value = self.across_lanes(reduction, value);
                }
                Action::Accumulate(function) => {
                    let before: Val = self.cells.read(&mut self.builder, cell, span);
                    value = self.combine(function, before, value);
                }
                _ => {}
            }
            self.cells.write(&mut self.builder, cell, span, value);
        }
    }

    /// For a sum along the lanes: the positions of each cell of its result, and each lane's terms.
    pub fn terms(&mut self, operation: &Operation, unrolling: &Unrolling) -> Vec<(Positions, Val)> {
        let task: Task = self.task(operation, unrolling);
        let kept: Vec<Positions> = self.kept_positions(&task);
        kept.into_iter()
            .map(|positions| (positions.clone(), self.value(&task, &positions)))
            .collect()
    }

    /// The lanes of `value` combined, in all lanes.
    pub fn across_lanes(&mut self, reduction: Reduction, mut value: Val) -> Val {
        for bit in (0..self.setting.lanes().ilog2()).rev() {
            let neighbour: Val = self.builder.un_op(UnOp::FromNeighbour(1 << bit), value);
            value = self.builder.binary(reduction.combiner(), value, neighbour);
        }
        value
    }

    pub fn combine(&mut self, function: Binary, a: Val, b: Val) -> Val {
        self.products.pointwise(&mut self.builder, &Op::Binary(function), &[a, b])
    }

    fn task<'t>(&mut self, operation: &'t Operation, unrolling: &'t Unrolling) -> Task<'t> {
        let source = |(slot, view): (usize, &View)| match view.place {
            Place::Const(position) if view.ty == Ty::Index => {
                Source::Constant(self.builder.word(position as usize))
            }
            Place::Const(number) => Source::Constant(self.builder.float(number)),
            _ => Source::Memory(self.access(view, operation.args[slot], operation.looked_up(slot))),
        };
        let sources = operation.instruction.args.iter().enumerate().map(source).collect();
        Task { operation, unrolling, sources }
    }

    fn step_of(&self, task: &Task, axis: &Axis) -> usize {
        if task.is_vector(axis.dim) { self.setting.lanes() } else { 1 }
    }

    /// Every combination of positions along `axes`, the last fastest.
    fn all_positions(&self, task: &Task, axes: &[Axis]) -> Vec<Positions> {
        let mut all: Vec<Positions> = vec![Positions::new()];
        for axis in axes {
            let along = (0..axis.len).step_by(self.step_of(task, axis));
            let extend = |outer: Positions| {
                along.clone().map(move |at| outer.iter().copied().chain([(axis.dim, at)]).collect())
            };
            all = all.into_iter().flat_map(extend).collect();
        }
        all
    }

    fn kept_positions(&self, task: &Task) -> Vec<Positions> {
        let folded = task.operation.folded();
        self.all_positions(task, &task.axes(|dim| !folded.has(dim)))
    }

    /// The cell at `positions`, and how much of its row the lanes take.
    fn cell(
        &self,
        task: &Task,
        access: Access,
        layout: &Layout,
        positions: &Positions,
        looked_up: &[DimId],
    ) -> (Access, Span) {
        let moving = positions.iter().filter(|(dim, _)| !looked_up.contains(dim));
        let elements: usize = moving.map(|&(dim, at)| at * layout.stride(dim)).sum();
        let span: Span = match task.unrolling.vector.filter(|axis| layout.stride(axis.dim) > 0) {
            Some(axis) => {
                Span::Row(self.setting.lanes().min(axis.len - position_in(positions, axis.dim)))
            }
            None => Span::Element,
        };
        (access.after(elements * self.setting.element_bytes()), span)
    }

    fn argument(&mut self, task: &Task, slot: usize, positions: &Positions) -> Val {
        match task.sources[slot] {
            Source::Constant(constant) => constant,
            Source::Memory(access) => {
                let layout: &Layout = &task.operation.instruction.args[slot].layout;
                let (cell, span) = self.cell(task, access, layout, positions, &[]);
                self.cells.read(&mut self.builder, cell, span)
            }
        }
    }

    /// The arguments, with the first computed on the way if the instruction does that.
    fn arguments(&mut self, task: &Task, positions: &Positions) -> SmallVec<[Val; 3]> {
        let mut args: SmallVec<[Val; 3]> =
            (0..task.sources.len()).map(|slot| self.argument(task, slot, positions)).collect();
        if let Some(inner) = task.operation.inner {
            let arity: usize = if let Op::Unary(_) = inner { 1 } else { 2 };
            args[0] = self.products.pointwise(&mut self.builder, inner, &args[..arity]);
            args.drain(1..arity);
        }
        args
    }

    fn value(&mut self, task: &Task, positions: &Positions) -> Val {
        match task.operation.action {
            Action::Copy | Action::Accumulate(_) | Action::Scatter(_) => {
                self.argument(task, 0, positions)
            }
            Action::Pointwise(op) => {
                let args: SmallVec<[Val; 3]> = self.arguments(task, positions);
                self.products.pointwise(&mut self.builder, op, &args)
            }
            Action::Fold { reduction, over, .. } => {
                let mut axes: Vec<Axis> = task.axes(|dim| over.has(dim));
                // One mask then serves all the terms of a vector.
                axes.sort_by_key(|axis| !task.is_vector(axis.dim));
                self.fold(task, reduction, &axes, positions, None)
            }
            Action::ToIndex(dim) => {
                let number: Val = self.argument(task, 0, positions);
                let size: Val = self.size(dim);
                let last: Val = self.last_of(size);
                let last: Val = self.word_of(last);
                self.builder.position_of(number, last)
            }
            Action::Size(dim) => {
                let size: Val = self.size(dim);
                let size: Val = self.word_of(size);
                self.builder.convert(UnOp::Cast, size, Kind::Float)
            }
            Action::Iota(dim) => {
                let position: Val = self.absolute(task, dim, positions);
                let kind: Kind = super::addresses::kind_of(task.operation.instruction.out.ty);
                self.builder.convert(UnOp::Cast, position, kind)
            }
            Action::Random(noise, stream) => {
                let element: Val = self.element_number(task, positions);
                let key: [Val; 2] = self.key_of(stream);
                self.builder.draw(noise, key, element)
            }
            Action::Gather(along) => {
                let Source::Memory(table) = task.sources[0] else {
                    return self.argument(task, 0, positions);
                };
                let layout: &Layout = &task.operation.instruction.args[0].layout;
                let bytes: Val = self.indexed(task, layout, along, positions);
                let (cell, span) = self.cell(task, table, layout, positions, along);
                self.cells.look_up(&mut self.builder, cell, span, bytes)
            }
        }
    }

    /// Each lane's position along `dim`, from where the loops stand.
    fn unrolled_position(&mut self, task: &Task, dim: DimId, position: usize) -> Val {
        let first: Val = self.builder.word(position);
        if !task.is_vector(dim) {
            return first;
        }
        let lane: Val = self.builder.lane();
        self.builder.bin_op(BinOp::Add, lane, first)
    }

    /// Each lane's position among all of `dim`.
    fn absolute(&mut self, task: &Task, dim: DimId, positions: &Positions) -> Val {
        let unrolled: Val = self.unrolled_position(task, dim, position_in(positions, dim));
        let looped: Val = self.position_along(dim);
        self.builder.bin_op(BinOp::Add, looped, unrolled)
    }

    /// The element's number among those of its node, which decides its random draw.
    fn element_number(&mut self, task: &Task, positions: &Positions) -> Val {
        let mut number: Val = self.builder.word(0);
        for &dim in self.setting.graph()[task.operation.instruction.node].dims.iter() {
            let numbering: Numbering = self.setting.graph().numbering(dim);
            let size: Val = self.size(numbering.size);
            let size: Val = self.word_of(size);
            let mut passed: Val = self.builder.bin_op(BinOp::Mul, number, size);
            if let Some(first) = numbering.first {
                let first: Val = self.size(first);
                let first: Val = self.word_of(first);
                passed = self.builder.bin_op(BinOp::Add, passed, first);
            }
            let position: Val = self.absolute(task, dim, positions);
            number = self.builder.bin_op(BinOp::Add, passed, position);
        }
        number
    }

    /// `value` where `position` counts, and `otherwise` elsewhere.
    fn if_inside(
        &mut self,
        task: &Task,
        axis: &Axis,
        position: usize,
        [value, otherwise]: [Val; 2],
    ) -> Val {
        let Some(inside) = axis.inside else { return value };
        let end: usize = position + self.step_of(task, axis);
        if self.builder.as_offset(inside).is_some_and(|inside| end <= inside) {
            return value;
        }
        let position: Val = self.unrolled_position(task, axis.dim, position);
        let inside: Val = self.word_of(inside);
        let counts: Val = self.builder.bin_op(BinOp::Less, position, inside);
        self.builder.select(counts, value, otherwise)
    }

    /// The terms over `axes` combined, and with `total` if there is one.
    fn fold(
        &mut self,
        task: &Task,
        reduction: Reduction,
        axes: &[Axis],
        positions: &Positions,
        total: Option<Val>,
    ) -> Val {
        let Some((axis, inner)) = axes.split_first() else {
            return self.add_term(task, reduction, positions, total);
        };
        let identity: Val = self.builder.float(reduction.identity());
        let mut part: Option<Val> = None;
        for position in (0..axis.len).step_by(self.step_of(task, axis)) {
            let mut here: Positions = positions.clone();
            here.push((axis.dim, position));
            let grown: Val = self.fold(task, reduction, inner, &here, part);
            part = Some(self.if_inside(task, axis, position, [grown, part.unwrap_or(identity)]));
        }
        let part: Val = part.unwrap_or(identity);
        total.map_or(part, |total| self.combine(reduction.combiner(), total, part))
    }

    fn add_term(
        &mut self,
        task: &Task,
        reduction: Reduction,
        positions: &Positions,
        total: Option<Val>,
    ) -> Val {
        let args: SmallVec<[Val; 3]> = self.arguments(task, positions);
        if let Action::Fold { product: Some(product), .. } = task.operation.action {
            let factors: [Val; 2] = [args[0], args[1]];
            return self.products.multiply_and_add(&mut self.builder, product, factors, total);
        }
        total.map_or(args[0], |total| self.combine(reduction.combiner(), total, args[0]))
    }

    /// The bytes by which the indices move through a table, each clamped to its capacity.
    fn indexed(&mut self, task: &Task, table: &Layout, dims: &[DimId], at: &Positions) -> Val {
        let mut bytes: Val = self.builder.offset(0);
        for (slot, &dim) in (1..).zip(dims) {
            let index: Val = self.argument(task, slot, at);
            let index: Val = self.builder.convert(UnOp::Cast, index, Kind::Offset);
            let last: Val = self.builder.offset(self.setting.capacity(dim).saturating_sub(1));
            let clamped: Val = self.builder.bin_op(BinOp::Min, index, last);
            let stride: usize = table.stride(dim) * self.setting.element_bytes();
            bytes = self.builder.step(bytes, clamped, stride);
        }
        bytes
    }

    /// Clears the result, and adds the terms to it one by one.
    fn scatter(&mut self, task: &Task, into: &[DimId]) {
        let storage: Storage = task.operation.out;
        let out: &View = &task.operation.instruction.out;
        let access: Access = self.access(out, storage, into);
        let zero: Val = self.builder.float(0.0);

        let mut cleared: Vec<Axis> =
            task.axes(|dim| out.layout.stride(dim) > 0 && !into.contains(&dim));
        let whole = |&dim: &DimId| Axis { dim, len: self.setting.capacity(dim), inside: None };
        cleared.extend(into.iter().map(whole));
        for positions in self.all_positions(task, &cleared) {
            let (cell, span) = self.cell(task, access, &out.layout, &positions, &[]);
            self.cells.write(&mut self.builder, cell, span, zero);
        }

        let axes: Vec<Axis> = task.axes(|_| true);
        for positions in self.all_positions(task, &axes) {
            let mut term: Val = self.value(task, &positions);
            for axis in &axes {
                term = self.if_inside(task, axis, position_in(&positions, axis.dim), [term, zero]);
            }
            let bytes: Val = self.indexed(task, &out.layout, into, &positions);
            let (cell, _) = self.cell(task, access, &out.layout, &positions, into);
            self.cells.add_at(&mut self.builder, cell, bytes, term);
        }
    }
}
