//! Aligned memory that kernels address directly.

use std::alloc::{Layout, alloc, dealloc};
use std::ptr::NonNull;

use bytemuck::Pod;
use sumout_ir::{Precision, Ty};
use sumout_plan::LoadError;

use crate::vector::Real;

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// An allocation, initialised from the start.
pub struct Block {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a block owns its memory, like a `Box<[u8]>`.
unsafe impl Send for Block {}
// SAFETY: through a shared reference it only reads, or hands out addresses.
unsafe impl Sync for Block {}

impl Default for Block {
    fn default() -> Self {
        Self { start: NonNull::dangling(), layout: Layout::new::<()>() }
    }
}

impl Block {
    pub fn new(bytes: usize) -> Result<Self, LoadError> {
        if bytes == 0 {
            return Ok(Self::default());
        }
        let alignment = if bytes >= HUGE_PAGE { HUGE_PAGE } else { CACHE_LINE };
        let layout = Layout::from_size_align(bytes, alignment)
            .map_err(|_| LoadError::OutOfMemory { bytes })?;
        // SAFETY: the size is not zero.
        let start =
            NonNull::new(unsafe { alloc(layout) }).ok_or(LoadError::OutOfMemory { bytes })?;
        #[cfg(target_os = "linux")]
        if bytes >= HUGE_PAGE {
            // SAFETY: the range lies inside the allocation, and this advice changes no contents.
            unsafe {
                libc::madvise(
                    start.as_ptr().cast(),
                    bytes / HUGE_PAGE * HUGE_PAGE,
                    libc::MADV_HUGEPAGE,
                )
            };
        }
        // SAFETY: the allocation has this size.
        unsafe { start.write_bytes(0, bytes) };
        Ok(Self { start, layout })
    }

    /// The address of `bytes` bytes at `offset`, which must lie inside.
    pub fn address(&self, offset: usize, bytes: usize) -> *mut u8 {
        assert!(offset.checked_add(bytes).is_some_and(|end| end <= self.layout.size()));
        self.start.as_ptr().wrapping_add(offset)
    }

    /// All of it, as numbers of one type.
    pub fn numbers<T: Pod>(&mut self) -> &mut [T] {
        if self.layout.size() == 0 {
            return &mut [];
        }
        // SAFETY: it is initialised and aligned to a cache line, any bits are a `T`, and kernels do
        // not run while it is borrowed mutably.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.start.as_ptr().cast(),
                self.layout.size() / size_of::<T>(),
            )
        }
    }

    fn element<T>(&self, at: usize) -> *mut T {
        self.address(at * size_of::<T>(), size_of::<T>()).cast()
    }

    pub fn get(&self, precision: Precision, ty: Ty, at: usize) -> f64 {
        fn decode<T: Real>(block: &Block, ty: Ty, at: usize) -> f64 {
            // SAFETY: the element is inside, aligned and initialised, and kernels, which run only
            // while the executor is borrowed mutably, are not running.
            let element = unsafe { block.element::<T>(at).read() };
            if ty == Ty::Index { element.index() as f64 } else { element.wide() }
        }
        match precision {
            Precision::F32 => decode::<f32>(self, ty, at),
            Precision::F64 => decode::<f64>(self, ty, at),
        }
    }

    /// The sum, in f64, of `len` numbers from `at`.
    pub fn sum(&self, precision: Precision, at: usize, len: usize) -> f64 {
        fn add<T: Real>(block: &Block, at: usize, len: usize) -> f64 {
            let start = block.address(at * size_of::<T>(), len * size_of::<T>());
            // SAFETY: as in `get`.
            let numbers = unsafe { std::slice::from_raw_parts(start.cast::<T>(), len) };
            let (groups, rest) = numbers.as_chunks::<16>();
            let accumulators = groups.iter().fold([0.0; 16], |totals, group| {
                std::array::from_fn(|lane| totals[lane] + group[lane].wide())
            });
            accumulators.into_iter().chain(rest.iter().map(|number| number.wide())).sum()
        }
        match precision {
            Precision::F32 => add::<f32>(self, at, len),
            Precision::F64 => add::<f64>(self, at, len),
        }
    }

    pub fn set(&mut self, precision: Precision, ty: Ty, at: usize, value: f64) {
        fn encode<T: Real>(block: &mut Block, ty: Ty, at: usize, value: f64) {
            let element = if ty == Ty::Index { T::of_index(value as usize) } else { T::of(value) };
            // SAFETY: the element is inside and aligned, and the block is borrowed mutably.
            unsafe { block.element::<T>(at).write(element) }
        }
        match precision {
            Precision::F32 => encode::<f32>(self, ty, at, value),
            Precision::F64 => encode::<f64>(self, ty, at, value),
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: `new` allocated it with this layout.
            unsafe { dealloc(self.start.as_ptr(), self.layout) }
        }
    }
}
