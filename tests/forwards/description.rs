//! A random model as plain numbers, from which both the engine's model and the simulator are built.

use std::collections::BTreeMap;

use rand::prelude::*;

/// The logit of category k is `(k - 1) * predictor + CATEGORY_OFFSETS[k]`.
pub const CATEGORY_OFFSETS: [f64; 3] = [0.0, 0.6, 0.1];

/// Where a site lies. Each row looks up one group, and has steps of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Global,
    Group,
    Row,
    Step,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Normal { scale: f64 },
    Bernoulli,
    Categorical,
    Deterministic,
}

impl Family {
    /// How many values a discrete site has.
    pub fn values(self) -> Option<usize> {
        match self {
            Self::Bernoulli => Some(2),
            Self::Categorical => Some(3),
            Self::Normal { .. } | Self::Deterministic => None,
        }
    }
}

/// How a site reads its parent. Before the first step, a lag is 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Direct,
    CarriedLag,
    SlicedLag,
}

#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub parent: usize,
    pub link: Link,
    pub coefficient: f64,
}

/// A site whose location or logit is `intercept + slope * input + terms`.
#[derive(Clone, Debug)]
pub struct Site {
    pub level: Level,
    pub family: Family,
    pub is_observed: bool,
    pub has_gaps: bool,
    pub intercept: f64,
    pub slope: Option<f64>,
    pub terms: Vec<Term>,
}

impl Site {
    pub fn is_summed_out(&self) -> bool {
        !self.is_observed && self.family.values().is_some()
    }

    pub fn is_continuous_latent(&self) -> bool {
        !self.is_observed && matches!(self.family, Family::Normal { .. })
    }

    fn random(level: Level, may_sum_out: bool, rng: &mut StdRng) -> Self {
        let is_observed = rng.random_bool([0.0, 0.15, 0.45, 0.4][level as usize]);
        let family = match rng.random_range(0..10) {
            0..3 if is_observed || may_sum_out => Family::Bernoulli,
            3 if is_observed || may_sum_out => Family::Categorical,
            4 if !is_observed => Family::Deterministic,
            _ => Family::Normal { scale: tenths(rng, 6, 12) },
        };
        let may_have_gaps = level != Level::Global && family != Family::Deterministic;
        let has_input = family == Family::Deterministic || rng.random_bool(0.4);
        Self {
            level,
            family,
            is_observed,
            has_gaps: may_have_gaps && rng.random_bool(if is_observed { 0.6 } else { 0.15 }),
            intercept: tenths(rng, -5, 5) + 0.03,
            slope: has_input.then(|| coefficient(rng)),
            terms: Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Description {
    /// Fixes the data and the guide's values.
    pub seed: u64,
    /// In the model's order, which is also that of their levels.
    pub sites: BTreeMap<usize, Site>,
    pub is_ragged: bool,
    pub has_minibatch: bool,
    pub has_weights: bool,
    /// Whether readers take an observation from its input, not from what `observe` returns.
    pub reads_inputs: bool,
    /// The scale of a normal guide. Without one the guide is a point.
    pub guide_scale: Option<f64>,
}

impl Description {
    pub fn random(seed: u64) -> Self {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut description = Self {
            seed,
            sites: BTreeMap::new(),
            is_ragged: rng.random_bool(0.6),
            has_minibatch: rng.random_bool(0.25),
            has_weights: rng.random_bool(0.2),
            reads_inputs: rng.random_bool(0.4),
            guide_scale: rng.random_bool(0.3).then_some(0.5),
        };
        description.add_sites(rng);
        description.add_terms(rng);
        description
    }

    pub fn has_level(&self, level: Level) -> bool {
        self.sites.values().any(|site| site.level == level)
    }

    fn add_sites(&mut self, rng: &mut StdRng) {
        let steps = if rng.random_bool(0.65) { rng.random_range(2..=3) } else { 0 };
        let rows = if steps == 0 { rng.random_range(2..=4) } else { rng.random_range(0..=1) };
        let counts = [
            (Level::Global, rng.random_range(0..=1)),
            (Level::Group, rng.random_range(0..=2)),
            (Level::Row, rows),
            (Level::Step, steps),
        ];
        for (level, count) in counts {
            // A sum that spans rows with scales is refused.
            let may_sum_out = level >= Level::Row || !(self.has_minibatch || self.has_weights);
            for _ in 0..count {
                self.sites.insert(self.sites.len(), Site::random(level, may_sum_out, rng));
            }
        }
        if !self.sites.values().any(|site| site.is_observed && site.level >= Level::Row) {
            let last = self.sites.values_mut().next_back().unwrap();
            last.is_observed = true;
            last.has_gaps = rng.random_bool(0.6);
            last.family = Family::Normal { scale: 0.8 };
        }
    }

    fn add_terms(&mut self, rng: &mut StdRng) {
        let parents = self.sites.clone();
        for (&id, site) in &mut self.sites {
            for (&parent, other) in &parents {
                if parent < id && rng.random_bool(0.6) {
                    let coefficient = coefficient(rng);
                    site.terms.push(Term { parent, link: Link::Direct, coefficient });
                }
                let may_lag = site.level == Level::Step
                    && other.level == Level::Step
                    && other.family != Family::Deterministic;
                if may_lag && rng.random_bool(if parent == id { 0.6 } else { 0.15 }) {
                    let may_slice = other.is_observed && other.family != Family::Categorical;
                    let is_sliced = may_slice && rng.random_bool(0.5);
                    let link = if is_sliced { Link::SlicedLag } else { Link::CarriedLag };
                    site.terms.push(Term { parent, link, coefficient: coefficient(rng) });
                }
            }
        }
    }

    /// Each description that lacks one thing of this one, for shrinking a failure.
    pub fn simpler(&self) -> Vec<Self> {
        let mut simpler = Vec::new();
        let mut change = |edit: &dyn Fn(&mut Self) -> bool| {
            let mut copy = self.clone();
            if edit(&mut copy) {
                simpler.push(copy);
            }
        };
        for &id in self.sites.keys() {
            change(&|copy| {
                copy.sites.remove(&id);
                copy.sites.values_mut().for_each(|site| site.terms.retain(|t| t.parent != id));
                copy.sites.values().any(|site| site.is_observed && site.level >= Level::Row)
            });
        }
        change(&|copy| std::mem::take(&mut copy.is_ragged));
        change(&|copy| std::mem::take(&mut copy.has_minibatch));
        change(&|copy| std::mem::take(&mut copy.has_weights));
        change(&|copy| std::mem::take(&mut copy.reads_inputs));
        change(&|copy| copy.guide_scale.take().is_some());
        for (id, site) in &self.sites {
            change(&|copy| std::mem::take(&mut copy.sites.get_mut(id).unwrap().has_gaps));
            if site.family != Family::Deterministic {
                change(&|copy| copy.sites.get_mut(id).unwrap().slope.take().is_some());
            }
            for at in 0..site.terms.len() {
                change(&|copy| {
                    copy.sites.get_mut(id).unwrap().terms.remove(at);
                    true
                });
            }
        }
        simpler
    }
}

fn tenths(rng: &mut StdRng, least: i32, most: i32) -> f64 {
    f64::from(rng.random_range(least..=most)) / 10.0
}

/// Far enough from 0 that a wrong parent shows.
fn coefficient(rng: &mut StdRng) -> f64 {
    let sign = if rng.random_bool(0.5) { 1.0 } else { -1.0 };
    sign * tenths(rng, 6, 13)
}

pub fn site_name(id: usize) -> String {
    format!("site{id}")
}

pub fn input_name(id: usize) -> String {
    format!("input{id}")
}

pub fn mask_name(id: usize) -> String {
    format!("mask{id}")
}
