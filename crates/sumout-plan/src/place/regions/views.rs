//! How a value in a buffer or an input looks from inside some loops.

use sumout_ir::{DimId, Op};

use crate::place::buffers::Buffers;
use crate::place::nest::Nest;
use crate::plan::{Layout, Place, View, Window};
use crate::tasks::{TaskId, Tasks};

#[derive(Clone, Copy)]
pub(super) struct Views<'a> {
    pub tasks: &'a Tasks<'a>,
    pub nest: &'a Nest<'a>,
    pub buffers: &'a Buffers,
}

impl Views<'_> {
    /// `value` as seen from inside `path`; `is_whole(dim)` says where no loop may narrow it.
    pub fn view(&self, value: TaskId, path: &[usize], is_whole: impl Fn(DimId) -> bool) -> View {
        let tasks = self.tasks;
        let owner = tasks.owner(value);
        let ty = tasks.graph[tasks[value].node].ty;
        let mut crossed = path;
        let mut view = match tasks.op(owner) {
            Some(Op::Const(bits)) => {
                View::whole(Place::Const(f64::from_bits(*bits)), ty, Layout::default())
            }
            Some(Op::Input(input)) => {
                View::whole(Place::Input(*input), ty, self.nest.shapes.layout(tasks.dims(owner)))
            }
            _ => {
                let stored =
                    self.buffers.stored(owner).expect("what leaves its region has a buffer");
                crossed = &path[stored.depth..];
                let layout = self.buffers.list[stored.buffer].layout.clone();
                View::whole(Place::Buffer(stored.buffer), ty, layout)
            }
        };
        for &loop_id in crossed {
            let window = self.window(loop_id);
            if view.layout.stride(window.dim) == 0 || is_whole(window.dim) {
                continue;
            }
            if tasks[owner].per_piece() == Some(window.dim) {
                view.windows.push(Window { advance: 1, per_piece: true, ..window });
            } else {
                view.windows.push(window);
            }
        }
        view
    }

    /// `view`, which is whole along `from`, as if it had `to` instead.
    pub fn renamed(&self, mut view: View, from: DimId, to: DimId, path: &[usize]) -> View {
        for (dim, _) in &mut view.layout.axes {
            if *dim == from {
                *dim = to;
            }
        }
        let windows = path.iter().map(|&loop_id| self.window(loop_id));
        view.windows.extend(windows.filter(|window| window.dim == to));
        view
    }

    /// The window that moves by one piece at each turn of a loop.
    fn window(&self, loop_id: usize) -> Window {
        let around = &self.nest.loops[loop_id];
        Window { loop_id, dim: around.dim, advance: around.piece.positions(), per_piece: false }
    }
}
