//! The error for a name that refers to nothing.

use crate::error::{ErrorKind, NewError, new_error};
use crate::wording::quoted;

/// The error for a `name` that no `what` has, with the names that are `known`.
pub fn unknown_name<'a>(name: &str, what: &str, known: impl Iterator<Item = &'a str>) -> NewError {
    let mut known: Vec<&str> = known.collect();
    known.sort_unstable();
    known.dedup();
    let message = format!("no {what} has this name; the names are {}", quoted(known));
    new_error(ErrorKind::UnknownName, message).site(name)
}
