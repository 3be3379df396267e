//! Refuses ranks whose models or data are not parts of one whole.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde_json::{Value, json};
use sumout_ir::{DimId, Graph, Sizes};
use sumout_model::labels::{self, Labels};
use sumout_model::record::{Input, Record};
use sumout_model::{Data, ErrorKind, Outline, Ranks, Result, column_of, new_error, numbers_of};

use super::agreement::whole_labels;

/// Whether each rank may have its own size of `dim`, as it may of the steps of padded sequences:
/// nothing global lies along it, nothing is fitted along it, and no index points into it.
pub(super) fn is_private(record: &Record, dim: DimId) -> bool {
    let graph: &Graph = &record.graph;
    let is_it = |own: &DimId| graph.root(*own) == dim;
    let is_global = |order: &[DimId]| order.iter().any(is_it) && !graph.is_local(order);
    let is_tied = |input: &Input| {
        is_global(&graph.input(input.id).order) || input.range.as_ref().is_some_and(is_it)
    };
    graph.fixed_size(dim).is_none()
        && !record.is_fitted_along(dim)
        && !record.inputs.iter().any(is_tied)
        && !record.model.iter().any(|site| !site.is_requirement() && is_global(&site.order()))
}

fn checksum(len: usize, number: &dyn Fn(usize) -> f64) -> u32 {
    let mut checksum = crc32fast::Hasher::new();
    (0..len).for_each(|at| checksum.update(&number(at).to_le_bytes()));
    checksum.finalize()
}

/// What must be the same on all ranks: for each name, in words.
fn facts(record: &Record, data: &Data, sizes: &Sizes, labels: &Labels) -> BTreeMap<String, String> {
    let graph: &Graph = &record.graph;
    let mut facts: BTreeMap<String, String> = BTreeMap::new();
    let mut note = |name: &str, fact: String| {
        let known: &mut String = facts.entry(name.into()).or_default();
        *known += if known.is_empty() { "" } else { ", " };
        *known += &fact;
    };
    let is_global = |dim: &DimId| !graph.is_local(&[*dim]) && !is_private(record, graph.root(*dim));
    for dim in graph.dim_ids().filter(|dim| record.dim_lines.contains_key(dim)).filter(is_global) {
        let name: &str = graph.dim_name(dim);
        note(name, format!("{} positions", sizes[dim]));
        if let Some(own) = labels.get(name) {
            let checksum: u32 = crc32fast::hash(own.join("\0").as_bytes());
            note(name, format!("labels of checksum {checksum:08x}"));
        }
    }
    for site in record.model.iter().filter(|site| !site.is_requirement()) {
        note(&site.name, format!("the family {}", site.short_family()));
    }
    for input in &record.inputs {
        let declared = graph.input(input.id);
        let checksum: u32 = match (&input.constant, column_of(data, &declared.name)) {
            (Some(_), _) if graph.is_local(&declared.order) => continue,
            (None, Some(_)) if graph.is_local(&declared.order) => {
                note(&declared.name, "data".into());
                continue;
            }
            (Some(elements), _) => checksum(elements.len(), &|at| elements[at]),
            (None, Some(column)) => checksum(numbers_of(column).0, numbers_of(column).1),
            (None, None) => continue,
        };
        note(&declared.name, format!("numbers of checksum {checksum:08x}"));
    }
    facts
}

/// Refuses `data` whose global parts differ between ranks, or whose own parts overlap.
pub(super) fn check_alike(
    record: &Record,
    data: &Data,
    sizes: &Sizes,
    ranks: &Ranks,
) -> Result<()> {
    let labels: Labels = labels::settle(record, Outline::of(data))?;
    let all: Vec<Value> =
        ranks.gather("comparing data", json!(facts(record, data, sizes, &labels)))?;
    for (rank, own) in all.iter().enumerate() {
        let names =
            [&all[0], own].into_iter().filter_map(Value::as_object).flat_map(|own| own.keys());
        if let Some(name) = names.into_iter().find(|&name| own[name] != all[0][name]) {
            let [first, other] = [&all[0], own].map(|own| own[name].as_str().unwrap_or("nothing"));
            let message: String = format!(
                "it has {first} on rank 0, but {other} on rank {rank}; give every rank the same \
                 model, the same inputs by name, and the same of all that is not a row"
            );
            return new_error(ErrorKind::InvalidInput, message).site(name).fail();
        }
    }
    for (name, whole) in whole_labels(&record.graph, &labels, ranks)? {
        let mut seen: FxHashSet<&String> = FxHashSet::default();
        if let Some(label) = whole.iter().find(|&label| !seen.insert(label)) {
            let message: String = format!(
                "it is sharded, but two ranks have its label `{label}`; give all the rows of one \
                 label to one rank, or shard the rows in its place"
            );
            return new_error(ErrorKind::InvalidInput, message).site(&name).fail();
        }
    }
    Ok(())
}

/// Whether all of several `ranks` seem to have the same rows, by a sample of each input.
pub(super) fn are_copies(record: &Record, data: &Data, ranks: &Ranks) -> Result<bool> {
    // Fewer elements, or ones that are all equal, may be the same by chance.
    const SAMPLED: usize = 128;
    let declared = record.inputs.iter().map(|input| record.graph.input(input.id));
    let local = declared.filter(|own| record.graph.is_local(&own.order));
    let mut samples: Vec<(usize, u32)> = Vec::new();
    let mut is_telling: bool = false;
    for (len, number) in local.filter_map(|own| column_of(data, &own.name)).map(numbers_of) {
        let count: usize = len.min(SAMPLED);
        let sampled = |at: usize| number(at * len / count);
        is_telling |=
            count == SAMPLED && (1..count).any(|at| (sampled(at) - sampled(0)).abs() > 0.0);
        samples.push((len, checksum(count, &sampled)));
    }
    let all: Vec<Value> = ranks.gather("comparing rows", json!(samples))?;
    Ok(is_telling && all.len() > 1 && all.iter().all(|own| *own == all[0]))
}
