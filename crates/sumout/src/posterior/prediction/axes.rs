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
use sumout_ir::{DimId, Dims, Sizes};
use sumout_model::bind::{self, Binding, Needs};
use sumout_model::labels::Labels;
use sumout_model::record::{Input, Record, quoted};
use sumout_model::{
    Data, ErrorKind, Outline, Result, Warning, WarningKind, nearest_hint, new_error, new_warning,
    present_in,
};
use sumout_objective::forward::Changes;

use super::structure::Structure;
use crate::posterior::positions::Positions;

/// One root dimension of the new data and the fitted ones together.
pub struct Axis {
    pub size: usize,
    /// How many of its positions, from the first on, are the fitted ones: all of those, or none.
    pub known: usize,
    /// The position of each element that the new data list along it.
    pub given: Positions,
    pub labels: Option<Arc<[String]>>,
}

impl Axis {
    /// One whose elements are all new.
    fn renewed(size: usize, labels: Option<Arc<[String]>>) -> Self {
        Self { size, known: 0, given: Positions::Consecutive(0..size), labels }
    }

    /// One that starts with the `known` elements, and whose positions are the new data's own.
    fn by_position(known: usize, size: usize) -> Self {
        Self { known, ..Self::renewed(size, None) }
    }

    /// Whether the new data list all its positions, in order.
    pub fn is_all_given(&self) -> bool {
        self.given.iter().eq(0..self.size)
    }
}

/// What is asked for.
pub struct Request<'a> {
    pub structure: Structure<'a>,
    /// The dimension that has the new rows or steps.
    pub named: DimId,
    /// How many steps a forecast has.
    pub steps: Option<usize>,
    pub fitted_sizes: &'a Sizes,
    pub fitted_labels: &'a Labels,
    pub data: &'a Data<'a>,
}

/// New data, checked and laid out.
pub struct Layout<'a> {
    pub axes: BTreeMap<DimId, Axis>,
    pub changes: Changes,
    /// The inputs that the new data give, over their own positions.
    pub binding: Binding<'a>,
}

/// The model's inputs with nothing fitted, to check new data against.
pub fn bare_record(structure: Structure) -> Record {
    let mut bare = Record::default();
    bare.graph = structure.record.graph.clone();
    bare.dim_lines.clone_from(&structure.record.dim_lines);
    bare.inputs = structure.inputs().filter(|input| input.constant.is_none()).cloned().collect();
    bare
}

impl Request<'_> {
    fn name(&self, dim: DimId) -> &str {
        self.structure.graph.dim_name(dim)
    }

    fn source(&self, input: &Input) -> &str {
        let name = &self.structure.graph.input(input.id).name;
        present_in(name).unwrap_or(name)
    }

    fn given_inputs(&self) -> impl Iterator<Item = &Input> {
        let is_given = |input: &&Input| self.data.get(self.source(input)).is_some();
        self.structure.inputs().filter(|input| input.constant.is_none()).filter(is_given)
    }

    fn dims_of(&self, input: &Input) -> Dims {
        self.structure.roots(&self.structure.graph.input(input.id).order)
    }

    /// Whether the new data have an input along `dim`.
    fn lists(&self, dim: DimId) -> bool {
        self.given_inputs().any(|input| self.dims_of(input).has(dim))
    }

    /// What the new data state for `dim` or an alias of it, in a table by name.
    fn stated<T>(&self, dim: DimId, look_up: impl Fn(&str) -> Option<T>) -> Option<T> {
        let graph = &self.structure.record.graph;
        let mut aliases = graph.dim_ids().filter(|&own| graph.root(own) == dim);
        aliases.find_map(|own| look_up(graph.dim_name(own)))
    }

    fn stated_labels(&self, dim: DimId) -> Option<Arc<[String]>> {
        self.stated(dim, |name| Outline::of(self.data).labels.get(name).cloned())
    }

    /// The labels that the new data have for `dim`: those that they state, or else those of their
    /// inputs as they first appear.
    fn new_labels(&self, dim: DimId) -> Option<Arc<[String]>> {
        let ranges_over =
            |input: &&Input| input.range.is_some_and(|own| self.structure.graph.root(own) == dim);
        let coded = &Outline::of(self.data).coded;
        let columns = self.given_inputs().filter(ranges_over);
        let codes: Vec<_> = columns.filter_map(|input| coded.get(self.source(input))).collect();
        let distinct: IndexSet<&String> = codes.iter().flat_map(|own| own.iter()).collect();
        let appearing = (!codes.is_empty()).then(|| distinct.into_iter().cloned().collect());
        self.stated_labels(dim).or(appearing)
    }

    /// Refuses an input that the model does not have, if it looks like one that is left out.
    pub fn check_names(&self) -> Result<()> {
        let inputs = || self.structure.inputs().filter(|input| input.constant.is_none());
        let mut names: Vec<&String> = Outline::of(self.data).lengths.keys().collect();
        names.sort_unstable();
        for name in names.into_iter().filter(|name| inputs().all(|own| self.source(own) != *name)) {
            let omitted =
                || inputs().map(|own| self.source(own)).filter(|own| self.data.get(own).is_none());
            let hint = nearest_hint(name, omitted());
            if !hint.is_empty() || self.given_inputs().next().is_none() {
                let known: IndexSet<&str> = inputs().map(|own| self.source(own)).collect();
                let message =
                    format!("no input has this name{hint}; the names are {}", quoted(known));
                return new_error(ErrorKind::UnknownName, message).site(name).fail();
            }
        }
        Ok(())
    }

    /// The dimensions whose elements in the new data are new rows, unless their labels say otherwise.
    fn row_dims(&self) -> Dims {
        let mut rows = Dims::one(self.named);
        for input in self.given_inputs() {
            let dims = self.dims_of(input);
            let range = input.range.map(|range| self.structure.graph.root(range));
            let holds_rows = |&dim: &DimId| {
                range == Some(self.named) || self.structure.holds_other_rows(dim, self.named)
            };
            rows.absorb(&dims.iter().copied().filter(holds_rows).collect());
        }
        rows
    }

    /// The new data, with the labels and sizes that they leave to the fit.
    pub fn completed<'d>(&self, data: &Data<'d>, bare: &Record) -> Result<Data<'d>> {
        let mut data = data.clone();
        if let Some(steps) = self.steps {
            data = data.size(self.name(self.named), steps);
        }
        let rows = self.row_dims();
        for dim in self.structure.dims().filter(|&dim| !rows.has(dim)) {
            if let (Some(fitted), None) =
                (self.fitted_labels.get(self.name(dim)), self.stated_labels(dim))
            {
                let all = joined(fitted, &self.new_labels(dim).unwrap_or_default());
                self.check_unseen(dim, fitted, &all)?;
                if all.len() > fitted.len() && self.lists(dim) {
                    let message = "the new data have an input along it, and unseen labels; say \
                                   which element is whose with `Data::labels`";
                    return new_error(ErrorKind::InvalidInput, message).site(self.name(dim)).fail();
                }
                data = data.size(self.name(dim), all.len()).labels(self.name(dim), all);
            }
        }
        let has_size = |name: &str| Outline::of(&data).sizes.get(name).copied();
        let is_sized = self.stated(self.named, has_size).is_some();
        if !is_sized && !self.lists(self.named) && self.new_labels(self.named).is_none() {
            let name = self.name(self.named);
            let message = format!(
                "the new data have no input along it; give one, or its size with \
                 `.size({name:?}, n)`"
            );
            return new_error(ErrorKind::MissingInput, message).site(name).fail();
        }
        // Where lengths do not settle the sizes, all but the new rows are as they were fitted.
        if bind::sizes(bare, Outline::of(&data), Some(&self.sizes_by_name())).is_err() {
            for dim in self.structure.dims().filter(|&dim| !rows.has(dim)) {
                let has_size = |name: &str| Outline::of(&data).sizes.get(name).copied();
                if self.stated(dim, has_size).is_none() && self.stated_labels(dim).is_none() {
                    data = data.size(self.name(dim), self.fitted_sizes[dim]);
                }
            }
        }
        Ok(data)
    }

    fn sizes_by_name(&self) -> rustc_hash::FxHashMap<String, usize> {
        self.structure.dims().map(|dim| (self.name(dim).into(), self.fitted_sizes[dim])).collect()
    }

    /// Refuses labels beyond the `fitted` ones, if `dim` has no population to draw them from.
    fn check_unseen(&self, dim: DimId, fitted: &[String], all: &[String]) -> Result<()> {
        let Some(label) = all.get(fitted.len()) else { return Ok(()) };
        if self.structure.is_plate(dim) {
            return self.structure.check_can_grow(dim);
        }
        let known = || fitted.iter().map(String::as_str);
        let message = format!(
            "`{label}`{} is not one of its labels, which are {}; only a plate can have unseen ones",
            nearest_hint(label, known()),
            quoted(known())
        );
        new_error(ErrorKind::InvalidInput, message).site(self.name(dim)).fail()
    }

    /// Checks `data`, which are [completed](Self::completed), and lays them out.
    pub fn layout<'b>(&self, data: &'b Data, bare: &'b Record) -> Result<Layout<'b>> {
        let previous = Some(self.fitted_sizes);
        let binding = Needs::holding_nothing(bare, &|_| false, previous).bind(data)?;
        let rows = self.row_dims();
        let mut axes = BTreeMap::new();
        let mut changes = Changes::default();
        // Whether another dimension may change its size depends on which rows are new.
        let others = self.structure.dims().filter(|&dim| !rows.has(dim));
        for dim in rows.iter().copied().chain(others) {
            let size = binding.sizes[dim];
            let labels = binding.labels.get(self.name(dim)).cloned();
            let axis = if rows.has(dim) {
                self.axis_of_rows(dim, size, labels)?
            } else {
                self.other_axis(dim, size, labels, &changes.renewed)?
            };
            if axis.known == 0 {
                changes.renewed.absorb(&Dims::one(dim));
            } else if axis.size > axis.known {
                changes.extended.absorb(&Dims::one(dim));
            }
            axes.insert(dim, axis);
        }
        Ok(Layout { axes, changes, binding })
    }

    fn axis_of_rows(&self, dim: DimId, size: usize, labels: Option<Arc<[String]>>) -> Result<Axis> {
        let known = self.fitted_sizes[dim];
        let fitted = self.fitted_labels.get(self.name(dim));
        let is_forecast = dim == self.named && self.steps.is_some();
        let follows = is_forecast || self.structure.joins_elements(dim);
        if let Some((fitted, own)) = fitted.zip(labels.as_ref()) {
            let axis = by_label(fitted, own);
            let repeated = axis.given.iter().position(|position| position < known);
            if let Some(at) = repeated.filter(|_| is_forecast) {
                let message = format!("`{}` was fitted, and so is no step of the future", own[at]);
                return new_error(ErrorKind::InvalidInput, message).site(self.name(dim)).fail();
            }
            if follows || repeated.is_some() {
                self.check_unseen(dim, fitted, axis.labels.as_deref().unwrap_or_default())?;
                return Ok(axis);
            }
        }
        if !follows {
            return Ok(Axis::renewed(size, labels));
        }
        self.structure.check_can_grow(dim)?;
        // Labels are for all of a dimension or for none of it.
        let old = |at: usize| fitted.map_or_else(|| at.to_string(), |own| own[at].clone());
        let new = |at: usize| {
            labels.as_ref().map_or_else(|| format!("+{}", at + 1), |own| own[at].clone())
        };
        let has_labels = fitted.is_some() || labels.is_some();
        let all = has_labels.then(|| (0..known).map(old).chain((0..size).map(new)).collect());
        Ok(Axis {
            size: known + size,
            known,
            given: Positions::Consecutive(known..known + size),
            labels: all,
        })
    }

    fn other_axis(
        &self,
        dim: DimId,
        size: usize,
        labels: Option<Arc<[String]>>,
        renewed: &Dims,
    ) -> Result<Axis> {
        let known = self.fitted_sizes[dim];
        if let Some((fitted, own)) = self.fitted_labels.get(self.name(dim)).zip(labels.as_ref()) {
            let axis = by_label(fitted, own);
            self.check_unseen(dim, fitted, axis.labels.as_deref().unwrap_or_default())?;
            return Ok(axis);
        }
        if labels.is_none() && size == known {
            return Ok(Axis::by_position(known, size));
        }
        if labels.is_none()
            && size > known
            && self.structure.is_range(dim)
            && self.structure.is_plate(dim)
        {
            self.structure.check_can_grow(dim)?;
            return Ok(Axis::by_position(known, size));
        }
        let blocker = self.structure.fitted_along(dim, renewed);
        if blocker.is_none() && !renewed.is_empty() {
            return Ok(Axis::renewed(size, labels));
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
        new_error(ErrorKind::InvalidInput, message).site(self.name(dim)).fail()
    }

    /// What there is to doubt in the way that `axes` match the new data to the fitted ones.
    pub fn doubts(&self, axes: &BTreeMap<DimId, Axis>) -> Vec<Warning> {
        let mut doubts = Vec::new();
        for (&dim, axis) in axes.iter().filter(|(_, axis)| axis.known > 0) {
            let Some(labels) = axis.labels.as_ref() else { continue };
            let name = self.name(dim);
            let (fitted, unseen) = labels.split_at(axis.known);
            let plain = |label: &String| label.trim().to_lowercase();
            let plain_fitted: BTreeMap<String, &String> =
                fitted.iter().map(|own| (plain(own), own)).collect();
            if let Some((label, near)) =
                unseen.iter().find_map(|own| Some((own, plain_fitted.get(&plain(own))?)))
            {
                let message =
                    format!("`{label}` is taken to be unseen, though `{near}` was fitted");
                doubts.push(new_warning(WarningKind::Ambiguous, name, message));
            }
            let is_ordered = unseen.len() > 1 && self.structure.joins_elements(dim);
            let has_own_order = self.new_labels(dim).is_some() && is_ordered;
            let is_unsaid = has_own_order || (self.lists(dim) && dim != self.named);
            if is_unsaid && self.stated_labels(dim).is_none() {
                let message = "the new data are taken to list its labels in the fitted order, and \
                               unseen ones as they first appear; state them with `Data::labels`";
                doubts.push(new_warning(WarningKind::AssumedOrder, name, message));
            }
        }
        doubts
    }
}

/// `fitted`, and then those of `new` that it lacks.
fn joined(fitted: &[String], new: &[String]) -> Vec<String> {
    let all: IndexSet<&String> = fitted.iter().chain(new).collect();
    all.into_iter().cloned().collect()
}

fn by_label(fitted: &[String], new: &[String]) -> Axis {
    let mut all: IndexSet<&String> = fitted.iter().collect();
    let given = Positions::Listed(new.iter().map(|label| all.insert_full(label).0).collect());
    let labels = all.iter().map(|&label| label.clone()).collect();
    Axis { size: all.len(), known: fitted.len(), given, labels: Some(labels) }
}
