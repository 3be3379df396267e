//! Data like those of `benches/peers/networks_data.py`.

use crate::inputs::{Inputs, Maker, inputs};

pub fn conv_vae(maker: &mut Maker) -> Inputs {
    let mut x: Vec<f32> = Vec::new();
    for centres in maker.uniforms(128 * 3 * 2, 20.0).chunks(3 * 2) {
        for pixel in 0..28 * 28 {
            let across: f32 = (pixel % 28) as f32 - 4.0;
            let down: f32 = (pixel / 28) as f32 - 4.0;
            let covers = |centre: &[f32]| f32::hypot(across - centre[0], down - centre[1]) < 4.0;
            x.push(f32::from(centres.chunks(2).any(covers)));
        }
    }
    inputs([("x", x)])
}
