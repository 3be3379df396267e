//! A case's numbers as the engine takes them.

use sumout::prelude::*;

use crate::case::{Case, Cell, Extent, GROUPS, Masking};
use crate::description::{Family, Level, input_name, mask_name, site_name};

/// Which data to make.
#[derive(Clone, Copy)]
pub struct Selection {
    pub extent: Extent,
    pub has_observations: bool,
    /// How many times the groups and their rows are repeated.
    pub copies: usize,
}

impl Selection {
    pub const FITTED: Self = Self { extent: Extent::Fitted, has_observations: true, copies: 1 };

    pub fn data(self, case: &Case) -> Data<'static> {
        let mut data = self.structure(case);
        for (&id, site) in &case.description.sites {
            if self.column(case, id, 0.0, |_| 0.0).is_empty() {
                continue;
            }
            if site.slope.is_some() {
                data = data.with(&input_name(id), self.column(case, id, f64::NAN, |c| c.input));
            }
            let is_left_out = site.is_observed && !self.has_observations;
            if site.is_observed && !is_left_out {
                // An index must be one even where it is padding.
                let padding = if site.family == Family::Categorical { 0.0 } else { f64::NAN };
                data = data.with(&site_name(id), self.column(case, id, padding, |c| c.value));
            }
            let needs_mask = self.extent == Extent::Fitted || !is_left_out;
            if case.masking(id) == Masking::Flags && needs_mask {
                let flags = self.column(case, id, 0.0, |cell| f64::from(!cell.is_masked));
                data = data.with(&mask_name(id), flags);
            }
        }
        data
    }

    /// One number for each element of a site. New data leave out what the fit has.
    pub fn column(self, case: &Case, id: usize, padding: f64, of: fn(&Cell) -> f64) -> Vec<f64> {
        let mut grid = case.grid(id, self.extent);
        if self.extent != Extent::Fitted {
            grid.retain(|element| !element.is_some_and(|element| case.is_fitted(element)));
        }
        let numbers = grid.iter().map(|element| element.map_or(padding, |at| of(&case.cells[&at])));
        let copies = if case.site(id).level == Level::Global { 1 } else { self.copies };
        numbers.collect::<Vec<_>>().repeat(copies)
    }

    /// The sizes, and each row's group, length and weight.
    fn structure(self, case: &Case) -> Data<'static> {
        let description = &case.description;
        if self.extent == Extent::LaterSteps {
            return Data::new();
        }
        let rows = &case.rows[case.rows_of(self.extent)];
        let repeated = rows.repeat(self.copies);
        let mut data = Data::new().size("rows", repeated.len());
        if description.has_level(Level::Group) {
            let label = |group: usize| format!("group{group}");
            let groups = repeated.iter().enumerate();
            let groups = groups.map(|(at, row)| label(row.group + at / rows.len() * GROUPS));
            let listed = match self.extent {
                Extent::NewRows => GROUPS..GROUPS + 1,
                _ => 0..GROUPS * self.copies,
            };
            data =
                data.with("group", Column::of_labels(groups)).labels("groups", listed.map(label));
        }
        if description.has_level(Level::Step) {
            data = data.size("time", case.steps_of(self.extent));
            if description.is_ragged {
                data = data.with("lengths", Vec::from_iter(repeated.iter().map(|row| row.length)));
            }
        }
        if description.has_weights {
            data = data.with("weights", Vec::from_iter(repeated.iter().map(|row| row.weight)));
        }
        data
    }
}
