//! Densities beside traces.

use std::path::Path;

use sumout_model::{ErrorKind, Result, new_error};

use super::access::Draws;
use crate::pictures::{Curve, Panel, density_curve, write};
use crate::store::Store;

const MOST_ROWS: usize = 64;
const LONGEST_TRACE: usize = 500;

/// The two panels of one number of series `at`.
fn panels_of(store: &Store, at: usize, element: usize) -> Result<[Panel; 2]> {
    let title = store.element_name(at, element);
    let mut densities = Panel { title: title.clone(), ..Panel::default() };
    let mut traces = Panel { title, x_title: "draw".into(), ..Panel::default() };
    let stride = store.per_chain().div_ceil(LONGEST_TRACE);
    for chain in 0..store.chains() {
        let mut values = Vec::new();
        store.read(at, chain, 0..store.per_chain(), element..element + 1, &mut values)?;
        let thinned = values.iter().enumerate().step_by(stride);
        traces.curves.push(Curve::line("", thinned.map(|(draw, &value)| (draw as f64, value))));
        densities.curves.push(density_curve(values));
    }
    Ok([densities, traces])
}

impl Draws {
    /// Writes an SVG with a row for each number of `names`, at most 64: each chain's density beside
    /// its trace. It needs the feature `plots`.
    pub fn plot<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        path: impl AsRef<Path>,
    ) -> Result<()> {
        let store = self.store();
        store.check_not_empty()?;
        let mut panels = Vec::new();
        for name in names {
            let at = store.find_value(name)?;
            let count = store.series()[at].count();
            if count > MOST_ROWS - panels.len() / 2 {
                let message = format!(
                    "with its {count} numbers, the picture would have more than {MOST_ROWS} rows; \
                     plot fewer sites, or a deterministic slice of this one"
                );
                return new_error(ErrorKind::TooLarge, message).site(name).fail();
            }
            for element in 0..count {
                panels.extend(panels_of(store, at, element)?);
            }
        }
        write(path.as_ref(), &panels, 2, 230)
    }
}
