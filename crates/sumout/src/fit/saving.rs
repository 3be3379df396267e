//! Moving a fit's tensors to and from a checkpoint.

use std::path::Path;

use rustc_hash::FxHashSet;
use sumout_data::checkpoint::{Checkpoint, Outgoing, Visit};
use sumout_data::tensors::Entry;
use sumout_ir::{InputId, Precision};
use sumout_model::labels::{Labels, check_same_meaning};
use sumout_model::{Error, Result};
use sumout_objective::{Trained, Update};
use sumout_runtime::Runtime;

use super::constraints;
use super::reordering::Reordering;
use super::state::Fit;
use crate::checkpoint::{self, Saved};

const PARAMETER: &str = "parameter/";

/// An input, with its name in a checkpoint.
struct Slot {
    name: String,
    input: InputId,
}

/// An input, with its tensor in a checkpoint.
struct Match<'a> {
    input: InputId,
    entry: &'a Entry,
}

/// Streams each tensor of `matches` into its input.
fn load(
    runtime: &mut Runtime,
    saved: &Saved,
    matches: &[Match],
    reordering: &Reordering,
) -> Result<()> {
    for &Match { input, entry } in matches {
        let moves = reordering.of(runtime, input);
        saved.file().with_elements(entry, |element| {
            runtime.write_whole(input, &|at| element(moves.source(at)));
        })?;
    }
    Ok(())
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
    /// It is streamed to a file beside `path`, which is then renamed. So it needs no memory to
    /// speak of, and a failure or a kill at any moment leaves the old file or the new. If the rows
    /// are sharded, every rank calls this, and rank 0 writes one file for all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.runtime.ranks().agree("ending a save", self.write(path.as_ref()))
    }

    fn write(&self, path: &Path) -> Result<()> {
        let runtime = &self.runtime;
        let outgoing = |Slot { name, input }: Slot| {
            let visit: Visit = Box::new(move |take| runtime.visit_whole(input, take));
            (name, Outgoing { shape: runtime.whole_shape(input), visit })
        };
        let tensors = self.all_slots().into_iter().map(outgoing).collect();
        let mut facts = checkpoint::facts(&self.state, &self.outline, runtime)?;
        facts.extend(constraints::facts(runtime.record()));
        for (key, rule) in self.rules() {
            facts.extend(rule.map(|rule| (key, rule.to_owned())));
        }
        facts.extend(self.provenance.fact(runtime));
        let as_f32 = runtime.precision() == Precision::F32;
        let checkpoint = Checkpoint { tensors, facts, as_f32 };
        let check = || runtime.ranks().agree("saving", runtime.check_device());
        if runtime.ranks().is_first() {
            return checkpoint.write(path, check);
        }
        checkpoint.tensors.values().for_each(|tensor| (tensor.visit)(&mut |_| {}));
        check()
    }

    /// Takes the parameters of a checkpoint and nothing else, for a warm start or for prediction.
    /// Labelled rows are matched by their labels. If the file is refused, nothing changes.
    pub fn load_parameters(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.together(|fit| fit.take_parameters(path.as_ref()))
    }

    fn take_parameters(&mut self, path: &Path) -> Result<()> {
        let saved = Saved::open(path)?;
        let matches = self.match_tensors(&saved, &self.parameter_slots(), PARAMETER)?;
        constraints::check(self.runtime.record(), &saved)?;
        let labels: Labels = self.runtime.whole_labels()?;
        let reordering = Reordering::new(&self.runtime, &labels, &saved)?;
        check_same_meaning(self.runtime.record(), &saved.labels()?, &labels)?;
        self.runtime.all_or_nothing(&self.parameters, |runtime| {
            let outcome: Result<()> = load(runtime, &saved, &matches, &reordering);
            runtime.ranks().agree("loading parameters", outcome)
        })?;
        self.provenance.note_loading(&self.runtime, &saved);
        Ok(())
    }

    /// Makes a new fit the saved one.
    pub(crate) fn restore(mut self, saved: &Saved) -> Result<Self> {
        let matches = self.match_tensors(saved, &self.all_slots(), "")?;
        self.check_rules(saved)?;
        constraints::check(self.runtime.record(), saved)?;
        let reordering = Reordering::new(&self.runtime, &self.runtime.whole_labels()?, saved)?;
        load(&mut self.runtime, saved, &matches, &reordering)?;
        self.provenance.note_loading(&self.runtime, saved);
        self.state = saved.state()?;
        self.set_kl_weight(self.state.kl_weight)?;
        Ok(self)
    }

    /// For each parameter that moves, its key among the facts, and the name of its rule if that is
    /// a user's own.
    fn rules(&self) -> impl Iterator<Item = (String, Option<&str>)> {
        let update: &Update = &self.settings.update;
        let key = |own: &Trained| self.slot("rule/", own.parameter).name;
        update.trained().iter().map(move |own| (key(own), update.custom_rule(own)))
    }

    /// Refuses moments that have the right shapes, but are another rule's.
    fn check_rules(&self, saved: &Saved) -> Result<()> {
        let describe =
            |rule: Option<&str>| rule.map_or("built in".to_owned(), |name| format!("`{name}`"));
        let Some((key, own)) = self.rules().find(|(key, own)| saved.text(key) != *own) else {
            return Ok(());
        };
        let theirs: String = describe(saved.text(&key));
        Err(mismatch(saved, &key, &format!("its `{key}` is {theirs}, not {}", describe(own))))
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

    /// The tensor of each of `slots`, which must be exactly those whose names start with `prefix`.
    fn match_tensors<'a>(
        &self,
        saved: &'a Saved,
        slots: &[Slot],
        prefix: &str,
    ) -> Result<Vec<Match<'a>>> {
        let tensors = saved.file().entries();
        let mut matches = Vec::new();
        for Slot { name, input } in slots {
            let Ok(at) = tensors.binary_search_by(|tensor| tensor.name.cmp(name)) else {
                return Err(mismatch(saved, name, &format!("it lacks `{name}`")));
            };
            let theirs = &tensors[at].shape;
            let own = self.runtime.whole_shape(*input);
            if *theirs != own {
                let cause = format!("its `{name}` has the shape {theirs:?}, not {own:?}");
                return Err(mismatch(saved, name, &cause));
            }
            matches.push(Match { input: *input, entry: &tensors[at] });
        }

        // Parameters sort last, and an extra one says more than its moments do.
        let wanted: FxHashSet<&str> = slots.iter().map(|slot| &*slot.name).collect();
        let names = tensors.iter().map(|tensor| &*tensor.name);
        let mut offered = names.filter(|name| name.starts_with(prefix));
        if let Some(extra) = offered.rfind(|name| !wanted.contains(name)) {
            return Err(mismatch(saved, extra, &format!("it has `{extra}`, which this fit lacks")));
        }
        Ok(matches)
    }
}
