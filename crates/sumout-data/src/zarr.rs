//! Draws on disk, as an uncompressed Zarr 2 store in ArviZ's layout. The book specifies it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use sumout_model::labels::Labels;
use sumout_model::{Error, Result};

use crate::checkpoint::{Checkpoint, refusal};
use crate::series::{Number, Series, offsets};
use crate::tensors::Tensor;

const VERSION: u64 = 1;
/// All the metadata in one file, whose replacement commits a flush.
const INDEX: &str = ".zmetadata";
const PARAMETERS: &str = "parameters.safetensors";
const DTYPES: [(Number, &str); 4] =
    [(Number::F32, "<f4"), (Number::F64, "<f8"), (Number::I32, "<i4"), (Number::Bool, "|b1")];

/// The shape of a set of draws.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    /// What each draw holds.
    pub series: Vec<Series>,
    /// Those of its dimensions.
    pub labels: Labels,
    /// How many chains there are.
    pub chains: usize,
    /// How many draws every chain has.
    pub draws: usize,
    /// The draws in one file.
    pub chunk: usize,
    /// The run's seed.
    pub seed: u64,
}

/// A folder of draws.
#[derive(Debug)]
pub struct Folder(PathBuf);

fn group(series: &Series) -> &'static str {
    if series.is_statistic { "sample_stats" } else { "posterior" }
}

fn dtype(number: Number) -> &'static str {
    DTYPES.iter().find(|known| known.0 == number).expect("each has one").1
}

fn is_file_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\\', '\0'])
}

/// Replaces a file in one move.
fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let partial = path.with_file_name(".partial");
    fs::write(&partial, contents)?;
    fs::rename(partial, path)
}

fn array(dtype: &str, shape: Vec<usize>, chunks: Vec<usize>) -> Value {
    json!({
        "zarr_format": 2, "dtype": dtype, "order": "C", "compressor": null, "filters": null,
        "fill_value": null, "shape": shape, "chunks": chunks,
    })
}

impl Manifest {
    /// To xarray, a variable with a dimension's name is that dimension's labels, so such a dimension is renamed.
    fn axis_namer(&self) -> impl Fn(&str) -> String {
        let taken: BTreeSet<&str> =
            self.series.iter().map(|series| &*series.name).chain(["chain", "draw"]).collect();
        move |dim| if taken.contains(dim) { format!("{dim}_dim") } else { dim.into() }
    }

    /// Each axis that has a label for every position and a name that can be a folder's, with the labels and the
    /// length of the longest.
    fn coordinates(&self) -> Vec<(String, &[String], usize)> {
        let axis_name = self.axis_namer();
        let dims = BTreeSet::from_iter(self.series.iter().flat_map(|series| &series.dims));
        let mut folders: BTreeSet<String> =
            self.series.iter().map(|series| series.name.to_lowercase()).collect();
        let coordinate = |(dim, size): &(String, usize)| {
            let name = axis_name(dim);
            let labels = self.labels.get(dim).filter(|labels| labels.len() == *size)?;
            let width = labels.iter().map(|label| label.chars().count()).max()?.max(1);
            (is_file_name(&name) && folders.insert(name.to_lowercase())).then_some((
                name,
                &labels[..],
                width,
            ))
        };
        dims.into_iter().filter_map(coordinate).collect()
    }

    /// The metadata files, by their paths.
    fn files(&self, has_parameters: bool) -> Map<String, Value> {
        let describe = |series: &Series| json!({ "name": series.name, "group": group(series), "dims": series.dims, "dtype": dtype(series.number) });
        let own = json!({
            "version": VERSION, "seed": self.seed.to_string(), "chains": self.chains, "draws": self.draws,
            "chunk": self.chunk, "has_parameters": has_parameters,
            "labels": self.labels.iter().map(|(dim, labels)| (dim.clone(), json!(labels[..]))).collect::<Map<_, _>>(), "series": self.series.iter().map(describe).collect::<Vec<_>>(),
        });
        let mut files = Map::from_iter([
            (".zgroup".into(), json!({ "zarr_format": 2 })),
            (".zattrs".into(), json!({ "sumout": own })),
        ]);
        let axis_name = self.axis_namer();
        for (dim, labels, width) in self.coordinates() {
            let array = array(&format!("<U{width}"), vec![labels.len()], vec![labels.len()]);
            files.extend([
                (format!("posterior/{dim}/.zarray"), array),
                (format!("posterior/{dim}/.zattrs"), json!({ "_ARRAY_DIMENSIONS": [dim] })),
            ]);
        }
        for series in &self.series {
            let group = group(series);
            let name = &series.name;
            let sizes = || series.dims.iter().map(|dim| dim.1);
            let dims = series.dims.iter().map(|(dim, _)| axis_name(dim));
            let array = array(
                dtype(series.number),
                [self.chains, self.draws].into_iter().chain(sizes()).collect(),
                [1, self.chunk].into_iter().chain(sizes().map(|size| size.max(1))).collect(),
            );
            let dims: Vec<String> =
                ["chain".into(), "draw".into()].into_iter().chain(dims).collect();
            files.extend([
                (format!("{group}/.zgroup"), json!({ "zarr_format": 2 })),
                (format!("{group}/.zattrs"), json!({ "inference_library": "sumout" })),
                (format!("{group}/{name}/.zarray"), array),
                (format!("{group}/{name}/.zattrs"), json!({ "_ARRAY_DIMENSIONS": dims })),
            ]);
        }
        files
    }

    fn parse(own: &Value) -> Option<Self> {
        let count = |value: &Value| usize::try_from(value.as_u64()?).ok();
        let series = |entry: &Value| {
            Some(Series {
                name: entry["name"].as_str().filter(|name| is_file_name(name))?.into(),
                is_statistic: entry["group"] == "sample_stats",
                dims: serde_json::from_value(entry["dims"].clone()).ok()?,
                number: DTYPES.iter().find(|known| entry["dtype"] == known.1)?.0,
            })
        };
        Some(Self {
            series: own["series"].as_array()?.iter().map(series).collect::<Option<_>>()?,
            labels: own["labels"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(dim, labels)| {
                    Some((
                        dim.clone(),
                        serde_json::from_value::<Vec<String>>(labels.clone()).ok()?.into(),
                    ))
                })
                .collect::<Option<_>>()?,
            chains: count(&own["chains"]).filter(|&chains| chains > 0)?,
            draws: count(&own["draws"])?,
            chunk: count(&own["chunk"]).filter(|&chunk| chunk > 0)?,
            seed: own["seed"].as_str()?.parse().ok()?,
        })
    }
}

impl Folder {
    fn unwritable(&self, cause: io::Error) -> Error {
        refusal(
            &self.0,
            format!("the draws cannot be written: {cause}; those flushed so far remain"),
        )
    }

    fn chunk_path(&self, series: &Series, chain: usize, chunk: usize) -> PathBuf {
        self.0
            .join(group(series))
            .join(&series.name)
            .join(format!("{chain}.{chunk}{}", ".0".repeat(series.dims.len())))
    }

    /// Starts a store with no draws in a folder that is new or empty.
    pub fn create(path: &Path, manifest: &Manifest, parameters: &[Tensor]) -> Result<Self> {
        let mut seen = BTreeSet::from(["chain", "draw"].map(|name| (false, name.to_owned())));
        let mut is_wrong = |series: &&Series| {
            !is_file_name(&series.name)
                || !seen.insert((series.is_statistic, series.name.to_lowercase()))
        };
        if let Some(Series { name, .. }) = manifest.series.iter().find(|series| is_wrong(series)) {
            let message = format!(
                "`{name}` cannot be stored: a name must have no slash and no leading dot, and differ from `chain`, `draw` and the others by more than case; rename it"
            );
            return Err(refusal(path, message));
        }
        if fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(refusal(path, "the folder is not empty, and draws never overwrite anything; remove it, or name another".into()));
        }
        let this = Self(path.into());
        let folders =
            manifest.series.iter().map(|series| path.join(group(series)).join(&series.name));
        folders
            .chain([path.into()])
            .try_for_each(fs::create_dir_all)
            .map_err(|cause| this.unwritable(cause))?;
        for (dim, labels, width) in manifest.coordinates() {
            let letters = labels
                .iter()
                .flat_map(|label| label.chars().chain(std::iter::repeat('\0')).take(width));
            let folder = path.join("posterior").join(dim);
            let bytes =
                letters.flat_map(|letter| u32::from(letter).to_le_bytes()).collect::<Vec<_>>();
            fs::create_dir_all(&folder)
                .and_then(|()| fs::write(folder.join("0"), bytes))
                .map_err(|cause| this.unwritable(cause))?;
        }
        if !parameters.is_empty() {
            Checkpoint { tensors: parameters.to_vec(), ..Checkpoint::default() }
                .write(&path.join(PARAMETERS), false)?;
        }
        this.commit(manifest).map(|()| this)
    }

    /// Writes `rows`, the draws of one chunk so far. Readers see them after the next commit.
    pub fn write(
        &self,
        manifest: &Manifest,
        chain: usize,
        chunk: usize,
        rows: &[u8],
    ) -> Result<()> {
        let offsets = offsets(&manifest.series);
        for (series, span) in
            manifest.series.iter().zip(offsets.windows(2)).filter(|(series, _)| series.count() > 0)
        {
            let mut bytes = Vec::with_capacity(manifest.chunk * series.bytes());
            rows.chunks(offsets[manifest.series.len()])
                .for_each(|row| bytes.extend_from_slice(&row[span[0]..span[1]]));
            bytes.resize(manifest.chunk * series.bytes(), 0);
            replace(&self.chunk_path(series, chain, chunk), &bytes)
                .map_err(|cause| self.unwritable(cause))?;
        }
        Ok(())
    }

    /// Makes `manifest` what readers see.
    pub fn commit(&self, manifest: &Manifest) -> Result<()> {
        let files = manifest.files(self.0.join(PARAMETERS).exists());
        let index =
            (&INDEX.to_owned(), &json!({ "zarr_consolidated_format": 1, "metadata": files }));
        files
            .iter()
            .chain([index])
            .try_for_each(|(path, contents)| {
                replace(&self.0.join(path), contents.to_string().as_bytes())
            })
            .map_err(|cause| self.unwritable(cause))
    }

    /// Opens a store, and checks that it has every chunk. Returns the model's parameters too.
    pub fn open(path: &Path) -> Result<(Self, Manifest, Vec<Tensor>)> {
        let text = fs::read(path.join(INDEX)).map_err(|cause| {
            refusal(path, format!("it is not a folder of draws: `{INDEX}` cannot be read: {cause}"))
        })?;
        let index: Value = serde_json::from_slice(&text).unwrap_or_default();
        let this = Self(path.into());
        let own = &index["metadata"][".zattrs"]["sumout"];
        if let Some(newer) = own["version"].as_u64().filter(|&version| version > VERSION) {
            return Err(refusal(
                path,
                format!(
                    "it has format version {newer}, and this sumout reads up to {VERSION}; update sumout"
                ),
            ));
        }
        let manifest = Manifest::parse(own).ok_or_else(|| {
            refusal(
                path,
                format!("its `{INDEX}` is damaged, or sumout did not write it; use another copy"),
            )
        })?;
        for series in manifest.series.iter().filter(|series| series.count() > 0) {
            for (chunk, chain) in (0..manifest.draws.div_ceil(manifest.chunk))
                .flat_map(|chunk| (0..manifest.chains).map(move |chain| (chunk, chain)))
            {
                let file = this.chunk_path(series, chain, chunk);
                if fs::metadata(&file).ok().map(|facts| facts.len())
                    != Some(series.bytes().saturating_mul(manifest.chunk) as u64)
                {
                    return Err(refusal(
                        &file,
                        "this part of the draws is missing or cut short; use another copy".into(),
                    ));
                }
            }
        }
        let parameters = if own["has_parameters"] == true {
            Checkpoint::read(&path.join(PARAMETERS))?.tensors
        } else {
            Vec::new()
        };
        Ok((this, manifest, parameters))
    }

    /// Appends to `values` the `elements` of each of `draws`.
    pub fn read(
        &self,
        manifest: &Manifest,
        series: &Series,
        chain: usize,
        draws: Range<usize>,
        elements: Range<usize>,
        values: &mut Vec<f64>,
    ) -> Result<()> {
        let width = series.number.width();
        let mut draw = draws.start;
        let mut bytes = vec![0; elements.len() * width];
        while draw < draws.end && !elements.is_empty() {
            let chunk = draw / manifest.chunk;
            let path = self.chunk_path(series, chain, chunk);
            let end = draws.end.min((chunk + 1) * manifest.chunk);
            let read = File::open(&path).and_then(|mut file| {
                (draw..end).try_for_each(|draw| {
                    file.seek(SeekFrom::Start(
                        (draw % manifest.chunk * series.bytes() + elements.start * width) as u64,
                    ))?;
                    file.read_exact(&mut bytes).map(|()| series.number.decode(&bytes, values))
                })
            });
            read.map_err(|cause| {
                refusal(&path, format!("this part of the draws cannot be read: {cause}"))
            })?;
            draw = end;
        }
        Ok(())
    }
}
