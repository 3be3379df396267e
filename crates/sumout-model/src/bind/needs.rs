//! What a record needs from its data.

use rustc_hash::FxHashSet;
use sumout_ir::{DimId, InputId, Sizes};

use crate::compressed::matrix_of;
use crate::names::nearest;
use crate::recorded::{Input, Record};
use crate::wording::quoted;
use crate::{ErrorKind, NewError, Outline, new_error};

/// What ends the name of an input that says where another is not missing.
pub(crate) const PRESENT: &str = " is present";

/// What data must supply.
pub struct Needs<'a, 'n> {
    /// The inputs and dimensions.
    pub record: &'a Record,
    /// Whether an input is read at all.
    pub is_read: &'n dyn Fn(InputId) -> bool,
    /// The sizes so far, for the dimensions whose size the data do not give.
    pub previous: Option<&'n Sizes>,
    /// Whether the executor holds an input already, at the previous sizes.
    pub is_held: &'n dyn Fn(InputId) -> bool,
    /// The elements of an input that is held.
    pub read_held: &'n dyn Fn(InputId) -> Vec<f64>,
}

impl<'a, 'n> Needs<'a, 'n> {
    /// The needs of an executor that has no data yet.
    pub fn holding_nothing(
        record: &'a Record,
        is_read: &'n dyn Fn(InputId) -> bool,
        previous: Option<&'n Sizes>,
    ) -> Self {
        Self { record, is_read, previous, is_held: &|_| false, read_held: &|_| Vec::new() }
    }

    pub(super) fn name(&self, input: &Input) -> &'a str {
        &self.record.graph.input(input.id).name
    }

    /// The name that the data give `input`'s elements.
    pub(super) fn source(&self, input: &Input) -> &'a str {
        self.name(input).strip_suffix(PRESENT).unwrap_or(self.name(input))
    }

    /// Whether the data of `outline` have `input`.
    pub(super) fn is_given(&self, input: &Input, outline: &Outline) -> bool {
        input.constant.is_none() && outline.lengths.contains_key(self.source(input))
    }

    /// Whether `input` has the root dimension `dim`, or an alias of it.
    pub(super) fn lies_along(&self, input: &Input, dim: DimId) -> bool {
        let graph = &self.record.graph;
        graph.input(input.id).order.iter().any(|&own| graph.root(own) == dim)
    }

    /// Whether the user lists the labels of the root dimension `dim`, or of an alias of it.
    pub(super) fn has_stated_labels(&self, dim: DimId, outline: &Outline) -> bool {
        let graph = &self.record.graph;
        let mut aliases = graph.dim_ids().filter(|&alias| graph.root(alias) == dim);
        aliases.any(|alias| outline.labels.contains_key(graph.dim_name(alias)))
    }

    /// The inputs of `outline` that the model does not declare, sorted.
    pub(super) fn undeclared<'o>(&self, outline: &'o Outline) -> Vec<&'o str> {
        let inputs = self.record.inputs.iter().filter(|input| input.constant.is_none());
        let declared: FxHashSet<&str> = inputs.map(|input| self.source(input)).collect();
        outline.names().into_iter().filter(|name| !declared.contains(name)).collect()
    }

    pub(super) fn error(&self, input: &Input, kind: ErrorKind, message: String) -> NewError {
        new_error(kind, message).site(self.source(input)).at(input.line)
    }

    pub(super) fn missing(&self, input: &Input, outline: &Outline) -> NewError {
        let mut given = outline.names();
        given.iter_mut().for_each(|name| *name = matrix_of(name).unwrap_or(name));
        given.dedup();
        let name = self.record.source_of(input);
        // In a list of one, a misspelling is plain to see.
        let near = nearest(name, self.undeclared(outline).into_iter()).filter(|_| given.len() > 1);
        let fix = match near {
            Some(near) => format!("if `{near}` is meant for it, correct that name"),
            None => format!("add it with `.with({name:?}, ..)`"),
        };
        let message = format!("the data lack this input (they have {}); {fix}", quoted(given));
        new_error(ErrorKind::MissingInput, message).site(name).at(input.line)
    }
}
