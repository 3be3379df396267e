//! Interventions: some nodes are fixed from outside, and their descendants respond.
//!
//! ```text
//! factual          m = 7, where m ~ Normal(2 x, 1) and x = 3
//! with x set to 5  m = 7 + 2 × (5 - 3): it keeps its own noise
//! ```

use rustc_hash::FxHashSet;
use sumout_ir::{Binary, Graph, NodeId, Op, Substitution, Unary};
use sumout_model::record::{NormalForm, Site, SiteKind};

use super::model::{ForwardModel, Intervention};
use super::observed::{Target, converted, sources, targets};
use super::site::{ForwardSite, parameters};
use super::statistics::{Changes, data_statistics, latent_statistics};

/// Gives the targets of the interventions their values, and elsewhere leaves them what
/// `substitution` makes them.
pub(super) fn intervene(model: &ForwardModel, graph: &mut Graph, substitution: &mut Substitution) {
    if model.interventions.is_empty() {
        return;
    }
    for statistic in data_statistics(model, graph, &Changes::of_intervention(model, graph)) {
        substitution.replace(statistic, statistic);
    }
    for &Intervention { target, value, applies } in &model.interventions {
        let observed = model.sites.iter().find(|own| own.site.value == target);
        let mut all = observed.map_or(Vec::new(), |own| targets(graph, &own.site, value));
        if all.is_empty() {
            all.push(Target { node: target, value });
        }
        for Target { node, value } in all {
            let otherwise = substitution.definition(graph, node);
            substitution.define(node, graph.select(applies, value, otherwise));
        }
    }
}

/// The draw that differs from the `factual` one by the interventions alone.
pub(super) fn counterfactual(
    model: &ForwardModel,
    graph: &mut Graph,
    factual: &mut Substitution,
) -> Substitution {
    let affected = affected_sites(model, graph);
    let mut pair = Pair { factual, changed: Substitution::default() };
    for statistic in statistics_of_fixed_inputs(model, graph) {
        let before = pair.factual.apply(graph, statistic);
        pair.changed.replace(statistic, before);
    }
    let mut defined = FxHashSet::default();
    for (own, is_affected) in model.sites.iter().zip(affected) {
        let site = &own.site;
        let response = match site.draw.filter(|_| is_affected) {
            Some(draw) => pair.response(graph, own, draw),
            None if site.kind != SiteKind::Factor => {
                pair.before(graph, own.reading.unwrap_or(site.value))
            }
            None => continue,
        };
        if own.is_latent() {
            pair.changed.define(site.value, response);
        }
        if let Some(reading) = own.reading {
            let response = converted(graph, response, graph[reading].ty).unwrap_or(site.value);
            pair.changed.define(reading, response);
        }
        for Target { node, value } in targets(graph, site, response) {
            let mut value = if is_affected { value } else { pair.before(graph, node) };
            // Several sites may observe one input, each under a mask of its own.
            if !defined.insert(node) {
                let applies = graph.all_of(&own.applies);
                let earlier = pair.changed.definition(graph, node);
                value = graph.select(applies, value, earlier);
            }
            pair.changed.define(node, value);
        }
    }
    intervene(model, graph, &mut pair.changed);
    pair.changed
}

/// The statistics of latents together with inputs that are fixed, as of a predictor whose gaps are
/// filled. They are held like those of the data alone.
fn statistics_of_fixed_inputs(model: &ForwardModel, graph: &Graph) -> Vec<NodeId> {
    let is_fixed_input = |node: NodeId| {
        matches!(graph[node].op, Op::Input(_))
            && model.interventions.iter().any(|own| own.target == node)
    };
    let mut statistics = latent_statistics(model, graph, &Changes::of_intervention(model, graph));
    statistics.retain(|&statistic| graph.cone(&[statistic]).into_iter().any(is_fixed_input));
    statistics
}

/// For each site, whether an intervention is among its ancestors.
pub(super) fn affected_sites(model: &ForwardModel, graph: &mut Graph) -> Vec<bool> {
    if model.interventions.is_empty() {
        return vec![false; model.sites.len()];
    }
    let mut causes: FxHashSet<NodeId> = model.interventions.iter().map(|own| own.target).collect();
    let parents = |own: &ForwardSite| [own.site.draw.as_slice(), &own.applies].concat();
    let roots: Vec<NodeId> = model.sites.iter().flat_map(parents).collect();
    let statistics = data_statistics(model, graph, &Changes::of_intervention(model, graph));
    let mut affected = vec![false; model.sites.len()];
    // A scan lets a site affect an earlier one, so one pass may not be enough.
    loop {
        for ForwardSite { site, .. } in &model.sites {
            if causes.contains(&site.value) {
                causes.extend(sources(graph, site));
            }
        }
        let cone = graph.cone_until(&roots, |node| statistics.contains(&node));
        let depends = graph.downstream(&cone, |node| causes.contains(&node));
        let mut has_grown = false;
        for (own, is_affected) in model.sites.iter().zip(&mut affected) {
            if !*is_affected && parents(own).iter().any(|root| depends.get(root) == Some(&true)) {
                *is_affected = true;
                has_grown = true;
                causes.extend(own.read_as(graph));
            }
        }
        if !has_grown {
            return affected;
        }
    }
}

/// The two draws, of which the second is being defined.
struct Pair<'a> {
    factual: &'a mut Substitution,
    changed: Substitution,
}

impl Pair<'_> {
    /// The factual value of `node`, for use in a definition.
    fn before(&mut self, graph: &mut Graph, node: NodeId) -> NodeId {
        let value = self.factual.apply(graph, node);
        self.changed.as_it_is(graph, value)
    }

    /// The value of a site whose parents may have changed. Where they have not, it stays.
    fn response(&mut self, graph: &mut Graph, own: &ForwardSite, draw: NodeId) -> NodeId {
        let site = &own.site;
        if graph.as_constant(own.settled) == Some(0.0) {
            return draw;
        }
        let value = self.before(graph, own.reading.unwrap_or(site.value));
        let is_alike = graph[value].ty == graph[draw].ty;
        let value = if is_alike { value } else { graph.to_float(value) };
        let draw = if is_alike { draw } else { graph.to_float(draw) };
        let mut response = match site.normal {
            Some(form) => self.with_same_residual(graph, form, value),
            None => {
                let is_same = self.has_same_parameters(graph, site, draw);
                graph.select(is_same, value, draw)
            }
        };
        if !own.is_latent() {
            // A number that belonged to another site has no residual under this one.
            let applies = graph.all_of(&own.applies);
            let applied = self.before(graph, applies);
            let did_not_apply = graph.not(applied);
            let is_new = graph.binary(Binary::And, applies, did_not_apply);
            response = graph.select(is_new, draw, response);
            let is_read = self.is_read_under_mask(graph, own);
            let stays = graph.not(is_new);
            let stays = graph.binary(Binary::And, stays, is_read);
            response = graph.select(stays, value, response);
        }
        response
    }

    /// Where an observed site is masked, and its readers still get its number. That has no density,
    /// so it is no more a child of the site's parents than an input is.
    fn is_read_under_mask(&mut self, graph: &mut Graph, own: &ForwardSite) -> NodeId {
        let is_given = graph.all_of(&own.given);
        if is_given == own.settled || graph.always(is_given) {
            return graph.truth(false);
        }
        let is_masked = graph.not(is_given);
        let is_read = graph.binary(Binary::And, is_masked, own.settled);
        self.changed.as_it_is(graph, is_read)
    }

    /// `value`, moved so that it lies as many standard deviations from its mean as it did.
    fn with_same_residual(&mut self, graph: &mut Graph, form: NormalForm, value: NodeId) -> NodeId {
        let old_loc = self.before(graph, form.loc);
        let old_scale = self.before(graph, form.scale);
        let number = graph.to_float(value);
        let normal = if form.is_of_log { graph.unary(Unary::Log, number) } else { number };
        // Written as a change, which is exactly 0 where the parameters stay.
        let residual = graph.sub(normal, old_loc);
        let residual = graph.binary(Binary::Div, residual, old_scale);
        let widening = graph.sub(form.scale, old_scale);
        let stretch = graph.mul_or_zero(widening, residual);
        let shift = graph.sub(form.loc, old_loc);
        let change = graph.add(shift, stretch);
        if form.is_of_log {
            let factor = graph.unary(Unary::Exp, change);
            graph.mul(number, factor)
        } else {
            graph.add(number, change)
        }
    }

    /// Where no parameter of `site` has changed. Its `draw` shows those that it does not list.
    fn has_same_parameters(&mut self, graph: &mut Graph, site: &Site, draw: NodeId) -> NodeId {
        let listed: Vec<NodeId> = parameters(site).map(|check| check.value).collect();
        // A discrete draw may stay though its distribution changes.
        if listed.is_empty() && !site.is_continuous {
            return graph.truth(false);
        }
        let mut changes = Vec::new();
        for node in listed.into_iter().chain([graph.to_float(draw)]) {
            let old = self.before(graph, node);
            let is_same = graph.binary(Binary::Equal, node, old);
            let differs = graph.not(is_same);
            changes.push(graph.anywhere_but(differs, &site.plates));
        }
        let has_changed = graph.any_of(&changes);
        graph.not(has_changed)
    }
}
