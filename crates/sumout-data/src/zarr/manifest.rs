//! The metadata of a store of draws, to and from JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde_json::{Map, Value, json};
use sumout_model::labels::Labels;

use crate::series::{Number, Series};

/// Version 2 differs from version 1 only in that its labels are in a file of their own.
pub(super) const VERSION: u64 = 2;
const DTYPES: [(Number, &str); 4] =
    [(Number::F32, "<f4"), (Number::F64, "<f8"), (Number::I32, "<i4"), (Number::Bool, "|b1")];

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

/// The labels of an axis, which xarray calls its coordinate.
pub(super) struct Coordinate<'a> {
    pub name: String,
    labels: &'a [String],
    /// The characters in the longest label.
    width: usize,
}

impl Coordinate<'_> {
    /// Writes the labels as NumPy's `<U` type: UTF-32, each padded with zeros to the same width.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        for label in self.labels {
            for letter in label.chars().chain(std::iter::repeat('\0')).take(self.width) {
                out.write_all(&u32::from(letter).to_le_bytes())?;
            }
        }
        Ok(())
    }

    /// Its metadata files, by their paths.
    pub fn files(&self) -> [(String, Value); 2] {
        let Self { name, labels, width } = self;
        let array = array(&format!("<U{width}"), vec![labels.len()], vec![labels.len()]);
        [
            (format!("posterior/{name}/.zarray"), array),
            (format!("posterior/{name}/.zattrs"), json!({ "_ARRAY_DIMENSIONS": [name] })),
        ]
    }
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
        Self { has_parameters: own["has_parameters"] == true, has_label_file: own["version"] == 2 }
    }
}

pub(super) fn group(series: &Series) -> &'static str {
    if series.is_statistic { "sample_stats" } else { "posterior" }
}

fn dtype(number: Number) -> &'static str {
    DTYPES.iter().find(|known| known.0 == number).expect("each has one").1
}

pub(super) fn is_file_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\\', '\0'])
}

fn array(dtype: &str, shape: Vec<usize>, chunks: Vec<usize>) -> Value {
    json!({
        "zarr_format": 2, "dtype": dtype, "order": "C", "compressor": null, "filters": null,
        "fill_value": null, "shape": shape, "chunks": chunks,
    })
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
    /// Gives the name of each dimension's axis. To xarray, a variable with a dimension's name is
    /// that dimension's labels, so such a dimension is renamed.
    fn axis_namer(&self) -> impl Fn(&str) -> String {
        let taken: BTreeSet<&str> =
            self.series.iter().map(|series| &*series.name).chain(["chain", "draw"]).collect();
        move |dim| if taken.contains(dim) { format!("{dim}_dim") } else { dim.into() }
    }

    /// Each axis that has a label for every position and a name that can be a folder's.
    pub(super) fn coordinates(&self) -> Vec<Coordinate<'_>> {
        let axis_name = self.axis_namer();
        let dims = BTreeSet::from_iter(self.series.iter().flat_map(|series| &series.dims));
        let mut folders: BTreeSet<String> =
            self.series.iter().map(|series| series.name.to_lowercase()).collect();
        let mut coordinates: Vec<Coordinate> = Vec::new();
        for (dim, size) in dims {
            let Some(labels) = self.labels.get(dim).filter(|labels| labels.len() == *size) else {
                continue;
            };
            let Some(longest) = labels.iter().map(|label| label.chars().count()).max() else {
                continue;
            };
            let name = axis_name(dim);
            let is_new = folders.insert(name.to_lowercase());
            if is_new && is_file_name(&name) {
                coordinates.push(Coordinate { name, labels, width: longest.max(1) });
            }
        }
        coordinates
    }

    /// The manifest itself, which [`Manifest::parse`] reads back.
    fn to_json(&self, extras: Extras) -> Value {
        let series: Vec<Value> = self.series.iter().map(describe).collect();
        let mut own = json!({
            "version": VERSION, "seed": self.seed.to_string(), "chains": self.chains,
            "draws": self.draws, "chunk": self.chunk, "has_parameters": extras.has_parameters,
            "series": series,
        });
        if self.is_independent {
            own["is_independent"] = json!(true);
        }
        if !extras.has_label_file {
            own["version"] = json!(1);
            own["labels"] = json!(self.label_lists());
        }
        own
    }

    /// The labels, in a form that JSON can be written from.
    pub(super) fn label_lists(&self) -> BTreeMap<&str, &[String]> {
        self.labels.iter().map(|(dim, labels)| (dim.as_str(), &labels[..])).collect()
    }

    /// The metadata files by their paths, apart from those of the coordinates.
    pub(super) fn files(&self, extras: Extras) -> Map<String, Value> {
        let mut files = Map::from_iter([
            (".zgroup".into(), json!({ "zarr_format": 2 })),
            (".zattrs".into(), json!({ "sumout": self.to_json(extras) })),
        ]);
        let axis_name = self.axis_namer();
        for series in &self.series {
            let mut axes: Vec<String> = vec!["chain".into(), "draw".into()];
            let mut shape = vec![self.chains, self.draws];
            let mut chunks = vec![1, self.chunk];
            for (dim, size) in &series.dims {
                axes.push(axis_name(dim));
                shape.push(*size);
                chunks.push((*size).max(1));
            }
            let group = group(series);
            let name = &series.name;
            files.extend([
                (format!("{group}/.zgroup"), json!({ "zarr_format": 2 })),
                (format!("{group}/.zattrs"), json!({ "inference_library": "sumout" })),
                (format!("{group}/{name}/.zarray"), array(dtype(series.number), shape, chunks)),
                (format!("{group}/{name}/.zattrs"), json!({ "_ARRAY_DIMENSIONS": axes })),
            ]);
        }
        files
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
