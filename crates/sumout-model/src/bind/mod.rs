//! Matches data to the inputs of a record.

mod sizes;

use std::collections::BTreeSet;

use sumout_ir::{DimId, Graph, InputId, Sizes, Ty};

pub use self::sizes::{sizes, sizes_or};
use crate::labels::{self, Labels};
use crate::record::{Input, Record, quoted};
use crate::{Column, Data, ErrorKind, NewError, Outline, Result, new_error};

/// What ends the name of an input that says where another is not missing.
pub(crate) const PRESENT: &str = " is present";

/// The elements of an input, by their number.
pub type Elements<'a> = Box<dyn Fn(usize) -> f64 + 'a>;

/// Checked data, ready to be written.
pub struct Binding<'a> {
    /// The size of every dimension.
    pub sizes: Sizes,
    /// The labels that hold from now on.
    pub labels: Labels,
    /// The inputs to write.
    pub inputs: Vec<(InputId, Elements<'a>)>,
}

/// What data must supply.
pub struct Needs<'a, 'n> {
    /// The inputs and dimensions.
    pub record: &'a Record,

    /// Whether an input is read at all.
    pub is_read: &'n dyn Fn(InputId) -> bool,
    /// The sizes so far, which stay where the data are silent.
    pub previous: Option<&'n Sizes>,
    /// Whether the executor holds an input already, at the previous sizes.
    pub is_held: &'n dyn Fn(InputId) -> bool,
}

/// The position along each of `order` of element number `element`.
pub fn position(
    graph: &Graph,
    order: &[DimId],
    sizes: &Sizes,
    element: usize,
) -> Vec<(String, usize)> {
    let along = |&dim: &DimId| {
        (graph.dim_name(dim).into(), element / sumout_ir::row_major(order, sizes, dim) % sizes[dim])
    };
    order.iter().map(along).collect()
}

/// "`rows` 100 × `features` 3".
pub fn shape(graph: &Graph, order: &[DimId], sizes: &Sizes) -> String {
    let parts: Vec<String> =
        order.iter().map(|&dim| format!("`{}` {}", graph.dim_name(dim), sizes[dim])).collect();
    if parts.is_empty() { "no dimensions".into() } else { parts.join(" × ") }
}

/// Whether one shape only joins neighbouring axes of the other, so that no element can be misplaced.
fn is_regrouping(a: &[usize], b: &[usize]) -> bool {
    let blocks = |shape: &[usize]| -> BTreeSet<usize> {
        let products = (0..=shape.len()).map(|axis| {
            shape[axis..].iter().fold(1, |count: usize, &size| count.saturating_mul(size))
        });
        products.collect()
    };
    let a = blocks(a);
    let b = blocks(b);
    a.is_subset(&b) || b.is_subset(&a) || (a.contains(&0) && b.contains(&0))
}

impl<'a> Needs<'a, '_> {
    fn name(&self, input: &Input) -> &'a str {
        &self.record.graph.input(input.id).name
    }

    /// The name that the data give `input`'s elements.
    fn source(&self, input: &Input) -> &'a str {
        self.name(input).strip_suffix(PRESENT).unwrap_or(self.name(input))
    }

    fn error(&self, input: &Input, kind: ErrorKind, message: String) -> NewError {
        new_error(kind, message).site(self.source(input)).at(input.line)
    }

    fn missing(&self, input: &Input, outline: &Outline) -> NewError {
        let mut given: Vec<&str> = outline.lengths.keys().map(String::as_str).collect();
        given.sort_unstable();
        let message = format!(
            "the data lack this input (they have {}); add it with `.with({:?}, ..)`",
            quoted(given),
            self.source(input)
        );
        self.error(input, ErrorKind::MissingInput, message)
    }

    /// Checks `data` against every input.
    pub fn bind(&self, data: &'a Data) -> Result<Binding<'a>> {
        let graph = &self.record.graph;
        let outline = Outline::of(data);
        let labels = labels::settle(self.record, outline)?;
        let sizes = self.sizes(outline, &labels)?;
        for (name, given) in &outline.labels {
            let size = sizes[self.record.dim_called(name)?];
            if given.len() != size {
                let message = format!(
                    "it has {size} positions, but {} labels; give one for each",
                    given.len()
                );
                return new_error(ErrorKind::InvalidInput, message).site(name).fail();
            }
        }
        let mut inputs = Vec::new();
        for input in &self.record.inputs {
            let order = &graph.input(input.id).order;
            let unchanged = self.previous.is_some_and(|previous| {
                order.iter().all(|&dim| previous[dim] == sizes[dim])
                    && input.range.is_none_or(|range| previous[range] <= sizes[range])
            });
            // Positions that were found under other labels would now mean other groups.
            let range = input.range.map(|range| graph.dim_name(range));
            let is_relabelled = range.is_some_and(|range| {
                labels.get(range).is_some_and(|now| outline.known.get(range) != Some(now))
            });
            let is_held = unchanged && !is_relabelled && (self.is_held)(input.id);
            let (len, source): (usize, Elements) =
                match (&input.constant, data.column(self.source(input))) {
                    (Some(elements), _) if !is_held => {
                        (elements.len(), Box::new(|at| elements[at]))
                    }
                    (None, Some(column)) => {
                        (column.len, self.elements(input, column, &sizes, &labels)?)
                    }
                    _ if is_held || !(self.is_read)(input.id) => continue,
                    _ => return self.missing(input, outline).fail(),
                };
            if len != sizes.count(order) {
                let needed = sizes.count(order);
                let shape = shape(graph, order, &sizes);
                let message = format!(
                    "it has {len} elements, but needs {needed} ({shape}); resize the input or the dimension"
                );
                return self.error(input, ErrorKind::InvalidInput, message).fail();
            }
            self.check_elements(input, &sizes, &source)?;
            inputs.push((input.id, source));
        }
        Ok(Binding { sizes, labels, inputs })
    }

    /// `column` as `input` reads it.
    fn elements(
        &self,
        input: &Input,
        column: &'a Column,
        sizes: &Sizes,
        labels: &Labels,
    ) -> Result<Elements<'a>> {
        let graph = &self.record.graph;
        let name = self.name(input);
        let number = &*column.number;
        let order = &graph.input(input.id).order;
        let refuse = |message: String| self.error(input, ErrorKind::InvalidInput, message).fail();
        if column.len == sizes.count(order)
            && !is_regrouping(
                &column.shape,
                &order.iter().map(|&dim| sizes[dim]).collect::<Vec<_>>(),
            )
        {
            return refuse(format!(
                "its shape is {:?}, but the model needs {}; transpose or reshape it",
                column.shape,
                shape(graph, order, sizes)
            ));
        }
        if name.ends_with(PRESENT) {
            return Ok(Box::new(|at| f64::from(!number(at).is_nan())));
        }
        let is_masked = |other: &Input| self.name(other).strip_suffix(PRESENT) == Some(name);
        let gap = if graph[graph.input(input.id).node].ty != Ty::Float
            && self.record.inputs.iter().any(is_masked)
        {
            0.0
        } else {
            f64::NAN
        };
        let positions = match (&column.labels, input.range.map(|range| graph.dim_name(range))) {
            (None, _) if gap.is_nan() => return Ok(Box::new(number)),
            (None, _) => None,
            (Some(_), None) => {
                return refuse("it holds labels, not numbers; declare it with `indices`".into());
            }
            (Some(own), Some(range)) => match labels::positions(own, &labels[range]) {
                Ok(positions) => Some(positions),
                Err(label) => {
                    let known = quoted(labels[range].iter().map(String::as_str));
                    return refuse(format!(
                        "`{label}` is not one of the labels of `{range}`, which are {known}; leave out its rows, or list it in `Data::labels` before fitting"
                    ));
                }
            },
        };
        Ok(Box::new(move |at| match number(at) {
            missing if missing.is_nan() => gap,
            code => positions.as_ref().map_or(code, |positions| positions[code as usize]),
        }))
    }

    fn check_elements(
        &self,
        input: &Input,
        sizes: &Sizes,
        source: &dyn Fn(usize) -> f64,
    ) -> Result<()> {
        let graph = &self.record.graph;
        let declared = self.record.graph.input(input.id);
        let end = match (graph[declared.node].ty, input.range) {
            (Ty::Float, _) => return Ok(()),
            (_, range) => range.map_or(2, |range| sizes[range]),
        };
        let is_wrong =
            |&at: &usize| !(0.0..end as f64).contains(&source(at)) || source(at).fract() != 0.0;
        let Some(at) = (0..sizes.count(&declared.order)).find(is_wrong) else { return Ok(()) };
        let fix = match input.range {
            _ if source(at).is_nan() => format!(
                "the model does not allow for missing elements; mask them with `present({:?}, ..)`",
                self.name(input)
            ),
            Some(range) => format!(
                "an index must be one of the {end} positions along `{}`, counted from 0",
                graph.dim_name(range)
            ),
            None => "a flag must be true or false, or 0 or 1".into(),
        };
        let error =
            self.error(input, ErrorKind::InvalidInput, format!("it is {}, but {fix}", source(at)));
        error.row(position(graph, &declared.order, sizes, at)).fail()
    }
}
