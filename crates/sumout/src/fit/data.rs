//! Giving a fit other data.

use sumout_model::{Data, Result};

use super::state::Fit;
use crate::diagnose::{self, DataChecks};

impl Fit {
    /// Replaces the inputs that `data` have, and keeps the others, each element with its label.
    /// Sizes may change, except along a dimension that a parameter has.
    ///
    /// The data are checked as [`Svi::build`](crate::Svi::build) checks them. If they are refused,
    /// the fit keeps the old ones. A check that needs a scan, or a pass over held data that are far
    /// larger than these, is left to the next step or query.
    pub fn set_data(&mut self, data: &Data) -> Result<()> {
        let joint = &self.objective.joint;
        let checks =
            self.data_checks.get_or_insert_with(|| DataChecks::new(self.runtime.graph(), joint));
        let mut doubts = Vec::new();
        self.runtime.set_data(data, |incoming| {
            doubts = checks.doubts(incoming);
            checks.run(incoming, joint)
        })?;
        doubts.into_iter().for_each(|doubt| self.runtime.warn(doubt));
        self.has_unchecked_data = true;
        self.provenance.note_new_data(self.state.steps);
        self.prepare_next_step();
        Ok(())
    }

    /// What comes before a query: all the checks of data that have come since the last, and a look
    /// at whether f32 resolves the parameters.
    pub(super) fn check_new_data(&mut self) -> Result<()> {
        if self.has_unchecked_data {
            self.prepare_next_step();
            diagnose::check_data(&mut self.runtime, &self.objective.joint)?;
            self.has_unchecked_data = false;
        }
        if self.resolution.is_due_for_query(self.state.steps) {
            self.check_resolution();
        }
        Ok(())
    }
}
