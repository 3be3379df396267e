//! Small programs, and targets to plan them for.

// Each test binary uses a part.
#![allow(dead_code)]

use sumout_ir::{
    Binary, DimId, Dims, Extent, Graph, NodeId, Op, Precision, Role, Sizes, Time, Ty, Unary,
};
use sumout_plan::{Footprint, Hardware, Plan, Planner, Shapes, Split, Target, TargetKind};

/// A CPU with one kernel for a pair: a product, then a sum.
pub fn cpu() -> Target {
    let fuses = |inner: &Op, outer: &Op| {
        *inner == Op::Binary(Binary::Mul) && *outer == Op::Binary(Binary::Add)
    };
    Target { precision: Precision::F32, kind: TargetKind::Cpu { threads: 4, fuses } }
}

pub fn unfused() -> Target {
    Target::unfused(Precision::F32)
}

/// A GPU that gives each buffer memory of its own, and needs 1,000 elements of scratch.
pub fn gpu() -> Target {
    let footprint = |plan: &Plan| Footprint {
        arena: plan.buffers.iter().map(|buffer| buffer.layout.len).sum(),
        scratch: 1000,
    };
    let hardware = Hardware {
        lanes: 1024,
        groups: 64,
        width: 64,
        widest: 256,
        shared_bytes: 1 << 14,
        least_per_thread: 16,
        launch_cost: 1024,
        most_turns: 1 << 16,
        longest_binding: 1 << 30,
        most_bytes: 1 << 32,
        has_exact_math: true,
        allows_aliases: true,
        subgroup: 32,
        longest_launch: usize::MAX,
        footprint,
    };
    Target { precision: Precision::F32, kind: TargetKind::Gpu(hardware) }
}

/// A graph, and how to plan it.
#[derive(Clone)]
pub struct Case {
    pub graph: Graph,
    pub phases: Vec<Vec<NodeId>>,
    pub target: Target,
    pub splits: Vec<Split>,
}

impl Case {
    /// One phase with the roots that `build` returns, on the CPU.
    pub fn new(build: impl FnOnce(&mut Graph) -> Vec<NodeId>) -> Self {
        let mut graph = Graph::default();
        let roots = build(&mut graph);
        Self { graph, phases: vec![roots], target: cpu(), splits: Vec::new() }
    }

    pub fn on(self, target: Target) -> Self {
        Self { target, ..self }
    }

    pub fn in_pieces(mut self, name: &str, piece: usize) -> Self {
        let dim = self.graph.dim_ids().find(|&dim| self.graph.dim_name(dim) == name).unwrap();
        self.splits.push(Split { dim, piece });
        self
    }

    pub fn planner(&self) -> (Planner, Shapes) {
        let shapes = Shapes::new(&self.graph, Sizes::fixed(&self.graph), &self.target);
        (Planner::new(self.graph.clone(), self.phases.clone(), self.target), shapes)
    }

    pub fn plan(&self) -> Plan {
        let (planner, shapes) = self.planner();
        planner.plan(&shapes, &self.splits)
    }
}

pub fn dim(graph: &mut Graph, name: &str, size: usize) -> DimId {
    graph.add_dim(name, Extent::Fixed(size))
}

pub fn parameter(graph: &mut Graph, name: &str, dims: &[DimId]) -> NodeId {
    graph.add_input(name, dims, Ty::Float, Role::Parameter).1
}

pub fn sum_all(graph: &mut Graph, x: NodeId) -> NodeId {
    graph.sum(x, &graph[x].dims.clone())
}

/// `function(x)` over its own sum, which takes two passes over the rows.
pub fn normalise(rows: usize, function: impl FnOnce(&mut Graph, NodeId) -> NodeId) -> Case {
    Case::new(|graph| {
        let rows = dim(graph, "rows", rows);
        let x = parameter(graph, "x", &[rows]);
        let weights = function(graph, x);
        let total = sum_all(graph, weights);
        vec![graph.binary(Binary::Div, weights, total)]
    })
}

pub fn softmax(rows: usize) -> Case {
    normalise(rows, |graph, x| graph.unary(Unary::Exp, x))
}

/// The states of h' = tanh(h + exp x), with 20 units and 100 steps.
pub fn states(graph: &mut Graph) -> NodeId {
    let units = dim(graph, "units", 20);
    let time = dim(graph, "time", 100);
    let x = parameter(graph, "x", &[time, units]);
    let input = graph.unary(Unary::Exp, x);
    let zero = graph.constant(0.0);
    let state = graph.carry(Time { dim: time, backwards: false }, zero, &Dims::one(units));
    let sum = graph.add(state, input);
    let next = graph.unary(Unary::Tanh, sum);
    graph.bind(state, next);
    state
}

/// The sum of the squares of [`states`].
pub fn recurrence() -> Case {
    Case::new(|graph| {
        let states = states(graph);
        let squares = graph.unary(Unary::Square, states);
        vec![sum_all(graph, squares)]
    })
}

/// The product of a `rows` × 40 matrix and a 40 × 50 one.
pub fn matrix_product(rows: usize) -> Case {
    Case::new(|graph| {
        let rows = dim(graph, "rows", rows);
        let terms = dim(graph, "terms", 40);
        let columns = dim(graph, "columns", 50);
        let a = parameter(graph, "a", &[rows, terms]);
        let b = parameter(graph, "b", &[terms, columns]);
        let products = graph.mul(a, b);
        vec![graph.sum(products, &Dims::one(terms))]
    })
}

/// A recurrent layer, h' = tanh(h W), on 33 sequences.
pub fn recurrent_layer() -> Case {
    Case::new(|graph| {
        let batch = dim(graph, "batch", 33);
        let units = dim(graph, "units", 40);
        let outputs = graph.add_dim("outputs", Extent::SameAs(units));
        let time = dim(graph, "time", 5);
        let start = parameter(graph, "start", &[batch, units]);
        let weights = parameter(graph, "w", &[units, outputs]);
        let state = graph.carry(Time { dim: time, backwards: false }, start, &Dims::default());
        let products = graph.mul(state, weights);
        let mixed = graph.sum(products, &Dims::one(units));
        let renamed = graph.rename(mixed, outputs, units);
        let next = graph.unary(Unary::Tanh, renamed);
        graph.bind(state, next);
        vec![sum_all(graph, state)]
    })
}

/// Scales each column of a matrix with `rows` rows, and sums each row.
pub fn row_sums(rows: usize) -> Case {
    Case::new(|graph| {
        let rows = dim(graph, "rows", rows);
        let columns = dim(graph, "columns", 2000);
        let x = parameter(graph, "x", &[rows, columns]);
        let w = parameter(graph, "w", &[columns]);
        let scale = graph.unary(Unary::Exp, w);
        let scaled = graph.mul(x, scale);
        let squashed = graph.unary(Unary::Tanh, scaled);
        vec![graph.sum(squashed, &Dims::one(columns))]
    })
}

/// The positions 2 `window` + `tap` + `offset` along `fine`.
pub fn taps(graph: &mut Graph, [fine, window, tap]: [DimId; 3], offset: f64) -> NodeId {
    let [window, tap] = [window, tap].map(|dim| {
        let positions = graph.iota(dim);
        graph.to_float(positions)
    });
    let start = graph.scale(window, 2.0);
    let position = graph.add(start, tap);
    let moved = graph.with_number(Binary::Add, position, offset);
    graph.to_index(moved, fine)
}

/// A convolution with 4 taps and a stride of 2, whose windows start at `offset`. At 1, the last
/// ends with its input.
pub fn convolution(offset: f64) -> Case {
    Case::new(|graph| {
        let [fine, window, tap] =
            [("fine", 13), ("window", 5), ("tap", 4)].map(|(name, size)| dim(graph, name, size));
        let [inputs, outputs, rows] = [("inputs", 16), ("outputs", 20), ("rows", 64)]
            .map(|(name, size)| dim(graph, name, size));
        let x = parameter(graph, "x", &[fine, inputs, rows]);
        let w = parameter(graph, "w", &[tap, inputs, outputs]);
        let squashed = graph.unary(Unary::Tanh, x);
        let index = taps(graph, [fine, window, tap], offset);
        let patches = graph.gather(squashed, fine, index);
        let terms = graph.mul(patches, w);
        vec![graph.sum(terms, &[tap, inputs][..].into())]
    })
}

/// Scatters 100,000 vectors of 4 into a table, which is a new one unless `in_place`.
pub fn scatter(in_place: bool) -> Case {
    Case::new(|graph| {
        let cells = dim(graph, "cells", 100);
        let width = dim(graph, "width", 4);
        let rows = dim(graph, "rows", 100_000);
        let values = parameter(graph, "values", &[rows, width]);
        let (_, picks) = graph.add_input("picks", &[rows], Ty::Index, Role::Data);
        let (table, _) = graph.add_input("table", &[cells, width], Ty::Float, Role::Parameter);
        let sums = graph.scatter(values, &[cells], &[picks], &Dims::one(rows));
        vec![if in_place { graph.add_into(table, sums) } else { sums }]
    })
}

/// Multiplies a parameter by a sum of `rows` data.
pub fn scaled_by_data(rows: usize) -> Case {
    Case::new(|graph| {
        let rows = dim(graph, "rows", rows);
        let (_, x) = graph.add_input("x", &[rows], Ty::Float, Role::Data);
        let w = parameter(graph, "w", &[]);
        let logs = graph.unary(Unary::Log, x);
        let shifted = graph.add(logs, w);
        let total = sum_all(graph, x);
        vec![graph.binary(Binary::Div, shifted, total)]
    })
}
