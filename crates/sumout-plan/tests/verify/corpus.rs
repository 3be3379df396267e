//! Plans of random programs, and of small ones for what those lack.

use std::ops::Range;

use sumout_ir::Sizes;
use sumout_plan::{Plan, Planner, Shapes, Target};
use sumout_testing::{Features, random_program};

use crate::common::{
    matrix_product, recurrence, recurrent_layer, row_sums, scaled_by_data, scatter, softmax,
};

/// The dimension of a random program that `Features::long` applies to.
const LONG_DIM: &str = "d3";

/// A plan for each seed and each way to take its program in pieces.
pub fn random_plans(seeds: Range<u64>, target: Target) -> impl Iterator<Item = Plan> {
    seeds.flat_map(move |seed| {
        // A program comes with data, which a plan does not need. So it is made short and stretched.
        let (program, mut splits) = random_program(seed, Features { long: 1, carries: true });
        let long = program.graph.dim_ids().find(|&dim| program.graph.dim_name(dim) == LONG_DIM);
        let long = long.expect("every random program has it");
        let stretch = [1, 5, 71, 3001][seed as usize % 4];
        for split in splits.iter_mut().flatten().filter(|split| split.dim == long) {
            split.piece *= stretch;
        }
        // Some programs get longer short dimensions too, and so have products and slabs.
        let factor = if seed % 3 == 0 { 12 } else { 1 };
        let sizes = program.sizes();
        let capacity = Sizes::new(&program.graph, |dim| {
            sizes[dim] * factor * if dim == long { stretch } else { 1 }
        });
        let shapes = Shapes::new(&program.graph, capacity, &target);
        let planner = Planner::new(program.graph, vec![program.roots], target);
        splits.into_iter().map(move |splits| planner.plan(&shapes, &splits))
    })
}

pub fn small_plans(target: Target) -> impl Iterator<Item = Plan> {
    let cases = [
        softmax(1_000_000),
        recurrence(),
        recurrent_layer(),
        recurrent_layer().in_pieces("time", 2),
        matrix_product(30),
        row_sums(1024),
        scatter(false),
        scatter(true),
        scaled_by_data(100),
    ];
    cases.into_iter().map(move |case| case.on(target).plan())
}
