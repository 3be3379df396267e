//! Drops each [strided](Strided) lookup that only matrix products read. The CPU's products take
//! any strides, so they read its table in place. The patches of a convolution are then neither
//! written nor saved, and they are several times the size of its input.
//!
//! ```text
//! region [rows]: p = Gather(x, 2 i + tap)  =>  region []: y = MatrixMul(w, x as p)
//! region []: y = MatrixMul(w, p)
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{NodeId, Op};

use super::kernels::Selected;
use crate::plan::{TargetKind, Work};
use crate::tasks::{Item, Scope, Strided, TaskId, Tasks};

/// Regions in which a product may have a table as its argument, in place of a lookup in it.
pub(crate) struct InPlace(pub Vec<Item>);

/// Leaves alone what is inside a loop, which would have to move such a view through its table.
pub(crate) fn read_in_place(tasks: &mut Tasks, scope: &Scope, selected: Selected) -> InPlace {
    let Selected(mut items) = selected;
    if !matches!(scope.target.kind, TargetKind::Cpu { .. }) || !scope.is_outside_loops() {
        return InPlace(items);
    }
    let mut groups: Vec<&mut Vec<TaskId>> = Vec::new();
    for item in &mut items {
        if let Item::Region(group) = item {
            groups.push(&mut group.tasks);
        }
    }
    let is_product = |&task: &TaskId| {
        tasks[task].work == Work::Product && matches!(tasks.op(task), Some(Op::Contract(..)))
    };
    let products: Vec<TaskId> = groups.iter().map(|group| group[0]).filter(is_product).collect();
    let tables: FxHashMap<TaskId, TaskId> = tables_of_lookups(tasks, &products);
    if !tables.is_empty() {
        tasks.redirect(&products, &tables);
        let members: Vec<TaskId> = groups.iter().flat_map(|group| group.iter().copied()).collect();
        let escaping: FxHashSet<TaskId> = tasks.escaping(&members);
        tasks.prune(&mut groups, &escaping);
        items.retain(|item| !matches!(item, Item::Region(group) if group.tasks.is_empty()));
    }
    InPlace(items)
}

/// The table of each strided lookup that only `products` read.
fn tables_of_lookups(tasks: &Tasks, products: &[TaskId]) -> FxHashMap<TaskId, TaskId> {
    let mut reads: FxHashMap<TaskId, usize> = FxHashMap::default();
    for &product in products {
        let nodes: &[NodeId] = &tasks.graph[tasks[product].node].args;
        for (&factor, &node) in tasks[product].args().iter().zip(nodes) {
            // A sealed lookup has the same task, but the product's node would not lead to it.
            *reads.entry(factor).or_default() += usize::from(tasks[factor].node == node);
        }
    }
    let table_of = |(lookup, count): (TaskId, usize)| {
        let is_droppable: bool = count == tasks.read_count(lookup)
            && tasks[lookup].work == Work::Compute
            && !tasks.is_output(lookup)
            && Strided::of(tasks.graph, tasks[lookup].node).is_some();
        let table: TaskId = *tasks[lookup].args().first().filter(|_| is_droppable)?;
        // The products run later than the lookup would have.
        tasks[table].overwritten_by().is_none().then_some((lookup, table))
    };
    reads.into_iter().filter_map(table_of).collect()
}
