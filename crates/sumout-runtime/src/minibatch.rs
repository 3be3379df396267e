//! The rows of each minibatch: drawn where the data give none, and scanned for repeats.
//!
//! A parameter that is updated row by row must move once for a row that comes twice, so each batch
//! has a second input: for the rows `[7, 2, 7]`, the first places `[0, 1, 0]`.

use sumout_ir::{DimId, Graph, InputId, NodeId, Op};
use sumout_model::bind::Binding;
use sumout_model::record::Record;
use sumout_plan::{Machine, Rounds, Shuffle};

use crate::sparse_batch::BatchEntries;

#[derive(Clone, Debug)]
pub struct Minibatch {
    pub indices: InputId,
    /// For each element of the batch, the first that has the same row.
    firsts: InputId,
    pub batch: DimId,
    pub full: DimId,
    /// Whether rows may be drawn: no other input lies along the batch, to be paired with them.
    pub may_draw: bool,
    /// Whether the current data give the rows.
    pub is_given: bool,
    pub matrices: Vec<BatchEntries>,
    /// Kept from step to step, so that a step allocates nothing.
    entries: Vec<Entry>,
    rounds: Rounds,
}

/// One element of a batch. Entries sort by `value`, and then by place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    /// Its row, and later the first place that has that row.
    value: u32,
    place: u32,
}

fn input_of(graph: &Graph, node: NodeId) -> InputId {
    let Op::Input(input) = graph[node].op else { unreachable!("rows are inputs") };
    input
}

impl Minibatch {
    /// Those of `record` that may be drawn, or whose rows `is_read` says are used.
    pub fn all(record: &Record, is_read: impl Fn(InputId) -> bool) -> Vec<Self> {
        let graph = &record.graph;
        let mut all = Vec::new();
        for (&batch, subsample) in &record.subsamples {
            let indices = input_of(graph, subsample.indices);
            let mut others = record.inputs.iter().filter(|other| other.id != indices);
            let may_draw = !others.any(|other| graph.input(other.id).order.contains(&batch));
            if may_draw || is_read(indices) {
                all.push(Self {
                    indices,
                    firsts: input_of(graph, subsample.firsts),
                    batch,
                    full: subsample.full,
                    may_draw,
                    is_given: false,
                    matrices: BatchEntries::all(record, batch),
                    entries: Vec::new(),
                    rounds: Rounds::default(),
                });
            }
        }
        all.sort_by_key(|minibatch| minibatch.batch);
        all
    }

    /// Writes the rows of step `step`: the next of one shuffle after another, or all in order.
    pub fn draw(&mut self, machine: &mut Machine, graph: &Graph, seed: u64, step: u64) {
        let len = machine.sizes()[self.full].max(1);
        let size = machine.sizes()[self.batch];
        let stream = u32::MAX - self.batch.index() as u32;
        let drawn: u128 = u128::from(step) * size as u128;
        let epoch: u64 = (drawn / len as u128) as u64;
        let start: usize = (drawn % len as u128) as usize;
        let shuffle = Shuffle {
            indices: self.indices,
            firsts: self.firsts,
            len,
            size,
            epoch,
            start,
            seed,
            stream,
        };
        if self.matrices.is_empty() && machine.shuffle(graph, &shuffle) {
            return;
        }
        let entries: &mut Vec<Entry> = &mut self.entries;
        entries.clear();
        entries.reserve_exact(size);
        shuffle.for_each_row(&mut self.rounds, |row| {
            entries.push(Entry { value: row as u32, place: entries.len() as u32 });
        });
        machine.write(graph, self.indices, &|place| self.entries[place].value.into());
        self.write_entries(machine, graph);
        match shuffle.may_repeat() {
            true => self.write_firsts(machine, graph),
            false => machine.write(graph, self.firsts, &|place| place as f64),
        }
    }

    /// Takes note of the rows that the data have given.
    pub fn take_given(&mut self, machine: &mut Machine, graph: &Graph) {
        let rows = machine.input(graph, self.indices);
        let entry = |(row, place): (f64, u32)| Entry { value: row as u32, place };
        self.entries.clear();
        self.entries.extend(rows.into_iter().zip(0..).map(entry));
        self.write_entries(machine, graph);
        self.write_firsts(machine, graph);
    }

    /// Gives the sizes of `binding` room for the entries of its sparse matrices. `held` has the rows
    /// that earlier data gave.
    pub fn make_room_in(&self, binding: &mut Binding, held: impl FnOnce() -> Vec<f64>) {
        if self.matrices.is_empty() {
            return;
        }
        let given: Vec<f64> = match binding.written(self.indices) {
            Some(rows) => (0..binding.sizes[self.batch]).map(rows).collect(),
            None if self.is_given && !binding.stale.contains(&self.indices) => held(),
            None => Vec::new(),
        };
        self.matrices.iter().for_each(|matrix| matrix.make_room_in(binding, &given));
    }

    fn write_entries(&mut self, machine: &mut Machine, graph: &Graph) {
        for matrix in &mut self.matrices {
            matrix.write(machine, graph, self.entries.iter().map(|entry| entry.value));
        }
    }

    fn write_firsts(&mut self, machine: &mut Machine, graph: &Graph) {
        self.entries.sort_unstable();
        for repeats in self.entries.chunk_by_mut(|a, b| a.value == b.value) {
            let first = repeats[0].place;
            for entry in repeats {
                entry.value = first;
            }
        }
        self.entries.sort_unstable_by_key(|entry| entry.place);
        machine.write(graph, self.firsts, &|place| self.entries[place].value.into());
    }
}
