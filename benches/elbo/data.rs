//! The workloads' data: the peers' own files, or data like them.

use std::error::Error;
use std::path::Path;

use rand::distr::weighted::WeightedIndex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Beta, Gamma, StandardNormal};
use safetensors::{Dtype, SafeTensors};

use crate::hierarchy::{LEVELS, ROWS, Roots, Tree};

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
    rng: StdRng,
    /// How many times as long sequences are.
    stretch: usize,
}

fn inputs<const N: usize>(columns: [(&str, Vec<f32>); N]) -> Inputs {
    columns.into_iter().map(|(name, elements)| (name.into(), elements)).collect()
}

impl Maker {
    pub fn new(stretch: usize) -> Self {
        Self { rng: StdRng::seed_from_u64(0), stretch }
    }

    fn normal(&mut self) -> f32 {
        self.rng.sample(StandardNormal)
    }

    fn normals(&mut self, count: usize, scale: f32) -> Vec<f32> {
        (0..count).map(|_| scale * self.normal()).collect()
    }

    fn gamma(&mut self, shape: f64) -> f64 {
        self.rng.sample(Gamma::new(shape, 1.0).expect("the shape is positive"))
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
        let mut x = Vec::with_capacity(20_000);
        for _ in 0..20_000 {
            let centre = if self.rng.random_bool(0.6) { 11.0 } else { 0.5 };
            x.push(centre + 0.8 * self.normal());
        }
        inputs([("x", x)])
    }

    pub fn gmm_wide(&mut self) -> Inputs {
        let centres = self.normals(16 * 8, 3.0);
        let mut x = self.normals(200_000 * 8, 1.0);
        for point in x.chunks_mut(8) {
            let component = self.rng.random_range(0..16);
            for (x, centre) in point.iter_mut().zip(&centres[8 * component..]) {
                *x += centre;
            }
        }
        inputs([("x", x)])
    }

    pub fn lda(&mut self) -> Inputs {
        let topics: Vec<_> = (0..8).map(|_| self.categorical(1024, 0.05)).collect();
        let mut words = Vec::new();
        for _ in 0..1000 {
            let mix = self.categorical(8, 0.3);
            for _ in 0..64 {
                let topic = self.rng.sample(&mix);
                words.push(self.rng.sample(&topics[topic]) as f32);
            }
        }
        inputs([("words", words)])
    }

    pub fn logistic(&mut self) -> Inputs {
        let w = self.normals(54, 0.3);
        let x = self.normals(100_000 * 54, 1.0);
        let logit = |row: &[f32]| row.iter().zip(&w).map(|(x, w)| f64::from(x * w)).sum::<f64>();
        let mut y = Vec::with_capacity(100_000);
        for row in x.chunks(54) {
            let probability = 1.0 / (1.0 + (-logit(row)).exp());
            y.push(f32::from(self.rng.random_bool(probability)));
        }
        inputs([("x", x), ("y", y)])
    }

    pub fn hierarchy(&mut self) -> Inputs {
        let roots = Roots { low: [-3.0; 3], high: [3.0; 3], scale: [0.3; 3] };
        let Tree { parents, leaf, x, y, slopes: _slopes } =
            Tree::new(&mut self.rng, &roots, &LEVELS, ROWS);
        let numbers = |indices: Vec<u32>| indices.into_iter().map(|index| index as f32).collect();
        let parents =
            (1..).zip(parents).map(|(level, own)| (format!("parent{level}"), numbers(own)));
        parents.chain(inputs([("leaf", numbers(leaf)), ("x", x), ("y", y)])).collect()
    }

    pub fn hmm(&mut self) -> Inputs {
        let steps = 129 * self.stretch;
        let moves = (0..16).map(|_| self.categorical(16, 0.2)).collect::<Vec<_>>();
        let emit: Vec<f64> = (0..16 * 51)
            .map(|_| self.rng.sample(Beta::new(0.2, 2.0).expect("both are positive")))
            .collect();
        let mut y = Vec::new();
        for _ in 0..229 {
            let mut state = 0;
            for _ in 0..steps {
                state = self.rng.sample(&moves[state]);
                for &probability in &emit[51 * state..][..51] {
                    y.push(f32::from(self.rng.random_bool(probability)));
                }
            }
        }
        let mut lengths = vec![steps as f32];
        for _ in 1..229 {
            let length = (10.0 * self.gamma(6.0)).clamp(25.0, 129.0).floor() as f32;
            lengths.push(length * self.stretch as f32);
        }
        inputs([("y", y), ("lengths", lengths)])
    }

    pub fn dmm(&mut self) -> Inputs {
        let mut x = Vec::new();
        for _ in 0..32 {
            let mut walk = [0.0; 13];
            for at in 0..100 * self.stretch * 13 {
                walk[at % 13] += 0.2 * self.normal();
                x.push(walk[at % 13].sin() + 0.1 * self.normal());
            }
        }
        let mut lengths = vec![(100 * self.stretch) as f32];
        for _ in 1..32 {
            let length: usize = self.rng.random_range(20..=100);
            lengths.push((length * self.stretch) as f32);
        }
        inputs([("x", x), ("lengths", lengths)])
    }
}
