//! Moves between a value and its *patches*, which have an element for each tap of each window.
//!
//! ```text
//! unfold   patches[i, tap] = x[i × stride + tap × dilation - padding]
//! fold     y[j] = the sum of the patches[i, tap] that unfolding would read from j
//! ```
//!
//! These are a lookup and its transpose, so no analysis or executor needs a case for them.

mod lookups;

use self::lookups::{Lookup, gather, scatter};
use super::axes::{Axis, dims_of, name_of};
use super::sizes::{check_sizes, derive_size};
use super::window::{Window, refuse};
use crate::dim::declare;
use crate::tracer::attempt;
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

    /// The patches of `x`, with `filler` for the padding.
    pub fn unfold(&self, x: Value, filler: f64) -> Value {
        let x: Value = self.0.iter().fold(x, |x, slide| slide.from.filled(x, filler));
        let Some(padded) = self.padded_dims(x) else {
            return gather(x, &self.masked_taps(), filler);
        };
        let pad = |(slide, dim): (&Slide, &Dim)| slide.masked(dim.positions());
        let padding: Vec<Lookup> = self.0.iter().zip(&padded).map(pad).collect();
        gather(gather(x, &padding, filler), &self.taps_in(&padded), filler)
    }

    /// The sum of the `patches` that land on each position of the output.
    pub fn fold(&self, patches: Value) -> Value {
        let Some(padded) = self.padded_dims(patches) else {
            return scatter(patches, &self.masked_taps());
        };
        let crop = |(slide, &dim): (&Slide, &Dim)| {
            Lookup::inside(dim, slide.to.dim.positions() + slide.window.before())
        };
        let cropping: Vec<Lookup> = self.0.iter().zip(&padded).map(crop).collect();
        gather(scatter(patches, &self.taps_in(&padded)), &cropping, 0.0)
    }

    /// The output `y`, with 0 beyond each row's own end.
    pub fn trimmed(&self, mut y: Value) -> Value {
        for &Slide { window, from, to, .. } in &self.0 {
            let is_present: Value = match (from.lengths, to.lengths) {
                (Some(_), None) if window.keeps_length() => from.is_present(to.dim),
                (Some(lengths), None) => to.dim.positions().lt(window.output_length(lengths)),
                _ => to.is_present(to.dim),
            };
            y = is_present.select(y, 0.0);
        }
        y
    }

    fn masked_taps(&self) -> Vec<Lookup> {
        self.0.iter().map(|slide| slide.masked(slide.padded_positions())).collect()
    }

    fn taps_in(&self, padded: &[Dim]) -> Vec<Lookup> {
        let taps = |(slide, &dim): (&Slide, &Dim)| Lookup::inside(dim, slide.padded_positions());
        self.0.iter().zip(padded).map(taps).collect()
    }

    /// The fine axes with their padding, if a padded copy costs less than a mask on the patches
    /// would. `x` has the dimensions that pass through.
    fn padded_dims(&self, x: Value) -> Option<Vec<Dim>> {
        let overlap = |slide: &Slide| slide.window.taps as f64 / slide.window.stride as f64;
        let is_padded = |slide: &Slide| slide.window.all_padding() > 0.0;
        if !self.0.iter().any(is_padded) || self.0.iter().map(overlap).product::<f64>() < 2.0 {
            return None;
        }
        let own: Vec<Dim> = self.0.iter().flat_map(|slide| [slide.from.dim, slide.taps]).collect();
        let others: Vec<usize> = x.dims_without(&own).into_iter().filter_map(known_size).collect();
        let longest: usize = others.into_iter().max().unwrap_or(0);
        let mut sizes: Vec<usize> = Vec::new();
        for slide in &self.0 {
            // A minibatch has no constant size, since queries put all the rows in its place.
            let size: usize = slide.fine().size().as_constant()? as usize;
            let padded: usize = size.checked_add(slide.window.all_padding() as usize)?;
            // The longest dimension lies innermost. If the padding changed which that is, the
            // lookup would have to transpose.
            if (size..=padded).contains(&longest) {
                return None;
            }
            sizes.push(padded);
        }
        let along = |(slide, size): (&Slide, usize)| {
            declare(&format!("({} padded to {size})", name_of(slide.fine())), size.into())
        };
        Some(self.0.iter().zip(sizes).map(along).collect())
    }
}

fn known_size(dim: Dim) -> Option<usize> {
    attempt(|tracer| Ok(tracer.record.graph.known_size(tracer.dim(dim)?)))?
}

impl Slide {
    /// The axis that the windows lie on.
    fn fine(self) -> Dim {
        self.window.coarse_and_fine(self.from.dim, self.to.dim)[1]
    }

    /// Where each tap of each window lands, counted from the start of the padding.
    fn padded_positions(self) -> Value {
        let [coarse, _] = self.window.coarse_and_fine(self.from, self.to);
        let Window { stride, dilation, .. } = self.window;
        coarse.dim.positions() * stride as f64 + self.taps.positions() * dilation as f64
    }

    /// The lookup along the fine axis at `padded_positions`, some of which may be padding.
    fn masked(self, padded_positions: Value) -> Lookup {
        let positions: Value = padded_positions - self.window.before();
        if self.window.all_padding() == 0.0 {
            return Lookup::inside(self.fine(), positions);
        }
        Lookup::anywhere(self.fine(), positions)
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
                    "the lengths of `{}` vary along an axis of this layer; give each row one \
                     length",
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
