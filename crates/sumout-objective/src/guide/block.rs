//! The blocks of a Cholesky factor, one for each pair of sites.

use sumout_model::guiding::{Latent, column};
use sumout_model::{Constraint, Dim, Value};

/// A matrix that takes the numbers of one site, its source.
pub struct Block {
    weights: Value,
    /// The source's dimensions.
    source: Vec<Dim>,
}

fn columns(dims: &[Dim]) -> Vec<Dim> {
    dims.iter().map(|&dim| column(dim)).collect()
}

/// Whether the element at the columns of `rows` comes before the one at `rows`, in row-major order.
fn is_earlier(rows: &[Dim]) -> Value {
    let mut is_earlier: Value = Value::from(false);
    for &row in rows.iter().rev() {
        let column: Value = column(row).positions();
        let row: Value = row.positions();
        is_earlier = column.lt(row) | (column.eq(row) & is_earlier);
    }
    is_earlier
}

impl Block {
    /// Declares that of `latent` on `source`. That of a site on itself is strictly lower triangular.
    pub fn new(latent: &Latent, source: &Latent) -> Self {
        let dims: Vec<Dim> = source.full_dims();
        let name: String = format!("{}.on.{}", latent.name, source.name);
        let mut weights: Value =
            latent.parameter(&name, &columns(&dims), 0.0.into(), Constraint::Real);
        if source.name == latent.name {
            weights = is_earlier(&dims).select(weights, 0.0);
        }
        Self { weights, source: dims }
    }

    /// The one that gives each number of a site over `dims` the sum of those before it.
    pub fn summing_earlier(dims: &[Dim]) -> Self {
        Self { weights: 1.0 * is_earlier(dims), source: dims.to_vec() }
    }

    /// Its product with `x`, which has the source's dimensions.
    pub fn times(&self, mut x: Value) -> Value {
        for &dim in &self.source {
            x = x.rename(dim, column(dim));
        }
        self.weights.dot(x, columns(&self.source))
    }
}
