//! From a model and a guide to everything that a fit runs.

use sumout_contract::Step;
use sumout_ir::{Graph, InputId, NodeId, Origin, Unary, gradients};
use sumout_model::record::{self, Record};
use sumout_model::{Outline, Result, Trace, guiding};

use crate::elbo::{Elbo, Term};
use crate::joint::Joint;
use crate::optimizer::Update;
use crate::schedules::Phases;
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
    pub terms: Vec<Term>,
    pub eliminations: Vec<Step>,
}

pub struct Program {
    pub record: Record,
    pub objective: Objective,
    pub update: Update,
    /// The step with shortcuts, if any apply, and then the step without.
    pub versions: Vec<Phases>,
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
        let exact = Elbo::new(&mut record, &joint, false)?;
        let hasty =
            if exact.steps.is_empty() { None } else { Some(Elbo::new(&mut record, &joint, true)?) };

        let parameters: Vec<InputId> =
            record.parameters.iter().map(|parameter| parameter.id).collect();
        let graph = &mut record.graph;
        let (update, breaches) =
            (Update::new(graph, adam, &parameters), diagnose::breaches(graph, &joint));
        let elbos = hasty.iter().filter(|hasty| !hasty.doubts.is_empty()).chain([&exact]);
        let versions =
            elbos.map(|elbo| phases(graph, elbo, breaches, &parameters, &update)).collect();
        let eliminations = [std::mem::take(&mut record.einsums), exact.steps].concat();
        Ok(Self {
            record,
            objective: Objective { joint, terms: exact.terms, eliminations },
            update,
            versions,
        })
    }
}

fn phases(
    graph: &mut Graph,
    elbo: &Elbo,
    breaches: NodeId,
    parameters: &[InputId],
    update: &Update,
) -> Phases {
    let leaves: Vec<NodeId> = parameters.iter().map(|&input| graph.input(input).node).collect();
    let (mut gradients, mut norms) = (gradients(graph, elbo.loss, &leaves), Vec::new());
    for (&leaf, gradient) in leaves.iter().zip(&mut gradients) {
        graph.origin = Origin { adjoint: true, ..graph.origin_of(leaf).clone() };
        *gradient = graph.seal(*gradient);
        let squares = graph.unary(Unary::Square, *gradient);
        norms.push(graph.sum(squares, &graph[leaf].dims.clone()));
    }
    graph.origin = Origin::default();
    let mut outputs = vec![elbo.loss, breaches, graph.add_all(&norms), graph.add_all(&elbo.doubts)];
    outputs.extend(norms.iter().zip(&gradients).flat_map(|(&norm, &gradient)| [norm, gradient]));
    vec![outputs, update.stores(graph, parameters, &gradients)]
}
