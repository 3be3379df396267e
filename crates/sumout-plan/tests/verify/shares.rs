//! The threads that share a scan keep to their own rows.

use expect_test::expect;
use sumout_plan::{Plan, Split};

use crate::common::recurrent_layer;
use crate::edit::first_loop;
use crate::refuses;

fn share_by(plan: &mut Plan, name: &str) {
    let dim = plan.graph.dim_ids().find(|&dim| plan.graph.dim_name(dim) == name).unwrap();
    first_loop(plan).shared = Some(Split { dim, piece: 16 });
}

#[test]
fn a_scan_shared_by_what_it_sums_over() {
    refuses(
        recurrent_layer(),
        |plan| share_by(plan, "units"),
        expect!["loop 0: two chunks write the same element"],
    );
}

#[test]
fn a_share_without_a_thread() {
    refuses(
        recurrent_layer(),
        |plan| plan.threads = 1,
        expect!["loop 0: reaches outside the scratch"],
    );
}

#[test]
fn a_buffer_that_another_thread_may_still_need() {
    let corrupt = |plan: &mut Plan| {
        let inside = plan.regions().nth(3).unwrap().releases[0];
        plan.buffers[inside].life.last = 3;
    };
    refuses(recurrent_layer(), corrupt, expect!["buffer 2: outside the buffer's life"]);
}
