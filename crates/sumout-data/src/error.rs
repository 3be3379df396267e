//! Errors about files.

use std::path::Path;

use sumout_model::{Error, ErrorKind, Result, new_error};

/// An error about the file at `path`.
pub fn refusal(path: &Path, message: String) -> Error {
    new_error(ErrorKind::File, message).site(&path.display().to_string()).into()
}

/// An empty vector with room for `count` elements of the file at `path`, or an error where
/// `with_capacity` would abort.
pub fn room<T>(path: &Path, count: usize) -> Result<Vec<T>> {
    let mut room = Vec::new();
    if room.try_reserve_exact(count).is_ok() {
        return Ok(room);
    }
    let bytes = count.saturating_mul(size_of::<T>());
    let message =
        format!("the system refused the {bytes} bytes to read it into; allow more memory");
    new_error(ErrorKind::TooLarge, message).site(&path.display().to_string()).fail()
}
