//! What is kept of each draw of a sampler.

use sumout_ir::{Graph, NodeId};
use sumout_model::Result;
use sumout_model::record::{Record, SiteKind};

use super::collapsed::Collapsed;
use super::draw::{JointDraw, Observations, Output, Source};
use super::evidence::Evidence;
use super::model::ForwardModel;
use super::settled::Knowledge;
use crate::objective::Objective;

/// What to keep, and how: `names`, or else each latent that is not summed out and each
/// deterministic value. An observed site is drawn anew.
pub fn kept_names(model: &ForwardModel, names: Option<&[String]>) -> Vec<(String, Observations)> {
    let latents = model.sites.iter().filter(|own| own.site.kind == SiteKind::Latent);
    let latents = latents.map(|own| own.site.name.to_string());
    let deterministics = model.deterministics.iter().map(|named| named.name.to_string());
    let names = names.map_or_else(|| latents.chain(deterministics).collect(), <[String]>::to_vec);
    let with_use = |name: String| {
        let is_observed = model.position(&name).is_some_and(|at| model.sites[at].is_evidence());
        (name, if is_observed { Observations::Redrawn } else { Observations::Given })
    };
    names.into_iter().map(with_use).collect()
}

/// The nodes of the [`kept_names`], at the point that a sampler has written for the latents.
pub fn kept_outputs(
    objective: &Objective,
    record: &Record,
    graph: &mut Graph,
    names: Option<&[String]>,
) -> Result<Vec<Output>> {
    let as_sampled = ForwardModel::new(objective, record, graph, &[]);
    let mut model = as_sampled.clone();
    // A sampler is right about every element that has a prior, whatever depends on it.
    model.know(graph, Knowledge::OtherData(&|_| false));
    model.settle(graph);
    let outputs = outputs_of(&model, graph, names)?;
    let roots: Vec<NodeId> = outputs.iter().map(|output| output.node).collect();
    if graph.tangle(&roots).is_none() {
        return Ok(outputs);
    }
    // The masked steps of some scan cannot be drawn, so they stay as the sampler left them.
    outputs_of(&as_sampled, graph, names)
}

fn outputs_of(
    model: &ForwardModel,
    graph: &mut Graph,
    names: Option<&[String]>,
) -> Result<Vec<Output>> {
    let mut drawn: Option<ForwardModel> = None;
    if let Some(collapsed) = Collapsed::new(model, graph)? {
        drawn.insert(collapsed.drawn(graph)?).settle(graph);
    }
    let model: &ForwardModel = drawn.as_ref().unwrap_or(model);
    let evidence = Evidence::new(model, graph)?;
    let mut draw = JointDraw::new(model, graph, Source::Posterior(&evidence));
    let names = kept_names(model, names);
    names.iter().map(|(name, observations)| draw.output(graph, name, *observations)).collect()
}
