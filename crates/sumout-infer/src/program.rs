//! From a model and a guide to everything that a fit runs.

use sumout_contract::Step;
use sumout_ir::{InputId, NodeId, Origin, Unary, gradients};
use sumout_model::record::{self, Record};
use sumout_model::{Outline, Result, Trace, guiding};

use crate::elbo::{Elbo, Term};
use crate::joint::Joint;
use crate::optimizer::Update;
use crate::{Adam, Guide, diagnose};

/// The phase that computes the loss and the gradients.
pub const GRADIENT_PHASE: usize = 0;
/// The phase that moves the parameters, once the first is known to be finite.
pub const UPDATE_PHASE: usize = 1;

pub const LOSS_OUTPUT: usize = 0;
/// How many elements break a check.
pub const BREACHES_OUTPUT: usize = 1;
/// The squared norm of all the gradients.
pub const NORM_OUTPUT: usize = 2;

/// The squared norm of one parameter's gradient.
pub fn norm_output(parameter: usize) -> usize {
    3 + 2 * parameter
}

pub fn gradient_output(parameter: usize) -> usize {
    norm_output(parameter) + 1
}

/// The objective of a fit, site by site.
pub struct Objective {
    pub joint: Joint,
    pub terms: Vec<Term>,
    pub eliminations: Vec<Step>,
}

pub struct Program {
    pub record: Record,
    pub objective: Objective,
    pub update: Update,
    pub phases: Vec<Vec<NodeId>>,
}

impl Program {
    pub fn new(
        model: &dyn Fn(&Trace),
        guide: &dyn Guide,
        adam: Adam,
        outline: Outline,
    ) -> Result<Self> {
        adam.check()?;
        let mut record = record::trace(outline, |trace| {
            model(trace);
            guiding::begin_guide();
            guide.trace(trace);
        })?;
        let joint = Joint::new(&mut record)?;
        let Elbo { loss, terms, steps } = Elbo::new(&mut record, &joint)?;

        let graph = &mut record.graph;
        let inputs: Vec<InputId> = record.parameters.iter().map(|parameter| parameter.id).collect();
        let leaves: Vec<NodeId> = inputs.iter().map(|&input| graph.input(input).node).collect();
        let gradients = gradients(graph, loss, &leaves);
        let gradients: Vec<NodeId> =
            gradients.into_iter().map(|gradient| graph.seal(gradient)).collect();
        let mut norms = Vec::new();
        for (&leaf, &gradient) in leaves.iter().zip(&gradients) {
            graph.origin = Origin { adjoint: true, ..graph.origin_of(leaf).clone() };
            let squares = graph.unary(Unary::Square, gradient);
            norms.push(graph.sum(squares, &graph[leaf].dims.clone()));
        }
        let breaches = diagnose::breaches(graph, &joint);
        graph.origin = Origin::default();
        let mut outputs = vec![loss, breaches, graph.add_all(&norms)];
        outputs
            .extend(norms.iter().zip(&gradients).flat_map(|(&norm, &gradient)| [norm, gradient]));

        let update =
            Update::new(graph, adam, &inputs.into_iter().zip(gradients).collect::<Vec<_>>());
        let phases = vec![outputs, update.stores.clone()];
        let eliminations = [std::mem::take(&mut record.einsums), steps].concat();
        Ok(Self { record, objective: Objective { joint, terms, eliminations }, update, phases })
    }
}
