//! One executor's buffers, and its launches, which go to wgpu in batches.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::{Arc, mpsc};

use rustc_hash::FxHashMap;
use sumout_plan::LoadError;
use sumout_ssa::Program;
use wgpu::BufferUsages;

use super::adapter::{Adapter, Refusal};
use super::pipeline::Pipeline;
use crate::driver::{Arguments, Driver, Outcome, grid};
use crate::emit::Span;

const CELL_BYTES: usize = size_of::<f32>();
/// The room for the arguments of one batch, in words of 64 bits.
const ARGUMENT_WORDS: usize = 4096;
/// Those of a launch start on a multiple of this many, which suits every device.
const ARGUMENT_ALIGNMENT: usize = 32;
/// The host runs no further ahead than this, since each batch holds memory until it has ended.
const MOST_BATCHES_AHEAD: usize = 4;
/// For the same reason, a batch uploads about this many bytes at most.
const MOST_UPLOADED: usize = 4 << 20;

struct Dispatch {
    kernel: Arc<Pipeline>,
    bindings: wgpu::BindGroup,
    /// Of its arguments, in bytes.
    offset: u32,
    grid: [u32; 2],
}

pub struct Wgpu {
    adapter: Arc<Adapter>,
    allocations: FxHashMap<usize, wgpu::Buffer>,
    /// By the length of a kernel's arguments, and then by its allocations.
    bind_groups: FxHashMap<usize, FxHashMap<Vec<usize>, wgpu::BindGroup>>,
    arguments: wgpu::Buffer,
    /// What the last read passed through.
    staging: Option<wgpu::Buffer>,
    /// The batch that wgpu has not been given yet, with its arguments.
    dispatches: Vec<Dispatch>,
    words: Vec<u64>,
    uploaded: usize,
    running: VecDeque<wgpu::SubmissionIndex>,
}

fn buffer(adapter: &Adapter, bytes: usize, usage: BufferUsages) -> Result<wgpu::Buffer, Refusal> {
    let size: u64 = bytes.max(CELL_BYTES) as u64;
    let wanted = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
    adapter.attempt(|| Ok(adapter.device.create_buffer(&wanted)))
}

impl Wgpu {
    pub fn new(adapter: Arc<Adapter>) -> Outcome<Self> {
        let usage: BufferUsages = BufferUsages::STORAGE | BufferUsages::COPY_DST;
        Ok(Self {
            arguments: buffer(&adapter, ARGUMENT_WORDS * size_of::<u64>(), usage)?,
            staging: None,
            adapter,
            allocations: FxHashMap::default(),
            bind_groups: FxHashMap::default(),
            dispatches: Vec::new(),
            words: Vec::new(),
            uploaded: 0,
            running: VecDeque::new(),
        })
    }

    fn bind_group(&mut self, kernel: &Pipeline, bindings: &[usize]) -> Outcome<wgpu::BindGroup> {
        let len: usize = kernel.signature.len.max(1);
        let known = self.bind_groups.entry(len).or_default();
        if let Some(group) = known.get(bindings) {
            return Ok(group.clone());
        }
        let size: Option<NonZero<u64>> = NonZero::new((len * size_of::<u64>()) as u64);
        let arguments = wgpu::BufferBinding { buffer: &self.arguments, offset: 0, size };
        let resources = bindings.iter().map(|own| self.allocations[own].as_entire_binding());
        let resources = resources.chain([wgpu::BindingResource::Buffer(arguments)]);
        let entry = |(resource, binding)| wgpu::BindGroupEntry { binding, resource };
        let entries: Vec<wgpu::BindGroupEntry> = resources.zip(0..).map(entry).collect();
        let wanted =
            wgpu::BindGroupDescriptor { label: None, layout: &kernel.layout, entries: &entries };
        let group = self.adapter.attempt(|| Ok(self.adapter.device.create_bind_group(&wanted)))?;
        known.insert(bindings.to_vec(), group.clone());
        Ok(group)
    }

    /// Gives wgpu the uploads so far, then the launches, and then what `finish` adds.
    fn send(&mut self, finish: impl FnOnce(&mut wgpu::CommandEncoder)) -> Outcome {
        let Adapter { device, queue, .. } = &*self.adapter;
        let sent = self.adapter.attempt(|| {
            let mut encoder = device.create_command_encoder(&Default::default());
            if !self.dispatches.is_empty() {
                queue.write_buffer(&self.arguments, 0, bytemuck::must_cast_slice(&self.words));
                let mut pass: wgpu::ComputePass = encoder.begin_compute_pass(&Default::default());
                for Dispatch { kernel, bindings, offset, grid } in &self.dispatches {
                    pass.set_pipeline(&kernel.compiled);
                    pass.set_bind_group(0, bindings, &[*offset]);
                    pass.dispatch_workgroups(grid[0], grid[1], 1);
                }
            }
            finish(&mut encoder);
            Ok(queue.submit([encoder.finish()]))
        });
        self.dispatches.clear();
        self.words.clear();
        self.uploaded = 0;
        self.running.push_back(sent?);
        self.wait_until(MOST_BATCHES_AHEAD)
    }

    /// Waits until at most so many batches are `left`.
    fn wait_until(&mut self, left: usize) -> Outcome {
        let ended: usize = self.running.len().saturating_sub(left);
        let Some(last) = self.running.drain(..ended).next_back() else { return Ok(()) };
        let until = wgpu::PollType::Wait { submission_index: Some(last), timeout: None };
        let wait = || self.adapter.device.poll(until).map_err(|cause| cause.to_string());
        Ok(self.adapter.attempt(wait).map(drop)?)
    }
}

impl Driver for Wgpu {
    type Kernel = Arc<Pipeline>;

    /// The arguments take one more.
    fn most_bindings(&self) -> usize {
        self.adapter.device.limits().max_storage_buffers_per_shader_stage as usize - 1
    }

    fn allocate(&mut self, allocation: usize, bytes: usize) -> Result<(), LoadError> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let own: wgpu::Buffer =
            buffer(&self.adapter, bytes, usage).map_err(|refusal| match refusal {
                Refusal { is_out_of_memory: true, .. } => LoadError::OutOfMemory { bytes },
                Refusal { cause, .. } => {
                    LoadError::Unsupported(format!("{cause}; use another device"))
                }
            })?;
        self.allocations.insert(allocation, own);
        Ok(())
    }

    fn free(&mut self, allocation: usize) -> Outcome {
        let finished: Outcome = self.submit().and_then(|()| self.wait_until(0));
        self.bind_groups.clear();
        self.allocations.remove(&allocation);
        finished
    }

    fn compile(&mut self, programs: Vec<Program>) -> Outcome<Vec<Arc<Pipeline>>> {
        let adapter: &Adapter = &self.adapter;
        adapter.kernels.get(programs, |kernel| {
            let own: Pipeline = adapter.attempt(|| Pipeline::new(&adapter.device, kernel))?;
            match own.signature.len {
                ..=ARGUMENT_WORDS => Ok(own),
                _ => Err(format!("it has {} arguments", kernel.program.arguments.len())),
            }
        })
    }

    fn launch(
        &mut self,
        kernel: &Arc<Pipeline>,
        bindings: &[usize],
        groups: usize,
        arguments: Arguments,
    ) -> Outcome {
        let len: usize = kernel.signature.len.max(1).next_multiple_of(ARGUMENT_ALIGNMENT);
        if self.words.len() + len > ARGUMENT_WORDS {
            self.submit()?;
        }
        let bindings: wgpu::BindGroup = self.bind_group(kernel, bindings)?;
        let first: usize = self.words.len();
        kernel.signature.pack(arguments, &mut self.words);
        self.words.resize(first + len, 0);
        let offset: u32 = (first * size_of::<u64>()) as u32;
        self.dispatches.push(Dispatch {
            kernel: kernel.clone(),
            bindings,
            offset,
            grid: grid(groups),
        });
        Ok(())
    }

    fn submit(&mut self) -> Outcome {
        if self.dispatches.is_empty() && self.uploaded == 0 { Ok(()) } else { self.send(|_| {}) }
    }

    fn upload(&mut self, span: Span, bytes: &[u8]) -> Outcome {
        let starts = (span.start * CELL_BYTES..).step_by(MOST_UPLOADED);
        for (start, part) in starts.zip(bytes.chunks(MOST_UPLOADED)) {
            // wgpu makes a write before all the launches of its batch.
            if !self.dispatches.is_empty() || self.uploaded >= MOST_UPLOADED {
                self.submit()?;
            }
            let target: &wgpu::Buffer = &self.allocations[&span.allocation];
            self.adapter.attempt(|| {
                self.adapter.queue.write_buffer(target, start as u64, part);
                Ok(())
            })?;
            self.uploaded += part.len();
        }
        Ok(())
    }

    fn download(&mut self, spans: &[Span], bytes: &mut Vec<u8>) -> Outcome {
        let len: usize = spans.iter().map(|span| span.len * CELL_BYTES).sum();
        let usage: BufferUsages = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let staging: wgpu::Buffer = match self.staging.take() {
            Some(kept) if kept.size() >= len as u64 => kept,
            _ => buffer(&self.adapter, len, usage)?,
        };
        let sources: Vec<wgpu::Buffer> =
            spans.iter().map(|span| self.allocations[&span.allocation].clone()).collect();
        let (sender, receiver) = mpsc::channel();
        self.send(|encoder| {
            let mut filled: u64 = 0;
            for (span, source) in spans.iter().zip(&sources) {
                let [start, len] = [span.start, span.len].map(|cells| (cells * CELL_BYTES) as u64);
                encoder.copy_buffer_to_buffer(source, start, &staging, filled, len);
                filled += len;
            }
            encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., move |own| {
                _ = sender.send(own)
            });
        })?;
        self.wait_until(0)?;
        self.adapter.attempt(|| {
            // Another thread that waits may be the one to report it.
            receiver
                .recv()
                .map_err(|cause| cause.to_string())?
                .map_err(|cause| cause.to_string())?;
            bytes.extend_from_slice(&staging.get_mapped_range(..)[..len]);
            staging.unmap();
            Ok(())
        })?;
        self.staging = Some(staging);
        Ok(())
    }
}

impl Drop for Wgpu {
    /// The next fit may need its memory.
    fn drop(&mut self) {
        self.dispatches.clear();
        // Nobody is left to see a result, or to hear of an error.
        let _ = self.submit().and_then(|()| self.wait_until(0));
    }
}
