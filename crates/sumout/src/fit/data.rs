//! Giving a fit other data.

use sumout_model::{Data, Result};

use super::state::Fit;

impl Fit {
    /// Replaces the inputs that `data` have, and keeps the others. Sizes may change, except along a
    /// dimension that a parameter has. If the data are refused, the fit keeps the old ones.
    pub fn set_data(&mut self, data: &Data) -> Result<()> {
        self.runtime.set_data(data)
    }
}
