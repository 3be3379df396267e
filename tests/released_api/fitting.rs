//! Stochastic variational inference: settings, guides, optimisers, fits and their reports.

use std::fmt::{Debug, Display};
use std::ops::ControlFlow;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::str::FromStr;

use sumout::{
    Activity, Adam, AdamW, Array, AutoDelta, AutoLowRank, AutoMultivariateNormal, AutoNormal,
    BufferReport, BufferRole, ClippedAdam, Column, Data, Device, EliminationReport,
    EliminationStep, Error, Evaluation, Expression, Fit, Guide, History, Keep, MemoryReport,
    Optimizer, Posterior, Precision, Profile, Progress, RegionProfile, Result, Sgd, Start, Svi,
    Trace, Value,
};

use crate::checks::AutoTraits;

methods! {
    impl[M, G] Svi<M, G> where [M: Fn(&Trace), G: Guide] {
        fn new(model: M, guide: G) -> Self;
        fn optimizer(self, optimizer: impl Into<Optimizer>) -> Self;
        fn optimizer_for(self, name: &str, optimizer: impl Into<Optimizer>) -> Self;
        fn freeze(self, name: &str) -> Self;
        fn clip_norm(self, bound: f64) -> Self;
        fn particles(self, particles: usize) -> Self;
        fn exact_kl(self) -> Self;
        fn seed(self, seed: u64) -> Self;
        fn best_of(self, starts: u64) -> Self;
        fn device(self, device: Device) -> Self;
        fn precision(self, precision: Precision) -> Self;
        fn threads(self, threads: usize) -> Self;
        fn memory_budget(self, bytes: usize) -> Self;
        fn capacity(self, dim: &str, size: usize) -> Self;
        fn forecast(&self, data: &Data<'_>) -> Result<MemoryReport>;
        fn forecast_draws(
            &self, data: &Data<'_>, draws: usize, keep: &Keep,
        ) -> Result<MemoryReport>;
        fn build(&self, data: &Data<'_>) -> Result<Fit>;
        fn resume(&self, path: impl AsRef<Path>, data: &Data<'_>) -> Result<Fit>;
    }
    impl[] Fit {
        fn save(&self, path: impl AsRef<Path>) -> Result<()>;
        fn load_parameters(&mut self, path: impl AsRef<Path>) -> Result<()>;
        fn loss(&mut self) -> Result<f64>;
        fn loss_and_gradients(&mut self) -> Result<Evaluation>;
        fn steps(&self) -> u64;
        fn parameters(&self) -> impl Iterator<Item = &str>;
        fn labels(&self, dim: &str) -> Option<&[String]>;
        fn value(&mut self, name: &str) -> Result<Array>;
        fn set<'a>(&mut self, parameter: &str, elements: impl Into<Column<'a>>) -> Result<()>;
        fn load_weights(&mut self, path: impl AsRef<Path>, prefix: &str) -> Result<()>;
        fn set_learning_rate(&mut self, rate: f64) -> Result<()>;
        fn set_kl_weight(&mut self, weight: f64) -> Result<()>;
        fn set_data(&mut self, data: &Data<'_>) -> Result<()>;
        fn run_on<'a>(&mut self, batches: impl IntoIterator<Item = Data<'a>>) -> Result<f64>;
        fn best_of(
            &mut self, starts: u64, adjust: impl FnMut(&mut Fit, u64) -> Result<()>,
        ) -> Result<f64>;
        fn posterior(&mut self) -> Posterior<'_>;
        fn posterior_on(&self, data: &Data<'_>) -> Result<Posterior<'_>>;
        fn memory(&self) -> MemoryReport;
        fn activity(&self) -> Activity;
        fn shrink_to_fit(&mut self) -> Result<()>;
        fn elimination(&self) -> EliminationReport;
        fn fused_loops(&self) -> String;
        fn profile(&mut self, steps: u64) -> Result<Profile>;
        fn step(&mut self) -> Result<f64>;
        fn run(&mut self, steps: u64) -> Result<f64>;
        fn run_with(
            &mut self, steps: u64, watch: impl FnMut(&Progress<'_>) -> ControlFlow<()>,
        ) -> Result<f64>;
        fn run_to_convergence(
            &mut self, window: u64, tolerance: f64, most_steps: u64,
        ) -> Result<bool>;
    }
    impl['a] Progress<'a> {
        fn step(&self) -> u64;
        fn loss(&self) -> f64;
        fn gradient_norms(&self) -> impl Iterator<Item = (&str, f64)>;
    }
    impl[] History {
        fn new() -> Self;
        fn record(&mut self, progress: &Progress<'_>) -> ControlFlow<()>;
        fn steps(&self) -> &[u64];
        fn losses(&self) -> &[f64];
        fn gradient_norms(&self) -> impl Iterator<Item = (&str, &[f64])>;
    }
    impl[X] X where [X: Guide] {
        fn trace(&self, trace: &Trace);
    }
    impl[] AutoDelta {
        fn new() -> Self;
        fn hide<'a>(self, sites: impl IntoIterator<Item = &'a str>) -> Self;
        fn only<'a>(self, sites: impl IntoIterator<Item = &'a str>) -> Self;
        fn start(self, start: Start) -> Self;
        fn start_at<'a>(self, site: &str, elements: impl Into<Column<'a>>) -> Self;
    }
    impl[] AutoNormal {
        fn new() -> Self;
        fn hide<'a>(self, sites: impl IntoIterator<Item = &'a str>) -> Self;
        fn only<'a>(self, sites: impl IntoIterator<Item = &'a str>) -> Self;
        fn start(self, start: Start) -> Self;
        fn start_at<'a>(self, site: &str, elements: impl Into<Column<'a>>) -> Self;
        fn start_scale(self, start_scale: f64) -> Self;
    }
    impl[] AutoMultivariateNormal {
        fn new() -> Self;
        fn hide<'a>(self, sites: impl IntoIterator<Item = &'a str>) -> Self;
        fn only<'a>(self, sites: impl IntoIterator<Item = &'a str>) -> Self;
        fn start(self, start: Start) -> Self;
        fn start_at<'a>(self, site: &str, elements: impl Into<Column<'a>>) -> Self;
        fn start_scale(self, start_scale: f64) -> Self;
    }
    impl[] AutoLowRank {
        fn new(rank: usize) -> Self;
        fn hide<'a>(self, sites: impl IntoIterator<Item = &'a str>) -> Self;
        fn only<'a>(self, sites: impl IntoIterator<Item = &'a str>) -> Self;
        fn start(self, start: Start) -> Self;
        fn start_at<'a>(self, site: &str, elements: impl Into<Column<'a>>) -> Self;
        fn start_scale(self, start_scale: f64) -> Self;
    }
    impl[] Adam {
        fn new(rate: f64) -> Self;
        fn weight_decay(self, weight_decay: f64) -> Self;
        fn decay_to(self, rate: f64, steps: u64) -> Self;
        fn schedule(self, factor: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Self;
        fn betas(self, first: f64, second: f64) -> Self;
        fn epsilon(self, epsilon: f64) -> Self;
    }
    impl[] AdamW {
        fn new(rate: f64) -> Self;
        fn weight_decay(self, weight_decay: f64) -> Self;
        fn decay_to(self, rate: f64, steps: u64) -> Self;
        fn schedule(self, factor: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Self;
        fn betas(self, first: f64, second: f64) -> Self;
        fn epsilon(self, epsilon: f64) -> Self;
    }
    impl[] ClippedAdam {
        fn new(rate: f64) -> Self;
        fn weight_decay(self, weight_decay: f64) -> Self;
        fn decay_to(self, rate: f64, steps: u64) -> Self;
        fn schedule(self, factor: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Self;
        fn betas(self, first: f64, second: f64) -> Self;
        fn epsilon(self, epsilon: f64) -> Self;
        fn clip(self, bound: f64) -> Self;
    }
    impl[] Sgd {
        fn new(rate: f64) -> Self;
        fn weight_decay(self, weight_decay: f64) -> Self;
        fn decay_to(self, rate: f64, steps: u64) -> Self;
        fn schedule(self, factor: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Self;
        fn momentum(self, momentum: f64) -> Self;
    }
    impl[F] Expression<F> where [F: Fn(&Trace) -> Value] {
        fn new(function: F) -> Self;
        fn device(self, device: Device) -> Self;
        fn precision(self, precision: Precision) -> Self;
        fn threads(self, threads: usize) -> Self;
        fn memory_budget(self, bytes: usize) -> Self;
        fn evaluate(&self, data: &Data<'_>) -> Result<Evaluation>;
        fn elimination(&self, data: &Data<'_>) -> Result<EliminationReport>;
    }
    impl[] Evaluation {
        fn value(&self) -> &Array;
        fn gradient(&self, name: &str) -> Result<&Array>;
        fn gradients(&self) -> impl Iterator<Item = (&str, &Array)>;
    }
    impl[] MemoryReport {
        fn bytes(&self, role: BufferRole) -> usize;
    }
    impl[] EliminationReport {
        fn terms(&self) -> f64;
    }
}

implements! {
    Svi<M, G>: Send where [M: Send, G: Send];
    Svi<M, G>: Sync where [M: Sync, G: Sync];
    Svi<M, G>: Unpin where [M: Unpin, G: Unpin];
    Svi<M, G>: Clone where [M: Clone, G: Clone];
    Svi<M, G>: Debug where [M: Debug, G: Debug];
    Fit: Send, Unpin, Debug;
    Progress<'a>: Unpin, Debug where ['a];
    History: AutoTraits, Clone, Debug, Default, PartialEq;
    F: Guide where [F: Fn(&Trace)];
    (): Guide;
    (A, B): Guide where [A: Guide, B: Guide];
    (A, B, C): Guide where [A: Guide, B: Guide, C: Guide];
    (A, B, C, D): Guide where [A: Guide, B: Guide, C: Guide, D: Guide];
    AutoDelta: AutoTraits, Clone, Debug, Default, Guide;
    AutoNormal: AutoTraits, Clone, Debug, Default, Guide;
    AutoMultivariateNormal: AutoTraits, Clone, Debug, Default, Guide;
    AutoLowRank: AutoTraits, Clone, Debug, Guide;
    Start: AutoTraits, Copy, Debug, Default, Eq;
    Optimizer: Send, Sync, Unpin, Clone, Debug, From<Adam>, From<AdamW>, From<ClippedAdam>,
        From<Sgd>;
    Adam: Send, Sync, Unpin, Clone, Debug;
    AdamW: Send, Sync, Unpin, Clone, Debug;
    ClippedAdam: Send, Sync, Unpin, Clone, Debug;
    Sgd: Send, Sync, Unpin, Clone, Debug;
    Device: AutoTraits, Copy, Debug, Default, Eq, FromStr<Err = Error>, Display;
    Precision: AutoTraits, Copy, Debug, Default, Eq;
    Expression<F>: Send where [F: Send];
    Expression<F>: Sync where [F: Sync];
    Expression<F>: Unpin where [F: Unpin];
    Expression<F>: UnwindSafe where [F: UnwindSafe];
    Expression<F>: RefUnwindSafe where [F: RefUnwindSafe];
    Expression<F>: Clone where [F: Clone];
    Expression<F>: Debug where [F: Debug];
    Evaluation: AutoTraits, Clone, Debug, PartialEq;
    MemoryReport: AutoTraits, Clone, Debug, Eq, Display;
    BufferReport: AutoTraits, Clone, Debug, Eq;
    BufferRole: AutoTraits, Copy, Debug, Ord, Display;
    Activity: AutoTraits, Copy, Debug, Default, Eq;
    Profile: AutoTraits, Clone, Debug, PartialEq, Display;
    RegionProfile: AutoTraits, Clone, Debug, PartialEq;
    EliminationReport: AutoTraits, Clone, Debug, PartialEq, Display;
    EliminationStep: AutoTraits, Clone, Debug, PartialEq;
}

fields! {
    MemoryReport {
        buffers: Vec<BufferReport>,
        peak_bytes: usize,
        in_use_bytes: usize,
        reserved_bytes: usize,
        pieces: Vec<(String, usize)>,
    }
    BufferReport {
        site: String,
        location: Option<&'static Location<'static>>,
        role: BufferRole,
        dims: Vec<(String, usize)>,
        bytes: usize,
    }
    Activity {
        kernels: u64,
        launches: u64,
        waits: u64,
        bytes_to_device: u64,
        bytes_from_device: u64,
        pool_in_use_bytes: usize,
        pool_reserved_bytes: usize,
    }
    Profile { seconds: f64, regions: Vec<RegionProfile>, sites: Vec<(String, f64)> }
    RegionProfile {
        seconds: f64,
        runs: f64,
        dims: Vec<(String, usize)>,
        sites: Vec<(String, f64)>,
        operations: Vec<(String, f64)>,
    }
    EliminationReport { steps: Vec<EliminationStep> }
    EliminationStep { variable: String, table: Vec<(String, usize)>, terms: f64 }
}

numbered! {
    BufferRole:
    Data, Parameter, Optimiser, Saved, Scratch, Sampler, Draws, Criticism
}

numbered! { Start: Random, Median, Prior }
numbered! { Precision: F32, F64 }

const _: [Device; 5] =
    [Device::Cpu, Device::Reference, Device::NdArray, Device::Wgpu, Device::WgpuUnfused];
const _: fn(usize) -> Device = Device::Cuda;

/// `Precision` is the one enum that users may match without a wildcard.
fn matches_every_precision(precision: Precision) {
    match precision {
        Precision::F32 | Precision::F64 => {}
    }
}
