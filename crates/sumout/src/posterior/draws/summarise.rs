//! Puts a summary together.

use sumout_model::{ErrorKind, Result, Warning, new_error};
use sumout_plan::{BufferReport, BufferRole, host_buffer, total_bytes};
use sumout_runtime::{make_room, room};

use super::access::Draws;
use super::review::Review;
use super::rows::RowReader;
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
        let reader = RowReader::new(store, probability, BLOCK);
        let mut review: Review = Review::new(store)?;
        for at in chosen {
            let count: usize = store.series()[at].count();
            review.read(&reader, at, count, |element| rows.push(element.row, element.is_blank))?;
        }
        let divergences: usize = count_of(store, "diverging")?;
        let mut warnings: Vec<Warning> = store.warnings().to_vec();
        // The run has already reported the first case of most kinds.
        let is_new = |new: &Warning| store.warnings().iter().all(|old| old.kind() != new.kind());
        warnings.extend(review.warnings(divergences).into_iter().filter(is_new));
        Ok(Summary {
            rows: rows.filled,
            blank: rows.blank,
            probability,
            divergences,
            at_max_depth: count_of(store, "reached_max_treedepth")?,
            mean_depth: statistic(store, "tree_depth")?.map(|depth| depth.mean),
            warnings,
            is_independent: store.is_independent(),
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

/// At how many draws the flag `name` of a sampler was raised.
pub(super) fn count_of(store: &Store, name: &str) -> Result<usize> {
    Ok(statistic(store, name)?.map_or(0, |flag| (flag.mean * flag.count).round() as usize))
}
