//! Errors about files.

use std::path::Path;

use sumout_model::{Error, ErrorKind, new_error};

/// An error about the file at `path`.
pub fn refusal(path: &Path, message: String) -> Error {
    new_error(ErrorKind::File, message).site(&path.display().to_string()).into()
}
