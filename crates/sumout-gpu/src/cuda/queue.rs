//! Launches that the driver has not been given yet.

use std::ffi::c_void;
use std::ops::Range;

use cudarc::driver::sys::{CUDA_KERNEL_NODE_PARAMS, CUdeviceptr, CUfunction, CUstream};
use cudarc::driver::{DriverError, result};

use super::card::Function;
use crate::driver::{Arguments, grid};
use crate::source::Signature;

/// A launch, apart from the values of its parameters.
#[derive(Clone, PartialEq)]
pub struct Shape {
    function: CUfunction,
    grid: [u32; 2],
    width: u32,
    shared_bytes: u32,
    binding_count: usize,
    /// Where its parameters are: the address of each binding, and then the arguments.
    pub words: Range<usize>,
}

#[derive(Clone, Default)]
pub struct Queue {
    pub shapes: Vec<Shape>,
    pub words: Vec<u64>,
}

impl Queue {
    pub fn clear(&mut self) {
        self.shapes.clear();
        self.words.clear();
    }

    pub fn push(
        &mut self,
        function: &Function,
        addresses: impl ExactSizeIterator<Item = CUdeviceptr>,
        groups: usize,
        arguments: Arguments,
    ) {
        let signature: &Signature = &function.signature;
        let first: usize = self.words.len();
        let binding_count: usize = addresses.len();
        self.words.extend(addresses);
        signature.pack(arguments, &mut self.words);
        self.shapes.push(Shape {
            function: function.handle,
            grid: grid(groups),
            width: signature.width,
            shared_bytes: signature.shared_bytes,
            binding_count,
            words: first..self.words.len(),
        });
    }

    /// Describes launch `at` to the driver. That points into this queue and into `pointers`.
    pub fn describe(&self, at: usize, pointers: &mut Vec<*mut c_void>) -> CUDA_KERNEL_NODE_PARAMS {
        let shape: &Shape = &self.shapes[at];
        let words: &[u64] = &self.words[shape.words.clone()];
        pointers.clear();
        pointers.extend((0..=shape.binding_count).map(|at| words[at..].as_ptr() as *mut c_void));
        CUDA_KERNEL_NODE_PARAMS {
            func: shape.function,
            gridDimX: shape.grid[0],
            gridDimY: shape.grid[1],
            gridDimZ: 1,
            blockDimX: shape.width,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: shape.shared_bytes,
            kernelParams: pointers.as_mut_ptr(),
            extra: std::ptr::null_mut(),
            kern: std::ptr::null_mut(),
            ctx: std::ptr::null_mut(),
        }
    }

    /// Gives the driver one launch after another.
    ///
    /// # Safety
    /// The stream, the functions and the memory of the bindings must be alive until they have run.
    pub unsafe fn launch_each(&self, stream: CUstream) -> Result<(), DriverError> {
        let mut pointers: Vec<*mut c_void> = Vec::new();
        for at in 0..self.shapes.len() {
            let own: CUDA_KERNEL_NODE_PARAMS = self.describe(at, &mut pointers);
            let grid: (u32, u32, u32) = (own.gridDimX, own.gridDimY, 1);
            let block: (u32, u32, u32) = (own.blockDimX, 1, 1);
            let shared: u32 = own.sharedMemBytes;
            // SAFETY: the parameters follow the kernel's signature, and the driver copies them. A
            // kernel stays inside its bindings while sizes are within capacity, since it clamps
            // every index that it reads from memory.
            unsafe { result::launch_kernel(own.func, grid, block, shared, stream, &mut pointers)? };
        }
        Ok(())
    }
}
