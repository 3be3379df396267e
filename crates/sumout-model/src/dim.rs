//! Named dimensions.

use std::ops::RangeFull;

use sumout_ir::{DimId, Dims, Extent, Ty};

use crate::record::Range;
use crate::tracer::{Attempt, Entry, Handle, Tracer, attempt, make};
use crate::{ErrorKind, Plate, Value, new_error};

/// The largest size of a dimension, so that every position fits 32 bits on every device.
pub(crate) const LARGEST_SIZE: usize = i32::MAX as usize;

/// A named dimension. Values broadcast by name, so its position in a value never matters.
#[derive(Clone, Copy, Debug)]
pub struct Dim(pub(crate) Handle);

/// The size of a new dimension: a number, `..` for whatever the data have, or another dimension.
#[derive(Clone, Copy, Debug)]
pub struct Size(Source);

#[derive(Clone, Copy, Debug)]
enum Source {
    Number(usize),
    Data,
    Like(Dim),
}

impl From<usize> for Size {
    fn from(size: usize) -> Self {
        Self(Source::Number(size))
    }
}

impl From<RangeFull> for Size {
    fn from(_: RangeFull) -> Self {
        Self(Source::Data)
    }
}

impl From<Dim> for Size {
    fn from(dim: Dim) -> Self {
        Self(Source::Like(dim))
    }
}

impl From<Plate> for Size {
    fn from(plate: Plate) -> Self {
        plate.dim().into()
    }
}

impl Dim {
    /// A second dimension of the same size, for transition and covariance matrices. An index over
    /// either serves for both.
    #[track_caller]
    pub fn alias(self, name: &str) -> Dim {
        declare(name, self.into())
    }

    /// Its size, as a number.
    #[track_caller]
    pub fn size(self) -> Value {
        make(|tracer| {
            let dim = tracer.dim(self)?;
            Ok(Entry { node: tracer.record.graph.size(dim), dims: Dims::default(), range: None })
        })
    }

    /// One position along it, as an index: for [`Value::at`], or to start a [`scan`](Plate::scan).
    #[track_caller]
    pub fn index(self, position: usize) -> Value {
        self.require(
            "size",
            self.size(),
            self.size().gt(position as f64),
            &format!("above {position}, a position that the model uses"),
        );
        make(|tracer| {
            let range = Some(Range::Dim(tracer.dim(self)?));
            Ok(Entry {
                node: tracer.record.graph.typed_constant(position as f64, Ty::Index),
                dims: Dims::default(),
                range,
            })
        })
    }

    /// The indices 0, 1, .. along it.
    #[track_caller]
    pub fn positions(self) -> Value {
        make(|tracer| {
            let dim = tracer.dim(self)?;
            Ok(Entry {
                node: tracer.record.graph.iota(dim),
                dims: Dims::one(dim),
                range: Some(Range::Dim(dim)),
            })
        })
    }
}

#[track_caller]
pub(crate) fn declare(name: &str, size: Size) -> Dim {
    let dim = attempt(|tracer| tracer.declare_dim(name, size).map(|dim| tracer.dim_handle(dim)));
    dim.unwrap_or(Dim(Handle::default()))
}

impl Tracer {
    /// A name that is declared again, with the same size or with `..`, is the same dimension.
    pub(crate) fn declare_dim(&mut self, name: &str, Size(size): Size) -> Attempt<DimId> {
        let extent = match size {
            Source::Number(size) if size > LARGEST_SIZE => {
                let message = format!(
                    "a dimension has at most {LARGEST_SIZE} positions, not {size}; split it in two"
                );
                return new_error(ErrorKind::TooLarge, message).site(name).fail();
            }
            Source::Number(size) => Extent::Fixed(size),
            Source::Data => Extent::Runtime,
            Source::Like(dim) => Extent::SameAs(self.record.graph.root(self.dim(dim)?)),
        };
        if let Some(&known) = self.dim_names.get(name) {
            if ![Extent::Runtime, self.record.graph.extent(known)].contains(&extent) {
                let line = self.record.dim_lines[&known].line();
                let message = format!(
                    "this dimension has another size on line {line}; give both the same size, or different names"
                );
                return new_error(ErrorKind::DimensionMismatch, message).site(name).fail();
            }
            return Ok(known);
        }
        let dim = self.record.graph.add_dim(name, extent);
        if let Some(size) = self.outline.size(name).filter(|_| extent == Extent::Runtime) {
            self.record.graph.hint(dim, size);
            self.hinted.insert(dim, size);
        }
        self.record.dim_lines.insert(dim, self.line());
        self.dim_names.insert(name.into(), dim);
        self.dims.push(dim);
        Ok(dim)
    }
}

/// A list of dimensions: `()`, one [`Dim`] or [`Plate`], or a tuple, array, slice or vector of them.
pub trait IntoDims {
    /// The list.
    fn into_dims(self) -> Vec<Dim>;
}

impl IntoDims for Dim {
    fn into_dims(self) -> Vec<Dim> {
        vec![self]
    }
}

impl IntoDims for Plate {
    fn into_dims(self) -> Vec<Dim> {
        vec![self.dim()]
    }
}

impl<D: IntoDims> IntoDims for Vec<D> {
    fn into_dims(self) -> Vec<Dim> {
        self.into_iter().flat_map(D::into_dims).collect()
    }
}

impl<D: IntoDims + Clone> IntoDims for &[D] {
    fn into_dims(self) -> Vec<Dim> {
        self.to_vec().into_dims()
    }
}

impl<D: IntoDims, const N: usize> IntoDims for [D; N] {
    fn into_dims(self) -> Vec<Dim> {
        Vec::from(self).into_dims()
    }
}

macro_rules! tuples {
    ($(($($part:ident $at:tt),*))*) => {$(
        impl<$($part: IntoDims),*> IntoDims for ($($part,)*) {
            fn into_dims(self) -> Vec<Dim> {
                <[Vec<Dim>]>::concat(&[$(self.$at.into_dims()),*])
            }
        }
    )*};
}

tuples! { () (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5) }
