//! What a result shows of a site or a deterministic value, at one joint draw.

use sumout_ir::{Binary, DimId, Graph, NodeId, Op, Role, Ty};
use sumout_model::record::SiteKind;
use sumout_model::{ErrorKind, Result, unknown_name};

use super::{JointDraw, no_sampler, where_valid};
use crate::forward::evidence::has_valid_parameters;
use crate::forward::site::ForwardSite;

/// What a site's value is taken to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Observations {
    /// An observed site has none, and a latent is blank where it is masked and unknown.
    Given,
    /// A new draw of an observed site.
    Redrawn,
    /// Its data, with a new draw for each masked element.
    RedrawnWhereMasked,
}

/// A named result of a graph.
#[derive(Clone, Debug)]
pub struct Output {
    /// The site or deterministic value.
    pub name: String,
    /// Its elements.
    pub node: NodeId,
    /// Its dimensions, as results list them.
    pub order: Vec<DimId>,
}

impl JointDraw<'_> {
    /// The draw of a site or a deterministic value.
    pub fn output(
        &mut self,
        graph: &mut Graph,
        name: &str,
        observations: Observations,
    ) -> Result<Output> {
        let model = self.model;

        let (node, order) = if let Some(at) = model.position(name) {
            let own = &model.sites[at];
            (self.value_of(graph, own, observations)?, own.site.order())
        } else if let Some(named) = model.deterministics.iter().find(|named| *named.name == *name) {
            (named.node, named.order.clone())
        } else {
            return unknown_name(name, "site or deterministic value", model.names()).fail();
        };
        let node = self.apply(graph, node)?;
        Ok(Output { name: name.into(), node: self.where_defined(graph, node), order })
    }

    /// `node` of this draw, but NaN where it is computed from a missing index or flag, or from a
    /// discrete site whose own parameters are missing.
    pub fn where_defined(&mut self, graph: &mut Graph, node: NodeId) -> NodeId {
        let cone = graph.cone(&[node]);
        let mut gaps = self.model.unread_gaps.clone();
        let mut doubtful: Vec<&ForwardSite> = self.model.sites.iter().collect();
        doubtful.retain(|own| may_lack_parameters(graph, own));
        for own in doubtful {
            let value = self.substitution.apply(graph, own.site.value);
            if graph.as_constant(value).is_none() && cone.binary_search(&value).is_ok() {
                let valid = has_valid_parameters(graph, &own.site);
                let valid = self.substitution.apply(graph, valid);
                gaps.insert(value, graph.not(valid));
            }
        }
        let never = graph.truth(false);
        gaps.extend(self.integrated.iter().map(|&own| (own, never)));
        let gaps = self.with_whole(graph, &gaps);
        let undefined = graph.undefined(&[node], &gaps)[0];
        let defined = graph.not(undefined);
        let number = graph.to_float(node);
        graph.select_or(defined, number, f64::NAN)
    }

    /// What stands for a site, in terms of the neutral model.
    fn value_of(
        &mut self,
        graph: &mut Graph,
        own: &ForwardSite,
        observations: Observations,
    ) -> Result<NodeId> {
        let site = &own.site;
        let is_fixed = self.model.where_fixed(graph, own);
        let value = graph.to_float(own.reading.unwrap_or(site.value));
        match site.kind {
            _ if graph.always(is_fixed) => Ok(value),
            SiteKind::Observed if observations != Observations::Given => {
                let draw = where_valid(graph, site, site.draw.ok_or_else(|| no_sampler(site))?);
                let mut is_kept = is_fixed;
                if observations == Observations::RedrawnWhereMasked {
                    // Under an intervention, the numbers that are there have responded to it.
                    if self.model.interventions.is_empty()
                        && let Some(completion) = self.completion(graph, own, draw)
                    {
                        return Ok(completion);
                    }
                    let is_given = self.is_given(graph, own);
                    is_kept = graph.binary(Binary::Or, is_kept, is_given);
                }
                Ok(graph.select(is_kept, value, draw))
            }
            _ if self.evidence.is_none() => Ok(where_valid(graph, site, value)),
            SiteKind::Observed => {
                let message = "it is observed, so its draws would be the data; ask for \
                               `predictive` or `imputed` values";
                site.error(ErrorKind::InvalidValue, message).fail()
            }
            SiteKind::Latent | SiteKind::Integrated if observations == Observations::Given => {
                let unmasked = graph.all_of(&own.shown);
                let is_shown = graph.any_of(&[unmasked, own.settled, is_fixed]);
                let is_shown = self.substitution.as_it_is(graph, is_shown);
                Ok(graph.select_or(is_shown, value, f64::NAN))
            }
            _ => Ok(value),
        }
    }
}

/// Whether `own` is discrete, and has a parameter that reads data which a mask lets be missing.
fn may_lack_parameters(graph: &Graph, own: &ForwardSite) -> bool {
    let reads_data = |node: &NodeId| {
        let is_data = |input| graph.input(input).role == Role::Data;
        graph[*node].ty == Ty::Float && matches!(graph[*node].op, Op::Input(own) if is_data(own))
    };
    let parameters: Vec<NodeId> = own.site.checks.iter().map(|check| check.value).collect();
    matches!(own.site.kind, SiteKind::Finite(_))
        && !own.site.masks.is_empty()
        && graph.cone(&parameters).iter().any(reads_data)
}
