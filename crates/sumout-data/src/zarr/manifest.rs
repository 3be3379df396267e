//! The metadata of a store of draws, to and from JSON.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sumout_model::labels::Labels;

use super::group::{DTYPES, Group, Taken, dtype, is_file_name};
use crate::series::Series;

/// Versions 1 and 2 hold the manifest as an object, which netCDF has no attribute for, and not as text.
/// Version 2 alone has its labels in a file of their own.
pub(super) const VERSION: u64 = 3;

/// The shape of a set of draws.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    /// What each draw holds.
    pub series: Vec<Series>,
    /// The labels of its dimensions.
    pub labels: Labels,
    /// How many chains there are.
    pub chains: usize,
    /// How many draws every chain has.
    pub draws: usize,
    /// The draws in one file.
    pub chunk: usize,
    /// The run's seed.
    pub seed: u64,
    /// Whether the draws are a guide's, and not chains.
    pub is_independent: bool,
}

/// Which files a store has besides its arrays.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Extras {
    pub has_parameters: bool,
    pub has_label_file: bool,
}

impl Extras {
    /// Those of the manifest `own`.
    pub fn parse(own: &Value) -> Self {
        Self {
            has_parameters: own["has_parameters"] == true,
            has_label_file: own["version"] == 2 || own["has_label_file"] == true,
        }
    }
}

pub(super) fn group(series: &Series) -> &'static str {
    if series.is_statistic { "sample_stats" } else { "posterior" }
}

fn describe(series: &Series) -> Value {
    json!({
        "name": series.name, "group": group(series), "dims": series.dims,
        "dtype": dtype(series.number),
    })
}

/// The inverse of [`describe`].
fn parse_series(entry: &Value) -> Option<Series> {
    Some(Series {
        name: entry["name"].as_str().filter(|name| is_file_name(name))?.into(),
        is_statistic: entry["group"] == "sample_stats",
        dims: serde_json::from_value(entry["dims"].clone()).ok()?,
        number: DTYPES.iter().find(|known| entry["dtype"] == known.1)?.0,
    })
}

impl Manifest {
    pub(super) fn taken(&self) -> Taken {
        Taken(self.series.iter().map(|series| series.name.clone()).collect())
    }

    /// Those that have any of its series.
    pub(super) fn groups(&self) -> impl Iterator<Item = Group> {
        let of = |name: &'static str| Group {
            name,
            arrays: self.series.iter().filter(|own| group(own) == name).cloned().collect(),
            shape: Some([self.chains, self.draws]),
            chunk: self.chunk,
        };
        ["posterior", "sample_stats"].into_iter().map(of).filter(|own| !own.arrays.is_empty())
    }

    /// The manifest itself, which [`Manifest::parse`] reads back.
    pub(super) fn to_json(&self, extras: Extras) -> Value {
        let series: Vec<Value> = self.series.iter().map(describe).collect();
        let mut own = json!({
            "version": VERSION, "seed": self.seed.to_string(), "chains": self.chains,
            "draws": self.draws, "chunk": self.chunk, "has_parameters": extras.has_parameters,
            "has_label_file": extras.has_label_file, "series": series,
        });
        if self.is_independent {
            own["is_independent"] = json!(true);
        }
        if !extras.has_label_file {
            own["labels"] = json!(self.label_lists());
        }
        own
    }

    /// The labels, in a form that JSON can be written from.
    pub(super) fn label_lists(&self) -> BTreeMap<&str, &[String]> {
        self.labels.iter().map(|(dim, labels)| (dim.as_str(), &labels[..])).collect()
    }

    pub(super) fn parse(own: &Value) -> Option<Self> {
        let count = |value: &Value| usize::try_from(value.as_u64()?).ok();
        let mut labels = Labels::new();
        for (dim, list) in own["labels"].as_object().into_iter().flatten() {
            let list: Vec<String> = serde_json::from_value(list.clone()).ok()?;
            labels.insert(dim.clone(), list.into());
        }
        Some(Self {
            series: own["series"].as_array()?.iter().map(parse_series).collect::<Option<_>>()?,
            labels,
            chains: count(&own["chains"]).filter(|&chains| chains > 0)?,
            draws: count(&own["draws"])?,
            chunk: count(&own["chunk"]).filter(|&chunk| chunk > 0)?,
            seed: own["seed"].as_str()?.parse().ok()?,
            is_independent: own["is_independent"] == true,
        })
    }
}
