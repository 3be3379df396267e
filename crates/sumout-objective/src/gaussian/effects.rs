//! Eliminates one part of an effect, for all the elements of its plates at once.
//!
//! ```text
//! before   Σ w (a u + r)²,  where r has the other unknowns
//! after    Σ w (r - a c)²  +  λ (u + c)²,   with λ = Σ w a² and c = Σ w a r / λ
//! ```
//!
//! The second term integrates to a function of λ. The first is least at this c, so c needs no
//! gradient.
//!
//! That would fill in the zeros of a crossed effect's coefficient, at each row. So its share d of c
//! stays out of the rows, and a new equation of the weight -λ makes up for that:
//!
//! ```text
//! Σ w (r - a c)²  =  Σ w (r - a (c - d))²  -  λ d²
//! ```

use std::collections::BTreeSet;
use std::f64::consts::TAU;

use sumout_ir::{Binary, Compound, Dims, Graph, MatrixOp, NodeId, Unary};

use super::equation::{Equation, kept};
use super::parts::{Column, Form, Part, Parts, add_to, dot, map_form};
use super::picks::{Pick, picks};
use super::place::{Place, Places};

/// The distribution of a part, given the parts that are eliminated after it.
pub struct Solved {
    pub part: usize,
    /// A number, or the Cholesky factor of a matrix.
    pub precision: NodeId,
    /// Its mean is minus this.
    pub form: Form,
}

/// A unit that is an effect.
pub struct Effect<'a> {
    pub parts: &'a Parts,
    pub unit: usize,
    /// Those of an equation for each of its elements.
    pub places: Places,
    /// The parts whose equations no filter will take, so that a weight may be below 0.
    pub after_filter: &'a [usize],
}

impl Effect<'_> {
    /// Takes part `number` out of `equations`. Also returns the term that its integral leaves.
    pub fn eliminate(
        &self,
        graph: &mut Graph,
        equations: &mut Vec<Equation>,
        number: usize,
    ) -> (Solved, NodeId) {
        let part: &Part = &self.parts[number];
        let mut sums: Form = self.sums(graph, equations, number);
        let total: NodeId = sums.remove(&Column::Part(number)).expect("a part has a prior");
        let sparse: BTreeSet<Column> = self.sparse_columns(graph, equations, number);
        let mut excess = Equation {
            dims: self.places[&self.unit].plates().union(&part.along()),
            weight: graph.constant(-1.0),
            form: sums.clone(),
            places: self.places.clone(),
        };
        let (solved, log_determinant, size) = match part.square() {
            Some(square) => {
                let precision: NodeId = graph.matrix(MatrixOp::Cholesky, square, &[total]);
                excess.form =
                    map_form(graph, &sums, |graph, sum| graph.solve_lower(square, precision, sum));
                let form: Form = map_form(graph, &excess.form, |graph, halfway| {
                    graph.solve_transposed(square, precision, halfway)
                });
                let solved = Solved { part: number, precision, form };
                (solved, graph.log_determinant(square, total), graph.size(square.rows))
            }
            None => {
                let variance: NodeId = graph.reciprocal(total);
                excess.weight = graph.neg(variance);
                let form: Form = map_form(graph, &sums, |graph, sum| graph.mul(sum, variance));
                let solved = Solved { part: number, precision: total, form };
                (solved, graph.unary(Unary::Log, total), graph.constant(1.0))
            }
        };

        let mut slopes: Form = solved.form.clone();
        slopes.retain(|column, _| !sparse.contains(column));
        if sparse.is_empty() {
            slopes = map_form(graph, &slopes, |graph, own| graph.compound(Compound::Detach, own));
        }
        for equation in equations.iter_mut() {
            self.substitute(graph, equation, number, &slopes);
        }
        excess.form.retain(|column, _| sparse.contains(column));
        equations.extend((!excess.form.is_empty()).then_some(excess));

        let constant: NodeId = graph.scale(size, TAU.ln());
        let twice: NodeId = graph.binary(Binary::Sub, constant, log_determinant);
        (solved, graph.scale(twice, 0.5))
    }

    /// The picks of the coefficient of `column` in `equation`, if there is `room` for one more
    /// lookup.
    fn terms(
        &self,
        graph: &mut Graph,
        equation: &Equation,
        column: Column,
        room: usize,
    ) -> Option<Vec<Pick>> {
        picks(graph, equation.form[&column], &self.parts.along(column)).filter(|_| room > 0)
    }

    /// Σ w a r for part `number`, by the columns of r.
    fn sums(&self, graph: &mut Graph, equations: &[Equation], number: usize) -> Form {
        let part: &Part = &self.parts[number];
        let own = Column::Part(number);
        let mut sums = Form::new();
        for equation in equations.iter().filter(|equation| equation.form.contains_key(&own)) {
            let place: &Place = &equation.places[&self.unit];
            let mut room: usize = place.room(graph);
            let lefts: Option<Vec<Pick>> = self.terms(graph, equation, own, room);
            room -= usize::from(lefts.is_some());
            let lefts: Vec<Pick> = lefts.unwrap_or(vec![Pick::whole(equation.form[&own])]);
            for (&column, &other) in &equation.form {
                let (side, other): (Dims, NodeId) = match column == own {
                    true => (part.across(), part.turned(graph, other)),
                    false => (self.parts.along(column), other),
                };
                let rights: Option<Vec<Pick>> = self.terms(graph, equation, column, room);
                for right in rights.unwrap_or(vec![Pick::whole(other)]) {
                    for left in &lefts {
                        let place: Place = left.extend(graph, place, &part.along());
                        let place: Place = right.extend(graph, &place, &side);
                        let sum = weighted_sum(graph, equation, &place, left.factor, right.factor);
                        add_to(graph, &mut sums, column, sum);
                    }
                }
            }
        }
        sums
    }

    /// The columns that some rows which read part `number` have few numbers of.
    fn sparse_columns(
        &self,
        graph: &mut Graph,
        equations: &[Equation],
        number: usize,
    ) -> BTreeSet<Column> {
        let own = Column::Part(number);
        let mut sparse: BTreeSet<Column> = BTreeSet::new();
        for equation in equations.iter().filter(|equation| equation.form.contains_key(&own)) {
            let are_rows: bool = !equation.places[&self.unit].is_identity(graph, &equation.dims);
            for column in self.after_filter.iter().map(|&part| Column::Part(part)) {
                let is_read: bool =
                    are_rows && column != own && equation.form.contains_key(&column);
                if is_read && self.terms(graph, equation, column, 1).is_some() {
                    sparse.insert(column);
                }
            }
        }
        sparse
    }

    /// Puts minus `slopes` in the place of part `number`.
    fn substitute(&self, graph: &mut Graph, equation: &mut Equation, number: usize, slopes: &Form) {
        let own = Column::Part(number);
        let Some(&coefficient) = equation.form.get(&own) else { return };
        let place: Place = equation.places[&self.unit].clone();
        let side: Dims = self.parts.along(own);
        let terms: Option<Vec<Pick>> = self.terms(graph, equation, own, place.room(graph));
        let over: Dims = if terms.is_some() { Dims::default() } else { side.clone() };
        equation.form.remove(&own);
        for pick in terms.unwrap_or(vec![Pick::whole(coefficient)]) {
            let place: Place = pick.extend(graph, &place, &side);
            for (&column, &slope) in slopes {
                let slope: NodeId = place.look_up(graph, slope);
                let explained: NodeId = dot(graph, pick.factor, slope, &over);
                let change: NodeId = graph.neg(explained);
                add_to(graph, &mut equation.form, column, change);
            }
        }
    }
}

/// Σ weight × `a` × `b` over the elements of `equation`, for each element that they find by
/// `place`.
pub fn weighted_sum(
    graph: &mut Graph,
    equation: &Equation,
    place: &Place,
    a: NodeId,
    b: NodeId,
) -> NodeId {
    let Equation { dims, weight, .. } = equation;
    // A weight that the rows share stays outside, so that a sum of the data alone is taken once.
    if graph[*weight].dims.within(&place.shared(graph)) && !place.is_identity(graph, dims) {
        let products: NodeId = graph.mul(a, b);
        let sum: NodeId = place.add_up(graph, products, dims);
        let sum: NodeId = kept(graph, sum);
        return graph.mul(*weight, sum);
    }
    let weighted: NodeId = graph.mul(*weight, a);
    let products: NodeId = graph.mul(weighted, b);
    place.add_up(graph, products, dims)
}
