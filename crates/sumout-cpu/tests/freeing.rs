//! Lifetimes and the arena, on a series of 50 contractions whose intermediates must be stored.

use approx::assert_abs_diff_eq;
use sumout_cpu::Cpu;
use sumout_ir::Precision::F32;
use sumout_plan::{BufferRole, Step};
use sumout_testing::allocator::{self, Counting};
use sumout_testing::{Program, series_of_contractions};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const INTERMEDIATE_BYTES: usize = 1 << 20;

/// A narrow series is fused into one region each way; a wide one is a region for each product.
fn narrow_and_wide() -> [Program; 2] {
    [8, 64].map(|width| series_of_contractions(50, INTERMEDIATE_BYTES / 4 / width, width))
}

#[test]
fn nan_in_each_released_slot_changes_no_gradient() {
    for program in narrow_and_wide() {
        let plain = program.run(Box::new(Cpu::new(F32, 1)), &[]);
        assert!(
            plain
                .iter()
                .all(|root| root.iter().all(|x| x.is_finite()) && root.iter().any(|&x| x != 0.0))
        );
        assert_eq!(program.run(Box::new(Cpu::new(F32, 1).poisoning()), &[]), plain);
    }
}

#[test]
fn a_slot_released_too_early_would_show() {
    let [program, _] = narrow_and_wide();
    let cpu = Cpu::new(F32, 1).poisoning();
    let mut plan = program.plan(&cpu, &[]);
    let (saved, born) = plan
        .buffers
        .iter()
        .enumerate()
        .find(|(_, buffer)| buffer.saved)
        .map(|(at, buffer)| (at, buffer.life.first))
        .unwrap();
    let Some(Step::Region(region)) = plan.phases.iter_mut().flatten().nth(born) else {
        panic!("the series has no loops")
    };
    region.releases.push(saved);
    let (mut machine, loaded) = program.load(Box::new(cpu), &plan);
    machine.run(loaded, 0, Default::default());
    assert!(
        machine.output(loaded, 1, &program.graph[program.roots[1]].dims).iter().any(|x| x.is_nan())
    );
}

#[test]
fn the_arena_is_tight_and_the_report_is_true() {
    for program in narrow_and_wide() {
        let cpu = Cpu::new(F32, 1);
        let plan = program.plan(&cpu, &[]);
        let report = plan.report(None);
        // The last link is stored as the slope of its tanh, which counts as the adjoint's own
        // scratch.
        assert!(report.bytes(BufferRole::Saved) >= 49 * INTERMEDIATE_BYTES, "{report:#}");
        assert!(report.peak_bytes >= 51 * INTERMEDIATE_BYTES, "{report:#}");
        let live = plan.largest_live_set(|buffer| buffer.layout.len);
        assert!(plan.arena_len as f64 <= 1.25 * live as f64, "{} against {live}", plan.arena_len);

        allocator::reset_peak();
        let before = allocator::this_thread().live;
        let (mut machine, loaded) = program.load(Box::new(cpu), &plan);
        machine.run(loaded, 0, Default::default());
        let seen = (allocator::this_thread().peak - before) as f64;
        assert_abs_diff_eq!(report.peak_bytes as f64 / seen, 1.0, epsilon = 0.05f64.next_down());
    }
}
