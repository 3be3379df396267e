//! Data that several executors hold between them, as the chains of a sampler do.
//!
//! Plans hold their addresses, so they never move until the last executor has gone. Any number of
//! plans may run on them at once. To write them, or to sort their rows for another plan, an executor
//! waits until none does.

use std::fmt;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use sumout_ir::{Graph, InputId, Precision, Role, Sizes};

use crate::inputs::{Inputs, Runs};

/// A handle on such data; see [`Cpu::sharing`](crate::Cpu::sharing).
#[derive(Clone)]
pub struct SharedInputs {
    /// Whether each input of the graph is among them.
    is_shared: Arc<[bool]>,
    precision: Precision,
    inputs: Arc<RwLock<Inputs>>,
}

impl fmt::Debug for SharedInputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedInputs").finish_non_exhaustive()
    }
}

impl SharedInputs {
    /// For the data of `graph`. They get their room from the first executor that asks for it.
    pub fn new(graph: &Graph, precision: Precision) -> Self {
        let is_shared =
            graph.input_ids().map(|input| graph.input(input).role == Role::Data).collect();
        Self { is_shared, precision, inputs: Arc::new(RwLock::new(Inputs::new(precision))) }
    }

    pub(crate) fn precision(&self) -> Precision {
        self.precision
    }

    pub(crate) fn has(&self, input: usize) -> bool {
        self.is_shared.get(input) == Some(&true)
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Inputs> {
        self.inputs.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn write(&self) -> RwLockWriteGuard<'_, Inputs> {
        self.inputs.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Holds them still, in the order of [`Inputs::arrange`].
    pub(crate) fn arranged(
        &self,
        runs: Option<&Arc<Runs>>,
        reads: &[InputId],
        sizes: &Sizes,
    ) -> RwLockReadGuard<'_, Inputs> {
        let inputs: RwLockReadGuard<Inputs> = self.read();
        if inputs.is_arranged(runs, reads, sizes) {
            return inputs;
        }
        drop(inputs);
        let mut inputs: RwLockWriteGuard<Inputs> = self.write();
        inputs.arrange(runs, reads, sizes);
        RwLockWriteGuard::downgrade(inputs)
    }
}
