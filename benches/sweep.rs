//! The time for each element of a mixture's table, across sizes and variants, in search of cliffs.

use std::time::Instant;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Variant {
    Plain,
    F64,
    Masked,
    /// Clusters so far apart that most responsibilities underflow.
    Separated,
    StudentT,
    Poisson,
    Bernoulli,
}

#[derive(Clone, Copy)]
struct Case {
    points: usize,
    components: usize,
    features: usize,
    variant: Variant,
}

impl Case {
    fn model(self, m: &Trace) {
        let components = m.plate("components", self.components);
        let points = m.plate("points", ..);
        let features = m.dim("features", self.features);
        let weights = m.sample("weights", Dirichlet::new(1.0, components));
        let locs = components.sample("locs", Normal::new(0.0, 100.0).over(features));
        let x = m.input("x", (points, features));
        let kept = match self.variant {
            Variant::Masked => x.gt(-1.0).all(features),
            _ => true.into(),
        };
        let rows = points.mask(kept);
        let z = rows.sample("z", Categorical::new(weights, components));
        let loc = locs.at(z);
        match self.variant {
            Variant::StudentT => rows.observe("x", StudentT::new(4.0, loc, 1.0).over(features), x),
            Variant::Poisson => rows.observe("x", Poisson::new(loc.exp()).over(features), x),
            Variant::Bernoulli => rows.observe("x", Bernoulli::logits(loc).over(features), x),
            _ => rows.observe("x", Normal::new(loc, 1.0).over(features), x),
        };
    }

    fn seconds(self, threads: usize) -> sumout::Result<f64> {
        let mut rng = StdRng::seed_from_u64(0);
        let spread = if self.variant == Variant::Separated { 14.0 } else { 1.0 };
        let mut element = |at: usize| match self.variant {
            Variant::Poisson => rng.random_range(0..9) as f32,
            Variant::Bernoulli => rng.random_range(0..2) as f32,
            _ => {
                spread * (at / self.features % self.components) as f32
                    + rng.sample::<f32, _>(rand_distr::StandardNormal)
            }
        };
        let x: Vec<f32> = (0..self.points * self.features).map(&mut element).collect();
        let data = Data::new().with("x", x);
        let centres: Vec<f32> = (0..self.components * self.features)
            .map(|at| spread * (at / self.features) as f32)
            .collect();
        let precision = if self.variant == Variant::F64 { Precision::F64 } else { Precision::F32 };
        let mut fit = Svi::new(|m| self.model(m), AutoDelta::new().start_at("locs", centres))
            .precision(precision)
            .threads(threads)
            .build(&data)?;
        step_seconds(&mut fit)
    }
}

/// The best of five runs of about 20 ms.
fn step_seconds(fit: &mut Fit) -> sumout::Result<f64> {
    let mut timed = |steps: u64| -> sumout::Result<f64> {
        let started = Instant::now();
        fit.run(steps)?;
        Ok(started.elapsed().as_secs_f64() / steps as f64)
    };
    let steps = (0.02 / timed(1)?.min(timed(1)?)).ceil() as u64;
    let mut least = f64::INFINITY;
    for _ in 0..5 {
        least = least.min(timed(steps)?);
    }
    Ok(least)
}

fn local_levels(m: &Trace) {
    let rows = m.plate("rows", ..);
    let batch = rows.subsample("batch", 256);
    let level = batch.sample("level", Normal::new(m.param("centre", (), 0.0), 1.0));
    batch.observe("y", Normal::new(level, 1.0), m.input("y", rows).at(batch));
}

fn main() -> sumout::Result<()> {
    let base = Case { points: 50_000, components: 4, features: 1, variant: Variant::Plain };
    let points =
        [10, 15, 16, 17, 100, 1000, 1023, 1025, 3000, 10_000, 100_000, 1_000_000, 10_000_000]
            .map(|points| Case { points, ..base });
    let components =
        [2, 3, 7, 8, 9, 16, 17, 33, 64, 128, 256].map(|components| Case { components, ..base });
    let features =
        [2, 3, 7, 8, 9, 16, 17, 33, 64, 128, 256].map(|features| Case { features, ..base });
    let variants = [
        Variant::Plain,
        Variant::F64,
        Variant::Masked,
        Variant::Separated,
        Variant::StudentT,
        Variant::Poisson,
        Variant::Bernoulli,
    ];
    let variants = [(4, 1), (16, 8)].into_iter().flat_map(|(components, features)| {
        variants.map(|variant| Case { components, features, variant, ..base })
    });
    println!(
        "  points  components  features  variant       µs a step  ns an element  \
         speed-up from threads"
    );
    for case in [&points[..], &components, &features].concat().into_iter().chain(variants) {
        let Case { points, components, features, variant } = case;
        let alone = case.seconds(1)?;
        let all = case.seconds(0)?;
        let each = 1e9 * all / (points * components * features) as f64;
        println!(
            "{points:8}  {components:10}  {features:8}  {:10}  {:11.1}  {each:13.3}  {:21.2}",
            format!("{variant:?}"),
            1e6 * all,
            alone / all
        );
    }
    for rows in [10_000, 10_000_000] {
        let data = Data::new().with("y", vec![1.0f32; rows]);
        let mut fit = Svi::new(local_levels, AutoNormal::new()).build(&data)?;
        println!(
            "a minibatch of 256 out of {rows} rows: {:.1} µs a step",
            1e6 * step_seconds(&mut fit)?
        );
    }
    Ok(())
}
