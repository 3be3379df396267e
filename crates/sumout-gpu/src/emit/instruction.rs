//! One instruction of a region, at a thread's positions.

use sumout_ir::{Binary, DimId, Dims, Op, Reduction};
use sumout_plan::{Instruction, Place, Work};
use sumout_ssa::{Argument, BinOp, Kind, Statement, UnOp, Val};

use super::emitter::{Emitter, kind};
use super::thread::{Positions, Thread};
use crate::schedule::context::Axis;
use crate::schedule::pass::{ATOMIC_ITERATIONS, Pass, Storage, Total};
use crate::schedule::uses::{crosses_threads, folded, location, op};

impl Emitter<'_> {
    /// Loops over `axes` inside one instruction.
    fn for_axes(
        &mut self,
        thread: &mut Thread,
        axes: &[Axis],
        body: &mut dyn FnMut(&mut Self, &mut Thread),
    ) {
        let Some((&axis, rest)) = axes.split_first() else { return body(self, thread) };
        let extent = self.extent(axis);
        let around = self.at.get(&axis.dim).copied();
        let is_unrolled = thread.pass.is_unrolled;
        let mut iteration = |this: &mut Self, position: Val| {
            this.at.insert(axis.dim, position);
            this.for_axes(thread, rest, body);
        };
        match self.b.as_word(extent).filter(|_| !axis.is_whole && is_unrolled) {
            Some(count) => self.for_count(count as usize, true, &mut iteration),
            None => {
                let zero = self.b.word(0);
                self.for_range([zero, extent], 1, axis.max_extent, iteration);
            }
        }
        self.at.extend(around.map(|position| (axis.dim, position)));
    }

    fn inner_axes(&self, pass: &Pass, dims: &Dims) -> Vec<Axis> {
        let inner = self
            .context
            .plan
            .shapes
            .layout(&dims.without(pass.dim.as_slice()).without(&pass.outer));
        inner
            .dims()
            .map(|dim| Axis { dim, max_extent: self.context.max_extent(dim), is_whole: false })
            .collect()
    }

    fn here(&self, dims: &[DimId]) -> Positions {
        dims.iter().map(|dim| (*dim, self.at[dim])).collect()
    }

    /// The positions of an instruction's loops, with those of `along` given by its indices.
    fn indexed(&mut self, thread: &Thread, at: usize, along: &[DimId]) -> Positions {
        let mut positions = self.here(&thread.pass.instructions[at].loop_dims.without(along));
        for (slot, &dim) in along.iter().enumerate() {
            let index = self.argument(thread, at, slot + 1);
            let last = self.context.plan.shapes.capacity[dim].saturating_sub(1);
            let clamped = self.b.bin_const(BinOp::Min, index, last as f64);
            positions.push((dim, clamped));
        }
        positions
    }

    fn argument(&mut self, thread: &Thread, at: usize, slot: usize) -> Val {
        let positions = self.here(&thread.pass.instructions[at].loop_dims);
        self.argument_at(thread, at, slot, &positions)
    }

    fn argument_at(
        &mut self,
        thread: &Thread,
        at: usize,
        slot: usize,
        positions: &Positions,
    ) -> Val {
        let pass = thread.pass;
        let view = &thread.pass.instructions[at].args[slot];
        let Some(source) =
            pass.uses.sources[at][slot].filter(|&source| pass.storage[source] != Storage::Nowhere)
        else {
            return self.read(
                view,
                positions,
                location(view).is_none_or(|location| !pass.uses.written.contains(&location)),
            );
        };
        if pass.storage[source] == Storage::Inline {
            return self.element(thread, source);
        }
        // The view of a renaming has other names for the same axes.
        let names = view.layout.dims().zip(pass.instructions[source].out.layout.dims());
        let own: Positions = names
            .filter_map(|(seen, own)| {
                Some((own, positions.iter().find(|known| known.0 == seen)?.1))
            })
            .collect();
        let number = self.flatten(&thread.axes[source], &own);
        if pass.storage[source] == Storage::Registers {
            let register = self.b.as_word(number).expect("loops are unrolled") as usize;
            return thread.registers[source][register].expect("it is computed");
        }
        let (memory, index) = self.local(thread, source, number);
        self.b.load(memory, index, kind(view.ty), false)
    }

    /// The position along `dim` among all of it.
    fn absolute(&mut self, instruction: &Instruction, dim: DimId) -> Val {
        let start = self.in_view(dim).start;
        if instruction.loop_dims.has(dim) {
            self.b.bin_op(BinOp::Add, start, self.at[&dim])
        } else {
            start
        }
    }

    /// An instruction's value, or its term if it folds, at the current positions.
    fn element(&mut self, thread: &Thread, at: usize) -> Val {
        let instruction = &thread.pass.instructions[at];
        let graph = self.context.graph();
        if let Some(Op::Gather(along)) = op(graph, instruction) {
            let positions = self.indexed(thread, at, along);
            return self.argument_at(thread, at, 0, &positions);
        }
        let args: Vec<Val> =
            (0..instruction.args.len()).map(|slot| self.argument(thread, at, slot)).collect();
        match (instruction.work, &graph[instruction.node].op) {
            (Work::Accumulate(function), _) => {
                let before = self.read(&instruction.out, &self.here(&instruction.loop_dims), false);
                self.b.binary(function, before, args[0])
            }
            (Work::Copy, _) | (_, Op::Rename { .. } | Op::Reduce(..) | Op::Scatter { .. }) => {
                args[0]
            }
            (_, op @ (Op::Unary(_) | Op::Binary(_) | Op::Select | Op::ToFloat)) => {
                self.b.pointwise(op, &args).expect("these act element by element")
            }
            (_, Op::Contract(function, _)) => self.b.binary(*function, args[0], args[1]),
            (_, Op::ToIndex(dim)) => {
                let size = self.size(*dim);
                let last = self.last(size);
                self.b.position_of(args[0], last)
            }
            (_, Op::Size(dim)) => {
                let size = self.size(*dim);
                self.b.convert(UnOp::Cast, size, Kind::Float)
            }
            (_, Op::Iota(dim)) => self.absolute(instruction, *dim),
            (_, Op::Random(noise, stream)) => {
                let mut element = self.b.word(0);
                for &dim in graph[instruction.node].dims.iter() {
                    let size = self.size(dim);
                    let position = self.absolute(instruction, dim);
                    let passed = self.b.bin_op(BinOp::Mul, element, size);
                    element = self.b.bin_op(BinOp::Add, passed, position);
                }
                let key = [0, 1].map(|half| self.b.argument(Argument::Key(*stream, half)));
                self.b.draw(*noise, key, element)
            }
            (
                _,
                other @ (Op::Gather(_)
                | Op::Const(_)
                | Op::Input(_)
                | Op::Placeholder(_)
                | Op::Compound(_)
                | Op::Carry(..)
                | Op::Shift { .. }
                | Op::AddInto(_)
                | Op::Sealed
                | Op::Store(_)),
            ) => {
                unreachable!("the planner leaves no {other:?} to compute")
            }
        }
    }

    /// Combines an instruction's terms over `axes`.
    fn fold(&mut self, thread: &Thread, at: usize, axes: &[Axis], reduction: Reduction) -> Val {
        let Some((&axis, rest)) = axes.split_first() else { return self.element(thread, at) };
        let extent = self.extent(axis);
        let identity = self.b.float(reduction.identity());
        let term = |this: &mut Self, position: Val| {
            this.at.insert(axis.dim, position);
            this.fold(thread, at, rest, reduction)
        };
        let Some(count) = self.b.as_word(extent).filter(|_| thread.pass.is_unrolled) else {
            return self.fold_range(identity, extent, axis.max_extent, reduction.combiner(), term);
        };
        let mut total = None;
        self.for_count(count as usize, true, &mut |this, position| {
            let term = term(this, position);
            total = match total {
                Some(so_far) => Some(this.b.binary(reduction.combiner(), so_far, term)),
                None => Some(term),
            };
        });
        total.unwrap_or(identity)
    }

    /// Whether this iteration of the outer loops adds to what an instruction folds.
    fn counts(&mut self, pass: &Pass, instruction: &Instruction) -> Val {
        let mut counts = self.b.flag(true);
        for &dim in &pass.outer {
            let end = if instruction.loop_dims.has(dim) {
                self.in_view(dim).extent
            } else {
                self.b.word(1)
            };
            let is_always_inside =
                self.b.as_word(end).is_some_and(|end| end as usize >= self.context.max_extent(dim));
            let own = if is_always_inside {
                self.b.flag(true)
            } else {
                self.b.bin_op(BinOp::Less, self.at[&dim], end)
            };
            counts = self.b.bin_op(BinOp::And, counts, own);
        }
        counts
    }

    /// Adds `term` to this thread's part of a total.
    fn contribute(
        &mut self,
        thread: &Thread,
        at: usize,
        total: &Total,
        positions: &Positions,
        term: Val,
    ) {
        let pass = thread.pass;
        let combine = total.reduction.combiner();
        let counts = self.counts(pass, &pass.instructions[at]);
        let term = self.b.select_or(counts, term, total.reduction.identity());
        if total.is_shared {
            let number = self.flatten(&thread.axes[at], positions);
            let cell = self.local(thread, at, number);
            return self.update(cell, combine, term);
        }
        let passed = pass
            .outer
            .iter()
            .enumerate()
            .filter(|(_, dim)| total.axes.iter().all(|axis| axis.dim != **dim));
        let mut is_first = self.b.flag(true);
        for (depth, dim) in passed {
            let first = if depth == 0 { thread.group[1] } else { self.b.word(0) };
            let own = self.b.bin_op(BinOp::Equal, self.at[dim], first);
            is_first = self.b.bin_op(BinOp::And, is_first, own);
        }
        let (memory, index) = self.total_cell(thread, total, positions);
        let before = self.b.load(memory, index, Kind::Float, false);
        let combined = self.b.binary(combine, before, term);
        let after = self.b.select(is_first, term, combined);
        self.b.store(memory, index, after);
    }

    fn scatter(&mut self, thread: &mut Thread, at: usize, into: &[DimId]) {
        let pass = thread.pass;
        let instruction = &thread.pass.instructions[at];
        let own_cell =
            |this: &mut Self, thread: &Thread, positions: &Positions| match pass.storage[at] {
                Storage::Nowhere => this.cell(&instruction.out, positions),
                _ => {
                    let number = this.flatten(&thread.axes[at], positions);
                    this.local(thread, at, number)
                }
            };
        let is_shared = crosses_threads(self.context.graph(), instruction);
        if !is_shared {
            let axes: Vec<Axis> = thread.axes[at].clone();
            let dims: Vec<DimId> =
                self.context.axes(instruction).iter().map(|axis| axis.dim).collect();
            self.for_axes(thread, &axes, &mut |this, thread| {
                let (memory, index) = own_cell(this, thread, &this.here(&dims));
                let zero = this.b.float(0.0);
                this.b.store(memory, index, zero);
            });
        }
        self.for_axes(
            thread,
            &self.inner_axes(pass, &instruction.loop_dims),
            &mut |this, thread| {
                let positions = this.indexed(thread, at, into);
                let term = this.argument(thread, at, 0);
                match &pass.totals[at] {
                    Some(total) => this.contribute(thread, at, total, &positions, term),
                    None if is_shared => {
                        let (binding, index) = this.locate(&instruction.out, &positions, true);
                        let counts = this.counts(pass, instruction);
                        let is_zero = this.b.bin_const(BinOp::Equal, term, 0.0);
                        let matters = this.b.un_op(UnOp::Not, is_zero);
                        let matters = this.b.bin_op(BinOp::And, counts, matters);
                        this.b.count_iterations(ATOMIC_ITERATIONS);
                        this.when(matters, |this| {
                            this.b.push(Statement::AtomicAdd(binding, index, term))
                        });
                    }
                    None => {
                        let cell = own_cell(this, thread, &positions);
                        this.update(cell, Binary::Add, term);
                    }
                }
            },
        );
    }

    pub(super) fn instruction(&mut self, thread: &mut Thread, at: usize) {
        let pass = thread.pass;
        let instruction = &thread.pass.instructions[at];
        let graph = self.context.graph();
        let reduction = match op(graph, instruction) {
            Some(Op::Scatter { into, .. }) => return self.scatter(thread, at, into),
            Some(Op::Reduce(reduction, _)) => *reduction,
            _ => Reduction::Sum,
        };
        let over = folded(graph, instruction).intersection(&instruction.loop_dims);
        let kept = instruction.loop_dims.without(&over);
        let summed = self.inner_axes(pass, &over);
        self.for_axes(thread, &self.inner_axes(pass, &kept), &mut |this, thread| {
            let value = this.fold(thread, at, &summed, reduction);
            let positions = this.here(&kept);
            if let Some(total) = &pass.totals[at] {
                return this.contribute(thread, at, total, &positions, value);
            }
            if !matches!(instruction.out.place, Place::Tile(_)) {
                let (memory, index) = this.cell(&instruction.out, &positions);
                this.b.store(memory, index, value);
            }
            let number = this.flatten(&thread.axes[at], &positions);
            match pass.storage[at] {
                Storage::Nowhere | Storage::Inline => {}
                Storage::Registers => {
                    let register = this.b.as_word(number).expect("loops are unrolled") as usize;
                    thread.registers[at][register] = Some(value);
                }
                Storage::Private | Storage::Spilled(_) => {
                    let (memory, index) = this.local(thread, at, number);
                    this.b.store(memory, index, value);
                }
            }
        });
    }
}
