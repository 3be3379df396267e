//! Arithmetic on slices.

use ndarray::{Array1, ArrayView1, ArrayView2};
use sumout_ir::Noise;
use sumout_ir::random::Key;

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Adds `weight` times `term` to `total`.
pub fn add_scaled(total: &mut [f64], weight: f64, term: &[f64]) {
    for (total, term) in total.iter_mut().zip(term) {
        *total += weight * term;
    }
}

/// `base` plus `weight` times `term`.
pub fn moved(base: &[f64], weight: f64, term: &[f64]) -> Vec<f64> {
    base.iter().zip(term).map(|(base, term)| base + weight * term).collect()
}

pub fn times(matrix: ArrayView2<f64>, vector: &[f64]) -> Vec<f64> {
    if matrix.is_standard_layout() {
        return matrix.dot(&ArrayView1::from(vector)).to_vec();
    }
    // That of a transposed matrix goes through memory in order too.
    let mut total: Array1<f64> = Array1::zeros(matrix.nrows());
    for (column, &weight) in matrix.columns().into_iter().zip(vector) {
        total.scaled_add(weight, &column);
    }
    total.to_vec()
}

/// The first `count` standard normal draws of `key`.
pub fn normals(key: Key, count: usize) -> Vec<f64> {
    (0..count).map(|at| key.draw(Noise::Normal, at as u64)).collect()
}
