//! `Plan::verify` accepts the planner's plans, and refuses them once they are corrupted.

#[path = "../common/mod.rs"]
mod common;
mod corpus;
mod edit;

mod accepts;
mod arena;
mod bounds;
mod chunks;
mod everywhere;
mod flow;
mod shares;
mod structure;

use common::Case;
use expect_test::Expect;
use sumout_plan::Plan;

/// Checks that the plan of `case` passes, and fails as `expected` after `corrupt`.
///
/// The snapshots in `tests/passes/` show these plans, with the numbers of regions and buffers.
#[track_caller]
fn refuses(case: Case, corrupt: impl FnOnce(&mut Plan), expected: Expect) {
    let mut plan = case.plan();
    assert_eq!(plan.verify(), Ok(()));
    corrupt(&mut plan);
    let error = plan.verify().expect_err("the corrupted plan passes");
    expected.assert_eq(&error.to_string());
}
