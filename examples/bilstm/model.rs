//! A smooth latent path seen through an MLP. The guide reads each whole sequence, both ways.

use sumout::nn::{Linear, Lstm, Mlp};
use sumout::prelude::*;

pub const CHANNELS: usize = 13;

/// Time, the data, and the latent and observed dimensions.
fn sequences(m: &Trace) -> (Plate, Value, Dim, Dim) {
    let batch = m.plate("batch", ..);
    let channels = m.dim("channels", CHANNELS);
    let time = batch.plate("time", ..).lengths(m.input("lengths", batch));
    (time, m.input("x", (batch, time, channels)), m.dim("latent", 4), channels)
}

pub fn model(m: &Trace) {
    let (time, x, latent, channels) = sequences(m);
    let z = time.scan(Value::from(0.0).broadcast(latent), |z| {
        time.sample("z", Normal::new(0.9 * z, 0.5).over(latent))
    });
    let mean = Mlp::new("emit", latent, m.dim("emitter", 32), channels).apply(z);
    time.observe(
        "x",
        Normal::new(mean, m.param_in("noise", (), 1.0, Constraint::Positive)).over(channels),
        x,
    );
}

pub fn guide(g: &Trace, layers: usize, units: usize) {
    let (time, x, latent, channels) = sequences(g);
    let reader = Lstm::new("reader", channels, g.dim("units", units))
        .layers(layers)
        .bidirectional()
        .without_bias();
    let summary = reader.run(time, x);
    let [loc, scale] =
        ["loc", "scale"].map(|name| Linear::new(name, reader.outputs(), latent).apply(summary));
    time.sample("z", Normal::new(loc, scale.softplus() + 1e-3).over(latent));
}
