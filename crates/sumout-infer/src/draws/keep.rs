//! Which draws to keep and where, and what that takes.

use std::path::PathBuf;

use sumout_data::series::{Number, Series, offsets};
use sumout_ir::{DimId, Graph, NodeId, Precision, Sizes};
use sumout_model::Result;
use sumout_model::record::{Record, SiteKind};
use sumout_plan::{BufferReport, BufferRole, Machine, PlanId, host_buffer};

use super::moments::Moments;
use crate::array::named_sizes;
use crate::objective::Objective;
use crate::posterior::{Holds, Observations, Replay};

/// A file of draws holds about this many bytes,
const CHUNK_BYTES: usize = 1 << 20;
/// and no more draws than this.
const LONGEST_CHUNK: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Place {
    #[default]
    Memory,
    Summaries,
    Disk(PathBuf),
}

/// Which draws to keep, and where. The default is, in memory, each deterministic value and each latent
/// that is not summed out.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Keep {
    pub(crate) place: Place,
    sites: Option<Vec<String>>,
    pub(crate) criticism: bool,
}

/// What is kept of each draw, as nodes.
#[derive(Clone, Default)]
pub(crate) struct Kept {
    pub nodes: Vec<NodeId>,
    named: Vec<(String, Vec<DimId>)>,
}

impl Keep {
    /// Every draw, in memory, in the model's precision.
    pub fn in_memory() -> Self {
        Self::default()
    }

    /// A running mean and standard deviation, and no draws.
    pub fn summaries() -> Self {
        Self { place: Place::Summaries, ..Self::default() }
    }

    /// Every draw, streamed to a new or empty folder that ArviZ and [`Draws::open`](crate::Draws::open) read.
    pub fn on_disk(folder: impl Into<PathBuf>) -> Self {
        Self { place: Place::Disk(folder.into()), ..Self::default() }
    }

    /// Keeps these sites and deterministic values alone. A site that is summed out is drawn given the
    /// rest, and an observed site is drawn anew, as a prediction.
    pub fn sites<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut seen = rustc_hash::FxHashSet::default();
        Self {
            sites: Some(
                names.into_iter().filter(|name| seen.insert(*name)).map(String::from).collect(),
            ),
            ..self
        }
    }

    /// Announces that WAIC or LOO will follow, so that the forecast and the budget cover them before the
    /// run starts.
    pub fn for_criticism(self) -> Self {
        Self { criticism: true, ..self }
    }

    pub(crate) fn nodes(
        &self,
        objective: &Objective,
        record: &Record,
        graph: &mut Graph,
        holds: Holds,
    ) -> Result<Kept> {
        let all = || {
            objective
                .latents()
                .chain(objective.neutral.1.iter().map(|named| &*named.name))
                .map(String::from)
                .collect()
        };
        let mut replay = Replay::new(objective, record, graph, false, holds)?;
        let mut kept = Kept::default();
        for name in self.sites.clone().unwrap_or_else(all) {
            let (node, order) = replay.drawn(graph, &name, Observations::Redrawn)?;
            kept.nodes.push(node);
            kept.named.push((name, order));
        }
        Ok(kept)
    }

    /// Criticism of a sampler's draws replays them, and so needs every latent.
    #[cfg(feature = "nuts")]
    pub(crate) fn check_replayable(&self, objective: &Objective) -> Result<()> {
        let is_lost = |name: &&str| {
            self.place == Place::Summaries
                || self.sites.as_ref().is_some_and(|sites| sites.iter().all(|site| site != name))
        };
        let message = "WAIC and LOO need every draw of this latent; keep it in memory or on disk";
        objective.latents().find(is_lost).filter(|_| self.criticism).map_or(Ok(()), |name| {
            sumout_model::new_error(sumout_model::ErrorKind::InvalidSetting, message)
                .site(name)
                .fail()
        })
    }

    /// The draws in one file.
    pub(crate) fn chunk(series: &[Series], draws: usize) -> usize {
        (CHUNK_BYTES / offsets(series)[series.len()].max(1)).min(LONGEST_CHUNK).min(draws).max(1)
    }

    /// What it holds for a run.
    pub(crate) fn buffers(
        &self,
        series: &[Series],
        chains: usize,
        draws: usize,
    ) -> Vec<BufferReport> {
        let buffer = |own: &Series| {
            let (held, width) = match self.place {
                Place::Memory => (Some(("draws", draws)), own.number.width()),
                Place::Summaries => (None, size_of::<Moments>()),
                // The chunk that fills, and its copy on the way out.
                Place::Disk(_) => {
                    (Some(("draws", 2 * Self::chunk(series, draws))), own.number.width())
                }
            };
            let leading = [("chains", chains)]
                .into_iter()
                .chain(held)
                .map(|(name, size)| (name.to_owned(), size));
            host_buffer(
                &own.name,
                BufferRole::Draws,
                leading.chain(own.dims.clone()).collect(),
                width,
            )
        };
        let under_way = host_buffer(
            "(draws under way)",
            BufferRole::Draws,
            vec![("chains".into(), chains)],
            offsets(series)[series.len()].saturating_mul(4),
        );
        series.iter().map(buffer).chain([under_way]).collect()
    }
}

impl Objective {
    /// The names of the model's latents that are not summed out.
    pub(crate) fn latents(&self) -> impl Iterator<Item = &str> {
        self.neutral.0.iter().filter(|site| site.kind == SiteKind::Latent).map(|site| &*site.name)
    }
}

fn number(precision: Precision) -> Number {
    if precision == Precision::F32 { Number::F32 } else { Number::F64 }
}

impl Kept {
    pub fn series(&self, graph: &Graph, sizes: &Sizes, precision: Precision) -> Vec<Series> {
        let series = |(name, order): &(String, Vec<DimId>)| Series {
            name: name.clone(),
            is_statistic: false,
            dims: named_sizes(graph, order, sizes),
            number: number(precision),
        };
        self.named.iter().map(series).collect()
    }

    /// Appends one draw, which a plan has computed into its outputs from `first` on.
    pub fn encode(&self, machine: &Machine, plan: PlanId, first: usize, row: &mut Vec<u8>) {
        let number = number(machine.target().precision);
        for (at, (_, order)) in self.named.iter().enumerate() {
            machine.visit(plan, first + at, order, |element| number.encode(element, row));
        }
    }
}
