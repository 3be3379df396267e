//! How many lanes and how long a window fit a stream's buffer.

use std::ops::Range;

use super::table::Table;

/// Sorted files are mixed from so many places.
const MOST_LANES: usize = 16;
/// Longer windows mix no better, and keep the first step waiting.
const MOST_ROWS: usize = 1 << 21;
/// Dealing writes to every batch of a window, which beyond these falls out of the cache.
const MOST_BATCHES: usize = 1024;
/// The rows that are decoded and shuffled at a time fit a second-level cache.
const CHUNK_ROWS: usize = 1 << 13;
const CHUNK_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The rows of a batch.
    pub batch: usize,
    /// The batches of a pass, and of a window. A pass's last window may have fewer.
    pub in_a_pass: usize,
    pub in_a_window: usize,
    pub lanes: usize,
    /// The rows that a lane gives at a time.
    pub chunk: usize,
    /// The most memory that it takes.
    pub bytes: usize,
}

/// The largest of `counts` that `fits`, or else the first.
fn largest(counts: Range<usize>, fits: impl Fn(usize) -> bool) -> usize {
    let mut count: usize = counts.end - 1;
    while count > counts.start && !fits(count) {
        count -= count.div_ceil(8).min(count - counts.start);
    }
    count
}

impl Layout {
    /// The widest within `most_bytes`, or else the narrowest. Rows that are not `mixed` need only be
    /// one batch ahead.
    pub fn new(table: &Table, batch: usize, is_mixed: bool, most_bytes: usize) -> Self {
        let batch: usize = batch.min(table.rows);
        let in_a_pass: usize = table.rows.div_ceil(batch.max(1)).max(1);
        let chunk: usize = largest(1..CHUNK_ROWS + 1, |rows| {
            table.bytes_of(rows) <= CHUNK_BYTES.min(most_bytes / 64)
        });
        // A lane holds its rows as Arrow decodes them, with their levels, and as cells.
        let of_lane: usize =
            table.reading_bytes().saturating_add(table.bytes_of(chunk).saturating_mul(3));
        // Two windows, the batch that the fit holds, and the chunk that is being dealt.
        let bytes = |lanes: usize, batches: usize| {
            let parts = [
                table.bytes_of(batches * batch).saturating_mul(2),
                table.bytes_of(batch),
                table.bytes_of(chunk),
            ];
            parts.into_iter().fold(of_lane.saturating_mul(lanes), usize::saturating_add)
        };
        let longest: usize = (MOST_ROWS / batch.max(1)).clamp(1, MOST_BATCHES).min(in_a_pass);
        let longest: usize = if is_mixed { longest } else { 1 };
        let is_one_window: bool = longest == in_a_pass && bytes(1, longest) <= most_bytes;
        let most_lanes: usize = if is_mixed && !is_one_window { MOST_LANES } else { 1 };
        let lanes: usize = largest(1..most_lanes + 1, |lanes| bytes(2 * lanes, 1) <= most_bytes);
        let in_a_window: usize =
            largest(1..longest + 1, |batches| bytes(lanes, batches) <= most_bytes);
        Self { batch, in_a_pass, in_a_window, lanes, chunk, bytes: bytes(lanes, in_a_window) }
    }

    /// The window that has batch `number`.
    pub fn window_of(&self, number: u64) -> Window {
        let within: usize = (number % self.in_a_pass as u64) as usize;
        let first: usize = within - within % self.in_a_window;
        Window {
            pass: number / self.in_a_pass as u64,
            batches: first..self.in_a_pass.min(first + self.in_a_window),
        }
    }

    /// The one after `window`.
    pub fn after(&self, window: &Window) -> Window {
        self.window_of(window.pass * self.in_a_pass as u64 + window.batches.end as u64)
    }
}

/// Some batches of one pass.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub pass: u64,
    pub batches: Range<usize>,
}
