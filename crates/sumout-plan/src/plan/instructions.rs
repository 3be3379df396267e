//! The instructions of a region, stored in few bytes. A model written in a loop has millions, most
//! of which differ only in their nodes and places. What they have in common, their *form*, is kept
//! once for the whole plan.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use arrayvec::ArrayVec;
use rustc_hash::FxHashSet;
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
    /// The places that [`ShortPlace::Listed`] refers to.
    places: Vec<Place>,
    /// Once this is set, it alone counts.
    unpacked: OnceLock<Vec<Instruction>>,
}

#[derive(Clone, Debug)]
struct Packed {
    node: NodeId,
    work: Work,
    form: Arc<Form>,
    places: [ShortPlace; OPERANDS],
}

/// A [`Place`] in half the bytes.
#[derive(Clone, Copy, Debug)]
enum ShortPlace {
    Input(InputId),
    Buffer(u32),
    Tile(u32),
    /// A constant, or a place whose number is too large.
    Listed(u32),
}

/// An instruction without its node, its work and its places.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Form {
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
            let place = self.lengthen(packed.places[operand]);
            View { place, start, ty, layout: layout.clone(), windows: windows.clone() }
        };
        Instruction {
            node: packed.node,
            work: packed.work,
            loop_dims: form.loop_dims.clone(),
            out: view(0),
            partial: form.partial.as_deref().cloned(),
            args: (1..form.views.len()).map(view).collect(),
        }
    }

    fn lengthen(&self, place: ShortPlace) -> Place {
        match place {
            ShortPlace::Input(input) => Place::Input(input),
            ShortPlace::Buffer(buffer) => Place::Buffer(buffer as usize),
            ShortPlace::Tile(offset) => Place::Tile(offset as usize),
            ShortPlace::Listed(at) => self.places[at as usize],
        }
    }

    fn shorten(&mut self, place: Place) -> ShortPlace {
        let short = match place {
            Place::Input(input) => Some(ShortPlace::Input(input)),
            Place::Buffer(buffer) => buffer.try_into().ok().map(ShortPlace::Buffer),
            Place::Tile(offset) => offset.try_into().ok().map(ShortPlace::Tile),
            Place::Const(_) => None,
        };
        short.unwrap_or_else(|| {
            self.places.push(place);
            ShortPlace::Listed(self.places.len() as u32 - 1)
        })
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
}

impl Packer {
    /// It makes room at once for the most instructions that there may be.
    pub fn pack(&mut self, instructions: impl Iterator<Item = Instruction>) -> Instructions {
        let mut list = Instructions::default();
        list.packed.reserve_exact(instructions.size_hint().1.unwrap_or(0));
        for Instruction { node, work, loop_dims, out, partial, args } in instructions {
            let mut places = [ShortPlace::Tile(0); OPERANDS];
            let mut views = ArrayVec::new();
            for View { place, start, ty, layout, windows } in [out].into_iter().chain(args) {
                places[views.len()] = list.shorten(place);
                views.push(intern(&mut self.views, ViewForm { start, ty, layout, windows }));
            }
            let form = Form { loop_dims, partial: partial.map(Box::new), views };
            list.packed.push(Packed { node, work, form: intern(&mut self.forms, form), places });
        }
        list.packed.shrink_to_fit();
        list.places.shrink_to_fit();
        list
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
