//! Eliminates all the unknowns of a cluster, in the order of its layout.

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, Dims, Graph, NodeId, Unary};
use sumout_model::record::{Site, Truncation};
use sumout_model::{ErrorKind, Result};

use super::cluster::Cluster;
use super::effects::{Effect, Solved};
use super::equation::{Equation, Term, kept};
use super::filter::Filter;
use super::layout::Layout;
use super::linear::substitute;
use super::order::Turn;
use super::parts::{Column, Form, Parts, Unknown, map_form};
use super::place::{Place, Places};
use super::reading::{Reading, without_padding};
use super::steps::by_step;
use super::sums::summarise;
use super::transition::Transition;
use crate::origin::enter;

/// A cluster after its elimination.
pub struct System<'a> {
    pub sites: &'a [Site],
    pub layout: Layout,
    pub parts: Parts,
    /// Those of each unit.
    pub unknowns: Vec<Vec<Unknown>>,
    /// For each unit, what its elimination has found.
    pub solved: Vec<Vec<Solved>>,
    pub filter: Option<Filter>,
    /// Whether the equations of a probe had to be reduced, which has no gradient where their weight
    /// is 0.
    pub has_pivots: bool,
    /// Their sum is the log density of the cluster's other sites.
    pub terms: Vec<Term>,
}

/// The readings of the members of `cluster`. Its marked sites must share one weight, which
/// multiplies the whole integral. If that is 1, the other sites may have their own.
pub fn readings(graph: &mut Graph, cluster: &Cluster) -> Result<Vec<Reading>> {
    let first: &Site = cluster.first();
    let one: NodeId = graph.constant(1.0);
    let mut readings: Vec<Reading> = Vec::new();
    for &at in &cluster.members {
        let site: &Site = &cluster.sites[at];
        let is_shared: bool = site.scale == first.scale;
        if !is_shared && (first.scale != one || cluster.marked().any(|own| own == at)) {
            let message = format!(
                "it is summed out together with `{}`, whose scale differs; put both under one \
                 `scale`, or scale the observations alone",
                first.name
            );
            return site.error(ErrorKind::ScaleMismatch, message).fail();
        }
        readings.push(Reading::new(graph, site, at, if is_shared { one } else { site.scale }));
    }
    Ok(readings)
}

/// `formula` of `truncation`, for a normal with `loc` and `scale` within `bounds`.
pub fn truncated(
    graph: &mut Graph,
    truncation: &Truncation,
    formula: NodeId,
    [loc, scale]: [NodeId; 2],
    [low, high]: [NodeId; 2],
) -> NodeId {
    let values: FxHashMap<NodeId, NodeId> =
        truncation.placeholders.into_iter().zip([loc, scale, low, high]).collect();
    substitute(graph, &[formula], &values)[0]
}

impl<'a> System<'a> {
    pub fn new(graph: &mut Graph, cluster: &Cluster<'a>, readings: &[Reading]) -> Result<Self> {
        let sites: &[Site] = cluster.sites;
        enter(graph, cluster.first());
        let layout = Layout::new(graph, cluster, readings)?;
        let dense = (0..layout.units.len()).flat_map(|unit| layout.dense(sites, unit));
        let mut parts = Parts::new(graph, &dense.collect::<Vec<Dims>>());
        let mut unknowns: Vec<Vec<Unknown>> = Vec::new();
        for (number, unit) in layout.units.iter().enumerate() {
            let site: &Site = &sites[unit.sites[0]];
            let nodes: Vec<Vec<NodeId>> =
                match layout.chain.as_ref().filter(|own| own.unit == number) {
                    Some(chain) => chain.states.iter().map(|state| state.read_as.clone()).collect(),
                    None => vec![vec![site.value]],
                };
            let own = nodes.iter().zip(layout.dense(sites, number));
            unknowns.push(
                own.map(|(nodes, dense)| parts.add(graph, site, nodes, &dense))
                    .collect::<Result<_>>()?,
            );
        }
        let solved = layout.units.iter().map(|_| Vec::new()).collect();
        let mut this = Self {
            sites,
            layout,
            parts,
            unknowns,
            solved,
            filter: None,
            has_pivots: false,
            terms: Vec::new(),
        };
        this.check_truncation(cluster)?;

        let mut equations: Vec<Equation> = this.equations(graph);
        let turns: Vec<Turn> = std::mem::take(&mut this.layout.turns);
        let later = turns.iter().rev().take_while(|turn| !this.layout.is_chain(turn.unit));
        let after_filter: Vec<usize> = later.flat_map(|turn| this.parts_of(turn.unit)).collect();
        for turn in &turns {
            enter(graph, this.site_of(turn.unit));
            let (own, others) =
                equations.into_iter().partition(|own| own.places.contains_key(&turn.unit));
            equations = others;
            let left = match this.layout.is_chain(turn.unit) {
                true => this.eliminate_chain(graph, turn, own)?,
                false => this.eliminate_effect(graph, turn, own, &after_filter),
            };
            for mut equation in left {
                if equation.form.keys().all(|&column| column == Column::Offset) {
                    let node: Option<NodeId> = equation.remainder(graph);
                    this.add_term(node, &equation, turn.unit);
                } else {
                    turn.pass_up(graph, &mut equation.places);
                    equations.push(equation);
                }
            }
        }
        this.layout.turns = turns;
        this.add_masses(graph);
        Ok(this)
    }

    /// The first marked site of `unit`.
    pub fn site_of(&self, unit: usize) -> &'a Site {
        &self.sites[self.layout.units[unit].sites[0]]
    }

    /// The numbers of the parts of `unit`.
    pub fn parts_of(&self, unit: usize) -> Vec<usize> {
        self.unknowns[unit].iter().flat_map(|own| own.parts.clone()).collect()
    }

    /// The formulas of its one marked site, if that is truncated.
    pub fn truncation(&self) -> Option<Truncation> {
        self.site_of(0).as_gaussian()?.truncation
    }

    fn check_truncation(&self, cluster: &Cluster) -> Result<()> {
        let is_alone: bool = self.layout.chain.is_none()
            && self.layout.units.len() == 1
            && self.layout.dense(self.sites, 0)[0].is_empty();
        let is_truncated =
            |site: &&Site| site.as_gaussian().is_some_and(|own| own.truncation.is_some());
        match cluster.marked().map(|at| &self.sites[at]).find(is_truncated) {
            Some(site) if !is_alone => {
                let message = "a truncated normal can be summed out only by itself: no site may \
                               read two of its elements, or one beside another site that is \
                               summed out. Remove `summed_out` from the others, or from this";
                site.error(ErrorKind::InvalidValue, message).fail()
            }
            _ => Ok(()),
        }
    }

    fn add_term(&mut self, node: Option<NodeId>, equation: &Equation, unit: usize) {
        let place: &Place = &equation.places[&unit];
        let term =
            |node: NodeId| Term { node, dims: equation.dims.clone(), unit, place: place.clone() };
        self.terms.extend(node.map(term));
    }

    fn add_term_of_unit(&mut self, graph: &mut Graph, node: NodeId, unit: usize) {
        self.terms.push(Term::of_unit(graph, node, unit, &self.layout.units[unit].plates));
    }

    /// The equations of the layout's readings. Their normalisers become terms.
    fn equations(&mut self, graph: &mut Graph) -> Vec<Equation> {
        let unknowns: Vec<Unknown> = self.unknowns.concat();
        let mut equations: Vec<Equation> = Vec::new();
        for (reading, places) in self.layout.equations.clone() {
            let mut order = self.layout.turns.iter().map(|turn| turn.unit);
            let lowest: usize =
                order.find(|own| places.contains_key(own)).expect("it reads a unit");
            enter(graph, reading.site.map_or(self.site_of(lowest), |at| &self.sites[at]));
            let form: Form = self.parts.form(graph, reading.residual, &unknowns);
            if let Some(summary) = summarise(graph, &reading, &form, &places, lowest) {
                self.add_term_of_unit(graph, summary.normaliser, lowest);
                equations.extend(summary.equations);
                continue;
            }
            let (mut equation, mut normaliser) = Equation::new(graph, &reading, &form, places);
            // What the data give for each element of a unit is small beside the rows.
            if reading.site.is_some_and(|at| self.layout.units[lowest].sites.contains(&at)) {
                equation.weight = kept(graph, equation.weight);
                normaliser = kept(graph, normaliser);
            }
            self.add_term(reading.site.map(|_| normaliser), &equation, lowest);
            equations.push(equation);
        }
        equations
    }

    /// The places of an equation for each element of the unit of `turn`.
    fn places_of(&self, graph: &mut Graph, turn: &Turn) -> Places {
        let mut places: Places = turn.above.clone();
        places.insert(turn.unit, Place::identity(graph, &self.layout.units[turn.unit].plates));
        places
    }

    fn eliminate_effect(
        &mut self,
        graph: &mut Graph,
        turn: &Turn,
        mut equations: Vec<Equation>,
        after_filter: &[usize],
    ) -> Vec<Equation> {
        let unit: usize = turn.unit;
        let places: Places = self.places_of(graph, turn);
        let effect = Effect { parts: &self.parts, unit, places, after_filter };
        for number in self.parts_of(unit) {
            let (solved, term) = effect.eliminate(graph, &mut equations, number);
            self.solved[unit].push(solved);
            self.terms.push(Term::of_unit(graph, term, unit, &self.layout.units[unit].plates));
        }
        equations
    }

    fn eliminate_chain(
        &mut self,
        graph: &mut Graph,
        turn: &Turn,
        equations: Vec<Equation>,
    ) -> Result<Vec<Equation>> {
        let chain = self.layout.chain.as_ref().expect("it has one");
        let unit = &self.layout.units[chain.unit];
        let above: Vec<Unknown> =
            turn.above.keys().flat_map(|&own| self.unknowns[own].clone()).collect();
        let states: &[Unknown] = &self.unknowns[chain.unit];
        let transition =
            Transition::new(graph, self.sites, chain, unit, &mut self.parts, states, &above)?;

        let state: Vec<usize> = self.parts_of(turn.unit);
        let reads_state =
            |own: &Equation| state.iter().any(|&part| own.form.contains_key(&Column::Part(part)));
        let places: Places = self.places_of(graph, turn);
        let (wide, mut left): (Vec<Equation>, Vec<Equation>) =
            equations.into_iter().partition(reads_state);
        let mut stepped: Vec<Equation> = Vec::new();
        let probe =
            self.layout.equations.iter().find(|own| own.0.site.is_none()).map(|own| own.0.emphasis);
        for equation in wide {
            let is_probe: bool =
                probe.is_some_and(|own| graph.cone(&[equation.weight]).contains(&own));
            let Some(own) = by_step(graph, &self.parts, equation, turn.unit, &state, &places)
            else {
                let message = "it is summed out, and many observations of each step read more \
                               than 32 numbers of its state, or a vector that the data size; give \
                               the state a smaller, fixed size";
                return self.site_of(turn.unit).error(ErrorKind::TooLarge, message).fail();
            };
            self.has_pivots |= is_probe && own.rest.is_some();
            stepped.extend(own.equations);
            left.extend(own.rest);
        }
        let filter = Filter::new(graph, &self.parts, transition, stepped);
        let is_above = |column: Column| match column {
            Column::Part(part) => above.iter().any(|own| own.parts.contains(&part)),
            Column::Offset => true,
        };
        let (whitened, term) = filter.whiten(graph, &self.parts, is_above);
        self.add_term_of_unit(graph, term, turn.unit);
        self.filter = Some(filter);
        Ok([left, whitened].concat())
    }

    /// The mean and the scale that a site by itself would have without its bounds, given its
    /// readers.
    pub fn unbounded(&self, graph: &mut Graph) -> [NodeId; 2] {
        let Solved { precision, form, .. } = &self.solved[0][0];
        let form: Form = map_form(graph, form, Graph::neg);
        let loc: NodeId = form.get(&Column::Offset).copied().unwrap_or_else(|| graph.constant(0.0));
        let variance: NodeId = graph.reciprocal(*precision);
        [loc, graph.unary(Unary::Sqrt, variance)]
    }

    /// The bounds of a truncated site. Padding has none.
    pub fn bounds(&self, graph: &mut Graph, truncation: &Truncation) -> [NodeId; 2] {
        let [low, high] = truncation.bounds;
        let is_meant: NodeId = graph.all_of(&self.site_of(0).masks);
        let is_valid: NodeId = graph.binary(Binary::Less, low, high);
        let is_kept: NodeId = graph.binary(Binary::Or, is_meant, is_valid);
        [
            graph.select_or(is_kept, low, f64::NEG_INFINITY),
            graph.select_or(is_kept, high, f64::INFINITY),
        ]
    }

    /// A truncated site's integral is the normal one, times its posterior's mass within the bounds
    /// over its prior's.
    fn add_masses(&mut self, graph: &mut Graph) {
        let Some(truncation) = self.truncation() else { return };
        let site: &Site = self.site_of(0);
        let (reading, _) = self
            .layout
            .equations
            .iter()
            .find(|own| own.0.site == Some(self.layout.units[0].sites[0]))
            .expect("it has a prior");
        let loc: NodeId = site.as_gaussian().expect("it is normal").loc;
        let prior: [NodeId; 2] = [without_padding(graph, loc, reading.is_meant), reading.scale];
        let bounds: [NodeId; 2] = self.bounds(graph, &truncation);
        let before: NodeId = truncated(graph, &truncation, truncation.log_mass, prior, bounds);
        let posterior: [NodeId; 2] = self.unbounded(graph);
        let bounds: [NodeId; 2] = bounds.map(|own| kept(graph, own));
        let after: NodeId = truncated(graph, &truncation, truncation.log_mass, posterior, bounds);
        let term: NodeId = graph.sub(after, before);
        self.add_term_of_unit(graph, term, 0);
    }
}
