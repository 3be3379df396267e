//! A two-parameter logistic item-response model in long format, under a mean-field guide.

use crate::{BOUND, cell, normal};
use approx::assert_abs_diff_eq;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use sumout::prelude::*;

const PUPILS: usize = 400;
const QUESTIONS: usize = 16;
const SKIPPED: f64 = 0.1;

fn model(m: &Trace) {
    let pupils = m.plate("pupils", ..);
    let questions = m.plate("questions", ..);
    let rows = m.plate("rows", ..);
    // Standard abilities fix the origin and the unit, and positive slopes the direction.
    let ability = pupils.sample("ability", Normal::new(0.0, 1.0));
    let slope = questions.sample("slope", LogNormal::new(0.0, 0.5));
    let difficulty = questions.sample("difficulty", Normal::new(0.0, 2.0));
    let pupil = m.indices("pupil", rows, pupils);
    let question = m.indices("question", rows, questions);
    let logits = slope.at(question) * (ability.at(pupil) - difficulty.at(question));
    let answered = rows.mask(m.present("right", rows));
    answered.observe("right", Bernoulli::logits(logits), m.input("right", rows));
}

/// A question's slope and difficulty.
fn truth(question: usize) -> (f64, f64) {
    ([0.8, 1.2, 1.8][question % 3], 0.16 * question as f64 - 1.2)
}

fn chance(question: usize, ability: f64) -> f64 {
    let (slope, difficulty) = truth(question);
    1.0 / (1.0 + (slope * (difficulty - ability)).exp())
}

/// The errors of a question's slope and difficulty by Fisher's information, given the abilities.
fn errors(question: usize, abilities: &[f64]) -> (f64, f64) {
    let (slope, difficulty) = truth(question);
    let [i0, i1, i2] = [0, 1, 2].map(|power| {
        let term = |&x: &f64| {
            chance(question, x) * (1.0 - chance(question, x)) * (x - difficulty).powi(power)
        };
        (1.0 - SKIPPED) * abilities.iter().map(term).sum::<f64>()
    });
    let determinant = i0 * i2 - i1 * i1;
    ((i0 / determinant).sqrt(), (i2 / determinant).sqrt() / slope)
}

#[test]
fn a_mean_field_guide_recovers_the_questions() -> sumout::Result<()> {
    let rng = &mut StdRng::seed_from_u64(3);
    let abilities: Vec<f64> = (0..PUPILS).map(|_| normal(rng)).collect();
    let mut text = String::from("pupil,question,right\n");
    for (pupil, &ability) in abilities.iter().enumerate() {
        for question in 0..QUESTIONS {
            let right = f64::from(rng.random_bool(chance(question, ability)));
            text += &format!("p{pupil},q{question},{}\n", cell(rng, right, SKIPPED));
        }
    }
    let csv = Csv::new().labels(["pupil", "question"]).numbers(["right"]);
    let table = csv.read_from(text.as_bytes())?;
    let adam = Adam::new(0.1).decay_to(0.005, 1000);
    let mut fit = Svi::new(model, AutoNormal::new()).optimizer(adam).build(&table.data())?;
    fit.run(1000)?;

    // A mean-field guide understates the spread, so the errors come from the design. Abilities are
    // measured with a reliability near 0.75, which costs about that share of the information.
    let loss = 0.75f64.sqrt();
    let mut posterior = fit.posterior().with_draws(400);
    let slopes = posterior.mean("slope")?;
    let difficulties = posterior.mean("difficulty")?;
    for question in 0..QUESTIONS {
        let (slope, difficulty) = truth(question);
        let (slope_error, difficulty_error) = errors(question, &abilities);
        assert_abs_diff_eq!(slopes[question], slope, epsilon = BOUND * slope_error / loss);
        assert_abs_diff_eq!(
            difficulties[question],
            difficulty,
            epsilon = BOUND * difficulty_error / loss
        );
    }

    let bounds = posterior.quantiles("ability", &[0.1, 0.9])?;
    let inside = |&at: &usize| (bounds[at]..bounds[PUPILS + at]).contains(&abilities[at]);
    let coverage = (0..PUPILS).filter(inside).count() as f64 / PUPILS as f64;
    assert_abs_diff_eq!(coverage, 0.8, epsilon = BOUND * (0.8 * 0.2 / PUPILS as f64).sqrt());
    Ok(())
}
