//! Checks that each buffer is written before it is read, and is used only within its life and
//! before its release.
//!
//! The order of the regions is not enough, since loops and phases run again. A loop around a
//! buffer's first write either fills it a piece at a time, through a window, or makes it anew in
//! each turn. A buffer that a loop does not make anew must last through all of that loop.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sumout_ir::InputId;

use super::access::{Access, Accesses, check_each};
use super::error::{Operand, Part, Rule, VerifyError, require};
use super::position::{Enclosing, Position};
use crate::pack::Span;
use crate::plan::definition::Plan;
use crate::plan::instruction::{Place, View, Work};

/// What has happened to each buffer and input so far.
pub(super) struct Flow<'a> {
    plan: &'a Plan,
    region_count: usize,
    /// None until it is first written.
    buffers: Vec<Option<Written>>,
    /// The last region that wrote each input.
    input_writes: FxHashMap<InputId, usize>,
}

struct Written {
    phase: usize,
    /// The loops around the first write that make it anew in each turn.
    remade_by: SmallVec<[usize; 2]>,
    /// The loops around the first write that fill it a piece at a time.
    filled_by: SmallVec<[usize; 2]>,
    last_write: usize,
    /// The first region that may release it.
    free_from: usize,
    is_released: bool,
}

impl<'a> Flow<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self {
            plan,
            region_count: plan.regions().count(),
            buffers: plan.buffers.iter().map(|_| None).collect(),
            input_writes: FxHashMap::default(),
        }
    }

    /// The last region so far that wrote to `place`.
    pub fn last_write(&self, place: Place) -> Option<usize> {
        match place {
            Place::Buffer(buffer) => Some(self.buffers[buffer].as_ref()?.last_write),
            Place::Input(input) => self.input_writes.get(&input).copied(),
            Place::Const(_) | Place::Tile(_) => None,
        }
    }

    pub fn check_region(&mut self, position: &Position) -> Result<(), VerifyError> {
        let mut with_partials: Vec<usize> = Vec::new();
        check_each(position, |at, Accesses { instruction, out, args, .. }| {
            let accumulates = matches!(instruction.work, Work::Accumulate(_));
            for access in args.iter().chain(accumulates.then_some(out)) {
                self.touch(position, access)
                    .map_err(|rule| rule.at(position.operand(at, access.operand)))?;
            }
            if instruction.partial.is_some() {
                with_partials.push(at);
                return Ok(());
            }
            self.write(position, out).map_err(|rule| rule.at(position.operand(at, Operand::Out)))
        })?;
        // Partial results reach their buffers only after the last instruction.
        for at in with_partials {
            let instruction = position.region.instructions.at(at);
            self.write(position, &Accesses::of(self.plan, &instruction).out)
                .map_err(|rule| rule.at(position.operand(at, Operand::Out)))?;
        }
        for &buffer in &position.region.releases {
            self.release(position.number, buffer)
                .map_err(|rule| rule.at(Part::Release { region: position.number, buffer }))?;
        }
        Ok(())
    }

    /// The caller reads an output when any number of later phases have run.
    pub fn read_output(&self, view: &View) -> Result<(), Rule> {
        let Place::Buffer(buffer) = view.place else { return Ok(()) };
        let written = self.buffers[buffer].as_ref().ok_or(Rule::ReadBeforeWrite)?;
        require(written.remade_by.is_empty(), Rule::ReadBeforeWrite)?;
        require(!written.is_released, Rule::UseAfterRelease)?;
        require(self.plan.buffers[buffer].life.last >= self.region_count - 1, Rule::OutsideLife)
    }

    fn write(&mut self, position: &Position, out: &Access) -> Result<(), Rule> {
        match out.view.place {
            Place::Buffer(buffer) => {
                let is_whole = out.view.start == 0
                    && out.view.layout.axes == self.plan.buffers[buffer].layout.axes;
                require(is_whole, Rule::WrongLayout)?;
                let written =
                    self.buffers[buffer].get_or_insert_with(|| Written::first(position, out));
                written.last_write = position.number;
            }
            Place::Input(input) => {
                self.input_writes.insert(input, position.number);
            }
            Place::Const(_) | Place::Tile(_) => {}
        }
        self.touch(position, out)
    }

    /// Checks a read or a write, and notes how long it needs its buffer.
    fn touch(&mut self, position: &Position, access: &Access) -> Result<(), Rule> {
        let buffer = match access.view.place {
            Place::Const(_) | Place::Tile(_) => return Ok(()),
            Place::Input(_) => return check_moves(position.loops.iter(), access),
            Place::Buffer(buffer) => buffer,
        };
        let written = self.buffers[buffer].as_mut().ok_or(Rule::ReadBeforeWrite)?;
        require(!written.is_released, Rule::UseAfterRelease)?;
        let is_inside = |id: &usize| position.loops.iter().any(|around| around.header.id == *id);
        // After a loop that remakes it, it holds one piece, or nothing if there were no turns.
        require(written.remade_by.iter().all(is_inside), Rule::ReadBeforeWrite)?;
        // Inside a loop that fills it, only the current piece is sure to be there.
        let mut filling = written.filled_by.iter().filter(|id| is_inside(id));
        require(filling.all(|&id| access.moves_with(id)), Rule::ReadBeforeWrite)?;

        let is_crossed = |around: &&Enclosing| !written.remade_by.contains(&around.header.id);
        check_moves(position.loops.iter().filter(is_crossed), access)?;

        let mut needed = Span::at(position.number);
        let mut free_from = position.number;
        if let Some(outermost) = position.loops.iter().find(is_crossed) {
            needed = Span { first: outermost.regions.start, last: outermost.regions.end - 1 };
            free_from = outermost.regions.end;
        }
        // This phase may run again without the one that wrote the buffer.
        if position.phase != written.phase {
            needed.last = self.region_count - 1;
            free_from = self.region_count;
        }
        written.free_from = written.free_from.max(free_from);
        let life = self.plan.buffers[buffer].life;
        require(life.first <= needed.first && needed.last <= life.last, Rule::OutsideLife)
    }

    /// An executor may overwrite a buffer as it releases it, so that too is a use.
    fn release(&mut self, region: usize, buffer: usize) -> Result<(), Rule> {
        let written = self.buffers[buffer].as_mut().ok_or(Rule::UseAfterRelease)?;
        require(!written.is_released && region >= written.free_from, Rule::UseAfterRelease)?;
        written.is_released = true;
        require(region <= self.plan.buffers[buffer].life.last, Rule::OutsideLife)
    }
}

impl Written {
    fn first(position: &Position, out: &Access) -> Self {
        let loop_ids = position.loops.iter().map(|around| around.header.id);
        let (filled_by, remade_by) = loop_ids.partition(|&id| out.moves_with(id));
        Self {
            phase: position.phase,
            remade_by,
            filled_by,
            last_write: position.number,
            free_from: position.number,
            is_released: false,
        }
    }
}

/// Checks that a view of a value from outside `loops` moves with each that takes one of its axes.
fn check_moves<'a>(
    loops: impl Iterator<Item = &'a Enclosing<'a>>,
    access: &Access,
) -> Result<(), Rule> {
    for Enclosing { header, .. } in loops {
        if access.view.layout.stride(header.dim) > 0 && !access.indexed.contains(&header.dim) {
            require(access.moves_with(header.id), Rule::WrongWindow)?;
        }
    }
    Ok(())
}
