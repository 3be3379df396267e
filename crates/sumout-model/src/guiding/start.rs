//! Where a guide or a sampler starts a latent.

use sumout_ir::{NodeId, Op};

use super::{Latent, column};
use crate::automatic::Start;
use crate::distributions::repeats;
use crate::layer_priors::layer_start;
use crate::recorded::{Record, SiteKind};
use crate::tracer::{Entry, attempt, make};
use crate::{Dim, Value};

/// How many draws from a prior tell whether it is wild.
const TRIAL_DRAWS: usize = 15;

impl Latent {
    /// Whether it is a layer's weights, which have a random start of their own.
    pub fn is_of_layer(&self) -> bool {
        layer_start(&self.name).is_some()
    }

    /// Unconstrained numbers to start from. They are random where the prior gives none.
    pub fn start(&self, start: Start) -> Value {
        let mut random: Value = self.support.random_start(self.full_noise().uniform());
        if let Some(weights) = layer_start(&self.name) {
            let raw: Value = self.unconstrain(weights);
            random = raw.is_finite().select(raw, random);
        }
        let drawn: Option<Value> = match start {
            Start::Random => None,
            Start::Median => self.prior_median(15),
            Start::Prior => self.prior_median(1),
        };
        drawn.map_or(random, |drawn| drawn.is_finite().select(drawn, random))
    }

    /// The median of `draws` unconstrained draws from the prior, given the earlier latents, and NaN
    /// where that is too wild to start from. There is none if the prior has no sampler, or depends
    /// on a discrete site, a scan or a minibatch.
    fn prior_median(&self, draws: usize) -> Option<Value> {
        let trials: Dim = repeats(TRIAL_DRAWS);
        let repeats = repeats(draws);
        let raw: Value = self.prior_draws(repeats)?;
        // A graph cannot sort, so each draw is ranked by counting those below it.
        let others = column(repeats);
        let rank = raw.rename(repeats, others).lt(raw).sum(others);
        let distance_from_middle = (rank - (draws / 2) as f64).abs();
        let median: Value = raw.at_dim(repeats, (-distance_from_middle).argmax(repeats));
        let is_wild: Value = self.support.is_wild(median, self.prior_draws(trials)?, trials);
        Some(is_wild.select(f64::NAN, median))
    }

    /// Unconstrained draws from the prior along `repeats`.
    fn prior_draws(&self, repeats: Dim) -> Option<Value> {
        let is_batched = self.plates.iter().any(|plate| plate.full.is_some());
        let node = attempt(|tracer| {
            let repeats = tracer.dim(repeats)?;
            let record = &mut tracer.record;
            match record.model[self.position].draw {
                Some(draw) if !is_batched && self.can_draw_at_start(record, draw) => {
                    Ok(Some(record.graph.with_more_draws(&[draw], repeats)[0]))
                }
                _ => Ok(None),
            }
        })??;
        let values = make(|tracer| Ok(Entry::new(node, tracer.record.graph[node].dims.clone())));
        Some(self.unconstrain(values).broadcast(repeats))
    }

    /// Whether `draw` needs no scan, and no latent but the earlier ones that are not summed out.
    fn can_draw_at_start(&self, record: &Record, draw: NodeId) -> bool {
        let earlier = &record.model[..self.position];
        let is_available = |node: NodeId| match record.graph[node].op {
            Op::Placeholder(_) => {
                earlier.iter().any(|site| site.value == node && site.kind == SiteKind::Latent)
                    || record.readings.iter().any(|&(_, reading)| reading == node)
            }
            _ => record.graph.next_of(node).is_none(),
        };
        record.graph.cone(&[draw]).into_iter().all(is_available)
    }
}
