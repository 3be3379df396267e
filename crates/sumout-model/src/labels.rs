//! Settles the labels of each dimension: the names of its positions. Once something is fitted
//! along a dimension, a name keeps its position whatever order later data list it in.
//!
//! ```text
//! fitted with     groups = [b, a]
//! new data        group = [a, a, b]
//! bound as        group = [1, 1, 0]
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::DimId;

pub use crate::outline::Labels;
use crate::recorded::Record;
use crate::wording::quoted;
use crate::{ErrorKind, Outline, Result, new_error};

/// `labels` without repeats, in the order in which they first appear.
fn distinct<'a>(labels: impl IntoIterator<Item = &'a String>) -> Vec<&'a String> {
    let mut seen: FxHashSet<&String> = FxHashSet::default();
    labels.into_iter().filter(|&label| seen.insert(label)).collect()
}

/// The labels that hold for `record` with the data of `outline`. The user's own come first, then
/// those of an earlier fit, and then those that the inputs have.
pub fn settle(record: &Record, outline: &Outline) -> Result<Labels> {
    let graph = &record.graph;
    // A dimension and its aliases share their labels, so these tables are keyed by roots.
    let mut settled: BTreeMap<DimId, Arc<[String]>> = BTreeMap::new();
    let mut in_inputs: BTreeMap<DimId, Vec<&String>> = BTreeMap::new();
    for input in &record.inputs {
        if let Some(range) = input.range
            && let Some(labels) = outline.coded.get(&*graph.input(input.id).name)
        {
            in_inputs.entry(graph.root(range)).or_default().extend(labels.iter());
        }
    }
    for (name, labels) in &outline.labels {
        let dim = graph.root(record.dim_called(name)?);
        if distinct(labels.iter()).len() < labels.len() {
            let message = "one of its labels is given twice; give each position a label of its own";
            return new_error(ErrorKind::RepeatedName, message).site(name).fail();
        }
        settled.insert(dim, labels.clone());
    }
    for dim in graph.dim_ids().filter(|&dim| graph.root(dim) == dim) {
        let name = graph.dim_name(dim);
        let Some(known) = outline.known.get(name) else { continue };
        let is_fitted = record.is_fitted_along(dim);
        let are_all_known = |labels: &Vec<&String>| {
            distinct(known.iter().chain(labels.iter().copied())).len() == known.len()
        };
        match settled.get(&dim) {
            Some(given) if is_fitted && given != known => {
                let known = quoted(known.iter().map(String::as_str));
                let message = format!(
                    "it was fitted with the labels {known}; give those, in that order, or none"
                );
                return new_error(ErrorKind::InvalidInput, message).site(name).fail();
            }
            None if is_fitted || in_inputs.get(&dim).is_some_and(are_all_known) => {
                settled.insert(dim, known.clone());
            }
            _ => {}
        }
    }
    for (dim, labels) in in_inputs {
        settled.entry(dim).or_insert_with(|| distinct(labels).into_iter().cloned().collect());
    }
    let mut by_name = Labels::new();
    for dim in graph.dim_ids() {
        if let Some(labels) = settled.get(&graph.root(dim)) {
            by_name.insert(graph.dim_name(dim).into(), labels.clone());
        }
    }
    Ok(by_name)
}

/// The position of each of `own` among `settled`, or the first that has none.
pub(crate) fn positions<'a>(own: &'a [String], settled: &[String]) -> Result<Vec<f64>, &'a str> {
    let known: FxHashMap<&String, usize> = settled.iter().zip(0..).collect();
    let position = |label: &'a String| match known.get(label) {
        Some(&position) => Ok(position as f64),
        None => Err(label.as_str()),
    };
    own.iter().map(position).collect()
}
