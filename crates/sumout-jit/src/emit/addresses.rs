//! Where the loops stand, as addresses and as positions.

use std::mem::offset_of;

use sumout_ir::{DimId, Ty};
use sumout_plan::{Layout, View};
use sumout_ssa::{BinOp, Kind, Val};

use super::Emitter;
use super::cells::Access;
use crate::call::Call;
use crate::operation::Storage;
use crate::setting::Located;

pub fn kind_of(ty: Ty) -> Kind {
    if ty == Ty::Index { Kind::Word } else { Kind::Float }
}

impl Emitter<'_> {
    /// `view` where the loops stand. They do not move it along the dimensions that are `looked_up`.
    pub(super) fn access(&mut self, view: &View, storage: Storage, looked_up: &[DimId]) -> Access {
        let bytes: usize = self.setting.element_bytes();
        let Located { block, offset } = match self.cells.unstored.contains(&storage) {
            true => Located { block: 0, offset: view.start * bytes },
            false => (self.setting.locate)(view),
        };
        let stride = |dim: DimId| match looked_up.contains(&dim) {
            true => 0,
            false => view.layout.stride(dim) * bytes,
        };
        let mut pointer: Val = match storage {
            Storage::Tile(_) => self.field(offset_of!(Call, scratch)),
            _ => self.builder.offset(block),
        };
        for window in &view.windows {
            let iteration: Val = self.iteration(window.loop_id);
            let step: usize = window.advance * view.layout.stride(window.dim) * bytes;
            pointer = self.builder.step(pointer, iteration, step);
        }
        if let Some(dim) = self.setting.shared.filter(|_| !matches!(storage, Storage::Tile(_))) {
            let first_row: Val = self.iteration(self.setting.plan.loop_count);
            pointer = self.builder.step(pointer, first_row, stride(dim));
        }
        let origins: &[(DimId, Val)] =
            if let Storage::Tile(_) = storage { &[] } else { &self.origins };
        for &(dim, position) in origins.iter().chain(&self.counters) {
            pointer = self.builder.step(pointer, position, stride(dim));
        }
        let mut index: Val = self.builder.offset(0);
        if let Some((dim, position)) = self.running {
            index = self.builder.step(index, position, stride(dim));
        }
        let is_own = |id: usize| self.own_loop.is_some_and(|own| own.id == id);
        let is_stepped: bool = view.windows.iter().any(|window| is_own(window.loop_id));
        Access { storage, pointer, index, offset, kind: kind_of(view.ty), is_stepped }
    }

    /// The chunk's partial results of `layout`, where the loops over rows stand.
    pub fn partials(&mut self, layout: &Layout) -> Val {
        let mut pointer: Val = self.field(offset_of!(Call, partials));
        for &(dim, position) in &self.counters {
            pointer = self.builder.step(pointer, position, layout.stride(dim) * size_of::<f64>());
        }
        pointer
    }

    fn iteration(&mut self, loop_id: usize) -> Val {
        match self.own_loop {
            Some(own) if own.id == loop_id => own.iteration,
            _ => self.entry(offset_of!(Call, iterations), loop_id),
        }
    }

    /// Where the loops stand among all the positions of `dim`, as a word.
    pub(super) fn position_along(&mut self, dim: DimId) -> Val {
        let mut position: Val = match self.setting.narrows(dim) {
            true => self.entry(offset_of!(Call, starts), dim.index()),
            false => self.builder.offset(0),
        };
        let stepped: Option<(DimId, Val)> = self.own_loop.map(|own| (own.dim, own.iteration));
        let loops = stepped.iter().chain(&self.origins).chain(&self.counters).chain(&self.running);
        for &(_, moved) in loops.filter(|(own, _)| *own == dim) {
            position = self.builder.bin_op(BinOp::Add, position, moved);
        }
        self.word_of(position)
    }

    /// The words of the key of a random stream.
    pub(super) fn key_of(&mut self, stream: u32) -> [Val; 2] {
        let key: [Val; 2] = [0, 1].map(|half| {
            let word: Val = self.field(offset_of!(Call, key) + half * size_of::<usize>());
            self.word_of(word)
        });
        let stream: Val = self.builder.word(stream as usize);
        self.builder.threefry(key, stream, 0)
    }
}
