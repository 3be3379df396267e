//! Fills in the labels and sizes that new data leave to the fit, so that they can be checked as the
//! data of a fit are.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use sumout_ir::{DimId, Extent};
use sumout_model::record::Record;
use sumout_model::{Data, ErrorKind, Outline, Result, bind, new_error};

use super::request::Request;

/// New data that can be bound by themselves.
pub struct Completed<'a> {
    pub data: Data<'a>,
    /// The model's inputs, with nothing fitted.
    pub record: Record,
    /// For each dimension whose labels the data list, those that only their indices have.
    unlisted: BTreeMap<DimId, Vec<String>>,
}

impl<'a> Completed<'a> {
    pub fn new(request: &Request<'a>) -> Result<Self> {
        let structure = request.structure;
        let mut record = Record::default();
        record.graph = structure.record.graph.clone();
        record.dim_lines.clone_from(&structure.record.dim_lines);
        record.derived_sizes.clone_from(&structure.record.derived_sizes);
        record.inputs = structure.data_inputs().cloned().collect();
        let mut this = Self { data: request.data.clone(), record, unlisted: BTreeMap::new() };
        if let Some(steps) = request.steps {
            this.set_size(request.name(request.named), steps);
        }
        this.check_rows_have_size(request)?;

        if request.stated_labels(request.named).is_none()
            && let Some(labels) = request.labels_in_indices(request.named)
            && request.structure.is_ordered(request.named)
        {
            this.data = this.data.labels(request.name(request.named), labels);
        }

        let rows = request.row_dims();
        let others: Vec<DimId> = structure.dims().filter(|&dim| !rows.has(dim)).collect();
        for &dim in &others {
            let Some(fitted) = request.fitted_labels(dim) else { continue };
            match request.stated_labels(dim) {
                Some(stated) => this.free_indices(request, dim, stated),
                None => this.join_labels(request, dim, fitted)?,
            }
        }
        // Where lengths do not settle the sizes, all but the new rows are as they were fitted.
        let named_size = |dim: DimId| (request.name(dim).into(), request.fitted_sizes[dim]);
        let fitted_sizes = structure.dims().map(named_size).collect();
        if bind::sizes(&this.record, Outline::of(&this.data), Some(&fitted_sizes)).is_err() {
            for &dim in &others {
                let is_derived: bool = this.record.derived_sizes.iter().any(|own| own.0 == dim);
                if !is_derived && !request.is_stated(dim, &this.data) {
                    this.set_size(request.name(dim), request.fitted_sizes[dim]);
                }
            }
        }
        Ok(this)
    }

    /// The labels of `dim` that the data do not list, but have in an index.
    pub fn unlisted(&self, dim: DimId) -> &[String] {
        self.unlisted.get(&dim).map_or(&[], Vec::as_slice)
    }

    fn set_size(&mut self, dim: &str, size: usize) {
        self.data = std::mem::take(&mut self.data).size(dim, size);
    }

    fn set_labels(&mut self, dim: &str, labels: &IndexSet<&String>) {
        self.set_size(dim, labels.len());
        self.data = std::mem::take(&mut self.data).labels(dim, labels);
    }

    fn check_rows_have_size(&self, request: &Request) -> Result<()> {
        let dim = request.named;
        let is_implied = request.lists(dim) || request.labels_in_indices(dim).is_some();
        if is_implied || request.is_stated(dim, &self.data) {
            return Ok(());
        }
        let name = request.name(dim);
        let message = format!(
            "the new data have no input along it; give one, or its size with `.size({name:?}, n)`"
        );
        new_error(ErrorKind::MissingInput, message).site(name).fail()
    }

    /// Gives `dim` the `fitted` labels, and then the unseen ones.
    fn join_labels(&mut self, request: &Request, dim: DimId, fitted: &[String]) -> Result<()> {
        let mut all: IndexSet<&String> = fitted.iter().collect();
        all.extend(request.labels_in_indices(dim).unwrap_or_default());
        if let Some(&unseen) = all.get_index(fitted.len()) {
            request.check_unseen(dim, std::slice::from_ref(unseen))?;
            if request.lists(dim) {
                let message = "the new data have an input along it, and unseen labels; say which \
                               element is whose with `Data::labels`";
                return request.refuse(dim, message);
            }
        }
        self.set_labels(request.name(dim), &all);
        Ok(())
    }

    /// The `stated` labels say whose values the inputs along `dim` are. An index may name others
    /// too, so it gets a range of its own that has those.
    fn free_indices(&mut self, request: &Request, dim: DimId, stated: &[String]) {
        let mut all: IndexSet<&String> = stated.iter().collect();
        let listed = all.len();
        all.extend(request.labels_in_indices(dim).unwrap_or_default());
        if all.len() == listed {
            return;
        }
        let name = format!("{} (all)", request.name(dim));
        let range = self.record.graph.add_dim(&name, Extent::Fixed(all.len()));
        self.record.dim_lines.insert(range, self.record.dim_lines[&dim]);
        for input in &mut self.record.inputs {
            if request.structure.range_of(input) == Some(dim) {
                input.range = Some(range);
            }
        }
        self.set_labels(&name, &all);
        self.unlisted.insert(dim, all.into_iter().skip(listed).cloned().collect());
    }
}
