//! What is asked of a model once, when its first data and its start are at hand.

use sumout_ir::NodeId;
use sumout_ir::random::Key;
use sumout_model::{ErrorKind, Result, new_warning};
use sumout_objective::{Joint, Objective, enter};
use sumout_runtime::{Query, Runtime};

use super::weights::{check_guide_weights, check_sampler_weights};

/// Refuses a model that joins neighbours in a minibatch that the data do not give. It must come
/// before any rows are drawn.
pub fn check_batch_order(runtime: &Runtime) -> Result<()> {
    let record = runtime.record();
    record.check_batch_order(runtime.sizes(), |rows| !runtime.holds(&record.graph, &[rows.indices]))
}

/// Warns of what is doubtful in a fit whose parameters have been started.
pub fn review_fit(runtime: &mut Runtime, joint: &Joint) -> Result<()> {
    check_guide_weights(runtime, joint)?;
    raise_doubts(runtime, joint)
}

/// The same for a log density, which may also be refused.
pub fn review_density(runtime: &mut Runtime, objective: &Objective) -> Result<()> {
    check_sampler_weights(runtime, objective)?;
    raise_doubts(runtime, &objective.joint)
}

/// Warns of each doubt of a site that arises.
fn raise_doubts(runtime: &mut Runtime, joint: &Joint) -> Result<()> {
    if joint.members().all(|member| member.site.doubts.is_empty()) {
        return Ok(());
    }
    let mut graph = runtime.graph().clone();
    let mut warnings = Vec::new();
    let mut counts: Vec<NodeId> = Vec::new();
    for member in joint.members() {
        enter(&mut graph, &member.site);
        for doubt in &member.site.doubts {
            counts.push(graph.count_true(doubt.arises));
            warnings.push(new_warning(doubt.kind, &member.site.name, doubt.message));
        }
    }
    let counts = match runtime.scalars(Query::new(graph, counts), Key::default()) {
        // A fit that has room for its steps is not refused for the sake of a warning.
        Err(error) if error.kind() == ErrorKind::TooLarge => return Ok(()),
        counts => counts?,
    };
    for (warning, count) in warnings.into_iter().zip(counts) {
        if count > 0.0 {
            runtime.warn(warning);
        }
    }
    Ok(())
}
