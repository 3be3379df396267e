//! Numbers the labels that inputs hold, when the user has not listed them.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use sumout_ir::DimId;

use super::matching::overlap;
use crate::names::simplified;
use crate::recorded::{Input, Record};
use crate::usage::Usage;
use crate::wording::quoted;
use crate::{ErrorKind, Result, Warning, WarningKind, new_warning};

/// The labels of a dimension that has had none. `found` are in the order in which they appear.
pub(super) fn first(
    record: &Record,
    dim: DimId,
    found: &[&String],
    warnings: &mut Vec<Warning>,
) -> Result<Arc<[String]>> {
    number(record, dim, Usage::of(record, dim), found, warnings)
}

/// The labels of a dimension that had the `known` ones. If those must stay, they do, and binding
/// refuses any other of `found`.
pub(super) fn again(
    record: &Record,
    dim: DimId,
    known: &Arc<[String]>,
    found: &[&String],
    warnings: &mut Vec<Warning>,
) -> Result<Arc<[String]>> {
    if record.is_fitted_along(dim) {
        return Ok(known.clone());
    }
    let old: FxHashSet<&String> = known.iter().collect();
    let Some(new) = found.iter().find(|&label| !old.contains(label)) else {
        return Ok(known.clone());
    };
    let usage = Usage::of(record, dim);
    let is_fixed = record.graph.fixed_size(dim).is_some();
    let is_partly_known = overlap(found.iter().copied(), known);
    let is_closed = is_fixed && is_partly_known && has_input_along(record, dim);
    // Here new groups are as good as the old, but the user may read results by position.
    let has_results = is_fixed || usage.has_discrete_site;
    if usage.pins_labels() || is_closed || (has_results && has_respelling(known, found)) {
        return Ok(known.clone());
    }

    let labels = number(record, dim, usage, found, warnings)?;
    if has_results && is_partly_known && !labels.starts_with(known) {
        let name = record.graph.dim_name(dim);
        let message = format!(
            "`{new}` is a new label, so all the labels are numbered afresh; read results by \
             label, or give the order with `.labels({name:?}, [..])`"
        );
        warnings.push(new_warning(WarningKind::AssumedOrder, name, message));
    }
    Ok(labels)
}

fn number(
    record: &Record,
    dim: DimId,
    usage: Usage,
    found: &[&String],
    warnings: &mut Vec<Warning>,
) -> Result<Arc<[String]>> {
    let as_they_appear = || found.iter().copied().cloned().collect();
    if found.len() < 2 || !(usage.is_ordinal || usage.is_ordered || usage.has_values) {
        return Ok(as_they_appear());
    }
    // A table along the dimension was written for the order of appearance, or else for one that
    // cannot be guessed.
    let may_sort = usage.is_ordinal || (usage.is_ordered && !has_input_along(record, dim));
    if may_sort && let Some(sorted) = in_numeric_order(found) {
        return Ok(sorted);
    }

    let name = record.graph.dim_name(dim);
    let listed = quoted(found.iter().map(|label| label.as_str()));
    let fix = format!("give their order with `.labels({name:?}, [..])`");
    if usage.is_ordinal {
        let message = format!(
            "these are the ordered categories of an `OrderedLogistic`, but the labels {listed} \
             are not numbers; {fix}"
        );
        return record.dim_error(dim, ErrorKind::InvalidInput, message).fail();
    }
    let message = format!(
        "the model depends on which label has which position, and they are numbered as they \
         first appear: {listed}; {fix}"
    );
    warnings.push(new_warning(WarningKind::AssumedOrder, name, message));
    Ok(as_they_appear())
}

/// Whether an input or a constant lies along the root dimension `dim`.
fn has_input_along(record: &Record, dim: DimId) -> bool {
    let graph = &record.graph;
    let dims = |input: &Input| &graph.input(input.id).order;
    record.inputs.iter().flat_map(dims).any(|&own| graph.root(own) == dim)
}

/// Whether a new label differs only in case or spacing from a known one that it replaces.
fn has_respelling(known: &[String], found: &[&String]) -> bool {
    let old: FxHashSet<&String> = known.iter().collect();
    let present: FxHashSet<&String> = found.iter().copied().collect();
    let absent: FxHashSet<String> =
        old.difference(&present).map(|label| simplified(label)).collect();
    present.difference(&old).any(|label| absent.contains(&simplified(label)))
}

/// `labels` from the least to the greatest, if they are all different numbers.
pub fn in_numeric_order(labels: &[&String]) -> Option<Arc<[String]>> {
    let mut numbered: Vec<(f64, &String)> = Vec::new();
    for &label in labels {
        let number: f64 = label.trim().parse().ok()?;
        numbered.push((number, label));
    }
    numbered.sort_by(|a, b| a.0.total_cmp(&b.0));
    let rises = numbered.is_sorted_by(|a, b| a.0 < b.0);
    rises.then(|| numbered.into_iter().map(|(_, label)| label.clone()).collect())
}
