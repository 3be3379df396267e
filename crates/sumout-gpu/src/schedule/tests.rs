use sumout_ir::{Dims, Graph, NodeId, Precision, Unary};
use sumout_plan::{Hardware, Instruction, Place, Plan, Target, TargetKind, View};
use sumout_testing::Program;

use super::launch::{JobKind, Launch};
use super::uses::Uses;
use super::{Schedule, footprint};

const HARDWARE: Hardware = Hardware {
    groups: 1024,
    least_per_thread: 128,
    most_in_one_group: 2048,
    most_turns: usize::MAX,
    longest_binding: 1 << 31,
    most_bytes: usize::MAX,
    has_exact_math: false,
    footprint,
};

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
        let jobs: Vec<_> = match launch {
            Launch::Concurrent(jobs) => jobs.iter().collect(),
            Launch::Serial(stages) => stages.iter().flatten().collect(),
            _ => panic!("the plan has no loop and no product"),
        };
        for job in jobs {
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
