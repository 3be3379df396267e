//! A fit's side of a stream: which batch it holds, and where that batch's rows came from.
//!
//! Step number n takes batch number n, so a checkpoint needs to say nothing of the stream.

use std::ops::Range;
use std::sync::Arc;

use sumout_ir::{DimId, Graph};
use sumout_model::record::Record;
use sumout_model::{
    Batch, Batches, Column, Data, Error, ErrorKind, Outline, Result, Source, Stream, Wanted,
    at_row, column_of, labels, new_error, numbers_of, prefaced, recoded, replacing,
};
use sumout_plan::{BufferReport, BufferRole, host_buffer};
use sumout_runtime::Runtime;

/// What a stream's buffer may take unless the user says, or half the budget if that is less.
const USUAL_BUFFER_BYTES: usize = 256 << 20;

/// How the codes of an input become positions among the fit's labels.
#[derive(Clone)]
struct Recoding {
    input: String,
    positions: Arc<[usize]>,
    labels: Arc<[String]>,
}

#[derive(Clone)]
pub(crate) struct Streaming {
    pub plate: String,
    /// How many rows the stream has.
    pub len: usize,
    /// How many a batch has, but for the last of a pass.
    batch: usize,
    #[cfg_attr(not(feature = "arrow"), expect(dead_code))]
    pub source: Arc<dyn Source>,
    batches: Arc<dyn Batches>,
    /// The input that takes the numbers of a batch's rows, if anything reads those.
    numbers: Option<String>,
    recodings: Vec<Recoding>,
    /// The number of the batch that the fit has,
    held: Option<u64>,
    /// and of the one that was read last.
    last: Option<u64>,
}

impl Streaming {
    /// Looks through `stream` for the inputs of `record` along `rows`. It must have those that
    /// `is_required` picks, and `data` none. With a `seed`, the rows are shuffled.
    pub fn new(
        stream: &Stream,
        record: &Record,
        data: &Data,
        is_required: impl Fn(&str) -> bool,
        seed: Option<u64>,
        budget: Option<usize>,
    ) -> Result<Self> {
        let rows: DimId = record.plate_called(&stream.plate)?;
        check_size(stream)?;
        let mut names: Vec<&str> =
            record.inputs_by_row(rows).map(|own| record.source_of(own)).collect();
        names.sort_unstable();
        names.dedup();
        check_not_streamed(&stream.plate, record, data)?;
        let (required, optional) = names.into_iter().partition(|name| is_required(name));
        let most_bytes: usize = budget.map_or(usize::MAX, |all| all / 2).min(USUAL_BUFFER_BYTES);
        let wanted = Wanted { required, optional, batch: stream.batch, seed, most_bytes };
        Ok(Self {
            plate: stream.plate.clone(),
            len: stream.source.rows(),
            batch: stream.batch,
            source: stream.source.clone(),
            batches: stream.source.survey(&wanted)?,
            numbers: None,
            recodings: Vec::new(),
            held: None,
            last: None,
        })
    }

    /// Gives each batch the numbers of its rows, by which the streamed plate of `record` finds its
    /// local parameters.
    pub fn give_numbers(&mut self, record: &Record) {
        let graph: &Graph = &record.graph;
        let indices = record.streamed.map(|rows| graph.input_of(record.subsamples[&rows].indices));
        self.numbers = indices.map(|input| graph.input(input).name.to_string());
    }

    /// Whether it does.
    pub fn gives_numbers(&self) -> bool {
        self.numbers.is_some()
    }

    /// Data with the sizes of the largest batch.
    pub fn blank(&self) -> Data<'static> {
        self.batches.blank()
    }

    pub fn buffer(&self) -> BufferReport {
        host_buffer("(stream)", BufferRole::Data, Vec::new(), self.batches.buffer_bytes())
    }

    /// The batches of the pass that has batch `number`.
    pub fn pass_of(&self, number: u64) -> Range<u64> {
        let count: u64 = self.len.div_ceil(self.batch).max(1) as u64;
        let first: u64 = number - number % count;
        first..first + count
    }

    /// The share of all the rows that batch `number` has.
    pub fn share_of(&self, number: u64) -> f64 {
        let before: usize = (number - self.pass_of(number).start) as usize * self.batch;
        if self.len == 0 { 1.0 } else { self.batch.min(self.len - before) as f64 / self.len as f64 }
    }

    /// The inputs of batch `number`.
    pub fn read(&mut self, number: u64) -> Result<Data<'static>> {
        self.held = None;
        let Batch { mut data, rows } = self.batches.get(number, self.numbers.is_some())?;
        for Recoding { input, positions, labels } in &self.recodings {
            let codes: &Column = column_of(&data, input).expect("all batches have the same inputs");
            let column: Column = recoded(codes, positions.clone(), labels.clone());
            data = replacing(data, input, column);
        }
        if let Some(name) = &self.numbers {
            data = data.with(name, rows);
        }
        self.last = Some(number);
        Ok(data)
    }

    /// Gives later batches the very labels that `runtime` has, so that none need be compared again.
    pub fn adopt_labels(&mut self, runtime: &Runtime) {
        let graph: &Graph = runtime.graph();
        let blank: Data = self.blank();
        self.recodings.clear();
        for input in &runtime.record().inputs {
            let name: &str = &graph.input(input.id).name;
            if let Some(own) = Outline::of(&blank).coded.get(name)
                && let Some(all) =
                    input.range.and_then(|dim| runtime.labels().get(graph.dim_name(dim)))
                && let Ok(positions) = labels::positions(own, all)
            {
                let positions: Arc<[usize]> = positions.into();
                self.recodings.push(Recoding {
                    input: name.into(),
                    positions,
                    labels: all.clone(),
                });
            }
        }
    }

    /// Whether it has labels that the fit lacked when they were [adopted](Self::adopt_labels).
    #[cfg(feature = "arrow")]
    pub fn has_unseen_labels(&self) -> bool {
        self.recodings.len() < Outline::of(&self.blank()).coded.len()
    }

    /// Gives `runtime` batch `number`. Its observations are checked by the step that takes it.
    pub fn supply(&mut self, runtime: &mut Runtime, number: u64) -> Result<()> {
        if self.held == Some(number) || self.len == 0 {
            return Ok(());
        }
        let data: Data = self.read(number)?;
        runtime.set_data(&data, |_| Ok(())).map_err(|error| self.locate(error))?;
        self.held = Some(number);
        Ok(())
    }

    /// Which of all the rows is at this `place` in the last batch. It may read that again.
    fn number_of(&self, place: usize) -> Option<usize> {
        let Batch { rows, .. } = self.batches.get(self.last?, true).ok()?;
        let (count, number) = numbers_of(&rows);
        (place < count).then(|| number(place) as usize)
    }

    /// `error`, with the file and the row in place of a position in the last batch.
    pub fn locate(&self, error: Error) -> Error {
        let all: String = format!("(all {})", self.plate);
        let mut position: Vec<(String, usize)> = error.row().to_vec();
        let is_row = |(dim, _): &&mut (String, usize)| *dim == self.plate || *dim == all;
        let Some((dim, row)) = position.iter_mut().find(is_row) else { return error };
        if *dim == self.plate {
            let Some(number) = self.number_of(*row) else { return error };
            *row = number;
        }
        dim.clone_from(&self.plate);
        let preface: String = format!("in {}, ", self.batches.locate(*row));
        prefaced(at_row(error, position), &preface)
    }
}

fn check_size(stream: &Stream) -> Result<()> {
    let len: usize = stream.source.rows();
    let (kind, message): (ErrorKind, String) = if stream.batch == 0 {
        (ErrorKind::InvalidSetting, "batches of 0 rows are asked for; ask for at least 1".into())
    } else if i32::try_from(len).is_err() {
        (
            ErrorKind::TooLarge,
            format!("a stream has at most {} rows, not {len}; take a `slice`", i32::MAX),
        )
    } else {
        return Ok(());
    };
    new_error(kind, message).site(&stream.plate).fail()
}

/// Refuses `data` that have an input which the stream along `plate` gives.
pub(super) fn check_not_streamed(plate: &str, record: &Record, data: &Data) -> Result<()> {
    let mut by_row = record.inputs_by_row(record.plate_called(plate)?);
    let is_given = |name: &str| column_of(data, name).is_some();
    let Some(input) = by_row.find(|own| is_given(&record.graph.input(own.id).name)) else {
        return Ok(());
    };
    let message: String = format!(
        "it lies along `{plate}`, whose rows come from a stream; make it a column of the files"
    );
    new_error(ErrorKind::InvalidInput, message).site(record.source_of(input)).at(input.line).fail()
}

/// `error` as a stream [locates](Streaming::locate) it, if there is one.
pub(super) fn located(streaming: &Option<Streaming>, error: Error) -> Error {
    match streaming {
        Some(streaming) => streaming.locate(error),
        None => error,
    }
}
