//! A limit on the memory of a program that is still being built.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use sumout_ir::Graph;

use crate::NewError;

/// How far a program has been built.
#[derive(Clone, Copy, Debug)]
pub enum Stage {
    /// The model or its guide is running.
    Tracing {
        /// What the trace needs besides its graph.
        other_bytes: usize,
    },
    /// They have ended, and rewrites are adding to the graph.
    Rewriting {
        /// The fewest nodes that are still to be added.
        more_nodes: usize,
    },
}

type Check = dyn Fn(&Graph, Stage) -> Result<(), NewError> + Send + Sync + RefUnwindSafe;

/// Refuses a graph that has grown too large. The default refuses none.
#[derive(Clone, Default)]
pub struct GrowthLimit(Option<Arc<Check>>);

impl GrowthLimit {
    /// The limit that `check` sets.
    pub fn new(
        check: impl Fn(&Graph, Stage) -> Result<(), NewError> + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        Self(Some(Arc::new(check)))
    }

    pub(crate) fn check(&self, graph: &Graph, stage: Stage) -> Result<(), NewError> {
        self.0.as_ref().map_or(Ok(()), |check| check(graph, stage))
    }

    /// Refuses to go on rewriting `graph` if it would be too large with `more_nodes`.
    pub fn admit(&self, graph: &Graph, more_nodes: usize) -> crate::Result<()> {
        Ok(self.check(graph, Stage::Rewriting { more_nodes })?)
    }
}

impl fmt::Debug for GrowthLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GrowthLimit").finish_non_exhaustive()
    }
}
