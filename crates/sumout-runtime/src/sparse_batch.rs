//! The entries that a sparse matrix has in the rows of a minibatch. The host lists them at each
//! step, so that the step's time follows those entries, however uneven the rows are.
//!
//! ```text
//! rows of entries   [0, 0, 2, 3, 3]     batch [3, 0]
//! picks             [3, 4, 0, 1]        places [0, 0, 1, 1]
//! ```

use std::ops::Range;

use sumout_ir::{DimId, Graph, InputId, Sizes};
use sumout_model::RowLengths;
use sumout_model::bind::Binding;
use sumout_model::record::{Record, SparseBatch};
use sumout_plan::{BufferReport, BufferRole, Machine, Source, host_buffer};

/// Where each row's entries are.
#[derive(Clone, Debug, Default)]
struct RowIndex {
    /// One more than there are rows.
    starts: Vec<u32>,
    /// The entries by row. It is empty if they lie so already, as they do until labels move.
    order: Vec<u32>,
    lengths: RowLengths,
}

impl RowIndex {
    fn new(row_of: Source, entries: usize, rows: usize) -> Self {
        let row_of = |entry: usize| row_of(entry) as usize;
        let mut starts: Vec<u32> = vec![0; rows + 1];
        (0..entries).for_each(|entry| starts[row_of(entry) + 1] += 1);
        let mut lengths = RowLengths::default();
        for row in 0..rows {
            lengths.add(starts[row + 1] as usize);
            starts[row + 1] += starts[row];
        }
        let mut order: Vec<u32> = Vec::new();
        if !(0..entries).is_sorted_by_key(row_of) {
            order.extend(0..entries as u32);
            order.sort_by_key(|&entry| row_of(entry as usize));
        }
        Self { starts, order, lengths }
    }

    /// A row has none while the data lack the matrix.
    fn span(&self, row: usize) -> Range<u32> {
        self.starts.get(row..row + 2).map_or(0..0, |ends| ends[0]..ends[1])
    }

    fn entries(&self, row: usize) -> impl Iterator<Item = u32> {
        self.span(row).map(|at| self.order.get(at as usize).copied().unwrap_or(at))
    }
}

/// One sparse matrix of a minibatch.
#[derive(Clone, Debug)]
pub struct BatchEntries {
    source: SparseBatch,
    /// The input that has each entry's row, with the dimensions of the entries and of the rows.
    row_of: InputId,
    all: [DimId; 2],
    index: RowIndex,
    /// The pick and the place of each entry, kept so that a step allocates nothing.
    listed: Vec<[u32; 2]>,
}

impl BatchEntries {
    /// Those of the minibatch `batch`.
    pub fn all(record: &Record, batch: DimId) -> Vec<Self> {
        let new = |&source: &SparseBatch| {
            let matrix = &record.sparse[source.matrix];
            Self {
                source,
                row_of: record.graph.input_of(matrix.row_of),
                all: [matrix.entries, matrix.rows],
                index: RowIndex::default(),
                listed: Vec::new(),
            }
        };
        record.sparse_batches.iter().filter(|own| own.batch == batch).map(new).collect()
    }

    /// Gives its dimension in `sizes` room for any rows that may be drawn.
    pub fn make_room(&self, sizes: &mut Sizes) {
        let drawn: usize = self.index.lengths.most_entries(sizes[self.source.batch]);
        sizes.set(self.source.entries, drawn.max(sizes[self.source.entries]));
    }

    /// The same for the data of `binding`, and also for the rows that are `given`.
    pub fn make_room_in(&self, binding: &mut Binding, given: &[f64]) {
        let fresh: Option<RowIndex> = self.index_of(binding);
        let index: &RowIndex = fresh.as_ref().unwrap_or(&self.index);
        let drawn: usize = index.lengths.most_entries(binding.sizes[self.source.batch]);
        let of_given: usize = given.iter().map(|&row| index.span(row as usize).len()).sum();
        binding.sizes.set(self.source.entries, drawn.max(of_given));
    }

    fn index_of(&self, binding: &Binding) -> Option<RowIndex> {
        let [entries, rows] = self.all.map(|dim| binding.sizes[dim]);
        Some(RowIndex::new(binding.written(self.row_of)?, entries, rows))
    }

    /// Takes note of data that are about to be written.
    pub fn follow(&mut self, binding: &Binding) {
        if binding.stale.contains(&self.row_of) {
            self.index = RowIndex::default();
        } else if let Some(fresh) = self.index_of(binding) {
            self.index = fresh;
        }
        self.listed.clear();
        self.listed.reserve_exact(binding.sizes[self.source.entries]);
    }

    /// Writes the entries of the batch that has these `rows`.
    pub fn write(&mut self, machine: &mut Machine, graph: &Graph, rows: impl Iterator<Item = u32>) {
        self.listed.clear();
        for (row, place) in rows.zip(0..) {
            self.listed.extend(self.index.entries(row as usize).map(|pick| [pick, place]));
        }
        machine.resize_one(self.source.entries, self.listed.len());
        for (side, node) in [self.source.picks, self.source.places].into_iter().enumerate() {
            machine.write(graph, graph.input_of(node), &|at| self.listed[at][side].into());
        }
    }
}

/// What the host holds for the minibatches of sparse matrices, at these `sizes`.
pub fn sparse_buffers(record: &Record, sizes: &Sizes) -> Vec<BufferReport> {
    let mut buffers: Vec<BufferReport> = Vec::new();
    for own in &record.sparse_batches {
        let matrix = &record.sparse[own.matrix];
        for (dim, bytes) in [(matrix.rows, size_of::<u32>()), (own.entries, size_of::<[u32; 2]>())]
        {
            let dims = vec![(record.graph.dim_name(dim).to_owned(), sizes[dim])];
            buffers.push(host_buffer(&matrix.name, BufferRole::Data, dims, bytes));
        }
    }
    buffers
}
