//! Sound plans pass.

use sumout_ir::Precision;
use sumout_plan::{Target, TargetKind};

use crate::common::{cpu, gpu, softmax, unfused};
use crate::corpus::{random_plans, small_plans};

#[test]
fn the_plans_of_random_programs_on_every_target() {
    let seeds = std::env::var("SUMOUT_SEEDS").map_or(200, |count| count.parse().unwrap());
    let evaluator = Target { precision: Precision::F64, kind: TargetKind::Evaluator };
    for target in [cpu(), gpu(), unfused(), evaluator] {
        for plan in small_plans(target).chain(random_plans(0..seeds, target)) {
            assert_eq!(plan.verify(), Ok(()), "{plan}");
        }
    }
}

#[test]
fn forecasts_up_to_the_largest_size() {
    for rows in [1 << 40, 1 << 59, 1 << 62, usize::MAX] {
        assert_eq!(softmax(rows).plan().verify(), Ok(()));
    }
}
