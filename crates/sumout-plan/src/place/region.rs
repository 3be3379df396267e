//! Lays out one region: its tiles, its partial results and its chunks.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use sumout_ir::{DimId, Dims, Op};

use super::Placer;
use super::forward::Forwarding;
use crate::pack::{Claim, pack};
use crate::recompute::cost;
use crate::tasks::{Piece, TaskId};
use crate::tiling::{Demand, PRODUCT_BLOCK, PRODUCT_CHUNK_WORK, PRODUCT_ROWS, WIDEST_PANEL};
use crate::{Instruction, LANES, LOOKUP_ROWS, Layout, Place, Region, Split, View, Work};

/// A region that is being laid out.
pub(super) struct Site<'a> {
    pub placer: &'a Placer<'a>,
    pub path: &'a [usize],
    pub dim: Option<DimId>,
    slab: Option<Split>,
    pub members: &'a [TaskId],
}

impl Site<'_> {
    /// The most positions of `dim` that an instruction sees at once.
    fn extent(&self, dim: DimId) -> usize {
        self.placer
            .extent(self.path, dim)
            .min(self.slab.filter(|slab| slab.dim == dim).map_or(usize::MAX, |slab| slab.piece))
    }

    /// Whether nothing outside the region needs `task`, which is a member.
    pub fn is_local(&self, task: TaskId) -> bool {
        self.placer.tasks[task].overwrites.is_none() && !self.placer.buffer_of.contains_key(&task)
    }

    pub fn unstepped(&self, dims: &Dims) -> Dims {
        self.placer.unstepped(self.path, dims)
    }

    fn rows(&self, dims: &Dims) -> usize {
        self.unstepped(dims)
            .without(self.dim.as_slice())
            .iter()
            .fold(1, |rows, &dim| rows.saturating_mul(self.extent(dim).max(1)))
    }

    /// The values that live in tiles, each with its first row, and the rows that they take together.
    fn tile_rows(&self, forwarding: &Forwarding) -> (Vec<(TaskId, usize)>, usize) {
        let tasks = self.placer.tasks;
        let mut lives = FxHashMap::<TaskId, (usize, usize)>::default();
        for (turn, &task) in self.members.iter().enumerate() {
            tasks[task].args.iter().chain([&task]).for_each(|&value| {
                lives.entry(forwarding.holder(value)).or_insert((turn, turn)).1 = turn
            });
        }
        let local = || {
            self.members.iter().copied().filter(|&task| {
                self.is_local(task)
                    && !forwarding.is_read_in_place(task)
                    && !forwarding.targets.contains_key(&task)
            })
        };
        let (first_rows, rows) = pack(
            &local()
                .map(|task| (lives[&task], self.rows(&tasks[task].dims)))
                .collect::<Vec<Claim>>(),
        );
        (local().zip(first_rows).collect(), rows)
    }

    /// How `task` lays out its partial results, if it has any.
    fn partial(&self, task: TaskId) -> Option<Layout> {
        let tasks = self.placer.tasks;
        let dims = self.unstepped(&self.placer.tasks[task].dims);
        let is_kept = tasks.shapes.innermost(&dims) == self.dim
            && self
                .dim
                .into_iter()
                .chain(self.slab.map(|slab| slab.dim))
                .all(|dim| tasks.keeps(task, dim));
        let extent = |own: DimId| {
            if tasks.keeps(task, own) { self.extent(own) } else { tasks.shapes.capacity[own] }
        };
        let is_plain = tasks.op(task).is_some()
            && tasks[task].work != Work::Product
            && tasks[task].overwrites.is_none();
        (self.placer.target.is_fused() && is_plain && !is_kept).then(|| {
            self.side_by_side(task).unwrap_or_else(|| tasks.shapes.padded(&dims, extent, 1, true))
        })
    }

    /// For a scatter of short vectors, a layout in which each adds to neighbouring cells.
    fn side_by_side(&self, task: TaskId) -> Option<Layout> {
        let tasks = self.placer.tasks;
        let Some(Op::Scatter { into, .. }) = tasks.op(task) else { return None };
        let (&[into], &[short]) = (&into[..], &self.unstepped(&tasks[task].dims).without(into)[..])
        else {
            return None;
        };
        let len = tasks.graph.fixed_size(short)?;
        let is_whole = self.extent(short) == len
            && Some(short) != self.dim
            && self.slab.is_none_or(|slab| slab.dim != short);
        let shares_index = !tasks[tasks[task].args[1]].dims.has(short);
        (is_whole && shares_index && len >= LOOKUP_ROWS && self.placer.target.hardware().is_none())
            .then(|| Layout {
                axes: [(into, len), (short, 1)].into_iter().collect(),
                len: tasks.shapes.capacity[into].max(1).saturating_mul(len),
            })
    }

    /// The steps of the recurrence that the region is all of, if no position of it needs another.
    fn persistent_steps(&self, has_partials: bool) -> Option<usize> {
        let tasks = self.placer.tasks;
        let (&last, outer) = self.path.split_last()?;
        let dim = self.dim?;
        let written: FxHashSet<TaskId> =
            self.members.iter().map(|&task| self.placer.owner(task)).collect();
        let strays = |&task: &TaskId| {
            tasks[task]
                .args
                .iter()
                .enumerate()
                .any(|(slot, arg)| written.contains(arg) && tasks.looks_up(task, slot, dim))
        };
        let info = &self.placer.loops[last];
        (info.piece == Piece::Step
            && info.span.1 - info.span.0 == 1
            && !has_partials
            && !self.members.iter().any(strays))
        .then(|| self.placer.extent(outer, info.dim))
    }

    /// How `task` sees its argument `slot`.
    fn argument(&self, task: TaskId, slot: usize, tiles: &FxHashMap<TaskId, View>) -> View {
        let placer = self.placer;
        let tasks = self.placer.tasks;
        let value = self.placer.tasks[task].args[slot];
        let view = tiles.get(&value).cloned().unwrap_or_else(|| {
            placer.view(value, self.path, |dim| tasks.looks_up(task, slot, dim))
        });
        if let Some(&Op::Rename { from, to }) = tasks.op(task) {
            placer.renamed(view, from, to, self.path)
        } else {
            view
        }
    }

    fn instruction(
        &self,
        task: TaskId,
        partial: Option<(usize, Layout)>,
        tiles: &FxHashMap<TaskId, View>,
    ) -> Instruction {
        let tasks = self.placer.tasks;
        let out = tiles
            .get(&task)
            .cloned()
            .unwrap_or_else(|| self.placer.view(task, self.path, |dim| !tasks.keeps(task, dim)));
        let args =
            (0..tasks[task].args.len()).map(|slot| self.argument(task, slot, tiles)).collect();
        Instruction {
            node: tasks[task].node,
            work: tasks[task].work,
            loop_dims: self.unstepped(&tasks.loop_dims(task)),
            out,
            partial,
            args,
        }
    }

    /// The region, the scratch that it needs, and how many chunks it can have.
    fn fused(&self) -> (Region, usize, usize) {
        let placer = self.placer;
        let tasks = self.placer.tasks;
        let forwarding = self.forwarding();
        let (local, scratch_rows) = self.tile_rows(&forwarding);
        let mut partials_len: usize = 0;
        let mut place = |layout: Layout| {
            let end = partials_len.saturating_add(layout.len);
            (std::mem::replace(&mut partials_len, end), layout)
        };
        let partials: Vec<Option<(usize, Layout)>> =
            self.members.iter().map(|&task| self.partial(task).map(&mut place)).collect();
        // Threads write the partial results of neighbouring chunks, which must not share a cache line.
        let partials_len = partials_len.saturating_add(7) / 8 * 8;

        let positions = self.dim.map_or(1, |dim| self.extent(dim));
        let steps = self.persistent_steps(partials_len > 0);
        let slabs = self
            .slab
            .map(|slab| (placer.extent(self.path, slab.dim).div_ceil(slab.piece), slab.piece));
        let work = self
            .members
            .iter()
            .map(|&task| self.rows(&tasks.loop_dims(task)).saturating_mul(cost(tasks.op(task))))
            .fold(0, usize::saturating_add);
        let work = work.saturating_mul(steps.or(slabs.map(|slabs| slabs.0)).unwrap_or(1));
        let demand = Demand {
            positions,
            scratch_bytes: placer.target.bytes(scratch_rows),
            work,
            partials: partials_len,
        };
        // Two threads must not add to one row of an input.
        let adds_in_place = self
            .members
            .iter()
            .any(|&task| tasks[task].overwrites.is_some() && tasks.op(task).is_some());
        let (tile, chunk, chunks) = match (
            slabs,
            slabs.map_or_else(|| demand.choose(), |slabs| demand.choose_in_slabs(slabs.0)),
        ) {
            (Some((slabs, piece)), (tile, share)) => (tile, share * piece, slabs.div_ceil(share)),
            (None, (tile, _)) if adds_in_place => {
                (tile, positions.max(1).next_multiple_of(tile), 1)
            }
            (None, (tile, chunk)) => (tile, chunk, positions.div_ceil(chunk)),
        };

        let tile_view = |(task, first_row): (TaskId, usize)| {
            let layout = tasks.shapes.padded(
                &self.unstepped(&tasks[task].dims),
                |own| if Some(own) == self.dim { tile } else { self.extent(own) },
                if placer.target.is_fused() { LANES } else { 1 },
                false,
            );
            (
                task,
                View {
                    place: Place::Tile(first_row.saturating_mul(tile)),
                    start: 0,
                    ty: tasks.graph[tasks[task].node].ty,
                    layout,
                    windows: SmallVec::new(),
                },
            )
        };
        let mut tiles: FxHashMap<TaskId, View> = local.into_iter().map(tile_view).collect();
        tiles.extend(
            forwarding
                .targets
                .iter()
                .map(|(&value, &copy)| (value, placer.view(copy, self.path, |_| false))),
        );
        let mut instructions = Vec::new();
        for (&task, partial) in self.members.iter().zip(partials) {
            if forwarding.is_read_in_place(task) {
                tiles.insert(task, self.in_place(task, self.argument(task, 0, &tiles)));
            } else if tasks[task].args.first().and_then(|value| forwarding.targets.get(value))
                != Some(&task)
            {
                instructions.push(self.instruction(task, partial, &tiles));
            }
        }
        let region = Region {
            dim: self.dim,
            tile,
            chunk,
            slab: self.slab,
            persistent: steps.map(|_| if adds_in_place { chunk } else { demand.shortest_chunk() }),
            partials_len,
            instructions,
            ..Region::default()
        };
        (region, scratch_rows.saturating_mul(tile), chunks.max(1))
    }

    /// Like [`Site::fused`], for a matrix product.
    fn product(&self) -> (Region, usize, usize) {
        let placer = self.placer;
        let task = self.members[0];
        let mut instruction = self.instruction(task, None, &FxHashMap::default());
        let mut factors = [0, 1].map(|slot| placer.tasks[task].args[slot]);
        let lacking = |view: &View| -> Dims {
            instruction
                .loop_dims
                .iter()
                .copied()
                .filter(|&dim| view.layout.stride(dim) == 0)
                .collect()
        };
        let mut columns = lacking(&instruction.args[0]);
        let terms = self.rows(&lacking(&instruction.out));
        let rows = lacking(&instruction.args[1]);
        let kept = instruction.loop_dims.without(&lacking(&instruction.out));
        let batch = kept.without(&rows).without(&columns);
        if placer.tasks.shapes.innermost(&kept).is_some_and(|dim| rows.has(dim)) {
            instruction.args.swap(0, 1);
            columns = rows;
            factors = [factors[1], factors[0]];
        }
        let inner = placer.tasks.shapes.innermost(&columns).expect("a product has columns");
        let width = self
            .extent(inner)
            .div_ceil(WIDEST_PANEL)
            .saturating_mul(WIDEST_PANEL)
            .saturating_mul(self.rows(&columns.without(&[inner])));
        let right = &placer.tasks[factors[1]];
        let is_outside =
            placer.usages[factors[1].0].as_ref().is_none_or(|usage| usage.depth < self.path.len());
        let stays = |info: &super::LoopInfo| {
            info.piece == Piece::Step
                && !right.dims.has(info.dim)
                && right.overwritten_by.is_none()
                && (is_outside || placer.tasks.is_leaf(factors[1]))
        };
        let packed = self.path.last().filter(|&&last| stays(&placer.loops[last])).map(|_| {
            (
                placer.packed_len,
                width.saturating_mul(terms.saturating_add(1)).saturating_mul(self.rows(&batch)),
            )
        });
        let scratch = PRODUCT_ROWS * PRODUCT_BLOCK
            + if packed.is_some() {
                0
            } else {
                width.min(PRODUCT_BLOCK) * terms.min(PRODUCT_BLOCK)
            };
        let chunks = (self.rows(&instruction.loop_dims) / PRODUCT_CHUNK_WORK).max(1);
        (
            Region {
                tile: 1,
                chunk: 1,
                packed,
                instructions: vec![instruction],
                ..Region::default()
            },
            scratch,
            chunks,
        )
    }
}

impl Placer<'_> {
    pub(super) fn region(
        &mut self,
        at: usize,
        dim: Option<DimId>,
        slab: Option<Split>,
        members: &[TaskId],
    ) -> Region {
        let site = Site { placer: self, path: &self.paths[at], dim, slab, members };
        let (region, scratch_len, chunks) = if self.tasks[members[0]].work == Work::Product {
            site.product()
        } else {
            site.fused()
        };
        self.scratch_len = self.scratch_len.max(scratch_len);
        self.partials_len = self.partials_len.max(region.partials_len.saturating_mul(chunks));
        self.packed_len =
            self.packed_len.saturating_add(region.packed.map_or(0, |packed| packed.1));
        self.most_chunks = self.most_chunks.max(chunks);
        Region { releases: self.releases.remove(&at).unwrap_or_default(), ..region }
    }
}
