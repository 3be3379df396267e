//! The order in which one pass reads the rows, and a place in that order that is being read.

use fastrand::Rng;
use sumout_model::Result;

use super::rows::Rows;
use super::table::Table;
use crate::cells::Cells;
use crate::files::{Piece, Reader};

/// A table's pieces, end to end in a circle.
pub struct Order {
    pieces: Vec<Piece>,
    /// Where each ends.
    ends: Vec<usize>,
    /// Where the pass starts. The rows that fill up its last batch are then any at all.
    turn: usize,
}

impl Order {
    /// With `rng`, a random one. A file's row groups stay together, so that its footer is read once.
    pub fn new(table: &Table, rng: Option<Rng>) -> Self {
        let mut files: Vec<Vec<Piece>> =
            table.pieces.chunk_by(|a, b| a.file == b.file).map(Vec::from).collect();
        let mut turn: usize = 0;
        if let Some(mut rng) = rng {
            rng.shuffle(&mut files);
            files.iter_mut().for_each(|pieces| rng.shuffle(pieces));
            turn = rng.u64(..table.rows.max(1) as u64) as usize;
        }
        let pieces: Vec<Piece> = files.concat();
        let mut end: usize = 0;
        let ends = pieces.iter().map(|piece| {
            end += piece.len;
            end
        });
        Self { ends: ends.collect(), pieces, turn }
    }

    /// The rest of the piece that is at this `place` of the pass.
    fn from(&self, place: usize) -> Piece {
        let place: usize = (self.turn + place) % self.ends[self.ends.len() - 1];
        let at: usize = self.ends.partition_point(|&end| end <= place);
        let piece: Piece = self.pieces[at];
        piece.part(piece.len - (self.ends[at] - place)..piece.len)
    }
}

#[derive(Default)]
pub struct Lane {
    /// That of its next row in the pass.
    place: usize,
    reader: Reader,
    /// The file that it is in, and the number of its next row, once it has begun a piece.
    at: Option<(usize, usize)>,
    /// The last record batch, and how many of its rows are used.
    cells: Vec<Cells>,
    used: usize,
    decoded: usize,
}

impl Lane {
    pub fn at(place: usize) -> Self {
        Self { place, ..Self::default() }
    }

    /// Appends its next `count` rows to `out`. It decodes at most `chunk` at a time.
    pub fn read(
        &mut self,
        table: &Table,
        order: &Order,
        count: usize,
        chunk: usize,
        out: &mut Rows,
    ) -> Result<()> {
        let end: usize = self.place + count;
        while self.place < end {
            if self.used == self.decoded {
                self.decode(table, order, chunk)?;
            }
            let len: usize = (end - self.place).min(self.decoded - self.used);
            let (_, number) = self.at.as_mut().expect("it has decoded some rows");
            out.append(table, &self.cells, self.used..self.used + len, *number);
            *number += len;
            self.used += len;
            self.place += len;
        }
        Ok(())
    }

    fn decode(&mut self, table: &Table, order: &Order, chunk: usize) -> Result<()> {
        self.cells.clear();
        loop {
            if let Some((file, _)) = self.at
                && let Some(decoded) = self.reader.next(&table.files)?
            {
                for (extent, origins) in table.chosen.extents.iter().zip(&table.chosen.origins) {
                    let cells: Option<Cells> =
                        extent.within(|code| decoded.cells(&origins[file], code));
                    self.cells.push(cells.ok_or_else(|| decoded.file.changed())?);
                }
                self.used = 0;
                self.decoded = decoded.rows();
                return Ok(());
            }
            let piece: Piece = order.from(self.place);
            self.reader.begin(&table.files, piece, table.chosen.origins.iter(), chunk)?;
            self.at = Some((piece.file, piece.first));
        }
    }
}
