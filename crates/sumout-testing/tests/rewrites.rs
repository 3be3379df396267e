//! Each rewrite of a finished graph, against the graph as it was, in the f64 evaluator.

use approx::relative_eq;
use sumout_ir::{
    Graph, NodeId, Op, Precision, Role, gradients, merge_logits, merge_lookups,
    separate_data_terms, shift_lags, solve_affine,
};
use sumout_plan::Reference;
use sumout_testing::{Features, Program, random_program};

const SEEDS: u64 = 300;

type Rewrite = fn(&mut Graph, &[NodeId]) -> Vec<NodeId>;

/// The elements of each root, along the dimensions that it has in `before`.
fn run(program: &Program, before: &[NodeId]) -> Vec<f64> {
    let executor = Reference::default();
    let plan = program.plan(&executor, &[]);
    let (mut machine, loaded) = program.load(Box::new(executor), &plan);
    machine.run(loaded, 0, Default::default());
    let elements =
        |(at, &root): (usize, &NodeId)| machine.output(loaded, at, &program.graph[root].dims);
    before.iter().enumerate().flat_map(elements).collect()
}

/// Checks `rewrite` on random programs, and returns those that it changed, as it left them.
fn check(rewrite: Rewrite) -> Vec<Program> {
    let mut changed: Vec<Program> = Vec::new();
    for seed in 0..SEEDS {
        let long: usize = if seed % 3 == 0 { 60 } else { 1 };
        let (before, _) = random_program(seed, Features { long, carries: long == 1 });
        let mut after: Program = before.clone();
        after.roots = rewrite(&mut after.graph, &before.roots);
        if after.roots == before.roots {
            continue;
        }
        let expected: Vec<f64> = run(&before, &before.roots);
        let actual: Vec<f64> = run(&after, &before.roots);
        assert!(
            relative_eq!(actual[..], expected[..], epsilon = 1e-10, max_relative = 1e-10),
            "seed {seed}:\n{}\nbecame\n{}",
            before.graph.listing(&before.roots),
            after.graph.listing(&after.roots),
        );
        changed.push(after);
    }
    assert!(changed.len() as u64 > SEEDS / 10, "only {} programs changed", changed.len());
    changed
}

#[test]
fn lags() {
    let without_lags = |graph: &mut Graph, roots: &[NodeId]| {
        shift_lags(graph, roots).map_or(roots.to_vec(), |shifted| shifted.roots)
    };
    let mut with_loops: usize = 0;
    for mut program in check(without_lags) {
        assert!(shift_lags(&mut program.graph, &program.roots).is_none(), "a lag is left");
        let cone: Vec<NodeId> = program.graph.cone(&program.roots);
        with_loops += usize::from(cone.iter().any(|&node| program.graph.next_of(node).is_some()));
    }
    assert!(with_loops > 5, "lags should also meet true recurrences");
}

#[test]
fn data_terms() {
    check(|graph, roots| separate_data_terms(graph, roots, 1024));
}

#[test]
fn affine_recurrences() {
    check(|graph, roots| {
        solve_affine(graph, roots, Precision::F64, 0).map_or(roots.to_vec(), |solved| solved.roots)
    });
}

#[test]
fn logits() {
    check(|graph, roots| before_the_adjoint(merge_logits, graph, roots));
}

/// The loss is the first root, and its gradients follow.
fn before_the_adjoint(rewrite: Rewrite, graph: &mut Graph, roots: &[NodeId]) -> Vec<NodeId> {
    let loss: NodeId = rewrite(graph, &roots[..1])[0];
    if loss == roots[0] {
        return roots.to_vec();
    }
    let inputs = graph.input_ids().map(|input| graph.input(input));
    let parameters: Vec<NodeId> =
        inputs.filter(|input| input.role == Role::Parameter).map(|input| input.node).collect();
    let extras: &[NodeId] = &roots[1 + parameters.len()..];
    [&[loss], &gradients(graph, loss, &parameters)[..], extras].concat()
}

#[test]
fn nested_lookups() {
    let changed: Vec<Program> =
        check(|graph, roots| before_the_adjoint(merge_lookups, graph, roots));
    let count = |is_sign: fn(&Graph, NodeId) -> bool| {
        let has_sign = |Program { graph, roots, .. }: &&Program| {
            graph.cone(&roots[..1]).into_iter().any(|node| is_sign(graph, node))
        };
        changed.iter().filter(has_sign).count()
    };
    let is_flat = |graph: &Graph, node: NodeId| graph.dim_names(&graph[node].dims).contains('×');
    let is_histogram = |graph: &Graph, node: NodeId| {
        matches!(graph[node].op, Op::Scatter { .. })
            && graph.as_constant(graph[node].args[0]) == Some(1.0)
    };
    assert!(count(is_flat) > 5, "few tables were flattened");
    assert!(count(is_histogram) > 5, "few lookups were counted");
}
