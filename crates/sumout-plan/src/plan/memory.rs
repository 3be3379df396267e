//! How much memory a plan takes, and for what.

use sumout_ir::{DimId, Input, InputId, NodeId, Role, Sizes};

use super::definition::Plan;
use super::steps::Buffer;
use crate::pack::{Claim, largest_live_set};
use crate::report::{BufferReport, BufferRole, MemoryReport, sort_largest_first, total_bytes};

impl Plan {
    /// The bytes of the arena, and of the other memory that regions share.
    pub fn work_bytes(&self) -> usize {
        let shared = self.shared_bytes().into_iter().map(|(_, bytes)| bytes);
        let of_calls = self.call_memory().into_iter().map(|own| own.bytes());
        shared.chain(of_calls).fold(self.target.bytes(self.arena_len), usize::saturating_add)
    }

    /// The bytes of all threads' scratch.
    pub fn tile_bytes(&self) -> usize {
        self.target.bytes(self.scratch_len.saturating_mul(self.threads))
    }

    /// The bytes of the inputs, the work and the program's description together.
    pub fn peak_bytes(&self) -> usize {
        self.input_bytes(&self.shapes.capacity)
            .saturating_add(self.work_bytes())
            .saturating_add(self.shapes.description_bytes)
    }

    /// The most elements that are live at once, when each buffer takes `len(buffer)`.
    pub fn largest_live_set(&self, len: impl Fn(&Buffer) -> usize) -> usize {
        let claim = |buffer: &Buffer| Claim { life: buffer.life, len: len(buffer) };
        largest_live_set(self.buffers.iter().map(claim))
    }

    /// For each region, the bytes of the live buffers that are saved for the adjoint, and of the
    /// others.
    pub fn live_bytes(&self) -> Vec<[usize; 2]> {
        let regions = self.regions().count();
        // First the change at each region, which wraps round where it is a fall.
        let mut live: Vec<[usize; 2]> = vec![[0; 2]; regions + 2];
        for buffer in &self.buffers {
            let bytes = self.target.bytes(buffer.layout.len);
            let kind = usize::from(!buffer.saved);
            let life = buffer.life;
            live[life.first][kind] = live[life.first][kind].wrapping_add(bytes);
            live[life.last + 1][kind] = live[life.last + 1][kind].wrapping_sub(bytes);
        }
        live.truncate(regions);
        for at in 1..regions {
            live[at] = [0, 1].map(|kind| live[at - 1][kind].wrapping_add(live[at][kind]));
        }
        live
    }

    /// The report for a fit whose current sizes are `sizes`, or a forecast if there is no fit yet.
    pub fn report(&self, sizes: Option<&Sizes>) -> MemoryReport {
        let shared = self.shared_rows();
        let current = sizes.unwrap_or(&self.shapes.capacity);
        let live = self.largest_live_set(|buffer| self.len_at(buffer, current));
        let in_use_bytes = self
            .input_bytes(current)
            .saturating_add(self.target.bytes(live))
            .saturating_add(total_bytes(&shared));

        let most_rows = self.graph.input_ids().count() + self.buffers.len() + shared.len();
        let mut buffers: Vec<BufferReport> = Vec::with_capacity(most_rows);
        let inputs = self.graph.input_ids().filter(|&id| !self.shapes.is_vacant(id));
        buffers.extend(inputs.map(|id| self.input_row(self.graph.input(id))));
        buffers.extend(self.buffers.iter().map(|buffer| self.buffer_row(buffer)));
        buffers.extend(shared);
        sort_largest_first(&mut buffers);

        let peak_bytes = self.peak_bytes();
        MemoryReport {
            buffers,
            peak_bytes,
            in_use_bytes,
            reserved_bytes: if sizes.is_some() { peak_bytes } else { 0 },
            code_bytes: 0,
            round_trips: self.round_trips(),
            pieces: self.named(self.splits.iter().map(|split| (split.dim, split.piece))),
        }
    }

    fn input_bytes(&self, sizes: &Sizes) -> usize {
        let len = |input: InputId| {
            self.shapes.layout_with(self.shapes.room_dims(&self.graph, input), |dim| sizes[dim]).len
        };
        self.target.bytes(self.graph.input_ids().map(len).fold(0, usize::saturating_add))
    }

    /// The name and the bytes of each block of memory that regions share, besides the arena.
    fn shared_bytes(&self) -> [(&'static str, usize); 5] {
        let groups: Option<usize> =
            self.grouping.as_ref().map(|own| self.shapes.capacity[own.groups]);
        [
            ("(tiles)", self.tile_bytes()),
            ("(partial sums)", self.partials_len.saturating_mul(size_of::<f64>())),
            ("(matrix products)", self.target.bytes(self.packed_len)),
            ("(lookup tables)", self.target.bytes(self.tables_len)),
            ("(sorted rows)", groups.map_or(0, |groups| (groups + 1) * size_of::<u32>())),
        ]
    }

    /// The elements that `buffer` would take if it had room for `sizes` and no more.
    fn len_at(&self, buffer: &Buffer, sizes: &Sizes) -> usize {
        let dims: Vec<DimId> = buffer.layout.dims().collect();
        let extent = |dim: DimId| {
            let axis = dims.iter().position(|&own| own == dim).expect("it is one of `dims`");
            buffer.extents[axis].min(sizes[dim])
        };
        self.shapes.layout_with(&dims, extent).len
    }

    fn named(&self, sizes: impl Iterator<Item = (DimId, usize)>) -> Vec<(String, usize)> {
        sizes.map(|(dim, size)| (self.graph.dim_name(dim).into(), size)).collect()
    }

    fn row(
        &self,
        node: NodeId,
        role: BufferRole,
        extents: impl Iterator<Item = (DimId, usize)>,
        len: usize,
    ) -> BufferReport {
        let origin = self.graph.origin_of(node);
        BufferReport {
            site: origin.site.as_deref().unwrap_or_default().into(),
            location: origin.location,
            role,
            dims: self.named(extents),
            bytes: self.target.bytes(len),
        }
    }

    fn input_row(&self, input: &Input) -> BufferReport {
        let role = match input.role {
            Role::Data => BufferRole::Data,
            Role::Parameter => BufferRole::Parameter,
            Role::Optimiser | Role::Setting => BufferRole::Optimiser,
        };
        let extents = input.order.iter().map(|&dim| (dim, self.shapes.capacity[dim]));
        let row = self.row(input.node, role, extents, self.shapes.layout(&input.order).len);
        BufferReport { site: input.name.to_string(), ..row }
    }

    fn buffer_row(&self, buffer: &Buffer) -> BufferReport {
        let role = if buffer.saved { BufferRole::Saved } else { BufferRole::Scratch };
        let extents = buffer.layout.dims().zip(buffer.extents.iter().copied());
        self.row(buffer.node, role, extents, buffer.layout.len)
    }

    fn shared_rows(&self) -> Vec<BufferReport> {
        let row = |site: &str, role: BufferRole, bytes: usize| BufferReport {
            site: site.into(),
            location: None,
            role,
            dims: Vec::new(),
            bytes,
        };
        let scratch =
            self.shared_bytes().map(|(site, bytes)| row(site, BufferRole::Scratch, bytes));
        let program = row("(graph and plans)", BufferRole::Program, self.shapes.description_bytes);
        let of_calls = self.call_memory().into_iter().map(|own| BufferReport {
            location: own.origin().location,
            ..row(
                own.origin().site.as_deref().unwrap_or_default(),
                BufferRole::External,
                own.bytes(),
            )
        });
        scratch.into_iter().chain(of_calls).chain([program]).filter(|row| row.bytes > 0).collect()
    }
}
