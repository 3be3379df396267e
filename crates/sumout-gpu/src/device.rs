//! One executor's share of a device: its stream, its allocations, and all transfers.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use cubecl::prelude::{ArrayArg, ComputeClient, CubeCount, KernelLauncher, Runtime, TensorBinding};
use cubecl::server::Handle;
use cubecl::stream_id::StreamId;
use cubecl::{MemoryAllocationMode, future};
use cubek_matmul::definition::{MatmulElems, MatmulGlobalElems};
use cubek_matmul::launch::Strategy;
use cubek_std::InputBinding;
use sumout_plan::{Activity, LoadError};
use sumout_ssa::{Argument, Kind};

use crate::emit::{self, Span};
use crate::schedule::ALIGNMENT;
use crate::translate::{Kernel, Types};
use crate::workgroup::WIDTH;

/// The most workgroups along one axis of a launch.
const LONGEST_GRID: usize = 1 << 15;

/// Streams have their own memory pools and are never closed, so their numbers are used again.
static STREAMS_IN_USE: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

/// Whether the device could allocate this many bytes now. CubeCL panics where it cannot.
pub type HasRoom = Box<dyn Fn(usize) -> bool + Send>;

pub struct Device<R: Runtime> {
    client: ComputeClient<R>,
    stream: u64,
    has_room: HasRoom,
    /// The bytes of a cell.
    width: usize,
    allocations: Vec<Option<Handle>>,
    copy: Kernel,
    activity: Cell<Activity>,
    /// The first thing that went wrong, after which no result can be trusted.
    pub fault: OnceCell<String>,
}

impl<R: Runtime> Device<R> {
    pub fn new(mut client: ComputeClient<R>, has_room: HasRoom, width: usize) -> Self {
        let mut in_use = STREAMS_IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        let stream =
            (0..u64::MAX).rfind(|stream| !in_use.contains(stream)).expect("some number is free");
        in_use.insert(stream);
        // SAFETY: only this executor uses the stream, from one thread at a time, and it shares no
        // handle with another. Persistent pages have exactly the size that is asked for.
        unsafe {
            client.set_stream(StreamId { value: stream });
            client.allocation_mode(MemoryAllocationMode::Persistent);
        }
        Self {
            client,
            stream,
            has_room,
            width,
            allocations: Vec::new(),
            copy: Kernel::new(emit::copy(width == 8)),
            activity: Cell::default(),
            fault: OnceCell::new(),
        }
    }

    pub fn most_bindings(&self) -> usize {
        self.client.properties().hardware.max_bindings as usize
    }

    pub fn activity(&self) -> Activity {
        self.activity.get()
    }

    pub fn count(&self, change: impl FnOnce(&mut Activity)) {
        let mut activity = self.activity.get();
        change(&mut activity);
        self.activity.set(activity);
    }

    /// Records an error as the fault, unless there is one already.
    fn checked<T>(&self, outcome: Result<T, impl std::fmt::Display>) -> Option<T> {
        if let Err(cause) = &outcome {
            self.fault.get_or_init(|| cause.to_string());
        }
        outcome.ok()
    }

    /// The bytes that its pool has handed out, and those that it holds.
    pub fn pool(&self) -> Option<[usize; 2]> {
        self.checked(self.client.memory_usage())
            .map(|usage| [usage.bytes_in_use, usage.bytes_reserved].map(|bytes| bytes as usize))
    }

    pub fn allocate(&mut self, len: usize) -> Result<usize, LoadError> {
        let bytes = len.saturating_mul(self.width);
        if !(self.has_room)(bytes) {
            return Err(LoadError::OutOfMemory { bytes });
        }
        let free =
            self.allocations.iter().position(Option::is_none).unwrap_or(self.allocations.len());
        self.allocations.resize(self.allocations.len().max(free + 1), None);
        self.allocations[free] = Some(self.client.empty(bytes));
        Ok(free)
    }

    fn wait(&self) {
        self.count(|activity| activity.waits += 1);
        self.checked(future::block_on(self.client.sync()));
    }

    /// Gives an allocation back to the driver.
    pub fn free(&mut self, allocation: usize) {
        self.allocations[allocation] = None;
        self.wait();
        self.client.memory_cleanup();
    }

    pub fn allocation_len(&self, allocation: usize) -> usize {
        self.allocations[allocation]
            .as_ref()
            .map_or(0, |handle| handle.size() as usize / self.width)
    }

    fn handle(&self, Span { allocation, start, len }: Span) -> Handle {
        let after = self
            .allocation_len(allocation)
            .checked_sub(start + len)
            .expect("a span lies inside its allocation");
        self.allocations[allocation]
            .clone()
            .expect("it is allocated")
            .offset_start((start * self.width) as u64)
            .offset_end((after * self.width) as u64)
    }

    fn launch_on(
        &self,
        kernel: &Kernel,
        handles: impl Iterator<Item = Handle>,
        groups: usize,
        argument: impl Fn(Argument) -> f64,
    ) {
        let program = &kernel.program;
        let mut launcher = KernelLauncher::<R>::new(Kernel::settings());
        for (handle, &is_atomic) in handles.zip(&program.bindings) {
            let len = handle.size_in_used() as usize / self.width;
            // SAFETY: that is the handle's length.
            let array = unsafe { ArrayArg::from_raw_parts(handle, len) };
            launcher.register_array(array, program.binding_type(is_atomic));
        }
        for &(name, kind) in &program.arguments {
            match (kind, program.is_f64) {
                (Kind::Float, true) => launcher.register_scalar(argument(name)),
                (Kind::Float, false) => launcher.register_scalar(argument(name) as f32),
                _ => launcher.register_scalar(argument(name) as u32),
            }
        }
        self.count(|activity| activity.launches += 1);
        let grid = CubeCount::Static(
            groups.min(LONGEST_GRID) as u32,
            groups.div_ceil(LONGEST_GRID) as u32,
            1,
        );
        // SAFETY: a kernel stays inside its bindings while sizes are within capacity, which the
        // executor checks, since it clamps every index that it reads from memory. All its loops
        // end.
        unsafe { launcher.launch_unchecked(grid, kernel.clone(), &self.client) }
    }

    pub fn launch(
        &self,
        kernel: &Kernel,
        bindings: &[Span],
        groups: usize,
        argument: impl Fn(Argument) -> f64,
    ) {
        self.launch_on(kernel, bindings.iter().map(|&span| self.handle(span)), groups, argument);
    }

    /// Multiplies batches of dense matrices with Burn's routine for plain arithmetic. Its routines
    /// for tensor cores would round the factors to 10 bits.
    pub fn multiply(&self, operands: [(Span, [usize; 3]); 3]) {
        let number = self.copy.program.ty(Kind::Float).storage_type();
        // SAFETY: each span has as many cells as its shape.
        let [left, right, out] = operands.map(|(span, shape)| unsafe {
            TensorBinding::<R>::from_raw_parts(
                self.handle(span),
                [shape[1] * shape[2], shape[2], 1].into(),
                shape.into(),
            )
        });
        let mut types =
            MatmulElems::from_globals(&MatmulGlobalElems { lhs: number, rhs: number, out: number });
        let left = InputBinding::new(left, number);
        let right = InputBinding::new(right, number);
        self.count(|activity| activity.launches += 1);
        self.checked(cubek_matmul::launch::launch_ref(
            &Strategy::SimpleUnit(Default::default()),
            &self.client,
            left,
            right,
            out,
            &mut types,
        ));
    }

    /// CubeCL writes only to new buffers, so the cells pass through one. It always has
    /// `staging_len` cells, and so is always the same page of the pool.
    pub fn upload(&self, span: Span, bytes: &[u8], staging_len: usize) {
        for (number, part) in bytes.chunks(staging_len * self.width).enumerate() {
            let start = span.start + number * staging_len;
            let len = part.len() / self.width;
            let mut staged = part.to_vec();
            staged.resize(staging_len * self.width, 0);
            let lead = start % ALIGNMENT;
            let handles = [
                self.client.create_from_slice(&staged),
                self.handle(Span { start: start - lead, len: lead + len, ..span }),
            ];
            self.count(|activity| activity.bytes_to_device += staged.len() as u64);
            self.launch_on(&self.copy, handles.into_iter(), len.div_ceil(WIDTH), |end| {
                (lead + if end == Argument::Range(0) { 0 } else { len }) as f64
            });
        }
    }

    /// Waits for all work so far. After a fault, the bytes are those of NaN.
    pub fn download(&self, span: Span) -> Vec<u8> {
        self.count(|activity| {
            activity.waits += 1;
            activity.bytes_from_device += (span.len * self.width) as u64;
        });
        if self.checked(self.client.flush()).is_some()
            && let Some(bytes) = self.checked(self.client.read_one(self.handle(span)))
            && self.fault.get().is_none()
        {
            return bytes.to_vec();
        }
        vec![u8::MAX; span.len * self.width]
    }
}

impl<R: Runtime> Drop for Device<R> {
    fn drop(&mut self) {
        self.allocations.clear();
        self.wait();
        self.client.memory_cleanup();
        // This also hands the request over before another executor can take the stream.
        self.wait();
        STREAMS_IN_USE.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.stream);
    }
}
