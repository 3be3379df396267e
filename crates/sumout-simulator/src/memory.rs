//! Global and shared memory during one launch, with who has written each cell.

use sumout_ssa::{Access, Argument, Memory, QUAD};

use crate::Launch;

/// What a cell holds that nothing has written. It is a NaN that no arithmetic makes.
pub const UNWRITTEN: u64 = u64::MAX;
/// What a load gets that races with a store.
const RACED: u64 = u64::MAX - 1;

/// Whether `bits` stand for no value. All that is computed from them keeps them.
pub fn is_undefined(bits: u64) -> bool {
    bits >= RACED
}

/// `bits`, unless they stand for no value and yet are to be `used` so.
pub fn defined(bits: u64, used: &str) -> Result<u64, String> {
    if is_undefined(bits) { Err(complaint(bits, used)) } else { Ok(bits) }
}

#[cold]
fn complaint(bits: u64, used: &str) -> String {
    let read: &str = if bits == RACED { "that races with a store" } else { "of unwritten memory" };
    format!("a read {read} is {used}")
}

/// One allocation on the device.
#[derive(Default)]
pub struct Allocation {
    /// The bits of each cell.
    pub cells: Vec<u64>,
}

impl Allocation {
    /// One that nothing has written.
    pub fn new(len: usize) -> Self {
        Self { cells: vec![UNWRITTEN; len] }
    }
}

/// What the launch has done to a cell.
#[derive(Clone, Copy, Default)]
struct History {
    /// When it was last stored to; 0 for never.
    stored: u32,
    /// By which lane.
    lane: u16,
    is_added_to: bool,
    is_read_as_constant: bool,
}

/// Time counts workgroups and barriers.
#[derive(Clone, Copy, Default)]
struct Clock {
    now: u32,
    group_start: u32,
    /// The last barrier for global memory, and for shared memory.
    barriers: [u32; 2],
}

impl Clock {
    /// Whether nothing orders the last store of a cell before what `lane` does now.
    fn races(&self, history: &History, lane: usize, is_shared: bool) -> bool {
        let is_of_other_group: bool = (1..self.group_start).contains(&history.stored);
        let is_recent: bool = history.stored >= self.barriers[usize::from(is_shared)];
        is_of_other_group || (is_recent && usize::from(history.lane) != lane)
    }
}

pub struct Memories<'a> {
    launch: &'a Launch<'a>,
    allocations: &'a mut [Allocation],
    histories: Vec<Vec<History>>,
    shared: Vec<(u64, History)>,
    clock: Clock,
    /// A kernel takes one turn along an empty dimension, in which it copies padding to padding.
    has_empty_dim: bool,
}

impl<'a> Memories<'a> {
    pub fn new(launch: &'a Launch, allocations: &'a mut [Allocation]) -> Self {
        let untouched = |own: &Allocation| vec![History::default(); own.cells.len()];
        let histories: Vec<Vec<History>> = allocations.iter().map(untouched).collect();
        let has_empty_dim: bool = launch.program.arguments.iter().any(|&(own, _)| {
            matches!(own, Argument::Size(_) | Argument::Extent(_)) && (launch.arguments)(own) == 0.0
        });
        Self {
            launch,
            histories,
            allocations,
            shared: Vec::new(),
            clock: Clock::default(),
            has_empty_dim,
        }
    }

    pub fn begin_group(&mut self) {
        self.shared.clear();
        self.shared.resize(self.launch.program.shared_len, (UNWRITTEN, History::default()));
        let now: u32 = self.clock.now + 1;
        self.clock = Clock { now, group_start: now, barriers: [now; 2] };
    }

    /// Lets all threads see the stores to shared memory, or else those to global memory.
    pub fn pass_barrier(&mut self, is_shared: bool) {
        self.clock.now += 1;
        self.clock.barriers[usize::from(is_shared)] = self.clock.now;
    }

    #[inline(always)]
    fn cell(&mut self, memory: Memory, index: u64) -> Result<(&mut u64, &mut History), String> {
        let index: usize = defined(index, "an index")? as usize;
        let outside = || format!("cell {index} of {memory:?} is out of bounds");
        let (binding, first, part) = match memory {
            Memory::Binding(binding) => (binding, index, 0),
            Memory::Quads(binding, part) => (binding, index * QUAD, part.into()),
            _ => {
                let (bits, history) = self.shared.get_mut(index).ok_or_else(outside)?;
                return Ok((bits, history));
            }
        };
        let allocation: usize = self.launch.bindings[binding];
        let bits = self.allocations[allocation].cells.get_mut(first + part).ok_or_else(outside)?;
        let history: &mut History = &mut self.histories[allocation][first + part];
        let access: Access = self.launch.program.bindings[binding];
        history.is_read_as_constant |= matches!(access, Access::ReadOnly | Access::Quads);
        Ok((bits, history))
    }

    pub fn load(&mut self, lane: usize, memory: Memory, index: u64) -> Result<u64, String> {
        let clock: Clock = self.clock;
        let (bits, history) = self.cell(memory, index)?;
        Ok(if clock.races(history, lane, memory == Memory::Shared) { RACED } else { *bits })
    }

    pub fn store(
        &mut self,
        lane: usize,
        memory: Memory,
        index: u64,
        new: u64,
    ) -> Result<(), String> {
        let clock: Clock = self.clock;
        let is_shared: bool = memory == Memory::Shared;
        let may_be_undefined: bool = is_shared || (self.has_empty_dim && new == UNWRITTEN);
        let (bits, history) = self.cell(memory, index)?;
        if clock.races(history, lane, is_shared) && *bits != new {
            return Err(format!("two stores race for cell {index} of {memory:?}"));
        }
        *bits = if may_be_undefined { new } else { defined(new, "stored")? };
        *history = History { stored: clock.now, lane: lane as u16, is_added_to: false, ..*history };
        Ok(())
    }

    /// Replaces a cell by `add` of it, atomically.
    pub fn add(
        &mut self,
        lane: usize,
        binding: usize,
        index: u64,
        add: impl FnOnce(u64) -> u64,
    ) -> Result<(), String> {
        let clock: Clock = self.clock;
        let (bits, history) = self.cell(Memory::Binding(binding), index)?;
        if clock.races(history, lane, false) && !history.is_added_to {
            return Err(format!("an atomic addition races with a store to cell {index}"));
        }
        *bits = add(defined(*bits, "added to")?);
        *history = History { stored: clock.now, lane: lane as u16, is_added_to: true, ..*history };
        Ok(())
    }

    pub fn check_read_only(&self) -> Result<(), String> {
        match self.histories.iter().flatten().any(|own| own.is_read_as_constant && own.stored > 0) {
            true => Err("a cell that is bound read-only has been written".into()),
            false => Ok(()),
        }
    }
}
