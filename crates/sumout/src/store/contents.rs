//! Reading draws, wherever they are kept.

use std::ops::Range;
use std::path::Path;

use sumout_data::series::{Number, Series, offsets};
use sumout_data::tensors::Tensor;
use sumout_data::zarr::{Folder, Manifest};
use sumout_ir::Precision;
use sumout_model::labels::Labels;
use sumout_model::{ErrorKind, Result, Warning, new_error, note_warning, unknown_name};
use sumout_plan::BufferReport;
use sumout_runtime::{Resources, make_room};
use sumout_stats::Moments;

use super::keep::Keep;
use super::room::{collected, filled, room};
use crate::array::Array;

/// The most numbers of one draw that are decoded at a time.
pub(super) const BLOCK: usize = 1 << 13;

/// Chains of draws of some series, which are numbered as in [`Store::series`].
pub struct Store {
    pub(super) manifest: Manifest,
    /// Where each series starts in the bytes of a draw, and where the last ends.
    pub(super) offsets: Vec<usize>,
    pub(super) body: Body,
    pub(super) parameters: Vec<Tensor>,
    pub(super) resources: Resources,
    pub(super) warnings: Vec<Warning>,
    /// How many coordinates a sampler had in each series. A store that was opened does not know.
    pub(super) coordinates: Option<Vec<usize>>,
}

pub(super) enum Body {
    /// The rows of each chain.
    Memory(Vec<Vec<u8>>),
    Summaries(Vec<ChainSummary>),
    Disk(Folder),
}

pub(super) struct ChainSummary {
    pub count: usize,
    /// Those of each number of each series.
    pub moments: Vec<Vec<Moments>>,
}

/// The moments of each number of a series, over all chains.
pub struct SeriesMoments {
    pub moments: Vec<Moments>,
    /// How many draws they cover.
    pub count: f64,
}

/// Element number `element` of a value over `dims`, as a summary names it.
pub fn element_name(
    name: &str,
    dims: &[(String, usize)],
    labels: &Labels,
    element: usize,
) -> String {
    if dims.is_empty() {
        return name.into();
    }
    format!("{name}[{}]", element_place(dims, labels, element))
}

/// Its label or its position along each of `dims`.
pub fn element_place(dims: &[(String, usize)], labels: &Labels, element: usize) -> String {
    let mut positions = Vec::new();
    let mut rest = element;
    for (dim, size) in dims.iter().rev() {
        let position = rest % size;
        let label = labels.get(dim.as_str()).and_then(|labels| labels.get(position));
        positions.insert(0, label.cloned().unwrap_or_else(|| position.to_string()));
        rest /= size;
    }
    positions.join(", ")
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let (folder, manifest, parameters) = Folder::open(path)?;
        let is_f32 = manifest.series.iter().any(|series| series.number == Number::F32);
        let precision = if is_f32 { Precision::F32 } else { Precision::F64 };
        Ok(Self {
            offsets: offsets(&manifest.series),
            manifest,
            body: Body::Disk(folder),
            parameters,
            resources: Resources::in_precision(precision),
            warnings: Vec::new(),
            coordinates: None,
        })
    }

    /// Its folder and what that holds, if it is on disk.
    pub fn on_disk(&mut self) -> Option<(&mut Folder, &Manifest)> {
        let Body::Disk(folder) = &mut self.body else { return None };
        Some((folder, &self.manifest))
    }

    pub fn chains(&self) -> usize {
        self.manifest.chains
    }

    pub fn per_chain(&self) -> usize {
        self.manifest.draws
    }

    /// The draws of all chains.
    pub fn total(&self) -> usize {
        self.chains() * self.per_chain()
    }

    pub fn series(&self) -> &[Series] {
        &self.manifest.series
    }

    pub fn labels(&self) -> &Labels {
        &self.manifest.labels
    }

    pub fn seed(&self) -> u64 {
        self.manifest.seed
    }

    /// The model's own parameters, unconstrained.
    pub fn parameters(&self) -> &[Tensor] {
        &self.parameters
    }

    /// What the run had, which queries on its draws may use again.
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// Those of the run that made it. A store that was opened has none.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub fn warn(&mut self, warning: Warning) {
        note_warning(&mut self.warnings, warning);
    }

    /// Whether its draws are a guide's, and not chains.
    pub fn is_independent(&self) -> bool {
        self.manifest.is_independent
    }

    /// How many coordinates the sampler had in series `at`, if that is known: none but in a
    /// continuous latent.
    pub fn coordinates_of(&self, at: usize) -> Option<usize> {
        self.coordinates.as_ref().map(|counts| counts[at])
    }

    /// Whether it has single draws, and not only their moments.
    pub fn has_draws(&self) -> bool {
        !matches!(self.body, Body::Summaries(_))
    }

    /// The memory that it holds.
    pub fn buffers(&self) -> Vec<BufferReport> {
        let series: &[Series] = if let Body::Memory(_) = self.body { self.series() } else { &[] };
        Keep::in_memory().buffers(series, self.chains(), self.per_chain())
    }

    pub fn check_not_empty(&self) -> Result<()> {
        if self.per_chain() > 0 {
            return Ok(());
        }
        let message =
            "there are no draws, since the run ended before every chain had one; let it run longer";
        new_error(ErrorKind::InvalidValue, message).fail()
    }

    /// The series of a site or a deterministic value.
    pub fn find_value(&self, name: &str) -> Result<usize> {
        self.find(name, false, "value that these draws keep, which `Keep::sites` chooses,")
    }

    /// The series of one of a sampler's statistics.
    pub fn find_statistic(&self, name: &str) -> Result<usize> {
        self.find(name, true, "statistic of these draws")
    }

    fn find(&self, name: &str, is_statistic: bool, what: &str) -> Result<usize> {
        let is_of_kind = |series: &Series| series.is_statistic == is_statistic;
        let all = || self.series().iter();
        if let Some(at) = all().position(|series| is_of_kind(series) && series.name == name) {
            return Ok(at);
        }
        let known = all().filter(|series| is_of_kind(series)).map(|series| &*series.name);
        unknown_name(name, what, known).fail()
    }

    /// One number of series `at`, as in `locs[1]` or `effect[north]`.
    pub fn element_name(&self, at: usize, element: usize) -> String {
        let Series { name, dims, .. } = &self.series()[at];
        element_name(name, dims, self.labels(), element)
    }

    /// Appends to `values` the `elements` of series `at` in each of a chain's `draws`.
    pub fn read(
        &self,
        at: usize,
        chain: usize,
        draws: Range<usize>,
        elements: Range<usize>,
        values: &mut Vec<f64>,
    ) -> Result<()> {
        let series = &self.series()[at];
        make_room(values, draws.len().saturating_mul(elements.len()))?;
        match &self.body {
            Body::Memory(chains) => {
                let row_bytes = self.offsets[self.series().len()];
                let width = series.number.width();
                for draw in draws {
                    let own = &chains[chain][draw * row_bytes + self.offsets[at]..];
                    series
                        .number
                        .decode(&own[elements.start * width..elements.end * width], values);
                }
                Ok(())
            }
            Body::Disk(folder) => {
                folder.read(&self.manifest, series, chain, draws, elements, values)
            }
            Body::Summaries(_) => {
                let message = "this needs its draws, but only summaries were kept; keep them in \
                               memory or on disk";
                new_error(ErrorKind::InvalidSetting, message).site(&series.name).fail()
            }
        }
    }

    /// Replaces `values` with all the elements of series `at` in one draw.
    pub fn read_draw(
        &self,
        at: usize,
        chain: usize,
        draw: usize,
        values: &mut Vec<f64>,
    ) -> Result<()> {
        values.clear();
        self.read(at, chain, draw..draw + 1, 0..self.series()[at].count(), values)
    }

    /// Every draw of series `at`.
    pub fn whole(&self, at: usize) -> Result<Array> {
        let series = &self.series()[at];
        let mut values = room(series.count().saturating_mul(self.total()))?;
        for chain in 0..self.chains() {
            self.read(at, chain, 0..self.per_chain(), 0..series.count(), &mut values)?;
        }
        let one_draw = Array::over(series.dims.clone(), values);
        Ok(one_draw.stacked("draws", self.per_chain()).stacked("chains", self.chains()))
    }

    /// Each chain's moments of one number, with its count of draws, if only summaries were kept.
    pub fn running_moments(&self, at: usize, element: usize) -> Vec<(Moments, f64)> {
        let Body::Summaries(chains) = &self.body else { return Vec::new() };
        chains.iter().map(|own| (own.moments[at][element], own.count as f64)).collect()
    }

    pub fn moments(&self, at: usize) -> Result<SeriesMoments> {
        let elements = self.series()[at].count();
        if let Body::Summaries(chains) = &self.body {
            let pooled = |element: usize| {
                let parts = chains.iter().map(|own| (own.moments[at][element], own.count as f64));
                Moments::pooled(parts)
            };
            let count = chains.iter().map(|own| own.count as f64).sum();
            return Ok(SeriesMoments { moments: collected((0..elements).map(pooled))?, count });
        }

        let mut moments = filled(Moments::default(), elements)?;
        let mut count = 0.0;
        let mut values = Vec::new();
        for chain in 0..self.chains() {
            for draw in 0..self.per_chain() {
                count += 1.0;
                for (first, block) in (0..).step_by(BLOCK).zip(moments.chunks_mut(BLOCK)) {
                    values.clear();
                    self.read(at, chain, draw..draw + 1, first..first + block.len(), &mut values)?;
                    for (moments, &value) in block.iter_mut().zip(&values) {
                        moments.add(value, count);
                    }
                }
            }
        }
        Ok(SeriesMoments { moments, count })
    }

    /// The mean of series `at`; NaN if there are no draws.
    pub fn mean(&self, at: usize) -> Result<Array> {
        let SeriesMoments { moments, count } = self.moments(at)?;
        let means = moments.iter().map(|own| if count > 0.0 { own.mean } else { f64::NAN });
        Ok(Array::over(self.series()[at].dims.clone(), collected(means)?))
    }
}
