//! From an objective to everything that a fit runs.

use sumout_ir::{Graph, InputId, NodeId, Origin, Ty, Unary, gradients};
use sumout_model::record::Record;
use sumout_model::{Outline, Result, Trace};

use crate::estimators::{self, Estimators};
use crate::guard::Guard;
use crate::lazy::Rows;
use crate::objective::{Objective, Traced, speculate};
use crate::optimizer::Training;
use crate::schedules::Phases;
use crate::update::Update;
use crate::{Guide, diagnose};

/// The phase that computes the loss and the gradients.
pub const GRADIENT_PHASE: usize = 0;
/// The phase that moves the parameters, once the first is known to be finite.
pub const UPDATE_PHASE: usize = 1;

pub const LOSS_OUTPUT: usize = 0;
/// How many elements break a check.
pub const BREACHES_OUTPUT: usize = 1;
/// The squared norm of all the gradients.
pub const NORM_OUTPUT: usize = 2;
/// How many sums may be wrong, because a shortcut has failed.
pub const MISSPECULATIONS_OUTPUT: usize = 3;

/// The squared norm of one parameter's gradient.
pub fn norm_output(parameter: usize) -> usize {
    4 + 2 * parameter
}

pub fn gradient_output(parameter: usize) -> usize {
    norm_output(parameter) + 1
}

pub struct Program {
    pub record: Record,
    pub objective: Objective,
    pub update: Update,

    /// What it was traced for.
    pub outline: Outline,
    /// The step with shortcuts, if any apply, and then the step without.
    pub versions: Vec<Phases>,
}

impl Program {
    pub fn new(
        model: &dyn Fn(&Trace),
        guide: &dyn Guide,
        training: &Training,
        estimators: Estimators,
        outline: Outline,
        queues_steps: bool,
    ) -> Result<Self> {
        let Traced { mut record, objective, elbos } =
            Traced::new(model, guide, estimators, &outline)?;
        let joint = &objective.joint;
        let parameters: Vec<InputId> =
            record.parameters.iter().map(|parameter| parameter.id).collect();
        let lazy =
            Rows::of_parameters(&record, &elbos.iter().map(|elbo| elbo.loss).collect::<Vec<_>>());
        let graph = &mut record.graph;
        let mut update = Update::new(graph, training, &parameters, &lazy)?;
        let breaches = diagnose::breaches(graph, joint);
        update.baselines = estimators::baselines(graph, joint);
        update.guard = queues_steps.then(|| Guard::new(graph));
        let mut forms = Vec::new();
        for elbo in elbos {
            let (scores, baselines) =
                estimators::score_terms(graph, joint, &elbo.terms, &update.baselines)?;
            let scalars = [
                vec![
                    elbo.loss,
                    graph.add(elbo.loss, scores),
                    breaches,
                    graph.add_all(&elbo.misspeculations),
                ],
                baselines,
            ]
            .concat();
            forms.push(scalars);
        }
        speculate(graph, &mut forms, 3);
        let mut versions = Vec::new();
        for scalars in forms {
            let means = estimators::over_particles(graph, &scalars, objective.particles);
            let (&[loss, surrogate, breaches, misspeculations], baselines) =
                means.split_first_chunk().expect("there are four");
            versions.push(phases(
                graph,
                Scalars { loss, surrogate, breaches, misspeculations, baselines },
                &parameters,
                &update,
            ));
        }
        Ok(Self { record, objective, update, versions, outline })
    }
}

struct Scalars<'a> {
    loss: NodeId,
    /// What to differentiate.
    surrogate: NodeId,
    breaches: NodeId,
    misspeculations: NodeId,
    /// The next value of each.
    baselines: &'a [NodeId],
}

fn phases(
    graph: &mut Graph,
    Scalars { loss, surrogate, breaches, misspeculations, baselines }: Scalars,
    parameters: &[InputId],
    update: &Update,
) -> Phases {
    let mut leaves: Vec<NodeId> = parameters.iter().map(|&input| graph.input(input).node).collect();
    let moving: Vec<NodeId> = update
        .trained
        .iter()
        .map(|trained| trained.rows.map_or(leaves[trained.position], |rows| rows.picked))
        .collect();
    let slopes = gradients(graph, surrogate, &moving);
    let mut norms = Vec::new();
    let mut gradients = vec![graph.constant(0.0); leaves.len()];
    for (trained, slope) in update.trained.iter().zip(slopes) {
        gradients[trained.position] = trained.rows.map_or(slope, |rows| rows.combine(graph, slope));
        leaves[trained.position] =
            trained.rows.map_or(leaves[trained.position], |rows| rows.picked);
    }
    for (&leaf, gradient) in leaves.iter().zip(&mut gradients) {
        graph.origin = Origin { adjoint: true, ..graph.origin_of(leaf).clone() };
        *gradient = graph.seal(*gradient);
        let squares = graph.unary(Unary::Square, *gradient);
        norms.push(graph.sum(squares, &graph[leaf].dims.clone()));
    }
    graph.origin = Origin::default();
    let total = graph.add_all(&norms);
    let total = graph.seal(total);
    let mut outputs = vec![loss, breaches, total, misspeculations];
    outputs.extend(norms.iter().zip(&gradients).flat_map(|(&norm, &gradient)| [norm, gradient]));
    let verdict = update.guard.map(|guard| {
        (guard.taken, guard.verdict(graph, [loss, total], [breaches, misspeculations]))
    });
    let allowed = verdict.map_or(graph.typed_constant(1.0, Ty::Bool), |(_, [allowed, _])| allowed);
    let mut stores = update.stores(graph, &gradients, total, allowed);
    if let Some((input, [allowed, taken])) = verdict {
        outputs.extend([allowed, taken]);
        stores.push(graph.store(input, taken));
    }
    for (&input, &next) in update.baselines.iter().zip(baselines) {
        let next = graph.select(allowed, next, graph.input(input).node);
        let next = graph.seal(next);
        outputs.push(next);
        stores.push(graph.store(input, next));
    }
    vec![outputs, stores]
}
