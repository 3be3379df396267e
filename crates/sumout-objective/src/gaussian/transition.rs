//! One step of a chain, as linear functions: each part of the state from the state before, the
//! step's standard normal noise, and the unknowns above the chain.
//!
//! ```text
//! model   level = time.scan(start, |level| time.sample("level", Normal::new(φ × level, τ)))
//! step    level = φ × before + τ × noise
//! ```

use sumout_ir::{Dims, Graph, NodeId, Substitution, Time, Ty};
use sumout_model::Result;
use sumout_model::record::Site;

use super::layout::{Chain, Unit};
use super::parts::{Form, Parts, Unknown, dot, map_form};
use super::reading::without_padding;

pub struct Transition {
    pub time: Time,
    /// With the time.
    pub plates: Dims,
    /// Each part of the state, with its function.
    pub rows: Vec<(usize, Form)>,
    /// Those of the parts that the next step reads.
    pub carried: Vec<Carried>,
    /// The noise of each of the chain's sites.
    pub noises: Vec<Unknown>,
}

pub struct Carried {
    /// Its position among the rows.
    pub row: usize,
    /// The part that stands for it in the next step.
    pub before: usize,
    /// What that is at the first step.
    pub start: Form,
}

/// The value of the normal `site`, whose standardised value is `noise`.
pub fn from_noise(graph: &mut Graph, site: &Site, noise: NodeId) -> NodeId {
    let form = site.as_gaussian().expect("a marked site is normal");
    let spread: NodeId = match form.square {
        Some(square) => {
            let lower: NodeId = graph.lower_triangle(square, form.scale);
            let noise: NodeId = graph.rename(noise, square.rows, square.columns);
            dot(graph, lower, noise, &Dims::one(square.columns))
        }
        None => graph.mul(form.scale, noise),
    };
    graph.add(form.loc, spread)
}

impl Transition {
    /// That of `chain`, whose states are the unknowns `states`. `above` are the other units'.
    pub fn new(
        graph: &mut Graph,
        sites: &[Site],
        chain: &Chain,
        unit: &Unit,
        parts: &mut Parts,
        states: &[Unknown],
        above: &[Unknown],
    ) -> Result<Self> {
        let first: &Site = &sites[unit.sites[0]];
        let mut befores: Vec<Unknown> = Vec::new();
        for &carry in &chain.carries {
            let dense: Dims = graph[carry].dims.without(&unit.plates);
            befores.push(parts.add(graph, first, &[carry], &dense)?);
        }
        // A site may read itself within a step, through a scan along another dimension.
        let mut forwards = Substitution::default();
        chain.carries.iter().for_each(|&carry| forwards.replace(carry, carry));
        let mut noises: Vec<Unknown> = Vec::new();
        let mut masks: Vec<NodeId> = Vec::new();
        for site in unit.sites.iter().map(|&at| &sites[at]) {
            let dims: Dims = graph[site.value].dims.clone();
            let noise: NodeId = graph.placeholder(dims.clone(), Ty::Float);
            noises.push(parts.add(graph, site, &[noise], &dims.without(&unit.plates))?);
            forwards.define(site.value, from_noise(graph, site, noise));
            masks.extend(&site.masks);
        }
        let unmasked: NodeId = graph.all_of(&masks);
        let is_meant: NodeId = graph.anywhere_but(unmasked, &unit.plates);

        let unknowns: Vec<Unknown> = [&befores[..], &noises, above].concat();
        let nodes: Vec<NodeId> = chain.states.iter().map(|state| state.node).collect();
        let mut rows: Vec<(usize, Form)> = Vec::new();
        for (node, state) in forwards.apply_all(graph, &nodes).into_iter().zip(states) {
            let whole: Form = parts.form(graph, node, &unknowns);
            for part in state.parts.clone() {
                let own: Form = map_form(graph, &whole, |graph, own| parts[part].of(graph, own));
                rows.push((
                    part,
                    map_form(graph, &own, |graph, own| without_padding(graph, own, is_meant)),
                ));
            }
        }
        let has_steps: NodeId = graph.any(is_meant, &Dims::one(chain.time.dim));
        let mut carried: Vec<Carried> = Vec::new();
        for (&carry, before) in chain.carries.iter().zip(&befores) {
            let whole: Form = parts.form(graph, graph[carry].args[0], above);
            let whole: Form =
                map_form(graph, &whole, |graph, own| without_padding(graph, own, has_steps));
            for before in before.parts.clone() {
                let start: Form =
                    map_form(graph, &whole, |graph, own| parts[before].of(graph, own));
                carried.push(Carried { row: carried.len(), before, start });
            }
        }
        Ok(Self { time: chain.time, plates: unit.plates.clone(), rows, carried, noises })
    }
}
