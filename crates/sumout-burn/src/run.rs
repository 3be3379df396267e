//! One run of a phase: it walks the loops, and computes each instruction as whole tensors.

use std::ops::Range;

use burn_tensor::backend::Backend;
use rustc_hash::FxHashMap;
use sumout_ir::external::{Failure, HeldCells, in_turn};
use sumout_ir::random::Key;
use sumout_ir::{DimId, InputId, Numbering, Op, Sizes, Ty};
use sumout_plan::{Instruction, Place, Plan, Region, Step, View, Work};

use crate::flat::{Axes, Elements, Factory, Flat, count};

/// Where a loop stands.
#[derive(Clone, Copy, Default)]
pub struct Iteration {
    number: usize,
    pieces: usize,
    /// The positions that all its pieces cover.
    extent: usize,
}

pub struct Run<'a, B: Backend> {
    pub factory: &'a Factory<B>,
    pub plan: &'a Plan,
    pub inputs: &'a mut FxHashMap<InputId, Flat<B>>,
    pub buffers: &'a mut [Option<Flat<B>>],
    pub sizes: &'a Sizes,
    pub key: Key,
    /// For each dimension, the positions that the loops leave in view.
    pub in_view: Vec<Range<usize>>,
    pub iterations: Vec<Iteration>,
    /// The first of an external function.
    pub failure: &'a mut Option<Failure>,
}

impl<B: Backend> Run<'_, B> {
    pub fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Region(region) => {
                    self.region(region);
                    for &buffer in &region.releases {
                        self.buffers[buffer] = None;
                    }
                }
                Step::Loop(header) => {
                    let outer = self.in_view[header.dim.index()].clone();
                    let extent = outer.len();
                    for (number, len) in header.pieces(extent) {
                        self.iterations[header.id] =
                            Iteration { number, pieces: extent.div_ceil(header.piece), extent };
                        let start = outer.start + number * header.piece;
                        self.in_view[header.dim.index()] = start..start + len;
                        self.steps(&header.body);
                    }
                    self.in_view[header.dim.index()] = outer;
                }
            }
        }
    }

    fn region(&mut self, region: &Region) {
        if region.call.is_some() {
            return self.call(region);
        }
        for instruction in &region.instructions {
            let result = self.compute(instruction);
            self.store(&instruction.out, result);
        }
    }

    /// Calls an external function, on dense copies of what is in view.
    fn call(&mut self, region: &Region) {
        let in_view: Vec<Range<usize>> = self.in_view.clone();
        let axes = |view: &View| -> Axes {
            view.layout.dims().map(|dim| (dim, in_view[dim.index()].len())).collect()
        };
        let stride = |view: &View, dim: DimId| {
            let axes: Axes = axes(view);
            axes.iter().position(|axis| axis.0 == dim).map_or(0, |at| count(&axes[at + 1..]))
        };
        let args: &[View] = &region.instructions[0].args;
        let given = args.iter().map(|view| HeldCells::new(self.load(view).downloaded()));
        let room = |own: &Instruction| HeldCells::new(vec![0.0; count(&axes(&own.out))]);
        let held: Vec<HeldCells> = given.chain(region.instructions.iter().map(room)).collect();
        let mut caller = self.plan.caller(region, &stride).expect("the region is a call");
        let range = |dim: DimId| in_view[dim.index()].clone();
        caller.run(&range, &|at| held[at].cells(), &mut in_turn, self.failure);
        for (Instruction { out, .. }, result) in
            region.instructions.iter().zip(held.into_iter().skip(args.len()))
        {
            self.store(out, self.factory.uploaded(axes(out), Ty::Float, result.into_numbers()));
        }
    }

    /// The positions that the windows of `view` show along `dim`, if it has any.
    fn window(&self, view: &View, dim: DimId) -> Option<Range<usize>> {
        let windows = || view.windows.iter().filter(|window| window.dim == dim);
        let len = if windows().next()?.per_piece { 1 } else { self.in_view[dim.index()].len() };
        let start: usize =
            windows().map(|window| self.iterations[window.loop_id].number * window.advance).sum();
        Some(start..start + len)
    }

    fn narrowed(&self, view: &View, mut value: Flat<B>) -> Flat<B> {
        for (at, dim) in view.layout.dims().enumerate() {
            if let Some(shown) = self.window(view, dim) {
                value = value.narrowed(at, shown.start, shown.len());
            }
        }
        value
    }

    fn load(&self, view: &View) -> Flat<B> {
        let mut whole = match view.place {
            Place::Const(value) => return self.factory.filled(Vec::new(), view.ty, value),
            Place::Input(input) => self.inputs[&input].clone(),
            Place::Buffer(buffer) | Place::Tile(buffer) => {
                self.buffers[buffer].clone().expect("a buffer is written before it is read")
            }
        };
        // The view of a renaming has other names.
        for ((name, _), dim) in whole.axes.iter_mut().zip(view.layout.dims()) {
            *name = dim;
        }
        self.narrowed(view, whole)
    }

    fn store(&mut self, view: &View, part: Flat<B>) {
        let buffer = match view.place {
            Place::Buffer(buffer) | Place::Tile(buffer) => buffer,
            Place::Input(input) => {
                self.inputs.insert(input, part);
                return;
            }
            Place::Const(_) => unreachable!("nothing writes a constant"),
        };
        if view.windows.is_empty() {
            self.buffers[buffer] = Some(part);
            return;
        }
        let window_along = |dim: DimId| view.windows.iter().find(|window| window.dim == dim);
        let full = |&(dim, len): &(DimId, usize)| match window_along(dim) {
            Some(window) if window.per_piece => (dim, self.iterations[window.loop_id].pieces),
            Some(window) => (dim, self.iterations[window.loop_id].extent),
            None => (dim, len),
        };
        let axes: Axes = part.axes.iter().map(full).collect();
        let whole = self.buffers[buffer]
            .take()
            .filter(|whole| whole.axes == axes)
            .unwrap_or_else(|| self.factory.filled(axes, view.ty, 0.0));
        let windows: Vec<_> = view
            .layout
            .dims()
            .enumerate()
            .filter_map(|(at, dim)| Some((at, self.window(view, dim)?)))
            .collect();
        self.buffers[buffer] = Some(inserted(whole, &windows, part));
    }

    fn compute(
        &self,
        Instruction { node, work, loop_dims, out, args, .. }: &Instruction,
    ) -> Flat<B> {
        let factory = self.factory;
        let node = &self.plan.graph[*node];
        let into: &[DimId] = if let (Work::Compute, Op::Scatter { into, .. }) = (work, &node.op) {
            into
        } else {
            &[]
        };
        let in_view = |dim: DimId| {
            (dim, if loop_dims.has(dim) { self.in_view[dim.index()].len() } else { 1 })
        };
        let axes: Axes = out
            .layout
            .dims()
            .map(|dim| if into.contains(&dim) { (dim, self.sizes[dim]) } else { in_view(dim) })
            .collect();
        let space: Axes = loop_dims.iter().map(|&dim| in_view(dim)).collect();
        let adds = !into.is_empty() && matches!(out.place, Place::Input(_));
        if adds && count(&space) == 0 {
            return self.load(out);
        }
        if count(&space) == 0 || count(&axes) == 0 {
            return factory.filled(
                axes,
                out.ty,
                if let Op::Reduce(reduction, _) = node.op { reduction.identity() } else { 0.0 },
            );
        }
        let broadcast = |slot: usize| self.load(&args[slot]).broadcast(&axes);
        let indices = || args[1..].iter().map(|view| self.load(view)).collect::<Vec<_>>();
        let over = |over: &[DimId]| over.iter().map(|&dim| in_view(dim)).collect::<Axes>();
        let numbers = match (work, &node.op) {
            (Work::Copy, _) | (_, Op::Rename { .. }) => return broadcast(0),
            (Work::Accumulate(function), _) => {
                factory.binary(*function, self.load(out).numbers(), broadcast(0).numbers())
            }
            (_, Op::Unary(function)) => factory.unary(*function, broadcast(0).numbers()),
            (_, Op::Binary(function)) => {
                factory.binary(*function, broadcast(0).numbers(), broadcast(1).numbers())
            }
            (_, Op::Select) => {
                return Flat {
                    elements: factory.select(broadcast(0).numbers(), broadcast(1), broadcast(2)),
                    axes,
                };
            }
            (_, Op::ToFloat) if args[0].ty == Ty::Index => {
                broadcast(0).indices().cast(burn_tensor::FloatDType::from(factory.float_type()))
            }
            (_, Op::ToFloat) => return broadcast(0),
            (_, Op::ToIndex(dim)) => {
                return Flat {
                    elements: Elements::Indices(
                        factory.to_index(broadcast(0).numbers(), self.sizes[*dim]),
                    ),
                    axes,
                };
            }
            (_, Op::Size(dim)) => return factory.filled(axes, Ty::Float, self.sizes[*dim] as f64),
            (_, Op::Iota(dim)) => {
                return factory
                    .counting(*dim, self.in_view[dim.index()].start, in_view(*dim).1)
                    .broadcast(&axes);
            }
            (_, Op::Random(noise, stream)) => {
                let key = self.key.stream(*stream);
                let draws = self
                    .elements(&node.dims, &axes)
                    .map(|element| key.draw(*noise, element as u64))
                    .collect();
                return factory.uploaded(axes, Ty::Float, draws);
            }
            (_, Op::Reduce(reduction, dims)) => {
                return factory.reduce(*reduction, self.load(&args[0]), axes, &over(dims));
            }
            (_, Op::Contract(product, dims)) => {
                return factory.contract(
                    *product,
                    self.load(&args[0]),
                    self.load(&args[1]),
                    axes,
                    &over(dims),
                );
            }
            (_, Op::Gather(along)) => {
                return factory.gather(self.load(&args[0]), along, &indices(), axes);
            }
            (_, Op::Scatter { .. }) if adds => {
                self.load(out).numbers()
                    + factory
                        .scatter(self.load(&args[0]), into, &indices(), &space, axes.clone())
                        .numbers()
            }
            (_, Op::Scatter { .. }) => {
                return factory.scatter(self.load(&args[0]), into, &indices(), &space, axes);
            }
            (
                _,
                Op::Const(_)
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
                | Op::Store(_),
            ) => {
                unreachable!("the planner leaves no {:?} to compute", node.op)
            }
        };
        Flat { axes, elements: Elements::Numbers(numbers) }
    }

    /// The number of each element of `axes` among all the elements of `dims`.
    fn elements(
        &self,
        dims: &[DimId],
        axes: &[(DimId, usize)],
    ) -> impl Iterator<Item = usize> + use<B> {
        let all: Vec<Numbering> = dims.iter().map(|&dim| self.plan.graph.numbering(dim)).collect();
        let corner = Numbering::element(&all, self.sizes, |dim| self.in_view[dim.index()].start);
        let along = |elements: Vec<usize>, &(dim, len): &(DimId, usize)| {
            let stride = Numbering::stride(&all, self.sizes, |own| own == dim);
            elements
                .into_iter()
                .flat_map(|element| (0..len).map(move |position| element + position * stride))
                .collect()
        };
        axes.iter().fold(vec![corner], along).into_iter()
    }
}

/// `whole` with `part` at the given start of each given axis.
fn inserted<B: Backend>(
    whole: Flat<B>,
    windows: &[(usize, Range<usize>)],
    part: Flat<B>,
) -> Flat<B> {
    let Some(((at, shown), inner)) = windows.split_first() else { return part };
    if inner.is_empty() {
        return whole.with_part(*at, shown.start, part);
    }
    let slab = whole.clone().narrowed(*at, shown.start, shown.len());
    let slab = inserted(slab, inner, part);
    whole.with_part(*at, shown.start, slab)
}
