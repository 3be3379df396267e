//! Ties the size of a layer's output to that of its input.

use sumout_ir::{DimId, Extent, Graph};

use super::axes::{Axis, name_of};
use super::window::{Window, refuse};
use crate::recorded::{DerivedSize, Input, Record};
use crate::require::EXACT_IN_F32;
use crate::tracer::attempt;
use crate::{Dim, ErrorKind, Value};

/// Has one of `from` and `to` take its size from the other, if it was declared with `..` and
/// nothing has given it one so far.
pub(super) fn derive_size(window: Window, from: Dim, to: Dim) {
    attempt(|tracer| {
        let from: DimId = tracer.record.graph.root(tracer.dim(from)?);
        let to: DimId = tracer.record.graph.root(tracer.dim(to)?);
        let record: &mut Record = &mut tracer.record;
        let [coarse, fine] = window.coarse_and_fine(from, to);
        let stride: i128 = window.stride as i128;
        let first: i128 = window.fine_length_of_one() as i128;
        // A decoder's sizes follow backwards, from the observation at its end.
        if can_follow(record, coarse, fine) {
            let size: DerivedSize =
                DerivedSize { source: fine, scale: 1, offset: stride - first, divisor: stride };
            follow(record, coarse, size);
        } else if fine == to && can_follow(record, fine, coarse) {
            let size: DerivedSize =
                DerivedSize { source: coarse, scale: stride, offset: first - stride, divisor: 1 };
            follow(record, fine, size);
        }
        Ok(())
    });
}

/// Whether `dim` has no size yet, and `source` can have one without it.
fn can_follow(record: &Record, dim: DimId, source: DimId) -> bool {
    let graph: &Graph = &record.graph;
    let source_of = |dim: &DimId| {
        record.derived_sizes.iter().find(|(own, _)| own == dim).map(|(_, size)| size.source)
    };
    let lies_along =
        |input: &Input| graph.input(input.id).order.iter().any(|&own| graph.root(own) == dim);
    graph.extent(dim) == Extent::Runtime
        && !graph.is_stand_in(source)
        && !record.inputs.iter().any(lies_along)
        && source_of(&dim).is_none()
        && std::iter::successors(Some(source), source_of).all(|own| own != dim)
}

fn follow(record: &mut Record, dim: DimId, size: DerivedSize) {
    record.derived_sizes.push((dim, size));
    if let Some(known) = record.graph.known_size(size.source) {
        record.graph.hint(dim, size.given(known));
    }
}

/// Requires `to` to have the size that `window` makes of `from`, and rows no longer than it makes.
pub(super) fn check_sizes(window: Window, from: Axis, to: Axis) {
    let right: Value = window.output_length(from.dim.size());
    let from_name: String = name_of(from.dim);
    let to_name: String = name_of(to.dim);
    let fixed: Option<f64> = right.as_constant();
    if fixed == Some(0.0) && from.dim.fixed_size() != Some(0) {
        let message: String = format!(
            "this layer leaves no position of `{from_name}`; give it a smaller kernel, or other \
             padding"
        );
        return refuse(ErrorKind::DimensionMismatch, message);
    }
    if let Some((right, given)) = fixed.zip(to.dim.fixed_size())
        && right != given as f64
    {
        let message: String = format!(
            "this layer makes {right} positions of `{from_name}`, but `{to_name}` has {given}; \
             give the output a dimension of size {right}"
        );
        return refuse(ErrorKind::DimensionMismatch, message);
    }
    let requirement: String = format!("the size that `{to_name}` has");
    to.dim.require("size by the layer", right, right.eq(to.dim.size()), &requirement);

    // Positions are computed as numbers.
    let [_, fine] = window.coarse_and_fine(from, to);
    let padded: Value = fine.dim.size() + window.all_padding();
    let limit: String = format!("below {EXACT_IN_F32}");
    fine.dim.require("size with padding", padded, padded.lt(EXACT_IN_F32 as f64), &limit);

    if let Some((lengths, claimed)) = from.lengths.zip(to.lengths) {
        let own: Value = window.output_length(lengths);
        let requirement: String = format!("at least the length that `{to_name}` is given");
        to.dim.require("length by the layer", own, claimed.le(own), &requirement);
    }
}
