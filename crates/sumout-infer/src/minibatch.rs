//! The rows of each minibatch: drawn where the data give none, and scanned for repeats.

use sumout_ir::random::Key;
use sumout_ir::{DimId, Graph, InputId, Op};
use sumout_model::record::Record;
use sumout_plan::Machine;

#[derive(Clone, Debug)]
pub struct Minibatch {
    pub indices: InputId,
    /// For each element of the batch, the first that has the same row.
    firsts: InputId,
    batch: DimId,
    full: DimId,
    /// Whether rows may be drawn: no other input lies along the batch, to be paired with them.
    pub may_draw: bool,
    /// Whether the current data give the rows.
    pub is_given: bool,
    /// Each element's row and position; kept so that a step allocates nothing.
    pairs: Vec<(u32, u32)>,
}

/// Position `at` of a random permutation of `len` positions: a Feistel network over the next even
/// power of two, repeated until it lands inside. It takes no memory and no time to set up.
fn permuted(key: Key, len: usize, at: usize) -> usize {
    let half = len.next_power_of_two().ilog2().div_ceil(2).max(2);
    let mask = (1u64 << half) - 1;
    let mut at = at as u64;
    loop {
        let round = |(left, right): (u64, u64), round: u64| {
            (right, left ^ (u64::from(key.bits(round << 32 | right)[0]) & mask))
        };
        let (left, right) = (0..6).fold((at >> half, at & mask), round);
        at = left << half | right;
        if at < len as u64 {
            return at as usize;
        }
    }
}

impl Minibatch {
    /// Those of `record` whose rows `is_read` says are used.
    pub fn all(record: &Record, is_read: impl Fn(InputId) -> bool) -> Vec<Self> {
        let graph = &record.graph;
        let input = |node| {
            if let Op::Input(input) = graph[node].op {
                input
            } else {
                unreachable!("rows are inputs")
            }
        };
        let mut all: Vec<Self> = record
            .subsamples
            .iter()
            .map(|(&batch, subsample)| {
                let indices = input(subsample.indices);
                let may_draw = record.inputs.iter().all(|other| {
                    other.id == indices || !graph.input(other.id).order.contains(&batch)
                });
                Self {
                    indices,
                    firsts: input(subsample.firsts),
                    batch,
                    full: subsample.full,
                    may_draw,
                    is_given: false,
                    pairs: Vec::new(),
                }
            })
            .collect();
        all.retain(|minibatch| minibatch.may_draw || is_read(minibatch.indices));
        all.sort_by_key(|minibatch| minibatch.batch);
        all
    }

    /// Writes the rows of step `step`: the next of one shuffle after another, or all in order.
    pub fn draw(&mut self, machine: &mut Machine, graph: &Graph, seed: u64, step: u64) {
        let len = machine.sizes()[self.full].max(1);
        let size = machine.sizes()[self.batch];
        let row = |at: usize| {
            let drawn = u128::from(step) * size as u128 + at as u128;
            let shuffle = Key::new(seed, (drawn / len as u128) as u64)
                .stream(u32::MAX - self.batch.index() as u32);
            if size == len { at } else { permuted(shuffle, len, (drawn % len as u128) as usize) }
        };
        self.pairs.clear();
        self.pairs.extend((0..size).map(|at| (row(at) as u32, at as u32)));
        machine.write(graph, self.indices, &|at| self.pairs[at].0.into());
        self.write_firsts(machine, graph);
    }

    /// Takes note of the rows that the data have given.
    pub fn take_given(&mut self, machine: &mut Machine, graph: &Graph) {
        self.pairs.clear();
        self.pairs.extend(
            machine
                .input(graph, self.indices)
                .into_iter()
                .zip(0..)
                .map(|(row, at)| (row as u32, at)),
        );
        self.write_firsts(machine, graph);
    }

    fn write_firsts(&mut self, machine: &mut Machine, graph: &Graph) {
        self.pairs.sort_unstable();
        for repeats in self.pairs.chunk_by_mut(|a, b| a.0 == b.0) {
            let first = repeats[0].1;
            repeats.iter_mut().for_each(|pair| *pair = (pair.1, first));
        }
        self.pairs.sort_unstable();
        machine.write(graph, self.firsts, &|at| self.pairs[at].1.into());
    }
}
