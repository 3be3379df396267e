//! Queries on a stream, whose answers go to a file a batch at a time.

use std::path::Path;

use sumout_arrow::Writer;
use sumout_ir::DimId;
use sumout_ir::random::Key;
use sumout_model::record::{Record, Statistics};
use sumout_model::{Data, ErrorKind, Result, Stream, as_one_batch, new_error, sharded, stream_of};

use super::state::Fit;
use super::streaming::Streaming;
use crate::frame::Frame;
use crate::posterior::Posterior;

impl Fit {
    /// Answers a question for every row of a [stream](crate::Parquet::stream), and writes those
    /// answers to a Parquet file in the rows' order. It needs the feature `arrow`.
    ///
    /// `answer` gets the [posterior on](Fit::posterior_on) each batch. Draw number n of a global site
    /// is the same in all of them. A failure leaves any older file as it was.
    ///
    /// ```no_run
    /// # use sumout::{Frame, Parquet, prelude::*};
    /// # fn write(fit: &Fit) -> sumout::Result<()> {
    /// let points = Parquet::open("points")?.stream("points", 100_000);
    /// fit.write_rows(&points, "classes.parquet", |posterior| {
    ///     Frame::along(["points"]).with("class", &posterior.most_likely("z")?)
    /// })
    /// # }
    /// ```
    pub fn write_rows(
        &self,
        data: &Data,
        path: impl AsRef<Path>,
        mut answer: impl FnMut(Posterior) -> Result<Frame>,
    ) -> Result<()> {
        let Some(stream) = stream_of(data) else {
            let message: &str = "`write_rows` needs a stream; for data in memory, write a `Frame` of `posterior_on`";
            return new_error(ErrorKind::InvalidInput, message).fail();
        };
        let data: &Data = &sharded(data, None);
        let rows: DimId = self.runtime.record().plate_called(&stream.plate)?;
        let mut streaming: Streaming = self.stream_for_queries(stream, data, rows)?;
        let mut writer: Option<Writer> = None;
        for (number, first) in (0..).zip((0..streaming.len.max(1)).step_by(stream.batch)) {
            let batch: Data = as_one_batch(data, &streaming.read(number)?);
            let [low, high] = Key::new(self.runtime.ranks().place().rank as u64, number).words();
            let noise: u64 = u64::from(high) << 32 | u64::from(low);
            let posterior = self.posterior_on(&batch).map(|own| own.of_batch(rows, noise));
            let frame: Frame =
                posterior.and_then(&mut answer).map_err(|error| streaming.locate(error))?;
            let answers = frame.of_batch(&stream.plate, first)?.to_arrow();
            match &mut writer {
                Some(writer) => writer.write(&answers)?,
                None => {
                    writer.insert(Writer::new(path.as_ref(), answers.schema())?).write(&answers)?
                }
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
        if has_parameters && fitted.is_none_or(|own| own.len != streaming.len) {
            let message: &str = "the fit has parameters for its own rows, so it can stream only those, \
                                 and only if it was built on a stream; for new rows, use `predict`";
            return new_error(ErrorKind::InvalidInput, message).site(&stream.plate).fail();
        }
        if has_parameters {
            streaming.give_numbers(record);
        }
        Ok(streaming)
    }
}
