//! What a workload is.

use sumout::prelude::*;

use crate::inputs::{Inputs, Maker};
use crate::options::Options;

pub struct Workload {
    pub name: &'static str,
    pub make: fn(&mut Maker) -> Inputs,
    pub build: fn(&Options, Data) -> sumout::Result<Fit>,
}

pub fn point() -> AutoDelta {
    AutoDelta::new().start(Start::Median)
}

pub fn mean_field() -> AutoNormal {
    AutoNormal::new().start(Start::Median)
}

/// The workload of the caller's `models::$name`, `data::$name` and `LEARNING_RATE`.
macro_rules! workload {
    ($name:ident, $guide:expr) => {
        Workload {
            name: stringify!($name),
            make: data::$name,
            build: |options, data| options.svi(models::$name, $guide, LEARNING_RATE).build(&data),
        }
    };
}

pub(crate) use workload;
