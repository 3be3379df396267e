//! Named dimensions.

use std::ops::{Add, RangeFull, Sub};

use sumout_ir::{DimId, Dims, Extent, Role, Ty};

use crate::handles::Handle;
use crate::prefix::qualified;
use crate::recorded::{DerivedSize, Range, Subsample};
use crate::tracer::{Attempt, Entry, Tracer, attempt, make};
use crate::wording::quoted_dims;
use crate::{Dim, ErrorKind, Plate, Value, new_error};

/// The largest size of a dimension, so that every position fits 32 bits on every device.
pub(crate) const LARGEST_SIZE: usize = i32::MAX as usize;

/// The size of a new dimension: a number, `..` for whatever the data have, or another dimension,
/// with or without some more or fewer positions, as in `m.dim("cuts", grades - 1)`.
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
    /// That of a dimension, and so many more.
    Offset(Dim, i128),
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

macro_rules! offsets {
    ($($handle:ident)*) => {$(
        impl Add<usize> for $handle {
            type Output = Size;

            fn add(self, more: usize) -> Size {
                Size(Source::Offset(self.into(), more as i128))
            }
        }

        impl Sub<usize> for $handle {
            type Output = Size;

            fn sub(self, fewer: usize) -> Size {
                Size(Source::Offset(self.into(), -(fewer as i128)))
            }
        }
    )*};
}

offsets!(Dim Plate);

impl Dim {
    /// A second dimension of the same size, for transition and covariance matrices. An index over
    /// either serves for both.
    #[track_caller]
    pub fn alias(self, name: &str) -> Dim {
        declare(&qualified(name), self.into())
    }

    /// Its size, as a number. That of a streamed or a sharded plate counts all the rows.
    #[track_caller]
    pub fn size(self) -> Value {
        make(|tracer| {
            let mut dim: DimId = tracer.dim(self)?;
            if tracer.record.streamed == Some(dim) {
                dim = tracer.record.subsamples[&dim].full;
            }
            let graph = &mut tracer.record.graph;
            Ok(Entry::new(graph.size(graph.whole(dim)), Dims::default()))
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
        declare(&name.unwrap_or_default(), self.into())
    }
}

#[track_caller]
pub(crate) fn declare(name: &str, size: Size) -> Dim {
    let dim = attempt(|tracer| {
        let dim = tracer.declare_dim(name, size)?;
        Ok(tracer.dim_handle(dim))
    });
    let dim: Dim = dim.unwrap_or(Dim(Handle::default()));
    // The data, or an earlier declaration, may give it another size.
    if let Size(Source::Offset(source, offset)) = size {
        let source_name: String =
            attempt(|tracer| Ok(tracer.dim_name(source)?.to_owned())).unwrap_or_default();
        let relation: &str = if offset < 0 { "less" } else { "plus" };
        let requirement: String = format!("that of `{source_name}` {relation} {}", offset.abs());
        let holds: Value = dim.size().eq(source.size() + offset as f64);
        dim.require("size", dim.size(), holds, &requirement);
    }
    dim
}

/// The dimension of a minibatch of `plate`. Ranks share out one of a sharded plate.
#[track_caller]
pub(crate) fn declare_batch(name: &str, size: Size, plate: Dim) -> Dim {
    let is_sharded = attempt(|tracer| Ok(tracer.record.graph.is_local(&[tracer.dim(plate)?])));
    if is_sharded != Some(true) {
        return declare(name, size);
    }
    let Source::Number(rows) = size.0 else { return declare(name, size) };
    let batch: Dim = declare(name, (..).into());
    attempt(|tracer| {
        let dim: DimId = tracer.dim(batch)?;
        tracer.record.graph.hint(dim, rows);
        tracer.record.shared_batches.insert(dim, rows);
        Ok(())
    });
    batch
}

impl Tracer {
    /// A name that is declared again, with the same size or with `..`, is the same dimension.
    pub(crate) fn declare_dim(&mut self, name: &str, size: Size) -> Attempt<DimId> {
        let streamed = self.outline.streamed.as_ref().filter(|_| !self.uses_all_rows);
        let is_sharded: bool = self.outline.sharded.as_deref() == Some(name);
        if is_sharded && !matches!(size.0, Source::Data) {
            let message: &str = "each rank has its own rows of it, which set its size; declare it \
                                 with `..`";
            return new_error(ErrorKind::DimensionMismatch, message).site(name).fail();
        }
        let dim: DimId = match streamed.filter(|(plate, _)| plate == name) {
            Some(&(_, rows)) => self.declare_streamed(name, size, rows)?,
            None => self.declare_plain(name, size)?,
        };
        if is_sharded {
            self.shard(self.record.subsamples.get(&dim).map_or(dim, |own| own.full));
        }
        Ok(dim)
    }

    /// A dimension that has one batch at a time of so many `rows`.
    fn declare_streamed(&mut self, name: &str, Size(size): Size, rows: usize) -> Attempt<DimId> {
        if !matches!(size, Source::Data) && !matches!(size, Source::Number(own) if own == rows) {
            let message: String = format!(
                "the stream has {rows} rows for it, which set its size; declare it with `..`"
            );
            return new_error(ErrorKind::DimensionMismatch, message).site(name).fail();
        }
        let batch: DimId = self.declare_plain(name, (..).into())?;
        if self.record.streamed.replace(batch).is_none() {
            let full: DimId = self.declare_plain(&format!("(all {name})"), (..).into())?;
            self.record.graph.hint(full, rows);
            self.add_subsample(&format!("(numbers of {name})"), batch, full)?;
        }
        Ok(batch)
    }

    /// Makes `batch` a minibatch of `full`, whose rows are the input `name`.
    pub(crate) fn add_subsample(&mut self, name: &str, batch: DimId, full: DimId) -> Attempt<()> {
        let indices: Value = self.declare_input(name, &[batch], Ty::Index, Some(full))?;
        let indices = self.entry(indices)?.node;
        if !self.record.subsamples.contains_key(&batch) {
            let (_, firsts) = self.record.graph.add_input(name, &[batch], Ty::Index, Role::Data);
            self.record.subsamples.insert(batch, Subsample { full, indices, firsts });
            // Queries put the whole plate in its place.
            self.record.graph.mark_stand_in(batch);
        }
        Ok(())
    }

    fn declare_plain(&mut self, name: &str, Size(size): Size) -> Attempt<DimId> {
        let extent = match size {
            Source::Number(size) if size > LARGEST_SIZE => {
                let message = format!(
                    "a dimension has at most {LARGEST_SIZE} positions, not {size}; split it in two"
                );
                return new_error(ErrorKind::TooLarge, message).site(name).fail();
            }
            Source::Number(size) => Extent::Fixed(size),
            Source::Offset(source, offset) => return self.declare_offset(name, source, offset),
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
        Ok(dim)
    }

    /// A dimension with `offset` more positions than `source`.
    fn declare_offset(&mut self, name: &str, source: Dim, offset: i128) -> Attempt<DimId> {
        let source: DimId = self.record.graph.root(self.dim(source)?);
        let source_name: &str = self.record.graph.dim_name(source);
        let refuse = |message: String| new_error(ErrorKind::DimensionMismatch, message).site(name);
        if self.record.graph.is_stand_in(source) {
            let message: String = format!(
                "its size follows that of the minibatch `{source_name}`, which queries replace by \
                 all the rows; give it a size of its own"
            );
            return refuse(message).fail();
        }
        let derived: DerivedSize = DerivedSize { source, scale: 1, offset, divisor: 1 };
        if let Some(size) = self.record.graph.fixed_size(source) {
            if size as i128 + offset < 0 {
                let fewer: i128 = -offset;
                let message: String =
                    format!("`{source_name}` has {size} positions, so none has {fewer} fewer");
                return refuse(message).fail();
            }
            return self.declare_dim(name, derived.given(size).into());
        }
        let is_new: bool = !self.dim_names.contains_key(name);
        let dim: DimId = self.declare_dim(name, (..).into())?;
        if is_new {
            self.record.derived_sizes.push((dim, derived));
            if let Some(size) = self.record.graph.known_size(source) {
                self.record.graph.hint(dim, derived.given(size));
            }
        }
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
