//! One instruction of a region, at a thread's positions.

use sumout_ir::{DimId, Op, Reduction};
use sumout_plan::{Instruction, View, Work};
use sumout_ssa::{Argument, BinOp, Kind, Statement, UnOp, Val};

use super::emitter::{Emitter, kind};
use super::thread::{Positions, Thread};
use crate::schedule::context::Axis;
use crate::schedule::pass::{ATOMIC_ITERATIONS, Storage};
use crate::schedule::uses::{location, op};

/// The terms that make one cell of an instruction's result.
pub(super) struct Terms {
    pub at: usize,
    pub reduction: Reduction,
    /// For a scatter, only those count whose indices are these positions.
    pub pointing_to: Positions,
    /// For a helper, its first term along the innermost axis, and the step to its next.
    pub share: Option<(Val, usize)>,
}

impl Emitter<'_> {
    pub(super) fn here(&self, dims: &[DimId]) -> Positions {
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

    pub(super) fn argument(&mut self, thread: &Thread, at: usize, slot: usize) -> Val {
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
            let register: usize = match &pass.team {
                Some(_) if !thread.axes[source].is_empty() => thread.turn,
                _ => self.b.as_word(number).expect("loops are unrolled") as usize,
            };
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
                    let numbering = graph.numbering(dim);
                    let size = self.size(numbering.size);
                    let mut position = self.absolute(instruction, dim);
                    if let Some(first) = numbering.first {
                        let first = self.size(first);
                        position = self.b.bin_op(BinOp::Add, position, first);
                    }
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
                | Op::Affine(..)
                | Op::Matrix(..)
                | Op::Training
                | Op::External(..)
                | Op::Shift { .. }
                | Op::AddInto(_)
                | Op::Sealed
                | Op::Store(_)),
            ) => {
                unreachable!("the planner leaves no {other:?} to compute")
            }
        }
    }

    /// The cell to which a scatter adds its term at the current positions.
    pub(super) fn target_of_scatter(&mut self, thread: &Thread, at: usize) -> Positions {
        let Some(Op::Scatter { into, .. }) =
            op(self.context.graph(), &thread.pass.instructions[at])
        else {
            unreachable!("only a scatter has a target")
        };
        self.indexed(thread, at, into)
    }

    /// Adds `term` to a cell that other threads may add to, if it `counts`.
    pub(super) fn add_atomically(
        &mut self,
        out: &View,
        positions: &Positions,
        counts: Val,
        term: Val,
    ) {
        let (binding, index) = self.atom(out, positions);
        let is_zero: Val = self.b.bin_const(BinOp::Equal, term, 0.0);
        let is_some: Val = self.b.un_op(UnOp::Not, is_zero);
        let matters: Val = self.b.bin_op(BinOp::And, counts, is_some);
        self.b.count_iterations(ATOMIC_ITERATIONS);
        self.when(matters, |this| this.b.push(Statement::AtomicAdd(binding, index, term)));
    }

    fn term(&mut self, thread: &Thread, terms: &Terms) -> Val {
        let value: Val = self.element(thread, terms.at);
        if terms.pointing_to.is_empty() {
            return value;
        }
        let target: Positions = self.target_of_scatter(thread, terms.at);
        let mut counts: Val = self.b.flag(true);
        for (dim, wanted) in &terms.pointing_to {
            let &(_, index) = target.iter().find(|own| own.0 == *dim).expect("it has an index");
            let agrees: Val = self.b.bin_op(BinOp::Equal, index, *wanted);
            counts = self.b.bin_op(BinOp::And, counts, agrees);
        }
        self.b.select_or(counts, value, 0.0)
    }

    /// Combines `so_far` with the terms along `axes`.
    fn extend(&mut self, thread: &Thread, terms: &Terms, axes: &[Axis], so_far: Val) -> Val {
        let instruction: &Instruction = &thread.pass.instructions[terms.at];
        if let ([], Some(&Op::Contract(function, _))) =
            (axes, op(self.context.graph(), instruction))
        {
            let factors: [Val; 2] = [0, 1].map(|slot| self.argument(thread, terms.at, slot));
            return self.add_product(function, factors, so_far);
        }
        let more: Val = self.fold(thread, terms, axes);
        self.b.binary(terms.reduction.combiner(), so_far, more)
    }

    /// Combines the terms along `axes`.
    pub(super) fn fold(&mut self, thread: &Thread, terms: &Terms, axes: &[Axis]) -> Val {
        let Some((&axis, rest)) = axes.split_first() else { return self.term(thread, terms) };
        let extent: Val = self.extent(axis);
        let identity: Val = self.b.float(terms.reduction.identity());
        let Some(count) = self.b.as_word(extent).filter(|_| thread.pass.is_unrolled) else {
            let zero: Val = self.b.word(0);
            let (first, step) = terms.share.filter(|_| rest.is_empty()).unwrap_or((zero, 1));
            let extend = |this: &mut Self, position: Val, so_far: Val| {
                this.at.insert(axis.dim, position);
                this.extend(thread, terms, rest, so_far)
            };
            return self.fold_range(identity, [first, extent], step, axis.max_extent, extend);
        };
        let mut total: Option<Val> = None;
        self.for_count(count as usize, true, &mut |this, position| {
            this.at.insert(axis.dim, position);
            total = Some(match total {
                Some(so_far) => this.extend(thread, terms, rest, so_far),
                None => this.fold(thread, terms, rest),
            });
        });
        total.unwrap_or(identity)
    }
}
