//! Random models against the f64 evaluator, after extreme parameters have made them drop shortcuts.

use std::ops::Range;

use sumout::prelude::*;

use crate::common::{FIRST_WAIT, saved_facts};
use crate::comparison::{Verdict, judge};
use crate::expected::Expected;
use crate::generator::Case;
use crate::random_models::{chosen_seeds, mostly_f64};

/// How often each kind of change was compared.
#[derive(Debug, Default)]
struct Tally {
    exact: usize,
    /// Some shortcuts were dropped, and others kept.
    mixed: usize,
    returned: usize,
}

/// Evaluates the loss with `span` of the parameters far out, and puts them back.
fn disturb(fit: &mut Fit, span: Range<usize>, size: f64) {
    let position: Vec<f64> = fit.position().unwrap();
    let mut far: Vec<f64> = position.clone();
    for at in span {
        far[at] = size * (at as f64 + 1.0).sin();
    }
    // The loss may well be invalid there.
    if fit.set_position(&far).is_ok() {
        _ = fit.loss();
        fit.set_position(&position).unwrap();
    }
}

fn compare(expected: &Expected, fit: &mut sumout::Result<Fit>) {
    for (at, question) in expected.questions.iter().enumerate() {
        let actual = question.ask(fit);
        let verdict: Verdict = judge(expected, at, &actual);
        assert_ne!(verdict, Verdict::Wrong, "{:?}: {question:?} gives {actual:?}", expected.case);
    }
}

fn check(case: Case, tally: &mut Tally) {
    let mut built = case.build(&case.data(|_, x| x), Device::Cpu, case.precision);
    let Ok(fit) = &mut built else { return };
    if !fit.loss().is_ok_and(f64::is_finite) {
        return;
    }
    let first_plan: String = fit.fused_loops();
    let had_no_doubt: bool = !saved_facts(fit).keys().any(|key| key.starts_with("shortcut"));
    let spans: Vec<Range<usize>> = fit.coordinates().map(|(_, span)| span).collect();
    let mut expected: Option<Expected> = None;
    for size in [8.0, 60.0, 1000.0] {
        for span in &spans {
            let fit: &mut Fit = built.as_mut().unwrap();
            let plan: String = fit.fused_loops();
            disturb(fit, span.clone(), size);
            if fit.fused_loops() != plan {
                let is_exact: bool = saved_facts(fit)["step_versions"] == "1";
                *if is_exact { &mut tally.exact } else { &mut tally.mixed } += 1;
                compare(expected.get_or_insert_with(|| Expected::new(case, &[])), &mut built);
            }
        }
    }

    // Only a point estimate has the same loss after its noise has moved on.
    let Some(expected) = expected.filter(|_| case.is_point() && had_no_doubt) else { return };
    let fit: &mut Fit = built.as_mut().unwrap();
    let mut gradient: Vec<f64> = fit.position().unwrap();
    if (0..=FIRST_WAIT).all(|_| fit.next_gradient(&mut gradient).is_ok()) {
        assert_eq!(fit.fused_loops(), first_plan, "{case:?}");
        compare(&expected, &mut built);
        tally.returned += 1;
    }
}

#[test]
fn on_the_cpu() {
    let seeds: Range<u64> = chosen_seeds().unwrap_or(0..100);
    let is_large_sample: bool = seeds.end - seeds.start >= 100;
    let mut tally = Tally::default();
    for seed in seeds {
        check(Case { has_shortcuts: true, ..Case::new(seed, mostly_f64(seed)) }, &mut tally);
    }
    println!("{tally:?}");
    let Tally { exact, mixed, returned } = tally;
    assert!(!is_large_sample || exact.min(mixed).min(returned) >= 5, "too few were compared");
}
