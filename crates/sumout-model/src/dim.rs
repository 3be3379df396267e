//! Named dimensions.

use std::ops::RangeFull;

use sumout_ir::{DimId, Dims, Extent, Ty};

use crate::handles::Handle;
use crate::recorded::Range;
use crate::tracer::{Attempt, Entry, Tracer, attempt, make};
use crate::wording::quoted_dims;
use crate::{Dim, ErrorKind, Plate, Value, new_error};

/// The largest size of a dimension, so that every position fits 32 bits on every device.
pub(crate) const LARGEST_SIZE: usize = i32::MAX as usize;

/// The size of a new dimension: a number, `..` for whatever the data have, or another dimension.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let cells = Expression::new(|m| {
///     let features = m.dim("features", 2); // fixed
///     let rows = m.dim("rows", ..); // from the data
///     let others = m.dim("others", rows); // as many as the rows
///     m.input("x", (rows, features)).sum(features).broadcast(others)
/// });
/// let found = cells.evaluate(&Data::new().with("x", [0.0; 6]))?;
/// assert_eq!(found.value().dims(), [("rows".into(), 3), ("others".into(), 3)]);
/// # Ok::<(), sumout::Error>(())
/// ```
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
            Ok(Entry::new(tracer.record.graph.size(dim), Dims::default()))
        })
    }

    /// One position along it, as an index: for [`Value::at`], or to start a [`scan`](Plate::scan).
    #[track_caller]
    pub fn index(self, position: usize) -> Value {
        let size = self.size();
        let requirement = format!("above {position}, a position that the model uses");
        self.require("size", size, size.gt(position as f64), &requirement);
        make(|tracer| {
            let range = Some(Range::Dim(tracer.dim(self)?));
            let node = tracer.record.graph.typed_constant(position as f64, Ty::Index);
            Ok(Entry { node, dims: Dims::default(), range })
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

    /// Its size, unless the data choose it.
    pub(crate) fn fixed_size(self) -> Option<usize> {
        attempt(|tracer| Ok(tracer.record.graph.fixed_size(tracer.dim(self)?))).flatten()
    }

    /// A second dimension of this size, for the library's own use.
    pub(crate) fn hidden_alias(self, purpose: &str) -> Dim {
        let name = attempt(|tracer| Ok(format!("({} {purpose})", tracer.dim_name(self)?)));
        self.alias(&name.unwrap_or_default())
    }
}

#[track_caller]
pub(crate) fn declare(name: &str, size: Size) -> Dim {
    let dim = attempt(|tracer| {
        let dim = tracer.declare_dim(name, size)?;
        Ok(tracer.dim_handle(dim))
    });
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
                    "this dimension has another size on line {line}; give both the same size, or \
                     different names"
                );
                return new_error(ErrorKind::DimensionMismatch, message).site(name).fail();
            }
            return Ok(known);
        }
        let dim = self.record.graph.add_dim(name, extent);
        if extent == Extent::Runtime
            && let Some(size) = self.outline.size(name)
        {
            self.record.graph.hint(dim, size);
            self.hinted.insert(dim, size);
        }
        self.record.dim_lines.insert(dim, self.line());
        self.dim_names.insert(name.into(), dim);
        self.dims.push(dim);
        Ok(dim)
    }

    /// `dims`, all of which `x` must have.
    pub(crate) fn dims_in(&self, x: &Entry, dims: &[Dim]) -> Attempt<Dims> {
        let dims = Dims::from(&self.order(dims)?[..]);
        if !dims.within(&x.dims) {
            let missing = quoted_dims(&self.record.graph, &dims.without(&x.dims));
            let own = quoted_dims(&self.record.graph, &x.dims);
            let message = format!(
                "this value lacks {missing}; its dimensions are {own}. Use one of those, or \
                 `broadcast` it first"
            );
            return new_error(ErrorKind::DimensionMismatch, message).fail();
        }
        Ok(dims)
    }

    pub(crate) fn same_range(&self, a: Option<Range>, b: Option<Range>) -> bool {
        match (a, b) {
            (Some(Range::Dim(a)), Some(Range::Dim(b))) => {
                self.record.graph.root(a) == self.record.graph.root(b)
            }
            _ => a == b,
        }
    }

    /// Whether every value of `index` is a position along `dim`.
    pub(crate) fn indexes(&self, index: &Entry, dim: DimId) -> bool {
        let graph = &self.record.graph;
        let has = |position: f64| graph.fixed_size(dim).is_some_and(|size| position < size as f64);
        match (index.range, graph.as_constant(index.node)) {
            (Some(Range::Dim(range)), _) if graph.same_size(range, dim) => true,
            (_, Some(position)) => position >= 0.0 && position.fract() == 0.0 && has(position),
            (Some(Range::Dim(_)), _) => false,
            (range, _) => (range.is_some() || graph[index.node].ty == Ty::Bool) && has(1.0),
        }
    }
}

/// A list of dimensions: `()`, one [`Dim`] or [`Plate`], or a tuple, array, slice or vector of
/// them.
///
/// ```
/// use sumout::{Expression, IntoDims, prelude::*};
///
/// fn count(dims: impl IntoDims) -> Value {
///     let dims = dims.into_dims();
///     Value::from(1.0).broadcast(&dims[..]).sum(dims)
/// }
///
/// let counts = Expression::new(|m| {
///     let rows = m.plate("rows", 3);
///     let columns = m.dim("columns", 10);
///     count(()) + count(rows) + count((rows, columns))
/// });
/// assert_eq!(counts.evaluate(&Data::new())?.value()[0], 1.0 + 3.0 + 30.0);
/// # Ok::<(), sumout::Error>(())
/// ```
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

tuples! {
    ()
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
