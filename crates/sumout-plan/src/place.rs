//! Gives every value of a schedule its place, shape and lifetime.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sumout_ir::{DimId, Dims, Op};

use crate::pack::{Claim, pack, pack_in_pools};
use crate::recompute::cost;
use crate::tasks::{Item, Piece, TaskId, Tasks};
use crate::tiling::{self, Demand, PRODUCT_BLOCK, PRODUCT_CHUNK_WORK};
use crate::{Buffer, Instruction, Layout, Loop, Place, Region, Step, Target, View, Window, Work};

struct LoopInfo {
    dim: DimId,
    piece: Piece,
    /// The first region inside it and the first after it.
    span: (usize, usize),
}

/// Where in the schedule a value is touched.
#[derive(Clone)]
struct Usage {
    life: (usize, usize),
    /// How many loops enclose all of it.
    depth: usize,
    by_adjoint: bool,
}

pub(crate) struct Placer<'a> {
    tasks: &'a Tasks<'a>,
    target: &'a Target,
    loops: Vec<LoopInfo>,
    /// The loops around each region, outermost first.
    paths: Vec<Vec<usize>>,
    usages: Vec<Option<Usage>>,
    buffer_of: FxHashMap<TaskId, usize>,
    releases: FxHashMap<usize, Vec<usize>>,
    cursor: (usize, usize),
    pub buffers: Vec<Buffer>,
    pub arena_len: usize,
    pub scratch_len: usize,
    pub partials_len: usize,
    pub most_chunks: usize,
    pub library_bytes: usize,
}

impl<'a> Placer<'a> {
    /// Lays out the buffers of `phases`, which [`Placer::steps`] must then be given in order.
    pub fn new(tasks: &'a Tasks<'a>, target: &'a Target, phases: &[Vec<Item>]) -> Self {
        let mut this = Self {
            tasks,
            target,
            loops: Vec::new(),
            paths: Vec::new(),
            usages: vec![None; tasks.len()],
            buffer_of: FxHashMap::default(),
            releases: FxHashMap::default(),
            cursor: (0, 0),
            buffers: Vec::new(),
            arena_len: 0,
            scratch_len: 0,
            partials_len: 0,
            most_chunks: 1,
            library_bytes: 0,
        };
        phases.iter().for_each(|items| this.survey(items, &mut Vec::new()));
        this.make_buffers();
        this.pack_buffers();
        this
    }

    pub fn loop_count(&self) -> usize {
        self.loops.len()
    }

    /// The task whose place `task` writes to.
    fn owner(&self, task: TaskId) -> TaskId {
        self.tasks[task].overwrites.unwrap_or(task)
    }

    fn survey(&mut self, items: &[Item], path: &mut Vec<usize>) {
        for item in items {
            let here = self.paths.len();
            match item {
                Item::Loop { time, piece, body } => {
                    let id = self.loops.len();
                    self.loops.push(LoopInfo { dim: time.dim, piece: *piece, span: (here, here) });
                    path.push(id);
                    self.survey(body, path);
                    path.pop();
                    self.loops[id].span.1 = self.paths.len();
                }
                Item::Region { tasks, .. } => {
                    self.paths.push(path.clone());
                    for &task in tasks {
                        let adjoint = self.tasks.graph.origin_of(self.tasks[task].node).adjoint;
                        self.tasks[task]
                            .args
                            .iter()
                            .chain([&task])
                            .for_each(|&value| self.touch(value, here, adjoint));
                    }
                }
            }
        }
    }

    fn touch(&mut self, value: TaskId, region: usize, adjoint: bool) {
        let (owner, path) = (self.owner(value), &self.paths[region]);
        let usage = self.usages[owner.0].get_or_insert(Usage {
            life: (region, region),
            depth: path.len(),
            by_adjoint: false,
        });
        let common = path.iter().zip(&self.paths[usage.life.0]).take_while(|(a, b)| a == b).count();
        *usage = Usage {
            life: (usage.life.0, region),
            depth: usage.depth.min(common),
            by_adjoint: usage.by_adjoint || adjoint,
        };
    }

    fn make_buffers(&mut self) {
        let (tasks, end) = (self.tasks, self.paths.len());
        for task in (0..tasks.len()).map(TaskId) {
            let is_output = tasks[task].output
                || tasks[task].overwritten_by.is_some_and(|update| tasks[update].output);
            let Some(mut usage) = self.usages[task.0].clone().filter(|_| !tasks.is_leaf(task))
            else {
                continue;
            };
            if is_output {
                (usage.life.1, usage.depth) = (end, 0);
                self.usages[task.0] = Some(usage.clone());
            } else if usage.life.0 == usage.life.1 && self.target.tiled {
                continue;
            }
            // A value that crosses a loop's boundary lives for the whole of that loop.
            let crossed =
                |region: usize| Some(self.loops[*self.paths.get(region)?.get(usage.depth)?].span);
            let first = crossed(usage.life.0).map_or(usage.life.0, |span| span.0);
            let last = crossed(usage.life.1).map_or(usage.life.1, |span| span.1 - 1);
            let node = tasks[task].node;
            let path = &self.paths[usage.life.0];
            let around = &path[..usage.depth];
            let extent = |dim: DimId| match path
                .get(usage.depth..)
                .filter(|_| tasks[task].per_piece == Some(dim))
            {
                Some(inner) => self.extent(around, dim).div_ceil(self.extent(inner, dim).max(1)),
                None if !tasks.keeps(task, dim) => tasks.shapes.capacity[dim],
                None => self.extent(around, dim),
            };
            let layout =
                tasks.shapes.layout_with(&self.unstepped(around, &tasks[task].dims), extent);
            let extents = layout.dims().map(extent).collect();
            let saved = usage.by_adjoint && !tasks.graph.origin_of(node).adjoint;
            // A release inside a loop must wait for its last turn, so it goes to the region after.
            let release = if crossed(usage.life.1).is_some() { last + 1 } else { last };
            let last = if release == last { last } else { release.min(end) };
            self.releases.entry(release).or_default().push(self.buffers.len());
            self.buffer_of.insert(task, self.buffers.len());
            self.buffers.push(Buffer {
                node,
                layout,
                extents,
                life: (first, last),
                offset: 0,
                saved,
            });
        }
    }

    fn pack_buffers(&mut self) {
        let (offsets, len) = pack_in_pools(
            &self.buffers.iter().map(|buffer| (buffer.life, buffer.layout.len)).collect::<Vec<_>>(),
        );
        self.buffers.iter_mut().zip(offsets).for_each(|(buffer, offset)| buffer.offset = offset);
        self.arena_len = len;
    }

    /// The most positions of `dim` that are in view inside the loops of `path`.
    fn extent(&self, path: &[usize], dim: DimId) -> usize {
        let pieces =
            path.iter().filter(|&&id| self.loops[id].dim == dim).map(|&id| self.piece_len(id));
        pieces.fold(self.tasks.shapes.capacity[dim], usize::min)
    }

    fn piece_len(&self, id: usize) -> usize {
        match self.loops[id].piece {
            Piece::Step => 1,
            Piece::Stretch(len) => len,
        }
    }

    fn unstepped(&self, path: &[usize], dims: &Dims) -> Dims {
        let stepped =
            path.iter().map(|&id| &self.loops[id]).filter(|info| info.piece == Piece::Step);
        dims.without(&stepped.map(|info| info.dim).collect::<Dims>())
    }

    /// `value` as seen from inside `path`; `whole(dim)` says where no loop may narrow it.
    pub fn view(&self, value: TaskId, path: &[usize], whole: impl Fn(DimId) -> bool) -> View {
        let (tasks, owner) = (self.tasks, self.owner(value));
        let (place, layout, depth) = match tasks.op(owner) {
            Some(Op::Const(bits)) => (Place::Const(f64::from_bits(*bits)), Layout::default(), 0),
            Some(Op::Input(input)) => {
                (Place::Input(*input), tasks.shapes.layout(&tasks[owner].dims), 0)
            }
            _ => {
                let buffer = self.buffer_of[&owner];
                let depth = self.usages[owner.0].as_ref().map_or(0, |usage| usage.depth);
                (Place::Buffer(buffer), self.buffers[buffer].layout.clone(), depth)
            }
        };
        let window = |&loop_id: &usize| {
            let dim = self.loops[loop_id].dim;
            let per_piece = tasks[owner].per_piece == Some(dim);
            let advance = if per_piece { 1 } else { self.piece_len(loop_id) };
            (layout.stride(dim) > 0 && !whole(dim)).then_some(Window {
                loop_id,
                dim,
                advance,
                per_piece,
            })
        };
        let windows = path[depth..].iter().filter_map(window).collect();
        View { place, ty: tasks.graph[tasks[value].node].ty, layout, windows }
    }

    /// `view`, which is whole along `from`, as if it had `to` instead.
    fn renamed(&self, mut view: View, from: DimId, to: DimId, path: &[usize]) -> View {
        view.layout.axes.iter_mut().filter(|axis| axis.0 == from).for_each(|axis| axis.0 = to);
        let loops = path.iter().copied().filter(|&id| self.loops[id].dim == to);
        view.windows.extend(loops.map(|loop_id| Window {
            loop_id,
            dim: to,
            advance: self.piece_len(loop_id),
            per_piece: false,
        }));
        view
    }

    /// The finished form of the next phase.
    pub fn steps(&mut self, items: &[Item]) -> Vec<Step> {
        let step = |item: &Item| match item {
            Item::Loop { time, body, .. } => {
                let id = self.cursor.1;
                self.cursor.1 += 1;
                let piece = self.piece_len(id);
                Step::Loop(Loop {
                    id,
                    dim: time.dim,
                    piece,
                    backwards: time.backwards,
                    body: self.steps(body),
                })
            }
            Item::Region { dim, tasks } => {
                self.cursor.0 += 1;
                Step::Region(self.region(self.cursor.0 - 1, *dim, tasks))
            }
        };
        items.iter().map(step).collect()
    }

    fn region(&mut self, at: usize, dim: Option<DimId>, members: &[TaskId]) -> Region {
        let (tasks, path) = (self.tasks, self.paths[at].clone());
        let across = |dims: &Dims| self.unstepped(&path, dims).without(dim.as_slice());
        let rows = |dims: &Dims| {
            across(dims)
                .iter()
                .fold(1, |rows: usize, &dim| rows.saturating_mul(self.extent(&path, dim).max(1)))
        };

        let in_tile =
            |task: &TaskId| tasks[*task].overwrites.is_none() && !self.buffer_of.contains_key(task);
        let local: Vec<TaskId> = members.iter().copied().filter(in_tile).collect();
        let mut lives: FxHashMap<TaskId, (usize, usize)> = FxHashMap::default();
        for (turn, &task) in members.iter().enumerate() {
            tasks[task]
                .args
                .iter()
                .chain([&task])
                .for_each(|&value| lives.entry(value).or_insert((turn, turn)).1 = turn);
        }
        let claims: Vec<Claim> =
            local.iter().map(|task| (lives[task], rows(&tasks[*task].dims))).collect();
        let (first_rows, scratch_rows) = pack(&claims);

        let mut partials_len: usize = 0;
        let mut partial = |task: TaskId| {
            let kept = tasks.shapes.innermost(&self.unstepped(&path, &tasks[task].dims)) == dim
                && dim.is_none_or(|dim| tasks.keeps(task, dim));
            (self.target.tiled
                && tasks.op(task).is_some()
                && !kept
                && tasks[task].work != Work::Product
                && tasks[task].overwrites.is_none())
            .then(|| {
                let start = partials_len;
                let extent =
                    |own: DimId| self.extent(if tasks.keeps(task, own) { &path } else { &[] }, own);
                let layout =
                    tasks.shapes.padded(&self.unstepped(&path, &tasks[task].dims), extent, 1);
                partials_len = start.saturating_add(layout.len);
                (start, layout)
            })
        };
        let partials: Vec<_> = members.iter().map(|&task| partial(task)).collect();
        // Threads write the partial results of neighbouring chunks, which must not share a cache line.
        let partials_len = partials_len.saturating_add(7) / 8 * 8;

        let positions = dim.map_or(1, |dim| self.extent(&path, dim));
        let work = members
            .iter()
            .map(|&task| rows(&tasks.loop_dims(task)).saturating_mul(cost(tasks.op(task))));
        let (tile, chunk) = tiling::choose(Demand {
            positions,
            scratch_bytes: self.target.bytes(scratch_rows),
            work: work.fold(0, usize::saturating_add),
            partials: partials_len,
        });

        // Two threads must not add to one row of an input.
        let adds_in_place = members
            .iter()
            .any(|&task| tasks[task].overwrites.is_some() && tasks.op(task).is_some());
        let chunk = if adds_in_place { positions.max(1).next_multiple_of(tile) } else { chunk };

        let tile_view = |(&task, first_row): (&TaskId, usize)| {
            let dims = self.unstepped(&path, &tasks[task].dims);
            let layout = tasks.shapes.layout_with(&dims, |own| {
                if Some(own) == dim { tile } else { self.extent(&path, own) }
            });
            let (place, ty) =
                (Place::Tile(first_row.saturating_mul(tile)), tasks.graph[tasks[task].node].ty);
            (task, View { place, ty, layout, windows: SmallVec::new() })
        };
        let tiles: FxHashMap<TaskId, View> = local.iter().zip(first_rows).map(tile_view).collect();
        let view = |value: TaskId, whole: &dyn Fn(DimId) -> bool| {
            tiles.get(&value).cloned().unwrap_or_else(|| self.view(value, &path, whole))
        };
        let arg_view = |task: TaskId, slot: usize| {
            let view = view(tasks[task].args[slot], &|dim| tasks.looks_up(task, slot, dim));
            match tasks.op(task) {
                Some(&Op::Rename { from, to }) => self.renamed(view, from, to, &path),
                _ => view,
            }
        };
        let instruction = |(&task, partial): (&TaskId, _)| Instruction {
            node: tasks[task].node,
            work: tasks[task].work,
            loop_dims: self.unstepped(&path, &tasks.loop_dims(task)),
            out: view(task, &|dim| !tasks.keeps(task, dim)),
            partial,
            args: (0..tasks[task].args.len()).map(|slot| arg_view(task, slot)).collect(),
        };
        let instructions = members.iter().zip(partials).map(instruction).collect();

        let mut chunks = positions.div_ceil(chunk).max(1);
        if tasks[members[0]].work == Work::Product {
            // No block of a factor is larger than the two longest sides allow.
            let mut sides: Vec<usize> = across(&tasks.loop_dims(members[0]))
                .iter()
                .map(|&dim| self.extent(&path, dim).min(PRODUCT_BLOCK))
                .collect();
            sides.sort_unstable();
            let block: usize = sides.iter().rev().take(2).product();
            chunks = (rows(&tasks.loop_dims(members[0])) / PRODUCT_CHUNK_WORK).max(1);
            self.scratch_len = self.scratch_len.max(4 * block);
            self.library_bytes =
                self.library_bytes.max(self.target.library_slab + self.target.bytes(2 * block));
        }
        self.scratch_len = self.scratch_len.max(scratch_rows.saturating_mul(tile));
        self.partials_len = self.partials_len.max(partials_len.saturating_mul(chunks));
        self.most_chunks = self.most_chunks.max(chunks);
        Region {
            dim,
            tile,
            chunk,
            partials_len,
            instructions,
            releases: self.releases.remove(&at).unwrap_or_default(),
        }
    }
}
