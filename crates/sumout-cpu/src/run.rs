//! The interpreter's outer level: it walks a phase's loops, and hands each region to the threads.

use std::time::{Duration, Instant};

use sumout_ir::external::Failure;
use sumout_ir::random::Key;
use sumout_ir::{Precision, Sizes};
use sumout_plan::{LANES, Loop, Split};

use crate::clock::{Division, Tally};
use crate::cursor::{Cursor, slot};
use crate::kernels::{Call, Counter};
use crate::memory::Block;
use crate::pass::Pass;
use crate::pool::{MOST_CHUNKS, Pool};
use crate::program::{
    self, BlockRegion, Moved, Region, Share, SharedScan, Special, Step, Table, Window,
};

/// So many partial results repay having another thread combine them.
const PARTIALS_IN_A_PART: usize = 1 << 13;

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
    /// Where its own partial results start among those.
    pub first_partial: usize,
    /// The first of an external function.
    pub failure: &'a mut Option<Failure>,
    /// Those of the scan that it is in.
    pub shares: Division,
}

impl Run<'_> {
    pub fn steps(&mut self, steps: &mut [Step]) {
        for step in steps {
            match step {
                Step::Region(region) => self.region(region, None),
                Step::Loop(header, body) => {
                    self.pack_factors(header, body);
                    self.repeat(header, body);
                }
                Step::SharedScan(scan) => self.shared_scan(scan),
                Step::Block(block) => self.block(block),
            }
        }
    }

    fn block(&mut self, block: &mut program::Block) {
        let is_timed: bool = block.regions.first().is_some_and(|region| region.clock.is_some());
        let started: Option<Instant> = is_timed.then(Instant::now);
        let scratch: usize = self.scratch[0].address(0, 0).expose_provenance();
        for function in &block.functions {
            // SAFETY: the function was generated for this plan and its memory, the sizes are within
            // capacity, and no other thread is running.
            unsafe { function.call(&self.cursor.call(self.sizes, self.key, scratch)) };
        }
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
                clock.add_runs(runs, own, Tally::default(), self.shares);
                clock.share(region.costs.iter().copied().enumerate(), own);
            }
        }
    }

    /// Packs the factors that `header` leaves alone, before its first turn.
    fn pack_factors(&mut self, header: &Loop, body: &mut [Step]) {
        let extent: usize = std::mem::replace(&mut self.cursor.extents[slot(header.dim)], 1);
        for step in body.iter_mut().filter(|_| extent > 0) {
            let Step::Region(region @ Region { special: Some(_), .. }) = step else { continue };
            self.move_windows(region);
            if let Some(Special::Product(product)) = region.special.as_deref() {
                product.pack(&self.cursor.extents, self.pool, self.scratch);
            }
        }
        self.cursor.extents[slot(header.dim)] = extent;
    }

    /// No result depends on how the rows are divided, so that follows the threads.
    fn shared_scan(&mut self, scan: &SharedScan) {
        let Split { dim, piece } = scan.header.shared.expect("it is shared");
        let rows: usize = self.cursor.extents[slot(dim)];
        let threads: usize = self.scratch.len().min(self.pool.threads());
        let len: usize =
            rows.div_ceil(threads.min(scan.shares.len())).next_multiple_of(piece).max(piece);
        let shares: usize = rows.div_ceil(len);
        self.pack_factors(&scan.header, &mut scan.share(0).body);
        let most: usize = rows.div_ceil(piece).clamp(1, MOST_CHUNKS);
        // A few rows of wide products keep more threads busy by their columns.
        if shares < 2 || 2 * shares < threads.min(scan.product_threads) {
            let outer: Division = std::mem::replace(&mut self.shares, Division { made: 1, most });
            self.repeat(&scan.header, &mut scan.share(0).body);
            self.shares = outer;
            return;
        }
        let Self { precision, sizes, key, scratch, partials, .. } = *self;
        let whole: &Cursor = self.cursor;
        self.pool.run(threads, shares, &|thread, number| {
            let Share { body, cursor, pool } = &mut *scan.share(number);
            cursor.take_share(whole, slot(dim), number * len..rows.min((number + 1) * len));
            let scratch: &[Block] = &scratch[thread..=thread];
            let first_partial: usize = number * scan.partials_len;
            // A shared scan has no calls.
            let failure: &mut Option<Failure> = &mut None;
            let shares = Division { made: shares, most };
            Run {
                precision,
                sizes,
                key,
                cursor,
                pool,
                scratch,
                partials,
                first_partial,
                failure,
                shares,
            }
            .repeat(&scan.header, body);
        });
    }

    fn repeat(&mut self, header: &Loop, body: &mut [Step]) {
        if let [Step::Region(region)] = body
            && region.persistent.is_some()
        {
            self.cursor.iterations[header.id] = 0;
            return self.region(region, Some(header));
        }
        let dim = slot(header.dim);
        let start = self.cursor.starts[dim];
        let extent = self.cursor.extents[dim];
        for (iteration, len) in header.pieces(extent) {
            self.cursor.iterations[header.id] = iteration;
            self.cursor.starts[dim] = start + iteration * header.piece;
            self.cursor.extents[dim] = len;
            self.steps(body);
        }
        self.cursor.starts[dim] = start;
        self.cursor.extents[dim] = extent;
    }

    /// Runs a region once, or for every step of the `persistent` loop whose whole body it is.
    fn region(&mut self, region: &mut Region, persistent: Option<&Loop>) {
        let started = region.clock.is_some().then(Instant::now);
        self.pool.tally = started.map(|_| Tally::default());
        self.move_windows(region);
        region.tables.iter().for_each(|table| self.turn(table));
        match (region.special.as_deref_mut(), persistent.zip(region.persistent)) {
            (Some(Special::Product(product)), _) => {
                product.run(&self.cursor.extents, self.pool, self.scratch);
            }
            (Some(Special::Factorisation(factorisation)), _) => {
                factorisation.run(&self.cursor.extents, self.pool, self.scratch);
            }
            (Some(Special::Recurrence(recurrence)), _) => {
                let steps: usize = self.cursor.extents[region.dim];
                recurrence.run(steps, self.precision, self.pool, self.scratch.len());
            }
            (Some(Special::Call(call)), _) => {
                call.run(self.cursor, self.pool, self.scratch.len(), self.failure);
            }
            (None, Some((header, shortest))) => {
                self.persistent_loop(region, header, shortest.get())
            }
            (None, None) => self.fixed_chunks(region),
        }
        for &(start, bytes) in &region.poisoned {
            // SAFETY: loading checked the range. All ones is NaN in both precisions.
            unsafe { start.write_bytes(u8::MAX, bytes) };
        }
        if let Some((clock, started)) = region.clock.as_mut().zip(started) {
            let jobs: Tally = self.pool.tally.take().unwrap_or_default();
            clock.add_runs(1, started.elapsed(), jobs, self.shares);
        }
    }

    fn turn(&self, table: &Table) {
        let call = Call {
            at: table.at,
            rows: self.cursor.extents[table.cells],
            sides: [1; 2],
            len: self.cursor.extents[table.looked_up],
            strides: &table.strides,
            counter: Counter::default(),
        };
        // SAFETY: loading checked the table and the room for its copy, and no other thread runs.
        unsafe { (table.kernel)(&call) };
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
                Moved::RunTotal(total) => {
                    &mut region.runs.as_mut().expect("it has some").totals[total].address
                }
                Moved::Special(operand) => {
                    region.special.as_mut().expect("it has one").address(operand)
                }
            };
            *address = origin + shift;
        }
    }

    /// The plan fixes the chunks that have sums, so that none depends on the number of threads.
    fn fixed_chunks(&mut self, region: &Region) {
        let Self { precision, sizes, key, scratch, .. } = *self;
        let threads: usize = scratch.len().min(self.pool.threads());
        let (chunk, division) = Pass::divide(region, self.cursor, threads);
        let chunks: usize = division.made;
        let bytes = region.partials_before(chunks) * size_of::<f64>();
        let partials = self.partials.address(self.first_partial * size_of::<f64>(), bytes).cast();
        let pass = Pass {
            region,
            cursor: self.cursor,
            sizes,
            key,
            precision,
            scratch,
            partials,
            chunk,
            chunks,
        };
        if chunks == 1 {
            pass.chunk(0, 0);
        } else {
            self.pool.run_divided(threads, division, &|thread, chunk| pass.chunk(thread, chunk));
        }
        let parts: usize =
            (chunks * region.partials_len / PARTIALS_IN_A_PART).clamp(1, MOST_CHUNKS);
        self.pool.run(scratch.len(), parts, &|_, part| pass.combine(part, parts));
    }

    /// Such a loop has no partial results, so it is divided evenly among the threads, in chunks of
    /// at least `shortest` positions.
    fn persistent_loop(&mut self, region: &Region, header: &Loop, shortest: usize) {
        let Self { precision, sizes, key, scratch, .. } = *self;
        let partials = std::ptr::null_mut();
        let pass = Pass {
            region,
            cursor: self.cursor,
            sizes,
            key,
            precision,
            scratch,
            partials,
            chunk: region.chunk,
            chunks: 1,
        };
        let threads = scratch.len().min(self.pool.threads());
        let positions = self.cursor.extents[region.dim];
        let share = positions.div_ceil(threads).next_multiple_of(LANES);
        let len = share.min(region.chunk).max(shortest);
        let most: usize = positions.div_ceil(shortest).min(MOST_CHUNKS);
        self.pool.run_divided(
            threads,
            Division { made: positions.div_ceil(len), most },
            &|thread, chunk| {
                pass.persistent_loop(header, thread, chunk * len..positions.min((chunk + 1) * len))
            },
        );
    }
}
