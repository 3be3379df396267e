//! Giving a fit other data.

use sumout_model::record::Record;
use sumout_model::{Data, Ranks, Result, Shard, knowing, shard_of, sharded};
use sumout_runtime::agreed;

use super::state::Fit;
use super::streaming::check_not_streamed;
use crate::diagnose::{self, DataChecks};

impl Fit {
    /// Replaces the inputs that `data` have, and keeps the others, each element with its label.
    /// Sizes may change, except along a dimension that a parameter has.
    ///
    /// The data are checked as [`Svi::build`](crate::Svi::build) checks them. If they are refused,
    /// the fit keeps the old ones. A check that needs a scan, or a pass over held data that are far
    /// larger than these, is left to the next step or query.
    ///
    /// If its rows are sharded, every rank calls this with its own.
    pub fn set_data(&mut self, data: &Data) -> Result<()> {
        let outcome: Result<()> = self.as_agreed(data).and_then(|data| self.replace_data(&data));
        self.runtime.ranks().agree("setting data", outcome)
    }

    /// New `data`, as the ranks agree on them.
    fn as_agreed<'a>(&self, data: &Data<'a>) -> Result<Data<'a>> {
        let record: &Record = self.runtime.record();
        if let Some(streaming) = &self.streaming {
            check_not_streamed(&streaming.plate, record, data)?;
        }
        let ranks: &Ranks = self.runtime.ranks();
        let shard = |plate: String| Shard::new(plate, ranks);
        let shard: Option<Shard> =
            shard_of(data).cloned().or(self.outline.sharded.clone().map(shard));
        let data: Data = knowing(&sharded(data, shard), self.runtime.labels());
        agreed(record, &data, Some(self.runtime.sizes()))
    }

    fn replace_data(&mut self, data: &Data) -> Result<()> {
        let ranks: Ranks = self.runtime.ranks().clone();
        let joint = &self.objective.joint;
        let checks =
            self.data_checks.get_or_insert_with(|| DataChecks::new(self.runtime.graph(), joint));
        let mut doubts = Vec::new();
        self.runtime.set_data(data, |incoming| {
            doubts = checks.doubts(incoming);
            ranks.agree("checking data", checks.run(incoming, joint))
        })?;
        doubts.into_iter().for_each(|doubt| self.runtime.warn(doubt));
        self.has_unchecked_data = true;
        self.provenance.note_new_data(self.state.steps);
        if let Some(streaming) = &mut self.streaming {
            streaming.adopt_labels(&self.runtime);
        }
        self.draw_next_rows();
        Ok(())
    }

    /// What comes before a query: all the checks of data that have come since the last, and a look
    /// at whether f32 resolves the parameters.
    pub(super) fn check_new_data(&mut self) -> Result<()> {
        if self.has_unchecked_data {
            self.draw_next_rows();
            diagnose::check_data(&mut self.runtime, &self.objective.joint)?;
            self.has_unchecked_data = false;
        }
        if self.resolution.is_due_for_query(self.state.steps) {
            self.check_resolution();
        }
        Ok(())
    }
}
