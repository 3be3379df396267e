//! Stops a program that outgrows the budget while it is traced, or while its loss, gradient and
//! update are added.

use sumout_ir::Graph;
use sumout_model::record::{GrowthLimit, Stage, aim_at_gpu, limit_growth};
use sumout_model::{ErrorKind, NewError, Result, Trace, new_error};
use sumout_plan::text::amount;
use sumout_plan::{rewriting_bytes, tracing_bytes};

use crate::budget::Budget;
use crate::resources::Resources;

/// `model`, with its program kept within `budget`, or without one within what is free.
pub fn within_budget(model: impl Fn(&Trace), budget: Option<usize>) -> impl Fn(&Trace) {
    move |trace: &Trace| {
        limit_growth(GrowthLimit::new(move |graph, stage| {
            check(graph, stage, Budget::new(budget))
        }));
        model(trace);
    }
}

/// The same, for a program that will run again and again with `resources`.
pub fn for_resources(model: impl Fn(&Trace), resources: &Resources) -> impl Fn(&Trace) {
    let is_for_gpu: bool = resources.queues_steps();
    let model = within_budget(model, resources.budget);
    move |trace: &Trace| {
        if is_for_gpu {
            aim_at_gpu();
        }
        model(trace);
    }
}

fn check(graph: &Graph, stage: Stage, budget: Budget) -> Result<(), NewError> {
    let bytes = match stage {
        Stage::Tracing { other_bytes } => tracing_bytes(graph, other_bytes),
        Stage::Rewriting { more_nodes } => rewriting_bytes(graph, more_nodes),
    };
    let limit = budget.limit(bytes);
    if bytes <= limit {
        return Ok(());
    }
    let source = if budget.bytes.is_some() { "the budget is" } else { "the machine has" };
    let need = match stage {
        Stage::Tracing { .. } => {
            "the model has not ended, and its operations up to here already need about"
        }
        Stage::Rewriting { .. } => "the operations of this program need at least",
    };
    let message = format!(
        "{need} {}, but {source} {}; allow more, or use a plate or a scan in place of a Rust loop",
        amount(bytes),
        amount(limit)
    );
    Err(new_error(ErrorKind::TooLarge, message))
}
