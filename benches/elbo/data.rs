//! The workloads' data: the peers' own files, or data like them.

use std::error::Error;
use std::path::Path;

use rand::distr::weighted::WeightedIndex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Gamma, StandardNormal};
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

pub struct Maker(StdRng);

fn inputs<const N: usize>(columns: [(&str, Vec<f32>); N]) -> Inputs {
    columns.into_iter().map(|(name, elements)| (name.into(), elements)).collect()
}

impl Maker {
    pub fn new() -> Self {
        Self(StdRng::seed_from_u64(0))
    }

    fn normal(&mut self) -> f32 {
        self.0.sample(StandardNormal)
    }

    fn normals(&mut self, count: usize, scale: f32) -> Vec<f32> {
        (0..count).map(|_| scale * self.normal()).collect()
    }

    fn gamma(&mut self, shape: f64) -> f64 {
        self.0.sample(Gamma::new(shape, 1.0).expect("the shape is positive"))
    }

    /// A categorical distribution drawn from a Dirichlet.
    fn categorical(&mut self, size: usize, concentration: f64) -> WeightedIndex<f64> {
        WeightedIndex::new((0..size).map(|_| self.gamma(concentration)))
            .expect("some weight is positive")
    }

    pub fn schools(&mut self) -> Inputs {
        inputs([
            ("y", vec![28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0]),
            ("sigma", vec![15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0]),
        ])
    }

    pub fn gmm(&mut self) -> Inputs {
        inputs([(
            "x",
            (0..20_000)
                .map(|_| if self.0.random_bool(0.6) { 11.0 } else { 0.5 } + 0.8 * self.normal())
                .collect(),
        )])
    }

    pub fn gmm_wide(&mut self) -> Inputs {
        let (centres, mut x) = (self.normals(16 * 8, 3.0), self.normals(200_000 * 8, 1.0));
        for point in x.chunks_mut(8) {
            point
                .iter_mut()
                .zip(&centres[8 * self.0.random_range(0..16)..])
                .for_each(|(x, centre)| *x += centre);
        }
        inputs([("x", x)])
    }

    pub fn lda(&mut self) -> Inputs {
        let topics: Vec<_> = (0..8).map(|_| self.categorical(1024, 0.05)).collect();
        let mut words = Vec::new();
        for _ in 0..1000 {
            let mix = self.categorical(8, 0.3);
            for _ in 0..64 {
                let topic = self.0.sample(&mix);
                words.push(self.0.sample(&topics[topic]) as f32);
            }
        }
        inputs([("words", words)])
    }

    pub fn logistic(&mut self) -> Inputs {
        let (w, x) = (self.normals(54, 0.3), self.normals(100_000 * 54, 1.0));
        let logit = |row: &[f32]| row.iter().zip(&w).map(|(x, w)| f64::from(x * w)).sum::<f64>();
        let y = x
            .chunks(54)
            .map(|row| f32::from(self.0.random_bool(1.0 / (1.0 + (-logit(row)).exp()))))
            .collect();
        inputs([("x", x), ("y", y)])
    }
}
