//! All that is known of a stream before its first batch.

use std::sync::Arc;

use sumout_model::{Column, Data, RowLengths, computed};

use crate::extent::{Extent, labelled};
use crate::files::{Chosen, File, Origin, Piece};

#[derive(Debug)]
pub struct Table {
    pub files: Arc<[File]>,
    /// In the order of their rows.
    pub pieces: Vec<Piece>,
    pub chosen: Chosen,
    /// The labels of each input. Every batch shares them.
    pub labels: Vec<Option<Arc<[String]>>>,
    pub rows: usize,
}

impl Table {
    pub fn new(files: Arc<[File]>, pieces: Vec<Piece>, chosen: Chosen) -> Self {
        let labels = chosen.extents.iter().map(Extent::listed).collect();
        let rows: usize = pieces.iter().map(|piece| piece.len).sum();
        Self { files, pieces, chosen, labels, rows }
    }

    /// The most that so many decoded `rows` take.
    pub fn bytes_of(&self, rows: usize) -> usize {
        // A sparse input has keys and values, which grow by doubling, and where each row ends.
        let of_sparse = |lengths: &RowLengths| 4 * lengths.most_entries(rows) + 2 * rows;
        let numbers =
            |own: &Extent| own.lengths.as_ref().map_or(own.width().saturating_mul(rows), of_sparse);
        let numbers: usize = self.chosen.extents.iter().map(numbers).fold(0, usize::saturating_add);
        numbers.saturating_mul(size_of::<f64>()).saturating_add(rows * size_of::<u32>())
    }

    /// What reading any one file takes, beside the rows that come of it.
    pub fn reading_bytes(&self) -> usize {
        let of_file = |(number, file): (usize, &File)| {
            let column = |origins: &Vec<Origin>| match origins[number] {
                Origin::Leaf(at) => file.decoding_bytes[file.leaves[at].root],
                Origin::Key(_) => 0,
            };
            file.footer_bytes + self.chosen.origins.iter().map(column).sum::<usize>()
        };
        self.files.iter().enumerate().map(of_file).max().unwrap_or(0)
    }

    /// Data of so many `rows`, with all the labels and the most entries, whose numbers are all 0.
    pub fn blank(&self, rows: usize) -> Data<'static> {
        let mut data: Data = Data::new();
        for (extent, labels) in self.chosen.extents.iter().zip(&self.labels) {
            let zeros = |shape: Vec<usize>| computed(shape, |_| 0.0);
            let column: Column = match extent.lengths.as_ref().map(|own| own.most_entries(rows)) {
                Some(entries) => {
                    let starts =
                        computed(
                            vec![rows + 1],
                            move |row| if row == 0 { 0.0 } else { entries as f64 },
                        );
                    Column::sparse(
                        starts,
                        labelled(zeros(vec![entries]), labels.clone()),
                        zeros(vec![entries]),
                    )
                }
                None => labelled(zeros(extent.shape(rows)), labels.clone()),
            };
            data = data.with(&extent.name, column);
        }
        data
    }

    /// Where `row` is, in words.
    pub fn locate(&self, row: usize) -> String {
        let after: usize = self.pieces.partition_point(|piece| piece.first <= row);
        let Piece { file, group, skipped, first, .. } = self.pieces[after - 1];
        let file: &File = &self.files[file];
        let earlier: usize = file.groups[..group].iter().sum();
        format!("row {} of {}", earlier + skipped + row - first, file.path.display())
    }
}
