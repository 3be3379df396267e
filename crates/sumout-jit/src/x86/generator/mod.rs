//! Chooses the instructions of each line.

mod loops;
mod values;

use sumout_ssa::{Memory, Val};

use super::assembler::{Address, Assembler, Register};
use super::listing::{Line, Listing, base_of};
use super::registers::{Bank, Registers};
use loops::OpenLoop;

struct Generator<'a> {
    listing: &'a Listing<'a>,
    registers: Registers<'a>,
    /// Outermost first.
    open_loops: Vec<OpenLoop>,
}

/// The instructions of `listing`, and the bytes of the frame that they need.
pub fn generate(listing: &Listing) -> (Assembler, usize) {
    let mut generator =
        Generator { listing, registers: Registers::new(listing), open_loops: Vec::new() };
    for &line in &listing.lines {
        generator.line(line);
        generator.registers.finish_line(line);
    }
    let frame_bytes: usize = generator.registers.frame_bytes();
    (generator.registers.assembler, frame_bytes)
}

impl Generator<'_> {
    fn assembler(&mut self) -> &mut Assembler {
        &mut self.registers.assembler
    }

    fn line(&mut self, line: Line) {
        match line {
            Line::Let(val) => {
                self.keep_operands(line);
                self.value(val);
            }
            Line::Store(memory, index, value) => self.store(memory, index, value),
            Line::AddToTotal(base, index, value) => {
                let value: Register = self.registers.in_register(self.listing.original(value));
                let address: Address = self.registers.address(base, index);
                let spare: Register = self.registers.take(Bank::Vector);
                self.assembler().add_to_total(address, value, spare);
            }
            Line::Open(at) => self.open(&self.listing.loops[at]),
            Line::Close(at) => self.close(&self.listing.loops[at]),
        }
    }

    /// Keeps one operand from taking the register of another.
    fn keep_operands(&mut self, line: Line) {
        for val in self.listing.reads(line) {
            if self.registers.register(val).is_some() {
                self.registers.in_register(val);
            }
        }
    }

    fn store(&mut self, memory: Memory, index: Val, value: Val) {
        let value: Register = self.registers.in_register(self.listing.original(value));
        let address: Address = self.registers.address(base_of(memory), index);
        match memory {
            Memory::Row(_) => self.assembler().store_row(address, value),
            _ => self.assembler().store_element(address, value),
        }
    }
}
