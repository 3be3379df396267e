//! The files of a store of draws.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sumout_model::labels::Labels;
use sumout_model::{Error, Result};

use super::group::{Files, Group, LEADING, is_file_name};
use super::manifest::{Extras, Manifest, VERSION, group};
use crate::checkpoint::{self, Checkpoint};
use crate::error::refusal;
use crate::replacement::Replacement;
use crate::series::{Series, offsets};
use crate::tensors::Tensor;

/// All the metadata in one file, whose replacement commits a flush.
const INDEX: &str = ".zmetadata";
const PARAMETERS: &str = "parameters.safetensors";
const LABELS: &str = "labels.json";
/// Labels of more bytes than this go in [`LABELS`], because each flush writes the index again.
const MOST_LABEL_BYTES_IN_INDEX: usize = 4096;
/// The most that is read from a chunk at a time; a multiple of every number's width.
const READ_BYTES: usize = 64 << 10;

/// A folder of draws.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    extras: Extras,
    /// The metadata that never change: of labels, and of further groups.
    fixed_files: Files,
    /// The folders of those groups.
    added: Vec<&'static str>,
    /// What dropping it removes. A run that fails before it has any draws leaves nothing.
    undo: Undo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Undo {
    Nothing,
    Contents,
    ContentsAndFolder,
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.undo == Undo::Nothing {
            return;
        }
        // Some may not exist yet, and the run's own error says more than one from here could.
        for file in [INDEX, ".zgroup", ".zattrs", PARAMETERS, LABELS] {
            _ = fs::remove_file(self.path.join(file));
        }
        for group in ["posterior", "sample_stats"].iter().chain(&self.added) {
            _ = fs::remove_dir_all(self.path.join(group));
        }
        if self.undo == Undo::ContentsAndFolder {
            _ = fs::remove_dir(&self.path);
        }
    }
}

/// Replaces a file atomically with what `fill` writes.
fn replace(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let replacement = Replacement::of(path)?;
    let mut out = BufWriter::new(replacement.file());
    fill(&mut out)?;
    out.into_inner()?;
    replacement.commit()
}

fn replace_json(path: &Path, contents: &Value) -> io::Result<()> {
    replace(path, |out| Ok(serde_json::to_writer(out, contents)?))
}

fn check_names(path: &Path, group: &Group) -> Result<()> {
    // Some file systems ignore letter case.
    let mut taken: BTreeSet<String> = LEADING.map(String::from).into();
    let mut names = group.arrays.iter().map(|series| &series.name);
    let Some(name) = names.find(|name| !taken.insert(name.to_lowercase()) || !is_file_name(name))
    else {
        return Ok(());
    };
    let message = format!(
        "`{name}` cannot be stored: a name must have no slash and no leading dot, and differ from \
         `chain`, `draw` and the others by more than case; rename it"
    );
    Err(refusal(path, message))
}

fn read_labels(path: &Path) -> Result<Labels> {
    let read = || -> io::Result<BTreeMap<String, Vec<String>>> {
        Ok(serde_json::from_reader(BufReader::new(File::open(path)?))?)
    };
    let lists = read().map_err(|cause| {
        refusal(path, format!("the labels of the draws cannot be read: {cause}; use another copy"))
    })?;
    Ok(lists.into_iter().map(|(dim, labels)| (dim, labels.into())).collect())
}

impl Folder {
    fn unwritable(&self, cause: io::Error) -> Error {
        let message = format!("the draws cannot be written: {cause}; any flushed so far remain");
        refusal(&self.path, message)
    }

    fn chunk_path(&self, series: &Series, chain: usize, chunk: usize) -> PathBuf {
        let name = format!("{chain}.{chunk}{}", ".0".repeat(series.dims.len()));
        self.series_path(series).join(name)
    }

    fn series_path(&self, series: &Series) -> PathBuf {
        self.path.join(group(series)).join(&series.name)
    }

    /// Starts a store with no draws in a folder that is new or empty.
    pub fn create(path: &Path, manifest: &Manifest, parameters: &[Tensor]) -> Result<Self> {
        manifest.groups().try_for_each(|group| check_names(path, &group))?;
        if fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some()) {
            let message = "the folder is not empty, and draws never overwrite anything; remove \
                it, or name another";
            return Err(refusal(path, message.into()));
        }
        let labels = manifest.labels.values().flat_map(|labels| labels.iter());
        let label_bytes: usize = labels.map(String::len).sum();
        let extras = Extras {
            has_parameters: !parameters.is_empty(),
            has_label_file: label_bytes > MOST_LABEL_BYTES_IN_INDEX,
        };
        let undo = if path.exists() { Undo::Contents } else { Undo::ContentsAndFolder };
        let mut this =
            Self { path: path.into(), extras, fixed_files: Vec::new(), added: Vec::new(), undo };
        this.lay_out(manifest).map_err(|cause| this.unwritable(cause))?;
        if extras.has_parameters {
            Checkpoint::of(parameters).write(&path.join(PARAMETERS), || Ok(()))?;
        }
        this.commit(manifest)?;
        Ok(this)
    }

    /// Makes the folders, and writes the labels.
    fn lay_out(&mut self, manifest: &Manifest) -> io::Result<()> {
        fs::create_dir_all(&self.path)?;
        for group in manifest.groups() {
            self.fix(group.lay_out(&self.path, &manifest.labels, &manifest.taken())?)?;
        }
        if self.extras.has_label_file {
            let lists = manifest.label_lists();
            replace(&self.path.join(LABELS), |out| Ok(serde_json::to_writer(out, &lists)?))?;
        }
        Ok(())
    }

    /// Writes metadata that every later index will have.
    fn fix(&mut self, files: Files) -> io::Result<()> {
        files
            .iter()
            .try_for_each(|(name, contents)| replace_json(&self.path.join(name), contents))?;
        self.fixed_files.extend(files);
        Ok(())
    }

    /// Makes room for a further `group`, which readers see after the next commit. Its arrays may get
    /// other names.
    pub fn add_group(&mut self, manifest: &Manifest, group: &mut Group) -> Result<()> {
        let taken = manifest.taken();
        group.make_way_for_axes(&taken);
        check_names(&self.path, group)?;
        self.added.push(group.name);
        let mut add = || {
            let labels: Files = group.lay_out(&self.path, &manifest.labels, &taken)?;
            group.write_counts(&self.path)?;
            self.fix([group.files(&taken), labels].concat())
        };
        add().map_err(|cause| self.unwritable(cause))
    }

    /// Writes one `draw` of array number `at` of such a `group`, whose numbers `visit` gives.
    pub fn write_to(
        &self,
        group: &Group,
        at: usize,
        draw: usize,
        visit: impl FnOnce(&mut dyn FnMut(f64)),
    ) -> Result<()> {
        group.write(&self.path, at, draw, visit).map_err(|cause| self.unwritable(cause))
    }

    /// Makes dropping this value remove all that it has written.
    pub fn discard(&mut self) {
        self.undo = Undo::Contents;
    }

    /// Lets the store outlast this value, as it does anyway once it has draws.
    pub fn keep(&mut self) {
        self.undo = Undo::Nothing;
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
        let row_bytes = offsets[manifest.series.len()];
        for (series, span) in manifest.series.iter().zip(offsets.windows(2)) {
            if series.count() == 0 {
                continue;
            }
            let fill = |out: &mut BufWriter<&File>| {
                for row in rows.chunks(row_bytes) {
                    out.write_all(&row[span[0]..span[1]])?;
                }
                out.flush()?;
                // The draws that are still to come are zeros.
                out.get_ref().set_len((manifest.chunk * series.bytes()) as u64)
            };
            replace(&self.chunk_path(series, chain, chunk), fill)
                .map_err(|cause| self.unwritable(cause))?;
        }
        Ok(())
    }

    /// Makes `manifest` what readers see.
    pub fn commit(&mut self, manifest: &Manifest) -> Result<()> {
        self.write_index(manifest).map_err(|cause| self.unwritable(cause))?;
        if manifest.draws > 0 {
            self.keep();
        }
        Ok(())
    }

    fn write_index(&self, manifest: &Manifest) -> io::Result<()> {
        let mut files: Files = vec![
            (".zgroup".into(), json!({ "zarr_format": 2 })),
            (".zattrs".into(), json!({ "sumout": manifest.to_json(self.extras).to_string() })),
        ];
        for group in manifest.groups() {
            group.write_counts(&self.path)?;
            files.extend(group.files(&manifest.taken()));
        }
        files
            .iter()
            .try_for_each(|(name, contents)| replace_json(&self.path.join(name), contents))?;
        // A map would sort the sites by name.
        let entry = |(name, contents): &(String, Value)| format!("{}:{contents}", json!(name));
        let mut all: Vec<&(String, Value)> = files.iter().chain(&self.fixed_files).collect();
        // Zarr 3.1 loses some arrays of a group whose entries do not follow one another.
        all.sort_by_key(|(name, _)| name.split_once('/').map(|(group, _)| group));
        let entries: Vec<String> = all.into_iter().map(entry).collect();
        replace(&self.path.join(INDEX), |out| {
            write!(out, r#"{{"zarr_consolidated_format":1,"metadata":{{{}}}}}"#, entries.join(","))
        })
    }

    /// Opens a store, and checks that it has every chunk. Returns the model's parameters too.
    pub fn open(path: &Path) -> Result<(Self, Manifest, Vec<Tensor>)> {
        let text = fs::read(path.join(INDEX)).map_err(|cause| {
            refusal(path, format!("it is not a folder of draws: `{INDEX}` cannot be read: {cause}"))
        })?;
        let index: Value = serde_json::from_slice(&text).unwrap_or_default();
        let attribute: &Value = &index["metadata"][".zattrs"]["sumout"];
        let parsed: Option<Value> =
            attribute.as_str().and_then(|own| serde_json::from_str(own).ok());
        let own: &Value = parsed.as_ref().unwrap_or(attribute);
        let extras = Extras::parse(own);
        let this = Self {
            path: path.into(),
            extras,
            fixed_files: Vec::new(),
            added: Vec::new(),
            undo: Undo::Nothing,
        };
        if let Some(newer) = own["version"].as_u64().filter(|&version| version > VERSION) {
            let message = format!(
                "it has format version {newer}, and this sumout reads up to {VERSION}; update \
                 sumout"
            );
            return Err(refusal(path, message));
        }
        let Some(mut manifest) = Manifest::parse(own) else {
            let message =
                format!("its `{INDEX}` is damaged, or sumout did not write it; use another copy");
            return Err(refusal(path, message));
        };
        for series in manifest.series.iter().filter(|series| series.count() > 0) {
            this.check_chunks(&manifest, series)?;
        }
        if extras.has_label_file {
            manifest.labels = read_labels(&path.join(LABELS))?;
        }
        let parameters = if extras.has_parameters {
            checkpoint::open(&path.join(PARAMETERS))?.tensors()?
        } else {
            Vec::new()
        };
        Ok((this, manifest, parameters))
    }

    /// Checks that every chunk of `series` is there at its full length.
    fn check_chunks(&self, manifest: &Manifest, series: &Series) -> Result<()> {
        let expected = series.bytes().saturating_mul(manifest.chunk) as u64;
        for chunk in 0..manifest.draws.div_ceil(manifest.chunk) {
            for chain in 0..manifest.chains {
                let file = self.chunk_path(series, chain, chunk);
                if !fs::metadata(&file).is_ok_and(|facts| facts.len() == expected) {
                    let message =
                        "this part of the draws is missing or cut short; use another copy";
                    return Err(refusal(&file, message.into()));
                }
            }
        }
        Ok(())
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
        let wanted = elements.len() * width;
        let mut buffer = vec![0; wanted.min(READ_BYTES)];
        while draw < draws.end && !elements.is_empty() {
            let chunk = draw / manifest.chunk;
            let path = self.chunk_path(series, chain, chunk);
            let end = draws.end.min((chunk + 1) * manifest.chunk);
            let unreadable = |cause: io::Error| {
                refusal(&path, format!("this part of the draws cannot be read: {cause}"))
            };
            let mut file = File::open(&path).map_err(unreadable)?;
            for own in draw..end {
                let offset = own % manifest.chunk * series.bytes() + elements.start * width;
                file.seek(SeekFrom::Start(offset as u64)).map_err(unreadable)?;
                for done in (0..wanted).step_by(READ_BYTES) {
                    let bytes = &mut buffer[..READ_BYTES.min(wanted - done)];
                    file.read_exact(bytes).map_err(unreadable)?;
                    series.number.decode(bytes, values);
                }
            }
            draw = end;
        }
        Ok(())
    }
}
