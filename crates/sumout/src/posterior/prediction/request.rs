//! What a prediction asks for: which inputs, sizes and labels the new data have.

use std::sync::Arc;

use indexmap::IndexSet;
use sumout_ir::{DimId, Dims, Sizes};
use sumout_model::labels::Labels;
use sumout_model::record::{Input, quoted};
use sumout_model::{Data, ErrorKind, Outline, Result, new_error, present_in, suggestion};

use super::structure::Structure;

/// New data, with the fit that they are for. All dimensions here are roots.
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

impl Request<'_> {
    pub fn name(&self, dim: DimId) -> &str {
        self.structure.graph.dim_name(dim)
    }

    /// The name that data give the elements of `input`.
    fn source(&self, input: &Input) -> &str {
        let name = &self.structure.graph.input(input.id).name;
        present_in(name).unwrap_or(name)
    }

    fn given_inputs(&self) -> impl Iterator<Item = &Input> {
        self.structure.data_inputs().filter(|input| self.data.get(self.source(input)).is_some())
    }

    fn dims_of(&self, input: &Input) -> Dims {
        self.structure.roots(&self.structure.graph.input(input.id).order)
    }

    /// Whether the new data have an input along `dim`.
    pub fn lists(&self, dim: DimId) -> bool {
        self.given_inputs().any(|input| self.dims_of(input).has(dim))
    }

    /// Whether the new data have an input that some site observes, or that a factor reads.
    pub fn has_observations(&self) -> bool {
        let graph = self.structure.graph;
        let evidence = self.structure.model.sites.iter().filter(|own| own.is_evidence());
        let observed = graph.cone(&evidence.map(|own| own.site.value).collect::<Vec<_>>());
        self.given_inputs().any(|own| observed.binary_search(&graph.input(own.id).node).is_ok())
    }

    /// The names of `dim` and its aliases.
    fn names(&self, dim: DimId) -> impl Iterator<Item = &str> {
        let graph = &self.structure.record.graph;
        let aliases = graph.dim_ids().filter(move |&own| graph.root(own) == dim);
        aliases.map(|own| graph.dim_name(own))
    }

    pub fn fitted_labels(&self, dim: DimId) -> Option<&Arc<[String]>> {
        self.fitted_labels.get(self.name(dim))
    }

    /// Those that the new data list for `dim`.
    pub fn stated_labels(&self, dim: DimId) -> Option<&Arc<[String]>> {
        self.names(dim).find_map(|name| Outline::of(self.data).labels.get(name))
    }

    /// Whether `data` give the size of `dim`, or its labels.
    pub fn is_stated(&self, dim: DimId, data: &Data) -> bool {
        let Outline { sizes, labels, .. } = Outline::of(data);
        self.names(dim).any(|name| sizes.contains_key(name) || labels.contains_key(name))
    }

    /// The labels that the new data's indices into `dim` have. Numbers along an ordered
    /// dimension are sorted, and others are as they first appear.
    pub fn labels_in_indices(&self, dim: DimId) -> Option<IndexSet<&String>> {
        let coded = &Outline::of(self.data).coded;
        let indices = self.given_inputs().filter(|own| self.structure.range_of(own) == Some(dim));
        let mut columns = indices.filter_map(|input| coded.get(self.source(input))).peekable();
        columns.peek()?;
        let mut labels: IndexSet<&String> = columns.flat_map(|labels| labels.iter()).collect();
        let number = |label: &String| label.trim().parse::<f64>().unwrap_or(f64::NAN);
        if labels.iter().all(|label| number(label).is_finite()) && self.structure.is_ordered(dim) {
            labels.sort_by(|a, b| number(a).total_cmp(&number(b)));
        }
        Some(labels)
    }

    /// The dimensions whose elements in the new data are new rows, unless their labels say otherwise.
    pub fn row_dims(&self) -> Dims {
        let mut rows = Dims::one(self.named);
        for input in self.given_inputs() {
            let points_at_new_rows = self.structure.range_of(input) == Some(self.named);
            let holds_rows = |&dim: &DimId| {
                points_at_new_rows || self.structure.holds_other_rows(dim, self.named)
            };
            rows.absorb(&self.dims_of(input).iter().copied().filter(holds_rows).collect());
        }
        rows
    }

    /// Refuses an input that the model does not have, if it looks like one that is left out.
    pub fn check_names(&self) -> Result<()> {
        let known: IndexSet<&str> =
            self.structure.data_inputs().map(|own| self.source(own)).collect();
        let omitted = || known.iter().copied().filter(|name| self.data.get(name).is_none());
        let has_any_input = self.given_inputs().next().is_some();
        for name in Outline::of(self.data).names().into_iter().filter(|own| !known.contains(own)) {
            let hint = suggestion(name, omitted());
            if !hint.is_empty() || !has_any_input {
                let names = quoted(known.iter().copied());
                let message = format!("no input has this name{hint}; the names are {names}");
                return new_error(ErrorKind::UnknownName, message).site(name).fail();
            }
        }
        Ok(())
    }

    /// Refuses lengths for steps that follow the fitted ones, of which every row gets all.
    pub fn check_no_lengths(&self) -> Result<()> {
        let lengths = self.structure.input_of_lengths(self.named).map(|own| self.source(own));
        let Some(name) = lengths.filter(|name| self.data.get(name).is_some()) else {
            return Ok(());
        };
        let message = "each row goes on from its fitted length, and gets all the new steps; leave \
                       this out, and mask any step that is not observed";
        new_error(ErrorKind::InvalidInput, message).site(name).fail()
    }

    /// Refuses `unseen` labels, if `dim` has no population to draw them from.
    pub fn check_unseen(&self, dim: DimId, unseen: &[String]) -> Result<()> {
        let Some(label) = unseen.first() else { return Ok(()) };
        if self.structure.takes_unseen(dim) {
            return self.structure.check_can_grow(dim);
        }
        let fitted = self.fitted_labels(dim).map_or(&[][..], |labels| labels);
        let known = || fitted.iter().map(String::as_str);
        let message = format!(
            "`{label}`{} is not one of its labels, which are {}; only a plate can have unseen ones",
            suggestion(label, known()),
            quoted(known())
        );
        self.refuse(dim, message)
    }

    pub fn refuse<T>(&self, dim: DimId, message: impl Into<String>) -> Result<T> {
        new_error(ErrorKind::InvalidInput, message).site(self.name(dim)).fail()
    }
}
