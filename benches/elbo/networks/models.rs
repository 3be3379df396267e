//! The models of `benches/peers/networks_numpyro.py`.

use sumout::nn::{Conv, ConvTranspose, Linear};
use sumout::prelude::*;

/// The height and the width of a square image.
fn square(m: &Trace, side: usize) -> (Dim, Dim) {
    (m.dim(&format!("height {side}"), side), m.dim(&format!("width {side}"), side))
}

pub fn conv_vae(m: &Trace) {
    let rows = m.plate("rows", ..);
    let latent = m.dim("latent", 32);
    let [narrow, wide] = [m.dim("narrow", 32), m.dim("wide", 64)];
    let [image, half, quarter] = [28, 14, 7].map(|side| square(m, side));
    let up1 = ConvTranspose::new("up1", wide, narrow, [4, 4]).stride([2, 2]).padding([1, 1]);
    let up2 = ConvTranspose::new("up2", narrow, (), [4, 4]).stride([2, 2]).padding([1, 1]);
    let z = rows.sample("z", Normal::new(0.0, 1.0).over(latent));
    let coarse = Linear::new("expand", latent, (wide, quarter)).apply(z).relu();
    let logits = up2.apply(up1.apply(coarse, quarter, half).relu(), half, image);
    rows.observe("x", Bernoulli::logits(logits).over(image), m.input("x", (rows, image)));
}

pub fn conv_vae_guide(g: &Trace) {
    let rows = g.plate("rows", ..);
    let latent = g.dim("latent", 32);
    let [narrow, wide] = [g.dim("narrow", 32), g.dim("wide", 64)];
    let [image, half, quarter] = [28, 14, 7].map(|side| square(g, side));
    let down1 = Conv::new("down1", (), narrow, [4, 4]).stride([2, 2]).padding([1, 1]);
    let down2 = Conv::new("down2", narrow, wide, [4, 4]).stride([2, 2]).padding([1, 1]);
    let fine = down1.apply(g.input("x", (rows, image)), image, half).relu();
    let coarse = down2.apply(fine, half, quarter).relu();
    let loc = Linear::new("loc", (wide, quarter), latent).apply(coarse);
    let scale = Linear::new("log_scale", (wide, quarter), latent).apply(coarse).exp();
    rows.sample("z", Normal::new(loc, scale).over(latent));
}
