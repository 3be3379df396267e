//! Checks the elements of each input, and presents them as the numbers that the graph reads.

use std::collections::BTreeSet;
use std::sync::Arc;

use sumout_ir::{InputId, Sizes, Ty};

use super::describe::{position, shape};
use super::forms::stream_refused;
use super::held::{Change, Held};
use super::needs::{Needs, PRESENT};
use crate::labels::{self, Labels};
use crate::recorded::Input;
use crate::{
    Column, Data, ErrorKind, Outline, Result, Warning, WarningKind, new_error, new_warning,
    shard_of, stream_of,
};

/// The elements of an input, by their number.
pub type Elements<'a> = Arc<dyn Fn(usize) -> f64 + Send + Sync + 'a>;

/// Checked data, ready to be written.
pub struct Binding<'a> {
    /// The size of every dimension.
    pub sizes: Sizes,
    /// The labels that hold from now on.
    pub labels: Labels,
    /// The inputs to write.
    pub inputs: Vec<(InputId, Elements<'a>)>,
    /// The inputs that have no elements from now on, whatever the executor holds for them.
    pub stale: Vec<InputId>,
    /// The doubts that the data raise.
    pub warnings: Vec<Warning>,
}

impl Binding<'_> {
    /// The elements that it has for `input`, if any.
    pub fn written(&self, input: InputId) -> Option<&dyn Fn(usize) -> f64> {
        self.inputs.iter().find(|(own, _)| *own == input).map(|(_, source)| &**source as _)
    }
}

/// Whether one shape only joins neighbouring axes of the other, so that no element can be
/// misplaced: [6, 4] regroups [2, 3, 4], and [4, 6] does not.
fn is_regrouping(a: &[usize], b: &[usize]) -> bool {
    let count = |axes: &[usize]| axes.iter().copied().fold(1, usize::saturating_mul);
    let strides = |shape: &[usize]| -> BTreeSet<usize> {
        (0..=shape.len()).map(|axis| count(&shape[axis..])).collect()
    };
    let a = strides(a);
    let b = strides(b);
    a.is_subset(&b) || b.is_subset(&a) || (a.contains(&0) && b.contains(&0))
}

impl<'a> Needs<'a, '_> {
    /// Checks `data` against every input.
    pub fn bind(&self, data: &'a Data) -> Result<Binding<'a>> {
        let outline = Outline::of(data);
        if let Some(stream) = stream_of(data) {
            return stream_refused(&stream.plate).fail();
        }
        if let Some(shard) = shard_of(data).filter(|shard| !shard.is_agreed) {
            let message: &str = "its rows are sharded, but here each rank works alone; give it \
                                 its own rows as plain data";
            return new_error(ErrorKind::InvalidInput, message).site(&shard.plate).fail();
        }
        self.check_forms(outline)?;
        let mut warnings = Vec::new();
        if let Some(shard) = shard_of(data).filter(|shard| shard.is_copied) {
            let message: &str = "every rank has the same rows, which then count once for each; give \
                                 each its own, as `Cluster::share` divides them";
            warnings.push(new_warning(WarningKind::Ambiguous, &shard.plate, message));
        }
        self.check_names(outline, &mut warnings)?;
        let mut labels = labels::settle_and_warn(self.record, outline, &mut warnings)?;
        let sizes = self.sizes(outline, &labels)?;
        self.check_label_counts(outline, &sizes)?;
        self.check_order(outline, &sizes, &labels, &mut warnings)?;
        self.keep_labels(outline, &sizes, &mut labels);

        let change = self.previous.map(|previous| Change {
            outline,
            previous,
            sizes: &sizes,
            labels: &labels,
        });
        let mut inputs: Vec<(InputId, Elements)> = Vec::new();
        let mut stale = Vec::new();
        // The inputs that are given come first, since a fault in one may make another stale.
        let (given, left_out): (Vec<&Input>, Vec<&Input>) =
            self.record.inputs.iter().partition(|input| self.is_given(input, outline));
        for input in given {
            let column = data.get(self.source(input)).expect("it is given");
            let source = self.elements(input, column, &sizes, &labels)?;
            self.check_length(input, column.len, &sizes)?;
            self.check_elements(input, &sizes, &*source)?;
            inputs.push((input.id, source));
        }
        for input in left_out {
            if let Some(elements) = &input.constant {
                self.check_length(input, elements.len(), &sizes)?;
                if !self.is_current_constant(input, &sizes) {
                    inputs.push((input.id, Arc::new(|at| elements[at])));
                }
                continue;
            }
            let held = change.as_ref().map(|change| self.held(input, change, &mut warnings));
            match held.transpose()?.unwrap_or(Held::Stale) {
                Held::Current => {}
                Held::Moved(elements) => inputs.push((input.id, Arc::new(move |at| elements[at]))),
                Held::Stale if (self.is_read)(input.id) => {
                    return self.missing(input, outline).fail();
                }
                Held::Stale => stale.push(input.id),
            }
        }
        Ok(Binding { sizes, labels, inputs, stale, warnings })
    }

    fn check_label_counts(&self, outline: &Outline, sizes: &Sizes) -> Result<()> {
        for (name, given) in &outline.labels {
            let size = sizes[self.record.dim_called(name)?];
            let count = given.len();
            if count != size {
                let message =
                    format!("it has {size} positions, but {count} labels; give one for each");
                return new_error(ErrorKind::InvalidInput, message).site(name).fail();
            }
        }
        Ok(())
    }

    fn check_length(&self, input: &Input, len: usize, sizes: &Sizes) -> Result<()> {
        let graph = &self.record.graph;
        let order = &graph.input(input.id).order;
        let needed = sizes.count(order);
        if len == needed {
            return Ok(());
        }
        let shape = shape(graph, order, sizes);
        let message = format!(
            "it has {len} elements, but needs {needed} ({shape}); resize the input or the dimension"
        );
        self.error(input, ErrorKind::InvalidInput, message).fail()
    }

    /// Whether the executor holds the constant `input` at these `sizes` already.
    fn is_current_constant(&self, input: &Input, sizes: &Sizes) -> bool {
        let order = &self.record.graph.input(input.id).order;
        let is_same = |previous: &Sizes| order.iter().all(|&dim| previous[dim] == sizes[dim]);
        self.previous.is_some_and(is_same) && (self.is_held)(input.id)
    }

    /// `column` as `input` reads it.
    fn elements(
        &self,
        input: &Input,
        column: &'a Column,
        sizes: &Sizes,
        labels: &Labels,
    ) -> Result<Elements<'a>> {
        self.check_shape(input, column, sizes)?;
        let number = &*column.number;
        if self.name(input).ends_with(PRESENT) {
            return Ok(Arc::new(|at| f64::from(!number(at).is_nan())));
        }
        let positions = self.positions_of_codes(input, column, labels)?;
        let filler = if self.fills_missing(input) { 0.0 } else { f64::NAN };
        if positions.is_none() && filler.is_nan() {
            return Ok(column.number.clone());
        }
        Ok(Arc::new(move |at| match (number(at), &positions) {
            (missing, _) if missing.is_nan() => filler,
            (code, Some(positions)) => positions[code as usize] as f64,
            (plain, None) => plain,
        }))
    }

    /// Refuses an array with the right number of elements in the wrong arrangement.
    fn check_shape(&self, input: &Input, column: &Column, sizes: &Sizes) -> Result<()> {
        let graph = &self.record.graph;
        let order = &graph.input(input.id).order;
        let axes: Vec<usize> = order.iter().map(|&dim| sizes[dim]).collect();
        if column.len != sizes.count(order) || is_regrouping(&column.shape, &axes) {
            return Ok(());
        }
        let given = &column.shape;
        let needed = shape(graph, order, sizes);
        let message = format!(
            "its shape is {given:?}, but the model needs {needed}; \
             transpose or reshape it"
        );
        self.error(input, ErrorKind::InvalidInput, message).fail()
    }

    /// Whether missing elements of `input` read as 0. Indices and flags cannot be NaN, so theirs do
    /// if the model asks where they are present.
    fn fills_missing(&self, input: &Input) -> bool {
        let graph = &self.record.graph;
        let is_its_mask =
            |other: &Input| self.name(other).strip_suffix(PRESENT) == Some(self.name(input));
        graph[graph.input(input.id).node].ty != Ty::Float
            && self.record.inputs.iter().any(is_its_mask)
    }

    /// If `column` holds labels in an order of its own: for each of its codes, the position that
    /// has that label.
    fn positions_of_codes(
        &self,
        input: &Input,
        column: &Column,
        labels: &Labels,
    ) -> Result<Option<Vec<usize>>> {
        let Some(own) = &column.labels else { return Ok(None) };
        let Some(range) = input.range else {
            let message = "it holds labels, not numbers; declare it with `indices`";
            return self.error(input, ErrorKind::InvalidInput, message.into()).fail();
        };
        let range = self.record.graph.dim_name(range);
        if Arc::ptr_eq(own, &labels[range]) {
            return Ok(None);
        }
        match labels::positions(own, &labels[range]) {
            Ok(positions) => Ok(Some(positions)),
            Err(label) => {
                let message = format!(
                    "{}; correct it, list it in `Data::labels` before fitting, or ask \
                     `Posterior::predict` about unseen groups",
                    labels::not_one_of(label, range, &labels[range])
                );
                self.error(input, ErrorKind::InvalidInput, message).fail()
            }
        }
    }

    /// Refuses an index outside its range, and a flag that is neither 0 nor 1.
    fn check_elements(
        &self,
        input: &Input,
        sizes: &Sizes,
        source: &dyn Fn(usize) -> f64,
    ) -> Result<()> {
        let graph = &self.record.graph;
        let declared = graph.input(input.id);
        if graph[declared.node].ty == Ty::Float {
            return Ok(());
        }
        let end = input.range.map_or(2, |range| sizes[range]);
        let is_wrong = |&at: &usize| {
            let number: f64 = source(at);
            // Without SSE4.1, `fract` is a call.
            !(0.0..end as f64).contains(&number) || number as i64 as f64 != number
        };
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
        let message = format!("it is {}, but {fix}", source(at));
        let row = position(graph, &declared.order, sizes, at);
        self.error(input, ErrorKind::InvalidInput, message).row(row).fail()
    }
}
