//! The instructions that compute a value.

use sumout_ssa::{BinOp, Expr, Kind, Memory, UnOp, Val};

use super::Generator;
use crate::x86::assembler::{Address, Arithmetic, Assembler, Opcode, Operand, Register};
use crate::x86::listing::base_of;
use crate::x86::registers::Bank;

impl Generator<'_> {
    pub(super) fn value(&mut self, val: Val) {
        let original = |operand: Val| self.listing.original(operand);
        match self.listing.expr(val) {
            Expr::UnOp(op, x) => self.unary(val, op, x),
            Expr::BinOp(op, a, b) => match self.listing.kind(a) {
                Kind::Offset => self.on_offsets(val, op, a, b),
                kind => self.on_vectors(val, op, kind, original(a), original(b)),
            },
            Expr::MulAdd(a, b, c) => self.mul_add(val, [a, b, c].map(original)),
            Expr::Select(mask, yes, no) => self.select(val, [mask, yes, no].map(original)),
            Expr::Load(memory, index) => self.load(val, memory, index),
            other => unreachable!("{other:?} has no code on a CPU"),
        }
    }

    fn load(&mut self, val: Val, memory: Memory, index: Val) {
        let address: Address = self.registers.address(base_of(memory), index);
        let out: Register = self.registers.result(val, &[]);
        match (self.listing.kind(val), memory) {
            (Kind::Offset, _) => self.assembler().copy_offset(out, Operand::Memory(address)),
            (_, Memory::Row(_)) => self.assembler().copy(out, Operand::Memory(address)),
            _ => self.assembler().load_element(out, address),
        }
    }

    fn unary(&mut self, val: Val, op: UnOp, x: Val) {
        let kinds: [Kind; 2] = [x, val].map(|own| self.listing.kind(own));
        let x: Val = self.listing.original(x);
        let source: Register = self.registers.in_register(x);
        let out: Register = self.registers.result(val, &[x]);
        let sign: u64 = 1 << if self.listing.program.is_f64 { 63 } else { 31 };
        let assembler: &mut Assembler = self.assembler();
        let mut with_bits = |opcode: Opcode, bits: u64| {
            let constant: Address = assembler.lanes(|_| bits);
            assembler.binary(opcode, out, source, Operand::Memory(constant));
        };
        match (op, kinds) {
            (UnOp::Neg, _) => with_bits(Opcode::Xor, sign),
            (UnOp::Abs, _) => with_bits(Opcode::And, sign - 1),
            (UnOp::Not, _) => with_bits(Opcode::Xor, u64::MAX),
            (UnOp::Sqrt, _) => assembler.sqrt(out, source),
            (UnOp::Floor, _) => assembler.floor(out, source),
            (UnOp::FromLane(lane), _) => assembler.spread_lane(out, source, lane),
            (UnOp::FromNeighbour(distance), _) => assembler.swap_lanes(out, source, distance),
            (UnOp::Cast, [Kind::Word, Kind::Float]) => assembler.float_of_word(out, source),
            (UnOp::Cast, [Kind::Float, Kind::Word]) => assembler.word_of_float(out, source),
            (UnOp::Cast, [Kind::Offset, Kind::Word]) => assembler.word_of_offset(out, source),
            (UnOp::Cast, [Kind::Word, Kind::Offset]) => assembler.offset_of_word(out, source),
            _ => unreachable!("{op:?} on {kinds:?} has no code on a CPU"),
        }
    }

    fn on_vectors(&mut self, val: Val, op: BinOp, kind: Kind, a: Val, b: Val) {
        if let BinOp::InLane(lane) = op {
            let others: Register = self.registers.in_register(a);
            let chosen: Register = self.registers.in_register(b);
            let out: Register = self.registers.result(val, &[a, b]);
            return self.assembler().blend_lane(out, others, chosen, lane);
        }
        if let BinOp::ShiftLeft | BinOp::ShiftRight = op {
            let bits: u32 = match self.listing.expr(b) {
                Expr::Word(bits) => bits,
                Expr::Cell(bits) => bits as u32,
                _ => unreachable!("every shift is by a constant"),
            };
            let source: Register = self.registers.in_register(a);
            let out: Register = self.registers.result(val, &[a]);
            let is_left: bool = op == BinOp::ShiftLeft;
            return self.assembler().shift(out, source, bits, is_left, kind == Kind::Word);
        }
        match opcode(op, kind) {
            Opcode::CellGreater => self.binary(val, Opcode::CellGreater, b, a),
            opcode => self.binary(val, opcode, a, b),
        }
    }

    fn binary(&mut self, val: Val, opcode: Opcode, a: Val, b: Val) {
        // Only the second operand may stay in memory.
        let should_swap: bool = commutes(opcode)
            && self.registers.register(a).is_none()
            && self.registers.register(b).is_some();
        let [a, b]: [Val; 2] = if should_swap { [b, a] } else { [a, b] };
        let first: Register = self.registers.in_register(a);
        let second: Operand = self.registers.operand(b);
        let out: Register = self.registers.result(val, &[a, b]);
        self.assembler().binary(opcode, out, first, second);
    }

    /// The instruction overwrites one of its operands: one that is dying, or else a copy.
    fn mul_add(&mut self, val: Val, [a, b, c]: [Val; 3]) {
        let rank = |factor: Val| {
            usize::from(self.registers.is_dying(factor))
                + usize::from(self.registers.register(factor).is_some())
        };
        let [a, b]: [Val; 2] = if rank(b) > rank(a) { [b, a] } else { [a, b] };
        let (opcode, [overwritten, first, second]): (Opcode, [Val; 3]) =
            if self.registers.is_dying(c) || !self.registers.is_dying(a) {
                (Opcode::AddProduct, [c, a, b])
            } else if self.registers.register(b).is_some() {
                (Opcode::ScaleAndAdd, [a, b, c])
            } else {
                (Opcode::ScaleBySecondAndAdd, [a, c, b])
            };
        let first: Register = self.registers.in_register(first);
        let second: Operand = self.registers.operand(second);
        let out: Register = match self.registers.is_dying(overwritten) {
            true => self.registers.in_register(overwritten),
            false => self.registers.take(Bank::Vector),
        };
        self.registers.copy_to(out, overwritten);
        self.registers.assign(val, out);
        self.assembler().binary(opcode, out, first, second);
    }

    fn select(&mut self, val: Val, [mask, yes, no]: [Val; 3]) {
        let is_zero = |own: Val| matches!(self.listing.expr(own), Expr::Float(0) | Expr::Word(0));
        if is_zero(no) {
            return self.binary(val, Opcode::And, mask, yes);
        }
        if is_zero(yes) {
            return self.binary(val, Opcode::AndNot, mask, no);
        }
        let condition: Register = self.registers.in_register(mask);
        let otherwise: Register = self.registers.in_register(no);
        let chosen: Operand = self.registers.operand(yes);
        let out: Register = self.registers.result(val, &[mask, yes, no]);
        self.assembler().select(out, condition, chosen, otherwise);
    }

    fn on_offsets(&mut self, val: Val, op: BinOp, a: Val, b: Val) {
        let first: Register = self.registers.in_register(a);
        if let (BinOp::Add | BinOp::Mul, Some(number)) = (op, self.listing.immediate(b)) {
            let out: Register = self.registers.result(val, &[a]);
            return match op {
                BinOp::Add => self.assembler().add_number(out, first, number),
                _ => self.assembler().multiply_by_number(out, first, number),
            };
        }
        let arithmetic: Arithmetic = match op {
            BinOp::Add => Arithmetic::Add,
            BinOp::Sub => Arithmetic::Sub,
            BinOp::Mul => Arithmetic::Mul,
            BinOp::Min => Arithmetic::Min,
            BinOp::Max => Arithmetic::Max,
            BinOp::BitAnd => Arithmetic::And,
            _ => unreachable!("{op:?} on offsets has no code"),
        };
        let second: Register = self.registers.in_register(b);
        let out: Register = self.registers.result(val, &[a]);
        self.assembler().copy_offset(out, Operand::Register(first));
        self.assembler().arithmetic(arithmetic, out, second);
    }
}

/// A word fills the low half of an f64's lane, and is compared as the whole lane. In f32, words are
/// compared with their signs, and so must be below 2³¹.
fn opcode(op: BinOp, kind: Kind) -> Opcode {
    match (op, kind) {
        (BinOp::And | BinOp::BitAnd, _) => Opcode::And,
        (BinOp::Or | BinOp::BitOr, _) => Opcode::Or,
        (BinOp::BitXor, _) => Opcode::Xor,
        (BinOp::Add, Kind::Float) => Opcode::Add,
        (BinOp::Sub, Kind::Float) => Opcode::Sub,
        (BinOp::Mul, Kind::Float) => Opcode::Mul,
        (BinOp::Div, Kind::Float) => Opcode::Div,
        (BinOp::Min, Kind::Float) => Opcode::Min,
        (BinOp::Max, Kind::Float) => Opcode::Max,
        (BinOp::Less, Kind::Float) => Opcode::Less,
        (BinOp::LessOrEqual, Kind::Float) => Opcode::LessOrEqual,
        (BinOp::Equal, Kind::Float) => Opcode::Equal,
        (BinOp::Add, Kind::Word) => Opcode::WordAdd,
        (BinOp::Sub, Kind::Word) => Opcode::WordSub,
        (BinOp::Mul, Kind::Word) => Opcode::WordMul,
        (BinOp::Min, Kind::Word) => Opcode::WordMin,
        (BinOp::Max, Kind::Word) => Opcode::WordMax,
        (BinOp::Less, Kind::Word) => Opcode::CellGreater,
        (BinOp::Equal, Kind::Word) => Opcode::CellEqual,
        (BinOp::Add, Kind::Cell) => Opcode::CellAdd,
        _ => unreachable!("{op:?} on {kind:?} has no code on a CPU"),
    }
}

fn commutes(opcode: Opcode) -> bool {
    use Opcode::{Add, And, CellAdd, Equal, Mul, Or, WordAdd, WordMul, Xor};
    matches!(opcode, Add | Mul | Equal | And | Or | Xor | WordAdd | WordMul | CellAdd)
}
