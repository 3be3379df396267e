//! Global and shared memory during one launch.

use rustc_hash::FxHashMap;
use sumout_ssa::{Access, Memory};

use crate::{Launch, Order};

/// NaN in either precision, and an index past any end.
pub const UNWRITTEN: u64 = u64::MAX;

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

/// The cells that a binding covers.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// The position of their allocation.
    pub allocation: usize,
    /// The first of them.
    pub start: usize,
    /// How many they are.
    pub len: usize,
}

/// An allocation, or none for shared memory, and a cell of it.
type Address = (Option<usize>, usize);

/// How a launch has used a cell.
const READ_AS_CONSTANT: u8 = 1;
const WRITTEN: u8 = 2;

pub struct Memories<'a> {
    launch: &'a Launch<'a>,
    allocations: &'a mut [Allocation],
    shared: Vec<u64>,
    uses: Vec<Vec<u8>>,
    /// For each thread, the stores that only it can see yet; none unless they are late.
    unpublished: Vec<FxHashMap<Address, u64>>,
}

impl<'a> Memories<'a> {
    pub fn new(launch: &'a Launch, allocations: &'a mut [Allocation], order: Order) -> Self {
        let late_threads: usize = if order == Order::Late { launch.program.width } else { 0 };
        Self {
            launch,
            uses: allocations.iter().map(|own| vec![0; own.cells.len()]).collect(),
            allocations,
            shared: vec![UNWRITTEN; launch.program.shared_len],
            unpublished: vec![FxHashMap::default(); late_threads],
        }
    }

    pub fn begin_group(&mut self) {
        self.shared.fill(UNWRITTEN);
        self.unpublished.iter_mut().for_each(FxHashMap::clear);
    }

    /// Checks an access, and notes it if it is to global memory.
    fn address(&mut self, memory: Memory, index: u64, is_store: bool) -> Result<Address, String> {
        let index: usize = index as usize;
        let outside = |len: usize| Err(format!("cell {index} of {memory:?}, which has {len}"));
        let Memory::Binding(binding) = memory else {
            let len: usize = self.shared.len();
            return if index < len { Ok((None, index)) } else { outside(len) };
        };
        let Window { allocation, start, len } = self.launch.bindings[binding];
        if index >= len {
            return outside(len);
        }
        let uses: &mut u8 = &mut self.uses[allocation][start + index];
        if self.launch.program.bindings[binding] == Access::ReadOnly {
            *uses |= READ_AS_CONSTANT;
        }
        if is_store {
            *uses |= WRITTEN;
        }
        Ok((Some(allocation), start + index))
    }

    fn cell(&mut self, (allocation, index): Address) -> &mut u64 {
        match allocation {
            Some(allocation) => &mut self.allocations[allocation].cells[index],
            None => &mut self.shared[index],
        }
    }

    pub fn load(&mut self, lane: usize, memory: Memory, index: u64) -> Result<u64, String> {
        let address: Address = self.address(memory, index, false)?;
        let own: Option<u64> =
            self.unpublished.get(lane).and_then(|own| own.get(&address).copied());
        Ok(own.unwrap_or(*self.cell(address)))
    }

    pub fn store(
        &mut self,
        lane: usize,
        memory: Memory,
        index: u64,
        bits: u64,
    ) -> Result<(), String> {
        let address: Address = self.address(memory, index, true)?;
        match self.unpublished.get_mut(lane) {
            Some(own) => drop(own.insert(address, bits)),
            None => *self.cell(address) = bits,
        }
        Ok(())
    }

    /// The cell for an atomic operation, which all threads see at once.
    pub fn atom(&mut self, binding: usize, index: u64) -> Result<&mut u64, String> {
        let address: Address = self.address(Memory::Binding(binding), index, true)?;
        Ok(self.cell(address))
    }

    /// Lets all threads see the stores to shared memory, or else those to global memory.
    pub fn publish(&mut self, is_shared: bool) {
        let is_due = |address: &Address, _: &mut u64| address.0.is_none() == is_shared;
        let due: Vec<(Address, u64)> =
            self.unpublished.iter_mut().flat_map(|own| own.extract_if(is_due)).collect();
        for (address, bits) in due {
            *self.cell(address) = bits;
        }
    }

    pub fn check_read_only(&self) -> Result<(), String> {
        match self.uses.iter().any(|uses| uses.contains(&(READ_AS_CONSTANT | WRITTEN))) {
            true => Err("a cell that is bound read-only has been written".into()),
            false => Ok(()),
        }
    }
}
