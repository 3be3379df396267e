//! Replaces the rows of each group by a few equations, whose numbers are sums of the data alone. A
//! plan computes those once. They are taken about least-squares fits, since Σ y² - (Σ x y)² / Σ x²
//! would cancel.
//!
//! ```text
//! before   Σ_rows (y - x b)²
//! after    Σ x² (c - b)²  +  Σ (y - x c)²,   where c = Σ x y / Σ x²
//! ```

use sumout_ir::{Binary, Dims, Graph, NodeId, Unary};

use super::equation::{Equation, kept, log_normaliser, over_pivot, over_square};
use super::factoring::{Factoring, MOST_PRODUCTS, Product};
use super::parts::{Column, Form, add_to, map_form};
use super::place::{Lifting, Place, Places};
use super::reading::Reading;

/// With fewer rows to a group, the sums are no shorter than the rows.
const FEWEST_ROWS: f64 = 2.0;

/// A reading, at the level of its groups.
pub struct Summary {
    pub equations: Vec<Equation>,
    pub normaliser: NodeId,
}

/// Some data of each row, and the function of each group's unknowns that they multiply.
struct Regressor {
    data: NodeId,
    multiplier: Form,
}

/// The summary of `reading`, whose residual is `form`, by the elements of `unit`. There is none
/// unless its scale and its coefficients are the rows' data times values for the groups.
pub fn summarise(
    graph: &mut Graph,
    reading: &Reading,
    form: &Form,
    places: &Places,
    unit: usize,
) -> Option<Summary> {
    let place: &Place = &places[&unit];
    let plates: Dims = place.plates();
    let rows_each: Option<f64> = rows_each(graph, &reading.dims, &plates);
    let of_data: [NodeId; 3] = [reading.mask, reading.count, reading.emphasis];
    let fixed = graph.fixed_by_data(&of_data);
    let has_vectors: bool = form.values().any(|&node| !graph[node].dims.within(&reading.dims));
    if place.is_identity(graph, &reading.dims)
        || rows_each.is_some_and(|rows| rows < FEWEST_ROWS)
        || has_vectors
        || !graph.always(reading.is_meant)
        || of_data.iter().any(|node| !fixed[node])
    {
        return None;
    }

    let mut factoring = Factoring::new(Lifting::new(graph, place));
    let scale: Product = factoring.product(graph, reading.scale)?;
    let regressors: Vec<Regressor> = regressors(graph, &mut factoring, form, rows_each)?;
    // Rows that need no lookup cost no more than the equations that would replace them.
    if place.shared(graph) == plates && rows_each.is_some_and(|rows| rows < regressors.len() as f64)
    {
        return None;
    }
    let mut lifted = Places::new();
    for (&other, own) in places {
        lifted.insert(other, factoring.lifting.lift_place(graph, own).ok()?);
    }
    let rows = Rows { place, dims: &reading.dims };
    let weights: NodeId = over_square(graph, reading.count, scale.of_row);
    let mut equations: Vec<Equation> = Vec::new();
    for (total, form) in rows.orthogonalise(graph, regressors, weights, reading.mask) {
        let weight: NodeId = over_square(graph, total, scale.of_group);
        let is_empty: NodeId = graph.with_number(Binary::Equal, total, 0.0);
        let has_rows: NodeId = graph.not(is_empty);
        let equation = Equation { dims: plates.clone(), weight, form, places: lifted.clone() };
        equations.push(Equation::masked(graph, equation, has_rows));
    }
    Some(Summary { equations, normaliser: rows.normaliser(graph, reading, scale) })
}

/// How many elements of `rows` there are to each of `groups`, if that is known.
fn rows_each(graph: &Graph, rows: &Dims, groups: &Dims) -> Option<f64> {
    let count = |dims: Dims| -> Option<f64> {
        dims.iter().map(|&dim| Some(graph.known_size(dim)? as f64)).product()
    };
    Some(count(rows.without(groups))? / count(groups.without(rows))?)
}

/// The regressors of `form`: those of the unknowns, and then those of its offset. An offset that
/// does not factor, or has too many terms to repay their sums, is one regressor, and the last.
fn regressors(
    graph: &mut Graph,
    factoring: &mut Factoring,
    form: &Form,
    rows_each: Option<f64>,
) -> Option<Vec<Regressor>> {
    let mut all: Vec<Regressor> = Vec::new();
    for (&column, &node) in form {
        let mut products: Option<Vec<Product>> = factoring.products(graph, node);
        if column == Column::Offset {
            let repays = |own: &Vec<Product>| {
                own.len() == 1
                    || rows_each.is_none_or(|rows| (all.len() + own.len()) as f64 <= 2.0 * rows)
            };
            let whole = Product { of_row: node, of_group: graph.constant(1.0) };
            products = Some(products.filter(repays).unwrap_or(vec![whole]));
        }
        for Product { of_row, of_group } in products? {
            let at: usize = all.iter().position(|own| own.data == of_row).unwrap_or(all.len());
            if at == all.len() {
                all.push(Regressor { data: of_row, multiplier: Form::new() });
            }
            add_to(graph, &mut all[at].multiplier, column, of_group);
        }
    }
    (all.len() <= MOST_PRODUCTS).then_some(all)
}

struct Rows<'a> {
    place: &'a Place,
    dims: &'a Dims,
}

impl Rows<'_> {
    fn add_up(&self, graph: &mut Graph, value: NodeId) -> NodeId {
        self.place.add_up(graph, value, self.dims)
    }

    /// Gram-Schmidt within each group. For each regressor: the weighted sum of the squares of what
    /// the earlier ones leave of it, and the function that this then multiplies.
    fn orthogonalise(
        &self,
        graph: &mut Graph,
        mut regressors: Vec<Regressor>,
        weights: NodeId,
        mask: NodeId,
    ) -> Vec<(NodeId, Form)> {
        let weights: NodeId = graph.select_or(mask, weights, 0.0);
        for own in &mut regressors {
            own.data = graph.select_or(mask, own.data, 0.0);
        }
        let mut found: Vec<(NodeId, Form)> = Vec::new();
        while !regressors.is_empty() {
            let Regressor { data, mut multiplier } = regressors.remove(0);
            let weighted: NodeId = graph.mul(weights, data);
            let squares: NodeId = graph.mul(weighted, data);
            let total: NodeId = self.add_up(graph, squares);
            let total: NodeId = kept(graph, total);
            for later in &mut regressors {
                let products: NodeId = graph.mul(weighted, later.data);
                let sum: NodeId = self.add_up(graph, products);
                let slope: NodeId = over_pivot(graph, sum, total);
                let slope: NodeId = kept(graph, slope);
                let of_rows: NodeId = self.place.look_up(graph, slope);
                let explained: NodeId = graph.mul(data, of_rows);
                later.data = graph.sub(later.data, explained);
                let share =
                    map_form(graph, &later.multiplier, |graph, own| graph.mul_or_zero(slope, own));
                for (column, term) in share {
                    add_to(graph, &mut multiplier, column, term);
                }
            }
            found.push((total, multiplier));
        }
        found
    }

    /// For each group, the terms of its rows' log densities that have no residual.
    fn normaliser(&self, graph: &mut Graph, reading: &Reading, scale: Product) -> NodeId {
        let counts: NodeId = graph.select_or(reading.mask, reading.count, 0.0);
        // Either factor of a scale may be below 0, if the other is too.
        let [of_row, of_group] =
            [scale.of_row, scale.of_group].map(|own| graph.unary(Unary::Abs, own));
        let log_scale: NodeId = graph.unary(Unary::Log, of_row);
        let by_row: NodeId = graph.sub(reading.log_jacobian, log_scale);
        let by_row: NodeId = graph.mul_or_zero(counts, by_row);
        let [count, rest] = [counts, by_row].map(|own| match graph.as_constant(own) {
            Some(0.0) => own,
            _ => {
                let total: NodeId = self.add_up(graph, own);
                kept(graph, total)
            }
        });
        let each: NodeId = log_normaliser(graph, of_group);
        let by_group: NodeId = graph.mul_or_zero(count, each);
        graph.add(by_group, rest)
    }
}
