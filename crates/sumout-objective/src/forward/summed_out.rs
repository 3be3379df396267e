//! Marginals and the most likely values of the sites that are summed out.

use rustc_hash::FxHashMap;
use sumout_contract::{Factor, Ring};
use sumout_ir::{Binary, DimId, Dims, Graph, NodeId, Rewrite, Ty, Unary, gradients};
use sumout_model::{Result, unknown_name};

use super::draw::{JointDraw, Output, Source};
use super::evidence::Evidence;
use super::held::with_parents_drawn;
use super::intervention::affected_sites;
use super::model::ForwardModel;
use super::observed::within_one_step;
use super::site::ForwardSite;
use crate::joint::{Component, Joint, Side};

/// A site that the model or the guide enumerates.
#[derive(Clone, Copy)]
pub struct SummedOut<'a> {
    model: &'a ForwardModel,
    evidence: &'a Evidence,
    /// Its position among the model's sites.
    at: usize,
    /// The dimension of its values.
    variable: DimId,
}

impl<'a> SummedOut<'a> {
    fn all(model: &'a ForwardModel, evidence: &'a Evidence) -> impl Iterator<Item = Self> {
        let members = evidence.joint.model.iter().enumerate();
        members.filter_map(move |(at, own)| Some(Self { model, evidence, at, variable: own.own? }))
    }

    /// The site of this name.
    pub fn find(model: &'a ForwardModel, evidence: &'a Evidence, name: &str) -> Result<Self> {
        match Self::all(model, evidence).find(|site| site.name() == name) {
            Some(site) => Ok(site),
            None => {
                let known = Self::all(model, evidence).map(Self::name);
                unknown_name(name, "site that is summed out", known).fail()
            }
        }
    }

    fn own(self) -> &'a ForwardSite {
        &self.model.sites[self.at]
    }

    /// Its name.
    pub fn name(self) -> &'a str {
        &self.own().site.name
    }

    /// What results call the dimension of its values.
    pub fn name_of_values(self, graph: &Graph) -> String {
        graph.dim_name(graph.root(self.variable)).into()
    }

    /// The dimensions of its marginals.
    pub fn order(self) -> Vec<DimId> {
        [&self.own().site.plates[..], &[self.variable]].concat()
    }

    fn is_of_guide(self) -> bool {
        self.evidence.joint.variables[&self.variable].side == Side::Guide
    }

    /// The sites whose marginals come from the same sum as its own.
    pub fn companions(self) -> Vec<Self> {
        if self.is_of_guide() {
            return vec![self];
        }
        let members = self.evidence.joint.component_of(self.at);
        let all = Self::all(self.model, self.evidence).filter(|site| !site.is_of_guide());
        all.filter(|site| members.binary_search(&site.at).is_ok()).collect()
    }

    /// The probability of each value of `sites`, which are [companions](Self::companions), at one
    /// joint draw of the rest.
    pub fn marginals(
        sites: &[Self],
        draw: &mut JointDraw,
        graph: &mut Graph,
    ) -> Result<Vec<Output>> {
        let weights = Self::weights(sites, graph)?;
        let model = sites[0].model;
        let is_affected = affected_sites(model, graph);
        let mut outputs = Vec::new();
        for (&site, weights) in sites.iter().zip(weights) {
            let mut shares = site.normalised(graph, weights);
            draw.note_whole(shares);
            let value = site.own().site.value;
            if is_affected[site.at] || model.interventions.iter().any(|own| own.target == value) {
                let drawn = graph.to_float(value);
                let position = graph.iota(site.variable);
                let position = graph.to_float(position);
                let is_drawn = graph.binary(Binary::Equal, drawn, position);
                let count = graph.to_float(is_drawn);
                shares = draw.apply(graph, count)?;
            } else if let Some(settled) = site.where_settled(graph) {
                let prior = site.prior(graph);
                let prior = draw.apply(graph, prior)?;
                shares = graph.select(settled, shares, prior);
            }
            let node = site.where_shown(graph, shares);
            outputs.push(Output { name: site.name().into(), node, order: site.order() });
        }
        Ok(outputs)
    }

    /// The probability of each of its values under the evidence.
    pub(super) fn shares(self, graph: &mut Graph) -> Result<NodeId> {
        let weights: NodeId = Self::weights(&[self], graph)?[0];
        Ok(self.normalised(graph, weights))
    }

    fn normalised(self, graph: &mut Graph, weights: NodeId) -> NodeId {
        let total: NodeId = graph.sum(weights, &Dims::one(self.variable));
        graph.binary(Binary::Div, weights, total)
    }

    /// For each of `sites`, numbers that are proportional to the probability of each value.
    fn weights(sites: &[Self], graph: &mut Graph) -> Result<Vec<NodeId>> {
        let joint = &sites[0].evidence.joint;
        if sites[0].is_of_guide() {
            let log_weights = joint.guide_marginal(graph, &Dims::one(sites[0].variable), None)?;
            return Ok(vec![graph.unary(Unary::Exp, log_weights)]);
        }
        // A marginal is the slope of the log evidence in a factor of that variable alone, at 0.
        let probe = |site: &Self| Factor {
            node: graph.placeholder(site.order()[..].into(), Ty::Float),
            plates: site.own().site.plate_set(),
            variables: Dims::one(site.variable),
        };
        let extra: Vec<Factor> = sites.iter().map(probe).collect();
        let probes: Vec<NodeId> = extra.iter().map(|factor| factor.node).collect();
        let members = joint.component_of(sites[0].at);
        let component = Component::new(joint, graph, &members, Side::Model)?.centred();
        let (_, evidence) = component.eliminate_with(graph, Ring::Sum, extra)?;
        let mean = component.expectation(graph, evidence.node, &evidence.plates)?;
        let total = graph.sum(mean, &evidence.plates);
        let slopes = gradients(graph, total, &probes);

        let mut rewrite = Rewrite::default();
        for probe in probes {
            rewrite.replace(probe, graph.constant(0.0));
        }
        Ok(slopes.into_iter().map(|slope| rewrite.apply(graph, slope)).collect())
    }

    /// Where the evidence has its distribution, if not everywhere.
    fn where_settled(self, graph: &Graph) -> Option<NodeId> {
        let settled = self.evidence.where_settled(self.own());
        (!graph.always(settled)).then_some(settled)
    }

    /// The probability of each value given its parents, in terms of the neutral model.
    fn prior(self, graph: &mut Graph) -> NodeId {
        let site = &self.own().site;
        let mut rewrite = within_one_step(graph, site, site.log_density);
        rewrite.replace(site.value, graph.iota(self.variable));
        let log_prob = rewrite.apply(graph, site.log_density);
        graph.unary(Unary::Exp, log_prob)
    }

    /// `node`, but 0 where the data mask the site.
    fn where_shown(self, graph: &mut Graph, node: NodeId) -> NodeId {
        let shown = graph.all_of(&self.own().shown);
        graph.select_or(shown, node, 0.0)
    }

    /// Its values in the best assignment, and the log probability of that assignment.
    pub fn best(self, graph: &mut Graph) -> Result<(Output, NodeId)> {
        if !self.evidence.has_drawn_parents {
            return self.best_in_evidence(graph);
        }
        let model = with_parents_drawn(self.model, self.evidence, graph)?;
        let evidence = Evidence::new(&model, graph)?;
        SummedOut::find(&model, &evidence, self.name())?.best_in_evidence(graph)
    }

    fn best_in_evidence(self, graph: &mut Graph) -> Result<(Output, NodeId)> {
        let joint: &Joint = &self.evidence.joint;
        let mut components = Vec::new();
        for members in joint.components(Side::Guide) {
            components.push(Component::new(joint, graph, &members, Side::Guide)?);
        }
        components.push(Component::new(joint, graph, &joint.component_of(self.at), Side::Model)?);
        components.retain(|component| !component.variables.is_empty());

        let mut choices = FxHashMap::default();
        let mut scores = Vec::new();
        for component in components {
            let (elimination, best) = component.eliminate(graph, Ring::Max, None)?;
            elimination.choose(graph, &mut choices);
            let best = graph.max(best.node, &component.given);
            scores.push(graph.sum(best, &graph[best].dims.clone()));
        }
        for (&variable, &drawn) in &self.evidence.choices {
            choices.entry(variable).or_insert(drawn);
        }

        // Where the sum has no say, the most likely value is the one given its parents.
        let own = self.own();
        let mut counts = graph.all_of(&own.site.masks);
        if own.shown == own.site.masks || !graph.fixed_by_data(&[counts])[&counts] {
            counts = graph.truth(true);
        }
        let mut choice = choices[&self.variable];
        if !graph.always(counts) {
            let mut draw =
                JointDraw::new(self.model, graph, Source::Chosen(self.evidence, &choices));
            let prior = self.prior(graph);
            let prior = draw.apply(graph, prior)?;
            let likeliest = graph.argmax(prior, self.variable);
            choice = graph.select(counts, choice, likeliest);
        }
        let choice = graph.to_float(choice);
        let node = self.where_shown(graph, choice);
        let output = Output { name: self.name().into(), node, order: own.site.plates.clone() };
        Ok((output, graph.add_all(&scores)))
    }
}
