//! NUTS, end to end.

#[path = "../common/mod.rs"]
mod common;
mod mass;
mod ode;
mod posteriordb;
#[path = "../posteriors/mod.rs"]
mod posteriors;
mod starts;
mod warnings;

use std::ops::ControlFlow;

use approx::assert_abs_diff_eq;
use common::{gmm, normals, two_clusters};
use sumout::prelude::*;
use sumout::{BufferRole, Draws, ErrorKind, Warning, WarningKind};
use sumout_testing::allocator::{self, Counting};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Within four standard errors.
#[track_caller]
fn assert_posterior(draws: &Draws, site: &str, mean: f64, sd: f64) {
    let summary = draws.summary_of([site], 0.9).unwrap();
    let row = &summary.rows[0];
    assert_abs_diff_eq!(row.mean, mean, epsilon = 4.0 * row.mcse);
    assert_abs_diff_eq!(row.sd, sd, epsilon = 4.0 * sd / row.ess_tail.sqrt());
    assert!(row.ess_tail > 400.0, "{summary}");
}

/// The text of the one warning of this kind.
#[track_caller]
fn warning(all: &[Warning], kind: WarningKind) -> String {
    let of_kind: Vec<&Warning> = all.iter().filter(|warning| warning.kind() == kind).collect();
    assert_eq!(of_kind.len(), 1, "{kind:?} in {all:#?}");
    of_kind[0].to_string()
}

fn mean_of_rows(m: &Trace) {
    let rows = m.plate("rows", ..);
    let batch = rows.subsample("batch", 2);
    let mean = m.sample("mean", Normal::new(0.0, 1.0));
    batch.observe("y", Normal::new(mean, 1.0), m.input("y", rows).at(batch));
}

fn eight_rows() -> Data<'static> {
    Data::new().with("y", [1, 2, 3, 4, 5, 6, 7, 8])
}

#[test]
fn h1_a_support_may_depend_on_a_latent() {
    let _turn = allocator::exclusive();
    let model = |m: &Trace| {
        let x = m.sample("x", Uniform::new(0.0, 1.0));
        m.sample("y", Uniform::new(0.0, x));
    };
    let draws = Nuts::new(model).run(&Data::new()).unwrap();
    assert_posterior(&draws, "x", 0.5, f64::sqrt(1.0 / 12.0));
    assert_posterior(&draws, "y", 0.25, f64::sqrt(7.0) / 12.0);
}

#[test]
fn h2_a_minibatch_is_all_its_rows() {
    let _turn = allocator::exclusive();
    let draws =
        Nuts::new(mean_of_rows).run(&eight_rows().with("batch", [0, 1]).size("batch", 2)).unwrap();
    assert_posterior(&draws, "mean", 4.0, 1.0 / 3.0);

    let streamed = |m: &Trace| {
        let batch = m.plate("rows", 100).subsample("batch", ..);
        let mean = m.sample("mean", Normal::new(0.0, 1.0));
        batch.observe("y", Normal::new(mean, 1.0), m.input("y", batch));
    };
    let error = Nuts::new(streamed).run(&eight_rows()).unwrap_err();
    assert!(error.to_string().contains("it has 8 elements, but needs 100"), "{error}");
}

#[test]
fn h4_a_model_with_no_finite_start_names_the_site() {
    let _turn = allocator::exclusive();
    let impossible = |m: &Trace| {
        let top = m.sample("top", Uniform::new(0.0, 1.0));
        m.observe("y", Uniform::new(0.0, top), 2.0);
    };
    let error = Nuts::new(impossible).run(&Data::new()).unwrap_err();
    assert_eq!(error.site(), Some("y"), "{error}");
    assert!(error.to_string().contains("none of 100 starts"), "{error}");
    let improper = Nuts::new(|m: &Trace| _ = m.sample("x", Flat::new(Constraint::Real)))
        .run(&Data::new())
        .unwrap_err();
    assert_eq!(improper.site(), Some("x"), "{improper}");
    assert!(improper.to_string().contains("proper prior"), "{improper}");
}

#[test]
fn a_seed_fixes_the_draws_and_chains_differ() {
    let _turn = allocator::exclusive();
    let run = |seed, threads| {
        Nuts::new(mean_of_rows)
            .chains(2)
            .tune(50)
            .draws(20)
            .seed(seed)
            .threads(threads)
            .run(&eight_rows())
            .unwrap()
            .get("mean")
            .unwrap()
    };
    let first = run(1, 1);
    assert_eq!(first, run(1, 4));
    assert_ne!(first, run(2, 1));
    assert_ne!(first[..20], first[20..]);
}

#[test]
fn chains_start_from_a_fitted_guide() {
    let _turn = allocator::exclusive();
    let data = Data::new().with("x", two_clusters(100));
    for start in [[0.0, 10.0], [10.0, 0.0]] {
        let mut fit =
            Svi::new(gmm, AutoNormal::new().start_at("locs", start).start_at("scale", 1.0))
                .optimizer(Adam::new(0.05))
                .build(&data)
                .unwrap();
        fit.run(300).unwrap();
        let starts = fit.posterior().with_draws(4).keep(&Keep::in_memory()).unwrap();
        let draws = Nuts::new(gmm).start_from(&starts).tune(100).draws(50).run(&data).unwrap();
        assert!(
            draws
                .get("locs")
                .unwrap()
                .chunks(2)
                .all(|locs| (locs[0] < locs[1]) == (start[0] < start[1]))
        );
        assert_eq!(
            draws.posterior(gmm, &data).unwrap().most_likely("z").unwrap()[0],
            usize::from(start[0] > start[1])
        );
    }
    // The gradient is exactly 0 there.
    assert!(
        Nuts::new(mean_of_rows).start_at("mean", 4.0).tune(10).draws(10).run(&eight_rows()).is_ok()
    );
}

#[test]
fn f32_leaves_a_start_whose_density_rounds_coarsely() {
    let _turn = allocator::exclusive();
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let mean = m.sample("a", Normal::new(0.0, 100.0))
            + m.sample("b", Normal::new(0.0, 100.0)) * m.input("x", rows);
        let scale = m.sample("scale", HalfCauchy::new(2.5));
        rows.observe("y", Normal::new(mean, scale), m.input("y", rows));
    };
    let x: Vec<f64> = normals(400, 0).iter().map(|x| 100.0 + 15.0 * x).collect();
    let y: Vec<f64> =
        x.iter().zip(normals(400, 1)).map(|(x, noise)| 25.0 + 0.6 * x + 18.0 * noise).collect();
    let draws = Nuts::new(model)
        .precision(Precision::F32)
        .chains(32)
        .tune(300)
        .draws(5)
        .run(&Data::new().with("x", &x).with("y", &y))
        .unwrap();
    assert!(draws.get("scale").unwrap().iter().all(|scale| (15.0..22.0).contains(scale)));
}

#[test]
fn a_funnel_reports_divergences_and_depth() {
    let _turn = allocator::exclusive();
    let funnel = |m: &Trace| {
        let rows = m.plate("rows", 5);
        let scale = m.sample("scale", LogNormal::new(0.0, 3.0));
        rows.sample("x", Normal::new(0.0, scale));
    };
    let mut seen = [0; 4];
    let watch = |progress: &sumout::NutsProgress| {
        seen[progress.chain] = progress.divergences;
        ControlFlow::Continue(())
    };
    let draws =
        Nuts::new(funnel).max_depth(4).target_accept(0.6).run_with(&Data::new(), watch).unwrap();
    let summary = draws.summary().unwrap();
    let depths = draws.statistic("tree_depth").unwrap();
    assert!(summary.divergences > 0, "{summary}");
    assert!(summary.at_max_depth > 0, "{summary}");
    assert!(summary.to_string().contains("raise `target_accept`"), "{summary}");
    assert_eq!(summary.divergences, seen.iter().sum::<usize>());
    assert_eq!(depths.iter().copied().fold(0.0, f64::max), 4.0);
}

#[test]
fn flushed_draws_open_while_the_run_goes_on() {
    let _turn = allocator::exclusive();
    let folder = tempfile::tempdir().unwrap();
    let mut early = None;
    let nuts = Nuts::new(mean_of_rows)
        .chains(1)
        .tune(100)
        .draws(1_000_000)
        .keep(Keep::on_disk(folder.path()));
    // Nothing is written on the way out before this looks, so it sees what a kill would leave.
    let watch = |progress: &sumout::NutsProgress| {
        if progress.done < 1600 {
            return ControlFlow::Continue(());
        }
        early = Some(Draws::open(folder.path()).unwrap().get("mean").unwrap());
        ControlFlow::Break(())
    };
    let all = nuts.run_with(&eight_rows(), watch).unwrap().get("mean").unwrap();
    let early = early.unwrap();
    assert_eq!(all.len(), 1500);
    assert!(early.len() >= 1000);
    assert!(*early == all[..early.len()]);
    assert_eq!(Draws::open(folder.path()).unwrap().per_chain(), 1500);
}

fn wide(m: &Trace) {
    let rows = m.plate("rows", ..);
    // A ridge, which takes trees to their greatest depth.
    let centre = m.sample("centre", Normal::new(0.0, 100.0));
    let x = rows.sample("x", Normal::new(centre, 0.01));
    rows.observe("y", Normal::new(x, 100.0), m.input("y", rows));
}

#[test]
fn the_forecast_covers_the_run_and_disk_does_not_grow() {
    let _turn = allocator::exclusive();
    let data = Data::new().with("y", normals(20_000, 0));
    let [short, long, in_memory] =
        [(20, true), (120, true), (120, false)].map(|(draws, on_disk)| {
            let folder = tempfile::tempdir().unwrap();
            let nuts = Nuts::new(wide)
                .chains(1)
                .max_depth(5)
                .tune(20)
                .draws(draws)
                .keep(if on_disk { Keep::on_disk(folder.path()) } else { Keep::in_memory() });
            let before = allocator::live_bytes();
            let mut peak = 0;
            let watch = |_: &_| {
                peak = peak.max(allocator::live_bytes() - before);
                ControlFlow::Continue(())
            };
            nuts.run_with(&data, watch).unwrap();
            let planned = nuts.forecast(&data).unwrap().peak_bytes;
            assert!(peak <= planned, "{peak} of {planned}");
            assert!(peak > planned / 2, "{peak} of {planned}");
            peak
        });
    assert!(long < short + 2_000_000, "{short} {long} {in_memory}");
    assert!(in_memory > long + 16_000_000, "{short} {long} {in_memory}");
}

#[test]
fn the_budget_refuses_before_the_run() {
    let _turn = allocator::exclusive();
    let sizes = Data::new().size("rows", 100_000);
    let nuts = Nuts::new(wide).chains(1).memory_budget(300_000_000);
    let refusal = nuts.forecast(&sizes).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::TooLarge, "{refusal}");
    assert!(refusal.to_string().contains("800.0 MB for `x` (draws)"), "{refusal}");
    assert_eq!(
        nuts.run(&Data::new().with("y", vec![0.0; 100_000])).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    let report =
        nuts.clone().keep(Keep::on_disk("unused").for_criticism()).forecast(&sizes).unwrap();
    assert!(
        [BufferRole::Sampler, BufferRole::Draws, BufferRole::Criticism]
            .into_iter()
            .all(|role| report.bytes(role) > 0),
        "{report}"
    );
    assert_eq!(
        nuts.clone().keep(Keep::summaries().for_criticism()).forecast(&sizes).unwrap_err().site(),
        Some("centre")
    );
    for wrong in [
        nuts.clone().chains(0),
        nuts.clone().draws(0),
        nuts.clone().max_depth(99),
        nuts.target_accept(1.0),
    ] {
        assert_eq!(wrong.forecast(&sizes).unwrap_err().kind(), ErrorKind::InvalidSetting);
    }
}
