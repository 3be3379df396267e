//! What becomes of an input that new data leave out. It stays, follows its labels to their new
//! positions, or is stale and must be dropped.
//!
//! ```text
//! before   groups = [a, b]    dose = [1, 2]    group = [0, 0, 1]
//! after    groups = [b, a]    dose = [2, 1]    group = [1, 1, 0]
//! ```

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Sizes};

use super::needs::Needs;
use crate::labels::{Axis, Labels, not_one_of, overlap, positions, rearranged};
use crate::recorded::Input;
use crate::usage::Usage;
use crate::{ErrorKind, Outline, Result, Warning, WarningKind, new_warning};

/// The state of an input under new sizes and labels.
pub(super) enum Held {
    /// It stands as it is.
    Current,
    /// These are its elements now.
    Moved(Vec<f64>),
    /// It has no elements that could be used.
    Stale,
}

/// The sizes and labels before and after new data.
pub(super) struct Change<'a> {
    pub outline: &'a Outline,
    pub previous: &'a Sizes,
    pub sizes: &'a Sizes,
    pub labels: &'a Labels,
}

impl Change<'_> {
    /// The old and the new labels of the dimension `name`, if it has both and they differ.
    fn relabelling(&self, name: &str) -> Option<[&Arc<[String]>; 2]> {
        let known = self.outline.known.get(name)?;
        let now = self.labels.get(name)?;
        (!Arc::ptr_eq(known, now) && known != now).then_some([known, now])
    }
}

impl Needs<'_, '_> {
    /// Adds to `labels` those of before on which the new data are silent, unless the data replace
    /// all that they named.
    pub(super) fn keep_labels(&self, outline: &Outline, sizes: &Sizes, labels: &mut Labels) {
        let graph = &self.record.graph;
        let Some(previous) = self.previous else { return };
        for dim in graph.dim_ids() {
            let name = graph.dim_name(dim);
            if let Some(known) = outline.known.get(name)
                && !labels.contains_key(name)
                && sizes[dim] == previous[dim]
                && !self.is_replaced(graph.root(dim), outline)
            {
                labels.insert(name.into(), known.clone());
            }
        }
    }

    /// Whether the root dimension `dim` now stands for other things than before.
    fn is_replaced(&self, dim: DimId, outline: &Outline) -> bool {
        let graph = &self.record.graph;
        let mut is_given = false;
        for input in self.record.inputs.iter().filter(|input| input.constant.is_none()) {
            let is_along = self.lies_along(input, dim);
            let is_index = input.range.is_some_and(|range| graph.root(range) == dim);
            if self.is_given(input, outline) {
                is_given |= is_along || is_index;
            } else if (is_along || is_index) && (self.is_held)(input.id) {
                return false;
            }
        }
        if !is_given {
            return false;
        }
        let usage = Usage::of(self.record, dim);
        let is_indexed = |input: &Input| input.range.is_some_and(|range| graph.root(range) == dim);
        let has_categories = usage.has_values || self.record.inputs.iter().any(is_indexed);
        !(usage.pins_labels() && has_categories)
    }

    /// What `change` does to `input`, which the new data leave out.
    pub(super) fn held(
        &self,
        input: &Input,
        change: &Change,
        warnings: &mut Vec<Warning>,
    ) -> Result<Held> {
        let graph = &self.record.graph;
        if !(self.is_held)(input.id) {
            return Ok(Held::Stale);
        }
        let order = &graph.input(input.id).order;
        let mut moves = Vec::new();
        for &dim in order {
            let sources = self.sources_along(input, dim, change, warnings)?;
            let size = sources.as_ref().map_or(change.previous[dim], Vec::len);
            if size != change.sizes[dim] {
                return Ok(Held::Stale);
            }
            moves.push(sources);
        }

        let mut held = Held::Current;
        if moves.iter().any(Option::is_some) {
            let axis = |(&dim, sources): (&DimId, Option<Vec<usize>>)| {
                let size = change.previous[dim];
                sources.map_or_else(|| Axis::unchanged(size), |sources| Axis { size, sources })
            };
            let axes: Vec<Axis> = order.iter().zip(moves).map(axis).collect();
            held = Held::Moved(rearranged(&(self.read_held)(input.id), &axes));
        }
        Ok(match input.range {
            Some(range) => self.renumbered(input, range, change, held),
            None => held,
        })
    }

    /// If the labels of `dim` have changed, the old position of each. It is empty if some label has
    /// none, and the input can be done without.
    fn sources_along(
        &self,
        input: &Input,
        dim: DimId,
        change: &Change,
        warnings: &mut Vec<Warning>,
    ) -> Result<Option<Vec<usize>>> {
        let graph = &self.record.graph;
        let name = graph.dim_name(dim);
        let Some([known, now]) = change.relabelling(name) else { return Ok(None) };
        let label = match positions(now, known) {
            // Labels may outnumber the positions that the input had.
            Ok(sources) if sources.iter().all(|&at| at < change.previous[dim]) => {
                return Ok(Some(sources));
            }
            Ok(_) => return Ok(Some(Vec::new())),
            Err(label) => label,
        };
        let is_renamed = self.has_stated_labels(graph.root(dim), change.outline)
            && change.sizes[dim] == change.previous[dim]
            && !overlap(now.iter(), known);
        if is_renamed {
            let message = format!(
                "it is kept by position, although all the labels of `{name}` are new; if its \
                 elements belong to the old ones, give it again"
            );
            warnings.push(new_warning(WarningKind::AssumedOrder, self.source(input), message));
            return Ok(None);
        }
        if !(self.is_read)(input.id) {
            return Ok(Some(Vec::new()));
        }
        let message = format!(
            "{}, so this input has no element for it; correct the label, or give the input again \
             with `.labels({name:?}, [..])`",
            not_one_of(label, name, known)
        );
        self.error(input, ErrorKind::MissingInput, message).fail()
    }

    /// `held`, which are indices into `range`, with each pointing at the label that it did before.
    fn renumbered(&self, input: &Input, range: DimId, change: &Change, held: Held) -> Held {
        let name = self.record.graph.dim_name(range);
        let Some([known, now]) = change.relabelling(name) else {
            let is_newly_labelled =
                change.labels.contains_key(name) && !change.outline.known.contains_key(name);
            let has_shrunk = change.sizes[range] < change.previous[range];
            return if is_newly_labelled || has_shrunk { Held::Stale } else { held };
        };
        let new_positions: FxHashMap<&String, usize> = now.iter().zip(0..).collect();
        let follow = |index: f64| {
            let &position = new_positions.get(known.get(index as usize)?)?;
            (position < change.sizes[range]).then_some(position as f64)
        };
        let indices = match held {
            Held::Moved(indices) => indices,
            _ => (self.read_held)(input.id),
        };
        indices.into_iter().map(follow).collect::<Option<_>>().map_or(Held::Stale, Held::Moved)
    }
}
