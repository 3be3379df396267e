//! Matches one list of labels to another, and moves elements to follow.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::names::suggestion;
use crate::wording::quoted;

/// The position of each of `own` among `others`, or the first that has none.
pub fn positions<'a>(own: &'a [String], others: &[String]) -> Result<Vec<usize>, &'a str> {
    let known: FxHashMap<&String, usize> = others.iter().zip(0..).collect();
    own.iter().map(|label| known.get(label).copied().ok_or(label.as_str())).collect()
}

/// Whether some label is in both lists.
pub(crate) fn overlap<'a>(a: impl IntoIterator<Item = &'a String>, b: &[String]) -> bool {
    let b: FxHashSet<&String> = b.iter().collect();
    a.into_iter().any(|label| b.contains(label))
}

/// The start of a message: `label` is not among the `known` labels of `dim`.
pub fn not_one_of(label: &str, dim: &str, known: &[String]) -> String {
    let known = || known.iter().map(String::as_str);
    let suggestion = suggestion(label, known());
    format!(
        "`{label}` is not one of the labels of `{dim}`{suggestion}, which are {}",
        quoted(known())
    )
}

/// One axis of some elements that are to be rearranged.
#[derive(Debug)]
pub struct Axis {
    /// Its size beforehand.
    pub size: usize,
    /// For each position afterwards, the position that it comes from.
    pub sources: Vec<usize>,
}

impl Axis {
    /// An axis along which nothing moves.
    pub fn unchanged(size: usize) -> Self {
        Self { size, sources: (0..size).collect() }
    }

    /// Whether nothing moves along it.
    pub fn is_unchanged(&self) -> bool {
        self.sources.iter().copied().eq(0..self.size)
    }
}

/// `elements`, which are in row-major order, picked along each of `axes`.
pub fn rearranged(elements: &[f64], axes: &[Axis]) -> Vec<f64> {
    let count = axes.iter().map(|axis| axis.sources.len()).product();
    let element = |mut rest: usize| {
        let mut source = 0;
        let mut stride = 1;
        for axis in axes.iter().rev() {
            source += stride * axis.sources[rest % axis.sources.len()];
            stride *= axis.size;
            rest /= axis.sources.len();
        }
        elements[source]
    };
    (0..count).map(element).collect()
}
