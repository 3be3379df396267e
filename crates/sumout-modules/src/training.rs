//! A module as a step calls it. The graph of a forward call is kept for the backward one, so that
//! the module runs once.
//!
//! A block's last input is a random number for each row, from which Burn's own are seeded. A call
//! that must be repeated then drops the same units.

use std::hash::Hasher;
use std::sync::{Arc, Mutex};

use burn_core::module::AutodiffModule;
use burn_core::tensor::backend::AutodiffBackend;
use rustc_hash::FxHasher;
use sumout_ir::external::{Block, Cause, Dense, Function};

use crate::module::{Template, locked};
use crate::tape::{Tape, free_dropped_graphs};

/// Burn has one seed for the whole process, which a call holds from setting it to its end.
static SEED: Mutex<()> = Mutex::new(());

pub(crate) struct Training<B: AutodiffBackend, M: AutodiffModule<B>> {
    template: Arc<Template<B, M>>,
    scratch_bytes: usize,
    /// Those of the latest forward calls, each with the hash of its inputs.
    tapes: Mutex<Vec<(u64, Tape<B, M>)>>,
}

fn hash(inputs: &[Dense]) -> u64 {
    let mut hasher = FxHasher::default();
    inputs.iter().for_each(|dense| hasher.write(bytemuck::must_cast_slice(&dense.numbers)));
    hasher.finish()
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> Training<B, M> {
    pub fn new(template: Arc<Template<B, M>>, scratch_bytes: usize) -> Self {
        Self { template, scratch_bytes, tapes: Mutex::default() }
    }

    fn record(&self, block: &Block) -> Tape<B, M> {
        let _held = locked(&SEED);
        B::seed(&self.template.device, hash(&block.inputs[block.inputs.len() - 1..]));
        Tape::record(&self.template, block)
    }

    fn kept(&self, block: &Block) -> Option<Tape<B, M>> {
        let own: u64 = hash(&block.inputs);
        let mut tapes = locked(&self.tapes);
        let at: usize = tapes.iter().position(|&(known, _)| known == own)?;
        Some(tapes.swap_remove(at).1)
    }
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> Function for Training<B, M> {
    fn begin(&self) {
        let unused: Vec<(u64, Tape<B, M>)> = std::mem::take(&mut *locked(&self.tapes));
        if !unused.is_empty() {
            drop(unused);
            free_dropped_graphs::<B>(&self.template.device);
        }
    }

    fn forward(&self, block: &mut Block) -> Result<(), Cause> {
        let tape: Tape<B, M> = self.record(block);
        let (results, summaries) = block.outputs.split_at_mut(tape.outputs.len());
        for (at, (output, dense)) in tape.outputs.iter().zip(results).enumerate() {
            let numbers: Vec<f64> = output.output(at, dense, block.rows)?;
            dense.numbers.copy_from_slice(&numbers);
        }
        if !summaries.is_empty() {
            let weights = &self.template.weights;
            // Leaving autodiff is what makes a module's pending statistics count.
            weights.read(&tape.module.valid(), |at, numbers| {
                if let Some(own) = at.checked_sub(weights.trained_count()) {
                    summaries[own].numbers.copy_from_slice(&numbers());
                }
            });
        }
        if block.is_wanted.contains(&true) {
            locked(&self.tapes).push((hash(&block.inputs), tape));
        }
        Ok(())
    }

    fn backward(&self, block: &mut Block) -> Result<(), Cause> {
        let tape: Tape<B, M> = self.kept(block).unwrap_or_else(|| self.record(block));
        if !tape.agrees_with(block)? {
            let message: &str = "the module gave another result when it was run again for its \
                gradient; take its random numbers from Burn's backend alone, and let no row depend \
                on another";
            return Err(Cause::Mistake(message.into()));
        }
        tape.pull_back(&self.template, block);
        Ok(())
    }

    fn scratch_bytes(&self, _: &[usize], _: &[usize]) -> usize {
        self.scratch_bytes
    }
}
