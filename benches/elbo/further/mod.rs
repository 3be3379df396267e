//! Ten more ordinary models. Nothing in the engine was tuned on them.

mod data;
mod models;

use crate::workload::{Workload, mean_field, workload};

const LEARNING_RATE: f64 = 1e-3;

pub const WORKLOADS: &[Workload] = &[
    workload!(tracker, mean_field()),
    workload!(epidemic, mean_field()),
    workload!(classifier, mean_field()),
    workload!(adstock, mean_field()),
    workload!(grades, mean_field()),
    workload!(matches, mean_field()),
    workload!(outliers, mean_field()),
    workload!(claims, mean_field()),
    workload!(factors, mean_field()),
    workload!(seasons, mean_field()),
];
