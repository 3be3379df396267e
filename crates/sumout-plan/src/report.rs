//! The memory report: where every byte of a plan goes.

use std::fmt;
use std::panic::Location;

use sumout_ir::{DimId, NodeId, Role, Sizes};

use crate::text::{amount, extents, table};
use crate::{Buffer, Plan};

/// The most buffers that the table lists one by one.
const ROWS_SHOWN: usize = 16;

/// Why a buffer exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum BufferRole {
    /// An input of the model or guide.
    Data,
    /// A parameter, on its unconstrained scale.
    Parameter,
    /// The optimiser's moments and rates.
    Optimiser,
    /// Computed with the loss and kept until the gradient has used it.
    Saved,
    /// Any other intermediate, the gradients included.
    Scratch,
    /// What a sampler holds while it runs.
    Sampler,
    /// Draws that are kept, or their running summaries.
    Draws,
    /// The running totals of WAIC, or a block of rows for LOO.
    Criticism,
}

impl fmt::Display for BufferRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Data => "data",
            Self::Parameter => "parameter",
            Self::Optimiser => "optimiser",
            Self::Saved => "saved for adjoint",
            Self::Scratch => "scratch",
            Self::Sampler => "sampler",
            Self::Draws => "draws",
            Self::Criticism => "criticism",
        })
    }
}

/// One buffer of a [`MemoryReport`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferReport {
    /// The site, input or parameter that it serves; empty if it serves the whole fit.
    pub site: String,
    /// The line of the model or guide that caused it.
    pub location: Option<&'static Location<'static>>,
    /// Why it exists.
    pub role: BufferRole,
    /// Each dimension's name and the size that there is room for.
    pub dims: Vec<(String, usize)>,
    /// Its size, with padding.
    pub bytes: usize,
}

/// Where a fit's memory goes. It prints as a table of the largest buffers.
///
/// Intermediates that are never needed together share memory, so the peak is less than the sum of
/// the buffers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryReport {
    /// Every buffer, largest first.
    pub buffers: Vec<BufferReport>,
    /// The most that a step can need, at the largest sizes that the plan has room for, and even if it
    /// must give up a shortcut.
    pub peak_bytes: usize,
    /// The most that a step needs at the current sizes.
    pub in_use_bytes: usize,
    /// What the fit holds now; 0 in a forecast.
    pub reserved_bytes: usize,
    /// The dimensions that are taken in pieces to meet a budget, each with the length of a piece.
    pub pieces: Vec<(String, usize)>,
}

impl Plan {
    fn input_elements(&self, size: impl Fn(DimId) -> usize) -> usize {
        let len = |input| self.shapes.layout_with(&self.graph.input(input).order, &size).len;
        self.graph.input_ids().map(len).fold(0, usize::saturating_add)
    }

    /// The bytes of the inputs and the work together.
    pub fn peak_bytes(&self) -> usize {
        self.target
            .bytes(self.input_elements(|dim| self.shapes.capacity[dim]))
            .saturating_add(self.work_bytes())
    }

    /// For each region, the bytes of the live buffers that are saved for the adjoint, and of the others.
    pub fn live_bytes(&self) -> Vec<[usize; 2]> {
        let regions = self.regions().count();
        let mut changes = vec![[0usize; 2]; regions + 2];
        for Buffer { layout, life, saved, .. } in &self.buffers {
            let bytes = self.target.bytes(layout.len);
            let kind = usize::from(!saved);
            changes[life.0][kind] = changes[life.0][kind].wrapping_add(bytes);
            changes[life.1 + 1][kind] = changes[life.1 + 1][kind].wrapping_sub(bytes);
        }
        let running = changes.into_iter().scan([0usize; 2], |live, change| {
            *live = [0, 1].map(|kind| live[kind].wrapping_add(change[kind]));
            Some(*live)
        });
        running.take(regions).collect()
    }

    /// The report for a fit whose current sizes are `sizes`, or a forecast if there is no fit yet.
    pub fn report(&self, sizes: Option<&Sizes>) -> MemoryReport {
        let graph = &self.graph;
        let row =
            |node: NodeId, role: BufferRole, dims: Vec<(DimId, usize)>, len: usize| BufferReport {
                site: graph.origin_of(node).site.as_deref().unwrap_or_default().into(),
                location: graph.origin_of(node).location,
                role,
                dims: dims
                    .into_iter()
                    .map(|(dim, size)| (graph.dim_name(dim).into(), size))
                    .collect(),
                bytes: self.target.bytes(len),
            };
        let inputs = graph.input_ids().map(|id| graph.input(id)).map(|input| {
            let role = match input.role {
                Role::Data => BufferRole::Data,
                Role::Parameter => BufferRole::Parameter,
                Role::Optimiser | Role::Setting => BufferRole::Optimiser,
            };
            let dims = input.order.iter().map(|&dim| (dim, self.shapes.capacity[dim])).collect();
            BufferReport {
                site: input.name.to_string(),
                ..row(input.node, role, dims, self.shapes.layout(&input.order).len)
            }
        });
        let intermediates =
            self.buffers.iter().map(|Buffer { node, layout, extents, saved, .. }| {
                let role = if *saved { BufferRole::Saved } else { BufferRole::Scratch };
                row(*node, role, layout.dims().zip(extents.iter().copied()).collect(), layout.len)
            });
        let tiles = self.target.bytes(self.scratch_len.saturating_mul(self.threads));
        let partials = self.partials_len.saturating_mul(size_of::<f64>());
        let packed = self.target.bytes(self.packed_len);
        let shared =
            [("(tiles)", tiles), ("(partial sums)", partials), ("(matrix products)", packed)]
                .into_iter()
                .filter(|entry| entry.1 > 0)
                .map(|(site, bytes)| BufferReport {
                    site: site.into(),
                    location: None,
                    role: BufferRole::Scratch,
                    dims: Vec::new(),
                    bytes,
                });
        let mut buffers: Vec<BufferReport> = inputs.chain(intermediates).chain(shared).collect();
        buffers.sort_by_key(|buffer| (std::cmp::Reverse(buffer.bytes), buffer.role));

        let current = sizes.unwrap_or(&self.shapes.capacity);
        let live = self.largest_live_set(|buffer| {
            let dims: Vec<DimId> = buffer.layout.dims().collect();
            let room = &buffer.extents;
            let extent = |dim: DimId| {
                dims.iter()
                    .position(|&own| own == dim)
                    .map_or(1, |axis| room[axis])
                    .min(current[dim])
            };
            self.shapes.layout_with(&dims, extent).len
        });
        let elements = live.saturating_add(self.input_elements(|dim| current[dim]));
        MemoryReport {
            buffers,
            peak_bytes: self.peak_bytes(),
            in_use_bytes: self
                .target
                .bytes(elements)
                .saturating_add(tiles)
                .saturating_add(partials)
                .saturating_add(packed),
            reserved_bytes: sizes.map_or(0, |_| self.peak_bytes()),
            pieces: self
                .splits
                .iter()
                .map(|split| (graph.dim_name(split.dim).into(), split.piece))
                .collect(),
        }
    }
}

/// A buffer that lies outside any plan.
pub fn host_buffer(
    site: &str,
    role: BufferRole,
    dims: Vec<(String, usize)>,
    element_bytes: usize,
) -> BufferReport {
    let bytes = dims.iter().fold(element_bytes, |bytes, dim| bytes.saturating_mul(dim.1));
    BufferReport { site: site.into(), location: None, role, dims, bytes }
}

/// The bytes of `buffers` together.
pub fn total_bytes<'a>(buffers: impl IntoIterator<Item = &'a BufferReport>) -> usize {
    buffers.into_iter().map(|buffer| buffer.bytes).fold(0, usize::saturating_add)
}

/// `report` with more buffers, which raise its peak by `rise`.
pub fn with_buffers(
    mut report: MemoryReport,
    buffers: &[BufferReport],
    rise: usize,
) -> MemoryReport {
    report.buffers.extend_from_slice(buffers);
    report.buffers.sort_by_key(|buffer| (std::cmp::Reverse(buffer.bytes), buffer.role));
    report.peak_bytes = report.peak_bytes.saturating_add(rise);
    report.in_use_bytes = report.in_use_bytes.saturating_add(rise);
    report
}

impl MemoryReport {
    /// The bytes of all the buffers with one role.
    pub fn bytes(&self, role: BufferRole) -> usize {
        total_bytes(self.buffers.iter().filter(|buffer| buffer.role == role))
    }
}

/// The alternate form, `{:#}`, lists every buffer.
impl fmt::Display for MemoryReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, rest) = self.buffers.split_at(self.buffers.len().min(if f.alternate() {
            usize::MAX
        } else {
            ROWS_SHOWN
        }));
        let cells = |buffer: &BufferReport| {
            let source = buffer
                .location
                .map(|at| format!("{}:{}", at.file(), at.line()))
                .unwrap_or_default();
            [
                amount(buffer.bytes),
                buffer.site.clone(),
                buffer.role.to_string(),
                extents(&buffer.dims),
                source,
            ]
        };
        let left_out = (!rest.is_empty())
            .then(|| vec![amount(total_bytes(rest)), format!("in {} more buffers", rest.len())]);
        table(
            f,
            &[">bytes", "site", "role", "dimensions", "source"],
            shown.iter().map(|buffer| cells(buffer).into()).chain(left_out),
        )?;
        for (dim, piece) in &self.pieces {
            writeln!(f, "`{dim}` is taken {piece} at a time to meet the budget")?;
        }
        let [peak, in_use, reserved] =
            [self.peak_bytes, self.in_use_bytes, self.reserved_bytes].map(amount);
        write!(f, "peak {peak}; in use {in_use} of {reserved} reserved")
    }
}
