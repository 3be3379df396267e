//! The instructions of a region, stored in few bytes. A model written in a loop has millions, most
//! of which differ only in their nodes and places. What they have in common, their *form*, is kept
//! once for the whole plan.
//!
//! A form counts its dimensions from that of its region. Each summed-out site has a dimension of
//! its own, and the regions of one then have the same forms as those of the next.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Dims, InputId, NodeId, Ty};

use super::instruction::{Instruction, Place, View, Window, Work};
use super::shapes::Layout;

/// The output and at most three arguments.
const OPERANDS: usize = 4;

/// How many entries of a [`Table`] are looked up again. A form seldom recurs after so many others.
const RECENT: usize = 1 << 10;

/// The entries in one of [`Pages`].
const PAGE: usize = 1 << 8;

/// A list of [`Instruction`]s.
///
/// [`Instructions::stream`] and [`Instructions::at`] unpack them one by one. Using the list as a
/// `Vec` unpacks them all and keeps them so, which suits an executor that reads them at each step.
#[derive(Clone, Debug, Default)]
pub struct Instructions {
    packed: Vec<Packed>,
    /// The places that are [`PlaceKind::Listed`].
    places: Vec<Place>,
    /// What the dimensions of its forms count from.
    base: u32,
    /// Set when the whole plan has been packed.
    forms: Arc<OnceLock<Forms>>,
    /// Once this is set, it alone counts.
    unpacked: OnceLock<Vec<Instruction>>,
}

#[derive(Clone, Debug)]
struct Packed {
    node: NodeId,
    /// The node that [`Work::Fused`] names, if that is its work.
    inner: NodeId,
    form: u32,
    /// The number of each place, whose kind is in the form.
    places: [u32; OPERANDS],
}

/// What the number of a place means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum PlaceKind {
    Input,
    Buffer,
    Tile,
    /// A constant, or a place whose own number is too large.
    Listed,
}

/// The forms of a plan and their parts, which are named by their positions.
#[derive(Debug)]
struct Forms {
    instructions: Pages<Form>,
    views: Pages<ViewForm>,
    loop_dims: Pages<Dims>,
    partials: Pages<Option<(usize, Layout)>>,
}

/// An instruction without its nodes and the numbers of its places.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Form {
    /// None for [`Work::Fused`].
    work: Option<Work>,
    places: [PlaceKind; OPERANDS],
    loop_dims: u32,
    partial: u32,
    /// The output's first.
    views: ArrayVec<u32, OPERANDS>,
}

/// A view without its place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct ViewForm {
    start: usize,
    ty: Ty,
    layout: Layout,
    windows: Vec<Window>,
}

/// Adds to the numbers of dimensions, and wraps round.
#[derive(Clone, Copy)]
struct Shift(u32);

impl Shift {
    fn dim(self, dim: DimId) -> DimId {
        DimId::from_index((dim.index() as u32).wrapping_add(self.0) as usize)
    }

    fn dims(self, dims: &Dims) -> Dims {
        dims.iter().map(|&dim| self.dim(dim)).collect()
    }

    fn layout(self, mut layout: Layout) -> Layout {
        for (dim, _) in &mut layout.axes {
            *dim = self.dim(*dim);
        }
        layout
    }

    fn partial(self, partial: Option<(usize, Layout)>) -> Option<(usize, Layout)> {
        partial.map(|(start, layout)| (start, self.layout(layout)))
    }
}

impl Instructions {
    /// A list that is never packed, and so may have any number of arguments.
    pub(crate) fn unpacked(all: Vec<Instruction>) -> Self {
        Self { unpacked: OnceLock::from(all), ..Self::default() }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.unpacked.get().map_or(self.packed.len(), Vec::len)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The instruction at `position`.
    pub fn at(&self, position: usize) -> Cow<'_, Instruction> {
        match self.unpacked.get() {
            Some(all) => Cow::Borrowed(&all[position]),
            None => Cow::Owned(self.unpack(&self.packed[position])),
        }
    }

    /// Each instruction in turn.
    pub fn stream(&self) -> impl Iterator<Item = Cow<'_, Instruction>> {
        (0..self.len()).map(|position| self.at(position))
    }

    fn unpack(&self, packed: &Packed) -> Instruction {
        let forms = self.forms.get().expect("the plan is finished");
        let form = &forms.instructions[packed.form];
        let shift = Shift(self.base);
        let view = |operand: usize| {
            let ViewForm { start, ty, ref layout, ref windows } = forms.views[form.views[operand]];
            let place = self.place(form.places[operand], packed.places[operand] as usize);
            let layout = shift.layout(layout.clone());
            View { place, start, ty, layout, windows: windows.clone() }
        };
        Instruction {
            node: packed.node,
            work: form.work.unwrap_or(Work::Fused(packed.inner)),
            loop_dims: shift.dims(&forms.loop_dims[form.loop_dims]),
            out: view(0),
            partial: shift.partial(forms.partials[form.partial].clone()),
            args: (1..form.views.len()).map(view).collect(),
        }
    }

    fn place(&self, kind: PlaceKind, number: usize) -> Place {
        match kind {
            PlaceKind::Input => Place::Input(InputId::from_index(number)),
            PlaceKind::Buffer => Place::Buffer(number),
            PlaceKind::Tile => Place::Tile(number),
            PlaceKind::Listed => self.places[number],
        }
    }
}

impl std::ops::Deref for Instructions {
    type Target = Vec<Instruction>;

    fn deref(&self) -> &Vec<Instruction> {
        self.unpacked.get_or_init(|| self.packed.iter().map(|own| self.unpack(own)).collect())
    }
}

impl std::ops::DerefMut for Instructions {
    fn deref_mut(&mut self) -> &mut Vec<Instruction> {
        let _: &Vec<Instruction> = self;
        self.unpacked.get_mut().expect("reading it as a `Vec` has unpacked it")
    }
}

impl<'a> IntoIterator for &'a Instructions {
    type Item = &'a Instruction;
    type IntoIter = std::slice::Iter<'a, Instruction>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// Packs the instructions of one plan, and knows the forms that they have had so far.
#[derive(Default)]
pub(crate) struct Packer {
    forms: Table<Form>,
    views: Table<ViewForm>,
    loop_dims: Table<Dims>,
    partials: Table<Option<(usize, Layout)>>,
    finished: Arc<OnceLock<Forms>>,
    /// The bits of each constant in the current list, with its position among the list's places.
    constants: FxHashMap<u64, u32>,
}

impl Packer {
    /// Packs those of a region along `dim`. It makes room at once for the most that there may be.
    pub fn pack(
        &mut self,
        dim: Option<DimId>,
        instructions: impl Iterator<Item = Instruction>,
    ) -> Instructions {
        let base = dim.map_or(0, |dim| dim.index() as u32);
        let mut list =
            Instructions { base, forms: self.finished.clone(), ..Instructions::default() };
        let shift = Shift(base.wrapping_neg());
        list.packed.reserve_exact(instructions.size_hint().1.unwrap_or(0));
        for instruction in instructions {
            let packed = self.pack_one(instruction, shift, &mut list.places);
            list.packed.push(packed);
        }
        list.packed.shrink_to_fit();
        list.places.shrink_to_fit();
        self.constants = FxHashMap::default();
        list
    }

    /// Makes the lists that it has packed readable.
    pub fn finish(self) {
        let forms = Forms {
            instructions: self.forms.entries,
            views: self.views.entries,
            loop_dims: self.loop_dims.entries,
            partials: self.partials.entries,
        };
        self.finished.set(forms).expect("only this sets them");
    }

    fn pack_one(
        &mut self,
        instruction: Instruction,
        shift: Shift,
        listed: &mut Vec<Place>,
    ) -> Packed {
        let Instruction { node, work, loop_dims, out, partial, args } = instruction;
        let mut kinds = [PlaceKind::Tile; OPERANDS];
        let mut places = [0; OPERANDS];
        let mut views = ArrayVec::new();
        for View { place, start, ty, layout, windows } in [out].into_iter().chain(args) {
            (kinds[views.len()], places[views.len()]) = self.number(place, listed);
            let layout = shift.layout(layout);
            views.push(self.views.add(ViewForm { start, ty, layout, windows }));
        }
        let inner = if let Work::Fused(inner) = work { Some(inner) } else { None };
        let work = inner.is_none().then_some(work);
        let loop_dims = self.loop_dims.add(shift.dims(&loop_dims));
        let partial = self.partials.add(shift.partial(partial));
        let form = self.forms.add(Form { work, places: kinds, loop_dims, partial, views });
        Packed { node, inner: inner.unwrap_or(node), form, places }
    }

    fn number(&mut self, place: Place, listed: &mut Vec<Place>) -> (PlaceKind, u32) {
        let mut list = || {
            listed.push(place);
            listed.len() as u32 - 1
        };
        let (kind, number) = match place {
            Place::Input(input) => (PlaceKind::Input, input.index()),
            Place::Buffer(buffer) => (PlaceKind::Buffer, buffer),
            Place::Tile(offset) => (PlaceKind::Tile, offset),
            Place::Const(value) => {
                let at = self.constants.entry(value.to_bits()).or_insert_with(list);
                return (PlaceKind::Listed, *at);
            }
        };
        match u32::try_from(number) {
            Ok(number) => (kind, number),
            Err(_) => (PlaceKind::Listed, list()),
        }
    }
}

/// A list that grows a page at a time, and so has next to no spare room.
#[derive(Debug)]
struct Pages<T>(Vec<Vec<T>>);

impl<T> std::ops::Index<u32> for Pages<T> {
    type Output = T;

    fn index(&self, at: u32) -> &T {
        &self.0[at as usize / PAGE][at as usize % PAGE]
    }
}

impl<T> Pages<T> {
    /// Returns the position of `entry`.
    fn push(&mut self, entry: T) -> u32 {
        if self.0.last().is_none_or(|page| page.len() == PAGE) {
            self.0.push(Vec::new());
        }
        let last = self.0.len() - 1;
        let at = last * PAGE + self.0[last].len();
        self.0[last].push(entry);
        at as u32
    }
}

/// A list that does not repeat its recent entries.
struct Table<T> {
    entries: Pages<T>,
    recent: FxHashMap<T, u32>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { entries: Pages(Vec::new()), recent: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Table<T> {
    /// The position of an entry that equals `value`.
    fn add(&mut self, value: T) -> u32 {
        if self.recent.len() == RECENT {
            self.recent.clear();
        }
        *self.recent.entry(value).or_insert_with_key(|value| self.entries.push(value.clone()))
    }
}
