//! What a program may use.

use sumout_ir::Precision;
use sumout_model::Result;
use sumout_plan::{Executor, Target};

use crate::device::Device;
use crate::doubts::Doubt;

/// More threads than this would find no work.
const MOST_THREADS: usize = 64;

/// How and within what a program runs.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    /// Where it runs.
    pub device: Device,
    /// The type of its numbers.
    pub precision: Precision,
    /// Whether the user has chosen that.
    pub is_precision_chosen: bool,
    /// The most threads; 0 for one on each core.
    pub threads: usize,
    /// The most bytes to hold.
    pub budget: Option<usize>,
    /// Sizes to make room for at the start, by the names of their dimensions.
    pub capacities: Vec<(String, usize)>,
    /// The pieces that a resumed fit took, which it keeps if they fit.
    pub pieces: Option<Vec<(String, usize)>>,
    /// What a resumed fit had learnt of each kind of shortcut.
    pub doubts: Vec<Doubt>,
}

impl Resources {
    /// The defaults, with numbers of this type.
    pub fn in_precision(precision: Precision) -> Self {
        Self { precision, ..Self::default() }
    }

    /// Whether steps are sent off without waiting for those before.
    pub fn queues_steps(&self) -> bool {
        matches!(self.device, Device::Cuda(_) | Device::Wgpu)
    }

    /// The same, without what was chosen for the sizes of one data set.
    pub fn for_other_data(&self) -> Self {
        Self { capacities: Vec::new(), pieces: None, doubts: Vec::new(), ..self.clone() }
    }

    /// How many threads to use.
    pub fn thread_count(&self) -> usize {
        let asked = match self.threads {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            threads => threads,
        };
        asked.min(MOST_THREADS)
    }

    /// What is left of the budget once `held` bytes are taken; without one, no limit.
    pub fn spare(&self, held: usize) -> usize {
        self.budget.map_or(usize::MAX, |budget| budget.saturating_sub(held))
    }

    /// What to plan for. It opens the device to find out.
    pub fn target(&self) -> Result<Target> {
        Ok(self.executor()?.target())
    }

    pub(crate) fn executor(&self) -> Result<Box<dyn Executor>> {
        self.device.open(self.precision, self.thread_count())
    }
}
