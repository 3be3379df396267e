//! The conditions that a model sets on its sizes, such as the longest scan. They need no data, so
//! the host tests them before anything is planned or allocated.

use sumout_ir::{Evaluator, Graph, NodeId, Op, Sizes};
use sumout_model::record::{Check, Record};
use sumout_model::{ErrorKind, Result};

/// Refuses `sizes` if they break a condition that depends on nothing else.
pub(crate) fn check_sizes(record: &Record, sizes: &Sizes) -> Result<()> {
    let graph = &record.graph;
    let mut evaluator = Evaluator::new(sizes.clone());
    // The conditions on a dimension belong to a site without a distribution.
    for site in record.model.iter().filter(|site| site.family.is_empty()) {
        for Check { name, value, holds, requirement, .. } in &site.checks {
            let roots = [*holds, *value];
            if !follows_from_sizes(graph, &roots) {
                continue;
            }
            let results = evaluator.run(graph, &roots);
            if results[0].values[0] == 0.0 {
                let number = results[1].values[0];
                let message =
                    format!("its `{name}` is {number}, but must be {requirement}; correct it");
                return site.error(ErrorKind::InvalidParameter, message).fail();
            }
        }
    }
    Ok(())
}

/// Whether `roots` are single numbers that are computed from sizes and constants alone.
fn follows_from_sizes(graph: &Graph, roots: &[NodeId]) -> bool {
    graph.cone(roots).into_iter().all(|node| {
        let is_given = matches!(graph[node].op, Op::Input(_)) || graph.changes_by_itself(node);
        graph[node].dims.is_empty() && !is_given
    })
}
