//! What a record needs from its data.

use sumout_ir::{InputId, Sizes};

use crate::recorded::{Input, Record};
use crate::wording::quoted;
use crate::{ErrorKind, NewError, Outline, new_error};

/// What ends the name of an input that says where another is not missing.
pub(crate) const PRESENT: &str = " is present";

/// What data must supply.
pub struct Needs<'a, 'n> {
    /// The inputs and dimensions.
    pub record: &'a Record,
    /// Whether an input is read at all.
    pub is_read: &'n dyn Fn(InputId) -> bool,
    /// The sizes so far, for the dimensions whose size the data do not give.
    pub previous: Option<&'n Sizes>,
    /// Whether the executor holds an input already, at the previous sizes.
    pub is_held: &'n dyn Fn(InputId) -> bool,
}

impl<'a> Needs<'a, '_> {
    pub(super) fn name(&self, input: &Input) -> &'a str {
        &self.record.graph.input(input.id).name
    }

    /// The name that the data give `input`'s elements.
    pub(super) fn source(&self, input: &Input) -> &'a str {
        self.name(input).strip_suffix(PRESENT).unwrap_or(self.name(input))
    }

    pub(super) fn error(&self, input: &Input, kind: ErrorKind, message: String) -> NewError {
        new_error(kind, message).site(self.source(input)).at(input.line)
    }

    pub(super) fn missing(&self, input: &Input, outline: &Outline) -> NewError {
        let mut given: Vec<&str> = outline.lengths.keys().map(String::as_str).collect();
        given.sort_unstable();
        let message = format!(
            "the data lack this input (they have {}); add it with `.with({:?}, ..)`",
            quoted(given),
            self.source(input)
        );
        self.error(input, ErrorKind::MissingInput, message)
    }
}
