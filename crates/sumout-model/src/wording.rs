//! Lists of names, as error messages give them.

use sumout_ir::{DimId, Graph};

/// `names` in backticks, as a list in words that stops after a few.
pub fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_SHOWN: usize = 8;
    let mut names: Vec<String> = names.into_iter().map(|name| format!("`{name}`")).collect();
    if names.len() > MOST_SHOWN {
        let rest = names.drain(MOST_SHOWN - 1..).count();
        names.push(format!("{rest} more"));
    }
    match names.split_last() {
        None => "none".into(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

/// The names of `dims`, as [`quoted`] lists them.
pub fn quoted_dims(graph: &Graph, dims: &[DimId]) -> String {
    quoted(dims.iter().map(|&dim| graph.dim_name(dim)))
}
