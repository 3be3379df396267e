//! A program as a flat list with jumps, so that a thread can stop anywhere and go on later. A
//! thread has one *slot* for each value, and then one for each cell of its private arrays.

use std::ops::Range;

use sumout_ssa::{Argument, BinOp, Expr, Kind, Memory, Program, Statement, UnOp, Val};

use crate::arithmetic::Arithmetic;
use crate::memory::UNWRITTEN;

pub type Slot = u32;

/// The first slot is the one that is set, if any is.
#[derive(Clone, Copy)]
pub enum Step {
    Lane(Slot),
    Group(Slot),
    Copy(Slot, Slot),
    /// With the kinds of its operand and of its result.
    Unary(Slot, UnOp, Slot, [Kind; 2]),
    /// With the kind of its operands.
    Binary(Slot, BinOp, [Slot; 2], Kind),
    MulAdd(Slot, [Slot; 3]),
    Select(Slot, [Slot; 3]),
    /// From the thread at this distance.
    Shuffle(Slot, Slot, u8),
    /// From a private array, at an index.
    LoadPrivate(Slot, u32, Slot),
    /// To a private array, at an index, a value.
    StorePrivate(u32, Slot, Slot),
    Load(Slot, Memory, Slot),
    Store(Memory, Slot, Slot),
    AtomicAdd(usize, Slot, Slot),
    /// Jumps unless a condition holds.
    Unless(Slot, usize),
    /// Jumps unless a counter is below an end.
    UnlessBelow(Slot, Slot, usize),
    /// Adds a step to a counter, and jumps.
    Repeat(Slot, Slot, usize),
    Barrier {
        is_shared: bool,
    },
}

pub struct Code<'a> {
    pub program: &'a Program,
    pub arithmetic: Arithmetic,
    pub steps: Vec<Step>,
    /// What each slot holds before the launch.
    pub known: Vec<u64>,
    /// The slots of each private array.
    pub privates: Vec<Range<usize>>,
}

fn slot(val: Val) -> Slot {
    val.0 as Slot
}

impl<'a> Code<'a> {
    pub fn new(program: &'a Program, arguments: &dyn Fn(Argument) -> f64) -> Self {
        let arithmetic: Arithmetic = Arithmetic { is_f64: program.is_f64 };
        let known = |&(expr, kind): &(Expr, Kind)| match (expr, kind) {
            (Expr::Word(word), _) => word.into(),
            (Expr::Bool(flag), _) => flag.into(),
            (Expr::Float(bits), _) => arithmetic.bits(f64::from_bits(bits)),
            (Expr::Argument(argument), Kind::Float) => arithmetic.bits(arguments(argument)),
            (Expr::Argument(argument), _) => (arguments(argument) as u32).into(),
            _ => UNWRITTEN,
        };
        let mut known: Vec<u64> = program.values.iter().map(known).collect();
        let mut privates: Vec<Range<usize>> = Vec::new();
        for &(_, len) in &program.privates {
            privates.push(known.len()..known.len() + len);
            known.resize(known.len() + len, UNWRITTEN);
        }
        let mut code: Self = Self { program, arithmetic, steps: Vec::new(), known, privates };
        code.add(&program.body);
        code
    }

    /// The slot of a private array's cell, if its index is a constant within bounds.
    fn fixed_cell(&self, array: usize, at: Val) -> Option<Slot> {
        let Expr::Word(index) = self.program.values[at.0].0 else { return None };
        self.privates[array].clone().nth(index as usize).map(|cell| cell as Slot)
    }

    /// The step that computes `val`, unless that is known.
    fn definition(&self, val: Val) -> Option<Step> {
        let kind = |val: Val| self.program.values[val.0].1;
        let to: Slot = slot(val);
        Some(match self.program.values[val.0].0 {
            Expr::Word(_) | Expr::Bool(_) | Expr::Float(_) => return None,
            Expr::Argument(_) | Expr::Counter => return None,
            Expr::Lane => Step::Lane(to),
            Expr::Group => Step::Group(to),
            Expr::UnOp(UnOp::FromNeighbour(distance), x) => Step::Shuffle(to, slot(x), distance),
            Expr::UnOp(UnOp::Bits, x) if kind(val) != Kind::Word => Step::Copy(to, slot(x)),
            Expr::UnOp(op, x) => Step::Unary(to, op, slot(x), [x, val].map(kind)),
            Expr::BinOp(op, a, b) => Step::Binary(to, op, [a, b].map(slot), kind(a)),
            Expr::MulAdd(a, b, c) => Step::MulAdd(to, [a, b, c].map(slot)),
            Expr::Select(condition, yes, no) => Step::Select(to, [condition, yes, no].map(slot)),
            Expr::Load(Memory::Private(array), at) => match self.fixed_cell(array, at) {
                Some(cell) => Step::Copy(to, cell),
                None => Step::LoadPrivate(to, array as u32, slot(at)),
            },
            Expr::Load(memory, at) => Step::Load(to, memory, slot(at)),
            other => unreachable!("a GPU does not compute {other:?}"),
        })
    }

    fn store(&self, memory: Memory, at: Val, value: Val) -> Step {
        let Memory::Private(array) = memory else {
            return Step::Store(memory, slot(at), slot(value));
        };
        match self.fixed_cell(array, at) {
            Some(cell) => Step::Copy(cell, slot(value)),
            None => Step::StorePrivate(array as u32, slot(at), slot(value)),
        }
    }

    fn add(&mut self, statements: &[Statement]) {
        for statement in statements {
            match *statement {
                Statement::Let(val) => self.steps.extend(self.definition(val)),
                Statement::Store(memory, at, value) => {
                    self.steps.push(self.store(memory, at, value))
                }
                Statement::AtomicAdd(binding, at, value) => {
                    self.steps.push(Step::AtomicAdd(binding, slot(at), slot(value)))
                }
                Statement::Barrier { is_shared } => self.steps.push(Step::Barrier { is_shared }),
                Statement::If(condition, ref body) => {
                    let test: usize = self.steps.len();
                    self.steps.push(Step::Unless(slot(condition), 0));
                    self.add(body);
                    self.steps[test] = Step::Unless(slot(condition), self.steps.len());
                }
                Statement::For { counter, start, end, step, ref body, .. } => {
                    let [counter, start, end, step] = [counter, start, end, step].map(slot);
                    self.steps.push(Step::Copy(counter, start));
                    let test: usize = self.steps.len();
                    self.steps.push(Step::UnlessBelow(counter, end, 0));
                    self.add(body);
                    self.steps.push(Step::Repeat(counter, step, test));
                    self.steps[test] = Step::UnlessBelow(counter, end, self.steps.len());
                }
                Statement::AddToTotal(..) => unreachable!("only a CPU has {statement:?}"),
            }
        }
    }
}
