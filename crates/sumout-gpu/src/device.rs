//! A driver, with what is the same for all of them: counts of its traffic, and its first error.

use std::cell::{Cell, OnceCell, RefCell};

use sumout_plan::{Activity, LoadError, PlanId};
use sumout_ssa::Program;

use crate::driver::{Arguments, Driver, MOST_READ_BYTES, Outcome};
use crate::emit::Span;

pub struct Device<D> {
    driver: RefCell<D>,
    cell_bytes: usize,
    /// The estimated time of the launches since the last batch ended, and the most that it may be.
    batch_time: Cell<usize>,
    longest_batch: usize,
    /// The cells of each allocation that exists.
    allocation_lens: Vec<Option<usize>>,
    activity: Cell<Activity>,
    /// The first thing that went wrong, after which no result can be trusted.
    fault: OnceCell<String>,
}

impl<D: Driver> Device<D> {
    pub fn new(driver: D, cell_bytes: usize, longest_batch: usize) -> Self {
        Self {
            driver: RefCell::new(driver),
            cell_bytes,
            batch_time: Cell::new(0),
            longest_batch,
            allocation_lens: Vec::new(),
            activity: Cell::default(),
            fault: OnceCell::new(),
        }
    }

    pub fn most_bindings(&self) -> usize {
        self.driver.borrow().most_bindings()
    }

    pub fn fault(&self) -> Option<&str> {
        self.fault.get().map(String::as_str)
    }

    pub fn activity(&self) -> Activity {
        // There is no pool: each allocation comes from the system and goes back to it.
        let held: usize = self.allocation_lens.iter().flatten().sum::<usize>() * self.cell_bytes;
        let mut activity: Activity = self.activity.get();
        activity.pool_in_use_bytes = held;
        activity.pool_reserved_bytes = held;
        activity
    }

    fn count(&self, change: impl FnOnce(&mut Activity)) {
        let mut activity: Activity = self.activity.get();
        change(&mut activity);
        self.activity.set(activity);
    }

    /// Does nothing after a fault, and makes any error the fault.
    fn attempt<T>(&self, action: impl FnOnce(&mut D) -> Outcome<T>) -> Option<T> {
        if self.fault().is_some() {
            return None;
        }
        action(&mut self.driver.borrow_mut()).map_err(|cause| self.fault.set(cause)).ok()
    }

    fn check(&self) -> Result<(), LoadError> {
        let Some(cause) = self.fault() else { return Ok(()) };
        Err(LoadError::Unsupported(format!(
            "the device has failed, and its state is lost; resume from a checkpoint. It reports: \
             {cause}"
        )))
    }

    pub fn allocate(&mut self, len: usize) -> Result<usize, LoadError> {
        self.check()?;
        let lens: &mut Vec<Option<usize>> = &mut self.allocation_lens;
        let allocation: usize = lens.iter().position(Option::is_none).unwrap_or(lens.len());
        self.driver.get_mut().allocate(allocation, len.saturating_mul(self.cell_bytes))?;
        lens.resize(lens.len().max(allocation + 1), None);
        lens[allocation] = Some(len);
        Ok(allocation)
    }

    /// Memory goes back even after a fault.
    pub fn free(&mut self, allocation: usize) {
        self.allocation_lens[allocation] = None;
        self.count(|activity| activity.waits += 1);
        if let Err(cause) = self.driver.get_mut().free(allocation) {
            self.fault.get_or_init(|| cause);
        }
    }

    pub fn compile(&mut self, programs: Vec<Program>) -> Result<Vec<D::Kernel>, LoadError> {
        self.count(|activity| activity.kernels += programs.len() as u64);
        self.driver.get_mut().compile(programs).map_err(|cause| {
            LoadError::Unsupported(format!(
                "a kernel does not compile: {cause}; update the driver and its compiler, or use \
                 another device"
            ))
        })
    }

    pub fn begin_phase(&self, plan: PlanId, phase: usize) {
        self.attempt(|driver| driver.begin_phase(plan, phase));
    }

    /// `time` is the schedule's estimate of the launch.
    pub fn launch(
        &self,
        kernel: &D::Kernel,
        bindings: &[usize],
        groups: usize,
        time: usize,
        arguments: Arguments,
    ) {
        if self.batch_time.get().saturating_add(time) > self.longest_batch {
            self.attempt(|driver| driver.submit());
            self.batch_time.set(0);
        }
        self.batch_time.set(self.batch_time.get().saturating_add(time));
        self.count(|activity| activity.launches += 1);
        self.attempt(|driver| driver.launch(kernel, bindings, groups, arguments));
    }

    pub fn upload(&self, span: Span, bytes: &[u8]) {
        self.count(|activity| activity.bytes_to_device += bytes.len() as u64);
        self.attempt(|driver| driver.upload(span, bytes));
    }

    /// Waits for all work so far, and reads `spans` one after another. After a fault, the bytes are
    /// those of NaN.
    pub fn download(&self, spans: &[Span]) -> Vec<u8> {
        let total: usize = spans.iter().map(|span| span.len * self.cell_bytes).sum();
        let mut bytes: Vec<u8> = Vec::with_capacity(total);
        self.count(|activity| activity.bytes_from_device += total as u64);
        for read in in_reads(spans, MOST_READ_BYTES / self.cell_bytes) {
            self.count(|activity| activity.waits += 1);
            if self.attempt(|driver| driver.download(&read, &mut bytes)).is_none() {
                return vec![u8::MAX; total];
            }
        }
        bytes
    }
}

/// `spans` in lists of at most `most` cells, cut where they must be.
fn in_reads(spans: &[Span], most: usize) -> Vec<Vec<Span>> {
    let mut reads: Vec<Vec<Span>> = Vec::new();
    let mut room: usize = 0;
    for mut rest in spans.iter().copied() {
        while rest.len > 0 {
            if room == 0 {
                reads.push(Vec::new());
                room = most;
            }
            let len: usize = rest.len.min(room);
            reads.last_mut().expect("one is open").push(Span { len, ..rest });
            room -= len;
            rest = Span { start: rest.start + len, len: rest.len - len, ..rest };
        }
    }
    reads
}
