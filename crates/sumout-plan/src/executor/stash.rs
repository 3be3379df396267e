//! A copy of some inputs, to be put back later. It has their own precision, and may wait in a file
//! so that it takes nothing from a budget.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Cursor, Read, Seek, Write};

use sumout_ir::{Graph, InputId, Precision, Role, Ty};

use super::headroom::has_headroom;
use super::interface::Source;

const BUFFER_BYTES: usize = 32 << 10;

/// Where a copy waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    /// The host's memory.
    Memory,
    /// A temporary file without a name, which the system removes however the process ends.
    File,
}

/// The narrowest type that holds an input's elements exactly.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    F32,
    U32,
    F64,
}

impl Encoding {
    pub fn of(graph: &Graph, input: InputId, precision: Precision) -> Self {
        let declared = graph.input(input);
        // A GPU's settings stay on the host, in f64.
        if precision == Precision::F64 || declared.role == Role::Setting {
            Self::F64
        } else if graph[declared.node].ty == Ty::Index {
            Self::U32
        } else {
            Self::F32
        }
    }

    fn width(self) -> usize {
        match self {
            Self::F32 | Self::U32 => 4,
            Self::F64 => 8,
        }
    }

    fn write(self, element: f64, sink: &mut impl Write) -> io::Result<()> {
        match self {
            Self::F32 => sink.write_all(&(element as f32).to_ne_bytes()),
            Self::U32 => sink.write_all(&(element as u32).to_ne_bytes()),
            Self::F64 => sink.write_all(&element.to_ne_bytes()),
        }
    }

    fn read(self, bytes: &mut impl Read) -> io::Result<f64> {
        Ok(match self {
            Self::F32 => f32::from_ne_bytes(take(bytes)?).into(),
            Self::U32 => u32::from_ne_bytes(take(bytes)?).into(),
            Self::F64 => f64::from_ne_bytes(take(bytes)?),
        })
    }
}

fn take<const WIDTH: usize>(bytes: &mut impl Read) -> io::Result<[u8; WIDTH]> {
    let mut word = [0; WIDTH];
    bytes.read_exact(&mut word)?;
    Ok(word)
}

/// One input of a stash. The parts lie one after another.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub input: InputId,
    pub count: usize,
    pub encoding: Encoding,
}

impl Part {
    fn bytes(&self) -> usize {
        self.count * self.encoding.width()
    }

    pub fn total_bytes(parts: &[Self]) -> usize {
        parts.iter().map(Self::bytes).sum()
    }
}

/// Visits the elements of an input.
type Visit<'a> = &'a dyn Fn(InputId, &mut dyn FnMut(f64));

/// Sets an input.
type Set<'a> = &'a mut dyn FnMut(InputId, Source);

/// A copy of some inputs, which [`Machine::stash`](super::Machine::stash) makes.
pub struct Stash {
    parts: Vec<Part>,
    body: Body,
}

enum Body {
    Memory(Vec<u8>),
    File(File),
}

impl Stash {
    /// A copy up to this size is not worth a file, and no budget counts it.
    pub const SMALL_BYTES: usize = 128 << 10;

    pub(super) fn new(parts: &[Part], medium: Medium, visit: Visit) -> io::Result<Self> {
        let body = match medium {
            Medium::Memory => {
                let mut bytes = Vec::new();
                bytes.try_reserve_exact(Part::total_bytes(parts))?;
                if bytes.capacity() > Self::SMALL_BYTES && !has_headroom() {
                    return Err(io::ErrorKind::OutOfMemory.into());
                }
                write_parts(parts, visit, &mut bytes)?;
                Body::Memory(bytes)
            }
            Medium::File => {
                let file = tempfile::tempfile()?;
                write_parts(parts, visit, &mut BufWriter::with_capacity(BUFFER_BYTES, &file))?;
                Body::File(file)
            }
        };
        Ok(Self { parts: parts.to_vec(), body })
    }

    /// Hands each input's elements to `set`.
    pub(super) fn give_back(&self, set: Set) -> io::Result<()> {
        match &self.body {
            Body::Memory(bytes) => read_parts(&self.parts, Cursor::new(bytes), set),
            Body::File(file) => {
                read_parts(&self.parts, BufReader::with_capacity(BUFFER_BYTES, file), set)
            }
        }
    }
}

fn write_parts(parts: &[Part], visit: Visit, sink: &mut impl Write) -> io::Result<()> {
    let mut failure = None;
    for part in parts {
        visit(part.input, &mut |element| {
            if failure.is_none() {
                failure = part.encoding.write(element, sink).err();
            }
        });
    }
    failure.map_or_else(|| sink.flush(), Err)
}

/// Bytes that are read mostly in order.
struct Reader<R> {
    bytes: R,
    position: usize,
}

impl<R: Read + Seek> Reader<R> {
    fn element(&mut self, offset: usize, encoding: Encoding) -> io::Result<f64> {
        if offset != self.position {
            self.bytes.seek_relative(offset as i64 - self.position as i64)?;
        }
        self.position = offset + encoding.width();
        encoding.read(&mut self.bytes)
    }
}

fn read_parts(parts: &[Part], mut bytes: impl Read + Seek, set: Set) -> io::Result<()> {
    bytes.rewind()?;
    let reader = RefCell::new(Reader { bytes, position: 0 });
    let failure = RefCell::new(None);
    let mut start = 0;
    for part in parts {
        set(part.input, &|at| {
            let offset = start + at * part.encoding.width();
            reader.borrow_mut().element(offset, part.encoding).unwrap_or_else(|cause| {
                failure.replace(Some(cause));
                f64::NAN
            })
        });
        start += part.bytes();
    }
    failure.into_inner().map_or(Ok(()), Err)
}
