//! The parts of a plan that one pass decides, as text.

use std::fmt::{Result, Write};

use sumout_plan::{Instruction, Layout, Place, Plan, Region, Step, View};

#[derive(Clone, Copy, PartialEq)]
pub enum Show {
    /// What users see: one line for each region.
    Schedule,
    /// Each phase, with the numbers of its regions and loops, and the places of all operands.
    Operands,
    /// The same with how each region is divided.
    Tiles,
    /// The same with the layouts of all operands too.
    Layouts,
    /// The schedule, then when each buffer is needed.
    Lives,
    /// The layout and the offset of each buffer.
    Buffers,
    /// The lengths of the blocks of memory.
    Memory,
}

pub fn print(plan: &Plan, show: Show) -> String {
    let mut printer = Printer { plan, show, text: String::new(), regions: 0 };
    printer.all().unwrap();
    printer.text
}

struct Printer<'a> {
    plan: &'a Plan,
    show: Show,
    text: String,
    regions: usize,
}

impl Printer<'_> {
    fn all(&mut self) -> Result {
        let plan = self.plan;
        match self.show {
            Show::Schedule => write!(self.text, "{plan}"),
            Show::Operands | Show::Tiles | Show::Layouts => self.phases(),
            Show::Lives => self.lives(),
            Show::Buffers => self.buffers(),
            Show::Memory => writeln!(
                self.text,
                "arena {}, scratch {} for {} threads, partials {}, packed {}",
                plan.arena_len, plan.scratch_len, plan.threads, plan.partials_len, plan.packed_len
            ),
        }
    }

    fn lives(&mut self) -> Result {
        let plan = self.plan;
        write!(self.text, "{plan}")?;
        for (number, buffer) in plan.buffers.iter().enumerate() {
            let life = buffer.life;
            let name = plan.graph.describe(buffer.node);
            write!(self.text, "b{number} {name}: {} to {}", life.first, life.last)?;
            if let Some(at) = plan.regions().position(|region| region.releases.contains(&number)) {
                write!(self.text, ", released by {at}")?;
            }
            writeln!(self.text, "{}", if buffer.saved { ", saved" } else { "" })?;
        }
        Ok(())
    }

    fn buffers(&mut self) -> Result {
        for (number, buffer) in self.plan.buffers.iter().enumerate() {
            let name = self.plan.graph.describe(buffer.node);
            let axes = self.axes(&buffer.layout);
            let start = buffer.offset;
            let end = start + buffer.layout.len;
            let extents = &buffer.extents;
            writeln!(self.text, "b{number} {name}{axes} of {extents:?} at {start}..{end}")?;
        }
        writeln!(self.text, "arena {}", self.plan.arena_len)
    }

    fn phases(&mut self) -> Result {
        for (phase, steps) in self.plan.phases.iter().enumerate() {
            if !steps.is_empty() {
                writeln!(self.text, "phase {phase}")?;
                self.steps(steps, "  ")?;
            }
        }
        Ok(())
    }

    fn steps(&mut self, steps: &[Step], indent: &str) -> Result {
        for step in steps {
            match step {
                Step::Region(region) => self.region(region, indent)?,
                Step::Loop(header) => {
                    let dim = self.plan.graph.dim_name(header.dim);
                    writeln!(self.text, "{indent}loop {}: {dim} by {}", header.id, header.piece)?;
                    self.steps(&header.body, &format!("{indent}  "))?;
                }
            }
        }
        Ok(())
    }

    fn region(&mut self, region: &Region, indent: &str) -> Result {
        let dim = self.plan.graph.dim_names(region.dim.as_slice());
        write!(self.text, "{indent}region {} [{dim}]", self.regions)?;
        self.regions += 1;
        if matches!(self.show, Show::Tiles | Show::Layouts) {
            write!(self.text, ", tile {}, chunk {}", region.tile, region.chunk)?;
            if let Some(slab) = region.slab {
                write!(self.text, ", slab {} {}", slab.piece, self.plan.graph.dim_name(slab.dim))?;
            }
            if let Some(shortest) = region.persistent {
                write!(self.text, ", persistent from {shortest}")?;
            }
            for table in &region.tables {
                write!(self.text, ", table of {} turned at {}", table.instruction, table.start)?;
            }
            if let Some((start, len)) = region.packed {
                write!(self.text, ", packed at {start}..{}", start + len)?;
            }
        }
        writeln!(self.text)?;
        for instruction in &region.instructions {
            self.instruction(instruction, indent)?;
        }
        Ok(())
    }

    fn instruction(&mut self, instruction: &Instruction, indent: &str) -> Result {
        let out = self.view(&instruction.out);
        let args: Vec<String> = instruction.args.iter().map(|view| self.view(view)).collect();
        let name = self.plan.name_of(instruction);
        writeln!(self.text, "{indent}  {out} = {name}({})", args.join(", "))?;
        if let Some((start, layout)) = &instruction.partial
            && self.show == Show::Layouts
        {
            let axes = self.axes(layout);
            let end = start + layout.len;
            writeln!(self.text, "{indent}    by partials{axes} at {start}..{end}")?;
        }
        Ok(())
    }

    /// A buffer is `b3`, a tile `t64`, and `@1` is a window that loop 1 moves.
    fn view(&self, view: &View) -> String {
        let mut text = match view.place {
            Place::Const(value) => value.to_string(),
            Place::Input(input) => self.plan.graph.input(input).name.to_string(),
            Place::Buffer(buffer) => format!("b{buffer}"),
            Place::Tile(start) => format!("t{start}"),
        };
        if view.start > 0 {
            text += &format!("+{}", view.start);
        }
        if self.show == Show::Layouts {
            text += &self.axes(&view.layout);
        }
        for window in &view.windows {
            text += &format!("@{}", window.loop_id);
        }
        text
    }

    /// Each dimension with its stride.
    fn axes(&self, layout: &Layout) -> String {
        let axis =
            |&(dim, stride): &(_, usize)| format!("{}:{stride}", self.plan.graph.dim_name(dim));
        let axes: Vec<String> = layout.axes.iter().map(axis).collect();
        if axes.is_empty() { String::new() } else { format!("[{}]", axes.join(" ")) }
    }
}
