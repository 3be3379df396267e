//! A driver that also serves a screen resets the card if a launch takes about two seconds. So a
//! long kernel is launched for some of its workgroups at a time, and a loop for some of its steps.

use super::context::Context;
use super::launch::{Kernel, cost_of};
use crate::driver::LONGEST_AXIS;

/// How a kernel is cut into launches.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub groups: usize,
    /// The most of them in one launch.
    pub at_once: usize,
    /// How long that takes; for a loop, one step.
    pub time: usize,
    /// The most steps in one launch.
    pub most_steps: usize,
}

impl Cut {
    pub fn launches(&self) -> usize {
        self.groups.div_ceil(self.at_once)
    }
}

impl Context<'_> {
    pub fn cut(&self, kernel: &Kernel) -> Cut {
        let groups: usize = kernel.groups();
        let context: Context = Context { width: kernel.width(self.width), ..self.clone() };
        // Workgroups are cut evenly, so the slowest job sets the pace.
        let jobs = || kernel.stages().iter().flatten();
        let cost = match kernel {
            Kernel::Concurrent(_) => jobs().map(|job| job.cost).max_by_key(|own| own.operations),
            Kernel::Serial(_) | Kernel::Persistent(_) => Some(cost_of(jobs())),
        };
        let time = |groups: usize| context.time(cost.unwrap_or_default(), groups).max(1);
        let limit: usize = self.hardware.longest_launch;
        let mut at_once: usize = groups.max(1);
        while time(at_once) > limit.max(time(1)) {
            // A second axis would round the workgroups up, into those of the next launch.
            at_once = at_once.div_ceil(2).min(LONGEST_AXIS);
        }
        Cut { groups, at_once, time: time(at_once), most_steps: (limit / time(at_once)).max(1) }
    }
}
