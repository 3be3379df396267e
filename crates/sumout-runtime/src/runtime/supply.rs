//! A runtime whose data do not come from a user's `Data`, but one input at a time from other data.

use crc32fast::Hasher;
use rustc_hash::FxHashSet;
use serde_json::{Value, from_value, json};
use sumout_ir::{DimId, Graph, InputId, NodeId, Role, Sizes};
use sumout_model::record::Record;
use sumout_model::{Data, Result};
use sumout_plan::Source;

use super::state::{Runtime, inputs_of};
use crate::budget::out_of_memory;
use crate::budget::{Budget, load_failed};
use crate::resources::Resources;

const CHECKSUM_BLOCK: usize = 1 << 14;

/// An answer of this size need not fit the budget beside the program.
const SMALL_ANSWER_BYTES: usize = 128 << 10;

impl Runtime {
    /// A runtime for queries at `sizes`, which holds no input until it is supplied. A parameter
    /// gets its room when a query first reads it.
    pub fn blank(record: Record, resources: Resources, sizes: &Sizes) -> Result<Self> {
        Self::blank_without(record, resources, sizes, &FxHashSet::default())
    }

    /// A [blank](Runtime::blank) runtime at its sizes, with those of its data that `is_wanted` picks.
    pub fn replica(&self, is_wanted: impl Fn(InputId) -> bool) -> Result<Self> {
        let data = || self.record.inputs.iter().map(|input| input.id);
        let is_copied = |input: InputId| is_wanted(input) && self.held.contains(&input);
        let left_out: FxHashSet<InputId> = data().filter(|&input| !is_copied(input)).collect();
        let resources = self.resources.for_other_data();
        let mut replica =
            Self::blank_without(self.record.clone(), resources, self.sizes(), &left_out)?;
        for input in data().filter(|&input| is_copied(input)) {
            replica.unstash(&self.stash(&[input])?)?;
            replica.held.insert(input);
        }
        Ok(replica)
    }

    fn blank_without(
        mut record: Record,
        resources: Resources,
        sizes: &Sizes,
        left_out: &FxHashSet<InputId>,
    ) -> Result<Self> {
        for input in &mut record.inputs {
            input.constant = None;
        }
        let graph = record.graph.clone();
        let is_idle = |input: InputId| {
            graph.input(input).role == Role::Parameter || left_out.contains(&input)
        };
        Self::without_program(record, resources, &Data::new(), sizes, is_idle)
    }

    /// Makes room, within `budget`, for those of `inputs` that are vacant.
    pub(super) fn occupy(&mut self, inputs: &FxHashSet<InputId>, budget: Budget) -> Result<()> {
        let old = &self.plan().shapes;
        if !inputs.iter().any(|&input| old.is_vacant(input)) {
            return Ok(());
        }
        let stays_vacant = |input: InputId| old.is_vacant(input) && !inputs.contains(&input);
        let shapes = old.clone().with_vacant(self.graph(), stays_vacant);
        let plans = self.schedules.replan_at(budget, shapes.clone())?;
        self.program = None;
        self.machine.reshape(&self.record.graph, shapes).map_err(load_failed)?;
        self.schedules.adopt(plans);
        Ok(())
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

    /// The CRC-32 of all ranks' data as f32, but for the rows of minibatches that it draws itself.
    pub fn checksum_of_data(&self) -> u32 {
        let is_drawn = |input: InputId| {
            self.minibatches.iter().any(|batch| batch.indices == input && !batch.is_given)
        };
        let mut checksum = Hasher::new();
        let inputs = self.record.inputs.iter().filter(|input| input.constant.is_none());
        for input in inputs.filter(|input| self.required.contains(&input.id) && !is_drawn(input.id))
        {
            let bytes: usize = self.count(input.id) * size_of::<f32>();
            let mut parts: Vec<Value> = vec![json!([self.checksum_of(input.id), bytes])];
            if self.placement(input.id).is_local() {
                parts = self.ranks.gather("comparing data", parts.remove(0)).unwrap_or_default();
            }
            for (own, bytes) in parts.into_iter().filter_map(|part| from_value(part).ok()) {
                checksum.combine(&Hasher::new_with_initial_len(own, bytes));
            }
        }
        checksum.finalize()
    }

    fn checksum_of(&self, input: InputId) -> u32 {
        let mut checksum = Hasher::new();
        let mut bytes: Vec<u8> = Vec::with_capacity(CHECKSUM_BLOCK);
        self.visit(input, |element| {
            bytes.extend((element as f32).to_le_bytes());
            if bytes.len() == CHECKSUM_BLOCK {
                checksum.update(&bytes);
                bytes.clear();
            }
        });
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

    /// How much of `bytes` on the host the budget counts. A GPU's bounds the device alone.
    pub fn in_budget(&self, bytes: usize) -> usize {
        if self.machine.target().hardware().is_some() { 0 } else { bytes }
    }

    /// Refuses `bytes` on the host for which there is no room beside the inputs.
    pub fn admit_on_host(&self, bytes: usize) -> Result<()> {
        let wanted = self.input_bytes().saturating_add(self.in_budget(bytes));
        if wanted <= self.budget().limit(wanted) { Ok(()) } else { Err(out_of_memory(bytes)) }
    }

    /// Unloads the program if the budget has no room for `bytes` beside it.
    pub fn make_way_for(&mut self, bytes: usize) {
        if !self.has_room_beside_program(bytes) {
            self.unload();
        }
    }

    pub(super) fn has_room_beside_program(&self, bytes: usize) -> bool {
        bytes <= SMALL_ANSWER_BYTES || bytes <= self.resources.spare(self.plan().peak_bytes())
    }

    /// Gives back the program's work until its next run.
    pub fn unload(&mut self) {
        if self.program.take().is_some() {
            self.machine.pop();
        }
    }
}
