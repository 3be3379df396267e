//! Terms in the forms that rewrites look for, which single random operations would seldom make.

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use sumout_ir::{Binary, Compound, DimId, Dims, Extent, NodeId, Role, Time, Ty, Unary};

use super::{Builder, Features};

impl Builder {
    /// Each kind of term, in about a third of the programs.
    pub(super) fn rewritable_terms(&mut self, features: Features) -> Vec<NodeId> {
        let mut terms: Vec<NodeId> = Vec::new();
        if features.carries && self.rng.random_bool(0.3) {
            terms.push(self.lagged());
        }
        for make in [Self::nested_lookups, Self::with_data_terms, Self::in_logits] {
            if self.rng.random_bool(0.3) {
                terms.push(make(self));
            }
        }
        if self.rng.random_bool(0.3) {
            terms.push(self.bernoulli());
        }
        if features.carries && self.rng.random_bool(0.3) {
            terms.push(self.affine());
        }
        terms
    }

    fn bounded_value(&mut self) -> NodeId {
        let value: NodeId = self.value();
        self.program.graph.unary(Unary::Tanh, value)
    }

    /// A value as it was up to three steps before.
    fn lagged(&mut self) -> NodeId {
        let mut value: NodeId = self.bounded_value();
        for _ in 0..self.rng.random_range(1..4) {
            let time = Time { dim: self.dims[2], backwards: self.rng.random_bool(0.3) };
            let start: NodeId = self.program.parameter(&self.dims[..self.rng.random_range(0..2)]);
            let state: Dims = self.program.graph[value].dims.clone();
            let graph = &mut self.program.graph;
            let before: NodeId = graph.carry(time, start, &state);
            graph.bind(before, value);
            value = if self.rng.random() { before } else { graph.mul(before, value) };
        }
        self.program.graph.unary(Unary::Tanh, value)
    }

    /// A small table, looked up along one dimension after another, with some arithmetic between.
    fn nested_lookups(&mut self) -> NodeId {
        let rows: DimId = self.dims[4];
        let mut sides: Vec<DimId> = Vec::new();
        for _ in 0..self.rng.random_range(2..5) {
            let size: usize = self.rng.random_range(1..4);
            sides.push(if self.rng.random_bool(0.7) {
                self.program.graph.add_dim("side", Extent::Fixed(size))
            } else {
                self.program.dim(size, size + 1)
            });
        }
        let mut table: NodeId = self.program.parameter(&sides);
        sides.shuffle(&mut self.rng);
        for &side in &sides[self.rng.random_range(0..2)..] {
            table = self.look_up(table, side, rows);
            if self.rng.random_bool(0.3) {
                let dims: Vec<DimId> = self.program.graph[table].dims.to_vec();
                let own: Vec<DimId> = dims.sample(&mut self.rng, 2).copied().collect();
                let factor: NodeId = self.program.parameter(&own);
                let product: NodeId = self.program.graph.mul(table, factor);
                table = self.program.graph.unary(Unary::Tanh, product);
            }
        }
        if self.rng.random_bool(0.3) && self.program.graph[table].dims.has(rows) {
            let sample: DimId = self.program.dim(2, 3);
            table = self.look_up(table, rows, sample);
        }
        table
    }

    /// `table` along `side`: at data along `rows`, at one position, or under another name.
    fn look_up(&mut self, table: NodeId, side: DimId, rows: DimId) -> NodeId {
        let size: usize = self.program.sizes()[side];
        let index: NodeId = match self.rng.random_range(0..8) {
            0 => self.program.graph.typed_constant((size - 1) as f64, Ty::Index),
            1 if size < 4 => {
                let alias: DimId = self.program.graph.add_dim("renamed", Extent::SameAs(side));
                self.program.graph.iota(alias)
            }
            _ => {
                let position = |_| self.rng.random_range(0..size) as f64;
                self.program.input(&[rows], Ty::Index, Role::Data, position)
            }
        };
        self.program.graph.gather(table, side, index)
    }

    /// A value and a gamma function of counts, under masks, weights and sums. Masks hide NaN.
    fn with_data_terms(&mut self) -> NodeId {
        let mut order: Vec<DimId> = self.some_dims();
        order.truncate(2);
        let kept: Vec<bool> =
            (0..self.program.sizes().count(&order)).map(|_| self.rng.random_bool(0.7)).collect();
        let is_masked: bool = self.rng.random();
        let count = |at: usize| match kept[at] || !is_masked {
            true => self.rng.random_range(1..6).into(),
            false => f64::NAN,
        };
        let counts: NodeId = self.program.input(&order, Ty::Float, Role::Data, count);
        let mask: NodeId = self.program.input(&order, Ty::Bool, Role::Data, |at| kept[at].into());
        let weights: NodeId =
            self.program.input(&order, Ty::Float, Role::Data, |at| (at % 3) as f64 / 2.0);
        let value: NodeId = self.program.parameter(&order);
        let functions = [Compound::LogGamma, Compound::LogGammaRest, Compound::LogFactorialRest];
        let function: Compound = *functions.choose(&mut self.rng).expect("there are some");

        let graph = &mut self.program.graph;
        let of_data: NodeId = graph.compound(function, counts);
        let mut term: NodeId = match self.rng.random_range(0..3) {
            0 => graph.add(value, of_data),
            1 => graph.sub(value, of_data),
            _ => graph.sub(of_data, value),
        };
        if is_masked {
            term = graph.select_or(mask, term, 0.0);
        }
        if self.rng.random() {
            term = graph.mul_or_zero(term, weights);
        }
        let inner: Dims = order.iter().copied().skip(self.rng.random_range(1..3)).collect();
        graph.sum(term, &inner)
    }

    /// The softpluses of a value and of its negative, whose slopes are a pair of sigmoids.
    fn in_logits(&mut self) -> NodeId {
        let logits: NodeId = self.bounded_value();
        let graph = &mut self.program.graph;
        let logits: NodeId = graph.scale(logits, 3.0);
        let negated: NodeId = graph.neg(logits);
        let of_one: NodeId = graph.compound(Compound::Softplus, negated);
        let of_zero: NodeId = graph.compound(Compound::Softplus, logits);
        graph.mul(of_one, of_zero)
    }

    /// The density of some outcomes, which need not be 0 or 1, in logits.
    fn bernoulli(&mut self) -> NodeId {
        let outcome: NodeId = self.bounded_value();
        let mut logits: NodeId = self.bounded_value();
        let graph = &mut self.program.graph;
        if self.rng.random_bool(0.8) {
            logits = graph.sub(logits, outcome);
        }
        let one: NodeId = graph.constant(1.0);
        let halves = [(outcome, graph.neg(logits)), (graph.sub(one, outcome), logits)];
        let [of_one, of_zero] = halves.map(|(weight, logits)| {
            let cost: NodeId = graph.compound(Compound::Softplus, logits);
            let log_probability: NodeId = graph.neg(cost);
            graph.mul_or_zero(weight, log_probability)
        });
        graph.add(of_one, of_zero)
    }

    /// A recurrence of one number, made of operations that are linear in it.
    fn affine(&mut self) -> NodeId {
        let time = Time { dim: self.dims[2], backwards: self.rng.random_bool(0.3) };
        let start: NodeId = self.program.parameter(&[]);
        let state: NodeId = self.program.graph.carry(time, start, &Dims::default());
        let mut next: NodeId = state;
        for _ in 0..self.rng.random_range(1..5) {
            let other: NodeId = self.program.parameter(&[time.dim][..self.rng.random_range(0..2)]);
            let graph = &mut self.program.graph;
            let condition: NodeId = graph.with_number(Binary::Less, other, 0.3);
            let divisor: NodeId = graph.with_number(Binary::Add, other, 2.0);
            next = match self.rng.random_range(0..8) {
                0 => graph.add(next, other),
                1 => graph.sub(other, next),
                2 => graph.mul(next, other),
                3 => graph.mul_or_zero(next, other),
                4 => graph.binary(Binary::Div, next, divisor),
                5 => graph.select(condition, next, state),
                6 => graph.select(condition, next, other),
                _ => {
                    let half: NodeId = graph.scale(state, 0.5);
                    graph.sub(half, next)
                }
            };
        }
        self.program.graph.bind(state, next);
        self.program.graph.unary(Unary::Tanh, next)
    }
}
