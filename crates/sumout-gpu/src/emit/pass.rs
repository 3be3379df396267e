//! A region, as one thread runs it.

use sumout_ir::{Binary, DimId, Dims, Op, Reduction};
use sumout_plan::{Instruction, Place, Work};

use super::{Emitter, kind};
use crate::schedule::pass::{ATOMIC_TURNS, Axis, Home, Pass, Total, cells};
use crate::schedule::uses::{crosses_threads, folded, op, spot};
use crate::ssa::{Kind, Memory, One, ROUND, Statement, Two, Val, WIDTH};

type Positions = Vec<(DimId, Val)>;

/// A pass, and what its thread holds so far.
struct Thread<'p> {
    pass: &'p Pass,
    /// The workgroup's place along the region's dimension and along the spread one.
    group: [Val; 2],
    /// Its number among all the pass's threads.
    number: Val,
    axes: Vec<Vec<Axis>>,
    privates: Vec<Option<Memory>>,
    registers: Vec<Vec<Option<Val>>>,
}

impl Emitter<'_> {
    pub(super) fn pass(&mut self, pass: &Pass, group: Val) {
        let ([along, across], lane) = (pass.groups, self.b.lane());
        let axes: Vec<Vec<Axis>> =
            (0..pass.instructions.len()).map(|at| pass.local_axes(&self.context, at)).collect();
        let mut thread = Thread {
            pass,
            group: [
                self.b.with(Two::Rem, group, along as f64),
                self.b.with(Two::Div, group, along as f64),
            ],
            number: self.b.step(lane, group, WIDTH),
            privates: (0..axes.len())
                .map(|at| {
                    (pass.homes[at] == Home::Private).then(|| {
                        self.b.private(kind(pass.instructions[at].out.ty), cells(&axes[at]))
                    })
                })
                .collect(),
            registers: (0..axes.len())
                .map(|at| {
                    vec![None; if pass.homes[at] == Home::Registers { cells(&axes[at]) } else { 0 }]
                })
                .collect(),
            axes,
        };
        let Some(&spread) = pass.outer.first() else { return self.positions(&mut thread) };
        self.pooling(&mut thread, true, |this, thread| {
            this.outer_loop(spread, thread.group[1], across, |this| this.positions(thread))
        });
    }

    /// An outer loop takes a turn even if its dimension is empty, for the instructions that lack it.
    fn outer_loop(&mut self, dim: DimId, start: Val, step: usize, body: impl FnOnce(&mut Self)) {
        let extent = self.in_view(dim).1;
        let end = self.b.with(Two::Max, extent, 1.0);
        self.for_range([start, end], step, self.context.room(dim), |this, position| {
            this.at.insert(dim, position);
            body(this);
        });
    }

    fn positions(&mut self, thread: &mut Thread) {
        self.pooling(thread, false, |this, thread| {
            let (pass, lane) = (thread.pass, this.b.lane());
            let range = [
                this.b.step(lane, thread.group[0], WIDTH),
                pass.dim.map_or(this.b.word(1), |dim| this.in_view(dim).1),
            ];
            this.for_range(
                range,
                pass.groups[0] * WIDTH,
                this.context.volume(pass.dim.as_slice()),
                |this, position| {
                    this.at.extend(pass.dim.map(|dim| (dim, position)));
                    this.body(thread, pass.outer.get(1..).unwrap_or_default());
                },
            );
        });
    }

    fn body(&mut self, thread: &mut Thread, outer: &[DimId]) {
        if let Some((&dim, rest)) = outer.split_first() {
            let zero = self.b.word(0);
            return self.outer_loop(dim, zero, 1, |this| this.body(thread, rest));
        }
        (0..thread.pass.instructions.len())
            .filter(|&at| thread.pass.homes[at] != Home::Inline)
            .for_each(|at| self.instruction(thread, at));
    }

    /// Runs `body` between clearing and pooling the threads' shares of the totals that lack the spread
    /// dimension, or else of the others.
    fn pooling(
        &mut self,
        thread: &mut Thread,
        over_spread: bool,
        body: impl FnOnce(&mut Self, &mut Thread),
    ) {
        let totals = thread
            .pass
            .totals
            .iter()
            .enumerate()
            .filter_map(|(at, total)| Some((at, total.as_ref()?)));
        let totals: Vec<(usize, &Total)> = totals
            .filter(|(_, total)| total.is_shared && total.over_spread.is_some() == over_spread)
            .collect();
        for &(at, total) in &totals {
            let identity = self.b.float(total.reduction.identity());
            self.for_count(
                cells(&thread.axes[at]),
                thread.pass.homes[at] == Home::Private,
                &mut |this, number| {
                    let (memory, index) = this.local(thread, at, number);
                    this.b.store(memory, index, identity);
                },
            );
        }
        body(self, thread);
        totals.into_iter().for_each(|(at, total)| self.pool(thread, at, total));
    }

    fn for_count(&mut self, count: usize, is_unrolled: bool, body: &mut dyn FnMut(&mut Self, Val)) {
        if !is_unrolled {
            let range = [self.b.word(0), self.b.word(count)];
            return self.for_range(range, 1, count, body);
        }
        for number in 0..count {
            let number = self.b.word(number);
            body(self, number);
        }
    }

    /// Combines the shares of a workgroup: each thread lays out a round of cells, and then each cell has a
    /// thread to add it up.
    fn pool(&mut self, thread: &Thread, at: usize, total: &Total) {
        let (pass, count, lane) = (thread.pass, cells(&thread.axes[at]), self.b.lane());
        let (is_private, busy) =
            (pass.homes[at] == Home::Private, self.context.volume(pass.dim.as_slice()).min(WIDTH));
        self.for_count(count.div_ceil(ROUND), is_private, &mut |this, round| {
            let first = this.b.with(Two::Mul, round, ROUND as f64);
            let rows =
                this.b.as_word(first).map_or(ROUND, |first| ROUND.min(count - first as usize));
            this.for_count(rows, is_private, &mut |this, row| {
                let number = this.b.two(Two::Add, first, row);
                let number = this.b.with(Two::Min, number, (count - 1) as f64);
                let (memory, index) = this.local(thread, at, number);
                let (share, cell) = (
                    this.b.load(memory, index, Kind::Float, false),
                    this.b.step(lane, row, WIDTH + 1),
                );
                this.b.store(Memory::Shared, cell, share);
            });
            this.b.push(Statement::Barrier { is_shared: true });
            let number = this.b.two(Two::Add, first, lane);
            let (in_round, exists) = (
                this.b.with(Two::Less, lane, rows as f64),
                this.b.with(Two::Less, number, count as f64),
            );
            let has_cell = this.b.two(Two::And, in_round, exists);
            this.when(has_cell, |this| {
                let (identity, end) = (this.b.float(total.reduction.identity()), this.b.word(busy));
                let value = this.fold_range(
                    identity,
                    end,
                    busy,
                    total.reduction.combiner(),
                    |this, other| {
                        let cell = this.b.step(other, lane, WIDTH + 1);
                        this.b.load(Memory::Shared, cell, Kind::Float, false)
                    },
                );
                let (mut positions, is_inside) = this.unflatten(&thread.axes[at], number);
                positions.extend(
                    pass.outer
                        .first()
                        .filter(|_| total.over_spread.is_none())
                        .map(|dim| (*dim, this.at[dim])),
                );
                let (memory, index) = this.total_cell(thread, total, &positions);
                this.when(is_inside, |this| this.b.store(memory, index, value));
            });
            this.b.push(Statement::Barrier { is_shared: true });
        });
    }

    /// Where this workgroup's part of a total goes.
    fn total_cell(
        &mut self,
        thread: &Thread,
        total: &Total,
        positions: &Positions,
    ) -> (Memory, Val) {
        let Some(start) = total.partials else { return self.cell(&total.out, positions) };
        let [along, across] = [0, 1]
            .map(|side| if total.slots[side] > 1 { thread.group[side] } else { self.b.word(0) });
        let (slot, number) =
            (self.b.step(along, across, total.slots[0]), self.flatten(&total.axes, positions));
        self.partial(total, start, slot, number)
    }

    /// Cell `number` of the array that a thread keeps for instruction `at`.
    fn local(&mut self, thread: &Thread, at: usize, number: Val) -> (Memory, Val) {
        let Home::Spilled(row) = thread.pass.homes[at] else {
            return (thread.privates[at].expect("it has an array"), number);
        };
        let threads = thread.pass.groups[0] * thread.pass.groups[1] * WIDTH;
        let index = self.b.step(thread.number, number, threads);
        self.scratch(thread.pass.spill + row * threads, cells(&thread.axes[at]) * threads, index)
    }

    /// Loops over `axes` inside one instruction.
    fn for_axes(
        &mut self,
        thread: &mut Thread,
        axes: &[Axis],
        body: &mut dyn FnMut(&mut Self, &mut Thread),
    ) {
        let Some((&axis, rest)) = axes.split_first() else { return body(self, thread) };
        let (extent, around, is_unrolled) =
            (self.extent(axis), self.at.get(&axis.dim).copied(), thread.pass.is_unrolled);
        let mut turn = |this: &mut Self, position: Val| {
            this.at.insert(axis.dim, position);
            this.for_axes(thread, rest, body);
        };
        match self.b.as_word(extent).filter(|_| !axis.is_whole && is_unrolled) {
            Some(count) => self.for_count(count as usize, true, &mut turn),
            None => {
                let zero = self.b.word(0);
                self.for_range([zero, extent], 1, axis.room, turn);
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
            .map(|dim| Axis { dim, room: self.context.room(dim), is_whole: false })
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
            positions.push((
                dim,
                self.b.with(
                    Two::Min,
                    index,
                    self.context.plan.shapes.capacity[dim].saturating_sub(1) as f64,
                ),
            ));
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
        let (pass, view) = (thread.pass, &thread.pass.instructions[at].args[slot]);
        let Some(source) =
            pass.uses.sources[at][slot].filter(|&source| pass.homes[source] != Home::Nowhere)
        else {
            return self.read(
                view,
                positions,
                spot(view).is_none_or(|spot| !pass.uses.written.contains(&spot)),
            );
        };
        if pass.homes[source] == Home::Inline {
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
        if pass.homes[source] == Home::Registers {
            return thread.registers[source]
                [self.b.as_word(number).expect("loops are unrolled") as usize]
                .expect("it is computed");
        }
        let (memory, index) = self.local(thread, source, number);
        self.b.load(memory, index, kind(view.ty), false)
    }

    /// The position along `dim` among all of it.
    fn absolute(&mut self, instruction: &Instruction, dim: DimId) -> Val {
        let start = self.in_view(dim).0;
        if instruction.loop_dims.has(dim) {
            self.b.two(Two::Add, start, self.at[&dim])
        } else {
            start
        }
    }

    /// An instruction's value, or its term if it folds, at the current positions.
    fn element(&mut self, thread: &Thread, at: usize) -> Val {
        let (instruction, graph) = (&thread.pass.instructions[at], self.context.graph());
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
            (_, Op::Unary(function)) => self.b.unary(*function, args[0]),
            (_, Op::Binary(function) | Op::Contract(function, _)) => {
                self.b.binary(*function, args[0], args[1])
            }
            (_, Op::Select) => {
                let fails = self.b.with(Two::Equal, args[0], 0.0);
                self.b.select(fails, args[2], args[1])
            }
            (_, Op::ToFloat) => self.b.convert(One::Cast, args[0], Kind::Float),
            (_, Op::ToIndex(dim)) => {
                let size = self.size(*dim);
                let last = self.last(size);
                self.b.position_of(args[0], last)
            }
            (_, Op::Size(dim)) => {
                let size = self.size(*dim);
                self.b.convert(One::Cast, size, Kind::Float)
            }
            (_, Op::Iota(dim)) => self.absolute(instruction, *dim),
            (_, Op::Random(noise, stream)) => {
                let element =
                    graph[instruction.node].dims.iter().fold(self.b.word(0), |element, &dim| {
                        let (size, position) = (self.size(dim), self.absolute(instruction, dim));
                        let passed = self.b.two(Two::Mul, element, size);
                        self.b.two(Two::Add, passed, position)
                    });
                self.b.draw(*noise, *stream, element)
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
        let (extent, identity) = (self.extent(axis), self.b.float(reduction.identity()));
        let term = |this: &mut Self, position: Val| {
            this.at.insert(axis.dim, position);
            this.fold(thread, at, rest, reduction)
        };
        let Some(count) = self.b.as_word(extent).filter(|_| thread.pass.is_unrolled) else {
            return self.fold_range(identity, extent, axis.room, reduction.combiner(), term);
        };
        let mut total = None;
        self.for_count(count as usize, true, &mut |this, position| {
            let term = term(this, position);
            total =
                Some(total.map_or(term, |total| this.b.binary(reduction.combiner(), total, term)));
        });
        total.unwrap_or(identity)
    }

    /// Whether this turn of the outer loops adds to what an instruction folds.
    fn counts(&mut self, pass: &Pass, instruction: &Instruction) -> Val {
        pass.outer.iter().fold(self.b.flag(true), |counts, &dim| {
            let end =
                if instruction.loop_dims.has(dim) { self.in_view(dim).1 } else { self.b.word(1) };
            let is_settled =
                self.b.as_word(end).is_some_and(|end| end as usize >= self.context.room(dim));
            let own = if is_settled {
                self.b.flag(true)
            } else {
                self.b.two(Two::Less, self.at[&dim], end)
            };
            self.b.two(Two::And, counts, own)
        })
    }

    fn contribute(
        &mut self,
        thread: &Thread,
        at: usize,
        total: &Total,
        positions: &Positions,
        term: Val,
    ) {
        let (pass, combine) = (thread.pass, total.reduction.combiner());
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
        let is_first = passed.fold(self.b.flag(true), |is_first, (depth, dim)| {
            let first = if depth == 0 { thread.group[1] } else { self.b.word(0) };
            let own = self.b.two(Two::Equal, self.at[dim], first);
            self.b.two(Two::And, is_first, own)
        });
        let (memory, index) = self.total_cell(thread, total, positions);
        let before = self.b.load(memory, index, Kind::Float, false);
        let combined = self.b.binary(combine, before, term);
        let after = self.b.select(is_first, term, combined);
        self.b.store(memory, index, after);
    }

    fn scatter(&mut self, thread: &mut Thread, at: usize, into: &[DimId]) {
        let (pass, instruction) = (thread.pass, &thread.pass.instructions[at]);
        let own_cell =
            |this: &mut Self, thread: &Thread, positions: &Positions| match pass.homes[at] {
                Home::Nowhere => this.cell(&instruction.out, positions),
                _ => {
                    let number = this.flatten(&thread.axes[at], positions);
                    this.local(thread, at, number)
                }
            };
        let is_shared = crosses_threads(self.context.graph(), instruction);
        if !is_shared {
            let (axes, dims): (Vec<Axis>, Vec<DimId>) = (
                thread.axes[at].clone(),
                self.context.axes(instruction).iter().map(|axis| axis.dim).collect(),
            );
            self.for_axes(thread, &axes, &mut |this, thread| {
                let ((memory, index), zero) =
                    (own_cell(this, thread, &this.here(&dims)), this.b.float(0.0));
                this.b.store(memory, index, zero);
            });
        }
        self.for_axes(
            thread,
            &self.inner_axes(pass, &instruction.loop_dims),
            &mut |this, thread| {
                let (positions, term) =
                    (this.indexed(thread, at, into), this.argument(thread, at, 0));
                match &pass.totals[at] {
                    Some(total) => this.contribute(thread, at, total, &positions, term),
                    None if is_shared => {
                        let ((binding, index), counts, is_zero) = (
                            this.locate(&instruction.out, &positions, true),
                            this.counts(pass, instruction),
                            this.b.with(Two::Equal, term, 0.0),
                        );
                        let matters = this.b.one(One::Not, is_zero);
                        let matters = this.b.two(Two::And, counts, matters);
                        this.b.count_turns(ATOMIC_TURNS);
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

    fn instruction(&mut self, thread: &mut Thread, at: usize) {
        let (pass, instruction, graph) =
            (thread.pass, &thread.pass.instructions[at], self.context.graph());
        let reduction = match op(graph, instruction) {
            Some(Op::Scatter { into, .. }) => return self.scatter(thread, at, into),
            Some(Op::Reduce(reduction, _)) => *reduction,
            _ => Reduction::Sum,
        };
        let over = folded(graph, instruction).intersection(&instruction.loop_dims);
        let (kept, summed) = (instruction.loop_dims.without(&over), self.inner_axes(pass, &over));
        self.for_axes(thread, &self.inner_axes(pass, &kept), &mut |this, thread| {
            let (value, positions) = (this.fold(thread, at, &summed, reduction), this.here(&kept));
            if let Some(total) = &pass.totals[at] {
                return this.contribute(thread, at, total, &positions, value);
            }
            if !matches!(instruction.out.place, Place::Tile(_)) {
                let (memory, index) = this.cell(&instruction.out, &positions);
                this.b.store(memory, index, value);
            }
            let number = this.flatten(&thread.axes[at], &positions);
            match pass.homes[at] {
                Home::Nowhere | Home::Inline => {}
                Home::Registers => {
                    thread.registers[at]
                        [this.b.as_word(number).expect("loops are unrolled") as usize] = Some(value)
                }
                Home::Private | Home::Spilled(_) => {
                    let (memory, index) = this.local(thread, at, number);
                    this.b.store(memory, index, value);
                }
            }
        });
    }
}
