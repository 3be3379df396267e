//! `fit` and `check` keep the budget.

use sumout::ErrorKind;
use sumout::prelude::*;
use sumout_testing::allocator::{self, Counting};

use crate::common::normals;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What a call may hold beyond the budget: graphs and plans.
const SMALL_BYTES: usize = 1 << 20;

fn effects(m: &Trace) {
    let rows = m.plate("rows", ..);
    let mean = m.sample("mean", Normal::new(0.0, 1.0));
    let effect = rows.sample("effect", Normal::new(0.0, 1.0));
    rows.observe("y", Normal::new(mean + 0.1 * effect, 1.0), m.input("y", rows));
}

/// Fits within the least of the `budgets` that is not refused, and returns that with the peak.
fn least_that_fits(guide: impl sumout::Guide, rows: usize, budgets: &[usize]) -> (usize, usize) {
    let data = Data::new().with("y", normals(rows, 0));
    let mut svi = Svi::new(effects, guide).threads(1);
    for &budget in budgets {
        svi = svi.memory_budget(budget);
        let floor = allocator::this_thread().live;
        allocator::reset_peak();
        match svi.fit(&data) {
            Ok(mut fit) => {
                assert_eq!(fit.warnings(), []);
                fit.check().unwrap();
                return (budget, (allocator::this_thread().peak - floor) as usize);
            }
            Err(error) => assert_eq!(error.kind(), ErrorKind::TooLarge, "{error}"),
        }
    }
    panic!("none of the budgets is enough");
}

#[test]
fn the_averages_count() {
    let budgets: Vec<usize> = (4..20).map(|megabytes| megabytes * 1_000_000).collect();
    let (budget, peak) = least_that_fits(AutoNormal::new(), 100_000, &budgets);
    assert!(budget > budgets[0] && peak <= budget + SMALL_BYTES, "{peak} of {budget}");
}

#[test]
fn a_search_that_has_no_room_is_left_out() {
    // Its matrices would take 12 MB.
    let (budget, peak) = least_that_fits(AutoNormal::new(), 280, &[500_000]);
    assert!(peak <= budget + SMALL_BYTES, "{peak} of {budget}");
}
