//! From a model to the graph of its log density and gradient on the unconstrained space.

use std::cell::RefCell;
use std::sync::Arc;

use sumout_ir::{DimId, InputId, NodeId, Op, Precision, gradients};
use sumout_model::record::{Named, Record};
use sumout_model::{ErrorKind, Outline, Result, Trace, guiding, new_error};

use crate::draws::Kept;
use crate::objective::{Objective, Traced, speculate};
use crate::schedules::Phases;
use crate::{Keep, diagnose};

pub const BREACHES_OUTPUT: usize = 0;
pub const MISSPECULATIONS_OUTPUT: usize = 1;
/// Each latent's gradient follows, then each addend, then what is kept.
pub const FIRST_GRADIENT: usize = 2;

pub const DENSITY_PHASE: usize = 0;
pub const KEPT_PHASE: usize = 1;

#[derive(Clone)]
pub struct Latent {
    pub input: InputId,
    /// Which of its numbers are coordinates.
    pub free: Named,
}

#[derive(Clone)]
pub struct Program {
    pub record: Record,
    pub versions: Vec<Phases>,
    pub outputs: Arc<Outputs>,
}

/// How to read a program's results.
pub struct Outputs {
    pub objective: Objective,
    pub latents: Vec<Latent>,
    /// The log density is the sum of some outputs over these dimensions, with these signs.
    pub addends: Vec<(Vec<DimId>, f64)>,
    pub kept: Kept,
}

impl Program {
    pub fn new(
        model: &dyn Fn(&Trace),
        outline: &Outline,
        precision: Precision,
        keep: &Keep,
    ) -> Result<Self> {
        let free = RefCell::new(Vec::new());
        let guide = |_: &Trace| {
            for latent in guiding::latents().into_iter().filter(|latent| !latent.is_finite) {
                if !latent.is_continuous() {
                    let message = "this discrete latent has no gradient and cannot be summed out, since it does not take one of finitely many values; make it a `Categorical` over a bounded range";
                    return latent.on_its_behalf(|| {
                        guiding::fail(new_error(ErrorKind::UnguidedLatent, message))
                    });
                }
                free.borrow_mut().extend(latent.unconstrained());
            }
        };
        let Traced { mut record, objective, elbos } = Traced::placing(model, &guide, outline)?;
        let mut graph = record.graph.clone();
        if let Some(&noise) = graph
            .cone(&[elbos[0].loss])
            .iter()
            .find(|&&node| matches!(graph[node].op, Op::Random(..)))
        {
            let error = new_error(
                ErrorKind::InvalidValue,
                "the model's density uses random noise, so it has no single value; make the noise a site",
            );
            return graph
                .origin_of(noise)
                .location
                .into_iter()
                .fold(error, |error, line| error.at(line))
                .fail();
        }
        // The guide's parameters come last, in the order of its sites.
        let free = free.into_inner();
        let own = &record.parameters[record.parameters.len() - free.len()..];
        let latents: Vec<Latent> = own
            .iter()
            .zip(free)
            .map(|(parameter, free)| Latent { input: parameter.id, free })
            .collect();
        let leaves: Vec<NodeId> =
            latents.iter().map(|latent| graph.input(latent.input).node).collect();
        let kept = keep.nodes(&objective, &record, &mut graph, &|_, _| true)?;
        let breaches = diagnose::breaches(&mut graph, &objective.joint);
        let mut forms = Vec::new();
        let mut addends = Vec::new();
        for elbo in elbos {
            // In f32, a total of millions rounds by more than a leapfrog step changes it, so the terms come
            // out one by one, to be added in f64.
            let nodes: Vec<NodeId>;
            (nodes, addends) = match precision {
                Precision::F64 => (vec![elbo.loss], vec![(Vec::new(), -1.0)]),
                Precision::F32 => {
                    let sign = |members: &[usize]| {
                        if members[0] < objective.joint.guide.len() { -1.0 } else { 1.0 }
                    };
                    elbo.terms
                        .iter()
                        .map(|term| (term.elements, (term.plates.to_vec(), sign(&term.members))))
                        .unzip()
                }
            };
            forms.push(
                [vec![breaches, graph.add_all(&elbo.misspeculations), graph.neg(elbo.loss)], nodes]
                    .concat(),
            );
        }
        speculate(&mut graph, &mut forms, MISSPECULATIONS_OUTPUT);
        let mut versions = Vec::new();
        for mut outputs in forms {
            let slopes = gradients(&mut graph, outputs[FIRST_GRADIENT], &leaves);
            outputs.splice(FIRST_GRADIENT..=FIRST_GRADIENT, slopes);
            versions.push(vec![outputs, kept.nodes.clone()]);
        }
        record.graph = graph;
        Ok(Self {
            record,
            versions,
            outputs: Arc::new(Outputs { objective, latents, addends, kept }),
        })
    }
}
