//! Dawid and Skene's noisy raters, from one row for each rating, with the true classes summed out.

use crate::BOUND;
use approx::assert_abs_diff_eq;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use sumout::prelude::*;

const CLASSES: [&str; 3] = ["cat", "dog", "fox"];
const SHARES: [f64; 3] = [0.5, 0.3, 0.2];
const ACCURACIES: [f64; 5] = [0.9, 0.85, 0.8, 0.75, 0.6];
const ITEMS: usize = 600;
const RATED: f64 = 0.85;

fn model(m: &Trace) {
    let classes = m.plate("classes", ..);
    let raters = m.plate("raters", ..);
    let items = m.plate("items", ..);
    let rows = m.plate("rows", ..);
    let said = classes.alias("said");
    let shares = m.sample("shares", Dirichlet::new(1.0, classes));
    // Raters who beat chance tie each class to its label.
    let lean = 1.5 + 2.0 * classes.dim().positions().eq(said.positions());
    let confusion = raters.cross(classes).sample("confusion", Dirichlet::new(lean, said));
    let class = items.sample("class", Categorical::new(shares, classes));
    let item = m.indices("item", rows, items);
    let rater = m.indices("rater", rows, raters);
    let rating = Categorical::new(confusion.at(rater).at(class.at(item)), said);
    rows.mask(m.present("rating", rows)).observe("rating", rating, m.indices("rating", rows, said));
}

/// The table, in which a skipped rating is an empty cell, and each item's class.
fn simulate() -> (String, Vec<usize>) {
    let rng = &mut StdRng::seed_from_u64(2);
    let shares = rand_distr::weighted::WeightedIndex::new(SHARES).unwrap();
    let classes: Vec<usize> = (0..ITEMS).map(|_| rng.sample(&shares)).collect();
    let mut text = String::from("item,rater,rating\n");
    for (item, class) in classes.iter().enumerate() {
        for (rater, accuracy) in ACCURACIES.into_iter().enumerate() {
            let slip = if rng.random_bool(accuracy) { 0 } else { rng.random_range(1..3) };
            let rating = if rng.random_bool(RATED) { CLASSES[(class + slip) % 3] } else { "" };
            text += &format!("photo {item},rater {rater},{rating}\n");
        }
    }
    (text, classes)
}

#[test]
fn a_point_estimate_recovers_accuracies_and_classes() -> sumout::Result<()> {
    let (text, classes) = simulate();
    let table = Csv::new().labels(["item", "rater", "rating"]).read_from(text.as_bytes())?;
    let data = table.data().labels("classes", CLASSES);
    // Equal weights within each row are neutral; a random start can settle on permuted classes.
    let guide = AutoDelta::new().start_at("confusion", 1.0 / 3.0);
    let mut fit = Svi::new(model, guide).optimizer(Adam::new(0.1)).build(&data)?;
    fit.run(200)?;

    // A binomial error, with a third of the information lost because the classes are hidden.
    let error = |p: f64, n: f64| (1.5 * p * (1.0 - p) / n).sqrt();
    let shares = fit.value("shares")?;
    let confusion = fit.value("confusion")?;
    for (class, share) in SHARES.into_iter().enumerate() {
        assert_abs_diff_eq!(shares[class], share, epsilon = BOUND * error(share, ITEMS as f64));
        for (rater, accuracy) in ACCURACIES.into_iter().enumerate() {
            let error = error(accuracy, ITEMS as f64 * share * RATED);
            assert_abs_diff_eq!(
                confusion[9 * rater + 4 * class],
                accuracy,
                epsilon = BOUND * error
            );
        }
    }

    // If the marginals are calibrated, they predict how many classes come out right.
    let best = fit.posterior().most_likely("class")?;
    let marginals = fit.posterior().marginals("class")?;
    let right = best.iter().zip(&classes).filter(|(a, b)| a == b).count() as f64 / ITEMS as f64;
    let claimed =
        marginals.chunks(3).zip(best.iter()).map(|(p, &k)| p[k]).sum::<f64>() / ITEMS as f64;
    assert_abs_diff_eq!(right, claimed, epsilon = BOUND * error(claimed, ITEMS as f64));
    assert!(right > ACCURACIES[0], "the panel should beat its best rater, but scores {right}");
    Ok(())
}
