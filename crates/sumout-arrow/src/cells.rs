//! One leaf of one record batch, read where Arrow holds it.
//!
//! ```text
//! rows     [1, 2, 3]  null  [4]          with width 3
//! padded   1 2 3   NaN NaN NaN   4 NaN NaN
//! ```

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::DataType;

use crate::leaves::{Kind, Leaf, Step};
use crate::scalars::{self, Coder, Number};

/// Where the items of each list of an array lie among all its items. A null has none.
struct Spans {
    /// One more than there are lists, from 0.
    ends: Vec<usize>,
    nulls: Option<NullBuffer>,
}

impl Spans {
    /// Those of `lists`, with the items that they cover.
    fn open(lists: &ArrayRef, nulls: Option<NullBuffer>) -> (Self, ArrayRef) {
        fn all<T: ArrowNativeType>(offsets: &[T]) -> Vec<usize> {
            offsets.iter().map(|offset| offset.as_usize()).collect()
        }
        let (mut ends, items): (Vec<usize>, ArrayRef) = match lists.data_type() {
            DataType::List(_) => {
                (all(lists.as_list::<i32>().offsets()), lists.as_list::<i32>().values().clone())
            }
            DataType::LargeList(_) => {
                (all(lists.as_list::<i64>().offsets()), lists.as_list::<i64>().values().clone())
            }
            DataType::Map(..) => {
                (all(lists.as_map().offsets()), Arc::new(lists.as_map().entries().clone()))
            }
            _ => {
                let fixed = lists.as_fixed_size_list();
                let size: usize = fixed.value_length() as usize;
                ((0..=lists.len()).map(|at| at * size).collect(), fixed.values().clone())
            }
        };
        let first: usize = ends[0];
        ends.iter_mut().for_each(|end| *end -= first);
        let items: ArrayRef = items.slice(first, ends[lists.len()]);
        (Self { ends, nulls }, items)
    }

    fn of(&self, list: usize) -> Range<usize> {
        let is_null: bool = self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(list));
        self.ends[list]..self.ends[list + usize::from(!is_null)]
    }

    fn lengths(&self) -> impl Iterator<Item = usize> {
        (0..self.ends.len() - 1).map(|list| self.of(list).len())
    }

    /// Where items lie beneath a null list, so that no label is taken from there.
    fn hidden(&self) -> Option<NullBuffer> {
        let nulls: &NullBuffer = self.nulls.as_ref()?;
        let each = |(list, ends): (usize, &[usize])| {
            std::iter::repeat_n(nulls.is_valid(list), ends[1] - ends[0])
        };
        Some(self.ends.windows(2).enumerate().flat_map(each).collect())
    }
}

pub struct Cells {
    pub rows: usize,
    /// The lists that its elements are in, outermost first.
    lists: Vec<Spans>,
    number: Number,
    /// The column of each element, if those are the entries of a sparse matrix.
    keys: Option<Number>,
}

/// The nulls of `array`, with those of what it is in.
fn with_nulls(array: &ArrayRef, outer: Option<NullBuffer>) -> Option<NullBuffer> {
    NullBuffer::union(outer.as_ref(), array.logical_nulls().as_ref())
}

fn elements(array: &ArrayRef, outer: Option<NullBuffer>, code: Option<Coder>) -> Number {
    let nulls: Option<NullBuffer> = with_nulls(array, outer);
    match code {
        Some(code) => scalars::codes(array, nulls, code),
        None => scalars::numbers(array, nulls),
    }
}

impl Cells {
    /// Those of `leaf` in its `column`. With a `code`, its elements or its keys are labels.
    pub fn open(leaf: &Leaf, column: &ArrayRef, code: Option<Coder>) -> Self {
        let mut lists: Vec<Spans> = Vec::new();
        let mut array: ArrayRef = column.clone();
        let mut outer: Option<NullBuffer> = None;
        let last =
            matches!(leaf.kind, Kind::Length | Kind::Entries { .. }).then_some(Step::Items(None));
        for step in leaf.path.iter().copied().chain(last) {
            outer = with_nulls(&array, outer);
            array = match step {
                Step::Field(at) => array.as_struct().column(at).clone(),
                Step::Items(_) => {
                    let (spans, items) = Spans::open(&array, outer);
                    outer = spans.hidden();
                    lists.push(spans);
                    items
                }
            };
        }
        let (number, keys): (Number, Option<Number>) = match leaf.kind {
            Kind::Length => {
                let spans: Spans = lists.remove(0);
                (Box::new(move |row| spans.of(row).len() as f64), None)
            }
            Kind::Entries { .. } => {
                outer = with_nulls(&array, outer);
                let [keys, values] = [0, 1].map(|at| array.as_struct().column(at));
                (elements(values, outer.clone(), None), Some(elements(keys, outer, code)))
            }
            _ => (elements(&array, outer, code), None),
        };
        Self { rows: column.len(), lists, number, keys }
    }

    /// So many `rows` of one `number`.
    pub fn constant(rows: usize, number: f64) -> Self {
        Self { rows, lists: Vec::new(), number: Box::new(move |_| number), keys: None }
    }

    /// The longest list at each depth.
    pub fn widths(&self) -> impl Iterator<Item = usize> {
        self.lists.iter().map(|spans| spans.lengths().max().unwrap_or(0))
    }

    /// The key and the value of each entry of a sparse `row`.
    pub fn entries(&self, row: usize) -> impl ExactSizeIterator<Item = [f64; 2]> {
        let span: Range<usize> = self.keys.as_ref().map_or(0..0, |_| self.lists[0].of(row));
        span.map(|at| [self.keys.as_ref().map_or(f64::NAN, |keys| keys.at(at)), self.number.at(at)])
    }

    /// Element `at` of `row`, which is padded to these `widths`.
    pub fn element(&self, row: usize, widths: &[usize], mut at: usize) -> f64 {
        let mut place: usize = row;
        for (depth, spans) in self.lists.iter().enumerate() {
            let inner: usize = widths[depth + 1..].iter().product();
            let Some(item) = spans.of(place).nth(at / inner) else { return f64::NAN };
            place = item;
            at %= inner;
        }
        self.number.at(place)
    }

    /// Appends these `rows` to `out`, padded to these `widths`.
    pub fn pad(&self, rows: Range<usize>, widths: &[usize], out: &mut Vec<f64>) {
        self.pad_within(&self.lists, rows, widths, out);
    }

    fn pad_within(
        &self,
        lists: &[Spans],
        places: Range<usize>,
        widths: &[usize],
        out: &mut Vec<f64>,
    ) {
        let width: usize = widths.iter().product();
        let Some((spans, inner)) = lists.split_first() else {
            // A column of nulls may have fewer lists than those of other files.
            return match widths {
                [] => self.number.append(places, out),
                _ => out.resize(out.len() + places.len() * width, f64::NAN),
            };
        };
        for place in places {
            let end: usize = out.len() + width;
            self.pad_within(inner, spans.of(place), &widths[1..], out);
            out.resize(end, f64::NAN);
        }
    }
}
