//! Every query against the simulator, on random models.
//!
//! `SUMOUT_MODELS=FIRST..END` chooses the seeds, and then every model is asked every question.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::answers::{Tally, count};
use crate::case::{Case, Extent, FITTED_ROWS, GROUPS};
use crate::description::{Description, Level, Link};
use crate::questions::Question;

const DEFAULT_SEEDS: Range<u64> = 0..40;
/// Each query is planned anew, so by default a model is asked only one in so many questions.
const DEFAULT_STRIDE: usize = 5;
/// How many failures are shrunk.
const SHRUNK: usize = 12;

fn chosen_seeds() -> Option<Range<u64>> {
    let seeds = std::env::var("SUMOUT_MODELS").ok()?;
    let (first, end) = seeds.split_once("..").expect("SUMOUT_MODELS is FIRST..END");
    Some(first.parse().unwrap()..end.parse().unwrap())
}

/// A model that observes nothing has a rule of its own.
fn observes_something(case: &Case) -> bool {
    let mut cells = case.cells.iter();
    cells.any(|(&at, cell)| case.site(at.site).is_observed && case.is_fitted(at) && !cell.is_masked)
}

/// Asks a fit of `fitted`, and expects the answers for `simulated`.
fn check(
    fitted: &Case,
    simulated: &Case,
    question: Question,
    tally: &mut Tally,
) -> Result<(), String> {
    let ask = || question.check(fitted, simulated, tally);
    catch_unwind(AssertUnwindSafe(ask)).unwrap_or_else(|_| Err("a panic".to_owned()))
}

/// The simplest description that still fails, with its failure.
fn shrink(description: &Description, question: Question, failure: String) -> String {
    for simpler in description.simpler() {
        let case = Case::new(&simpler);
        if observes_something(&case)
            && let Err(failure) = check(&case, &case, question, &mut Tally::new())
        {
            return shrink(&simpler, question, failure);
        }
    }
    format!("{failure}\n{}", Case::new(description))
}

fn features(case: &Case) -> [(&'static str, bool); 13] {
    let description = &case.description;
    let sites = || description.sites.values();
    let terms = || sites().flat_map(|site| site.terms.iter().map(move |term| (site, term)));
    let lags = || terms().filter(|(_, term)| term.link != Link::Direct);
    let has_groups = terms().any(|(site, term)| {
        site.level > Level::Group && case.site(term.parent).level == Level::Group
    });
    let (fitted, new) = case.rows.split_at(FITTED_ROWS);
    let is_empty = |group| fitted.iter().all(|row| row.group != group);
    [
        ("lengths", description.is_ragged && description.has_level(Level::Step)),
        ("a minibatch", description.has_minibatch),
        ("weights", description.has_weights),
        ("a normal guide", description.guide_scale.is_some()),
        ("missing values", case.cells.values().any(|cell| cell.value.is_nan())),
        ("a masked latent", sites().any(|site| !site.is_observed && site.has_gaps)),
        ("a group without rows", has_groups && (0..GROUPS).any(is_empty)),
        ("an unseen group", has_groups && new.iter().any(|row| row.group == GROUPS)),
        ("a sum over groups", sites().any(|s| s.is_summed_out() && s.level == Level::Group)),
        ("a Markov chain", lags().any(|(_, term)| case.site(term.parent).is_summed_out())),
        ("a latent series", lags().any(|(_, term)| case.site(term.parent).is_continuous_latent())),
        ("an autoregression", lags().any(|(_, term)| case.site(term.parent).is_observed)),
        ("a sliced lag", lags().any(|(_, term)| term.link == Link::SlicedLag)),
    ]
}

#[test]
fn every_query_agrees_with_the_simulator() {
    let stride = if chosen_seeds().is_some() { 1 } else { DEFAULT_STRIDE };
    let seeds = chosen_seeds().unwrap_or(DEFAULT_SEEDS);
    let mut tally = Tally::new();
    let mut failures = 0;
    for seed in seeds.clone() {
        let description = Description::random(seed);
        let case = Case::new(&description);
        if !observes_something(&case) {
            continue;
        }
        count(&mut tally, "models");
        for (feature, _) in features(&case).into_iter().filter(|&(_, has)| has) {
            count(&mut tally, feature);
        }
        for question in Question::ALL.into_iter().skip(seed as usize % stride).step_by(stride) {
            if let Err(failure) = check(&case, &case, question, &mut tally) {
                println!("FAILED model {seed}, {question:?}: {failure}");
                failures += 1;
                if failures <= SHRUNK {
                    println!("shrunk: {}", shrink(&description, question, failure));
                    break;
                }
            }
        }
    }
    println!("{tally:#?}");
    assert_eq!(failures, 0);
    if stride > 1 {
        assert_covers_everything(&tally, seeds.count());
    }
}

#[test]
fn rare_combinations_agree_with_the_simulator() {
    let cases = [
        // A sum over groups, above a sum over rows, above steps.
        (53, Question::Beyond(Extent::NewRows)),
        // An unseen group with no rows, whose class reads an observation.
        (130, Question::Beyond(Extent::NewRows)),
        // A masked number that a later step reads, beside a summed-out site.
        (34, Question::ObservedBeyond(Extent::LaterSteps)),
        // A latent series and a discrete one that read each other.
        (529, Question::Scores(Extent::LaterSteps)),
        // A missing index beneath a summed-out site.
        (51, Question::Fitted),
        // Kept draws whose parents are missing.
        (122, Question::Kept),
        // The most likely values of sites whose parents are drawn.
        (15, Question::Beyond(Extent::NewRows)),
        // A masked number above the rows, which only fitted rows read.
        (731, Question::Beyond(Extent::NewRows)),
        // The same two series in new rows, whose first steps read no draw.
        (729, Question::Scores(Extent::NewRows)),
        // A summed-out site beside kept draws of a guide.
        (737, Question::Kept),
    ];
    for (seed, question) in cases {
        let case = Case::new(&Description::random(seed));
        assert_eq!(check(&case, &case, question, &mut Tally::new()), Ok(()), "model {seed}");
    }
}

fn assert_covers_everything(tally: &Tally, seeds: usize) {
    assert!(tally["models"] * 10 >= seeds * 9);
    let queries = ["Draws", "Imputed", "Predictive", "PriorPredictive"];
    let summaries = ["mean", "marginals", "most_likely", "log_predictive_density"];
    let features = features(&Case::new(&Description::random(0))).map(|(name, _)| name);
    let sources = ["Data", "MaskedNumber", "Guide", "ModelBeforeSums", "Sum", "Model"];
    let names = queries.into_iter().chain(summaries).chain(features).map(str::to_owned);
    let names = names.chain(Question::ALL.map(|question| format!("{question:?}")));
    for name in names.chain(sources.map(|source| format!("an element from {source}"))) {
        assert!(tally.get(&name).is_some_and(|&count| count >= 3), "too little of: {name}");
    }
}

/// The simulator gets a model whose last site has its intercept moved by half a unit.
#[test]
fn a_planted_error_fails_every_question() {
    for question in Question::ALL {
        let is_caught = DEFAULT_SEEDS.take(10).any(|seed| {
            let case = Case::new(&Description::random(seed));
            let mut wrong = case.clone();
            wrong.description.sites.values_mut().next_back().unwrap().intercept += 0.5;
            let failure = check(&case, &wrong, question, &mut Tally::new()).err();
            observes_something(&case) && failure.is_some_and(|why| why.contains("in the simulator"))
        });
        assert!(is_caught, "{question:?}");
    }
}
