//! Memory does not grow with the steps.

mod common;

use common::{gmm, two_clusters};
use sumout::prelude::*;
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
        (0..warm_up).for_each(|_| step());
        let (resident_before, before) = (resident::bytes(), allocator::this_thread());
        let (mut least, mut most) = (usize::MAX, 0);
        for _ in warm_up..steps {
            step();
            (least, most) = (least.min(allocator::live_bytes()), most.max(allocator::live_bytes()));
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
    common::assert_close(&fit.value("locs").unwrap(), &[0.5, 11.0], 0.1);
}

#[test]
fn on_one_thread_a_step_allocates_nothing() {
    let (_turn, mut fit) = (allocator::exclusive(), mixture(Device::Cpu, 1));
    let growth = Growth::measure(WARM_UP, STEPS, || _ = fit.step().unwrap());
    assert!(growth.is_flat() && growth.allocations == 0, "{growth:?}");
    assert_eq!(fit.steps(), STEPS);
    assert_fitted(&mut fit);
}

#[test]
fn with_threads_memory_stays_in_a_fixed_band() {
    let (_turn, mut fit) = (allocator::exclusive(), mixture(Device::Cpu, 2));
    let growth = Growth::measure(WARM_UP, STEPS, || _ = fit.step().unwrap());
    assert!(growth.is_flat(), "{growth:?}");
    assert_fitted(&mut fit);
}

#[test]
fn the_check_catches_a_leak_of_four_bytes_a_step() {
    let (_turn, mut fit) = (allocator::exclusive(), mixture(Device::Cpu, 1));
    let growth = Growth::measure(WARM_UP, 10_000, || {
        _ = std::hint::black_box(Box::leak(Box::new(fit.step().unwrap() as f32)))
    });
    assert!(!growth.is_flat() && growth.live_bytes == 36_000 && growth.band > 32_000, "{growth:?}");
}

#[test]
#[cfg_attr(not(feature = "burn-ndarray"), ignore = "needs the feature burn-ndarray")]
fn burn_ndarray_is_flat_too() {
    let (_turn, mut fit) = (allocator::exclusive(), mixture(Device::NdArray, 1));
    let growth = Growth::measure(50, 400, || _ = fit.step().unwrap());
    assert!(growth.is_flat(), "{growth:?}");
    assert_fitted(&mut fit);
}
