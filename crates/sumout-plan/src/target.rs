//! What the planner must know of an executor.

use sumout_ir::{Op, Precision};

use crate::Plan;

/// The executor that a plan is made for.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The type of its numbers.
    pub precision: Precision,
    /// How it runs a plan.
    pub kind: TargetKind,
}

/// The ways in which a plan can be run.
#[derive(Clone, Copy, Debug)]
pub enum TargetKind {
    /// Evaluates the graph itself, so its plans have roots and no schedule.
    Evaluator,
    /// Runs one operation at a time on whole tensors, and drops each after its last use.
    Unfused,
    /// Runs fused regions in tiles, over one arena.
    Cpu {
        /// The most threads that it may use.
        threads: usize,
        /// Whether it has one kernel for the second operation applied to the result of the first.
        fuses: fn(&Op, &Op) -> bool,
    },
    /// Runs fused regions as kernels, over one arena.
    Gpu(Hardware),
}

/// What planning and code generation must know of a GPU.
#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    /// How many workgroups fill it.
    pub groups: usize,
    /// The fewest operations that repay a thread.
    pub least_per_thread: usize,
    /// The operations of a thread that take less time than another launch.
    pub most_in_one_group: usize,
    /// How many turns a thread may take round all its loops.
    pub most_turns: usize,
    /// The most elements that a kernel can see through one binding.
    pub longest_binding: usize,
    /// The most that a fit may hold.
    pub most_bytes: usize,
    /// Whether its own exp, log and NaN can be trusted, and it adds floats atomically.
    pub has_exact_math: bool,
    /// What a plan takes on it.
    pub footprint: fn(&Plan) -> Footprint,
}

/// The elements that a plan takes on a GPU besides its inputs.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// For its buffers.
    pub arena: usize,
    /// For partial results, copies of matrices and uploads.
    pub scratch: usize,
}

impl Target {
    /// A CPU with one kernel for each operation, and none for pairs.
    pub fn cpu(precision: Precision, threads: usize) -> Self {
        Self { precision, kind: TargetKind::Cpu { threads, fuses: |_, _| false } }
    }

    /// An executor of one operation at a time.
    pub fn unfused(precision: Precision) -> Self {
        Self { precision, kind: TargetKind::Unfused }
    }

    /// Whether a region may hold several operations, which then share one pass over memory.
    pub fn is_fused(&self) -> bool {
        matches!(self.kind, TargetKind::Cpu { .. } | TargetKind::Gpu(_))
    }

    /// The GPU, if it is one.
    pub fn hardware(&self) -> Option<&Hardware> {
        match &self.kind {
            TargetKind::Gpu(hardware) => Some(hardware),
            _ => None,
        }
    }

    /// The most threads of the host that it may use.
    pub fn threads(&self) -> usize {
        match self.kind {
            TargetKind::Cpu { threads, .. } => threads,
            _ => 1,
        }
    }

    /// Whether it has one kernel for `outer` applied to the result of `inner`.
    pub fn fuses(&self, inner: &Op, outer: &Op) -> bool {
        matches!(self.kind, TargetKind::Cpu { fuses, .. } if fuses(inner, outer))
    }

    /// The bytes of `elements` numbers.
    pub fn bytes(&self, elements: usize) -> usize {
        elements.saturating_mul(match self.precision {
            Precision::F32 => size_of::<f32>(),
            Precision::F64 => size_of::<f64>(),
        })
    }
}
