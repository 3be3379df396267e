//! The parts of a program. Those that only one kind of processor has say so.

use sumout_ir::{DimId, InputId};

/// The cells that a GPU loads as one vector.
pub const QUAD: usize = 4;

/// A value, by its position in [`Program::values`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Val(pub usize);

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// An unsigned integer of 32 bits.
    Word,
    /// A number in the program's precision.
    Float,
    /// The result of a comparison.
    Bool,
    /// An integer as wide as a float. A GPU's memory holds these, so that no index is ever a
    /// denormal.
    Cell,
    /// On a CPU, an address or a count that all lanes share.
    Offset,
}

/// What the host supplies at each launch on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    /// The size of a dimension.
    Size(DimId),
    /// The positions that the host's loops leave in view.
    Extent(DimId),
    /// The first of them.
    Start(DimId),
    /// The piece that one of the host's loops is at.
    Iteration(usize),
    /// One half of a random stream's key.
    Key(u32, usize),
    /// The two ends of the steps that this launch takes.
    Range(usize),
    /// The first workgroup of this launch, where a kernel takes several.
    FirstGroup,
    /// One of the words of a kernel that is part of no plan.
    Word(usize),
    /// An input of one number that the host changes.
    Setting(InputId),
    /// A float's bits. WGSL has no literal for infinities and NaN.
    Number(u64),
}

/// An operation on one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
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
    /// The same number, as another kind.
    Cast,
    /// The same bits, as another kind.
    Bits,
    /// On a CPU, what this lane has.
    FromLane(u8),
    /// What the lane has whose number differs from one's own in this bit. On a GPU, that lane must
    /// be of the same subgroup.
    FromNeighbour(u8),
}

/// An operation on two values of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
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
    /// On a CPU, the second in this lane and the first in all others.
    InLane(u8),
}

/// What a load or a store indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// One allocation on a GPU.
    Binding(usize),
    /// This cell of each vector of a binding that has [`Access::Quads`].
    Quads(usize, u8),
    /// One of a GPU thread's own arrays.
    Private(usize),
    /// The array of a GPU's workgroup.
    Shared,
    /// On a CPU, the bytes from this address. All lanes load one element, and the first stores it.
    Element(Val),
    /// The same, but each lane has an element of its own, next to its neighbour's.
    Row(Val),
}

/// What a GPU's kernel does through a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// It loads and stores.
    Plain,
    /// It loads cells that nothing changes during the launch, so loads may pass stores.
    ReadOnly,
    /// The same, in aligned vectors of [`QUAD`] cells.
    Quads,
    /// It adds atomically. Its loads and stores are atomic too.
    Atomic,
}

/// How a value is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A constant word.
    Word(u32),
    /// A constant float, as the bits of an f64.
    Float(u64),
    /// A constant bool.
    Bool(bool),
    /// A constant cell.
    Cell(u64),
    /// A constant offset.
    Offset(usize),
    /// The number of the lane.
    Lane,
    /// The number of a GPU's workgroup.
    Group,
    /// What a GPU's host supplies.
    Argument(Argument),
    /// On a CPU, the address that the caller passes.
    Parameter,
    /// By a loop: its counter, or a value that it carries.
    Counter,
    /// An operation on one value.
    UnOp(UnOp, Val),
    /// An operation on two.
    BinOp(BinOp, Val, Val),
    /// The product of the first two plus the third, rounded once.
    MulAdd(Val, Val, Val),
    /// A condition, the value if it holds, and the value if not.
    Select(Val, Val, Val),
    /// What a memory holds at an index.
    Load(Memory, Val),
}

/// On a CPU, a value that each turn of a loop passes to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Carried {
    /// What the first turn gets.
    pub start: Val,
    /// What a turn has got.
    pub current: Val,
    /// What it passes on.
    pub next: Val,
    /// What is left after the loop.
    pub end: Val,
}

/// One step of a program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Statement {
    /// Computes a value.
    Let(Val),
    /// Writes, at an index, a value.
    Store(Memory, Val, Val),
    /// On a GPU, adds to a binding, at an index, a value.
    AtomicAdd(usize, Val, Val),
    /// On a CPU, adds to the f64 at an address and an index the first lane of a value.
    AddToTotal(Val, Val, Val),
    /// A loop from `start` to below `end`.
    #[allow(missing_docs)]
    For {
        counter: Val,
        start: Val,
        end: Val,
        step: Val,
        carried: Vec<Carried>,
        body: Vec<Statement>,
    },
    /// On a GPU, what runs only if a condition holds.
    If(Val, Vec<Statement>),
    /// Waits for a GPU's workgroup.
    Barrier {
        /// Whether it waits for stores to shared memory, or else to global memory.
        is_shared: bool,
    },
}

/// Everything that decides a kernel's code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Program {
    /// Its precision.
    pub is_f64: bool,
    /// Whether its GPU adds floats atomically.
    pub has_float_atomics: bool,
    /// The definition of each value.
    pub values: Vec<(Expr, Kind)>,
    /// What its host supplies.
    pub arguments: Vec<(Argument, Kind)>,
    /// The kind and the length of each of a thread's arrays.
    pub privates: Vec<(Kind, usize)>,
    /// How it uses each binding.
    pub bindings: Vec<Access>,
    /// The threads of its workgroups.
    pub width: usize,
    /// The cells of [`Memory::Shared`].
    pub shared_len: usize,
    /// What it does.
    pub body: Vec<Statement>,
}
