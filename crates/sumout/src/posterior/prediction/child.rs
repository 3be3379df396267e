//! Makes the posterior of a prediction from the fitted one.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, DimId, Extent, NodeId, Op, Precision, Rewrite, Role, Sizes, Ty};
use sumout_model::labels::Labels;
use sumout_model::record::{Range, SiteKind};
use sumout_model::{Data, ErrorKind, Result, new_error, note_warning};
use sumout_objective::forward::{Output, latent_statistics, messages};
use sumout_plan::{BufferRole, host_buffer};
use sumout_runtime::Runtime;

use super::axes::{Axis, Layout, Request, bare_record};
use super::inputs::{Absent, Joiner, Lengths};
use super::structure::Structure;
use crate::array::named_sizes;
use crate::posterior::feed::{Constant, Places};
use crate::posterior::inheritance::Inheritance;
use crate::posterior::positions::Matches;
use crate::posterior::question::{Basis, Question, inputs_of};
use crate::posterior::runner::Point;
use crate::posterior::state::{Held, Learnt, Parent, Posterior};
use crate::posterior::view::View;
use crate::store::collected;

const PREDICT_LESS: &str = "predict fewer rows at a time";

/// Which fitted element each one of `axes` is.
fn places(axes: &BTreeMap<DimId, Axis>) -> Places {
    let changed = axes.iter().filter(|(_, axis)| axis.size != axis.known);
    let of_axis = |axis: &Axis| Matches::Leading { known: axis.known, size: axis.size };
    Places(changed.map(|(&dim, axis)| (dim, of_axis(axis))).collect())
}

impl Posterior<'_> {
    /// Whether it comes from `predict` or `forecast`.
    pub(crate) fn is_prediction(&self) -> bool {
        self.learnt == Learnt::Parent
    }

    /// The posterior on `data`, which have new elements along the dimension `name`: the `steps` of a
    /// forecast, or else rows.
    pub(super) fn extended(
        mut self,
        name: &str,
        steps: Option<usize>,
        data: &Data,
    ) -> Result<Self> {
        if !self.chosen.is_empty() && self.parent.is_none() {
            // New rows follow all the fitted ones.
            self.chosen.clear();
            self.prepared = self.prepared.take().filter(|own| !own.model.interventions.is_empty());
        }
        let fitted = self.question()?;
        if !fitted.model.interventions.is_empty() {
            let message = "a prediction cannot follow an intervention; predict first, and then \
                           `intervene`";
            return new_error(ErrorKind::InvalidSetting, message).site(name).fail();
        }
        let record = self.runtime.record().clone();
        let structure = Structure { record: &record, model: &fitted.model, graph: &fitted.graph };
        let named = structure.dim_called(name)?;
        if steps.is_some() {
            structure.check_can_grow(named)?;
        }
        let fitted_sizes = &self.runtime.sizes().clone();
        let fitted_labels = &self.whole_labels(&fitted);
        let request = Request { structure, named, steps, fitted_sizes, fitted_labels, data };
        request.check_names()?;
        let bare = bare_record(structure);
        let completed = request.completed(data, &bare)?;
        let Layout { axes, changes, binding } = request.layout(&completed, &bare)?;

        let size = |dim: DimId| axes.get(&dim).map_or(fitted_sizes[dim], |axis| axis.size);
        let sizes = Sizes::new(&record.graph, size);
        let places = places(&axes);
        let lengths = match steps {
            Some(_) => self.lengths(&fitted, named, &places, &sizes)?,
            None => None,
        };
        let rows = lengths.as_ref().map_or(1, |own| own.each.len());
        let shown = if axes[&named].is_all_given() { 0 } else { axes[&named].given.len() };
        let mut runtime = self.room_for(structure, &sizes, rows.saturating_mul(shown))?;
        let joiner =
            Joiner { fitted: &self.runtime, axes: &axes, sizes: &sizes, lengths: lengths.as_ref() };
        let mut absent = Vec::new();
        for input in structure.inputs() {
            let given = binding.inputs.iter().find(|(id, _)| *id == input.id);
            let flags = fitted.absent.get(&record.graph.input(input.id).node);
            let holds_flags = |own: &&Constant| Some(&fitted.graph.input(own.input).node) == flags;
            let was_absent = self.constants.iter().find(holds_flags);
            let given = given.map(|(_, source)| source);
            absent.extend(joiner.supply(&mut runtime, input, given, was_absent)?);
        }

        let mut heir = Inheritance::new(fitted.clone(), (*fitted.model).clone(), changes);
        let view = heir.view(named, &axes[&named], lengths.as_ref())?;
        let flags = heir.flag_absent(absent);
        let mut lacking = fitted.absent.clone();
        lacking.extend(self.bequeath(&mut heir, named, steps.zip(lengths.as_ref()))?);
        heir.model.do_without(&mut heir.graph, |input| runtime.lacks(input));
        heir.model.mask_absent(&mut heir.graph, &flags);
        lacking.extend(flags);

        let mut child = Self::new(
            Held::Owned(Box::new(runtime)),
            &self.objective,
            self.source.seed,
            Learnt::Parent,
        );
        child.source.count = self.source.count;
        child.labels = labels_of(structure, &axes, view.as_ref());
        child.warnings.clone_from(&self.warnings);
        for doubt in request.doubts(&axes).into_iter().chain(binding.warnings.clone()) {
            note_warning(&mut child.warnings, doubt);
        }
        let mut child = child.inherit(heir, Some((self, places)))?;
        let prepared = child.prepared.as_mut().expect("it has been prepared");
        prepared.view = view.map(Arc::new);
        prepared.absent = lacking;
        Ok(child)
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
        let buffers = structure.inputs().map(|input| {
            let declared = graph.input(input.id);
            host_buffer(
                &declared.name,
                BufferRole::Data,
                named_sizes(graph, &declared.order, sizes),
                width,
            )
        });
        let mut buffers: Vec<_> = buffers.collect();
        // One input at a time is joined on the host, as f64.
        let largest = buffers.iter().max_by_key(|buffer| buffer.bytes).map(|own| own.dims.clone());
        let joining = size_of::<f64>() + size_of::<bool>();
        buffers.push(host_buffer(
            "(joining)",
            BufferRole::Data,
            largest.unwrap_or_default(),
            joining,
        ));
        // The view and the input that it makes each list them.
        let positions = vec![("positions".to_owned(), shown)];
        buffers.push(host_buffer("(shown)", BufferRole::Data, positions, 2 * size_of::<usize>()));
        self.runtime.budget().admit(&self.memory(&buffers), PREDICT_LESS)?;
        self.runtime.unload();
        Runtime::blank(structure.record.clone(), self.runtime.resources().for_other_data(), sizes)
    }

    /// The length that each row of the joined data has been fitted with along `time`, if the model
    /// gives any.
    fn lengths(
        &mut self,
        fitted: &Question,
        time: DimId,
        places: &Places,
        sizes: &Sizes,
    ) -> Result<Option<Lengths>> {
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
        Ok(Some(Lengths { time, each: collected(each)?, rows }))
    }

    /// Gives `heir` all that the fit knows. Returns where its parameters are absent.
    fn bequeath(
        &self,
        heir: &mut Inheritance,
        named: DimId,
        ragged: Option<(usize, &Lengths)>,
    ) -> Result<FxHashMap<NodeId, NodeId>> {
        let lacking = self.pass_on_inputs(heir);
        let Question { model, evidence, graph, .. } = &mut heir.fitted;
        let messages = messages(model, evidence, graph, &heir.changes, |_| false)?;
        heir.model.drop_guide();
        heir.show_all_but_padding();
        heir.take_latents();
        heir.receive(messages)?;

        let mut rewrite = Rewrite::default();
        heir.hold_data_statistics(&mut rewrite);
        for statistic in latent_statistics(&heir.model, &heir.graph, &heir.changes) {
            let drawn = heir.fitted.at_a_draw(Basis::Posterior, |draw, graph| {
                let node = draw.apply(graph, statistic)?;
                Ok(vec![Output { name: String::new(), node, order: Vec::new() }])
            })?;
            heir.hold(&mut rewrite, statistic, drawn[0].node);
        }
        let mut restored = heir.hold_sizes(&mut rewrite, named, self.runtime.sizes());
        if let Some((steps, lengths)) = ragged {
            restored.extend(heir.lengthen(&mut rewrite, lengths, steps));
        }
        heir.model.rewrite(&mut heir.graph, rewrite, |rewrite| {
            for (old, new) in restored {
                rewrite.replace(old, new);
            }
        });
        Ok(lacking)
    }

    /// Feeds `heir` each input of the model that is not data: a parameter, or something that this
    /// posterior has inherited itself. Returns where a parameter is absent.
    fn pass_on_inputs(&self, heir: &mut Inheritance) -> FxHashMap<NodeId, NodeId> {
        let record = self.runtime.record();
        let mut roots = heir.model.roots();
        roots.extend(heir.fitted.absent.values());
        let mut lacking = FxHashMap::default();
        for input in inputs_of(&heir.graph, &roots) {
            let is_data = record.inputs.iter().any(|own| own.id == input);
            if is_data || heir.constants.iter().any(|own| own.input == input) {
                continue;
            }
            let node = heir.graph.input(input).node;
            let mut feeds = self.parent.iter().flat_map(|parent| &parent.feeds);
            let blank = if heir.graph[node].ty == Ty::Float { f64::NAN } else { 0.0 };
            let filler = feeds.find(|feed| feed.input == input).map_or(blank, |feed| feed.filler);
            heir.feed(input, node, filler);
            if record.parameters.iter().any(|own| own.id == input)
                && heir.changes.alters(&heir.graph, &heir.graph[node].dims)
            {
                let is_known = heir.graph.is_number(node);
                lacking.insert(node, heir.graph.not(is_known));
            }
        }
        lacking
    }
}

impl Inheritance {
    /// A mask for missing observations says nothing about new rows, so only lengths hide anything.
    fn show_all_but_padding(&mut self) {
        let times: Vec<DimId> = self.graph.dim_ids().collect();
        let masks =
            times.into_iter().flat_map(|time| self.model.length_masks(&mut self.graph, time));
        let masks: Vec<NodeId> = masks.collect();
        for own in &mut self.model.sites {
            own.shown.retain(|mask| masks.contains(mask));
        }
    }

    /// Gives each latent its fitted draws, where the fit knows it.
    fn take_latents(&mut self) {
        let fitted = self.fitted.model.clone();
        for (at, own) in fitted.sites.iter().enumerate().filter(|(_, own)| own.fitted.is_some()) {
            let site = &own.site;
            let order = site.order();
            let (value, settled) = if self.changes.renews(&self.graph, &order) {
                let is_finite = matches!(site.kind, SiteKind::Finite(_));
                ((!is_finite).then(|| self.graph.constant(f64::NAN)), self.graph.truth(is_finite))
            } else {
                let known = self.fitted.evidence.known_value(&mut self.fitted.graph, own);
                let (input, value) =
                    self.graph.add_input(&site.name, &order, Ty::Float, Role::Parameter);
                self.feed(input, known, f64::NAN);
                let is_whole =
                    self.graph.always(own.settled) && !self.changes.alters(&self.graph, &order);
                let settled = if is_whole { own.settled } else { self.graph.is_number(value) };
                let value = match site.kind {
                    SiteKind::Finite(Range::Dim(range)) => self.graph.to_index(value, range),
                    SiteKind::Finite(Range::Binary) => self.graph.to_binary_index(value),
                    _ => value,
                };
                (Some(value), settled)
            };
            self.model.sites[at].fitted = value;
            self.model.sites[at].settled = settled;
        }
    }

    /// Has `rewrite` hold the size of each dimension that grows or is `named`, as in a time that is
    /// scaled to end at 1. Returns each size with itself.
    fn hold_sizes(
        &mut self,
        rewrite: &mut Rewrite,
        named: DimId,
        fitted: &Sizes,
    ) -> Vec<(NodeId, NodeId)> {
        let graph = &mut self.graph;
        // The library's own loops still run to the end of their dimension.
        for node in graph.cone(&self.model.roots()) {
            let is_hidden =
                graph[node].dims.iter().any(|&dim| graph.dim_name(dim).starts_with('('));
            if is_hidden
                && graph[node].op == Op::Binary(Binary::Equal)
                && graph.fixed_by_data(&[node])[&node]
            {
                rewrite.replace(node, node);
            }
        }
        let mut sizes = Vec::new();
        for &dim in self.changes.extended.union(&[named]).iter() {
            let size = graph.size(dim);
            rewrite.replace(size, graph.constant(fitted[dim] as f64));
            sizes.push((size, size));
        }
        sizes
    }

    /// Has `rewrite` make each row `steps` longer. Returns each old length with the new one.
    fn lengthen(
        &mut self,
        rewrite: &mut Rewrite,
        lengths: &Lengths,
        steps: usize,
    ) -> Vec<(NodeId, NodeId)> {
        let each = lengths.each.clone();
        let longer = self
            .constant("(lengths)", &lengths.rows, Ty::Float, move |row| (each[row] + steps) as f64);
        let position = self.graph.iota(lengths.time);
        let position = self.graph.to_float(position);
        let mask = self.graph.binary(Binary::Less, position, longer);
        for old in self.model.length_masks(&mut self.graph, lengths.time) {
            rewrite.replace(old, mask);
        }
        self.model.lengths(&self.graph, lengths.time).into_iter().map(|old| (old, longer)).collect()
    }

    /// For each input with `absent` elements, the node that flags them.
    fn flag_absent(&mut self, absent: Vec<Absent>) -> FxHashMap<NodeId, NodeId> {
        let mut all = FxHashMap::default();
        for Absent { input, flags, holder } in absent {
            let declared = self.graph.input(input).clone();
            let new = || self.graph.add_input("(absent)", &declared.order, Ty::Bool, Role::Data).0;
            let holder = holder.unwrap_or_else(new);
            let element = Box::new(move |at: usize| flags[at].into());
            self.constants.push(Constant { input: holder, element });
            all.insert(declared.node, self.graph.input(holder).node);
        }
        all
    }

    /// The part of `dim` that the new data list, unless that is all of it.
    fn view(&mut self, dim: DimId, axis: &Axis, lengths: Option<&Lengths>) -> Result<Option<View>> {
        if axis.is_all_given() {
            return Ok(None);
        }
        let count = axis.given.len();
        let name = self.graph.dim_name(dim).to_owned();
        let part = self.graph.add_dim(&name, Extent::Fixed(count));
        let rows = lengths.map_or(Vec::new(), |own| own.rows.clone());
        let positions: Vec<usize> = match lengths {
            Some(own) => {
                collected((0..own.each.len() * count).map(|at| own.each[at / count] + at % count))?
            }
            None => collected(axis.given.iter())?,
        };
        let elements = collected(positions.iter().copied())?;
        let order = [&rows[..], &[part]].concat();
        let index = self.constant("(shown)", &order, Ty::Index, move |at| elements[at] as f64);
        Ok(Some(View { dim, part, rows, positions, index, labels: axis.labels.clone() }))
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

impl<'a> Posterior<'a> {
    /// Makes the model of `heir` its own, and checks its data. The `fitted` posterior stays for as
    /// long as something is taken from it.
    pub(crate) fn inherit(
        mut self,
        heir: Inheritance,
        fitted: Option<(Posterior<'a>, Places)>,
    ) -> Result<Self> {
        let Inheritance { fitted: question, graph, model, mut feeds, constants, .. } = heir;
        self.constants = constants;
        if let Some((posterior, places)) = fitted {
            for feed in &mut feeds {
                feed.varies = posterior.varies(&question.graph, &[feed.node]);
            }
            self.parent = Some(Box::new(Parent { posterior, question, feeds, places }));
        }
        self.prepare(graph, model)?;
        self.check_data()?;
        Ok(self)
    }
}
