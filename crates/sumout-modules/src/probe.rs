//! Checks that no row of a module's result depends on another row. The engine batches rows as it
//! likes, so such a module would give other answers in a step than in a query.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use burn_core::module::AutodiffModule;
use burn_core::tensor::backend::AutodiffBackend;
use sumout_ir::external::{Block, Cause, Dense};

use crate::module::Template;
use crate::tensors::are_close;

const MOST_ROWS: usize = 16;

/// Relative to the largest number of an output. A backend may round otherwise in another batch.
const TOLERANCE: f64 = 1e-2;

/// Tries a module at its first call, and again whenever the calls have doubled, since weights that
/// start at 0 hide a dependence.
#[derive(Default)]
pub(crate) struct Probe {
    calls: AtomicU64,
}

/// Those `rows` of `dense`.
fn pick(dense: &Dense, rows: &[usize]) -> Dense {
    if dense.is_shared {
        return dense.clone();
    }
    let len: usize = dense.row_len();
    let numbers = rows.iter().flat_map(|row| &dense.numbers[row * len..][..len]);
    Dense { numbers: numbers.copied().collect(), shape: dense.shape.clone(), is_shared: false }
}

impl Probe {
    /// Compares some rows of `block` with every second one of them alone, in evaluation mode.
    pub fn check<B: AutodiffBackend, M: AutodiffModule<B>>(
        &self,
        template: &Template<B, M>,
        block: &Block,
    ) -> Result<(), Cause> {
        if block.rows < 2 || !(self.calls.fetch_add(1, Relaxed) + 1).is_power_of_two() {
            return Ok(());
        }
        let (weights, inputs) = block.inputs.split_at(template.weights.all.len());
        let results: &[Dense] = &block.outputs[..template.evaluate.output_ranks.len()];
        let run = |rows: &[usize]| -> Result<Vec<Dense>, Cause> {
            let inputs: Vec<Dense> = inputs.iter().map(|dense| pick(dense, rows)).collect();
            let mut outputs: Vec<Dense> = results.iter().map(|dense| pick(dense, rows)).collect();
            template.evaluate(weights, &inputs, rows.len(), &mut outputs)?;
            Ok(outputs)
        };
        let agree = |ours: &[Dense], theirs: &[Dense], rows: &[usize]| {
            ours.iter().zip(theirs).all(|(ours, theirs)| {
                are_close(ours.numbers.iter().copied(), &pick(theirs, rows).numbers, TOLERANCE)
            })
        };

        let rows: Vec<usize> = (0..block.rows).step_by(block.rows.div_ceil(MOST_ROWS)).collect();
        let all: Vec<usize> = (0..rows.len()).collect();
        let odd: Vec<usize> = (1..rows.len()).step_by(2).collect();
        let together: Vec<Dense> = run(&rows)?;
        let apart: Vec<Dense> = run(&odd.iter().map(|&at| rows[at]).collect::<Vec<usize>>())?;
        // A module that draws noise never agrees with itself, which says nothing about its rows.
        if agree(&apart, &together, &odd) || !agree(&run(&rows)?, &together, &all) {
            return Ok(());
        }
        let message: &str = "the module's result for one row depends on the other rows, as after \
            `softmax(x, 0)` or `mean_dim(0)`. The first axis of its tensors is a batch of any \
            size; list the dimension that it works along in `input` and `output`, or use \
            `BatchNorm`";
        Err(Cause::Mistake(message.into()))
    }
}
