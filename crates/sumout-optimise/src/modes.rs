//! Descends from several starts, and tells apart the modes that they end in.
//!
//! A funnel has no mode, or a useless one. So, as in Pathfinder (Zhang, Carpenter, Gelman and
//! Vehtari, 2022), each path also keeps the normal along it that has the highest ELBO.

use sumout_ir::random::Key;

use crate::curvature::Curvature;
use crate::descent::descend;
use crate::normal::Normal;
use crate::surface::{Point, Surface};
use crate::vectors::dot;

/// The most Hessians along one path.
const MOST_ROUNDS: usize = 30;
const MOST_STEPS_IN_A_ROUND: usize = 200;
/// A path that has passed its best ELBO by this many nats for so many rounds is in a funnel.
const FUNNEL_NATS: f64 = 20.0;
const FUNNEL_ROUNDS: usize = 3;
/// After so many rounds, a path is given up if it crawls this many nats above the best mode.
const PATIENT_ROUNDS: usize = 8;
const HOPELESS_NATS: f64 = 30.0;
/// About what one path takes.
const GRADIENTS_PER_COORDINATE: f64 = 30.0;
const MODES_KEPT: usize = 4;
/// A later mode must be better by this many nats, so that the first of some equals stays first.
const MARGIN: f64 = 0.25;
/// The search ends early only once so many starts have led to the best mode.
const CONFIRMATIONS: usize = 3;
/// How many standard deviations a jump from the best mode covers, in turn.
const REACHES: [f64; 4] = [10.0, 40.0, 4.0, 150.0];

/// What makes one mode better than another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// A lower loss.
    Depth,
    /// More of the density's mass around it.
    Mass,
}

/// Where some paths ended.
#[derive(Clone, Debug)]
pub struct Mode {
    /// Centred on the end, with the curvature there.
    pub laplace: Normal,
    /// For each coordinate, its standard deviation there given all the others.
    pub units: Vec<f64>,
    /// The loss there.
    pub loss: f64,
    /// Whether the loss has stopped falling there.
    pub is_stationary: bool,
    /// Whether it rises in every direction.
    pub is_definite: bool,
    /// With [`Goal::Mass`], the best normal along the path. Otherwise it is `laplace`.
    pub best_normal: Normal,
    /// What modes are ranked by: the loss, or that normal's negative ELBO up to a constant.
    pub cost: f64,
    /// How many starts led to it.
    pub hits: usize,
}

/// What a search has found.
#[derive(Clone, Debug, Default)]
pub struct Modes {
    /// The best few, the best first. There are none if no start had a finite loss.
    pub modes: Vec<Mode>,
    /// How many starts were followed.
    pub starts: usize,
}

/// The settings of a search.
#[derive(Clone, Copy, Debug)]
pub struct Search {
    /// What to rank by.
    pub goal: Goal,
    /// How many starts to follow if all agree. Three times as many are followed if they do not,
    pub fewest: usize,
    /// and at most this many, until the best mode has been confirmed.
    pub most: usize,
    /// Whether every third start is a jump from the best mode so far. Jumps have the units of the
    /// problem, which the given starts may lack.
    pub jumps: bool,
    /// What its random numbers follow from.
    pub key: Key,
}

/// Where one path led.
enum End {
    Known(usize),
    New(Box<Mode>),
}

impl Mode {
    /// The logarithm of the mass around it by Laplace's method, up to a constant.
    pub fn log_mass(&self) -> f64 {
        self.laplace.log_volume() - self.loss
    }

    /// Whether `point` lies at its bottom.
    fn holds(&self, point: &Point, blur: f64) -> bool {
        let rise: f64 = point.loss - self.loss;
        self.is_stationary
            && (-0.01 - blur..1.0 + blur).contains(&rise)
            && self.laplace.squared_distance(&point.position) < 1.0
    }
}

impl Modes {
    fn add(&mut self, mode: Mode, goal: Goal) {
        // A density may rise without bound towards an edge, as where a mixture's weight is 0.
        let is_better = |known: &Mode| match goal {
            Goal::Depth if mode.is_stationary != known.is_stationary => mode.is_stationary,
            Goal::Depth | Goal::Mass => mode.cost < known.cost - MARGIN,
        };
        let place: Option<usize> = self.modes.iter().position(is_better);
        self.modes.insert(place.unwrap_or(self.modes.len()), mode);
        self.modes.truncate(MODES_KEPT);
    }
}

impl Search {
    /// From 4 to 24 starts, with jumps.
    pub fn new(goal: Goal, seed: u64) -> Self {
        Self { goal, fewest: 4, most: 24, jumps: true, key: Key::new(seed, u64::MAX - 2) }
    }

    /// With up to `most` starts even if all agree, as far as so many `gradients` go on a surface with
    /// this many `coordinates`. It never has fewer than before.
    pub fn as_wide_as(self, gradients: f64, coordinates: usize, most: usize) -> Self {
        let affordable = (gradients / (GRADIENTS_PER_COORDINATE * coordinates as f64)) as usize;
        let fewest: usize = affordable.min(most).max(self.fewest);
        Self { fewest, most: self.most.max(fewest), ..self }
    }

    /// Follows as many of `starts` as it needs, and passes over those that have no finite loss.
    pub fn run(&self, surface: &mut dyn Surface, starts: &[Vec<f64>]) -> Modes {
        let mut found = Modes::default();
        let mut starts = starts.iter();
        while !self.is_over(&found) && (found.starts == 0 || !surface.is_spent()) {
            let Some(start) = self
                .jump(surface, &found)
                .or_else(|| starts.find_map(|start| Point::at(surface, start.clone())))
            else {
                break;
            };
            match self.follow(surface, start, &found.modes) {
                End::Known(at) => found.modes[at].hits += 1,
                End::New(mode) => found.add(*mode, self.goal),
            }
            found.starts += 1;
        }
        found
    }

    /// Takes `mode` to its very bottom, which a search by mass stops just short of.
    pub fn polish(&self, surface: &mut dyn Surface, mode: Mode) -> Mode {
        let search = Self { goal: Goal::Depth, most: 1, ..*self };
        let start: Vec<f64> = mode.laplace.mean.clone();
        search.run(surface, &[start]).modes.pop().filter(|own| own.is_stationary).unwrap_or(mode)
    }

    fn is_over(&self, found: &Modes) -> bool {
        let Some(best) = found.modes.first() else { return false };
        let needed: usize = if best.hits == found.starts { self.fewest } else { 3 * self.fewest };
        // Equal modes confirm one another, and paths into a funnel never end in the same place.
        let equals = found.modes.iter().filter(|mode| (mode.cost - best.cost).abs() < 1.0);
        let hits: usize = equals.map(|mode| mode.hits).sum();
        let is_confirmed: bool = hits >= CONFIRMATIONS.min(self.fewest) || !best.is_stationary;
        found.starts >= self.most || (found.starts >= needed && is_confirmed)
    }

    /// A start far from the best mode, if it is the turn of one.
    fn jump(&self, surface: &mut dyn Surface, found: &Modes) -> Option<Point> {
        let best = found.modes.first().filter(|_| self.jumps && found.starts % 3 == 2)?;
        let key: Key = self.key.stream(1 + found.starts as u32);
        let reach: f64 = REACHES[found.starts / 3 % REACHES.len()];
        let mut reaches = (0..4).map(|halvings| reach * 0.5f64.powi(halvings));
        reaches.find_map(|reach| Point::at(surface, best.best_normal.draw(key, reach)))
    }

    /// Descends from `point`, with a new Hessian after ever more steps.
    fn follow(&self, surface: &mut dyn Surface, mut point: Point, known: &[Mode]) -> End {
        let tolerance: f64 = match self.goal {
            Goal::Depth => surface.rounding().powf(0.75),
            Goal::Mass => 1e-4,
        };
        let mut curvature = Curvature::at(surface, &point, None);
        let mut best = self.candidate(surface, &point, &curvature);
        let mut steps: usize = (point.position.len() / 16).max(2);
        let mut rounds_in_funnel: usize = 0;
        for round in 0..MOST_ROUNDS {
            let before: f64 = point.loss;
            point = descend(surface, point, &curvature.normal, steps, 0.1 * tolerance);
            let blur: f64 = point.blur(surface);
            if let Some(at) = known.iter().position(|mode| mode.holds(&point, blur)) {
                return End::Known(at);
            }
            curvature = Curvature::at(surface, &point, Some(&curvature.units));
            let candidate: Candidate = self.candidate(surface, &point, &curvature);
            let is_far_worse: bool = candidate.cost > best.cost + FUNNEL_NATS;
            rounds_in_funnel = if is_far_worse { rounds_in_funnel + 1 } else { 0 };
            if candidate.cost <= best.cost + blur {
                best = candidate;
            }
            let is_at_bottom: bool = gain(&point, &curvature) < tolerance && curvature.is_definite;
            let is_stuck: bool = before - point.loss < tolerance.max(blur);
            let in_reach: f64 = point.loss - (before - point.loss) * (MOST_ROUNDS - round) as f64;
            let is_hopeless: bool = round >= PATIENT_ROUNDS
                && known.first().is_some_and(|mode| in_reach > mode.loss + HOPELESS_NATS);
            if is_at_bottom || is_stuck || is_hopeless || rounds_in_funnel == FUNNEL_ROUNDS {
                break;
            }
            steps = (steps + steps.div_ceil(2)).min(MOST_STEPS_IN_A_ROUND);
        }
        End::New(Box::new(Mode {
            is_stationary: gain(&point, &curvature) < 0.01 && !surface.is_stopped(),
            is_definite: curvature.is_definite,
            laplace: curvature.normal,
            units: curvature.units,
            loss: point.loss,
            best_normal: best.normal,
            cost: best.cost,
            hits: 1,
        }))
    }

    fn candidate(&self, surface: &mut dyn Surface, point: &Point, shape: &Curvature) -> Candidate {
        let mut normal: Normal = shape.normal.clone();
        let cost: f64 = match self.goal {
            Goal::Depth => point.loss,
            // The same draws for all, so that luck does not pick the winner.
            Goal::Mass => normal.narrow(surface, point.loss, self.key.stream(0)),
        };
        Candidate { normal, cost }
    }
}

/// A normal along a path.
struct Candidate {
    normal: Normal,
    cost: f64,
}

/// How far a step of Newton's method from `point` promises to lower the loss.
fn gain(point: &Point, curvature: &Curvature) -> f64 {
    0.5 * dot(&point.gradient, &curvature.normal.covariance_times(&point.gradient))
}
