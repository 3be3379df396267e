//! Replacing a file atomically: the new one is written beside it, under a name of its own, and
//! then renamed.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::{Builder, NamedTempFile};

const SUFFIX: &str = ".partial";
const RANDOM_LETTERS: usize = 6;

/// A file that is to take the place of another. If it is dropped first, it is removed.
pub struct Replacement<'a> {
    path: &'a Path,
    partial: NamedTempFile,
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// How the name of each replacement of `path` starts.
fn prefix_of(path: &Path) -> OsString {
    let mut prefix = path.file_name().unwrap_or_default().to_owned();
    prefix.push(".sumout-");
    prefix
}

impl<'a> Replacement<'a> {
    /// An empty one, for the file at `path`.
    pub fn of(path: &'a Path) -> io::Result<Self> {
        let prefix = prefix_of(path);
        let mut builder = Builder::new();
        builder.prefix(&prefix).rand_bytes(RANDOM_LETTERS).suffix(SUFFIX);
        // Made this way it has a file's usual permissions, not those of a private one.
        let partial = builder.make_in(folder_of(path), |name| File::create_new(name))?;
        Ok(Self { path, partial })
    }

    /// Like [`Replacement::of`], and removes the replacements that killed processes have left.
    ///
    /// A writer locks its file before the first byte, and the system unlocks it when the process
    /// ends. So one that has no lock holds nobody's work. Where there are no locks, none goes.
    pub fn sweeping(path: &'a Path) -> io::Result<Self> {
        let this: Self = loop {
            let this = Self::of(path)?;
            if this.file().lock().is_err() {
                return Ok(this);
            }
            // Another writer may have swept it away before it was locked.
            if this.partial.path().try_exists()? {
                break this;
            }
        };
        let prefix = prefix_of(path);
        for entry in fs::read_dir(folder_of(path)).into_iter().flatten().flatten() {
            let name: OsString = entry.file_name();
            if is_replacement(&name, &prefix) && this.partial.path().file_name() != Some(&name) {
                // Another writer may be using it, or may have been quicker.
                _ = remove_unless_locked(&entry.path());
            }
        }
        Ok(this)
    }

    /// What to write to.
    pub fn file(&self) -> &File {
        self.partial.as_file()
    }

    /// Puts it in the place of the other.
    pub fn commit(self) -> io::Result<()> {
        self.partial.persist(self.path)?;
        Ok(())
    }
}

fn is_replacement(name: &OsStr, prefix: &OsStr) -> bool {
    let rest = name.as_encoded_bytes().strip_prefix(prefix.as_encoded_bytes());
    let random = rest.and_then(|rest| rest.strip_suffix(SUFFIX.as_bytes()));
    random.is_some_and(|random| random.len() == RANDOM_LETTERS)
}

/// Holds the lock until the file is gone, so that a writer who was about to lock it notices.
fn remove_unless_locked(partial: &Path) -> io::Result<()> {
    let file: File = File::options().write(true).open(partial)?;
    file.try_lock()?;
    fs::remove_file(partial)
}
