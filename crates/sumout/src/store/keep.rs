//! Which draws to keep and where, and the memory that this takes.

use std::ffi::OsString;
use std::path::PathBuf;

use rustc_hash::FxHashSet;
use sumout_data::series::{Series, offsets};
use sumout_model::Ranks;
use sumout_plan::{BufferReport, BufferRole, host_buffer};
use sumout_stats::Moments;

/// What to do when draws do not fit the budget.
pub const KEEP_LESS: &str = "ask for fewer draws or sites, or keep the draws on disk";

/// A file of draws holds about this many bytes,
const CHUNK_BYTES: usize = 1 << 20;
/// and no more draws than this.
const LONGEST_CHUNK: usize = 1000;
/// How many rows of each chain may be on their way to the store.
const ROWS_UNDER_WAY: usize = 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Place {
    #[default]
    Memory,
    Summaries,
    Disk(PathBuf),
}

/// Which draws to keep, and where. The default is, in memory, each deterministic value and each
/// latent that is not summed out.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let scale = m.sample("scale", HalfNormal::new(1.0));
///     m.plate("groups", 1000).sample("effect", Normal::new(0.0, scale));
/// }
///
/// let mut fit = Svi::new(model, AutoNormal::new()).build(&Data::new())?;
/// let draws = fit.posterior().keep(&Keep::in_memory().sites(["scale"]))?;
/// assert_eq!(Vec::from_iter(draws.names()), ["scale"]);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Keep {
    pub(super) place: Place,
    sites: Option<Vec<String>>,
    criticism: bool,
}

/// The bytes of one draw of all the `series`.
pub fn row_bytes(series: &[Series]) -> usize {
    offsets(series)[series.len()]
}

/// How many of `draws` go in one file.
pub fn draws_in_a_chunk(series: &[Series], draws: usize) -> usize {
    (CHUNK_BYTES / row_bytes(series).max(1)).min(LONGEST_CHUNK).min(draws).max(1)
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

    /// Every draw, streamed to a new or empty folder that ArviZ and
    /// [`Draws::open`](crate::Draws::open) read.
    pub fn on_disk(folder: impl Into<PathBuf>) -> Self {
        Self { place: Place::Disk(folder.into()), ..Self::default() }
    }

    /// Keeps these sites and deterministic values alone. A site that is summed out is drawn given
    /// the rest, and an observed site is drawn anew, as a prediction.
    pub fn sites<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut seen = FxHashSet::default();
        let distinct = names.into_iter().filter(|name| seen.insert(*name));
        Self { sites: Some(distinct.map(String::from).collect()), ..self }
    }

    /// The same for one of `ranks`. Each but the first has a folder of its own beside the one named.
    pub(crate) fn on_rank(&self, ranks: &Ranks) -> Self {
        let Place::Disk(folder) = &self.place else { return self.clone() };
        let mut own: OsString = folder.components().as_path().into();
        if !ranks.is_first() {
            own.push(format!(".rank-{}", ranks.place().rank));
        }
        Self { place: Place::Disk(own.into()), ..self.clone() }
    }

    /// Announces that WAIC or LOO will follow, so that the forecast and the budget cover them
    /// before the run starts.
    pub fn for_criticism(self) -> Self {
        Self { criticism: true, ..self }
    }

    /// The names that were asked for, if any were.
    pub(crate) fn names(&self) -> Option<&[String]> {
        self.sites.as_deref()
    }

    pub(crate) fn expects_criticism(&self) -> bool {
        self.criticism
    }

    /// Whether each draw of the latent `name` is kept.
    #[cfg(feature = "nuts")]
    pub(crate) fn has_draws_of(&self, name: &str) -> bool {
        let is_chosen = self.names().is_none_or(|names| names.iter().any(|own| own == name));
        is_chosen && self.has_draws()
    }

    /// Whether single draws are kept, and not only their moments.
    #[cfg(feature = "nuts")]
    pub(crate) fn has_draws(&self) -> bool {
        self.place != Place::Summaries
    }

    /// What it holds for a run.
    pub(crate) fn buffers(
        &self,
        series: &[Series],
        chains: usize,
        draws: usize,
    ) -> Vec<BufferReport> {
        let per_chain = vec![("chains".to_owned(), chains)];
        let mut leading = per_chain.clone();
        match self.place {
            Place::Memory => leading.push(("draws".into(), draws)),
            Place::Summaries => {}
            Place::Disk(_) => leading.push(("draws".into(), draws_in_a_chunk(series, draws))),
        }
        let mut buffers = Vec::new();
        for Series { name, dims, number, .. } in series {
            let width = match self.place {
                Place::Summaries => size_of::<Moments>(),
                Place::Memory | Place::Disk(_) => number.width(),
            };
            buffers.push(host_buffer(
                name,
                BufferRole::Draws,
                [&leading[..], dims].concat(),
                width,
            ));
        }
        let under_way = row_bytes(series).saturating_mul(ROWS_UNDER_WAY);
        buffers.push(host_buffer("(draws under way)", BufferRole::Draws, per_chain, under_way));
        buffers
    }
}
