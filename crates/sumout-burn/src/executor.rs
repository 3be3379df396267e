//! Walks a plan's schedule. Tensors have the current sizes, not the capacities.

use burn_tensor::backend::Backend;
use rustc_hash::FxHashMap;
use sumout_ir::random::Key;
use sumout_ir::{DimId, InputId, Op, Precision, Role, Sizes, Ty, for_each_offset, row_major};
use sumout_plan::{
    Executor, Instruction, Layout, LoadError, Place, Plan, PlanId, Source, Step, Target, View, Work,
};

use crate::flat::{Axes, Elements, Flat, Maker, count};

/// Each buffer of a plan, while it is live.
type Buffers<B> = Vec<Option<Flat<B>>>;

/// An executor on the backend `B`.
pub struct Burn<B: Backend> {
    maker: Maker<B>,
    declared: FxHashMap<InputId, (Vec<DimId>, Ty)>,
    inputs: FxHashMap<InputId, Flat<B>>,
    plans: Vec<(Plan, Buffers<B>)>,
}

/// Where a loop stands.
#[derive(Clone, Copy, Default)]
struct Turn {
    number: usize,
    pieces: usize,
    /// The positions that all its pieces cover.
    extent: usize,
}

struct Run<'a, B: Backend> {
    maker: &'a Maker<B>,
    plan: &'a Plan,
    inputs: &'a mut FxHashMap<InputId, Flat<B>>,
    buffers: &'a mut [Option<Flat<B>>],
    sizes: &'a Sizes,
    key: Key,
    /// For each dimension, the first position in view and how many are.
    in_view: Vec<(usize, usize)>,
    turns: Vec<Turn>,
}

impl<B: Backend> Burn<B> {
    /// An executor on `device`.
    pub fn new(device: B::Device, precision: Precision) -> Self {
        Self {
            maker: Maker { device, precision },
            declared: FxHashMap::default(),
            inputs: FxHashMap::default(),
            plans: Vec::new(),
        }
    }
}

/// Visits `value` in row-major `order`; zeros, if it was never written at these sizes.
fn visit_flat<B: Backend>(
    value: Option<&Flat<B>>,
    order: &[DimId],
    sizes: &Sizes,
    visit: &mut dyn FnMut(f64),
) {
    let value = value.filter(|value| value.axes.iter().all(|&(dim, size)| sizes[dim] == size));
    let (dims, elements): (Vec<DimId>, _) = value.map_or((Vec::new(), vec![0.0]), |value| {
        (value.axes.iter().map(|axis| axis.0).collect(), value.downloaded())
    });
    for_each_offset(order, sizes, &|dim| row_major(&dims, sizes, dim), 0, &mut |at| {
        visit(elements[at])
    });
}

impl<B: Backend> Executor for Burn<B> {
    fn target(&self) -> Target {
        Target::unfused(self.maker.precision)
    }

    fn release(&mut self, input: InputId) {
        self.inputs.remove(&input);
    }

    fn reserve(
        &mut self,
        input: InputId,
        layout: &Layout,
        ty: Ty,
        _: Role,
    ) -> Result<(), LoadError> {
        self.declared.insert(input, (layout.dims().collect(), ty));
        self.release(input);
        Ok(())
    }

    fn write(&mut self, input: InputId, order: &[DimId], sizes: &Sizes, source: Source) {
        let (dims, ty) = &self.declared[&input];
        let mut values = Vec::with_capacity(sizes.count(dims));
        for_each_offset(dims, sizes, &|dim| row_major(order, sizes, dim), 0, &mut |at| {
            values.push(source(at))
        });
        self.inputs.insert(
            input,
            self.maker.uploaded(dims.iter().map(|&dim| (dim, sizes[dim])).collect(), *ty, values),
        );
    }

    fn read_input(
        &self,
        input: InputId,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        visit_flat(self.inputs.get(&input), order, sizes, visit);
    }

    fn push(&mut self, plan: &Plan) -> Result<(), LoadError> {
        self.plans.push((plan.clone(), vec![None; plan.buffers.len()]));
        Ok(())
    }

    fn pop(&mut self) {
        self.plans.pop();
    }

    fn run(&mut self, plan: PlanId, phase: usize, sizes: &Sizes, key: Key) {
        let (plan, buffers) = &mut self.plans[plan];
        let in_view = sizes.all().iter().map(|&size| (0, size)).collect();
        let turns = vec![Turn::default(); plan.loop_count];
        Run {
            maker: &self.maker,
            plan,
            inputs: &mut self.inputs,
            buffers,
            sizes,
            key,
            in_view,
            turns,
        }
        .steps(&plan.phases[phase]);
    }

    fn read(
        &self,
        plan: PlanId,
        output: usize,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        let (plan, buffers) = &self.plans[plan];
        match plan.outputs[output].place {
            Place::Const(value) => (0..sizes.count(order)).for_each(|_| visit(value)),
            Place::Input(input) => self.read_input(input, order, sizes, visit),
            Place::Buffer(buffer) | Place::Tile(buffer) => {
                visit_flat(buffers[buffer].as_ref(), order, sizes, visit)
            }
        }
    }
}

impl<B: Backend> Run<'_, B> {
    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Region(region) => {
                    for instruction in &region.instructions {
                        let result = self.compute(instruction);
                        self.store(&instruction.out, result);
                    }
                    region.releases.iter().for_each(|&buffer| self.buffers[buffer] = None);
                }
                Step::Loop(header) => {
                    let (start, extent) = self.in_view[header.dim.index()];
                    for (number, len) in header.pieces(extent) {
                        self.turns[header.id] =
                            Turn { number, pieces: extent.div_ceil(header.piece), extent };
                        self.in_view[header.dim.index()] = (start + number * header.piece, len);
                        self.steps(&header.body);
                    }
                    self.in_view[header.dim.index()] = (start, extent);
                }
            }
        }
    }

    /// Where the windows of `view` along `dim` start, and how many positions they show.
    fn window(&self, view: &View, dim: DimId) -> Option<(usize, usize)> {
        let windows = || view.windows.iter().filter(|window| window.dim == dim);
        let len = if windows().next()?.per_piece { 1 } else { self.in_view[dim.index()].1 };
        Some((
            windows().map(|window| self.turns[window.loop_id].number * window.advance).sum(),
            len,
        ))
    }

    fn narrowed(&self, view: &View, whole: Flat<B>) -> Flat<B> {
        view.layout.dims().enumerate().fold(whole, |value, (at, dim)| {
            match self.window(view, dim) {
                Some((start, len)) => value.narrowed(at, start, len),
                None => value,
            }
        })
    }

    fn load(&self, view: &View) -> Flat<B> {
        let mut whole = match view.place {
            Place::Const(value) => return self.maker.filled(Vec::new(), view.ty, value),
            Place::Input(input) => self.inputs[&input].clone(),
            Place::Buffer(buffer) | Place::Tile(buffer) => {
                self.buffers[buffer].clone().expect("a buffer is written before it is read")
            }
        };
        // The view of a renaming has other names.
        whole.axes.iter_mut().zip(view.layout.dims()).for_each(|(axis, dim)| axis.0 = dim);
        self.narrowed(view, whole)
    }

    fn store(&mut self, view: &View, part: Flat<B>) {
        let buffer = match view.place {
            Place::Buffer(buffer) | Place::Tile(buffer) => buffer,
            Place::Input(input) => return drop(self.inputs.insert(input, part)),
            Place::Const(_) => unreachable!("nothing writes a constant"),
        };
        if view.windows.is_empty() {
            self.buffers[buffer] = Some(part);
            return;
        }
        let full = |&(dim, len): &(DimId, usize)| match view
            .windows
            .iter()
            .find(|window| window.dim == dim)
        {
            Some(window) if window.per_piece => (dim, self.turns[window.loop_id].pieces),
            Some(window) => (dim, self.turns[window.loop_id].extent),
            None => (dim, len),
        };
        let axes: Axes = part.axes.iter().map(full).collect();
        let whole = self.buffers[buffer]
            .take()
            .filter(|whole| whole.axes == axes)
            .unwrap_or_else(|| self.maker.filled(axes, view.ty, 0.0));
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
        let maker = self.maker;
        let node = &self.plan.graph[*node];
        let into: &[DimId] = if let (Work::Compute, Op::Scatter { into, .. }) = (work, &node.op) {
            into
        } else {
            &[]
        };
        let in_view =
            |dim: DimId| (dim, if loop_dims.has(dim) { self.in_view[dim.index()].1 } else { 1 });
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
            return maker.filled(
                axes,
                out.ty,
                if let Op::Reduce(reduction, _) = node.op { reduction.identity() } else { 0.0 },
            );
        }
        let spread = |slot: usize| self.load(&args[slot]).spread(&axes);
        let indices = || args[1..].iter().map(|view| self.load(view)).collect::<Vec<_>>();
        let over = |over: &[DimId]| over.iter().map(|&dim| in_view(dim)).collect::<Axes>();
        let numbers = match (work, &node.op) {
            (Work::Copy, _) | (_, Op::Rename { .. }) => return spread(0),
            (Work::Accumulate(function), _) => {
                maker.binary(*function, self.load(out).numbers(), spread(0).numbers())
            }
            (_, Op::Unary(function)) => maker.unary(*function, spread(0).numbers()),
            (_, Op::Binary(function)) => {
                maker.binary(*function, spread(0).numbers(), spread(1).numbers())
            }
            (_, Op::Select) => {
                return Flat {
                    elements: maker.select(spread(0).numbers(), spread(1), spread(2)),
                    axes,
                };
            }
            (_, Op::ToFloat) if args[0].ty == Ty::Index => {
                spread(0).indices().cast(burn_tensor::FloatDType::from(maker.float_type()))
            }
            (_, Op::ToFloat) => return spread(0),
            (_, Op::ToIndex(dim)) => {
                return Flat {
                    elements: Elements::Indices(
                        maker.to_index(spread(0).numbers(), self.sizes[*dim]),
                    ),
                    axes,
                };
            }
            (_, Op::Size(dim)) => return maker.filled(axes, Ty::Float, self.sizes[*dim] as f64),
            (_, Op::Iota(dim)) => {
                return maker
                    .counting(*dim, self.in_view[dim.index()].0, in_view(*dim).1)
                    .spread(&axes);
            }
            (_, Op::Random(noise, stream)) => {
                let key = self.key.stream(*stream);
                let draws = self
                    .elements(&node.dims, &axes)
                    .map(|element| key.draw(*noise, element as u64))
                    .collect();
                return maker.uploaded(axes, Ty::Float, draws);
            }
            (_, Op::Reduce(reduction, dims)) => {
                return maker.reduce(*reduction, self.load(&args[0]), axes, &over(dims));
            }
            (_, Op::Contract(product, dims)) => {
                return maker.contract(
                    *product,
                    self.load(&args[0]),
                    self.load(&args[1]),
                    axes,
                    &over(dims),
                );
            }
            (_, Op::Gather(along)) => {
                return maker.gather(self.load(&args[0]), along, &indices(), axes);
            }
            (_, Op::Scatter { .. }) if adds => {
                self.load(out).numbers()
                    + maker
                        .scatter(self.load(&args[0]), into, &indices(), &space, axes.clone())
                        .numbers()
            }
            (_, Op::Scatter { .. }) => {
                return maker.scatter(self.load(&args[0]), into, &indices(), &space, axes);
            }
            (
                _,
                Op::Const(_)
                | Op::Input(_)
                | Op::Placeholder(_)
                | Op::Compound(_)
                | Op::Carry(..)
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
        let corner = dims
            .iter()
            .fold(0, |corner, &dim| corner * self.sizes[dim] + self.in_view[dim.index()].0);
        let along = |elements: Vec<usize>, &(dim, len): &(DimId, usize)| {
            let stride = row_major(dims, self.sizes, dim);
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
    windows: &[(usize, (usize, usize))],
    part: Flat<B>,
) -> Flat<B> {
    match *windows {
        [] => part,
        [(at, (start, _))] => whole.with_part(at, start, part),
        [(at, (start, len)), ref inner @ ..] => {
            let slab = inserted(whole.clone().narrowed(at, start, len), inner, part);
            whole.with_part(at, start, slab)
        }
    }
}
