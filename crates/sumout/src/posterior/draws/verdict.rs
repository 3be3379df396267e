//! The review that a sampler's draws get as soon as they are made.

use sumout_model::{Result, Warning};
use sumout_plan::{BufferReport, BufferRole, host_buffer};

use super::access::Draws;
use super::finding::Finding;
use super::review::Review;
use super::rows::RowReader;
use super::summarise::count_of;
use crate::store::Store;

/// How many numbers of each site are looked at. A summary looks at all.
const MOST_ELEMENTS: usize = 200;
/// The draws of so many numbers are read at a time.
const WIDTH: usize = 4;
/// The vectors of one number's draws that its diagnostics hold: ranks, scores and spectra.
const VECTORS_HELD: usize = 20;

impl Draws {
    /// The memory that it takes to [review](Draws::reviewed) so many draws.
    pub(crate) fn buffer_of_review(chains: usize, draws: usize) -> BufferReport {
        let dims: Vec<(String, usize)> = vec![
            ("chains".into(), chains),
            ("draws".into(), draws),
            ("vectors".into(), WIDTH + VECTORS_HELD),
        ];
        host_buffer("(diagnostics)", BufferRole::Draws, dims, size_of::<f64>())
    }

    /// A sampler's draws, with warnings of what is wrong with its chains. Unless it `has_room` for
    /// the review, only divergences are counted.
    pub(crate) fn reviewed(mut store: Store, has_room: bool) -> Result<Self> {
        if store.per_chain() > 0 {
            for warning in review(&store, has_room || !store.has_draws())? {
                store.warn(warning);
            }
        }
        Ok(Self::new(store))
    }
}

fn review(store: &Store, has_room: bool) -> Result<Vec<Warning>> {
    let divergences: usize = count_of(store, "diverging")?;
    if !has_room {
        let warning = || Finding::of_unlocated_divergences().warning(store, divergences);
        return Ok(Vec::from_iter((divergences > 0).then(warning)));
    }
    let reader = RowReader::new(store, 0.5, WIDTH * store.total());
    let mut review: Review = Review::new(store)?;
    for (at, series) in store.series().iter().enumerate() {
        if !series.is_statistic {
            review.read(&reader, at, series.count().min(MOST_ELEMENTS), |_| Ok(()))?;
        }
    }
    Ok(review.warnings(divergences))
}
