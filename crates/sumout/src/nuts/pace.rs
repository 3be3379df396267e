//! How fast a chain moves over a run of draws, and at what cost.

use sumout_stats::Moments;

use super::sampler::Transition;

/// Running measures of some draws.
#[derive(Default)]
pub struct Pace {
    draws: f64,
    log_steps: Moments,
    coordinates: Vec<Track>,
}

/// The path of one coordinate.
struct Track {
    last: f64,
    moments: Moments,
    squared_jumps: f64,
}

impl Pace {
    pub fn add(&mut self, Transition { position, steps, .. }: &Transition) {
        if self.coordinates.is_empty() {
            let track =
                |&last: &f64| Track { last, moments: Moments::default(), squared_jumps: 0.0 };
            self.coordinates = position.iter().map(track).collect();
        }
        self.draws += 1.0;
        self.log_steps.add((*steps as f64).max(1.0).ln(), self.draws);
        for (track, &x) in self.coordinates.iter_mut().zip(position) {
            track.moments.add(x, self.draws);
            track.squared_jumps += (x - track.last).powi(2);
            track.last = x;
        }
    }

    /// The steps of a trajectory: a geometric mean, since the step size swings widely while it is
    /// tuned.
    pub fn steps(&self) -> f64 {
        self.log_steps.mean.exp()
    }

    /// The steps for an effective draw of the slowest coordinate, if its autocorrelations fall
    /// geometrically.
    pub fn cost(&self) -> f64 {
        let correlation: f64 = self.stickiness().clamp(0.0, 1.0 - self.draws.recip());
        self.steps() * (1.0 + correlation) / (1.0 - correlation)
    }

    /// The highest correlation of any coordinate with its value one draw before.
    pub fn stickiness(&self) -> f64 {
        let correlation = |track: &Track| match track.moments.squares {
            0.0 => 1.0,
            squares => 1.0 - 0.5 * track.squared_jumps / squares,
        };
        self.coordinates.iter().map(correlation).fold(-1.0, f64::max)
    }
}
