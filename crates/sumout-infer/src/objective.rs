//! From a model and a guide to the ELBO, which fits, samplers and posteriors all start from.

use sumout_contract::Step;
use sumout_ir::{DimId, Extent, Graph, InputId, NodeId, Origin, Role, Ty};
use sumout_model::record::{self, Named, Record, Site};
use sumout_model::{ErrorKind, Outline, Result, Trace, guiding, new_error};

use crate::Guide;
use crate::elbo::{Elbo, Term};
use crate::estimators::Estimators;
use crate::joint::Joint;

const MOST_PARTICLES: usize = 1 << 24;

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

pub struct Traced {
    pub record: Record,
    pub objective: Objective,
    /// The ELBO with shortcuts, if any apply, and then the one without.
    pub elbos: Vec<Elbo>,
}

impl Traced {
    /// For a guide that only places the latents, on all the rows.
    pub fn placing(model: &dyn Fn(&Trace), guide: &dyn Guide, outline: &Outline) -> Result<Self> {
        let whole = |trace: &Trace| {
            guiding::use_all_rows();
            model(trace);
        };
        Self::new(&whole, guide, Estimators::default(), outline)
    }

    pub fn new(
        model: &dyn Fn(&Trace),
        guide: &dyn Guide,
        estimators: Estimators,
        outline: &Outline,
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
            record.graph.add_input("(KL weight)", &[], Ty::Float, Role::Setting);
        let exact = Elbo::new(&mut record, &joint, weight, false)?;
        let speculative = (!exact.steps.is_empty())
            .then(|| Elbo::new(&mut record, &joint, weight, true))
            .transpose()?;
        let eliminations = [std::mem::take(&mut record.einsums), exact.steps.clone()].concat();
        let objective = Objective {
            joint,
            particles,
            kl_weight,
            neutral,
            terms: exact.terms.clone(),
            eliminations,
        };
        let elbos = speculative
            .into_iter()
            .filter(|speculative| !speculative.misspeculations.is_empty())
            .chain([exact])
            .collect();
        Ok(Self { record, objective, elbos })
    }
}

/// Drops the branches that are seldom taken from the first of `forms`, and counts those that were due in its
/// root number `misspeculations`. The last form stays exact.
pub fn speculate(graph: &mut Graph, forms: &mut Vec<Vec<NodeId>>, misspeculations: usize) {
    if let Some((mut roots, due)) = graph.without_unlikely(&forms[0]) {
        roots[misspeculations] = graph.add(roots[misspeculations], due);
        forms.splice(..forms.len() - 1, [roots]);
    }
}
