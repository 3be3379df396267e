//! Each executor against the f64 evaluator on random models: the loss, each gradient and queries.
//!
//! `SUMOUT_MODELS=FIRST..END` chooses the seeds, and then every model is asked every query, unless
//! `SUMOUT_FEW_QUERIES` is set.

use std::collections::BTreeMap;
use std::ops::Range;

use sumout::prelude::*;

use crate::common::device;
use crate::comparison::{Verdict, judge};
use crate::expected::Expected;
use crate::generator::Case;
use crate::questions::{Answer, Query};

#[derive(Debug, Default)]
struct Tally {
    /// Models by the kind of the evaluator's error, or "valid".
    models: BTreeMap<String, usize>,
    /// Models by their worst verdict.
    verdicts: BTreeMap<Verdict, usize>,
    /// How many answers to each query had numbers to compare.
    compared: BTreeMap<Query, usize>,
    failed_seeds: Vec<u64>,
}

impl Tally {
    /// Counts the model and its comparisons, and returns its worst verdict.
    fn check(&mut self, case: Case, device: Device, queries: &[Query]) -> Verdict {
        let expected = Expected::new(case, queries);
        let mut fit = case.build(&case.data(|_, x| x), device, case.precision);
        let mut worst = Verdict::Same;
        for (at, question) in expected.questions.iter().enumerate() {
            let actual = question.ask(&mut fit);
            let answer = &expected.answers[at];
            let verdict = judge(&expected, at, &actual);
            if verdict == Verdict::Wrong {
                println!("{case:?} on {device}: {question:?} gives {actual:?}, not {answer:?}");
            }
            if !answer.elements().is_empty() {
                *self.compared.entry(question.query).or_default() += 1;
            }
            worst = worst.max(verdict);
        }
        let outcome = match &expected.answers[0] {
            Answer::Numbers(_) => "valid".into(),
            Answer::Error(kind) => format!("{kind:?}"),
        };
        *self.models.entry(outcome).or_default() += 1;
        worst
    }

    fn count(&self, verdict: Verdict) -> usize {
        self.verdicts.get(&verdict).copied().unwrap_or(0)
    }
}

pub fn chosen_seeds() -> Option<Range<u64>> {
    let seeds = std::env::var("SUMOUT_MODELS").ok()?;
    let (first, end) = seeds.split_once("..").expect("SUMOUT_MODELS is FIRST..END");
    Some(first.parse().unwrap()..end.parse().unwrap())
}

/// Each query is planned anew, so by default a model is asked only every thirteenth. The stride is
/// prime, so that each query meets every guide and precision, with and without extremes.
fn queries_for(seed: u64) -> Vec<Query> {
    match chosen_seeds().filter(|_| std::env::var_os("SUMOUT_FEW_QUERIES").is_none()) {
        Some(_) => Query::OPTIONAL.to_vec(),
        None => Query::OPTIONAL.into_iter().skip(seed as usize % 13).step_by(13).collect(),
    }
}

fn check_all(device: Device, seeds: Range<u64>, precision: fn(u64) -> Precision) {
    let mut tally = Tally::default();
    for seed in chosen_seeds().unwrap_or(seeds) {
        let case = Case::new(seed, precision(seed));
        let check = || tally.check(case, device, &queries_for(seed));
        // A panic fails its seed alone, so that one run lists them all.
        let verdict = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
        let verdict = verdict.unwrap_or(Verdict::Wrong);
        *tally.verdicts.entry(verdict).or_default() += 1;
        if verdict == Verdict::Wrong {
            tally.failed_seeds.push(seed);
        }
    }
    println!("{tally:?}");
    assert!(tally.failed_seeds.is_empty(), "these seeds fail: {:?}", tally.failed_seeds);

    let count: usize = tally.models.values().sum();
    let excused = tally.count(Verdict::Overflowed) + tally.count(Verdict::Unresolved);
    assert!(excused <= count.div_ceil(100), "over 1% of the models are excused");
    if count >= 100 {
        assert!(tally.models["valid"] > count / 2, "most models should be valid");
        assert!(tally.models.len() > 4, "the others should have various mistakes");
        assert_eq!(tally.compared.len(), Query::OPTIONAL.len() + 2, "a query was never compared");
    }
}

pub fn mostly_f64(seed: u64) -> Precision {
    if seed % 3 == 2 { Precision::F32 } else { Precision::F64 }
}

#[test]
fn on_the_cpu() {
    check_all(Device::Cpu, 0..600, mostly_f64);
}

#[test]
fn on_the_interpreter() {
    check_all(Device::Interpreter, 600..800, mostly_f64);
}

#[cfg(feature = "burn-ndarray")]
#[test]
fn on_burn_ndarray() {
    check_all(Device::NdArray, 0..150, mostly_f64);
}

#[test]
#[ignore = "needs a GPU, named by SUMOUT_TEST_DEVICE"]
fn on_a_gpu() {
    assert_ne!(device(), Device::Cpu);
    check_all(device(), 0..20, |_| Precision::F32);
}
