//! One thread of a workgroup.

use std::ops::Range;

use sumout_ssa::{BinOp, Kind};

use crate::arithmetic::Arithmetic;
use crate::code::{Code, Slot, Step};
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
        from: Slot,
        to: Slot,
        distance: usize,
    },
    End,
}

pub struct Thread {
    lane: usize,
    group: usize,
    next: usize,
    pub slots: Vec<u64>,
}

/// `function` of `operands`, unless one of them has no value.
#[inline(always)]
fn strictly<const N: usize>(operands: [u64; N], function: impl FnOnce([u64; N]) -> u64) -> u64 {
    let highest: u64 = operands.into_iter().fold(0, u64::max);
    if is_undefined(highest) { highest } else { function(operands) }
}

/// The slot of cell `index` of a private `array`.
fn cell_of(array: &Range<usize>, index: u64) -> Result<usize, String> {
    let cell: Option<usize> = array.clone().nth(defined(index, "an index")? as usize);
    cell.ok_or_else(|| format!("cell {index} of a private array is out of bounds"))
}

impl Thread {
    pub fn new(code: &Code, lane: usize) -> Self {
        Self { lane, group: 0, next: 0, slots: code.known.clone() }
    }

    pub fn begin(&mut self, code: &Code, group: usize) {
        self.group = group;
        self.next = 0;
        self.slots[code.program.values.len()..].fill(UNWRITTEN);
    }

    /// Runs to the next barrier or shuffle, or to the end.
    pub fn run(&mut self, code: &Code, memories: &mut Memories) -> Result<Stop, String> {
        let arithmetic: Arithmetic = code.arithmetic;
        let slots: &mut [u64] = &mut self.slots;
        let mut next: usize = self.next;
        while let Some(step) = code.steps.get(next) {
            next += 1;
            let get = |slot: Slot| slots[slot as usize];
            let (to, bits): (Slot, u64) = match *step {
                Step::Lane(to) => (to, self.lane as u64),
                Step::Group(to) => (to, self.group as u64),
                Step::Copy(to, from) => (to, get(from)),
                Step::Unary(to, op, x, [from, kind]) => {
                    (to, strictly([get(x)], |[x]| arithmetic.unary(op, x, from, kind)))
                }
                // Each of these settles its result, whatever the other operand is.
                Step::Binary(to, BinOp::And, [a, b], _) if get(a) == 0 || get(b) == 0 => (to, 0),
                Step::Binary(to, BinOp::Or, [a, b], _) if get(a) == 1 || get(b) == 1 => (to, 1),
                Step::Binary(to, op, [a, b], kind) => {
                    (to, strictly([get(a), get(b)], |[a, b]| arithmetic.binary(op, a, b, kind)))
                }
                Step::MulAdd(to, [a, b, c]) => {
                    (to, strictly([get(a), get(b), get(c)], |bits| arithmetic.mul_add(bits)))
                }
                Step::Select(to, [condition, yes, no]) => (
                    to,
                    strictly([get(condition)], |[holds]| get(if holds == 1 { yes } else { no })),
                ),
                Step::LoadPrivate(to, array, at) => {
                    (to, slots[cell_of(&code.privates[array as usize], get(at))?])
                }
                Step::StorePrivate(array, at, value) => {
                    (cell_of(&code.privates[array as usize], get(at))? as Slot, get(value))
                }
                // A kernel clamps what it reads before it uses that as an index.
                Step::Load(to, _, at) if is_undefined(get(at)) => (to, get(at)),
                Step::Load(to, memory, at) => (to, memories.load(self.lane, memory, get(at))?),
                Step::Repeat(counter, step, target) => {
                    next = target;
                    (counter, get(counter) + get(step))
                }
                Step::Store(memory, at, value) => {
                    memories.store(self.lane, memory, get(at), get(value))?;
                    continue;
                }
                Step::AtomicAdd(binding, at, value) => {
                    let term: u64 = defined(get(value), "added")?;
                    let add = |sum: u64| arithmetic.binary(BinOp::Add, sum, term, Kind::Float);
                    memories.add(self.lane, binding, get(at), add)?;
                    continue;
                }
                Step::Unless(condition, target) => {
                    if defined(get(condition), "branched on")? == 0 {
                        next = target;
                    }
                    continue;
                }
                Step::UnlessBelow(counter, end, target) => {
                    if defined(get(counter), "counted from")? >= defined(get(end), "counted to")? {
                        next = target;
                    }
                    continue;
                }
                Step::Shuffle(to, from, distance) => {
                    self.next = next;
                    return Ok(Stop::Shuffle { from, to, distance: distance.into() });
                }
                Step::Barrier { is_shared } => {
                    self.next = next;
                    return Ok(Stop::Barrier { next, is_shared });
                }
            };
            slots[to as usize] = bits;
        }
        Ok(Stop::End)
    }
}
