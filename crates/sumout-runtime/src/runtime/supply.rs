//! A runtime whose data do not come from a user's `Data`, but one input at a time from other data.

use sumout_ir::{DimId, Graph, InputId, NodeId, Sizes};
use sumout_model::record::Record;
use sumout_model::{Data, Result};
use sumout_plan::Source;

use super::state::{Runtime, inputs_of};
use crate::resources::Resources;

const CHECKSUM_BLOCK: usize = 1 << 14;

impl Runtime {
    /// A runtime for queries at `sizes`, which holds no input until it is supplied.
    pub fn blank(mut record: Record, resources: Resources, sizes: &Sizes) -> Result<Self> {
        for input in &mut record.inputs {
            input.constant = None;
        }
        Self::for_queries(record, resources, &Data::new(), sizes)
    }

    /// Sets a data input to elements that have been checked already.
    pub fn supply(&mut self, input: InputId, source: Source) {
        self.write(input, source);
        self.held.insert(input);
    }

    /// Whether `input` is one of the model's data, and has no elements.
    pub fn lacks(&self, input: InputId) -> bool {
        !self.held.contains(&input) && self.record.inputs.iter().any(|own| own.id == input)
    }

    /// The minibatches whose rows the data give.
    pub fn given_batches(&self) -> Vec<DimId> {
        let given = self.minibatches.iter().filter(|minibatch| minibatch.is_given);
        given.map(|minibatch| self.graph().input(minibatch.indices).order[0]).collect()
    }

    /// The CRC-32 of its data as f32, but for the rows of minibatches that it draws itself.
    pub fn checksum_of_data(&self) -> u32 {
        let is_drawn = |input: InputId| {
            self.minibatches.iter().any(|batch| batch.indices == input && !batch.is_given)
        };
        let mut checksum = crc32fast::Hasher::new();
        let mut bytes: Vec<u8> = Vec::with_capacity(CHECKSUM_BLOCK);
        let inputs = self.record.inputs.iter().filter(|input| input.constant.is_none());
        for input in inputs.filter(|input| self.required.contains(&input.id) && !is_drawn(input.id))
        {
            self.visit(input.id, |element| {
                bytes.extend((element as f32).to_le_bytes());
                if bytes.len() == CHECKSUM_BLOCK {
                    checksum.update(&bytes);
                    bytes.clear();
                }
            });
        }
        checksum.update(&bytes);
        checksum.finalize()
    }

    /// Refuses `roots` of `graph` if they need data that it lacks.
    pub fn check_holds(&self, graph: &Graph, roots: &[NodeId]) -> Result<()> {
        self.check_held(&inputs_of(graph, roots))
    }

    /// The bytes that stay while a query runs: all but the program's work.
    pub fn input_bytes(&self) -> usize {
        self.plan().peak_bytes() - self.plan().work_bytes()
    }

    /// Gives back the program's work until its next run.
    pub fn unload(&mut self) {
        if self.program.take().is_some() {
            self.machine.pop();
        }
    }
}
