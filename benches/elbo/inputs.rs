//! A workload's data: the peers' own files, or random numbers for data like them.

use std::error::Error;
use std::path::Path;

use rand::distr::weighted::WeightedIndex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Gamma, Poisson, StandardNormal};
use safetensors::{Dtype, SafeTensors};

/// Each input by name. Every index here is exact in f32.
pub type Inputs = Vec<(String, Vec<f32>)>;

pub fn load(file: &Path) -> Result<Inputs, Box<dyn Error>> {
    let bytes = std::fs::read(file).map_err(|cause| {
        format!("{}: {cause}; make it with benches/peers/workloads.py", file.display())
    })?;
    let input = |(name, view): (String, safetensors::tensor::TensorView)| {
        let words = view.data().as_chunks().0.iter().copied();
        match view.dtype() {
            Dtype::F32 => Ok((name, words.map(f32::from_le_bytes).collect())),
            Dtype::I32 => Ok((name, words.map(|word| i32::from_le_bytes(word) as f32).collect())),
            other => Err(format!("`{name}` is {other}, not F32 or I32").into()),
        }
    };
    SafeTensors::deserialize(&bytes)?.tensors().into_iter().map(input).collect()
}

pub struct Maker {
    pub rng: StdRng,
    /// How many times as long sequences are.
    pub stretch: usize,
    /// The size of `gmm`.
    pub points: usize,
}

pub fn inputs<const N: usize>(columns: [(&str, Vec<f32>); N]) -> Inputs {
    columns.into_iter().map(|(name, elements)| (name.into(), elements)).collect()
}

impl Maker {
    pub fn new(stretch: usize, points: usize) -> Self {
        Self { rng: StdRng::seed_from_u64(0), stretch, points }
    }

    pub fn normal(&mut self) -> f32 {
        self.rng.sample(StandardNormal)
    }

    pub fn normals(&mut self, count: usize, scale: f32) -> Vec<f32> {
        (0..count).map(|_| scale * self.normal()).collect()
    }

    pub fn gamma(&mut self, shape: f64) -> f64 {
        self.rng.sample(Gamma::new(shape, 1.0).expect("the shape is positive"))
    }

    /// A categorical distribution drawn from a Dirichlet.
    pub fn categorical(&mut self, size: usize, concentration: f64) -> WeightedIndex<f64> {
        WeightedIndex::new((0..size).map(|_| self.gamma(concentration)))
            .expect("some weight is positive")
    }

    pub fn uniforms(&mut self, count: usize, high: f32) -> Vec<f32> {
        (0..count).map(|_| self.rng.random_range(0.0..high)).collect()
    }

    pub fn indices(&mut self, count: usize, size: usize) -> Vec<f32> {
        (0..count).map(|_| self.rng.random_range(0..size) as f32).collect()
    }

    pub fn flags(&mut self, count: usize, probability: f64) -> Vec<f32> {
        (0..count).map(|_| f32::from(self.rng.random_bool(probability))).collect()
    }

    pub fn poisson(&mut self, rate: f64) -> f32 {
        self.rng.sample(Poisson::new(rate).expect("the rate is positive")) as f32
    }
}
