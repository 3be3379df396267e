//! Makes the posterior of a prediction from the fitted one.

use std::collections::BTreeMap;
use std::sync::Arc;

use sumout_ir::{Binary, DimId, NodeId, Precision, Sizes};
use sumout_model::bind::{Binding, Needs, beyond_f32};
use sumout_model::labels::Labels;
use sumout_model::{Data, ErrorKind, Result, new_error};
use sumout_objective::forward::Output;
use sumout_plan::{BufferReport, BufferRole, host_buffer};
use sumout_runtime::Runtime;

use super::axes::{Axis, Layout, NewElements};
use super::completing::Completed;
use super::inputs::{Absent, Joiner, Lengths};
use super::request::Request;
use super::structure::Structure;
use crate::array::named_sizes;
use crate::posterior::feed::{Constant, Places};
use crate::posterior::inheritance::Inheritance;
use crate::posterior::positions::Matches;
use crate::posterior::question::{Basis, Question};
use crate::posterior::runner::Point;
use crate::posterior::state::{Held, Learnt, Posterior};
use crate::posterior::view::View;
use crate::store::collected;

const PREDICT_LESS: &str = "predict fewer rows at a time";

/// Which fitted element each one of `axes` is.
fn places(axes: &BTreeMap<DimId, Axis>) -> Places {
    let changed = axes.iter().filter(|(_, axis)| axis.size != axis.known);
    let of_axis = |axis: &Axis| Matches::Leading { known: axis.known, size: axis.size };
    Places(changed.map(|(&dim, axis)| (dim, of_axis(axis))).collect())
}

/// How many positions the view of `axis` lists, if it needs one.
fn count_shown(axis: &Axis, lengths: Option<&Lengths>) -> usize {
    let rows = lengths.map_or(1, |own| own.each.len());
    if axis.is_all_given() { 0 } else { rows.saturating_mul(axis.given.len()) }
}

impl Posterior<'_> {
    /// Whether it comes from `predict` or `forecast`.
    pub(crate) fn is_prediction(&self) -> bool {
        self.learnt == Learnt::Parent
    }

    /// The posterior on `data`, which have new elements along the dimension `name`: the `steps` of
    /// a forecast, or else rows.
    pub(super) fn extended(
        mut self,
        name: &str,
        steps: Option<usize>,
        data: &Data,
    ) -> Result<Self> {
        let fitted = self.question_to_extend(name)?;
        let record = self.runtime.record().clone();
        let graph = &fitted.graph;
        let mut structure =
            Structure { record: &record, model: &fitted.model, graph, appended: None };
        let named = structure.dim_called(name)?;
        structure.appended = Some(named).filter(|_| !self.is_prediction());
        if steps.is_some() {
            structure.check_can_grow(named)?;
        }

        // Check the new data by themselves, and find their places among the fitted ones.
        let fitted_sizes = &self.runtime.sizes().clone();
        let fitted_labels = &self.whole_labels(&fitted);
        let request = Request { structure, named, steps, fitted_sizes, fitted_labels, data };
        request.check_names()?;
        for &dim in request.row_dims().iter() {
            structure.check_size_is_its_own(dim)?;
        }
        let completed = Completed::new(&request)?;
        let previous = self.sizes(&completed.record.graph);
        let needs = Needs::holding_nothing(&completed.record, &|_| false, Some(&previous));
        let binding = needs.bind(&completed.data)?;
        let along = |dim: DimId| NewElements {
            size: binding.sizes[dim],
            labels: binding.labels.get(request.name(dim)),
        };
        let Layout { axes, changes } = request.layout(&completed, along)?;

        // Join the two in a runtime of their own.
        let size = |dim: DimId| axes.get(&dim).map_or(fitted_sizes[dim], |axis| axis.size);
        let sizes = Sizes::new(&record.graph, size);
        let places = places(&axes);
        let lengths = self.lengths(&fitted, &request, &axes[&named], &places, &sizes)?;
        let lengths = lengths.as_ref();
        let mut runtime = self.room_for(structure, &sizes, count_shown(&axes[&named], lengths))?;
        let joiner = Joiner { fitted: &self.runtime, axes: &axes, sizes: &sizes, lengths };
        let absent = self.supply_inputs(&mut runtime, &joiner, &fitted, structure, &binding)?;

        let has_past = axes[&named].known > 0 && structure.joins_elements(named);
        let mut doubts =
            [request.doubts(&axes), request.doubt_latents(), binding.warnings.clone()].concat();
        if has_past {
            doubts.extend(request.doubt_the_past(&joiner, &binding)?);
        }
        if runtime.precision() == Precision::F32 {
            doubts.extend(beyond_f32(&completed.record, &binding));
        }
        let as_fitted = request.as_fitted(&changes);

        // Build their model.
        let mut heir = Inheritance::new(fitted.clone(), (*fitted.model).clone(), changes);
        let view = heir.view(named, &axes[&named], lengths, has_past)?;
        heir.warnings = doubts;
        let flags = heir.flag_absent(absent);
        let mut lacking = fitted.absent.clone();
        lacking.extend(self.bequeath(&mut heir, named, axes[&named].is_appended(), lengths)?);
        heir.model.do_without(&mut heir.graph, |input| runtime.lacks(input));
        heir.model.mask_absent(&mut heir.graph, &flags);
        lacking.extend(flags);

        let runtime = Held::Owned(Box::new(runtime));
        let mut child = Self::new(runtime, &self.objective, self.source.seed, Learnt::Parent);
        child.source.count = self.source.count;
        child.labels = labels_of(structure, &axes, view.as_ref());
        child.warnings.clone_from(&self.warnings);
        child.as_fitted = as_fitted;
        child.has_new_observations = request.has_observations();
        let unscored: Arc<[Arc<str>]> = heir.unscored[..].into();
        let mut child = child.inherit(heir, Some((self, places)))?;
        let prepared = child.prepared.as_mut().expect("it has been prepared");
        prepared.view = view.map(Arc::new);
        prepared.absent = lacking;
        prepared.unscored = unscored;
        prepared.require_priors();
        let question = prepared.clone();
        child.check_parameters(question, Basis::Posterior)?;
        Ok(child)
    }

    /// The question on all the fitted rows, which new ones along `name` will follow.
    fn question_to_extend(&mut self, name: &str) -> Result<Question> {
        if self.prepared.as_ref().is_some_and(|own| !own.model.interventions.is_empty()) {
            let message = "a prediction cannot follow an intervention; predict first, and then \
                           `intervene`";
            return new_error(ErrorKind::InvalidSetting, message).site(name).fail();
        }
        if !self.chosen.is_empty() && self.parent.is_none() {
            self.chosen.clear();
            self.prepared = None;
        }
        self.question()
    }

    /// The labels of every element, also those that results do not show.
    fn whole_labels(&self, question: &Question) -> Labels {
        let mut labels = self.labels.clone();
        if let Some(View { dim, labels: Some(whole), .. }) = question.view.as_deref() {
            labels.insert(question.graph.dim_name(*dim).into(), whole.clone());
        }
        labels
    }

    /// A runtime for the joined data at `sizes`, if the budget has room for it beside this one,
    /// and for a view of `shown` positions.
    fn room_for(&mut self, structure: Structure, sizes: &Sizes, shown: usize) -> Result<Runtime> {
        let graph = &structure.record.graph;
        let width = if self.runtime.precision() == Precision::F32 { 4 } else { 8 };
        let mut buffers: Vec<BufferReport> = Vec::new();
        for input in structure.inputs().map(|input| graph.input(input.id)) {
            let dims = named_sizes(graph, &input.order, sizes);
            buffers.push(host_buffer(&input.name, BufferRole::Data, dims, width));
        }
        // One input at a time is joined on the host, as f64.
        let largest = buffers.iter().max_by_key(|buffer| buffer.bytes);
        let dims = largest.map(|own| own.dims.clone()).unwrap_or_default();
        let joining = size_of::<f64>() + size_of::<bool>();
        buffers.push(host_buffer("(joining)", BufferRole::Data, dims, joining));
        // The view and the input that it makes each list them.
        let positions = vec![("positions".to_owned(), shown)];
        buffers.push(host_buffer("(shown)", BufferRole::Data, positions, 2 * size_of::<usize>()));
        self.runtime.budget().admit(&self.memory(&buffers), PREDICT_LESS)?;
        self.runtime.unload();
        Runtime::blank(structure.record.clone(), self.runtime.resources().for_other_data(), sizes)
    }

    /// Gives `runtime` each input, from the fitted data and those of `binding`. Returns the
    /// elements that neither have.
    fn supply_inputs(
        &self,
        runtime: &mut Runtime,
        joiner: &Joiner,
        fitted: &Question,
        structure: Structure,
        binding: &Binding,
    ) -> Result<Vec<Absent>> {
        let graph = &fitted.graph;
        let mut absent = Vec::new();
        for input in structure.inputs() {
            let given = binding.inputs.iter().find(|(id, _)| *id == input.id);
            let given = given.map(|(_, source)| source);
            let flags = fitted.absent.get(&graph.input(input.id).node);
            let holds_flags = |own: &&Constant| Some(&graph.input(own.input).node) == flags;
            let was_absent = self.constants.iter().find(holds_flags);
            absent.extend(joiner.supply(runtime, input, given, was_absent)?);
        }
        Ok(absent)
    }

    /// Where new steps follow the fitted ones, the length that each row of the joined data has been
    /// fitted with, if the model gives any.
    fn lengths(
        &mut self,
        fitted: &Question,
        request: &Request,
        axis: &Axis,
        places: &Places,
        sizes: &Sizes,
    ) -> Result<Option<Lengths>> {
        if !axis.is_appended() {
            return Ok(None);
        }
        request.check_no_lengths()?;
        let steps = axis.given.len();
        let time = request.named;
        let mut question = fitted.clone();
        let all = question.model.lengths(&question.graph, time);
        let graph = &mut question.graph;
        let shorter = |a: NodeId, b: NodeId| {
            let is_shorter = graph.binary(Binary::Less, a, b);
            graph.select(is_shorter, a, b)
        };
        let Some(node) = all.into_iter().reduce(shorter) else { return Ok(None) };
        let rows = graph[node].dims.to_vec();
        let place = places.of(graph, &rows, self.runtime.sizes());
        let output = Output { name: "(lengths)".into(), node, order: rows.clone() };
        let found = self.at(question, &output, Point::Draw(0))?;
        let each = (0..sizes.count(&rows)).map(|at| place(at).map_or(0, |at| found[at] as usize));
        Ok(Some(Lengths { time, each: collected(each)?, rows, steps }))
    }
}

/// The labels of results, by the name of each dimension and alias.
fn labels_of(structure: Structure, axes: &BTreeMap<DimId, Axis>, view: Option<&View>) -> Labels {
    let graph = &structure.record.graph;
    let mut labels = Labels::new();
    for dim in graph.dim_ids() {
        let Some(Axis { labels: Some(all), given, .. }) = axes.get(&graph.root(dim)) else {
            continue;
        };
        let is_part = view.is_some_and(|view| view.dim == dim);
        let shown =
            if is_part { given.iter().map(|at| all[at].clone()).collect() } else { all.clone() };
        labels.insert(graph.dim_name(dim).into(), shown);
    }
    labels
}
