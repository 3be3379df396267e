//! The memory of large programs: long traces, wide tables, and sizes past a limit.

use approx::assert_relative_eq;
use sumout::prelude::*;
use sumout::{BufferRole, Error, ErrorKind, Guide};
use sumout_testing::allocator;

#[path = "../../benches/long_traces.rs"]
#[allow(dead_code)]
mod long_traces;

/// The result of `action`, and the most bytes that it held on this thread.
fn with_peak<T>(action: impl FnOnce() -> T) -> (T, usize) {
    allocator::reset_peak();
    let before = allocator::this_thread().live;
    let result = action();
    (result, (allocator::this_thread().peak - before) as usize)
}

/// Checks that `action` is refused with `words`, and takes next to no memory first.
fn assert_refused_at_once<T>(words: &str, action: impl FnOnce() -> Result<T, Error>) -> Error {
    let (outcome, peak) = with_peak(action);
    let error = outcome.err().expect("it is refused");
    assert!(error.to_string().contains(words), "{error}");
    assert!(peak < 2_000_000, "{peak} bytes before: {error}");
    error
}

fn mean_of_rows(m: &Trace) {
    let rows = m.plate("rows", ..);
    rows.observe("y", Normal::new(m.param("mean", (), 0.0), 1.0), m.input("y", rows));
}

fn random_walk(m: &Trace) {
    let time = m.plate("time", ..);
    time.scan(Value::from(0.0), |x| time.sample("x", Normal::new(x, 1.0)));
}

#[test]
fn r4_a_capacity_past_the_largest_dimension_is_refused_at_once() {
    let data = Data::new().with("y", [1.0]);
    for capacity in [1 << 31, 10_000_000_000, usize::MAX] {
        let svi = Svi::new(mean_of_rows, ()).capacity("rows", capacity);
        let error = assert_refused_at_once("at most 2147483647 positions", || svi.build(&data));
        assert_eq!(error.kind(), ErrorKind::TooLarge);
        assert!(error.to_string().contains("`rows`"), "{error}");
        assert_refused_at_once("at most 2147483647 positions", || svi.forecast(&data));
    }
    let svi = Svi::new(random_walk, AutoNormal::new()).capacity("time", 10_000_000_000);
    let data = Data::new().size("time", 5);
    assert_refused_at_once("at most 2147483647 positions", || svi.build(&data));
}

#[test]
fn r4_a_scan_that_is_too_long_is_refused_before_it_allocates() {
    let svi = Svi::new(random_walk, AutoNormal::new());
    let data = Data::new().size("time", 1 << 24);
    let error =
        assert_refused_at_once("is 16777216, but must be below 16777216", || svi.build(&data));
    assert!(error.to_string().contains("`time`"), "{error}");
}

#[test]
fn r4_new_data_that_are_too_long_to_scan_are_refused_and_the_old_stay() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let decay = m.param("decay", (), 0.5);
        let level = time.scan(Value::from(1.0), |level| decay * level + 1.0);
        time.observe("y", Normal::new(level, 1.0), 2.0);
    };
    let mut fit = Svi::new(model, ()).build(&Data::new().size("time", 4)).unwrap();
    let loss = fit.loss().unwrap();
    let long = Data::new().size("time", 1 << 24);
    assert_refused_at_once("must be below 16777216", || fit.set_data(&long));
    assert_eq!(fit.step().unwrap(), loss);
}

#[test]
fn r4_other_huge_sizes_are_refused_at_once() {
    let data = Data::new().with("y", [1.0]);
    let svi = || Svi::new(mean_of_rows, ()).memory_budget(1_000_000);
    assert_refused_at_once("ask for 1 to", || svi().particles(usize::MAX).build(&data));
    assert_refused_at_once("the budget is", || svi().capacity("rows", 2_000_000_000).build(&data));
    let too_many = Data::new().size("rows", 10_000_000_000);
    assert_refused_at_once("at most 2147483647 positions", || svi().forecast(&too_many));

    let overflowing = |m: &Trace| {
        let dims = ["a", "b", "c"].map(|name| m.dim(name, 1 << 30));
        m.sample("w", Normal::new(0.0, 1.0).over(dims));
    };
    let svi = Svi::new(overflowing, AutoNormal::new());
    assert_refused_at_once("this needs at least", || svi.build(&Data::new()));

    let one_latent = |m: &Trace| _ = m.sample("x", Normal::new(0.0, 1.0));
    let svi = Svi::new(one_latent, AutoNormal::new()).memory_budget(1_000_000);
    let keep = sumout::Keep::default();
    assert_refused_at_once("the budget is", || svi.forecast_draws(&Data::new(), 1 << 60, &keep));
}

/// Checks the bytes that `sites` sites take at the peak, and that the report is near them.
fn assert_counted(model: fn(&Trace, usize), guide: impl Guide, sites: usize, most_for_each: usize) {
    // The first plan of a process fills the tables of the x86 encoder, which are no site's.
    Svi::new(|m| model(m, 2), AutoNormal::new()).build(&Data::new()).unwrap().step().unwrap();
    let svi = Svi::new(|m| model(m, sites), guide);
    let (fit, peak) = with_peak(|| svi.build(&Data::new()).unwrap());
    assert!(peak < sites * most_for_each, "{} bytes for each site", peak / sites);

    // The report leaves out the first 4 MB of the description.
    let report = fit.memory();
    let ratio = (report.peak_bytes + 4_000_000) as f64 / peak as f64;
    assert!((1.0 / 1.2..1.2).contains(&ratio), "{peak} bytes, against\n{report}");
    assert_eq!(report.buffers[0].role, BufferRole::Program);
}

#[test]
fn r5_latents_and_observations_in_a_loop_take_few_bytes_and_are_reported() {
    let [_, (_, star), _] = long_traces::MODELS;
    assert_counted(star, AutoNormal::new(), 1500, 8_100);
    assert_counted(star, AutoDelta::new(), 1500, 5_500);
}

#[test]
fn r5_latents_alone_in_a_loop_take_few_bytes_and_are_reported() {
    let [(_, walk), ..] = long_traces::MODELS;
    assert_counted(walk, AutoDelta::new(), 1500, 8_000);
    // Each site has two parameters, whose updates are half of the program.
    assert_counted(walk, AutoNormal::new(), 1000, 13_200);
}

#[test]
fn r5_each_of_many_parameters_may_start_from_the_one_before() {
    let model = |m: &Trace| {
        let mut last = Value::from(0.0);
        for at in 1..=600 {
            last = m.param(&format!("p{at}"), (), last + 1.0);
        }
        m.factor("bowl", -last.square());
    };
    let mut fit = Svi::new(model, ()).build(&Data::new()).unwrap();
    assert_eq!(fit.value("p600").unwrap()[0], 600.0);
}

#[test]
fn r5_summed_out_sites_in_a_loop_take_few_bytes_and_are_reported() {
    let [_, _, (_, markov_chain)] = long_traces::MODELS;
    assert_counted(markov_chain, AutoNormal::new(), 1000, 8_900);
}

#[test]
fn r5_a_long_trace_counts_against_the_budget() {
    let [(_, walk), ..] = long_traces::MODELS;
    let svi = || Svi::new(|m| walk(m, 500), AutoNormal::new());
    let needed = svi().forecast(&Data::new()).unwrap().peak_bytes;
    let (fit, peak) = with_peak(|| svi().memory_budget(needed).build(&Data::new()).unwrap());
    assert_eq!(fit.memory().peak_bytes, needed);

    // The numbers alone would fit this.
    let budget = 2 * (needed - fit.memory().bytes(BufferRole::Program));
    let (outcome, taken) = with_peak(|| svi().memory_budget(budget).build(&Data::new()));
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert!(error.to_string().contains("in place of a Rust loop"), "{error}");
    // It has built the graph, but no plan.
    assert!(taken < peak * 3 / 4, "{taken} bytes, where the fit takes {peak}");
}

/// Checks that `build` is refused while its model runs, having taken little more than its budget.
fn assert_stopped<T>(build: impl FnOnce(usize) -> Result<T, Error>) {
    const BUDGET: usize = 2_000_000;
    let (outcome, peak) = with_peak(|| build(BUDGET));
    let error = outcome.err().expect("it is refused");
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert!(error.to_string().contains("has not ended"), "{error}");
    // The budget leaves out the first 4 MB, and this allocator copies a list in order to double it.
    assert!(peak < (BUDGET + 4_000_000) * 3 / 2, "{peak} bytes before: {error}");
}

#[test]
fn r5_a_trace_that_outgrows_the_budget_is_refused_while_it_is_traced() {
    let data = &Data::new();
    for (_, model) in long_traces::MODELS {
        let model = |m: &Trace| model(m, 50_000);
        assert_stopped(|budget| {
            Svi::new(model, AutoNormal::new()).memory_budget(budget).build(data)
        });
        assert_stopped(|budget| sumout::Density::new(model).memory_budget(budget).build(data));
    }

    // The first adds a node at each turn, and the second only a handle.
    let turns: [fn(Value, Value) -> Value; 2] = [|last, _| last.tanh(), |_, first| first.tanh()];
    for turn in turns {
        let function = |m: &Trace| {
            let first = m.param("x", (), 1.0);
            (0..1_000_000).fold(first, |last, _| turn(last, first))
        };
        assert_stopped(|budget| {
            sumout::Expression::new(function).memory_budget(budget).evaluate(data)
        });
    }
}

/// Checks that `build` is refused after its model has ended, and has kept its budget.
fn assert_refused_within<T>(budget: usize, build: impl FnOnce(usize) -> Result<T, Error>) {
    let (outcome, peak) = with_peak(|| build(budget));
    let error = outcome.err().expect("it is refused");
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert!(error.to_string().contains("this program need"), "{error}");
    // The budget leaves out the first 4 MB.
    assert!(peak < budget + 4_000_000, "{peak} bytes before: {error}");
}

#[test]
fn r5_a_program_that_outgrows_the_budget_after_it_is_traced_keeps_the_budget() {
    let data = &Data::new();
    // Most of its nodes come from summing out, and from the gradients of two versions.
    let [_, _, (_, markov_chain)] = long_traces::MODELS;
    let model = |m: &Trace| markov_chain(m, 3000);
    assert_refused_within(7_500_000, |budget| {
        Svi::new(model, ()).memory_budget(budget).build(data)
    });
    assert_refused_within(7_500_000, |budget| {
        sumout::Density::new(model).memory_budget(budget).build(data)
    });

    // Most of these come from the update.
    let model = |m: &Trace| {
        let parameters = (0..6000).map(|at| m.param(&format!("p{at}"), (), 1.0));
        m.factor("bowl", -parameters.fold(Value::from(0.0), |total, own| total + own).square());
    };
    assert_refused_within(4_000_000, |budget| {
        Svi::new(model, ()).memory_budget(budget).build(data)
    });
}

fn assert_four_bytes_a_cell(fit: &Fit) {
    let mut tables = 0;
    for buffer in fit.memory().buffers {
        let cells: usize = buffer.dims.iter().map(|&(_, size)| size).product();
        if cells >= 4096 {
            assert_eq!(buffer.bytes, 4 * cells, "{buffer:?}");
            tables += 1;
        }
    }
    assert!(tables > 0);
}

/// The loss of `fit`, and its slope in the only parameter.
fn loss_and_slope(fit: &mut Fit) -> [f64; 2] {
    crate::common::loss_and_gradients(fit).try_into().unwrap()
}

/// The loss and its slope in w, if each outcome has a probability and a log weight of w × a score.
fn by_brute_force(w: f64, outcomes: impl Iterator<Item = (f64, f64)>) -> [f64; 2] {
    let mut evidence = 0.0;
    let mut slope = 0.0;
    for (probability, score) in outcomes {
        let weight = probability * (w * score).exp();
        evidence += weight;
        slope += weight * score;
    }
    [-evidence.ln(), -slope / evidence]
}

#[test]
fn r6_a_table_of_binary_sites_takes_four_bytes_a_cell() {
    const SITES: i32 = 16;
    let model = |m: &Trace| {
        let mut total = Value::from(0.0);
        for at in 0..SITES {
            total += f64::from(at + 1) * m.sample(&format!("z{at}"), Bernoulli::new(0.25));
        }
        m.factor("all", m.param("w", (), -0.002) * total.square());
    };
    let outcome = |bits: u32| {
        let ones = bits.count_ones() as i32;
        let total: i32 = (0..SITES).filter(|at| bits >> at & 1 == 1).map(|at| at + 1).sum();
        (0.25f64.powi(ones) * 0.75f64.powi(SITES - ones), f64::from(total * total))
    };
    let expected = by_brute_force(-0.002, (0..1 << SITES).map(outcome));

    let mut fit = Svi::new(model, ()).build(&Data::new()).unwrap();
    assert_four_bytes_a_cell(&fit);
    // The loss and the gradient hold some seven tables at once.
    assert!(fit.memory().peak_bytes < (8 * 4) << SITES, "{}", fit.memory());
    assert_relative_eq!(loss_and_slope(&mut fit)[..], expected[..], max_relative = 1e-5);

    let budget = fit.memory().peak_bytes * 2 / 3;
    let mut in_pieces = Svi::new(model, ()).memory_budget(budget).build(&Data::new()).unwrap();
    assert_relative_eq!(loss_and_slope(&mut in_pieces)[..], expected[..], max_relative = 1e-5);
}

#[test]
fn r6_a_binary_grid_takes_four_bytes_a_cell() {
    const SIDE: usize = 11;
    let model = |m: &Trace| {
        let w = m.param("w", (), 0.0);
        let spin = |at: usize| 2.0 * m.sample(&format!("z{at}"), Bernoulli::new(0.75)) - 1.0;
        let spins: Vec<Value> = (0..SIDE * SIDE).map(spin).collect();
        for at in 0..SIDE * SIDE {
            if at % SIDE > 0 {
                m.factor(&format!("left{at}"), w * spins[at] * spins[at - 1]);
            }
            if at >= SIDE {
                m.factor(&format!("up{at}"), w * spins[at] * spins[at - SIDE]);
            }
        }
    };
    let mut fit = Svi::new(model, ()).build(&Data::new()).unwrap();
    assert_four_bytes_a_cell(&fit);
    // At w = 0 the spins are independent, each with a mean of ½.
    let edges = (2 * SIDE * (SIDE - 1)) as f64;
    assert_relative_eq!(loss_and_slope(&mut fit)[..], [0.0, -edges / 4.0][..], epsilon = 1e-3);
}

#[test]
fn r6_a_table_of_ternary_sites_in_a_short_plate_is_dense_and_right() {
    const SITES: u32 = 7;
    const SCORES: [f64; 3] = [0.0, 1.0, 3.0];
    const X: [f64; 5] = [0.5, -1.0, 2.0, 0.25, 1.0];
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let values = m.dim("values", 3);
        let scores = m.input("scores", values);
        let mut total = Value::from(0.0);
        for at in 0..SITES {
            let prior = Categorical::new(values.positions() + 1.0, values);
            total += scores.at(rows.sample(&format!("z{at}"), prior));
        }
        rows.factor("all", m.param("w", (), -0.01) * m.input("x", rows) * total.square());
    };
    let of_row = |x: f64| {
        let outcome = |code: usize| {
            let values = (0..SITES).map(|at| code / 3usize.pow(at) % 3);
            let total: f64 = values.clone().map(|value| SCORES[value]).sum();
            (values.map(|value| (value + 1) as f64 / 6.0).product(), x * total * total)
        };
        by_brute_force(-0.01, (0..3usize.pow(SITES)).map(outcome))
    };
    let data = |rows: usize| Data::new().with("scores", SCORES).with("x", X[..rows].to_vec());
    let mut fit = Svi::new(model, ()).precision(Precision::F64).build(&data(5)).unwrap();
    // It holds some five tables at once, whose rows of 5 are padded to 6.
    let table_bytes = 8 * 6 * 3usize.pow(SITES);
    assert!(fit.memory().peak_bytes < 7 * table_bytes, "{}", fit.memory());
    for rows in [5, 2, 3] {
        fit.set_data(&data(rows)).unwrap();
        let expected = [0, 1].map(|part| X[..rows].iter().map(|&x| of_row(x)[part]).sum::<f64>());
        assert_relative_eq!(loss_and_slope(&mut fit)[..], expected[..], max_relative = 1e-10);
    }
}
