//! The names of a dimension's positions. Once something is fitted along a dimension, a name keeps its
//! position whatever order later data list it in.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::DimId;

use crate::record::{Record, quoted};
use crate::{ErrorKind, Outline, Result, new_error};

/// The labels of each dimension that has any, by its name.
pub type Labels = BTreeMap<String, Arc<[String]>>;

impl Record {
    /// Whether a parameter lies along `dim` or an alias of it.
    pub fn is_fitted_along(&self, dim: DimId) -> bool {
        let graph = &self.graph;
        self.parameters.iter().any(|parameter| {
            graph.input(parameter.id).order.iter().any(|&own| graph.root(own) == graph.root(dim))
        })
    }
}

fn distinct<'a>(labels: impl IntoIterator<Item = &'a String>) -> Vec<&'a String> {
    let mut seen = FxHashSet::default();
    labels.into_iter().filter(|&label| seen.insert(label)).collect()
}

/// The labels that hold for `record` with the data of `outline`.
pub fn settle(record: &Record, outline: &Outline) -> Result<Labels> {
    let graph = &record.graph;
    let mut by_root = BTreeMap::<DimId, Arc<[String]>>::new();
    let mut offered: BTreeMap<DimId, Vec<&String>> = BTreeMap::new();
    for input in &record.inputs {
        if let Some((range, labels)) =
            input.range.zip(outline.coded.get(&*graph.input(input.id).name))
        {
            offered.entry(graph.root(range)).or_default().extend(labels.iter());
        }
    }
    for (name, labels) in &outline.labels {
        let dim = graph.root(record.dim_called(name)?);
        if distinct(labels.iter()).len() < labels.len() {
            let message = "one of its labels is given twice; give each position a label of its own";
            return new_error(ErrorKind::RepeatedName, message).site(name).fail();
        }
        by_root.insert(dim, labels.clone());
    }
    for dim in graph.dim_ids().filter(|&dim| graph.root(dim) == dim) {
        let Some(known) = outline.known.get(graph.dim_name(dim)) else { continue };
        let covers = |labels: &Vec<&String>| {
            distinct(known.iter().chain(labels.iter().copied())).len() == known.len()
        };
        match (by_root.get(&dim), record.is_fitted_along(dim)) {
            (Some(given), true) if given != known => {
                let message = format!(
                    "it was fitted with the labels {}; give those, in that order, or none",
                    quoted(known.iter().map(String::as_str))
                );
                return new_error(ErrorKind::InvalidInput, message)
                    .site(graph.dim_name(dim))
                    .fail();
            }
            (None, is_fitted) if is_fitted || offered.get(&dim).is_some_and(covers) => {
                _ = by_root.insert(dim, known.clone())
            }
            _ => {}
        }
    }
    for (dim, labels) in offered {
        by_root.entry(dim).or_insert_with(|| distinct(labels).into_iter().cloned().collect());
    }
    Ok(graph
        .dim_ids()
        .filter_map(|dim| {
            Some((graph.dim_name(dim).into(), by_root.get(&graph.root(dim))?.clone()))
        })
        .collect())
}

/// The position of each of `own` among `settled`, or the first that has none.
pub(crate) fn positions<'a>(own: &'a [String], settled: &[String]) -> Result<Vec<f64>, &'a str> {
    let known: FxHashMap<&String, usize> = settled.iter().zip(0..).collect();
    own.iter()
        .map(|label| known.get(label).map(|&position| position as f64).ok_or(label.as_str()))
        .collect()
}
