//! Seeded random programs that mix every kind of operation.

mod rewritable;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use sumout_ir::{Binary, Compound, DimId, Dims, Extent, NodeId, Noise, Role, Time, Ty, Unary};
use sumout_plan::Split;

use crate::Program;

/// What a random program may contain.
#[derive(Clone, Copy, Debug)]
pub struct Features {
    /// The size of its long dimension, roughly.
    pub long: usize,
    /// Whether it has recurrences.
    pub carries: bool,
}

struct Builder {
    program: Program,
    rng: StdRng,
    /// A dimension, its alias, time, then others.
    dims: Vec<DimId>,
    values: Vec<NodeId>,
    /// Whether a recurrence is open, whose body may not look at other steps.
    in_loop: bool,
}

/// A loss with its gradients and a few intermediates, and some ways to take it in pieces.
pub fn random_program(seed: u64, features: Features) -> (Program, Vec<Vec<Split>>) {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut program = Program::default();
    let long = features.long + rng.random_range(0..18);
    let sizes = [
        rng.random_range(1..5),
        rng.random_range(0..12),
        [0, 1, 2, 3, 3, 9][rng.random_range(0..6)],
        long,
    ];
    // Generated code unrolls the dimensions whose size is fixed.
    let add_dim = |size: usize| match [0, 0, 1, 20][rng.random_range(0..4)] {
        0 if size > 0 && seed % 3 == 2 => {
            let name = format!("d{}", program.graph.dim_ids().count());
            program.graph.add_dim(&name, Extent::Fixed(size))
        }
        spare => program.dim(size, size + spare),
    };
    let mut dims = sizes.map(add_dim).to_vec();
    dims.insert(1, program.graph.add_dim("alias", Extent::SameAs(dims[0])));
    let mut builder = Builder { program, rng, dims, values: Vec::new(), in_loop: false };
    for _ in 0..4 {
        let order = builder.some_dims();
        builder.values.push(builder.program.parameter(&order));
    }
    for _ in 0..builder.rng.random_range(3..16) {
        if features.carries && builder.rng.random_bool(0.15) {
            builder.recurrence()
        } else {
            builder.grow()
        }
    }
    let terms = [builder.values[builder.values.len() - 1], builder.value(), builder.value()];
    let mut terms = terms.map(|term| builder.program.graph.unary(Unary::Tanh, term)).to_vec();
    // These draw from a generator of their own, and so leave the rest of a seed's program as it is.
    let rng = std::mem::replace(&mut builder.rng, StdRng::seed_from_u64(!seed));
    terms.extend(builder.rewritable_terms(features));
    builder.rng = rng;
    builder.program.differentiate(&terms);
    if builder.rng.random_bool(0.3) {
        let extra = builder.value();
        builder.program.roots.push(extra);
    }
    let short = builder.split(0);
    // The alias is never split, but its draw keeps each seed's later draws as they are.
    builder.split(1);
    let time = builder.split(2);
    let other = builder.split(3);
    let long = builder.split(4);
    let splits =
        vec![vec![], vec![long], vec![time], vec![short], vec![long, time], vec![other, long]];
    (builder.program, splits)
}

impl Builder {
    /// A random way to take dimension number `at` in pieces.
    fn split(&mut self, at: usize) -> Split {
        let dim = self.dims[at];
        let longest = self.program.sizes()[dim].max(2) * 2 / 3;
        Split { dim, piece: self.rng.random_range(1..=longest) }
    }

    fn some_dims(&mut self) -> Vec<DimId> {
        let count = self.rng.random_range(0..4);
        self.dims.sample(&mut self.rng, count).copied().collect()
    }

    /// An earlier value, more often a recent one.
    fn value(&mut self) -> NodeId {
        let reach = if self.rng.random_bool(0.5) { 2 } else { self.values.len() };
        self.values[self.values.len() - 1 - self.rng.random_range(0..reach)]
    }

    /// Some dimensions that an operation may mix along.
    fn mixable(&mut self) -> Dims {
        Dims::from(&self.some_dims()[..]).without(&self.dims[2..2 + usize::from(self.in_loop)])
    }

    fn index_into(&mut self, dim: DimId) -> NodeId {
        let order = self.some_dims();
        let size = self.program.sizes()[dim];
        self.program.input(&order, Ty::Index, Role::Data, |_| self.rng.random_range(0..size) as f64)
    }

    /// Adds one random operation on earlier values.
    fn grow(&mut self) {
        let a = self.value();
        let b = self.value();
        let over = self.mixable();
        let sizes = self.program.sizes();
        let filled: Vec<DimId> =
            over.iter().copied().filter(|&dim| sizes[dim] > 0).take(2).collect();
        let indices: Vec<NodeId> = filled.iter().map(|&dim| self.index_into(dim)).collect();
        let any_dims = self.some_dims();
        let choice = self.rng.random_range(0..21);
        let mask = self
            .program
            .input(&any_dims, Ty::Bool, Role::Data, |_| f64::from(self.rng.random_bool(0.6)));
        let graph = &mut self.program.graph;
        let value = match choice {
            0 | 1 => graph.add(a, b),
            2 => graph.sub(a, b),
            3 | 4 => graph.mul(a, b),
            5 => {
                let divisor = graph.unary(Unary::Exp, b);
                graph.binary(Binary::Div, a, divisor)
            }
            6 => {
                let functions = [Unary::Neg, Unary::Square, Unary::Sigmoid];
                let function = *functions.choose(&mut self.rng).expect("there are some");
                graph.unary(function, a)
            }
            7 => {
                let positive = graph.compound(Compound::Softplus, a);
                graph.compound(Compound::LogGamma, positive)
            }
            8 => graph.select(mask, a, b),
            9 => graph.sum(a, &over),
            10 | 11 => {
                let terms = graph.mul(a, b);
                graph.sum(terms, &over)
            }
            12 => graph.log_sum_exp(a, &filled[..].into()),
            13 => graph.max(a, &filled[..].into()),
            14 => graph.rename(a, self.dims[0], self.dims[1]),
            20 if !over.is_empty() => {
                let to = *any_dims.iter().find(|&&dim| !graph[a].dims.has(dim)).unwrap_or(&over[0]);
                let offset = graph.constant(self.rng.random_range(-2..3).into());
                graph.shift(a, over[0], to, offset)
            }
            15 | 16 => {
                let mut table = a;
                for (&dim, &index) in filled.iter().zip(&indices) {
                    table = graph.gather(table, dim, index);
                }
                table
            }
            17 if !filled.is_empty() && !self.in_loop => {
                let spanned = indices
                    .iter()
                    .fold(graph[a].dims.clone(), |dims, &index| dims.union(&graph[index].dims));
                let over = spanned.intersection(&filled).union(&any_dims);
                graph.scatter(a, &filled, &indices, &over)
            }
            18 => {
                let noise = graph.random(
                    [Noise::Normal, Noise::Uniform][self.values.len() % 2],
                    self.values.len() as u32,
                    any_dims[..].into(),
                );
                graph.mul(a, noise)
            }
            _ => {
                let dim = *self.dims.choose(&mut self.rng).expect("there are some");
                let position = graph.iota(dim);
                let size = graph.size(dim);
                let position = graph.to_float(position);
                let size = graph.with_number(Binary::Add, size, 1.0);
                let fraction = graph.binary(Binary::Div, position, size);
                graph.add(a, fraction)
            }
        };
        // Bounded values keep rounding from being amplified, and few dimensions keep the test
        // quick.
        let excess: Dims =
            graph[value].dims.without(&[self.dims[2]]).iter().copied().skip(3).collect();
        let value = graph.sum(value, &excess);
        let is_bounded = choice >= 3 && self.rng.random_bool(0.8);
        let value = if is_bounded { graph.unary(Unary::Tanh, value) } else { value };
        self.values.push(value);
    }

    fn recurrence(&mut self) {
        let time = Time { dim: self.dims[2], backwards: self.rng.random_bool(0.3) };
        let outside = self.values.len();
        let mut carries = Vec::new();
        for _ in 0..self.rng.random_range(1..3) {
            let start = self.values[self.rng.random_range(0..outside)];
            let state = self.some_dims();
            let start = self.program.graph.sum(start, &Dims::one(time.dim));
            let start = self.program.graph.unary(Unary::Tanh, start);
            carries.push(self.program.graph.carry(time, start, &state[..].into()));
        }
        self.values.extend(&carries);
        self.in_loop = true;
        for _ in 0..self.rng.random_range(1..5) {
            self.grow();
        }
        self.in_loop = false;
        for &carry in &carries {
            let next = self.value();
            let graph = &mut self.program.graph;
            let next = graph.sum(next, &graph[next].dims.without(&graph[carry].dims));
            let next =
                if self.rng.random_bool(0.8) { graph.unary(Unary::Tanh, next) } else { next };
            graph.bind(carry, next);
        }
        if self.rng.random_bool(0.5) {
            self.values.push(self.program.graph.after_last_step(carries[0]));
        }
    }
}
