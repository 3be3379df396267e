//! A store with all that ArviZ asks for. Each group is a query whose draws go straight to disk.

use std::path::Path;

use sumout_data::series::{Number, Series};
use sumout_data::zarr::Group;
use sumout_ir::{Graph, NodeId, Ty};
use sumout_model::record::{Input, SiteKind};
use sumout_model::{ErrorKind, Result, WarningKind, new_error, present_in};
use sumout_objective::forward::{ForwardModel, ForwardSite, Observations, Output, source_input};

use super::pointwise::Pointwise;
use super::question::{Basis, Question};
use super::runner::Point;
use super::state::Posterior;
use crate::store::{Keep, Store, describe_outputs, draws_in_a_chunk, room};

/// One array that is to be written.
struct Planned {
    series: Series,
    question: Question,
    output: Output,
    /// If it has only some of the output's elements, whether it has each.
    kept: Option<Vec<bool>>,
}

/// `node` as numbers, with NaN where `is_there` fails.
pub(super) fn with_gaps(graph: &mut Graph, node: NodeId, is_there: NodeId) -> NodeId {
    let numbers: NodeId = graph.to_float(node);
    graph.select_or(is_there, numbers, f64::NAN)
}

/// What the group `posterior` has. A discrete site that is summed out has a value for each row, as a
/// rule, and its marginals say more.
fn exported(model: &ForwardModel) -> Vec<String> {
    let sites = model.sites.iter().map(|own| &own.site);
    let latents = sites.filter(|site| matches!(site.kind, SiteKind::Latent | SiteKind::Integrated));
    let deterministics = model.deterministics.iter().map(|named| named.name.to_string());
    latents.map(|site| site.name.to_string()).chain(deterministics).collect()
}

impl Posterior<'_> {
    /// Writes a store for ArviZ to a new or empty `folder`, a draw at a time. It has the groups
    /// `posterior`, `log_likelihood`, `posterior_predictive`, `prior`, `prior_predictive`,
    /// `observed_data` and `constant_data`, and for kept draws their chains and `sample_stats`.
    ///
    /// What the model cannot give, such as the prior of a `Flat` site, is left out with a
    /// [warning](Posterior::warnings). A failure leaves the folder empty.
    pub fn write_arviz(&mut self, folder: impl AsRef<Path>) -> Result<()> {
        self.refuse_one_batch("ArviZ")?;
        if self.is_prediction() || !self.question()?.model.interventions.is_empty() {
            let message: &str = "ArviZ takes the posterior of the fitted data; write that, and the \
                                 draws of a prediction with `keep` or a `Frame`";
            return new_error(ErrorKind::InvalidValue, message).fail();
        }
        let run: Option<&Store> = self.source.stored.as_ref().map(|stored| stored.store);
        let names: Vec<String> = exported(&self.question()?.model);
        let keep: Keep = Keep::on_disk(folder.as_ref()).sites(names.iter().map(String::as_str));
        let mut store: Store = self.record(&keep, run)?;
        let outcome: Result<()> = self.add_groups(&mut store);
        let (folder, manifest) = store.on_disk().expect("it was kept there");
        outcome.and_then(|()| folder.commit(manifest)).inspect_err(|_| folder.discard())
    }

    fn add_groups(&mut self, store: &mut Store) -> Result<()> {
        let question: Question = self.question()?;
        let is_observed = |own: &&ForwardSite| own.site.kind == SiteKind::Observed;
        let observed: Vec<&ForwardSite> = question.model.sites.iter().filter(is_observed).collect();
        let names: Vec<String> = observed.iter().map(|own| own.site.name.to_string()).collect();
        let latents: Vec<String> = exported(&question.model);
        let chains: Option<[usize; 2]> = Some([store.chains(), store.per_chain()]);
        let one_chain: Option<[usize; 2]> = Some([1, store.total()]);

        let mut data: Vec<Planned> =
            observed.iter().filter_map(|own| self.observations(&question, own)).collect();
        let mut counts: Vec<String> = Vec::new();
        for own in &mut data {
            let site: &ForwardSite = &question.model.sites
                [question.model.position(&own.series.name).expect("it is a site")];
            // ArviZ draws integers as a histogram, but they cannot be missing.
            if !site.site.is_continuous && self.is_whole(own)? {
                own.series.number = Number::I64;
                counts.push(own.series.name.clone());
            }
        }
        self.write_group(store, "observed_data", None, data)?;
        self.write_group(store, "constant_data", None, self.constants_of(&question, &observed))?;

        let scores: Vec<Planned> = self.each("log_likelihood", &names, Self::likelihoods)?;
        self.write_group(store, "log_likelihood", chains, scores)?;
        for (group, basis, names, shape) in [
            ("posterior_predictive", Basis::Posterior, &names, chains),
            ("prior", Basis::Prior, &latents, one_chain),
            ("prior_predictive", Basis::Prior, &names, one_chain),
        ] {
            let mut draws: Vec<Planned> =
                self.each(group, names, |this, name| this.redrawn(basis, name))?;
            for own in draws
                .iter_mut()
                .filter(|own| basis == Basis::Posterior && counts.contains(&own.series.name))
            {
                own.series.number = Number::I64;
            }
            self.write_group(store, group, shape, draws)?;
        }
        Ok(())
    }

    fn planned(&self, question: Question, output: Output) -> Planned {
        let outputs: &[Output] = std::slice::from_ref(&output);
        let graph: &Graph = &question.graph;
        let series = describe_outputs(outputs, graph, &self.sizes(graph), self.runtime.precision())
            .remove(0);
        Planned { series, question, output, kept: None }
    }

    /// The arrays that `plan` makes of `names`, with a warning for each that the model cannot give.
    fn each(
        &mut self,
        group: &str,
        names: &[String],
        plan: impl Fn(&mut Self, &str) -> Result<Planned>,
    ) -> Result<Vec<Planned>> {
        let mut all: Vec<Planned> = Vec::new();
        for name in names {
            match plan(self, name) {
                Ok(planned) => all.push(planned),
                Err(error) if matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::Device) => {
                    return Err(error);
                }
                Err(error) => {
                    self.warn(WarningKind::Ignored, name, &format!("`{group}` lacks it: {error}"))
                }
            }
        }
        Ok(all)
    }

    fn redrawn(&mut self, basis: Basis, name: &str) -> Result<Planned> {
        let mut question: Question = self.question()?;
        let output: Output = question.output(basis, name, Observations::Redrawn)?;
        if basis == Basis::Prior {
            self.doubt_prior(&question, &[output.node])?;
        }
        Ok(self.planned(question, output))
    }

    /// ArviZ would count a unit that is masked, so then the others are listed along an axis of their own.
    fn likelihoods(&mut self, name: &str) -> Result<Planned> {
        let Pointwise { question, log_likelihood, counts, .. } = self.pointwise(name)?;
        let counted: Vec<bool> =
            self.over_draws(question.clone(), vec![counts], &[], |runner| {
                let mut flags: Vec<bool> = room(runner.query.sizes().count(&log_likelihood.order))?;
                runner.visit(0, &log_likelihood.order, |_, flag| flags.push(flag != 0.0))?;
                Ok(flags)
            })?;
        let mut planned: Planned = self.planned(question, log_likelihood);
        if counted.contains(&false) {
            planned.series.dims =
                vec![(format!("{name}_unit"), counted.iter().filter(|&&own| own).count())];
            planned.kept = Some(counted);
        }
        Ok(planned)
    }

    /// What the site `own` observes, if the data alone say that.
    fn observations(&self, question: &Question, own: &ForwardSite) -> Option<Planned> {
        let mut question: Question = question.clone();
        let graph: &mut Graph = &mut question.graph;
        let is_shown: NodeId = graph.all_of(&own.shown);
        let node: NodeId = with_gaps(graph, own.site.value, is_shown);
        let is_data: bool =
            graph.fixed_by_data(&[node])[&node] && self.runtime.holds(graph, &[node]);
        let output = Output { name: own.site.name.to_string(), node, order: own.site.order() };
        is_data.then(|| self.planned(question, output))
    }

    /// The inputs that the user has given and that no site observes.
    fn constants_of(&self, question: &Question, observed: &[&ForwardSite]) -> Vec<Planned> {
        let record = self.runtime.record();
        let mut graph: Graph = question.graph.clone();
        let sources =
            observed.iter().filter_map(|own| source_input(&mut graph, &own.site, own.site.value));
        let sources: Vec<_> = sources.map(|(input, _)| input).collect();
        let is_constant = |input: &&Input| {
            let declared = record.graph.input(input.id);
            input.constant.is_none()
                && *declared.name == *record.source_of(input)
                && !sources.contains(&input.id)
                && !self.runtime.lacks(input.id)
                && record.subsamples.values().all(|own| own.indices != declared.node)
        };
        let plan = |input: &Input| {
            let declared = record.graph.input(input.id);
            let mut question: Question = question.clone();
            let mut others = record.inputs.iter().map(|other| record.graph.input(other.id));
            let mask = others.find(|other| present_in(&other.name) == Some(&declared.name));
            let is_present: NodeId = mask.map_or(question.graph.truth(true), |own| own.node);
            let node: NodeId = with_gaps(&mut question.graph, declared.node, is_present);
            let output =
                Output { name: declared.name.to_string(), node, order: declared.order.to_vec() };
            let mut planned: Planned = self.planned(question, output);
            if mask.is_none() && record.graph[declared.node].ty == Ty::Index {
                planned.output.node = declared.node;
                planned.series.number = Number::I32;
            }
            planned
        };
        record.inputs.iter().filter(is_constant).map(plan).collect()
    }

    /// Whether `data` have only whole numbers, and no gaps.
    fn is_whole(&mut self, data: &Planned) -> Result<bool> {
        self.over_draws(data.question.clone(), vec![data.output.node], &[], |runner| {
            let mut is_whole: bool = true;
            runner.visit(0, &data.output.order, |_, number| is_whole &= number.fract() == 0.0)?;
            Ok(is_whole)
        })
    }

    /// Adds `arrays` to `store` as the group `name`, with this `shape` of chains and draws.
    fn write_group(
        &mut self,
        store: &mut Store,
        name: &'static str,
        shape: Option<[usize; 2]>,
        arrays: Vec<Planned>,
    ) -> Result<()> {
        if arrays.is_empty() {
            return Ok(());
        }
        let (folder, manifest) = store.on_disk().expect("it was kept there");
        let [chains, draws] = shape.unwrap_or([1, 1]);
        let series: Vec<Series> = arrays.iter().map(|own| own.series.clone()).collect();
        let mut group =
            Group { name, chunk: draws_in_a_chunk(&series, draws), arrays: series, shape };
        folder.add_group(manifest, &mut group)?;
        for (at, Planned { question, output, kept, .. }) in arrays.into_iter().enumerate() {
            self.over_draws(question, vec![output.node], &[], |runner| {
                for draw in 0..chains * draws {
                    runner.run_at(Point::Draw(draw))?;
                    folder.write_to(&group, at, draw, |take| {
                        runner.query.visit(0, &output.order, |element, number| {
                            if kept.as_ref().is_none_or(|kept| kept[element]) {
                                take(number);
                            }
                        });
                    })?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
