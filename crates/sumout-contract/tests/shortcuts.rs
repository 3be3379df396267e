//! An exact elimination knows whether a speculative one would differ from it.

use sumout_contract::{Elimination, Factor, Link, Ring};
use sumout_ir::{DimId, Dims, Extent, Graph, NodeId, Role, Time, Ty};

fn table(graph: &mut Graph, dims: &[DimId]) -> NodeId {
    graph.add_input("table", dims, Ty::Float, Role::Parameter).1
}

fn dim(graph: &mut Graph, size: usize) -> DimId {
    graph.add_dim("dim", Extent::Fixed(size))
}

/// Sums `variables`, which lie in `plates`, out of `terms`, exactly and then speculatively.
/// Returns whether the exact elimination saw a shortcut, after checking that it was right.
fn has_shortcut(
    mut graph: Graph,
    terms: &[NodeId],
    plates: &[DimId],
    variables: &[DimId],
    links: Vec<Link>,
) -> bool {
    let plates = Dims::from(plates);
    let factors: Vec<Factor> = terms
        .iter()
        .map(|&node| Factor { node, plates: plates.clone(), variables: variables.into() })
        .collect();
    let mut exact = Elimination::new(Ring::Sum);
    exact.links = links;
    exact.notes_shortcuts = true;
    let mut speculative = exact.clone();
    speculative.misspeculations = Some(Vec::new());
    speculative.cancellations = Some(Vec::new());

    let exact_sum = exact.plated(&mut graph, factors.clone(), |_| plates.clone()).unwrap();
    let nodes_before = graph.node_count();
    let speculative_sum = speculative.plated(&mut graph, factors, |_| plates.clone()).unwrap();

    let counts = [speculative.misspeculations.unwrap(), speculative.cancellations.unwrap()];
    assert_eq!(exact.has_shortcut(), !counts.concat().is_empty());
    assert_eq!(exact.has_shortcut(), exact_sum[0].node != speculative_sum[0].node);
    assert_eq!(exact.has_shortcut(), graph.node_count() > nodes_before);
    exact.has_shortcut()
}

#[test]
fn a_plain_mixture_has_none() {
    let mut graph = Graph::default();
    let rows = dim(&mut graph, 100);
    let z = dim(&mut graph, 3);
    let prior = table(&mut graph, &[z]);
    let likelihood = table(&mut graph, &[rows, z]);
    assert!(!has_shortcut(graph, &[prior, likelihood], &[rows], &[z], Vec::new()));
}

#[test]
fn two_small_tables_have_one() {
    let mut graph = Graph::default();
    let documents = dim(&mut graph, 100);
    let words = dim(&mut graph, 100);
    let z = dim(&mut graph, 3);
    let topics = table(&mut graph, &[documents, z]);
    let usage = table(&mut graph, &[z, words]);
    assert!(has_shortcut(graph, &[topics, usage], &[documents, words], &[z], Vec::new()));
}

#[test]
fn complements_have_one_if_their_tables_are_small() {
    for (row_count, expected) in [(100, true), (2, false)] {
        let mut graph = Graph::default();
        let rows = dim(&mut graph, row_count);
        let features = dim(&mut graph, 10);
        let z = dim(&mut graph, 3);
        let x = table(&mut graph, &[rows, features]);
        let one = graph.constant(1.0);
        let complement = graph.sub(one, x);
        let mut contract = |weights: NodeId| {
            let log_probs = table(&mut graph, &[z, features]);
            let terms = graph.mul_or_zero(weights, log_probs);
            graph.sum(terms, &Dims::one(features))
        };
        let present = contract(x);
        let absent = contract(complement);
        let likelihood = graph.add(present, absent);
        assert_eq!(has_shortcut(graph, &[likelihood], &[rows], &[z], Vec::new()), expected);
    }
}

#[test]
fn a_markov_chain_has_one() {
    let mut graph = Graph::default();
    let time = dim(&mut graph, 10);
    let z = dim(&mut graph, 2);
    let state = dim(&mut graph, 2);
    let link = Link {
        time: Time { dim: time, backwards: false },
        state,
        spare: dim(&mut graph, 2),
        start: graph.typed_constant(0.0, Ty::Index),
        start_variables: Dims::default(),
        next: graph.iota(z),
        next_variables: Dims::one(z),
    };
    let step = table(&mut graph, &[time, state, z]);
    assert!(has_shortcut(graph, &[step], &[time], &[state, z], vec![link]));
}
