//! Where the outputs of a loaded plan lie.

use sumout_ir::Ty;
use sumout_plan::{Layout, Place, Plan};

/// One output, as its reader sees it.
pub struct Output<'a> {
    pub place: Place,
    /// Its start in its block.
    pub start: usize,
    pub ty: Ty,
    pub layout: &'a Layout,
}

/// A model written in a loop has many outputs in few layouts, so neighbours share theirs.
pub struct Outputs {
    entries: Vec<Entry>,
    layouts: Vec<Layout>,
}

struct Entry {
    place: Place,
    start: usize,
    ty: Ty,
    layout: u32,
}

impl Outputs {
    pub fn new(plan: &Plan) -> Self {
        let mut entries = Vec::with_capacity(plan.outputs.len());
        let mut layouts: Vec<Layout> = Vec::new();
        for view in plan.outputs.stream() {
            // Readers use the strides alone.
            if layouts.last().is_none_or(|last| last.axes != view.layout.axes) {
                layouts.push(view.layout.clone());
            }
            let start = if let Place::Buffer(buffer) = view.place {
                plan.buffers[buffer].offset
            } else {
                0
            };
            let layout = layouts.len() as u32 - 1;
            entries.push(Entry { place: view.place, start, ty: view.ty, layout });
        }
        Self { entries, layouts }
    }

    pub fn get(&self, output: usize) -> Output<'_> {
        let Entry { place, start, ty, layout } = self.entries[output];
        Output { place, start, ty, layout: &self.layouts[layout as usize] }
    }
}
