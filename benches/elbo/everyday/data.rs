//! Data like those of `benches/peers/everyday_data.py`.

use rand::RngExt;
use rand_distr::{Beta, Binomial};

use crate::inputs::{Inputs, Maker, inputs};

fn noisy_sine(maker: &mut Maker, rows: usize) -> Inputs {
    let x: Vec<f32> = maker.uniforms(rows, 10.0);
    let y: Vec<f32> = x.iter().map(|x| x.sin() + 0.3 * maker.normal()).collect();
    inputs([("x", x), ("y", y)])
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum()
}

pub fn gp(maker: &mut Maker) -> Inputs {
    noisy_sine(maker, 400)
}

pub fn sparse_gp(maker: &mut Maker) -> Inputs {
    let inducing: Vec<f32> = (0..64).map(|knot| knot as f32 * 10.0 / 63.0).collect();
    [noisy_sine(maker, 5000), inputs([("inducing", inducing)])].concat()
}

pub fn gmm_full(maker: &mut Maker) -> Inputs {
    let centres: Vec<f32> = maker.normals(8 * 10, 3.0);
    let mut x: Vec<f32> = Vec::new();
    for _ in 0..20_000 {
        let component: usize = maker.rng.random_range(0..8);
        x.extend(centres[10 * component..][..10].iter().map(|centre| centre + maker.normal()));
    }
    inputs([("x", x)])
}

pub fn kalman(maker: &mut Maker) -> Inputs {
    let loadings: Vec<f32> = maker.normals(2 * 4, 1.0);
    let mut state: [f32; 4] = [0.0; 4];
    let mut y: Vec<f32> = Vec::new();
    for _ in 0..5000 {
        state = state.map(|own| 0.8 * own + maker.normal());
        for row in loadings.chunks(4) {
            y.push(row.iter().zip(state).map(|(a, b)| a * b).sum::<f32>() + maker.normal());
        }
    }
    inputs([("loadings", loadings), ("seen", maker.flags(5000, 0.9)), ("y", y)])
}

pub use kalman as state_space;

pub fn hmm_long(maker: &mut Maker) -> Inputs {
    let mut state: u8 = 0;
    let mut y: Vec<f32> = Vec::new();
    for _ in 0..50_000 {
        state = (state + u8::from(maker.rng.random_bool(0.02))) % 4;
        y.push(2.0 * f32::from(state) + maker.normal());
    }
    inputs([("y", y)])
}

pub fn raters(maker: &mut Maker) -> Inputs {
    inputs([
        ("item", maker.indices(50_000, 5000)),
        ("rater", maker.indices(50_000, 50)),
        ("y", maker.indices(50_000, 5)),
    ])
}

pub fn garch(maker: &mut Maker) -> Inputs {
    inputs([("y", maker.normals(2000, 1.0))])
}

pub fn volatility(maker: &mut Maker) -> Inputs {
    let mut walk: f32 = 0.0;
    let mut y: Vec<f32> = Vec::new();
    for _ in 0..3000 {
        walk += 0.02 * maker.normal();
        y.push(walk.exp() * maker.normal());
    }
    inputs([("y", y)])
}

pub fn vae(maker: &mut Maker) -> Inputs {
    inputs([("x", maker.flags(256 * 784, 0.2))])
}

pub fn poisson_nmf(maker: &mut Maker) -> Inputs {
    let scores: Vec<f32> = (0..1000 * 10).map(|_| maker.gamma(1.0) as f32).collect();
    let loadings: Vec<f32> = (0..500 * 10).map(|_| 0.3 * maker.gamma(1.0) as f32).collect();
    let mut y: Vec<f32> = Vec::new();
    for cell in scores.chunks(10) {
        y.extend(loadings.chunks(10).map(|gene| maker.poisson(dot(cell, gene))));
    }
    inputs([("y", y)])
}

pub fn beta_binomial(maker: &mut Maker) -> Inputs {
    let mut y: Vec<f32> = Vec::new();
    for _ in 0..20_000 {
        let probability: f64 = maker.rng.sample(Beta::new(3.0, 7.0).expect("both are positive"));
        let successes = Binomial::new(40, probability).expect("it is a probability");
        y.push(maker.rng.sample(successes) as f32);
    }
    inputs([("trials", vec![40.0; 20_000]), ("y", y)])
}

pub fn hmm_states(maker: &mut Maker) -> Inputs {
    inputs([("y", maker.indices(32 * 100, 200))])
}

pub fn negbin(maker: &mut Maker) -> Inputs {
    let w: Vec<f32> = maker.normals(20, 1.0);
    let x: Vec<f32> = maker.normals(50_000 * 20, 0.2);
    let mut y: Vec<f32> = Vec::new();
    for row in x.chunks(20) {
        let mean: f64 = (1.0 + dot(row, &w)).exp();
        let rate: f64 = mean * maker.gamma(3.0) / 3.0;
        y.push(maker.poisson(rate));
    }
    inputs([("x", x), ("group", maker.indices(50_000, 500)), ("y", y)])
}

pub fn full_rank(maker: &mut Maker) -> Inputs {
    inputs([("x", maker.normals(500 * 300, 1.0 / 17.0)), ("y", maker.normals(500, 1.0))])
}

pub fn radon(maker: &mut Maker) -> Inputs {
    let y: Vec<f32> = (0..919).map(|_| 1.0 + maker.normal()).collect();
    inputs([("county", maker.indices(919, 85)), ("x", maker.flags(919, 0.2)), ("y", y)])
}
