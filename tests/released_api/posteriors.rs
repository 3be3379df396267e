//! Queries, log densities, kept draws and criticism.

use std::fmt::{Debug, Display};
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};

use sumout::{
    Array, Column, Comparison, Data, Density, Device, Draws, Elpd, Keep, LogDensity, MemoryReport,
    Posterior, Precision, Ranked, Result, SiteReport, SiteTable, Summary, SummaryRow, Trace,
};

use crate::checks::AutoTraits;

methods! {
    impl['a] Posterior<'a> {
        fn log_likelihood(&mut self, site: &str) -> Result<Array>;
        fn waic(&mut self, site: &str) -> Result<Elpd>;
        fn loo(&mut self, site: &str) -> Result<Elpd>;
        fn marginals(&mut self, site: &str) -> Result<Array>;
        fn most_likely(&mut self, site: &str) -> Result<Array<usize>>;
        fn keep(&mut self, keep: &Keep) -> Result<Draws>;
        fn draws(&mut self, name: &str) -> Result<Array>;
        fn predictive(&mut self, name: &str) -> Result<Array>;
        fn imputed(&mut self, name: &str) -> Result<Array>;
        fn prior_predictive(&mut self, name: &str) -> Result<Array>;
        fn mean(&mut self, name: &str) -> Result<Array>;
        fn summary(&mut self) -> Result<Summary>;
        fn quantiles(&mut self, name: &str, probabilities: &[f64]) -> Result<Array>;
        fn elbo(&mut self) -> Result<f64>;
        fn sites(&mut self) -> Result<SiteTable>;
        fn with_draws(self, draws: usize) -> Self;
    }
    impl[M] Density<M> where [M: Fn(&Trace)] {
        fn new(model: M) -> Self;
        fn device(self, device: Device) -> Self;
        fn precision(self, precision: Precision) -> Self;
        fn threads(self, threads: usize) -> Self;
        fn memory_budget(self, bytes: usize) -> Self;
        fn keep(self, keep: Keep) -> Self;
        fn build(&self, data: &Data<'_>) -> Result<LogDensity>;
    }
    impl[] LogDensity {
        fn place<'a>(
            &mut self, position: &mut [f64], site: &str, elements: impl Into<Column<'a>>,
        ) -> Result<()>;
        fn start(&mut self, seed: u64) -> Result<Vec<f64>>;
        fn dimension(&self) -> usize;
        fn coordinates(&self) -> impl Iterator<Item = (&str, Range<usize>)>;
        fn memory(&self) -> MemoryReport;
        fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64>;
        fn draws(&mut self, chains: &[impl AsRef<[f64]>]) -> Result<Draws>;
    }
    impl[] Keep {
        fn in_memory() -> Self;
        fn summaries() -> Self;
        fn on_disk(folder: impl Into<PathBuf>) -> Self;
        fn sites<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self;
        fn for_criticism(self) -> Self;
    }
    impl[] Draws {
        fn summary(&self) -> Result<Summary>;
        fn summary_of<'a>(
            &self, names: impl IntoIterator<Item = &'a str>, probability: f64,
        ) -> Result<Summary>;
        fn open(folder: impl AsRef<Path>) -> Result<Self>;
        fn chains(&self) -> usize;
        fn per_chain(&self) -> usize;
        fn names(&self) -> impl Iterator<Item = &str>;
        fn labels(&self, dim: &str) -> Option<&[String]>;
        fn get(&self, name: &str) -> Result<Array>;
        fn statistic(&self, name: &str) -> Result<Array>;
        fn mean(&self, name: &str) -> Result<Array>;
        fn posterior(&self, model: impl Fn(&Trace), data: &Data<'_>) -> Result<Posterior<'_>>;
    }
    impl[] Summary {
        fn row(&self, name: &str) -> Option<&SummaryRow>;
    }
}

implements! {
    Posterior<'a>: Send, Unpin, Debug where ['a];
    SiteTable: AutoTraits, Clone, Debug, PartialEq, Display;
    SiteReport: AutoTraits, Clone, Debug, PartialEq;
    Density<M>: Send where [M: Send];
    Density<M>: Sync where [M: Sync];
    Density<M>: Unpin where [M: Unpin];
    Density<M>: UnwindSafe where [M: UnwindSafe];
    Density<M>: RefUnwindSafe where [M: RefUnwindSafe];
    Density<M>: Clone where [M: Clone];
    Density<M>: Debug where [M: Debug];
    LogDensity: Send, Unpin, Debug;
    Keep: AutoTraits, Clone, Debug, Default;
    Draws: AutoTraits, Debug;
    Summary: AutoTraits, Clone, Debug, PartialEq, Display;
    SummaryRow: AutoTraits, Clone, Debug, PartialEq;
    Elpd: AutoTraits, Clone, Debug, PartialEq, Display;
    Comparison: AutoTraits, Clone, Debug, PartialEq, Display;
    Ranked: AutoTraits, Clone, Debug, PartialEq;
}

fields! {
    SiteTable { sites: Vec<SiteReport> }
    SiteReport {
        name: String,
        distribution: String,
        is_observed: bool,
        plates: Vec<(String, usize)>,
        event: Vec<(String, usize)>,
        first_value: f64,
        log_density: f64,
    }
    Summary {
        rows: Vec<SummaryRow>,
        probability: f64,
        divergences: usize,
        at_max_depth: usize,
        mean_depth: Option<f64>,
    }
    SummaryRow {
        name: String,
        mean: f64,
        sd: f64,
        hdi: [f64; 2],
        mcse: f64,
        ess_bulk: f64,
        ess_tail: f64,
        r_hat: f64,
    }
    Elpd {
        elpd: f64,
        standard_error: f64,
        effective_parameters: f64,
        pointwise: Array,
        pareto_k: Option<Array>,
        unreliable: usize,
    }
    Comparison { models: Vec<Ranked> }
    Ranked {
        name: String,
        elpd: f64,
        standard_error: f64,
        effective_parameters: f64,
        unreliable: usize,
        difference: f64,
        difference_error: f64,
    }
}

fn compares<'a>(models: impl IntoIterator<Item = (&'a str, &'a Elpd)>) -> (Result<Comparison>,) {
    exactly!(sumout::compare(models))
}
