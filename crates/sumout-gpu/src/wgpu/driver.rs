//! One executor's stream in CubeCL's runtime, with its allocations and transfers.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use cubecl::prelude::{ArrayArg, ComputeClient, CubeCount, KernelLauncher, Runtime};
use cubecl::server::Handle;
use cubecl::stream_id::StreamId;
use cubecl::wgpu::WgpuRuntime;
use cubecl::{MemoryAllocationMode, future};
use rustc_hash::FxHashMap;
use sumout_plan::LoadError;
use sumout_ssa::{Argument, Kind, Program};

use super::adapter::Adapter;
use crate::driver::{Arguments, Driver, Outcome, grid};
use crate::emit::Span;
use crate::schedule::ALIGNMENT;
use crate::translate::{Kernel, Types};

const CELL_BYTES: usize = size_of::<f32>();

/// Streams have their own memory pools and are never closed, so their numbers are used again.
static STREAMS_IN_USE: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

pub struct Wgpu {
    adapter: &'static Adapter,
    client: ComputeClient<WgpuRuntime>,
    stream: u64,
    allocations: FxHashMap<usize, Handle>,
    copy: Kernel,
}

impl Wgpu {
    pub fn new(adapter: &'static Adapter) -> Self {
        let mut client: ComputeClient<WgpuRuntime> = WgpuRuntime::client(&adapter.device);
        let mut in_use = STREAMS_IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        let stream: u64 =
            (0..u64::MAX).rfind(|stream| !in_use.contains(stream)).expect("some number is free");
        in_use.insert(stream);
        // SAFETY: only this executor uses the stream, from one thread at a time, and it shares no
        // handle with another. Persistent pages have exactly the size that is asked for.
        unsafe {
            client.set_stream(StreamId { value: stream });
            client.allocation_mode(MemoryAllocationMode::Persistent);
        }
        let copy: Kernel = Kernel::new(super::copy::program());
        Self { adapter, client, stream, allocations: FxHashMap::default(), copy }
    }

    /// The most cells that CubeCL binds at once.
    pub fn page_len(&self) -> usize {
        self.client.properties().memory.max_page_size as usize / CELL_BYTES
    }

    fn wait(&self) -> Outcome {
        future::block_on(self.client.sync()).map_err(|cause| cause.to_string())
    }

    /// Hands freed memory back. CubeCL only queues that, so this waits for it too.
    fn clean_up(&self) -> Outcome {
        let finished: Outcome = self.wait();
        self.client.memory_cleanup();
        finished.and(self.wait())
    }

    fn handle(&self, Span { allocation, start, len }: Span) -> Handle {
        let whole: Handle = self.allocations[&allocation].clone();
        let after: usize = (whole.size() as usize / CELL_BYTES)
            .checked_sub(start + len)
            .expect("a span lies inside its allocation");
        whole.offset_start((start * CELL_BYTES) as u64).offset_end((after * CELL_BYTES) as u64)
    }

    fn launch_on(
        &self,
        kernel: &Kernel,
        handles: impl Iterator<Item = Handle>,
        groups: usize,
        arguments: Arguments,
    ) {
        let program: &Program = &kernel.program;
        let mut launcher: KernelLauncher<WgpuRuntime> = KernelLauncher::new(kernel.settings());
        for (handle, &access) in handles.zip(&program.bindings) {
            let len: usize = handle.size_in_used() as usize / CELL_BYTES;
            // SAFETY: that is the handle's length.
            let array: ArrayArg<WgpuRuntime> = unsafe { ArrayArg::from_raw_parts(handle, len) };
            launcher.register_array(array, program.binding_type(access));
        }
        for &(name, kind) in &program.arguments {
            match kind {
                Kind::Float => launcher.register_scalar(arguments(name) as f32),
                _ => launcher.register_scalar(arguments(name) as u32),
            }
        }
        let [x, y] = grid(groups);
        // SAFETY: a kernel stays inside its bindings while sizes are within capacity, which the
        // executor checks, since it clamps every index that it reads from memory. All its loops
        // end.
        unsafe {
            launcher.launch_unchecked(CubeCount::Static(x, y, 1), kernel.clone(), &self.client)
        }
    }
}

impl Driver for Wgpu {
    type Kernel = Kernel;

    fn most_bindings(&self) -> usize {
        self.client.properties().hardware.max_bindings as usize
    }

    fn pool(&self) -> Outcome<[usize; 2]> {
        let usage = self.client.memory_usage().map_err(|cause| cause.to_string())?;
        Ok([usage.bytes_in_use as usize, usage.bytes_reserved as usize])
    }

    fn allocate(&mut self, allocation: usize, bytes: usize) -> Result<(), LoadError> {
        if !self.adapter.has_room(bytes) {
            return Err(LoadError::OutOfMemory { bytes });
        }
        self.allocations.insert(allocation, self.client.empty(bytes));
        // CubeCL only queues it, and the next question about room must count it.
        self.wait().map_err(LoadError::Unsupported)
    }

    fn free(&mut self, allocation: usize) -> Outcome {
        self.allocations.remove(&allocation);
        self.clean_up()
    }

    /// CubeCL compiles each at its first launch, once in a process.
    fn compile(&mut self, programs: Vec<Program>) -> Outcome<Vec<Kernel>> {
        Ok(programs.into_iter().map(Kernel::new).collect())
    }

    fn launch(
        &mut self,
        kernel: &Kernel,
        bindings: &[Span],
        groups: usize,
        arguments: Arguments,
    ) -> Outcome {
        self.launch_on(kernel, bindings.iter().map(|&span| self.handle(span)), groups, arguments);
        Ok(())
    }

    /// CubeCL writes only to new buffers, so the cells pass through one. It always has
    /// `staging_len` cells, and so is always the same page of the pool.
    fn upload(&mut self, span: Span, bytes: &[u8], staging_len: usize) -> Outcome<usize> {
        let mut sent: usize = 0;
        for (number, part) in bytes.chunks(staging_len * CELL_BYTES).enumerate() {
            let start: usize = span.start + number * staging_len;
            let len: usize = part.len() / CELL_BYTES;
            let mut staged: Vec<u8> = part.to_vec();
            staged.resize(staging_len * CELL_BYTES, 0);
            let lead: usize = start % ALIGNMENT;
            let handles: [Handle; 2] = [
                self.client.create_from_slice(&staged),
                self.handle(Span { start: start - lead, len: lead + len, ..span }),
            ];
            sent += staged.len();
            let groups: usize = len.div_ceil(self.copy.program.width);
            self.launch_on(&self.copy, handles.into_iter(), groups, &|end| {
                (lead + if end == Argument::Range(0) { 0 } else { len }) as f64
            });
        }
        Ok(sent)
    }

    fn download(&mut self, span: Span) -> Outcome<Vec<u8>> {
        self.client.flush().map_err(|cause| cause.to_string())?;
        let bytes = self.client.read_one(self.handle(span)).map_err(|cause| cause.to_string())?;
        Ok(bytes.to_vec())
    }
}

impl Drop for Wgpu {
    fn drop(&mut self) {
        self.allocations.clear();
        // Nobody is left to hear of an error.
        let _ = self.clean_up();
        STREAMS_IN_USE.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.stream);
    }
}
