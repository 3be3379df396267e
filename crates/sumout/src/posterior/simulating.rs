//! Whole data sets, drawn from a model.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use sumout_ir::{DimId, Graph, InputId, NodeId, Precision, Rewrite, Sizes};
use sumout_model::record::{Record, SiteKind};
use sumout_model::{
    Data, ErrorKind, Outline, Result, Trace, bind, coded, new_error, suggestion, without,
};
use sumout_objective::Traced;
use sumout_objective::forward::{ForwardSite, JointDraw, Observations, Output, source_input};
use sumout_runtime::{Resources, Runtime};

use super::question::{Basis, Question};
use super::runner::Point;
use super::state::{Held, Learnt, Posterior, given_latents};

/// Any constant would do: these are the first bits of the golden ratio.
const SIMULATION: u64 = 0x9e37_79b9_7f4a_7c15;

/// `data` with every observation of `model` drawn from it, ready to be fitted. Each latent is there
/// too under its own name, so that [`Data::get`] has the truth to check a fit against.
///
/// `data` give the other inputs, and the sizes that those leave open. A latent or a `param` that
/// they name takes that value; any other is drawn from its prior, or stays at its start.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let rows = m.plate("rows", ..);
///     let mean = m.sample("mean", Normal::new(0.0, 10.0));
///     rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
/// }
///
/// let data = sumout::simulate(model, &Data::new().size("rows", 400).with("mean", 3.0), 0)?;
/// let mut fit = Svi::new(model, AutoDelta::new()).optimizer(Adam::new(0.1)).build(&data)?;
/// fit.run(500)?;
/// assert!((fit.value("mean")?[0] - 3.0).abs() < 0.2);
/// # Ok::<(), sumout::Error>(())
/// ```
pub fn simulate<'a>(model: impl Fn(&Trace), data: &Data<'a>, seed: u64) -> Result<Data<'a>> {
    let outline = Outline::of(data);
    let model = sumout_runtime::within_budget(model, None);
    let Traced { record, objective, .. } = Traced::at_a_point(&model, &given_latents, outline)?;
    let sizes: Sizes = bind::sizes(&record, outline, None)?;
    let resources = Resources::in_precision(Precision::F64);
    let inputs = without(data, |name| is_given_value(&record, name));
    let runtime = Runtime::for_queries(record, resources, &inputs, &sizes)?;
    let runtime = Held::Owned(Box::new(runtime));
    // A fit of the same seed must not predict with the noise that made its data.
    let stream = seed ^ SIMULATION;
    let mut world = Posterior::new(runtime, &Arc::new(objective), stream, Learnt::OtherData);
    world.runtime.start(seed, &[])?;
    let mut question = world.question()?;
    close_gaps(&mut question);
    check_can_draw(&question, data)?;
    world.take_given(&mut question, data)?;
    world.check_parameters(question.clone(), Basis::Prior)?;
    world.draw_all(question, data.clone())
}

/// Whether `name` is that of a latent, a parameter or a deterministic value, and of no input.
fn is_given_value(record: &Record, name: &str) -> bool {
    let is_named = |id: InputId| *record.graph.input(id).name == *name;
    let is_value = record.model.iter().any(|site| site.is_latent() && *site.name == *name)
        || record.parameters.iter().any(|parameter| is_named(parameter.id))
        || record.deterministics.iter().any(|named| *named.name == *name);
    is_value && !record.inputs.iter().any(|input| is_named(input.id))
}

/// Makes each observed input present everywhere, as it will be in the result. Otherwise its readers
/// would take a latent in a gap, and disagree with the number that the result has there.
fn close_gaps(Question { graph, model, .. }: &mut Question) {
    let mut flags: Vec<NodeId> = Vec::new();
    for own in model.sites.iter().filter(|own| own.site.kind == SiteKind::Observed) {
        if let Some((input, _)) = source_input(graph, &own.site, own.site.value) {
            flags.extend(model.presences.get(&graph.input(input).node));
        }
    }
    if flags.is_empty() {
        return;
    }
    let mut rewrite: Rewrite = Rewrite::default();
    for is_present in flags {
        rewrite.replace(is_present, graph.truth(true));
    }
    Arc::make_mut(model).rewrite(graph, rewrite, |_| {});
}

/// Refuses a model with a factor on its latents, unless `data` give them all.
fn check_can_draw(Question { graph, model, .. }: &Question, data: &Data) -> Result<()> {
    let mut latents = model.sites.iter().filter(|own| own.is_latent());
    let are_all_given = latents.all(|own| data.get(&own.site.name).is_some());
    match model.sites.iter().find(|own| own.weighs_latents(graph)) {
        Some(factor) if !are_all_given => {
            let message = "it weighs the latents, which cannot then be drawn from their priors; \
                           give them values";
            factor.site.error(ErrorKind::InvalidValue, message).fail()
        }
        _ => Ok(()),
    }
}

/// The draw of a latent, or of the input that an observed site reads. A site that is observed at a
/// constant has none.
fn simulated(own: &ForwardSite, draw: &mut JointDraw, graph: &mut Graph) -> Result<Option<Output>> {
    let site = &own.site;
    if own.is_latent() {
        return draw.output(graph, &site.name, Observations::Redrawn).map(Some);
    }
    if let Some((input, _)) = source_input(graph, site, site.value) {
        // This refuses a distribution that has no sampler.
        draw.output(graph, &site.name, Observations::Redrawn)?;
        let input = graph.input(input).clone();
        let node = draw.apply(graph, input.node)?;
        return Ok(Some(Output { name: input.name.to_string(), node, order: input.order }));
    }
    if own.reads_data(graph) {
        let message = "its value cannot be traced back to one input, so a draw cannot become data; \
                       observe an input, or a simple function of one";
        return site.error(ErrorKind::InvalidValue, message).fail();
    }
    Ok(None)
}

/// The dimension that the input `name` holds positions along, if it is an index.
fn range_of(record: &Record, name: &str) -> Option<DimId> {
    record.inputs.iter().find(|own| *record.graph.input(own.id).name == *name)?.range
}

impl Posterior<'_> {
    /// Fixes the latents and sets the parameters that `data` name.
    fn take_given(&mut self, question: &mut Question, data: &Data) -> Result<()> {
        let model = question.model.clone();
        let graph = question.graph.clone();
        let inputs = self.runtime.record().inputs.iter();
        let inputs: FxHashSet<&str> = inputs.map(|input| &*graph.input(input.id).name).collect();
        let latents = model.sites.iter().filter(|own| own.is_latent()).map(|own| &*own.site.name);
        let deterministics = model.deterministics.iter().map(|named| &*named.name);
        let fixable: Vec<&str> = latents.chain(deterministics).collect();
        for name in Outline::of(data).names().into_iter().filter(|name| !inputs.contains(name)) {
            if fixable.contains(&name) {
                self.fix(question, name, data)?;
            } else if self.runtime.parameter(name).is_ok() {
                let elements = data.get(name).expect("the data have this name").to_vec();
                self.runtime.set(name, &elements, Default::default())?;
            } else {
                let known = fixable.iter().copied().chain(self.runtime.parameter_names());
                let hint = suggestion(name, known.filter(|own| data.get(own).is_none()));
                if !hint.is_empty() {
                    let message = format!("no input, latent or parameter has this name{hint}");
                    return new_error(ErrorKind::UnknownName, message).site(name).fail();
                }
            }
        }
        Ok(())
    }

    /// `data` with one draw from the prior of every latent and of every observed input.
    fn draw_all<'a>(&mut self, mut question: Question, mut data: Data<'a>) -> Result<Data<'a>> {
        let model = question.model.clone();
        let sites = model.sites.iter().filter(|own| own.site.kind != SiteKind::Factor);
        let outputs = question.at_a_draw(Basis::Prior, |draw, graph| {
            let of_sites = sites.filter_map(|own| simulated(own, draw, graph).transpose());
            let mut outputs: Vec<Output> = of_sites.collect::<Result<_>>()?;
            for named in
                model.deterministics.iter().filter(|own| model.standard_site(&own.name).is_some())
            {
                outputs.push(draw.output(graph, &named.name, Observations::Redrawn)?);
            }
            Ok(outputs)
        })?;
        let arrays = self.means_at(question, &outputs, [Point::Draw(0)].into_iter())?;

        let record = self.runtime.record();
        for (Output { name, .. }, array) in outputs.iter().zip(arrays) {
            for (dim, size) in array.dims() {
                data = data.size(dim, *size);
            }
            let range = range_of(record, name);
            data = match range.and_then(|range| self.labels.get(record.graph.dim_name(range))) {
                Some(labels) => data.with(name, coded(array.into_vec(), labels.clone())),
                None => data.with(name, array.into_vec()),
            };
        }
        Ok(data)
    }
}
