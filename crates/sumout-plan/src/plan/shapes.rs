//! Where names become axis positions.

use smallvec::SmallVec;
use sumout_ir::{DimId, Dims, Graph, InputId, Sizes};

use super::limits::{LANES, NARROW_LANES};

/// The f64s in 4 KiB.
const PAGE: usize = 512;

/// A state narrower than this leaves time the better dimension to vectorise.
const WIDE_STATE: usize = 8;

/// Padding would more than double a row that is shorter than this.
const SHORT_ROW: usize = LANES / 2;

/// From this many cells on, the padding of a table with short rows is worth saving.
const LARGE_TABLE: usize = 1 << 12;

/// Takes a dimension in pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Split {
    /// The dimension.
    pub dim: DimId,
    /// The length of a piece.
    pub piece: usize,
}

/// The capacity of each dimension and one order of all of them, which every buffer follows.
///
/// The longest dimension is innermost. So the dimension that an operation runs along is
/// contiguous in each argument that has it, and nothing is ever transposed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shapes {
    /// The largest size of each dimension that buffers have room for.
    pub capacity: Sizes,
    /// See [`Target::description_bytes`](super::Target::description_bytes). It is the program's,
    /// and so stays the same for the queries that run beside that.
    pub(super) description_bytes: usize,
    /// A dimension of higher rank lies further in.
    ranks: Vec<usize>,
    /// Rows are padded to a multiple of this.
    lanes: usize,
    /// Whether each dimension is narrow; none if the executor has no kernels for those.
    narrow: Option<Vec<bool>>,
    /// Whether each input is vacant. Those past its end are not.
    vacant: Vec<bool>,
}

/// How a buffer's elements lie.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    /// Each dimension with its stride in elements, outermost first.
    pub axes: SmallVec<[(DimId, usize); 1]>,
    /// The elements that it takes, padding included; `usize::MAX` if that overflows.
    pub len: usize,
}

impl Layout {
    /// The stride of `dim`, or 0 if it is absent.
    pub fn stride(&self, dim: DimId) -> usize {
        self.axes.iter().find(|(own, _)| *own == dim).map_or(0, |&(_, stride)| stride)
    }

    /// The dimensions, outermost first.
    pub fn dims(&self) -> impl Iterator<Item = DimId> {
        self.axes.iter().map(|&(dim, _)| dim)
    }
}

impl Shapes {
    pub(super) fn with_lanes(graph: &Graph, capacity: Sizes, lanes: usize) -> Self {
        let mut ranks: Vec<usize> =
            graph.dim_ids().map(|dim| capacity[dim].saturating_add(1)).collect();
        for (carry, time) in graph.carries() {
            if graph[carry].dims.iter().any(|&dim| dim != time.dim && capacity[dim] >= WIDE_STATE) {
                ranks[time.dim.index()] = 0;
            }
        }
        Self { capacity, description_bytes: 0, ranks, lanes, narrow: None, vacant: Vec::new() }
    }

    /// Decides which of the dimensions that have been added to `graph` are narrow.
    pub(super) fn with_narrow_dims(mut self, graph: &Graph) -> Self {
        let mut narrow: Vec<bool> = self.narrow.take().unwrap_or_default();
        let decided = narrow.len();
        narrow.resize(self.ranks.len(), false);
        if decided < narrow.len() {
            for table in graph.signatures().map(|signature| &signature.dims) {
                if let Some(dim) = self.innermost(table)
                    && dim.index() >= decided
                    && self.has_short_rows(table, dim)
                {
                    narrow[dim.index()] = true;
                }
            }
        }
        Self { narrow: Some(narrow), ..self }
    }

    /// Whether `table`, whose innermost dimension is `along`, is large by its short dimensions.
    fn has_short_rows(&self, table: &[DimId], along: DimId) -> bool {
        let is_short = |dim: &DimId| self.capacity[*dim] < SHORT_ROW;
        let short_dims: Dims = table.iter().copied().filter(is_short).collect();
        is_short(&along) && self.capacity.count(&short_dims) >= LARGE_TABLE
    }

    /// Whether `dim` is *narrow*: short, and yet the innermost of a large table, as when many
    /// discrete variables are summed out together. Vectors along it would be mostly padding, so its
    /// rows are padded to [`NARROW_LANES`] alone.
    pub fn is_narrow(&self, dim: DimId) -> bool {
        self.narrow.as_ref().is_some_and(|narrow| narrow[dim.index()])
    }

    /// What the rows of `dims` are padded to a multiple of.
    fn lanes_of(&self, dims: &[DimId]) -> usize {
        let is_narrow = self.innermost(dims).is_some_and(|dim| self.is_narrow(dim));
        if is_narrow { NARROW_LANES } else { self.lanes }
    }

    /// These shapes for a graph with more fixed dimensions, or without those again.
    pub fn adapted(&self, graph: &Graph) -> Self {
        let capacity = Sizes::new(graph, |dim| self.capacity[dim]);
        let rank = |dim: DimId| self.ranks.get(dim.index()).copied().unwrap_or(capacity[dim] + 1);
        let ranks = graph.dim_ids().map(rank).collect();
        let narrow = self.narrow.clone();
        let adapted = Self { ranks, capacity, narrow, vacant: self.vacant.clone(), ..*self };
        if self.narrow.is_some() { adapted.with_narrow_dims(graph) } else { adapted }
    }

    /// These shapes with the inputs of `graph` that `is_vacant` picks, and no others, *vacant*:
    /// without room for their elements, so that nothing may read or write them.
    pub fn with_vacant(self, graph: &Graph, is_vacant: impl Fn(InputId) -> bool) -> Self {
        Self { vacant: graph.input_ids().map(is_vacant).collect(), ..self }
    }

    /// See [`Shapes::with_vacant`].
    pub fn is_vacant(&self, input: InputId) -> bool {
        self.vacant.get(input.index()) == Some(&true)
    }

    /// The dimensions along which `input` has room.
    pub(crate) fn room_dims<'a>(&self, graph: &'a Graph, input: InputId) -> &'a [DimId] {
        if self.is_vacant(input) { &[] } else { &graph.input(input).order }
    }

    /// The innermost of `dims`.
    pub fn innermost(&self, dims: &[DimId]) -> Option<DimId> {
        dims.iter().copied().max_by_key(|&dim| (self.ranks[dim.index()], dim))
    }

    /// The layout of `dims` at capacity.
    pub fn layout(&self, dims: &[DimId]) -> Layout {
        self.layout_with(dims, |dim| self.capacity[dim])
    }

    /// The layout of `dims` with room for `extent(dim)` along each.
    pub(crate) fn layout_with(&self, dims: &[DimId], extent: impl Fn(DimId) -> usize) -> Layout {
        let layout = self.padded(dims, extent, self.lanes_of(dims), self.lanes > 1);
        // Whatever its rows, the next buffer must start on a vector.
        let len = layout.len.checked_next_multiple_of(self.lanes).unwrap_or(usize::MAX);
        Layout { len, ..layout }
    }

    /// The layout of a tile, which is small enough to need no staggering.
    pub(crate) fn tile_layout(&self, dims: &[DimId], extent: impl Fn(DimId) -> usize) -> Layout {
        self.padded(dims, extent, self.lanes_of(dims), false)
    }

    /// The layout of partial results, which are written one by one and so need no padding.
    pub(crate) fn partials_layout(
        &self,
        dims: &[DimId],
        extent: impl Fn(DimId) -> usize,
    ) -> Layout {
        self.padded(dims, extent, 1, true)
    }

    /// A layout with rows padded to a multiple of `lanes`. If `is_staggered`, no row is a whole
    /// number of pages long, which would put a position of every row in the same set of the cache.
    fn padded(
        &self,
        dims: &[DimId],
        extent: impl Fn(DimId) -> usize,
        lanes: usize,
        is_staggered: bool,
    ) -> Layout {
        let mut axes: SmallVec<[(DimId, usize); 1]> = dims.iter().map(|&dim| (dim, 0)).collect();
        axes.sort_by_key(|&(dim, _)| (self.ranks[dim.index()], dim));
        let pad = |len: usize| len.checked_next_multiple_of(lanes).unwrap_or(usize::MAX);
        let mut len: usize = 1;
        for (depth, (dim, stride)) in axes.iter_mut().rev().enumerate() {
            if is_staggered && depth == 1 && len.is_multiple_of(PAGE) {
                len = len.saturating_add(LANES);
            }
            *stride = len;
            len = pad(len.saturating_mul(extent(*dim).max(1)));
        }
        Layout { axes, len: pad(len) }
    }
}
