//! From a graph to a plan.

use std::sync::Arc;

use sumout_ir::{DimId, Graph, NodeId, Op, Reduction, lower_compounds};

use crate::place::Placer;
use crate::tasks::Tasks;
use crate::{Footprint, Plan, Shapes, Target, TargetKind, pieces};

/// Values of the data alone are kept from step to step up to this many elements; larger ones are
/// recomputed, so that a fit holds nothing of the data's size but the data.
const WORTH_KEEPING: usize = 1024;

/// Takes a dimension in pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Split {
    /// The dimension.
    pub dim: DimId,
    /// The length of a piece.
    pub piece: usize,
}

/// A program that is ready to be planned at any sizes.
#[derive(Clone, Debug)]
pub struct Planner {
    pub(crate) graph: Arc<Graph>,
    pub(crate) target: Target,
    pub(crate) phases: Vec<Vec<NodeId>>,
    roots: Vec<Vec<NodeId>>,
}

impl Planner {
    /// `roots` lists what each phase computes. A phase may use the roots of those before it.
    pub fn new(mut graph: Graph, roots: Vec<Vec<NodeId>>, target: Target) -> Self {
        let scheduled = if matches!(target.kind, TargetKind::Evaluator) { &[] } else { &roots[..] };
        let mut lowered =
            lower_compounds(&mut graph, &scheduled.concat(), target.precision).into_iter();
        let phases =
            scheduled.iter().map(|phase| lowered.by_ref().take(phase.len()).collect()).collect();
        for reduction in [Reduction::Sum, Reduction::Max] {
            graph.constant(reduction.identity());
        }
        Self { graph: Arc::new(graph), target, phases, roots }
    }

    /// The graph, which has every node of the one given.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The executor that it plans for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The plan at `shapes`. `splits` apply to every phase that overwrites no input.
    pub fn plan(&self, shapes: &Shapes, splits: &[Split]) -> Plan {
        let mut tasks = Tasks::new(&self.graph, shapes);
        let mut schedule = Vec::new();
        let mut outputs = Vec::new();
        for roots in [&self.worth_keeping(shapes)].into_iter().chain(&self.phases) {
            let stores = roots
                .iter()
                .any(|&root| matches!(self.graph[root].op, Op::Store(_) | Op::AddInto(_)));
            let (members, results) = tasks.add_phase(roots);
            schedule.push(pieces::schedule(
                &mut tasks,
                &members,
                if stores { &[] } else { splits },
                &self.target,
            ));
            outputs.push(results);
        }
        let mut placer = Placer::new(&tasks, &self.target, &schedule);
        let phases = schedule.iter().map(|items| placer.steps(items)).collect();
        let mut plan = Plan {
            graph: self.graph.clone(),
            target: self.target,
            shapes: shapes.clone(),
            splits: splits.to_vec(),
            phases,
            outputs: outputs[1..]
                .concat()
                .into_iter()
                .map(|task| placer.view(task, &[], |_| true))
                .collect(),
            roots: self.roots.clone(),
            arena_len: placer.arena_len,
            scratch_len: placer.scratch_len,
            partials_len: placer.partials_len,
            packed_len: placer.packed_len,
            threads: placer.most_chunks.min(self.target.threads()),
            loop_count: placer.loop_count(),
            buffers: placer.buffers,
        };
        if let Some(hardware) = self.target.hardware() {
            let Footprint { arena, scratch } = (hardware.footprint)(&plan);
            plan.arena_len = arena;
            plan.scratch_len = scratch;
            plan.partials_len = 0;
            plan.packed_len = 0;
        } else if !self.target.is_fused() {
            plan.arena_len = plan.largest_live_set(|buffer| buffer.layout.len);
        }
        plan
    }

    /// The small values that depend on the data alone and that a step reads.
    fn worth_keeping(&self, shapes: &Shapes) -> Vec<NodeId> {
        let graph = &self.graph;
        let cone = graph.cone(&self.phases.concat());
        // A recurrence cannot be cut in two.
        let varies = graph.downstream(&cone, |node| {
            graph.changes_by_itself(node) || graph.next_of(node).is_some()
        });
        let small = |node: NodeId| shapes.capacity.count(&graph[node].dims) <= WORTH_KEEPING;
        let read = cone
            .iter()
            .filter(|node| varies[node] || !small(**node))
            .flat_map(|&node| graph.sources(node));
        let mut kept: Vec<NodeId> = read
            .filter(|&node| !varies[&node] && small(node) && !graph[node].args.is_empty())
            .collect();
        kept.sort_unstable();
        kept.dedup();
        kept
    }
}
