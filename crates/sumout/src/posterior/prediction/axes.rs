//! Lays new data out beside the fitted ones: for each dimension, its size and which position each
//! new element takes.
//!
//! ```text
//! fitted labels   [a, b]
//! new labels      [c, a]
//! axis            [a, b, c], of which 2 are known; the new elements are at [2, 0]
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexSet;
use sumout_ir::{DimId, Dims};
use sumout_model::record::SparseInput;
use sumout_model::{Result, Warning, WarningKind, new_warning};
use sumout_objective::forward::Changes;

use super::completing::Completed;
use super::request::Request;
use crate::posterior::positions::Positions;

/// Decimal labels are not evenly spaced once they are rounded to binary.
const SPACING_TOLERANCE: f64 = 1e-6;

/// One root dimension of the new data and the fitted ones together.
pub struct Axis {
    pub size: usize,
    /// How many of its positions, from the first on, are the fitted ones: all of those, or none.
    pub known: usize,
    /// The position of each element that the new data list along it.
    pub given: Positions,
    /// The positions of further elements, which only an index of the new data names.
    unlisted: Vec<usize>,
    pub labels: Option<Arc<[String]>>,
}

impl Axis {
    /// One whose elements are all new.
    fn renewed(size: usize, labels: Option<Arc<[String]>>) -> Self {
        Self {
            size,
            known: 0,
            given: Positions::Consecutive(0..size),
            unlisted: Vec::new(),
            labels,
        }
    }

    /// One that starts with the `known` elements, and whose positions are the new data's own.
    fn by_position(known: usize, size: usize) -> Self {
        Self { known, ..Self::renewed(size, None) }
    }

    /// One with the `fitted` labels, and then those of `listed` and `unlisted` that are unseen.
    fn by_label(fitted: &[String], listed: &[String], unlisted: &[String]) -> Self {
        let mut all: IndexSet<&String> = fitted.iter().collect();
        let given = listed.iter().map(|label| all.insert_full(label).0).collect();
        let given = Positions::Listed(given);
        let unlisted = unlisted.iter().map(|label| all.insert_full(label).0).collect();
        let labels = Some(all.iter().map(|&label| label.clone()).collect());
        Self { size: all.len(), known: fitted.len(), given, unlisted, labels }
    }

    /// Whether the new data list all its positions, in order.
    pub fn is_all_given(&self) -> bool {
        self.given.are(0..self.size)
    }

    /// Whether the new data list only elements that come after the fitted ones.
    pub fn is_appended(&self) -> bool {
        self.known > 0 && self.given.are(self.known..self.size)
    }

    /// The position that an `index` of the new data stands for.
    pub fn position_of(&self, index: usize) -> usize {
        match index.checked_sub(self.given.len()) {
            Some(beyond) => self.unlisted[beyond],
            None => self.given.at(index),
        }
    }

    fn unseen_labels(&self) -> &[String] {
        self.labels.as_ref().map_or(&[], |labels| &labels[self.known..])
    }
}

/// The axis of each root dimension.
pub struct Layout {
    pub axes: BTreeMap<DimId, Axis>,
    pub changes: Changes,
}

/// What the new data alone have along a dimension.
pub struct NewElements<'a> {
    pub size: usize,
    pub labels: Option<&'a Arc<[String]>>,
}

impl Request<'_> {
    /// Lays out the `completed` data, which have the elements `along` each dimension.
    pub fn layout<'a>(
        &self,
        completed: &Completed,
        along: impl Fn(DimId) -> NewElements<'a>,
    ) -> Result<Layout> {
        let rows = self.row_dims();
        let mut axes = BTreeMap::new();
        let mut changes = Changes::default();
        // Whether another dimension may change its size depends on which rows are new.
        let others = self.structure.dims().filter(|&dim| !rows.has(dim));
        for dim in rows.iter().copied().chain(others) {
            let matrix = self.structure.record.sparse.iter().find(|own| own.entries == dim);
            let axis = if let Some(matrix) = matrix.filter(|_| self.lists(dim)) {
                let of_rows: &Axis = &axes[&self.structure.graph.root(matrix.rows)];
                self.axis_of_entries(matrix, of_rows, along(dim).size)?
            } else if rows.has(dim) {
                self.axis_of_rows(dim, along(dim))?
            } else {
                self.other_axis(dim, along(dim), completed.unlisted(dim), &changes.renewed)?
            };
            if axis.known == 0 {
                changes.renewed.absorb(&Dims::one(dim));
            } else if axis.size > axis.known {
                changes.extended.absorb(&Dims::one(dim));
            }
            axes.insert(dim, axis);
        }
        Ok(Layout { axes, changes })
    }

    /// The entries of a sparse `matrix` go with its rows: they follow the fitted ones, or replace
    /// them all.
    fn axis_of_entries(&self, matrix: &SparseInput, rows: &Axis, size: usize) -> Result<Axis> {
        if rows.is_all_given() {
            return Ok(Axis::renewed(size, None));
        }
        if !rows.is_appended() {
            let message: String = format!(
                "the sparse matrix `{}` cannot replace some of its fitted rows and keep others; \
                 give it only new rows, or all in their fitted order",
                matrix.name
            );
            return self.refuse(matrix.rows, message);
        }
        let known: usize = self.fitted_sizes[matrix.entries];
        let given = Positions::Consecutive(known..known + size);
        Ok(Axis { given, ..Axis::by_position(known, known + size) })
    }

    fn axis_of_rows(&self, dim: DimId, NewElements { size, labels }: NewElements) -> Result<Axis> {
        let known = self.fitted_sizes[dim];
        let fitted = self.fitted_labels(dim);
        let is_forecast = dim == self.named && self.steps.is_some();
        let follows = is_forecast || self.structure.is_ordered(dim);
        if let Some((fitted, own)) = fitted.zip(labels) {
            let axis = Axis::by_label(fitted, own, &[]);
            let repeated = axis.given.iter().position(|position| position < known);
            if let Some(at) = repeated.filter(|_| is_forecast) {
                let message = format!("`{}` was fitted, and so is no step of the future", own[at]);
                return self.refuse(dim, message);
            }
            if repeated.is_some() && self.structure.observes_vector_along(dim) {
                return self.refuse(
                    dim,
                    "an observed vector lies along it, so list only labels that were not fitted",
                );
            }
            if follows || repeated.is_some() {
                self.check_unseen(dim, axis.unseen_labels())?;
                return Ok(axis);
            }
        }
        if !follows {
            return Ok(Axis::renewed(size, labels.cloned()));
        }
        self.structure.check_can_grow(dim)?;
        // Labels are for all of a dimension or for none of it.
        let old = |at: usize| fitted.map_or_else(|| at.to_string(), |own| own[at].clone());
        let new = |at: usize| labels.map_or_else(|| format!("+{}", at + 1), |own| own[at].clone());
        let has_labels = fitted.is_some() || labels.is_some();
        Ok(Axis {
            size: known + size,
            known,
            given: Positions::Consecutive(known..known + size),
            unlisted: Vec::new(),
            labels: has_labels.then(|| (0..known).map(old).chain((0..size).map(new)).collect()),
        })
    }

    fn other_axis(
        &self,
        dim: DimId,
        NewElements { size, labels }: NewElements,
        unlisted: &[String],
        renewed: &Dims,
    ) -> Result<Axis> {
        let known = self.fitted_sizes[dim];
        if let Some((fitted, own)) = self.fitted_labels(dim).zip(labels) {
            let axis = Axis::by_label(fitted, own, unlisted);
            self.check_unseen(dim, axis.unseen_labels())?;
            return Ok(axis);
        }
        if labels.is_none() && size == known {
            return Ok(Axis::by_position(known, size));
        }
        let holds_groups = self.structure.is_range(dim) && self.structure.takes_unseen(dim);
        if labels.is_none() && size > known && holds_groups {
            self.structure.check_can_grow(dim)?;
            return Ok(Axis::by_position(known, size));
        }
        let blocker = self.structure.fitted_along(dim, renewed);
        if blocker.is_none() && !renewed.is_empty() {
            return Ok(Axis::renewed(size, labels.cloned()));
        }
        let whose = blocker.map_or(String::new(), |name| format!(" of `{name}`"));
        let message = match labels {
            Some(_) => format!(
                "the new data label it, but the fitted elements{whose} have no labels to match; \
                 label both, or neither"
            ),
            None => format!(
                "the new data have {size} elements along it, which cannot be matched to the \
                 {known} fitted ones{whose}; give as many, or label both"
            ),
        };
        self.refuse(dim, message)
    }

    /// What there is to doubt in the way that `axes` match the new data to the fitted ones.
    pub fn doubts(&self, axes: &BTreeMap<DimId, Axis>) -> Vec<Warning> {
        let mut doubts = Vec::new();
        for (&dim, axis) in axes.iter().filter(|(_, axis)| axis.known > 0) {
            let Some(labels) = &axis.labels else { continue };
            let (fitted, unseen) = labels.split_at(axis.known);
            if let Some([label, near]) = first_lookalike(fitted, unseen) {
                let message =
                    format!("`{label}` is taken to be unseen, though `{near}` was fitted");
                doubts.push(new_warning(WarningKind::Ambiguous, self.name(dim), message));
            }
            if let Some(label) = unseen.first().filter(|_| self.structure.graph.is_local(&[dim])) {
                let message = format!(
                    "it is sharded, and `{label}` is taken to be unseen, though another rank may \
                     have fitted it; ask the rank whose `labels` have it"
                );
                doubts.push(new_warning(WarningKind::Ambiguous, self.name(dim), message));
            }
            let has_unstated_order = self.stated_labels(dim).is_none();
            let is_ordered = !unseen.is_empty()
                && self.labels_in_indices(dim).is_some()
                && self.structure.is_ordered(dim);
            if is_ordered
                && let Some([before, label]) = first_leap(fitted, unseen, has_unstated_order)
            {
                let message = format!(
                    "`{label}` is taken to be the step right after `{before}`; list every new step \
                     in order with `Data::labels`"
                );
                doubts.push(new_warning(WarningKind::AssumedOrder, self.name(dim), message));
            } else if has_unstated_order && self.lists(dim) && dim != self.named {
                let message = "the new data are taken to list its labels in the fitted order; \
                               state them with `Data::labels`";
                doubts.push(new_warning(WarningKind::AssumedOrder, self.name(dim), message));
            }
        }
        doubts
    }
}

/// One of `unseen`, with one of `fitted` that differs from it only in letter case or outer spaces.
fn first_lookalike<'a>(fitted: &'a [String], unseen: &'a [String]) -> Option<[&'a String; 2]> {
    let plain = |label: &String| label.trim().to_lowercase();
    let unseen: BTreeMap<String, &String> = unseen.iter().map(|own| (plain(own), own)).collect();
    if unseen.is_empty() {
        return None;
    }
    fitted.iter().find_map(|own| Some([*unseen.get(&plain(own))?, own]))
}

/// The first of the `unseen` steps that may not come right after the one before it, with that one.
/// Numbers must go on as the `fitted` ones end, and other labels must be in a stated order.
fn first_leap<'a>(
    fitted: &'a [String],
    unseen: &'a [String],
    has_unstated_order: bool,
) -> Option<[&'a String; 2]> {
    let labels: Vec<&String> =
        fitted[fitted.len().saturating_sub(2)..].iter().chain(unseen).collect();
    let first = labels.len() - unseen.len();
    let numbers: Option<Vec<f64>> = labels.iter().map(|label| label.trim().parse().ok()).collect();
    let at = match numbers {
        Some(numbers) => {
            let spacing = numbers[1] - numbers[0];
            let leaps = |&at: &usize| {
                (numbers[at] - numbers[at - 1] - spacing).abs() > SPACING_TOLERANCE * spacing.abs()
            };
            (first..numbers.len()).find(leaps)?
        }
        None => Some(first).filter(|_| has_unstated_order)?,
    };
    Some([labels[at - 1], labels[at]])
}
