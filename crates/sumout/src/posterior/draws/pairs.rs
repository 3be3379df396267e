//! Each two numbers of the draws against each other.

use std::path::Path;

use sumout_model::{ErrorKind, Result, new_error};

use super::access::Draws;
use crate::pictures::{Curve, Panel, Style, write};
use crate::store::Store;

const MOST_NUMBERS: usize = 8;
/// The most dots of each colour in a panel.
const MOST_DOTS: usize = 1000;
/// The height of all the panels, and the least of one.
const HEIGHT: u32 = 800;
const LEAST_HEIGHT: u32 = 260;

/// One number of series `at`, in the draws of all chains.
fn all_draws(store: &Store, at: usize, element: usize) -> Result<Vec<f64>> {
    let mut values: Vec<f64> = Vec::new();
    for chain in 0..store.chains() {
        store.read(at, chain, 0..store.per_chain(), element..element + 1, &mut values)?;
    }
    Ok(values)
}

fn thinned(draws: Vec<usize>) -> Vec<usize> {
    draws.iter().copied().step_by(draws.len().div_ceil(MOST_DOTS).max(1)).collect()
}

impl Draws {
    /// Writes an SVG with a panel for each two of the numbers of `names`, of which there may be 2 to 8.
    /// A name is a site's, or one row's of a summary, such as `effect[north]`. Draws that diverged are
    /// orange. It needs the feature `plots`.
    pub fn plot_pairs<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        path: impl AsRef<Path>,
    ) -> Result<()> {
        let store: &Store = self.store();
        store.check_not_empty()?;
        let numbers: Vec<(String, Vec<f64>)> = numbers_called(store, names)?;
        let diverged: Vec<f64> = match store.find_statistic("diverging") {
            Ok(at) => all_draws(store, at, 0)?,
            Err(_) => vec![0.0; store.total()],
        };
        let (marked, plain): (Vec<usize>, Vec<usize>) =
            (0..store.total()).partition(|&at| diverged[at] != 0.0);
        let legend: String =
            if marked.is_empty() { String::new() } else { format!("{} diverged", marked.len()) };
        let [plain, marked] = [plain, marked].map(thinned);

        let side: usize = numbers.len() - 1;
        let panel = |(row, column): (usize, usize)| {
            if column > row {
                return Panel::default();
            }
            let [(x_title, xs), (y_title, ys)] = [&numbers[column], &numbers[row + 1]];
            let dots = |style: Style, name: &str, draws: &[usize]| {
                Curve::styled(style, name, draws.iter().map(|&at| (xs[at], ys[at])))
            };
            let name: &str = if row == 0 { &legend } else { "" };
            let curves: Vec<Curve> =
                vec![dots(Style::Cloud, "", &plain), dots(Style::Marks, name, &marked)];
            Panel { x_title: x_title.clone(), y_title: y_title.clone(), curves, ..Panel::default() }
        };
        let panels: Vec<Panel> = (0..side * side).map(|at| panel((at / side, at % side))).collect();
        write(path.as_ref(), &panels, side, (HEIGHT / side as u32).max(LEAST_HEIGHT))
    }
}

/// Each number of `names`, with its own name and its draws.
fn numbers_called<'a>(
    store: &Store,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<(String, Vec<f64>)>> {
    let mut chosen: Vec<(usize, usize)> = Vec::new();
    for name in names {
        let site: &str = if store.find_value(name).is_ok() {
            name
        } else {
            name.split('[').next().unwrap_or(name)
        };
        let at: usize = store.find_value(site)?;
        let is_chosen = |&element: &usize| site == name || store.element_name(at, element) == name;
        let before: usize = chosen.len();
        let elements = (0..store.series()[at].count()).filter(is_chosen).take(MOST_NUMBERS + 1);
        chosen.extend(elements.map(|element| (at, element)));
        if chosen.len() == before {
            let message: &str = "the draws have no such number; name it as their summary does";
            return new_error(ErrorKind::UnknownName, message).site(name).fail();
        }
    }
    if !(2..=MOST_NUMBERS).contains(&chosen.len()) {
        let message: String = format!(
            "a picture of pairs takes 2 to {MOST_NUMBERS} numbers; choose single ones by name, as in `effect[north]`"
        );
        return new_error(ErrorKind::InvalidSetting, message).fail();
    }
    let read =
        |(at, element)| Ok((store.element_name(at, element), all_draws(store, at, element)?));
    chosen.into_iter().map(read).collect()
}
