//! Reading data back.

use crate::{Column, Data};

impl<'a> Data<'a> {
    /// The input of this name, if there is one.
    pub fn get(&self, name: &str) -> Option<&Column<'a>> {
        self.column(name)
    }
}

/// " (did you mean `height`?)" if one of `known` is near `name`, and otherwise nothing.
pub fn nearest_hint<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    crate::names::suggestion(name, known)
}
