//! Checks the labels that new data state against those that a dimension had before.

use sumout_ir::DimId;

use super::matching::{not_one_of, overlap, positions};
use crate::outline::Labels;
use crate::recorded::Record;
use crate::usage::Usage;
use crate::wording::quoted;
use crate::{ErrorKind, Result, Warning, WarningKind, new_error, new_warning};

/// Refuses `stated` labels that would take a parameter, or a value that the model gives to a
/// position, from one label to another.
pub(super) fn check(
    record: &Record,
    dim: DimId,
    known: &[String],
    stated: &[String],
) -> Result<Option<Warning>> {
    if record.is_fitted_along(dim) && stated != known {
        return refuse(record.graph.dim_name(dim), known, stated);
    }
    check_model(record, dim, known, stated)
}

/// Refuses to carry parameters from a run with the labels `before` to one with the labels `now`, if
/// the model would then treat some label otherwise. Moving the parameters is left to the caller.
pub fn check_same_meaning(record: &Record, before: &Labels, now: &Labels) -> Result<()> {
    let graph = &record.graph;
    for dim in graph.dim_ids().filter(|&dim| graph.root(dim) == dim) {
        let name = graph.dim_name(dim);
        if let Some((known, stated)) = before.get(name).zip(now.get(name)) {
            check_model(record, dim, known, stated)?;
        }
    }
    Ok(())
}

fn check_model(
    record: &Record,
    dim: DimId,
    known: &[String],
    stated: &[String],
) -> Result<Option<Warning>> {
    if stated.starts_with(known) || known.starts_with(stated) {
        return Ok(None);
    }
    let usage = Usage::of(record, dim);
    if !usage.pins_labels() {
        return Ok(None);
    }
    let name = record.graph.dim_name(dim);
    let has_values = usage.has_values || usage.is_ordinal;
    let is_partly_known = overlap(stated, known);
    let is_reordered = stated.len() == known.len() && positions(stated, known).is_ok();
    if is_reordered || (has_values && is_partly_known) {
        return refuse(name, known, stated);
    }
    // These may well be other rows under other names, or a window that has moved on.
    let message = "its labels have changed, and the model treats each as it treated the label \
                   that had its position before; if that is not meant, keep the earlier labels in \
                   their order";
    let is_doubtful = has_values || is_partly_known;
    Ok(is_doubtful.then(|| new_warning(WarningKind::AssumedOrder, name, message)))
}

fn refuse<T>(name: &str, known: &[String], stated: &[String]) -> Result<T> {
    let message = match positions(stated, known) {
        Ok(_) => format!(
            "it was fitted with the labels {}; give those, in that order, with `Data::labels`",
            quoted(known.iter().map(String::as_str))
        ),
        Err(label) => format!(
            "{}; give those, in that order, and ask `Posterior::predict` about unseen groups",
            not_one_of(label, name, known)
        ),
    };
    new_error(ErrorKind::InvalidInput, message).site(name).fail()
}
