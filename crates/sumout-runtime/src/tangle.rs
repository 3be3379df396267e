//! Refuses a query whose recurrences no plan could run.

use sumout_ir::{Graph, NodeId, Tangle};
use sumout_model::{ErrorKind, Result, new_error};

/// Tracing refuses the tangles of a model's density. Drawing its sites can close others.
pub fn check_untangled(graph: &Graph, roots: &[NodeId]) -> Result<()> {
    let Some(Tangle { time, node, cycle }) = graph.tangle(roots) else { return Ok(()) };
    let name = graph.dim_name(time.dim);
    let message = if graph.direction(node).is_some() || graph.is_open_factorisation(node) {
        format!(
            "it cannot be drawn step by step, because a scan inside the scan along `{name}` lies \
             between one draw and the next; write the inner one as a Rust loop. A `cumsum` along a \
             dimension that the data size is such a scan, and so is a `cholesky`, a solve or a \
             `Multinomial` along one, or a `Multinomial` along more than 8 positions"
        )
    } else {
        format!(
            "it cannot be drawn step by step, because a step of the scan along `{name}` combines \
             its draws from several steps; carry what later steps need"
        )
    };
    let mut error = new_error(ErrorKind::InvalidValue, message);
    if let Some(site) = cycle.iter().rev().find_map(|&node| graph.origin_of(node).site.as_ref()) {
        error = error.site(site);
    }
    if let Some(line) = graph.origin_of(node).location {
        error = error.at(line);
    }
    error.fail()
}
