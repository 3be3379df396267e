//! Computes a summary, reading a bounded block of the draws at a time.

use sumout_model::{ErrorKind, Result, new_error};
use sumout_plan::{BufferReport, BufferRole, host_buffer, total_bytes};
use sumout_runtime::{make_room, room};
use sumout_stats::{Mixing, Moments, highest_density_interval, sorted};

use super::access::Draws;
use super::summary::{Summary, SummaryRow};
use crate::store::{SeriesMoments, Store};

/// The most numbers that are read at a time, unless one element has more draws.
const BLOCK: usize = 1 << 20;
/// About what the name of a row takes, with its position or label.
const NAME_BYTES: usize = 48;

impl Draws {
    /// The summary of all that is kept, with HDIs of 94%.
    pub fn summary(&self) -> Result<Summary> {
        self.summary_of(self.names(), 0.94)
    }

    /// The summary of `names`, with HDIs that hold the share `probability`.
    pub fn summary_of<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        probability: f64,
    ) -> Result<Summary> {
        if !(probability > 0.0 && probability < 1.0) {
            let message =
                format!("an HDI of {probability} is asked for; ask for one between 0 and 1");
            return new_error(ErrorKind::InvalidSetting, message).fail();
        }
        let store = self.store();
        store.check_not_empty()?;
        let chosen = names.into_iter().map(|name| store.find_value(name));
        let chosen: Vec<usize> = chosen.collect::<Result<_>>()?;
        let mut rows = Rows::with_room(store, &chosen)?;
        for at in chosen {
            if store.has_draws() {
                add_rows_from_draws(store, at, probability, &mut rows)?;
            } else {
                add_rows_from_moments(store, at, &mut rows)?;
            }
        }
        let times = |statistic: Statistic| (statistic.mean * statistic.count).round() as usize;
        Ok(Summary {
            rows: rows.filled,
            blank: rows.blank,
            probability,
            divergences: statistic(store, "diverging")?.map_or(0, times),
            at_max_depth: statistic(store, "reached_max_treedepth")?.map_or(0, times),
            mean_depth: statistic(store, "tree_depth")?.map(|depth| depth.mean),
            warnings: store.warnings().to_vec(),
        })
    }

    /// The memory that they and their [summary](Draws::summary) take.
    pub(crate) fn buffers_of_summary(&self) -> Vec<BufferReport> {
        let store = self.store();
        let all: Vec<usize> = (0..store.series().len()).collect();
        [store.buffers(), buffers_of_rows(store, &all)].concat()
    }
}

/// The memory that it takes to summarise the `chosen` series.
fn buffers_of_rows(store: &Store, chosen: &[usize]) -> Vec<BufferReport> {
    let series = || chosen.iter().map(|&at| &store.series()[at]);
    let row_bytes = size_of::<SummaryRow>() + NAME_BYTES;
    let rows =
        series().map(|own| host_buffer(&own.name, BufferRole::Draws, own.dims.clone(), row_bytes));
    let largest = series().map(|own| own.count().saturating_mul(store.total())).max();
    let block = vec![("numbers".to_owned(), largest.unwrap_or(0).min(BLOCK))];
    rows.chain([host_buffer("(summarising)", BufferRole::Draws, block, size_of::<f64>())]).collect()
}

struct Rows {
    filled: Vec<SummaryRow>,
    blank: Vec<SummaryRow>,
}

impl Rows {
    /// With room for those of the `chosen` series.
    fn with_room(store: &Store, chosen: &[usize]) -> Result<Self> {
        // Names are allocated one by one, and that cannot be refused, so this asks for all first.
        drop(room::<u8>(total_bytes(&buffers_of_rows(store, chosen)))?);
        let count = chosen.iter().map(|&at| store.series()[at].count()).sum();
        Ok(Self { filled: room(count)?, blank: Vec::new() })
    }

    fn push(&mut self, row: SummaryRow, is_blank: bool) -> Result<()> {
        let rows = if is_blank { &mut self.blank } else { &mut self.filled };
        if rows.len() == rows.capacity() {
            make_room(rows, rows.len() + 1)?;
        }
        rows.push(row);
        Ok(())
    }
}

struct Statistic {
    mean: f64,
    count: f64,
}

/// A sampler's statistic, if the draws are a sampler's.
fn statistic(store: &Store, name: &str) -> Result<Option<Statistic>> {
    let Ok(at) = store.find_statistic(name) else { return Ok(None) };
    let SeriesMoments { moments, count } = store.moments(at)?;
    Ok(moments.first().map(|moments| Statistic { mean: moments.mean, count }))
}

/// A row that has only what `moments` of `count` draws give.
fn plain_row(name: String, moments: Moments, count: f64) -> SummaryRow {
    SummaryRow {
        name,
        mean: moments.mean,
        sd: (moments.squares / (count - 1.0)).sqrt(),
        hdi: [f64::NAN; 2],
        mcse: f64::NAN,
        ess_bulk: f64::NAN,
        ess_tail: f64::NAN,
        r_hat: f64::NAN,
    }
}

fn full_row(name: String, draws: &[f64], probability: f64, mixing: Option<&Mixing>) -> SummaryRow {
    let mut row = plain_row(name, Moments::of(draws.iter().copied()), draws.len() as f64);
    if !draws.iter().all(|draw| draw.is_finite()) {
        return row;
    }
    let sorted = sorted(draws);
    row.hdi = highest_density_interval(&sorted, probability).unwrap_or(row.hdi);
    if let Some(mixing) = mixing {
        let diagnostics = mixing.diagnose(draws, &sorted);
        row.mcse = row.sd / diagnostics.ess_mean.sqrt();
        row.ess_bulk = diagnostics.ess_bulk;
        row.ess_tail = diagnostics.ess_tail;
        row.r_hat = diagnostics.r_hat;
    }
    row
}

fn add_rows_from_moments(store: &Store, at: usize, rows: &mut Rows) -> Result<()> {
    let SeriesMoments { moments, count } = store.moments(at)?;
    for (element, moments) in moments.into_iter().enumerate() {
        rows.push(
            plain_row(store.element_name(at, element), moments, count),
            moments.mean.is_nan(),
        )?;
    }
    Ok(())
}

fn add_rows_from_draws(store: &Store, at: usize, probability: f64, rows: &mut Rows) -> Result<()> {
    let count = store.series()[at].count();
    let mixing = Mixing::new(store.chains(), store.per_chain());
    let width = (BLOCK / store.total()).max(1);
    for first in (0..count).step_by(width) {
        let elements = first..count.min(first + width);
        let mut block = Vec::new();
        for chain in 0..store.chains() {
            store.read(at, chain, 0..store.per_chain(), elements.clone(), &mut block)?;
        }
        for element in elements.clone() {
            let draws = block[element - first..].iter().step_by(elements.len());
            let draws: Vec<f64> = draws.copied().collect();
            let name = store.element_name(at, element);
            let is_blank = draws.iter().all(|draw| draw.is_nan());
            rows.push(full_row(name, &draws, probability, mixing.as_ref()), is_blank)?;
        }
    }
    Ok(())
}
