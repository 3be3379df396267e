//! What all the rows of one input have in common: its labels, and how long its lists get.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use sumout_model::{Column, RowLengths, coded};

use crate::cells::Cells;
use crate::leaves::{Kind, Leaf};
use crate::scalars::Coder;

#[derive(Debug)]
pub struct Extent {
    /// The name of the input.
    pub name: String,
    /// What its lists are padded to, outermost first.
    pub widths: Vec<usize>,
    /// If it holds labels, those so far, as they first appear.
    pub labels: Option<IndexSet<String, FxBuildHasher>>,
    /// If it is sparse, the lengths of its rows so far.
    pub lengths: Option<RowLengths>,
    /// Whether its type alone says all of this.
    pub is_known: bool,
}

impl Extent {
    /// That of `leaf` before any row is seen. It may be read `as_labels`, whatever its type.
    pub fn new(name: &str, leaf: &Leaf, as_labels: bool) -> Self {
        let has_labels: bool = match leaf.kind {
            Kind::Label | Kind::Entries { has_labels: true } => true,
            Kind::Length => false,
            _ => as_labels,
        };
        let is_sparse: bool = matches!(leaf.kind, Kind::Entries { .. });
        Self {
            name: name.into(),
            widths: leaf.lists().map(|fixed| fixed.unwrap_or(0)).collect(),
            labels: has_labels.then(IndexSet::default),
            lengths: is_sparse.then(RowLengths::default),
            is_known: !has_labels && !is_sparse && leaf.lists().all(|fixed| fixed.is_some()),
        }
    }

    /// Takes note of the cells that `open` gives, which may have new labels.
    pub fn widen(&mut self, open: impl FnOnce(Option<Coder>) -> Cells) -> Cells {
        let cells: Cells = match &mut self.labels {
            Some(labels) => open(Some(&mut |label: &str| {
                labels.get_index_of(label).unwrap_or_else(|| labels.insert_full(label.into()).0)
                    as f64
            })),
            None => open(None),
        };
        for (width, own) in self.widths.iter_mut().zip(cells.widths()) {
            *width = own.max(*width);
        }
        if let Some(lengths) = &mut self.lengths {
            (0..cells.rows).for_each(|row| lengths.add(cells.entries(row).len()));
        }
        cells
    }

    /// The cells that `open` gives, unless they have a label or a list that it does not cover.
    pub fn within(&self, open: impl FnOnce(Option<Coder>) -> Cells) -> Option<Cells> {
        let mut is_covered: bool = true;
        let cells: Cells = match &self.labels {
            Some(labels) => open(Some(&mut |label: &str| {
                let code: Option<usize> = labels.get_index_of(label);
                is_covered &= code.is_some();
                code.map_or(f64::NAN, |code| code as f64)
            })),
            None => open(None),
        };
        is_covered &= self.widths.iter().zip(cells.widths()).all(|(&width, own)| own <= width);
        is_covered.then_some(cells)
    }

    /// The numbers in a padded row.
    pub fn width(&self) -> usize {
        self.widths.iter().copied().fold(1, usize::saturating_mul)
    }

    /// The shape of so many padded `rows`.
    pub fn shape(&self, rows: usize) -> Vec<usize> {
        [&[rows], &self.widths[..]].concat()
    }

    /// Its labels, as data hold them.
    pub fn listed(&self) -> Option<Arc<[String]>> {
        Some(self.labels.as_ref()?.iter().cloned().collect())
    }
}

/// `codes` with their `labels`, if they have any.
pub fn labelled(
    codes: impl Into<Column<'static>>,
    labels: Option<Arc<[String]>>,
) -> Column<'static> {
    match labels {
        Some(labels) => coded(codes, labels),
        None => codes.into(),
    }
}
