//! Reads and writes of memory. It remembers what has been written, so that a later read needs no
//! load, and a value that nothing else reads needs no store.
//!
//! ```text
//! t[0] = exp(x[0]); y[0] = t[0] * 2   →   y[0] = exp(x[0]) * 2
//! for step { h = h * a }              →   r = h; for step { r = r * a; h = r }
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ssa::{BinOp, Builder, Kind, Memory, UnOp, Val};

use super::Passed;
use crate::operation::Storage;
use crate::x86::VECTOR_BYTES;

/// The most values that a scan keeps in registers. The rest of its state goes through memory.
const MOST_CARRIED: usize = 8;

/// A view where the loops stand. Its elements lie from `pointer + index + offset` on.
#[derive(Clone, Copy)]
pub struct Access {
    pub storage: Storage,
    pub pointer: Val,
    /// What the loop along a tile adds.
    pub index: Val,
    pub offset: usize,
    pub kind: Kind,
    /// Whether each step of the function's own loop moves it.
    pub is_stepped: bool,
}

/// How much one read or write takes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Span {
    /// One element, for all lanes.
    Element,
    /// A vector, of which this many lanes matter.
    Row(usize),
}

/// What has been written to the bytes of one vector.
#[derive(Clone, Copy, Default)]
struct Written {
    whole: Option<Val>,
    /// The elements that have been written since.
    elements: [Option<Val>; VECTOR_BYTES / size_of::<f32>()],
}

/// What is known of one value, at offsets from one address.
struct Known {
    address: [Val; 2],
    written: FxHashMap<usize, Written>,
    loaded: FxHashMap<(usize, Span), Val>,
}

/// A cell that a scan reads before it writes it.
struct State {
    access: Access,
    span: Span,
    start: Val,
    current: Val,
}

pub struct Cells {
    element_bytes: usize,
    known: FxHashMap<Storage, Known>,
    /// The values that need no memory: all their readers come before the next call of `forget`.
    pub unstored: FxHashSet<Storage>,
    /// In a loop, the values that it writes. Loads of all others may move out of it.
    pub changing: Option<FxHashSet<Storage>>,
    /// In a scan, its state so far.
    states: Option<Vec<State>>,
    /// The values of which something that this turn wrote has been forgotten.
    blurred: FxHashSet<Storage>,
}

impl Access {
    /// The same, `bytes` further on.
    pub fn after(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    fn locate(self, builder: &mut Builder, span: Span) -> (Memory, Val) {
        let memory: Memory = match span {
            Span::Element => Memory::Element(self.pointer),
            Span::Row(_) => Memory::Row(self.pointer),
        };
        let offset: Val = builder.offset(self.offset);
        (memory, builder.bin_op(BinOp::Add, self.index, offset))
    }
}

impl Cells {
    pub fn new(element_bytes: usize) -> Self {
        Self {
            element_bytes,
            known: FxHashMap::default(),
            unstored: FxHashSet::default(),
            changing: None,
            states: None,
            blurred: FxHashSet::default(),
        }
    }

    /// Forgets everything, as at either end of a loop.
    pub fn forget(&mut self) {
        self.known.clear();
        self.blurred.clear();
    }

    /// Forgets the tiles of a region that has ended.
    pub fn forget_tiles(&mut self) {
        self.known.retain(|storage, _| !matches!(storage, Storage::Tile(_)));
        self.unstored.retain(|storage| !matches!(storage, Storage::Tile(_)));
    }

    /// Begins the body of a scan.
    pub fn carry_states(&mut self) {
        self.states = Some(Vec::new());
    }

    /// Ends it, with what the next step should get.
    pub fn pass_states(&mut self, builder: &mut Builder) -> Vec<Passed> {
        let states: Vec<State> = self.states.take().unwrap_or_default();
        let pass = |State { access, span, start, current }: State| Passed {
            start,
            current,
            next: self.read(builder, access, span),
        };
        states.into_iter().map(pass).collect()
    }

    fn known(&mut self, access: Access) -> &mut Known {
        let address: [Val; 2] = [access.pointer, access.index];
        let empty =
            || Known { address, written: FxHashMap::default(), loaded: FxHashMap::default() };
        let known: &mut Known = self.known.entry(access.storage).or_insert_with(empty);
        // Offsets from another address may name the same cells.
        if known.address != address {
            *known = empty();
            self.blurred.insert(access.storage);
        }
        known
    }

    /// The number of the vector that `access` starts in, and its lane there.
    fn vector_and_lane(&self, access: Access) -> (usize, usize) {
        (access.offset / VECTOR_BYTES, access.offset % VECTOR_BYTES / self.element_bytes)
    }

    pub fn read(&mut self, builder: &mut Builder, access: Access, span: Span) -> Val {
        let (vector, lane) = self.vector_and_lane(access);
        let written: Written = self.known(access).written.get(&vector).copied().unwrap_or_default();
        let Span::Row(lanes) = span else {
            return match (written.elements[lane], written.whole) {
                (Some(element), _) => element,
                (None, Some(whole)) => builder.un_op(UnOp::FromLane(lane as u8), whole),
                (None, None) => self.load(builder, access, span),
            };
        };
        assert!(lane == 0, "a vector starts on a multiple of its length");
        let elements: &[Option<Val>] = &written.elements[..lanes];
        let is_covered: bool = elements.iter().all(Option::is_some);
        let base: Val = match elements[0].filter(|_| is_covered).or(written.whole) {
            Some(base) => base,
            None => self.load(builder, access, span),
        };
        let mut row: Val = base;
        for (lane, element) in (0..).zip(elements) {
            if let Some(element) = element.filter(|&element| element != base) {
                row = builder.bin_op(BinOp::InLane(lane), row, element);
            }
        }
        row
    }

    fn is_invariant(&self, storage: Storage) -> bool {
        self.changing.as_ref().is_some_and(|changing| !changing.contains(&storage))
    }

    fn load(&mut self, builder: &mut Builder, access: Access, span: Span) -> Val {
        assert!(!self.unstored.contains(&access.storage), "what is loaded has been stored");
        if let Some(&loaded) = self.known(access).loaded.get(&(access.offset, span)) {
            return loaded;
        }
        let (memory, index) = access.locate(builder, span);
        let is_invariant: bool = self.is_invariant(access.storage);
        let is_state: bool = !is_invariant
            && !access.is_stepped
            && !self.blurred.contains(&access.storage)
            && !matches!(access.storage, Storage::Tile(_));
        let loaded: Val = match &mut self.states {
            Some(states) if is_state && states.len() < MOST_CARRIED => {
                // As an invariant, this load comes before the loop.
                let start: Val = builder.load(memory, index, access.kind, true);
                let current: Val = builder.loop_value(access.kind);
                states.push(State { access, span, start, current });
                current
            }
            _ => builder.load(memory, index, access.kind, is_invariant),
        };
        self.known(access).loaded.insert((access.offset, span), loaded);
        loaded
    }

    pub fn write(&mut self, builder: &mut Builder, access: Access, span: Span, value: Val) {
        let (vector, lane) = self.vector_and_lane(access);
        let written: &mut Written = self.known(access).written.entry(vector).or_default();
        match span {
            Span::Element => written.elements[lane] = Some(value),
            Span::Row(_) => *written = Written { whole: Some(value), ..Written::default() },
        }
        if !self.unstored.contains(&access.storage) {
            let (memory, index) = access.locate(builder, span);
            builder.store(memory, index, value);
        }
    }

    /// A read `bytes` further on, which are known only as the code runs.
    pub fn look_up(
        &mut self,
        builder: &mut Builder,
        access: Access,
        span: Span,
        bytes: Val,
    ) -> Val {
        if let Some(bytes) = builder.as_offset(bytes) {
            return self.read(builder, access.after(bytes), span);
        }
        assert!(!self.unstored.contains(&access.storage), "a table has been stored");
        let pointer: Val = builder.bin_op(BinOp::Add, access.pointer, bytes);
        let (memory, index) = Access { pointer, ..access }.locate(builder, span);
        builder.load(memory, index, access.kind, self.is_invariant(access.storage))
    }

    /// Adds `term` to the element that lies `bytes` further on.
    pub fn add_at(&mut self, builder: &mut Builder, access: Access, bytes: Val, term: Val) {
        let before: Val = self.look_up(builder, access, Span::Element, bytes);
        let after: Val = builder.bin_op(BinOp::Add, before, term);
        if let Some(bytes) = builder.as_offset(bytes) {
            return self.write(builder, access.after(bytes), Span::Element, after);
        }
        let pointer: Val = builder.bin_op(BinOp::Add, access.pointer, bytes);
        let (memory, index) = Access { pointer, ..access }.locate(builder, Span::Element);
        builder.store(memory, index, after);
        self.known.remove(&access.storage);
        self.blurred.insert(access.storage);
    }
}
