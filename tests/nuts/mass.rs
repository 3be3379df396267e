//! The choice of a mass matrix.

use std::ops::ControlFlow;
use std::thread;
use std::time::Duration;

use sumout::prelude::*;
use sumout::{ErrorKind, NutsProgress};
use sumout_testing::allocator;

use crate::assert_posterior;

/// `centre` is a standard normal, and all of `x` lie close to it.
fn ridge(m: &Trace) {
    let centre = m.sample("centre", Normal::new(0.0, 1.0));
    m.plate("rows", ..).sample("x", Normal::new(centre, 0.05));
}

fn rows(count: usize) -> Data<'static> {
    Data::new().size("rows", count)
}

struct Watched {
    draws: Draws,
    /// For each iteration, whether its matrix was low-rank.
    was_low_rank: Vec<bool>,
}

impl Watched {
    fn run(nuts: Nuts<impl Fn(&Trace)>, data: &Data) -> Self {
        let mut was_low_rank: Vec<bool> = Vec::new();
        let watch = |progress: &NutsProgress| {
            was_low_rank.push(progress.is_low_rank);
            ControlFlow::Continue(())
        };
        let draws: Draws = nuts.chains(1).run_with(data, watch).unwrap();
        Self { draws, was_low_rank }
    }

    /// The matrices in the order of their use.
    fn choices(&self) -> Vec<bool> {
        self.was_low_rank.chunk_by(bool::eq).map(|stretch| stretch[0]).collect()
    }

    fn steps(&self) -> f64 {
        self.draws.statistic("n_steps").unwrap().iter().sum()
    }
}

#[test]
fn a_ridge_gets_a_low_rank_matrix_unless_that_is_forbidden() {
    let _turn = allocator::exclusive();
    let chosen = Watched::run(Nuts::new(ridge), &rows(8));
    let diagonal = Watched::run(Nuts::new(ridge).low_rank(false), &rows(8));
    assert_eq!(chosen.choices(), [false, true]);
    assert_eq!(diagonal.choices(), [false]);
    assert_eq!(chosen.was_low_rank.len(), 2000);
    assert!(chosen.steps() < 0.5 * diagonal.steps(), "{} {}", chosen.steps(), diagonal.steps());
    assert_posterior(&chosen.draws, "centre", 0.0, 1.0);
    assert_eq!(chosen.draws.warnings(), []);
}

#[test]
fn so_does_a_wide_ridge_whose_trajectories_are_short() {
    let _turn = allocator::exclusive();
    let chosen = Watched::run(Nuts::new(ridge), &rows(45));
    assert_eq!(chosen.choices(), [false, true]);
    assert_posterior(&chosen.draws, "centre", 0.0, 1.0);
}

#[test]
fn independent_latents_keep_a_diagonal_matrix_unless_the_other_is_forced() {
    let _turn = allocator::exclusive();
    let model = |m: &Trace| _ = m.plate("rows", 3).sample("x", Normal::new(5.0, 2.0));
    assert_eq!(Watched::run(Nuts::new(model), &Data::new()).choices(), [false]);
    let forced = Watched::run(Nuts::new(model).low_rank(true), &Data::new());
    assert_eq!(forced.choices(), [true]);
    assert_posterior(&forced.draws, "x", 5.0, 2.0);
}

#[test]
fn a_trial_that_does_not_pay_is_given_up() {
    let _turn = allocator::exclusive();
    // No linear map straightens a ring.
    let ring = |m: &Trace| {
        let axes = m.plate("axes", 4);
        let x = axes.sample("x", Normal::new(0.0, 1.0));
        m.observe("radius", Normal::new(x.square().sum(axes).sqrt(), 0.05), 2.0);
    };
    let run = Watched::run(Nuts::new(ring).draws(10), &Data::new());
    assert_eq!(run.choices(), [false, true, false]);
}

#[test]
fn a_tight_budget_forgoes_the_trial_but_refuses_a_forced_matrix() {
    let _turn = allocator::exclusive();
    let nuts = Nuts::new(ridge).chains(1).tune(300).draws(10);
    let enough: usize = nuts.clone().low_rank(false).forecast(&rows(8)).unwrap().peak_bytes;
    assert_eq!(Watched::run(nuts.clone(), &rows(8)).choices(), [false, true]);
    let tight = nuts.memory_budget(enough);
    assert_eq!(Watched::run(tight.clone(), &rows(8)).choices(), [false]);
    let refusal = tight.low_rank(true).run(&rows(8)).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::TooLarge);
    assert!(refusal.to_string().contains("low-rank"), "{refusal}");
}

#[test]
fn the_forecast_covers_a_low_rank_matrix() {
    let _turn = allocator::exclusive();
    let nuts = || Nuts::new(ridge).chains(1).tune(100).draws(5).max_depth(4).low_rank(true);
    let planned: usize = nuts().forecast(&rows(2000)).unwrap().peak_bytes;
    let before: usize = allocator::live_bytes();
    let mut peak: usize = 0;
    // The peak lies within a draw, where no watcher is called.
    let run = thread::spawn(move || drop(nuts().run(&rows(2000)).unwrap()));
    while !run.is_finished() {
        peak = peak.max(allocator::live_bytes().saturating_sub(before));
        thread::sleep(Duration::from_micros(200));
    }
    run.join().unwrap();
    assert!(peak <= planned, "{peak} of {planned}");
}
