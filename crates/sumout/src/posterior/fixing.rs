//! Turns the numbers that a user gives for a site or an input into an intervention on its elements.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Graph, NodeId, Role, Ty, row_major};
use sumout_model::bind::shape;
use sumout_model::record::{Range, SiteKind, quoted};
use sumout_model::{
    Data, ErrorKind, Outline, Result, new_error, numbers_of, suggestion, unknown_name,
};
use sumout_objective::forward::{Intervention, converted, standardised};
use sumout_plan::{BufferRole, host_buffer};

use super::feed::Constant;
use super::positions::Positions;
use super::question::Question;
use super::state::Posterior;
use crate::store::{collected, filled};

/// A site or an input that can be fixed.
struct Fixable<'a> {
    name: &'a str,
    node: NodeId,
    order: Vec<DimId>,
    /// The values that it can take, if they are few.
    range: Option<Range>,
    /// If it is a site that is not centred, the position of the standard one.
    standard: Option<usize>,
}

impl Fixable<'_> {
    fn refuse<T>(&self, message: impl Into<String>) -> Result<T> {
        new_error(ErrorKind::InvalidInput, message).site(self.name).fail()
    }
}

impl Posterior<'_> {
    /// Adds to `question` the intervention on `name`, which `values` have. Returns its dimensions.
    pub(super) fn fix(
        &mut self,
        question: &mut Question,
        name: &str,
        values: &Data,
    ) -> Result<Vec<DimId>> {
        let target = self.fixable(question, name)?;
        let numbers = self.numbers(&question.graph, &target, values)?;
        let elements = self.spread(question, &target, numbers, values)?;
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
        let model = Arc::make_mut(&mut question.model);
        let mut intervention = Intervention { target: target.node, value, applies };
        if let Some(site) = target.standard.map(|at| &model.sites[at].site) {
            let Some(value) = standardised(graph, site, target.node, value) else {
                return target.refuse(format!("its scale is not known here; fix `{}`", site.name));
            };
            intervention = Intervention { target: site.value, value, applies };
        }
        model.interventions.push(intervention);
        // An input that is fixed is no longer missing.
        if let Some(&is_present) = model.presences.get(&target.node) {
            let value = graph.truth(true);
            model.interventions.push(Intervention { target: is_present, value, applies });
        }
        Ok(target.order)
    }

    fn fixable<'n>(&self, question: &Question, name: &'n str) -> Result<Fixable<'n>> {
        let Question { graph, model, .. } = question;
        let inputs = || self.runtime.record().inputs.iter().filter(|own| own.constant.is_none());
        let declared = || inputs().map(|own| graph.input(own.id));
        let range_of = |node: NodeId| match graph[node].ty {
            Ty::Bool => Some(Range::Binary),
            _ => inputs().find(|own| graph.input(own.id).node == node)?.range.map(Range::Dim),
        };
        if let Some(at) = model.position(name) {
            let site = &model.sites[at].site;
            let Some(node) = model.sites[at].read_as(graph) else {
                let message = "it is observed at a value that is no input of its own, so nothing \
                               can read another in its place; fix what that is computed from";
                return site.error(ErrorKind::InvalidValue, message).fail();
            };
            let range =
                if let SiteKind::Finite(own) = site.kind { Some(own) } else { range_of(node) };
            return Ok(Fixable { name, node, order: site.order(), range, standard: None });
        }
        if let Some(input) = declared().find(|own| *own.name == *name) {
            let node = input.node;
            return Ok(Fixable {
                name,
                node,
                order: input.order.clone(),
                range: range_of(node),
                standard: None,
            });
        }
        if let Some(named) = model.deterministics.iter().find(|named| *named.name == *name) {
            // The graph is simplified across such a value, so its readers need not read its node.
            let Some(at) = model.standard_site(name) else {
                let message = "it is a deterministic value, and has no noise to replace; fix the \
                               sites or inputs that it is computed from";
                return new_error(ErrorKind::InvalidValue, message).site(name).fail();
            };
            let order = model.sites[at].site.order();
            return Ok(Fixable { name, node: named.node, order, range: None, standard: Some(at) });
        }
        let known = model.names().chain(declared().map(|own| &*own.name));
        unknown_name(name, "site or input", known).fail()
    }

    fn make_way_for_numbers(&mut self, name: &str, count: usize) -> Result<()> {
        let dims = vec![("numbers".to_owned(), count)];
        let buffer = host_buffer(name, BufferRole::Data, dims, size_of::<f64>());
        self.make_way(&[buffer], "fix it at one number for all its elements")
    }

    /// The position of each of `labels` along the dimension `dim`.
    fn positions_of(&self, dim: &str, labels: &[String]) -> Result<Vec<usize>> {
        let all = self.labels.get(dim).map_or(&[][..], |labels| labels);
        let known = || all.iter().map(String::as_str);
        let positions: FxHashMap<&str, usize> = known().zip(0..).collect();
        let position = |label: &String| match positions.get(label.as_str()) {
            Some(&position) => Ok(position),
            None => {
                let hint = suggestion(label, known());
                let all = quoted(known());
                let message = format!("`{label}`{hint} is not one of its labels, which are {all}");
                new_error(ErrorKind::InvalidInput, message).site(dim).fail()
            }
        };
        labels.iter().map(position).collect()
    }

    /// The numbers that `values` have for `target`, with labels as their positions. Each must be in
    /// its range.
    fn numbers(&mut self, graph: &Graph, target: &Fixable, values: &Data) -> Result<Vec<f64>> {
        let (count, number) = numbers_of(values.get(target.name).expect("the data have this name"));
        self.make_way_for_numbers(target.name, count)?;
        let mut numbers = collected((0..count).map(number))?;
        if let Some(labels) = Outline::of(values).coded.get(target.name) {
            let Some(Range::Dim(range)) = target.range else {
                return target.refuse("it is given labels, but takes numbers");
            };
            let positions = self.positions_of(graph.dim_name(range), labels)?;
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
        if let Some(wrong) = numbers.iter().find(|&&number| !is_valid(number)) {
            return target
                .refuse(format!("it cannot be {wrong}: give a whole number below {count}"));
        }
        Ok(numbers)
    }

    /// `numbers`, which cover what results show of the target or the labels that `values` list, over
    /// all its elements. Those that they do not cover are NaN.
    fn spread(
        &mut self,
        question: &Question,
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
            let name = graph.dim_name(dim);
            axes.push(match Outline::of(values).labels.get(name) {
                Some(labels) => Positions::Listed(self.positions_of(name, labels)?),
                None => Positions::Consecutive(0..sizes[dim]),
            });
        }
        let count: usize = axes.iter().map(Positions::len).product();
        if numbers.len() != count && numbers.len() != 1 {
            return target.refuse(format!(
                "it has {count} elements ({}), not {}; give all of them, or one for all",
                shape(graph, &shown, &sizes),
                numbers.len()
            ));
        }
        if view.is_none() && axes.iter().all(|axis| matches!(axis, Positions::Consecutive(_))) {
            return Ok(numbers);
        }
        let count_in_all = sizes.count(&target.order);
        self.make_way_for_numbers(target.name, numbers.len().saturating_add(count_in_all))?;
        let mut elements = filled(f64::NAN, count_in_all)?;
        for at in 0..count {
            let mut rest = at;
            let mut place = 0;
            for (axis, &dim) in axes.iter().zip(&shown).rev() {
                place += axis.at(rest % axis.len()) * row_major(&shown, &sizes, dim);
                rest /= axis.len();
            }
            let place = view.map_or(place, |view| view.place(&target.order, &sizes, place));
            elements[place] = numbers[at % numbers.len()];
        }
        Ok(elements)
    }
}
