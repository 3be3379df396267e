//! What a program may use.

use sumout_cpu::SharedInputs;
use sumout_ir::{Graph, Precision};
use sumout_model::{ErrorKind, Ranks, Result, new_error};
use sumout_plan::text::amount;
use sumout_plan::{BufferReport, Executor, MemoryReport, Target, total_bytes, with_buffers};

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
    /// Set if all that run with these resources have the same data, of which they hold one copy.
    pub shared_data: Option<SharedInputs>,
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
        Self {
            capacities: Vec::new(),
            pieces: None,
            doubts: Vec::new(),
            shared_data: None,
            ..self.clone()
        }
    }

    /// Lets all that run `graph` with these resources share its data, if the device can.
    pub fn share_data(&mut self, graph: &Graph) {
        let is_cpu: bool = matches!(self.device, Device::Cpu | Device::Interpreter);
        self.shared_data = is_cpu.then(|| SharedInputs::new(graph, self.precision));
    }

    /// How many threads to use.
    pub fn thread_count(&self) -> usize {
        let asked = match self.threads {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            threads => threads,
        };
        asked.min(MOST_THREADS)
    }

    /// Ranks on one machine take one thread each, unless the user has chosen otherwise.
    pub fn leave_cores_to(&mut self, ranks: &Ranks) {
        if self.threads == 0 && ranks.place().has_neighbours {
            self.threads = 1;
        }
    }

    /// Takes `buffers` on the host out of the budget, unless that is a GPU's.
    pub fn set_aside(&mut self, buffers: &[BufferReport]) -> Result<()> {
        let bytes: usize = self.counted_bytes(buffers);
        if let Some(all) = self.budget.filter(|&all| bytes > all) {
            let message: String = format!(
                "it needs {}, but the budget is {}; allow more, or use smaller batches",
                amount(bytes),
                amount(all)
            );
            return new_error(ErrorKind::TooLarge, message).site(&buffers[0].site).fail();
        }
        self.budget = self.budget.map(|all| all - bytes);
        Ok(())
    }

    /// `report` with `buffers` that the host holds beside the plan.
    pub fn beside(&self, report: MemoryReport, buffers: &[BufferReport]) -> MemoryReport {
        if buffers.is_empty() {
            return report;
        }
        let bytes: usize = self.counted_bytes(buffers);
        let is_forecast: bool = report.reserved_bytes == 0;
        let mut both: MemoryReport = with_buffers(report, buffers, bytes);
        both.reserved_bytes += if is_forecast { 0 } else { bytes };
        both
    }

    fn counted_bytes(&self, on_host: &[BufferReport]) -> usize {
        if self.queues_steps() { 0 } else { total_bytes(on_host) }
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
        self.device.open(self.precision, self.thread_count(), self.shared_data.clone())
    }
}
