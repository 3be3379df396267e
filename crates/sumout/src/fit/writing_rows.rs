//! Queries on a stream, whose answers go to a file a batch at a time.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use sumout_arrow::Writer;
use sumout_data::refusal;
use sumout_ir::DimId;
use sumout_ir::random::Key;
use sumout_model::record::{Record, Statistics};
use sumout_model::{
    Data, ErrorKind, Result, Source, Stream, as_one_batch, new_error, sharded, stream_of,
};
use sumout_runtime::ranks_of;

use super::state::Fit;
use super::streaming::Streaming;
use crate::frame::Frame;
use crate::posterior::Posterior;

/// Where a `rank` writes: `NAME.rank-N.parquet` beside the `path` of the first.
fn path_on(rank: usize, path: &Path) -> PathBuf {
    let mut extension = OsString::from(format!("rank-{rank}"));
    if let Some(own) = path.extension() {
        extension.push(".");
        extension.push(own);
    }
    if rank == 0 { path.to_owned() } else { path.with_extension(extension) }
}

fn are_the_same_rows(a: &dyn Source, b: &dyn Source) -> bool {
    (a.first_row(), a.rows(), a.paths()) == (b.first_row(), b.rows(), b.paths())
}

impl Fit {
    /// Answers a question for every row of a [stream](crate::Parquet::stream), and writes those
    /// answers to a Parquet file in the rows' order. It needs the feature `arrow`.
    ///
    /// `answer` gets the [posterior on](Fit::posterior_on) each batch. Draw number n of a global site
    /// is the same in all of them. If the stream has labels that the fit lacks, each is a
    /// [prediction](Posterior::predict). A failure leaves any older file as it was.
    ///
    /// ```no_run
    /// # use sumout::{Frame, Parquet, prelude::*};
    /// # fn write(fit: &mut Fit) -> sumout::Result<()> {
    /// let points = Parquet::open("points")?.stream("points", 100_000);
    /// fit.write_rows(&points, "classes.parquet", |mut posterior| {
    ///     Frame::along(["points"]).with("class", &posterior.most_likely("z")?)
    /// })
    /// # }
    /// ```
    pub fn write_rows(
        &mut self,
        data: &Data,
        path: impl AsRef<Path>,
        mut answer: impl FnMut(Posterior) -> Result<Frame>,
    ) -> Result<()> {
        let Some(stream) = stream_of(data) else {
            let message: &str = "`write_rows` needs a stream; for data in memory, write a `Frame` of `posterior_on`";
            return new_error(ErrorKind::InvalidInput, message).fail();
        };
        let rank: usize = self.runtime.ranks().place().rank.max(ranks_of(data).place().rank);
        let path: &Path = &path_on(rank, path.as_ref());
        if path.canonicalize().is_ok_and(|own| stream.source.paths().contains(&own)) {
            return Err(refusal(
                path,
                "the stream reads it; write the answers to another file".into(),
            ));
        }
        let data: &Data = &sharded(data, None);
        let rows: DimId = self.runtime.record().plate_called(&stream.plate)?;
        let mut streaming: Streaming = self.stream_for_queries(stream, data, rows)?;
        let is_prediction: bool = streaming.has_unseen_labels();
        let mut writer: Option<Writer> = None;
        for (number, first) in (0..).zip((0..streaming.len.max(1)).step_by(stream.batch)) {
            let batch: Data = as_one_batch(data, &streaming.read(number)?);
            let [low, high] = Key::new(rank as u64, number).words();
            let noise: u64 = u64::from(high) << 32 | u64::from(low);
            let posterior: Result<Posterior> = match is_prediction {
                true => self.posterior().predict(&stream.plate, &batch),
                false => self.posterior_on(&batch),
            };
            let posterior = posterior.map(|own| own.of_batch(rows, noise));
            let frame: Frame =
                posterior.and_then(&mut answer).map_err(|error| streaming.locate(error))?;
            let answers =
                frame.of_batch(&stream.plate, stream.source.first_row() + first)?.to_arrow();
            match &mut writer {
                Some(writer) => writer.write(&answers)?,
                None => writer.insert(Writer::new(path, answers.schema())?).write(&answers)?,
            }
        }
        writer.expect("even no rows are one batch").finish()
    }

    fn stream_for_queries(&self, stream: &Stream, data: &Data, rows: DimId) -> Result<Streaming> {
        let record: &Record = self.runtime.record();
        record.check_rows_are_apart(rows, &self.objective.neutral.sites, Statistics::Held)?;
        // Each question asks for what it needs, and new rows have no observations.
        let mut streaming =
            Streaming::new(stream, record, data, |_| false, None, self.runtime.resources().budget)?;
        streaming.adopt_labels(&self.runtime);
        let fitted: Option<&Streaming> =
            self.streaming.as_ref().filter(|own| own.plate == stream.plate);
        let has_parameters: bool =
            fitted.map_or(record.is_fitted_along(rows), Streaming::gives_numbers);
        if has_parameters
            && fitted.is_none_or(|own| !are_the_same_rows(&*own.source, &*stream.source))
        {
            let message: &str = "the fit has parameters for its own rows, so it can stream only the files \
                                 that it was built on; for new rows, use `predict`";
            return new_error(ErrorKind::InvalidInput, message).site(&stream.plate).fail();
        }
        if has_parameters {
            streaming.give_numbers(record);
        }
        Ok(streaming)
    }
}
