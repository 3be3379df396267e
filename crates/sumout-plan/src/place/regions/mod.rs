//! Turns each region's tasks into instructions on views, and chooses its tiles and chunks.
//!
//! ```text
//! region [rows]: e = Exp(x); total = Sum(e)  =>  region [rows], tile 1024, chunk 16384
//!                                                  tile 0 = Exp(x)
//!                                                  buffer 0 = Sum(tile 0), by partial result 0
//! ```

mod call;
mod context;
mod forward;
mod fused;
mod matrix;
mod partials;
mod product;
mod tiling;
mod views;

use std::sync::Arc;

use context::{Context, Needs};
use sumout_ir::Time;
use sumout_ir::external::Call;
use views::Views;

use super::buffers::Buffers;
use super::nest::Nest;
use crate::plan::{Grouping, Loop, Outputs, Packer, Region, Step, Target, Work};
use crate::tasks::{Item, TaskId, Tasks};

/// The finished steps.
pub(crate) struct LaidOut {
    pub phases: Vec<Vec<Step>>,
    pub outputs: Outputs,
    /// Of all regions together.
    pub needs: Needs,
    pub calls: Vec<Arc<Call>>,
}

pub(crate) fn lay_out(
    tasks: &Tasks,
    nest: &Nest,
    buffers: &Buffers,
    target: &Target,
    grouping: Option<&Grouping>,
    outputs: &[TaskId],
) -> LaidOut {
    let views = Views { tasks, nest, buffers };
    let mut releases: Vec<Vec<usize>> = vec![Vec::new(); nest.regions.len()];
    for (number, buffer) in buffers.list.iter().enumerate() {
        if let Some(released) = releases.get_mut(buffer.life.last) {
            released.push(number);
        }
    }

    let mut assembly = Assembly {
        views,
        target,
        grouping,
        releases,
        packer: Packer::default(),
        needs: Needs::NONE,
        calls: Vec::new(),
        region_count: 0,
        loop_count: 0,
    };
    let mut phases: Vec<Vec<Step>> = Vec::new();
    for items in nest.phases {
        phases.push(assembly.steps(items));
    }
    assembly.packer.finish();
    let outputs = Outputs::new(outputs.iter().map(|&task| views.view(task, &[], |_| true)));
    LaidOut { phases, outputs, needs: assembly.needs, calls: assembly.calls }
}

/// Lays the regions out in running order, inside their loops.
struct Assembly<'a> {
    views: Views<'a>,
    target: &'a Target,
    grouping: Option<&'a Grouping>,
    /// For each region, the buffers whose last use it is.
    releases: Vec<Vec<usize>>,
    packer: Packer,
    needs: Needs,
    calls: Vec<Arc<Call>>,
    region_count: usize,
    loop_count: usize,
}

impl Assembly<'_> {
    fn next_region(&mut self) -> Region {
        let number = self.region_count;
        self.region_count += 1;
        let context = Context::new(self.views, self.target, &self.views.nest.regions[number]);
        let (region, needs) = match self.views.tasks[context.members[0]].work {
            _ if self.views.tasks.is_external(context.members[0]) => call::lay_out(&context),
            Work::Product if matrix::is_one(&context) => {
                matrix::lay_out(&context, &mut self.packer)
            }
            Work::Product => product::lay_out(&context, self.needs.packed_len, &mut self.packer),
            _ => fused::lay_out(&context, self.grouping, &mut self.packer),
        };
        self.needs = self.needs.and(needs);
        self.calls.extend(region.call.clone());
        Region { releases: std::mem::take(&mut self.releases[number]), ..region }
    }

    fn steps(&mut self, items: &[Item]) -> Vec<Step> {
        let mut steps: Vec<Step> = Vec::with_capacity(items.len());
        for item in items {
            let step = match item {
                Item::Region(_) => Step::Region(self.next_region()),
                Item::Loop { time, piece, body } => {
                    let id = self.loop_count;
                    self.loop_count += 1;
                    let body = self.steps(body);
                    let piece = piece.positions();
                    let Time { dim, backwards } = *time;
                    Step::Loop(Loop { id, dim, piece, backwards, shared: None, body })
                }
            };
            steps.push(step);
        }
        steps
    }
}
