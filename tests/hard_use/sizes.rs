//! Very long traces, and what lies past the limits.

use approx::assert_abs_diff_eq;
use sumout::ErrorKind;
use sumout::prelude::*;

#[path = "../../benches/long_traces.rs"]
#[allow(dead_code)]
mod long_traces;

/// Recursion along the trace would overflow this stack, and time in its square would never end.
fn on_a_small_stack(model: fn(&Trace, usize), sites: usize) -> f64 {
    let run = move || {
        Svi::new(|m| model(m, sites), AutoDelta::new()).build(&Data::new()).unwrap().step().unwrap()
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(run).unwrap().join().unwrap()
}

#[test]
fn long_traces_build_and_step_on_a_small_stack() {
    let [(_, walk), (_, star), (_, markov_chain)] = long_traces::MODELS;
    assert!(on_a_small_stack(walk, 6000).is_finite());
    assert!(on_a_small_stack(star, 6000).is_finite());
    // Each observation has the same density in both states.
    let expected = 2000.0 * (0.5 + 0.5 * std::f64::consts::TAU.ln());
    assert_abs_diff_eq!(on_a_small_stack(markov_chain, 4000), expected, epsilon = 1e-4 * expected);
}

#[test]
fn what_is_past_a_limit_is_refused() {
    type Model = fn(&Trace);
    let models: [(Model, &str); 4] = [
        (|m| _ = m.dim("long", 1 << 31), "at most 2147483647 positions"),
        (
            |m| {
                let mut sum = Value::from(0.0);
                for at in 0..33 {
                    sum += m.dim(&format!("d{at}"), 1).positions();
                }
            },
            "at most 32 dimensions",
        ),
        (
            |m| {
                let dims = ["a", "b", "c"].map(|name| m.dim(name, 1 << 30));
                m.param("w", dims, 0.0);
            },
            "this needs at least",
        ),
        (
            |m| {
                let mut sum = Value::from(0.0);
                for at in 0..29 {
                    sum += m.sample(&format!("z{at}"), Bernoulli::new(0.5));
                }
                m.factor("all", sum.square());
            },
            "joint values",
        ),
    ];
    for (model, words) in models {
        let error = Svi::new(model, ()).build(&Data::new()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge, "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}
