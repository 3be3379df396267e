//! A normal distribution, by the Cholesky factor of its covariance.

use ndarray::{Array2, ArrayView1, ArrayViewMut1, Axis};
use sumout_ir::random::Key;

use crate::surface::{Point, Surface};
use crate::triangular::solve_lower;
use crate::vectors::{dot, moved, normals, times};

/// The antithetic pairs of draws behind an estimate of the ELBO.
const PAIRS: u32 = 3;
const MOST_SHRINKINGS: usize = 12;

/// N(mean, L Lᵀ).
#[derive(Clone, Debug)]
pub struct Normal {
    /// Its mean.
    pub mean: Vec<f64>,
    /// L, which is lower triangular with a positive diagonal.
    pub(crate) factor: Array2<f64>,
}

impl Normal {
    /// An entry of L.
    pub fn factor(&self, row: usize, column: usize) -> f64 {
        self.factor[(row, column)]
    }

    /// The marginal standard deviations.
    pub fn sds(&self) -> Vec<f64> {
        let norm = |row: ArrayView1<f64>| row.fold(0.0, |total: f64, &x| total + x * x).sqrt();
        self.factor.rows().into_iter().map(norm).collect()
    }

    /// Half the logarithm of the determinant of its covariance.
    pub fn log_volume(&self) -> f64 {
        (0..self.mean.len()).map(|at| self.factor[(at, at)].ln()).sum()
    }

    /// A draw, with its distance from the mean multiplied by `reach`.
    pub fn draw(&self, key: Key, reach: f64) -> Vec<f64> {
        moved(&self.mean, reach, &times(self.factor.view(), &normals(key, self.mean.len())))
    }

    /// The covariance times `vector`.
    pub fn covariance_times(&self, vector: &[f64]) -> Vec<f64> {
        times(self.factor.view(), &times(self.factor.t(), vector))
    }

    /// The squared Mahalanobis distance of `position` from the mean.
    pub fn squared_distance(&self, position: &[f64]) -> f64 {
        let mut offset: Vec<f64> = moved(position, -1.0, &self.mean);
        solve_lower(self.factor.view(), ArrayViewMut1::from(&mut offset).insert_axis(Axis(1)));
        dot(&offset, &offset)
    }

    /// Narrows it until its draws lie about as far above `height`, the loss at its mean, as a
    /// normal's should. Returns its negative ELBO then, up to a constant.
    pub(crate) fn narrow(&mut self, surface: &mut dyn Surface, height: f64, key: Key) -> f64 {
        let mut excess: f64 = f64::INFINITY;
        for _ in 0..MOST_SHRINKINGS {
            excess = self.mean_excess(surface, key);
            if excess - height <= self.mean.len() as f64 {
                break;
            }
            self.factor *= 0.4;
        }
        excess - self.log_volume()
    }

    /// The mean loss of some draws, less what it would be if this were the surface's density.
    fn mean_excess(&self, surface: &mut dyn Surface, key: Key) -> f64 {
        let mut total: f64 = 0.0;
        for pair in 0..PAIRS {
            let noise: Vec<f64> = normals(key.stream(pair), self.mean.len());
            let offset: Vec<f64> = times(self.factor.view(), &noise);
            for sign in [1.0, -1.0] {
                let Some(point) = Point::at(surface, moved(&self.mean, sign, &offset)) else {
                    return f64::INFINITY;
                };
                total += point.loss - 0.5 * dot(&noise, &noise);
            }
        }
        total / f64::from(2 * PAIRS)
    }
}
