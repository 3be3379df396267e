//! The plain f64 evaluator: the definition that every executor is checked against.

use rustc_hash::FxHashMap;

use crate::external::{Call, Caller, Failure, HeldCells, in_turn};
use crate::random::Key;
use crate::{
    DimId, Dims, Graph, InputId, NodeId, Numbering, Op, Sizes, for_each_offset, row_major,
};

/// Elements in row-major order of their dimensions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tensor {
    /// The dimensions along which it varies.
    pub dims: Dims,
    /// The elements; indices and bools as numbers.
    pub values: Vec<f64>,
}

impl Tensor {
    /// From the elements that `source` lists in row-major `order`.
    pub fn from_order(order: &[DimId], sizes: &Sizes, source: impl Fn(usize) -> f64) -> Self {
        let dims = Dims::from(order);
        let mut values = Vec::with_capacity(sizes.count(order));
        let stride = |dim| row_major(order, sizes, dim);
        for_each_offset(&dims, sizes, &stride, 0, &mut |at| values.push(source(at)));
        Self { dims, values }
    }

    fn bits(&self) -> impl Iterator<Item = u64> {
        self.values.iter().map(|value| value.to_bits())
    }

    /// Visits the elements in row-major `order`, which includes all of this tensor's dimensions.
    pub fn visit(&self, order: &[DimId], sizes: &Sizes, mut visit: impl FnMut(f64)) {
        let stride = |dim| row_major(&self.dims, sizes, dim);
        for_each_offset(order, sizes, &stride, 0, &mut |at| visit(self.values[at]));
    }
}

/// Evaluates nodes one whole tensor at a time.
#[derive(Clone, Debug)]
pub struct Evaluator {
    /// The current sizes.
    pub sizes: Sizes,
    /// What the draws depend on.
    pub key: Key,
    /// The first external function that has failed, until the caller takes it.
    pub failure: Option<Failure>,
    inputs: FxHashMap<InputId, Tensor>,
}

impl Evaluator {
    /// An evaluator with no inputs yet.
    pub fn new(sizes: Sizes) -> Self {
        Self { sizes, key: Key::default(), failure: None, inputs: FxHashMap::default() }
    }

    /// Sets an input.
    pub fn set(&mut self, input: InputId, value: Tensor) {
        self.inputs.insert(input, value);
    }

    /// An input that has been set.
    pub fn get(&self, input: InputId) -> &Tensor {
        &self.inputs[&input]
    }

    /// The values of `roots`. Stores take effect once all are computed.
    ///
    /// Recurrences are solved by sweeping all that depends on a carry until none changes. Each sweep
    /// settles one more step, so this takes time quadratic in their length.
    pub fn run(&mut self, graph: &Graph, roots: &[NodeId]) -> Vec<Tensor> {
        let mut cone = graph.cone(roots);
        let may_change = graph.downstream(&cone, |node| graph.next_of(node).is_some());
        let unknown = Tensor { dims: Dims::default(), values: vec![0.0] };
        let mut values: FxHashMap<NodeId, Tensor> = FxHashMap::default();
        let mut settled = false;
        let mut failure: Option<Failure> = None;
        while !settled {
            settled = true;
            // Only the last sweep has the true arguments.
            failure = None;
            for &node in &cone {
                let args: Vec<&Tensor> =
                    graph.sources(node).map(|arg| values.get(&arg).unwrap_or(&unknown)).collect();
                let value = match graph[node].op {
                    Op::External(..) => self.call(graph, node, &args, &mut failure),
                    _ => self.compute(graph, node, &args),
                };
                if graph.next_of(node).is_some() {
                    settled &= values.get(&node).is_some_and(|old| old.bits().eq(value.bits()));
                }
                values.insert(node, value);
            }
            cone.retain(|node| may_change[node] || matches!(graph[*node].op, Op::External(..)));
        }
        Failure::keep_first(&mut self.failure, failure);
        for root in roots {
            if let Op::Store(input) | Op::AddInto(input) = graph[*root].op {
                self.set(input, values[root].clone());
            }
        }
        roots.iter().map(|root| values[root].clone()).collect()
    }

    /// The value of an external function's node, by a call of its own.
    fn call(
        &self,
        graph: &Graph,
        node: NodeId,
        args: &[&Tensor],
        failure: &mut Option<Failure>,
    ) -> Tensor {
        let sizes: &Sizes = &self.sizes;
        let dims: &Dims = &graph[node].dims;
        let mut held: Vec<HeldCells> =
            args.iter().map(|arg| HeldCells::new(arg.values.iter().copied())).collect();
        held.push(HeldCells::new(vec![f64::NAN; sizes.count(dims)]));
        let stride = |operand: usize, dim: DimId| {
            row_major(args.get(operand).map_or(dims, |arg| &arg.dims), sizes, dim)
        };
        let call = Call::new(graph, &[node], &|dim| sizes[dim]);
        let mut caller = Caller::new(call, &stride, &vec![false; args.len()]);
        caller.run(&|dim| 0..sizes[dim], &|operand| held[operand].cells(), &mut in_turn, failure);
        let values: Vec<f64> = held.pop().expect("the result is the last").into_numbers();
        Tensor { dims: dims.clone(), values }
    }

    /// The value of one node, given those of its arguments.
    fn compute(&self, graph: &Graph, node: NodeId, args: &[&Tensor]) -> Tensor {
        let op = &graph[node].op;
        let dims = &graph[node].dims;
        let sizes = &self.sizes;
        if let Op::Matrix(function, square) = *op {
            return function.evaluate(square, args, dims, sizes);
        }
        let space = graph.loop_dims(node);
        let start = if let Op::Reduce(reduction, _) = op { reduction.identity() } else { 0.0 };
        let mut values = vec![start; sizes.count(dims)];
        let numbering: Vec<Numbering> = dims.iter().map(|&dim| graph.numbering(dim)).collect();
        let mut place: Vec<(DimId, usize)> = space.iter().map(|&dim| (dim, 0)).collect();
        for element in 0..sizes.count(&space) {
            let here = |dim: DimId| place.iter().find(|own| own.0 == dim).expect("it loops").1;
            let offset = |dims: &Dims, position: &dyn Fn(DimId) -> usize| {
                dims.iter().fold(0, |offset, &dim| offset * sizes[dim] + position(dim))
            };
            let arg_at = |slot: usize, position: &dyn Fn(DimId) -> usize| {
                args[slot].values[offset(&args[slot].dims, position)]
            };
            let arg = |slot: usize| arg_at(slot, &here);
            let indexed = |along: &[DimId], dim: DimId| match along.iter().position(|&d| d == dim) {
                Some(slot) => arg(slot + 1) as usize,
                None => here(dim),
            };
            let target = match op {
                Op::Scatter { into, .. } => offset(dims, &|dim| indexed(into, dim)),
                _ => offset(dims, &here),
            };
            let so_far = values[target];
            values[target] = match op {
                Op::Const(bits) => f64::from_bits(*bits),
                Op::Size(dim) => sizes[*dim] as f64,
                Op::Iota(dim) => here(*dim) as f64,
                Op::Input(input) => self.get(*input).values[element],
                Op::AddInto(input) => self.get(*input).values[element] + arg(0),
                Op::Placeholder(_) => unreachable!("placeholders are replaced before a graph runs"),
                Op::Training => 1.0,
                Op::Matrix(..) | Op::External(..) => unreachable!("it is taken whole"),
                Op::Random(noise, stream) => {
                    let number: usize = Numbering::element(&numbering, sizes, here);
                    self.key.stream(*stream).draw(*noise, number as u64)
                }
                Op::Unary(function) => function.apply(arg(0)),
                Op::Compound(function) => function.apply(arg(0)),
                Op::Binary(function) => function.apply(arg(0), arg(1)),
                Op::Select => arg(if arg(0) == 0.0 { 2 } else { 1 }),
                Op::ToFloat | Op::Sealed | Op::Store(_) => arg(0),
                Op::ToIndex(dim) => (arg(0) as usize).min(sizes[*dim].saturating_sub(1)) as f64,
                Op::Reduce(reduction, _) => reduction.combiner().apply(so_far, arg(0)),
                Op::Contract(product, _) => so_far + product.apply(arg(0), arg(1)),
                Op::Rename { from, to } => {
                    arg_at(0, &|dim| here(if dim == *from { *to } else { dim }))
                }
                Op::Shift { from, to } => match here(*to).checked_add_signed(arg(1) as isize) {
                    Some(source) if source < sizes[*from] => {
                        arg_at(0, &|dim| if dim == *from { source } else { here(dim) })
                    }
                    _ => 0.0,
                },
                Op::Gather(along) => arg_at(0, &|dim| indexed(along, dim)),
                Op::Carry(time, _) => {
                    let step_back = if time.backwards { 1 } else { -1 };
                    let before = here(time.dim).wrapping_add_signed(step_back);
                    if before < sizes[time.dim] {
                        arg_at(1, &|dim| if dim == time.dim { before } else { here(dim) })
                    } else {
                        arg(0)
                    }
                }
                Op::Affine(time, product) => {
                    let last: usize = sizes[time.dim] - 1;
                    let turned = |step: usize| if time.backwards { last - step } else { step };
                    let at = |slot: usize, step: usize| {
                        arg_at(slot, &|dim| if dim == time.dim { turned(step) } else { here(dim) })
                    };
                    let take = |x: f64, step: usize| product.apply(at(1, step), x) + at(2, step);
                    (0..turned(here(time.dim))).fold(at(0, 0), take)
                }
                Op::Scatter { .. } => so_far + arg(0),
            };
            advance(&mut place, sizes);
        }
        Tensor { dims: dims.clone(), values }
    }
}

/// Moves `place` on to the next element in row-major order.
fn advance(place: &mut [(DimId, usize)], sizes: &Sizes) {
    for (dim, position) in place.iter_mut().rev() {
        *position += 1;
        if *position < sizes[*dim] {
            return;
        }
        *position = 0;
    }
}
