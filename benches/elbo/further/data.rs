//! Data like those of `benches/peers/further_data.py`.

use crate::inputs::{Inputs, Maker, inputs};

pub fn tracker(maker: &mut Maker) -> Inputs {
    inputs([("y", maker.normals(3000, 1.0)), ("seen", maker.flags(3000, 0.9))])
}

pub fn epidemic(maker: &mut Maker) -> Inputs {
    let wave = |step: u16| 200.0 * (-(f64::from(step) / 150.0 - 2.5).powi(2)).exp() + 3.0;
    inputs([("y", (0..800).map(|step| maker.poisson(wave(step))).collect())])
}

pub fn classifier(maker: &mut Maker) -> Inputs {
    inputs([("x", maker.normals(4000 * 16, 1.0)), ("y", maker.flags(4000, 0.5))])
}

pub fn adstock(maker: &mut Maker) -> Inputs {
    inputs([("spend", maker.uniforms(1500 * 6, 1.0)), ("y", maker.uniforms(1500, 4.0))])
}

pub fn grades(maker: &mut Maker) -> Inputs {
    inputs([("x", maker.normals(20_000 * 8, 1.0)), ("y", maker.indices(20_000, 5))])
}

pub fn matches(maker: &mut Maker) -> Inputs {
    inputs([
        ("host", maker.indices(50_000, 400)),
        ("guest", maker.indices(50_000, 400)),
        ("y", maker.flags(50_000, 0.55)),
    ])
}

pub fn outliers(maker: &mut Maker) -> Inputs {
    inputs([("x", maker.normals(30_000 * 5, 1.0)), ("y", maker.normals(30_000, 3.0))])
}

pub fn claims(maker: &mut Maker) -> Inputs {
    inputs([
        ("x", maker.normals(30_000 * 6, 0.5)),
        ("region", maker.indices(30_000, 200)),
        ("y", (0..30_000).map(|_| maker.poisson(0.7)).collect()),
    ])
}

pub fn factors(maker: &mut Maker) -> Inputs {
    inputs([("y", maker.normals(1500 * 40, 2.0))])
}

pub fn seasons(maker: &mut Maker) -> Inputs {
    inputs([
        ("time", (0..3000_u16).map(|day| f32::from(day) / 3000.0).collect()),
        ("basis", maker.normals(3000 * 20, 0.7)),
        ("y", maker.normals(3000, 1.0)),
    ])
}
