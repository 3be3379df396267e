//! Scalar programs in single-assignment form. The builder folds integer constants, shares equal
//! expressions, and places each in the outermost block that has its operands.
//!
//! ```text
//! for i { x[i] = (2 + 3) * size + i }   →   t = 5 * size; for i { x[i] = t + i }
//! ```

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, InputId};

/// The threads of a workgroup.
pub const WIDTH: usize = 64;
/// The cells that one round of a workgroup's reduction takes.
pub const ROUND: usize = 32;
/// A row for each cell of a round, padded so that rows start in different banks.
pub const SHARED_LEN: usize = ROUND * (WIDTH + 1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Val(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Word,
    Float,
    Bool,
    /// An element of global memory: an integer as wide as a float, so that no index is ever a
    /// denormal.
    Cell,
}

/// What the host supplies at each launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Size(DimId),
    /// The positions that the host's loops leave in view, and the first of them.
    Extent(DimId),
    Start(DimId),
    Iteration(usize),
    /// One half of a random stream's key.
    Key(u32, usize),
    /// The two ends of the work that this launch takes.
    Range(usize),
    Setting(InputId),
    /// A float's bits. WGSL has no literal for infinities and NaN.
    Number(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnOp {
    Neg,
    Abs,
    Sqrt,
    Floor,
    Exp,
    Log,
    Log1p,
    Tanh,
    Not,
    Cast,
    Bits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Min,
    Max,
    Less,
    LessOrEqual,
    Equal,
    And,
    Or,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    Binding(usize),
    Private(usize),
    Shared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Word(u32),
    Float(u64),
    Bool(bool),
    Lane,
    Group,
    Argument(Argument),
    Counter,
    UnOp(UnOp, Val),
    BinOp(BinOp, Val, Val),
    Select(Val, Val, Val),
    Load(Memory, Val),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Statement {
    Let(Val),
    Store(Memory, Val, Val),
    AtomicAdd(usize, Val, Val),
    For {
        counter: Val,
        start: Val,
        end: Val,
        step: Val,
        body: Vec<Statement>,
    },
    If(Val, Vec<Statement>),
    /// Waits for the workgroup, and for its stores to shared memory or else to global memory.
    Barrier {
        is_shared: bool,
    },
}

/// Everything that decides a kernel's code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Program {
    pub is_f64: bool,
    pub has_float_atomics: bool,
    pub values: Vec<(Expr, Kind)>,
    pub arguments: Vec<(Argument, Kind)>,
    pub privates: Vec<(Kind, usize)>,
    /// Whether each binding is atomic.
    pub bindings: Vec<bool>,
    pub body: Vec<Statement>,
}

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

pub struct Builder {
    pub program: Program,
    /// Whether the device's own exp, log and NaN can be trusted.
    pub has_exact_math: bool,
    /// The most iterations that a thread takes in all loops together.
    pub iterations: usize,
    blocks: Vec<Block>,
    blocks_opened: usize,
    /// For each value.
    owners: Vec<Owner>,
    known: FxHashMap<(Expr, Kind), Val>,
    /// No value moves out beyond this depth.
    floor: usize,
}

impl Builder {
    pub fn new(is_f64: bool, has_exact_math: bool) -> Self {
        Self {
            program: Program { is_f64, has_float_atomics: has_exact_math, ..Program::default() },
            has_exact_math,
            iterations: 0,
            blocks: vec![Block { id: 0, statements: Vec::new(), entries: 1 }],
            blocks_opened: 1,
            owners: Vec::new(),
            known: FxHashMap::default(),
            floor: 0,
        }
    }

    pub fn finish(mut self) -> Program {
        Program { body: self.blocks.swap_remove(0).statements, ..self.program }
    }

    /// Begins work that must see all that was stored before. It shares no value with earlier work,
    /// which would have to live across barriers.
    pub fn new_epoch(&mut self) {
        self.known.clear();
        self.floor = self.blocks.len() - 1;
    }

    pub fn kind(&self, val: Val) -> Kind {
        self.program.values[val.0].1
    }

    pub fn as_word(&self, val: Val) -> Option<u32> {
        if let Expr::Word(word) = self.program.values[val.0].0 { Some(word) } else { None }
    }

    pub fn as_bool(&self, val: Val) -> Option<bool> {
        if let Expr::Bool(flag) = self.program.values[val.0].0 { Some(flag) } else { None }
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

    pub fn word(&mut self, word: usize) -> Val {
        self.pure(Expr::Word(word as u32), Kind::Word, &[])
    }

    pub fn flag(&mut self, flag: bool) -> Val {
        self.pure(Expr::Bool(flag), Kind::Bool, &[])
    }

    pub fn float(&mut self, number: f64) -> Val {
        let number = if self.program.is_f64 { number } else { f64::from(number as f32) };
        if number.is_finite() {
            self.pure(Expr::Float(number.to_bits()), Kind::Float, &[])
        } else {
            self.argument(Argument::Number(number.to_bits()))
        }
    }

    pub fn lane(&mut self) -> Val {
        self.pure(Expr::Lane, Kind::Word, &[])
    }

    pub fn group(&mut self) -> Val {
        self.pure(Expr::Group, Kind::Word, &[])
    }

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

    pub fn un_op(&mut self, op: UnOp, x: Val) -> Val {
        self.pure(Expr::UnOp(op, x), self.kind(x), &[x])
    }

    /// `op` is [`UnOp::Cast`] or [`UnOp::Bits`].
    pub fn convert(&mut self, op: UnOp, x: Val, kind: Kind) -> Val {
        self.pure(Expr::UnOp(op, x), kind, &[x])
    }

    pub fn bin_op(&mut self, op: BinOp, a: Val, b: Val) -> Val {
        match (op, self.as_word(a), self.as_word(b)) {
            (BinOp::Add, Some(a), Some(b)) => return self.word(a.wrapping_add(b) as usize),
            (BinOp::Mul, Some(a), Some(b)) => return self.word(a.wrapping_mul(b) as usize),
            (BinOp::Div, Some(a), Some(b)) => return self.word((a / b) as usize),
            (BinOp::Rem, Some(a), Some(b)) => return self.word((a % b) as usize),
            (BinOp::Max, Some(a), Some(b)) => return self.word(a.max(b) as usize),
            (BinOp::Min, Some(a), Some(b)) => return self.word(a.min(b) as usize),
            (BinOp::Sub, Some(a), Some(b)) => return self.word(a.wrapping_sub(b) as usize),
            (BinOp::Less, Some(a), Some(b)) => return self.flag(a < b),
            (BinOp::Equal, Some(a), Some(b)) => return self.flag(a == b),
            (BinOp::Add | BinOp::Sub, _, Some(0))
            | (BinOp::Mul | BinOp::Div, _, Some(1))
            | (BinOp::Mul, Some(0), _) => return a,
            (BinOp::Add, Some(0), _) | (BinOp::Mul, _, Some(0)) => return b,
            (BinOp::Rem, _, Some(1)) => return self.word(0),
            _ => {}
        }
        match (op, self.as_bool(a), self.as_bool(b)) {
            (BinOp::And, Some(true), _) => b,
            (BinOp::And, _, Some(true)) => a,
            (BinOp::Less | BinOp::LessOrEqual | BinOp::Equal, ..) => {
                self.pure(Expr::BinOp(op, a, b), Kind::Bool, &[a, b])
            }
            _ => self.pure(Expr::BinOp(op, a, b), self.kind(a), &[a, b]),
        }
    }

    /// `op` of `x` and a constant of its kind.
    pub fn bin_const(&mut self, op: BinOp, x: Val, constant: f64) -> Val {
        let constant = if self.kind(x) == Kind::Float {
            self.float(constant)
        } else {
            self.word(constant as usize)
        };
        self.bin_op(op, x, constant)
    }

    /// `base + index × stride`.
    pub fn step(&mut self, base: Val, index: Val, stride: usize) -> Val {
        let moved = self.bin_const(BinOp::Mul, index, stride as f64);
        self.bin_op(BinOp::Add, base, moved)
    }

    pub fn select(&mut self, condition: Val, yes: Val, no: Val) -> Val {
        match self.as_bool(condition) {
            Some(true) => yes,
            Some(false) => no,
            None => {
                self.pure(Expr::Select(condition, yes, no), self.kind(yes), &[condition, yes, no])
            }
        }
    }

    pub fn private(&mut self, kind: Kind, len: usize) -> Memory {
        self.program.privates.push((kind, len.max(1)));
        Memory::Private(self.program.privates.len() - 1)
    }

    /// `is_invariant` promises that nothing stores there in this epoch.
    pub fn load(&mut self, memory: Memory, index: Val, kind: Kind, is_invariant: bool) -> Val {
        let stored = if let Memory::Binding(_) = memory { Kind::Cell } else { kind };
        let expr = Expr::Load(memory, index);
        let loaded = if is_invariant {
            self.pure(expr, stored, &[index])
        } else {
            self.add_value(expr, stored, self.blocks.len() - 1)
        };
        match (stored, kind) {
            (Kind::Cell, Kind::Float) => self.convert(UnOp::Bits, loaded, kind),
            (Kind::Cell, Kind::Word) => self.convert(UnOp::Cast, loaded, kind),
            _ => loaded,
        }
    }

    pub fn store(&mut self, memory: Memory, index: Val, value: Val) {
        let value = match (memory, self.kind(value)) {
            (Memory::Binding(_), Kind::Float) => self.convert(UnOp::Bits, value, Kind::Cell),
            (Memory::Binding(_), Kind::Word) => self.convert(UnOp::Cast, value, Kind::Cell),
            _ => value,
        };
        self.push(Statement::Store(memory, index, value));
    }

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

    pub fn close(&mut self) -> Vec<Statement> {
        self.blocks.pop().expect("a block is open").statements
    }

    /// Opens the body of a loop that runs at most `iterations` times, and returns its counter.
    pub fn open_loop(&mut self, iterations: usize) -> Val {
        self.count_iterations(1);
        let entries = self.count_iterations(iterations);
        self.open(entries);
        self.add_value(Expr::Counter, Kind::Word, self.blocks.len() - 1)
    }

    pub fn open_branch(&mut self) {
        self.open(self.blocks[self.blocks.len() - 1].entries);
    }
}
