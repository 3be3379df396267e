//! Memory does not grow with the steps.

#[path = "../examples/bilstm/model.rs"]
mod bilstm;
mod common;
#[path = "../examples/dmm/model.rs"]
mod dmm;

use approx::assert_abs_diff_eq;
use common::{gmm, normals, ragged, two_clusters};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout::nn::Linear;
use sumout::prelude::*;
use sumout::{External, ExternalError};
use sumout_testing::allocator::{self, Counting};
use sumout_testing::resident;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const WARM_UP: u64 = 1000;
const STEPS: u64 = 100_000;
const MEGABYTE: isize = 1_000_000;

/// What happened between the end of the warm-up and the last step.
#[derive(Debug)]
struct Growth {
    /// On this thread.
    allocations: usize,
    /// On this thread.
    live_bytes: isize,
    /// From the least to the most that all threads held after a step.
    band: usize,
    resident_bytes: isize,
}

impl Growth {
    fn measure(warm_up: u64, steps: u64, mut step: impl FnMut()) -> Self {
        for _ in 0..warm_up {
            step();
        }
        let resident_before = resident::bytes();
        let before = allocator::this_thread();
        let mut least = usize::MAX;
        let mut most = 0;
        for _ in warm_up..steps {
            step();
            least = least.min(allocator::live_bytes());
            most = most.max(allocator::live_bytes());
        }
        let after = allocator::this_thread();
        assert!(resident_before.is_some() || !cfg!(target_os = "linux"));
        Self {
            allocations: after.allocations - before.allocations,
            live_bytes: after.live - before.live,
            band: most - least,
            resident_bytes: resident::bytes()
                .zip(resident_before)
                .map_or(0, |(after, before)| after as isize - before as isize),
        }
    }

    fn is_flat(&self) -> bool {
        // The band leaves room for the test harness, which reports other tests meanwhile.
        self.live_bytes == 0 && self.band < 32_000 && self.resident_bytes < MEGABYTE
    }
}

fn mixture(device: Device, threads: usize) -> Fit {
    let svi = Svi::new(gmm, AutoDelta::new())
        .optimizer(Adam::new(0.1).betas(0.8, 0.99).decay_to(1e-4, STEPS));
    let mut fit = svi
        .device(device)
        .threads(threads)
        .build(&Data::new().with("x", two_clusters(20_000)))
        .unwrap();
    fit.set("locs", [2.0, 8.0]).unwrap();
    fit
}

fn assert_fitted(fit: &mut Fit) {
    let locs = fit.value("locs").unwrap();
    assert_abs_diff_eq!(locs[..], [0.5, 11.0][..], epsilon = 0.1);
}

#[test]
fn on_one_thread_a_step_allocates_nothing() {
    let _turn = allocator::exclusive();
    let mut fit = mixture(Device::Cpu, 1);
    let growth = Growth::measure(WARM_UP, STEPS, || _ = fit.step().unwrap());
    assert!(growth.is_flat(), "{growth:?}");
    assert_eq!(growth.allocations, 0, "{growth:?}");
    assert_eq!(fit.steps(), STEPS);
    assert_fitted(&mut fit);
}

#[test]
fn nor_does_a_step_that_factorises_or_filters() {
    let _turn = allocator::exclusive();
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let rows = m.dim("rows", ..);
        let scale = m.sample("scale", LogNormal::new(0.0, 1.0));
        let kernel = sumout::gp::Kernel::matern32(scale) + sumout::gp::Kernel::white(0.5);
        m.observe("y", kernel.process(0.0, rows.positions(), rows), m.input("y", rows));
        let step = |last: Value| time.sample("level", Normal::new(last, scale).summed_out());
        time.observe("x", Normal::new(time.scan(0.0.into(), step), 1.0), m.input("x", time));
    };
    let data = Data::new().with("x", normals(100, 1)).with("y", normals(150, 2));
    let mut fit = Svi::new(model, AutoNormal::new()).threads(1).build(&data).unwrap();
    let growth = Growth::measure(10, 1000, || _ = fit.step().unwrap());
    assert!(growth.is_flat(), "{growth:?}");
    assert_eq!(growth.allocations, 0, "{growth:?}");
}

#[cfg(feature = "arrow")]
#[test]
fn a_stream_stays_within_its_report_however_many_rows_it_has() {
    let _turn = allocator::exclusive();
    let folder = tempfile::tempdir().unwrap();
    let xs = sumout::Expression::new(|m| m.noise(m.dim("points", 100_000)).normal());
    let frame =
        sumout::Frame::along(["points"]).with("x", xs.evaluate(&Data::new()).unwrap().value());
    frame.unwrap().write_parquet(folder.path().join("0.parquet")).unwrap();
    for number in 1..20 {
        let [from, to] = [0, number].map(|own| folder.path().join(format!("{own}.parquet")));
        std::fs::copy(from, to).unwrap();
    }
    let table = sumout::Parquet::open(folder.path()).unwrap();
    for rows in [400_000, 2_000_000] {
        let before = allocator::live_bytes();
        let data = table.clone().slice(0..rows).stream("points", 5000);
        let mut fit =
            Svi::new(gmm, AutoDelta::new()).memory_budget(16_000_000).build(&data).unwrap();
        let held = (0..500).map(|_| fit.step().map(|_| allocator::live_bytes() - before).unwrap());
        let most = held.max().unwrap();
        let peak = fit.memory().peak_bytes;
        assert!(peak / 3 < most && most < peak && peak < 8_500_000, "{most} of {peak}");
    }
}

#[cfg(feature = "nuts")]
#[test]
fn chains_share_one_copy_of_the_data() {
    let _turn = allocator::exclusive();
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let groups = m.plate("groups", 40_000);
        let offset = m.input("offset", groups).at(m.indices("group", rows, groups));
        let mean = m.sample("slope", Normal::new(0.0, 1.0)) * offset;
        rows.observe("y", Normal::new(mean, 100.0), m.input("y", rows));
    };
    let groups = Vec::from_iter((0..400_000usize).map(|row| row * 7919 % 40_000));
    let data = Data::new()
        .with("y", normals(400_000, 0))
        .with("offset", normals(40_000, 1))
        .with("group", groups);
    let [one, four] = [1, 4].map(|chains| {
        let nuts = Nuts::new(model)
            .chains(chains)
            .threads(chains)
            .tune(10)
            .draws(10)
            .start_at("slope", 0.1);
        let before = allocator::live_bytes();
        let mut most = 0;
        let draws = nuts.run_with(&data, |_| {
            most = most.max(allocator::live_bytes() - before);
            std::ops::ControlFlow::Continue(())
        });
        let first_chain = draws.unwrap().get("slope").unwrap()[..10].to_vec();
        (most, nuts.forecast(&data).unwrap(), first_chain)
    });
    let data_bytes = 8 * (2 * 400_000 + 40_000);
    for (_, report, _) in [&one, &four] {
        let data = report.buffers.iter().filter(|buffer| buffer.role == sumout::BufferRole::Data);
        assert_eq!(data.map(|buffer| buffer.bytes).sum::<usize>(), data_bytes, "{report}");
    }
    // A chain has its own sums over the groups. A copy of one column would be 3.2 MB more for each.
    let own = one.1.peak_bytes - data_bytes;
    assert!(own < 1_200_000 && four.1.peak_bytes <= data_bytes + 4 * own, "{}", four.1);
    assert!(one.0 > data_bytes && four.0 < four.1.peak_bytes + 1_000_000, "{} {}", one.0, four.0);
    assert_eq!(one.2, four.2);
}

struct Cube;

impl External<1> for Cube {
    fn input_dims(&self) -> [Vec<Dim>; 1] {
        [vec![]]
    }

    fn output_dims(&self) -> [Vec<Dim>; 1] {
        [vec![]]
    }

    fn forward(&self, [x]: [&[f64]; 1], [y]: [&mut [f64]; 1]) -> Result<(), ExternalError> {
        y[0] = x[0].powi(3);
        Ok(())
    }

    fn backward(
        &self,
        [x]: [&[f64]; 1],
        _: [&[f64]; 1],
        [cotangent]: [&[f64]; 1],
        [gradient]: [&mut [f64]; 1],
    ) -> Result<(), ExternalError> {
        gradient[0] = 3.0 * x[0] * x[0] * cotangent[0];
        Ok(())
    }
}

#[test]
fn nor_does_one_that_calls_an_external_operation() {
    let _turn = allocator::exclusive();
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let slope = m.sample("slope", Normal::new(0.0, 1.0));
        let [mean] = Cube.apply("cube", [slope * m.input("x", rows)]);
        rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
    };
    let data = Data::new().with("x", normals(100, 1)).with("y", normals(100, 2));
    let mut fit = Svi::new(model, AutoNormal::new()).threads(1).build(&data).unwrap();
    let growth = Growth::measure(10, 1000, || _ = fit.step().unwrap());
    assert_eq!(growth.allocations, 0, "{growth:?}");
}

#[test]
fn with_threads_memory_stays_in_a_fixed_band() {
    let _turn = allocator::exclusive();
    let mut fit = mixture(Device::Cpu, 2);
    let growth = Growth::measure(WARM_UP, STEPS, || _ = fit.step().unwrap());
    assert!(growth.is_flat(), "{growth:?}");
    assert_fitted(&mut fit);
}

#[test]
fn the_check_catches_a_leak_of_four_bytes_a_step() {
    let _turn = allocator::exclusive();
    let mut fit = mixture(Device::Cpu, 1);
    let growth = Growth::measure(WARM_UP, 10_000, || {
        let loss = fit.step().unwrap() as f32;
        std::hint::black_box(Box::leak(Box::new(loss)));
    });
    assert!(!growth.is_flat(), "{growth:?}");
    assert_eq!(growth.live_bytes, 36_000, "{growth:?}");
    assert!(growth.band > 32_000, "{growth:?}");
}

#[test]
#[cfg_attr(not(feature = "burn-ndarray"), ignore = "needs the feature burn-ndarray")]
fn burn_ndarray_is_flat_too() {
    let _turn = allocator::exclusive();
    let mut fit = mixture(Device::NdArray, 1);
    let growth = Growth::measure(50, 400, || _ = fit.step().unwrap());
    assert!(growth.is_flat(), "{growth:?}");
    assert_fitted(&mut fit);
}

/// 10,000 steps, each on new data of random sizes up to the capacity.
fn assert_flat_as_sizes_change(
    svi: Svi<impl Fn(&Trace), impl sumout::Guide>,
    batch: impl Fn(&mut StdRng) -> Data<'static>,
) {
    let _turn = allocator::exclusive();
    let mut rng = StdRng::seed_from_u64(0);
    let mut fit = svi.threads(1).build(&batch(&mut rng)).unwrap();
    let reserved = fit.memory().reserved_bytes;
    let growth = Growth::measure(100, 10_100, || {
        fit.set_data(&batch(&mut rng)).unwrap();
        fit.step().unwrap();
    });
    assert!(growth.is_flat(), "{growth:?}");
    assert_eq!(fit.memory().reserved_bytes, reserved);
}

fn random_sequences(rng: &mut StdRng) -> Data<'static> {
    ragged(rng.random_range(1..=6), rng.random_range(1..=10), 0.0)
}

#[test]
fn a_deep_markov_model_is_flat_as_lengths_change() {
    let widths = dmm::Widths { latent: 4, state: 48, transition: 8, emitter: 8, outputs: 13 };
    let svi = Svi::new(|m| widths.model(m), |g: &Trace| widths.guide(g)).optimizer(Adam::new(1e-3));
    assert_flat_as_sizes_change(svi.capacity("batch", 6).capacity("time", 10), random_sequences);
}

#[test]
fn a_bidirectional_lstm_is_flat_as_lengths_change() {
    let svi =
        Svi::new(bilstm::model, |g: &Trace| bilstm::guide(g, 2, 8)).optimizer(Adam::new(1e-3));
    assert_flat_as_sizes_change(svi.capacity("batch", 6).capacity("time", 10), random_sequences);
}

#[test]
fn a_linear_map_is_flat_as_the_batch_widens_and_narrows() {
    let model = |m: &Trace| {
        let batch = m.plate("batch", ..);
        let features = m.dim("features", 40);
        let x = m.input("x", (batch, features));
        let mean = Linear::new("map", features, features).without_bias().apply(x) + 1.0;
        batch.observe("y", Normal::new(mean, 1.0).over(features), 2.0 * x);
    };
    assert_flat_as_sizes_change(Svi::new(model, ()).capacity("batch", 100), |rng| {
        Data::new().with("x", normals(40 * rng.random_range(1..=100), 0))
    });
}

#[test]
fn s5_ten_thousand_fits_of_new_sizes_leave_nothing_behind() {
    let _turn = allocator::exclusive();
    let points = two_clusters(10_020);
    let mut size = 0;
    let growth = Growth::measure(20, 10_020, || {
        size += 1;
        Svi::new(gmm, AutoDelta::new())
            .threads(2)
            .build(&Data::new().with("x", &points[..size]))
            .unwrap()
            .step()
            .unwrap();
    });
    // Workers free what this thread allocates for them, so only the total is exact.
    assert!(growth.band < 32_000, "{growth:?}");
    assert!(growth.resident_bytes < MEGABYTE, "{growth:?}");
}

#[test]
fn no_optimiser_allocates_in_a_step() {
    let _turn = allocator::exclusive();
    let optimizers: [sumout::Optimizer; 3] = [
        AdamW::new(0.01).schedule(|step| 1.0 / (1 + step) as f64).into(),
        ClippedAdam::new(0.01).into(),
        Sgd::new(1e-4).momentum(0.9).into(),
    ];
    for optimizer in optimizers {
        let svi = Svi::new(gmm, AutoNormal::new()).optimizer(optimizer).clip_norm(10.0).threads(1);
        let mut fit = svi.build(&Data::new().with("x", two_clusters(100))).unwrap();
        let growth = Growth::measure(10, 2000, || {
            fit.set_kl_weight(0.5).unwrap();
            fit.step().unwrap();
        });
        assert!(growth.is_flat(), "{growth:?}");
        assert_eq!(growth.allocations, 0, "{growth:?}");
    }
}

/// A global vector, a scan of discrete and continuous sites, and a count, on drawn minibatches.
fn everything(m: &Trace) {
    let rows = m.plate("rows", 30);
    let kinds = m.dim("kinds", 2);
    let batch = rows.subsample("batch", 4);
    let locs = m.sample("locs", Normal::new(0.0, 3.0).over(kinds));
    let time = batch.plate("time", 3);
    let rate = m.sample("rate", Gamma::new(2.0, 1.0));
    let spread = batch.sample("count", Poisson::new(rate)) + 1.0;
    let (z, drift) = time.scan((kinds.index(0), Value::from(0.0)), |(z, drift)| {
        let z = time.sample("z", Categorical::new(1.0 + kinds.positions().eq(z), kinds));
        let drift = time.sample("drift", Normal::new(drift, 0.3));
        (z, drift)
    });
    time.observe(
        "y",
        Normal::new(locs.at(z) + drift, spread),
        m.input("y", (rows, time)).at(batch),
    );
}

#[test]
fn no_guide_or_estimator_allocates_in_a_step() {
    fn check(guide: impl sumout::Guide) {
        let count = |g: &Trace| {
            let batch = g.plate("rows", 30).subsample("batch", 4);
            let mean = g.param_in("mean", (), 3.0, Constraint::Positive);
            batch.sample("count", Poisson::new(mean));
        };
        let svi = Svi::new(everything, (count, guide)).particles(2).exact_kl().threads(1);
        let mut fit = svi.build(&Data::new().with("y", normals(90, 0))).unwrap();
        let mut losses = Vec::with_capacity(2000);
        let growth = Growth::measure(10, 2000, || losses.push(fit.step().unwrap()));
        assert!(growth.is_flat(), "{growth:?}");
        assert_eq!(growth.allocations, 0, "{growth:?}");
        assert!(losses[1700..].iter().sum::<f64>() < losses[..300].iter().sum::<f64>());
    }
    let _turn = allocator::exclusive();
    check(AutoDelta::new());
    check(AutoNormal::new());
    check(AutoMultivariateNormal::new());
    check(AutoLowRank::new(2));
    check(AutoFlow::new().width(4));
}

#[test]
fn a_loop_of_the_users_own_allocates_nothing() {
    let _turn = allocator::exclusive();
    let count = |g: &Trace| {
        let mean = g.param_in("mean", (), 3.0, Constraint::Positive);
        g.plate("rows", 30).subsample("batch", 4).sample("count", Poisson::new(mean));
    };
    let svi = Svi::new(everything, (count, AutoNormal::new())).threads(1);
    let mut fit = svi.build(&Data::new().with("y", normals(90, 0))).unwrap();
    let mut position = fit.position().unwrap();
    let mut gradient = position.clone();
    let mut losses = Vec::with_capacity(2000);
    let growth = Growth::measure(10, 2000, || {
        losses.push(fit.next_gradient(&mut gradient).unwrap());
        for (x, slope) in position.iter_mut().zip(&gradient) {
            *x -= 0.005 * slope.clamp(-1.0, 1.0);
        }
        fit.set_position(&position).unwrap();
    });
    assert!(growth.is_flat(), "{growth:?}");
    assert_eq!(growth.allocations, 0, "{growth:?}");
    assert!(losses[1700..].iter().sum::<f64>() < losses[..300].iter().sum::<f64>());
}
