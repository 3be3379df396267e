//! The oracle: the book's rule for queries, one element at a time, with brute force for sums.

use std::collections::BTreeMap;

use rand::prelude::*;
use rand_distr::StandardNormal;

use crate::case::{Case, Element, Extent};
use crate::description::{CATEGORY_OFFSETS, Family};

/// The most joint values of one block that brute force takes on.
const LARGEST_BLOCK: usize = 7000;
/// The same, where each draw needs tables of its own.
const LARGEST_BLOCK_OF_A_DRAW: usize = 30;

/// Where an element's value comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Data,
    /// A masked observation whose readers get its number.
    MaskedNumber,
    Guide,
    /// A continuous latent that only new observations depend on, which they do not change.
    ModelBeforeSums,
    /// A discrete latent that observations depend on.
    Sum,
    Model,
}

/// What is observed.
#[derive(Clone, Copy)]
pub struct Evidence {
    pub extent: Extent,
    pub has_new_observations: bool,
    /// A site whose new observations are read, but inform nothing.
    pub held_out: Option<usize>,
}

#[derive(Clone)]
pub struct Node {
    pub element: Element,
    pub source: Source,
    pub family: Family,
    /// The datum, or the centre of the guide.
    pub value: f64,
    pub parents: Vec<(usize, f64)>,
    pub offset: f64,
    is_masked: bool,
    is_observed: bool,
    is_summed_out: bool,
}

/// Discrete elements that must be enumerated together.
struct Block {
    members: Vec<usize>,
    /// The elements whose density or value depends on the members, in order.
    terms: Vec<usize>,
}

/// One joint draw.
pub struct Draw {
    /// What each element's readers get.
    pub passed: Vec<f64>,
    /// The same, but with each number of the data drawn anew.
    pub redrawn: Vec<f64>,
}

#[derive(Clone)]
pub struct Simulator {
    pub nodes: Vec<Node>,
    pub places: BTreeMap<Element, usize>,
    guide_scale: f64,
}

impl Simulator {
    pub fn new(case: &Case, evidence: Evidence) -> Self {
        let sites = case.description.sites.keys();
        let mut elements: Vec<Element> = sites
            .flat_map(|&id| [case.grid(id, Extent::Fitted), case.grid(id, evidence.extent)])
            .flatten()
            .flatten()
            .collect();
        elements.sort();
        elements.dedup();
        let places: BTreeMap<Element, usize> = elements.iter().copied().zip(0..).collect();
        let nodes = elements.iter().map(|&element| {
            let site = case.site(element.site);
            let cell = case.cells[&element];
            Node {
                element,
                source: Source::Model,
                family: site.family,
                value: cell.value,
                parents: case.parents(element).iter().map(|(at, c)| (places[at], *c)).collect(),
                offset: site.intercept + site.slope.unwrap_or(0.0) * cell.input,
                is_masked: cell.is_masked,
                is_observed: site.is_observed,
                is_summed_out: site.is_summed_out(),
            }
        });
        let nodes = nodes.collect();
        let guide_scale = case.description.guide_scale.unwrap_or(0.0);
        let mut simulator = Self { nodes, places, guide_scale };
        simulator.find_sources(case, evidence);
        simulator
    }

    fn find_sources(&mut self, case: &Case, evidence: Evidence) {
        let is_observed = |node: &Node| case.site(node.element.site).is_observed;
        let is_given = |node: &Node| evidence.has_new_observations || case.is_fitted(node.element);
        let is_datum = |node: &Node| is_observed(node) && is_given(node) && !node.is_masked;
        let is_held_out = |node: &Node| {
            evidence.held_out == Some(node.element.site) && !case.is_fitted(node.element)
        };
        let known = self.read_by(case, |node| is_datum(node) && case.is_fitted(node.element));
        let informed = self.read_by(case, |node| is_datum(node) && !is_held_out(node));
        let read = self.read_by(case, is_datum);
        for (at, node) in self.nodes.iter_mut().enumerate() {
            node.source = match node.family {
                _ if is_datum(node) && !is_held_out(node) => Source::Data,
                _ if is_observed(node) && read[at] => Source::MaskedNumber,
                _ if is_observed(node) || !informed[at] => Source::Model,
                Family::Normal { .. } if known[at] => Source::Guide,
                Family::Normal { .. } => Source::ModelBeforeSums,
                Family::Bernoulli | Family::Categorical => Source::Sum,
                Family::Deterministic => Source::Model,
            };
        }
    }

    /// The roots and all that they depend on. The search ends at the number of an observation.
    fn read_by(&self, case: &Case, is_root: impl Fn(&Node) -> bool) -> Vec<bool> {
        let mut reached = vec![false; self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate().rev() {
            if is_root(node) || (reached[at] && !case.site(node.element.site).is_observed) {
                reached[at] = true;
                node.parents.iter().for_each(|&(parent, _)| reached[parent] = true);
            }
        }
        reached
    }

    /// Forgets all data and the guide, but for the elements that `keeps` names.
    pub fn prior(mut self, keeps: impl Fn(&Node) -> Option<Source>) -> Self {
        for node in &mut self.nodes {
            node.source = keeps(node).unwrap_or(Source::Model);
        }
        self
    }

    pub fn predictor(&self, at: usize, values: &[f64]) -> f64 {
        let node = &self.nodes[at];
        let mut sum = node.offset;
        for &(parent, coefficient) in &node.parents {
            sum += coefficient * values[parent];
        }
        sum
    }

    /// What an element reads, looking through deterministic values.
    fn random_parents(&self, at: usize) -> Vec<usize> {
        let parents = self.nodes[at].parents.iter();
        let parents = parents.flat_map(|&(parent, _)| match self.nodes[parent].family {
            Family::Deterministic => self.random_parents(parent),
            _ => vec![parent],
        });
        parents.collect()
    }

    fn blocks(&self) -> Vec<Block> {
        let mut blocks: Vec<Block> = Vec::new();
        for (at, node) in self.nodes.iter().enumerate() {
            let has_density = matches!(node.source, Source::Data | Source::Guide | Source::Sum);
            let mut members = self.random_parents(at);
            members.push(at);
            members.retain(|&member| self.nodes[member].source == Source::Sum);
            if !has_density || members.is_empty() {
                continue;
            }
            let mut joined = Block { members: members.clone(), terms: vec![at] };
            let meets = |block: &mut Block| block.members.iter().any(|m| members.contains(m));
            for block in blocks.extract_if(.., meets) {
                joined.members.extend(block.members);
                joined.terms.extend(block.terms);
            }
            joined.members.sort_unstable();
            joined.members.dedup();
            blocks.push(joined);
        }
        for block in &mut blocks {
            let computed = (0..self.nodes.len()).filter(|&at| {
                self.nodes[at].family == Family::Deterministic
                    && self.random_parents(at).iter().any(|parent| block.members.contains(parent))
            });
            block.terms.extend(computed);
            block.terms.sort_unstable();
        }
        blocks
    }

    fn joint_values(&self, block: &Block) -> usize {
        let counts = block.members.iter().map(|&at| self.nodes[at].family.values().unwrap());
        counts.fold(1, usize::saturating_mul)
    }

    /// Writes a block's joint value of this number into `values`.
    fn assign(&self, block: &Block, mut number: usize, values: &mut [f64]) {
        for &at in &block.members {
            let count = self.nodes[at].family.values().unwrap();
            values[at] = (number % count) as f64;
            number /= count;
        }
    }

    /// The posterior probability of each joint value of a block.
    fn table(&self, block: &Block, values: &mut [f64]) -> Vec<f64> {
        let mut table = vec![1.0; self.joint_values(block)];
        for (number, weight) in table.iter_mut().enumerate() {
            self.assign(block, number, values);
            for &at in &block.terms {
                let predictor = self.predictor(at, values);
                match self.nodes[at].family {
                    Family::Deterministic => values[at] = predictor,
                    family => *weight *= density(family, predictor, values[at]),
                }
            }
        }
        let total: f64 = table.iter().sum();
        table.iter().map(|weight| weight / total).collect()
    }

    /// Whether anything that the sums are conditional on differs between draws.
    pub fn has_random_tables(&self) -> bool {
        self.nodes.iter().any(|node| {
            node.source == Source::ModelBeforeSums
                || (node.source == Source::Guide && self.guide_scale > 0.0)
        })
    }

    /// False if brute force would be slow, or if a latent that is drawn before the sums has a
    /// parent among them, for which the book gives no order.
    pub fn can_draw(&self) -> bool {
        let limit = if self.has_random_tables() { LARGEST_BLOCK_OF_A_DRAW } else { LARGEST_BLOCK };
        let is_circular = (0..self.nodes.len()).any(|at| {
            self.nodes[at].source == Source::ModelBeforeSums
                && self.random_parents(at).iter().any(|&p| self.nodes[p].source == Source::Sum)
        });
        !is_circular && self.blocks().iter().all(|block| self.joint_values(block) <= limit)
    }

    /// Whether a masked observation is drawn though it has a number, for an unmasked latent to read.
    /// Kept draws of that latent would count as known, and so would need the number.
    pub fn redraws_a_number(&self) -> bool {
        let is_redrawn = |at: usize| {
            let node = &self.nodes[at];
            node.is_observed && node.source == Source::Model && !node.value.is_nan()
        };
        let mut unmasked = (0..self.nodes.len()).filter(|&at| !self.nodes[at].is_masked);
        unmasked.any(|at| self.random_parents(at).into_iter().any(is_redrawn))
    }

    /// The values that the sums are conditional on.
    fn before_sums(&self, guide_scale: f64, rng: &mut StdRng) -> Vec<f64> {
        let mut values = vec![f64::NAN; self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate() {
            values[at] = match node.source {
                Source::Data | Source::MaskedNumber => node.value,
                Source::Guide => node.value + guide_scale * rng.sample::<f64, _>(StandardNormal),
                Source::ModelBeforeSums => sample(node.family, self.predictor(at, &values), rng),
                _ if node.family == Family::Deterministic => self.predictor(at, &values),
                Source::Sum | Source::Model => f64::NAN,
            };
        }
        values
    }

    pub fn draws(&self, count: usize, rng: &mut StdRng) -> Vec<Draw> {
        let blocks = self.blocks();
        let has_random_tables = self.has_random_tables();
        let mut tables = Vec::new();
        let draws = (0..count).map(|number| {
            let mut passed = self.before_sums(self.guide_scale, rng);
            if number == 0 || has_random_tables {
                tables = blocks.iter().map(|block| self.table(block, &mut passed)).collect();
            }
            for (block, table) in blocks.iter().zip(&tables) {
                self.assign(block, choose(table, rng), &mut passed);
            }
            for (at, node) in self.nodes.iter().enumerate() {
                if node.source == Source::Model {
                    passed[at] = sample(node.family, self.predictor(at, &passed), rng);
                }
            }
            self.with_redrawn(passed, rng)
        });
        draws.collect()
    }

    fn with_redrawn(&self, passed: Vec<f64>, rng: &mut StdRng) -> Draw {
        let mut redrawn = passed.clone();
        for (at, node) in self.nodes.iter().enumerate() {
            if matches!(node.source, Source::Data | Source::MaskedNumber) {
                redrawn[at] = sample(node.family, self.predictor(at, &passed), rng);
            }
        }
        Draw { passed, redrawn }
    }

    /// What a draw would have been in the `changed` model, with some elements `fixed`.
    pub fn counterfactual(
        &self,
        draw: &Draw,
        changed: &Self,
        fixed: &BTreeMap<usize, f64>,
        rng: &mut StdRng,
    ) -> Draw {
        let mut passed = draw.passed.clone();
        let mut anew = Vec::new();
        for (at, node) in self.nodes.iter().enumerate() {
            let predictor = changed.predictor(at, &passed);
            let shift = predictor - self.predictor(at, &draw.passed);
            if let Some(&value) = fixed.get(&at) {
                passed[at] = value;
            } else if node.source == Source::MaskedNumber {
                // It has no density, so it is no more a child of its parents than an input is.
            } else if node.family.values().is_none() {
                passed[at] += shift;
            } else if shift.abs() > 1e-9 {
                passed[at] = sample(node.family, predictor, rng);
                anew.push(at);
            }
        }
        let mut draw = changed.with_redrawn(passed, rng);
        // A site has one source of noise, so what was drawn anew is its prediction too.
        for &at in fixed.keys().chain(&anew) {
            draw.redrawn[at] = draw.passed[at];
        }
        draw
    }

    /// The probability of each value of each element in a sum, with the guide at its centre.
    pub fn exact_marginals(&self, rng: &mut StdRng) -> BTreeMap<(usize, usize), f64> {
        let mut values = self.before_sums(0.0, rng);
        let mut marginals = BTreeMap::new();
        for block in self.blocks() {
            for (number, probability) in self.table(&block, &mut values).into_iter().enumerate() {
                self.assign(&block, number, &mut values);
                for &at in &block.members {
                    *marginals.entry((at, values[at] as usize)).or_insert(0.0) += probability;
                }
            }
        }
        marginals
    }

    /// The most likely joint value of all unmasked discrete latents, with the guide at its centre.
    /// `None` if one of them depends on a draw, or two joint values nearly tie.
    pub fn most_likely(&self, rng: &mut StdRng) -> Option<Vec<f64>> {
        let mut all = self.clone();
        all.guide_scale = 0.0;
        for node in all.nodes.iter_mut().filter(|node| node.is_summed_out && !node.is_masked) {
            node.source = Source::Sum;
        }
        let reads_a_draw = (0..all.nodes.len()).any(|at| {
            all.nodes[at].source == Source::Sum
                && all.random_parents(at).iter().any(|&p| all.nodes[p].source == Source::Model)
        });
        if reads_a_draw || all.has_random_tables() || !all.can_draw() {
            return None;
        }
        let mut values = all.before_sums(0.0, rng);
        for block in all.blocks() {
            let table = all.table(&block, &mut values);
            let best = table.iter().copied().fold(0.0, f64::max);
            let near: Vec<_> = (0..table.len()).filter(|&at| table[at] > 0.999 * best).collect();
            let [number] = near[..] else { return None };
            all.assign(&block, number, &mut values);
        }
        Some(values)
    }
}

pub fn density(family: Family, predictor: f64, value: f64) -> f64 {
    match family {
        Family::Normal { scale } => {
            let residual = (value - predictor) / scale;
            (-0.5 * residual * residual).exp() / (scale * std::f64::consts::TAU.sqrt())
        }
        _ => probabilities(family, predictor)[value as usize],
    }
}

fn probabilities(family: Family, predictor: f64) -> [f64; 3] {
    let [first, second, third] = CATEGORY_OFFSETS;
    let weights = match family {
        Family::Bernoulli => [1.0, predictor.exp(), 0.0],
        _ => [(first - predictor).exp(), second.exp(), (third + predictor).exp()],
    };
    let total = weights[0] + weights[1] + weights[2];
    [weights[0] / total, weights[1] / total, weights[2] / total]
}

fn sample(family: Family, predictor: f64, rng: &mut StdRng) -> f64 {
    match family {
        Family::Deterministic => predictor,
        Family::Normal { scale } => predictor + scale * rng.sample::<f64, _>(StandardNormal),
        _ => choose(&probabilities(family, predictor), rng) as f64,
    }
}

fn choose(probabilities: &[f64], rng: &mut StdRng) -> usize {
    let mut left: f64 = rng.random();
    let chosen = probabilities.iter().position(|probability| {
        left -= probability;
        left < 0.0
    });
    chosen.unwrap_or(0)
}
