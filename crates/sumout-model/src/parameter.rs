//! Declaring parameters. Each is an unconstrained input of the graph, mapped onto its constraint.

use sumout_ir::{DimId, Dims, InputId, NodeId, Role, Ty};

use crate::layer_priors::layer_site;
use crate::namesakes::Namesake;
use crate::recorded::{Line, Parameter};
use crate::tracer::{Attempt, Entry, KnownParameter, Tracer, attempt};
use crate::wording::quoted_dims;
use crate::{Constraint, Dim, ErrorKind, NewError, Value, new_error};

enum Declared {
    /// For the first time, with this unconstrained value.
    New { id: InputId, raw: Value },
    /// Before, with this constrained value.
    Already(Value),
}

/// The constrained value of a parameter that starts from the unconstrained `raw_start`. A name that
/// is declared again in the same way is the same parameter.
pub(crate) fn parameter(
    name: &str,
    dims: &[Dim],
    raw_start: Value,
    constraint: Constraint,
) -> Value {
    declare(name, dims, raw_start, constraint, false)
}

/// Like [`parameter`], for the weights of a layer. Under a [prior](crate::Trace::prior), they are a
/// latent site.
pub(crate) fn layer_parameter(name: &str, dims: &[Dim], start: Value) -> Value {
    layer_site(name, dims, start)
        .unwrap_or_else(|| declare(name, dims, start, Constraint::Real, true))
}

fn declare(
    name: &str,
    dims: &[Dim],
    raw_start: Value,
    constraint: Constraint,
    is_of_layer: bool,
) -> Value {
    let words = constraint.describe_admitted();
    let declared = attempt(|tracer| {
        let order = tracer.order(dims)?;
        tracer.declare_parameter(name, &order, constraint, &words)
    });
    let (id, raw) = match declared {
        Some(Declared::New { id, raw }) => (id, raw),
        Some(Declared::Already(value)) => return value,
        None => return raw_start,
    };
    let value = constraint.constrain(raw);
    let inverse = constraint.unconstrain(raw);
    let admissible = constraint.admits(raw);
    attempt(|tracer| {
        let own = tracer.entry(raw)?.dims;
        let parameter = Parameter {
            id,
            line: tracer.line(),
            value: tracer.node_within(value, &own)?,
            start: tracer.node_within(raw_start, &own)?,
            inverse: tracer.node_within(inverse, &own)?,
            admissible: tracer.node_within(admissible, &own)?,
            constraint: words,
        };
        let position = tracer.record.parameters.len();
        tracer.record.parameters.push(parameter);
        tracer.parameters.insert(name.into(), KnownParameter { position, value });
        if is_of_layer || !tracer.in_guide {
            tracer.namesakes.push(Namesake { position, is_of_layer });
        }
        Ok(())
    });
    value
}

/// The error for a `what` whose declaration on `line` differs from this one.
pub(crate) fn redeclared(line: Line, what: &str) -> NewError {
    let line = line.line();
    let message = format!(
        "this {what} is declared differently on line {line}; make the two \
         agree, or rename one"
    );
    new_error(ErrorKind::RepeatedName, message)
}

impl Tracer {
    /// `words` describe `constraint`.
    fn declare_parameter(
        &mut self,
        name: &str,
        order: &[DimId],
        constraint: Constraint,
        words: &str,
    ) -> Attempt<Declared> {
        if let Some(&KnownParameter { position, value }) = self.parameters.get(name) {
            let known = &self.record.parameters[position];
            if self.record.graph.input(known.id).order != order || known.constraint != words {
                return redeclared(known.line, "parameter").fail();
            }
            return Ok(Declared::Already(value));
        }
        if let Some(&batch) = order.iter().find(|dim| self.record.subsamples.contains_key(dim)) {
            let batch = self.record.graph.dim_name(batch);
            let message = format!(
                "a parameter cannot lie along the minibatch `{batch}`; declare it over the whole \
                 plate and pick rows with `at`"
            );
            return new_error(ErrorKind::DimensionMismatch, message).fail();
        }
        if !constraint.is_continuous() {
            let message = "a parameter must be continuous; make a discrete unknown a site";
            return new_error(ErrorKind::InvalidValue, message).fail();
        }
        let (id, node) = self.record.graph.add_input(name, order, Ty::Float, Role::Parameter);
        Ok(Declared::New { id, raw: self.add_value(Entry::new(node, order.into())) })
    }

    /// The node of `part`, which may vary only along the parameter's dimensions `own`.
    fn node_within(&self, part: Value, own: &Dims) -> Attempt<NodeId> {
        let Entry { node, dims, .. } = self.entry(part)?;
        if !dims.within(own) {
            let stray = quoted_dims(&self.record.graph, &dims.without(own));
            let message = format!(
                "its start or its bounds vary along {stray}, which it lacks; add that to its \
                 dimensions"
            );
            return new_error(ErrorKind::DimensionMismatch, message).fail();
        }
        Ok(node)
    }
}
