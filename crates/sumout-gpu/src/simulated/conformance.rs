//! The conformance suite, on cards that make the schedule choose differently.

use std::ops::Range;

use sumout_ir::Precision::{self, F32, F64};
use sumout_plan::Hardware;
use sumout_simulator::Order;
use sumout_testing::conformance::{self, Make};

use super::driver::{H100, Simulation};
use crate::hardware::SHADERS;

/// Launches are free, so nothing is small: loops stay on the host, and teams and parts abound.
const QUICK_TO_LAUNCH: Hardware = Hardware { launch_cost: 0, width: 32, groups: 7, ..H100 };
/// Launches are dear, so all that can goes into one workgroup, whose arrays overflow to scratch.
const SLOW_TO_LAUNCH: Hardware =
    Hardware { launch_cost: 1 << 14, width: 32, widest: 64, shared_bytes: 4800, ..H100 };
/// It is soon full, so threads work alone and by fours. Its watchdog cuts their launches.
const SMALL: Hardware =
    Hardware { lanes: 128, groups: 3, width: 32, widest: 32, longest_launch: 3000, ..H100 };
/// How many of the cards, from the first on, are not made up.
const REAL: usize = 3;
/// Each with a precision that it has.
const CARDS: [(Hardware, Precision); 6] = [
    (H100, F64),
    (H100, F32),
    (SHADERS, F32),
    (SMALL, F64),
    (QUICK_TO_LAUNCH, F64),
    (Hardware { subgroup: 1, ..SLOW_TO_LAUNCH }, F64),
];

fn simulation(number: usize) -> Simulation {
    let (hardware, precision) = CARDS[number % CARDS.len()];
    let order = Order::ALL[(number + number / CARDS.len()) % 2];
    Simulation {
        is_real: number % CARDS.len() < REAL,
        ..Simulation::new(hardware, precision, order)
    }
}

fn on(numbers: Range<usize>, case: fn(Make)) {
    for number in numbers {
        println!("simulation {number}");
        case(&|| simulation(number).executor());
    }
}

fn each(case: fn(Make)) {
    on(0..CARDS.len(), case);
}

#[test]
fn unary_functions() {
    on(0..REAL, conformance::unary_functions);
}

#[test]
fn edges() {
    each(conformance::edges);
}

#[test]
fn lengths() {
    each(conformance::lengths);
}

#[test]
fn updates() {
    each(conformance::updates);
}

#[test]
fn thin_products() {
    each(conformance::thin_products);
}

#[test]
fn affine_recurrences() {
    each(conformance::affine_recurrences);
}

#[test]
fn maxima_of_sums() {
    each(conformance::maxima_of_sums);
}

#[test]
fn vector_lookups() {
    each(conformance::vector_lookups);
}

#[test]
fn products() {
    // These take longest, and cards differ little in how they do them.
    on(0..REAL, conformance::products);
}

#[test]
fn epilogues() {
    each(conformance::epilogues);
}

#[test]
fn streamed_sums() {
    each(conformance::streamed_sums);
}

#[test]
fn calls() {
    each(conformance::calls);
    each(conformance::calls_in_a_scan);
}

#[test]
fn factorisations() {
    each(conformance::factorisations);
    each(conformance::factorisations_in_a_scan);
}

#[test]
fn wide_recurrence() {
    each(conformance::wide_recurrence);
}

#[test]
fn random_programs() {
    let seeds = std::env::var("SUMOUT_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    for seed in 1..seeds {
        // Every eighth program is a long one, and those too must meet each card.
        let number = (seed + seed / 8) as usize;
        println!("simulation {number}");
        conformance::random_programs(&|| simulation(number).executor(), seed..seed + 1);
    }
}
