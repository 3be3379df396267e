//! The site and line that errors, the memory report and the profile give for a node.

use sumout_ir::{Graph, Origin};
use sumout_model::record::Site;

/// Attributes the nodes that follow to `site`.
pub fn enter(graph: &mut Graph, site: &Site) {
    graph.origin =
        Origin { site: Some(site.name.clone()), location: Some(site.line), adjoint: false };
}
