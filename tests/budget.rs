//! Changing sizes, capacities and memory budgets.

#[path = "../examples/bilstm/model.rs"]
mod bilstm;
mod common;
#[path = "../examples/dmm/model.rs"]
mod dmm;

use approx::assert_relative_eq;
use common::{loss_and_gradients, normals, ragged};
use sumout::prelude::*;
use sumout::{ErrorKind, Guide};

const WIDTHS: dmm::Widths =
    dmm::Widths { latent: 16, state: 56, transition: 24, emitter: 20, outputs: 13 };

fn deep_markov() -> Svi<impl Fn(&Trace), impl Guide> {
    Svi::new(|m| WIDTHS.model(m), |g: &Trace| WIDTHS.guide(g)).device(common::device())
}

fn reader() -> Svi<impl Fn(&Trace), impl Guide> {
    Svi::new(bilstm::model, |g: &Trace| bilstm::guide(g, 2, 36)).device(common::device())
}

/// Transitions that depend on the data, so that padding reaches the latent site too.
fn hidden_markov() -> Svi<impl Fn(&Trace), impl Guide> {
    let model = |m: &Trace| {
        let batch = m.plate("batch", ..);
        let states = m.dim("states", 20);
        let channels = m.dim("channels", 13);
        let next = states.alias("next");
        let time = batch.plate("time", ..).lengths(m.input("lengths", batch));
        let x = m.input("x", (batch, time, channels));
        let moves = m
            .sample("moves", Normal::new(0.0, 1.0).over((states, next)))
            .at_dim(states, states.positions());
        let pull = m
            .sample("pull", Normal::new(0.0, 1.0).over((next, channels)))
            .dot(x.slice(time, -1.0, time), channels);
        let z = time.scan(states.index(0), |z| {
            time.sample("z", Categorical::logits(moves.at(z) + 0.1 * pull, next))
        });
        let locs = m.sample("locs", Normal::new(0.0, 1.0).over((states, channels)));
        time.observe("x", Normal::new(locs.at(z), 2.0).over(channels), x);
    };
    Svi::new(model, AutoNormal::new()).device(common::device())
}

fn assert_padding_is_ignored(svi: Svi<impl Fn(&Trace), impl Guide>) {
    let bits = [0.0, -100.0, f64::NAN].map(|padding| {
        let results = loss_and_gradients(&mut svi.build(&ragged(20, 30, padding)).unwrap());
        assert!(results.iter().all(|x| x.is_finite()));
        // Adding 0 turns -0 into 0.
        results.into_iter().map(|x| (x + 0.0).to_bits()).collect::<Vec<_>>()
    });
    assert!(bits[0] == bits[1]);
    assert!(bits[0] == bits[2]);
}

#[test]
fn s4_padding_changes_no_bit() {
    assert_padding_is_ignored(deep_markov());
    assert_padding_is_ignored(reader());
    assert_padding_is_ignored(hidden_markov());
}

#[test]
fn threads_change_no_bit_of_a_network() {
    let wide = dmm::Widths { state: 200, ..WIDTHS };
    let [one, three] = [1, 3].map(|threads| {
        let svi = Svi::new(|m| wide.model(m), |g: &Trace| wide.guide(g)).threads(threads);
        loss_and_gradients(&mut svi.build(&ragged(40, 20, 0.0)).unwrap())
    });
    assert_eq!(one, three);
}

#[test]
fn threads_change_no_bit_of_a_markov_chain_though_they_decide_its_chunks() {
    let [one, many] = [1, 16].map(|threads| {
        let svi = hidden_markov().device(Device::Cpu).threads(threads);
        loss_and_gradients(&mut svi.build(&ragged(100, 30, 0.0)).unwrap())
    });
    assert_eq!(one, many);
}

/// Returns the dimensions that were taken in pieces.
fn assert_budgets_change_only_rounding(
    svi: Svi<impl Fn(&Trace), impl Guide>,
    data: &Data,
    divisors: &[usize],
) -> Vec<String> {
    let mut svi = svi.precision(Precision::F64).threads(1);
    let mut free = svi.build(data).unwrap();
    let expected = loss_and_gradients(&mut free);
    let mut pieces = Vec::new();
    for divisor in divisors {
        let budget = free.memory().peak_bytes / divisor;
        svi = svi.memory_budget(budget);
        let mut fit = svi.build(data).unwrap();
        assert!(fit.memory().peak_bytes <= budget);
        assert_relative_eq!(
            loss_and_gradients(&mut fit)[..],
            expected[..],
            epsilon = 1e-9,
            max_relative = 9e-10
        );
        pieces.extend(fit.memory().pieces.into_iter().map(|(dim, _)| dim));
    }
    pieces
}

#[test]
fn a_budget_changes_loss_and_gradients_by_rounding_only() {
    let pieces =
        assert_budgets_change_only_rounding(deep_markov(), &ragged(130, 60, f64::NAN), &[2, 5, 15]);
    assert!(pieces.contains(&"batch".into()), "{pieces:?}");
    assert!(pieces.contains(&"time".into()), "{pieces:?}");
    assert_budgets_change_only_rounding(reader(), &ragged(20, 200, 0.0), &[2, 4]);
    assert_budgets_change_only_rounding(hidden_markov(), &ragged(40, 100, 0.0), &[2, 3]);
}

#[test]
fn one_sequence_of_a_hundred_thousand_steps_fits_a_tenth_of_its_peak() {
    assert_eq!(
        assert_budgets_change_only_rounding(deep_markov(), &ragged(1, 100_000, 0.0), &[10]),
        ["time"]
    );
}

#[test]
fn new_sizes_give_what_a_new_fit_would_and_reuse_the_plan() {
    let mut fit = deep_markov()
        .precision(Precision::F64)
        .capacity("batch", 20)
        .capacity("time", 40)
        .build(&ragged(3, 5, 0.0))
        .unwrap();
    let reserved = fit.memory().reserved_bytes;
    for (rows, steps) in [(20, 40), (1, 1), (7, 33), (0, 4), (25, 9), (2, 60)] {
        fit.set_data(&ragged(rows, steps, f64::NAN).size("time", steps)).unwrap();
        let mut fresh = deep_markov()
            .precision(Precision::F64)
            .build(&ragged(rows, steps, 0.0).size("time", steps))
            .unwrap();
        assert_relative_eq!(
            loss_and_gradients(&mut fit)[..],
            loss_and_gradients(&mut fresh)[..],
            epsilon = 1e-10,
            max_relative = 9e-11
        );
        assert_eq!(
            fit.memory().reserved_bytes == reserved,
            rows <= 20 && steps <= 40 && fit.memory().reserved_bytes <= reserved
        );
        assert!(fit.memory().in_use_bytes <= fit.memory().reserved_bytes);
    }
    let before = loss_and_gradients(&mut fit);
    let grown = fit.memory().reserved_bytes;
    assert!(grown > reserved);
    fit.shrink_to_fit().unwrap();
    assert!(fit.memory().reserved_bytes < grown / 2);
    assert_relative_eq!(
        loss_and_gradients(&mut fit)[..],
        before[..],
        epsilon = 1e-10,
        max_relative = 9e-11
    );
}

#[test]
fn a_forecast_is_the_peak_of_the_fit() {
    let forecast = deep_markov().forecast(&Data::new().size("batch", 12).size("time", 50)).unwrap();
    assert_eq!(
        forecast.peak_bytes,
        deep_markov().build(&ragged(12, 50, 0.0)).unwrap().memory().reserved_bytes
    );
    let huge = deep_markov()
        .memory_budget(usize::MAX)
        .forecast(&Data::new().size("batch", 100_000).size("time", 1_000_000))
        .unwrap();
    assert!(huge.peak_bytes > 1 << 44);
}

fn mean_of_rows(m: &Trace) {
    let rows = m.plate("rows", ..);
    rows.observe("y", Normal::new(m.param("mean", (), 0.0), 1.0), m.input("y", rows));
}

#[test]
fn what_cannot_fit_is_refused_with_a_size_that_would() {
    let svi = Svi::new(mean_of_rows, ()).threads(1).memory_budget(100_000);
    let rows = |count: usize| Data::new().with("y", normals(count, 0));
    let error = svi.build(&rows(1_000_000)).unwrap_err();
    let message = error.to_string();
    assert_eq!(error.kind(), ErrorKind::TooLarge, "{message}");
    assert!(message.contains("4.0 MB for `y` (data) [rows 1000000]"), "{message}");
    let (_, advice) = message.split_once("keep `rows` to ").unwrap();
    let fitting: usize = advice.split(' ').next().unwrap().parse().unwrap();
    assert!(svi.build(&rows(fitting)).is_ok());
    assert!(svi.build(&rows(fitting * 103 / 100)).is_err());

    let mut steady = svi.build(&rows(10)).unwrap();
    let mut troubled = svi.build(&rows(10)).unwrap();
    assert_eq!(troubled.set_data(&rows(1_000_000)).unwrap_err(), error);
    assert_eq!(troubled.step().unwrap(), steady.step().unwrap());
    steady.set_data(&rows(500)).unwrap();
    troubled.set_data(&rows(500)).unwrap();
    assert_eq!(troubled.run(3).unwrap(), steady.run(3).unwrap());
}

#[test]
fn a_failed_allocation_is_an_error_and_the_fit_goes_on() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let columns = m.plate("columns", ..);
        m.input("unused", (rows, columns));
        m.observe("y", Normal::new(m.param("mean", (), 0.0), 1.0), 1.0);
    };
    let sizes = |size: usize| Data::new().size("rows", size).size("columns", size);
    let svi = Svi::new(model, ()).memory_budget(usize::MAX);
    assert!(svi.build(&sizes(1 << 29)).unwrap_err().to_string().contains("the system refused"));
    let mut fit = svi.build(&sizes(2)).unwrap();
    let loss = fit.loss().unwrap();
    assert!(fit.set_data(&sizes(1 << 29)).unwrap_err().to_string().contains("the system refused"));
    assert_eq!(fit.step().unwrap(), loss);
}
