//! One thread of a workgroup.

use sumout_ssa::{BinOp, Expr, Kind, Memory, Val};

use crate::arithmetic::Arithmetic;
use crate::code::{Code, Step};
use crate::memory::{Memories, UNWRITTEN};

#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    /// With the step that follows it.
    Barrier {
        next: usize,
        is_shared: bool,
    },
    End,
}

pub struct Thread {
    lane: usize,
    group: usize,
    next: usize,
    values: Vec<u64>,
    privates: Vec<Vec<u64>>,
}

impl Thread {
    pub fn new(code: &Code, lane: usize) -> Self {
        let privates = code.program.privates.iter().map(|&(_, len)| vec![UNWRITTEN; len]);
        Self { lane, group: 0, next: 0, values: code.known.clone(), privates: privates.collect() }
    }

    pub fn begin(&mut self, group: usize) {
        self.group = group;
        self.next = 0;
        self.privates.iter_mut().for_each(|array| array.fill(UNWRITTEN));
    }

    fn get(&self, val: Val) -> u64 {
        self.values[val.0]
    }

    fn private(&mut self, array: usize, at: Val) -> Result<&mut u64, String> {
        let index: usize = self.get(at) as usize;
        self.privates[array]
            .get_mut(index)
            .ok_or_else(|| format!("cell {index} of a private array"))
    }

    fn compute(&mut self, code: &Code, memories: &mut Memories, val: Val) -> Result<u64, String> {
        let arithmetic: Arithmetic = code.arithmetic;
        let kind = |val: Val| code.program.values[val.0].1;
        Ok(match code.program.values[val.0].0 {
            Expr::Lane => self.lane as u64,
            Expr::Group => self.group as u64,
            Expr::UnOp(op, x) => arithmetic.unary(op, self.get(x), kind(x), kind(val)),
            Expr::BinOp(op, a, b) => arithmetic.binary(op, self.get(a), self.get(b), kind(a)),
            Expr::MulAdd(a, b, c) => arithmetic.mul_add([a, b, c].map(|own| self.get(own))),
            Expr::Select(condition, yes, no) => {
                self.get(if self.get(condition) == 1 { yes } else { no })
            }
            Expr::Load(Memory::Private(array), at) => *self.private(array, at)?,
            Expr::Load(memory, at) => memories.load(self.lane, memory, self.get(at))?,
            other => unreachable!("a GPU does not compute {other:?}"),
        })
    }

    /// Runs to the next barrier, or to the end.
    pub fn run(&mut self, code: &Code, memories: &mut Memories) -> Result<Stop, String> {
        while let Some(&step) = code.steps.get(self.next) {
            self.next += 1;
            match step {
                Step::Let(val) => self.values[val.0] = self.compute(code, memories, val)?,
                Step::Store(Memory::Private(array), at, value) => {
                    *self.private(array, at)? = self.get(value)
                }
                Step::Store(memory, at, value) => {
                    memories.store(self.lane, memory, self.get(at), self.get(value))?
                }
                Step::AtomicAdd(binding, at, value) => {
                    let atom: &mut u64 = memories.atom(binding, self.get(at))?;
                    *atom = code.arithmetic.binary(BinOp::Add, *atom, self.get(value), Kind::Float);
                }
                Step::Copy(to, from) => self.values[to.0] = self.get(from),
                Step::Unless(condition, target) if self.get(condition) == 0 => self.next = target,
                Step::UnlessBelow(counter, end, target) if self.get(counter) >= self.get(end) => {
                    self.next = target
                }
                Step::Unless(..) | Step::UnlessBelow(..) => {}
                Step::Repeat(counter, step, target) => {
                    self.values[counter.0] += self.get(step);
                    self.next = target;
                }
                Step::Barrier { is_shared } => {
                    return Ok(Stop::Barrier { next: self.next, is_shared });
                }
            }
        }
        Ok(Stop::End)
    }
}
