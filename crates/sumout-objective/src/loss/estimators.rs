//! The choices of which loss is minimised, and of how it is estimated.

use sumout_ir::{Binary, DimId, Dims, Extent, Graph, NodeId};
use sumout_model::{ErrorKind, Result, new_error};

const MOST_PARTICLES: usize = 1 << 24;

/// The settings of the loss.
#[derive(Clone, Copy, Debug)]
pub struct Estimators {
    /// How many draws from the guide it is averaged over.
    pub particles: usize,
    /// Whether KL divergences in closed form are used.
    pub exact_kl: bool,
}

impl Default for Estimators {
    fn default() -> Self {
        Self { particles: 1, exact_kl: false }
    }
}

impl Estimators {
    /// Adds the dimension of the particles, if there are several.
    pub(crate) fn add_particles(self, graph: &mut Graph) -> Result<Option<DimId>> {
        let Self { particles, .. } = self;
        if !(1..=MOST_PARTICLES).contains(&particles) {
            let message =
                format!("{particles} particles are asked for; ask for 1 to {MOST_PARTICLES}");
            return new_error(ErrorKind::InvalidSetting, message).fail();
        }
        Ok((particles > 1).then(|| graph.add_dim("particles", Extent::Fixed(particles))))
    }
}

/// The mean of each of `scalars` over independent draws along `particles`.
///
/// ```text
/// before:  loss(noise)
/// after:   Σ_particles loss(noise[particles]) / n
/// ```
pub fn over_particles(
    graph: &mut Graph,
    scalars: &[NodeId],
    particles: Option<DimId>,
) -> Vec<NodeId> {
    let Some(dim) = particles else { return scalars.to_vec() };
    let mut means = Vec::new();
    for node in graph.with_more_draws(scalars, dim) {
        let total = graph.sum(node, &Dims::one(dim));
        let count = graph.size(dim);
        means.push(graph.binary(Binary::Div, total, count));
    }
    means
}
