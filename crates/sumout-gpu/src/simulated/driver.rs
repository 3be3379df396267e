//! A driver that simulates each launch, and can be told to fail.

use sumout_ir::Precision;
use sumout_plan::{Card, Executor, Hardware, LoadError, Target, TargetKind};
use sumout_simulator::{Allocation, Launch, Order};
use sumout_ssa::Program;

use crate::driver::{Arguments, Driver, MOST_READ_BYTES, Outcome};
use crate::emit::Span;
use crate::executor::Gpu;
use crate::hardware::nvidia;
use crate::source::keep_sources;

pub const H100: Hardware = nvidia(&Card::h100());

#[derive(Clone, Copy, PartialEq)]
pub enum Failure {
    /// Of all but the first allocation.
    Allocation,
    Compilation,
    /// Of each launch after this many.
    Launch(usize),
}

#[derive(Clone, Copy)]
pub struct Simulation {
    pub hardware: Hardware,
    pub precision: Precision,
    pub order: Order,
    pub failure: Option<Failure>,
    /// Whether the card could be bought, so that its kernels are worth a real compiler's time.
    pub is_real: bool,
    /// What happens to each program before it runs.
    pub edit: fn(&mut Program),
}

impl Simulation {
    pub fn new(hardware: Hardware, precision: Precision, order: Order) -> Self {
        Self { hardware, precision, order, failure: None, is_real: false, edit: |_| {} }
    }

    pub fn executor(self) -> Box<dyn Executor> {
        let target = Target { precision: self.precision, kind: TargetKind::Gpu(self.hardware) };
        let cell_bytes = target.bytes(1);
        let driver =
            Simulated { simulation: self, cell_bytes, allocations: Vec::new(), launches: 0 };
        Box::new(Gpu::new(driver, target))
    }
}

struct Simulated {
    simulation: Simulation,
    cell_bytes: usize,
    allocations: Vec<Allocation>,
    launches: usize,
}

impl Simulated {
    fn cells(&mut self, span: Span) -> &mut [u64] {
        &mut self.allocations[span.allocation].cells[span.start..][..span.len]
    }
}

impl Driver for Simulated {
    type Kernel = Program;

    fn most_bindings(&self) -> usize {
        // The least that Metal has, less one for the arguments.
        30
    }

    fn allocate(&mut self, allocation: usize, bytes: usize) -> Result<(), LoadError> {
        if self.simulation.failure == Some(Failure::Allocation) && allocation > 0 {
            return Err(LoadError::OutOfMemory { bytes });
        }
        self.allocations
            .resize_with(self.allocations.len().max(allocation + 1), Allocation::default);
        self.allocations[allocation] = Allocation::new(bytes / self.cell_bytes);
        Ok(())
    }

    fn free(&mut self, allocation: usize) -> Outcome {
        self.allocations[allocation] = Allocation::default();
        Ok(())
    }

    fn compile(&mut self, mut programs: Vec<Program>) -> Outcome<Vec<Program>> {
        if self.simulation.failure == Some(Failure::Compilation) {
            return Err("the compiler broke".into());
        }
        if self.simulation.is_real {
            keep_sources(&programs)?;
        }
        for program in &mut programs {
            assert!(program.shared_len * self.cell_bytes <= self.simulation.hardware.shared_bytes);
            assert!(program.width <= self.simulation.hardware.widest);
            (self.simulation.edit)(program);
        }
        Ok(programs)
    }

    fn launch(
        &mut self,
        program: &Program,
        bindings: &[usize],
        groups: usize,
        arguments: Arguments,
    ) -> Outcome {
        if self.simulation.failure == Some(Failure::Launch(self.launches)) {
            return Err("the card is gone".into());
        }
        self.launches += 1;
        let Hardware { allows_aliases, subgroup, longest_binding, .. } = self.simulation.hardware;
        for (at, &allocation) in bindings.iter().enumerate() {
            assert!(allows_aliases || !bindings[..at].contains(&allocation), "two bindings alias");
            assert!(self.allocations[allocation].cells.len() <= longest_binding);
        }
        let launch = Launch { program, bindings, groups, subgroup, arguments };
        launch.run(&mut self.allocations, self.simulation.order).unwrap();
        Ok(())
    }

    fn upload(&mut self, span: Span, bytes: &[u8]) -> Outcome {
        let cell_bytes = self.cell_bytes;
        for (cell, own) in self.cells(span).iter_mut().zip(bytes.chunks(cell_bytes)) {
            *cell = own.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        }
        Ok(())
    }

    fn download(&mut self, spans: &[Span], bytes: &mut Vec<u8>) -> Outcome {
        let cell_bytes = self.cell_bytes;
        assert!(spans.iter().map(|span| span.len * cell_bytes).sum::<usize>() <= MOST_READ_BYTES);
        for &span in spans {
            let cells = self.cells(span).iter();
            bytes.extend(cells.flat_map(|cell| cell.to_le_bytes().into_iter().take(cell_bytes)));
        }
        Ok(())
    }
}
