//! Gives the normal sites that are integrated out a draw, after which queries treat them as fitted.
//!
//! ```text
//! model      z ~ Categorical(..),  b ~ Normal(locs at z, 1) summed out,  y ~ Normal(b, 1)
//! collapsed  z given y, with b integrated out;  then b given y and that z
//! ```

use std::sync::Arc;

use sumout_ir::{Binary, DimId, Dims, Graph, NodeId, Unary};
use sumout_model::Result;
use sumout_model::record::{Site, SiteKind};

use super::draw::Output;
use super::evidence::{Evidence, reads_unsettled};
use super::model::ForwardModel;
use super::site::ForwardSite;
use super::summed_out::SummedOut;
use crate::gaussian::{self, Moments, Scores};

/// A model with normal sites that have no value yet.
pub struct Collapsed {
    /// The model.
    pub model: Arc<ForwardModel>,
    /// Its evidence, in which those sites are integrated out.
    pub evidence: Arc<Evidence>,
}

/// The mean and the variance of a value, given one draw of the sites that are not integrated out.
pub struct GivenTheRest {
    /// The mean.
    pub mean: Output,
    /// The variance, if that can be had exactly.
    pub variance: Option<NodeId>,
    /// Where they hold. Elsewhere the value is drawn given its parents.
    pub holds: NodeId,
}

/// Each element of an observed site given all the others, with the normal sites integrated out.
pub struct GivenTheOthers {
    /// Its log density.
    pub log_density: NodeId,
    /// One less its leverage. Near 0, rounding spoils the density.
    pub slack: NodeId,
}

impl ForwardSite {
    /// Whether it is a normal site that is integrated out, and has elements without a value that
    /// observations may inform. In a prediction, those are the ones that were not fitted.
    pub fn is_integrated(&self) -> bool {
        self.site.kind == SiteKind::Integrated && (self.fitted.is_none() || self.is_guessed)
    }
}

impl Collapsed {
    /// That of `model`, which has been [settled](ForwardModel::settle), if it has such sites.
    pub fn new(model: &ForwardModel, graph: &mut Graph) -> Result<Option<Self>> {
        if !model.sites.iter().any(ForwardSite::is_integrated) {
            return Ok(None);
        }
        let evidence: Evidence = Evidence::new(model, graph)?;
        Ok(Some(Self { model: Arc::new(model.clone()), evidence: Arc::new(evidence) }))
    }

    /// Where the integral has the distribution of `own`. Elsewhere it is drawn given its parents,
    /// as a forecast needs for the steps past a row's length.
    fn where_known(&self, graph: &mut Graph, own: &ForwardSite) -> NodeId {
        if own.fitted.is_some() {
            return graph.binary(Binary::Or, own.settled, own.informed);
        }
        if self.evidence.has_drawn_parents {
            return own.informed;
        }
        let is_shown: NodeId = graph.all_of(&own.shown);
        graph.binary(Binary::Or, is_shown, own.informed)
    }

    fn at_choices(&self, graph: &mut Graph, node: NodeId) -> NodeId {
        self.evidence.at(&self.evidence.choices).apply(graph, node)
    }

    /// The model with a joint draw of those sites as their fitted values. It has yet to be settled.
    pub fn drawn(&self, graph: &mut Graph) -> Result<ForwardModel> {
        let sites = self.evidence.sites();
        let values = gaussian::draws(graph, sites)?;
        let mut at_choices = self.evidence.at(&self.evidence.choices);
        let mut model: ForwardModel = (*self.model).clone();
        for (own, site) in model.sites.iter_mut().zip(sites).filter(|(own, _)| own.is_integrated())
        {
            let drawn: NodeId = at_choices.apply(graph, values[&site.value]);
            let value: NodeId =
                own.fitted.map_or(drawn, |old| graph.select(own.settled, old, drawn));
            own.settled = self.where_known(graph, own);
            own.fitted = Some(value);
            own.is_guessed = false;
        }
        Ok(model)
    }

    /// Those of the site or deterministic value `name`. There are none unless it is linear in the
    /// integrated sites, and all else that it needs is settled.
    pub fn moments(&self, graph: &mut Graph, name: &str) -> Result<Option<GivenTheRest>> {
        let model: &ForwardModel = &self.model;
        let always: NodeId = graph.truth(true);
        let has_drawn_parents: bool = self.evidence.has_drawn_parents;
        let (node, order, is_shown, holds) = if let Some(at) = model.position(name) {
            let own: &ForwardSite = &model.sites[at];
            let holds: NodeId = if has_drawn_parents { own.informed } else { always };
            (own.site.value, own.site.order(), graph.all_of(&own.shown), holds)
        } else {
            let named = model.deterministics.iter().find(|own| *own.name == *name);
            let Some(named) = named.filter(|_| !has_drawn_parents) else { return Ok(None) };
            (named.node, named.order.clone(), always, always)
        };
        if reads_unsettled(model, graph, &[node]) {
            return Ok(None);
        }
        let is_undefined: NodeId = graph.may_be_undefined(&[node], &model.unread_gaps)[0];
        let is_defined: NodeId = graph.not(is_undefined);
        let is_shown: NodeId = graph.binary(Binary::And, is_shown, is_defined);
        let node: NodeId = self.evidence.at_fitted_values(graph, node);
        let found = gaussian::moments(graph, self.evidence.sites(), node, &Dims::from(&order[..]))?;
        let Some(Moments { mean, variance }) = found else { return Ok(None) };
        let mean: NodeId = self.at_choices(graph, mean);
        let mean =
            Output { name: name.into(), node: graph.select_or(is_shown, mean, f64::NAN), order };
        let variance: Option<NodeId> = variance.map(|own| self.at_choices(graph, own));
        Ok(Some(GivenTheRest { mean, variance, holds }))
    }

    /// Those of site number `at`. There are none for a vector, or for a site that reads none of the
    /// integrated ones.
    pub fn left_out(&self, graph: &mut Graph, at: usize) -> Result<Option<GivenTheOthers>> {
        let Some(scores) = gaussian::left_out(graph, self.evidence.sites(), at)? else {
            return Ok(None);
        };
        let summed: Option<NodeId> = self.over_the_class(graph, &scores)?;
        let log_density: NodeId =
            summed.unwrap_or_else(|| self.at_choices(graph, scores.log_density));
        Ok(Some(GivenTheOthers { log_density, slack: self.at_choices(graph, scores.slack) }))
    }

    /// The log density of `scores` with its class summed out, if it has just one, in the integral's
    /// own plates: 1 / p(y | others) = Σ p(class | all) / p(y | others, class).
    fn over_the_class(&self, graph: &mut Graph, scores: &Scores) -> Result<Option<NodeId>> {
        let cone: Vec<NodeId> = graph.cone(&[scores.log_density]);
        let members = self.evidence.joint.model.iter().zip(self.evidence.sites());
        let read = members.filter(|(_, site)| cone.binary_search(&site.value).is_ok());
        let classes: Vec<(DimId, &Site)> =
            read.filter_map(|(member, site)| Some((member.own?, site))).collect();
        let [(variable, class)] = classes[..] else { return Ok(None) };
        let (plates, indices): (Vec<DimId>, Vec<NodeId>) =
            scores.integral.iter().copied().filter(|own| class.plates.contains(&own.0)).unzip();
        if plates.len() < class.plates.len() {
            return Ok(None);
        }
        let values: Dims = Dims::one(variable);
        let shares: NodeId =
            SummedOut::find(&self.model, &self.evidence, &class.name)?.shares(graph)?;
        let log_shares: NodeId = graph.unary(Unary::Log, shares);
        let log_shares: NodeId = graph.gather_many(log_shares, &plates, &indices);
        let each = [(variable, graph.iota(variable))].into_iter().collect();
        let given_class: NodeId = self.evidence.at(&each).apply(graph, scores.log_density);
        let terms: NodeId = graph.sub(log_shares, given_class);
        let inverse: NodeId = graph.log_sum_exp(terms, &values);
        Ok(Some(graph.neg(inverse)))
    }
}
