//! The loss on all the rows as a function that has no noise of its own, for methods that use
//! curvature. There are two ways to be rid of the noise.
//!
//! ```text
//! before           loss(loc + scale × noise)
//! at_centres       loss(loc), which is the negative log density of the unconstrained numbers
//! over_pairs       the mean of loss(loc ± scale × noise[pairs]), for a caller that fixes the key
//! ```

use sumout_ir::external::Call;
use sumout_ir::{
    Binary, DimId, Dims, Extent, Graph, InputId, Mode, NodeId, Noise, Op, Origin, Rewrite, Role,
    Sizes, Ty, gradients,
};
use sumout_model::Result;
use sumout_model::record::Record;

use super::rewrites::ready_for_adjoint;
use crate::checks;
use crate::forward::log_ratio_on_all_rows;
use crate::joint::Joint;
use crate::objective::Objective;

/// An operation in one turn of a loop takes as long as this many numbers do outside it.
const TURN: f64 = 30.0;
/// A number of a factor or a solve takes as long as any other for each of this many rows.
const PRODUCTS_IN_A_NUMBER: f64 = 16.0;

/// A guess at how many numbers take as long as one that an external function gives.
const EXTERNAL: f64 = 1000.0;

/// The dimension along which `op` carries a value, if it does.
fn time_of(op: &Op) -> Option<DimId> {
    match op {
        Op::Carry(time, _) => Some(time.dim),
        _ => None,
    }
}

/// A negative ELBO on all the rows, in a graph of its own.
#[derive(Clone)]
pub struct WholeLoss {
    /// A copy of the record's, with more nodes.
    pub graph: Graph,
    /// The densities that it is made of.
    pub joint: Joint,
    /// The loss.
    pub loss: NodeId,
    /// How many elements break a check.
    pub breaches: NodeId,
    /// Other nodes for a caller to read, which [`at_centres`](Self::at_centres) rewrites too.
    pub shown: Vec<NodeId>,
}

/// A [`WholeLoss`] with its gradient in stand-ins for some parameters.
pub struct Differentiated {
    /// Its graph.
    pub graph: Graph,
    /// The loss, the breaches, each gradient, and then what is shown.
    pub roots: Vec<NodeId>,
    /// The inputs that take the place of those parameters, which stay as they are.
    pub stand_ins: Vec<InputId>,
}

impl Differentiated {
    /// The output of the loss.
    pub const LOSS: usize = 0;
    /// That of the count of breaches.
    pub const BREACHES: usize = 1;
    /// That of the first gradient.
    pub const FIRST_GRADIENT: usize = 2;
}

impl WholeLoss {
    /// That of `record`, but for the `chosen` minibatches, at this weight on the KL divergence.
    pub fn new(
        record: &Record,
        objective: &Objective,
        chosen: &[DimId],
        kl_weight: f64,
        mode: Mode,
    ) -> Result<Self> {
        let mut graph = record.graph.clone();
        let whole = log_ratio_on_all_rows(record, objective, &mut graph, chosen, mode)?;
        let breaches = checks::breaches(&mut graph, &whole.joint);
        let totals: Vec<NodeId> = whole.terms.iter().map(|term| term.total).collect();
        let loss = graph.add_all(&totals);
        let mut rewrite = Rewrite::default();
        rewrite.replace(graph.input(whole.kl_weight).node, graph.constant(kl_weight));
        Ok(Self { graph, joint: whole.joint, loss, breaches, shown: Vec::new() }.rewritten(rewrite))
    }

    fn rewritten(mut self, mut rewrite: Rewrite) -> Self {
        self.loss = rewrite.apply(&mut self.graph, self.loss);
        self.breaches = rewrite.apply(&mut self.graph, self.breaches);
        for node in &mut self.shown {
            *node = rewrite.apply(&mut self.graph, *node);
        }
        self
    }

    /// How many numbers it takes to compute at `sizes`, as a measure of its time that no machine
    /// changes.
    pub fn cost(&self, sizes: &Sizes) -> f64 {
        let sizes = Sizes::new(&self.graph, |dim| sizes[dim]);
        let graph = &self.graph;
        let cone = graph.cone(&[self.loss]);
        let is_in_loop = graph.downstream(&cone, |node| matches!(graph[node].op, Op::Carry(..)));
        let times: Dims = cone.iter().filter_map(|&node| time_of(&graph[node].op)).collect();
        let cost = |&node: &NodeId| {
            let dims = &graph[node].dims;
            let loops = dims.iter().filter(|&&dim| is_in_loop[&node] && times.has(dim));
            let turns: usize = loops.map(|&dim| sizes[dim]).sum();
            let each: f64 = match graph[node].op {
                Op::Matrix(_, square) => 1.0 + sizes[square.rows] as f64 / PRODUCTS_IN_A_NUMBER,
                Op::External(..) => EXTERNAL,
                _ => 1.0,
            };
            sizes.count(dims) as f64 * each + TURN * turns as f64
        };
        cone.iter().map(cost).sum()
    }

    /// The most rows that it gives any external network at once, at `sizes`.
    pub fn rows_of_calls(&self, sizes: &Sizes) -> usize {
        if !self.graph.has_calls() {
            return 0;
        }
        let graph: &Graph = &self.graph;
        let sizes = Sizes::new(graph, |dim| sizes[dim]);
        let mut calls: Vec<NodeId> = graph.cone(&[self.loss]);
        calls.retain(|&node| matches!(graph[node].op, Op::External(..)));
        let rows = |node: NodeId| Call::new(graph, &[node], &|dim| sizes[dim]).held_rows();
        calls.into_iter().map(rows).max().unwrap_or(0)
    }

    /// Its random numbers.
    fn noise(&self) -> Vec<NodeId> {
        let mut nodes = self.graph.cone(&[self.loss, self.breaches]);
        nodes.retain(|&node| matches!(self.graph[node].op, Op::Random(..)));
        nodes
    }

    /// Whether it differs from draw to draw.
    pub fn is_random(&self) -> bool {
        !self.noise().is_empty()
    }

    /// With each random number at its median, and the parameters `cleared` at 0.
    pub fn at_centres(mut self, cleared: &[InputId]) -> Self {
        let centred = self.graph.at_median_draws(&[self.loss, self.breaches]);
        self.loss = centred[0];
        self.breaches = centred[1];
        self.shown = self.graph.at_median_draws(&self.shown);
        let mut rewrite = Rewrite::default();
        for &input in cleared {
            rewrite.replace(self.graph.input(input).node, self.graph.constant(0.0));
        }
        self.rewritten(rewrite)
    }

    /// Its mean over so many `pairs` of draws, each the mirror image of the other.
    pub fn over_pairs(mut self, pairs: usize) -> Self {
        let noise = self.noise();
        if noise.is_empty() {
            return self;
        }
        let graph = &mut self.graph;
        graph.origin = Origin::default();
        let pair = graph.add_dim("(pairs)", Extent::Fixed(pairs));
        let draw = graph.add_dim("(draws)", Extent::Fixed(2 * pairs));
        let position = graph.iota(draw);
        let position = graph.to_float(position);
        let is_first = graph.with_number(Binary::Less, position, pairs as f64);
        let of_mirror = graph.with_number(Binary::Sub, position, pairs as f64);
        let own_pair = graph.select(is_first, position, of_mirror);
        let own_pair = graph.to_index(own_pair, pair);

        let mut rewrite = Rewrite::default();
        for node in noise {
            let drawn = graph.with_more_draws(&[node], pair)[0];
            let drawn = graph.gather(drawn, pair, own_pair);
            let is_uniform = matches!(graph[node].op, Op::Random(Noise::Uniform, _));
            let twice_the_median = graph.constant(f64::from(is_uniform));
            let mirrored = graph.sub(twice_the_median, drawn);
            rewrite.replace(node, graph.select(is_first, drawn, mirrored));
        }
        let mut this = self.rewritten(rewrite);
        let total = this.graph.sum(this.loss, &Dims::one(draw));
        this.loss = this.graph.scale(total, 0.5 / pairs as f64);
        this.breaches = this.graph.sum(this.breaches, &Dims::one(draw));
        this
    }

    /// Adds the gradient in `parameters`.
    pub fn differentiated(mut self, parameters: &[InputId]) -> Differentiated {
        let mut rewrite = Rewrite::default();
        let mut stand_ins = Vec::new();
        let mut leaves = Vec::new();
        for &parameter in parameters {
            let declared = self.graph.input(parameter).clone();
            self.graph.origin = self.graph.origin_of(declared.node).clone();
            let (input, node) =
                self.graph.add_input(&declared.name, &declared.order, Ty::Float, Role::Parameter);
            rewrite.replace(declared.node, node);
            stand_ins.push(input);
            leaves.push(node);
        }
        let Self { mut graph, loss, breaches, shown, .. } = self.rewritten(rewrite);
        let mut roots: Vec<NodeId> =
            ready_for_adjoint(&mut graph, &[vec![loss, breaches], shown].concat());
        let slopes = gradients(&mut graph, roots[0], &leaves);
        roots.splice(2..2, slopes);
        Differentiated { graph, roots, stand_ins }
    }
}
