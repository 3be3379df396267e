//! Turns each region's tasks into instructions on views, and chooses its tiles and chunks.
//!
//! ```text
//! region [rows]: e = Exp(x); total = Sum(e)  =>  region [rows], tile 1024, chunk 16384
//!                                                  tile 0 = Exp(x)
//!                                                  buffer 0 = Sum(tile 0), by partial result 0
//! ```

mod context;
mod forward;
mod fused;
mod partials;
mod product;
mod tiling;
mod views;

use context::{Context, Needs};
use views::Views;

use super::buffers::Buffers;
use super::nest::Nest;
use crate::plan::{Loop, Packer, Region, Step, Target, View, Work};
use crate::tasks::{Item, TaskId, Tasks};

/// The finished steps.
pub(crate) struct LaidOut {
    pub phases: Vec<Vec<Step>>,
    pub outputs: Vec<View>,
    /// Of all regions together.
    pub needs: Needs,
}

pub(crate) fn lay_out(
    tasks: &Tasks,
    nest: &Nest,
    buffers: &Buffers,
    target: &Target,
    outputs: &[TaskId],
) -> LaidOut {
    let views = Views { tasks, nest, buffers };
    let mut needs = Needs::NONE;
    let mut packer = Packer::default();
    let mut regions: Vec<Region> = Vec::with_capacity(nest.regions.len());
    for nested in &nest.regions {
        let context = Context::new(views, target, nested);
        let (region, own_needs) = match tasks[context.members[0]].work {
            Work::Product => product::lay_out(&context, needs.packed_len, &mut packer),
            _ => fused::lay_out(&context, &mut packer),
        };
        regions.push(region);
        needs = needs.and(own_needs);
    }
    for (number, buffer) in buffers.list.iter().enumerate() {
        if let Some(region) = regions.get_mut(buffer.life.last) {
            region.releases.push(number);
        }
    }

    let mut assembly = Assembly { regions: regions.into_iter(), loop_count: 0 };
    let mut phases: Vec<Vec<Step>> = Vec::new();
    for items in nest.phases {
        phases.push(assembly.steps(items));
    }
    let outputs = outputs.iter().map(|&task| views.view(task, &[], |_| true)).collect();
    LaidOut { phases, outputs, needs }
}

/// Puts the finished regions back inside their loops.
struct Assembly {
    regions: std::vec::IntoIter<Region>,
    loop_count: usize,
}

impl Assembly {
    fn steps(&mut self, items: &[Item]) -> Vec<Step> {
        let mut steps: Vec<Step> = Vec::with_capacity(items.len());
        for item in items {
            let step = match item {
                Item::Region(_) => Step::Region(self.regions.next().expect("each was laid out")),
                Item::Loop { time, piece, body } => {
                    let id = self.loop_count;
                    self.loop_count += 1;
                    let body = self.steps(body);
                    let piece = piece.positions();
                    Step::Loop(Loop { id, dim: time.dim, piece, backwards: time.backwards, body })
                }
            };
            steps.push(step);
        }
        steps
    }
}
