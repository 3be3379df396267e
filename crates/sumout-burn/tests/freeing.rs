//! Each intermediate is dropped at its last use on the adjoint pass.

#![cfg(feature = "ndarray")]

use sumout_ir::Precision;
use sumout_testing::allocator::{self, Counting};
use sumout_testing::series_of_contractions;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn live_bytes_fall_along_the_adjoint_pass() {
    let links = 50;
    let rows = 4096;
    let width = 8;
    let one_intermediate = (rows * width * 4) as isize;
    let program = series_of_contractions(links, rows, width);
    let executor = sumout_burn::ndarray(Precision::F32);
    let plan = program.plan(&*executor, &[]);
    let (mut machine, loaded) = program.load(executor, &plan);
    let history = allocator::history(|| machine.run(loaded, 0, Default::default()));

    let held: Vec<isize> =
        history.iter().map(|live| (live - history[0]) / one_intermediate).collect();
    let top = held.iter().position(|count| count == held.iter().max().unwrap()).unwrap();
    assert!((50..=58).contains(&held[top]), "all 50 are stored at the turn, not {}", held[top]);
    // The most that is held in each tenth of the way back.
    let tenths: Vec<isize> = held[top..]
        .chunks((held.len() - top).div_ceil(10))
        .map(|tenth| *tenth.iter().max().unwrap())
        .collect();
    assert!(tenths.windows(2).all(|pair| (3..=7).contains(&(pair[0] - pair[1]))), "{tenths:?}");
    assert!(held[held.len() - 1] <= 2, "only the gradients remain");
}
