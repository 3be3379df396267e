//! What a checkpoint holds. The book's chapter on checkpoints specifies the format.

use std::path::Path;
use std::str::FromStr;

use serde_json::json;
use sumout_data::checkpoint::{Checkpoint, refusal};
use sumout_data::tensors::Tensor;
use sumout_ir::{Extent, InputId, Precision};
use sumout_model::labels::Labels;
use sumout_model::{Error, Outline, Result};

use crate::Fit;
use crate::device::Resources;

/// A checkpoint that has been read.
pub struct Saved<'a> {
    path: &'a Path,
    checkpoint: Checkpoint,
}

impl<'a> Saved<'a> {
    pub fn read(path: &'a Path) -> Result<Self> {
        Ok(Self { path, checkpoint: Checkpoint::read(path)? })
    }

    fn damaged(&self, key: &str) -> Error {
        refusal(
            self.path,
            format!("it is corrupted: `{key}` is missing or malformed; use an earlier copy"),
        )
    }

    fn optional<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        self.checkpoint
            .facts
            .get(key)
            .map(|text| text.parse().map_err(|_| self.damaged(key)))
            .transpose()
    }

    fn fact<T: FromStr>(&self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| self.damaged(key))
    }

    /// The numbers whose keys start with `prefix`, by the rest of their keys.
    fn sizes(&self, prefix: &str) -> Result<Vec<(String, usize)>> {
        self.checkpoint
            .facts
            .keys()
            .filter_map(|key| Some((key, key.strip_prefix(prefix)?)))
            .map(|(key, name)| Ok((name.into(), self.fact(key)?)))
            .collect()
    }

    /// What the saved fit was traced for.
    pub fn outline(&self) -> Result<Outline> {
        Ok(Outline {
            lengths: self.sizes("traced_length/")?.into_iter().collect(),
            sizes: self.sizes("traced_size/")?.into_iter().collect(),
            shapes: self.lists("traced_shape/", |text| serde_json::from_str(text).ok())?,
            ..Outline::default()
        })
    }

    /// The JSON lists whose keys start with `prefix`, by the rest of their keys.
    fn lists<T, C: FromIterator<(String, T)>>(
        &self,
        prefix: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<C> {
        let chosen = self
            .checkpoint
            .facts
            .iter()
            .filter_map(|(key, text)| Some((key, key.strip_prefix(prefix)?, text)));
        chosen
            .map(|(key, name, text)| {
                Ok((name.into(), parse(text).ok_or_else(|| self.damaged(key))?))
            })
            .collect()
    }

    pub fn labels(&self) -> Result<Labels> {
        self.lists("labels/", |text| serde_json::from_str::<Vec<String>>(text).ok().map(Into::into))
    }

    /// `resources`, with what shaped the saved fit's plan.
    pub fn resources(
        &self,
        resources: &Resources,
        has_dim: impl Fn(&str) -> bool,
    ) -> Result<Resources> {
        let saved = self.sizes("capacity/")?.into_iter().filter(|(name, _)| has_dim(name));
        let pieces = self
            .sizes("piece/")?
            .into_iter()
            .filter_map(|(key, piece)| Some((key.split_once('/')?.1.into(), piece)));
        Ok(Resources {
            capacities: saved.chain(resources.capacities.clone()).collect(),
            pieces: Some(pieces.collect()),
            ..resources.clone()
        })
    }

    /// How many versions of its step the saved fit had left.
    pub fn versions(&self) -> Result<usize> {
        self.fact("step_versions")
    }
}

impl Fit {
    /// The name in a checkpoint of each parameter and, if `with_moments`, of each moment.
    fn stored(&self, with_moments: bool) -> Vec<(String, InputId)> {
        let record = &self.session.record;
        let trained = self.update.trained.iter().filter(|_| with_moments);
        let name = |input: InputId| &record.graph.input(input).name;
        let parameters = record
            .parameters
            .iter()
            .map(|parameter| (format!("parameter/{}", name(parameter.id)), parameter.id));
        let moments =
            trained.flat_map(|trained| {
                trained.moments.iter().enumerate().map(move |(at, &moment)| {
                    (format!("moment{}/{}", at + 1, name(moment)), moment)
                })
            });
        let baselines = self
            .update
            .baselines
            .iter()
            .filter(|_| with_moments)
            .map(|&baseline| (format!("baseline/{}", name(baseline)), baseline));
        parameters.chain(moments).chain(baselines).collect()
    }

    /// Writes all that [`Svi::resume`](crate::Svi::resume) needs, but the data, as one safetensors file.
    ///
    /// It is written beside `path` and then renamed, so a kill at any moment leaves the old file or the new.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let graph = &self.session.record.graph;
        let machine = &self.session.machine;
        let plan = self.session.schedule();
        let tensor = |(name, input): (String, InputId)| Tensor {
            name,
            shape: self.session.shape(input),
            elements: machine.input(graph, input),
        };
        let mut checkpoint = Checkpoint {
            tensors: self.stored(true).into_iter().map(tensor).collect(),
            ..Checkpoint::default()
        };
        let mut note = |key: &str, value: &dyn ToString| {
            checkpoint.facts.insert(key.into(), value.to_string())
        };
        note("seed", &self.seed);
        note("steps", &self.steps);
        note("attempts", &self.attempts);
        note("kl_weight", &self.kl_weight);
        note("step_versions", &self.session.versions());
        if let Some((rate, since)) = self.update.rate {
            note("rate", &rate);
            note("rate_since", &since);
        }
        let open = graph.dim_ids().filter(|&dim| graph.extent(dim) == Extent::Runtime);
        let capacities = open
            .map(|dim| (format!("capacity/{}", graph.dim_name(dim)), plan.shapes.capacity[dim]));
        let pieces =
            plan.splits.iter().enumerate().map(|(at, split)| {
                (format!("piece/{at}/{}", graph.dim_name(split.dim)), split.piece)
            });
        let traced = [("length", &self.outline.lengths), ("size", &self.outline.sizes)];
        let traced = traced.into_iter().flat_map(|(kind, sizes)| {
            sizes.iter().map(move |(name, &size)| (format!("traced_{kind}/{name}"), size))
        });
        checkpoint.facts.extend(
            capacities.chain(pieces).chain(traced).map(|(key, size)| (key, size.to_string())),
        );
        let shapes = self
            .outline
            .shapes
            .iter()
            .map(|(name, shape)| (format!("traced_shape/{name}"), json!(shape)));
        let labels = self
            .session
            .labels
            .iter()
            .map(|(dim, labels)| (format!("labels/{dim}"), json!(labels[..])));
        checkpoint.facts.extend(shapes.chain(labels).map(|(key, list)| (key, list.to_string())));
        self.session.check_device()?;
        checkpoint.write(path.as_ref(), machine.target().precision == Precision::F32)
    }

    /// Takes the parameters of a checkpoint and nothing else, for a warm start or for prediction. If
    /// the file is refused, nothing changes.
    pub fn load_parameters(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let saved = Saved::read(path.as_ref())?;
        let theirs = saved.labels()?;
        let record = &self.session.record;
        let differs = |name: &str| {
            theirs.get(name).zip(self.labels(name)).is_some_and(|(theirs, own)| theirs[..] != *own)
        };
        if let Some(dim) = record
            .graph
            .dim_ids()
            .find(|&dim| differs(record.graph.dim_name(dim)) && record.is_fitted_along(dim))
        {
            let name = record.graph.dim_name(dim);
            return Err(refusal(
                saved.path,
                format!(
                    "its labels of `{name}` differ from this fit's, or come in another order; use `resume`, or fix their order with `Data::labels`"
                ),
            ));
        }
        self.load_tensors(&saved, false)
    }

    fn load_tensors(&mut self, saved: &Saved, with_moments: bool) -> Result<()> {
        let wanted = self.stored(with_moments);
        let tensors = &saved.checkpoint.tensors;
        let refuse = |name: &str, cause: String| {
            let owner = if name.starts_with("parameter/") {
                "another model or guide; build the one that saved it"
            } else {
                "a fit with another optimiser; use that one, or `load_parameters`"
            };
            refusal(saved.path, format!("{cause}, so it belongs to {owner}"))
        };
        let found = wanted.iter().map(|(name, input)| {
            match tensors.binary_search_by(|tensor| tensor.name.cmp(name)).map(|at| &tensors[at]) {
                Ok(tensor) if tensor.shape == self.session.shape(*input) => Ok((*input, tensor)),
                Ok(tensor) => Err(refuse(
                    name,
                    format!(
                        "its `{name}` has the shape {:?}, not {:?}",
                        tensor.shape,
                        self.session.shape(*input)
                    ),
                )),
                Err(_) => Err(refuse(name, format!("it lacks `{name}`"))),
            }
        });
        let found: Vec<(InputId, &Tensor)> = found.collect::<Result<_>>()?;
        let offered: Vec<&Tensor> = tensors
            .iter()
            .rev()
            .filter(|tensor| with_moments || tensor.name.starts_with("parameter/"))
            .collect();
        if offered.len() > found.len()
            && let Some(extra) =
                offered.iter().find(|tensor| wanted.iter().all(|(name, _)| *name != tensor.name))
        {
            return Err(refuse(
                &extra.name,
                format!("it has `{}`, which this fit lacks", extra.name),
            ));
        }
        found.into_iter().for_each(|(input, tensor)| {
            self.session.machine.write(&self.session.record.graph, input, &|at| tensor.elements[at])
        });
        Ok(())
    }

    /// Makes a new fit the saved one.
    pub(crate) fn restore(mut self, saved: &Saved) -> Result<Self> {
        self.load_tensors(saved, true)?;
        (self.seed, self.steps, self.attempts) =
            (saved.fact("seed")?, saved.fact("steps")?, saved.fact("attempts")?);
        self.update.rate = saved.optional("rate")?.zip(saved.optional("rate_since")?);
        self.set_kl_weight(saved.fact("kl_weight")?)?;
        Ok(self)
    }
}
