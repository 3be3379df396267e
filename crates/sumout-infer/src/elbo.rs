//! The TraceEnum ELBO. With g for the variables that the guide enumerates, and the model's sites
//! in components C that share its own enumerated variables z:
//!
//! ```text
//! loss = Σ_g q(g) [ Σ_guide sites w log q  -  Σ_C w_C log Σ_z Π_sites of C p ]
//! ```

use sumout_contract::{Factor, Ring, Step};
use sumout_ir::{Dims, NodeId, Origin};
use sumout_model::Result;
use sumout_model::record::{Record, SiteKind};

use crate::joint::{Component, Joint, Member, enter};

/// A part of the loss.
#[derive(Clone, Debug)]
pub struct Term {
    /// Its sites, as positions in [`Joint::members`].
    pub members: Vec<usize>,
    pub plates: Dims,
    /// Its share of the loss for each element of its plates, before the factor.
    pub elements: NodeId,
    /// Its sign, the ratios of its minibatches and any KL weight.
    pub factor: NodeId,
    pub total: NodeId,
}

pub struct Elbo {
    pub loss: NodeId,
    pub terms: Vec<Term>,
    pub steps: Vec<Step>,
    /// See [`Elimination::misspeculations`].
    pub misspeculations: Vec<NodeId>,
}

impl Elbo {
    /// `is_speculative` allows the shortcuts of [`Elimination::misspeculations`].
    pub fn new(
        record: &mut Record,
        joint: &Joint,
        kl_weight: NodeId,
        is_speculative: bool,
    ) -> Result<Self> {
        let mut terms = Vec::new();
        let mut steps = Vec::new();
        let mut misspeculations = Vec::new();
        for (at, member) in joint.guide.iter().enumerate() {
            let component = Component::of_guide_site(joint, member)?;
            enter(&mut record.graph, &member.site);
            let node = record.graph.select_or(member.mask, member.log_prob, 0.0);
            terms.push(component.term(record, vec![at], node, member.site.plate_set(), 1.0)?);
        }
        for members in joint.components(false) {
            let mut component = Component::new(joint, &record.graph, &members, false)?;
            component.is_speculative = is_speculative;
            component.check_scales(record)?;
            let (elimination, Factor { node, plates, .. }) =
                component.eliminate(&mut record.graph, Ring::Sum, None)?;
            terms.push(component.term(
                record,
                members.iter().map(|at| at + joint.guide.len()).collect(),
                node,
                plates,
                -1.0,
            )?);
            steps.extend(elimination.steps);
            misspeculations.extend(elimination.misspeculations.unwrap_or_default());
        }
        record.graph.origin = Origin::default();
        // The guide's terms and the model's priors for the same sites make up the KL divergence.
        let members: Vec<&Member> = joint.members().collect();
        let is_guided = |&at: &usize| match members[at].site.kind {
            SiteKind::Latent | SiteKind::Drawn { .. } => true,
            SiteKind::Finite(_) => {
                members[at].own.is_some_and(|own| joint.variables[&own].in_guide)
            }
            SiteKind::Observed | SiteKind::Factor => false,
        };
        for term in terms.iter_mut().filter(|term| term.members.iter().all(is_guided)) {
            [term.total, term.factor] =
                [term.total, term.factor].map(|node| record.graph.mul_or_zero(node, kl_weight));
        }
        let loss = record.graph.add_all(&terms.iter().map(|term| term.total).collect::<Vec<_>>());
        Ok(Self { loss, terms, steps, misspeculations })
    }
}
