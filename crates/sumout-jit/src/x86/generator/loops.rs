//! The two ends of a loop. Every turn must start with the same values in the same registers: the
//! counter, what the loop carries, and what it pins. All else waits in the frame.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use sumout_ssa::Val;

use super::Generator;
use crate::x86::assembler::{Label, Operand, Register, TEMPORARY};
use crate::x86::listing::{Life, Loop};
use crate::x86::registers::Bank;

/// Registers that are not pinned, besides those of the body's own values. They take the operands
/// that must be loaded.
const SPARE: usize = 2;

/// The most registers of one bank that a line needs: three operands, or an address for each.
const MOST_FOR_A_LINE: usize = 6;

pub(super) struct OpenLoop {
    top: Label,
    exit: Label,
    counter: Register,
    /// The register of each carried value.
    carried: Vec<Register>,
    pinned: Vec<(Bank, Register)>,
}

impl Generator<'_> {
    pub(super) fn open(&mut self, header: &Loop) {
        self.registers.spill_all();
        let counter: Register = self.registers.take(Bank::General);
        self.registers.copy_to(counter, header.start);
        self.registers.assign(header.counter, counter);
        self.registers.pin(Bank::General, counter);
        let mut pinned: Vec<(Bank, Register)> = vec![(Bank::General, counter)];

        let mut carried: Vec<Register> = Vec::new();
        for own in &header.carried {
            let register: Register = self.registers.take(Bank::Vector);
            self.registers.copy_to(register, self.listing.original(own.start));
            self.registers.assign(own.current, register);
            self.registers.hint(self.listing.original(own.next), register);
            carried.push(register);
        }
        for bank in [Bank::Vector, Bank::General] {
            for val in self.worth_pinning(header, bank) {
                let register: Register = self.registers.in_register(val);
                self.registers.pin(bank, register);
                pinned.push((bank, register));
            }
        }

        let top: Label = self.assembler().new_label();
        let exit: Label = self.assembler().new_label();
        let end: Operand = self.bound(header);
        self.assembler().jump_if(counter, end, false, exit);
        self.assembler().place(top);
        self.open_loops.push(OpenLoop { top, exit, counter, carried, pinned });
    }

    pub(super) fn close(&mut self, header: &Loop) {
        let OpenLoop { top, exit, counter, carried, pinned } =
            self.open_loops.pop().expect("a loop is open");
        for &register in &carried {
            self.registers.lock(Bank::Vector, register);
        }
        for (own, &register) in header.carried.iter().zip(&carried) {
            let next: Val = self.listing.original(own.next);
            if self.registers.holder(Bank::Vector, register) != Some(next) {
                self.registers.vacate(register);
                self.registers.copy_to(register, next);
            }
        }
        self.registers.forget_all();

        let step: i32 = self.listing.immediate(header.step).expect("a step is a small constant");
        self.assembler().add_number(counter, counter, step);
        let end: Operand = self.bound(header);
        self.assembler().jump_if(counter, end, true, top);
        self.assembler().place(exit);

        for (bank, register) in pinned {
            self.registers.unpin(bank, register);
        }
        for (own, register) in header.carried.iter().zip(carried) {
            self.registers.assign(own.end, register);
        }
    }

    /// The end of the loop's range, without a change to any register that holds a value.
    fn bound(&mut self, header: &Loop) -> Operand {
        if self.listing.is_constant(header.end) {
            self.registers.copy_to(TEMPORARY, header.end);
            return Operand::Register(TEMPORARY);
        }
        self.registers.operand(header.end)
    }

    /// The values from outside that an innermost loop reads most, as far as it has room for them.
    fn worth_pinning(&self, header: &Loop, bank: Bank) -> Vec<Val> {
        if !header.is_innermost {
            return Vec::new();
        }
        let in_bank = |val: &Val| Bank::of(self.listing.kind(*val)) == bank;
        let lines = &self.listing.lines[header.open..header.close];
        let mut counts: FxHashMap<Val, usize> = FxHashMap::default();
        // How the number of the body's own live values changes at each line.
        let mut changes: Vec<isize> = vec![0; lines.len() + 1];
        for (at, &line) in lines.iter().enumerate() {
            for val in self.listing.reads(line).into_iter().filter(in_bank).filter(|_| at > 0) {
                *counts.entry(val).or_default() += 1;
            }
            for val in self.listing.defined_by(line).into_iter().filter(in_bank) {
                changes[at] += 1;
                changes[self.listing.lives[val.0].last - header.open] -= 1;
            }
        }
        let live = changes.iter().scan(0, |live, change| {
            *live += change;
            Some(*live as usize)
        });
        let needed: usize = (live.max().unwrap_or(0) + SPARE).max(MOST_FOR_A_LINE);

        let is_from_outside = |val: &Val| {
            let life: &Life = &self.listing.lives[val.0];
            let is_earlier: bool = life.first < header.open || self.listing.is_constant(*val);
            // A register that holds it already is an enclosing loop's counter.
            is_earlier && self.registers.register(*val).is_none()
        };
        let needs_register = |val: &Val| self.listing.immediate(*val).is_none();
        let mut chosen: Vec<Val> =
            counts.keys().copied().filter(is_from_outside).filter(needs_register).collect();
        chosen.sort_by_key(|val| (Reverse(counts[val]), val.0));
        chosen.truncate(self.registers.unpinned(bank).saturating_sub(needed));
        chosen
    }
}
