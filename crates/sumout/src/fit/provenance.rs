//! Whether a fit's parameters have learnt from the data that it holds and from no others. Only then
//! can a query tell from those data which elements of a latent the fit knows nothing about.

use std::sync::OnceLock;

use sumout_runtime::Runtime;

use crate::checkpoint::Saved;
use crate::posterior::Learnt;

/// The fact that a checkpoint has if its parameters have learnt from one data set alone.
const CHECKSUM: &str = "data_crc32";

#[derive(Default)]
pub(super) struct Provenance {
    /// Whether the parameters are more than their starts.
    has_learnt: bool,
    has_other_data: bool,
    /// That of the current data, once it has been needed.
    checksum: OnceLock<u32>,
}

impl Provenance {
    pub fn learnt(&self) -> Learnt {
        if self.has_other_data { Learnt::OtherData } else { Learnt::TheseData }
    }

    fn checksum(&self, runtime: &Runtime) -> String {
        format!("{:08x}", self.checksum.get_or_init(|| runtime.checksum_of_data()))
    }

    /// Notes that the parameters have learnt something that the count of steps does not show.
    pub fn note_learning(&mut self) {
        self.has_learnt = true;
    }

    /// Notes that it will only ever hold one batch of its data.
    pub fn note_stream(&mut self) {
        self.has_other_data = true;
    }

    /// Notes that a fit which had taken `steps` has been given data.
    pub fn note_new_data(&mut self, steps: u64) {
        self.has_other_data |= self.has_learnt || steps > 0;
        self.checksum.take();
    }

    /// Notes that the parameters are now those of `saved`.
    pub fn note_loading(&mut self, runtime: &Runtime, saved: &Saved) {
        self.has_learnt = true;
        self.has_other_data = runtime.record().streamed.is_some()
            || saved.text(CHECKSUM).is_none_or(|own| own != self.checksum(runtime));
    }

    /// What a checkpoint says of it.
    pub fn fact(&self, runtime: &Runtime) -> Option<(String, String)> {
        (!self.has_other_data).then(|| (CHECKSUM.into(), self.checksum(runtime)))
    }
}
