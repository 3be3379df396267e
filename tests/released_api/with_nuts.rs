//! What the feature `nuts` adds.

use std::fmt::Debug;
use std::ops::ControlFlow;
use std::panic::{RefUnwindSafe, UnwindSafe};

use sumout::{
    Column, Data, Device, Draws, Keep, MemoryReport, Nuts, NutsProgress, Precision, Result, Trace,
};

use crate::checks::AutoTraits;

methods! {
    impl['a, M] Nuts<'a, M> where [M: Fn(&Trace)] {
        fn new(model: M) -> Self;
        fn chains(self, chains: usize) -> Self;
        fn tune(self, steps: usize) -> Self;
        fn draws(self, draws: usize) -> Self;
        fn target_accept(self, rate: f64) -> Self;
        fn max_depth(self, depth: usize) -> Self;
        fn seed(self, seed: u64) -> Self;
        fn keep(self, keep: Keep) -> Self;
        fn start_from(self, draws: &'a Draws) -> Self;
        fn start_at<'c>(self, site: &str, elements: impl Into<Column<'c>>) -> Self;
        fn device(self, device: Device) -> Self;
        fn precision(self, precision: Precision) -> Self;
        fn threads(self, threads: usize) -> Self;
        fn memory_budget(self, bytes: usize) -> Self;
        fn forecast(&self, data: &Data<'_>) -> Result<MemoryReport>;
        fn run(&self, data: &Data<'_>) -> Result<Draws>;
        fn run_with(
            &self, data: &Data<'_>, watch: impl FnMut(&NutsProgress) -> ControlFlow<()>,
        ) -> Result<Draws>;
    }
}

implements! {
    Nuts<'a, M>: Send where ['a, M: Send];
    Nuts<'a, M>: Sync where ['a, M: Sync];
    Nuts<'a, M>: Unpin where ['a, M: Unpin];
    Nuts<'a, M>: UnwindSafe where ['a, M: UnwindSafe];
    Nuts<'a, M>: RefUnwindSafe where ['a, M: RefUnwindSafe];
    Nuts<'a, M>: Clone where ['a, M: Clone];
    Nuts<'a, M>: Debug where ['a, M: Debug];
    NutsProgress: AutoTraits, Copy, Debug, PartialEq;
}

fields! {
    NutsProgress {
        chain: usize,
        done: usize,
        total: usize,
        is_tuning: bool,
        divergences: usize,
        tree_depth: usize,
        step_size: f64,
    }
}

const _: fn(sumout::prelude::Nuts<'_, ()>) -> Nuts<'_, ()> = |nuts| nuts;

fn is_covariant<'short, 'long: 'short, M>(nuts: Nuts<'long, M>) -> Nuts<'short, M> {
    nuts
}
