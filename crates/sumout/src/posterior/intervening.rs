//! Fixing sites and inputs from outside.

use std::sync::Arc;

use sumout_ir::{DimId, Graph, NodeId, Role, Ty};
use sumout_model::bind::shape;
use sumout_model::record::{Range, SiteKind, quoted};
use sumout_model::{
    Column, Data, ErrorKind, Outline, Result, WarningKind, nearest_hint, new_error, numbers_of,
    unknown_name,
};
use sumout_objective::forward::{Changes, Intervention, converted, data_statistics};
use sumout_plan::{BufferRole, host_buffer};

use super::feed::Constant;
use super::memo::Memo;
use super::positions::Positions;
use super::question::{Question, inputs_of};
use super::state::Posterior;
use crate::store::{collected, filled};

/// A site or an input that can be fixed.
struct Fixable {
    node: NodeId,
    order: Vec<DimId>,
    /// The values that it can take, if they are few.
    range: Option<Range>,
}

impl Posterior<'_> {
    /// The posterior of a world in which the sites and inputs that `values` name are fixed, and so
    /// cut from their parents: Pearl's *do*. Each has one number for all its elements, or one for
    /// each, where NaN leaves that element alone.
    ///
    /// Draw i keeps the parameters and the noise of draw i before the intervention, so the two can
    /// be subtracted. A site that descends from a fixed one responds to it: a normal or log-normal
    /// one keeps its residual, and any other is drawn again where its parameters change.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn model(m: &Trace) {
    ///     let rows = m.plate("rows", ..);
    ///     let effect = m.sample("effect", Normal::new(0.0, 10.0));
    ///     rows.observe("y", Normal::new(effect * m.input("dose", rows), 0.1), m.input("y", rows));
    /// }
    ///
    /// let data = Data::new().with("dose", [0, 1]).with("y", [0, 2]);
    /// let mut fit = Svi::new(model, AutoDelta::new().start_at("effect", 2.0)).build(&data)?;
    /// let factual = fit.posterior().predictive("y")?;
    /// let dosed = fit.posterior().intervene(&Data::new().with("dose", 3))?.predictive("y")?;
    /// assert!((dosed[0] - factual[0] - 6.0).abs() < 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    pub fn intervene(mut self, values: &Data) -> Result<Self> {
        let mut question = self.question()?;
        let mut names: Vec<&String> = Outline::of(values).lengths.keys().collect();
        names.sort_unstable();
        for name in names {
            self.fix(&mut question, name, values)?;
        }
        let Question { graph, model, .. } = &question;
        let statistics = data_statistics(model, graph, &Changes::of_intervention(model, graph));
        for input in inputs_of(graph, &statistics) {
            let name = &graph.input(input).name;
            if values.get(name).is_some() {
                let message = "the model sums it up over its rows, as in centring it. That \
                               statistic keeps its fitted value; if it should respond, give it as \
                               an input, and fix that too";
                self.warn(WarningKind::Ambiguous, name, message);
            }
        }
        self.prepared = Some(question);
        self.memo = Memo::default();
        Ok(self)
    }

    /// Adds to `question` the intervention on `name`, which `values` have.
    pub(super) fn fix(&mut self, question: &mut Question, name: &str, values: &Data) -> Result<()> {
        let target = self.fixable(question, name)?;
        let column = values.get(name).expect("the data have this name");
        let numbers = self.numbers(&question.graph, name, &target, column, values)?;
        let elements = self.spread(question, name, &target, numbers, values)?;
        let is_whole = !elements.iter().any(|element| element.is_nan());

        let graph = &mut question.graph;
        let order = if elements.len() == 1 { &[] } else { &target.order[..] };
        let (input, given) = graph.add_input(name, order, Ty::Float, Role::Data);
        self.constants.push(Constant { input, element: Box::new(move |at| elements[at]) });
        let applies = if is_whole { graph.truth(true) } else { graph.is_number(given) };
        let value = match (converted(graph, given, graph[target.node].ty), target.range) {
            (Some(value), _) => value,
            (None, Some(Range::Dim(range))) => graph.to_index(given, range),
            (None, _) => graph.to_binary_index(given),
        };
        let intervention = Intervention { target: target.node, value, applies };
        Arc::make_mut(&mut question.model).interventions.push(intervention);
        Ok(())
    }

    fn fixable(&self, question: &Question, name: &str) -> Result<Fixable> {
        let Question { graph, model, .. } = question;
        let inputs = || self.runtime.record().inputs.iter().filter(|own| own.constant.is_none());
        let range_of = |node: NodeId| match graph[node].ty {
            Ty::Bool => Some(Range::Binary),
            _ => inputs().find(|own| graph.input(own.id).node == node)?.range.map(Range::Dim),
        };
        if let Some(at) = model.position(name) {
            let own = &model.sites[at];
            let site = &own.site;
            let range = if let SiteKind::Finite(range) = site.kind { Some(range) } else { None };
            let node = own.read_as(graph).ok_or_else(|| {
                let message = "it is observed at a value that is no input of its own, so nothing \
                               can read another in its place; fix what that is computed from";
                site.error(ErrorKind::InvalidValue, message)
            })?;
            return Ok(Fixable { node, order: site.order(), range: range.or(range_of(node)) });
        }
        if let Some(input) = inputs().map(|own| graph.input(own.id)).find(|own| *own.name == *name)
        {
            let node = input.node;
            return Ok(Fixable { node, order: input.order.clone(), range: range_of(node) });
        }
        // A site that is not centred is a deterministic value, and so is a named parameter.
        if let Some(named) = model.deterministics.iter().find(|named| *named.name == *name)
            && graph[named.node].ty == Ty::Float
            && graph[named.node].dims == named.order[..].into()
            && graph.as_constant(named.node).is_none()
        {
            return Ok(Fixable { node: named.node, order: named.order.clone(), range: None });
        }
        let sites = model.sites.iter().filter(|own| own.site.kind != SiteKind::Factor);
        let known = sites.map(|own| &*own.site.name);
        let known = known.chain(inputs().map(|own| &*graph.input(own.id).name));
        unknown_name(name, "site or input", known).fail()
    }

    fn make_way_for_numbers(&mut self, name: &str, count: usize) -> Result<()> {
        let dims = vec![("numbers".to_owned(), count)];
        let buffer = host_buffer(name, BufferRole::Data, dims, size_of::<f64>());
        self.make_way(&[buffer], "fix it at one number for all its elements")
    }

    /// The position of `label` along the dimension `dim`.
    fn position_of(&self, dim: &str, label: &str) -> Result<usize> {
        let labels = self.labels.get(dim).map_or(&[][..], |labels| &labels[..]);
        labels.iter().position(|own| own == label).ok_or_else(|| {
            let known = || labels.iter().map(String::as_str);
            let hint = nearest_hint(label, known());
            let message =
                format!("`{label}` is not one of its labels, which are {}{hint}", quoted(known()));
            new_error(ErrorKind::InvalidInput, message).site(dim).into()
        })
    }

    /// The numbers of `column`, with labels as their positions. Each must be in the target's range.
    fn numbers(
        &mut self,
        graph: &Graph,
        name: &str,
        target: &Fixable,
        column: &Column,
        values: &Data,
    ) -> Result<Vec<f64>> {
        let (count, number) = numbers_of(column);
        self.make_way_for_numbers(name, count)?;
        let mut numbers = collected((0..count).map(number))?;
        let refuse =
            |message: String| new_error(ErrorKind::InvalidInput, message).site(name).fail();
        if let Some(codes) = Outline::of(values).coded.get(name) {
            let Some(Range::Dim(range)) = target.range else {
                return refuse("it is given labels, but takes numbers".into());
            };
            let position = |label: &String| self.position_of(graph.dim_name(range), label);
            let positions: Vec<usize> = codes.iter().map(position).collect::<Result<_>>()?;
            for number in numbers.iter_mut().filter(|number| !number.is_nan()) {
                *number = positions[*number as usize] as f64;
            }
        }
        let count = match target.range {
            Some(Range::Dim(range)) => self.sizes(graph)[range],
            Some(Range::Binary) => 2,
            None => return Ok(numbers),
        };
        let is_valid =
            |x: f64| x.is_nan() || (x.fract() == 0.0 && (0.0..count as f64).contains(&x));
        match numbers.iter().find(|&&number| !is_valid(number)) {
            Some(wrong) => {
                refuse(format!("it cannot be {wrong}: give a whole number below {count}"))
            }
            None => Ok(numbers),
        }
    }

    /// `numbers`, which cover what results show of the target or the labels that `values` list, over
    /// all its elements. Those that they do not cover are NaN.
    fn spread(
        &mut self,
        question: &Question,
        name: &str,
        target: &Fixable,
        numbers: Vec<f64>,
        values: &Data,
    ) -> Result<Vec<f64>> {
        let graph = &question.graph;
        let sizes = self.sizes(graph);
        let view = question.view.as_ref().filter(|view| target.order.contains(&view.dim));
        let shown = view.map_or(target.order.clone(), |view| view.order(&target.order));
        let mut axes: Vec<Positions> = Vec::new();
        for &dim in &shown {
            let dim_name = graph.dim_name(dim);
            axes.push(match Outline::of(values).labels.get(dim_name) {
                Some(own) => Positions::Listed(
                    own.iter().map(|own| self.position_of(dim_name, own)).collect::<Result<_>>()?,
                ),
                None => Positions::Consecutive(0..sizes[dim]),
            });
        }
        let count: usize = axes.iter().map(Positions::len).product();
        if numbers.len() != count && numbers.len() != 1 {
            let message = format!(
                "it has {count} elements ({}), not {}; give all of them, or one for all",
                shape(graph, &shown, &sizes),
                numbers.len()
            );
            return new_error(ErrorKind::InvalidInput, message).site(name).fail();
        }
        if numbers.len() == 1 && count == sizes.count(&target.order) && view.is_none() {
            return Ok(numbers);
        }
        let count_in_all = sizes.count(&target.order);
        self.make_way_for_numbers(name, numbers.len().saturating_add(count_in_all))?;
        let mut elements = filled(f64::NAN, count_in_all)?;
        for at in 0..count {
            let mut rest = at;
            let mut place = 0;
            for (axis, &dim) in axes.iter().zip(&shown).rev() {
                place += axis.at(rest % axis.len()) * sumout_ir::row_major(&shown, &sizes, dim);
                rest /= axis.len();
            }
            let place = view.map_or(place, |view| view.place(&target.order, &sizes, place));
            elements[place] = numbers[at % numbers.len()];
        }
        Ok(elements)
    }
}
