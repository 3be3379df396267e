//! Doubts about labels whose order the data leave unsaid, although something is matched to it.

use sumout_ir::{DimId, Sizes};

use super::needs::Needs;
use crate::labels::Labels;
use crate::recorded::Input;
use crate::usage::Usage;
use crate::wording::quoted;
use crate::{ErrorKind, Outline, Result, Warning, WarningKind, new_warning};

impl Needs<'_, '_> {
    /// Checks each dimension whose labels come from a column of them.
    pub(super) fn check_order(
        &self,
        outline: &Outline,
        sizes: &Sizes,
        labels: &Labels,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        let graph = &self.record.graph;
        let coded = self.record.inputs.iter().filter(|input| self.is_coded(input, outline));
        let mut dims: Vec<DimId> =
            coded.filter_map(|input| Some(graph.root(input.range?))).collect();
        dims.sort_unstable();
        dims.dedup();
        for dim in dims.into_iter().filter(|&dim| !self.has_stated_labels(dim, outline)) {
            let name = graph.dim_name(dim);
            let own = &labels[name];
            let is_new = !outline.known.contains_key(name);
            let doubt = if is_new && own.len() < sizes[dim] && self.is_ordinal(dim) {
                Some(self.missing_categories(dim, own, sizes[dim])?)
            } else if sizes[dim] > 1 {
                self.matched_by_position(dim, outline, own)
            } else {
                None
            };
            if let Some(doubt) = doubt {
                let listed = quoted(own.iter().map(String::as_str));
                let message = format!(
                    "{doubt} is assumed to follow the order {listed}; state the order with \
                     `.labels({name:?}, [..])`"
                );
                warnings.push(new_warning(WarningKind::AssumedOrder, name, message));
            }
        }
        Ok(())
    }

    fn is_coded(&self, input: &Input, outline: &Outline) -> bool {
        outline.coded.contains_key(self.name(input))
    }

    fn is_ordinal(&self, dim: DimId) -> bool {
        Usage::of(self.record, dim).is_ordinal
    }

    /// Ordered categories that no row has are taken to be the last, unless the labels show a gap.
    fn missing_categories(&self, dim: DimId, labels: &[String], size: usize) -> Result<String> {
        let numbers: Vec<f64> =
            labels.iter().filter_map(|label| label.trim().parse().ok()).collect();
        let starts_low = numbers.first().is_some_and(|&first| first == 0.0 || first == 1.0);
        if starts_low && numbers.is_sorted_by(|low, high| high - low == 1.0) {
            return Ok(format!("the lower end of its {size} categories"));
        }
        let name = self.record.graph.dim_name(dim);
        let message = format!(
            "it has {size} ordered categories, but the data have only {}; list them all with \
             `.labels({name:?}, [..])`",
            quoted(labels.iter().map(String::as_str))
        );
        self.record.dim_error(dim, ErrorKind::InvalidInput, message).fail()
    }

    /// Something that meets the `labels` of `dim` by position alone, in words.
    fn matched_by_position(
        &self,
        dim: DimId,
        outline: &Outline,
        labels: &[String],
    ) -> Option<String> {
        let graph = &self.record.graph;
        let is_new = !outline.known.contains_key(graph.dim_name(dim));
        if is_new && self.previous.is_some() && self.record.is_fitted_along(dim) {
            return Some("what was fitted along it without labels".into());
        }
        let inputs = || self.record.inputs.iter().filter(|input| input.constant.is_none());
        // A column that names each position in turn states their order.
        let lists_labels = |input: &Input| {
            self.lies_along(input, dim)
                && outline.lengths.get(self.name(input)) == Some(&labels.len())
                && outline.coded.get(self.name(input)).is_some_and(|own| **own == *labels)
        };
        if inputs().any(lists_labels) {
            return None;
        }
        let is_by_position = |input: &&Input| {
            let is_plain_index = input.range.is_some_and(|range| graph.root(range) == dim)
                && !self.is_coded(input, outline);
            let has_no_labels =
                self.is_given(input, outline) || (is_new && (self.is_held)(input.id));
            has_no_labels && (is_plain_index || self.lies_along(input, dim))
        };
        inputs().find(is_by_position).map(|input| format!("the input `{}`", self.source(input)))
    }
}
