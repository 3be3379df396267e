//! What a model declares besides its sites: dimensions, data, parameters and named values.

use std::panic::Location;

use sumout_ir::{DimId, InputId, Role, Ty};

use crate::bind::PRESENT;
use crate::dim::declare;
use crate::distributions::Noise;
use crate::outline::implied_size;
use crate::parameter::{parameter, redeclared};
use crate::prefix::qualified;
use crate::recorded::{Input, Named, Range};
use crate::tracer::{Attempt, Entry, Tracer, attempt, make, on_behalf_of};
use crate::wording::quoted;
use crate::{Column, Constraint, Dim, ErrorKind, IntoDims, Plate, Size, Trace, Value, new_error};

impl Trace {
    /// A dimension that is not a plate: features, categories, hidden units. `size` is a number, or
    /// `..` for whatever the data have.
    #[track_caller]
    pub fn dim(&self, name: &str, size: impl Into<Size>) -> Dim {
        declare(&qualified(name), size.into())
    }

    /// Numbers from the [`Data`](crate::Data), listed with the last of `dims` changing fastest.
    #[track_caller]
    pub fn input(&self, name: &str, dims: impl IntoDims) -> Value {
        input(&qualified(name), dims.into_dims(), Ty::Float, None)
    }

    /// Positions along `range`, from the data, for [`Value::at`]. They count from 0.
    #[track_caller]
    pub fn indices(&self, name: &str, dims: impl IntoDims, range: impl Into<Dim>) -> Value {
        input(&qualified(name), dims.into_dims(), Ty::Index, Some(range.into()))
    }

    /// Conditions from the data, as bools or as 0 and 1.
    #[track_caller]
    pub fn flags(&self, name: &str, dims: impl IntoDims) -> Value {
        input(&qualified(name), dims.into_dims(), Ty::Bool, None)
    }

    /// Where the input `name` is not missing, for a [mask](crate::Scope::mask). A missing element
    /// is NaN, `None`, or an empty cell of a table. Indices and flags may have missing elements
    /// only if the model asks for this; those then read as 0.
    #[track_caller]
    pub fn present(&self, name: &str, dims: impl IntoDims) -> Value {
        input(&format!("{}{PRESENT}", qualified(name)), dims.into_dims(), Ty::Bool, None)
    }

    /// A table of numbers that belongs to the model, listed as for [`Trace::input`].
    #[track_caller]
    pub fn constant<'a>(&self, dims: impl IntoDims, elements: impl Into<Column<'a>>) -> Value {
        table(&dims.into_dims(), elements.into().to_vec())
    }

    /// Numbers to fit, starting from `start`: a number, or any value of the data.
    #[track_caller]
    pub fn param(&self, name: &str, dims: impl IntoDims, start: impl Into<Value>) -> Value {
        self.param_in(name, dims, start, Constraint::Real)
    }

    /// Like [`Trace::param`], kept inside a continuous `constraint`.
    ///
    /// The optimiser works on the logarithm of a positive parameter, on the logit of a bounded one,
    /// and on numbers whose softmax is a simplex. Gradients are reported on that scale.
    #[track_caller]
    pub fn param_in(
        &self,
        name: &str,
        dims: impl IntoDims,
        start: impl Into<Value>,
        constraint: Constraint,
    ) -> Value {
        let mut dims: Vec<Dim> = dims.into_dims();
        // Along a streamed plate, the fit holds all the rows and the model sees those of the batch.
        let streamed = |(at, dim): (usize, &Dim)| Some((at, dim.all_streamed()?));
        if let Some((at, all)) = dims.iter().enumerate().find_map(streamed) {
            let rows: Plate = std::mem::replace(&mut dims[at], all).as_plate();
            return self.param_in(name, dims, start.into(), constraint).at_dim(all, rows);
        }
        let name: &str = &qualified(name);
        let start = start.into();
        on_behalf_of(Some(name), Location::caller(), || {
            let start = start.broadcast(&dims[..]);
            let raw_start =
                constraint.admits(start).select(constraint.unconstrain(start), f64::NAN);
            parameter(name, &dims, raw_start, constraint)
        })
    }

    /// Random numbers over `dims`, new at each step, for
    /// [`Distribution::draw`](crate::distributions::Distribution::draw).
    pub fn noise(&self, dims: impl IntoDims) -> Noise {
        Noise::over(&dims.into_dims())
    }

    /// Names a value so that a fit can report it. It is computed only when asked for.
    #[track_caller]
    pub fn deterministic(&self, name: &str, value: Value) -> Value {
        let name: &str = &qualified(name);
        attempt(|tracer| {
            let Entry { node, dims, .. } = tracer.entry(value)?;
            let name = tracer.claim_name(name)?;
            tracer.record.graph.claim(node, &name);
            tracer.record.deterministics.push(Named {
                name,
                line: tracer.line(),
                node,
                order: dims.to_vec(),
            });
            Ok(())
        });
        value
    }
}

impl Dim {
    /// A constant along it: one number for each position, or one for all. For several dimensions,
    /// see [`Trace::constant`].
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let total = Expression::new(|m| {
    ///     let kinds = m.dim("kinds", 3);
    ///     kinds.constant([1.0, 2.0, 4.0]).dot(kinds.constant(10.0), kinds)
    /// });
    /// assert_eq!(total.evaluate(&Data::new())?.value()[0], 70.0);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    #[track_caller]
    pub fn constant<'a>(self, elements: impl Into<Column<'a>>) -> Value {
        let elements: Vec<f64> = elements.into().to_vec();
        match elements[..] {
            [for_all] => Value::from(for_all).broadcast(self),
            _ => table(&[self], elements),
        }
    }
}

impl Plate {
    /// A constant along it; see [`Dim::constant`].
    #[track_caller]
    pub fn constant<'a>(self, elements: impl Into<Column<'a>>) -> Value {
        self.dim().constant(elements)
    }
}

/// An input over `dims` whose `elements` the model itself gives.
#[track_caller]
pub(crate) fn table(dims: &[Dim], elements: Vec<f64>) -> Value {
    make(|tracer| {
        let order = tracer.order(dims)?;
        let name = tracer.record.graph.origin.site.clone().unwrap_or_else(|| "constant".into());
        let (id, node) = tracer.record.graph.add_input(&name, &order, Ty::Float, Role::Data);
        let line = tracer.line();
        tracer.record.inputs.push(Input { id, line, range: None, constant: Some(elements) });
        Ok(Entry::new(node, order[..].into()))
    })
}

/// The input whose elements the flags `name` say are [present](Trace::present), if they do.
pub fn present_in(name: &str) -> Option<&str> {
    name.strip_suffix(PRESENT)
}

/// `model` with the sites in `names` observed, each at the input of its own name.
///
/// ```
/// use sumout::{condition, prelude::*};
///
/// fn story(m: &Trace) {
///     let rains = m.sample("rains", Bernoulli::new(0.2));
///     m.sample("wet", Bernoulli::new(rains.select(0.9, 0.1)));
/// }
///
/// let data = Data::new().with("wet", true);
/// let mut fit = Svi::new(condition(story, ["wet"]), AutoDelta::new()).build(&data)?;
/// let rains = fit.posterior().marginals("rains")?;
/// approx::assert_relative_eq!(rains[1], 0.18 / (0.18 + 0.08), max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[track_caller]
pub fn condition<M: Fn(&Trace), const N: usize>(
    model: M,
    names: [&str; N],
) -> impl Fn(&Trace) + use<M, N> {
    let names = names.map(String::from);
    let line = Location::caller();
    move |trace| {
        let names: [String; N] = names.each_ref().map(|name| qualified(name));
        attempt(|tracer| {
            tracer.conditioned.extend(names.clone());
            Ok(())
        });
        model(trace);
        attempt(|tracer| {
            let Some(name) = names.iter().find(|&name| tracer.conditioned.contains(name)) else {
                return Ok(());
            };
            let sites = quoted(tracer.record.model.iter().map(|site| &*site.name));
            let message = format!(
                "the model samples no site of this name to condition on; \
                 its sites are {sites}"
            );
            new_error(ErrorKind::UnknownName, message).site(name).at(line).fail()
        });
    }
}

#[track_caller]
pub(crate) fn input(name: &str, dims: Vec<Dim>, ty: Ty, range: Option<Dim>) -> Value {
    make(|tracer| {
        let range = range.map(|range| tracer.dim(range)).transpose()?;
        let value = tracer.declare_input(name, &tracer.order(&dims)?, ty, range)?;
        tracer.entry(value)
    })
}

impl Tracer {
    /// A name that is declared again in the same way is the same input.
    pub(crate) fn declare_input(
        &mut self,
        name: &str,
        order: &[DimId],
        ty: Ty,
        range: Option<DimId>,
    ) -> Attempt<Value> {
        let id = match self.inputs.get(name) {
            Some(&at) => {
                let known = &self.record.inputs[at];
                let graph = &self.record.graph;
                let declared = graph.input(known.id);
                if declared.order != order || graph[declared.node].ty != ty || known.range != range
                {
                    return redeclared(known.line, "input").site(name).fail();
                }
                known.id
            }
            None => self.add_input(name, order, ty, range),
        };
        let node = self.record.graph.input(id).node;
        Ok(self.add_value(Entry { node, dims: order.into(), range: range.map(Range::Dim) }))
    }

    fn add_input(&mut self, name: &str, order: &[DimId], ty: Ty, range: Option<DimId>) -> InputId {
        let graph = &mut self.record.graph;
        let (id, _) = graph.add_input(name, order, ty, Role::Data);
        let len = self.outline.lengths.get(name);
        let implied = len.and_then(|&len| implied_size(graph, order, len, &self.hinted));
        for (dim, size) in implied.into_iter().chain(self.outline.axes(graph, name, order)) {
            graph.hint(dim, size);
            self.hinted.insert(dim, size);
        }
        if let Some((range, labels)) = range.zip(self.outline.coded.get(name)) {
            graph.note_labels(range, labels.len());
        }
        self.inputs.insert(name.into(), self.record.inputs.len());
        self.record.inputs.push(Input { id, line: self.line(), range, constant: None });
        self.spread_shards();
        id
    }
}
