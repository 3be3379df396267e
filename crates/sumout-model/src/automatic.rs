//! What an automatic guide's parameters mean, for methods that solve for them in place of stepping.

use std::ops::Range;

use sumout_ir::NodeId;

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
