//! Sixteen ordinary models, written as a user would write them.

mod data;
mod models;

use sumout::prelude::*;

use crate::workload::{Workload, mean_field, point, workload};

const LEARNING_RATE: f64 = 1e-3;

pub const WORKLOADS: &[Workload] = &[
    workload!(gp, point()),
    workload!(sparse_gp, mean_field()),
    workload!(gmm_full, AutoDelta::new()),
    workload!(kalman, point()),
    workload!(state_space, mean_field()),
    workload!(hmm_long, point()),
    workload!(raters, point()),
    workload!(garch, mean_field()),
    workload!(volatility, AutoNormal::new()),
    workload!(vae, models::vae_guide),
    workload!(poisson_nmf, mean_field()),
    workload!(beta_binomial, mean_field()),
    workload!(hmm_states, point()),
    workload!(negbin, mean_field()),
    workload!(full_rank, AutoMultivariateNormal::new()),
    workload!(radon, mean_field()),
];
