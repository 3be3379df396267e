//! One posterior's answers beside the simulator's.

use std::collections::BTreeMap;

use rand::prelude::*;
use sumout::{Array, Posterior};

use crate::case::{Case, Element, Extent};
use crate::comparison::{ROUNDING, Samples, compare_mean, compare_numbers};
use crate::description::{Family, Level, site_name};
use crate::simulator::{Draw, Simulator, Source, density};

/// How often each query or feature was checked.
pub type Tally = BTreeMap<String, usize>;

pub fn count(tally: &mut Tally, name: &str) {
    *tally.entry(name.to_owned()).or_default() += 1;
}

/// The queries that give draws.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Query {
    Draws,
    Imputed,
    Predictive,
    PriorPredictive,
}

pub struct Expected<'a> {
    pub case: &'a Case,
    pub extent: Extent,
    pub simulator: &'a Simulator,
    pub draws: Vec<Draw>,
    /// By an intervention.
    pub fixed: Vec<Element>,
    pub tally: &'a mut Tally,
}

impl Expected<'_> {
    /// Compares draws of every site, one by one and jointly.
    pub fn check_draws(&mut self, posterior: &mut Posterior) -> Result<(), String> {
        let mut samples = Vec::new();
        for (&id, site) in &self.case.description.sites {
            let has_masked = self.case.cells.iter().any(|(at, c)| at.site == id && c.is_masked);
            let queries: &[Query] = match site.family {
                _ if site.is_observed => &[Query::Imputed, Query::Predictive],
                Family::Deterministic => &[Query::Draws],
                _ if has_masked => &[Query::Imputed, Query::Draws],
                _ => &[Query::Draws],
            };
            for &query in queries {
                samples.extend(self.samples(posterior, query, id)?);
            }
        }
        self.check_jointly(samples)
    }

    pub fn check_prior(&mut self, posterior: &mut Posterior) -> Result<(), String> {
        let mut samples = Vec::new();
        for &id in self.case.description.sites.keys() {
            samples.extend(self.samples(posterior, Query::PriorPredictive, id)?);
        }
        self.check_jointly(samples)
    }

    fn samples(
        &mut self,
        posterior: &mut Posterior,
        query: Query,
        id: usize,
    ) -> Result<Vec<(usize, Samples)>, String> {
        let name = site_name(id);
        let answer = match query {
            Query::Draws => posterior.draws(&name),
            Query::Imputed => posterior.imputed(&name),
            Query::Predictive => posterior.predictive(&name),
            Query::PriorPredictive => posterior.prior_predictive(&name),
        };
        let answer = self.answer(&format!("{query:?}"), id, answer, self.draws.len())?;
        let width = answer.len() / self.draws.len();
        let mut samples = Vec::new();
        for (place, at) in self.places(id) {
            let node = &self.simulator.nodes[at];
            let label = label(&format!("{query:?}"), node.element);
            let engine: Vec<f64> = answer[place..].iter().step_by(width).copied().collect();
            if query == Query::Draws && self.shows_nan(node.element) {
                engine.iter().try_for_each(|&own| compare_numbers(&label, own, f64::NAN, 0.0))?;
                continue;
            }
            let is_passed = query == Query::Imputed && node.source == Source::Data;
            let of = |draw: &Draw| if is_passed { draw.passed[at] } else { draw.redrawn[at] };
            samples
                .push((at, Samples { label, engine, oracle: self.draws.iter().map(of).collect() }));
        }
        Ok(samples)
    }

    /// Compares two moments of each element, and its covariance with its parents and a sibling.
    pub fn check_jointly(&self, mut samples: Vec<(usize, Samples)>) -> Result<(), String> {
        samples.iter_mut().try_for_each(|(_, samples)| samples.compare_and_centre())?;
        for (index, (at, own)) in samples.iter().enumerate() {
            let parents = &self.simulator.nodes[*at].parents;
            for (other_index, (other_at, other)) in samples.iter().enumerate() {
                let is_sibling = other_index + 1 == index && other_at != at;
                if is_sibling || parents.iter().any(|(parent, _)| parent == other_at) {
                    own.times(other).compare()?;
                }
            }
        }
        Ok(())
    }

    pub fn check_mean(&mut self, posterior: &mut Posterior, id: usize) -> Result<(), String> {
        let answer = self.answer("mean", id, posterior.mean(&site_name(id)), 1)?;
        self.places(id).into_iter().try_for_each(|(place, at)| {
            let element = self.simulator.nodes[at].element;
            if self.shows_nan(element) {
                return compare_numbers(&label("mean", element), answer[place], f64::NAN, 0.0);
            }
            let oracle: Vec<f64> = self.draws.iter().map(|draw| draw.passed[at]).collect();
            compare_mean(&label("mean", element), answer[place], &oracle, 2.0)
        })
    }

    /// `exact` has the probabilities that need no draws, by element and value.
    pub fn check_marginals(
        &mut self,
        posterior: &mut Posterior,
        exact: &BTreeMap<(usize, usize), f64>,
    ) -> Result<(), String> {
        for id in self.summed_out() {
            let values = self.case.site(id).family.values().unwrap();
            let answer =
                self.answer("marginals", id, posterior.marginals(&site_name(id)), values)?;
            for (place, at) in self.places(id) {
                let element = self.simulator.nodes[at].element;
                for value in 0..values {
                    let label = label(&format!("marginal {value}"), element);
                    let engine = answer[place * values + value];
                    if self.extent == Extent::Fitted && self.case.cells[&element].is_masked {
                        compare_numbers(&label, engine, 0.0, 0.0)?;
                    } else if let Some(&probability) = exact.get(&(at, value)) {
                        compare_numbers(&label, engine, probability, ROUNDING)?;
                    } else {
                        let is_hit = |draw: &Draw| f64::from(draw.passed[at] == value as f64);
                        let hits: Vec<f64> = self.draws.iter().map(is_hit).collect();
                        compare_mean(&label, engine, &hits, 1.0)?;
                    }
                }
            }
        }
        Ok(())
    }

    pub fn check_most_likely(
        &mut self,
        posterior: &mut Posterior,
        rng: &mut StdRng,
    ) -> Result<(), String> {
        // For new rows, the engine sums over the fitted rows' own sites, and the simulator maximises.
        let is_above_rows = |id: &usize| self.case.site(*id).level < Level::Row;
        let (above, within): (Vec<usize>, Vec<usize>) =
            self.summed_out().into_iter().partition(is_above_rows);
        if self.extent == Extent::NewRows && !above.is_empty() && !within.is_empty() {
            return Ok(());
        }
        let Some(best) = self.simulator.most_likely(rng) else { return Ok(()) };
        for id in self.summed_out() {
            let answer =
                self.answer("most_likely", id, posterior.most_likely(&site_name(id)), 1)?;
            for (place, at) in self.places(id) {
                let element = self.simulator.nodes[at].element;
                let is_masked = self.case.cells[&element].is_masked;
                // The simulator leaves masked elements out of the assignment.
                if is_masked && !self.is_blank(element) {
                    continue;
                }
                let oracle = if is_masked { 0.0 } else { best[at] };
                compare_numbers(&label("most_likely", element), answer[place] as f64, oracle, 0.0)?;
            }
        }
        Ok(())
    }

    /// The draws must have been made with the site's new observations held out.
    pub fn check_scores(&mut self, posterior: &mut Posterior, id: usize) -> Result<(), String> {
        let answer = posterior.log_predictive_density(&site_name(id));
        count(self.tally, "log_predictive_density");
        let answer = answer.map_err(|error| format!("the score of site{id} fails: {error}"))?;
        // Steps that a sum joins are scored as one row.
        let steps = self.case.grid(id, self.extent).len() / answer.len();
        let mut places = self.places(id);
        places.retain(|&(_, at)| !self.case.cells[&self.simulator.nodes[at].element].is_masked);
        for unit in places.chunk_by(|a, b| a.0 / steps == b.0 / steps) {
            let likelihood = |draw: &Draw| {
                let of_element = |&(_, at): &(usize, usize)| {
                    let node = &self.simulator.nodes[at];
                    density(node.family, self.simulator.predictor(at, &draw.passed), node.value)
                };
                unit.iter().map(of_element).product()
            };
            let oracle: Vec<f64> = self.draws.iter().map(likelihood).collect();
            let (place, at) = unit[0];
            let label = label("likelihood", self.simulator.nodes[at].element);
            compare_mean(&label, answer[place / steps].exp(), &oracle, 1.0)?;
        }
        Ok(())
    }

    /// Counts a query, and checks that it gave `each` numbers for each element.
    fn answer<T>(
        &mut self,
        query: &str,
        id: usize,
        answer: sumout::Result<Array<T>>,
        each: usize,
    ) -> Result<Array<T>, String> {
        count(self.tally, query);
        let answer = answer.map_err(|error| format!("{query} of site{id} fails: {error}"))?;
        if answer.len() != each * self.case.grid(id, self.extent).len() {
            return Err(format!("{query} of site{id} has the dimensions {:?}", answer.dims()));
        }
        Ok(answer)
    }

    /// Each element's place in a result, and in the simulator.
    pub fn places(&self, id: usize) -> Vec<(usize, usize)> {
        let grid = self.case.grid(id, self.extent).into_iter().enumerate();
        grid.filter_map(|(place, element)| Some((place, self.simulator.places[&element?])))
            .collect()
    }

    fn summed_out(&self) -> Vec<usize> {
        let sites = self.case.description.sites.keys().copied();
        sites.filter(|&id| self.case.site(id).is_summed_out()).collect()
    }

    /// A prediction shows masked latents too, and so does an intervention those that it fixes.
    fn is_blank(&self, element: Element) -> bool {
        let is_fixed = self.fixed.contains(&element);
        self.extent == Extent::Fitted && self.case.cells[&element].is_masked && !is_fixed
    }

    fn shows_nan(&self, element: Element) -> bool {
        self.case.site(element.site).is_continuous_latent() && self.is_blank(element)
    }
}

pub fn label(query: &str, element: Element) -> String {
    let Element { level, unit, step, site } = element;
    match level {
        Level::Global => format!("{query} of site{site}"),
        Level::Group | Level::Row => format!("{query} of site{site}[{unit}]"),
        Level::Step => format!("{query} of site{site}[{unit}, {step}]"),
    }
}
