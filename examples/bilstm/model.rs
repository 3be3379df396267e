//! A smooth latent path seen through an MLP. The guide reads each whole sequence, both ways.

use sumout::nn::{Linear, Lstm, Mlp};
use sumout::prelude::*;

pub const CHANNELS: usize = 13;

/// What the model and the guide both declare.
struct Sequences {
    time: Plate,
    x: Value,
    latent: Dim,
    channels: Dim,
}

fn sequences(m: &Trace) -> Sequences {
    let batch = m.plate("batch", ..);
    let channels = m.dim("channels", CHANNELS);
    let time = batch.plate("time", ..).lengths(m.input("lengths", batch));
    let x = m.input("x", (batch, time, channels));
    let latent = m.dim("latent", 4);
    Sequences { time, x, latent, channels }
}

pub fn model(m: &Trace) {
    let Sequences { time, x, latent, channels } = sequences(m);
    let z = time.scan(Value::from(0.0).broadcast(latent), |z| {
        time.sample("z", Normal::new(0.9 * z, 0.5).over(latent))
    });
    let mean = Mlp::new("emit", latent, m.dim("emitter", 32), channels).apply(z);
    let noise = m.param_in("noise", (), 1.0, Constraint::Positive);
    time.observe("x", Normal::new(mean, noise).over(channels), x);
}

pub fn guide(g: &Trace, layers: usize, units: usize) {
    let Sequences { time, x, latent, channels } = sequences(g);
    let reader = Lstm::new("reader", channels, g.dim("units", units))
        .layers(layers)
        .bidirectional()
        .without_bias();
    let summary = reader.run(time, x);
    let loc = Linear::new("loc", reader.outputs(), latent).apply(summary);
    let scale = Linear::new("scale", reader.outputs(), latent).apply(summary);
    time.sample("z", Normal::new(loc, scale.softplus() + 1e-3).over(latent));
}
