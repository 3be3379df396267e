//! The eight workloads that the engine was designed around.

mod data;
#[path = "../../../examples/dmm/model.rs"]
mod dmm;
#[path = "../../../examples/hierarchy/data.rs"]
mod hierarchy;
mod models;

use sumout::prelude::*;

use crate::workload::{Workload, workload};

const LEARNING_RATE: f64 = 1e-2;

pub const WORKLOADS: &[Workload] = &[
    workload!(schools, AutoNormal::new()),
    workload!(gmm, AutoDelta::new()),
    workload!(gmm_wide, AutoDelta::new()),
    workload!(hmm, AutoDelta::new()),
    workload!(lda, AutoDelta::new()),
    workload!(logistic, AutoNormal::new()),
    workload!(hierarchy, AutoNormal::new()),
    Workload {
        name: "dmm",
        make: data::dmm,
        build: |options, data| {
            let widths =
                dmm::Widths { latent: 32, state: 256, transition: 128, emitter: 64, outputs: 13 };
            options.svi(|m| widths.model(m), |g: &Trace| widths.guide(g), 1e-3).build(&data)
        },
    },
];
