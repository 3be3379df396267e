//! A module as a step calls it. The graph of a forward call is kept for the backward one, so that
//! the module runs once.
//!
//! A block's last input is a random number for each row, from which Burn's own are seeded. A call
//! that must be repeated then drops the same units.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use burn_core::module::AutodiffModule;
use burn_core::tensor::backend::AutodiffBackend;
use rustc_hash::FxBuildHasher;
use sumout_ir::external::{Block, Cause, Dense, Function};

use crate::module::{Template, locked};
use crate::probe::Probe;
use crate::tape::{Tape, free_dropped_graphs};
use crate::tensors::copy_out;

/// Burn has one seed for the whole process, which a call holds from setting it to its end.
static SEED: Mutex<()> = Mutex::new(());

/// A forward call, with the key of its block.
type Kept<B, M> = (u64, Tape<B, M>);

pub(crate) struct Training<B: AutodiffBackend, M: AutodiffModule<B>> {
    template: Arc<Template<B, M>>,
    scratch_bytes: usize,
    probe: Probe,
    /// Those of the latest run.
    tapes: Mutex<Vec<Kept<B, M>>>,
}

fn seed_of(block: &Block) -> u64 {
    let seeds: &Dense = block.inputs.last().expect("it has seeds");
    FxBuildHasher.hash_one(bytemuck::must_cast_slice::<f64, u8>(&seeds.numbers))
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> Training<B, M> {
    pub fn new(template: Arc<Template<B, M>>, scratch_bytes: usize) -> Self {
        Self { template, scratch_bytes, probe: Probe::default(), tapes: Mutex::default() }
    }

    fn record(&self, block: &Block) -> Tape<B, M> {
        let _held = locked(&SEED);
        B::seed(&self.template.device, seed_of(block));
        Tape::record(&self.template, block)
    }

    fn kept(&self, block: &Block) -> Option<Tape<B, M>> {
        let own: u64 = block.key?;
        let mut tapes = locked(&self.tapes);
        let at: usize = tapes.iter().position(|&(known, _)| known == own)?;
        Some(tapes.swap_remove(at).1)
    }
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> Function for Training<B, M> {
    fn begin(&self) {
        let unused: Vec<Kept<B, M>> = std::mem::take(&mut *locked(&self.tapes));
        if !unused.is_empty() {
            drop(unused);
            free_dropped_graphs::<B>(&self.template.device);
        }
    }

    fn forward(&self, block: &mut Block) -> Result<(), Cause> {
        let tape: Tape<B, M> = self.record(block);
        let (results, summaries) = block.outputs.split_at_mut(tape.outputs.len());
        for (at, dense) in results.iter_mut().enumerate() {
            copy_out(&tape.output(at, dense, block.rows)?, &mut dense.numbers);
        }
        if !summaries.is_empty() {
            let weights = &self.template.weights;
            // Leaving autodiff is what makes a module's pending statistics count.
            weights.read(&tape.module.valid(), |at, numbers| {
                if let Some(own) = at.checked_sub(weights.trained_count()) {
                    copy_out(&numbers(), &mut summaries[own].numbers);
                }
            });
        }
        self.probe.check(&self.template, block)?;
        if let Some(key) = block.key.filter(|_| block.is_wanted.contains(&true)) {
            locked(&self.tapes).push((key, tape));
        }
        Ok(())
    }

    fn has_kept(&self, key: u64) -> bool {
        locked(&self.tapes).iter().any(|(known, _)| *known == key)
    }

    fn backward(&self, block: &mut Block) -> Result<(), Cause> {
        if let Some(tape) = self.kept(block) {
            tape.pull_back(&self.template, block);
            return Ok(());
        }
        let tape: Tape<B, M> = self.record(block);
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
