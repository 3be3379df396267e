//! Makes the batches of one window after another.
//!
//! Places in a pass are shared out in turn, both among lanes and among a window's batches. So every
//! batch has an equal part of every chunk, and a shuffle says which rows those are. Chunks of one
//! length share a shuffle, which each turns by a random amount.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use sumout_model::{Batch, Result};

use super::lanes::{Lane, Order};
use super::layout::{Layout, Window};
use super::rows::Rows;
use super::table::Table;

/// How many of `places` fall to `taker`, if `takers` get them in turn.
fn share(places: Range<usize>, taker: usize, takers: usize) -> usize {
    let below = |end: usize| (end + takers - 1 - taker) / takers;
    below(places.end) - below(places.start)
}

#[derive(Default)]
struct Shuffles {
    /// That of the longest chunks.
    usual: Vec<u32>,
    next: Vec<u32>,
}

impl Shuffles {
    /// The order of the next chunk, which has `len` of at `most` rows. Without `rng`, it is as they lie.
    fn next(&mut self, len: usize, most: usize, rng: Option<&mut Rng>) -> &[u32] {
        let end: u32 = len as u32;
        self.next.clear();
        match rng {
            Some(rng) if len == most && !self.usual.is_empty() => {
                let turn: u32 = rng.u32(..end);
                let turned = |&row: &u32| if row >= turn { row - turn } else { row + end - turn };
                self.next.extend(self.usual.iter().map(turned));
            }
            Some(rng) => {
                self.next.extend(0..end);
                rng.shuffle(&mut self.next);
                if len == most {
                    self.usual.clone_from(&self.next);
                }
            }
            None => self.next.extend(0..end),
        }
        &self.next
    }
}

pub struct Dealer {
    table: Arc<Table>,
    layout: Layout,
    /// Without one, the rows come in order.
    seed: Option<u64>,
    is_numbered: bool,
    /// The window that the lanes stand at, and the order of its pass.
    next: Option<(Window, Order)>,
    lanes: Vec<Lane>,
}

impl Dealer {
    pub fn new(table: Arc<Table>, layout: Layout, seed: Option<u64>, is_numbered: bool) -> Self {
        Self { table, layout, seed, is_numbered, next: None, lanes: Vec::new() }
    }

    /// The random numbers of one `purpose` in a `pass`.
    fn rng(&self, pass: u64, purpose: u64) -> Option<Rng> {
        let mixed = |rng: &mut Rng, word: u64| Rng::with_seed(rng.u64(..) ^ word);
        Some(mixed(&mut mixed(&mut Rng::with_seed(self.seed?), pass), purpose))
    }

    /// The places of the pass that some `batches` have. In order, the last batch may be short.
    fn places(&self, batches: &Range<usize>) -> Range<usize> {
        let end: usize = batches.end * self.layout.batch;
        batches.start * self.layout.batch..if self.seed.is_some() {
            end
        } else {
            end.min(self.table.rows)
        }
    }

    /// The order of the pass of `window`, with the lanes at that window's start.
    fn go_to(&mut self, window: &Window) -> Order {
        if let Some((_, order)) =
            self.next.take().filter(|(next, _)| next == window && window.batches.start > 0)
        {
            return order;
        }
        let all: Range<usize> = self.places(&(0..self.layout.in_a_pass));
        let passed: Range<usize> = 0..self.places(&window.batches).start;
        let mut start: usize = 0;
        self.lanes.clear();
        for lane in 0..self.layout.lanes {
            self.lanes.push(Lane::at(start + share(passed.clone(), lane, self.layout.lanes)));
            start += share(all.clone(), lane, self.layout.lanes);
        }
        Order::new(&self.table, self.rng(window.pass, 0))
    }

    /// The batches of `window`. There are none if it `is_unwanted` by the time that a chunk is read.
    pub fn deal(&mut self, window: &Window, is_unwanted: impl Fn() -> bool) -> Result<Vec<Batch>> {
        let order: Order = self.go_to(window);
        let places: Range<usize> = self.places(&window.batches);
        let mut rng: Option<Rng> = self.rng(window.pass, window.batches.end as u64);
        let Layout { batch, lanes, chunk: most, .. } = self.layout;
        let table: &Table = &self.table;
        let mut batches: Vec<Rows> =
            window.batches.clone().map(|_| Rows::new(table, batch, self.is_numbered)).collect();
        let mut chunk = Rows::new(table, most, self.is_numbered);
        let mut shuffles = Shuffles::default();
        let mut rng: Option<&mut Rng> = rng.as_mut().filter(|_| batches.len() > 1);
        let mut dealt: usize = 0;
        for (number, lane) in self.lanes.iter_mut().enumerate() {
            let end: usize = dealt + share(places.clone(), number, lanes);
            while dealt < end {
                if is_unwanted() {
                    return Ok(Vec::new());
                }
                chunk.clear();
                lane.read(table, &order, most.min(end - dealt), most, &mut chunk)?;
                let mut rest: &[u32] = shuffles.next(chunk.len(), most, rng.as_deref_mut());
                for (taker, rows) in batches.iter_mut().enumerate() {
                    let count: usize =
                        share(dealt..dealt + chunk.len(), taker, window.batches.len());
                    rows.take_from(
                        table,
                        &chunk,
                        rest.split_off(..count).expect("the shares add up"),
                    );
                }
                dealt += chunk.len();
            }
        }
        self.next = Some((self.layout.after(window), order));
        Ok(batches.into_iter().map(|rows| rows.into_batch(table)).collect())
    }
}
