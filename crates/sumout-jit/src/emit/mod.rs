//! Writes the instructions of a plan as a scalar program. Short dimensions are unrolled, and what
//! one instruction writes reaches the next as a value, not through memory.

mod addresses;
mod cells;
mod instruction;
mod products;

use std::mem::offset_of;

use sumout_ir::DimId;
use sumout_ssa::{BinOp, Builder, Carried, Kind, Math, Memory, Program, Statement, UnOp, Val};

use crate::call::Call;
use crate::setting::Setting;
pub use cells::Cells;
pub use instruction::{Axis, Unrolling};
pub use products::Products;

/// The loop over time whose step the function itself knows.
#[derive(Clone, Copy)]
pub struct OwnLoop {
    pub id: usize,
    pub dim: DimId,
    pub iteration: Val,
}

pub struct Emitter<'a> {
    pub builder: Builder,
    pub setting: Setting<'a>,
    pub cells: Cells,
    pub products: Products,
    pub own_loop: Option<OwnLoop>,
    /// Where the tile and the slab start. The scratch and the partial results begin there.
    pub origins: Vec<(DimId, Val)>,
    /// The position of each loop over the rows of a tile.
    pub counters: Vec<(DimId, Val)>,
    /// The position of the loop along the tile.
    pub running: Option<(DimId, Val)>,
}

/// A loop whose body is being written.
pub struct OpenLoop {
    pub counter: Val,
    range: [Val; 3],
}

/// A value that an open loop carries; see [`Carried`].
#[derive(Clone, Copy)]
pub struct Passed {
    pub start: Val,
    pub current: Val,
    pub next: Val,
}

impl<'a> Emitter<'a> {
    pub fn new(setting: &Setting<'a>) -> Self {
        Self {
            builder: Builder::new(setting.plan.target.precision, Math::Cpu),
            setting: setting.clone(),
            cells: Cells::new(setting.element_bytes()),
            products: Products::default(),
            own_loop: None,
            origins: Vec::new(),
            counters: Vec::new(),
            running: None,
        }
    }

    pub fn finish(self) -> Program {
        self.builder.finish()
    }

    /// The field of the [`Call`] that lies at `offset`.
    pub fn field(&mut self, offset: usize) -> Val {
        let call: Val = self.builder.parameter();
        self.word_at(call, offset)
    }

    fn word_at(&mut self, address: Val, offset: usize) -> Val {
        let offset: Val = self.builder.offset(offset);
        self.builder.load(Memory::Element(address), offset, Kind::Offset, true)
    }

    /// An entry of the list that the field at `offset` points to.
    fn entry(&mut self, offset: usize, position: usize) -> Val {
        let list: Val = self.field(offset);
        self.word_at(list, position * size_of::<usize>())
    }

    pub fn size(&mut self, dim: DimId) -> Val {
        match self.setting.graph().fixed_size(dim) {
            Some(size) => self.builder.offset(size),
            None => self.entry(offset_of!(Call, sizes), dim.index()),
        }
    }

    /// The positions of `dim` that the interpreter's loops leave in view.
    pub fn extent(&mut self, dim: DimId) -> Val {
        match self.setting.narrows(dim) {
            true => self.entry(offset_of!(Call, extents), dim.index()),
            false => self.size(dim),
        }
    }

    pub fn word_of(&mut self, offset: Val) -> Val {
        self.builder.convert(UnOp::Cast, offset, Kind::Word)
    }

    /// The last of `count` positions, or 0 if there are none.
    pub fn last_of(&mut self, count: Val) -> Val {
        let some: Val = self.builder.bin_const(BinOp::Max, count, 1.0);
        self.builder.bin_const(BinOp::Sub, some, 1.0)
    }

    pub fn open_loop(&mut self, start: Val, end: Val, step: usize) -> OpenLoop {
        let step: Val = self.builder.offset(step);
        OpenLoop { counter: self.builder.open_loop(1), range: [start, end, step] }
    }

    /// Ends the body, and returns what the last turn passes on.
    pub fn close_loop(&mut self, open: OpenLoop, passed: &[Passed]) -> Vec<Val> {
        let body: Vec<Statement> = self.builder.close();
        let mut carried: Vec<Carried> = Vec::new();
        for &Passed { start, current, next } in passed {
            let end: Val = self.builder.loop_value(self.builder.kind(current));
            carried.push(Carried { start, current, next, end });
        }
        let ends: Vec<Val> = carried.iter().map(|own| own.end).collect();
        let OpenLoop { counter, range: [start, end, step] } = open;
        self.builder.push(Statement::For { counter, start, end, step, carried, body });
        ends
    }
}
