//! Works out the sizes that a model leaves to its data. A size comes from the first of these that
//! gives it: the user, the shape of an array, the size that it is derived from, the length of an
//! input, the dimension's labels, and the previous size.
//!
//! ```text
//! before   y over (rows ..) has 3 elements; x over (rows .., features ..) has 6
//! after    rows = 3 from y, and then features = 2 from x
//! ```

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Extent, Part, Sizes};

use super::needs::Needs;
use crate::dim::LARGEST_SIZE;
use crate::labels::{self, Labels};
use crate::outline::implied_size;
use crate::recorded::{Input, Record, SparseBatch, SparseInput};
use crate::{ErrorKind, NewError, Outline, Result};

/// The sizes found so far, by root dimension.
type Known = FxHashMap<DimId, usize>;

/// The sizes that `outline` implies, whatever inputs it lacks. A dimension that it leaves open is
/// an error, unless there are `previous` sizes by name: then it has its size there, or else 0.
pub fn sizes(
    record: &Record,
    outline: &Outline,
    previous: Option<&FxHashMap<String, usize>>,
) -> Result<Sizes> {
    let graph = &record.graph;
    let previous = previous.map(|by_name| {
        Sizes::new(graph, |dim| by_name.get(graph.dim_name(dim)).copied().unwrap_or(0))
    });
    let needs = Needs::holding_nothing(record, &|_| false, previous.as_ref());
    needs.check_forms(outline)?;
    let labels = labels::settle(record, outline)?;
    needs.sizes(outline, &labels)
}

impl Needs<'_, '_> {
    pub(super) fn sizes(&self, outline: &Outline, labels: &Labels) -> Result<Sizes> {
        let graph = &self.record.graph;
        let open: Vec<DimId> =
            graph.dim_ids().filter(|&dim| graph.extent(dim) == Extent::Runtime).collect();
        let mut known = self.stated_sizes(outline)?;
        if let Some((batch, (_, rows))) = self.record.streamed.zip(outline.streamed.as_ref()) {
            known.insert(self.record.subsamples[&batch].full, *rows);
        }
        // These follow from the others, below.
        known.extend(self.record.sparse_batches.iter().map(|own| (own.entries, 0)));
        let shared: Vec<(DimId, usize)> = self.shared_batches(outline, &known);
        known.extend(shared.iter().copied());
        let stated: Known = known.clone();
        for (_, Part { whole, before, numbered }) in graph.parts() {
            known.extend([whole, before, numbered].map(|dim| (dim, 0)));
        }
        // Each size that is found may imply others.
        loop {
            while let Some((dim, size)) =
                self.derived_size(&known).or_else(|| self.size_from_length(outline, &known))
            {
                known.insert(dim, size);
            }
            let mut unknown: Vec<DimId> =
                open.iter().copied().filter(|dim| !known.contains_key(dim)).collect();
            // A derived size waits for its source, which is among the others.
            unknown.retain(|&dim| self.record.derived_sizes.iter().all(|&(own, _)| own != dim));
            let Some(&first) = unknown.first() else { break };
            let found = self
                .size_from_labels(labels, &unknown)
                .or_else(|| self.size_from_before(outline, &unknown));
            let Some((dim, size)) = found else { return self.unsettled(first, outline).fail() };
            known.insert(dim, size);
        }
        self.place_parts(&stated, &mut known);
        for &(batch, wanted) in &shared {
            let rows: DimId = self.record.subsamples[&batch].full;
            let all: usize = known[&graph.whole(rows)].max(known[&rows]).max(1);
            known.insert(batch, wanted.saturating_mul(known[&rows]).div_ceil(all));
        }
        self.place_parts(&stated, &mut known);
        let others = Sizes::new(graph, |dim| known[&dim]);
        for own in &self.record.sparse_batches {
            known.insert(own.entries, self.most_entries(own, outline, &others));
        }
        if let Some(&dim) = open.iter().find(|dim| known[dim] > LARGEST_SIZE) {
            let size = known[&dim];
            let message = format!(
                "a dimension has at most {LARGEST_SIZE} positions, not {size}; use minibatches"
            );
            return self.record.dim_error(dim, ErrorKind::TooLarge, message).fail();
        }
        Ok(Sizes::new(graph, |dim| known[&dim]))
    }

    /// The minibatches that the ranks share out by their rows, each with the size of all shares. One
    /// that has inputs of its own takes its size from those.
    fn shared_batches(&self, outline: &Outline, stated: &Known) -> Vec<(DimId, usize)> {
        let Record { graph, inputs, subsamples, shared_batches, streamed, .. } = self.record;
        let is_drawn = |&batch: &DimId| {
            let has_rows = |input: &Input| {
                let is_its_own: bool = graph.input(input.id).node == subsamples[&batch].indices;
                self.lies_along(input, batch) && (!is_its_own || self.is_given(input, outline))
            };
            graph.is_local(&[batch]) && Some(batch) != *streamed && !inputs.iter().any(has_rows)
        };
        let wanted =
            |batch: DimId| Some((batch, *shared_batches.get(&batch).or(stated.get(&batch))?));
        subsamples.keys().copied().filter(is_drawn).filter_map(wanted).collect()
    }

    /// Where this rank's part of each sharded dimension lies. Only the ranks together can state
    /// that. Otherwise it lies as before, or is the whole.
    fn place_parts(&self, stated: &Known, known: &mut Known) {
        for (dim, Part { whole, before, numbered }) in self.record.graph.parts() {
            let given =
                |dim: DimId| stated.get(&dim).copied().or(self.previous.map(|own| own[dim]));
            let all: usize = given(whole).unwrap_or(known[&dim]);
            let earlier: usize = given(before).unwrap_or(0);
            known.extend([
                (whole, all),
                (before, earlier),
                (numbered, all.max(earlier + known[&dim])),
            ]);
        }
    }

    /// The room that a minibatch needs for the entries of a sparse matrix. Where only sizes are
    /// known, its rows are taken to be alike.
    fn most_entries(&self, own: &SparseBatch, outline: &Outline, sizes: &Sizes) -> usize {
        let SparseInput { name, rows, entries, .. } = &self.record.sparse[own.matrix];
        match outline.row_lengths.get(&**name) {
            Some(lengths) => lengths.most_entries(sizes[own.batch]),
            None => sizes[*entries].div_ceil(sizes[*rows].max(1)).saturating_mul(sizes[own.batch]),
        }
    }

    /// The sizes that the user gives, and those in the shapes of arrays.
    fn stated_sizes(&self, outline: &Outline) -> Result<Known> {
        let graph = &self.record.graph;
        let mut known = Known::default();
        let mut given: Vec<(&String, &usize)> = outline.sizes.iter().collect();
        given.sort_unstable();
        for (name, &size) in given {
            let dim = labels::dim_called(self.record, name)?;
            let first_given = *known.entry(graph.root(dim)).or_insert(size);
            let settled = graph.fixed_size(dim).unwrap_or(first_given);
            if settled != size {
                let message = format!(
                    "its size is given as {size}, but is already {settled}; declare it with `..` \
                     to let the data choose"
                );
                return self.record.dim_error(dim, ErrorKind::InvalidInput, message).fail();
            }
        }
        for input in self.record.inputs.iter().filter(|input| input.constant.is_none()) {
            for (dim, size) in outline.axes(graph, self.name(input), &graph.input(input.id).order) {
                known.entry(dim).or_insert(size);
            }
        }
        Ok(known)
    }

    /// A size that is not yet `known`, and follows from one that is.
    fn derived_size(&self, known: &Known) -> Option<(DimId, usize)> {
        let mut open = self.record.derived_sizes.iter().filter(|(dim, _)| !known.contains_key(dim));
        let size_of = |dim: DimId| self.record.graph.fixed_size(dim).or(known.get(&dim).copied());
        open.find_map(|&(dim, derived)| Some((dim, derived.given(size_of(derived.source)?))))
    }

    /// How many elements `input` is given, if any.
    fn length(&self, input: &Input, outline: &Outline) -> Option<usize> {
        match &input.constant {
            Some(elements) => Some(elements.len()),
            None => outline.lengths.get(self.source(input)).copied(),
        }
    }

    /// A size that follows from the length of an input whose other sizes are known.
    fn size_from_length(&self, outline: &Outline, known: &Known) -> Option<(DimId, usize)> {
        let graph = &self.record.graph;
        self.record.inputs.iter().find_map(|input| {
            let len = self.length(input, outline)?;
            implied_size(graph, &graph.input(input.id).order, len, known)
        })
    }

    /// The first of `unknown` that has labels, with their count. Labels do not resize what has been
    /// fitted.
    fn size_from_labels(&self, labels: &Labels, unknown: &[DimId]) -> Option<(DimId, usize)> {
        let may_change =
            |&dim: &DimId| self.previous.is_none() || !self.record.is_fitted_along(dim);
        unknown.iter().copied().filter(may_change).find_map(|dim| {
            let own = labels.get(self.record.graph.dim_name(dim))?;
            Some((dim, own.len()))
        })
    }

    /// The first of `unknown` that keeps its previous size: one that a parameter lies along, or
    /// that none of the given inputs does.
    fn size_from_before(&self, outline: &Outline, unknown: &[DimId]) -> Option<(DimId, usize)> {
        let graph = &self.record.graph;
        let previous = self.previous?;
        let is_in_given_input = |dim: DimId| {
            let given =
                self.record.inputs.iter().filter(|input| self.length(input, outline).is_some());
            given.flat_map(|input| &graph.input(input.id).order).any(|&own| graph.root(own) == dim)
        };
        let stays = |&dim: &DimId| self.record.is_fitted_along(dim) || !is_in_given_input(dim);
        let dim = unknown.iter().copied().find(stays)?;
        Some((dim, previous[dim]))
    }

    /// Why `dim` has no size. A missing input is the likeliest cause.
    fn unsettled(&self, dim: DimId, outline: &Outline) -> NewError {
        let is_missing = |input: &&Input| {
            self.length(input, outline).is_none()
                && (self.is_read)(input.id)
                && !(self.is_held)(input.id)
        };
        if let Some(input) = self.record.inputs.iter().find(is_missing) {
            return self.missing(input, outline);
        }
        let name = self.record.graph.dim_name(dim);
        let is_range: bool = self.record.inputs.iter().any(|input| input.range == Some(dim));
        let other_fix: &str = if is_range { ", or read its indices as labels" } else { "" };
        let message = format!(
            "the data do not settle the size of this dimension; give it with \
             `.size({name:?}, n)`{other_fix}"
        );
        self.record.dim_error(dim, ErrorKind::MissingInput, message)
    }
}
