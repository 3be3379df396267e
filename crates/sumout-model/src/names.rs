//! Names that refer to nothing, and the known name that was probably meant.

use crate::error::{ErrorKind, NewError, new_error};
use crate::wording::quoted;

/// The one of `known` that `name` most looks like a misspelling of, if any.
///
/// Letter case, spaces, hyphens and underscores count for nothing. Beyond those, one character in
/// three may be added, dropped, changed or swapped with the next, so `x` is not near `y`.
pub fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = simplified(name);
    let distance_if_near = |candidate: &'a str| {
        let simple = simplified(candidate);
        let longest = name.chars().count().max(simple.chars().count());
        let distance = strsim::osa_distance(&name, &simple);
        (distance <= longest / 3).then_some((distance, candidate))
    };
    // Ties go to the first in the alphabet, whatever order the names come in.
    known.filter_map(distance_if_near).min().map(|(_, candidate)| candidate)
}

/// `name` without what counts for nothing in [`nearest`].
pub(crate) fn simplified(name: &str) -> String {
    let counts = |&letter: &char| !letter.is_whitespace() && letter != '_' && letter != '-';
    name.chars().filter(counts).flat_map(char::to_lowercase).collect()
}

/// " (did you mean `height`?)" if one of `known` is near `name`, and otherwise nothing.
pub fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    nearest(name, known).map_or_else(String::new, |near| format!(" (did you mean `{near}`?)"))
}

/// The error for a `name` that no `what` has, with the names that are `known`.
pub fn unknown_name<'a>(name: &str, what: &str, known: impl Iterator<Item = &'a str>) -> NewError {
    let mut known: Vec<&str> = known.collect();
    known.sort_unstable();
    known.dedup();
    let suggestion = suggestion(name, known.iter().copied());
    let message: String = match known.is_empty() {
        true => format!("there is no {what}, of this name or any other"),
        false => format!("no {what} has this name{suggestion}; the names are {}", quoted(known)),
    };
    new_error(ErrorKind::UnknownName, message).site(name)
}
