//! Where an automatic guide starts, and what its parameters mean, for methods that solve for them
//! in place of stepping.

use std::ops::Range;

use sumout_ir::NodeId;

/// Where an automatic guide starts.
///
/// A site starts as for `Random` if its prior has no sampler, or depends on a discrete site, a scan
/// or a minibatch. So does a number that comes out extreme from a prior whose draws span many
/// orders of magnitude, such as `Gamma::new(0.001, 0.001)`.
///
/// ```
/// use sumout::prelude::*;
///
/// let model = |m: &Trace| _ = m.sample("height", Normal::new(170.0, 1.0));
/// let mut fit = Svi::new(model, AutoDelta::new().start(Start::Median)).build(&Data::new())?;
/// assert!((fit.value("height")?[0] - 170.0).abs() < 2.0);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// Uniform from -2 to 2 on the unconstrained scale, which suits any prior and breaks
    /// symmetries. A large Cholesky factor starts near the identity, and a long ordered vector with
    /// small gaps.
    #[default]
    Random,
    /// At the median of 15 draws from the prior, given the starts of earlier sites.
    Median,
    /// At one draw from the prior.
    Prior,
}

/// The form of an automatic guide, on the unconstrained scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// A point.
    Point,
    /// Independent normals.
    Independent,
    /// Those, with a few factors.
    LowRank,
    /// A normal with a full covariance.
    Full,
    /// The same, with the curvature at the mode as its precision.
    Laplace,
    /// The same as `Full`, on noise that a flow has reshaped.
    Flow,
}

/// One automatic guide.
#[derive(Clone, Debug)]
pub struct AutomaticGuide {
    /// Its form.
    pub family: Family,
    /// The positions of all its parameters. If those that are no location are 0, each site has the
    /// scale 1 and is independent of the others.
    pub parameters: Range<usize>,
    /// Its sites, in order.
    pub sites: Vec<AutomaticSite>,
}

/// A site of an automatic guide.
#[derive(Clone, Copy, Debug)]
pub struct AutomaticSite {
    /// Its position in the model.
    pub position: usize,
    /// The position of the parameter that is its centre. That of a normal's scale is the next.
    pub location: usize,
    /// Which of that parameter's numbers are coordinates.
    pub free: NodeId,
    /// The unconstrained form of the model's placeholder, unless that lies along a minibatch.
    pub unconstrained: Option<NodeId>,
    /// Whether it is under no minibatch, mask or scale, and so may be correlated with others.
    pub is_whole: bool,
    /// Whether the user has said where it starts.
    pub is_started: bool,
}

impl Family {
    /// Whether its sites have a block of a Cholesky factor for each pair.
    pub fn has_blocks(self) -> bool {
        matches!(self, Self::Full | Self::Laplace | Self::Flow)
    }
}
