//! What the f64 evaluator answers about a random model, and how far rounding may move each number.
//!
//! A number that is a small difference of large terms has an error on the scale of those terms. To
//! find that scale, the evaluator runs again with every input and parameter multiplied by 1 + δu
//! and by 1 - δu, where u is uniform from -1 to 1. Of the three results,
//!
//! - the first difference, over 2δ, is the number's sensitivity to its inputs;
//! - the second difference is the evaluator's own rounding error, because δ² is below ε. Over ε, it
//!   is the size of the terms that cancel (Moré and Wild, "Estimating computational noise", 2011).

use std::cell::OnceCell;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout::prelude::*;
use sumout::{ErrorKind, Result};

use crate::generator::{Case, Input};
use crate::questions::{Answer, Query, Question};

const DELTA: f64 = 1.0 / (1u64 << 27) as f64;
/// How many directions u are tried. In any one of them, errors may happen to cancel.
const DIRECTIONS: usize = 8;
/// Every name that the generator may give to a site.
const SITES: [&str; 6] = ["s5", "s4", "s3", "s2", "s1", "s0"];

pub struct Expected {
    pub case: Case,
    pub questions: Vec<Question>,
    /// One for each question. The first two are the loss and the gradients.
    pub answers: Vec<Answer>,
    /// How many terms the sums over discrete sites have.
    pub summed_terms: f64,
    /// For each question and direction. They are made on demand, since few comparisons need them.
    perturbed: Vec<[OnceCell<Perturbed>; DIRECTIONS]>,
}

/// The answer a step along one direction, and a step against it.
struct Perturbed {
    along: Answer,
    against: Answer,
}

impl Expected {
    /// Asks for the loss, the gradients, and each of `queries` about a name that it applies to.
    pub fn new(case: Case, queries: &[Query]) -> Self {
        let data = case.data(|_, x| case.rounded(x));
        let mut fit = case.build(&data, Device::Reference, Precision::F64);
        let mut questions = Vec::new();
        let mut answers = Vec::new();
        for &query in [Query::Loss, Query::Gradients].iter().chain(queries) {
            for name in candidates(query, &fit, case.seed) {
                let question = Question::new(query, &name);
                let answer = question.ask(&mut fit);
                if answer != Answer::Error(ErrorKind::UnknownName) {
                    questions.push(question);
                    answers.push(answer);
                    break;
                }
            }
        }
        let summed_terms = fit.map_or(0.0, |fit| fit.elimination().terms());
        let perturbed = questions.iter().map(|_| Default::default()).collect();
        Self { case, questions, answers, summed_terms, perturbed }
    }

    pub fn loss(&self) -> Option<f64> {
        self.answers[0].elements().first().copied()
    }

    pub fn gradients(&self) -> &[f64] {
        self.answers[1].elements()
    }

    /// Estimates of the size of the terms behind one element of the answer to question number
    /// `question`. An estimate is NaN if a perturbed run fails.
    pub fn scales(&self, question: usize, element: usize) -> impl Iterator<Item = f64> {
        let of = move |answer: &Answer| answer.elements().get(element).copied().unwrap_or(f64::NAN);
        let centre = of(&self.answers[question]);
        (0..DIRECTIONS).map(move |direction| {
            let perturbed = self.perturbed[question][direction].get_or_init(|| Perturbed {
                along: self.answer_at(question, direction, DELTA),
                against: self.answer_at(question, direction, -DELTA),
            });
            let rise = of(&perturbed.along) - centre;
            let fall = of(&perturbed.against) - centre;
            (rise - fall).abs() / (2.0 * DELTA) + (rise + fall).abs() / f64::EPSILON
        })
    }

    fn answer_at(&self, question: usize, direction: usize, step: f64) -> Answer {
        let case = self.case;
        let mut rng = StdRng::seed_from_u64(direction as u64);
        let mut perturb = |x: f64| x * (1.0 + step * rng.random_range(-1.0..1.0));
        let data = case.data(|input, x| match input {
            Input::Count => case.rounded(x),
            Input::Real | Input::Share => perturb(case.rounded(x)),
        });
        let mut fit = case.build(&data, Device::Reference, Precision::F64);
        if let Ok(fit) = &mut fit {
            for name in parameters(fit) {
                let elements = fit.value(&name).unwrap();
                let elements: Vec<f64> = elements.iter().map(|&x| perturb(x)).collect();
                fit.set(&name, elements).unwrap();
            }
        }
        self.questions[question].ask(&mut fit)
    }
}

fn parameters(fit: &Fit) -> Vec<String> {
    fit.parameters().map(String::from).collect()
}

/// The names to try `query` on, in an order that varies with the seed.
fn candidates(query: Query, fit: &Result<Fit>, seed: u64) -> Vec<String> {
    let mut names = match (query, fit) {
        (Query::Loss | Query::Gradients, _) => vec![String::new()],
        (_, Err(_)) => Vec::new(),
        (Query::Step, Ok(fit)) => parameters(fit),
        (_, Ok(_)) => SITES.map(String::from).to_vec(),
    };
    let first = (seed as usize).checked_rem(names.len()).unwrap_or(0);
    names.rotate_left(first);
    names
}
