//! One thread of a workgroup.

use sumout_ssa::{BinOp, Expr, Kind, Memory, UnOp, Val};

use crate::arithmetic::Arithmetic;
use crate::code::{Code, Step};
use crate::memory::{Memories, UNWRITTEN, defined, is_undefined};

#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    /// With the step that follows it.
    Barrier {
        next: usize,
        is_shared: bool,
    },
    /// Each thread is to get what the one at this distance has.
    Shuffle {
        from: Val,
        to: Val,
        distance: usize,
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

    pub fn get(&self, val: Val) -> u64 {
        self.values[val.0]
    }

    pub fn set(&mut self, val: Val, bits: u64) {
        self.values[val.0] = bits;
    }

    /// `function` of `operands`, unless one of them has no value.
    fn strictly<const N: usize>(
        &self,
        operands: [Val; N],
        function: impl FnOnce([u64; N]) -> u64,
    ) -> u64 {
        let bits: [u64; N] = operands.map(|own| self.get(own));
        bits.into_iter().find(|&own| is_undefined(own)).unwrap_or_else(|| function(bits))
    }

    /// A condition or the end of a loop.
    fn decisive(&self, val: Val) -> Result<u64, String> {
        defined(self.get(val), "branched on")
    }

    fn private(&mut self, array: usize, at: Val) -> Result<&mut u64, String> {
        let index: usize = defined(self.get(at), "an index")? as usize;
        self.privates[array]
            .get_mut(index)
            .ok_or_else(|| format!("cell {index} of a private array is out of bounds"))
    }

    fn compute(&mut self, code: &Code, memories: &mut Memories, val: Val) -> Result<u64, String> {
        let arithmetic: Arithmetic = code.arithmetic;
        let kind = |val: Val| code.program.values[val.0].1;
        Ok(match code.program.values[val.0].0 {
            Expr::Lane => self.lane as u64,
            Expr::Group => self.group as u64,
            Expr::UnOp(op, x) => {
                self.strictly([x], |[a]| arithmetic.unary(op, a, kind(x), kind(val)))
            }
            // Each of these settles its result, whatever the other operand is.
            Expr::BinOp(BinOp::And, a, b) if self.get(a) == 0 || self.get(b) == 0 => 0,
            Expr::BinOp(BinOp::Or, a, b) if self.get(a) == 1 || self.get(b) == 1 => 1,
            Expr::BinOp(op, a, b) => {
                self.strictly([a, b], |[x, y]| arithmetic.binary(op, x, y, kind(a)))
            }
            Expr::MulAdd(a, b, c) => self.strictly([a, b, c], |bits| arithmetic.mul_add(bits)),
            Expr::Select(condition, yes, no) => {
                self.strictly([condition], |[holds]| self.get(if holds == 1 { yes } else { no }))
            }
            // A kernel clamps what it reads before it uses that as an index.
            Expr::Load(_, at) if is_undefined(self.get(at)) => self.get(at),
            Expr::Load(Memory::Private(array), at) => *self.private(array, at)?,
            Expr::Load(memory, at) => memories.load(self.lane, memory, self.get(at))?,
            other => unreachable!("a GPU does not compute {other:?}"),
        })
    }

    /// Runs to the next barrier or shuffle, or to the end.
    pub fn run(&mut self, code: &Code, memories: &mut Memories) -> Result<Stop, String> {
        while let Some(&step) = code.steps.get(self.next) {
            self.next += 1;
            match step {
                Step::Let(to) => match code.program.values[to.0].0 {
                    Expr::UnOp(UnOp::FromNeighbour(distance), from) => {
                        return Ok(Stop::Shuffle { from, to, distance: distance.into() });
                    }
                    _ => self.values[to.0] = self.compute(code, memories, to)?,
                },
                Step::Store(Memory::Private(array), at, value) => {
                    *self.private(array, at)? = self.get(value)
                }
                Step::Store(memory, at, value) => {
                    memories.store(self.lane, memory, self.get(at), self.get(value))?
                }
                Step::AtomicAdd(binding, at, value) => {
                    let term: u64 = defined(self.get(value), "added")?;
                    let add = |sum: u64| code.arithmetic.binary(BinOp::Add, sum, term, Kind::Float);
                    memories.add(self.lane, binding, self.get(at), add)?;
                }
                Step::Copy(to, from) => self.values[to.0] = self.get(from),
                Step::Unless(condition, target) if self.decisive(condition)? == 0 => {
                    self.next = target
                }
                Step::UnlessBelow(counter, end, target)
                    if self.decisive(counter)? >= self.decisive(end)? =>
                {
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
