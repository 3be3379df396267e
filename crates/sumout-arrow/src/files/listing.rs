//! Finds the files in a folder, as Spark, Hive, polars and pandas lay them out.

use std::path::{Component, Path};

use percent_encoding::percent_decode_str;
use sumout_data::refusal;
use sumout_model::Result;
use walkdir::{DirEntry, WalkDir};

use super::file::{File, Key, unreadable};

/// The value of the folder for rows whose key is null.
const NO_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// Writers keep their notes and their unfinished work under such names.
fn is_hidden(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_key: bool = entry.file_type().is_dir() && name.contains('=');
    entry.depth() > 0
        && (name.starts_with('.')
            || (name.starts_with('_') && !is_key)
            || name.ends_with(".partial"))
}

/// Hive gives its files no extension.
fn is_parquet(path: &Path) -> bool {
    path.extension().is_none_or(|own| {
        ["parquet", "parq", "pq"].iter().any(|known| own.eq_ignore_ascii_case(known))
    })
}

fn keys_of(within: &Path) -> Vec<Key> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let key = |folder: Component| {
        let (name, value) = folder.as_os_str().to_str()?.split_once('=')?;
        Some((decoded(name), (value != NO_VALUE).then(|| decoded(value))))
    };
    within.parent().into_iter().flat_map(Path::components).filter_map(key).collect()
}

/// The file at `path`, or those in and below that folder, in the order of their names.
pub fn list(path: &Path) -> Result<Vec<File>> {
    let mut files: Vec<File> = Vec::new();
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(|entry| !is_hidden(entry)) {
        let entry: DirEntry = entry.map_err(|cause| unreadable(path, cause))?;
        if entry.file_type().is_file() && (entry.depth() == 0 || is_parquet(entry.path())) {
            let keys: Vec<Key> = entry.path().strip_prefix(path).map(keys_of).unwrap_or_default();
            files.push(File::open(entry.into_path(), keys, files.last())?);
        }
    }
    if files.is_empty() {
        return Err(refusal(
            path,
            "it has no Parquet file; name one, or a folder that has some".into(),
        ));
    }
    Ok(files)
}
