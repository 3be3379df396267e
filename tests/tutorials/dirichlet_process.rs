//! A mixture that finds its own number of clusters, as in Pyro's `dirichlet_process_mixture`.

use approx::assert_abs_diff_eq;
use sumout::Result;
use sumout::prelude::*;

use crate::{BOUND, Random};

fn model(m: &Trace) {
    let clusters = m.plate("clusters", 8);
    let breaks = m.plate("breaks", clusters - 1);
    let points = m.plate("points", ..);
    let axes = m.dim("axes", 2);
    let fractions = breaks.sample("fractions", Beta::new(1.0, 0.5));
    let weights = m.deterministic("weights", fractions.stick_breaking(breaks, clusters));
    let centres = clusters.sample("centres", Normal::new(0.0, 5.0).over(axes));
    let z = points.sample("z", Categorical::new(weights, clusters));
    points.observe("x", Normal::new(centres.at(z), 1.0).over(axes), m.input("x", (points, axes)));
}

#[test]
fn three_of_eight_clusters_take_the_data() -> Result<()> {
    let weights = [0.5, 0.3, 0.2];
    let centres = [[-5.0, 0.0], [4.0, 4.0], [3.0, -5.0]];
    let random = &mut Random::new(8);
    let point = |_| centres[random.category(&weights)].map(|centre| centre + random.normal());
    let x: Vec<f64> = (0..400).flat_map(point).collect();
    let mut fit = Svi::new(model, AutoNormal::new()).fit(&Data::new().with("x", x))?;

    let found_weights = fit.posterior().with_draws(400).mean("weights")?;
    let found_centres = fit.value("centres")?;
    let mut found: Vec<_> = found_weights.iter().zip(found_centres.chunks(2)).collect();
    found.sort_by(|a, b| b.0.total_cmp(a.0));
    for ((&weight, centre), (truth, true_centre)) in
        found.iter().copied().zip(weights.iter().zip(centres))
    {
        assert_abs_diff_eq!(
            weight,
            truth,
            epsilon = BOUND * (truth * (1.0 - truth) / 400.0f64).sqrt()
        );
        assert_abs_diff_eq!(centre, &true_centre[..], epsilon = BOUND / (400.0 * truth).sqrt());
    }
    assert!(found[3..].iter().map(|(weight, _)| *weight).sum::<f64>() < 0.02);
    Ok(())
}
