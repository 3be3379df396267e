//! A description with numbers for every element: fitted, of new rows, and of later steps.

use std::collections::BTreeMap;

use rand::prelude::*;

use crate::description::{Description, Family, Level, Link, Site};

/// The fitted groups. One more is unseen.
pub const GROUPS: usize = 3;
pub const FITTED_ROWS: usize = 3;
pub const NEW_ROWS: usize = 2;
pub const STEPS_AHEAD: usize = 2;

/// One element of a site. In this order, parents come before their readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Element {
    pub level: Level,
    /// Its group or its row.
    pub unit: usize,
    pub step: usize,
    pub site: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub input: f64,
    /// The observation, which is NaN if it is missing, or the centre of the guide.
    pub value: f64,
    pub is_masked: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub group: usize,
    pub length: usize,
    pub weight: f64,
}

/// The elements that data or results cover.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    Fitted,
    NewRows,
    LaterSteps,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Masking {
    None,
    Present,
    Flags,
}

#[derive(Clone)]
pub struct Case {
    pub description: Description,
    /// The fitted rows, then the new ones.
    pub rows: Vec<Row>,
    pub cells: BTreeMap<Element, Cell>,
}

impl Case {
    pub fn new(description: &Description) -> Self {
        let rng = &mut StdRng::seed_from_u64(!description.seed);
        let rows = (0..FITTED_ROWS + NEW_ROWS).map(|row| {
            let is_new = row >= FITTED_ROWS;
            let length = rng.random_range(1..=3);
            Row {
                group: rng.random_range(0..GROUPS + usize::from(is_new)),
                length: if description.is_ragged { length } else { 3 - usize::from(is_new) },
                weight: [0.5, 2.0, 3.0][rng.random_range(0..3)],
            }
        });
        let rows = rows.collect();
        let mut case = Self { description: description.clone(), rows, cells: BTreeMap::new() };
        for element in case.elements() {
            let cell = case.random_cell(element);
            case.cells.insert(element, cell);
        }
        case
    }

    /// The same masks and guide, with other inputs and observations.
    pub fn with_other_numbers(&self) -> Self {
        let mut other = self.clone();
        for (element, cell) in &mut other.cells {
            let site = self.site(element.site);
            cell.input = 0.5 - cell.input;
            if site.is_observed {
                cell.value =
                    site.family.values().map_or(0.5, |count| count as f64 - 1.0) - cell.value;
            }
        }
        other
    }

    pub fn site(&self, id: usize) -> &Site {
        &self.description.sites[&id]
    }

    fn elements(&self) -> Vec<Element> {
        let mut elements = Vec::new();
        for &site in self.description.sites.keys() {
            for extent in [Extent::Fitted, Extent::NewRows, Extent::LaterSteps] {
                elements.extend(self.grid(site, extent).into_iter().flatten());
            }
        }
        elements.sort();
        elements.dedup();
        elements
    }

    fn random_cell(&self, element: Element) -> Cell {
        // A seed for each element keeps its numbers while the model is shrunk.
        let place = element.site * 100 + element.unit * 10 + element.step;
        let rng = &mut StdRng::seed_from_u64(self.description.seed * 10_000 + place as u64);
        let site = self.site(element.site);
        let input = f64::from(rng.random_range(-15..=15)) / 10.0;
        let value = match site.family.values() {
            Some(count) => rng.random_range(0..count) as f64,
            None => f64::from(rng.random_range(-20..=20)) / 10.0,
        };
        if site.has_gaps && rng.random_bool(0.3) {
            let is_missing = site.is_observed && rng.random_bool(0.85);
            return Cell {
                input,
                value: if is_missing { f64::NAN } else { value },
                is_masked: true,
            };
        }
        // A fit has no density for what reads a gap, so that is masked too.
        let is_masked = self.parents(element).iter().any(|&(parent, _)| self.is_gap(parent));
        Cell { input, value, is_masked }
    }

    fn is_gap(&self, element: Element) -> bool {
        let cell = self.cells[&element];
        if self.site(element.site).is_observed { cell.value.is_nan() } else { cell.is_masked }
    }

    /// The elements that this one reads, with their coefficients.
    pub fn parents(&self, element: Element) -> Vec<(Element, f64)> {
        let terms = self.site(element.site).terms.iter();
        let parents = terms.filter_map(|term| {
            let level = self.site(term.parent).level;
            let unit = match level {
                Level::Global => 0,
                Level::Group if element.level > Level::Group => self.rows[element.unit].group,
                _ => element.unit,
            };
            let step = match term.link {
                Link::Direct if level == Level::Step => element.step,
                Link::Direct => 0,
                Link::CarriedLag | Link::SlicedLag => element.step.checked_sub(1)?,
            };
            Some((Element { level, unit, step, site: term.parent }, term.coefficient))
        });
        parents.collect()
    }

    /// The simplest mask that a site needs.
    pub fn masking(&self, site: usize) -> Masking {
        let cells = self.cells.iter().filter(|(at, cell)| at.site == site && cell.is_masked);
        let values: Vec<f64> = cells.map(|(_, cell)| cell.value).collect();
        if values.is_empty() || self.site(site).family == Family::Deterministic {
            Masking::None
        } else if values.iter().all(|value| value.is_nan()) {
            Masking::Present
        } else {
            Masking::Flags
        }
    }

    pub fn is_fitted(&self, element: Element) -> bool {
        match element.level {
            Level::Global => true,
            Level::Group => element.unit < GROUPS,
            Level::Row | Level::Step => {
                element.unit < FITTED_ROWS && element.step < self.rows[element.unit].length
            }
        }
    }

    pub fn rows_of(&self, extent: Extent) -> std::ops::Range<usize> {
        match extent {
            Extent::NewRows => FITTED_ROWS..FITTED_ROWS + NEW_ROWS,
            Extent::Fitted | Extent::LaterSteps => 0..FITTED_ROWS,
        }
    }

    /// The size of the dimension `time`.
    pub fn steps_of(&self, extent: Extent) -> usize {
        match extent {
            Extent::LaterSteps => STEPS_AHEAD,
            _ => self.rows[self.rows_of(extent)].iter().map(|row| row.length).max().unwrap(),
        }
    }

    /// A site's elements as a result lists them. Padding is `None`.
    pub fn grid(&self, site: usize, extent: Extent) -> Vec<Option<Element>> {
        let level = self.site(site).level;
        let units = match level {
            Level::Global => 0..1,
            Level::Group => 0..GROUPS + usize::from(extent == Extent::NewRows),
            Level::Row | Level::Step => self.rows_of(extent),
        };
        let steps = if level == Level::Step { self.steps_of(extent) } else { 1 };
        let places = units.flat_map(|unit| (0..steps).map(move |step| (unit, step)));
        let elements = places.map(|(unit, step)| {
            let element = Element { level, unit, step, site };
            match (level, extent) {
                (Level::Step, Extent::LaterSteps) => {
                    Some(Element { step: self.rows[unit].length + step, ..element })
                }
                (Level::Step, _) => (step < self.rows[unit].length).then_some(element),
                _ => Some(element),
            }
        });
        elements.collect()
    }
}

/// The model and its numbers, for the report of a failure. A masked number is in brackets.
impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        writeln!(f, "  {:?}", Description { sites: BTreeMap::new(), ..self.description.clone() })?;
        let rows: Vec<_> = self.rows.iter().map(|row| (row.group, row.length)).collect();
        writeln!(f, "  groups and lengths: {rows:?}")?;
        for (&id, site) in &self.description.sites {
            write!(f, "  site{id}: {site:?}\n    ")?;
            for (at, cell) in self.cells.iter().filter(|(at, _)| at.site == id) {
                let separator = if at.step == 0 { " | " } else { " " };
                match cell.is_masked {
                    true => write!(f, "{separator}({})", cell.value)?,
                    false => write!(f, "{separator}{}", cell.value)?,
                }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
