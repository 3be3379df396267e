//! Moving a fit's tensors to and from a checkpoint.

use std::path::Path;

use rustc_hash::FxHashSet;
use sumout_data::tensors::Tensor;
use sumout_ir::InputId;
use sumout_model::{Error, Result};

use super::state::Fit;
use crate::checkpoint::{self, Saved};

const PARAMETER: &str = "parameter/";

/// An input, with its name in a checkpoint.
struct Slot {
    name: String,
    input: InputId,
}

/// The error for a tensor `name` that does not match the fit, because of `cause`.
fn mismatch(saved: &Saved, name: &str, cause: &str) -> Error {
    let owner = if name.starts_with(PARAMETER) {
        "another model or guide; build the one that saved it"
    } else {
        "a fit with another optimiser; use that one, or `load_parameters`"
    };
    saved.refusal(format!("{cause}, so it belongs to {owner}"))
}

impl Fit {
    /// Writes all that [`Svi::resume`](crate::Svi::resume) needs, but the data, as one safetensors
    /// file.
    ///
    /// It is written beside `path` and then renamed, so a kill at any moment leaves the old file or
    /// the new.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let tensor = |Slot { name, input }: Slot| Tensor {
            name,
            shape: self.runtime.shape(input),
            elements: self.runtime.read(input),
        };
        let tensors = self.all_slots().into_iter().map(tensor).collect();
        checkpoint::write(path.as_ref(), tensors, &self.state, &self.outline, &self.runtime)
    }

    /// Takes the parameters of a checkpoint and nothing else, for a warm start or for prediction.
    /// If the file is refused, nothing changes.
    pub fn load_parameters(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let saved = Saved::read(path.as_ref())?;
        self.check_labels(&saved)?;
        self.load_tensors(&saved, &self.parameter_slots(), PARAMETER)
    }

    /// Makes a new fit the saved one.
    pub(crate) fn restore(mut self, saved: &Saved) -> Result<Self> {
        self.load_tensors(saved, &self.all_slots(), "")?;
        self.state = saved.state()?;
        self.set_kl_weight(self.state.kl_weight)?;
        Ok(self)
    }

    fn slot(&self, prefix: &str, input: InputId) -> Slot {
        Slot { name: format!("{prefix}{}", self.runtime.graph().input(input).name), input }
    }

    fn parameter_slots(&self) -> Vec<Slot> {
        self.parameters.iter().map(|&parameter| self.slot(PARAMETER, parameter)).collect()
    }

    /// The parameters, the optimisers' moments and the baselines.
    fn all_slots(&self) -> Vec<Slot> {
        let mut slots = self.parameter_slots();
        for trained in self.settings.update.trained() {
            for (at, &moment) in trained.moments.iter().enumerate() {
                slots.push(self.slot(&format!("moment{}/", at + 1), moment));
            }
        }
        for &baseline in &self.settings.baselines {
            slots.push(self.slot("baseline/", baseline));
        }
        slots
    }

    /// A parameter's rows mean what their labels say, so those must be the same.
    fn check_labels(&self, saved: &Saved) -> Result<()> {
        let saved_labels = saved.labels()?;
        let record = self.runtime.record();
        for dim in record.graph.dim_ids() {
            let name = record.graph.dim_name(dim);
            if let Some(theirs) = saved_labels.get(name)
                && self.labels(name).is_some_and(|own| *own != theirs[..])
                && record.is_fitted_along(dim)
            {
                return Err(saved.refusal(format!(
                    "its labels of `{name}` differ from this fit's, or come in another order; use \
                     `resume`, or fix their order with `Data::labels`"
                )));
            }
        }
        Ok(())
    }

    /// Fills `slots`, which must be exactly the tensors whose names start with `prefix`.
    fn load_tensors(&mut self, saved: &Saved, slots: &[Slot], prefix: &str) -> Result<()> {
        let tensors = saved.tensors();
        let mut found: Vec<&Tensor> = Vec::new();
        for Slot { name, input } in slots {
            let Ok(at) = tensors.binary_search_by(|tensor| tensor.name.cmp(name)) else {
                return Err(mismatch(saved, name, &format!("it lacks `{name}`")));
            };
            let theirs = &tensors[at].shape;
            let own = self.runtime.shape(*input);
            if *theirs != own {
                let cause = format!("its `{name}` has the shape {theirs:?}, not {own:?}");
                return Err(mismatch(saved, name, &cause));
            }
            found.push(&tensors[at]);
        }

        // Parameters sort last, and an extra one says more than its moments do.
        let wanted: FxHashSet<&str> = slots.iter().map(|slot| &*slot.name).collect();
        let names = tensors.iter().map(|tensor| &*tensor.name);
        let mut offered = names.filter(|name| name.starts_with(prefix));
        if let Some(extra) = offered.rfind(|name| !wanted.contains(name)) {
            return Err(mismatch(saved, extra, &format!("it has `{extra}`, which this fit lacks")));
        }
        for (slot, tensor) in slots.iter().zip(found) {
            self.runtime.write(slot.input, &|at| tensor.elements[at]);
        }
        Ok(())
    }
}
