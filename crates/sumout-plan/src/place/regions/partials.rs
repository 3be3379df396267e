//! Room for the results that no one tile completes. Each chunk adds up its own part in f64.

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Dims, NodeId, Op};

use super::context::Context;
use crate::plan::{Grouping, LOOKUP_ROWS, Layout, MOST_CHUNKS, panel_saving};
use crate::tasks::TaskId;

/// The f64s in a cache line.
const LINE: usize = 8;

/// The partial results of a region.
pub(super) struct Partials {
    /// The `Instruction::partial` of each member that has one.
    pub of_members: FxHashMap<TaskId, (usize, Layout)>,
    /// Those of one chunk,
    pub len: usize,
    /// and those that all share.
    pub shared_len: usize,
}

impl Partials {
    pub fn new(context: &Context, grouping: Option<&Grouping>) -> Self {
        let mut of_members = FxHashMap::default();
        let mut len: usize = 0;
        let mut shared_len: usize = 0;
        for &task in context.members.iter().filter(|&&task| needs_partials(context, task)) {
            let (layout, end) = match grouping.and_then(|own| for_runs(context, own, task)) {
                Some(layout) => (layout, &mut shared_len),
                None => {
                    let special = side_by_side(context, task).or_else(|| for_panels(context, task));
                    (special.unwrap_or_else(|| dense(context, task)), &mut len)
                }
            };
            let start: usize = *end;
            *end = start.saturating_add(layout.len);
            of_members.insert(task, (start, layout));
        }
        // Different threads write neighbouring chunks, which must not share a cache line.
        let in_lines = |len: usize| len.saturating_add(LINE - 1) / LINE * LINE;
        Self { of_members, len: in_lines(len), shared_len: in_lines(shared_len) }
    }
}

fn needs_partials(context: &Context, task: TaskId) -> bool {
    let tasks = context.tasks;
    if !context.target.is_fused() || tasks.op(task).is_none() || tasks.adds_in_place(task) {
        return false;
    }
    let is_complete_in_tile = context.shapes.innermost(&context.unstepped(tasks.dims(task)))
        == context.dim
        && context.dim.is_none_or(|dim| tasks.keeps(task, dim))
        && context.slab.is_none_or(|slab| tasks.keeps(task, slab.dim));
    !is_complete_in_tile
}

/// The layout in the usual order of dimensions.
fn dense(context: &Context, task: TaskId) -> Layout {
    let tasks = context.tasks;
    let extent = |dim: DimId| {
        if tasks.keeps(task, dim) { context.extent(dim) } else { context.shapes.capacity[dim] }
    };
    context.shapes.partials_layout(&context.unstepped(tasks.dims(task)), extent)
}

/// For a scatter of sorted rows, one table for all chunks, with a spare group for each.
fn for_runs(context: &Context, grouping: &Grouping, task: TaskId) -> Option<Layout> {
    let tasks = context.tasks;
    let Some(Op::Scatter { .. }) = tasks.op(task) else { return None };
    let index: NodeId = tasks[tasks[task].args()[1]].node;
    if index != tasks.graph.input(grouping.index).node || context.slab.is_some() {
        return None;
    }
    let cells: Dims = context.unstepped(tasks.dims(task)).without(&[grouping.groups]);
    let mut layout: Layout = context.shapes.partials_layout(&cells, |dim| context.extent(dim));
    layout.axes.insert(0, (grouping.groups, layout.len));
    let groups: usize = context.shapes.capacity[grouping.groups].saturating_add(MOST_CHUNKS);
    Some(Layout { len: layout.len.saturating_mul(groups), ..layout })
}

/// For a scatter of short vectors on the CPU, a layout in which each adds to neighbouring cells.
fn side_by_side(context: &Context, task: TaskId) -> Option<Layout> {
    let tasks = context.tasks;
    let Some(Op::Scatter { into, .. }) = tasks.op(task) else { return None };
    let &[short] = &context.unstepped(tasks.dims(task)).without(into)[..] else { return None };
    let &[into] = &into[..] else { return None };
    let width = tasks.graph.fixed_size(short)?;
    let is_whole = context.extent(short) == width
        && Some(short) != context.dim
        && context.slab.is_none_or(|slab| slab.dim != short);
    let index = tasks[task].args()[1];
    let shares_index = !tasks.dims(index).has(short);
    if !is_whole || !shares_index || width < LOOKUP_ROWS || context.target.hardware().is_some() {
        return None;
    }
    Some(Layout {
        axes: [(into, width), (short, 1)].into_iter().collect(),
        len: context.shapes.capacity[into].max(1).saturating_mul(width),
    })
}

/// For a sum of products along the tile on the CPU, a layout with the shorter side innermost, if
/// that is the better one to take in vectors.
fn for_panels(context: &Context, task: TaskId) -> Option<Layout> {
    let Some(Op::Contract(_, over)) = context.tasks.op(task) else { return None };
    let &[(shorter, _), (longer, _)] = &dense(context, task).axes[..] else { return None };
    let width: usize = context.extent(shorter).max(1);
    let height: usize = context.extent(longer).max(1);
    let is_better: bool = panel_saving(height, width) > panel_saving(width, height).max(0.0);
    (is_better && over.has(context.dim?) && context.target.hardware().is_none()).then(|| Layout {
        axes: [(longer, width), (shorter, 1)].into_iter().collect(),
        len: height.saturating_mul(width),
    })
}
