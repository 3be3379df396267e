//! Regressions with missing predictors, as in NumPyro's `discrete_imputation` and
//! `bayesian_imputation`.

use sumout::Result;
use sumout::prelude::*;

use crate::{Random, assert_recovers, laplace, sample, sigmoid};

/// Whether a habit is reported depends on the habit itself.
fn habits(m: &Trace) {
    let rows = m.plate("rows", ..);
    let answers = m.plate("answers", 2);
    let [base, link, of_habit, of_age] =
        ["base", "link", "of habit", "of age"].map(|name| m.sample(name, Normal::new(0.0, 2.5)));
    let noise = m.sample("noise", HalfCauchy::new(2.5));
    let candour = answers.sample("candour", Beta::new(1.0, 1.0));
    let is_old = m.flags("is old", rows);
    let habit =
        rows.impute("habit", Bernoulli::logits(base + link * is_old), m.flags("habit", rows));
    let is_reported = Bernoulli::new(candour.at_dim(answers, habit));
    rows.observe("is reported", is_reported, m.present("habit", rows));
    rows.observe("y", Normal::new(of_habit * habit + of_age * is_old, noise), m.input("y", rows));
}

#[test]
fn a_coin_that_hides_by_its_own_value_is_summed_out() -> Result<()> {
    let random = &mut Random::new(12);
    let is_old: Vec<bool> = (0..2000).map(|_| random.coin(0.5)).collect();
    let mut reported = Vec::new();
    let mut y = Vec::new();
    for age in is_old.iter().map(|&is_old| f64::from(is_old)) {
        let habit = random.coin(sigmoid(age - 0.5));
        reported.push(random.coin(if habit { 0.3 } else { 0.85 }).then_some(habit));
        y.push(0.6 * f64::from(habit) + 0.25 * age + 0.25 * random.normal());
    }
    let data = Data::new().with("is old", is_old).with("habit", reported).with("y", y);
    let draws = laplace(habits, &data)?;
    assert_recovers(&draws, "base", &[-0.5], 0.1)?;
    assert_recovers(&draws, "link", &[1.0], 0.13)?;
    assert_recovers(&draws, "of habit", &[0.6], 0.02)?;
    assert_recovers(&draws, "of age", &[0.25], 0.02)?;
    assert_recovers(&draws, "candour", &[0.85, 0.3], 0.025)
}

/// A passenger's title says something of a missing age.
fn passengers(m: &Trace) {
    let rows = m.plate("rows", ..);
    let titles = m.plate("titles", ..);
    let title = m.indices("title", rows, titles);
    let usual_age = titles.sample("usual age", Normal::new(0.0, 2.0));
    let spread = titles.sample("spread", HalfNormal::new(1.0));
    let age = Normal::new(usual_age.at(title), spread.at(title));
    let age = rows.impute("age", age, m.input("age", rows));
    let of_title = titles.sample("of title", Normal::new(0.0, 2.0));
    let logit = of_title.at(title) + m.sample("of age", Normal::new(0.0, 2.0)) * age;
    rows.observe("survived", Bernoulli::logits(logit), m.flags("survived", rows));
}

#[test]
fn a_missing_age_is_learnt_from_the_title_and_the_outcome() -> Result<()> {
    let usual_ages = [-1.0, 0.2, 0.8];
    let spreads = [0.5, 1.0, 0.7];
    let of_titles = [0.3, -0.8, 1.2];
    let random = &mut Random::new(13);
    let titles: Vec<usize> = (0..600).map(|row| row % 3).collect();
    let mut ages = Vec::new();
    let mut survived = Vec::new();
    for &title in &titles {
        let age = usual_ages[title] + spreads[title] * random.normal();
        ages.push(random.coin(0.75).then_some(age));
        survived.push(random.coin(sigmoid(of_titles[title] - 1.2 * age)));
    }
    let titles = Column::of_labels(titles.iter().map(|&title| ["Master", "Mr", "Mrs"][title]));
    let data = Data::new().with("title", titles).with("age", ages).with("survived", survived);
    let draws = sample(passengers, &data)?;
    assert_recovers(&draws, "usual age", &usual_ages, 0.1)?;
    assert_recovers(&draws, "spread", &spreads, 0.08)?;
    assert_recovers(&draws, "of title", &of_titles, 0.3)?;
    assert_recovers(&draws, "of age", &[-1.2], 0.2)
}
