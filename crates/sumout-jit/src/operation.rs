//! An instruction of a plan, with what it does and which values it touches spelt out.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sumout_ir::{Binary, DimId, Dims, InputId, Noise, Op, Reduction, Unary};
use sumout_plan::{Instruction, LANES, Place, Plan, Region, View, Work};

/// The value that a view shows. Two views overlap only if they show the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    Constant,
    Input(InputId),
    Buffer(usize),
    /// The result of the instruction at this position in the region.
    Tile(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    Copy,
    Accumulate(Binary),
    Pointwise(&'a Op),
    /// Combines its argument, or the product of its two, over some dimensions.
    Fold {
        reduction: Reduction,
        product: Option<Binary>,
        over: &'a Dims,
    },
    ToIndex(DimId),
    Size(DimId),
    Iota(DimId),
    Random(Noise, u32),
    Gather(&'a [DimId]),
    Scatter(&'a [DimId]),
}

#[derive(Clone, Debug)]
pub struct Operation<'a> {
    pub instruction: Instruction,
    pub action: Action<'a>,
    /// What computes the first argument on the way.
    pub inner: Option<&'a Op>,
    pub out: Storage,
    pub args: SmallVec<[Storage; 3]>,
}

/// The operations of `region`, unless it is a matrix product, an affine recurrence or a call, or
/// runs along a narrow dimension, whose rows are too short for a vector.
pub fn operations_of<'a>(plan: &'a Plan, region: &Region) -> Option<Vec<Operation<'a>>> {
    if region.dim.is_some_and(|dim| plan.shapes.is_narrow(dim)) {
        return None;
    }
    let mut producers: FxHashMap<usize, usize> = FxHashMap::default();
    let mut operations: Vec<Operation> = Vec::with_capacity(region.instructions.len());
    for (position, instruction) in region.instructions.stream().enumerate() {
        let instruction: Instruction = instruction.into_owned();
        let storage = |view: &View, producers: &FxHashMap<usize, usize>| match view.place {
            Place::Const(_) => Storage::Constant,
            Place::Input(input) => Storage::Input(input),
            Place::Buffer(buffer) => Storage::Buffer(buffer),
            Place::Tile(offset) => Storage::Tile(producers[&offset]),
        };
        let args = instruction.args.iter().map(|view| storage(view, &producers)).collect();
        if let Place::Tile(offset) = instruction.out.place {
            producers.insert(offset, position);
        }
        let out: Storage = storage(&instruction.out, &producers);
        let inner: Option<&Op> = match instruction.work {
            Work::Fused(inner) => Some(&plan.graph[inner].op),
            _ => None,
        };
        let action: Action = action_of(instruction.work, &plan.graph[instruction.node].op)?;
        operations.push(Operation { instruction, action, inner, out, args });
    }
    Some(operations)
}

fn action_of(work: Work, op: &Op) -> Option<Action<'_>> {
    Some(match (work, op) {
        (Work::Product, _) | (Work::Compute, Op::Affine(..) | Op::External(..)) => return None,
        (Work::Copy, _) | (Work::Compute, Op::Rename { .. }) => Action::Copy,
        (Work::Accumulate(function), _) => Action::Accumulate(function),
        (_, Op::Reduce(reduction, over)) => {
            Action::Fold { reduction: *reduction, product: None, over }
        }
        (_, Op::Contract(product, over)) => {
            Action::Fold { reduction: Reduction::Sum, product: Some(*product), over }
        }
        (_, Op::ToIndex(dim)) => Action::ToIndex(*dim),
        (_, Op::Size(dim)) => Action::Size(*dim),
        (_, Op::Iota(dim)) => Action::Iota(*dim),
        (_, Op::Random(noise, stream)) => Action::Random(*noise, *stream),
        (_, Op::Gather(along)) => Action::Gather(along),
        (_, Op::Scatter { into, .. }) => Action::Scatter(into),
        (_, op) => Action::Pointwise(op),
    })
}

/// About how many machine instructions `op` takes.
fn cost_of(op: &Op) -> usize {
    match op {
        Op::Unary(Unary::Log1pOfFraction) => 10,
        Op::Unary(Unary::Exp) => 13,
        Op::Unary(Unary::Tanh | Unary::Sigmoid) => 18,
        Op::Unary(Unary::Log | Unary::Log1p) => 24,
        Op::Unary(Unary::Sqrt | Unary::FiniteOrZero) | Op::Binary(Binary::Div | Binary::Max) => 3,
        Op::Binary(Binary::MulOrZero) | Op::Select => 2,
        _ => 1,
    }
}

/// Whether whole vectors may be read and written along `dim`, the innermost of `view`.
pub fn has_padded_rows(view: &View, dim: DimId) -> bool {
    let is_padded = |&(own, stride): &(DimId, usize)| own == dim || stride.is_multiple_of(LANES);
    view.layout.stride(dim) == 1
        && view.start.is_multiple_of(LANES)
        && view.layout.axes.iter().all(is_padded)
}

impl Operation<'_> {
    pub fn loop_dims(&self) -> &Dims {
        &self.instruction.loop_dims
    }

    /// The dimensions of its loops that it combines.
    pub fn folded(&self) -> Dims {
        match self.action {
            Action::Fold { over, .. } => over.intersection(self.loop_dims()),
            _ => Dims::default(),
        }
    }

    /// The dimensions along which indices move through argument `slot`.
    pub fn looked_up(&self, slot: usize) -> &[DimId] {
        match self.action {
            Action::Gather(along) if slot == 0 => along,
            _ => &[],
        }
    }

    /// The values that it reads.
    pub fn reads(&self) -> impl Iterator<Item = Storage> {
        let updates: bool = matches!(self.action, Action::Accumulate(_) | Action::Scatter(_));
        self.args.iter().copied().chain(updates.then_some(self.out))
    }

    /// About how many machine instructions one element takes.
    pub fn cost(&self) -> usize {
        let own: usize = match self.action {
            Action::Pointwise(op) => cost_of(op),
            Action::Fold { reduction: Reduction::Max, .. } => 3,
            Action::Fold { product: Some(Binary::MulOrZero), .. } => 2,
            Action::Copy | Action::Accumulate(_) | Action::Fold { .. } | Action::Size(_) => 1,
            Action::Iota(_) | Action::Gather(_) => 3,
            Action::ToIndex(_) | Action::Scatter(_) => 6,
            Action::Random(..) => 160,
        };
        own + self.inner.map_or(0, cost_of)
    }

    /// Whether it multiplies so that zero wins.
    pub fn lets_zero_win(&self) -> bool {
        const PRODUCT: &Op = &Op::Binary(Binary::MulOrZero);
        self.inner == Some(PRODUCT)
            || matches!(self.action, Action::Pointwise(op) if op == PRODUCT)
            || matches!(self.action, Action::Fold { product: Some(Binary::MulOrZero), .. })
    }

    /// Whether it can take a vector of positions along `dim` at a time.
    pub fn has_vectors_along(&self, dim: DimId) -> bool {
        let Instruction { out, args, .. } = &self.instruction;
        let is_shared = |view: &View| view.layout.stride(dim) == 0;
        let has_shared_indices: bool = match self.action {
            Action::Gather(along) => !along.contains(&dim) && args[1..].iter().all(is_shared),
            Action::Scatter(_) => false,
            _ => true,
        };
        has_shared_indices
            && self.loop_dims().has(dim)
            && args.iter().all(|view| is_shared(view) || has_padded_rows(view, dim))
            && (self.folded().has(dim) || has_padded_rows(out, dim))
    }

    /// Whether its positions and indices fit in the 31 bits that generated code has for them.
    pub fn counts_in_words(&self, plan: &Plan) -> bool {
        let count = |dims: &[DimId]| plan.shapes.capacity.count(dims);
        let largest: usize = match self.action {
            Action::Random(..) => {
                let dims = plan.graph[self.instruction.node].dims.iter();
                count(&dims.map(|&dim| plan.graph.numbering(dim).size).collect::<Vec<DimId>>())
            }
            Action::ToIndex(dim) | Action::Size(dim) | Action::Iota(dim) => count(&[dim]),
            Action::Gather(dims) | Action::Scatter(dims) => count(dims),
            Action::Pointwise(Op::ToFloat) => {
                plan.shapes.capacity.all().iter().copied().max().unwrap_or(0)
            }
            _ => 0,
        };
        i32::try_from(largest).is_ok()
    }
}
