use expect_test::expect;
use sumout_ir::{Dims, Extent, Graph, NodeId, Precision, Time, Unary};
use sumout_plan::{Card, Hardware, Instruction, Place, Plan, Target, TargetKind, View};
use sumout_testing::{Program, series_of_contractions};

use super::launch::{JobKind, Launch};
use super::uses::Uses;
use super::{Context, Schedule, print};
use crate::hardware::nvidia;

/// A card on which threads work alone.
const HARDWARE: Hardware = Hardware { widest: 1, ..nvidia(&Card::h100()) };

/// One region over rows: a sum of `terms` for each row, which is stored, and then its tanh.
fn sum_then_tanh(terms: usize) -> Plan {
    let mut program = Program::default();
    let rows = program.dim(terms + 100, terms + 100);
    let terms = program.dim(terms, terms);
    let x = program.parameter(&[rows, terms]);
    let sum = program.graph.sum(x, &Dims::one(terms));
    program.roots = vec![sum, program.graph.unary(Unary::Tanh, sum)];
    let target = Target { precision: Precision::F32, kind: TargetKind::Gpu(HARDWARE) };
    let plan = program.plan_for(target, &[]);
    assert_eq!(plan.regions().count(), 1, "{plan}");
    plan
}

/// For each pass in running order, its number of instructions and its workgroups across the terms.
fn passes(plan: &Plan) -> Vec<(usize, usize)> {
    let mut passes = Vec::new();
    for launch in Schedule::new(plan).phases.iter().flatten() {
        let Launch::Kernel(kernel) = launch else { panic!("the plan has no loop") };
        for job in kernel.stages().iter().flatten() {
            if let JobKind::Pass(pass) = &job.kind {
                passes.push((pass.instructions.len(), pass.groups[1]));
            }
        }
    }
    passes
}

#[test]
fn workgroups_share_a_long_sum_because_its_reader_runs_later() {
    let passes = passes(&sum_then_tanh(600));
    assert!(matches!(passes[..], [(1, 2..), (1, 1)]), "{passes:?}");
}

#[test]
fn a_short_sum_stays_with_its_reader() {
    assert_eq!(passes(&sum_then_tanh(100)), [(2, 1)]);
}

/// The stages of made-up instructions, each given by what it writes and reads, as their numbers.
/// Only the first is awaited.
fn stages(steps: &[(Place, &[Place])]) -> [Vec<usize>; 2] {
    let plan = sum_then_tanh(2);
    let template = &plan.regions().next().unwrap().instructions[0];
    let view = |place: Place| View { place, ..template.out.clone() };
    let mut graph = Graph::default();
    let nodes: Vec<NodeId> = (0..steps.len()).map(|at| graph.constant(at as f64)).collect();
    let mut instructions = Vec::new();
    for (&(out, args), &node) in steps.iter().zip(&nodes) {
        let args = args.iter().copied().map(view).collect();
        instructions.push(Instruction { node, out: view(out), args, ..template.clone() });
    }
    let number = |own: &Instruction| nodes.iter().position(|&node| node == own.node).unwrap();
    let stages = Uses::new(&instructions).stages(&instructions, |own| number(own) == 0);
    stages.map(|stage| stage.iter().map(number).collect())
}

const SUM: Place = Place::Buffer(0);
const X: Place = Place::Buffer(1);
const Y: Place = Place::Buffer(2);
const Z: Place = Place::Buffer(3);
const TILE: Place = Place::Tile(0);

#[test]
fn all_that_depends_on_an_awaited_result_is_late_and_nothing_else() {
    let stages = stages(&[(SUM, &[X]), (TILE, &[SUM]), (Y, &[X]), (Z, &[TILE, Y])]);
    assert_eq!(stages, [vec![0, 2], vec![1, 3]]);
}

#[test]
fn a_tile_never_crosses_to_the_late_stage() {
    assert_eq!(stages(&[(TILE, &[X]), (Y, &[TILE])]), [vec![0, 1], vec![]]);
    assert_eq!(stages(&[(SUM, &[X]), (TILE, &[X]), (Y, &[SUM, TILE])]), [vec![0, 1, 2], vec![]]);
}

#[test]
fn a_write_never_moves_ahead_of_a_read_of_the_old_value() {
    assert_eq!(stages(&[(SUM, &[X]), (Z, &[SUM, Y]), (Y, &[X])]), [vec![0, 1, 2], vec![]]);
}

/// The launches of a program on an H100.
fn listing(program: &Program) -> String {
    let target = Target { precision: Precision::F32, kind: TargetKind::Gpu(nvidia(&Card::h100())) };
    let plan = program.plan_for(target, &[]);
    let line = |launch: &Launch| match launch {
        Launch::Kernel(kernel) => print::kernel(&Context::new(&plan), kernel) + "\n",
        Launch::RoundTrip(_) => "a round trip\n".into(),
        Launch::HostLoop(_, body) => format!("a loop on the host, of {}\n", body.len()),
    };
    Schedule::new(&plan).phases.iter().flatten().map(line).collect()
}

/// A recurrence through a square matrix, for each of `rows`.
fn recurrence(rows: usize, width: usize) -> Program {
    let mut program = Program::default();
    let rows = program.dim(rows, rows);
    let steps = program.dim(50, 50);
    let state = program.graph.add_dim("state", Extent::Fixed(width));
    let before = program.graph.add_dim("before", Extent::Fixed(width));
    let weights = program.parameter(&[state, before]);
    let x = program.parameter(&[rows, steps]);
    let graph = &mut program.graph;
    let zero = graph.constant(0.0);
    let h = graph.carry(Time { dim: steps, backwards: false }, zero, &[rows, state][..].into());
    let renamed = graph.rename(h, state, before);
    let terms = graph.mul(renamed, weights);
    let product = graph.sum(terms, &Dims::one(before));
    let sum = graph.add(product, x);
    let next = graph.unary(Unary::Tanh, sum);
    graph.bind(h, next);
    program.roots = vec![next];
    program
}

#[test]
fn a_recurrence_gets_a_thread_or_a_team_for_each_row_unless_its_products_fill_the_card() {
    let all = [(100_000, 2), (32, 64), (2048, 2048)];
    let listings = all.map(|(rows, width)| listing(&recurrence(rows, width)));
    expect![[r#"
        concurrent: pass [d0] alone (782)
        persistent, 128 wide: pass [d0] alone (782)

        serial: pass [state] in teams of 2 (1)
        persistent, 512 wide: pass [d0] in teams of 512 (32)

        concurrent: pass [state] in teams of 8 (128)
        a loop on the host, of 3
    "#]]
    .assert_eq(&listings.join("\n"));
}

#[test]
fn a_product_with_a_small_result_is_cut_along_its_sum_and_neighbours_share_launches() {
    expect![[r#"
        concurrent: product [1, 32, 100000, 32] by 32 × 256 in 1 parts (391)
        concurrent: pass [d0] alone, across [d2] (1564)
        serial: finish 1 by 128 (1)
        concurrent: pass [] alone (1) | pass [d0] in teams of 2 (1563)
        concurrent: product [1, 32, 100000, 32] by 32 × 256 in 1 parts (391) | product [1, 32, 32, 100000] by 32 × 32 in 264 parts (264)
        concurrent: finish 1024 by 32 with an epilogue (256)
        concurrent: pass [d0] in teams of 2 (1563)
    "#]].assert_eq(&listing(&series_of_contractions(1, 100_000, 32)));
}

#[test]
fn small_regions_along_different_dimensions_are_one_pass() {
    let mut program = Program::default();
    let sides = [program.dim(5, 5), program.dim(7, 7)];
    let x = program.parameter(&sides);
    let rows = program.graph.log_sum_exp(x, &Dims::one(sides[1]));
    let whole = program.graph.log_sum_exp(rows, &Dims::one(sides[0]));
    program.differentiate(&[whole]);
    expect![[r#"
        serial: pass [] in teams of 128 (1)
    "#]]
    .assert_eq(&listing(&program));
}
