//! Which rule a plan breaks, and where.

use std::fmt;

/// Why a plan is not safe to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VerifyError {
    /// The rule that is broken.
    pub rule: Rule,
    /// Where.
    pub part: Part,
}

/// The ways in which a plan can be unsound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// It names a buffer, an input or a loop that does not exist, or has a form that no executor
    /// runs, such as an empty tile or the wrong number of arguments.
    Malformed,
    /// A view's strides are not those of its place, its rows run into each other, or a vector
    /// would have to skip elements.
    WrongLayout,
    /// A view does not move with the loops around it as its place requires.
    WrongWindow,
    /// A view, with its windows and its padding, reaches past the end of its place.
    ViewOutOfBounds,
    /// A tile, or a block of a matrix product, lies outside a thread's scratch.
    ScratchOutOfBounds,
    /// Partial results lie outside their room, or on each other.
    PartialsOutOfBounds,
    /// A packed factor lies outside its room, or on another.
    PackedOutOfBounds,
    /// A factor stays packed through a loop that changes it.
    StalePackedFactor,
    /// A buffer lies outside the arena.
    BufferOutsideArena,
    /// Two buffers that are live together share memory.
    BuffersOverlap,
    /// Elements are read that nothing has written, or that another tile has since overwritten.
    ReadBeforeWrite,
    /// A buffer is needed after its release, perhaps by the next turn of a loop or the next run of
    /// a phase.
    UseAfterRelease,
    /// A buffer is used or released outside its life.
    OutsideLife,
    /// Two chunks can write the same element.
    ChunksOverlap,
    /// An instruction reads elements that another position of the same region writes.
    ReadAcrossChunks,
}

/// A part of a plan. Regions are counted as in `Plan::regions`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The plan as a whole.
    Plan,
    /// The loop with this id.
    Loop(usize),
    /// A region.
    Region(usize),
    /// What one instruction reads or writes.
    Operand {
        /// The region.
        region: usize,
        /// The instruction's position in it.
        instruction: usize,
        /// Which of its operands.
        operand: Operand,
    },
    /// The release of a buffer.
    Release {
        /// The region that releases it.
        region: usize,
        /// The buffer.
        buffer: usize,
    },
    /// A buffer.
    Buffer(usize),
    /// Two buffers.
    Buffers(usize, usize),
    /// One of the plan's outputs.
    Output(usize),
}

/// An operand of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// Where it writes.
    Out,
    /// Its partial results.
    Partial,
    /// An argument.
    Arg(usize),
}

impl Rule {
    pub(super) fn at(self, part: Part) -> VerifyError {
        VerifyError { rule: self, part }
    }
}

/// Fails with `otherwise` unless the condition `holds`.
pub(super) fn require<E>(holds: bool, otherwise: E) -> Result<(), E> {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl std::error::Error for VerifyError {}

impl fmt::Display for VerifyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.part, self.rule)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Malformed => "malformed",
            Self::WrongLayout => "the layout does not suit its place",
            Self::WrongWindow => "the windows do not match the loops",
            Self::ViewOutOfBounds => "the view reaches outside its place",
            Self::ScratchOutOfBounds => "reaches outside the scratch",
            Self::PartialsOutOfBounds => "outside the room for partials",
            Self::PackedOutOfBounds => "the packed factor lies outside its room",
            Self::StalePackedFactor => "the loop changes the packed factor",
            Self::BufferOutsideArena => "lies outside the arena",
            Self::BuffersOverlap => "live together in the same memory",
            Self::ReadBeforeWrite => "read before it is written",
            Self::UseAfterRelease => "needed after its release",
            Self::OutsideLife => "outside the buffer's life",
            Self::ChunksOverlap => "two chunks write the same element",
            Self::ReadAcrossChunks => "reads what another position writes",
        })
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plan => write!(f, "the plan"),
            Self::Loop(id) => write!(f, "loop {id}"),
            Self::Region(region) => write!(f, "region {region}"),
            Self::Operand { region, instruction, operand } => {
                write!(f, "region {region}, instruction {instruction}, {operand}")
            }
            Self::Release { region, buffer } => {
                write!(f, "region {region}, release of buffer {buffer}")
            }
            Self::Buffer(buffer) => write!(f, "buffer {buffer}"),
            Self::Buffers(one, other) => write!(f, "buffers {one} and {other}"),
            Self::Output(output) => write!(f, "output {output}"),
        }
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Out => write!(f, "result"),
            Self::Partial => write!(f, "partial result"),
            Self::Arg(slot) => write!(f, "argument {slot}"),
        }
    }
}
