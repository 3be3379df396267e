//! Data like those of `benches/peers/classic_data.py`.

use rand::RngExt;
use rand_distr::Beta;

use super::hierarchy::{LEVELS, ROWS, Roots, Tree};
use crate::inputs::{Inputs, Maker, inputs};

pub fn schools(_: &mut Maker) -> Inputs {
    inputs([
        ("y", vec![28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0]),
        ("sigma", vec![15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0]),
    ])
}

pub fn gmm(maker: &mut Maker) -> Inputs {
    let mut x = Vec::with_capacity(maker.points);
    for _ in 0..maker.points {
        let centre = if maker.rng.random_bool(0.6) { 11.0 } else { 0.5 };
        x.push(centre + 0.8 * maker.normal());
    }
    inputs([("x", x)])
}

pub fn gmm_wide(maker: &mut Maker) -> Inputs {
    let centres = maker.normals(16 * 8, 3.0);
    let mut x = maker.normals(200_000 * 8, 1.0);
    for point in x.chunks_mut(8) {
        let component = maker.rng.random_range(0..16);
        for (x, centre) in point.iter_mut().zip(&centres[8 * component..]) {
            *x += centre;
        }
    }
    inputs([("x", x)])
}

pub fn lda(maker: &mut Maker) -> Inputs {
    let topics: Vec<_> = (0..8).map(|_| maker.categorical(1024, 0.05)).collect();
    let mut words = Vec::new();
    for _ in 0..1000 {
        let mix = maker.categorical(8, 0.3);
        for _ in 0..64 {
            let topic = maker.rng.sample(&mix);
            words.push(maker.rng.sample(&topics[topic]) as f32);
        }
    }
    inputs([("words", words)])
}

pub fn logistic(maker: &mut Maker) -> Inputs {
    let w = maker.normals(54, 0.3);
    let x = maker.normals(100_000 * 54, 1.0);
    let logit = |row: &[f32]| row.iter().zip(&w).map(|(x, w)| f64::from(x * w)).sum::<f64>();
    let mut y = Vec::with_capacity(100_000);
    for row in x.chunks(54) {
        let probability = 1.0 / (1.0 + (-logit(row)).exp());
        y.push(f32::from(maker.rng.random_bool(probability)));
    }
    inputs([("x", x), ("y", y)])
}

pub fn hierarchy(maker: &mut Maker) -> Inputs {
    let roots = Roots { low: [-3.0; 3], high: [3.0; 3], scale: [0.3; 3] };
    let Tree { parents, leaf, x, y, slopes: _slopes } =
        Tree::new(&mut maker.rng, &roots, &LEVELS, ROWS);
    let numbers = |indices: Vec<u32>| indices.into_iter().map(|index| index as f32).collect();
    let parents = (1..).zip(parents).map(|(level, own)| (format!("parent{level}"), numbers(own)));
    parents.chain(inputs([("leaf", numbers(leaf)), ("x", x), ("y", y)])).collect()
}

pub fn hmm(maker: &mut Maker) -> Inputs {
    let steps = 129 * maker.stretch;
    let moves = (0..16).map(|_| maker.categorical(16, 0.2)).collect::<Vec<_>>();
    let emit: Vec<f64> = (0..16 * 51)
        .map(|_| maker.rng.sample(Beta::new(0.2, 2.0).expect("both are positive")))
        .collect();
    let mut y = Vec::new();
    for _ in 0..229 {
        let mut state = 0;
        for _ in 0..steps {
            state = maker.rng.sample(&moves[state]);
            for &probability in &emit[51 * state..][..51] {
                y.push(f32::from(maker.rng.random_bool(probability)));
            }
        }
    }
    let mut lengths = vec![steps as f32];
    for _ in 1..229 {
        let length = (10.0 * maker.gamma(6.0)).clamp(25.0, 129.0).floor() as f32;
        lengths.push(length * maker.stretch as f32);
    }
    inputs([("y", y), ("lengths", lengths)])
}

pub fn dmm(maker: &mut Maker) -> Inputs {
    let mut x = Vec::new();
    for _ in 0..32 {
        let mut walk = [0.0; 13];
        for at in 0..100 * maker.stretch * 13 {
            walk[at % 13] += 0.2 * maker.normal();
            x.push(walk[at % 13].sin() + 0.1 * maker.normal());
        }
    }
    let mut lengths = vec![(100 * maker.stretch) as f32];
    for _ in 1..32 {
        let length: usize = maker.rng.random_range(20..=100);
        lengths.push((length * maker.stretch) as f32);
    }
    inputs([("x", x), ("lengths", lengths)])
}
