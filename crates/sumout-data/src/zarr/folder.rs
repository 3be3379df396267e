//! The files of a store of draws.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sumout_model::{Error, Result};

use super::manifest::{Manifest, VERSION, group, is_file_name};
use crate::checkpoint::Checkpoint;
use crate::error::refusal;
use crate::series::{Series, offsets};
use crate::tensors::Tensor;

/// All the metadata in one file, whose replacement commits a flush.
const INDEX: &str = ".zmetadata";
const PARAMETERS: &str = "parameters.safetensors";

/// A folder of draws.
#[derive(Debug)]
pub struct Folder(PathBuf);

/// Replaces a file atomically.
fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let partial = path.with_file_name(".partial");
    fs::write(&partial, contents)?;
    fs::rename(partial, path)
}

impl Folder {
    fn unwritable(&self, cause: io::Error) -> Error {
        let message = format!("the draws cannot be written: {cause}; those flushed so far remain");
        refusal(&self.0, message)
    }

    fn chunk_path(&self, series: &Series, chain: usize, chunk: usize) -> PathBuf {
        let name = format!("{chain}.{chunk}{}", ".0".repeat(series.dims.len()));
        self.series_path(series).join(name)
    }

    fn series_path(&self, series: &Series) -> PathBuf {
        self.0.join(group(series)).join(&series.name)
    }

    /// Starts a store with no draws in a folder that is new or empty.
    pub fn create(path: &Path, manifest: &Manifest, parameters: &[Tensor]) -> Result<Self> {
        // Some file systems ignore letter case.
        let mut taken =
            BTreeSet::from(["chain", "draw"].map(|name| ("posterior", name.to_owned())));
        for series in &manifest.series {
            let name = &series.name;
            let is_new = taken.insert((group(series), name.to_lowercase()));
            if !is_new || !is_file_name(name) {
                let message = format!(
                    "`{name}` cannot be stored: a name must have no slash and no leading dot, and \
                     differ from `chain`, `draw` and the others by more than case; rename it"
                );
                return Err(refusal(path, message));
            }
        }
        if fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some()) {
            let message = "the folder is not empty, and draws never overwrite anything; remove \
                it, or name another";
            return Err(refusal(path, message.into()));
        }
        let this = Self(path.into());
        this.lay_out(manifest).map_err(|cause| this.unwritable(cause))?;
        if !parameters.is_empty() {
            let checkpoint = Checkpoint { tensors: parameters.to_vec(), ..Checkpoint::default() };
            checkpoint.write(&path.join(PARAMETERS), false)?;
        }
        this.commit(manifest)?;
        Ok(this)
    }

    /// Makes the folders, and writes the labels.
    fn lay_out(&self, manifest: &Manifest) -> io::Result<()> {
        for series in &manifest.series {
            fs::create_dir_all(self.series_path(series))?;
        }
        fs::create_dir_all(&self.0)?;
        for coordinate in manifest.coordinates() {
            let folder = self.0.join("posterior").join(&coordinate.name);
            fs::create_dir_all(&folder)?;
            fs::write(folder.join("0"), coordinate.bytes())?;
        }
        Ok(())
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
            let mut bytes: Vec<u8> = Vec::with_capacity(manifest.chunk * series.bytes());
            for row in rows.chunks(row_bytes) {
                bytes.extend_from_slice(&row[span[0]..span[1]]);
            }
            bytes.resize(manifest.chunk * series.bytes(), 0);
            replace(&self.chunk_path(series, chain, chunk), &bytes)
                .map_err(|cause| self.unwritable(cause))?;
        }
        Ok(())
    }

    /// Makes `manifest` what readers see.
    pub fn commit(&self, manifest: &Manifest) -> Result<()> {
        let write = |name: &str, contents: &Value| {
            replace(&self.0.join(name), contents.to_string().as_bytes())
                .map_err(|cause| self.unwritable(cause))
        };
        let files = manifest.files(self.0.join(PARAMETERS).exists());
        for (name, contents) in &files {
            write(name, contents)?;
        }
        write(INDEX, &json!({ "zarr_consolidated_format": 1, "metadata": files }))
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
            let message = format!(
                "it has format version {newer}, and this sumout reads up to {VERSION}; update \
                 sumout"
            );
            return Err(refusal(path, message));
        }
        let Some(manifest) = Manifest::parse(own) else {
            let message =
                format!("its `{INDEX}` is damaged, or sumout did not write it; use another copy");
            return Err(refusal(path, message));
        };
        for series in manifest.series.iter().filter(|series| series.count() > 0) {
            this.check_chunks(&manifest, series)?;
        }
        let parameters = if own["has_parameters"] == true {
            Checkpoint::read(&path.join(PARAMETERS))?.tensors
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
        let mut bytes = vec![0; elements.len() * width];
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
                file.read_exact(&mut bytes).map_err(unreadable)?;
                series.number.decode(&bytes, values);
            }
            draw = end;
        }
        Ok(())
    }
}
