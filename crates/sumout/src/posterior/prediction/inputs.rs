//! Joins the elements of each input from the fitted data and the new ones.
//!
//! ```text
//! fitted y   [1, 2, 3]      length 2
//! future y   [7]
//! joined     [1, 2, 7, -]   and the last is absent
//! ```

use std::collections::BTreeMap;

use sumout_ir::{DimId, Graph, InputId, Sizes, Ty, row_major};
use sumout_model::bind::Elements;
use sumout_model::record::Input;
use sumout_model::{Result, present_in};
use sumout_runtime::Runtime;

use super::axes::Axis;
use crate::posterior::feed::Constant;
use crate::store::filled;

/// Where the rows of a forecast go on from.
pub struct Lengths {
    pub time: DimId,
    /// The dimensions along which they differ.
    pub rows: Vec<DimId>,
    /// One for each row of the joined data.
    pub each: Vec<usize>,
    /// How many steps each row gains.
    pub steps: usize,
}

/// The fitted data and the layout of the joined ones.
pub struct Joiner<'a> {
    pub fitted: &'a Runtime,
    pub axes: &'a BTreeMap<DimId, Axis>,
    pub sizes: &'a Sizes,
    pub lengths: Option<&'a Lengths>,
}

/// Which elements of an input neither the fitted data nor the new ones have.
pub struct Absent {
    pub input: InputId,
    pub flags: Vec<bool>,
    /// The input that the model already reads such flags from, if it does.
    pub holder: Option<InputId>,
}

impl Joiner<'_> {
    fn graph(&self) -> &Graph {
        self.fitted.graph()
    }

    fn axis(&self, dim: DimId) -> &Axis {
        &self.axes[&self.graph().root(dim)]
    }

    /// Gives `runtime` what there is of `input`, of which the new data have the elements `given`. If
    /// the fitted data are themselves a prediction's, `was_absent` may flag their gaps.
    pub fn supply(
        &self,
        runtime: &mut Runtime,
        input: &Input,
        given: Option<&Elements>,
        was_absent: Option<&Constant>,
    ) -> Result<Option<Absent>> {
        let declared = self.graph().input(input.id);
        let order = &declared.order;
        let is_carried = !self.fitted.lacks(input.id)
            && order.iter().chain(&input.range).all(|&dim| self.axis(dim).known > 0);
        let given = given.map(|source| move |at: usize| self.renumbered(input, source(at)));
        let covers_all = order.iter().all(|&dim| self.axis(dim).is_all_given());
        match &given {
            Some(given) if covers_all && was_absent.is_none() => {
                runtime.supply(input.id, given);
                return Ok(None);
            }
            None if !is_carried && input.constant.is_none() => return Ok(None),
            _ => {}
        }

        let count = self.sizes.count(order);
        let blank = if self.graph()[declared.node].ty == Ty::Float { f64::NAN } else { 0.0 };
        let mut elements = filled(blank, count)?;
        let mut flags = filled(true, count)?;
        let mut put = |place: usize, element: f64| {
            elements[place] = element;
            flags[place] = false;
        };
        if is_carried {
            let mut at = 0;
            self.fitted.visit(input.id, |element| {
                let is_there = was_absent.is_none_or(|flags| (flags.element)(at) == 0.0);
                if let Some(place) = self.place_of_fitted(order, at).filter(|_| is_there) {
                    put(place, element);
                }
                at += 1;
            });
        }
        if let Some(given) = &given {
            for at in 0..self.count_of_given(order) {
                put(self.place_of_given(order, at), given(at));
            }
        }
        runtime.supply(input.id, &|at| elements[at]);
        // An element that is absent is rightly not present.
        let is_partial = flags.contains(&true) && present_in(&declared.name).is_none();
        let holder = was_absent.map(|flags| flags.input);
        Ok((is_partial || holder.is_some()).then_some(Absent { input: input.id, flags, holder }))
    }

    /// Whether the elements `given` for `input` replace fitted ones with other numbers.
    pub fn overwrites(&self, input: &Input, given: &Elements) -> Result<bool> {
        let order = &self.graph().input(input.id).order;
        let is_new = |&dim: &DimId| self.axis(dim).known == 0 || self.axis(dim).is_appended();
        if self.fitted.lacks(input.id) || order.iter().any(is_new) {
            return Ok(false);
        }
        let mut joined = filled(None, self.sizes.count(order))?;
        for at in 0..self.count_of_given(order) {
            joined[self.place_of_given(order, at)] = Some(self.renumbered(input, given(at)) as f32);
        }
        let mut differs = false;
        let mut at = 0;
        self.fitted.visit(input.id, |element| {
            let new = self.place_of_fitted(order, at).and_then(|place| joined[place]);
            differs |= new.is_some_and(|new| new.total_cmp(&(element as f32)).is_ne());
            at += 1;
        });
        Ok(differs)
    }

    /// An `element` of the new `input`, which as an index points into the joined data.
    fn renumbered(&self, input: &Input, element: f64) -> f64 {
        input.range.map_or(element, |range| self.axis(range).position_of(element as usize) as f64)
    }

    fn count_of_given(&self, order: &[DimId]) -> usize {
        order.iter().map(|&dim| self.axis(dim).given.len()).product()
    }

    /// The element of the joined data at `position` along each dimension of `order`.
    fn place(&self, order: &[DimId], position: impl Fn(DimId) -> usize) -> usize {
        order.iter().fold(0, |place, &dim| place * self.sizes[dim] + position(dim))
    }

    /// The lengths, if an input over `order` has rows that differ in them.
    fn lengths_of(&self, order: &[DimId]) -> Option<&Lengths> {
        self.lengths.filter(|own| own.rows.iter().chain([&own.time]).all(|dim| order.contains(dim)))
    }

    /// Where element `at` of the fitted input goes, unless it is padding.
    fn place_of_fitted(&self, order: &[DimId], at: usize) -> Option<usize> {
        let sizes = self.fitted.sizes();
        let position = |dim: DimId| at / row_major(order, sizes, dim) % sizes[dim];
        let is_padding =
            |own: &Lengths| position(own.time) >= own.each[self.place(&own.rows, position)];
        (!self.lengths_of(order).is_some_and(is_padding)).then(|| self.place(order, position))
    }

    /// Where element `at` of the new input goes.
    fn place_of_given(&self, order: &[DimId], at: usize) -> usize {
        let own_position = |dim: DimId| {
            let inner = order.iter().skip_while(|&&own| own != dim).skip(1);
            let stride: usize = inner.map(|&own| self.axis(own).given.len()).product();
            at / stride % self.axis(dim).given.len()
        };
        let position = |dim: DimId| self.axis(dim).given.at(own_position(dim));
        self.place(order, |dim| match self.lengths_of(order) {
            Some(own) if dim == own.time => {
                own.each[self.place(&own.rows, position)] + own_position(dim)
            }
            _ => position(dim),
        })
    }
}
