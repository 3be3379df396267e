//! Two of the models of annotation that Paun et al. (2018) compare, as in NumPyro's `annotation`.

use sumout::Result;
use sumout::prelude::*;

use crate::{Random, agreement, assert_recovers, laplace};

const ITEMS: usize = 500;
const SHARES: [f64; 3] = [0.5, 0.3, 0.2];

/// MACE: at each item, an annotator either gives its class or guesses by a habit of their own.
fn mace(m: &Trace) {
    let annotators = m.plate("annotators", ..);
    let items = m.plate("items", ..);
    let classes = m.dim("classes", 3);
    let habit = annotators.sample("habit", Dirichlet::new(10.0, classes));
    let care = annotators.sample("care", Beta::new(2.0, 2.0));
    let class = items.sample("class", Categorical::new(1.0, classes));
    let marks = items.cross(annotators);
    let knows = marks.sample("knows", Bernoulli::new(care));
    let chances = knows.select(class.one_hot(classes), habit);
    marks.observe("mark", Categorical::new(chances, classes), m.input("mark", (items, annotators)));
}

#[test]
fn mace_finds_the_annotators_who_guess() -> Result<()> {
    let care = [0.9, 0.8, 0.7, 0.6, 0.15];
    let random = &mut Random::new(1);
    let classes: Vec<usize> = (0..ITEMS).map(|_| random.category(&[1.0; 3])).collect();
    let mut marks = Vec::new();
    for &class in &classes {
        for care in care {
            marks.push(if random.coin(care) { class } else { random.category(&SHARES) });
        }
    }
    let data = Data::new().size("items", ITEMS).with("mark", marks);
    let draws = laplace(mace, &data)?;
    assert_recovers(&draws, "care", &care, 0.05)?;
    // The best annotator alone is right 93% of the time.
    assert!(agreement(&draws.posterior(mace, &data)?.most_likely("class")?, &classes) > 0.95);
    Ok(())
}

/// Dawid and Skene's model, with each annotator's log odds drawn around those of all.
fn hierarchical(m: &Trace) {
    let annotators = m.plate("annotators", ..);
    let items = m.plate("items", ..);
    let classes = m.plate("classes", 3);
    let said = classes.alias("said");
    let free = m.dim("free", classes - 1);
    let usual = classes.sample("usual", Normal::new(0.0, 2.0).over(free));
    let spread = classes.sample("spread", HalfNormal::new(1.0).over(free));
    let own = Normal::new(usual, spread).over(free);
    let own = annotators.cross(classes).sample_non_centered("own", own);
    // The slice pads the last class's log odds with 0.
    let logits = own.slice(free, 0.0, said);
    m.deterministic("accuracy", logits.softmax(said).rename(said, classes).mean(classes));
    let shares = m.sample("shares", Dirichlet::new(1.0, classes));
    let class = items.sample("class", Categorical::new(shares, classes));
    let mark = Categorical::logits(logits.at(class), said);
    items.cross(annotators).observe("mark", mark, m.input("mark", (items, annotators)));
}

#[test]
fn a_hierarchy_of_annotators_recovers_their_accuracies() -> Result<()> {
    let accuracies = [0.9, 0.85, 0.8, 0.75, 0.7, 0.65];
    let random = &mut Random::new(2);
    let mut marks = Vec::new();
    for _ in 0..ITEMS {
        let class = random.category(&SHARES);
        for accuracy in accuracies {
            let slip = random.category(&[2.0 * accuracy, 1.0 - accuracy, 1.0 - accuracy]);
            marks.push((class + slip) % 3);
        }
    }
    let data = Data::new().size("items", ITEMS).with("mark", marks);
    // Classes can swap, so the start says that annotators tend to be right.
    let nuts = Nuts::new(hierarchical).start_at("usual", [[2, 0], [0, 2], [-2, -2]]);
    let draws = nuts.chains(1).tune(200).draws(200).run(&data)?;
    assert_recovers(&draws, "shares", &SHARES, 0.03)?;
    assert_recovers(&draws, "accuracy", &accuracies, 0.03)
}
