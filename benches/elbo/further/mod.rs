//! Ten more ordinary models. Nothing in the engine was tuned on them.

mod data;
mod models;

use crate::workload::{Workload, mean_field, point, workload};

const LEARNING_RATE: f64 = 1e-3;

pub const WORKLOADS: &[Workload] = &[
    workload!(kalman, mean_field()),
    workload!(predators, mean_field()),
    workload!(network, mean_field()),
    workload!(smoothing, mean_field()),
    workload!(abilities, mean_field()),
    workload!(choices, mean_field()),
    workload!(survival, mean_field()),
    workload!(ratings, mean_field()),
    workload!(symptoms, point()),
    workload!(occupancy, mean_field()),
];
