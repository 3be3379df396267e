//! Which value is in which register, as the lines are taken in order. When none is free, the value
//! whose next use is furthest gives way (Belady's rule), and waits in a slot of the frame.

use sumout_ssa::{Expr, Kind, Memory, Val};

use super::assembler::{
    Address, Assembler, CONSTANTS, FRAME, Operand, PARAMETER, Register, SAVED_STACK, TEMPORARY,
    VECTOR_BYTES,
};
use super::listing::{Line, Listing, Location};

/// The registers of each bank.
pub const REGISTERS: usize = 16;

/// The two sets of registers.
#[derive(Clone, Copy, PartialEq)]
pub enum Bank {
    Vector,
    General,
}

impl Bank {
    pub fn of(kind: Kind) -> Self {
        if kind == Kind::Offset { Self::General } else { Self::Vector }
    }
}

/// A set of registers, a bit for each.
type Set = u16;

#[derive(Default)]
struct File {
    holders: [Option<Val>; REGISTERS],
    /// Those that keep their values until a loop ends, or are not ours.
    pinned: Set,
    /// Those that the current line reads.
    locked: Set,
}

pub struct Registers<'a> {
    pub assembler: Assembler,
    listing: &'a Listing<'a>,
    /// The number of the current line.
    line: usize,
    files: [File; 2],
    /// For each value.
    registers: Vec<Option<Register>>,
    slots: Vec<Option<usize>>,
    /// Where a value should be computed, to save a move.
    hints: Vec<Option<Register>>,
    free_slots: Vec<usize>,
    slot_count: usize,
    /// For each line, the values that no later line needs.
    deaths: Vec<Vec<Val>>,
}

impl<'a> Registers<'a> {
    pub fn new(listing: &'a Listing<'a>) -> Self {
        let values: usize = listing.lives.len();
        let mut this = Self {
            assembler: Assembler::new(listing.program.is_f64),
            listing,
            line: 0,
            files: Default::default(),
            registers: vec![None; values],
            slots: vec![None; values],
            hints: vec![None; values],
            free_slots: Vec::new(),
            slot_count: 0,
            deaths: vec![Vec::new(); listing.lines.len()],
        };
        for register in [TEMPORARY, FRAME, SAVED_STACK, CONSTANTS] {
            this.pin(Bank::General, register);
        }
        for val in (0..values).map(Val).filter(|val| !listing.lives[val.0].uses.is_empty()) {
            this.deaths[listing.lives[val.0].last].push(val);
            if listing.expr(val) == Expr::Parameter {
                this.assign(val, PARAMETER);
            }
        }
        this
    }

    pub fn frame_bytes(&self) -> usize {
        self.slot_count * VECTOR_BYTES
    }

    /// Ends the current line, and frees what it was the last to need.
    pub fn finish_line(&mut self, line: Line) {
        let mut dead: Vec<Val> = std::mem::take(&mut self.deaths[self.line]);
        let unread = |val: &Val| self.listing.lives[val.0].uses.is_empty();
        dead.extend(self.listing.defined_by(line).into_iter().filter(unread));
        for val in dead {
            self.forget(val);
            self.free_slots.extend(self.slots[val.0].take());
        }
        for file in &mut self.files {
            file.locked = 0;
        }
        self.line += 1;
    }

    fn bank(&self, val: Val) -> Bank {
        Bank::of(self.listing.kind(val))
    }

    fn file(&mut self, bank: Bank) -> &mut File {
        &mut self.files[bank as usize]
    }

    pub fn register(&self, val: Val) -> Option<Register> {
        self.registers[val.0]
    }

    pub fn holder(&self, bank: Bank, register: Register) -> Option<Val> {
        self.files[bank as usize].holders[usize::from(register)]
    }

    /// Whether `val` is in a register that the current line may overwrite.
    pub fn is_dying(&self, val: Val) -> bool {
        self.registers[val.0].is_some() && self.listing.lives[val.0].last == self.line
    }

    pub fn hint(&mut self, val: Val, register: Register) {
        self.hints[val.0] = Some(register);
    }

    pub fn pin(&mut self, bank: Bank, register: Register) {
        self.file(bank).pinned |= 1 << register;
    }

    pub fn unpin(&mut self, bank: Bank, register: Register) {
        self.file(bank).pinned &= !(1 << register);
    }

    pub fn unpinned(&self, bank: Bank) -> usize {
        self.files[bank as usize].pinned.count_zeros() as usize
    }

    pub fn lock(&mut self, bank: Bank, register: Register) {
        self.file(bank).locked |= 1 << register;
    }

    /// Records that `register` holds `val` from now on.
    pub fn assign(&mut self, val: Val, register: Register) {
        let bank: Bank = self.bank(val);
        if let Some(previous) = self.holder(bank, register) {
            self.forget(previous);
        }
        self.forget(val);
        self.file(bank).holders[usize::from(register)] = Some(val);
        self.registers[val.0] = Some(register);
    }

    /// Records that no register holds `val`.
    fn forget(&mut self, val: Val) {
        if let Some(register) = self.registers[val.0].take() {
            let bank: Bank = self.bank(val);
            self.file(bank).holders[usize::from(register)] = None;
        }
    }

    fn slot_address(slot: usize) -> Address {
        Address { base: FRAME, index: None, displacement: (slot * VECTOR_BYTES) as i32 }
    }

    /// Takes `val` out of its register, and saves it unless it is in memory already.
    fn spill(&mut self, val: Val) {
        let register: Register = self.registers[val.0].expect("it is in a register");
        if self.slots[val.0].is_none() && !self.listing.is_constant(val) {
            let slot: usize = self.free_slots.pop().unwrap_or(self.slot_count);
            self.slot_count = self.slot_count.max(slot + 1);
            self.slots[val.0] = Some(slot);
            match self.bank(val) {
                Bank::Vector => self.assembler.store_row(Self::slot_address(slot), register),
                Bank::General => self.assembler.store_offset(Self::slot_address(slot), register),
            }
        }
        self.forget(val);
    }

    fn unpinned_values(&self) -> Vec<Val> {
        let mut values: Vec<Val> = Vec::new();
        for file in &self.files {
            let unpinned = (0..REGISTERS).filter(|&at| file.pinned & (1 << at) == 0);
            values.extend(unpinned.filter_map(|at| file.holders[at]));
        }
        values
    }

    /// Empties every register that is not pinned, and saves its value.
    pub fn spill_all(&mut self) {
        for val in self.unpinned_values() {
            self.spill(val);
        }
    }

    /// The same without saving, for values that are dead or saved.
    pub fn forget_all(&mut self) {
        for val in self.unpinned_values() {
            self.forget(val);
        }
    }

    fn next_use(&self, val: Val) -> usize {
        let uses: &[u32] = &self.listing.lives[val.0].uses;
        let passed: usize = uses.partition_point(|&line| (line as usize) < self.line);
        uses.get(passed).map_or(usize::MAX, |&line| line as usize)
    }

    fn candidates(&self, bank: Bank) -> impl Iterator<Item = Register> + use<> {
        let file: &File = &self.files[bank as usize];
        let taken: Set = file.pinned | file.locked;
        (0..REGISTERS as Register).filter(move |register| taken & (1 << register) == 0)
    }

    fn empty_register(&self, bank: Bank) -> Option<Register> {
        self.candidates(bank).find(|&register| self.holder(bank, register).is_none())
    }

    /// An empty register, which stays locked for this line.
    pub fn take(&mut self, bank: Bank) -> Register {
        let register: Register = self.empty_register(bank).unwrap_or_else(|| {
            let holders = self.candidates(bank).filter_map(|register| self.holder(bank, register));
            let victim: Val = holders.max_by_key(|&val| self.next_use(val)).expect("few are taken");
            let register: Register = self.registers[victim.0].expect("it is in a register");
            self.spill(victim);
            register
        });
        self.lock(bank, register);
        register
    }

    /// Moves what a locked vector register holds to another, or else to the frame.
    pub fn vacate(&mut self, register: Register) {
        let Some(val) = self.holder(Bank::Vector, register) else { return };
        match self.empty_register(Bank::Vector) {
            Some(other) => {
                self.assembler.copy(other, Operand::Register(register));
                self.assign(val, other);
            }
            None => self.spill(val),
        }
    }

    /// The register for `val`, which the current line computes. It may be that of one of
    /// `reusable`, so those must be read before it is written.
    pub fn result(&mut self, val: Val, reusable: &[Val]) -> Register {
        let bank: Bank = self.bank(val);
        let mut dying = reusable
            .iter()
            .filter(|&&operand| self.is_dying(operand) && self.bank(operand) == bank)
            .filter_map(|&operand| self.register(operand));
        let is_available = |&hinted: &Register| {
            let is_empty: bool = self.holder(bank, hinted).is_none()
                && self.candidates(bank).any(|register| register == hinted);
            is_empty || dying.clone().any(|register| register == hinted)
        };
        let preferred: Option<Register> = self.hints[val.0].filter(is_available);
        let register: Register = match preferred.or_else(|| dying.next()) {
            Some(register) => register,
            None => self.take(bank),
        };
        self.assign(val, register);
        register
    }

    /// Puts `val` in `out`, and leaves the records as they are.
    pub fn copy_to(&mut self, out: Register, val: Val) {
        if let Expr::Offset(number) = self.listing.expr(val) {
            return self.assembler.set_offset(out, number);
        }
        let source: Operand = self.operand(val);
        match self.bank(val) {
            Bank::Vector => self.assembler.copy(out, source),
            Bank::General => self.assembler.copy_offset(out, source),
        }
    }

    /// A register that holds `val`, and stays locked for this line.
    pub fn in_register(&mut self, val: Val) -> Register {
        let bank: Bank = self.bank(val);
        if let Some(register) = self.registers[val.0] {
            self.lock(bank, register);
            return register;
        }
        let register: Register = self.take(bank);
        self.copy_to(register, val);
        // Nothing else reads a folded load.
        if !self.listing.lives[val.0].is_folded {
            self.assign(val, register);
        }
        register
    }

    /// `val` wherever it is. A constant offset is put in a register.
    pub fn operand(&mut self, val: Val) -> Operand {
        if self.registers[val.0].is_some() {
            return Operand::Register(self.in_register(val));
        }
        let is_f64: bool = self.listing.program.is_f64;
        let bits: u64 = match self.listing.expr(val) {
            Expr::Word(word) => word.into(),
            Expr::Cell(bits) => bits,
            Expr::Float(bits) if is_f64 => bits,
            Expr::Float(bits) => (f64::from_bits(bits) as f32).to_bits().into(),
            Expr::Bool(flag) => u64::MAX * u64::from(flag),
            Expr::Lane => return Operand::Memory(self.assembler.lanes(|lane| lane as u64)),
            Expr::Offset(_) => return Operand::Register(self.in_register(val)),
            Expr::Load(Memory::Row(base), index) if self.listing.lives[val.0].is_folded => {
                return Operand::Memory(self.address(base, index));
            }
            _ => {
                let slot: usize = self.slots[val.0].expect("a value is saved when it gives way");
                return Operand::Memory(Self::slot_address(slot));
            }
        };
        Operand::Memory(self.assembler.lanes(|_| bits))
    }

    pub fn address(&mut self, base: Val, index: Val) -> Address {
        let Location { base, index, displacement } = self.listing.location(base, index);
        let base: Register = self.in_register(base);
        Address { base, index: index.map(|index| self.in_register(index)), displacement }
    }
}
