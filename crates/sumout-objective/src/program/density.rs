//! A model's log density and its gradient on the unconstrained space, for samplers.
//!
//! It is the ELBO under a guide that makes each latent a parameter, with the Jacobian of its
//! constraint. So enumeration, checks and diagnosis are those of a fit.
//!
//! ```text
//! before:  log p(σ), with σ > 0
//! after:   log p(exp u) + u, and its gradient in u
//! ```

use std::cell::RefCell;
use std::sync::Arc;

use sumout_ir::{Graph, InputId, NodeId, Op, Precision, gradients};
use sumout_model::record::{Named, Record};
use sumout_model::{ErrorKind, Outline, Result, Trace, guiding, new_error};

use super::addends::{Addend, addends};
use super::rewrites::ready_for_adjoint;
use super::speculate::speculate;
use crate::checks;
use crate::forward::{Output, kept_outputs};
use crate::loss::SHORTCUT_KINDS;
use crate::objective::{Objective, Traced};

/// Everything that a sampler runs.
#[derive(Clone)]
pub struct DensityProgram {
    /// The record, whose graph has every node.
    pub record: Record,
    /// The roots of each phase of each version, ordered as [`Traced::losses`] are.
    pub versions: Vec<Vec<Vec<NodeId>>>,
    /// How to read the results. Chains share it.
    pub outputs: Arc<DensityOutputs>,
}

/// How to read the results of a [`DensityProgram`].
pub struct DensityOutputs {
    /// The negative log density, site by site.
    pub objective: Objective,
    /// The continuous latents, in the model's order.
    pub latents: Vec<DensityLatent>,
    /// What the log density is the sum of.
    pub addends: Vec<Addend>,
    /// What is kept of each draw.
    pub kept: Vec<Output>,
}

/// A continuous latent on the unconstrained scale.
#[derive(Clone)]
pub struct DensityLatent {
    /// The input that holds its numbers.
    pub input: InputId,
    /// Its name, and which of its numbers are coordinates: a simplex of K has K - 1.
    pub free: Named,
    /// Its random start, if it is a layer's weights.
    pub start: Option<NodeId>,
}

impl DensityOutputs {
    /// The phase that computes the density and its gradient.
    pub const DENSITY_PHASE: usize = 0;
    /// The phase that computes what is kept of a draw.
    pub const KEPT_PHASE: usize = 1;

    /// How many elements break a check.
    pub const BREACHES: usize = 0;
    /// How many results the first kind of shortcut may have got wrong. The other kinds follow.
    pub const MISSPECULATIONS: usize = 1;
    /// The gradient in the first latent; those in the others follow.
    pub const FIRST_GRADIENT: usize = Self::MISSPECULATIONS + SHORTCUT_KINDS;

    /// The output of the first addend.
    pub fn first_addend(&self) -> usize {
        Self::FIRST_GRADIENT + self.latents.len()
    }

    /// The output of the first value that is kept.
    pub fn first_kept(&self) -> usize {
        self.first_addend() + self.addends.len()
    }
}

impl DensityProgram {
    /// Traces `model` for data like `outline`. `kept` names what to keep, as for [`kept_outputs`].
    pub fn new(
        model: &dyn Fn(&Trace),
        outline: &Outline,
        precision: Precision,
        kept: Option<&[String]>,
    ) -> Result<Self> {
        let (traced, latents) = trace_unconstrained(model, outline)?;
        let Traced { mut record, objective, losses } = traced;
        record.limit.admit(&record.graph, 0)?;
        let mut graph = record.graph.clone();
        check_has_no_noise(&graph, losses[0].total)?;
        let kept = kept_outputs(&objective, &record, &mut graph, kept)?;
        let breaches = checks::breaches(&mut graph, &objective.joint);

        // Speculation must come before differentiation. So the log density is a root for now, and
        // its gradients replace it below.
        let (addends, addend_nodes) = addends(&mut graph, &objective.joint, &losses, precision);
        let mut roots = Vec::new();
        for (loss, addend_nodes) in losses.iter().zip(addend_nodes) {
            let mut own = vec![breaches];
            own.extend(loss.misspeculations);
            own.push(graph.neg(loss.total));
            own.extend(addend_nodes);
            roots.push(own);
        }
        let leaves: Vec<NodeId> =
            latents.iter().map(|latent| graph.input(latent.input).node).collect();
        let mut versions = Vec::new();
        for roots in speculate(&mut graph, roots, DensityOutputs::MISSPECULATIONS) {
            let mut outputs: Vec<NodeId> = ready_for_adjoint(&mut graph, &roots);
            record.limit.admit(&graph, 0)?;
            let place = DensityOutputs::FIRST_GRADIENT;
            let slopes = gradients(&mut graph, outputs[place], &leaves);
            outputs.splice(place..=place, slopes);
            versions.push(vec![outputs, kept.iter().map(|output| output.node).collect()]);
        }
        record.graph = graph;

        let outputs = Arc::new(DensityOutputs { objective, latents, addends, kept });
        Ok(Self { record, versions, outputs })
    }
}

/// Traces `model` under a guide that has a parameter for each continuous latent.
fn trace_unconstrained(
    model: &dyn Fn(&Trace),
    outline: &Outline,
) -> Result<(Traced, Vec<DensityLatent>)> {
    let free: RefCell<Vec<Named>> = RefCell::default();
    let of_layers: RefCell<Vec<bool>> = RefCell::default();
    let guide = |_: &Trace| {
        for latent in guiding::latents().into_iter().filter(|latent| !latent.is_finite) {
            if !latent.is_continuous() {
                let message = "this discrete latent has no gradient and cannot be summed out, \
                               since the model does not fix a finite list of its values; bound it \
                               with `truncated`, or make it a `Categorical`";
                let error = new_error(ErrorKind::UnguidedLatent, message);
                return latent.on_its_behalf(|| guiding::fail(error));
            }
            of_layers.borrow_mut().push(latent.is_of_layer());
            free.borrow_mut().extend(latent.unconstrained());
        }
    };
    let mut traced = Traced::at_a_point(model, &guide, outline)?;

    // The guide's parameters come last, in the order of its sites.
    let mut free = free.into_inner();
    for own in &mut free {
        if let Some(&in_use) = traced.objective.neutral.in_use.get(&own.name) {
            own.node = traced.record.graph.select_or(in_use, own.node, 0.0);
        }
    }
    let parameters = &traced.record.parameters;
    let own = parameters[parameters.len() - free.len()..].iter().zip(free);
    let mut latents: Vec<DensityLatent> = Vec::new();
    for ((parameter, free), is_of_layer) in own.zip(of_layers.into_inner()) {
        let start: Option<NodeId> = is_of_layer.then_some(parameter.start);
        latents.push(DensityLatent { input: parameter.id, free, start });
    }
    Ok((traced, latents))
}

fn check_has_no_noise(graph: &Graph, loss: NodeId) -> Result<()> {
    let is_noise = |&node: &NodeId| matches!(graph[node].op, Op::Random(..));
    let Some(noise) = graph.cone(&[loss]).into_iter().find(is_noise) else { return Ok(()) };
    let message =
        "the model's density uses random noise, so it has no single value; make the noise a site";
    let error = new_error(ErrorKind::InvalidValue, message);
    match graph.origin_of(noise).location {
        Some(line) => error.at(line).fail(),
        None => error.fail(),
    }
}
