//! Moves between a value and its *patches*, which have an element for each tap of each window.
//!
//! ```text
//! unfold   patches[i, tap] = x[i × stride + tap × dilation - padding]
//! fold     y[j] = the sum of the patches[i, tap] that unfolding would read from j
//! ```
//!
//! These are a lookup and its transpose, so no analysis or executor needs a case for them.

use sumout_ir::{DimId, Dims, NodeId};

use super::axes::{Axis, dims_of, name_of};
use super::sizes::{check_sizes, derive_size};
use super::window::{Window, refuse};
use crate::tracer::{Attempt, Entry, attempt, make};
use crate::{Dim, ErrorKind, Value};

/// A window on its way along one axis.
#[derive(Clone, Copy)]
struct Slide {
    window: Window,
    taps: Dim,
    from: Axis,
    to: Axis,
}

/// A layer's windows, along the axes that it is applied to.
pub(super) struct Patches(Vec<Slide>);

impl Patches {
    /// Checks the windows, and that they take `x` from the axes `from` to `to`.
    pub fn new(x: Value, windows: &[Window], taps: &[Dim], from: &[Axis], to: &[Axis]) -> Self {
        let all: Vec<Dim> = [dims_of(from), dims_of(to)].concat();
        attempt(|tracer| tracer.dims_in(&tracer.entry(x)?, &dims_of(from)));
        attempt(|tracer| tracer.order(&dims_of(to)));
        let slide =
            |at: usize| Slide { window: windows[at], taps: taps[at], from: from[at], to: to[at] };
        let slides: Vec<Slide> = (0..windows.len()).map(slide).collect();
        for slide in &slides {
            slide.window.check();
            slide.check_dims(x, &all);
            derive_size(slide.window, slide.from.dim, slide.to.dim);
            check_sizes(slide.window, slide.from, slide.to);
        }
        Self(slides)
    }

    /// Whether each tap lands on an element, and not on padding.
    pub fn is_inside(&self) -> Value {
        self.0.iter().fold(Value::from(true), |all, slide| all & slide.is_inside())
    }

    /// The patches of `x`, with `filler` for the padding.
    pub fn unfold(&self, x: Value, filler: f64) -> Value {
        let mut patches: Value = make(|tracer| tracer.number(x));
        for slide in &self.0 {
            let dim: Dim = slide.from.dim;
            patches = patches.look_up(dim, slide.positions().clamped_to(dim));
        }
        self.is_inside().select(patches, filler)
    }

    /// The sum of the `patches` that land on each position of the output.
    pub fn fold(&self, patches: Value) -> Value {
        let inside: Value = self.is_inside().select(patches, 0.0);
        // A scatter takes at most two indices.
        self.0.chunks(2).fold(inside, scatter)
    }

    /// The output `y`, with 0 beyond each row's own end.
    pub fn trimmed(&self, mut y: Value) -> Value {
        for slide in &self.0 {
            let own: Option<Value> = slide.from.lengths.map(|all| slide.window.output_length(all));
            y = Axis { lengths: slide.to.lengths.or(own), ..slide.to }.cleared(y);
        }
        y
    }
}

/// Adds `patches` up along the axes of `slides`.
fn scatter(patches: Value, slides: &[Slide]) -> Value {
    let indices: Vec<Value> =
        slides.iter().map(|slide| slide.positions().clamped_to(slide.to.dim)).collect();
    make(|tracer| {
        let patches: Entry = tracer.number(patches)?;
        let into: Vec<DimId> =
            slides.iter().map(|slide| tracer.dim(slide.to.dim)).collect::<Attempt<_>>()?;
        let indices: Vec<Entry> =
            indices.iter().map(|&index| tracer.entry(index)).collect::<Attempt<_>>()?;
        let over: Dims = indices.iter().flat_map(|index| index.dims.to_vec()).collect();
        let nodes: Vec<NodeId> = indices.iter().map(|index| index.node).collect();
        let sums: NodeId = tracer.record.graph.scatter(patches.node, &into, &nodes, &over);
        Ok(Entry::new(sums, patches.dims.without(&over).union(&into)))
    })
}

impl Slide {
    /// Where each tap of each window lands.
    fn positions(self) -> Value {
        let [coarse, _] = self.window.coarse_and_fine(self.from, self.to);
        let Window { stride, dilation, .. } = self.window;
        let first: Value = coarse.dim.positions() * stride as f64 - self.window.before();
        first + self.taps.positions() * dilation as f64
    }

    fn is_inside(self) -> Value {
        let [_, fine] = self.window.coarse_and_fine(self.from, self.to);
        if fine.lengths.is_none() && self.window.all_padding() == 0.0 {
            return Value::from(true);
        }
        let positions: Value = self.positions();
        positions.ge(0.0) & positions.lt(fine.length())
    }

    /// `all` has the axes of the input and of the output.
    fn check_dims(self, x: Value, all: &[Dim]) {
        let others: Value = Value::from(0.0).broadcast(x.dims_without(&[self.from.dim]));
        if others.varies_along(&[self.to.dim]) {
            let message: String = format!(
                "the input has the dimension `{}` already; give the output a new one in place of \
                 `{}`",
                name_of(self.to.dim),
                name_of(self.from.dim)
            );
            refuse(ErrorKind::DimensionMismatch, message);
        }
        for axis in [self.from, self.to] {
            if axis.lengths.is_some_and(|lengths| lengths.varies_along(all)) {
                let message: String = format!(
                    "the lengths of `{}` vary along an axis of this layer; give each row one length",
                    name_of(axis.dim)
                );
                refuse(ErrorKind::DimensionMismatch, message);
            }
            if axis.is_reversed && self.window.is_causal {
                let message: &str =
                    "a causal layer looks at earlier positions; leave out `reversed`";
                refuse(ErrorKind::InvalidValue, message);
            }
            axis.dim.require_order();
        }
    }
}
