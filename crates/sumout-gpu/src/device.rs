//! A driver, with what is the same for all of them: counts of its traffic, and its first error.

use std::cell::{Cell, OnceCell, RefCell};

use sumout_plan::{Activity, LoadError, PlanId};
use sumout_ssa::Program;

use crate::driver::{Arguments, Driver, Outcome};
use crate::emit::Span;

pub struct Device<D> {
    driver: RefCell<D>,
    cell_bytes: usize,
    /// The cells of each allocation that exists.
    allocation_lens: Vec<Option<usize>>,
    activity: Cell<Activity>,
    /// The first thing that went wrong, after which no result can be trusted.
    fault: OnceCell<String>,
}

impl<D: Driver> Device<D> {
    pub fn new(driver: D, cell_bytes: usize) -> Self {
        Self {
            driver: RefCell::new(driver),
            cell_bytes,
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
        let [in_use, reserved] = self.attempt(|driver| driver.pool()).unwrap_or_default();
        let mut activity: Activity = self.activity.get();
        activity.pool_in_use_bytes = in_use;
        activity.pool_reserved_bytes = reserved;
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

    pub fn allocate(&mut self, len: usize) -> Result<usize, LoadError> {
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

    pub fn allocation_len(&self, allocation: usize) -> usize {
        self.allocation_lens[allocation].unwrap_or(0)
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

    pub fn launch(
        &self,
        kernel: &D::Kernel,
        bindings: &[Span],
        groups: usize,
        arguments: Arguments,
    ) {
        self.count(|activity| activity.launches += 1);
        self.attempt(|driver| driver.launch(kernel, bindings, groups, arguments));
    }

    pub fn upload(&self, span: Span, bytes: &[u8], staging_len: usize) {
        let sent: usize =
            self.attempt(|driver| driver.upload(span, bytes, staging_len)).unwrap_or(0);
        self.count(|activity| activity.bytes_to_device += sent as u64);
    }

    /// Waits for all work so far. After a fault, the bytes are those of NaN.
    pub fn download(&self, span: Span) -> Vec<u8> {
        let bytes: usize = span.len * self.cell_bytes;
        self.count(|activity| {
            activity.waits += 1;
            activity.bytes_from_device += bytes as u64;
        });
        self.attempt(|driver| driver.download(span)).unwrap_or_else(|| vec![u8::MAX; bytes])
    }
}
