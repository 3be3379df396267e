//! From a model and a guide to everything that a fit runs.

use sumout_contract::Step;
use sumout_ir::{DimId, Extent, Graph, InputId, NodeId, Origin, Role, Ty, Unary, gradients};
use sumout_model::record::{self, Named, Record, Site};
use sumout_model::{ErrorKind, Outline, Result, Trace, guiding, new_error};

use crate::elbo::{Elbo, Term};
use crate::estimators::{self, Estimators};
use crate::joint::Joint;
use crate::lazy::Rows;
use crate::optimizer::Training;
use crate::schedules::Phases;
use crate::update::Update;
use crate::{Guide, diagnose};

/// The phase that computes the loss and the gradients.
pub const GRADIENT_PHASE: usize = 0;
/// The phase that moves the parameters, once the first is known to be finite.
pub const UPDATE_PHASE: usize = 1;

const MOST_PARTICLES: usize = 1 << 24;

pub const LOSS_OUTPUT: usize = 0;
/// How many elements break a check.
pub const BREACHES_OUTPUT: usize = 1;
/// The squared norm of all the gradients.
pub const NORM_OUTPUT: usize = 2;
/// How many sums may be wrong, because a shortcut has failed.
pub const DOUBTS_OUTPUT: usize = 3;

/// The squared norm of one parameter's gradient.
pub fn norm_output(parameter: usize) -> usize {
    4 + 2 * parameter
}

pub fn gradient_output(parameter: usize) -> usize {
    norm_output(parameter) + 1
}

/// The objective of a fit, site by site.
pub struct Objective {
    pub joint: Joint,
    pub particles: Option<DimId>,
    pub kl_weight: InputId,
    /// The model's sites and deterministic values before the replay.
    pub neutral: (Vec<Site>, Vec<Named>),
    pub terms: Vec<Term>,
    pub eliminations: Vec<Step>,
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
    ) -> Result<Self> {
        let mut record = record::trace(outline.clone(), |trace| {
            model(trace);
            guiding::begin_guide();
            guide.trace(trace);
        })?;
        let neutral = (record.model.clone(), record.deterministics.clone());
        let joint = Joint::new(&mut record, estimators.exact_kl)?;
        if !(1..=MOST_PARTICLES).contains(&estimators.particles) {
            let message = format!(
                "{} particles are asked for; ask for 1 to {MOST_PARTICLES}",
                estimators.particles
            );
            return new_error(ErrorKind::InvalidSetting, message).fail();
        }
        let particles = (estimators.particles > 1)
            .then(|| record.graph.add_dim("particles", Extent::Fixed(estimators.particles)));
        record.graph.origin = Origin::default();
        let (kl_weight, weight) =
            record.graph.add_input("(KL weight)", &[], Ty::Float, Role::Optimiser);
        let exact = Elbo::new(&mut record, &joint, weight, false)?;
        let hasty = if exact.steps.is_empty() {
            None
        } else {
            Some(Elbo::new(&mut record, &joint, weight, true)?)
        };

        let parameters: Vec<InputId> =
            record.parameters.iter().map(|parameter| parameter.id).collect();
        let lazy = Rows::of_parameters(
            &record,
            &[&exact].into_iter().chain(&hasty).map(|elbo| elbo.loss).collect::<Vec<_>>(),
        );
        let graph = &mut record.graph;
        let (mut update, breaches) =
            (Update::new(graph, training, &parameters, &lazy)?, diagnose::breaches(graph, &joint));
        update.baselines = estimators::baselines(graph, &joint);
        let elbos = hasty.iter().filter(|hasty| !hasty.doubts.is_empty()).chain([&exact]);
        let mut versions = Vec::new();
        for elbo in elbos {
            let (scores, baselines) =
                estimators::score_terms(graph, &joint, &elbo.terms, &update.baselines)?;
            let scalars = [
                vec![
                    elbo.loss,
                    graph.add(elbo.loss, scores),
                    breaches,
                    graph.add_all(&elbo.doubts),
                ],
                baselines,
            ]
            .concat();
            let scalars = estimators::over_particles(graph, &scalars, particles);
            versions.push(phases(graph, &scalars, &parameters, &update));
        }
        let eliminations = [std::mem::take(&mut record.einsums), exact.steps].concat();
        Ok(Self {
            record,
            objective: Objective {
                joint,
                particles,
                kl_weight,
                neutral,
                terms: exact.terms,
                eliminations,
            },
            update,
            versions,
            outline,
        })
    }
}

/// `scalars` are the loss, what to differentiate, the breaches, the doubts and the next baselines.
fn phases(
    graph: &mut Graph,
    scalars: &[NodeId],
    parameters: &[InputId],
    update: &Update,
) -> Phases {
    let (&[loss, surrogate, breaches, doubts], baselines) =
        scalars.split_first_chunk().expect("there are four");
    let mut leaves: Vec<NodeId> = parameters.iter().map(|&input| graph.input(input).node).collect();
    let moving: Vec<NodeId> = update
        .trained
        .iter()
        .map(|trained| trained.rows.map_or(leaves[trained.position], |rows| rows.picked))
        .collect();
    let (slopes, mut norms) = (gradients(graph, surrogate, &moving), Vec::new());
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
    let mut outputs = vec![loss, breaches, total, doubts];
    outputs.extend(norms.iter().zip(&gradients).flat_map(|(&norm, &gradient)| [norm, gradient]));
    let mut stores = update.stores(graph, &gradients, total);
    for (&input, &next) in update.baselines.iter().zip(baselines) {
        let next = graph.seal(next);
        outputs.push(next);
        stores.push(graph.store(input, next));
    }
    vec![outputs, stores]
}
