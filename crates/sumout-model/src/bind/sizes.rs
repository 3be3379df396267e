//! Works out the sizes that a model leaves to its data.

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Extent, Sizes};

use super::Needs;
use crate::data::implied_size;
use crate::dim::LARGEST_SIZE;
use crate::labels::{self, Labels};
use crate::record::{Input, Record};
use crate::{ErrorKind, Outline, Result, new_error};

/// The sizes that `outline` implies, whatever inputs it lacks.
pub fn sizes(record: &Record, outline: &Outline) -> Result<Sizes> {
    Needs { record, is_read: &|_| false, previous: None, is_held: &|_| false }
        .sizes(outline, &labels::settle(record, outline)?)
}

/// Like [`sizes`], with `known` for the dimensions on which `outline` is silent, and else 0.
pub fn sizes_or(
    record: &Record,
    outline: &Outline,
    known: &FxHashMap<String, usize>,
) -> Result<Sizes> {
    let previous = Sizes::new(&record.graph, |dim| {
        known.get(record.graph.dim_name(dim)).copied().unwrap_or(0)
    });
    Needs { record, is_read: &|_| false, previous: Some(&previous), is_held: &|_| false }
        .sizes(outline, &labels::settle(record, outline)?)
}

impl Needs<'_, '_> {
    pub(super) fn sizes(&self, outline: &Outline, labels: &Labels) -> Result<Sizes> {
        let graph = &self.record.graph;
        let record = self.record;
        let mut known: FxHashMap<DimId, usize> = FxHashMap::default();
        let mut given: Vec<(&String, &usize)> = outline.sizes.iter().collect();
        given.sort_unstable();
        for (name, &size) in given {
            let dim = record.dim_called(name)?;
            let settled =
                graph.fixed_size(dim).unwrap_or(*known.entry(graph.root(dim)).or_insert(size));
            if settled != size {
                let message = format!(
                    "its size is given as {size}, but is already {settled}; declare it with `..` to let the data choose"
                );
                return new_error(ErrorKind::InvalidInput, message)
                    .site(name)
                    .at(record.dim_lines[&dim])
                    .fail();
            }
        }
        for input in record.inputs.iter().filter(|input| input.constant.is_none()) {
            for (dim, size) in outline.axes(graph, self.name(input), &graph.input(input.id).order) {
                known.entry(dim).or_insert(size);
            }
        }
        let len = |input: &Input| {
            input
                .constant
                .as_ref()
                .map(Vec::len)
                .or_else(|| outline.lengths.get(self.source(input)).copied())
        };
        let implied = |known: &FxHashMap<DimId, usize>| {
            record.inputs.iter().find_map(|input| {
                implied_size(graph, &graph.input(input.id).order, len(input)?, known)
            })
        };
        let open: Vec<DimId> =
            graph.dim_ids().filter(|&dim| graph.extent(dim) == Extent::Runtime).collect();
        loop {
            while let Some((dim, size)) = implied(&known) {
                known.insert(dim, size);
            }
            let unknown: Vec<DimId> =
                open.iter().copied().filter(|dim| !known.contains_key(dim)).collect();
            let has = |input: &Input, dim: DimId| {
                graph.input(input.id).order.iter().any(|&own| graph.root(own) == dim)
            };
            let is_ambiguous = |dim: &&DimId| {
                record.inputs.iter().any(|input| len(input).is_some() && has(input, **dim))
            };
            let is_fitted = |dim: &&DimId| record.is_fitted_along(**dim);
            let is_free = |dim: &&DimId| self.previous.is_none() || !is_fitted(dim);
            if let Some((dim, labels)) = unknown
                .iter()
                .filter(is_free)
                .find_map(|&dim| Some((dim, labels.get(graph.dim_name(dim))?)))
            {
                known.insert(dim, labels.len());
                continue;
            }
            let stays = unknown.iter().find(|dim| is_fitted(dim) || !is_ambiguous(dim));
            match (unknown.first(), stays.zip(self.previous)) {
                (None, _) => break,
                (_, Some((&dim, previous))) => known.insert(dim, previous[dim]),
                (Some(&dim), None) => {
                    let silent = |input: &&Input| {
                        len(input).is_none()
                            && (self.is_read)(input.id)
                            && !(self.is_held)(input.id)
                    };
                    if let Some(input) = record.inputs.iter().find(silent) {
                        return self.missing(input, outline).fail();
                    }
                    let name = graph.dim_name(dim);
                    let message = format!(
                        "the data do not settle the size of this dimension; give it with `.size({name:?}, n)`"
                    );
                    return new_error(ErrorKind::MissingInput, message)
                        .site(name)
                        .at(record.dim_lines[&dim])
                        .fail();
                }
            };
        }
        if let Some(&dim) = open.iter().find(|dim| known[dim] > LARGEST_SIZE) {
            let message = format!(
                "a dimension has at most {LARGEST_SIZE} positions, not {}; use minibatches",
                known[&dim]
            );
            return new_error(ErrorKind::TooLarge, message)
                .site(graph.dim_name(dim))
                .at(record.dim_lines[&dim])
                .fail();
        }
        Ok(Sizes::new(graph, |dim| known[&dim]))
    }
}
