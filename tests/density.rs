//! The log density on the unconstrained space.

mod common;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use common::{gmm, normals, two_clusters};
use sumout::prelude::*;
use sumout::{Density, ErrorKind, LogDensity};

fn at(density: &mut LogDensity, position: &[f64]) -> f64 {
    density.evaluate(position, &mut vec![0.0; position.len()]).unwrap()
}

/// By the midpoint rule, over two coordinates.
fn mass(model: impl Fn(&Trace)) -> f64 {
    let mut density = Density::new(model).build(&Data::new()).unwrap();
    let grid = || (-100..100).map(|step| 0.2 * (f64::from(step) + 0.5));
    grid()
        .flat_map(|a| grid().map(move |b| [a, b]))
        .map(|position| 0.04 * at(&mut density, &position).exp())
        .sum()
}

#[test]
fn a_prior_integrates_to_one() {
    let simplex = mass(|m| _ = m.sample("w", Dirichlet::new(1.5, m.dim("k", 3))));
    let nested = mass(|m| {
        let x = m.sample("x", Uniform::new(0.0, 1.0));
        m.sample("y", Uniform::new(0.0, x));
    });
    let masked = mass(|m| {
        let rows = m.plate("rows", 2);
        rows.mask(rows.dim().positions().eq(0.0)).sample("x", Gamma::new(2.0, 1.0));
    });
    // The square of this density integrates to one half, and the Jacobian is not squared with it.
    let scaled = mass(|m| _ = m.plate("rows", 2).scale(2.0).sample("x", Exponential::new(1.0)));
    assert_abs_diff_eq!(
        [simplex, nested, masked, scaled][..],
        [1.0, 1.0, 1.0, 0.25][..],
        epsilon = 1e-6
    );
}

#[test]
fn the_gradient_matches_finite_differences() {
    let model = |m: &Trace| {
        gmm(m);
        let rows = m.dim("rows", 3);
        m.sample("factor", LkjCholesky::new(2.0, rows, rows.alias("columns")));
    };
    let data = Data::new().with("x", two_clusters(30));
    let mut density = Density::new(model).build(&data).unwrap();
    assert_eq!(
        density.coordinates().collect::<Vec<_>>(),
        [("weights", 0..1), ("scale", 1..2), ("locs", 2..4), ("factor", 4..7)]
    );
    let position = density.start(3).unwrap();
    let mut gradient = [0.0; 7];
    let value = density.evaluate(&position, &mut gradient).unwrap();
    let differences: [f64; 7] = std::array::from_fn(|coordinate| {
        let [above, below] = [1e-6, -1e-6].map(|step| {
            let mut moved = position.clone();
            moved[coordinate] += step;
            at(&mut density, &moved)
        });
        (above - below) / 2e-6
    });
    assert_relative_eq!(gradient[..], differences[..], epsilon = 1e-5, max_relative = 9e-6);
    for device in [Device::Cpu, common::device()] {
        let narrow = Density::new(model).precision(Precision::F32).device(device);
        let mut narrow = narrow.build(&data).unwrap();
        assert_relative_eq!(at(&mut narrow, &position), value, epsilon = 1e-5, max_relative = 9e-6);
    }
}

#[test]
fn f32_terms_are_summed_in_f64() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let mean = m.sample("mean", Normal::new(0.0, 1.0));
        rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
    };
    let data = Data::new()
        .with("y", normals(2_000_000, 0).into_iter().map(|y| y as f32).collect::<Vec<_>>());
    let [narrow, wide] = [Precision::F32, Precision::F64].map(|precision| {
        let mut density = Density::new(model).precision(precision).build(&data).unwrap();
        let base = at(&mut density, &[0.0]);
        [1, 2, 3, 4].map(|step| at(&mut density, &[f64::from(step) / 4096.0]) - base)
    });
    // A total of this size has a spacing of 0.25 in f32.
    assert_relative_eq!(narrow[..], wide[..], epsilon = 0.01, max_relative = 9e-3);
}

#[test]
fn values_go_to_positions_and_back() {
    let model = |m: &Trace| {
        let x = m.sample("x", Gamma::new(2.0, 1.0));
        m.sample("y", Uniform::new(0.0, x));
        m.sample("w", Dirichlet::new(1.0, m.dim("k", 3)));
    };
    let mut density = Density::new(model).build(&Data::new()).unwrap();
    let mut position = [0.0; 4];
    let values = [("x", vec![5.0]), ("y", vec![4.0]), ("w", vec![0.2, 0.3, 0.5])];
    for (site, elements) in &values {
        density.place(&mut position, site, elements).unwrap();
    }
    let draws = density.draws(&[position]).unwrap();
    for (site, elements) in &values {
        assert_relative_eq!(
            draws.get(site).unwrap()[..],
            elements[..],
            epsilon = 1e-12,
            max_relative = 9e-13
        );
    }
    assert_eq!(
        density.place(&mut position, "y", 6.0).unwrap_err().kind(),
        ErrorKind::InvalidParameter
    );
    assert_eq!(
        density.evaluate(&[0.0], &mut position).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}

#[test]
fn an_invalid_parameter_has_no_density() {
    let model = |m: &Trace| {
        let scale = m.sample("scale", Normal::new(0.0, 1.0));
        m.observe("y", Normal::new(0.0, scale), 1.0);
    };
    assert_eq!(
        at(&mut Density::new(model).build(&Data::new()).unwrap(), &[-1.0]),
        f64::NEG_INFINITY
    );
}

#[test]
fn what_has_no_density_is_refused() {
    let count = Density::new(|m: &Trace| _ = m.sample("n", Poisson::new(1.0)))
        .build(&Data::new())
        .unwrap_err();
    assert_eq!(count.kind(), ErrorKind::UnguidedLatent);
    assert_eq!(count.site(), Some("n"));
    let noisy = Density::new(|m: &Trace| m.factor("f", m.noise(()).normal()))
        .build(&Data::new())
        .unwrap_err();
    assert!(noisy.to_string().contains("random noise"), "{noisy}");
}
