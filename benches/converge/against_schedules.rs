//! The ELBO and the time of `fit`, beside those of the schedule that an example sets by hand.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout::Guide;
use sumout::prelude::*;

use crate::data::{LEVELS, ROWS, Tree};
use crate::{common, hierarchy, lda, timed, vae};

/// Prints both outcomes. `by_hand` gives `svi` its optimiser, and runs it.
fn compare<M: Fn(&Trace) + Clone, G: Guide + Clone>(
    name: &str,
    svi: Svi<M, G>,
    data: &Data,
    by_hand: impl FnOnce(Svi<M, G>) -> sumout::Result<Fit>,
) -> sumout::Result<()> {
    let (mut set, set_seconds) = timed(|| by_hand(svi.clone()))?;
    let (mut free, free_seconds) = timed(|| svi.fit(data))?;
    let set_elbo: f64 = set.posterior().elbo()?;
    let free_elbo: f64 = free.posterior().elbo()?;
    println!(
        "{name:10} by hand: ELBO {set_elbo:.1} in {set_seconds:.2} s  fit: ELBO {free_elbo:.1} in \
         {free_seconds:.2} s and {} steps  gain {:.1}  time ratio {:.2}",
        free.steps(),
        free_elbo - set_elbo,
        free_seconds / set_seconds
    );
    free.warnings().iter().for_each(|warning| println!("{warning}"));
    Ok(())
}

fn stepped(mut fit: Fit, steps: u64) -> sumout::Result<Fit> {
    fit.run(steps)?;
    Ok(fit)
}

fn mixture(rng: &mut StdRng) -> sumout::Result<()> {
    let point = |at: usize| {
        let noise: f64 = rng.sample(rand_distr::StandardNormal);
        0.8 * noise + if at % 5 < 2 { 0.5 } else { 11.0 }
    };
    let data = Data::new().with("x", (0..20_000).map(point).collect::<Vec<f64>>());
    compare("gmm", Svi::new(common::gmm, AutoDelta::new()), &data, |svi| {
        let adam = Adam::new(0.1).betas(0.8, 0.99).decay_to(1e-4, 100_000);
        let mut fit: Fit = svi.optimizer(adam).build(&data)?;
        // The example's search for a start ends near here.
        fit.set("locs", [0.5, 11.0])?;
        stepped(fit, 100_000)
    })
}

fn topics(rng: &mut StdRng) -> sumout::Result<()> {
    let data: Data = lda::simulate(rng);
    compare("lda", Svi::new(lda::lda, lda::guide()), &data, |svi| {
        let svi = svi.optimizer(Adam::new(0.05)).optimizer_for("mix", Adam::new(0.2));
        stepped(svi.build(&data)?, 3000)
    })
}

fn autoencoder(rng: &mut StdRng) -> sumout::Result<()> {
    let images = vae::Images::new(rng);
    let data: Data = images.data(100);
    compare("vae", Svi::new(vae::model, vae::guide).exact_kl(), &data, |svi| {
        stepped(svi.optimizer(Adam::new(3e-3)).build(&data)?, 2000)
    })
}

fn slopes(rng: &mut StdRng) -> sumout::Result<()> {
    let tree = Tree::new(rng, &hierarchy::ROOTS, &LEVELS, ROWS);
    let data: Data = hierarchy::inputs(&tree, 0..tree.y.len());
    let model = |m: &Trace| hierarchy::model(m, &LEVELS, false, false);
    compare("hierarchy", Svi::new(model, AutoNormal::new()), &data, |_| {
        let adam = Adam::new(0.05).betas(0.9, 0.99).decay_to(0.002, 2000);
        let svi = Svi::new(model, AutoNormal::new().start(Start::Median));
        stepped(svi.optimizer(adam).build(&data)?, 2000)
    })
}

type Example = fn(&mut StdRng) -> sumout::Result<()>;

pub fn run(is_wanted: &dyn Fn(&str) -> bool) -> sumout::Result<()> {
    let examples: [(&str, Example); 4] =
        [("gmm", mixture), ("lda", topics), ("vae", autoencoder), ("hierarchy", slopes)];
    for (_, example) in examples.into_iter().filter(|(name, _)| is_wanted(name)) {
        example(&mut StdRng::seed_from_u64(0))?;
    }
    Ok(())
}
