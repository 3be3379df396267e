//! The facts in a checkpoint, beside its tensors. The book's chapter on checkpoints specifies them.

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use serde_json::json;
use sumout_data::checkpoint::{self, refusal};
use sumout_data::tensors::TensorFile;
use sumout_ir::{DimId, Extent, Graph};
use sumout_model::labels::Labels;
use sumout_model::{Error, Outline, Result};
use sumout_objective::RateChange;
use sumout_runtime::{Doubt, Resources, Runtime, room};

/// All that the host knows of where a fit has got to.
#[derive(Clone, Copy, Debug)]
pub struct State {
    pub seed: u64,
    pub steps: u64,
    /// Failed steps count here too, so that trying again draws afresh.
    pub attempts: u64,
    /// As the user gave it. The device's copy may be rounded to f32.
    pub kl_weight: f64,
    pub rate_change: Option<RateChange>,
    /// Whether `Svi::fit` has made it, and so chosen its optimiser and its precision.
    pub is_automatic: bool,
}

fn sized_by_data(graph: &Graph) -> impl Iterator<Item = DimId> {
    graph.dim_ids().filter(|&dim| graph.extent(dim) == Extent::Runtime)
}

/// `labels` as a JSON list, which may be long.
fn label_list(labels: &[String]) -> Result<String> {
    let quotes_and_comma = 3;
    let length: usize = labels.iter().map(|label| label.len() + quotes_and_comma).sum();
    let mut text = room(length + "[]".len())?;
    serde_json::to_writer(&mut text, labels).expect("a vector takes any text");
    Ok(String::from_utf8(text).expect("JSON is text"))
}

/// The facts that [`Saved`] reads.
pub fn facts(
    state: &State,
    outline: &Outline,
    runtime: &Runtime,
) -> Result<BTreeMap<String, String>> {
    let mut facts = BTreeMap::new();
    let mut note = |key: &str, value: &dyn ToString| {
        facts.insert(key.to_owned(), value.to_string());
    };
    note("seed", &state.seed);
    note("steps", &state.steps);
    note("attempts", &state.attempts);
    note("kl_weight", &state.kl_weight);
    if let Some(RateChange { rate, since }) = state.rate_change {
        note("rate", &rate);
        note("rate_since", &since);
    }
    if state.is_automatic {
        note("automatic", &true);
    }

    // What shaped the plan, which shapes the rounding.
    let graph = runtime.graph();
    let plan = runtime.plan();
    let takes_shortcut: bool = runtime.doubts().iter().any(|doubt| doubt.wait.is_none());
    note("step_versions", &(1 + usize::from(takes_shortcut)));
    for (kind, doubt) in runtime.doubts().iter().enumerate().filter(|(_, own)| own.drops > 0) {
        note(&format!("shortcut_drops/{kind}"), &doubt.drops);
        if let Some(wait) = doubt.wait {
            note(&format!("shortcut_wait/{kind}"), &wait);
        }
    }
    for dim in sized_by_data(graph) {
        note(&format!("capacity/{}", graph.dim_name(dim)), &plan.shapes.capacity[dim]);
    }
    for (at, split) in plan.splits.iter().enumerate() {
        note(&format!("piece/{at}/{}", graph.dim_name(split.dim)), &split.piece);
    }
    for (name, length) in &outline.lengths {
        note(&format!("traced_length/{name}"), length);
    }
    for (name, size) in &outline.sizes {
        note(&format!("traced_size/{name}"), size);
    }
    for (name, shape) in &outline.shapes {
        note(&format!("traced_shape/{name}"), &json!(shape));
    }
    for (dim, labels) in &runtime.whole_labels()? {
        facts.insert(format!("labels/{dim}"), label_list(labels)?);
    }
    Ok(facts)
}

/// A checkpoint that has been opened and found whole. Its tensors are still in the file.
pub struct Saved<'a> {
    path: &'a Path,
    file: TensorFile,
}

impl<'a> Saved<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        Ok(Self { path, file: checkpoint::open(path)? })
    }

    pub fn path(&self) -> &Path {
        self.path
    }

    /// The error that refuses this file.
    pub fn refusal(&self, message: String) -> Error {
        refusal(self.path, message)
    }

    fn damaged(&self, key: &str) -> Error {
        self.refusal(format!(
            "it is corrupted: `{key}` is missing or malformed; use an earlier copy"
        ))
    }

    /// The fact `key`, if it has that.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.file.facts.get(key).map(String::as_str)
    }

    fn optional<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        self.text(key).map(|text| text.parse().map_err(|_| self.damaged(key))).transpose()
    }

    fn fact<T: FromStr>(&self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| self.damaged(key))
    }

    /// The facts whose keys start with `prefix`, by the rest of their keys.
    fn under<T>(
        &self,
        prefix: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Vec<(String, T)>> {
        let mut found = Vec::new();
        for (key, text) in &self.file.facts {
            if let Some(name) = key.strip_prefix(prefix) {
                found.push((name.into(), parse(text).ok_or_else(|| self.damaged(key))?));
            }
        }
        Ok(found)
    }

    fn sizes(&self, prefix: &str) -> Result<Vec<(String, usize)>> {
        self.under(prefix, |text| text.parse().ok())
    }

    pub fn file(&self) -> &TensorFile {
        &self.file
    }

    /// Where the saved fit had got to.
    pub fn state(&self) -> Result<State> {
        let seed = self.fact("seed")?;
        let steps = self.fact("steps")?;
        let attempts = self.fact("attempts")?;
        let change = self.optional("rate")?.zip(self.optional("rate_since")?);
        let rate_change = change.map(|(rate, since)| RateChange { rate, since });
        let kl_weight = self.fact("kl_weight")?;
        let is_automatic = self.optional("automatic")?.unwrap_or(false);
        Ok(State { seed, steps, attempts, kl_weight, rate_change, is_automatic })
    }

    /// What it was traced for.
    pub fn outline(&self) -> Result<Outline> {
        let lengths = self.sizes("traced_length/")?;
        let sizes = self.sizes("traced_size/")?;
        let shapes = self.under("traced_shape/", |text| serde_json::from_str(text).ok())?;
        Ok(Outline {
            lengths: lengths.into_iter().collect(),
            sizes: sizes.into_iter().collect(),
            shapes: shapes.into_iter().collect(),
            ..Outline::default()
        })
    }

    pub fn labels(&self) -> Result<Labels> {
        let parse = |text: &str| serde_json::from_str::<Vec<String>>(text).ok().map(Into::into);
        Ok(self.under("labels/", parse)?.into_iter().collect())
    }

    /// Its labels, but for those of which each rank of `graph` has its own.
    pub fn global_labels(&self, graph: &Graph) -> Result<Labels> {
        let mut labels: Labels = self.labels()?;
        for dim in graph.dim_ids().filter(|&dim| graph.is_local(&[dim])) {
            labels.remove(graph.dim_name(dim));
        }
        Ok(labels)
    }

    /// `resources`, with what shaped the saved fit's plan along the dimensions of `graph`.
    pub fn resources(&self, resources: &Resources, graph: &Graph) -> Result<Resources> {
        let mut capacities = self.sizes("capacity/")?;
        capacities.retain(|(name, _)| sized_by_data(graph).any(|dim| graph.dim_name(dim) == name));
        capacities.extend(resources.capacities.clone());
        // A piece's key is its position, and then its dimension.
        let mut pieces = Vec::new();
        for (key, piece) in self.sizes("piece/")? {
            if let Some((_, dim)) = key.split_once('/') {
                pieces.push((dim.to_owned(), piece));
            }
        }
        Ok(Resources { capacities, pieces: Some(pieces), ..resources.clone() })
    }

    /// What the saved fit had learnt of each kind of shortcut, in a program of so many `versions`.
    pub fn doubts(&self, versions: usize) -> Result<Vec<Doubt>> {
        let is_exact: bool = self.fact::<usize>("step_versions")? <= 1;
        let doubt = |kind: u32| {
            Ok(match self.optional(&format!("shortcut_drops/{kind}"))? {
                Some(drops) => {
                    Doubt { drops, wait: self.optional(&format!("shortcut_wait/{kind}"))? }
                }
                // An older file says only that the step had become exact.
                None if is_exact => Doubt::default().dropped(),
                None => Doubt::default(),
            })
        };
        (0..versions.ilog2()).map(doubt).collect()
    }
}
