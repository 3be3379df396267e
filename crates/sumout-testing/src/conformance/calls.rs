//! External functions, against the same function written in nodes.

use std::sync::Arc;

use approx::relative_eq;
use sumout_ir::external::{Block, Callee, Cause, Dense, External, Function, Part, Port, Rows};
use sumout_ir::{Binary, DimId, Dims, Extent, Graph, NodeId, Role, Time, Ty, Unary};
use sumout_plan::{Reference, Split};

use super::{Make, check, largest};
use crate::program::Program;

/// From x[inputs], w[outputs, inputs] and a number s: y = tanh(w x) s, and the sum of x².
struct Layer;

fn row(dense: &Dense, row: usize) -> std::ops::Range<usize> {
    let len: usize = dense.shape.iter().product();
    let start: usize = if dense.is_shared { 0 } else { row * len };
    start..start + len
}

fn activation(w: &[f64], x: &[f64], unit: usize) -> f64 {
    x.iter().zip(&w[unit * x.len()..]).map(|(x, w)| x * w).sum::<f64>().tanh()
}

impl Function for Layer {
    fn forward(&self, block: &mut Block) -> Result<(), Cause> {
        for at in 0..block.rows {
            let [x, w, s] =
                [0, 1, 2].map(|own| &block.inputs[own].numbers[row(&block.inputs[own], at)]);
            for (unit, cell) in row(&block.outputs[0], at).enumerate() {
                block.outputs[0].numbers[cell] = activation(w, x, unit) * s[0];
            }
            block.outputs[1].numbers[at] = x.iter().map(|x| x * x).sum();
        }
        Ok(())
    }

    fn backward(&self, block: &mut Block) -> Result<(), Cause> {
        block.gradients.iter_mut().for_each(|own| own.numbers.fill(0.0));
        for at in 0..block.rows {
            let [x, w, s] =
                [0, 1, 2].map(|own| &block.inputs[own].numbers[row(&block.inputs[own], at)]);
            let [of_x, of_w, of_s] = [0, 1, 2].map(|own| row(&block.gradients[own], at).start);
            for (unit, cell) in row(&block.cotangents[0], at).enumerate() {
                let cotangent: f64 = block.cotangents[0].numbers[cell];
                let level: f64 = activation(w, x, unit);
                block.gradients[2].numbers[of_s] += cotangent * level;
                let slope: f64 = cotangent * s[0] * (1.0 - level * level);
                for input in 0..x.len() {
                    block.gradients[0].numbers[of_x + input] += slope * w[unit * x.len() + input];
                    block.gradients[1].numbers[of_w + unit * x.len() + input] += slope * x[input];
                }
            }
            for (input, x) in x.iter().enumerate() {
                block.gradients[0].numbers[of_x + input] +=
                    2.0 * x * block.cotangents[1].numbers[at];
            }
        }
        Ok(())
    }

    fn scratch_bytes(&self, _: &[usize], _: &[usize]) -> usize {
        0
    }
}

/// The layer along some dimensions: as a call that takes its rows in this way, or else in nodes.
#[derive(Clone, Copy)]
struct Applied<'a> {
    inputs: DimId,
    outputs: DimId,
    rows: Option<&'a Rows>,
}

impl Applied<'_> {
    fn to(self, graph: &mut Graph, [x, w, s]: [NodeId; 3]) -> [NodeId; 2] {
        let Some(rows) = self.rows else {
            let terms: NodeId = graph.mul(x, w);
            let total: NodeId = graph.sum(terms, &Dims::one(self.inputs));
            let level: NodeId = graph.unary(Unary::Tanh, total);
            let squares: NodeId = graph.unary(Unary::Square, x);
            return [graph.mul(level, s), graph.sum(squares, &Dims::one(self.inputs))];
        };
        let port = |dims: &[DimId], is_shared: bool| Port { dims: dims.to_vec(), is_shared };
        let external = Arc::new(External {
            name: "layer".into(),
            callee: Callee(Arc::new(Layer)),
            inputs: vec![
                port(&[self.inputs], false),
                port(&[self.outputs, self.inputs], true),
                port(&[], false),
            ],
            outputs: vec![port(&[self.outputs], false), port(&[], false)],
            rows: rows.clone(),
        });
        [0, 1].map(|at| graph.external(&external, Part::Output(at), &[x, w, s]))
    }
}

/// A program, and the splits to try.
type Case = (Program, Vec<Vec<Split>>);

/// Checks that the evaluator gives each kind of call the results of the nodes, and then that the
/// executor gives the evaluator's.
fn check_calls(name: &str, make: Make, build: &dyn Fn(Option<&Rows>) -> Case) {
    let exactly = |program: &Program| program.run(Box::new(Reference::default()), &[]);
    let expected: Vec<Vec<f64>> = exactly(&build(None).0);
    for rows in [Rows::Single, Rows::Blocks { apart: Dims::default(), most: 4 }] {
        let (program, splits) = build(Some(&rows));
        for (root, (found, expected)) in exactly(&program).iter().zip(&expected).enumerate() {
            let agrees: bool =
                relative_eq!(found[..], expected[..], epsilon = 1e-11, max_relative = 1e-11);
            assert!(agrees, "{name}, {rows:?}: root {root} is {found:?}, not {expected:?}");
        }
        check(&format!("{name}, {rows:?}"), &program, make, &splits, [2e-5, 1e-12], largest);
    }
}

/// A call with two results on a batch, whole and in pieces, with a missing row beneath a mask.
pub fn calls(make: Make) {
    for (count, weights_vary) in [(0, false), (1, false), (7, true), (90, false)] {
        check_calls(&format!("{count} rows"), make, &|rows| {
            let mut program = Program::default();
            let batch: DimId = program.dim(count, count + 3);
            let classes: DimId = program.dim(2, 2);
            let inputs: DimId = program.dim(3, 5);
            let outputs: DimId = program.dim(18, 18);
            let x: NodeId = program.parameter(&[batch, inputs]);
            let gap = |at: usize| if at == 2 { f64::NAN } else { 0.0 };
            let gaps: NodeId = program.input(&[batch], Ty::Float, Role::Data, gap);
            let along: &[DimId] = &[classes, outputs, inputs][usize::from(!weights_vary)..];
            let w: NodeId = program.parameter(along);
            let s: NodeId = program.parameter(&[classes]);
            let graph: &mut Graph = &mut program.graph;
            let x: NodeId = graph.add(x, gaps);
            let [y, squares] = Applied { inputs, outputs, rows }.to(graph, [x, w, s]);
            let product: NodeId = graph.mul(y, squares);
            let terms: NodeId = graph.unary(Unary::Square, product);
            let is_kept: NodeId = graph.with_number(Binary::Equal, gaps, 0.0);
            let terms: NodeId = graph.select_or(is_kept, terms, 0.0);
            program.differentiate(&[terms]);
            let split = |dim: DimId, piece: usize| vec![Split { dim, piece }];
            (program, vec![vec![], split(batch, 5), split(classes, 1), split(outputs, 4)])
        });
    }
}

/// A call inside a recurrence, of which one result is not used at all.
pub fn calls_in_a_scan(make: Make) {
    check_calls("a scan", make, &|rows| {
        let mut program = Program::default();
        let steps: DimId = program.dim(5, 30);
        let batch: DimId = program.dim(3, 3);
        let inputs: DimId = program.dim(4, 4);
        let outputs: DimId = program.graph.add_dim("outputs", Extent::SameAs(inputs));
        let start: NodeId = program.parameter(&[inputs]);
        let w: NodeId = program.parameter(&[outputs, inputs]);
        let s: NodeId = program.parameter(&[batch, steps]);
        let graph: &mut Graph = &mut program.graph;
        let time = Time { dim: steps, backwards: false };
        let state: NodeId = graph.carry(time, start, &[batch, inputs][..].into());
        let [y, _] = Applied { inputs, outputs, rows }.to(graph, [state, w, s]);
        let next: NodeId = graph.rename(y, outputs, inputs);
        graph.bind(state, next);
        program.differentiate(&[next]);
        let split = |dim: DimId| vec![Split { dim, piece: 2 }];
        (program, vec![vec![], split(steps), split(batch)])
    });
}
