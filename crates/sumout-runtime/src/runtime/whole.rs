//! Inputs as all ranks together have them. For a process that is alone, or an input that is global,
//! these are the input itself.

use sumout_ir::{DimId, InputId, Sizes};
use sumout_model::labels::Labels;
use sumout_model::{ErrorKind, Ranks, Result, new_error};
use sumout_plan::Source;

use super::state::Runtime;
use crate::sharding::{Placement, whole_labels};

impl Runtime {
    /// The job whose rows it has some of.
    pub fn ranks(&self) -> &Ranks {
        &self.ranks
    }

    /// Refuses `what` needs all the rows at once, if they are streamed or sharded.
    pub fn check_has_all_rows(&self, what: &str) -> Result<()> {
        let how: &str = match (self.record.streamed, self.ranks.is_alone()) {
            (None, true) => return Ok(()),
            (Some(_), _) => "come from a stream",
            (None, false) => "are sharded",
        };
        let message: String = format!(
            "{what} needs all the rows in one process, but they {how}; use it on a fit to as many \
             of them as memory holds"
        );
        new_error(ErrorKind::InvalidInput, message).fail()
    }

    /// The sizes, with the rows of all ranks.
    pub fn whole_sizes(&self) -> Sizes {
        Sizes::new(self.graph(), |dim| self.whole_size(dim))
    }

    /// One of those.
    pub fn whole_size(&self, dim: DimId) -> usize {
        self.sizes()[if self.ranks.is_alone() { dim } else { self.graph().whole(dim) }]
    }

    /// Like [`Runtime::shape`].
    pub fn whole_shape(&self, input: InputId) -> Vec<usize> {
        self.graph().input(input).order.iter().map(|&dim| self.whole_size(dim)).collect()
    }

    /// Like [`Runtime::labels`]. Every rank must call it.
    pub fn whole_labels(&self) -> Result<Labels> {
        whole_labels(self.graph(), &self.labels, &self.ranks)
    }

    /// Where this rank's elements of `input` lie.
    pub fn placement(&self, input: InputId) -> Placement {
        Placement::new(self.graph(), &self.graph().input(input).order, self.sizes(), &self.ranks)
    }

    /// Like [`Runtime::visit`]. Every rank must call it.
    pub fn visit_whole(&self, input: InputId, take: impl FnMut(f64)) {
        self.placement(input).gather(|own| self.visit(input, own), take);
    }

    /// Like [`Runtime::read`]. Every rank must call it.
    pub fn read_whole(&self, input: InputId) -> Vec<f64> {
        let mut elements: Vec<f64> = Vec::with_capacity(self.placement(input).count());
        self.visit_whole(input, |element| elements.push(element));
        elements
    }

    /// A checksum of the global parameters, if one `is_due` or the host has set any since they were
    /// last found alike; otherwise 0.
    pub fn checksum_of_globals(&self, is_due: bool) -> u32 {
        let mut checksum = crc32fast::Hasher::new();
        if is_due || self.has_set_globals {
            let inputs = self.record.parameters.iter().map(|parameter| parameter.id);
            for input in inputs.filter(|&input| !self.placement(input).is_local()) {
                self.visit(input, |element| checksum.update(&element.to_le_bytes()));
            }
        }
        checksum.finalize()
    }

    /// Notes that all ranks had that checksum, unless they have failed.
    pub fn note_globals_alike(&mut self) {
        self.has_set_globals &= self.ranks.check().is_err();
    }

    /// Like [`Runtime::write`].
    pub fn write_whole(&mut self, input: InputId, source: Source) {
        let placement: Placement = self.placement(input);
        self.write(input, &|at| source(placement.whole(at)));
    }
}
