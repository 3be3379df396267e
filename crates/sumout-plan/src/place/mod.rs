//! Gives every value of a schedule its place, shape and lifetime.

mod forward;
mod region;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Dims, Op};

use crate::pack::pack_in_pools;
use crate::tasks::{Item, Piece, TaskId, Tasks};
use crate::{Buffer, Layout, Loop, Place, Step, Target, View, Window};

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
    pub packed_len: usize,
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
            packed_len: 0,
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
        let owner = self.owner(value);
        let path = &self.paths[region];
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
        let tasks = self.tasks;
        let end = self.paths.len();
        for task in (0..tasks.len()).map(TaskId) {
            let is_output = tasks[task].output
                || tasks[task].overwritten_by.is_some_and(|update| tasks[update].output);
            let Some(mut usage) = self.usages[task.0].clone().filter(|_| !tasks.is_leaf(task))
            else {
                continue;
            };
            if is_output {
                usage.life.1 = end;
                usage.depth = 0;
                self.usages[task.0] = Some(usage.clone());
            } else if usage.life.0 == usage.life.1 && self.target.is_fused() {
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
        let tasks = self.tasks;
        let owner = self.owner(value);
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
        View { place, start: 0, ty: tasks.graph[tasks[value].node].ty, layout, windows }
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
            Item::Region { dim, slab, tasks } => {
                self.cursor.0 += 1;
                Step::Region(self.region(self.cursor.0 - 1, *dim, *slab, tasks))
            }
        };
        items.iter().map(step).collect()
    }
}
