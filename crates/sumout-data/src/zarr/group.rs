//! One group of a store, such as `posterior`: its arrays, their axes and their files.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sumout_model::labels::Labels;

use crate::series::{Number, Series};

pub(super) const DTYPES: [(Number, &str); 5] = [
    (Number::F32, "<f4"),
    (Number::F64, "<f8"),
    (Number::I32, "<i4"),
    (Number::I64, "<i8"),
    (Number::Bool, "|b1"),
];
/// The axes that come before those of one draw.
pub(super) const LEADING: [&str; 2] = ["chain", "draw"];
/// The numbers of so many chains or draws are in one file.
const COUNTED_IN_A_FILE: usize = 4096;
/// The numbers that are encoded at a time.
const BLOCK: usize = 1 << 12;

/// Metadata files by their paths, in the order in which readers should list them.
pub(super) type Files = Vec<(String, Value)>;

pub(super) fn dtype(number: Number) -> &'static str {
    DTYPES.iter().find(|known| known.0 == number).expect("each has one").1
}

pub(super) fn is_file_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\\', '\0'])
}

/// Some arrays with the same chains and draws.
#[derive(Clone, Debug)]
pub struct Group {
    /// Its name in ArviZ.
    pub name: &'static str,
    /// What each draw holds.
    pub arrays: Vec<Series>,
    /// How many chains and draws there are, unless it holds data.
    pub shape: Option<[usize; 2]>,
    /// The draws in one file.
    pub chunk: usize,
}

/// The names that no axis of a store may have. To xarray, a variable with an axis's name is that axis's
/// labels.
pub(super) struct Taken(pub BTreeSet<String>);

impl Taken {
    fn axis(&self, dim: &str) -> String {
        if self.0.contains(dim) || LEADING.contains(&dim) {
            format!("{dim}_dim")
        } else {
            dim.into()
        }
    }
}

impl Group {
    fn describe(
        &self,
        name: &str,
        dtype: &str,
        axes: &[(String, usize, usize)],
    ) -> [(String, Value); 2] {
        let names: Vec<&str> = axes.iter().map(|(name, ..)| &**name).collect();
        let shape: Vec<usize> = axes.iter().map(|&(_, size, _)| size).collect();
        let chunks: Vec<usize> = axes.iter().map(|&(.., chunk)| chunk.max(1)).collect();
        let array: Value = json!({
            "zarr_format": 2, "dtype": dtype, "order": "C", "compressor": null, "filters": null,
            "fill_value": null, "shape": shape, "chunks": chunks,
        });
        [
            (format!("{}/{name}/.zarray", self.name), array),
            (format!("{}/{name}/.zattrs", self.name), json!({ "_ARRAY_DIMENSIONS": names })),
        ]
    }

    fn leading(&self) -> impl Iterator<Item = (&'static str, usize)> {
        LEADING.into_iter().zip(self.shape.into_iter().flatten())
    }

    /// Its metadata, but for that of labels.
    pub(super) fn files(&self, taken: &Taken) -> Files {
        let mut files: Files = vec![
            (format!("{}/.zgroup", self.name), json!({ "zarr_format": 2 })),
            (format!("{}/.zattrs", self.name), json!({ "inference_library": "sumout" })),
        ];
        for series in &self.arrays {
            let leading = self
                .leading()
                .zip([1, self.chunk])
                .map(|((name, size), chunk)| (name.into(), size, chunk));
            let own = series.dims.iter().map(|(dim, size)| (taken.axis(dim), *size, *size));
            files.extend(self.describe(
                &series.name,
                dtype(series.number),
                &Vec::from_iter(leading.chain(own)),
            ));
        }
        for (name, size) in self.leading() {
            files.extend(self.describe(
                name,
                dtype(Number::I64),
                &[(name.into(), size, COUNTED_IN_A_FILE)],
            ));
        }
        files
    }

    /// Renames each array that has the name of one of its axes, as an input `time` along a plate `time` has.
    pub(super) fn make_way_for_axes(&mut self, taken: &Taken) {
        let dims = self.arrays.iter().flat_map(|series| &series.dims);
        let axes: BTreeSet<String> = dims.map(|(dim, _)| taken.axis(dim).to_lowercase()).collect();
        for series in &mut self.arrays {
            let name: String = series.name.to_lowercase();
            if axes.contains(&name) || LEADING.contains(&&*name) {
                series.name += "_data";
            }
        }
    }

    /// Makes its folders in `store`, and writes the `labels` of each axis that has them all and whose
    /// name can be a folder's. Returns the metadata of those.
    pub(super) fn lay_out(
        &self,
        store: &Path,
        labels: &Labels,
        taken: &Taken,
    ) -> io::Result<Files> {
        let folder: PathBuf = store.join(self.name);
        let names = self.arrays.iter().map(|series| &*series.name);
        names.clone().try_for_each(|name| fs::create_dir_all(folder.join(name)))?;
        // Some file systems ignore letter case.
        let mut folders: BTreeSet<String> = names.chain(LEADING).map(str::to_lowercase).collect();
        let mut files: Files = Vec::new();
        for (dim, size) in BTreeSet::from_iter(self.arrays.iter().flat_map(|series| &series.dims)) {
            let name: String = taken.axis(dim);
            if let Some(own) = labels.get(dim).filter(|own| own.len() == *size && *size > 0)
                && is_file_name(&name)
                && folders.insert(name.to_lowercase())
            {
                fs::create_dir_all(folder.join(&name))?;
                let width: usize = write_labels(&folder.join(&name).join("0"), own)?;
                files.extend(self.describe(
                    &name,
                    &format!("<U{width}"),
                    &[(name.clone(), *size, *size)],
                ));
            }
        }
        Ok(files)
    }

    /// Writes the numbers of its chains and draws, as far as `store` lacks them.
    pub(super) fn write_counts(&self, store: &Path) -> io::Result<()> {
        for (name, size) in self.leading() {
            let folder: PathBuf = store.join(self.name).join(name);
            fs::create_dir_all(&folder)?;
            let path = |file: usize| folder.join(file.to_string());
            let lacking = (0..size.div_ceil(COUNTED_IN_A_FILE))
                .rev()
                .take_while(|&file| !path(file).exists());
            for file in lacking {
                let numbers = file * COUNTED_IN_A_FILE..(file + 1) * COUNTED_IN_A_FILE;
                fs::write(
                    path(file),
                    Vec::from_iter(numbers.flat_map(|at| (at as i64).to_le_bytes())),
                )?;
            }
        }
        Ok(())
    }

    /// Writes to `store` one draw of array number `at`, whose numbers `visit` gives. The draws of all
    /// chains are counted in a row.
    pub(super) fn write(
        &self,
        store: &Path,
        at: usize,
        draw: usize,
        visit: impl FnOnce(&mut dyn FnMut(f64)),
    ) -> io::Result<()> {
        let series: &Series = &self.arrays[at];
        let per_chain: usize = self.shape.map_or(1, |[_, draws]| draws);
        let place = self.shape.map(|_| [draw / per_chain, draw % per_chain / self.chunk]);
        let indices: Vec<String> =
            (place.into_iter().flatten().chain(series.dims.iter().map(|_| 0)))
                .map(|index| index.to_string())
                .collect();
        let name: String = if indices.is_empty() { "0".into() } else { indices.join(".") };
        let path: PathBuf = store.join(self.name).join(&series.name).join(name);
        let mut file: File = File::options().write(true).create(true).truncate(false).open(path)?;
        file.set_len((self.chunk * series.bytes()) as u64)?;
        file.seek(SeekFrom::Start((draw % per_chain % self.chunk * series.bytes()) as u64))?;

        let mut bytes: Vec<u8> = Vec::new();
        let mut outcome: io::Result<()> = Ok(());
        visit(&mut |number| {
            series.number.encode(number, &mut bytes);
            if bytes.len() == BLOCK * series.number.width() {
                outcome =
                    std::mem::replace(&mut outcome, Ok(())).and_then(|()| file.write_all(&bytes));
                bytes.clear();
            }
        });
        outcome.and_then(|()| file.write_all(&bytes))
    }
}

/// Writes `labels` as NumPy's `<U` type: UTF-32, each padded with zeros to the width that is returned.
fn write_labels(path: &Path, labels: &[String]) -> io::Result<usize> {
    let width: usize = labels.iter().map(|label| label.chars().count()).fold(1, usize::max);
    let mut out = BufWriter::new(File::create(path)?);
    for label in labels {
        for letter in label.chars().chain(std::iter::repeat('\0')).take(width) {
            out.write_all(&u32::from(letter).to_le_bytes())?;
        }
    }
    out.flush().map(|()| width)
}
