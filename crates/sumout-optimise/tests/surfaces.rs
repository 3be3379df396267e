//! Searches and refinements on surfaces whose answers are known.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use sumout_ir::random::Key;
use sumout_optimise::{Goal, Point, Response, Search, refine};

/// A normal with these means and standard deviations, whose first two numbers correlate by `rho`.
fn correlated(means: [f64; 3], sds: [f64; 3], rho: f64) -> impl FnMut(&[f64], &mut [f64]) -> f64 {
    move |x, gradient| {
        let [a, b, c] = [0, 1, 2].map(|at| (x[at] - means[at]) / sds[at]);
        let rest = 1.0 - rho * rho;
        gradient[0] = (a - rho * b) / rest / sds[0];
        gradient[1] = (b - rho * a) / rest / sds[1];
        gradient[2] = c / sds[2];
        0.5 * ((a * a - 2.0 * rho * a * b + b * b) / rest + c * c)
    }
}

#[test]
fn a_narrow_ridge_is_found_in_any_units() {
    let means = [4e12, -3e-9, 7.0];
    let sds = [1e9, 1e-11, 2.0];
    let found =
        Search::new(Goal::Mass, 0).run(&mut correlated(means, sds, 0.99999), &[vec![1.0; 3]]);
    let mode = &found.modes[0];
    assert!(mode.is_stationary && mode.is_definite);
    for at in 0..3 {
        assert_abs_diff_eq!(mode.laplace.mean[at], means[at], epsilon = 0.02 * sds[at]);
        assert_relative_eq!(mode.laplace.sds()[at], sds[at], max_relative = 0.01);
    }
}

#[test]
fn rosenbrocks_valley_is_followed_to_its_end() {
    let mut valley = |x: &[f64], gradient: &mut [f64]| {
        let across = x[1] - x[0] * x[0];
        gradient[0] = -400.0 * across * x[0] - 2.0 * (1.0 - x[0]);
        gradient[1] = 200.0 * across;
        100.0 * across * across + (1.0 - x[0]).powi(2)
    };
    let found = Search::new(Goal::Depth, 0).run(&mut valley, &[vec![-1.2, 1.0]]);
    assert_abs_diff_eq!(found.modes[0].laplace.mean[..], [1.0, 1.0][..], epsilon = 1e-4);
}

#[test]
fn a_deep_mode_and_a_heavy_one_are_told_apart() {
    // A tenth of the mass in a spike at -5, and the rest spread around 5.
    let mut two_modes = |x: &[f64], gradient: &mut [f64]| {
        let parts =
            [(0.1, -5.0, 0.05), (0.9, 5.0, 1.0)].map(|(weight, mean, sd): (f64, f64, f64)| {
                let z = (x[0] - mean) / sd;
                (weight / sd * (-0.5 * z * z).exp(), z / sd)
            });
        let density = parts[0].0 + parts[1].0;
        gradient[0] = (parts[0].0 * parts[0].1 + parts[1].0 * parts[1].1) / density;
        -density.ln()
    };
    let starts = [vec![-5.05], vec![3.0]];
    for (goal, best) in [(Goal::Depth, -5.0), (Goal::Mass, 5.0)] {
        let found = Search::new(goal, 0).run(&mut two_modes, &starts);
        assert_eq!(found.modes.len(), 2);
        assert_abs_diff_eq!(found.modes[0].laplace.mean[0], best, epsilon = 0.02);
        let odds = (found.modes[0].log_mass() - found.modes[1].log_mass()).abs().exp();
        assert_relative_eq!(odds, 9.0, max_relative = 0.01);
    }
}

#[test]
fn the_best_normal_for_a_skewed_density_is_not_laplaces() {
    // The logarithm of an exponential draw: its mode is 0, but the best normal is N(-1/2, 1).
    let mut skewed = |x: &[f64], gradient: &mut [f64]| {
        gradient[0] = x[0].exp() - 1.0;
        x[0].exp() - x[0]
    };
    for seed in 0..5 {
        let found = Search::new(Goal::Mass, seed).run(&mut skewed, &[vec![2.0]]);
        let start = found.modes[0].best_normal.clone();
        let refined = refine(&mut skewed, start, &[0], 0.01, Key::new(seed, 0));
        assert!(refined.has_converged);
        assert_abs_diff_eq!(refined.normal.mean[0], -0.5, epsilon = 0.05);
        assert_abs_diff_eq!(refined.normal.sds()[0], 1.0, epsilon = 0.05);
    }
}

#[test]
fn independent_groups_take_their_conditional_spreads() {
    let mut surface = correlated([1.0, 2.0, 3.0], [1.0, 10.0, 0.1], 0.8);
    let start = Search::new(Goal::Mass, 0).run(&mut surface, &[vec![0.0; 3]]).modes.remove(0);
    for (groups, share) in [([0, 1, 2], 0.6), ([0, 0, 1], 1.0), ([0, 1, 0], 0.6)] {
        let normal =
            refine(&mut surface, start.laplace.clone(), &groups, 0.05, Key::default()).normal;
        assert_relative_eq!(normal.mean[..], [1.0, 2.0, 3.0][..], max_relative = 1e-3);
        assert_relative_eq!(normal.sds()[..], [share, 10.0 * share, 0.1][..], max_relative = 1e-3);
    }
}

#[test]
fn the_response_to_a_unit_force_is_a_column_of_the_covariance() {
    let mut surface = correlated([0.0; 3], [2.0, 10.0, 1.0], 0.9);
    let point = Point::at(&mut surface, vec![0.0; 3]).unwrap();
    let response = Response { point: &point, units: &[1.0, 5.0, 1.0], iterations: 60 };
    let column = response.to(&mut surface, vec![1.0, 0.0, 0.0]).unwrap();
    assert_abs_diff_eq!(column[..], [4.0, 18.0, 0.0][..], epsilon = 1e-6);
}

#[test]
fn a_surface_with_no_finite_start_has_no_modes() {
    let mut nowhere = |_: &[f64], _: &mut [f64]| f64::NAN;
    assert!(Search::new(Goal::Mass, 0).run(&mut nowhere, &[vec![0.0]]).modes.is_empty());
}

#[test]
fn a_path_that_crawls_far_above_a_known_mode_is_given_up() {
    let gradients = |starts: &[Vec<f64>]| {
        let mut count = 0;
        // A bowl, and far above it a valley that is very narrow and winds.
        let mut surface = |x: &[f64], gradient: &mut [f64]| {
            count += 1;
            if x[0] < -1e4 {
                gradient.copy_from_slice(&[x[0] + 2e4, x[1]]);
                return 0.5 * ((x[0] + 2e4).powi(2) + x[1] * x[1]);
            }
            let off = x[1] - x[0].sin();
            gradient.copy_from_slice(&[1e-3 * x[0] - 1e6 * off * x[0].cos(), 1e6 * off]);
            1e3 + 0.5e-3 * x[0] * x[0] + 0.5e6 * off * off
        };
        let search = Search { jumps: false, ..Search::new(Goal::Depth, 0) };
        let best = search.run(&mut surface, starts).modes[0].loss;
        (count, best)
    };
    let (alone, _) = gradients(&[vec![500.0, 0.0]]);
    let (after_the_bowl, best) = gradients(&[vec![-1.5e4, 1.0], vec![500.0, 0.0]]);
    assert!(best < 1e-6 && 5 * after_the_bowl < alone, "{after_the_bowl} against {alone}");
}
