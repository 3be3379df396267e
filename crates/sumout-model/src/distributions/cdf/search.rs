//! The inverse of any distribution function, by bisection.
//!
//! It halves the floating-point numbers that are left, and not the distance: it finds the sign,
//! then the exponent, then the digits. So it needs no guess, and works in any unit.

use sumout_ir::{Graph, NodeId, Op};

use super::precision::largest;
use super::range::Range;
use super::tails::LogTails;
use crate::distributions::sampling::unused_dim;
use crate::tracer::{Entry, attempt};
use crate::{Plate, Value};

/// One for each bit of an f64.
const HALVINGS: usize = 64;
/// Counts are sought up to [`LARGEST_COUNT`], and this many halvings find those below 2³² exactly.
const HALVINGS_OF_COUNTS: usize = 40;
const LARGEST_COUNT: f64 = 1e18;

/// The least number in `range` at which `tails_at` reaches `target`, with its implicit gradient.
pub fn search(
    range: Range,
    target: LogTails,
    tails_at: impl Fn(Value) -> Option<LogTails>,
    log_density: impl FnOnce(Value) -> Value,
) -> Option<Value> {
    // Any number shows whether there is a CDF, and which dimensions it has.
    let probe: Value = tails_at(target.below)?.below + target.above;
    let is_lower: Value = target.is_lower();
    let shortfall =
        |tails: LogTails| is_lower.select(target.below - tails.below, tails.above - target.above);

    let is_count: bool = !range.is_continuous;
    let limit: Value = if is_count { LARGEST_COUNT.into() } else { largest() };
    let least: Value = if is_count { 1.0.into() } else { 1.0 / limit };
    let before: Value = if is_count { range.low - 1.0 } else { range.low };
    let ends: [Value; 2] = [before.maximum(-limit), range.high.minimum(limit)];
    let halvings: usize = if is_count { HALVINGS_OF_COUNTS } else { HALVINGS };
    let start: [Value; 2] = ends.map(|end| end.detach().broadcast(probe.dims_without(&[])));
    let halve = |[short, enough]: [Value; 2]| {
        let middle: Value = middle(short, enough, least);
        let middle: Value = if is_count { middle.floor() } else { middle };
        let is_short: Value = tails_at(middle).map_or(middle, shortfall).gt(0.0);
        [is_short.select(middle, short), is_short.select(enough, middle)]
    };
    let found: Value = if may_read_its_past(probe) {
        (0..halvings).fold(start, |ends, _| halve(ends))[1]
    } else {
        let turns: Plate = unused_dim("halvings", halvings.into()).as_plate();
        turns.last(turns.scan(start, halve)[1])
    };

    let found: Value = found.detach();
    let is_beyond: Value = found.abs().gt(0.999 * limit);
    let found: Value =
        is_beyond.select(found.gt(0.0).select(range.high, range.low).detach(), found);
    if is_count {
        return Some(found);
    }
    let tails: LogTails = tails_at(found)?;
    let ln_slope: Value = target.smaller() - log_density(found);
    Some(found.with_slope(shortfall(tails), ln_slope.exp()))
}

/// Whether `x` reads a scan's state or a lag. A forecast may then feed each draw to the next, and
/// no scan can run within that cycle, so the halvings are written out.
fn may_read_its_past(x: Value) -> bool {
    let reads: Option<bool> = attempt(|tracer| {
        let Entry { node, dims, .. } = tracer.entry(x)?;
        let graph: &Graph = &tracer.record.graph;
        let looks_back = |node: NodeId| match graph[node].op {
            Op::Carry(time, _) => dims.has(time.dim),
            Op::Shift { from, to } => from == to && dims.has(to),
            _ => false,
        };
        Ok(graph.cone(&[node]).into_iter().any(looks_back))
    });
    reads == Some(true)
}

/// A number between `low` and `high`, with about as many floating-point numbers on either side.
/// Magnitudes below `least` count as that.
fn middle(low: Value, high: Value, least: Value) -> Value {
    let near: Value = low.abs().minimum(high.abs()).maximum(least);
    let far: Value = low.abs().maximum(high.abs());
    let geometric: Value = high.gt(0.0).select(1.0, -1.0) * near.sqrt() * far.sqrt();
    let of_one_sign: Value = far.gt(4.0 * near).select(geometric, low + 0.5 * (high - low));
    (low.lt(0.0) & high.gt(0.0)).select(0.0, of_one_sign)
}
