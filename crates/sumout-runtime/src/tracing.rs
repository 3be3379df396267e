//! Stops a trace that outgrows the budget while the model still runs.

use sumout_ir::Graph;
use sumout_model::record::limit_growth;
use sumout_model::{ErrorKind, NewError, Result, Trace, new_error};
use sumout_plan::text::amount;
use sumout_plan::tracing_bytes;

use crate::budget::Budget;

/// `model`, with the rest of its trace kept within `budget`, or without one within what is free.
pub fn within_budget(model: impl Fn(&Trace), budget: Option<usize>) -> impl Fn(&Trace) {
    move |trace: &Trace| {
        limit_growth(move |graph, other_bytes| check(graph, other_bytes, Budget::new(budget)));
        model(trace);
    }
}

fn check(graph: &Graph, other_bytes: usize, budget: Budget) -> Result<(), NewError> {
    let bytes = tracing_bytes(graph, other_bytes);
    let limit = budget.limit(bytes);
    if bytes <= limit {
        return Ok(());
    }
    let source = if budget.bytes.is_some() { "the budget is" } else { "the machine has" };
    let message = format!(
        "the model has not ended, and its operations up to here already need about {}, but \
         {source} {}; allow more, or use a plate or a scan in place of a Rust loop",
        amount(bytes),
        amount(limit)
    );
    Err(new_error(ErrorKind::TooLarge, message))
}
