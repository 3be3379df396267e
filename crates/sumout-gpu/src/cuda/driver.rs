//! One executor's stream on a card, with its allocations and transfers.

use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdeviceptr, CUresult, CUstream};
use cudarc::driver::{DriverError, result};
use rustc_hash::FxHashMap;
use sumout_plan::{LoadError, PlanId};
use sumout_ssa::Program;

use super::card::{Card, Function, cause};
use super::queue::Queue;
use super::replay::Replays;
use crate::driver::{Arguments, Driver, MOST_READ_BYTES, Outcome};
use crate::emit::Span;

/// Steps wait for each other until they come to this many launches, and then go as one series.
const SHORTEST_SERIES: usize = 32;
/// A longer step goes in parts, so that the queue and its graphs stay small.
const LONGEST_SERIES: usize = 4096;
/// A kernel's parameters take at most 4 KiB, and half of that is left for its arguments.
const MOST_BINDINGS: usize = 256;

struct Allocation {
    address: CUdeviceptr,
    bytes: usize,
}

pub struct Cuda {
    card: &'static Card,
    stream: CUstream,
    /// The host memory that reads pass through.
    pinned: *mut c_void,
    cell_bytes: usize,
    allocations: FxHashMap<usize, Allocation>,
    queue: Queue,
    /// The phase with which the queue starts. When that comes again, a step has ended.
    first_phase: Option<(PlanId, usize)>,
    replays: Replays,
}

// SAFETY: the driver's handles belong to the card's context, which each call binds to its thread.
unsafe impl Send for Cuda {}

impl Cuda {
    pub fn new(card: &'static Card, cell_bytes: usize) -> Outcome<Self> {
        card.bind()?;
        let mut driver: Self = Self {
            card,
            pinned: std::ptr::null_mut(),
            stream: result::stream::create(result::stream::StreamKind::NonBlocking)
                .map_err(cause)?,
            cell_bytes,
            allocations: FxHashMap::default(),
            queue: Queue::default(),
            first_phase: None,
            replays: Replays::default(),
        };
        // SAFETY: no byte of it is read before a copy has written that.
        driver.pinned = unsafe { result::malloc_host(MOST_READ_BYTES, 0) }.map_err(cause)?;
        Ok(driver)
    }

    fn address(&self, span: Span) -> CUdeviceptr {
        let allocation: &Allocation = &self.allocations[&span.allocation];
        assert!(
            (span.start + span.len) * self.cell_bytes <= allocation.bytes,
            "{span:?} lies outside"
        );
        allocation.address + (span.start * self.cell_bytes) as u64
    }

    /// Gives the driver what is queued, and leaves the card bound to this thread.
    fn flush(&mut self) -> Outcome {
        self.first_phase = None;
        let mut outcome: Outcome = self.card.bind();
        if outcome.is_ok() && !self.queue.shapes.is_empty() {
            // SAFETY: memory and kernels go only after `settle`.
            outcome = unsafe { self.replays.launch(&self.queue, self.stream) }.map_err(cause);
        }
        self.queue.clear();
        outcome
    }

    fn wait(&self) -> Outcome {
        // SAFETY: the stream lives as long as this does.
        unsafe { result::stream::synchronize(self.stream) }.map_err(cause)
    }

    /// Ends all work, and forgets all that refers to memory or to kernels.
    fn settle(&mut self) -> Outcome {
        let flushed: Outcome = self.flush();
        let finished: Outcome = self.wait();
        self.replays.clear();
        flushed.and(finished)
    }
}

impl Driver for Cuda {
    type Kernel = Arc<Function>;

    fn most_bindings(&self) -> usize {
        MOST_BINDINGS
    }

    fn allocate(&mut self, allocation: usize, bytes: usize) -> Result<(), LoadError> {
        self.card.bind().map_err(LoadError::Unsupported)?;
        // SAFETY: the memory stays on the card, where any bits are a valid cell.
        let address: CUdeviceptr = match unsafe { result::malloc_sync(bytes.max(1)) } {
            Ok(address) => address,
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                return Err(LoadError::OutOfMemory { bytes });
            }
            Err(error) => return Err(LoadError::Unsupported(cause(error))),
        };
        self.allocations.insert(allocation, Allocation { address, bytes });
        Ok(())
    }

    fn free(&mut self, allocation: usize) -> Outcome {
        let settled: Outcome = self.settle();
        let Some(Allocation { address, .. }) = self.allocations.remove(&allocation) else {
            return settled;
        };
        // SAFETY: no launch is left that could use it.
        settled.and(unsafe { result::free_sync(address) }.map_err(cause))
    }

    fn compile(&mut self, programs: Vec<Program>) -> Outcome<Vec<Arc<Function>>> {
        self.card.functions(programs)
    }

    fn begin_phase(&mut self, plan: PlanId, phase: usize) -> Outcome {
        let is_repeated: bool = self.first_phase == Some((plan, phase));
        if is_repeated && self.queue.shapes.len() >= SHORTEST_SERIES {
            self.flush()?;
        }
        // A phase that runs once, as that of the data does, must not stay first.
        if self.queue.shapes.is_empty() || self.first_phase.is_none_or(|first| first.1 == 0) {
            self.first_phase = Some((plan, phase));
        }
        Ok(())
    }

    fn launch(
        &mut self,
        kernel: &Arc<Function>,
        bindings: &[usize],
        groups: usize,
        arguments: Arguments,
    ) -> Outcome {
        let addresses = bindings.iter().map(|allocation| self.allocations[allocation].address);
        self.queue.push(kernel, addresses, groups, arguments);
        if self.queue.shapes.len() == LONGEST_SERIES {
            self.flush()?;
        }
        Ok(())
    }

    fn upload(&mut self, span: Span, bytes: &[u8]) -> Outcome {
        assert_eq!(bytes.len(), span.len * self.cell_bytes);
        self.flush()?;
        // SAFETY: the span is allocated and as long as the bytes. Those are not pinned, and the
        // driver stages such memory before it returns, since the caller may free it then.
        unsafe { result::memcpy_htod_async(self.address(span), bytes, self.stream) }.map_err(cause)
    }

    /// Copies into ordinary memory would each wait, so they go into pinned memory.
    fn download(&mut self, spans: &[Span], bytes: &mut Vec<u8>) -> Outcome {
        self.flush()?;
        let mut len: usize = 0;
        let mut queued: Outcome = Ok(());
        for &span in spans {
            let own: usize = span.len * self.cell_bytes;
            assert!(len + own <= MOST_READ_BYTES);
            // SAFETY: the span is allocated, and the pinned memory has room for it. Nothing touches
            // that before the wait below.
            let status: CUresult = unsafe {
                let target: *mut c_void = self.pinned.byte_add(len);
                sys::cuMemcpyDtoHAsync_v2(target, self.address(span), own, self.stream)
            };
            queued = queued.and(status.result().map_err(cause));
            len += own;
        }
        queued.and(self.wait())?;
        // SAFETY: the copies have ended, and have written so many bytes.
        bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(self.pinned.cast(), len) });
        Ok(())
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // Nobody is left to see a result, or to hear of an error.
        self.queue.clear();
        let _ = self.settle();
        for allocation in Vec::from_iter(self.allocations.keys().copied()) {
            let _ = self.free(allocation);
        }
        if !self.pinned.is_null() {
            // SAFETY: no copy is left that could write it.
            let _ = unsafe { result::free_host(self.pinned) };
        }
        // SAFETY: the stream is idle, and nothing uses it after this.
        let _ = unsafe { result::stream::destroy(self.stream) };
    }
}
