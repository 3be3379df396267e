//! Allocations whose size the user chooses, which give an error where `with_capacity` would abort.

use sumout_model::Result;
pub use sumout_runtime::room;

/// `count` copies of `element`.
pub fn filled<T: Clone>(element: T, count: usize) -> Result<Vec<T>> {
    let mut elements = room(count)?;
    elements.resize(count, element);
    Ok(elements)
}

/// All that `elements` gives.
pub fn collected<T>(elements: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut all = room(elements.len())?;
    all.extend(elements);
    Ok(all)
}
