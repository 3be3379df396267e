//! An estimate of what one thread does, by which work is divided among kernels and workgroups.

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub operations: usize,
    /// Of all its loops together.
    pub iterations: usize,
    /// The operations in its source code, which decide the time to compile it.
    pub code: usize,
}

impl std::ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            operations: self.operations.saturating_add(other.operations),
            iterations: self.iterations.saturating_add(other.iterations),
            code: self.code.saturating_add(other.code),
        }
    }
}

impl Cost {
    pub fn times(self, count: usize) -> Self {
        Self {
            operations: self.operations.saturating_mul(count),
            iterations: self.iterations.saturating_mul(count),
            code: self.code,
        }
    }
}
