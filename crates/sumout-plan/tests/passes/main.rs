//! Snapshots of small plans, with a module for each pass. `UPDATE_EXPECT=1` rewrites them.

#[path = "../common/mod.rs"]
mod common;
mod listing;

mod budget;
mod buffers;
mod footprint;
mod fusion;
mod grouping;
mod hoist;
mod kernels;
mod lifetimes;
mod lower;
mod nest;
mod patches;
mod pieces;
mod recompute;
mod recurrences;
mod regions;
mod sharing;
mod slabs;
mod tables;

use expect_test::Expect;
use listing::Show;
use sumout_plan::Plan;

fn check(plan: Plan, show: Show, expected: Expect) {
    assert_eq!(plan.verify(), Ok(()));
    expected.assert_eq(&listing::print(&plan, show));
}
