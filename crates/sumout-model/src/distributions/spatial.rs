//! The conditional autoregression of areas that border one another.

use std::f64::consts::TAU;

use sumout_ir::{DimId, Dims, Graph, NodeId};

use super::macros::parameters;
use super::{Distribution, Hints, MultivariateNormal, Noise, Parameter};
use crate::Constraint::{self, Positive, Real};
use crate::tracer::{Entry, make};
use crate::value::Sides;
use crate::{Dim, Value};

/// A normal vector over the nodes of a graph. Given the others, a number has the mean `loc` plus
/// `correlation` times its neighbours' mean residual, and the variance `scale`² over their count.
///
/// `correlation` lies strictly between -1 and 1. Unless it is constant, each step factorises a
/// dense matrix over the nodes.
///
/// ```
/// use std::f64::consts::TAU;
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let areas = m.dim("areas", 2);
///     let borders = m.dim("borders", ..);
///     let ends = [m.indices("from", borders, areas), m.indices("to", borders, areas)];
///     let field = ConditionalAutoregressive::new(0.0, 1.0, 0.6, ends, borders, areas);
///     field.log_prob(m.input("x", areas))
/// });
/// let data = Data::new().with("from", [0]).with("to", [1]).with("x", [1.0, 1.0]);
/// // The precision is [[1, -0.6], [-0.6, 1]].
/// let expected = 0.8 * f64::exp(-0.4) / TAU;
/// let found = log_prob.evaluate(&data)?.value()[0];
/// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct ConditionalAutoregressive {
    loc: Value,
    scale: Value,
    correlation: Value,
    ends: [Value; 2],
    edges: Dim,
    nodes: Dim,
}

impl ConditionalAutoregressive {
    /// `ends` are two indices into `nodes` for each of the `edges`. Each pair of neighbours is
    /// listed once, in either order, and each node has a neighbour.
    #[track_caller]
    pub fn new(
        loc: impl Into<Value>,
        scale: impl Into<Value>,
        correlation: impl Into<Value>,
        ends: [Value; 2],
        edges: impl Into<Dim>,
        nodes: impl Into<Dim>,
    ) -> Self {
        Self {
            loc: loc.into(),
            scale: scale.into(),
            correlation: correlation.into(),
            ends,
            edges: edges.into(),
            nodes: nodes.into(),
        }
    }

    fn sides(&self) -> Sides {
        Sides::new(self.nodes, self.nodes.hidden_alias("neighbour"))
    }

    /// How many edges join each two nodes.
    fn adjacency(&self) -> Value {
        let Sides { rows, columns } = self.sides();
        let one_way = |[from, to]: [Value; 2]| {
            let from: Value = from.clamped_to(rows);
            let to: Value = to.clamped_to(columns);
            make(|tracer| {
                let from: Entry = tracer.entry(from)?;
                let to: Entry = tracer.entry(to)?;
                let into: Vec<DimId> = tracer.order(&[rows, columns])?;
                let over: Dims = tracer.dims_in(&from, &[self.edges])?;
                let dims: Dims = from.dims.union(&to.dims).without(&over).union(&into);
                let graph: &mut Graph = &mut tracer.record.graph;
                let one: NodeId = graph.constant(1.0);
                Ok(Entry::new(graph.scatter(one, &into, &[from.node, to.node], &over), dims))
            })
        };
        let [from, to] = self.ends;
        one_way([from, to]) + one_way([to, from])
    }

    fn degrees(&self) -> Value {
        self.adjacency().sum(self.sides().columns)
    }

    /// The precision at a scale of 1.
    fn structure(&self) -> Value {
        self.sides().is_diagonal().select(self.degrees(), -self.correlation * self.adjacency())
    }

    fn dense(&self) -> MultivariateNormal {
        let Sides { rows, columns } = self.sides();
        let scales: Value = self.scale.broadcast(rows);
        let precision: Value = self.structure() / (scales * scales.rename(rows, columns));
        MultivariateNormal::from_precision(self.loc, precision, rows, columns)
    }
}

impl Distribution for ConditionalAutoregressive {
    fn support(&self) -> Constraint {
        Real
    }

    fn event_dims(&self) -> Vec<Dim> {
        vec![self.nodes]
    }

    fn log_density(&self, x: Value) -> Value {
        let Self { loc, scale, correlation, ends, edges, nodes } = *self;
        let z: Value = ((x - loc) / scale).broadcast(nodes);
        let [from, to] = ends.map(|end| z.at_dim(nodes, end));
        // As a sum of squares, the quadratic form does not cancel at a correlation near 1.
        let by_edge: Value = correlation * (from - to).square()
            + (1.0 - correlation) * (from.square() + to.square());
        let log_determinant: Value = self.structure().log_determinant(nodes, self.sides().columns);
        let constant: Value = (scale.ln() + 0.5 * TAU.ln()).broadcast(nodes);
        0.5 * (log_determinant - by_edge.sum(edges)) - constant.sum(nodes)
    }

    fn parameters(&self) -> Vec<Parameter> {
        let margin: Value = 1.0 - self.correlation.abs();
        let at_most_once: Constraint = Constraint::interval(0.0, 1.0);
        let mut all: Vec<Parameter> = parameters!(self; loc: Real, scale: Positive);
        all.push(Parameter::new("1 - |correlation|", margin, Positive));
        all.push(Parameter::new("count of a node's neighbours", self.degrees(), Positive));
        let [from, to] = self.ends;
        all.push(Parameter::new(
            "difference between an edge's two ends",
            (from - to).abs(),
            Positive,
        ));
        all.push(Parameter::new(
            "count of edges between two nodes",
            self.adjacency(),
            at_most_once,
        ));
        all
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        self.dense().draw(noise)
    }

    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        self.dense().log_marginal(x, present)
    }

    fn draw_given(&self, x: Value, present: Value, draw: Value, noise: &Noise) -> Value {
        self.dense().draw_given(x, present, draw, noise)
    }

    fn hints(&self) -> Hints {
        Hints::gaussian(*self, |own, present| own.dense().gaussian_form(present))
    }
}
