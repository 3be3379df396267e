//! The outputs of a plan, stored in few bytes. A model written in a loop has several for each
//! parameter, and neighbours mostly differ only in their places.

use std::sync::OnceLock;

use super::instruction::{Place, View};

/// A list of [`View`]s.
///
/// As with [`Instructions`](super::Instructions), [`Outputs::stream`] unpacks them one by one, and
/// using the list as a `Vec` unpacks them all for good.
#[derive(Clone, Debug, Default)]
pub struct Outputs {
    places: Vec<Place>,
    /// The first view of each stretch that differs only in its places, and the stretch's length.
    stretches: Vec<(View, usize)>,
    /// Once this is set, it alone counts.
    unpacked: OnceLock<Vec<View>>,
}

impl Outputs {
    pub(crate) fn new(views: impl ExactSizeIterator<Item = View>) -> Self {
        let mut places = Vec::with_capacity(views.len());
        let mut stretches: Vec<(View, usize)> = Vec::new();
        for view in views {
            places.push(view.place);
            match stretches.last_mut() {
                Some((first, len)) if differ_only_in_place(first, &view) => *len += 1,
                _ => stretches.push((view, 1)),
            }
        }
        stretches.shrink_to_fit();
        Self { places, stretches, unpacked: OnceLock::new() }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.unpacked.get().map_or(self.places.len(), Vec::len)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each view in turn.
    pub fn stream(&self) -> Box<dyn Iterator<Item = View> + '_> {
        match self.unpacked.get() {
            Some(all) => Box::new(all.iter().cloned()),
            None => Box::new(self.unpack()),
        }
    }

    fn unpack(&self) -> impl Iterator<Item = View> {
        let forms = self.stretches.iter().flat_map(|(first, len)| std::iter::repeat_n(first, *len));
        forms.zip(&self.places).map(|(form, &place)| View { place, ..form.clone() })
    }
}

fn differ_only_in_place(a: &View, b: &View) -> bool {
    let View { place: _, start, ty, layout, windows } = a;
    *start == b.start && *ty == b.ty && *layout == b.layout && *windows == b.windows
}

impl std::ops::Deref for Outputs {
    type Target = Vec<View>;

    fn deref(&self) -> &Vec<View> {
        self.unpacked.get_or_init(|| self.unpack().collect())
    }
}

impl std::ops::DerefMut for Outputs {
    fn deref_mut(&mut self) -> &mut Vec<View> {
        let _: &Vec<View> = self;
        self.unpacked.get_mut().expect("reading it as a `Vec` has unpacked it")
    }
}
