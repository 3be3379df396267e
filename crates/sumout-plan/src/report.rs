//! The memory report: where every byte of a plan goes.

use std::cmp::Reverse;
use std::fmt;
use std::panic::Location;

use crate::text::{amount, extents, table};

/// The most buffers that the table lists one by one.
const ROWS_SHOWN: usize = 16;

/// Why a buffer exists.
///
/// ```
/// use sumout::BufferRole;
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let rows = m.plate("rows", ..);
///     let mean = m.sample("mean", Normal::new(0.0, 10.0));
///     rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
/// }
///
/// let data = Data::new().with("y", vec![0.5; 100_000]);
/// let report = Svi::new(model, AutoNormal::new()).forecast(&data)?;
///
/// // The data take 4 bytes a row, and the gradient needs nothing of their size.
/// assert!(report.bytes(BufferRole::Data) >= 400_000);
/// assert!(report.bytes(BufferRole::Saved) < 1_000);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum BufferRole {
    /// An input of the model or guide.
    Data,
    /// A parameter, on its unconstrained scale.
    Parameter,
    /// The optimiser's moments and rates.
    Optimiser,
    /// Computed with the loss and kept until the gradient has used it.
    Saved,
    /// Any other intermediate, the gradients included.
    Scratch,
    /// What a sampler holds while it runs.
    Sampler,
    /// Draws that are kept, or their running summaries.
    Draws,
    /// The running totals of WAIC, or a block of rows for LOO.
    Criticism,
    /// The graph, the plans and the loaded code, beyond their first 4 MB. It is an estimate.
    Program,
    /// The host's copies of an external function's arguments and results, and the scratch that it
    /// declares.
    External,
}

impl fmt::Display for BufferRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Data => "data",
            Self::Parameter => "parameter",
            Self::Optimiser => "optimiser",
            Self::Saved => "saved for adjoint",
            Self::Scratch => "scratch",
            Self::Sampler => "sampler",
            Self::Draws => "draws",
            Self::Criticism => "criticism",
            Self::Program => "program",
            Self::External => "external",
        })
    }
}

/// One buffer of a [`MemoryReport`].
///
/// ```
/// use sumout::BufferRole;
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let rows = m.plate("rows", ..);
///     let mean = m.sample("mean", Normal::new(0.0, 10.0));
///     rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
/// }
///
/// let data = Data::new().with("y", vec![0.5; 100_000]);
/// let report = Svi::new(model, AutoNormal::new()).forecast(&data)?;
///
/// let largest = &report.buffers[0];
/// assert_eq!(largest.site, "y");
/// assert_eq!(largest.role, BufferRole::Data);
/// assert_eq!(largest.dims, [("rows".to_string(), 100_000)]);
/// assert_eq!(largest.bytes, 400_000);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferReport {
    /// The site, input or parameter that it serves; empty if it serves the whole fit.
    pub site: String,
    /// The line of the model or guide that caused it.
    pub location: Option<&'static Location<'static>>,
    /// Why it exists.
    pub role: BufferRole,
    /// Each dimension's name and the size that there is room for.
    pub dims: Vec<(String, usize)>,
    /// Its size, with padding.
    pub bytes: usize,
}

/// Where a fit's memory goes. It prints as a table of the largest buffers.
///
/// Intermediates that are never needed together share memory, so the peak is less than the sum of
/// the buffers.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let rows = m.plate("rows", ..);
///     let mean = m.sample("mean", Normal::new(0.0, 10.0));
///     rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
/// }
///
/// let data = Data::new().with("y", vec![0.5; 100_000]);
/// let svi = Svi::new(model, AutoNormal::new());
/// let forecast = svi.forecast(&data)?; // reserves nothing
/// println!("{forecast}");
///
/// let mut fit = svi.build(&data)?;
/// fit.run(10)?;
/// assert_eq!(fit.memory().peak_bytes, forecast.peak_bytes);
/// assert!(fit.memory().in_use_bytes <= fit.memory().reserved_bytes);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryReport {
    /// Every buffer, largest first.
    pub buffers: Vec<BufferReport>,
    /// The most that a step can need, at the largest sizes that the plan has room for, and even
    /// if it must give up a shortcut.
    pub peak_bytes: usize,
    /// The most that a step needs at the current sizes.
    pub in_use_bytes: usize,
    /// What the fit holds now; 0 in a forecast.
    pub reserved_bytes: usize,
    /// The machine code that the fit holds besides; 0 in a forecast. It is at most 1 MiB, and part
    /// of the first 4 MB of [`BufferRole::Program`], which no budget counts.
    pub code_bytes: usize,
    /// The dimensions that are taken in pieces to meet a budget, each with the length of a piece.
    pub pieces: Vec<(String, usize)>,
    /// On a GPU, each external function with the places where a step calls it. At each, the host
    /// waits for the device, reads the arguments and writes the results back.
    pub round_trips: Vec<(String, usize)>,
}

/// A buffer that lies outside any plan.
pub fn host_buffer(
    site: &str,
    role: BufferRole,
    dims: Vec<(String, usize)>,
    element_bytes: usize,
) -> BufferReport {
    let bytes = dims.iter().map(|&(_, size)| size).fold(element_bytes, usize::saturating_mul);
    BufferReport { site: site.into(), location: None, role, dims, bytes }
}

/// The bytes of `buffers` together.
pub fn total_bytes<'a>(buffers: impl IntoIterator<Item = &'a BufferReport>) -> usize {
    buffers.into_iter().map(|buffer| buffer.bytes).fold(0, usize::saturating_add)
}

/// `report` with more buffers, which raise its peak by `rise`.
pub fn with_buffers(
    mut report: MemoryReport,
    buffers: &[BufferReport],
    rise: usize,
) -> MemoryReport {
    report.buffers.extend_from_slice(buffers);
    sort_largest_first(&mut report.buffers);
    report.peak_bytes = report.peak_bytes.saturating_add(rise);
    report.in_use_bytes = report.in_use_bytes.saturating_add(rise);
    report
}

pub(crate) fn sort_largest_first(buffers: &mut [BufferReport]) {
    // This sorts the keys, and so needs no copy of the rows.
    buffers.sort_by_cached_key(|buffer| (Reverse(buffer.bytes), buffer.role));
}

impl BufferReport {
    /// Its row of the table.
    fn cells(&self) -> Vec<String> {
        let source = self.location.map(|at| format!("{}:{}", at.file(), at.line()));
        vec![
            amount(self.bytes),
            self.site.clone(),
            self.role.to_string(),
            extents(&self.dims),
            source.unwrap_or_default(),
        ]
    }
}

impl MemoryReport {
    /// The bytes of all the buffers with one role.
    pub fn bytes(&self, role: BufferRole) -> usize {
        total_bytes(self.buffers.iter().filter(|buffer| buffer.role == role))
    }
}

/// The alternate form, `{:#}`, lists every buffer.
impl fmt::Display for MemoryReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let most_shown = if f.alternate() { usize::MAX } else { ROWS_SHOWN };
        let (shown, rest) = self.buffers.split_at(self.buffers.len().min(most_shown));
        let mut rows: Vec<Vec<String>> = shown.iter().map(BufferReport::cells).collect();
        if !rest.is_empty() {
            rows.push(vec![amount(total_bytes(rest)), format!("in {} more buffers", rest.len())]);
        }
        table(f, &[">bytes", "site", "role", "dimensions", "source"], rows)?;
        for (dim, piece) in &self.pieces {
            writeln!(f, "`{dim}` is taken {piece} at a time to meet the budget")?;
        }
        for (name, calls) in &self.round_trips {
            writeln!(f, "`{name}` runs on the host, with a round trip for each of {calls} calls")?;
        }
        if self.code_bytes > 0 {
            writeln!(f, "machine code takes {} besides", amount(self.code_bytes))?;
        }
        let peak = amount(self.peak_bytes);
        let in_use = amount(self.in_use_bytes);
        let reserved = amount(self.reserved_bytes);
        write!(f, "peak {peak}; in use {in_use} of {reserved} reserved")
    }
}
