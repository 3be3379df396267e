//! The instructions of a region, stored in few bytes. A model written in a loop has millions, most
//! of which differ only in their nodes and places. What they have in common, their *form*, is kept
//! once for the whole plan.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use arrayvec::ArrayVec;
use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{Dims, InputId, NodeId, Ty};

use super::instruction::{Instruction, Place, View, Window, Work};
use super::shapes::Layout;

/// The output and at most three arguments.
const OPERANDS: usize = 4;

/// A list of [`Instruction`]s.
///
/// [`Instructions::stream`] and [`Instructions::at`] unpack them one by one. Using the list as a
/// `Vec` unpacks them all and keeps them so, which suits an executor that reads them at each step.
#[derive(Clone, Debug, Default)]
pub struct Instructions {
    packed: Vec<Packed>,
    /// The places that are [`PlaceKind::Listed`].
    places: Vec<Place>,
    /// Once this is set, it alone counts.
    unpacked: OnceLock<Vec<Instruction>>,
}

#[derive(Clone, Debug)]
struct Packed {
    node: NodeId,
    /// The node that [`Work::Fused`] names, if that is its work.
    inner: NodeId,
    form: Arc<Form>,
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

/// An instruction without its nodes and the numbers of its places.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Form {
    /// None for [`Work::Fused`].
    work: Option<Work>,
    places: [PlaceKind; OPERANDS],
    loop_dims: Dims,
    partial: Option<Box<(usize, Layout)>>,
    /// The output's first.
    views: ArrayVec<Arc<ViewForm>, OPERANDS>,
}

/// A view without its place.
#[derive(Debug, PartialEq, Eq, Hash)]
struct ViewForm {
    start: usize,
    ty: Ty,
    layout: Layout,
    windows: Vec<Window>,
}

impl Instructions {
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
        let form = &packed.form;
        let view = |operand: usize| {
            let ViewForm { start, ty, ref layout, ref windows } = *form.views[operand];
            let place = self.place(form.places[operand], packed.places[operand] as usize);
            View { place, start, ty, layout: layout.clone(), windows: windows.clone() }
        };
        Instruction {
            node: packed.node,
            work: form.work.unwrap_or(Work::Fused(packed.inner)),
            loop_dims: form.loop_dims.clone(),
            out: view(0),
            partial: form.partial.as_deref().cloned(),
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
    forms: FxHashSet<Arc<Form>>,
    views: FxHashSet<Arc<ViewForm>>,
    /// The bits of each constant in the current list, with its position among the list's places.
    constants: FxHashMap<u64, u32>,
}

impl Packer {
    /// It makes room at once for the most instructions that there may be.
    pub fn pack(&mut self, instructions: impl Iterator<Item = Instruction>) -> Instructions {
        let mut list = Instructions::default();
        list.packed.reserve_exact(instructions.size_hint().1.unwrap_or(0));
        for instruction in instructions {
            let packed = self.pack_one(instruction, &mut list.places);
            list.packed.push(packed);
        }
        list.packed.shrink_to_fit();
        list.places.shrink_to_fit();
        self.constants = FxHashMap::default();
        list
    }

    fn pack_one(&mut self, instruction: Instruction, listed: &mut Vec<Place>) -> Packed {
        let Instruction { node, work, loop_dims, out, partial, args } = instruction;
        let mut kinds = [PlaceKind::Tile; OPERANDS];
        let mut places = [0; OPERANDS];
        let mut views = ArrayVec::new();
        for View { place, start, ty, layout, windows } in [out].into_iter().chain(args) {
            (kinds[views.len()], places[views.len()]) = self.number(place, listed);
            views.push(intern(&mut self.views, ViewForm { start, ty, layout, windows }));
        }
        let inner = if let Work::Fused(inner) = work { Some(inner) } else { None };
        let work = inner.is_none().then_some(work);
        let form = Form { work, places: kinds, loop_dims, partial: partial.map(Box::new), views };
        Packed { node, inner: inner.unwrap_or(node), form: intern(&mut self.forms, form), places }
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

/// The member of `known` that equals `value`, which is added if there is none.
fn intern<T: Eq + Hash>(known: &mut FxHashSet<Arc<T>>, value: T) -> Arc<T> {
    if let Some(member) = known.get(&value) {
        return member.clone();
    }
    let member = Arc::new(value);
    known.insert(member.clone());
    member
}
