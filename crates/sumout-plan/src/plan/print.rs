//! A plan as text.

use std::fmt;

use super::definition::Plan;
use super::instruction::{Instruction, Place, Work};
use super::steps::{Loop, Region, Step};

/// One line for each region; `!` marks a value that outlives it.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(grouping) = &self.grouping {
            let rows: &str = self.graph.dim_name(grouping.rows);
            writeln!(f, "{rows} sorted by {}", self.graph.input(grouping.index).name)?;
        }
        for steps in &self.phases {
            self.print_steps(f, steps, 0)?;
        }
        Ok(())
    }
}

impl Plan {
    /// What an instruction does, in a word.
    pub fn name_of(&self, Instruction { node, work, .. }: &Instruction) -> String {
        match work {
            Work::Compute => self.graph.describe(*node),
            Work::Product => self.graph.describe(*node).replacen("Sum", "Matrix", 1),
            Work::Fused(inner) => self.graph.describe(*inner) + &self.graph.describe(*node),
            Work::Copy | Work::Accumulate(_) => format!("{work:?}"),
        }
    }

    fn print_steps(
        &self,
        f: &mut fmt::Formatter<'_>,
        steps: &[Step],
        indent: usize,
    ) -> fmt::Result {
        for step in steps {
            write!(f, "{:indent$}", "")?;
            match step {
                Step::Region(region) => self.print_region(f, region)?,
                Step::Loop(Loop { dim, piece, backwards, shared, body, .. }) => {
                    let direction = if *backwards { ", backwards" } else { "" };
                    write!(f, "loop {} by {piece}{direction}", self.graph.dim_name(*dim))?;
                    if let Some(split) = shared {
                        write!(
                            f,
                            ", shared by {} {}",
                            split.piece,
                            self.graph.dim_name(split.dim)
                        )?;
                    }
                    writeln!(f)?;
                    self.print_steps(f, body, indent + 2)?;
                }
            }
        }
        Ok(())
    }

    fn print_region(&self, f: &mut fmt::Formatter<'_>, region: &Region) -> fmt::Result {
        write!(f, "region [{}]", self.graph.dim_names(region.dim.as_slice()))?;
        if let Some(slab) = region.slab {
            write!(f, " by {} {}", slab.piece, self.graph.dim_name(slab.dim))?;
        }
        write!(f, ":")?;
        for instruction in region.instructions.stream() {
            let mark = if matches!(instruction.out.place, Place::Tile(_)) { "" } else { "!" };
            write!(f, " {}{mark}", self.name_of(&instruction))?;
        }
        writeln!(f)
    }
}
