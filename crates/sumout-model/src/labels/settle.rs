//! Chooses the labels of each dimension, from the user's, an earlier fit's and the inputs'.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use sumout_ir::DimId;

use super::{numbering, restating};
use crate::names::nearest;
use crate::outline::Labels;
use crate::recorded::Record;
use crate::{ErrorKind, Outline, Result, Warning, new_error, unknown_name};

/// `labels` without repeats, in the order in which they first appear.
fn distinct<'a>(labels: impl IntoIterator<Item = &'a String>) -> Vec<&'a String> {
    let mut seen: FxHashSet<&String> = FxHashSet::default();
    labels.into_iter().filter(|&label| seen.insert(label)).collect()
}

fn joined<'a>(lists: &[&'a Arc<[String]>]) -> Vec<&'a String> {
    distinct(lists.iter().flat_map(|list| list.iter()))
}

/// The labels that hold for `record` with the data of `outline`. The user's own come first, then
/// those of an earlier fit, and then those that the inputs have.
pub fn settle(record: &Record, outline: &Outline) -> Result<Labels> {
    settle_and_warn(record, outline, &mut Vec::new())
}

/// Like [`settle`], adding to `warnings` where an order is assumed.
pub(crate) fn settle_and_warn(
    record: &Record,
    outline: &Outline,
    warnings: &mut Vec<Warning>,
) -> Result<Labels> {
    let graph = &record.graph;
    // A dimension and its aliases share their labels, so these tables are keyed by roots.
    let stated = stated_labels(record, outline)?;
    let in_inputs = labels_in_inputs(record, outline);
    let mut settled: BTreeMap<DimId, Arc<[String]>> = BTreeMap::new();
    for dim in graph.dim_ids().filter(|&dim| graph.root(dim) == dim) {
        let known = outline.known.get(graph.dim_name(dim));
        let labels = match (stated.get(&dim), in_inputs.get(&dim), known) {
            (Some(&stated), _, Some(known)) => {
                warnings.extend(restating::check(record, dim, known, stated)?);
                stated.clone()
            }
            (Some(&stated), _, None) => stated.clone(),
            // The batches of a stream have the fit's own list, which may be far longer than they are.
            (None, Some(lists), Some(known)) if lists.iter().all(|own| Arc::ptr_eq(own, known)) => {
                known.clone()
            }
            (None, Some(lists), Some(known)) => {
                numbering::again(record, dim, known, &joined(lists), warnings)?
            }
            (None, Some(lists), None) => numbering::first(record, dim, &joined(lists), warnings)?,
            (None, None, Some(known)) if record.is_fitted_along(dim) => known.clone(),
            (None, None, _) => continue,
        };
        settled.insert(dim, labels);
    }
    let mut by_name = Labels::new();
    for dim in graph.dim_ids() {
        if let Some(labels) = settled.get(&graph.root(dim)) {
            by_name.insert(graph.dim_name(dim).into(), labels.clone());
        }
    }
    Ok(by_name)
}

/// The dimension that data call `name`.
pub(crate) fn dim_called(record: &Record, name: &str) -> Result<DimId> {
    let graph = &record.graph;
    // The library's own dimensions have their names in parentheses.
    let names = graph.dim_ids().map(|dim| graph.dim_name(dim));
    let names: Vec<&str> = names.filter(|name| !name.starts_with('(')).collect();
    match record.dim_called(name) {
        Err(_) if nearest(name, names.iter().copied()).is_some() => {
            unknown_name(name, "dimension", names.into_iter()).fail()
        }
        found => found,
    }
}

/// The labels that the user gives, by root dimension.
fn stated_labels<'a>(
    record: &Record,
    outline: &'a Outline,
) -> Result<BTreeMap<DimId, &'a Arc<[String]>>> {
    let mut stated = BTreeMap::new();
    for (name, labels) in &outline.labels {
        let dim = record.graph.root(dim_called(record, name)?);
        if distinct(labels.iter()).len() < labels.len() {
            let message = "one of its labels is given twice; give each position a label of its own";
            return new_error(ErrorKind::RepeatedName, message).site(name).fail();
        }
        if stated.insert(dim, labels).is_some_and(|other| other != labels) {
            let message = "an alias of this dimension is given other labels, or another order; \
                           they share their labels, so give them once";
            return new_error(ErrorKind::InvalidInput, message).site(name).fail();
        }
    }
    Ok(stated)
}

/// The labels of all the inputs that index each root dimension.
fn labels_in_inputs<'a>(
    record: &Record,
    outline: &'a Outline,
) -> BTreeMap<DimId, Vec<&'a Arc<[String]>>> {
    let graph = &record.graph;
    let mut found: BTreeMap<DimId, Vec<&Arc<[String]>>> = BTreeMap::new();
    for input in &record.inputs {
        if let Some(range) = input.range
            && let Some(labels) = outline.coded.get(&*graph.input(input.id).name)
        {
            found.entry(graph.root(range)).or_default().push(labels);
        }
    }
    found
}
