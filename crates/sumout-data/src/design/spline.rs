//! Cubic B-splines, by the recursion of Cox and de Boor.

use sumout_stats::quantile;

const DEGREE: usize = 3;

#[derive(Clone, Debug)]
pub struct Spline {
    /// Each end is repeated once more than the degree.
    knots: Vec<f64>,
}

impl Spline {
    /// The one of `count` functions over the `sorted` numbers, unless two of its knots would be equal.
    pub fn new(sorted: &[f64], count: usize) -> Option<Self> {
        let spans: usize = count - DEGREE;
        let distinct: Vec<f64> =
            (0..=spans).map(|span| quantile(sorted, span as f64 / spans as f64)).collect();
        let knots: Vec<f64> =
            [&[distinct[0]; DEGREE], &distinct[..], &[distinct[spans]; DEGREE]].concat();
        distinct.is_sorted_by(|a, b| a < b).then_some(Self { knots })
    }

    pub fn count(&self) -> usize {
        self.knots.len() - DEGREE - 1
    }

    /// Sets each of `values`, which are 0, to its function at `x`.
    pub fn evaluate(&self, x: f64, values: &mut [f64]) {
        let knots: &[f64] = &self.knots;
        let last: usize = self.count() - 1;
        // At an end, one function is 1, and only it and its neighbour have a slope.
        let beyond = |end: usize, inner: usize| {
            DEGREE as f64 * (x - knots[end]) / (knots[inner] - knots[end])
        };
        if x <= knots[0] {
            values[1] = beyond(0, DEGREE + 1);
            values[0] = 1.0 - values[1];
            return;
        }
        if x >= knots[last + 1] {
            values[last - 1] = beyond(last + 1, last);
            values[last] = 1.0 - values[last - 1];
            return;
        }
        let span: usize = knots.partition_point(|&knot| knot <= x) - 1;
        values[span] = 1.0;
        for degree in 1..=DEGREE {
            // Each function of the degree below shares itself between two.
            for at in span + 1 - degree..=span {
                let rise: f64 = (x - knots[at]) / (knots[at + degree] - knots[at]);
                values[at - 1] += (1.0 - rise) * values[at];
                values[at] *= rise;
            }
        }
    }
}
