//! Data like those of `benches/peers/further_data.py`.

use crate::inputs::{Inputs, Maker, inputs};

/// Random walks of `steps`, one after another, seen through noise.
fn noisy_walks(maker: &mut Maker, walks: usize, steps: usize) -> Inputs {
    let mut y: Vec<f32> = Vec::new();
    for _ in 0..walks {
        let mut level: f32 = 0.0;
        for _ in 0..steps {
            level += 0.3 * maker.normal();
            y.push(level + maker.normal());
        }
    }
    inputs([("y", y)])
}

pub fn kalman(maker: &mut Maker) -> Inputs {
    noisy_walks(maker, 1, 5000)
}

pub fn predators(maker: &mut Maker) -> Inputs {
    let mut cycle = |wave: fn(f32) -> f32| -> Vec<f32> {
        (0..1000).map(|step| 0.5 * wave(0.02 * step as f32) + 0.2 * maker.normal()).collect()
    };
    inputs([("hares", cycle(f32::cos)), ("lynxes", cycle(f32::sin))])
}

pub fn network(maker: &mut Maker) -> Inputs {
    let x: Vec<f32> = maker.normals(2000 * 10, 1.0);
    let y: Vec<f32> =
        x.chunks(10).map(|row| row[0].sin() + row[1] * row[2] + 0.3 * maker.normal()).collect();
    inputs([("x", x), ("y", y)])
}

pub fn smoothing(maker: &mut Maker) -> Inputs {
    noisy_walks(maker, 200, 150)
}

pub fn abilities(maker: &mut Maker) -> Inputs {
    inputs([("y", maker.flags(2000 * 50, 0.6))])
}

pub fn choices(maker: &mut Maker) -> Inputs {
    inputs([("x", maker.normals(10_000 * 20, 1.0)), ("y", maker.indices(10_000, 10))])
}

pub fn survival(maker: &mut Maker) -> Inputs {
    let days: Vec<f32> = (0..20_000).map(|_| maker.gamma(2.0) as f32 / 2.0).collect();
    inputs([
        ("x", maker.normals(20_000 * 10, 0.3)),
        ("days", days),
        ("died", maker.flags(20_000, 0.7)),
    ])
}

pub fn ratings(maker: &mut Maker) -> Inputs {
    inputs([
        ("viewer", maker.indices(100_000, 2000)),
        ("film", maker.indices(100_000, 500)),
        ("y", maker.normals(100_000, 1.0)),
    ])
}

pub fn symptoms(maker: &mut Maker) -> Inputs {
    inputs([("y", maker.flags(10_000 * 20, 0.3))])
}

pub fn occupancy(maker: &mut Maker) -> Inputs {
    inputs([
        ("trees", maker.normals(5000, 1.0)),
        ("gusts", maker.normals(5000 * 6, 1.0)),
        ("y", maker.flags(5000 * 6, 0.2)),
    ])
}
