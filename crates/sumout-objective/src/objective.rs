//! From a model and a guide to the loss, which fits, samplers and posteriors all start from.

use sumout_contract::Step;
use sumout_ir::{DimId, Graph, InputId, NodeId, Origin, Role, Ty};
use sumout_model::record::{self, Record, SiteKind};
use sumout_model::{Outline, Result, Trace, guiding};

use crate::averaged::take_known_means;
use crate::exact_kl::integrate_known_pairs;
use crate::guide::Guide;
use crate::joint::{Enumerated, Joint, enumerate};
use crate::loss::{Estimators, Loss, Term, check_queries, elbo, over_particles, renyi};
use crate::replay::{Neutral, Unobserved, replay};

/// What queries and diagnosis need to know of a loss. Its nodes are in the graph of its record.
pub struct Objective {
    /// The model before the replay.
    pub neutral: Neutral,
    /// The densities of the model and the guide.
    pub joint: Joint,
    /// The terms of the exact ELBO at one draw.
    pub terms: Vec<Term>,
    /// The order in which the exact loss and the user's own einsums sum variables out.
    pub eliminations: Vec<Step>,
    /// The dimension of the particles, if there are several.
    pub particles: Option<DimId>,
    /// The dimension of the draws that each particle of a Rényi bound weighs.
    pub weighed_draws: Option<DimId>,
    /// The input that multiplies the KL divergence.
    pub kl_weight: InputId,
}

/// A model and a guide with their loss.
pub struct Traced {
    /// The replayed record, whose graph has every node.
    pub record: Record,
    /// The loss, site by site.
    pub objective: Objective,
    /// A version for each choice of the kinds of shortcut that apply. Bit j of its number says
    /// that it lacks kind j, so the first takes every shortcut and the last is exact.
    pub losses: Vec<Loss>,
}

impl Objective {
    /// The names of the model's latents that are not summed out.
    pub fn latents(&self) -> impl Iterator<Item = &str> {
        let sites = self.neutral.sites.iter();
        sites.filter(|site| site.kind == SiteKind::Latent).map(|site| &*site.name)
    }

    /// What is minimised, from `scalars` that are each the loss of one particle, or a part of it.
    /// The ELBO is their mean over the particles.
    pub fn combine_particles(&self, graph: &mut Graph, scalars: &[NodeId]) -> Vec<NodeId> {
        over_particles(graph, scalars, self.particles)
    }

    /// The mean of `scalar`, which is of one draw, over the draws of one particle.
    pub fn over_weighed_draws(&self, graph: &mut Graph, scalar: NodeId) -> NodeId {
        over_particles(graph, &[scalar], self.weighed_draws)[0]
    }
}

/// The record of `model` and `guide`, for data like `outline`.
pub fn trace_both(model: &dyn Fn(&Trace), guide: &dyn Guide, outline: &Outline) -> Result<Record> {
    record::trace(outline.clone(), |trace| {
        model(trace);
        guiding::begin_guide();
        guide.trace(trace);
    })
}

impl Traced {
    /// Traces `model` and `guide` for data like `outline`, and takes them through each stage.
    pub fn new(
        model: &dyn Fn(&Trace),
        guide: &dyn Guide,
        estimators: Estimators,
        outline: &Outline,
    ) -> Result<Self> {
        Self::staged(model, guide, estimators, outline, Unobserved::LeftOut)
    }

    fn staged(
        model: &dyn Fn(&Trace),
        guide: &dyn Guide,
        estimators: Estimators,
        outline: &Outline,
        unobserved: Unobserved,
    ) -> Result<Self> {
        let record: Record = trace_both(model, guide, outline)?;
        // No stage makes the graph many times larger, and a node is counted with all that its plan
        // will take. So a graph that is admitted before a stage stays within the limit during it.
        record.limit.admit(&record.graph, 0)?;
        let mut replayed = replay(record, unobserved)?;
        check_queries(&mut replayed.record, &replayed.neutral)?;
        if estimators.is_elbo() {
            replayed = take_known_means(replayed);
        }
        if estimators.exact_kl {
            replayed = integrate_known_pairs(replayed);
        }
        replayed.record.limit.admit(&replayed.record.graph, 0)?;
        let enumerated = enumerate(replayed)?;
        enumerated.record.limit.admit(&enumerated.record.graph, 0)?;
        Self::with_loss(enumerated, estimators)
    }

    /// The same on all the rows, for a guide that draws nothing and only gives each latent a place.
    /// The loss is then the negative log density there.
    pub fn at_a_point(
        model: &dyn Fn(&Trace),
        guide: &dyn Guide,
        outline: &Outline,
    ) -> Result<Self> {
        let on_all_rows = |trace: &Trace| {
            guiding::use_all_rows();
            model(trace);
        };
        Self::staged(&on_all_rows, guide, Estimators::default(), outline, Unobserved::Kept)
    }

    pub(crate) fn with_loss(enumerated: Enumerated, estimators: Estimators) -> Result<Self> {
        let Enumerated { mut record, neutral, joint } = enumerated;
        let graph = &mut record.graph;
        let particles = estimators.add_particles(graph)?;
        let weighed_draws: Option<DimId> = estimators.add_weighed_draws(graph)?;
        graph.origin = Origin::default();
        let (kl_weight, weight) = graph.add_input("(KL weight)", &[], Ty::Float, Role::Setting);
        let draws: usize = estimators.draws();
        let mut losses: Vec<Loss> = elbo(graph, &joint, &record.subsamples, weight, draws)?;
        if let Some((bound, draws)) = estimators.renyi.zip(weighed_draws) {
            let weigh = |loss: Loss| renyi(&mut record, &joint, loss, bound.alpha, draws);
            losses = losses.into_iter().map(weigh).collect::<Result<_>>()?;
        }

        let exact = losses.last().expect("a loss has an exact version");
        let terms = exact.terms.clone();
        let mut eliminations = std::mem::take(&mut record.einsums);
        eliminations.extend_from_slice(&exact.eliminations);
        let objective =
            Objective { neutral, joint, terms, eliminations, particles, weighed_draws, kl_weight };
        Ok(Self { record, objective, losses })
    }
}
