//! Models that are mostly networks.

mod data;
mod models;

use crate::workload::{Workload, workload};

const LEARNING_RATE: f64 = 1e-3;

pub const WORKLOADS: &[Workload] = &[workload!(conv_vae, models::conv_vae_guide)];
