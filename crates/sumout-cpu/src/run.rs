//! The interpreter's outer level: it walks a phase's loops, and hands each region to the threads.

use std::time::{Duration, Instant};

use sumout_ir::random::Key;
use sumout_ir::{Precision, Sizes};
use sumout_plan::{LANES, Loop};

use crate::cursor::{Cursor, slot};
use crate::memory::Block;
use crate::pass::Pass;
use crate::pool::Pool;
use crate::program::{self, BlockRegion, Moved, Region, Step, Window};

/// What a run of one phase needs.
pub struct Run<'a> {
    pub precision: Precision,
    pub sizes: &'a Sizes,
    pub key: Key,
    pub cursor: &'a mut Cursor,
    pub pool: &'a mut Pool,
    /// One for each thread that the plan may use. The pool may have more.
    pub scratch: &'a [Block],
    pub partials: &'a Block,
}

impl Run<'_> {
    /// `is_first` says whether the loop around `steps` is at its first iteration.
    pub fn steps(&mut self, steps: &mut [Step], is_first: bool) {
        for step in steps {
            match step {
                Step::Region(region) => self.region(region, None, is_first),
                Step::Loop(header, body) => self.repeat(header, body),
                Step::Block(block) => self.block(block),
            }
        }
    }

    fn block(&mut self, block: &mut program::Block) {
        let is_timed: bool = block.regions.first().is_some_and(|region| region.clock.is_some());
        let started: Option<Instant> = is_timed.then(Instant::now);
        let scratch: usize = self.scratch[0].address(0, 0).expose_provenance();
        // SAFETY: the function was generated for this plan and its memory, the sizes are within
        // capacity, and no other thread is running.
        unsafe { block.function.call(&self.cursor.call(self.sizes, self.key, scratch)) };
        if let Some(started) = started {
            self.share_time(&mut block.regions, started.elapsed());
        }
    }

    /// Divides the time of a block among its regions, by their costs and how often each ran.
    fn share_time(&self, regions: &mut [BlockRegion], time: Duration) {
        let runs = |region: &BlockRegion| self.cursor.extents[region.time];
        let work =
            |region: &BlockRegion| (runs(region) * region.costs.iter().sum::<usize>()) as f64;
        let all: f64 = regions.iter().map(work).sum();
        for region in regions {
            let own: Duration = time.mul_f64(work(region) / all.max(1.0));
            let runs: usize = runs(region);
            if let Some(clock) = &mut region.clock {
                clock.add_runs(runs, own);
                clock.share(region.costs.iter().copied().enumerate(), own);
            }
        }
    }

    fn repeat(&mut self, header: &Loop, body: &mut [Step]) {
        if let [Step::Region(region)] = body
            && region.persistent.is_some()
        {
            self.cursor.iterations[header.id] = 0;
            return self.region(region, Some(header), true);
        }
        let dim = slot(header.dim);
        let start = self.cursor.starts[dim];
        let extent = self.cursor.extents[dim];
        for (done, (iteration, len)) in header.pieces(extent).enumerate() {
            self.cursor.iterations[header.id] = iteration;
            self.cursor.starts[dim] = start + iteration * header.piece;
            self.cursor.extents[dim] = len;
            self.steps(body, done == 0);
        }
        self.cursor.starts[dim] = start;
        self.cursor.extents[dim] = extent;
    }

    /// Runs a region once, or for every step of the `persistent` loop whose whole body it is.
    fn region(&mut self, region: &mut Region, persistent: Option<&Loop>, is_first: bool) {
        let started = region.clock.is_some().then(Instant::now);
        self.move_windows(region);
        if let Some(product) = &region.product {
            product.run(&self.cursor.extents, is_first, self.pool, self.scratch);
        } else if let Some((header, shortest)) = persistent.zip(region.persistent) {
            self.persistent_loop(region, header, shortest);
        } else {
            self.fixed_chunks(region);
        }
        for &(start, bytes) in &region.poisoned {
            // SAFETY: loading checked the range. All ones is NaN in both precisions.
            unsafe { start.write_bytes(u8::MAX, bytes) };
        }
        if let Some((clock, started)) = region.clock.as_mut().zip(started) {
            clock.add_runs(1, started.elapsed());
        }
    }

    /// Sets each address that the enclosing loops move.
    fn move_windows(&self, region: &mut Region) {
        for Window { moved, origin, terms } in &region.windows {
            let shift: usize =
                terms.iter().map(|&(id, bytes)| self.cursor.iterations[id] * bytes).sum();
            let address = match *moved {
                Moved::Operand { instruction, operand } => {
                    &mut region.instructions[instruction].offsets[operand]
                }
                Moved::Total(total) => &mut region.totals[total].address,
                Moved::Factor(operand) => {
                    &mut region.product.as_mut().expect("a factor has a product").addresses[operand]
                }
            };
            *address = origin + shift;
        }
    }

    /// The plan fixes the chunks, so that no sum depends on the number of threads.
    fn fixed_chunks(&mut self, region: &Region) {
        let Self { precision, sizes, key, scratch, .. } = *self;
        let chunks = Pass::chunks(region, self.cursor);
        let bytes = chunks * region.partials_len * size_of::<f64>();
        let partials = self.partials.address(0, bytes).cast();
        let pass = Pass { region, cursor: self.cursor, sizes, key, precision, scratch, partials };
        if chunks == 1 {
            pass.chunk(0, 0);
        } else {
            self.pool.run(scratch.len(), chunks, &|thread, chunk| pass.chunk(thread, chunk));
        }
        pass.combine(chunks);
    }

    /// Such a loop has no partial results, so it is divided evenly among the threads, in chunks of
    /// at least `shortest` positions.
    fn persistent_loop(&mut self, region: &Region, header: &Loop, shortest: usize) {
        let Self { precision, sizes, key, scratch, .. } = *self;
        let partials = std::ptr::null_mut();
        let pass = Pass { region, cursor: self.cursor, sizes, key, precision, scratch, partials };
        let threads = scratch.len().min(self.pool.threads());
        let positions = self.cursor.extents[region.dim];
        let share = positions.div_ceil(threads).next_multiple_of(LANES);
        let len = share.min(region.chunk).max(shortest);
        self.pool.run(threads, positions.div_ceil(len), &|thread, chunk| {
            pass.persistent_loop(header, thread, chunk * len..positions.min((chunk + 1) * len))
        });
    }
}
