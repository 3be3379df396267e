//! A sparse matrix gives the answers of the dense one that it stands for.

mod common;

use approx::assert_relative_eq;
use common::{device_for, loss_and_gradients, normals};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout::prelude::*;
use sumout::{ErrorKind, Expression, Posterior};

const COLUMNS: usize = 23;

struct Matrix {
    starts: Vec<usize>,
    columns: Vec<usize>,
    values: Vec<f64>,
    y: Vec<f64>,
}

impl Matrix {
    /// Some rows are empty, one is long, and some cells have two entries.
    fn random(rows: usize, seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut starts = vec![0];
        for row in 0..rows {
            starts.push(starts[row] + if row == 3 { 40 } else { rng.random_range(0..5) });
        }
        let columns = (0..starts[rows]).map(|_| rng.random_range(0..COLUMNS)).collect();
        Self { columns, values: normals(starts[rows], seed), y: normals(rows, seed + 1), starts }
    }

    fn data(&self, is_sparse: bool) -> Data<'_> {
        let data = Data::new().with("y", &self.y);
        if is_sparse {
            return data.with("x", Column::sparse(&self.starts, &self.columns, &self.values));
        }
        let mut dense = vec![0.0; self.y.len() * COLUMNS];
        for (row, span) in self.starts.windows(2).enumerate() {
            for at in span[0]..span[1] {
                dense[row * COLUMNS + self.columns[at]] += self.values[at];
            }
        }
        data.with("x", dense)
    }
}

#[derive(Clone, Copy, Debug)]
enum Use {
    Whole,
    /// The matrix is looked up by the batch,
    BatchOfRows,
    /// or its product is.
    BatchOfProduct,
    Transposed,
    /// Each row has a summed-out class, with weights of its own.
    Mixture,
    TwoLayers,
}

fn regression(m: &Trace, is_sparse: bool, how: Use) {
    let rows = m.plate("rows", ..);
    let columns = m.plate("columns", COLUMNS);
    let times = |batch: Plate, other: Value, over: Plate| match is_sparse {
        true => m.sparse("x", rows, columns).at(batch).dot(other, over),
        false => m.input("x", (rows, columns)).at(batch).dot(other, over),
    };
    let y = m.input("y", rows);
    let prior = Normal::new(0.0, 1.0);
    let w = columns.sample("w", prior);
    match how {
        Use::Whole => _ = rows.observe("y", Normal::new(times(rows, w, columns), 1.0), y),
        Use::BatchOfRows | Use::BatchOfProduct => {
            let batch = rows.subsample("batch", 7);
            let mean = match how {
                Use::BatchOfRows => times(batch, w, columns),
                _ => (times(rows, w, columns) + 1.0).at(batch),
            };
            batch.observe("y", Normal::new(mean, 1.0), y.at(batch));
        }
        Use::Transposed => {
            let level = rows.sample("level", prior);
            rows.observe("y", Normal::new(level, 1.0), y);
            columns.observe("totals", Normal::new(times(rows, level, rows), w.exp()), 1.0);
        }
        Use::Mixture => {
            let classes = m.plate("classes", 3);
            let v = classes.cross(columns).sample("v", prior);
            let z =
                rows.sample("z", Categorical::new(m.constant(classes, [0.2, 0.3, 0.5]), classes));
            rows.observe("y", Normal::new(times(rows, v + w, columns).at(z), 1.0), y);
        }
        Use::TwoLayers => {
            let hidden = m.plate("hidden", 5);
            let v = columns.cross(hidden).sample("v", prior);
            let mean = times(rows, v * w, columns).tanh().sum(hidden);
            rows.observe("y", Normal::new(mean, 1.0), y);
        }
    }
}

fn fit(matrix: &Matrix, is_sparse: bool, how: Use) -> Fit {
    let svi = Svi::new(|m: &Trace| regression(m, is_sparse, how), AutoNormal::new());
    let svi = svi.optimizer(Adam::new(0.05)).particles(2).precision(Precision::F64);
    svi.device(device_for(Precision::F64)).build(&matrix.data(is_sparse)).unwrap()
}

/// The noise of a summed-out site depends on how many dimensions there are, so a mixture is scored.
fn by_row(posterior: Posterior, how: Use) -> Vec<f64> {
    let mut posterior = posterior.with_draws(3);
    let answer = match how {
        Use::Mixture => posterior.log_likelihood("y"),
        _ => posterior.predictive("y"),
    };
    answer.unwrap().into_vec()
}

fn assert_alike(a: &[f64], b: &[f64]) {
    assert_relative_eq!(a, b, epsilon = 1e-9, max_relative = 1e-9);
}

#[test]
fn losses_gradients_steps_and_queries_are_those_of_the_dense_matrix() {
    use Use::*;
    for (how, seed) in
        [Whole, BatchOfRows, BatchOfProduct, Transposed, Mixture, TwoLayers].into_iter().zip(0..)
    {
        let matrix = Matrix::random(45, seed);
        let [sparse, dense] = [true, false].map(|is_sparse| {
            let mut fit = fit(&matrix, is_sparse, how);
            let mut numbers = loss_and_gradients(&mut fit);
            numbers.extend((0..30).map(|_| fit.step().unwrap()));
            numbers.extend(by_row(fit.posterior(), how));
            numbers.push(fit.posterior().with_draws(20).waic("y").unwrap().elpd);
            numbers
        });
        assert_alike(&sparse, &dense);
    }
}

#[test]
fn new_data_and_predictions_are_those_of_the_dense_matrix() {
    for how in [Use::Whole, Use::BatchOfRows, Use::Mixture] {
        let [matrix, longer, new] =
            [(45, 0), (300, 1), (9, 2)].map(|(rows, seed)| Matrix::random(rows, seed));
        let [sparse, dense] = [true, false].map(|is_sparse| {
            let mut fit = fit(&matrix, is_sparse, how);
            fit.run(5).unwrap();
            fit.set_data(&longer.data(is_sparse)).unwrap();
            let mut numbers = vec![fit.run(60).unwrap()];
            let mut ahead =
                fit.posterior().with_draws(4).predict("rows", &new.data(is_sparse)).unwrap();
            numbers.extend(ahead.log_predictive_density("y").unwrap().iter());
            numbers.extend(by_row(fit.posterior_on(&new.data(is_sparse)).unwrap(), how));
            numbers
        });
        assert_alike(&sparse, &dense);
    }
}

#[test]
fn columns_may_be_labels() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let words = m.plate("words", ..);
        let mean =
            m.sparse("x", rows, words).dot(words.sample("w", Normal::new(0.0, 100.0)), words);
        rows.observe("y", Normal::new(mean, 0.01), m.input("y", rows));
    };
    let x = Column::sparse([0, 2, 3], Column::of_labels(["tea", "jam", "jam"]), [1.0, 1.0, 2.0]);
    let data = Data::new().with("x", x).with("y", [5.0, 4.0]);
    let w = Svi::new(model, AutoDelta::new()).fit(&data).unwrap().value("w").unwrap();
    assert_eq!(w.labels("words").unwrap(), ["tea", "jam"]);
    assert_relative_eq!(w[..], [3.0, 2.0][..], epsilon = 1e-2);
}

#[test]
fn memory_follows_the_entries() {
    const SIDE: usize = 200_000;
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let columns = m.plate("columns", SIDE);
        let batch = rows.subsample("batch", 100);
        let w = columns.sample("w", Normal::new(0.0, 1.0));
        let mean = m.sparse("x", rows, columns).at(batch).dot(w, columns);
        batch.observe("y", Normal::new(mean, 1.0), 1.0);
    };
    let positions: Vec<usize> = (0..=SIDE).collect();
    let x = Column::sparse(&positions, &positions[..SIDE], vec![1.0; SIDE]);
    let mut fit = Svi::new(model, AutoDelta::new()).build(&Data::new().with("x", x)).unwrap();
    fit.run(3).unwrap();
    assert!(fit.memory().peak_bytes < 100 * SIDE, "{}", fit.memory());
}

#[test]
fn a_malformed_matrix_is_refused_by_name() {
    let total = Expression::new(|m| {
        let columns = m.dim("columns", 3);
        m.sparse("x", m.dim("rows", ..), columns).dot(m.constant(columns, [1, 2, 3]), columns)
    });
    let of = |x: Column| total.evaluate(&Data::new().with("x", x));
    assert_eq!(**of(Column::sparse([0, 0, 2], [2, 0], [1, 1])).unwrap().value(), [0.0, 4.0]);
    assert_eq!(**of(Column::sparse([0, 0], [0; 0], [0; 0])).unwrap().value(), [0.0]);
    let malformed = [
        Column::sparse([1, 2], [0, 1], [1, 1]),
        Column::sparse([0, 2, 1, 2], [0, 1], [1, 1]),
        Column::sparse([0, 3], [0, 1], [1, 1]),
        Column::sparse([0, 1], [0, 1], [1, 1]),
        Column::sparse([0, 2], [0], [1, 1]),
        Column::sparse([0, 2], [0, 3], [1, 1]),
        Column::sparse([0, 2], [0, -1], [1, 1]),
        Column::sparse([0.0, 0.5, 2.0], [0, 1], [1, 1]),
        Column::sparse([0; 0], [0; 0], [0; 0]),
        Column::from([1.0, 2.0, 3.0]),
    ];
    for x in malformed {
        let error = of(x).unwrap_err();
        println!("{error}");
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        assert!(error.site().unwrap().starts_with('x'), "{error}");
    }
}
