//! Whole data sets, drawn from a model.

use std::sync::Arc;

use sumout_ir::{Precision, Sizes};
use sumout_model::record::SiteKind;
use sumout_model::{
    Column, Data, ErrorKind, Outline, Result, Trace, bind, coded, nearest_hint, new_error,
};
use sumout_objective::Traced;
use sumout_objective::forward::{Observations, Output, source_input};
use sumout_runtime::{Resources, Runtime};

use super::question::{Basis, Question};
use super::runner::Point;
use super::state::{Held, Learnt, Posterior, given_latents};

/// `data` with every observation of `model` drawn from it, ready to be fitted. Each latent is there
/// too under its own name, so that [`Data::get`] has the truth to check a fit against.
///
/// `data` give the other inputs, and the sizes that those leave open. A latent or a `param` that they
/// name takes that value; any other is drawn from its prior, or stays at its start.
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
    let runtime = Runtime::for_queries(record, resources, data, &sizes)?;
    let runtime = Held::Owned(Box::new(runtime));
    let mut world = Posterior::new(runtime, &Arc::new(objective), seed, Learnt::OtherData);
    world.runtime.start(seed, &[])?;
    let mut question = world.question()?;
    world.take_given(&mut question, data)?;
    world.draw_all(question, data.clone())
}

impl Posterior<'_> {
    /// Fixes the latents and sets the parameters that `data` name.
    fn take_given(&mut self, question: &mut Question, data: &Data) -> Result<()> {
        let model = question.model.clone();
        let is_latent =
            |name: &str| model.position(name).is_some_and(|at| model.sites[at].is_latent());
        let record = self.runtime.record();
        let inputs =
            record.inputs.iter().map(|input| record.graph.input(input.id).name.to_string());
        let inputs: Vec<String> = inputs.collect();
        let mut names: Vec<&String> = Outline::of(data).lengths.keys().collect();
        names.sort_unstable();
        for name in names.into_iter().filter(|name| !inputs.contains(name)) {
            if is_latent(name) || model.deterministics.iter().any(|named| *named.name == **name) {
                self.fix(question, name, data)?;
            } else if self.runtime.parameter(name).is_ok() {
                let elements = data.get(name).map(Column::to_vec).unwrap_or_default();
                self.runtime.set(name, &elements, Default::default())?;
            } else {
                let latents = model.sites.iter().filter(|own| own.is_latent());
                let latents = latents.map(|own| &*own.site.name);
                let known = latents.chain(self.runtime.parameter_names());
                let hint = nearest_hint(name, known.filter(|own| data.get(own).is_none()));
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
        let mut ranges = Vec::new();
        let record = self.runtime.record();
        let outputs = question.at_a_draw(Basis::Prior, |draw, graph| {
            let mut outputs: Vec<Output> = Vec::new();
            for own in model.sites.iter().filter(|own| own.site.kind != SiteKind::Factor) {
                let site = &own.site;
                let whole = draw.output(graph, &site.name, Observations::Redrawn);
                if own.is_latent() {
                    outputs.push(whole?);
                    ranges.push(None);
                } else if let Some((id, _)) = source_input(graph, site, site.value) {
                    whole?;
                    let input = graph.input(id).clone();
                    let node = draw.apply(graph, input.node)?;
                    outputs.push(Output { name: input.name.to_string(), node, order: input.order });
                    ranges.push(
                        record.inputs.iter().find(|own| own.id == id).and_then(|own| own.range),
                    );
                } else if own.reads_data(graph) {
                    let message = "its value cannot be traced back to one input, so a draw cannot \
                                   become data; observe an input, or a simple function of one";
                    return site.error(ErrorKind::InvalidValue, message).fail();
                }
            }
            Ok(outputs)
        })?;
        let roots: Vec<_> = outputs.iter().map(|output| output.node).collect();
        self.doubt_prior(&question, &roots)?;
        if let Some(doubt) = self.warnings.iter().find(|own| {
            own.kind() == crate::WarningKind::Ignored
                && model
                    .sites
                    .iter()
                    .any(|site| site.is_evidence() && *site.site.name == *own.site())
        }) {
            let message = "it weighs the latents, which cannot then be drawn from their priors; give them values";
            if !model
                .sites
                .iter()
                .filter(|own| own.is_latent())
                .all(|own| data.get(&own.site.name).is_some())
            {
                return new_error(ErrorKind::InvalidValue, message).site(doubt.site()).fail();
            }
        }

        let graph = question.graph.clone();
        let arrays = self.means_at(question, &outputs, [Point::Draw(0)].into_iter())?;
        for ((output, array), range) in outputs.iter().zip(arrays).zip(ranges) {
            for (dim, size) in array.dims() {
                data = data.size(dim, *size);
            }
            let labels = range.and_then(|range| self.labels.get(graph.dim_name(range)));
            data = match labels {
                Some(labels) => data.with(&output.name, coded(array.into_vec(), labels.clone())),
                None => data.with(&output.name, array.into_vec()),
            };
        }
        Ok(data)
    }
}
