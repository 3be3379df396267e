//! A kernel's bindings, and its accesses to global memory.

use sumout_ir::{DimId, Role, Ty};
use sumout_plan::{Place, View};
use sumout_ssa::{Access, Argument, BinOp, Memory, QUAD, Val};

use super::addresses::Span;
use super::emitter::{Emitter, Quad, kind};
use crate::schedule::pages::Address;

impl Emitter<'_> {
    /// A binding of `allocation` that allows `access`. Where two must not alias, an allocation has
    /// one, which is atomic if any access is.
    fn bind(&mut self, allocation: usize, access: Access) -> usize {
        let allows_aliases: bool = self.context.hardware.allows_aliases;
        let accesses: &mut Vec<Access> = &mut self.b.program.bindings;
        let serves = |at: &usize| {
            self.bindings[*at] == allocation && (accesses[*at] == access || !allows_aliases)
        };
        let Some(at) = (0..accesses.len()).find(serves) else {
            self.bindings.push(allocation);
            accesses.push(access);
            return accesses.len() - 1;
        };
        if access == Access::Atomic {
            accesses[at] = access;
        }
        at
    }

    /// Cell `index` of the array at `start` in scratch.
    pub(super) fn scratch(&mut self, start: usize, index: Val) -> (Memory, Val) {
        let Address { page, start: first } = self.addresses.schedule.scratch;
        let binding: usize = self.bind(self.addresses.pages[page], Access::Plain);
        (Memory::Binding(binding), self.b.bin_const(BinOp::Add, index, (first + start) as f64))
    }

    fn span(&self, view: &View) -> Span {
        self.addresses.span(view).expect("it is in global memory")
    }

    /// Whether a view can have a binding of its own, of cells that the launch does not change.
    fn is_read_only(&self, view: &View) -> bool {
        let span: Span = self.span(view);
        self.context.hardware.allows_aliases && !self.written.iter().any(|own| own.overlaps(&span))
    }

    /// The cell of a view at `positions`; 0 along the dimensions that those lack.
    fn index(&mut self, view: &View, positions: &[(DimId, Val)]) -> Val {
        let mut index: Val = self.b.word(self.span(view).start);
        for window in &view.windows {
            let iteration = match self.persistent {
                Some(step) if step.loop_id == window.loop_id => step.iteration,
                _ => self.b.argument(Argument::Iteration(window.loop_id)),
            };
            index = self.b.step(index, iteration, window.advance * view.layout.stride(window.dim));
        }
        // Constants go first, so that they fold.
        let mut positions = positions.to_vec();
        positions.sort_by_key(|&(_, position)| (self.b.as_word(position).is_none(), position.0));
        for (dim, position) in positions {
            index = self.b.step(index, position, view.layout.stride(dim));
        }
        index
    }

    /// The binding and the cell at which to add to a view atomically.
    pub(super) fn atom(&mut self, view: &View, positions: &[(DimId, Val)]) -> (usize, Val) {
        (self.bind(self.span(view).allocation, Access::Atomic), self.index(view, positions))
    }

    pub(super) fn cell(&mut self, view: &View, positions: &[(DimId, Val)]) -> (Memory, Val) {
        let access: Access = if self.is_read_only(view) { Access::ReadOnly } else { Access::Plain };
        let binding: usize = self.bind(self.span(view).allocation, access);
        (Memory::Binding(binding), self.index(view, positions))
    }

    /// The same cell as a part of a vector, if the thread will want all four, and those are
    /// aligned.
    fn cell_of_quad(&mut self, view: &View, positions: &[(DimId, Val)]) -> Option<(Memory, Val)> {
        let Quad { dim, position, first, part } = self.quad?;
        let others = view.layout.axes.iter().filter(|own| own.0 != dim).map(|own| own.1);
        let moves = view.windows.iter().map(|own| own.advance * view.layout.stride(own.dim));
        let span: Span = self.span(view);
        let mut offsets = others.chain(moves).chain([span.start, span.len]);
        let at: usize = positions.iter().position(|&own| own == (dim, position))?;
        if view.layout.stride(dim) != 1
            || !offsets.all(|offset| offset.is_multiple_of(QUAD))
            || !self.is_read_only(view)
        {
            return None;
        }
        let mut positions: Vec<(DimId, Val)> = positions.to_vec();
        positions[at].1 = first;
        let index: Val = self.index(view, &positions);
        let binding: usize = self.bind(span.allocation, Access::Quads);
        Some((Memory::Quads(binding, part), self.b.bin_const(BinOp::Div, index, QUAD as f64)))
    }

    pub(super) fn read(
        &mut self,
        view: &View,
        positions: &[(DimId, Val)],
        is_invariant: bool,
    ) -> Val {
        if let Some((_, cell)) = self.product_cell.filter(|&(place, _)| place == view.place) {
            return cell;
        }
        match view.place {
            Place::Const(position) if view.ty == Ty::Index => self.b.word(position as usize),
            Place::Const(number) => self.b.float(number),
            Place::Input(input) if self.context.graph().input(input).role == Role::Setting => {
                self.b.argument(Argument::Setting(input))
            }
            _ => {
                let of_quad = is_invariant.then(|| self.cell_of_quad(view, positions)).flatten();
                let (memory, index) = of_quad.unwrap_or_else(|| self.cell(view, positions));
                self.b.load(memory, index, kind(view.ty), is_invariant)
            }
        }
    }
}
