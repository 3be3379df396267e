//! From a graph to a plan: the order of the passes.

mod budget;
mod phases;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sumout_ir::{Graph, NodeId};

use self::phases::Phases;
use crate::place::{buffers, footprint, grouping, lifetimes, nest, regions, sharing, tables};
use crate::plan::{Plan, Shapes, Split, Target, TargetKind};
use crate::schedule::{
    fusion, hoist, kernels, lower, patches, pieces, recompute, recurrences, slabs,
};
use crate::tasks::{Identities, Item, Piece, Scope, TaskId, Tasks};

/// The cells of a table that, with the partial sums of its gradient, outgrows a second-level cache.
pub const LARGE_TABLE: usize = 1 << 15;

/// A program that is ready to be planned at any sizes.
#[derive(Clone, Debug)]
pub struct Planner {
    graph: Arc<Graph>,
    target: Target,
    identities: Identities,
    phases: Phases,
    /// The roots as they were given.
    roots: Vec<Vec<NodeId>>,
    /// See [`Planner::sorting_rows`].
    sorts_from: Option<usize>,
}

impl Planner {
    /// `roots` lists what each phase computes. A phase may use the roots of those before it.
    pub fn new(mut graph: Graph, roots: Vec<Vec<NodeId>>, target: Target) -> Self {
        let phases = match target.kind {
            TargetKind::Evaluator => Phases::default(),
            _ => Phases::new(&mut graph, &roots, &target),
        };
        let identities = Identities::add_to(&mut graph);
        graph.drop_index();
        Self { graph: Arc::new(graph), target, identities, phases, roots, sorts_from: None }
    }

    /// Lets the CPU sort rows that look up a table of at least `least_cells`. That takes the time
    /// of several runs, so it suits a program that runs again and again.
    pub fn sorting_rows(self, least_cells: usize) -> Self {
        let is_on_cpu: bool = matches!(self.target.kind, TargetKind::Cpu { .. });
        Self { sorts_from: is_on_cpu.then_some(least_cells), ..self }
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
    ///
    /// A debug build panics unless the plan passes [`Plan::verify`].
    pub fn plan(&self, shapes: &Shapes, splits: &[Split]) -> Plan {
        let plan: Plan = sharing::share_scans(self.run_passes(shapes, splits));
        let plan: Plan = footprint::adjust(tables::turn_tables(plan));
        if cfg!(debug_assertions)
            && let Err(error) = plan.verify()
        {
            panic!("unsound plan: {error}\n{plan}");
        }
        plan
    }

    fn run_passes(&self, shapes: &Shapes, splits: &[Split]) -> Plan {
        let scope = Scope::new(&self.target, shapes);
        let phases: &[Vec<NodeId>] = self.phases.for_plan(shapes, splits);

        // What is computed, and in which order.
        let hoisted = hoist::data_only(&self.graph, shapes, &phases.concat());
        let grouping = self.sorts_from.filter(|_| splits.is_empty()).and_then(|least_cells| {
            grouping::find(&self.graph, shapes, &phases.concat(), &hoisted.roots, least_cells)
        });
        let mut tasks = Tasks::new(&self.graph, self.identities, hoisted.node_count);
        let mut schedule: Vec<Vec<Item>> = Vec::new();
        let mut computed: FxHashMap<NodeId, TaskId> = FxHashMap::default();
        for roots in [&hoisted.roots].into_iter().chain(phases) {
            let lowered = lower::phase(&mut tasks, roots, &computed);
            let splits: &[Split] = if lowered.stores { &[] } else { splits };
            schedule.push(schedule_in_pieces(&mut tasks, &scope, &lowered.members, splits));
            computed.extend(roots.iter().copied().zip(lowered.outputs));
        }
        let outputs: Vec<TaskId> = phases.iter().flatten().map(|root| computed[root]).collect();
        drop(computed);
        tasks.finish();

        // Where each value lies.
        let nest = nest::number(&schedule, shapes);
        let lifetimes = lifetimes::find(&tasks, &nest, &self.target);
        let buffers = buffers::allocate(&tasks, &nest, lifetimes);
        let laid_out =
            regions::lay_out(&tasks, &nest, &buffers, &self.target, grouping.as_ref(), &outputs);
        Plan {
            graph: self.graph.clone(),
            target: self.target,
            shapes: shapes.clone(),
            splits: splits.to_vec(),
            phases: laid_out.phases,
            outputs: laid_out.outputs,
            roots: self.roots.clone(),
            buffers: buffers.list,
            arena_len: buffers.arena_len,
            scratch_len: laid_out.needs.scratch_len,
            partials_len: laid_out.needs.partials_len,
            packed_len: laid_out.needs.packed_len,
            tables_len: 0,
            threads: laid_out.needs.chunks.min(self.target.threads()),
            loop_count: nest.loops.len(),
            grouping,
            calls: laid_out.calls,
        }
    }
}

/// Schedules `members` inside loops over `splits`, the first outermost.
fn schedule_in_pieces(
    tasks: &mut Tasks,
    scope: &Scope,
    members: &[TaskId],
    splits: &[Split],
) -> Vec<Item> {
    let Some((&split, inner_splits)) = splits.split_first() else {
        return schedule_regions(tasks, scope, members);
    };
    let inside = scope.inside_pieces(split);
    let mut items: Vec<Item> = Vec::new();
    for sweep in pieces::sweeps(tasks, scope, members, split.dim) {
        let Some(time) = sweep.time else {
            items.extend(schedule_in_pieces(tasks, scope, &sweep.members, inner_splits));
            continue;
        };
        let piece_loop = pieces::make_loop(tasks, scope, sweep.members, split);
        items.extend(schedule_regions(tasks, scope, &piece_loop.before));
        let body = schedule_in_pieces(tasks, &inside, &piece_loop.body, inner_splits);
        items.push(Item::Loop { time, piece: Piece::Stretch(split.piece), body });
    }
    items
}

/// Schedules `members`: recurrences as loops, and all else as regions.
fn schedule_regions(tasks: &mut Tasks, scope: &Scope, members: &[TaskId]) -> Vec<Item> {
    let units = recurrences::find(tasks, scope, members);
    let fused = fusion::fuse(tasks, scope, &units);
    drop(units);
    let recomputed = recompute::across_regions(tasks, scope, fused);
    let slabbed = slabs::divide(tasks, scope, recomputed);
    let selected = kernels::select(tasks, scope, slabbed);
    let patches::InPlace(items) = patches::read_in_place(tasks, scope, selected);
    items
}
