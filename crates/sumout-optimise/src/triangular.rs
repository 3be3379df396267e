//! Cholesky factors and triangular solves. Each halves its matrix, so that most of the work is products.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

/// Replaces `right` by L⁻¹ `right`, where L is the lower triangle of `lower`.
pub fn solve_lower(lower: ArrayView2<f64>, mut right: ArrayViewMut2<f64>) {
    let half: usize = lower.nrows() / 2;
    if half == 0 {
        return right.map_inplace(|x| *x /= lower[(0, 0)]);
    }
    let (mut top, mut bottom) = right.split_at(Axis(0), half);
    solve_lower(lower.slice(s![..half, ..half]), top.view_mut());
    general_mat_mul(-1.0, &lower.slice(s![half.., ..half]), &top, 1.0, &mut bottom);
    solve_lower(lower.slice(s![half.., half..]), bottom);
}

/// Replaces the lower triangle of `matrix` by its Cholesky factor, which has NaN or a 0 on its
/// diagonal unless that is positive definite.
fn factorise(mut matrix: ArrayViewMut2<f64>) {
    let half: usize = matrix.nrows() / 2;
    if half == 0 {
        return matrix.mapv_inplace(f64::sqrt);
    }
    let (mut first, mut below, mut last) =
        matrix.multi_slice_mut((s![..half, ..half], s![half.., ..half], s![half.., half..]));
    factorise(first.view_mut());
    solve_lower(first.view(), below.view_mut().reversed_axes());
    general_mat_mul(-1.0, &below, &below.t(), 1.0, &mut last);
    factorise(last);
}

/// The lower triangular L for which L Lᵀ is the inverse of `precision`, if that is positive definite.
pub fn covariance_factor(precision: &Array2<f64>) -> Option<Array2<f64>> {
    // With rows and columns reversed, Cholesky's method gives precision = U Uᵀ for an upper U.
    let mut upper: Array2<f64> = precision.clone();
    factorise(upper.slice_mut(s![..;-1, ..;-1]));
    let mut factor: Array2<f64> = Array2::eye(precision.nrows());
    solve_lower(upper.t(), factor.view_mut());
    upper.diag().iter().chain(&factor).all(|x| x.is_finite()).then_some(factor)
}

#[cfg(test)]
mod tests {
    use sumout_ir::random::Key;

    use super::*;
    use crate::vectors::normals;

    #[test]
    fn the_factor_inverts_the_precision_if_that_is_definite() {
        for size in [0, 1, 2, 7, 33] {
            let root = Array2::from_shape_vec((size, size), normals(Key::default(), size * size));
            let root = root.unwrap();
            let precision = root.dot(&root.t()) + Array2::<f64>::eye(size);
            let factor = covariance_factor(&precision).unwrap();
            assert!(factor.indexed_iter().all(|((row, column), &x)| column <= row || x == 0.0));
            let error = factor.dot(&factor.t()).dot(&precision) - Array2::<f64>::eye(size);
            assert!(error.iter().all(|x| x.abs() < 1e-10), "{error}");
        }
        for corner in [1.0, 0.5] {
            assert!(covariance_factor(&ndarray::array![[corner, 1.0], [1.0, 1.0]]).is_none());
        }
    }
}
