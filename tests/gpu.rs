//! What a GPU promises. `SUMOUT_TEST_DEVICE` names the device, and the default is wgpu.

#[path = "../examples/bilstm/model.rs"]
mod bilstm;
mod common;

use std::ops::ControlFlow;

use approx::assert_relative_eq;
use common::{gmm, loss_and_gradients, normals, ragged, two_clusters};
use sumout::prelude::*;
use sumout::{Density, ErrorKind};
use sumout_testing::allocator::{self, Counting};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn gpu() -> Device {
    match common::device() {
        Device::Cpu => Device::Wgpu,
        device => device,
    }
}

fn points(count: usize) -> Data<'static> {
    Data::new().with("x", two_clusters(count))
}

fn mixture(device: Device) -> Svi<fn(&Trace), AutoDelta> {
    Svi::new(gmm as fn(&Trace), AutoDelta::new().start_at("locs", [1.0, 8.0])).device(device)
}

fn hmm(m: &Trace) {
    let states = m.dim("states", 8);
    let sequences = m.plate("sequences", ..);
    let next = states.alias("next");
    let time = sequences.plate("time", ..);
    let moves = m.sample("moves", Dirichlet::new(1.0, next).over(states));
    let locs = m.sample("locs", Normal::new(0.0, 3.0).over(states));
    let z = time.scan(states.index(0), |z| time.sample("z", Categorical::new(moves.at(z), next)));
    time.observe("y", Normal::new(locs.at(z), 1.0), m.input("y", (sequences, time)));
}

#[test]
fn a_device_that_cannot_be_used_says_what_to_do() {
    let refusal = |device: Device, precision| {
        mixture(device).precision(precision).build(&points(5)).unwrap_err()
    };
    let absent = refusal(Device::Cuda(99), Precision::F32);
    let fix = if cfg!(feature = "cuda") { "the device `cpu`" } else { "enable the feature `cuda`" };
    assert_eq!(absent.kind(), ErrorKind::Device, "{absent}");
    assert!(absent.to_string().contains(fix), "{absent}");
    let absent = refusal("burn-cuda:99".parse().unwrap(), Precision::F32);
    let fix = if cfg!(feature = "burn-cuda") { "the device `cpu`" } else { "feature `burn-cuda`" };
    assert!(absent.site() == Some("burn-cuda:99") && absent.to_string().contains(fix), "{absent}");
    let narrow = refusal(Device::Wgpu, Precision::F64);
    let cause = if cfg!(feature = "wgpu") { "it has no f64" } else { "enable the feature `wgpu`" };
    assert!(narrow.to_string().contains(cause), "{narrow}");
}

#[test]
#[ignore = "needs a GPU, or lavapipe"]
fn a_mixture_step_is_a_few_launches_and_no_traffic() {
    let _turn = allocator::exclusive();
    let [mut cpu, mut fit] =
        [Device::Cpu, gpu()].map(|device| mixture(device).build(&points(20_000)).unwrap());
    fit.step().unwrap();
    let before = fit.activity();
    let loss = fit.run(500).unwrap();
    let after = fit.activity();
    assert!((500..=5 * 500).contains(&(after.launches - before.launches)), "{before:?} {after:?}");
    // At the end it reads the count of steps and the last loss.
    assert_eq!(after.bytes_to_device, before.bytes_to_device);
    assert_eq!(after.bytes_from_device, before.bytes_from_device + 8);
    assert_eq!(after.waits, before.waits + 2);
    assert_relative_eq!(loss, cpu.run(501).unwrap(), epsilon = 1e-4, max_relative = 9e-5);
}

#[test]
#[ignore = "needs a GPU, or lavapipe"]
fn launches_in_a_markov_chain_do_not_grow_with_its_length() {
    let _turn = allocator::exclusive();
    for sequences in [1, 100] {
        let [short, long] = [40, 160].map(|steps| {
            let data =
                Data::new().with("y", normals(sequences * steps, 0)).size("sequences", sequences);
            let [mut cpu, mut fit] = [Device::Cpu, gpu()].map(|device| {
                Svi::new(hmm, AutoDelta::new())
                    .capacity("time", 160)
                    .device(device)
                    .build(&data)
                    .unwrap()
            });
            assert_relative_eq!(
                loss_and_gradients(&mut fit)[..],
                loss_and_gradients(&mut cpu)[..],
                epsilon = 1e-3,
                max_relative = 9e-4
            );
            let before = fit.activity().launches;
            fit.step().unwrap();
            fit.activity().launches - before
        });
        assert_eq!(short, long, "{sequences} sequences: {short} and {long}");
        assert!(long < 30, "{sequences} sequences: {short} and {long}");
    }
}

fn stays_flat(steps: usize) {
    let _turn = allocator::exclusive();
    let mut fit = mixture(gpu()).capacity("points", 500).build(&points(100)).unwrap();
    fit.step().unwrap();
    let first = fit.activity();
    let report = fit.memory();
    assert!(0 < report.reserved_bytes, "{report}");
    assert!(report.reserved_bytes <= report.peak_bytes, "{report}");
    for round in 0..steps / 20 {
        // The first half keeps its batch.
        if round >= steps / 40 {
            fit.set_data(&points(1 + round * 37 % 500)).unwrap();
        }
        fit.run(20).unwrap();
        let now = fit.activity();
        assert_eq!(now.pool_in_use_bytes, first.pool_in_use_bytes);
        assert_eq!(now.pool_reserved_bytes.max(report.peak_bytes), report.peak_bytes);
        assert_eq!(now.kernels, first.kernels);
    }
}

#[test]
#[ignore = "needs a GPU, or lavapipe"]
fn memory_is_flat_and_new_sizes_compile_nothing() {
    stays_flat(10_000);
}

#[test]
#[ignore = "needs real hardware"]
fn on_hardware_memory_is_flat_for_100_000_steps() {
    stays_flat(100_000);
}

#[test]
#[ignore = "needs a GPU, or lavapipe"]
fn host_memory_is_flat_for_an_lstm_with_changing_lengths() {
    let _turn = allocator::exclusive();
    let svi = Svi::new(bilstm::model, |g: &Trace| bilstm::guide(g, 1, 4));
    let [mut cpu, mut fit] = [Device::Cpu, gpu()]
        .map(|device| svi.clone().device(device).build(&ragged(3, 12, f64::NAN)).unwrap());
    assert_relative_eq!(
        loss_and_gradients(&mut fit)[..],
        loss_and_gradients(&mut cpu)[..],
        epsilon = 1e-3,
        max_relative = 9e-4
    );
    #[derive(Debug)]
    struct Held {
        live_bytes: usize,
        resident_bytes: usize,
        kernels: u64,
    }
    let mut run = || {
        fit.run_on((0..300).map(|step| ragged(3, 2 + step % 11, 0.0))).unwrap();
        Held {
            live_bytes: allocator::live_bytes(),
            resident_bytes: sumout_testing::resident::bytes().unwrap_or(0),
            kernels: fit.activity().kernels,
        }
    };
    run();
    let warm = run();
    let late = run();
    assert!(late.live_bytes < warm.live_bytes + 20_000, "{warm:?} {late:?}");
    assert!(late.resident_bytes < warm.resident_bytes + 2_000_000, "{warm:?} {late:?}");
    assert_eq!(late.kernels, warm.kernels);
}

#[test]
#[ignore = "needs a GPU, or lavapipe"]
fn a_step_that_fails_in_the_queue_changes_nothing() {
    let _turn = allocator::exclusive();
    // The parameter walks down to where its root is NaN.
    let model = |m: &Trace| {
        let x = m.param("x", (), 1.05);
        m.factor("root", 1e-6 * x.sqrt() - x);
    };
    let [cpu, on_gpu] = [Device::Cpu, gpu()].map(|device| {
        let mut fit = Svi::new(model, ())
            .optimizer(Adam::new(0.1))
            .device(device)
            .build(&Data::new())
            .unwrap();
        let error = fit.run(100).unwrap_err();
        let steps = fit.steps();
        let x = fit.value("x").unwrap()[0];
        fit.set("x", 5.0).unwrap();
        let stop = |progress: &sumout::Progress| {
            if progress.step() == 15 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let loss = fit.run_with(20, stop).unwrap();
        (error, [steps as f64, x, loss, fit.steps() as f64])
    });
    assert_eq!(&on_gpu.0, &cpu.0);
    assert_eq!(on_gpu.1[0], 11.0);
    assert_relative_eq!(on_gpu.1[..], cpu.1[..], epsilon = 1e-4, max_relative = 9e-5);
}

#[test]
#[ignore = "needs a GPU, or lavapipe"]
fn the_budget_bounds_the_pool_and_memory_goes_back() {
    let _turn = allocator::exclusive();
    let mut fit = mixture(gpu()).memory_budget(4_000_000).build(&points(100)).unwrap();
    fit.set_data(&points(400_000)).unwrap();
    fit.step().unwrap();
    assert!((1_600_000..=4_000_000).contains(&fit.memory().reserved_bytes), "{}", fit.memory());
    assert_eq!(fit.set_data(&points(2_000_000)).unwrap_err().kind(), ErrorKind::TooLarge);
    fit.set_data(&points(100)).unwrap();
    fit.shrink_to_fit().unwrap();
    fit.step().unwrap();
    assert!(fit.memory().reserved_bytes < 50_000, "{}", fit.memory());

    // The next fit takes over the pool of the one that was dropped.
    fit.set_data(&points(400_000)).unwrap();
    drop(fit);
    assert!(mixture(gpu()).build(&points(100)).unwrap().memory().reserved_bytes < 50_000);
}

#[test]
#[ignore = "needs a GPU, or lavapipe"]
fn a_checkpoint_moves_between_devices_and_a_fit_between_threads() {
    let _turn = allocator::exclusive();
    let folder = tempfile::tempdir().unwrap();
    let data = points(300);
    let path = folder.path().join("fit.safetensors");
    let svi = Svi::new(gmm, AutoNormal::new());
    let mut fit = svi.build(&data).unwrap();
    for device in [gpu(), Device::Cpu] {
        let thread = std::thread::spawn(move || {
            fit.run(20).unwrap();
            fit
        });
        fit = thread.join().unwrap();
        fit.save(&path).unwrap();
        fit = svi.clone().device(device).resume(&path, &data).unwrap();
    }
    let unbroken = svi.build(&data).unwrap().run(60).unwrap();
    assert_relative_eq!(fit.run(20).unwrap(), unbroken, epsilon = 1e-4, max_relative = 9e-5);
}

#[test]
#[ignore = "needs a GPU, or lavapipe"]
fn lookups_minibatches_and_densities_agree_with_the_cpu() {
    let _turn = allocator::exclusive();
    let model = |m: &Trace| {
        let groups = m.plate("groups", 500);
        let rows = m.plate("rows", ..);
        let b = groups.sample("b", Normal::new(0.0, 1.0));
        let batch = rows.subsample("batch", 3000);
        let mean = b.at(m.indices("group", rows, groups).at(batch))
            + batch.sample("own", Normal::new(0.0, 1.0));
        batch.observe("y", Normal::new(mean, 1.0), m.input("y", rows).at(batch));
    };
    let data = Data::new()
        .with("y", normals(10_000, 0))
        .with("group", (0..10_000).map(|row| row * row % 500).collect::<Vec<_>>());
    let [cpu, on_gpu] = [Device::Cpu, gpu()].map(|device| {
        let mut fit = Svi::new(model, AutoNormal::new()).device(device).build(&data).unwrap();
        let mut density =
            Density::new(model).precision(Precision::F32).device(device).build(&data).unwrap();
        let mut gradient = vec![0.0; 10_500];
        let value = density.evaluate(&normals(10_500, 1), &mut gradient).unwrap();
        let loss = fit.run(10).unwrap();
        [vec![loss, value], fit.value("own.loc").unwrap().into_vec(), gradient].concat()
    });
    assert_relative_eq!(on_gpu[..], cpu[..], epsilon = 1e-3, max_relative = 9e-4);
}

fn grouped(m: &Trace, batch: Option<usize>) {
    let groups = m.plate("groups", 50);
    let all = m.plate("rows", ..);
    let scale = m.sample("scale", LogNormal::new(0.0, 1.0));
    let mean = groups.sample("b", Normal::new(m.sample("a", Normal::new(0.0, 1.0)), 1.0));
    let rows = batch.map_or(all, |size| all.subsample("batch", size));
    let mean = mean.at(m.indices("group", all, groups).at(rows));
    rows.observe("y", Normal::new(mean, scale), m.input("y", all).at(rows));
}

fn grouped_rows(count: usize) -> Data<'static> {
    Data::new()
        .with("y", normals(count, 0))
        .with("group", Vec::from_iter((0..count).map(|row| row % 50)))
}

#[test]
#[ignore = "needs a GPU, or lavapipe"]
fn a_step_on_a_minibatch_sends_nothing() {
    let _turn = allocator::exclusive();
    let [mut cpu, mut fit] = [Device::Cpu, gpu()].map(|device| {
        let svi = Svi::new(|m: &Trace| grouped(m, Some(300)), AutoNormal::new());
        svi.device(device).build(&grouped_rows(1000)).unwrap()
    });
    fit.step().unwrap();
    let before = fit.activity();
    let loss = fit.run(20).unwrap();
    assert_eq!(fit.activity().bytes_to_device, before.bytes_to_device);
    assert_relative_eq!(loss, cpu.run(21).unwrap(), max_relative = 1e-4);
}

#[test]
#[ignore = "needs a GPU, or lavapipe"]
fn a_gradient_is_one_short_read_and_keeps_the_digits_of_many_rows() {
    let _turn = allocator::exclusive();
    let evaluate = |device, precision| {
        let density =
            Density::new(|m: &Trace| grouped(m, None)).precision(precision).device(device);
        let mut density = density.build(&grouped_rows(300_001)).unwrap();
        let mut gradient = vec![0.0; 52];
        let before = density.activity();
        let value = density.evaluate(&normals(52, 1), &mut gradient).unwrap();
        let after = density.activity();
        assert_eq!(after.waits - before.waits, u64::from(device != Device::Cpu));
        assert!(after.bytes_from_device - before.bytes_from_device < 20_000, "{after:?}");
        (value, gradient)
    };
    let (found, slopes) = evaluate(gpu(), Precision::F32);
    let (expected, exact_slopes) = evaluate(Device::Cpu, Precision::F64);
    assert_relative_eq!(found, expected, max_relative = 2e-7);
    assert_relative_eq!(slopes[..], exact_slopes[..], epsilon = 0.1, max_relative = 1e-4);
}

#[test]
#[ignore = "needs a GPU, or lavapipe"]
fn long_chains_agree_with_the_cpu() {
    let _turn = allocator::exclusive();
    let filter = |m: &Trace| {
        let time = m.plate("time", ..);
        let y = m.input("y", time);
        let decay = m.sample("decay", Beta::new(9.0, 1.0));
        let level = time.scan(Value::from(0.0), |level| decay * level + y);
        time.observe("x", Normal::new(0.1 * level, 1.0), y.square());
    };
    let data = Data::new().with("y", normals(5000, 0));
    let in_rows = |m: &Trace| {
        let time = m.plate("sequences", 2).plate("time", ..);
        let y = m.input("y", (m.plate("sequences", 2), time));
        let decay = m.sample("decay", Beta::new(2.0, 2.0));
        let level = time.scan(Value::from(0.0), |level| (decay * level + y).tanh());
        time.observe("x", Normal::new(level, 1.0), y.square());
    };
    let pushed = |m: &Trace| {
        let states = m.dim("states", 9);
        let time = m.plate("time", ..);
        let y = m.input("y", time);
        let next = states.alias("next");
        let logits = m.param("moves", (states, next), 0.0)
            + m.param("push", next, 0.1 * next.positions()) * y;
        let z = time.scan(next.index(0), |z| {
            time.sample("z", Categorical::logits(logits.at_dim(states, z), next))
        });
        time.observe("y", Normal::new(0.3 * z, 1.0), y);
    };
    type Model<'a> = &'a dyn Fn(&Trace);
    let models: [(Model, Data); 4] = [
        (&filter, data.clone()),
        (&in_rows, data.clone()),
        (&pushed, data.clone()),
        (&hmm, data.size("sequences", 2)),
    ];
    for (model, data) in models {
        let [cpu, on_gpu] = [Device::Cpu, gpu()].map(|device| {
            loss_and_gradients(
                &mut Svi::new(model, AutoDelta::new()).device(device).build(&data).unwrap(),
            )
        });
        assert_relative_eq!(on_gpu[..], cpu[..], epsilon = 1e-2, max_relative = 1e-3);
    }
}

#[test]
#[ignore = "needs a GPU, or lavapipe"]
fn two_hundred_different_fits_leave_nothing_behind() {
    let _turn = allocator::exclusive();
    let fit_from = |first: usize| {
        for number in first..first + 100 {
            // Each has constants of its own, and so kernels of its own.
            let model = |m: &Trace| {
                let rows = m.plate("rows", ..);
                let mean = m.sample("mean", Normal::new(number as f64, 1.0));
                rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
            };
            let data = Data::new().with("y", normals(10_000 + 100 * number, 0));
            Svi::new(model, AutoDelta::new()).device(gpu()).build(&data).unwrap().run(2).unwrap();
        }
        [allocator::live_bytes(), sumout_testing::resident::bytes().unwrap_or(0)]
    };
    let [half, all] = [0, 100].map(fit_from);
    assert!(all[0] < half[0] + 100_000, "{half:?} {all:?}");
    // The system's allocator is still settling. Lavapipe's code for 100 fits takes five times this.
    assert!(all[1] < half[1] + 30_000_000, "{half:?} {all:?}");
}
