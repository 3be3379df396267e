//! Writes a program. It folds constants, shares equal expressions, and places each in the outermost
//! block that has its operands.
//!
//! ```text
//! for i { x[i] = (2 + 3) * size + i }   →   t = 5 * size; for i { x[i] = t + i }
//! ```

mod folding;
mod operations;
mod random;
mod shader;
mod symbolic;

use rustc_hash::FxHashMap;
use sumout_ir::Precision;

use crate::program::{Argument, BinOp, Expr, Kind, Memory, Program, Statement, UnOp, Val};

struct Block {
    id: usize,
    statements: Vec<Statement>,
    /// How often a thread may enter it.
    entries: usize,
}

/// The block that defines a value.
#[derive(Clone, Copy)]
struct Owner {
    depth: usize,
    id: usize,
}

/// Where exp, log and their like come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Math {
    /// The GPU has its own, and those and its NaN can be trusted.
    Native,
    /// A shader spells them out, in bits and series.
    Shader,
    /// [`crate::elementary`], so that they have the bits that the CPU's interpreter gives.
    Cpu,
}

/// Writes one program.
pub struct Builder {
    /// What has been written, without its body.
    pub program: Program,
    math: Math,
    /// The most iterations that a thread takes in all loops together.
    pub iterations: usize,
    blocks: Vec<Block>,
    blocks_opened: usize,
    /// For each value.
    owners: Vec<Owner>,
    known: FxHashMap<(Expr, Kind), Val>,
    /// No value moves out beyond this depth.
    floor: usize,
    /// It arrives once, and so is shared even between epochs.
    parameter: Option<Val>,
}

impl Builder {
    /// A builder of an empty program.
    pub fn new(precision: Precision, math: Math) -> Self {
        let is_f64: bool = precision == Precision::F64;
        let has_float_atomics: bool = math == Math::Native;
        Self {
            program: Program { is_f64, has_float_atomics, ..Program::default() },
            math,
            iterations: 0,
            blocks: vec![Block { id: 0, statements: Vec::new(), entries: 1 }],
            blocks_opened: 1,
            owners: Vec::new(),
            known: FxHashMap::default(),
            floor: 0,
            parameter: None,
        }
    }

    /// The finished program.
    pub fn finish(mut self) -> Program {
        Program { body: self.blocks.swap_remove(0).statements, ..self.program }
    }

    /// Begins work that must see all that was stored before. It shares no value with earlier work,
    /// which would have to live across barriers.
    pub fn new_epoch(&mut self) {
        self.known.clear();
        self.floor = self.blocks.len() - 1;
    }

    /// The type of `val`.
    pub fn kind(&self, val: Val) -> Kind {
        self.program.values[val.0].1
    }

    /// `val`, if it is a constant word.
    pub fn as_word(&self, val: Val) -> Option<u32> {
        if let Expr::Word(word) = self.expr(val) { Some(word) } else { None }
    }

    /// `val`, if it is a constant bool.
    pub fn as_bool(&self, val: Val) -> Option<bool> {
        if let Expr::Bool(flag) = self.expr(val) { Some(flag) } else { None }
    }

    /// `val`, if it is a constant offset.
    pub fn as_offset(&self, val: Val) -> Option<usize> {
        if let Expr::Offset(offset) = self.expr(val) { Some(offset) } else { None }
    }

    /// `val`, if it is a constant float that is written in the program.
    pub fn as_float(&self, val: Val) -> Option<f64> {
        if let Expr::Float(bits) = self.expr(val) { Some(f64::from_bits(bits)) } else { None }
    }

    fn expr(&self, val: Val) -> Expr {
        self.program.values[val.0].0
    }

    fn add_value(&mut self, expr: Expr, kind: Kind, depth: usize) -> Val {
        let val = Val(self.program.values.len());
        self.program.values.push((expr, kind));
        self.owners.push(Owner { depth, id: self.blocks[depth].id });
        self.blocks[depth].statements.push(Statement::Let(val));
        val
    }

    fn pure(&mut self, expr: Expr, kind: Kind, operands: &[Val]) -> Val {
        let is_open = |val: &&Val| {
            let owner = self.owners[val.0];
            self.blocks.get(owner.depth).is_some_and(|block| block.id == owner.id)
        };
        if let Some(&val) = self.known.get(&(expr, kind)).filter(is_open) {
            return val;
        }
        let depth =
            operands.iter().map(|val| self.owners[val.0].depth).fold(self.floor, usize::max);
        let val = self.add_value(expr, kind, depth.min(self.blocks.len() - 1));
        self.known.insert((expr, kind), val);
        val
    }

    /// A constant word, which wraps round.
    pub fn word(&mut self, word: usize) -> Val {
        self.pure(Expr::Word(word as u32), Kind::Word, &[])
    }

    /// A constant bool.
    pub fn flag(&mut self, flag: bool) -> Val {
        self.pure(Expr::Bool(flag), Kind::Bool, &[])
    }

    /// A constant float.
    pub fn float(&mut self, number: f64) -> Val {
        let number = if self.program.is_f64 { number } else { f64::from(number as f32) };
        if number.is_finite() || self.math == Math::Cpu {
            self.pure(Expr::Float(number.to_bits()), Kind::Float, &[])
        } else {
            self.argument(Argument::Number(number.to_bits()))
        }
    }

    /// A constant offset.
    pub fn offset(&mut self, offset: usize) -> Val {
        self.pure(Expr::Offset(offset), Kind::Offset, &[])
    }

    /// See [`Expr::Parameter`].
    pub fn parameter(&mut self) -> Val {
        let known: Option<Val> = self.parameter;
        let parameter: Val =
            known.unwrap_or_else(|| self.add_value(Expr::Parameter, Kind::Offset, 0));
        self.parameter = Some(parameter);
        parameter
    }

    /// See [`Expr::Lane`].
    pub fn lane(&mut self) -> Val {
        self.pure(Expr::Lane, Kind::Word, &[])
    }

    /// See [`Expr::Group`].
    pub fn group(&mut self) -> Val {
        self.pure(Expr::Group, Kind::Word, &[])
    }

    /// See [`Expr::Argument`].
    pub fn argument(&mut self, argument: Argument) -> Val {
        let kind = if matches!(argument, Argument::Setting(_) | Argument::Number(_)) {
            Kind::Float
        } else {
            Kind::Word
        };
        if !self.program.arguments.contains(&(argument, kind)) {
            self.program.arguments.push((argument, kind));
        }
        self.pure(Expr::Argument(argument), kind, &[])
    }

    /// An operation whose result has the kind of `x`.
    pub fn un_op(&mut self, op: UnOp, x: Val) -> Val {
        self.pure(Expr::UnOp(op, x), self.kind(x), &[x])
    }

    /// On a GPU, [`UnOp::FromNeighbour`]. It stays where it is, since all lanes must reach it.
    pub fn shuffle(&mut self, x: Val, distance: u8) -> Val {
        let expr: Expr = Expr::UnOp(UnOp::FromNeighbour(distance), x);
        self.add_value(expr, self.kind(x), self.blocks.len() - 1)
    }

    /// `op` is [`UnOp::Cast`] or [`UnOp::Bits`].
    pub fn convert(&mut self, op: UnOp, x: Val, kind: Kind) -> Val {
        self.fold_conversion(x, kind).unwrap_or_else(|| self.pure(Expr::UnOp(op, x), kind, &[x]))
    }

    /// An operation on two values.
    pub fn bin_op(&mut self, op: BinOp, a: Val, b: Val) -> Val {
        if let Some(folded) = self.fold(op, a, b) {
            return folded;
        }
        let compares: bool = matches!(op, BinOp::Less | BinOp::LessOrEqual | BinOp::Equal);
        let kind: Kind = if compares { Kind::Bool } else { self.kind(a) };
        self.pure(Expr::BinOp(op, a, b), kind, &[a, b])
    }

    /// See [`Expr::MulAdd`].
    pub fn mul_add(&mut self, a: Val, b: Val, c: Val) -> Val {
        self.pure(Expr::MulAdd(a, b, c), Kind::Float, &[a, b, c])
    }

    /// `op` of `x` and a constant of its kind.
    pub fn bin_const(&mut self, op: BinOp, x: Val, constant: f64) -> Val {
        let constant: Val = match self.kind(x) {
            Kind::Float => self.float(constant),
            kind => self.integer(constant as usize, kind),
        };
        self.bin_op(op, x, constant)
    }

    fn integer(&mut self, integer: usize, kind: Kind) -> Val {
        if kind == Kind::Offset { self.offset(integer) } else { self.word(integer) }
    }

    /// `base + index × stride`.
    pub fn step(&mut self, base: Val, index: Val, stride: usize) -> Val {
        let moved = self.bin_const(BinOp::Mul, index, stride as f64);
        self.bin_op(BinOp::Add, base, moved)
    }

    /// `yes` where `condition` holds, and `no` elsewhere.
    pub fn select(&mut self, condition: Val, yes: Val, no: Val) -> Val {
        match self.expr(condition) {
            Expr::Bool(true) => yes,
            Expr::Bool(false) => no,
            Expr::UnOp(UnOp::Not, opposite) => self.select(opposite, no, yes),
            _ => self.pure(Expr::Select(condition, yes, no), self.kind(yes), &[condition, yes, no]),
        }
    }

    /// `x` where `condition` holds, and the number `other` elsewhere.
    pub fn select_or(&mut self, condition: Val, x: Val, other: f64) -> Val {
        let other = self.float(other);
        self.select(condition, x, other)
    }

    /// A new array for each thread.
    pub fn private(&mut self, kind: Kind, len: usize) -> Memory {
        self.program.privates.push((kind, len.max(1)));
        Memory::Private(self.program.privates.len() - 1)
    }

    /// `is_invariant` promises that nothing stores there in this epoch.
    pub fn load(&mut self, memory: Memory, index: Val, kind: Kind, is_invariant: bool) -> Val {
        let stored = if let Memory::Binding(_) | Memory::Quads(..) | Memory::Shared = memory {
            Kind::Cell
        } else {
            kind
        };
        let expr = Expr::Load(memory, index);
        let loaded = if is_invariant {
            match memory {
                Memory::Element(address) | Memory::Row(address) => {
                    self.pure(expr, stored, &[address, index])
                }
                _ => self.pure(expr, stored, &[index]),
            }
        } else {
            self.add_value(expr, stored, self.blocks.len() - 1)
        };
        match (stored, kind) {
            (Kind::Cell, Kind::Float) => self.convert(UnOp::Bits, loaded, kind),
            (Kind::Cell, Kind::Word) => self.convert(UnOp::Cast, loaded, kind),
            _ => loaded,
        }
    }

    /// Writes `value` at `index`.
    pub fn store(&mut self, memory: Memory, index: Val, value: Val) {
        let value = match (memory, self.kind(value)) {
            (Memory::Binding(_) | Memory::Shared, Kind::Float) => {
                self.convert(UnOp::Bits, value, Kind::Cell)
            }
            (Memory::Binding(_) | Memory::Shared, Kind::Word) => {
                self.convert(UnOp::Cast, value, Kind::Cell)
            }
            _ => value,
        };
        self.push(Statement::Store(memory, index, value));
    }

    /// Adds to the innermost block.
    pub fn push(&mut self, statement: Statement) {
        self.blocks.last_mut().expect("the root stays").statements.push(statement);
    }

    /// Counts the iterations of a loop at this point, and returns a thread's total for that loop.
    pub fn count_iterations(&mut self, iterations: usize) -> usize {
        let all = self.blocks[self.blocks.len() - 1].entries.saturating_mul(iterations);
        self.iterations = self.iterations.saturating_add(all);
        all
    }

    fn open(&mut self, entries: usize) {
        self.blocks.push(Block { id: self.blocks_opened, statements: Vec::new(), entries });
        self.blocks_opened += 1;
    }

    /// Ends the innermost block, and returns it.
    pub fn close(&mut self) -> Vec<Statement> {
        self.blocks.pop().expect("a block is open").statements
    }

    /// Opens the body of a loop that runs at most `iterations` times, and returns its counter.
    pub fn open_loop(&mut self, iterations: usize) -> Val {
        self.count_iterations(1);
        let entries = self.count_iterations(iterations);
        self.open(entries);
        self.loop_value(if self.math == Math::Cpu { Kind::Offset } else { Kind::Word })
    }

    /// A value of the innermost block that a loop defines; see [`Carried`](crate::Carried).
    pub fn loop_value(&mut self, kind: Kind) -> Val {
        self.add_value(Expr::Counter, kind, self.blocks.len() - 1)
    }

    /// Opens the body of an [`Statement::If`].
    pub fn open_branch(&mut self) {
        self.open(self.blocks[self.blocks.len() - 1].entries);
    }

    /// Ends that body, which runs where `condition` holds.
    pub fn close_branch(&mut self, condition: Val) {
        let body: Vec<Statement> = self.close();
        self.push(Statement::If(condition, body));
    }
}
