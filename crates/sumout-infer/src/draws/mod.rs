//! Draws that are kept: in memory, as running summaries, or on disk.

mod exchange;
mod keep;
mod mixing;
pub mod moments;
pub mod recorder;
mod summary;

use std::fmt;
use std::ops::Range;
use std::path::Path;

pub use keep::Keep;
pub(crate) use keep::Kept;
pub(crate) use mixing::quantile;
pub use summary::{Summary, SummaryRow};
use sumout_data::series::{Number, Series, offsets};
use sumout_data::tensors::Tensor;
use sumout_data::zarr::{Folder, Manifest};
use sumout_ir::Precision;
use sumout_model::{Data, ErrorKind, Result, Trace, new_error};
use sumout_plan::BufferReport;

use self::moments::Moments;
use crate::device::Resources;
use crate::parameters::unknown_name;
use crate::{Array, Posterior};

/// Chains of draws from a sampler or a guide, kept as a [`Keep`] says.
pub struct Draws {
    pub(crate) manifest: Manifest,
    offsets: Vec<usize>,
    body: Body,
    /// The model's own, unconstrained.
    pub(crate) parameters: Vec<Tensor>,
    pub(crate) resources: Resources,
}

enum Body {
    /// The rows of each chain.
    Memory(Vec<Vec<u8>>),
    /// Each chain's count, and the moments of each number of each series.
    Summaries(Vec<(usize, Vec<Vec<Moments>>)>),
    Disk(Folder),
}

impl fmt::Debug for Draws {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Draws")
            .field("chains", &self.chains())
            .field("per_chain", &self.per_chain())
            .field("names", &self.names().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}

impl Draws {
    /// The draws that [`Keep::on_disk`] wrote; of a run that was killed, those that every chain had flushed.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let (folder, manifest, parameters) = Folder::open(folder.as_ref())?;
        let is_narrow = manifest.series.iter().any(|series| series.number == Number::F32);
        let resources = Resources {
            precision: if is_narrow { Precision::F32 } else { Precision::F64 },
            ..Resources::default()
        };
        Ok(Self {
            offsets: offsets(&manifest.series),
            manifest,
            body: Body::Disk(folder),
            parameters,
            resources,
        })
    }

    /// How many chains there are. A guide makes one.
    pub fn chains(&self) -> usize {
        self.manifest.chains
    }

    /// How many draws each chain has.
    pub fn per_chain(&self) -> usize {
        self.manifest.draws
    }

    /// The sites and deterministic values that are kept.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.manifest
            .series
            .iter()
            .filter(|series| !series.is_statistic)
            .map(|series| &*series.name)
    }

    /// The labels of a dimension's positions, if the data gave any.
    pub fn labels(&self, dim: &str) -> Option<&[String]> {
        self.manifest.labels.get(dim).map(|labels| &labels[..])
    }

    /// A number of series number `at`, as in `locs[1]` or `effect[north]`.
    pub(crate) fn element_name(&self, at: usize, element: usize) -> String {
        let Series { name, dims, .. } = &self.manifest.series[at];
        let mut positions = Vec::new();
        let mut rest = element;
        for (dim, size) in dims.iter().rev() {
            let label = self.labels(dim).and_then(|labels| labels.get(rest % size));
            positions.insert(0, label.cloned().unwrap_or_else(|| (rest % size).to_string()));
            rest /= size;
        }
        if positions.is_empty() {
            name.clone()
        } else {
            format!("{name}[{}]", positions.join(", "))
        }
    }

    pub(crate) fn find(&self, name: &str, is_statistic: bool) -> Result<usize> {
        let kind = || {
            self.manifest
                .series
                .iter()
                .enumerate()
                .filter(|(_, series)| series.is_statistic == is_statistic)
        };
        let what =
            if is_statistic { "statistic of these draws" } else { "value that these draws keep" };
        kind()
            .find(|(_, series)| series.name == name)
            .map(|found| found.0)
            .ok_or_else(|| unknown_name(name, what, kind().map(|(_, series)| &*series.name)).into())
    }

    /// Appends to `values` the `elements` of series number `at` in each of `draws`.
    pub(crate) fn read(
        &self,
        at: usize,
        chain: usize,
        draws: Range<usize>,
        elements: Range<usize>,
        values: &mut Vec<f64>,
    ) -> Result<()> {
        let series = &self.manifest.series[at];
        match &self.body {
            Body::Memory(chains) => {
                let row = self.offsets[self.manifest.series.len()];
                let width = series.number.width();
                let span = |draw: usize| &chains[chain][draw * row + self.offsets[at]..][elements.start * width..elements.end * width];
                draws.for_each(|draw| series.number.decode(span(draw), values));
                Ok(())
            }
            Body::Disk(folder) => folder.read(&self.manifest, series, chain, draws, elements, values),
            Body::Summaries(_) => {
                new_error(ErrorKind::InvalidSetting, "this needs its draws, but only summaries were kept; keep them in memory or on disk").site(&series.name).fail()
            }
        }
    }

    fn whole(&self, at: usize) -> Result<Array> {
        let series = &self.manifest.series[at];
        let mut values =
            recorder::room(series.count().saturating_mul(self.chains() * self.per_chain()))?;
        (0..self.chains()).try_for_each(|chain| {
            self.read(at, chain, 0..self.per_chain(), 0..series.count(), &mut values)
        })?;
        Ok(Array::over(series.dims.clone(), values)
            .stacked("draws", self.per_chain())
            .stacked("chains", self.chains()))
    }

    /// Every draw of a site or a deterministic value, in f64, along first dimensions `chains` and `draws`.
    pub fn get(&self, name: &str) -> Result<Array> {
        self.whole(self.find(name, false)?)
    }

    /// Like [`Draws::get`], for one of NUTS's statistics by its name in ArviZ: `diverging`, `tree_depth`,
    /// `reached_max_treedepth`, `n_steps`, `step_size`, `acceptance_rate`, `energy` or `lp`.
    pub fn statistic(&self, name: &str) -> Result<Array> {
        self.whole(self.find(name, true)?)
    }

    /// The moments of each number of series number `at`, and how many draws they cover.
    fn moments(&self, at: usize) -> Result<(Vec<Moments>, f64)> {
        let elements = self.manifest.series[at].count();
        if let Body::Summaries(chains) = &self.body {
            let pooled = |element: usize| {
                Moments::pooled(chains.iter().map(|(count, all)| (all[at][element], *count as f64)))
            };
            return Ok((
                (0..elements).map(pooled).collect(),
                chains.iter().map(|chain| chain.0 as f64).sum(),
            ));
        }
        let mut moments = recorder::room(elements)?;
        let mut count = 0.0;
        let mut values = Vec::new();
        moments.resize(elements, Moments::default());
        for (chain, draw) in (0..self.chains())
            .flat_map(|chain| (0..self.per_chain()).map(move |draw| (chain, draw)))
        {
            self.read(at, chain, draw..draw + 1, 0..elements, &mut values)?;
            count += 1.0;
            moments.iter_mut().zip(values.drain(..)).for_each(|(moments, x)| moments.add(x, count));
        }
        Ok((moments, count))
    }

    /// The mean of a site or a deterministic value; NaN if there are no draws.
    pub fn mean(&self, name: &str) -> Result<Array> {
        let at = self.find(name, false)?;
        let (moments, count) = self.moments(at)?;
        Ok(Array::over(
            self.manifest.series[at].dims.clone(),
            moments
                .iter()
                .map(|moments| if count > 0.0 { moments.mean } else { f64::NAN })
                .collect(),
        ))
    }

    /// The posterior that these draws stand for, on the data of the run or on others: for WAIC, LOO,
    /// predictions and discrete sites. They must include every latent of `model` that is not summed out.
    pub fn posterior(&self, model: impl Fn(&Trace), data: &Data) -> Result<Posterior<'_>> {
        Posterior::of_draws(self, &model, data)
    }

    /// The memory that it holds.
    pub(crate) fn buffers(&self) -> Vec<BufferReport> {
        let series: &[Series] =
            if let Body::Memory(_) = self.body { &self.manifest.series } else { &[] };
        Keep::in_memory().buffers(series, self.chains(), self.per_chain())
    }
}
