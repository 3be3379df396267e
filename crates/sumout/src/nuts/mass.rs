//! Chooses a chain's mass matrix as it tunes.
//!
//! A chain begins with a diagonal one. If its trajectories are long or it crawls, it tries a
//! low-rank one, and goes back unless an effective draw then takes fewer steps. No clock decides,
//! so a seed fixes the choice.

use sumout_plan::{BufferReport, BufferRole, host_buffer};

use super::pace::Pace;
use super::sampler::{Mass, Transition, WINDOW};
use super::schedule::Schedule;

/// Less tuning than this leaves too little after a trial.
const LEAST_TUNING: usize = 300;
/// With more coordinates, the estimate's decompositions cost more than they are likely to save.
const MOST_COORDINATES: usize = 500;
/// Trajectories shorter than this leave nothing to gain,
const FEWEST_STEPS: f64 = 6.0;
/// and so do those with fewer steps than this for each coordinate, for the estimate's cost.
const STEPS_PER_COORDINATE: f64 = 0.2;
/// Along a ridge in many dimensions they are short but get nowhere, and draws are correlated by
/// more than this.
const CRAWLING: f64 = 0.8;
/// A low-rank matrix is kept if an effective draw takes at most this share of the steps.
const MOST_SHARE: f64 = 0.5;
/// On a curved posterior it saves steps by turning too soon, and draws are then correlated by more
/// than this.
const MOST_STICKINESS: f64 = 0.5;
/// That does not count against it at this share of the steps,
const DECISIVE_SHARE: f64 = 0.025;
/// or if the diagonal matrix left draws correlated by more than this.
const HOPELESS: f64 = 0.88;

enum Stage {
    /// Measuring the diagonal matrix, whose trajectories are long from so many steps on.
    Measuring {
        long: f64,
        is_last: bool,
    },
    /// Measuring the low-rank one, against the diagonal one.
    Trying {
        diagonal: Pace,
    },
    Settled(Mass),
}

/// One chain's choice.
pub struct MassChoice {
    stage: Stage,
    /// How many draws the first stage takes. The others take twice as many.
    first_length: usize,
    /// How many this one takes.
    length: usize,
    /// How many it has had.
    done: usize,
    /// That of its later draws, once the sampler has adapted.
    pace: Pace,
}

/// Whether chains over so many `coordinates` may choose for themselves.
pub fn is_worth_a_trial(coordinates: usize, schedule: &Schedule) -> bool {
    schedule.low_rank.is_none()
        && schedule.tune >= LEAST_TUNING
        && (2..=MOST_COORDINATES).contains(&coordinates)
}

/// The most that the chains hold to estimate low-rank matrices.
pub fn buffer(coordinates: usize, schedule: &Schedule) -> BufferReport {
    // Each window is one draw longer than the last, and the final estimate may span three.
    let window: usize = (WINDOW * WINDOW + 2 * schedule.tune).isqrt();
    let draws: usize = (3 * window).min(schedule.tune + 1);
    let rank: usize = coordinates.min(2 * draws);
    // Draws and gradients, with their copies and singular vectors; then matrices within their span.
    let numbers: usize = coordinates.saturating_mul(14 * draws).saturating_add(12 * rank * rank);
    let dims: Vec<(String, usize)> =
        vec![("chains".into(), schedule.chains), ("numbers".into(), numbers)];
    host_buffer("(low-rank mass matrix)", BufferRole::Sampler, dims, size_of::<f64>())
}

fn has_paid(low_rank: &Pace, diagonal: &Pace) -> bool {
    let share: f64 = low_rank.cost() / diagonal.cost();
    let mixes: bool = low_rank.stickiness() <= MOST_STICKINESS || diagonal.stickiness() > HOPELESS;
    share <= DECISIVE_SHARE || (share <= MOST_SHARE && mixes)
}

impl MassChoice {
    pub fn new(schedule: &Schedule, coordinates: usize, has_trial: bool) -> Self {
        let long: f64 = FEWEST_STEPS.max(STEPS_PER_COORDINATE * coordinates as f64);
        let stage: Stage = match schedule.low_rank {
            Some(true) => Stage::Settled(Mass::LowRank),
            None if has_trial => Stage::Measuring { long, is_last: false },
            _ => Stage::Settled(Mass::Diagonal),
        };
        let length: usize = (schedule.tune / 10).min(100);
        Self { stage, first_length: length, length, done: 0, pace: Pace::default() }
    }

    /// The matrix to use now.
    pub fn mass(&self) -> Mass {
        match self.stage {
            Stage::Measuring { .. } => Mass::Diagonal,
            Stage::Trying { .. } => Mass::LowRank,
            Stage::Settled(mass) => mass,
        }
    }

    /// Takes note of a trajectory of tuning. Returns the matrix to change to, if it is time to.
    pub fn after_draw(&mut self, transition: &Transition) -> Option<Mass> {
        if let Stage::Settled(_) = self.stage {
            return None;
        }
        self.done += 1;
        if 3 * self.done > self.length {
            self.pace.add(transition);
        }
        if self.done < self.length {
            return None;
        }
        let pace: Pace = std::mem::take(&mut self.pace);
        let before: Mass = self.mass();
        self.stage = match self.stage {
            Stage::Measuring { long, .. }
                if pace.steps() >= long || pace.stickiness() > CRAWLING =>
            {
                Stage::Trying { diagonal: pace }
            }
            // A crawl may take longer to show.
            Stage::Measuring { long, is_last: false } => Stage::Measuring { long, is_last: true },
            Stage::Trying { ref diagonal } if has_paid(&pace, diagonal) => {
                Stage::Settled(Mass::LowRank)
            }
            _ => Stage::Settled(Mass::Diagonal),
        };
        self.length = 2 * self.first_length;
        self.done = 0;
        Some(self.mass()).filter(|&mass| mass != before)
    }
}
