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
    /// The bound that takes the ELBO's place, if any.
    pub renyi: Option<Renyi>,
}

/// A Rényi bound. That of order 0 is the importance-weighted one.
#[derive(Clone, Copy, Debug)]
pub struct Renyi {
    /// Its order.
    pub alpha: f64,
    /// How many draws from the guide it weighs against each other.
    pub draws: usize,
}

impl Default for Estimators {
    fn default() -> Self {
        Self { particles: 1, exact_kl: false, renyi: None }
    }
}

impl Estimators {
    /// Whether the loss is the negative ELBO, and no other bound.
    pub fn is_elbo(self) -> bool {
        self.renyi.is_none()
    }

    /// How many draws from the guide a step takes in all.
    pub(crate) fn draws(self) -> usize {
        self.particles.saturating_mul(self.renyi.map_or(1, |bound| bound.draws))
    }

    /// Adds the dimension of the draws that a Rényi bound weighs, if there is such a bound.
    pub(crate) fn add_weighed_draws(self, graph: &mut Graph) -> Result<Option<DimId>> {
        let Some(Renyi { alpha, draws }) = self.renyi else { return Ok(None) };
        let message: String = if !(1..=MOST_PARTICLES).contains(&draws) {
            format!("a bound on {draws} draws is asked for; ask for 1 to {MOST_PARTICLES}")
        } else if !(0.0..f64::INFINITY).contains(&alpha) || alpha == 1.0 {
            format!(
                "a Rényi bound of order {alpha} is asked for; ask for a finite order of 0 or \
                 above, and in place of 1 for the ELBO, which is the default"
            )
        } else if self.exact_kl {
            "`exact_kl` holds for the ELBO alone, since an importance-weighted bound needs the \
             densities at each draw; leave one of the two out"
                .into()
        } else {
            return Ok(Some(graph.add_dim("weighed draws", Extent::Fixed(draws))));
        };
        new_error(ErrorKind::InvalidSetting, message).fail()
    }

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
