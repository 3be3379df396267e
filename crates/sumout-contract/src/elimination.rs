//! The settings and the log of one elimination. Each step of the algorithm has a module of its own.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, NodeId, Origin};

use crate::{Factor, Grouping, Link};

/// What eliminating a variable does with its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ring {
    /// Adds their weights.
    Sum,
    /// Keeps the largest.
    Max,
}

/// A Markov chain that has been eliminated.
#[derive(Clone, Debug)]
pub(crate) struct MarkovChain {
    pub links: Vec<Link>,
    /// Its part of [`Elimination::steps`].
    pub steps: Range<usize>,
}

/// The elimination of one variable.
#[derive(Clone, Debug)]
pub struct Step {
    /// The variable.
    pub variable: DimId,
    /// The sum of the factors that mention it.
    pub table: Factor,
}

/// Eliminates variables and records the order.
#[derive(Clone, Debug)]
pub struct Elimination {
    pub(crate) ring: Ring,
    /// The links of the Markov chains, which join variables from step to step.
    pub links: Vec<Link>,
    /// The lookup that nests one plate in another, if any does.
    pub grouping: Option<Grouping>,
    pub(crate) markov_chains: Vec<MarkovChain>,
    /// Whom the nodes that eliminate each variable are attributed to.
    pub origins: FxHashMap<DimId, Origin>,
    /// If set, the elimination speculates: it multiplies weights, and each such sum adds the count
    /// of its elements that may be wrong. The result is exact if all counts are 0.
    pub misspeculations: Option<Vec<NodeId>>,
    /// The same for the other shortcut, which merges complements.
    pub cancellations: Option<Vec<NodeId>>,
    /// Whether an exact elimination searches for shortcuts, for
    /// [`has_shortcut`](Self::has_shortcut).
    pub notes_shortcuts: bool,
    pub(crate) has_shortcut: bool,
    /// For each log term whose exponential is known and is at most 1, that exponential.
    pub(crate) weights: FxHashMap<NodeId, NodeId>,
    /// For the logarithm of each speculative sum, the sum itself.
    pub(crate) totals: FxHashMap<NodeId, NodeId>,
    /// Whether each row's message is taken relative to its value at the best assignment, before
    /// the rows are added up. The result is then off by a constant, but a total over millions of
    /// rows no longer rounds by more than two close assignments differ.
    pub centres_rows: bool,
    /// How many draws of the noise the result will be taken at, side by side.
    pub draws: usize,
    /// If set, choices are random draws, with streams from this one on.
    pub first_stream: Option<u32>,
    /// What has been done so far.
    pub steps: Vec<Step>,
}

impl Elimination {
    /// An elimination with no steps yet.
    pub fn new(ring: Ring) -> Self {
        Self {
            ring,
            links: Vec::new(),
            grouping: None,
            misspeculations: None,
            cancellations: None,
            notes_shortcuts: false,
            has_shortcut: false,
            weights: FxHashMap::default(),
            totals: FxHashMap::default(),
            centres_rows: false,
            draws: 1,
            first_stream: None,
            markov_chains: Vec::new(),
            origins: FxHashMap::default(),
            steps: Vec::new(),
        }
    }

    /// Whether a shortcut has applied so far, taken or not. If none has, the same elimination with
    /// [`misspeculations`](Self::misspeculations) and [`cancellations`](Self::cancellations) set
    /// would build the same nodes. An exact elimination knows that only if it
    /// [notes shortcuts](Self::notes_shortcuts).
    pub fn has_shortcut(&self) -> bool {
        self.has_shortcut
    }
}
