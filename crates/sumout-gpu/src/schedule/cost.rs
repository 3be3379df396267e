//! Estimates of what one thread does, by which work is divided among kernels and workgroups. Time
//! is counted in operations that each wait for the one before, which take about four cycles.

use sumout_ir::{DimId, Op, Unary};
use sumout_plan::Instruction;

use super::context::Context;
use super::uses::op;

/// The wait for a load from global memory that nothing overlaps.
pub const LATENCY: usize = 64;
/// The wait for a workgroup's threads.
pub const BARRIER: usize = 12;
/// An access to global memory, or a loop, takes as long to compile as this many operations.
pub const COMPILE_COST: usize = 12;
/// The lanes of one multiprocessor.
pub const MULTIPROCESSOR_LANES: usize = 128;
/// A lane takes turns among this many threads before they slow each other down.
pub const THREADS_PER_LANE: usize = 4;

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

impl Context<'_> {
    /// The operations for one element.
    pub fn weight(&self, instruction: &Instruction) -> usize {
        match op(self.graph(), instruction) {
            Some(Op::Random(..)) => 120,
            Some(Op::Unary(
                Unary::Exp
                | Unary::Log
                | Unary::Log1p
                | Unary::Log1pOfFraction
                | Unary::Tanh
                | Unary::Sigmoid,
            )) => 25,
            _ => 1,
        }
    }

    /// The operations for one position of each of `others`.
    pub fn operations(&self, instructions: &[Instruction], others: &[DimId]) -> usize {
        let operations = |instruction: &Instruction| {
            let elements: usize = self.volume(&instruction.loop_dims.without(others));
            elements.saturating_mul(self.weight(instruction))
        };
        instructions.iter().map(operations).fold(0, usize::saturating_add)
    }

    /// The operations in the source code, if no loop is unrolled.
    pub fn code_len(&self, instructions: &[Instruction]) -> usize {
        instructions.iter().map(|instruction| self.weight(instruction)).sum()
    }

    /// How many threads share a lane of the busiest multiprocessor.
    pub fn crowding(&self, groups: usize) -> usize {
        let multiprocessors: usize = self.hardware.lanes.div_ceil(MULTIPROCESSOR_LANES);
        let threads: usize = groups.div_ceil(multiprocessors).saturating_mul(self.width);
        threads.div_ceil(MULTIPROCESSOR_LANES)
    }

    /// How long `groups` workgroups take, if each of their threads has `cost`.
    pub fn time(&self, cost: Cost, groups: usize) -> usize {
        let crowding: usize = self.crowding(groups).max(THREADS_PER_LANE);
        cost.operations.saturating_mul(crowding) / THREADS_PER_LANE
    }
}
