//! A kernel as wgpu has compiled it.

use crate::driver::Outcome;
use crate::source::{KERNEL_NAME, Kernel, Signature, wgsl};

pub struct Pipeline {
    pub compiled: wgpu::ComputePipeline,
    /// An entry for each binding, and a last one for the arguments.
    pub layout: wgpu::BindGroupLayout,
    pub signature: Signature,
}

/// The arguments of all launches lie in one buffer, each at an offset of its own.
fn entry(binding: usize, is_for_arguments: bool) -> wgpu::BindGroupLayoutEntry {
    wgpu::BindGroupLayoutEntry {
        binding: binding as u32,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: wgpu::BufferBindingType::Storage { read_only: is_for_arguments },
            has_dynamic_offset: is_for_arguments,
            min_binding_size: None,
        },
        count: None,
    }
}

impl Pipeline {
    /// The caller must look for wgpu's errors.
    pub fn new(device: &wgpu::Device, kernel: &Kernel) -> Outcome<Self> {
        let (source, signature) = wgsl::source(kernel)?;
        let count: usize = kernel.program.bindings.len();
        let entries: Vec<_> = (0..=count).map(|at| entry(at, at == count)).collect();
        let layout: wgpu::BindGroupLayout =
            device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label: None,
                entries: &entries,
            });
        let layouts = wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &[Some(&layout)],
            ..Default::default()
        };
        let text = wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(source.into()),
        };
        // SAFETY: a kernel stays inside its bindings while sizes are within capacity, which the
        // executor checks, since it clamps every index that it reads from memory. All its loops
        // end.
        let module: wgpu::ShaderModule = unsafe {
            device.create_shader_module_trusted(text, wgpu::ShaderRuntimeChecks::unchecked())
        };
        let compiled = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&device.create_pipeline_layout(&layouts)),
            module: &module,
            entry_point: Some(KERNEL_NAME),
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        Ok(Self { compiled, layout, signature })
    }
}
